// Runs the `kuberefit` command, which is written in Rust.

import { native } from "./native.js";

export function runCommand(isKubectlPlugin: boolean): void {
  // The command handles Ctrl-C itself. Without a listener, Node's own handler would end the process first.
  process.on("SIGINT", () => {});
  process.exit(native.runCommand(isKubectlPlugin, process.argv.slice(2)));
}
