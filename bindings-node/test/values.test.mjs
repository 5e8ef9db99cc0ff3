// JavaScript's own types going in and coming out, and the package as tools see it.

import assert from "node:assert/strict";
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { loadYaml } from "@kubernetes/client-node";
import * as kuberefit from "kuberefit";
import { ROOT, run, SAMPLE, scratch } from "./common.mjs";

const { cidr, Plan, patch, plan, Snapshot, taint } = kuberefit;
const require = createRequire(import.meta.url);
const MOVE = { kind: "ChangeCidr", pods: "10.2.0.0/16", avoid: undefined };

test("require and import give the very same things", () => {
  const [required, imported] = [Object.entries(require("kuberefit")), { ...kuberefit }];
  assert.equal(required.length, 17);
  for (const [name, value] of required) assert.equal(imported[name], value, name);
});

test("a plan says where it stands, simulates, and is stored and shown", async (t) => {
  const snapshot = await Snapshot.load(pathToFileURL(SAMPLE));
  const [move, after] = [plan(snapshot, MOVE), scratch(t)("after")];
  assert.deepEqual([move.isEmpty, move.isBlocked, move.openRisks[0].code], [false, false, "untried-path"]);
  await move.simulate(snapshot).save(after);
  assert.ok(plan(await Snapshot.load(after), MOVE).isEmpty && plan(new Snapshot(), MOVE).isBlocked);
  for (const stored of [JSON.stringify(move), new TextEncoder().encode(` ${move.toJson()}`).subarray(1)]) {
    assert.deepEqual(Plan.fromJson(stored), move);
  }
  assert.notDeepEqual(plan(new Snapshot(), MOVE), move);
  assert.notDeepEqual(new Snapshot(), snapshot);
  assert.match(inspect(move), /^Plan \{ Move the pods from 10.1.0.0\/16 to 10.2.0.0\/16. 62 steps/);
  assert.match(inspect(snapshot), /^Snapshot \{ objects: \d+/);
});

test("a snapshot goes to files and back, and a save has it as it was at the call", async (t) => {
  const [snapshot, folder] = [await Snapshot.load(SAMPLE), scratch(t)("saved")];
  const files = snapshot.toFiles();
  assert.deepEqual(Snapshot.fromFiles(new Map(Object.entries(files))).toFiles(), files);
  const saving = snapshot.save(folder);
  snapshot.insert({ apiVersion: "v1", kind: "Node", metadata: { name: "late" } });
  await saving;
  assert.deepEqual((await Snapshot.load(folder)).toFiles(), files);
  const header = Snapshot.fromFiles({ "snapshot.yaml": "format: 1\ncapturedAt: then\ngaps: {pods: forbidden}" });
  assert.deepEqual([header.capturedAt, header.gaps, snapshot.capturedAt], ["then", ["pods: forbidden"], null]);
});

test("objects of the official client go in under their real field names", () => {
  const typed =
    "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: a}, spec: {ingress: [{from: []}]}}";
  const [policy, snapshot] = [loadYaml(typed), new Snapshot()];
  assert.match(JSON.stringify(policy), /"_from"/);
  snapshot.insert(policy);
  assert.match(String(Object.values(snapshot.toFiles())[0]), /"ingress":\[\{"from":\[\]\}\]/);
});

test("ranges are text", () => {
  const [old, next] = [cidr.parse(" 10.1.0.0/16 "), "10.2.0.0/16"];
  assert.deepEqual([cidr.overlaps(old, next), cidr.overlaps(old, "10.0.0.0/8")], [false, true]);
  assert.deepEqual(
    [cidr.nextFree(old, [old, next]), cidr.nextFree("10.0.0.0/8", ["0.0.0.0/0"])],
    ["10.3.0.0/16", null],
  );
  assert.equal(cidr.moveAddress("10.1.0.7", old, next), "10.2.0.7");
  assert.equal(cidr.rewrite("110.1.0.0/16,10.1.0.0/16", old, next), "110.1.0.0/16,10.2.0.0/16");
});

test("a patch is data or text of any type, and a misspelt option is refused", () => {
  const text = "kind: A\r\nmetadata: {name: é}\r\nsize: 1 # kept 😀 ”\r\n---\r\nkind: B\r\n";
  const wanted = text.replace("size: 1", "size: 2");
  assert.equal(patch(text, { size: 2 }, { kind: "A" }), wanted);
  assert.equal(patch(text, [{ op: "add", path: "/size", value: 2 }], { type: "json", name: "é" }), wanted);
  assert.throws(() => patch(text, {}, { knid: "A" }), { code: "argument-invalid", message: /knid/ });
});

test("a patch takes a selector, CRDs and tolerations", () => {
  const text = "kind: Pod\nmetadata: {labels: {app: a}}\nspec: {}\n---\nkind: Pod\nspec: {}\n";
  assert.equal(patch(text, { add: ["gpu"] }, { type: "tolerations", selector: "app=a" }).match(/gpu/g).length, 1);
  assert.throws(() => patch(text, {}, { crds: text }), { message: /CustomResourceDefinition/ });
});

test("an argument of the wrong type is a TypeError, and a panic an ordinary error", () => {
  for (const text of [7, "a: \ud800"]) assert.throws(() => patch(text, {}), TypeError);
  for (const lost of [Number.NaN, new Date("never"), Buffer.from("a: 2"), Promise.resolve({})]) {
    for (const change of [lost, { a: lost }]) assert.throws(() => patch("a: 1\n", change), TypeError);
  }
  assert.throws(() => plan(new Snapshot(), { ...MOVE, avoid: new Set(["10.8.0.0/16"]) }), TypeError);
  const { transform } = require("../dist/native.js");
  assert.throws(() => transform("nonsense"), { code: "internal", message: /no transform nonsense/ });
});

test("a snapshot that was not awaited is named as the cause", () => {
  assert.throws(() => plan(Promise.resolve(new Snapshot()), MOVE), { name: "TypeError", message: /awaited/ });
});

test("a snapshot's JSON has no file", () => {
  const snapshot = Snapshot.fromFiles({ "nodes/a/files/etc/environment": "PASSWORD=hunter2" });
  assert.equal(JSON.stringify(snapshot), '"Snapshot { objects: 0, files: 1, .. }"');
});

test("a missing binary is explained", (t) => {
  const at = scratch(t);
  cpSync(join(ROOT, "bindings-node/dist"), at("dist"), { recursive: true });
  assert.throws(() => require(at("dist/index.js")), { code: "binary-missing", message: /install scripts allowed/ });
});

test("tsc rejects just the misspelt and misplaced fields", (t) => {
  const at = scratch(t);
  mkdirSync(at("node_modules"));
  symlinkSync(ROOT, at("node_modules/kuberefit"));
  const program = `import { Cluster, type Event, plan, Plan } from "kuberefit";
    const cluster = new Cluster({ nodes: { a: "local", "*": { ssh: "b" } } });
    const snapshot = await cluster.capture({ kind: "EditTaints", nodes: "a", taints: ["a-"] } as const);
    plan(snapshot, { kind: "ChangeCidr", pdos: "10.2.0.0/16" });
    plan(snapshot, { kind: "EditTaints", pods: "10.2.0.0/16", taints: [] });
    export const show = (event: Event) => (event.type === "started" ? event.total : event.text);
    export const wrong = (event: Event) => event.seen;
    Plan.fromJson("").handle;`;
  writeFileSync(at("program.mts"), program);
  const flags = ["--strict", "--noEmit", "--module", "node20", "program.mts"];
  const report = run(join(ROOT, "node_modules/.bin/tsc"), flags, { cwd: at("") }).stdout;
  const faulty = [...report.matchAll(/^(\S+)\((\d+),/gm)].map(([, file, line]) => `${file}:${line}`);
  assert.deepEqual(
    faulty,
    [4, 5, 7, 8].map((line) => `program.mts:${line}`),
    report,
  );
});

test("taints and tolerations are plain objects", () => {
  const gpu = taint.parse("gpu=on:NoSchedule");
  assert.deepEqual(taint.edit([gpu], ["a:NoExecute", "gpu-"]), [{ key: "a", effect: "NoExecute" }]);
  const tolerations = taint.editTolerations([{ key: "old" }], { add: ["gpu"], remove: ["old"] });
  assert.deepEqual(tolerations, [taint.parseToleration("gpu")]);
  assert.deepEqual([taint.tolerates(tolerations, gpu), taint.tolerates([], gpu)], [true, false]);
  assert.throws(() => taint.validate([gpu, gpu]), { code: "taint-invalid" });
  assert.throws(() => taint.validateTolerations([{ value: "on" }]), { code: "toleration-invalid" });
  assert.throws(() => taint.editTolerations([], { added: ["gpu"] }), { code: "argument-invalid" });
});
