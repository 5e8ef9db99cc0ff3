/** Questions about a cluster, and about kuberefit's codes, that need no plan. */

import { asOptions, refuseUnknownOptions, transform } from "./native.js";
import { handleOf, query, readProperty, type Snapshot } from "./plan.js";
import type { Explanation, Inspection, Intent, Need } from "./types.js";

/**
 * Describes the cluster's platform, ranges and certificates, and any run in progress.
 *
 * @example
 * inspect(await Snapshot.load("examples/samples/ranges/snapshot")).network; // => "Flannel"
 */
export function inspect(snapshot: Snapshot): Inspection {
  return readProperty(handleOf(snapshot), "inspection");
}

/**
 * Returns a private range with this prefix length that overlaps nothing in the snapshot or in `avoid`.
 *
 * @example
 * const snapshot = await Snapshot.load("examples/samples/ranges/snapshot");
 * freeRange(snapshot, 16, { avoid: ["10.128.0.0/15"] }); // => "10.130.0.0/16"
 */
export function freeRange(snapshot: Snapshot, prefix: number, options: { avoid?: readonly string[] } = {}): string {
  const { avoid = [], ...otherOptions } = asOptions(options);
  refuseUnknownOptions(otherOptions);
  return query(snapshot, { freeRange: { prefixLength: prefix, avoid } });
}

/**
 * Lists what planning the intent wants and the snapshot lacks. Without an intent, it lists what `inspect` wants.
 *
 * Some inputs depend on others, so collect these and ask again.
 *
 * @example
 * needs(new Snapshot(), { kind: "JoinNode", name: "w3" })[0].type; // => "objects"
 */
export function needs(snapshot: Snapshot, intent?: Intent): Need[] {
  return query(snapshot, { needs: { intent } });
}

/**
 * Explains the code of a finding or an error.
 *
 * @example
 * explain("range-overlap").category; // => "blocker"
 */
export function explain(code: string): Explanation {
  return transform("explain", code);
}
