//! The order of the source's top-level modules.

use std::collections::BTreeSet;
use std::fs::read_to_string;

use crate::support::root;

/// Each may use only those before it.
const LAYERS: [&str; 24] = [
    "model",
    "manifest",
    "cel",
    "schema",
    "kinds",
    "live",
    "policy",
    "run",
    "applier",
    "judge",
    "resolve",
    "check",
    "plan",
    "report",
    "console",
    "input",
    "cluster",
    "backup",
    "execute",
    "render",
    "session",
    "recreation",
    "host",
    "cli",
];
/// From here on, a layer may touch a file, a clock, the environment or the network.
const FIRST_WITH_IO: &str = "console";

/// Each source file with its layer's place, its depth below `src`, and its code.
fn sources() -> Vec<(String, usize, usize, String)> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(root().join("src")).into_iter().map(Result::unwrap) {
        let path = entry.path().strip_prefix(root().join("src")).unwrap();
        let top = path.iter().next().map(|top| top.to_str().unwrap().trim_end_matches(".rs"));
        if path.extension().is_none_or(|extension| extension != "rs") || matches!(top, Some("lib" | "main")) {
            continue;
        }
        let layer = LAYERS.iter().position(|layer| Some(*layer) == top);
        let text = read_to_string(entry.path()).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        found.push((
            path.display().to_string(),
            layer.unwrap_or_else(|| panic!("{path:?} is in no layer")),
            depth,
            code,
        ));
    }
    found
}

#[test]
fn a_layer_uses_only_those_before_it() {
    let mut seen = BTreeSet::new();
    for (file, layer, depth, code) in sources() {
        seen.insert(layer);
        // Any other way to the crate's root would hide the layer.
        let imports = code.lines().filter(|line| line.starts_with("use ") || line.starts_with("pub"));
        assert!(imports.clone().all(|line| !line.contains(&"super::".repeat(depth))), "{file} climbs to the root");
        for rest in code.split("crate::").skip(1) {
            let listed = rest.strip_prefix('{').map_or(rest.split([',', '\n']).next(), |list| list.split('}').next());
            for path in listed.unwrap().split(", ") {
                let used = path.split(|c: char| !c.is_alphanumeric()).next().unwrap();
                assert!(LAYERS[..=layer].contains(&used), "{file} uses crate::{used}, which is not before it");
            }
        }
    }
    assert_eq!(seen.len(), LAYERS.len());
}

#[test]
fn the_core_does_no_io() {
    let core = LAYERS.iter().position(|layer| *layer == FIRST_WITH_IO).unwrap();
    for (file, _, _, code) in sources().into_iter().filter(|(_, layer, ..)| *layer < core) {
        let code = code.split("#[cfg(test)]").next().unwrap();
        let found = ["std::fs", "std::env", "std::process", "Instant", "SystemTime", "tokio", "kube::"]
            .into_iter()
            .find(|io| code.contains(io));
        assert!(found.is_none() || file.contains("tests"), "{file} uses {found:?}");
    }
}

#[test]
fn the_manual_gives_the_same_order() {
    let page = read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split(['/', '.', '`']).next());
    assert_eq!(rows.filter(|row| LAYERS.contains(row)).collect::<Vec<_>>(), LAYERS);
}
