//! The KRM function for JavaScript. `npm/index.js` wraps it, and handles traps.

use wasm_bindgen::prelude::wasm_bindgen;

/// What the function writes, and how it ends.
#[wasm_bindgen(getter_with_clone)]
pub struct Reply {
    /// The ResourceList.
    pub stdout: String,
    /// The diagnostics.
    pub stderr: String,
    /// The exit status.
    pub status: u8,
}

/// Answers a ResourceList.
#[wasm_bindgen]
pub fn run(input: &str) -> Reply {
    let holdfast::krm::Reply { stdout, stderr, status, .. } = holdfast::krm::run(input);
    Reply { stdout, stderr, status }
}
