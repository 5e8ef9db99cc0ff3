// The `aws` functions.

import assert from "node:assert/strict";
import { test } from "node:test";
import { aws } from "kuberefit";

const annotations = { "service.beta.kubernetes.io/aws-load-balancer-internal": "true" };
const service = { kind: "Service", metadata: { annotations }, spec: { type: "LoadBalancer" } };
const subnet = { SubnetId: "subnet-0a", VpcId: "vpc-1", AvailabilityZone: "eu-west-1a", AvailableIpAddressCount: 3 };
const subnets = JSON.stringify({ Subnets: [subnet] });

test("a predicted failure is found again in a log and an Event", () => {
  assert.equal(aws.controller(service), "cloud-provider-aws");
  const { table, text, failure } = aws.select(service, [subnets]);
  assert.equal(table[0].lacks, 5);
  assert.match(text, /only candidate in its zone/);
  const [logged] = aws.readLog(`\n${failure.message}`);
  assert.deepEqual([logged.kind, logged.subnet, logged.line], ["not-enough-ips", "subnet-0a", 2]);
  assert.deepEqual(aws.readEvent({ kind: "Event", message: failure.message }), { ...logged, line: null });
  assert.equal(aws.readEvent({ kind: "Event", message: "Ensured load balancer" }), null);
});

test("a subnet in use needs no free addresses", () => {
  assert.equal(aws.select(service, [subnets], { currentSubnets: ["subnet-0a"] }).failure, null);
});

test("an error names the output or the setting at fault", () => {
  assert.throws(() => aws.select(service, [subnets, "SUBNETS"]), { code: "aws-invalid", message: /outputs\[1\]/ });
  assert.throws(() => aws.select(service, [subnets], { vpcId: "" }), { code: "argument-invalid", message: /vpcId/ });
});
