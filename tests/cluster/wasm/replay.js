// Runs a JSON array of ResourceLists from stdin through both modules of the package in `process.argv[2]`.
// It stands in for kpt's runtime, which takes a process for each call.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

/** @type {string} */
const folder = process.argv[2];
/** @type {typeof import("../../wasm/npm")} */
const npm = require(folder);
const kptModule = new WebAssembly.Module(fs.readFileSync(path.join(folder, "holdfast-kpt.wasm")));

/** The upper bits of a NaN that boxes an id. */
const BOX = 0x7ff80001n << 32n;

/** @returns {(resourceList: string) => string} what kpt would read as the function's output */
function startKpt() {
  /** @type {Record<string, (text: string) => string>} */
  const globals = {};
  const runtime = {
    _pendingEvent: null,
    _makeFuncWrapper: (/** @type {number} */ id) => (/** @type {string[]} */ ...args) => {
      runtime._pendingEvent = { id, args };
      exported.resume();
      return runtime._pendingEvent.result;
    },
  };
  /** @type {unknown[]} */
  const values = Object.assign([], { 5: globals, 6: runtime });
  /** @type {DataView} */
  let view;

  /** @type {(slot: number) => number} */
  const at = (slot) => exported.getsp() + 8 * slot;
  /** @type {(slot: number) => number} */
  const integer = (slot) => view.getUint32(at(slot), true);
  /** @type {(slot: number) => Buffer} */
  const bytes = (slot) => Buffer.from(view.buffer, integer(slot), integer(slot + 1));
  /** @type {(address: number) => any} */
  const load = (address) => view.getFloat64(address, true) || values[view.getUint32(address, true)];
  /** @type {(slot: number, value: unknown) => void} */
  const store = (slot, value) =>
    typeof value === "number"
      ? view.setFloat64(at(slot), value, true)
      : view.setBigUint64(at(slot), BOX | BigInt(values.push(value) - 1), true);

  const go = {
    "runtime.resetMemoryDataView": () => void (view = new DataView(exported.mem.buffer)),
    "syscall/js.stringVal": () => store(3, `${bytes(1)}`),
    "syscall/js.valueGet": () => store(4, load(at(1))[bytes(2)]),
    "syscall/js.valueSet": () => void (load(at(1))[bytes(2)] = load(at(4))),
    "syscall/js.valueIndex": () => store(3, load(at(1))[integer(2)]),
    "syscall/js.valueCall": () => store(7, load(at(1))[bytes(2)](load(integer(4)))),
    "syscall/js.valuePrepareString": () => {
      const encoded = Buffer.from(load(at(1)));
      store(2, encoded);
      view.setBigUint64(at(3), BigInt(encoded.length), true);
    },
    "syscall/js.valueLoadString": () => bytes(2).set(load(at(1))),
  };
  /** @type {any} */
  const exported = new WebAssembly.Instance(kptModule, { go }).exports;
  exported.run(0, 0);
  return (text) => {
    const result = globals.processResourceList(text);
    return result.includes("kind: ResourceList") ? result : globals.processResourceListErrors(text);
  };
}

const kpt = startKpt();
/** @type {string[]} */
const inputs = JSON.parse(fs.readFileSync(0, "utf8"));
console.log(JSON.stringify(inputs.map((text) => ({ npm: npm.run(text), kpt: kpt(text) }))));
