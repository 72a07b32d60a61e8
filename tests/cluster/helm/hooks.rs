//! Hooks that would be refused stop an upgrade before its first write.

use super::{Release, Way, under_both};
use crate::support::verdicts::config_map;
use crate::support::{ControlPlane, Helm};

under_both!(a_hook_that_is_still_there_stops_the_upgrade, an_invalid_hook_stops_the_upgrade_only_if_it_runs);

/// A release of one ConfigMap and a hook, which both hold `.Values.mode`. Helm waits for no ConfigMap.
fn with_hook(helm: Helm, namespace: &str, annotations: &str, more: &str) -> Release<'static> {
    let release = Release::new(ControlPlane::shared(), helm, namespace);
    write_chart(&release, annotations, more);
    release.guarded(Way::Wrapper, "install app ./app --set mode=a", &["--strict"]).ok();
    release
}

fn write_chart(release: &Release, annotations: &str, more: &str) {
    let mode = "{{ .Values.mode | quote }} ";
    release.sandbox.chart("app", &(config_map("settings", "", mode) + &config_map("hook", annotations, mode) + more));
}

#[track_caller]
fn is_untouched(release: &Release) {
    assert_eq!(release.history(), ["deployed"]);
    assert_eq!(release.get("cm/settings")["data"]["mode"], "a");
}

fn a_hook_that_is_still_there_stops_the_upgrade(helm: Helm) {
    let events = r#"helm.sh/hook: "post-install,post-upgrade""#;
    let release = with_hook(
        helm,
        "hook-left",
        &format!("{events}, helm.sh/hook-delete-policy: hook-failed"),
        "immutable: true\n",
    );
    for flags in ["", "--on-change pin", "--on-change recreate --yes"] {
        let run = release.guarded(Way::Wrapper, &format!("upgrade app ./app -f - {flags}"), &[]).stdin("mode: b\n");
        run.exits(1).stderr_has("ConfigMap hook-left").stderr_has("before-hook-creation");
    }
    is_untouched(&release);
    release.guarded(Way::Wrapper, "upgrade app ./app --set mode=b --no-hooks", &[]).ok();
    release
        .guarded(Way::Wrapper, "upgrade app ./app --set mode=b --skip cm/hook", &[])
        .exits(1)
        .stderr_has("UPGRADE FAILED");

    // With no delete policy, Helm replaces it.
    write_chart(&release, events, "immutable: true\n");
    release.guarded(Way::Wrapper, "upgrade app ./app -f - --strict", &[]).stdin("mode: c\n").ok();
    assert_eq!(release.get("cm/hook")["data"]["mode"], "c");
}

fn an_invalid_hook_stops_the_upgrade_only_if_it_runs(helm: Helm) {
    let release = with_hook(helm, "hook-invalid", "helm.sh/hook: post-install", "");
    let invalid = "binaryData: {'not a key': YQ==}\n";
    write_chart(&release, "helm.sh/hook: post-upgrade", invalid);
    release.guarded(Way::Wrapper, "upgrade app ./app --set mode=b", &[]).exits(1).stderr_has("/hook is invalid");
    is_untouched(&release);
    write_chart(&release, r#"helm.sh/hook: "post-install,test""#, invalid);
    release.guarded(Way::Wrapper, "upgrade --install app ./app --set mode=b", &["--strict"]).ok();
}
