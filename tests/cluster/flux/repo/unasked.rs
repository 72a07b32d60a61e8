//! A pin that would undo the point of a change is written only on request.

use super::{Repo, release};

const BINDING: &str = "apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: team}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: '{{ .Values.role }}'}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: team}]
";

#[test]
fn a_revoked_role_is_kept_only_on_request_and_that_pin_then_stands() {
    let repo = Repo::offline("");
    let give = |values: &str| repo.base(&release("shop", &format!("  values: {{{values}}}\n")));
    repo.put("charts/shop/templates/all.yaml", BINDING);
    give("role: admin");
    repo.commit();
    give("role: view");
    repo.flux("--base HEAD --in-place").exits(1);
    assert_eq!(repo.changed(), ["apps/base/all.yaml"]);

    repo.flux("--base HEAD --in-place --on-change pin").ok();
    repo.flux("--base HEAD").ok();
    repo.commit();
    give("role: view, unrelated: true");
    repo.flux("--base HEAD").ok();
    give("role: nobody");
    repo.flux("--base HEAD --in-place").exits(1);
}
