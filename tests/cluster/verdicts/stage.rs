//! Puts the fixture objects on a private server, and asks it what it makes of an update.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use holdfast::{Applier, KubeVersion, Verdict};
use serde_json::{Map, Value, json};

use crate::support::verdicts::fixture;
use crate::support::{ControlPlane, Spec, eventually};

const APPLY: &str = "application/apply-patch+yaml";
const JSON: &str = "application/json";

pub(crate) struct Stage {
    pub(crate) plane: ControlPlane,
    pub(crate) version: KubeVersion,
    /// The fixture objects whose kinds this server has.
    pub(crate) objects: Map<String, Value>,
    /// The collection of each kind.
    paths: BTreeMap<(String, String), String>,
    /// The objects of setup.yaml, as stored.
    context: Vec<Value>,
    copies: AtomicUsize,
}

fn kind_of(object: &Value) -> (String, String) {
    ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap().to_owned()).into()
}

pub(crate) fn prefix(object: &Value) -> String {
    let api_version = object["apiVersion"].as_str().unwrap();
    format!("{}/{api_version}", if api_version == "v1" { "/api" } else { "/apis" })
}

impl Stage {
    pub(crate) fn start(version: KubeVersion) -> Self {
        let oldest = version == KubeVersion::OLDEST;
        let beta = ["--feature-gates=CoordinatedLeaderElection=true", "--runtime-config=coordination.k8s.io/v1beta1"];
        // Without controllers nothing keeps a quota's usage, and its admission would refuse every pod.
        let mut flags = vec!["--disable-admission-plugins=ResourceQuota"];
        flags.extend(beta.into_iter().filter(|_| !oldest));
        let plane = ControlPlane::start(Spec { oldest, controllers: false, flags });
        let setup = crate::support::root().join("tests/fixtures/verdicts/setup.yaml");
        plane.kubectl("apply -f").arg(&setup).ok();
        plane.kubectl("wait --for=condition=Established crd/stores.shop.test").ok();
        let context = plane.kubectl("get -o json -f").arg(&setup).ok().json()["items"].as_array().unwrap().clone();
        eventually("the custom kind is served", || plane.request("GET", "/apis/shop.test/v1", JSON, "").0 == 200);

        let mut objects = fixture("objects.yaml").remove(0).as_object().unwrap().clone();
        let mut paths = BTreeMap::new();
        objects.retain(|_, object| {
            let (_, served) = plane.request("GET", &prefix(object), JSON, "");
            let is_it = |resource: &&Value| resource["kind"] == object["kind"];
            let Some(resource) = served["resources"].as_array().and_then(|all| all.iter().find(is_it)) else {
                return false;
            };
            let scope = if resource["namespaced"] == true { "/namespaces/default" } else { "" };
            paths.insert(kind_of(object), format!("{}{scope}/{}", prefix(object), resource["name"].as_str().unwrap()));
            true
        });
        Self { plane, version, objects, paths, context, copies: AtomicUsize::new(1) }
    }

    /// A copy of a fixture object under a new name, and the status to give it.
    pub(crate) fn copy(&self, base: &str) -> (Value, Option<Value>) {
        let number = self.copies.fetch_add(1, Ordering::Relaxed);
        let mut object = json!({"metadata": {"name": "NAME"}});
        json_patch::merge(&mut object, &self.objects[base]);
        let text =
            object.to_string().replace("NAME", &format!("copy-{number}")).replace("NUMBER", &format!("{number:x}"));
        let mut object: Value = serde_json::from_str(&text).unwrap();
        let status = object.as_object_mut().unwrap().remove("status");
        (object, status)
    }

    fn collection(&self, object: &Value) -> &str {
        &self.paths[&kind_of(object)]
    }

    fn path(&self, object: &Value) -> String {
        format!("{}/{}", self.collection(object), object["metadata"]["name"].as_str().unwrap())
    }

