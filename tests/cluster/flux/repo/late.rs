//! A Kustomization can build a commit's folder before it has that commit's spec.

use super::{Repo, stopped};
use crate::support::flux::claim;

const FORCED: &str = "  targetNamespace: shop\n  force: true\n";
const PLAIN: &str = "  targetNamespace: shop\n";

/// The last commit has a claim of the class `old`, and the files have `new`.
fn changing_class(spec: &str, name: &str, is_shared: bool) -> Repo {
    let repo = Repo::offline("");
    repo.apps("prod", spec);
    if is_shared {
        repo.put("apps/staging/kustomization.yaml", "resources: [../prod]\n");
    }
    repo.base(&claim(name, "old"));
    repo.commit();
    repo.base(&claim(name, "new"));
    repo
}

#[test]
fn a_pin_under_force_goes_into_the_folder_and_stays_there() {
    let marked = "plain, annotations: {kustomize.toolkit.fluxcd.io/force: enabled}";
    for (spec, name) in [(FORCED, "plain"), (PLAIN, marked)] {
        let repo = changing_class(spec, name, false);
        repo.flux("--base HEAD --in-place").ok();
        assert_eq!(repo.changed(), ["apps/base/all.yaml", "apps/prod/kustomization.yaml"]);
        assert_eq!(repo.built_apps("prod")[0]["spec"]["storageClassName"], "old");
        repo.flux("--base HEAD").ok();
        repo.commit();
        repo.base(&claim(name, "newer"));
        repo.flux("--base HEAD --in-place").ok();
        assert_eq!(repo.changed(), ["apps/base/all.yaml", "apps/prod/kustomization.yaml"]);
    }
}

#[test]
fn with_no_folder_of_its_own_a_pin_is_refused_until_force_is_off_or_the_pin_is_released() {
    let repo = changing_class(FORCED, "plain", true);
    repo.flux("--base HEAD --in-place").exits(1).stderr_has("can arrive after the change");
    repo.apps("prod", PLAIN);
    repo.flux("--base HEAD --in-place").exits(1);

    repo.git("commit --quiet --message=unforced clusters");
    repo.flux("--base HEAD --in-place").ok();
    repo.commit();
    repo.put(
        "clusters/prod/apps.yaml",
        &repo.get("clusters/prod/apps.yaml").replace("  prune:", "  force: true\n  prune:"),
    );
    repo.flux("--base HEAD").ok();
}

#[test]
fn pruning_stops_only_once_that_is_released() {
    let repo = changing_class(PLAIN, "plain", false);
    repo.base(&claim("other", "old"));
    repo.put("clusters/prod/apps.yaml", &repo.get("clusters/prod/apps.yaml").replace("prune: true", "prune: false"));
    assert_eq!(stopped(&repo.report("--base HEAD", 1)), ["plain"]);
    repo.git("commit --quiet --message=unpruned clusters");
    repo.flux("--base HEAD").ok();
}
