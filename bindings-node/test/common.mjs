import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const SAMPLE = join(ROOT, "examples/samples/microk8s-pods/snapshot");
export const PARITY = JSON.parse(readFileSync(join(ROOT, "examples/tests/parity.json"), "utf8"));

export function run(program, words, options = {}) {
  return spawnSync(program, words, { encoding: "utf8", ...options });
}

export function rust(example, ...words) {
  const done = run(join(process.env.KUBEREFIT_EXAMPLES ?? join(ROOT, "target/debug/examples"), example), words);
  assert.ok([0, 3].includes(done.status), done.stderr ?? String(done.error));
  return done.stdout;
}

/** Gives paths in a folder that goes when the test ends. */
export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "kuberefit-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return (name) => join(folder, name);
}

export function manual(page) {
  return readFileSync(join(ROOT, `docs/${page}.md`), "utf8")
    .split("```js\n")[1]
    .split("```")[0];
}

/** Runs a module's text from the repository's root, and gives what it prints. */
export function runModule(text, env = {}) {
  const done = run(process.execPath, ["--input-type=module"], {
    input: text,
    cwd: ROOT,
    env: { ...process.env, ...env },
  });
  assert.equal(done.status, 0, done.stderr);
  return done.stdout;
}
