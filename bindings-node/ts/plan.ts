/** Snapshots, and the plans that are made from them. */

import { call, callAsync, type NativePlan, type NativeSnapshot, native, toBytes, toJson, toPath } from "./native.js";
import type { Finding, Intent, Phase } from "./types.js";

const INSPECT: unique symbol = Symbol.for("nodejs.util.inspect.custom");

function readProperty<T>(handle: NativeSnapshot | NativePlan, name: string): T {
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
    call(() => this.handle.insert(toJson(manifest)));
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

function handleOf(snapshot: Snapshot): NativeSnapshot {
  if (snapshot instanceof Snapshot) return snapshot.handle;
  throw new TypeError("expected a Snapshot; `Snapshot.load` and `capture` must be awaited");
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

  /** The risks whose codes the intent does not accept. */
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
 * Reads the content of an intent file, in YAML or JSON.
 *
 * @example
 * parseIntent("{kind: ChangeCidr, pods: 10.2.0.0/16}").pods; // => ["10.2.0.0/16"]
 */
export function parseIntent(content: string | Uint8Array): Intent {
  return JSON.parse(call(() => native.parseIntent(toBytes(content))));
}
