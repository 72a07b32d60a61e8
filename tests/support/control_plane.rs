//! A real control plane on loopback, started through `scripts/cluster`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{Run, Sandbox, tools};

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// What to start. The default is the newest Kubernetes, with no controllers.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// Kubernetes 1.29 instead of 1.34.
    pub oldest: bool,
    /// Whether kube-controller-manager runs.
    pub controllers: bool,
    /// More flags for kube-apiserver.
    pub flags: Vec<&'static str>,
}

/// Running servers. They stop when this is dropped, or when the test binary ends in any way.
pub struct ControlPlane {
    script: Child,
    kubeconfig: PathBuf,
    client: kube::Client,
    sandbox: Sandbox,
    namespaces: Mutex<BTreeSet<String>>,
}

impl ControlPlane {
    /// The one that tests share: keep to a namespace of your own, and to cluster-scoped names of your own.
    /// A test that affects others, as a default storage class does, starts its own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<ControlPlane> = LazyLock::new(|| {
            let flags = vec!["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"];
            ControlPlane::start(Spec { oldest: false, controllers: true, flags })
        });
        &SHARED
    }

    /// Starts a private one.
    pub fn start(spec: Spec) -> Self {
        let prefix = if spec.oldest { "oldest" } else { "kube" };
        tools::program("kube", "etcd");
        tools::program(prefix, "kube-apiserver");
        // Only the name is wanted: the script makes the folder, and removes it even if this process is killed.
        let dir = tempfile::Builder::new().prefix("holdfast-cluster-").tempdir().unwrap().path().to_owned();
        let mut script = Command::new(super::root().join("scripts/cluster"))
            .arg("run")
            .arg(&dir)
            .args(spec.flags)
            .env("PREFIX", prefix)
            .env("CONTROLLERS", if spec.controllers { "1" } else { "0" })
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(script.stdout.take().unwrap()).lines().next();
        let kubeconfig = PathBuf::from(line.expect("the control plane did not start").unwrap());
        let client = client_of(&kubeconfig);
        let sandbox = Sandbox::offline().with_kubeconfig(dir.join("kubeconfig"));
        Self { script, kubeconfig, client, sandbox, namespaces: Mutex::default() }
    }

    /// The administrator's kubeconfig. Its one context is `local`, with no namespace.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// That kubeconfig as JSON, to make others from.
    pub fn config(&self) -> Value {
        serde_json::to_value(Kubeconfig::read_from(&self.kubeconfig).unwrap()).unwrap()
    }

    /// A new sandbox whose commands act as the administrator.
    pub fn sandbox(&self) -> Sandbox {
        Sandbox::offline().with_kubeconfig(&self.kubeconfig)
    }

    /// Creates a namespace: `name` itself the first time, so that snapshots can hold it, then `name-2` and so on.
    pub fn namespace(&self, name: &str) -> String {
        let mut names = std::iter::once(name.to_owned()).chain((2..).map(|n| format!("{name}-{n}")));
        let name = names.find(|name| self.namespaces.lock().unwrap().insert(name.clone())).unwrap();
        self.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        name
    }

    /// Creates a volume of 1Gi that is erased with its claim.
    pub fn add_volume(&self, name: &str, class: &str) {
        let spec = json!({
            "storageClassName": class, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": "/data"}, "persistentVolumeReclaimPolicy": "Delete",
        });
        self.create("/api/v1/persistentvolumes", &json!({"metadata": {"name": name}, "spec": spec}));
    }

    /// kubectl as the administrator, with arguments split as a shell splits them.
    pub fn kubectl(&self, words: &str) -> Run {
        let cache = self.kubeconfig.with_file_name("cache");
        self.sandbox.kubectl().env("KUBECACHEDIR", cache).words(words)
    }

    /// `kubectl apply`, which must succeed.
    #[track_caller]
    pub fn apply(&self, namespace: &str, manifests: &str) {
        self.kubectl("apply -f - -n").arg(namespace).stdin(manifests).ok();
    }

    /// The object `kind/name`, which must exist, or the list of a `kind`; with its managed fields.
    #[track_caller]
    pub fn get(&self, namespace: &str, object: &str) -> Value {
        self.kubectl("get -o json --show-managed-fields -n").args([namespace, object]).ok().json()
    }

    /// The object `kind/name`, if it exists.
    #[track_caller]
    pub fn find(&self, namespace: &str, object: &str) -> Option<Value> {
        let output =
            self.kubectl("get -o json --show-managed-fields --ignore-not-found -n").args([namespace, object]).ok();
        (!output.stdout.is_empty()).then(|| output.json())
    }

    /// Posts an object to a collection's path, which must succeed.
    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        let (code, reply) = self.request("POST", path, "application/json", &object.to_string());
        assert_eq!(code, 201, "POST {path}: {reply}");
        reply
    }

    /// One request as the administrator, without the cost of a process. A reply that is not JSON is a string.
    pub fn request(&self, method: &str, path: &str, content_type: &str, body: &str) -> (u16, Value) {
        let send = || {
            let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
            self.client.send(request.body(body.as_bytes().to_vec().into()).unwrap())
        };
        RUNTIME.block_on(async {
            // The server can close an idle connection just as it is used again.
            let reply = match send().await {
                Ok(reply) => reply,
                Err(_) => send().await.unwrap_or_else(|error| panic!("{method} {path} {body}: {error}")),
            };
            let (head, body) = reply.into_parts();
            let bytes = body.collect().await.unwrap().to_bytes();
            let value = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
            (head.status.as_u16(), value)
        })
    }
}

pub(super) fn client_of(kubeconfig: &Path) -> kube::Client {
    RUNTIME.block_on(async {
        let file = Kubeconfig::read_from(kubeconfig).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
        config.proxy_url = None;
        kube::Client::try_from(config).unwrap()
    })
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        // `wait` closes the script's stdin, which tells it to stop the servers.
        self.script.wait().ok();
    }
}
