//! Runs holdfast itself in a pod. These nodes have no image of it, an API server on loopback alone, and nothing that
//! mounts an account's token.

use serde_json::{Value, json};

use crate::namespace::Namespace;
use crate::support::tools;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn cluster(home: &Namespace) -> Value {
    home.kubectl("config view --minify -o json").ok().json()["clusters"][0]["cluster"].take()
}

/// Gives a pod's spec the binary, and the Secret of `give_token`.
pub(crate) fn fit_to_nodes(home: &Namespace, pod: &mut Value) {
    let cluster = cluster(home);
    let port = cluster["server"].as_str().unwrap().rsplit(':').next().unwrap();
    let libraries = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    pod["hostNetwork"] = true.into();
    pod["volumes"].as_array_mut().unwrap().extend([
        json!({"name": "binary", "hostPath": {"path": tools::holdfast()}}),
        json!({"name": "libraries", "hostPath": {"path": libraries}}),
        json!({"name": "account", "secret": {"secretName": "account"}}),
    ]);
    let container = &mut pod["containers"][0];
    container["command"] = json!(["/holdfast"]);
    container["env"] = json!([
        {"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"}, {"name": "KUBERNETES_SERVICE_PORT", "value": port},
    ]);
    let mounts = [("binary", "/holdfast"), ("libraries", &libraries), ("account", ACCOUNT)];
    let mounts = mounts.map(|(name, path)| json!({"name": name, "mountPath": path, "readOnly": true}));
    container["volumeMounts"].as_array_mut().unwrap().extend(mounts);
}

pub(crate) fn give_token(home: &Namespace, account: &str) {
    home.sandbox.write("token", home.kubectl("create token").arg(account).ok().stdout.trim());
    home.kubectl("create secret generic account --from-file token")
        .arg(format!("--from-literal=namespace={}", home.name))
        .arg(format!("--from-file=ca.crt={}", cluster(home)["certificate-authority"].as_str().unwrap()))
        .ok();
}
