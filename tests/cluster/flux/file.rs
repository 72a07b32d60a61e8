//! What the command does to the HelmRelease's file, where that takes Helm or kustomize.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::post_render;
use crate::support::flux::{claim, each, flux, offline, pinned, post_renderers, release};
use crate::support::{Sandbox, assert_snapshot, root};

const OWN: &str = "  postRenderers:
    # Ours, for the backup tool.
    - kustomize:
        patches:
          - target: {kind: PersistentVolumeClaim}  # every claim
            patch: |
              - {op: add, path: /metadata/labels, value: {backup: daily}}
  # The end of the spec.
  timeout: 5m
";

#[test]
fn the_bundled_example_is_pinned_without_a_cluster() {
    let command = "flux --release examples/flux/release.yaml examples/shop --live examples/live.yaml";
    let run = |more: &str| Sandbox::offline().holdfast().current_dir(root()).words(command).words(more);
    let output = run("").ok();
    assert_eq!(post_renderers(&output.stdout)[0]["kustomize"]["patches"].as_array().unwrap().len(), 2);
    assert_snapshot("flux_example", &output.stdout);
    assert_snapshot("flux_check", &run("--check").exits(1).stdout);
    assert_snapshot("flux_check_markdown", &run("--check --output markdown").exits(1).stdout);
}

#[test]
fn comments_and_other_documents_stay_and_needless_pins_leave_no_trace() {
    for spec in [OWN, "  values: {}  # none yet\n"] {
        let before = format!("# Shop\n{}---\n# Its namespace\nkind:   Namespace\n", release("shop", spec));
        let sandbox = offline(&before, &claim("data", "slow"));
        flux(&sandbox, "--in-place").stdin(claim("data", "fast")).ok();
        let after = sandbox.read("release.yaml");
        let mut lines = after.lines();
        assert!(before.lines().all(|line| lines.any(|kept| kept == line)), "{after}");
        assert_eq!(post_renderers(&after).len(), post_renderers(&before).len() + 1);

        assert_eq!(flux(&sandbox, "").stdin(claim("data", "fast")).ok().stdout, after);
        flux(&sandbox, "--in-place").stdin(claim("data", "slow")).ok().stderr_has("Removed the pin");
        assert_eq!(sandbox.read("release.yaml"), before);
    }
}

#[test]
fn in_place_keeps_the_mode_the_link_the_line_endings_and_the_bom() {
    let sandbox = offline("", &claim("data", "slow"));
    let real = sandbox.write("real.yaml", format!("\u{feff}{}", release("shop", OWN).replace('\n', "\r\n")));
    std::fs::set_permissions(&real, std::fs::Permissions::from_mode(0o640)).unwrap();
    std::fs::remove_file(sandbox.dir().join("release.yaml")).unwrap();
    std::os::unix::fs::symlink(&real, sandbox.dir().join("release.yaml")).unwrap();
    flux(&sandbox, "--in-place").stdin(claim("data", "fast")).ok();
    let after = sandbox.read("real.yaml");
    assert_eq!(after, format!("\u{feff}{}", pinned(OWN).read("release.yaml").replace('\n', "\r\n")));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn json_and_flow_style_get_working_patches() {
    let object = holdfast::manifest::parse(&release("shop", "")).unwrap().remove(0);
    for before in [format!("{object:#}"), release("shop", "  postRenderers: [{kustomize: {images: [{name: a}]}}]\n")] {
        let sandbox = offline(&before, &claim("data", "slow"));
        let after = flux(&sandbox, "").stdin(claim("data", "fast")).ok().stdout;
        assert_eq!(after.starts_with('{'), before.starts_with('{'));
        assert_eq!(each(&post_render(&sandbox, &after, &claim("data", "fast")), "/spec/storageClassName"), ["slow"]);
    }
}

#[test]
fn pins_are_known_without_their_comment_and_move_behind_the_users_entries() {
    let sandbox = pinned("");
    let bare: String = sandbox.read("release.yaml").split_inclusive('\n').filter(|line| !line.contains('#')).collect();
    sandbox.write("release.yaml", &bare);
    assert_eq!(flux(&sandbox, "").stdin(claim("data", "fast")).ok().stdout, bare);

    let indent = bare.lines().find_map(|line| line.strip_suffix("- kustomize:")).unwrap();
    sandbox.write(
        "release.yaml",
        format!("{bare}{indent}# Ours\n{indent}- kustomize: {{images: [{{name: a}}]}}  # too\n"),
    );
    flux(&sandbox, "--check").stdin(claim("data", "fast")).exits(1).stdout_has("is stale");
    let after = flux(&sandbox, "").stdin(claim("data", "fast")).ok().stdout;
    assert_eq!(
        post_renderers(&after),
        [json!({"kustomize": {"images": [{"name": "a"}]}}), post_renderers(&bare).remove(0)]
    );
    assert!(after.contains("# Ours\n") && after.contains("]}  # too\n"), "{after}");
}

#[test]
fn a_users_patch_inside_holdfasts_entry_outlives_the_pins() {
    let sandbox = pinned("");
    let text = sandbox.read("release.yaml");
    let indent = text.lines().find_map(|line| line.strip_suffix("- target:")).unwrap();
    let own = json!({"target": {"kind": "Service"}, "patch": "- {op: remove, path: /spec/type}"});
    sandbox.write("release.yaml", format!("{text}{indent}- {own}\n"));
    let after = flux(&sandbox, "").stdin(claim("data", "slow")).ok().stdout;
    assert_eq!(post_renderers(&after), [json!({"kustomize": {"patches": [own]}})]);
}
