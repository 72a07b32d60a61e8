//! The `Snapshot` object, version `holdfast/v1`. Users commit these, so every later release must read this form.
//!
//! Objects are stored as JSON text: kustomize's transformers would rewrite the images and names in plain YAML.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::withheld::{self, KEY_VARIABLE, Pseudonyms, SnapshotKey, has_hashed_name};
use super::{Live, Origin, Release, StoredObject};
use crate::model::helm::ReleaseId;
use crate::model::object::{ObjectId, set_namespace};
use crate::model::redact::Redactor;
use crate::model::version::KubeVersion;

const API_VERSION: &str = "holdfast/v1";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    kube_version: Option<KubeVersion>,
    namespace: Option<String>,
    /// Tells the key of the digests, if there are any.
    key_id: Option<String>,
    objects: Vec<String>,
    /// Objects that were looked for and do not exist.
    absent: Vec<Name>,
    /// Kinds of which `objects` has every one in a namespace.
    listed: Vec<Name>,
    cluster_scoped: BTreeSet<(String, String)>,
    unserved: BTreeSet<(String, String)>,
    releases: Vec<SnapshotRecord>,
    /// The manifests of the releases' last revisions.
    previous: Vec<String>,
}

/// An id as `group/kind/namespace/name`, with the parts that it lacks left empty.
#[derive(Serialize, Deserialize)]
struct Name(String);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SnapshotRecord {
    namespace: String,
    name: String,
    /// None if the release has no record.
    server_side: Option<bool>,
    /// Only where it differs from `server_side`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    from_server_side: Option<bool>,
}

impl Name {
    fn of(id: &ObjectId) -> Self {
        Self(format!("{}/{}/{}/{}", id.group, id.kind, id.namespace.as_deref().unwrap_or_default(), id.name))
    }

    fn id(&self) -> Result<ObjectId, String> {
        match *self.0.splitn(4, '/').collect::<Vec<&str>>() {
            [group, kind, namespace, name] => {
                Ok(ObjectId::new(group, kind, Some(namespace).filter(|n| !n.is_empty()), name))
            }
            _ => Err("the snapshot is damaged: an id is not group/kind/namespace/name".to_owned()),
        }
    }
}

impl Live {
    /// The state as a Snapshot object. With a redactor, what must not be committed is withheld.
    pub(crate) fn to_snapshot(&self, redactor: Option<&Redactor>) -> Value {
        let mut spec = Spec {
            kube_version: self.version,
            namespace: self.namespace.clone(),
            cluster_scoped: self.cluster_scoped.clone(),
            unserved: self.unserved.clone(),
            ..Spec::default()
        };
        self.store_objects(&mut spec, redactor);
        for (ReleaseId { namespace, name }, release) in self.releases.clone() {
            match release {
                Release::Recorded { server_side, from_server_side } => {
                    let from_server_side = (from_server_side != server_side).then_some(from_server_side);
                    spec.releases.push(SnapshotRecord {
                        namespace,
                        name,
                        server_side: Some(server_side),
                        from_server_side,
                    })
                }
                Release::Absent => {
                    spec.releases.push(SnapshotRecord { namespace, name, server_side: None, from_server_side: None })
                }
                Release::Unknown(_) => {}
            }
        }
        let mut spec = json!(spec);
        spec.as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|_, value| !value.is_null() && *value != json!([])));
        let metadata =
            json!({"name": "holdfast-snapshot", "annotations": {"config.kubernetes.io/local-config": "true"}});
        json!({"apiVersion": API_VERSION, "kind": "Snapshot", "metadata": metadata, "spec": spec})
    }

    fn store_objects(&self, spec: &mut Spec, redactor: Option<&Redactor>) {
        let mut pseudonyms = Pseudonyms::default();
        if redactor.is_some() {
            self.everything().for_each(|object| pseudonyms.learn(&object));
        }
        let key = redactor.and(self.key.as_ref());
        spec.key_id = key.map(SnapshotKey::id);
        let store = |id: &ObjectId, mut object: Value, salt: Option<&str>| {
            if let Some(redactor) = redactor {
                withheld::withhold(id, &mut object, redactor, salt);
                pseudonyms.apply(&mut object);
            }
            object.to_string()
        };
        let mut listed = self.listed.clone();
        for (id, entry) in &self.objects {
            if redactor.is_some() && has_hashed_name(id) {
                // A list that lacks the object would say that there is none.
                listed.retain(|list| !list.is(&id.group, &id.kind) || list.namespace != id.namespace);
                continue;
            }
            match (entry, self.get(id).present()) {
                (StoredObject::Present(_), Some(object)) => {
                    let salt = key.and_then(|key| withheld::salt_for(key, id, &object));
                    spec.objects.push(store(id, object, salt.as_deref()));
                    if let Some(mut manifest) = self.previous(id) {
                        set_namespace(&mut manifest, id.namespace.as_deref());
                        spec.previous.push(store(id, manifest, salt.as_deref()));
                    }
                }
                (StoredObject::Absent, _) => {
                    spec.absent.push(Name::of(&ObjectId { name: pseudonyms.replace(&id.name), ..id.clone() }));
                }
                (StoredObject::Present(_) | StoredObject::Unknown(_), _) => {}
            }
        }
        spec.listed = listed.iter().map(Name::of).collect();
    }

    /// Adds what a Snapshot object holds. No error quotes it, since it can hold Secret values.
    pub(super) fn add_snapshot(&mut self, snapshot: &Value) -> Result<(), String> {
        if snapshot["apiVersion"] != API_VERSION {
            return Err(format!("the snapshot is not of version {API_VERSION}; a newer holdfast wrote it"));
        }
        let damaged = |place: &str| format!("the snapshot is damaged at spec.{place}; take a new one");
        let spec: Spec =
            serde_path_to_error::deserialize(&snapshot["spec"]).map_err(|error| damaged(&error.path().to_string()))?;
        match (&spec.key_id, &self.key) {
            (Some(_), None) => {
                return Err(format!(
                    "the snapshot was taken with a key; give it to the native holdfast in {KEY_VARIABLE}. The WASM build \
                     and the library need a snapshot that was taken without one"
                ));
            }
            (Some(id), Some(key)) if *id != key.id() => {
                return Err(format!("the snapshot was taken with another key than that in {KEY_VARIABLE}"));
            }
            (Some(_), Some(_)) | (None, _) => {}
        }
        self.origin = Origin::Snapshot;
        self.version = self.version.or(spec.kube_version);
        self.namespace = self.namespace.take().or(spec.namespace);
        self.cluster_scoped.extend(spec.cluster_scoped);
        self.unserved.extend(spec.unserved);
        for json in spec.objects {
            let object: Value = serde_json::from_str(&json).map_err(|_| damaged("objects"))?;
            self.add_json(ObjectId::of(&object), json.into());
        }
        for json in spec.previous {
            let manifest: Value = serde_json::from_str(&json).map_err(|_| damaged("previous"))?;
            self.previous.insert(ObjectId::of(&manifest), json.into());
        }
        for name in spec.absent {
            self.add_absent(name.id()?);
        }
        for name in spec.listed {
            self.listed.insert(name.id()?);
        }
        for SnapshotRecord { namespace, name, server_side, from_server_side } in spec.releases {
            let release = server_side.map_or(Release::Absent, |server_side| Release::Recorded {
                server_side,
                from_server_side: from_server_side.unwrap_or(server_side),
            });
            self.releases.insert(ReleaseId { namespace, name }, release);
        }
        Ok(())
    }
}
