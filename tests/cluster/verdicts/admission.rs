//! What only a dry run can see, and where a dry run would mislead.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::verdicts::{checked, claim, definition, gist};
use crate::support::webhook::Webhook;
use crate::support::{ControlPlane, eventually};

/// Refuses every update that changes `data.size`, and quotes the whole object as it does.
const NO_RESIZING: Webhook = Webhook {
    kind: "Validating",
    rule: "{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [configmaps, secrets]}",
    answer: "{ allowed: object.data.size === oldObject.data.size,
               status: { message: 'no resizing: ' + JSON.stringify(object.data) } }",
};

#[test]
fn a_webhooks_refusal_names_its_field_is_pinned_and_leaks_nothing() {
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = (plane.namespace("webhook"), plane.sandbox());
    let manifests = |size: &str, colour: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: shop}}\ndata: {{size: {size}, colour: {colour}}}\n---\n\
             apiVersion: v1\nkind: Secret\nmetadata: {{name: shop}}\nstringData: {{size: {size}-and-hush}}\n"
        )
    };
    plane.apply(&namespace, &manifests("small", "red"));
    let mut child = NO_RESIZING.serve(plane, &sandbox, &namespace);
    let after = manifests("large", "blue");
    let apply =
        |manifests: &str| plane.kubectl("apply --dry-run=server -f - -n").arg(&namespace).stdin(manifests).output();
    eventually("the webhook is in force", || apply(&after).stderr.contains("no resizing"));

    let objects = checked(&sandbox, &format!("-n {namespace}"), &after, 1);
    assert_eq!([gist(&objects[0]), gist(&objects[1])], ["immutable data.size", "immutable stringData.size"]);
    assert!(
        objects[0]["fields"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("The webhook hook.shop.test refuses it: no resizing")
    );
    for hidden in
        ["and-hush".to_owned(), BASE64_STANDARD.encode("large-and-hush"), BASE64_STANDARD.encode("small-and-hush")]
    {
        assert!(!objects[1].to_string().contains(&hidden), "{}", objects[1]);
    }
    let pinned = sandbox.holdfast().words("--on-change pin --probe all -n").arg(&namespace).stdin(&after).ok();
    pinned.stdout_has("colour: blue").stdout_has("size: small");
    assert_eq!(apply(&pinned.stdout).code, 0);

    drop(child.stdin.take());
    child.wait().unwrap();
    assert_eq!(gist(&checked(&sandbox, &format!("-n {namespace}"), &after, 2)[0]), "unchecked");
    assert_ne!(apply(&after).code, 0);
    plane.kubectl("delete validatingwebhookconfiguration").arg(&namespace).ok();
}

#[test]
fn an_admission_policy_that_also_refuses_a_create_makes_the_object_invalid() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("admission-policy");
    let manifest = |colour: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: shop}}\ndata: {{colour: {colour}}}\n")
    };
    plane.apply(&namespace, &manifest("red"));
    let policy = format!(
        "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {namespace}}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}
    resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}}]
  validations: [{{expression: \"object.data.?colour.orValue('') != 'grey'\", message: this field is immutable}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {namespace}}}
spec: {{policyName: {namespace}, validationActions: [Deny]}}
"
    );
    plane.apply("default", &policy);
    eventually("the policy is in force", || {
        plane.kubectl("apply --dry-run=server -f - -n").arg(&namespace).stdin(manifest("grey")).output().code != 0
    });
    let object =
        checked(&plane.sandbox(), &format!("-n {namespace} --on-change recreate"), &manifest("grey"), 1).remove(0);
    assert_eq!((gist(&object).as_str(), &object["action"]), ("invalid", &"abort".into()));
    assert!(object["fields"][0]["reason"].as_str().unwrap().starts_with("An admission policy refuses it"));
}

#[test]
fn what_the_same_stream_creates_is_no_false_alarm() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("same-stream");
    let stream = format!(
        "apiVersion: v1
kind: Namespace
metadata: {{name: same-stream-next}}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: shop, namespace: same-stream-next}}}}
---
{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: same-stream}}, value: 3}}
---
apiVersion: v1
kind: Pod
metadata: {{name: shop}}
spec: {{priorityClassName: same-stream, containers: [{{name: main, image: shop}}]}}
---
{}---
{{apiVersion: same-stream.test/v1, kind: Store, metadata: {{name: first}}, spec: {{region: north}}}}
",
        definition("same-stream.test", "region: {type: string}")
    );
    let flags = "--probe all --strict --applier server --field-manager kustomize-controller -n";
    let output = plane.sandbox().holdfast().words(flags).arg(&namespace).stdin(&stream).ok();
    assert_eq!((&output.stdout, output.stderr.as_str()), (&stream, ""));

    let user = plane.user();
    user.allow(
        Some(&namespace),
        "get,create,patch",
        "roles.rbac.authorization.k8s.io,rolebindings.rbac.authorization.k8s.io",
    );
    let binding = "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {name: clerk}\nroleRef: {kind: Role, name: clerk}\n";
    let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: clerk}\n---\n";
    assert_eq!(gist(&checked(&user.sandbox, &format!("-n {namespace}"), &format!("{role}{binding}"), 0)[1]), "new");
    assert_eq!(gist(&checked(&user.sandbox, &format!("-n {namespace}"), binding, 1)[0]), "blocked");
}

#[test]
fn with_read_only_rights_the_rules_decide_and_the_report_says_so() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("read-only");
    let manifest = |class: &str| claim(&format!("storageClassName: {class}")).replace(", namespace: shop", "");
    plane.apply(&namespace, &manifest("slow"));
    let user = plane.user();
    user.allow(Some(&namespace), "get", "persistentvolumeclaims");
    let report =
        user.sandbox.holdfast().words("check -o json -n").arg(&namespace).stdin(manifest("fast")).exits(1).json();
    assert_eq!(
        (gist(&report["objects"][0]).as_str(), &report["objects"][0]["probed"]),
        ("immutable spec.storageClassName", &false.into())
    );
    assert!(report["notes"][0].as_str().unwrap().contains("by its rules alone"));
}
