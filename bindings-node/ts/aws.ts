/**
 * Predicts which subnets an AWS load balancer gets, and explains subnet failures.
 *
 * Objects are plain objects with the field names of the Kubernetes API.
 */

import { asOptions, transform } from "./native.js";
import type { AwsController, AwsFailure, AwsSelection } from "./types.js";

/** Facts that may be missing from both the object and the outputs of the AWS CLI. */
export interface Settings {
  /** The default is the cluster that the VPC's cluster tags name. */
  clusterName?: string;
  /** The default is the latest version. */
  controllerVersion?: string;
  /** The default is the only VPC in the outputs. */
  vpc?: string;
  /**
   * The subnets that the load balancer has now. By default, the load balancer is looked up in the
   * outputs by the DNS name in the object's status.
   */
  currentSubnets?: readonly string[];
}

/**
 * Tells which controller creates the load balancer of a Service or an Ingress.
 *
 * @example
 * aws.controller({ kind: "Service", spec: { type: "LoadBalancer" } }); // => "cloud-provider-aws"
 */
export function controller(service: object): AwsController {
  return transform("aws.controller", service);
}

/** Returns the subnets that the controller chooses, and why. `outputs` are JSON outputs of the AWS CLI. */
export function select(service: object, outputs: readonly string[], settings: Settings = {}): AwsSelection {
  return transform("aws.select", service, outputs, asOptions(settings));
}

/**
 * Returns the distinct subnet failures in a controller's log. The log's lines may be wrapped.
 *
 * @example
 * aws.readLog("Not enough IP space available in subnet-0a.")[0].subnet; // => "subnet-0a"
 */
export function readLog(text: string): AwsFailure[] {
  return transform("aws.readLog", text);
}

/**
 * Returns the subnet failure that an Event reports, if any.
 *
 * @example
 * aws.readEvent({ kind: "Event", message: "Not enough IP space available in subnet-0a." }).kind;
 * // => "not-enough-ips"
 */
export function readEvent(event: object): AwsFailure | null {
  return transform("aws.readEvent", event);
}
