#!/usr/bin/env node
const isKubectlPlugin = false;
require("../dist/command.js").runCommand(isKubectlPlugin);
