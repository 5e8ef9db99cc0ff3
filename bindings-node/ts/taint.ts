/** Functions on taints and tolerations. Both are plain objects with the field names of the Kubernetes API. */

import { transform } from "./native.js";
import type { Taint, Toleration } from "./types.js";

/** A taint as the functions take it. The official client's `V1Taint` is one. */
export interface TaintLike {
  key: string;
  value?: string | undefined;
  effect: string;
  timeAdded?: string | Date | null | undefined;
}

/** The shape of the official client's `V1Taint`. */
export interface ClientTaint {
  key: string;
  value?: string;
  effect: string;
  timeAdded?: Date;
}

/** A toleration as the functions take it. The official client's `V1Toleration` is one. */
export interface TolerationLike {
  key?: string | undefined;
  operator?: string | undefined;
  value?: string | undefined;
  effect?: string | undefined;
  tolerationSeconds?: number | null | undefined;
}

/**
 * Parses `key=value:Effect` or `key:Effect`.
 *
 * @example
 * taint.parse("gpu=on:NoSchedule"); // => { key: "gpu", value: "on", effect: "NoSchedule" }
 */
export function parse(text: string): Taint {
  return transform("taint.parse", text);
}

/**
 * Parses `key=value:Effect`. Without `=value` it matches any value, and without `:Effect` any effect.
 *
 * @example
 * taint.parseToleration("gpu"); // => { key: "gpu", operator: "Exists" }
 */
export function parseToleration(text: string): Toleration {
  return transform("taint.parseToleration", text);
}

/**
 * Throws if the API server would refuse a node with these taints.
 *
 * @example
 * taint.validate([{ key: "gpu", effect: "NoSchedule" }]); // => undefined
 */
export function validate(taints: readonly TaintLike[]): void {
  transform("taint.validate", taints);
}

/**
 * Throws if the API server would refuse a pod with these tolerations.
 *
 * @example
 * taint.validateTolerations([{ operator: "Exists" }]); // => undefined
 */
export function validateTolerations(tolerations: readonly TolerationLike[]): void {
  transform("taint.validateTolerations", tolerations);
}

/**
 * Tells whether one of a pod's tolerations matches a taint.
 *
 * @example
 * taint.tolerates([{ key: "gpu", value: "on" }], { key: "gpu", effect: "NoSchedule" }); // => false
 */
export function tolerates(tolerations: readonly TolerationLike[], taint: TaintLike): boolean {
  return transform("taint.tolerates", tolerations, taint);
}

/**
 * Returns a node's taints after `kubectl taint --overwrite` with these arguments.
 *
 * @example
 * taint.edit([{ key: "old", effect: "NoSchedule" }], ["old-", "gpu:NoExecute"]);
 * // => [{ key: "gpu", effect: "NoExecute" }]
 */
export function edit(taints: readonly Taint[], edits: readonly string[]): Taint[];
/** With the official client's taints, the result's `timeAdded` is a `Date` too, so it can be sent back. */
export function edit(taints: readonly ClientTaint[], edits: readonly string[]): ClientTaint[];
export function edit(taints: readonly TaintLike[], edits: readonly string[]): TaintLike[];
export function edit(taints: readonly TaintLike[], edits: readonly string[]): TaintLike[] {
  const edited: TaintLike[] = transform("taint.edit", taints, edits);
  const hasDates = taints.some((taint) => taint.timeAdded instanceof Date);
  return edited.map((taint) =>
    hasDates && taint.timeAdded ? { ...taint, timeAdded: new Date(taint.timeAdded) } : taint,
  );
}

/**
 * Returns a pod's tolerations with some added and some removed.
 *
 * A toleration is not added if an existing one already covers it.
 *
 * @example
 * taint.editTolerations([], { add: ["gpu"] }); // => [{ key: "gpu", operator: "Exists" }]
 */
export function editTolerations(
  tolerations: readonly TolerationLike[],
  edits: { add?: readonly string[]; remove?: readonly string[] },
): Toleration[] {
  return transform("taint.editTolerations", tolerations, edits);
}
