//! Live state in memory. Objects are kept as JSON text, a tenth of the size of a parsed one.

pub(crate) mod file;
pub(crate) mod reader;
pub(crate) mod server;
mod snapshot;
pub(crate) mod status;
pub(crate) mod withheld;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::kinds::definition;
use crate::model::helm::{self, ReleaseId};
use crate::model::lookup::{List, Lookup, Query};
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId, group_and_version, text};
use crate::model::version::KubeVersion;
use crate::schema;

#[derive(Clone, Debug)]
enum StoredObject {
    Present(Box<str>),
    Absent,
    Unknown(String),
}

/// What Helm's records say of a release.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Release {
    /// The manifests that the next upgrade starts from were added with [`Live::add_previous`].
    Recorded {
        /// How the newest revision was applied, which the next one follows.
        server_side: bool,
        /// How the revision that the upgrade starts from was.
        from_server_side: bool,
    },
    Absent,
    Unknown(String),
}

/// Where live state came from, which tells what a missing object means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    /// Objects are looked up as they are needed.
    #[default]
    Cluster,
    /// What a snapshot does not cover is unknown.
    Snapshot,
    /// A plain list is the whole state.
    List,
    /// Only the manifests last applied are known.
    Render,
}

/// The state of a cluster, as far as it is known.
#[derive(Clone, Debug, Default)]
pub struct Live {
    /// The server's version. Without one, the newest rules hold.
    pub version: Option<KubeVersion>,
    pub(crate) origin: Origin,
    /// The namespace for manifests that name none: a snapshot's own, or the only one in a plain list.
    pub(crate) namespace: Option<String>,
    pub(crate) releases: BTreeMap<ReleaseId, Release>,
    /// Groups and kinds, beyond the built-in ones, whose objects have no namespace.
    pub(crate) cluster_scoped: BTreeSet<(String, String)>,
    /// API versions and kinds that the server does not serve.
    pub(crate) unserved: BTreeSet<(String, String)>,
    /// The key of a snapshot's digests.
    pub(crate) key: Option<withheld::SnapshotKey>,
    /// Collections that were listed in full, as ids without a name.
    listed: BTreeSet<ObjectId>,
    objects: BTreeMap<ObjectId, StoredObject>,
    previous: BTreeMap<ObjectId, Box<str>>,
}

impl Live {
    /// The id with the namespace that the object will have: none if its kind is cluster-scoped, else
    /// its own, else `namespace`.
    pub(crate) fn locate(&self, mut id: ObjectId, namespace: &str) -> ObjectId {
        let namespaced = match schema::resource(&id.group, &id.kind) {
            Some(resource) => resource.namespaced,
            None => !self.cluster_scoped.iter().any(|(group, kind)| id.is(group, kind)),
        };
        id.namespace = namespaced.then(|| id.namespace.take().unwrap_or_else(|| namespace.to_owned()));
        id
    }

    /// What is known of the object with this located id.
    pub(crate) fn get(&self, id: &ObjectId) -> Lookup {
        match self.objects.get(id) {
            Some(StoredObject::Present(json)) => decode(id, json),
            Some(StoredObject::Absent) => Lookup::Absent,
            Some(StoredObject::Unknown(why)) => Lookup::Unknown(why.clone()),
            None if self.is_listed(id) => Lookup::Absent,
            None => match self.origin {
                Origin::List | Origin::Render => Lookup::Absent,
                Origin::Snapshot => Lookup::Unknown("the snapshot does not cover it; take a new one".to_owned()),
                Origin::Cluster => Lookup::Unknown("it was not looked up".to_owned()),
            },
        }
    }

    /// The object, if it exists and its text holds one of the words. Any other is not parsed.
    pub(crate) fn get_if_it_holds(&self, id: &ObjectId, words: &[&str]) -> Option<Value> {
        let Some(StoredObject::Present(json)) = self.objects.get(id) else { return None };
        if !words.iter().any(|word| json.contains(word)) {
            return None;
        }
        decode(id, json).present()
    }

