//! The two WASM modules that `scripts/build-wasm` writes.

mod package;
mod parity;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::root;

/// A flag for Node that leaves a module room for the example, but not for [`large_item`], so that it traps.
pub(crate) const LITTLE_MEMORY: &str = "--wasm-max-mem-pages=320";

/// A file of the package, which must have been built.
pub(crate) fn built(name: &str) -> PathBuf {
    let path = root().join("wasm/pkg").join(name);
    assert!(path.exists(), "{} is missing: run `scripts/build-wasm`", path.display());
    path
}

/// Local configuration of 6 MB, far more than a pipe or a module's first memory holds.
pub(crate) fn large_item() -> Value {
    let metadata = json!({"name": "large", "annotations": {"config.kubernetes.io/local-config": "true"}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": "größe".repeat(860_000)}})
}
