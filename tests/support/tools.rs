//! Where the programs that `scripts/tools` installs are. A missing one fails the test.

use std::path::PathBuf;

/// The folder of prefixes.
pub fn root() -> PathBuf {
    std::env::var_os("HOLDFAST_TOOLS").map_or_else(|| super::root().join(".tools"), PathBuf::from)
}

/// A program of a prefix: `kube`, `helm3`, `oldest` or `wasm`.
pub fn program(prefix: &str, name: &str) -> PathBuf {
    let path = root().join(prefix).join("bin").join(name);
    assert!(path.exists(), "{} is missing: run `scripts/tools {prefix}`", path.display());
    path
}

/// The binary under test.
pub fn holdfast() -> PathBuf {
    env!("CARGO_BIN_EXE_holdfast").into()
}

/// Node.js.
pub fn node() -> PathBuf {
    program("wasm", "node")
}
