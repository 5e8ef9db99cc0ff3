// Builds the native module with cargo. npm runs this when it installs the package from git, and when it packs it.
import { execFileSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";

const profile = process.env.KUBEREFIT_PROFILE ?? "release";
const cargoArguments = `build --locked --package kuberefit-node --profile ${profile} --message-format json-render-diagnostics`;
let cargoOutput;
try {
  const cwd = new URL("..", import.meta.url);
  cargoOutput = execFileSync("cargo", cargoArguments.split(" "), {
    cwd,
    encoding: "utf8",
    maxBuffer: 2 ** 28,
    stdio: ["ignore", "pipe", "inherit"],
  });
} catch (error) {
  console.error(`kuberefit is built from source, which needs Rust 1.95 or later and its cargo on PATH: ${error}`);
  process.exit(1);
}
// The target folder is configurable, so take the library's path from cargo's messages.
const messages = cargoOutput
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
const [library] = messages.findLast((message) => message.target?.crate_types.includes("cdylib")).filenames;
const destination = new URL("kuberefit.node", import.meta.url);
// Remove the old file first. Overwriting it in place would crash any process that has it loaded.
rmSync(destination, { force: true });
copyFileSync(library, destination);
