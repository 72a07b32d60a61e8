// The package's API: the module's function, with a trap turned into a reply.
"use strict";

/** @type {string} */
const CORE = require.resolve("./core.js");

/**
 * @param {string} resourceList
 * @returns {import("./index").Reply}
 */
function run(resourceList) {
  if (typeof resourceList !== "string") throw new TypeError("the ResourceList must be a string");
  /** @type {typeof import("./core")} */
  const core = require(CORE);
  try {
    /** @type {import("./core").Reply} */
    const reply = core.run(resourceList);
    const { stdout, stderr, status } = reply;
    reply.free();
    return { stdout, stderr, status: /** @type {0 | 1 | 2} */ (status) };
  } catch (trap) {
    // A trap leaves the instance's memory in any state.
    delete require.cache[CORE];
    return {
      stdout: "",
      stderr: `error: holdfast's WASM module stopped (${trap}): it ran out of memory, or this is a bug.\n`,
      status: 2,
    };
  }
}

exports.run = run;
