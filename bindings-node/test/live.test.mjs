// Against the lab's API server.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { AppsV1Api, CoreV1Api, KubeConfig } from "@kubernetes/client-node";
import { Cluster, plan, Snapshot, status } from "kuberefit";
import { manual, ROOT, run, runModule, scratch } from "./common.mjs";

const kubeconfig = process.env.LAB_KUBECONFIG;
const TAINT = { kind: "EditTaints", nodes: ["w1", "w2"], taints: "node:NoSchedule" };

function live(name, body) {
  test(name, { skip: !kubeconfig && "needs the lab; run `make test-live`" }, async (t) => {
    const config = new KubeConfig();
    config.loadFromFile(kubeconfig);
    const [api, cluster, at] = [config.makeApiClient(CoreV1Api), new Cluster({ kubeconfig }), scratch(t)];
    const tainted = async () => {
      const nodes = await Promise.all(TAINT.nodes.map((name) => api.readNode({ name })));
      return nodes.filter((node) => node.spec.taints).map((node) => node.metadata.name);
    };
    t.after(async () => {
      for (const name of await tainted()) await api.patchNode({ name, body: [{ op: "remove", path: "/spec/taints" }] });
    });
    const change = plan(await cluster.capture(TAINT, { into: at("snapshot") }), TAINT);
    await body({ api, cluster, at, change, tainted, journal: at("journal") });
  });
}

live("a plan is checked, applied and rolled back", async ({ cluster, change, journal, tainted }) => {
  const events = [];
  assert.equal(await cluster.check(change), undefined);
  const options = {
    onEvent: (event) => events.push(event.type),
    until: "Add taints",
    skip: ["taint-node:NoSchedule@w2"],
  };
  assert.deepEqual([(await cluster.apply(change, journal, options)).stage, await tainted()], ["applied", ["w1"]]);
  assert.deepEqual(events.slice(-4), ["phase", "started", "finished", "skipped"]);
  const preview = await cluster.previewRollback(change, journal, { accept: ["unmanaged-pods"] });
  assert.equal(preview.phases[0].steps[0].id, "undo-taint-node:NoSchedule@w1");
  assert.deepEqual(await cluster.rollback(change, journal), await status(change, journal));
  assert.deepEqual(await tainted(), []);
});

live("the official client's lists give the same plan as a capture", async ({ api, change }) => {
  const snapshot = new Snapshot();
  snapshot.insert(await api.listNode());
  snapshot.insert(await api.listNamespace());
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig);
  for (const kind of ["Deployment", "StatefulSet", "DaemonSet"]) {
    snapshot.insert(await config.makeApiClient(AppsV1Api)[`list${kind}ForAllNamespaces`]());
  }
  assert.equal(plan(snapshot, TAINT).toJson(), change.toJson());
});

for (const [how, disturb, expected] of [
  ["an exception", () => JSON.parse("{"), SyntaxError],
  ["a late rejection", () => setTimeout(300).then(() => JSON.parse("{")), SyntaxError],
  ["a signal", (controller) => controller.abort(), { code: "stopped" }],
]) {
  live(`${how} stops after the current step, and the run resumes`, async ({ cluster, change, journal, tainted }) => {
    const controller = new AbortController();
    const onEvent = (event) => event.type === "started" && disturb(controller);
    await assert.rejects(cluster.apply(change, journal, { onEvent, signal: controller.signal }), expected);
    assert.deepEqual([(await status(change, journal)).done, await tainted()], [1, ["w1"]]);
    assert.deepEqual([(await cluster.apply(change, journal)).stage, await tainted()], ["applied", ["w1", "w2"]]);
  });
}

live("the examples find drift and mend it", async ({ at, tainted }) => {
  writeFileSync(at("targets.yaml"), `kubeconfig: ${kubeconfig}`);
  writeFileSync(at("intent.yaml"), JSON.stringify(TAINT));
  const example = (name, input, ...more) => {
    const words = [join(ROOT, "examples/node", name), "targets.yaml", "intent.yaml", ...more];
    const done = run(process.execPath, words, { cwd: at(""), input });
    return [done.status, done.stdout.trim().split("\n").at(-1)];
  };
  assert.equal(example("drift.mjs")[0], 4);
  assert.deepEqual([example("change.mjs", "n\n", "run")[0], await tainted()], [1, []]);
  for (const _ of ["apply", "resume"]) {
    assert.deepEqual(example("change.mjs", "y\n", "run"), [0, "Apply this plan? [y/N] Applied: 2 of 2 steps."]);
  }
  assert.deepEqual(example("drift.mjs"), [0, ""]);
});

live("the manual's program takes the official client's nodes", () => {
  assert.match(runModule(manual("python-and-node"), { KUBECONFIG: kubeconfig }), /Snapshot/);
});
