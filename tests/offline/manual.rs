//! The manual and the help, against the program.

use std::collections::BTreeSet;
use std::fs::read_to_string;

use serde_json::Value;

use crate::support::{Run, Sandbox, root};

/// As GitHub makes them.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    page.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let docs = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(|name| root().join(name)));
    let mut broken = Vec::new();
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                || read_to_string(&target).is_ok_and(|text| anchors(&text).iter().any(|own| own == anchor));
            if !(link.contains("://") || (target.exists() && (anchor.is_empty() || has_heading()))) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_schema_and_the_table_have_every_key_of_a_policy() {
    let source = read_to_string(root().join("src/policy/keys.rs")).unwrap();
    let fields = source.split_once("pub struct Policy {").unwrap().1.split_once("#[serde(skip").unwrap().0;
    let fields = fields.lines().filter_map(|line| line.trim().strip_prefix("pub(crate) ")?.split_once(':'));
    let keys = BTreeSet::from_iter(fields.map(|(name, _)| heck::AsLowerCamelCase(name).to_string()));
    let schema = read_to_string(root().join("docs/policy.schema.json")).unwrap().parse::<Value>().unwrap();
    assert_eq!(
        BTreeSet::from_iter(schema["properties"]["spec"]["properties"].as_object().unwrap().keys().cloned()),
        keys
    );
    let page = read_to_string(root().join("docs/policy.md")).unwrap();
    for key in &keys {
        assert!(page.contains(&format!("| `{key}` |")), "docs/policy.md lacks {key}");
    }

    let sandbox = Sandbox::offline();
    sandbox.write("empty.yaml", "{apiVersion: v1, kind: List, items: []}");
    for key in keys.iter().filter(|key| schema["properties"]["spec"]["properties"][key]["type"] == "boolean") {
        let flag = heck::AsKebabCase(key);
        sandbox.write("flags.yaml", format!("{{apiVersion: v1, kind: ConfigMap, data: {{{flag}: 'true'}}}}"));
        sandbox.holdfast().words("rules --policy flags.yaml").ok();
    }
}

#[test]
fn a_commands_help_has_only_its_own_flags_with_its_own_defaults() {
    let help = |command: &str| Run::holdfast().words(command).arg("-h").ok();
    help("gate").stdout_has("--consent").never_shows("--move-data").never_shows("--live");
    help("chart").stdout_has("my-release").never_shows("--kubeconfig");
    help("flux").stdout_has("[default: pin,").stdout_has("--move-data");
    help("recreate").stdout_has("--in-cluster").never_shows("--on-error");
    help("install helm").never_shows("--namespace");
}
