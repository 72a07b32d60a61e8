//! What passes between Helm and holdfast: manifests, hooks, flags, diagnostics and exit statuses.

use serde_json::Value;

use super::{Release, Way, deployment, under_both};
use crate::support::{ControlPlane, Helm};

under_both!(
    a_first_install_and_a_good_upgrade_pass_untouched,
    hooks_pass_untouched,
    a_block_that_ends_a_document_is_no_conflict,
    holdfasts_flags_are_taken_from_among_helms,
    a_failure_keeps_its_cause_and_applies_nothing,
    the_users_own_post_renderer_runs_first,
);

fn a_first_install_and_a_good_upgrade_pass_untouched(helm: Helm) {
    for way in Way::BOTH {
        let release = Release::new(ControlPlane::shared(), helm, "first");
        release.sandbox.chart("web", &deployment("old"));
        let installed = release.guarded(way, "upgrade --install app ./web", &[]).ok();
        assert_eq!(installed.stderr, "", "{way:?}");
        release.sandbox.chart("web", &deployment("old").replace("web:old", "web:2"));
        assert_eq!(release.guarded(way, "upgrade app ./web", &[]).ok().stderr, "", "{way:?}");
        assert_eq!(
            release.bare("get manifest app").ok().stdout.trim(),
            release.bare("template app ./web").ok().stdout.trim()
        );
    }
}

fn a_block_that_ends_a_document_is_no_conflict(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "block");
    let settings =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\nimmutable: true\ndata:\n  file: |\n    line\n";
    release.sandbox.chart("web", &format!("{settings}---\n{}", deployment("old")));
    release.bare("install app ./web").ok();
    let drops_it = release.bare("version --short").ok().stdout.starts_with("v4.2.");
    for way in Way::BOTH {
        let upgraded = release.guarded(way, "upgrade app ./web", &[]).ok();
        assert_eq!(upgraded.stderr.contains("keeps its last line break"), drops_it, "{upgraded}");
        assert_eq!(release.get("configmap/settings")["data"]["file"], "line\n");
    }
    release.sandbox.chart("web", &format!("{}---\n{}", settings.replace("line", "other"), deployment("old")));
    release.guarded(Way::Wrapper, "upgrade app ./web", &[]).exits(1);
}

fn hooks_pass_untouched(helm: Helm) {
    let release = Release::new(ControlPlane::shared(), helm, "hooks");
    let chart = |version: &str| {
        let hook = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: hook\n  annotations:\n    \
             helm.sh/hook: pre-install,pre-upgrade\nimmutable: true\ndata:\n  version: {version}\n"
        );
        release.sandbox.chart("web", &format!("{hook}---\n{}", deployment("old")));
    };
    chart("one");
    release.bare("install app ./web").ok();
    for (way, version) in [(Way::Wrapper, "two"), (Way::Plain, "three")] {
        chart(version);
        assert_eq!(release.guarded(way, "upgrade app ./web", &["--on-change=pin"]).ok().stderr, "");
        let hook = release.get("configmap/hook");
        assert_eq!(hook["data"]["version"], version);
        assert!(!hook.to_string().contains("holdfast"), "{hook}");
    }
}

fn holdfasts_flags_are_taken_from_among_helms(helm: Helm) {
    let release = Release::with_conflict(helm, "among");
    let words = "--on-change pin upgrade --timeout 5m --strict app --holdfast-timeout 2m --report 'my report.json' \
                 ./new --description --probe";
    release.guarded(Way::Wrapper, words, &[]).ok().stderr_has("pinned: Deployment");
    let report: Value = serde_json::from_str(&release.sandbox.read("my report.json")).unwrap();
    assert_eq!(report["objects"][0]["action"], "pin");
    assert_eq!(release.bare("history app -o json").ok().json()[1]["description"], "--probe");

    let both = "upgrade app ./new --post-renderer holdfast --post-renderer-args --on-change=pin";
    release.guarded(Way::Wrapper, both, &[]).ok().stderr_has("pinned: Deployment");
    release.guarded(Way::Wrapper, "--help", &[]).ok().stdout_has("--holdfast-timeout");
    release.guarded(Way::Wrapper, "status app", &[]).exits(2).stderr_has("template");
    release.guarded(Way::Wrapper, "upgrade app ./missing", &[]).exits(1).stderr_has("./missing");
}

fn a_failure_keeps_its_cause_and_applies_nothing(helm: Helm) {
    let release = Release::with_conflict(helm, "failure");
    for (way, status) in [(Way::Wrapper, 2), (Way::Plain, 1)] {
        for words in ["upgrade app ./old", "template app ./old"] {
            release
                .guarded(way, words, &["--policy=none.yaml"])
                .exits(status)
                .stderr_has("cannot read none.yaml")
                .no_stdout();
        }
        release.guarded(way, "upgrade app ./old", &["--on-change=pim"]).exits(status).stderr_has("'pim'");
    }
    // Their output in place of the manifests would delete the release.
    for word in ["--help", "check"] {
        release.guarded(Way::Plain, "upgrade app ./old", &[word]).exits(1).stderr_has("unexpected argument");
    }
    assert_eq!(release.history(), ["deployed"]);
}

fn the_users_own_post_renderer_runs_first(helm: Helm) {
    let release = Release::with_conflict(helm, "chained");
    release.sandbox.script("relabel", "#!/bin/sh\nexec sed \"s/app: old/app: $1/\"\n");
    let chained =
        |words: &str| release.guarded(Way::Wrapper, &format!("upgrade app ./old --post-renderer {words}"), &[]);
    chained("./relabel --post-renderer-args theirs").exits(1).stderr_has("web cannot be updated").stderr_has("theirs");
    chained("true").exits(2).stderr_has("wrote no manifests");
    chained("false").exits(2).stderr_has("the post-renderer false failed");
    chained("some-plugin").exits(2).stderr_has("takes a program, not a plugin");
    assert_eq!(release.history(), ["deployed"]);
    chained("./relabel --post-renderer-args old").ok();
}

#[test]
fn helm_4s_conflict_with_another_manager_follows_its_flags() {
    let release = Release::with_conflict(Helm::V4, "managers");
    let scale = || release.plane.kubectl("scale deployment/web --replicas 1 -n").arg(&release.namespace).ok();
    for way in Way::BOTH {
        scale();
        release
            .guarded(way, "upgrade app ./old", &[])
            .exits(1)
            .stderr_has("web is blocked")
            .stderr_has("spec.replicas");
        release.guarded(way, "upgrade app ./old --force-conflicts", &[]).ok();
    }
    scale();
    release.guarded(Way::Wrapper, "upgrade app ./old --server-side false", &[]).ok();
    assert!(!release.history().contains(&"failed".to_owned()));
}

#[test]
fn helm_3s_output_dir_is_no_silent_all_clear() {
    let release = Release::with_conflict(Helm::V3, "output-dir");
    release
        .guarded(Way::Wrapper, "template app ./new --output-dir out", &[])
        .exits(2)
        .stderr_has("nothing can be checked");
}
