import { call, type NativePlan, type NativeSnapshot, native, toBytes, toJson, toPath, wait } from "./native.js";
import type { Finding, Intent, Phase } from "./types.js";

const INSPECT: unique symbol = Symbol.for("nodejs.util.inspect.custom");

function part<T>(handle: NativeSnapshot | NativePlan, name: string): T {
  return JSON.parse(call(() => handle.part(name)));
}

/** Deep equality goes by enumerable properties, and one native handle looks like another. */
function showToComparisons(wrapper: object, get: () => unknown): void {
  Object.defineProperty(wrapper, "content", { enumerable: true, get });
}

/**
 * A cluster's objects and its nodes' files at one moment. A new one is empty.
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
    showToComparisons(this, () => this.toFiles());
  }

  /** @internal */
  static of(handle: NativeSnapshot): Snapshot {
    return Object.assign(new Snapshot(), { handle });
  }

  /** Reads a snapshot folder, given as relative paths and their contents. */
  static fromFiles(files: Record<string, string | Uint8Array> | ReadonlyMap<string, string | Uint8Array>): Snapshot {
    const entries = files instanceof Map ? [...files] : Object.entries(files);
    return Snapshot.of(call(() => new native.Snapshot(entries.map(([path, content]) => [path, toBytes(content)]))));
  }

  /** Reads a snapshot folder. */
  static async load(folder: string | URL): Promise<Snapshot> {
    return Snapshot.of(await wait(() => native.load(toPath(folder))));
  }

  /** Writes it into a new or empty folder, which only its owner can open. */
  save(folder: string | URL): Promise<void> {
    return wait(() => this.handle.copy().save(toPath(folder)));
  }

  /** The relative paths and contents that `fromFiles` reads back. */
  toFiles(): Record<string, Uint8Array> {
    return Object.fromEntries(this.handle.files());
  }

  /**
   * Adds an object or a list of them, in place of any of the same kind and name. The kind is then taken as known
   * in full. With the official client: `snapshot.insert(await api.listNode())`.
   */
  insert(manifest: object): void {
    call(() => this.handle.insert(toJson(manifest)));
  }

  /** When a capture made it, in RFC 3339. */
  get capturedAt(): string | null {
    return part(this.handle, "capturedAt");
  }

  /** One line for each thing that a capture could not read, with the reason. */
  get gaps(): string[] {
    return part(this.handle, "gaps");
  }

  /** @internal So that a JSON logger gets no file, which could hold a password. */
  toJSON(): string {
    return this[INSPECT]();
  }

  /** @internal */
  [INSPECT](): string {
    return part(this.handle, "outline");
  }
}

function handleOf(snapshot: Snapshot): NativeSnapshot {
  if (snapshot instanceof Snapshot) return snapshot.handle;
  throw new TypeError("a Snapshot is expected here; `Snapshot.load` and `capture` must be awaited");
}

/** The steps from a snapshot to an intent, and what to know first. It never changes. */
export class Plan {
  /** @internal */
  readonly handle: NativePlan;

  private constructor(handle: NativePlan) {
    this.handle = handle;
    showToComparisons(this, () => this.toJson());
  }

  /** @internal */
  static of(handle: NativePlan): Plan {
    return new Plan(handle);
  }

  /** Reads a stored plan. */
  static fromJson(stored: string | Uint8Array): Plan {
    return new Plan(call(() => new native.Plan(toBytes(stored))));
  }

  /** The intent that was planned, in normal form. */
  get intent(): Intent {
    return part(this.handle, "intent");
  }

  /** Blockers first, then risks, then notes. */
  get findings(): Finding[] {
    return part(this.handle, "findings");
  }

  /** The risks whose codes the intent does not accept. */
  get openRisks(): Finding[] {
    return part(this.handle, "openRisks");
  }

  /** In order. A blocked plan has none. */
  get phases(): Phase[] {
    return part(this.handle, "phases");
  }

  /** Whether the cluster is already as the intent wants it. False for a blocked plan. */
  get isEmpty(): boolean {
    return part(this.handle, "isEmpty");
  }

  /** Whether a finding says that the change cannot work. */
  get isBlocked(): boolean {
    return part(this.handle, "isBlocked");
  }

  /** The snapshot as it would be after the plan. */
  simulate(snapshot: Snapshot): Snapshot {
    return Snapshot.of(call(() => this.handle.simulate(handleOf(snapshot))));
  }

  /** The stored form. */
  toJson(): string {
    return part(this.handle, "json");
  }

  /** The review as Markdown, for a change ticket. */
  toMarkdown(): string {
    return part(this.handle, "markdown");
  }

  /** The review as text. */
  toString(): string {
    return part(this.handle, "text");
  }

  /** @internal So that `JSON.stringify` loses nothing. */
  toJSON(): unknown {
    return JSON.parse(this.toJson());
  }

  /** @internal */
  [INSPECT](): string {
    return `Plan { ${part(this.handle, "outline")} }`;
  }
}

/**
 * Plans what remains to be done. A change that cannot work is no error: its plan is blocked, and says why.
 *
 * @example
 * const snapshot = await Snapshot.load("examples/samples/microk8s-pods/snapshot");
 * const made = plan(snapshot, { kind: "ChangeCidr", pods: "10.2.0.0/16" });
 * made.openRisks.map((risk) => risk.code); // => ["old-range-mentioned"]
 * Plan.fromJson(made.toJson()).toMarkdown(); // => made.toMarkdown()
 * plan(made.simulate(snapshot), made.intent).isEmpty; // => true
 */
export function plan(snapshot: Snapshot, intent: Intent): Plan {
  return Plan.of(call(() => handleOf(snapshot).plan(toJson(intent))));
}

/**
 * Reads the content of an intent file, in YAML or JSON.
 *
 * @example
 * parseIntent("{kind: ChangeCidr, pods: 10.2.0.0/16}").pods; // => ["10.2.0.0/16"]
 */
export function parseIntent(typed: string | Uint8Array): Intent {
  return JSON.parse(call(() => native.parseIntent(toBytes(typed))));
}
