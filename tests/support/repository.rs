//! A GitOps repository in a sandbox's folder `repo`, and the reports on it.

use serde_json::{Value, json};

use super::{ControlPlane, Run, Sandbox};

/// A sandbox with a repository.
pub struct Checkout(pub Sandbox);

impl std::ops::Deref for Checkout {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Checkout {
    /// Writes one of its files.
    pub fn put(&self, path: &str, content: &str) {
        self.write(format!("repo/{path}"), content);
    }

    /// Reads one of its files.
    pub fn get(&self, path: &str) -> String {
        self.read(format!("repo/{path}"))
    }

    /// The output of git in it.
    pub fn git(&self, words: &str) -> String {
        self.run("git").words("-C repo -c user.name=test -c user.email=test@example.com").words(words).ok().stdout
    }

    /// Commits all that has changed.
    pub fn commit(&self) {
        for words in ["init --quiet --initial-branch=main", "add --all", "commit --quiet --message=change"] {
            self.git(words);
        }
    }

    /// The files that differ from the last commit.
    pub fn changed(&self) -> Vec<String> {
        self.git("status --porcelain").lines().map(|line| line[3..].to_owned()).collect()
    }

    /// How often a run that ends with `status` has started `helm template` and `kustomize build`.
    pub fn renders(&self, run: Run, status: i32) -> [usize; 2] {
        let (tools, log) = (super::tools::root().join("kube/bin"), self.write("renders", ""));
        for program in ["helm", "kustomize"] {
            let script = format!(
                "#!/bin/sh\necho \"$1\" >>'{}'\nexec '{}' \"$@\"\n",
                log.display(),
                tools.join(program).display()
            );
            self.script(format!("counting/{program}"), &script);
        }
        let system = std::env::var_os("PATH").unwrap();
        let path =
            std::env::join_paths([self.dir().join("counting")].into_iter().chain(std::env::split_paths(&system)));
        run.env("PATH", path.unwrap()).exits(status);
        ["template", "build"].map(|verb| self.read("renders").lines().filter(|line| *line == verb).count())
    }
}

/// Each object that is not plainly fine, as `Kind name verdict`.
pub fn eventful(report: &Value) -> Vec<String> {
    let objects = report["objects"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|own| own["verdict"] != "new" && own["verdict"] != "accepted");
    objects.map(|own| ["kind", "name", "verdict"].map(|key| own[key].as_str().unwrap()).join(" ")).collect()
}

/// The name of each removed object that stops the run.
pub fn stopped(report: &Value) -> Vec<&str> {
    let removed = report["removed"].as_array().unwrap().iter().filter(|object| object["action"] == "abort");
    removed.map(|object| object["name"].as_str().unwrap()).collect()
}

/// Gives a claim a volume that is deleted with it.
pub fn bind(plane: &ControlPlane, namespace: &str, claim: &str) {
    let volume = format!("{namespace}-{claim}");
    let patch = json!({"spec": {"volumeName": volume}}).to_string();
    plane.kubectl("patch pvc --type merge -n").args([namespace, claim, "-p", &patch]).ok();
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}, "persistentVolumeReclaimPolicy": "Delete"});
    plane.create("/api/v1/persistentvolumes", &json!({"metadata": {"name": volume}, "spec": spec}));
}

/// A CRD that takes any object.
pub fn open_definition(group: &str, version: &str, kind: &str) -> String {
    let plural = kind.to_lowercase() + "s";
    format!(
        "---\n{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{group}}}, spec: {{
  group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}},
  versions: [{{name: {version}, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}}}\n"
    )
}
