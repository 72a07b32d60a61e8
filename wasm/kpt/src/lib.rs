//! The KRM function as kpt's WASM runtime calls it: two global functions, registered as a Go program would.

#![cfg(target_arch = "wasm32")]

mod go;

use std::cell::Cell;

use go::Value;
use holdfast::krm::Reply;

/// The ids of the two functions. Zero would reach JavaScript as `undefined`.
const PROCESS: Value = Value::number(1.0);
const ERRORS: Value = Value::number(2.0);

thread_local! {
    /// The diagnostics of a failed call, until kpt asks for them.
    static FAILURE: Cell<String> = const { Cell::new(String::new()) };
}

/// Go's entry point.
#[expect(unsafe_code, reason = "the runtime looks this name up, and no other symbol has it")]
#[unsafe(no_mangle)]
pub extern "C" fn run(_argc: i32, _argv: i32) {
    Value::GLOBAL.set("processResourceList", Value::RUNTIME.call("_makeFuncWrapper", PROCESS));
    Value::GLOBAL.set("processResourceListErrors", Value::RUNTIME.call("_makeFuncWrapper", ERRORS));
}

/// Serves the pending call to one of the two functions.
#[expect(unsafe_code, reason = "the runtime looks this name up, and no other symbol has it")]
#[unsafe(no_mangle)]
pub extern "C" fn resume() {
    let event = Value::RUNTIME.get("_pendingEvent");
    let result = if event.get("id") == PROCESS { process(&event.get("args").index(0).text()) } else { failure() };
    event.set("result", Value::string(&result));
}

/// There is no exit status, and error results pass. kpt asks for the errors only if this holds no ResourceList.
/// After a success it shows the results alone, which tell all that the diagnostics do.
fn process(input: &str) -> String {
    let Reply { stdout, stderr, status, .. } = holdfast::krm::run(input);
    if status != 0 {
        FAILURE.set(stderr);
        return String::new();
    }
    stdout
}

/// kpt reads this text as the function's output, and an empty one would delete the package's files. A block scalar
/// is no object, so kpt fails and quotes it. The indentation keeps every line of the diagnostics inside the scalar.
fn failure() -> String {
    let lines: String = FAILURE.take().lines().map(|line| format!("  {line}\n")).collect();
    format!("|\n  holdfast stopped the run.\n\n{lines}")
}
