//! The KRM function under the real kustomize and kpt, over the bundled examples.

mod kustomize;
mod references;
mod under_kpt;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::krm::SHOP;
use crate::support::{ControlPlane, Run, Sandbox, root};

/// Every file below a folder, by its path there.
fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| (path.strip_prefix(folder).unwrap().to_owned(), std::fs::read_to_string(path).unwrap());
    entries.filter(|path| path.is_file()).map(read).collect()
}

fn copy(sandbox: &Sandbox, folder: &str, to: &str) {
    for (path, text) in files(&root().join(folder)) {
        sandbox.write(Path::new(to).join(path), text);
    }
}

/// The sandbox with the examples, and the WASM package, where the checkout has them.
fn with_examples(sandbox: Sandbox) -> Sandbox {
    copy(&sandbox, "krm/examples", "krm/examples");
    std::os::unix::fs::symlink(root().join("wasm"), sandbox.dir().join("wasm")).unwrap();
    sandbox
}

#[track_caller]
fn edit(sandbox: &Sandbox, file: &str, from: &str, to: &str) {
    let text = sandbox.read(file);
    assert!(text.contains(from), "{file} lacks {from:?}");
    sandbox.write(file, text.replace(from, to));
}

fn build(sandbox: &Sandbox, folder: &str) -> Run {
    sandbox.kustomize().words("build --enable-alpha-plugins --enable-exec").arg(folder)
}

/// The example, installed in a namespace of its own with bound claims, and its files changed as they are bundled.
struct Shop {
    plane: &'static ControlPlane,
    namespace: String,
    sandbox: Sandbox,
    uids: Vec<Value>,
}

impl Shop {
    /// The snapshot is emptied, so that holdfast reads the cluster.
    fn install(name: &str) -> Self {
        let plane = ControlPlane::shared();
        let (namespace, sandbox) = (plane.namespace(name), with_examples(plane.sandbox()));
        for file in ["claims.yaml", "deployment.yaml"] {
            edit(&sandbox, &format!("{SHOP}/{file}"), "namespace: shop", &format!("namespace: {namespace}"));
        }
        // With no kubelet, only a Deployment without pods ever becomes ready.
        edit(&sandbox, &format!("{SHOP}/deployment.yaml"), "\nspec:\n", "\nspec:\n  replicas: 0\n");
        sandbox.write(format!("{SHOP}/snapshot.yaml"), "");
        for claim in ["orders", "uploads"] {
            let spec = json!({
                "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "local",
                "hostPath": {"path": "/srv"}, "claimRef": {"namespace": namespace, "name": claim},
            });
            let volume = json!({"metadata": {"name": format!("{namespace}-{claim}")}, "spec": spec});
            plane.create("/api/v1/persistentvolumes", &volume);
        }
        let manifests = sandbox.kustomize().args(["build", SHOP]).ok().stdout;
        plane.apply(&namespace, &manifests.replace("replicated", "local").replace("shop:2.0", "shop:1.0"));
        plane.kubectl("wait pvc --all --for=jsonpath={.status.phase}=Bound --timeout 2m -n").arg(&namespace).ok();
        let mut shop = Self { plane, namespace, sandbox, uids: Vec::new() };
        shop.uids = shop.claims("/metadata/uid");
        shop
    }

    fn claims(&self, pointer: &str) -> Vec<Value> {
        let claims = self.plane.get(&self.namespace, "pvc");
        claims["items"].as_array().unwrap().iter().map(|claim| claim.pointer(pointer).unwrap().clone()).collect()
    }

    /// Takes the snapshot, and gives a sandbox that reaches no cluster.
    fn go_offline(&self) -> Sandbox {
        let manifests = self.sandbox.kustomize().args(["build", SHOP]).ok().stdout;
        let snapshot = self.sandbox.holdfast().arg("snapshot").stdin(manifests).ok().stdout;
        self.sandbox.write(format!("{SHOP}/snapshot.yaml"), snapshot);
        self.sandbox.with_kubeconfig(self.sandbox.dir().join("no-kubeconfig"))
    }

    #[track_caller]
    fn assert_rescued(&self) {
        let deployment = self.plane.get(&self.namespace, "deployment/shop");
        assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "example.com/shop:2.0");
        assert_eq!(self.claims("/metadata/uid"), self.uids);
        assert_eq!(self.claims("/spec/storageClassName"), ["local"; 2]);
        assert_eq!(
            self.claims("/metadata/annotations/holdfast~1pinned"),
            [r#"{"spec.storageClassName":"replicated"}"#; 2]
        );
    }

    #[track_caller]
    fn assert_names_both_claims(&self, text: &str) {
        for claim in ["orders", "uploads"] {
            let line = format!("PersistentVolumeClaim {}/{claim} cannot be updated", self.namespace);
            assert!(text.contains(&line), "{line:?} is not in:\n{text}");
        }
    }
}
