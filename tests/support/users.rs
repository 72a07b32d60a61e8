//! Users with only the rights that a test grants.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::{ControlPlane, Sandbox, eventually};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// A ServiceAccount, which starts with no rights.
pub struct User<'a> {
    plane: &'a ControlPlane,
    /// The name that RBAC and `--as` know it by.
    pub name: String,
    /// Its bearer token.
    pub token: String,
    /// Its kubeconfig. The one context is `local`, with no namespace.
    pub kubeconfig: PathBuf,
    /// A sandbox whose commands act as this user.
    pub sandbox: Sandbox,
}

fn fresh_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

impl ControlPlane {
    /// A new user.
    pub fn user(&self) -> User<'_> {
        let (accounts, account) = ("/api/v1/namespaces/default/serviceaccounts", fresh_name());
        self.create(accounts, &json!({"metadata": {"name": account}}));
        let reply = self.create(&format!("{accounts}/{account}/token"), &json!({"spec": {"expirationSeconds": 86400}}));
        let token = reply["status"]["token"].as_str().unwrap().to_owned();
        let mut config = self.config();
        config["users"][0]["user"] = json!({"token": token});
        let sandbox = Sandbox::offline();
        let kubeconfig = sandbox.write("kubeconfig", config.to_string());
        sandbox.run("chmod").arg("600").arg(&kubeconfig).ok();
        let name = format!("system:serviceaccount:default:{account}");
        User { plane: self, name, token, sandbox: sandbox.with_kubeconfig(&kubeconfig), kubeconfig }
    }
}

impl User<'_> {
    /// Grants verbs (`"get,list"`) on resources (`"secrets,deployments.apps"`, or `"*.*"`) in a namespace, or with
    /// none in the whole cluster, and waits until they hold.
    pub fn allow(&self, namespace: Option<&str>, verbs: &str, resources: &str) -> &Self {
        let verbs: Vec<&str> = verbs.split(',').collect();
        let rules = resources.split(',').map(|resource| {
            let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
            json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
        });
        self.allow_rules(namespace, &rules.collect())
    }

    /// Grants a list of RBAC rules, and waits until they hold.
    pub fn allow_rules(&self, namespace: Option<&str>, rules: &Value) -> &Self {
        let (roles, kind) = match namespace {
            Some(namespace) => (format!("{RBAC}/namespaces/{namespace}/role"), "Role"),
            None => (format!("{RBAC}/clusterrole"), "ClusterRole"),
        };
        let name = fresh_name();
        self.plane.create(&format!("{roles}s"), &json!({"metadata": {"name": name}, "rules": rules}));
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [{"kind": "User", "name": self.name}],
        });
        self.plane.create(&format!("{roles}bindings"), &binding);

        let rule = &rules[0];
        let review = json!({"spec": {"user": self.name, "resourceAttributes": {
            "namespace": namespace, "verb": rule["verbs"][0], "group": rule["apiGroups"][0],
            "resource": rule["resources"][0], "name": rule["resourceNames"][0],
        }}});
        eventually("the authorizer has seen the role", || {
            self.plane.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
                == true
        });
        self
    }
}
