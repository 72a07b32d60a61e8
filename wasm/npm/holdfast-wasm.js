#!/usr/bin/env node
// The WASM build as an exec function: a ResourceList on stdin, and the native binary's output and exit status.
"use strict";

const { pipeline } = require("node:stream/promises");
const { run } = require("./index.js");

/** The module's own limit, applied before the input fills memory. */
const MAX_INPUT_MIB = 128;

/** @returns {Promise<string>} */
async function readStdin() {
  /** @type {Buffer[]} */
  const chunks = [];
  /** @type {number} */
  let length = 0;
  for await (const chunk of process.stdin) {
    chunks.push(chunk);
    length += chunk.length;
    if (length > MAX_INPUT_MIB << 20) throw new Error(`stdin is larger than the limit of ${MAX_INPUT_MIB} MiB`);
  }
  return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(Buffer.concat(chunks));
}

/** @returns {Promise<number>} the exit status */
async function main() {
  if (process.argv.length > 2 || process.stdin.isTTY) {
    throw new Error("holdfast-wasm takes no arguments: pipe a ResourceList to it, with the settings as functionConfig");
  }
  const { stdout, stderr, status } = run(await readStdin());
  process.stderr.write(stderr);
  await pipeline([stdout], process.stdout);
  return status;
}

// With stderr closed there is nowhere left to say so, and Node's own exit status of 1 would read as a conflict.
process.stderr.on("error", () => {});

// process.exit would cut off output that a pipe has not taken yet.
main().then(
  (status) => {
    process.exitCode = status;
  },
  (error) => {
    process.stderr.write(`error: ${error.message}\n`);
    process.exitCode = 2;
  },
);
