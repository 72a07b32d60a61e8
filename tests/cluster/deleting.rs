//! The filter, `--mark-for` and `recreate` agree on what a delete takes along.

use serde_json::{Value, json};

use crate::support::verdicts::{deployment, job, named_claim};
use crate::support::{ControlPlane, Output, Sandbox, eventually};

const WAYS: [&str; 3] = ["", "--mark-for flux", "recreate --yes"];

fn replace(sandbox: &Sandbox, namespace: &str, way: &str, manifests: &str) -> Output {
    sandbox.holdfast().words(way).words("--on-change recreate -n").arg(namespace).stdin(manifests).output()
}

/// Hangs the claim `data` below the first object of a kind, once a controller has made one.
fn claim_below(plane: &ControlPlane, namespace: &str, kind: &str) {
    eventually("the owner exists", || plane.get(namespace, kind)["items"] != json!([]));
    let owner = plane.get(namespace, kind)["items"][0].take();
    let mut claim = holdfast::manifest::parse(&named_claim("data", "none", "1Gi")).unwrap().remove(0);
    claim["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"], "controller": true,
    }]);
    plane.apply(namespace, &claim.to_string());
}

fn uid(plane: &ControlPlane, namespace: &str, object: &str) -> Value {
    plane.get(namespace, object)["metadata"]["uid"].take()
}

#[test]
fn no_way_deletes_a_claim_that_hangs_below_a_jobs_pod() {
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = (plane.namespace("below-pod"), plane.sandbox());
    let migrate = |image: &str| job(&format!("image: {image}")).replace("suspend: true", "suspend: false");
    plane.apply(&namespace, &migrate("a"));
    claim_below(plane, &namespace, "pods");
    let before = uid(plane, &namespace, "job/migrate");
    for way in WAYS {
        let output = replace(&sandbox, &namespace, way, &migrate("b"));
        assert_eq!(output.no_stdout().stderr_has("ownerReferences of PersistentVolumeClaim data").code, 1);
    }
    let advice = sandbox.holdfast().args(["-n", &namespace]).stdin(migrate("b")).exits(1);
    advice.never_shows("--on-change recreate");
    assert_eq!(uid(plane, &namespace, "job/migrate"), before);

    // A snapshot holds the chain only if it was taken for the marker.
    for (flags, says) in [("", "does not list"), ("--mark-for flux", "It owns claims")] {
        let snapshot = sandbox.holdfast().words(&format!("snapshot -n {namespace} {flags}")).stdin(migrate("b")).ok();
        sandbox.write("live.yaml", snapshot.stdout);
        assert_eq!(
            replace(&sandbox, &namespace, "--live live.yaml --mark-for flux", &migrate("b")).stderr_has(says).code,
            1
        );
    }
}

#[test]
fn an_owner_that_the_user_cannot_read_stops_the_delete_and_names_the_right() {
    let plane = ControlPlane::shared();
    let (namespace, user) = (plane.namespace("unlisted-owner"), plane.user());
    plane.apply(&namespace, &deployment("web", "app: a", "app: a"));
    claim_below(plane, &namespace, "replicasets");
    user.allow(Some(&namespace), "get,create,patch,delete", "deployments.apps");
    let attempt = |way| replace(&user.sandbox, &namespace, way, &deployment("web", "app: b", "app: b"));
    assert_eq!(attempt("--mark-for flux").stderr_has("grant `list` on persistentvolumeclaims").code, 1);
    user.allow(Some(&namespace), "list", "persistentvolumeclaims");
    for way in &WAYS[1..] {
        assert_eq!(attempt(way).stderr_has("grant `list` on replicasets.apps").code, 1);
    }
    user.allow(Some(&namespace), "get", "replicasets.apps");
    assert_eq!(attempt("recreate --yes").stderr_has("It owns claims").code, 1);
    plane.kubectl("delete pvc data -n").arg(&namespace).ok();
    assert_eq!(attempt("recreate --yes").code, 0);
}

#[test]
fn a_successor_that_would_not_work_is_neither_marked_for_an_applier_nor_made() {
    let plane = ControlPlane::shared();
    let (namespace, sandbox) = (plane.namespace("successor"), plane.sandbox());
    let service = |port: u16| {
        format!(
            "---\napiVersion: v1\nkind: Service\nmetadata: {{name: web}}\nspec: {{type: LoadBalancer, \
             externalTrafficPolicy: Local, healthCheckNodePort: {port}, ports: [{{port: 80}}]}}\n"
        )
    };
    let annotated = |class: &str| {
        let metadata = format!("{{name: data, annotations: {{volume.beta.kubernetes.io/storage-class: {class}}}}}");
        named_claim("data", "null", "1Gi").replace("{name: data}", &metadata)
    };
    plane.apply(&namespace, &(service(30019) + &annotated("old")));
    for way in &WAYS[1..] {
        assert_eq!(replace(&sandbox, &namespace, way, &service(8080)).stderr_has("outside the usual range").code, 1);
        let output = replace(&sandbox, &namespace, &format!("{way} --consent pvc/data"), &annotated("missing"));
        assert_eq!(output.stderr_has(r#"There is no StorageClass "missing""#).code, 1);
    }
}

#[test]
fn verbose_shows_requests_and_decisions_but_no_secret() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace("verbose");
    let secret = |value: &str| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: keys}}\nimmutable: true\nstringData: {{token: {value}}}\n"
        )
    };
    plane.apply(&namespace, &secret("first-canary"));
    let output = replace(&plane.sandbox(), &namespace, "recreate --yes --verbose", &secret("second-canary"));
    let path = format!("/api/v1/namespaces/{namespace}/secrets/keys");
    for line in
        [&format!("GET {path}: 200"), &format!("DELETE {path}: 200"), "the dry run gives immutable", "by --on-change"]
    {
        output.stderr_has(line);
    }
    output.never_shows("canary").never_shows("Zmlyc3QtY2FuYXJ5").never_shows("c2Vjb25kLWNhbmFyeQ");
}