    /// Every object that was looked up.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.objects.keys()
    }

    /// Whether a lookup of this object was made, whatever its result.
    pub(crate) fn covers(&self, id: &ObjectId) -> bool {
        self.objects.contains_key(id) || self.is_listed(id)
    }

    /// Whether there is nothing to learn by this query.
    pub(crate) fn answers(&self, query: &Query) -> bool {
        match query {
            Query::Object { id, .. } | Query::Related { id, .. } => self.covers(&self.locate(id.clone(), "")),
            Query::All { api_version, kind, namespace } => {
                self.is_listed(&ObjectId::new(group_and_version(api_version).0, kind, namespace.as_deref(), ""))
            }
            Query::Release(id) => self.releases.contains_key(id),
        }
    }

    /// All objects of a kind and namespace, given as an id without a name.
    fn list(&self, of: &ObjectId) -> List {
        let unknown = |why: &str| {
            let place = of.namespace.as_ref().map(|name| format!(" in namespace {name}")).unwrap_or_default();
            List::Unknown(format!("{why} the {} objects{place}", of.kind))
        };
        match self.origin {
            _ if self.origin == Origin::List || self.is_listed(of) => {
                List::Known(self.known(&of.group, &of.kind, of.namespace.as_deref()).collect())
            }
            Origin::Snapshot => unknown("the snapshot was not taken with these flags, and does not list"),
            Origin::Render => unknown("a comparison of two renders does not show"),
            Origin::Cluster | Origin::List => unknown("nothing has listed"),
        }
    }

    /// Whether every object of this one's kind and namespace is known.
    pub(crate) fn is_listed(&self, id: &ObjectId) -> bool {
        self.listed.contains(&ObjectId { name: String::new(), ..id.clone() })
    }

    /// Every object that is known to exist.
    pub(crate) fn everything(&self) -> impl Iterator<Item = Value> + '_ {
        self.objects.keys().filter_map(|id| self.get(id).present())
    }

    /// The objects of a kind that happen to be known; with no namespace, in all of them. There may be more.
    pub(crate) fn known<'a>(
        &'a self,
        group: &'a str,
        kind: &'a str,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = Value> + 'a {
        let from = self.objects.range(ObjectId::new(group, kind, namespace, "")..).map(|(id, _)| id);
        from.take_while(move |id| id.is(group, kind) && (namespace.is_none() || id.namespace.as_deref() == namespace))
            .filter_map(|id| self.get(id).present())
    }

    /// The CustomResourceDefinition of a kind, if it is known.
    pub(crate) fn definition(&self, group: &str, kind: &str) -> Option<Value> {
        let from = self.objects.range(ObjectId::new(DEFINITION_GROUP, DEFINITION_KIND, None, "")..).map(|(id, _)| id);
        from.take_while(|id| id.is_definition())
            .filter(|id| id.name.split_once('.').is_some_and(|(_, rest)| rest == group))
            .filter_map(|id| self.get(id).present())
            .find(|found| definition::defines(found, &ObjectId::new(group, kind, None, "")))
    }

    /// The manifest that was last applied for this object, if it is known.
    pub(crate) fn previous(&self, id: &ObjectId) -> Option<Value> {
        serde_json::from_str(self.previous.get(id)?).ok()
    }

    /// The same, if its text holds one of the words. Any other is not parsed.
    pub(crate) fn previous_if_it_holds(&self, id: &ObjectId, words: &[&str]) -> Option<Value> {
        let json = self.previous.get(id).filter(|json| words.iter().any(|word| json.contains(word)))?;
        serde_json::from_str(json).ok()
    }

    /// The live object, or else the manifest that was last applied for it.
    pub(crate) fn last_known(&self, id: &ObjectId) -> Option<Value> {
        self.get(id).present().or_else(|| self.previous(id))
    }

    /// The `apiVersion` of the manifest that was last applied, which costs less than all of it.
    pub(crate) fn previous_api_version(&self, id: &ObjectId) -> Option<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head {
            api_version: String,
        }
        serde_json::from_str::<Head>(self.previous.get(id)?).ok().map(|head| head.api_version)
    }

    /// The objects whose last manifest is known.
    pub(crate) fn previous_ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.previous.keys()
    }

    /// The Helm release of an object that Helm updates client-side, whose record tells what it last sent.
    pub(crate) fn client_side_release(&self, id: &ObjectId) -> Option<ReleaseId> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            annotations: Value,
        }
        let Some(StoredObject::Present(json)) = self.objects.get(id) else { return None };
        // Searching the text spares parsing every object. A miss only costs a lookup that was not needed.
        let did = |operation: &str| json.contains(&format!(r#""manager":"helm","operation":"{operation}""#));
        let client_side = json.contains(helm::RELEASE_NAME) && (!did("Apply") || did("Update"));
        let Head { metadata } = client_side.then(|| serde_json::from_str(json).ok())??;
        helm::release_of(&serde_json::json!({"metadata": {"annotations": metadata.annotations}}))
    }

    /// The namespaces that the known objects are in.
    fn namespaces(&self) -> BTreeSet<&String> {
        self.objects.keys().filter_map(|id| id.namespace.as_ref()).collect()
    }

    /// Another namespace in which an object of this kind and name is known.
    pub(crate) fn elsewhere(&self, id: &ObjectId) -> Option<&str> {
        let from = self.objects.range(ObjectId::new(&id.group, &id.kind, None, "")..).map(|(other, _)| other);
        from.take_while(|other| other.is(&id.group, &id.kind)).find(|other| other.name == id.name)?.namespace.as_deref()
    }

    /// Records the scope of the kind that a CRD defines.
    pub(crate) fn add_scope(&mut self, definition: &Value) {
        if text(definition, "/spec/scope") == "Cluster" {
            let names = ["/spec/group", "/spec/names/kind"].map(|name| text(definition, name).to_owned());
            self.cluster_scoped.insert(names.into());
        }
    }

    /// Files everything under its final id, now that the run's namespace and the scope of every kind are known.
    pub(crate) fn locate_all(&mut self, namespace: &str) {
        if self.origin == Origin::List {
            let objects = std::mem::take(&mut self.objects);
            self.objects = objects.into_iter().map(|(id, entry)| (self.locate(id, namespace), entry)).collect();
        }
        let previous = std::mem::take(&mut self.previous);
        self.previous = previous.into_iter().map(|(id, json)| (self.locate(id, namespace), json)).collect();
    }

    /// Records an object as the server stores it.
    pub(crate) fn add(&mut self, object: &Value) {
        let mut id = ObjectId::of(object);
        if id.is_definition() {
            self.add_scope(object);
        }
        id.namespace.take_if(|_| schema::resource(&id.group, &id.kind).is_some_and(|resource| !resource.namespaced));
        self.add_json(id, object.to_string().into());
    }

    /// Records an object from its JSON text, which holds `apiVersion` and `kind`.
    pub(crate) fn add_json(&mut self, id: ObjectId, json: Box<str>) {
        if id.namespace.is_none() && schema::resource(&id.group, &id.kind).is_none() {
            self.cluster_scoped.insert((id.group.clone(), id.kind.clone()));
        }
        self.objects.insert(id, StoredObject::Present(json));
    }

    pub(crate) fn add_absent(&mut self, id: ObjectId) {
        self.objects.insert(id, StoredObject::Absent);
    }

    pub(crate) fn add_unknown(&mut self, id: ObjectId, why: String) {
        self.objects.insert(id, StoredObject::Unknown(why));
    }

    /// Records that every object of a kind in a namespace, given as an id without a name, has been added.
    pub(crate) fn add_listed(&mut self, collection: ObjectId) {
        self.listed.insert(collection);
    }

    /// Records the manifest last applied for an object, in `namespace` if it names none.
    pub fn add_previous(&mut self, manifest: &Value, namespace: &str) {
        self.previous.insert(self.locate(ObjectId::of(manifest), namespace), manifest.to_string().into());
    }
}

fn decode(id: &ObjectId, json: &str) -> Lookup {
    serde_json::from_str(json).map_or_else(|_| Lookup::Unknown(format!("{id} is nested too deeply")), Lookup::Present)
}
