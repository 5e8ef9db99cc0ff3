/** Plans Kubernetes changes for review, and applies them with resume and rollback. */

export * as aws from "./aws.js";
export * as cidr from "./cidr.js";
export type { ApplyOptions, CaptureOptions, RollbackOptions, RunOptions } from "./cluster.js";
export { Cluster, status } from "./cluster.js";
export { KuberefitError } from "./error.js";
export { explain, freeRange, inspect, needs } from "./inspect.js";
export * as join from "./join.js";
export type { PatchOptions } from "./patch.js";
export { patch } from "./patch.js";
export type { RewriteOptions, RewrittenFile } from "./plan.js";
export { Plan, parseIntent, plan, planAsync, Snapshot } from "./plan.js";
export * as taint from "./taint.js";
export type * from "./types.js";
