// Loads the native module, and converts the values and errors that pass to and from it.

import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { KuberefitError } from "./error.js";

export interface NativeSnapshot {
  copy(): NativeSnapshot;
  save(folder: string): Promise<void>;
  files(): [string, Uint8Array][];
  insert(object: string): void;
  property(name: string): string;
  plan(intent: string): NativePlan;
  planAsync(intent: string): Promise<NativePlan>;
  query(query: string): string;
}

export interface NativePlan {
  property(name: string): string;
  simulate(snapshot: NativeSnapshot): NativeSnapshot;
  rbacRules(snapshot: NativeSnapshot): string;
  rewrite(text: string, isBeside: boolean): string;
  rewriteFolder(folder: string, isBeside: boolean): Promise<string>;
  status(journal: string): Promise<string>;
}

export interface Stop {
  request(): void;
}

export interface NativeCluster {
  capture(intent: string, folder: string | null, stop: Stop): Promise<NativeSnapshot>;
  captureForInspection(stop: Stop): Promise<NativeSnapshot>;
  name(stop: Stop): Promise<string>;
  run(
    plan: NativePlan,
    journal: string,
    request: string,
    stop: Stop,
    listener: (event: string) => Promise<void>,
  ): Promise<string>;
}

interface Native {
  Snapshot: new (files: [string, Uint8Array][]) => NativeSnapshot;
  Plan: new (json: Uint8Array) => NativePlan;
  Stop: new () => Stop;
  Cluster: new (path: string | null, targets: string) => NativeCluster;
  load(folder: string): Promise<NativeSnapshot>;
  parseIntent(content: Uint8Array): string;
  patch(text: string, request: string): string;
  runCommand(isKubectlPlugin: boolean, words: string[]): number;
  transform(name: string, values: string): string;
}

function loadNative(): Native {
  const path = join(__dirname, "..", "kuberefit.node");
  try {
    return require(path);
  } catch (cause) {
    const message =
      `kuberefit's native module, ${path}, is missing or was built for another system. ` +
      "Install the package from git on this machine, with Rust 1.95 or later and with install scripts allowed";
    throw new KuberefitError({ code: "binary-missing", message }, cause);
  }
}

export const native = loadNative();

/**
 * Converts an error of the native module to a `KuberefitError` or a `TypeError`.
 *
 * kuberefit's own failures arrive as JSON in the message. The others come from napi, which checks argument types.
 */
export function convertError(error: unknown, stopReason?: unknown): unknown {
  if (!(error instanceof Error && "code" in error)) return error;
  if (error.code === "GenericFailure" && error.message.startsWith("{")) {
    const failure = JSON.parse(error.message);
    return new KuberefitError(failure, failure.code === "stopped" ? stopReason : undefined);
  }
  const isWrongType = /^(InvalidArg|\w+Expected)$/.test(String(error.code));
  return isWrongType ? new TypeError(error.message) : error;
}

/** Calls the native module, and converts its errors. */
export function call<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw convertError(error);
  }
}

/** Like `call`, for a function that returns a promise. */
export async function callAsync<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw convertError(error);
  }
}

/** Calls a Rust function by its name, such as `cidr.parse`. */
export function transform<T>(name: string, ...values: unknown[]): T {
  const result = call(() => native.transform(name, toJson(values)));
  return JSON.parse(result);
}

export function toPath(path: string | URL): string {
  return path instanceof URL ? fileURLToPath(path) : path;
}

/** Refuses half of a surrogate pair, which would silently become U+FFFD. */
export function requireWellFormed(text: string): string {
  if (typeof text === "string" && text.isWellFormed()) return text;
  throw new TypeError("expected a string of well-formed Unicode");
}

export function toBytes(content: string | Uint8Array): Uint8Array {
  if (content instanceof Uint8Array) return Buffer.from(content.buffer, content.byteOffset, content.length);
  return Buffer.from(requireWellFormed(content));
}

/**
 * Tells whether `JSON.stringify` would lose the value, as when it writes `NaN` as `null` or a `Map`
 * as `{}`. In a patch, that `null` would delete a field, and that `{}` would do nothing.
 */
function isLostInJson(value: unknown): boolean {
  if (typeof value === "number" || value instanceof Date) return !Number.isFinite(Number(value));
  return (
    typeof value === "function" ||
    ArrayBuffer.isView(value) ||
    [Map, Set, Promise].some((kind) => value instanceof kind)
  );
}

/** How a model class of the official Kubernetes client maps its properties to the API's field names. */
type AttributeTypeMap = { name: string; baseName: string }[];

export function toJson(value: unknown): string {
  return JSON.stringify(value, function (key, serialized) {
    // `serialized` is what the value's `toJSON` returned, so the checks use the original.
    const original = this[key];
    if (isLostInJson(original)) {
      throw new TypeError(`the value of "${key}" cannot be represented in JSON`);
    }
    if (original instanceof URL && original.protocol === "file:") return toPath(original);

    // The official client's models rename some fields, such as `from` to `_from`. Restore the API's names.
    const attributes: AttributeTypeMap | undefined = serialized?.constructor?.attributeTypeMap;
    if (!attributes) return serialized;
    return Object.fromEntries(attributes.map(({ name, baseName }) => [baseName, serialized[name]]));
  });
}

/** Returns `options` unchanged, or throws a `TypeError` if its type is not `object`. */
export function asOptions<T extends object>(options: T): T {
  if (typeof options === "object" && options !== null) return options;
  throw new TypeError("expected the options to be an object");
}

/** Throws if `options` has any property. Pass it what is left after the known options. */
export function refuseUnknownOptions(options: object): void {
  const [name] = Object.keys(options);
  if (name !== undefined) throw new KuberefitError({ code: "argument-invalid", message: `unknown option ${name}` });
}
