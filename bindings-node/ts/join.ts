/**
 * Commands, tokens and configuration for `kubeadm join`.
 *
 * Only the functions whose names start with `expose` return secrets. Do not log their results.
 */

import { randomBytes } from "node:crypto";
import { asOptions, transform } from "./native.js";
import type { Taint } from "./types.js";

/** The parts of a worker's join command. */
export interface Parts {
  endpoint: string;
  token: string;
  caHashes: readonly string[];
}

/** A join command without its secrets. */
export interface Outline {
  endpoint: string | null;
  tokenId: string | null;
  caHashes: string[];
  controlPlane: boolean;
  nodeName: string | null;
  criSocket: string | null;
  /** The whole command, with the secrets masked. */
  text: string;
}

/** The settings of a JoinConfiguration. An option overrides the command's own flag. */
export interface ConfigurationOptions {
  nodeName?: string;
  criSocket?: string;
  taints?: readonly Taint[];
  /** Pairs of a flag's name, without leading dashes, and its value. */
  kubeletArgs?: readonly (readonly [string, string])[];
  ignorePreflightErrors?: readonly string[];
}

/** The manifest of a token's Secret. */
export interface Secret {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace: string };
  type: string;
  data: Record<string, string>;
}

/** Validates a pasted `kubeadm join` command, and returns the parts that are safe to log. */
export function parse(command: string | Parts): Outline {
  return transform("join.parse", command);
}

/**
 * Returns the `sha256:HEX` value for `--discovery-token-ca-cert-hash`.
 *
 * `text` is a PEM certificate, `cluster-info` or a kubeconfig. It must have only one CA key.
 */
export function caHash(text: string): string {
  return transform("join.caHash", text);
}

/** Like `caHash`, but returns a hash for each key in a bundle. */
export function caHashes(text: string): string[] {
  return transform("join.caHashes", text);
}

/** Returns the command on one line, with its secrets, quoted for a POSIX shell. */
export function exposeCommand(command: string | Parts): string {
  return transform("join.exposeCommand", command);
}

/** Returns the command's whole token, if it has one. */
export function exposeToken(command: string | Parts): string | null {
  return transform("join.exposeToken", command);
}

/** Returns a random bootstrap token. A cluster accepts it once its Secret exists. */
export function exposeNewToken(): string {
  return transform("join.exposeNewToken", [...randomBytes(32)]);
}

/** Returns the Secret that makes a cluster accept a token until `expiration`, a `Date` or an RFC 3339 string. */
export function exposeSecret(token: string, expiration: string | Date, description = ""): Secret {
  return transform("join.exposeSecret", token, expiration, description);
}

/** Returns the command as a JoinConfiguration for kubeadm 1.`minor`. */
export function exposeConfiguration(
  command: string | Parts,
  minor: number,
  options: ConfigurationOptions = {},
): string {
  return transform("join.exposeConfiguration", command, minor, asOptions(options));
}
