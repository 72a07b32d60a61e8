//! The bundled example, and the report of a run.

use serde_json::Value;

use super::{Sandbox, root};

/// Each object of a report as `name verdict action`.
pub fn verdicts(report: &Value) -> Vec<String> {
    let line = |object: &Value| ["name", "verdict", "action"].map(|key| object[key].as_str().unwrap()).join(" ");
    report["objects"].as_array().unwrap().iter().map(line).collect()
}

/// A file of the example.
pub fn example(name: &str) -> String {
    std::fs::read_to_string(root().join("examples").join(name)).unwrap()
}

/// A sandbox that holds the bundled example.
pub fn shop() -> Sandbox {
    let sandbox = Sandbox::offline();
    for name in ["live.yaml", "rendered.yaml", "policy.yaml"] {
        sandbox.write(name, example(name));
    }
    sandbox
}
