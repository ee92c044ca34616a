// Node runs this before the recorded program, in every process and every worker.
"use strict";

// Maglev, the quicker optimising compiler, loses the lines of a loop whose first turn it compiles apart. Before V8 14 it
// keeps no lines at all, so a loop that is running is left to the other compiler.
const v8Release = parseInt(process.versions.v8);
if (v8Release >= 12 && v8Release <= 14) {
  require("v8").setFlagsFromString("--no-maglev-loop-peeling");
}
if (v8Release >= 12 && v8Release <= 13) {
  require("v8").setFlagsFromString("--no-maglev-osr");
}

// A Worker refuses V8's flags, and programs hand it their own list.
const added = ["--perf-prof", "--perf-basic-prof", "--interpreted-frames-native-stack", "--logfile=+", "--no-logfile-per-isolate"];
if (added.every((flag, index) => process.execArgv[index] === flag)) {
  process.execArgv.splice(0, added.length);
}

// Under --memory, V8 samples its heap, unless the user has asked it for a profile of that.
if (process.env.EMBERLINE_ALLOCATIONS && !/--heap-prof/.test(`${process.execArgv} ${process.env.NODE_OPTIONS}`)) {
  const addon = { exports: {} };
  try {
    process.dlopen(addon, `${__dirname}/libemberline-node.so`);
  } catch {
    // Addons can be forbidden. The verdict then says how much memory is unexplained.
  }
  if (typeof addon.exports === "function" && require("worker_threads").isMainThread) {
    process.once("exit", addon.exports);
  }
}

delete require.cache[__filename];
