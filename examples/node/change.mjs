// Captures a cluster, plans a change, shows it, and applies it once you agree.
// FOLDER keeps the plan and its journal. Run it again with the same one to resume.

import { existsSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Cluster, Plan, parseIntent, plan } from "kuberefit";

/** The exit code for a plan that is blocked, or that has a risk that is not accepted. */
const EXIT_CANNOT_APPLY = 3;

/** @type {(cluster: Cluster, intentFile: string) => Promise<Plan>} */
async function captureAndPlan(cluster, intentFile) {
  const intent = parseIntent(await readFile(intentFile));
  const snapshot = await cluster.capture(intent);
  for (const gap of snapshot.gaps) console.error(`warning: could not read ${gap}`);
  return plan(snapshot, intent);
}

/** @type {() => Promise<boolean>} */
async function askToApply() {
  process.stdout.write("Apply this plan? [y/N] ");
  const lines = createInterface({ input: process.stdin });
  const { value = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return value.trim().toLowerCase() === "y";
}

/** @type {(targets: string, intentFile: string, folder: string) => Promise<number>} */
async function main(targets, intentFile, folder) {
  const cluster = new Cluster(targets);
  const planFile = join(folder, "plan.json");
  // To resume, reuse the stored plan. A journal is valid only for the plan that it began with.
  const change = existsSync(planFile)
    ? Plan.fromJson(await readFile(planFile))
    : await captureAndPlan(cluster, intentFile);
  console.log(String(change));
  if (change.isEmpty) return 0;
  if (change.isBlocked || change.openRisks.length > 0) return EXIT_CANNOT_APPLY;
  if (!(await askToApply())) return 1;

  await mkdir(folder, { recursive: true });
  if (!existsSync(planFile)) await writeFile(planFile, change.toJson());
  const ctrlC = new AbortController();
  process.once("SIGINT", () => ctrlC.abort());
  const status = await cluster.apply(change, join(folder, "journal"), {
    onEvent: (event) => console.error(event.text),
    signal: ctrlC.signal,
  });
  console.log(status.text);
  return 0;
}

if (process.argv.length !== 5) {
  console.error("usage: node change.mjs TARGETS INTENT FOLDER");
  process.exit(2);
}
process.exitCode = await main(process.argv[2], process.argv[3], process.argv[4]).catch((error) => {
  console.error(`error: ${error.message}`);
  return 1;
});
