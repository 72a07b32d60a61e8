//! What follows from a release's record: its next revision, and which objects are its own.

use super::{Repo, eventful, release};
use crate::support::flux::{claim, each};
use crate::support::{ControlPlane, Helm};

fn migration(image: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: migrate-{{{{ .Release.Revision }}}}\n\
         spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: {image} }}] }} }} }}\n"
    )
}

#[test]
fn a_chart_and_its_subcharts_see_the_next_revision() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("flux-revision");
    let repo = Repo::new(plane.sandbox(), &namespace);
    repo.put("charts/shop/templates/all.yaml", &migration("one"));
    repo.put("charts/shop/charts/inner/Chart.yaml", "{apiVersion: v2, name: inner, version: 1.0.0}");
    repo.put("charts/shop/charts/inner/templates/jobs/all.yaml", &migration("one").replace("migrate", "inner"));
    let names = |helm: Helm| {
        let mut names = each(&repo.flux("--manifests --name shop").with_helm(helm).ok().stdout, "/metadata/name");
        names.sort_by_key(ToString::to_string);
        names
    };
    assert_eq!(names(Helm::V4), ["inner-1", "migrate-1"]);
    for _ in 0..2 {
        repo.helm(Helm::V4).words("upgrade --install shop repo/charts/shop -n").arg(&namespace).ok();
    }
    repo.put("charts/shop/templates/all.yaml", &migration("two"));
    for helm in Helm::BOTH {
        assert_eq!(names(helm), ["inner-3", "migrate-3"]);
    }
    assert_eq!(eventful(&repo.report("--name shop --check", 0)), [""; 0]);
}

#[test]
fn two_renders_are_two_revisions() {
    let repo = Repo::offline("");
    repo.put("charts/shop/templates/all.yaml", &migration("one"));
    repo.commit();
    repo.put("charts/shop/templates/all.yaml", &migration("two"));
    assert_eq!(eventful(&repo.report("--base HEAD --check", 0)), [""; 0]);
}

#[test]
fn with_disable_take_ownership_a_strangers_object_stops_that_action() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("flux-ownership");
    let repo = Repo::new(plane.sandbox(), &namespace);
    plane.apply(&namespace, &claim("shop", "slow"));
    let status = |action: &str| {
        repo.base(&release("shop", &format!("  {action}: {{disableTakeOwnership: true}}\n")));
        repo.flux("--name shop --check").output().code
    };
    assert_eq!([status("install"), status("upgrade")], [1, 0]);
    repo.chart("empty", "");
    repo.helm(Helm::V4).words("install shop ./empty -n").arg(&namespace).ok();
    assert_eq!([status("install"), status("upgrade")], [0, 1]);
}
