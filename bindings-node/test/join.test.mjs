// The `join` functions, and where a secret may show.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { inspect } from "node:util";
import { loadYaml } from "@kubernetes/client-node";
import { join } from "kuberefit";

const PEM = readFileSync(new URL("../../core/tests/certificates/rsa.crt", import.meta.url), "utf8");
const token = join.exposeNewToken();
const parts = { endpoint: "192.0.2.10:6443", token, caHashes: join.caHashes(PEM) };

test("a token becomes a Secret, a command and a configuration", () => {
  assert.notEqual(token, join.exposeNewToken());
  assert.equal(atob(join.exposeSecret(token, new Date(2e12)).data.expiration), "2033-05-18T03:33:20.000Z");
  const pasted = `$ sudo ${join.exposeCommand(parts)} \\\n  --node-name=w1`;
  assert.deepEqual([join.exposeToken(pasted), join.parse(pasted).caHashes], [token, [join.caHash(PEM)]]);
  const written = join.exposeConfiguration(pasted, 30, { taints: [], kubeletArgs: [["v", "2"]] });
  assert.deepEqual(loadYaml(written).nodeRegistration, { name: "w1", taints: [], kubeletExtraArgs: { v: "2" } });
});

test("neither an outline nor an error shows the token", () => {
  const hides = (value) => !inspect(value).includes(token.slice(7));
  assert.ok(hides(join.parse(parts)));
  for (const [call, code] of [
    [() => join.parse({ ...parts, caHashes: token }), "argument-invalid"],
    [() => join.exposeConfiguration(parts, 34, { kubeletArgs: token }), "argument-invalid"],
    [() => join.exposeSecret(`${token}0`, new Date()), "token-invalid"],
  ]) {
    assert.throws(call, (error) => error.code === code && hides(error));
  }
});
