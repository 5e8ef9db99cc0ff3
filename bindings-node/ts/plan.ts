/** Snapshots, and the plans that are made from them. */

import {
  asOptions,
  call,
  callAsync,
  type NativePlan,
  type NativeSnapshot,
  native,
  refuseUnknownOptions,
  requireWellFormed,
  toBytes,
  toJson,
  toPath,
} from "./native.js";
import type {
  Finding,
  Intent,
  Move,
  NotRewritten,
  Phase,
  Place,
  PlanSummary,
  RbacRule,
  Rewritten,
  StepDetails,
} from "./types.js";

const INSPECT: unique symbol = Symbol.for("nodejs.util.inspect.custom");

/** @internal */
export function readProperty<T>(handle: NativeSnapshot | NativePlan, name: string): T {
  return JSON.parse(call(() => handle.property(name)));
}

/**
 * Adds an enumerable `content` property, so that `assert.deepStrictEqual` can tell two snapshots or
 * plans apart. It compares enumerable properties, and all native handles look alike to it.
 */
function exposeForDeepEquality(wrapper: object, get: () => unknown): void {
  Object.defineProperty(wrapper, "content", { enumerable: true, get });
}

/**
 * A cluster's objects and its nodes' files at one moment. `new Snapshot()` is empty.
 *
 * @example
 * const snapshot = Snapshot.fromFiles({ "logs/controller": "started" });
 * snapshot.insert({ apiVersion: "v1", kind: "Node", metadata: { name: "w1" } });
 * Object.keys(snapshot.toFiles()); // => ["cluster/nodes.json", "logs/controller"]
 */
export class Snapshot {
  /** @internal */
  handle: NativeSnapshot = new native.Snapshot([]);

  constructor() {
    exposeForDeepEquality(this, () => this.toFiles());
  }

  /** @internal */
  static fromHandle(handle: NativeSnapshot): Snapshot {
    return Object.assign(new Snapshot(), { handle });
  }

  /** Builds a snapshot from the relative paths and contents of a snapshot folder's files. */
  static fromFiles(files: Record<string, string | Uint8Array> | ReadonlyMap<string, string | Uint8Array>): Snapshot {
    const entries = files instanceof Map ? [...files] : Object.entries(files);
    const encoded = entries.map(([path, content]): [string, Uint8Array] => [path, toBytes(content)]);
    return Snapshot.fromHandle(call(() => new native.Snapshot(encoded)));
  }

  /** Reads a snapshot folder. */
  static async load(folder: string | URL): Promise<Snapshot> {
    return Snapshot.fromHandle(await callAsync(() => native.load(toPath(folder))));
  }

  /** Writes the snapshot into a new or empty folder, which only its owner can open. */
  save(folder: string | URL): Promise<void> {
    return callAsync(() => this.handle.copy().save(toPath(folder)));
  }

  /** Returns the relative paths and contents of the snapshot's files, as `fromFiles` takes them. */
  toFiles(): Record<string, Uint8Array> {
    return Object.fromEntries(this.handle.files());
  }

  /**
   * Adds an object or a list of objects. Each replaces any object of the same kind and name. The planner then assumes
   * that the snapshot has every object of that kind.
   *
   * With the official client: `snapshot.insert(await api.listNode())`.
   */
  insert(manifest: object): void {
    // A YAML document that has only comments is read as null.
    const objects = Array.isArray(manifest) ? manifest.filter((item) => item !== null) : manifest;
    call(() => this.handle.insert(toJson(objects)));
  }

  /** Returns a finding's place with the file and line at which this snapshot has its object. */
  locate(place: Place): Place {
    return query(this, { locate: { place } });
  }

  /** The time of the capture in RFC 3339 format, if the snapshot was captured. */
  get capturedAt(): string | null {
    return readProperty(this.handle, "capturedAt");
  }

  /** One line for each thing that a capture could not read, with the reason. */
  get gaps(): string[] {
    return readProperty(this.handle, "gaps");
  }

  /** @internal Keeps the files, which could hold a password, away from a JSON logger. */
  toJSON(): string {
    return this[INSPECT]();
  }

  /** @internal */
  [INSPECT](): string {
    return readProperty(this.handle, "outline");
  }
}

/** @internal */
export function handleOf(snapshot: Snapshot): NativeSnapshot {
  if (snapshot instanceof Snapshot) return snapshot.handle;
  throw new TypeError("expected a Snapshot; `Snapshot.load` and `capture` must be awaited");
}

/** @internal */
export function query<T>(snapshot: Snapshot, question: object): T {
  return JSON.parse(call(() => handleOf(snapshot).query(toJson(question))));
}

/** The options of a rewrite. */
export interface RewriteOptions {
  /** Adds each new range beside the old one, instead of replacing it. */
  beside?: boolean;
}

/** A file that a rewrite changes, or in which it leaves something for you to change. */
export interface RewrittenFile {
  path: string;
  before: string;
  after: string;
  left: NotRewritten[];
}

/** A misspelt `beside` would replace the old range while pods still use it, so it is refused. */
function isBeside(options: RewriteOptions): boolean {
  const { beside = false, ...otherOptions } = asOptions(options);
  refuseUnknownOptions(otherOptions);
  return beside;
}

/** The steps that carry out an intent, and the findings to review first. A plan is immutable. */
export class Plan {
  /** @internal */
  readonly handle: NativePlan;

  private constructor(handle: NativePlan) {
    this.handle = handle;
    exposeForDeepEquality(this, () => this.toJson());
  }

  /** @internal */
  static fromHandle(handle: NativePlan): Plan {
    return new Plan(handle);
  }

  /** Reads a plan that was stored as JSON. */
  static fromJson(stored: string | Uint8Array): Plan {
    return new Plan(call(() => new native.Plan(toBytes(stored))));
  }

