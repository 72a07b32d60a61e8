//! Control characters and markup stay out of what is shown.

use crate::support::Sandbox;
use crate::support::verdicts::{checked, claim, gist};

#[test]
fn control_characters_and_markup_from_manifests_stay_text() {
    let sandbox = Sandbox::offline();
    let class = |value: &str| {
        format!(
            "# Source: a`b|\u{202e}<i>.yaml\napiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {{name: \"x\\e[2J<b>\"}}\nprovisioner: p\nparameters: {{\"k\\u009b|\": \"{value}\"}}\n"
        )
    };
    sandbox.write("live.yaml", class("plain"));
    let hostile = class("\\e]0;x\\a\\r\\n# big | ``` <img src=x> [a](https://shop.test) @team");
    for output in ["text", "json", "markdown"] {
        let shown =
            sandbox.holdfast().words("check --live live.yaml --output").arg(output).stdin(&hostile).exits(1).stdout;
        assert!(!shown.chars().any(|c| (c.is_control() && c != '\n') || c == '\u{202e}'), "{shown:?}");
        if output == "markdown" {
            let row = shown.lines().find(|line| line.contains("@team")).unwrap();
            assert_eq!(row.replace("\\|", "").matches('|').count(), 5, "{row}");
            assert!(row.contains("| ```` \"") && !shown.contains('<'), "{shown}");
        }
    }
    assert_eq!(gist(&checked(&sandbox, "--live live.yaml", &claim(""), 0)[0]), "new");
}
