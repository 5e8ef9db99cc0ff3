import assert from "node:assert/strict";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { plan, planAsync, Snapshot, taint } from "kuberefit";
import { ROOT, run, rust, SAMPLE, scratch } from "./common.mjs";

const MOVE = { kind: "ChangeCidr", pods: "10.2.0.0/16" };

test("planning on another thread gives the same plan, and the event loop turns meanwhile", async () => {
  const snapshot = await Snapshot.load(SAMPLE);
  const planning = planAsync(snapshot, MOVE);
  const order = [];
  setImmediate(() => order.push("loop"));
  const made = await planning;
  assert.deepEqual([order, made], [["loop"], plan(snapshot, MOVE)]);
  await assert.rejects(planAsync(snapshot, { kind: "Other" }), { code: "intent-unknown-kind" });
});

test("a plan has its steps, moves and rules as data, and rewrites a folder", async () => {
  const snapshot = await Snapshot.load(SAMPLE);
  const made = plan(snapshot, MOVE);
  assert.deepEqual(made.moves, [{ what: "pods", old: ["10.1.0.0/16"], new: "10.2.0.0/16" }]);
  assert.equal(made.steps.find((step) => step.id === "edit-kube-proxy@alder").node, "alder");
  assert.ok(made.rbacRules(snapshot).some((rule) => rule.resources[0] === "ippools"));
  const [file] = await made.rewriteFolder(join(ROOT, "examples/samples/gitops"));
  assert.equal(file.after, file.before.replaceAll("10.1.", "10.2."));
  assert.throws(() => made.rewrite(file.before, { besides: true }), { code: "argument-invalid" });
});

test("a taint's Date stays a Date", () => {
  const old = { key: "a", effect: "NoExecute", timeAdded: new Date("2026-01-02T03:04:05Z") };
  assert.deepEqual(taint.edit([old], ["b-"]), [old]);
});

test("a program with the official client's types passes tsc, apart from its two typos", (t) => {
  const at = scratch(t);
  mkdirSync(at("node_modules"));
  symlinkSync(ROOT, at("node_modules/kuberefit"));
  for (const scope of ["@kubernetes", "@types"])
    symlinkSync(join(ROOT, "node_modules", scope), at(`node_modules/${scope}`));
  const program = `import type { V1NodeList, V1NodeSpec, V1PodSpec } from "@kubernetes/client-node";
    import { freeRange, planAsync, type Snapshot, type Taint, taint } from "kuberefit";
    declare const snapshot: Snapshot, nodes: V1NodeList, node: V1NodeSpec, pod: V1PodSpec;
    snapshot.insert(nodes);
    pod.tolerations = taint.editTolerations(pod.tolerations ?? [], { add: ["gpu"] });
    node.taints = taint.edit(node.taints ?? [], ["gpu:NoSchedule"]);
    const accept = [{ code: "old-range-mentioned", object: "NetworkPolicy shop/db" }] as const;
    const made = await planAsync(snapshot, { kind: "ChangeCidr", pods: freeRange(snapshot, 16), accept });
    export const titles: string[] = made.canApply ? made.steps.map((step) => step.title) : [made.summary.verdict];
    export const isKnown = made.findings[0]?.code === "old-range-mentiond";
    export const misspelt: Taint = { key: "a", effect: "NoSchedul" };`;
  writeFileSync(at("program.mts"), program);
  const flags = ["--strict", "--skipLibCheck", "--noEmit", "--module", "node20", "program.mts"];
  const report = run(join(ROOT, "node_modules/.bin/tsc"), flags, { cwd: at("") }).stdout;
  const lines = [...report.matchAll(/^program.mts\((\d+),/gm)].map(([, line]) => line);
  assert.deepEqual(lines, ["10", "11"], report);
});

test("the package has the command", () => {
  const intent = join(SAMPLE, "../intent.yaml");
  const done = run(join(ROOT, "bindings-node/bin/kuberefit.js"), ["plan", intent, "--snapshot", SAMPLE, "--check"]);
  assert.deepEqual([done.status, done.stdout], [4, rust("plan", SAMPLE, intent)]);
});
