//! Renames, by the Job that `holdfast flux --image` writes. Helm and kubectl stand in for Flux's controllers.

use serde_json::{Value, json};

use crate::ledger::Ledger;
use crate::merge::{Merge, define, flux, release, write_job};
use crate::support::Helm;
use crate::support::kill::{kill, nth, rotating};

/// Installs the ledger, and has a Job make it ready for other values, which are given as JSON and for `--set`.
fn rename(name: &str, before: &str, (values, after): (Value, &str), consent: &str) -> Ledger {
    let ledger = Ledger::install(name, Helm::V4, before);
    let merge = Merge::of(&ledger, &values, &format!("--move-data --consent {consent}"));
    ledger.while_writing(|| {
        merge.start_job();
        let logs = merge.await_job("Complete");
        assert!(!logs.contains("cannot"), "{logs}");
        ledger.helm(&format!("upgrade app ./app --set {after}")).ok();
    });
    flux(&ledger, "--check").ok();
    ledger
}

#[test]
fn a_renamed_set_keeps_its_volumes_although_its_job_is_killed() {
    let ledger = Ledger::install("git-rename-set", Helm::V3, "replicas=2");
    let folders = |set: &str| [0, 1].map(|ordinal| ledger.folder(&format!("data-{set}-{ordinal}")));
    let old = folders("ledger");
    let values = json!({"replicas": 2, "name": "books"});
    let merge = Merge::of(&ledger, &values, "--move-data --consent sts/git-rename-set/ledger");
    ledger.while_writing(|| {
        assert!(kill(&ledger.sandbox, nth(rotating(16)), |sandbox| merge.job_command(sandbox)));
        merge.start_job();
        merge.await_job("Complete");
        ledger.helm("upgrade app ./app --set replicas=2,name=books").ok();
    });
    assert_eq!(folders("books"), old);
    ledger.holdfast("status").ok();
}

#[test]
fn a_deployment_becomes_a_set() {
    let ledger = rename("git-kind", "class=slow", (json!({"replicas": 1}), "replicas=1"), "pvc/git-kind/data");
    assert_eq!(Vec::from_iter(ledger.claims()), ["data-ledger-0"]);
}

#[test]
fn a_claim_gets_a_new_name_and_class_while_its_deployment_gets_a_new_selector() {
    let values = json!({"claim": "books", "class": "fast", "label": "books"});
    let ledger = rename("git-all", "class=slow", (values, "claim=books,class=fast,label=books"), "pvc/git-all/data");
    assert_eq!(ledger.volume("books")["spec"]["storageClassName"], "fast");
}

#[test]
fn a_claim_template_gets_a_new_name() {
    let after = (json!({"replicas": 1, "claim": "books"}), "replicas=1,claim=books");
    let ledger = rename("git-template", "replicas=1", after, "sts/git-template/ledger");
    assert_eq!(Vec::from_iter(ledger.claims()), ["books-ledger-0"]);
}

#[test]
fn a_renamed_helm_release_gets_the_claim_of_the_one_that_is_pruned() {
    let ledger = Ledger::install("git-release", Helm::V4, "class=slow");
    let old = ledger.folder("data");
    define(&ledger, "helm.toolkit.fluxcd.io", "v2", "HelmRelease");
    define(&ledger, "kustomize.toolkit.fluxcd.io", "v1", "Kustomization");
    let source = json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let apps = json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
        "metadata": {"name": "apps", "namespace": ledger.name}, "spec": {"path": "./apps", "prune": true, "sourceRef": source},
    });
    ledger.sandbox.write("prod/apps.yaml", holdfast::manifest::to_yaml(&apps));
    ledger.sandbox.write("apps/release.yaml", release(&ledger, "app", &json!({})));
    ledger.kubectl("apply --server-side --field-manager kustomize-controller -f prod -f apps").ok();
    ledger.kubectl("label helmrelease app kustomize.toolkit.fluxcd.io/name=apps kustomize.toolkit.fluxcd.io/namespace=git-release").ok();
    let entry = json!({"id": "git-release_app_helm.toolkit.fluxcd.io_HelmRelease", "v": "v2"});
    let status = json!({"status": {"inventory": {"entries": [entry]}}});
    ledger.kubectl("patch kustomization apps --type merge").arg(format!("--patch={status}")).ok();

    ledger.sandbox.write("apps/release.yaml", release(&ledger, "store", &json!({"name": "books", "claim": "books"})));
    let consent = "--move-data --consent pvc/git-release/data";
    flux(&ledger, "--check").exits(1).stdout_has("--move-data");
    flux(&ledger, "--check").words(consent).exits(1).stdout_has("--image IMAGE");
    write_job(&ledger, consent).exits(1).stderr_has("only the hold is written");
    ledger.kubectl("apply --server-side --field-manager kustomize-controller -f prod/apps.yaml").ok();
    write_job(&ledger, consent).ok();
    flux(&ledger, "--check -o markdown").ok().stdout_has("suspend HelmRelease").stdout_has("**Downtime:**");

    let merge =
        Merge::named(&ledger, &ledger.get("kustomization/apps")["spec"]["postBuild"]["substituteFrom"][0]["name"]);
    ledger.while_writing(|| {
        merge.start_job();
        merge.await_job("Complete");
        assert!(ledger.get("helmrelease/app")["spec"]["suspend"].is_null());
        // The Service keeps its name and its address, and so passes from one release to the other.
        ledger.kubectl("annotate --overwrite service ledger meta.helm.sh/release-name=store").ok();
        ledger.helm("install store ./app --set name=books,claim=books").ok();
        ledger.kubectl("delete deployment/ledger pvc/data").ok();
    });
    assert_eq!(ledger.folder("books"), old);
}
