/** Functions on CIDR ranges, which are strings such as `10.2.0.0/16`. */

import { transform } from "./native.js";

/**
 * Parses a range, and returns its normal form. Host bits, leading zeros and a missing prefix length are refused.
 *
 * @example
 * cidr.parse(" FD01:0::/64"); // => "fd01::/64"
 */
export function parse(text: string): string {
  return transform("cidr.parse", text);
}

/**
 * Tells whether two ranges share an address.
 *
 * @example
 * cidr.overlaps("10.0.0.0/8", "10.2.0.0/16"); // => true
 */
export function overlaps(a: string, b: string): boolean {
  return transform("cidr.overlaps", a, b);
}

/**
 * Finds a private range of the same size and family as `like` that overlaps none of `taken`.
 *
 * @example
 * cidr.nextFree("10.1.0.0/16", ["10.1.0.0/16", "10.2.7.0/24"]); // => "10.3.0.0/16"
 */
export function nextFree(like: string, taken: readonly string[]): string | null {
  return transform("cidr.nextFree", like, taken);
}

/**
 * Returns the address that has the same offset in `newRange` as `address` has in `oldRange`.
 *
 * @example
 * cidr.moveAddress("10.152.183.10", "10.152.183.0/24", "10.96.0.0/20"); // => "10.96.0.10"
 */
export function moveAddress(address: string, oldRange: string, newRange: string): string {
  return transform("cidr.moveAddress", address, oldRange, newRange);
}

/**
 * Replaces each mention of the range `oldRange` with `newRange`, and keeps the rest of the text.
 *
 * @example
 * cidr.rewrite("10.1.0.0/16,110.1.0.0/16", "10.1.0.0/16", "10.2.0.0/16"); // => "10.2.0.0/16,110.1.0.0/16"
 */
export function rewrite(text: string, oldRange: string, newRange: string): string {
  return transform("cidr.rewrite", text, oldRange, newRange);
}
