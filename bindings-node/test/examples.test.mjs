// The examples in the comments and the manual run, and each public function has one.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import * as kuberefit from "kuberefit";
import { manual, runModule } from "./common.mjs";

const SOURCE = new URL("../ts/", import.meta.url);
const comments = readdirSync(SOURCE).map((name) => readFileSync(new URL(name, SOURCE), "utf8"));
const examples = [...comments.join("").matchAll(/@example\n(.*?) \*\//gs)].map(([, text]) =>
  text.replace(/^ \* /gm, ""),
);

test("each example in a comment holds", () => {
  const blocks = examples.map((text) => `{${text.replace(/^(.*);\s+\/\/ => (.*)$/gm, "same($1, $2);")}}`);
  const names = Object.keys(kuberefit).filter((name) => name !== "default");
  const imports = `import { deepStrictEqual as same } from "node:assert"; import { ${names} } from "kuberefit";`;
  assert.ok(blocks.length > 15 && blocks.every((block) => block.includes("same(")));
  runModule(imports + blocks.join("\n"));
});

test("the manual's programs run", () => {
  for (const page of ["aws", "join"]) assert.notEqual(runModule(manual(page)), "");
});

test("each public function has an example", () => {
  const all = [...examples, manual("aws"), manual("join")].join("");
  const { aws, cidr, join, taint } = kuberefit;
  for (const [start, module] of Object.entries({
    "": kuberefit,
    "aws.": aws,
    "cidr.": cidr,
    "join.": join,
    "taint.": taint,
  })) {
    for (const [name, value] of Object.entries(module)) {
      assert.ok(typeof value !== "function" || /^[A-Z]/.test(name) || all.includes(`${start}${name}(`), name);
    }
  }
});