  /** The intent that was planned, in normal form: `pods`, for example, is always a list. */
  get intent(): Intent {
    return readProperty(this.handle, "intent");
  }

  /** The findings, with blockers first, then risks, then notes. */
  get findings(): Finding[] {
    return readProperty(this.handle, "findings");
  }

  /** The risks that the intent does not accept. */
  get openRisks(): Finding[] {
    return readProperty(this.handle, "openRisks");
  }

  /** The phases, in order. A blocked plan has none. */
  get phases(): Phase[] {
    return readProperty(this.handle, "phases");
  }

  /** Whether the cluster already matches the intent. This is false for a blocked plan. */
  get isEmpty(): boolean {
    return readProperty(this.handle, "isEmpty");
  }

  /** Whether a finding says that the change cannot work. */
  get isBlocked(): boolean {
    return readProperty(this.handle, "isBlocked");
  }

  /** Whether the plan is not blocked, has no open risk, and was made from a real snapshot of a known cluster. */
  get canApply(): boolean {
    return readProperty(this.handle, "canApply");
  }

  /** The title, the verdict, and the lists at the top of the review. */
  get summary(): PlanSummary {
    return readProperty(this.handle, "summary");
  }

  /** The UID of the namespace `kube-system`, which identifies the plan's cluster. */
  get cluster(): string | null {
    return readProperty(this.handle, "cluster");
  }

  /** Each step's title, node and action, in order. */
  get steps(): StepDetails[] {
    return readProperty(this.handle, "steps");
  }

  /** Every step that the rollback can have, in order. */
  get rollback(): StepDetails[] {
    return readProperty(this.handle, "rollback");
  }

  /** The old and new ranges. The list is empty unless the intent is a `ChangeCidr`. */
  get moves(): Move[] {
    return readProperty(this.handle, "moves");
  }

  /** How long the steps usually take on a small, healthy cluster. */
  get estimatedSeconds(): number {
    return readProperty(this.handle, "estimatedSeconds");
  }

  /** Returns the rules of a ClusterRole that can apply the plan. `snapshot` is the one that it was made from. */
  rbacRules(snapshot: Snapshot): RbacRule[] {
    return JSON.parse(call(() => this.handle.rbacRules(handleOf(snapshot))));
  }

  /** Replaces the plan's old ranges in a manifest, or adds the new ones beside them. */
  rewrite(text: string, options: RewriteOptions = {}): Rewritten {
    return JSON.parse(call(() => this.handle.rewrite(requireWellFormed(text), isBeside(options))));
  }

  /** Works out the rewrite of every file in a folder, and changes none of them. */
  async rewriteFolder(folder: string | URL, options: RewriteOptions = {}): Promise<RewrittenFile[]> {
    return JSON.parse(await callAsync(() => this.handle.rewriteFolder(toPath(folder), isBeside(options))));
  }

  /** Returns the snapshot as it would be after the plan. */
  simulate(snapshot: Snapshot): Snapshot {
    return Snapshot.fromHandle(call(() => this.handle.simulate(handleOf(snapshot))));
  }

  /** Returns the plan as JSON, for storing. */
  toJson(): string {
    return readProperty(this.handle, "json");
  }

  /** Returns the text to review as Markdown, for a change ticket. */
  toMarkdown(): string {
    return readProperty(this.handle, "markdown");
  }

  /** Returns the summary and the findings as Markdown that fits a comment on a pull request. */
  toShortMarkdown(): string {
    return readProperty(this.handle, "shortMarkdown");
  }

  /** Returns the summary, the blockers and the risks as plain text. */
  toShortText(): string {
    return readProperty(this.handle, "shortText");
  }

  /** Returns the text to review. */
  toString(): string {
    return readProperty(this.handle, "text");
  }

  /** @internal Makes `JSON.stringify` write the whole plan. */
  toJSON(): unknown {
    return JSON.parse(this.toJson());
  }

  /** @internal */
  [INSPECT](): string {
    return `Plan { ${readProperty(this.handle, "outline")} }`;
  }
}

/**
 * Plans the steps that are still needed to carry out the intent.
 *
 * A change that cannot work does not throw. Its plan is blocked, and the findings say why.
 *
 * @example
 * const snapshot = await Snapshot.load("examples/samples/microk8s-pods/snapshot");
 * const made = plan(snapshot, { kind: "ChangeCidr", pods: "10.2.0.0/16" });
 * made.openRisks.map((risk) => risk.code); // => ["untried-path", "old-range-mentioned"]
 * Plan.fromJson(made.toJson()).toMarkdown(); // => made.toMarkdown()
 * plan(made.simulate(snapshot), made.intent).isEmpty; // => true
 */
export function plan(snapshot: Snapshot, intent: Intent): Plan {
  return Plan.fromHandle(call(() => handleOf(snapshot).plan(toJson(intent))));
}

/**
 * Like `plan`, but on another thread, so that a large cluster does not stall the event loop.
 *
 * @example
 * (await planAsync(new Snapshot(), { kind: "JoinNode", name: "w3" })).isBlocked; // => true
 */
export async function planAsync(snapshot: Snapshot, intent: Intent): Promise<Plan> {
  return Plan.fromHandle(await callAsync(() => handleOf(snapshot).copy().planAsync(toJson(intent))));
}

/**
 * Reads the content of an intent file, in YAML or JSON.
 *
 * @example
 * parseIntent("{kind: ChangeCidr, pods: 10.2.0.0/16}").pods; // => ["10.2.0.0/16"]
 */
export function parseIntent(content: string | Uint8Array): Intent {
  return JSON.parse(call(() => native.parseIntent(toBytes(content))));
}
