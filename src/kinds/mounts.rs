//! What the containers of a workload find at a path.

use std::fmt;

use serde_json::Value;

use super::references::claim_name;
use super::{Kind, claim, workload};
use crate::model::object::{ObjectId, items, name, text};
use crate::model::path::FieldPath;

/// Where a mount's files are kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    Claim(ObjectId),
    /// The claims of a StatefulSet's template. The id has their name up to the ordinal.
    Template(ObjectId),
    /// A volume of another type, such as `emptyDir`.
    Other(String),
}

/// One mount or block device of one container.
#[derive(Clone, Debug)]
pub(crate) struct Mount<'a> {
    /// The item of `volumeMounts` or `volumeDevices`.
    pub(crate) item: &'a Value,
    /// That item's place in its container.
    pub(crate) field: FieldPath,
    pub(crate) path: String,
    pub(crate) view: View,
}

/// A folder of some storage.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub(crate) storage: Storage,
    /// Empty for the top.
    pub(crate) folder: String,
}

/// A container, with what it mounts.
pub(crate) struct Container<'a> {
    pub(crate) spec: &'a Value,
    /// Its place in the workload.
    pub(crate) field: FieldPath,
    /// Whether it ends before the application starts.
    pub(crate) is_init: bool,
    pub(crate) mounts: Vec<Mount<'a>>,
}

impl Storage {
    pub(crate) fn is_claimed(&self) -> bool {
        !matches!(self, Self::Other(_))
    }

    /// Whether a template has made, or would make, this claim.
    pub(crate) fn includes(&self, claim: &ObjectId) -> bool {
        match self {
            Self::Claim(id) => id == claim,
            Self::Template(id) => {
                let ordinal = claim.name.strip_prefix(&id.name).and_then(|rest| rest.strip_prefix('-'));
                id.namespace == claim.namespace && ordinal.is_some_and(|ordinal| ordinal.parse::<u64>().is_ok())
            }
            Self::Other(_) => false,
        }
    }

    /// Whether both lead to the same claims. One claim stands for a set's, as a single pod does for its replicas.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Claim(claim), any) | (any, Self::Claim(claim)) => any.includes(claim),
            _ => self == other,
        }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim(id) => write!(f, "the claim {}", id.name),
            Self::Template(id) => write!(f, "the claims {}-N", id.name),
            Self::Other(kind) => write!(f, "a volume of the type {kind}"),
        }
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.folder.as_str() {
            "" => write!(f, "{}", self.storage),
            folder => write!(f, "the folder {folder} of {}", self.storage),
        }
    }
}

impl<'a> Container<'a> {
    pub(crate) fn name(&self) -> &'a str {
        text(self.spec, "/name")
    }

    pub(crate) fn image(&self) -> &'a str {
        text(self.spec, "/image")
    }

    /// The innermost mount that a path lies in, and what the container finds at that path.
    pub(crate) fn find(&self, path: &str) -> Option<(&Mount<'a>, View)> {
        let path = clean(path);
        let around = self.mounts.iter().filter_map(|mount| Some((mount, below(&mount.path, &path)?)));
        let (mount, rest) = around.max_by_key(|(mount, _)| mount.path.len())?;
        let folder = clean(&format!("{}/{rest}", mount.view.folder));
        Some((mount, View { storage: mount.view.storage.clone(), folder }))
    }

    /// The item of `env` that sets a variable. The last one counts.
    pub(crate) fn variable(&self, name: &str) -> Option<&'a Value> {
        items(self.spec, "/env").iter().rfind(|variable| variable["name"] == name)
    }
}

/// The place of the pods' spec in a workload. None if it runs no pods.
pub(crate) fn pod_spec_path(workload: &Value) -> Option<FieldPath> {
    let keys = Kind::of(workload).pod_template?.split('/').skip(1).chain(["spec"]);
    Some(FieldPath::of(&Vec::from_iter(keys)))
}

/// The containers of the workload with this id, the application's first.
pub(crate) fn containers<'a>(id: &ObjectId, workload: &'a Value) -> Vec<Container<'a>> {
    let Some(spec_path) = pod_spec_path(workload) else { return Vec::new() };
    let mut found = Vec::new();
    for list in ["containers", "initContainers"] {
        for (nth, spec) in items(&workload::pod_template(workload)["spec"][list], "").iter().enumerate() {
            // A sidecar is an init container that restarts.
            let is_init = list == "initContainers" && spec["restartPolicy"] != "Always";
            let (field, mounts) = (spec_path.key(list).index(nth), mounts_of(id, workload, spec));
            found.push(Container { spec, field, is_init, mounts });
        }
    }
    found
}

fn mounts_of<'a>(id: &ObjectId, workload: &Value, container: &'a Value) -> Vec<Mount<'a>> {
    let mut mounts = Vec::new();
    for (list, key) in [("volumeMounts", "/mountPath"), ("volumeDevices", "/devicePath")] {
        for (nth, item) in items(&container[list], "").iter().enumerate() {
            let folder = clean(&[text(item, "/subPath"), text(item, "/subPathExpr")].concat());
            let view = View { storage: storage(id, workload, text(item, "/name")), folder };
            mounts.push(Mount { item, field: FieldPath::of(&[list]).index(nth), path: clean(text(item, key)), view });
        }
    }
    mounts
}

/// A StatefulSet's controller puts a template's claim in the place of a volume of that name.
fn storage(id: &ObjectId, workload: &Value, volume_name: &str) -> Storage {
    let claim_id = |name: &str| ObjectId::new("", claim::KIND, id.namespace.as_deref(), name);
    if items(workload, "/spec/volumeClaimTemplates").iter().any(|template| name(template) == volume_name) {
        return Storage::Template(claim_id(&format!("{volume_name}-{}", id.name)));
    }
    let volume = volume_named(workload, volume_name).map_or(&Value::Null, |(_, volume)| volume);
    if !claim_name(volume).is_empty() {
        return Storage::Claim(claim_id(claim_name(volume)));
    }
    let mut sources =
        volume.as_object().into_iter().flatten().filter(|(key, value)| *key != "name" && !value.is_null());
    Storage::Other(sources.next().map_or("emptyDir", |(key, _)| key).to_owned())
}

/// One of the pods' volumes, with its position among them.
pub(crate) fn volume_named<'a>(workload: &'a Value, name: &str) -> Option<(usize, &'a Value)> {
    items(workload::pod_template(workload), "/spec/volumes")
        .iter()
        .enumerate()
        .find(|(_, volume)| volume["name"] == name)
}

/// A path without empty or `.` segments, and without a slash at either end.
fn clean(path: &str) -> String {
    Vec::from_iter(path.split('/').filter(|segment| !matches!(*segment, "" | "."))).join("/")
}

/// The rest of a clean path that is `outer`, or lies in it.
pub(crate) fn below<'a>(outer: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(outer)? {
        rest if rest.is_empty() || outer.is_empty() => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}
