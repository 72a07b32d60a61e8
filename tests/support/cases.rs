//! The cases that tests replay: those of `tests/cases`, and of `HOLDFAST_CASES` those that have no namesake there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use holdfast::KubeVersion;
use serde_json::Value;

/// Recorded updates that only an admission policy refuses, which no file holds.
pub const BEYOND_FILES: [&str; 1] = ["policy-frozen-key"];

/// The newest release that has recordings. Later ones are held to them.
pub const NEWEST_RECORDED: KubeVersion = KubeVersion(34);

/// The project's own folder of cases.
pub fn own() -> PathBuf {
    super::root().join("tests/cases")
}

/// The folder of more cases, if there is one.
pub fn more() -> Option<PathBuf> {
    std::env::var_os("HOLDFAST_CASES").filter(|path| !path.is_empty()).map(|path| super::root().join(path))
}

/// The folder of each case of a kind, such as `seeds`, in the order of their names.
pub fn folders(kind: &str) -> Vec<PathBuf> {
    let mut by_name = BTreeMap::new();
    for folder in more().into_iter().chain([own()]).map(|cases| cases.join(kind)) {
        let entries = folder.read_dir().unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
        let mut cases = entries.map(Result::unwrap).filter(|case| case.path().join("expect.json").exists()).peekable();
        assert!(cases.peek().is_some(), "{} holds no cases", folder.display());
        by_name.extend(cases.map(|case| (case.file_name(), case.path())));
    }
    by_name.into_values().collect()
}

/// Every update that was recorded against a version.
pub fn recorded(version: KubeVersion) -> Vec<Value> {
    let own = recorded_in(&own(), version);
    let mut others = more().map(|cases| recorded_in(&cases, version)).unwrap_or_default();
    others.retain(|other| own.iter().all(|case| name(case) != name(other)));
    [own, others].concat()
}

/// Those of one folder of cases.
pub fn recorded_in(cases: &Path, version: KubeVersion) -> Vec<Value> {
    let file = cases.join(format!("oracle/recorded/{}.jsonl", version.min(NEWEST_RECORDED)));
    let lines = std::fs::read_to_string(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    assert!(!lines.is_empty(), "{} holds no cases", file.display());
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The name of a recorded update, which it has under both appliers.
pub fn name(case: &Value) -> &str {
    case["name"].as_str().unwrap()
}
