// Detects drift from a cron job. It prints nothing while the cluster matches an intent, and
// otherwise prints the plan.
// Exits 0 if it matches, 4 if there is something to do, 3 if the plan is blocked and 1 on an error.

import { readFile } from "node:fs/promises";
import { Cluster, parseIntent, plan } from "kuberefit";

const EXIT_BLOCKED = 3;
const EXIT_CHANGES_NEEDED = 4;

/** @type {(targets: string, intentFile: string) => Promise<number>} */
async function main(targets, intentFile) {
  const intent = parseIntent(await readFile(intentFile));
  const snapshot = await new Cluster(targets).capture(intent, { signal: AbortSignal.timeout(600_000) });
  // Fail if anything could not be read, because drift in that part would go unnoticed.
  if (snapshot.gaps.length > 0) throw new Error(`could not read ${snapshot.gaps.join("; ")}`);
  const drift = plan(snapshot, intent);
  if (drift.isEmpty) return 0;
  console.log(String(drift));
  return drift.isBlocked ? EXIT_BLOCKED : EXIT_CHANGES_NEEDED;
}

if (process.argv.length !== 4) {
  console.error("usage: node drift.mjs TARGETS INTENT");
  process.exit(2);
}
process.exitCode = await main(process.argv[2], process.argv[3]).catch((error) => {
  console.error(`error: ${error.message}`);
  return 1;
});
