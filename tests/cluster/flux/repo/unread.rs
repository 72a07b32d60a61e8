//! A Secret of `valuesFrom` that cannot be read.

use super::{Repo, eventful, release};
use crate::support::flux::claim;

fn sealed(cipher: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: values}}, stringData: {{values.yaml: 'ENC[{cipher}]'}}, sops: {{}}}}\n"
    )
}

fn shop(from: &str, values: &str) -> String {
    release("shop", &format!("  valuesFrom: [{{kind: Secret, name: values{from}}}]\n  values: {{{values}}}\n"))
}

#[test]
fn two_renders_are_compared_without_it_unless_it_changes_too() {
    let repo = Repo::offline("");
    repo.base(&(sealed("a") + &shop("", "class: slow")));
    repo.commit();
    repo.base(&(sealed("a") + &shop("", "class: slow, more: 1")));
    repo.flux("--base HEAD").ok().stdout_has("What it may feed is unchecked");
    repo.flux("--base HEAD --strict").exits(2);
    repo.base(&(sealed("a") + &shop("", "class: fast")));
    assert_eq!(eventful(&repo.report("--base HEAD", 1)), ["PersistentVolumeClaim shop immutable"]);
    repo.base(&(sealed("b") + &shop("", "class: slow")));
    repo.flux("--base HEAD").exits(2).stdout_has("takes from Secret shop/values changes");
}

#[test]
fn against_live_state_a_conflict_stands_only_if_the_secret_cannot_be_its_cause() {
    let repo = Repo::offline(&claim("shop", "gold"));
    for (from, values, status, verdict) in [
        ("", "", 0, "unchecked"),
        ("", "class: fast", 1, "immutable"),
        (", targetPath: class", "", 0, "unchecked"),
        (", targetPath: password", "", 1, "immutable"),
    ] {
        repo.base(&(sealed("a") + &shop(from, values)));
        assert_eq!(
            eventful(&repo.report("", status)),
            [format!("PersistentVolumeClaim shop {verdict}")],
            "{from} {values}"
        );
    }
}
