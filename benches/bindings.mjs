// The Node side of `make compare-bindings`. It times one edit with kuberefit and then with the
// `yaml` package, and prints the fastest call of each in milliseconds.

import { readFileSync } from "node:fs";
import { patch } from "kuberefit";
import { parseAllDocuments } from "yaml";

const YAML_PACKAGE_CALLS = 8;

const [file, patchText, target, variable, value, calls] = process.argv.slice(2);
const text = readFileSync(file, "utf8");

function withKuberefit() {
  return patch(text, patchText);
}

function withYaml() {
  const documents = parseAllDocuments(text);
  const daemonSet = documents.find(
    (document) => document.get("kind") === "DaemonSet" && document.getIn(["metadata", "name"]) === target,
  );
  const findByName = (list, name) => list.items.find((item) => item.get("name") === name);
  const container = findByName(daemonSet.getIn(["spec", "template", "spec", "containers"]), target);
  findByName(container.get("env"), variable).set("value", value);
  return documents.join("");
}

for (const [edit, callCount] of [
  [withKuberefit, Number(calls)],
  [withYaml, YAML_PACKAGE_CALLS],
]) {
  const withoutQuotes = edit().replaceAll('"', "");
  const editCount = withoutQuotes.split(`value: ${value}\n`).length - 1;
  if (editCount !== 1) {
    throw new Error(`${edit.name} did not make exactly one edit`);
  }
  const times = Array.from({ length: callCount }, () => {
    const start = performance.now();
    edit();
    return performance.now() - start;
  });
  console.log(String(Math.min(...times)));
}
