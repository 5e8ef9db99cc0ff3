/** Which subnets an AWS load balancer gets, and why it fails on them. Objects are plain, as the API has them. */

import { asOptions, transform } from "./native.js";
import type { AwsController, AwsFailure, AwsSelection } from "./types.js";

/** What neither the object nor the AWS CLI's outputs may tell. */
export interface Settings {
  /** By default, the one that the VPC's cluster tags name. */
  clusterName?: string;
  /** By default, the latest. */
  controllerVersion?: string;
  /** By default, the only one in the outputs. */
  vpc?: string;
  /** By default, those of the described balancer whose DNS name is in the object's status. */
  currentSubnets?: readonly string[];
}

/**
 * Which controller serves a Service or an Ingress.
 *
 * @example
 * aws.controller({ kind: "Service", spec: { type: "LoadBalancer" } }); // => "cloud-provider-aws"
 */
export function controller(service: object): AwsController {
  return transform("aws.controller", service);
}

/** The subnets that the controller chooses, and why. `outputs` are the JSON texts of the AWS CLI. */
export function select(service: object, outputs: readonly string[], settings: Settings = {}): AwsSelection {
  return transform("aws.select", service, outputs, asOptions(settings));
}

/**
 * Each subnet failure in a controller's log, once. The log may be pasted, with its lines wrapped.
 *
 * @example
 * aws.readLog("Not enough IP space available in subnet-0a.")[0].subnet; // => "subnet-0a"
 */
export function readLog(text: string): AwsFailure[] {
  return transform("aws.readLog", text);
}

/**
 * The subnet failure that an Event reports, if any.
 *
 * @example
 * aws.readEvent({ kind: "Event", message: "Not enough IP space available in subnet-0a." }).kind;
 * // => "not-enough-ips"
 */
export function readEvent(event: object): AwsFailure | null {
  return transform("aws.readEvent", event);
}
