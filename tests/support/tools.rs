//! Where the programs that `scripts/tools` installs are. A missing one fails the test.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use holdfast::KubeVersion;

/// Whether this is the tier that must pass on a machine with none of these programs.
pub(super) fn is_offline_tier() -> bool {
    env!("CARGO_CRATE_NAME") == "offline"
}

/// The folder of prefixes.
pub fn root() -> PathBuf {
    std::env::var_os("HOLDFAST_TOOLS").map_or_else(|| super::root().join(".tools"), PathBuf::from)
}

/// A program of a prefix: `kube`, `helm3`, `helm40`, `oldest`, `postgres` or `wasm`.
pub fn program(prefix: &str, name: &str) -> PathBuf {
    assert!(!is_offline_tier(), "a test that runs {name} belongs in tests/cluster");
    let path = root().join(prefix).join("bin").join(name);
    assert!(path.exists(), "{} is missing: run `scripts/tools {prefix}`", path.display());
    path
}

/// The release of the newest server at hand, which `HOLDFAST_TOOLS` can make a later one than `scripts/tools` installs.
pub fn server_version() -> KubeVersion {
    static VERSION: LazyLock<KubeVersion> = LazyLock::new(|| {
        let said = Command::new(program("kube", "kube-apiserver")).arg("--version").output().unwrap().stdout;
        String::from_utf8(said).unwrap().split_whitespace().last().unwrap().parse().unwrap()
    });
    *VERSION
}

/// The binary under test.
pub fn holdfast() -> PathBuf {
    env!("CARGO_BIN_EXE_holdfast").into()
}

/// Node.js.
pub fn node() -> PathBuf {
    program("wasm", "node")
}

/// kpt, from `PATH`, since conda-forge does not have it.
pub fn kpt() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|folder| folder.join("kpt")).find(|file| file.is_file());
    found.expect("kpt is not on PATH: get 1.0.0-beta.56 from https://github.com/kptdev/kpt/releases")
}
