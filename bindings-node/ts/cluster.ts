/** Captures a live cluster, and applies plans to it. */

import { resolve } from "node:path";
import {
  asOptions,
  callAsync,
  convertError,
  type NativeCluster,
  native,
  refuseUnknownOptions,
  type Stop,
  toJson,
  toPath,
} from "./native.js";
import { Plan, Snapshot } from "./plan.js";
import type { Event, Intent, Status, Targets } from "./types.js";

/** The native `run` always takes a journal's path, but a check does not use it. */
const NO_JOURNAL = "";

/** The options of a capture. */
export interface CaptureOptions {
  /** A folder to write the snapshot to. An earlier capture there is replaced. */
  into?: string | URL;
  /** Aborting it makes the capture reject with the code `stopped`. */
  signal?: AbortSignal;
}

/** The options of a check, and of every run. */
export interface RunOptions {
  /** Called and awaited for each event. If it throws, the run stops after its current step with that error. */
  onEvent?: (event: Event) => unknown;
  /** The ids of steps to skip. */
  skip?: readonly string[];
  /** Replaces the timeout of every step. */
  timeoutSeconds?: number;
  /** Aborting it stops the run after its current step, with the code `stopped`. The run can be resumed. */
  signal?: AbortSignal;
}

/** The options of `apply`. */
export interface ApplyOptions extends RunOptions {
  /** The number or title of the last phase to run. */
  until?: number | string;
}

/** The options of a rollback, and of its preview. */
export interface RollbackOptions extends RunOptions {
  /** The codes of the rollback's risks that you accept. */
  accept?: readonly string[];
}

/** Runs `work` with a `Stop` that is requested when the signal is aborted. */
async function withStop<T>(signal: AbortSignal | undefined, work: (stop: Stop) => Promise<T>): Promise<T> {
  const stop = new native.Stop();
  const abort = () => stop.request();
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  try {
    return await work(stop);
  } catch (error) {
    throw convertError(error, signal?.reason);
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

/**
 * A cluster's API server and nodes. `targets` is the path of a targets file, or an object.
 *
 * Each call opens new connections.
 */
export class Cluster {
  readonly #handle: NativeCluster;

  constructor(targets: string | URL | Targets) {
    if (typeof targets === "string" || targets instanceof URL) {
      this.#handle = new native.Cluster(resolve(toPath(targets)), "{}");
    } else {
      this.#handle = new native.Cluster(null, toJson(asOptions(targets)));
    }
  }

  /** Reads what is needed to plan this intent, and changes nothing. */
  async capture(intent: Intent, options: CaptureOptions = {}): Promise<Snapshot> {
    const { into, signal, ...otherOptions } = asOptions(options);
    refuseUnknownOptions(otherOptions);
    const folder = into === undefined ? null : toPath(into);
    const handle = await withStop(signal, (stop) => this.#handle.capture(toJson(intent), folder, stop));
    return Snapshot.fromHandle(handle);
  }

  /** Reads what `inspect` and `freeRange` need, and changes nothing. */
  async captureForInspection(options: { signal?: AbortSignal } = {}): Promise<Snapshot> {
    const { signal, ...otherOptions } = asOptions(options);
    refuseUnknownOptions(otherOptions);
    return Snapshot.fromHandle(await withStop(signal, (stop) => this.#handle.captureForInspection(stop)));
  }

  /** Returns the kubeconfig's context and the API server's host, such as `prod at 192.0.2.10`. */
  name(): Promise<string> {
    return withStop(undefined, (stop) => this.#handle.name(stop));
  }

  /** Runs the checks that `apply` runs before its first step, and rejects if one fails. */
  async check(plan: Plan, options: RunOptions = {}): Promise<void> {
    await this.#run("check", plan, NO_JOURNAL, options);
  }

  /** Checks a plan and applies it. If the journal records an earlier run, it resumes that run. */
  async apply(plan: Plan, journal: string | URL, options: ApplyOptions = {}): Promise<Status> {
    return JSON.parse(await this.#run("apply", plan, journal, options));
  }

  /**
   * Shows what `rollback` would do to the cluster as it is now, and changes nothing.
   *
   * The result has findings and steps as any plan does, but it cannot be applied.
   */
  async previewRollback(plan: Plan, journal: string | URL, options: RollbackOptions = {}): Promise<Plan> {
    return Plan.fromJson(await this.#run("previewRollback", plan, journal, options));
  }

  /**
   * Undoes the changes that the journal records. It resumes as `apply` does.
   *
   * It is refused if its preview has a blocker, or a risk that is not accepted.
   */
  async rollback(plan: Plan, journal: string | URL, options: RollbackOptions = {}): Promise<Status> {
    return JSON.parse(await this.#run("rollback", plan, journal, options));
  }

  async #run(verb: string, plan: Plan, journal: string | URL, options: RunOptions): Promise<string> {
    // Rust receives all other options and refuses unknown ones. Otherwise a misspelt `until` would run every phase.
    const { onEvent, signal, ...otherOptions } = asOptions(options);
    // If `onEvent` throws, the run is stopped and then fails with the code `stopped`. Only the
    // first error is thrown, so the caller sees the one from `onEvent`.
    const errors: unknown[] = [];
    const running = withStop(signal, (stop) => {
      const listener = async (eventJson: string) => {
        if (errors.length > 0) return;
        try {
          await onEvent?.(JSON.parse(eventJson));
        } catch (error) {
          errors.push(error);
          stop.request();
        }
      };
      return this.#handle.run(plan.handle, toPath(journal), toJson({ ...otherOptions, verb }), stop, listener);
    });
    await running.catch((error) => errors.push(error));
    if (errors.length > 0) throw errors[0];
    return running;
  }
}

/**
 * Reports how far a plan has been applied. It reads only the journal, and may be called during a run.
 *
 * @example
 * const blocked = plan(new Snapshot(), { kind: "JoinNode", name: "w3" });
 * await status(blocked, "never-begun.journal").catch((error) => error.code); // => "io"
 */
export async function status(plan: Plan, journal: string | URL): Promise<Status> {
  return JSON.parse(await callAsync(() => plan.handle.status(toPath(journal))));
}
