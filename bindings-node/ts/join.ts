/** What `kubeadm join` takes. Only the functions named `expose…` return a secret; do not log what they give. */

import { randomBytes } from "node:crypto";
import { asOptions, transform } from "./native.js";
import type { Taint } from "./types.js";

/** What a worker's join command is made of. */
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
  /** The whole command, masked. */
  text: string;
}

/** What a configuration has besides its command. An option replaces the command's own flag. */
export interface ConfigurationOptions {
  nodeName?: string;
  criSocket?: string;
  taints?: readonly Taint[];
  /** Names, without leading dashes, and values. */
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

/** Checks a `kubeadm join` command as it was pasted, and gives what may be logged of it. */
export function parse(command: string | Parts): Outline {
  return transform("join.parse", command);
}

/** `sha256:HEX` for a PEM certificate, `cluster-info` or a kubeconfig. Several CA keys are an error. */
export function caHash(text: string): string {
  return transform("join.caHash", text);
}

/** Like `caHash`, for each key of a bundle. */
export function caHashes(text: string): string[] {
  return transform("join.caHashes", text);
}

/** The command on one line, with its secrets, quoted for a POSIX shell. */
export function exposeCommand(command: string | Parts): string {
  return transform("join.exposeCommand", command);
}

/** The command's whole token, if it has one. */
export function exposeToken(command: string | Parts): string | null {
  return transform("join.exposeToken", command);
}

/** A random token. A cluster accepts it once its Secret is there. */
export function exposeNewToken(): string {
  return transform("join.exposeNewToken", [...randomBytes(32)]);
}

/** The Secret that makes a cluster accept a token until a time, which as text is RFC 3339. */
export function exposeSecret(token: string, expiration: string | Date, description = ""): Secret {
  return transform("join.exposeSecret", token, expiration, description);
}

/** The command as a JoinConfiguration for kubeadm 1.`minor`. */
export function exposeConfiguration(
  command: string | Parts,
  minor: number,
  options: ConfigurationOptions = {},
): string {
  return transform("join.exposeConfiguration", command, minor, asOptions(options));
}
