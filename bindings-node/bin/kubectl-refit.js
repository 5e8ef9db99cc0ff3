#!/usr/bin/env node
const isKubectlPlugin = true;
require("../dist/command.js").runCommand(isKubectlPlugin);
