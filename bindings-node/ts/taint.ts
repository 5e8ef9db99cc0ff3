/** Functions on taints and tolerations. Both are plain objects with the field names of the Kubernetes API. */

import { transform } from "./native.js";
import type { Taint, Toleration } from "./types.js";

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
export function validate(taints: readonly Taint[]): void {
  transform("taint.validate", taints);
}

/**
 * Throws if the API server would refuse a pod with these tolerations.
 *
 * @example
 * taint.validateTolerations([{ operator: "Exists" }]); // => undefined
 */
export function validateTolerations(tolerations: readonly Toleration[]): void {
  transform("taint.validateTolerations", tolerations);
}

/**
 * Tells whether one of a pod's tolerations matches a taint.
 *
 * @example
 * taint.tolerates([{ key: "gpu", value: "on" }], { key: "gpu", effect: "NoSchedule" }); // => false
 */
export function tolerates(tolerations: readonly Toleration[], taint: Taint): boolean {
  return transform("taint.tolerates", tolerations, taint);
}

/**
 * Returns a node's taints after `kubectl taint --overwrite` with these arguments.
 *
 * @example
 * taint.edit([{ key: "old", effect: "NoSchedule" }], ["old-", "gpu:NoExecute"]);
 * // => [{ key: "gpu", effect: "NoExecute" }]
 */
export function edit(taints: readonly Taint[], edits: readonly string[]): Taint[] {
  return transform("taint.edit", taints, edits);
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
  tolerations: readonly Toleration[],
  edits: { add?: readonly string[]; remove?: readonly string[] },
): Toleration[] {
  return transform("taint.editTolerations", tolerations, edits);
}