    /// Creates the object as the applier would. Returns false if the server refuses it.
    pub(crate) fn create(&self, manifest: &Value, status: Option<&Value>, applier: Applier) -> bool {
        let (code, _) = if applier == Applier::Server {
            self.plane.request(
                "PATCH",
                &format!("{}?fieldManager=kubectl", self.path(manifest)),
                APPLY,
                &manifest.to_string(),
            )
        } else {
            let mut object = manifest.clone();
            object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
                manifest.to_string().into();
            let path =
                format!("{}?fieldManager=kubectl-client-side-apply&fieldValidation=Strict", self.collection(manifest));
            self.plane.request("POST", &path, JSON, &object.to_string())
        };
        if let Some(status) = status.filter(|_| code == 201) {
            let path = format!("{}/status?fieldManager=controller", self.path(manifest));
            let (code, reply) = self.plane.request(
                "PATCH",
                &path,
                "application/merge-patch+json",
                &json!({"status": status}).to_string(),
            );
            assert_eq!(code, 200, "{reply}");
        }
        if code == 201 && manifest["kind"] == "CustomResourceDefinition" {
            let settled = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
            let conditions = || self.live(manifest)[0]["status"]["conditions"].as_array().cloned().unwrap_or_default();
            eventually("the CRD is established", || conditions().iter().any(settled));
        }
        code == 201
    }

    pub(crate) fn delete(&self, manifest: &Value) {
        self.plane.request("DELETE", &self.path(manifest), JSON, "");
    }

    /// The live object, then what it refers to.
    pub(crate) fn live(&self, manifest: &Value) -> Vec<Value> {
        let (_, object) = self.plane.request("GET", &self.path(manifest), JSON, "");
        [object].into_iter().chain(self.context.clone()).collect()
    }

    /// Whether the server takes each update, with its message if not. Client-side updates go through kubectl itself.
    pub(crate) fn try_updates(&self, manifests: &[&Value], applier: Applier) -> Vec<Result<(), String>> {
        if applier == Applier::Server {
            let apply = |manifest: &&Value| {
                let path = format!("{}?fieldManager=kubectl&force=true&dryRun=All", self.path(manifest));
                let (code, reply) = self.plane.request("PATCH", &path, APPLY, &manifest.to_string());
                if code < 300 { Ok(()) } else { Err(reply["message"].to_string()) }
            };
            return manifests.iter().map(apply).collect();
        }
        let stream: String = manifests.iter().map(|manifest| format!("{manifest}\n")).collect();
        let output = self.plane.kubectl("apply --dry-run=server -f -").stdin(stream).output();
        let outcome = |manifest: &&Value| {
            let name = manifest["metadata"]["name"].as_str().unwrap();
            let mut said =
                output.stderr.lines().filter(|line| line.contains(&format!("\"{name}\"")) && !line.starts_with('{'));
            let refusal = said.next_back().unwrap_or_default().to_owned();
            output.stdout.contains(&format!("/{name} ")).then_some(()).ok_or(refusal)
        };
        manifests.iter().map(outcome).collect()
    }

    /// The verdict for a refused update: whether the manifest could be created afresh. The object may be deleted for it.
    pub(crate) fn afresh(&self, manifest: &Value, applier: Applier) -> Verdict {
        let mut manifest = manifest.clone();
        manifest["metadata"].as_object_mut().unwrap().remove("resourceVersion");
        if manifest["kind"] == "Service" || manifest["kind"] == "Store" {
            self.delete(&manifest);
        }
        if manifest["kind"] == "Store"
            && self.try_updates(&[&manifest], Applier::Server)[0].is_err()
            && applier == Applier::Server
        {
            return Verdict::Invalid;
        }
        let path = format!("{}?dryRun=All&fieldValidation=Strict", self.collection(&manifest));
        match self.plane.request("POST", &path, JSON, &manifest.to_string()).0 {
            201 | 409 => Verdict::Immutable,
            _ => Verdict::Invalid,
        }
    }
}
