//! The live pods and selectors that are not the release's, read when a pin first needs them.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde_json::Value;

use super::Repairs;
use super::members::{Member, Members, labelled};
use super::namespaces::NamespaceReach;
use crate::judge::Upgrade;
use crate::kinds::index::{LabelIndex, SELECTING};
use crate::kinds::selectors::{self, Field, Scope, Selected};
use crate::kinds::workload::has_ended;
use crate::live::Origin;
use crate::model::helm::{ReleaseId, is_kept, release_of};
use crate::model::labels::{Labels, Selector};
use crate::model::lookup::{List, Reader, ServerError};
use crate::model::object::{ObjectId, owner_id, owner_references};

/// The pods are what a selector picks. The workloads add those that do not run just now.
const PODS: [(&str, &str); 6] = [
    ("v1", "Pod"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
];
const SERVICES: [(&str, &str); 1] = [("v1", "Service")];

/// The pods, or the Services, of a namespace that are not the release's.
#[derive(Default)]
pub(super) struct Strangers {
    all: Vec<(ObjectId, Labels)>,
    index: LabelIndex,
    /// Why there may be more.
    pub(super) unknown: Option<String>,
}

impl Strangers {
    /// Those that a selector may pick.
    pub(super) fn near(&self, selector: &Selector) -> impl Iterator<Item = &(ObjectId, Labels)> + use<'_> {
        self.index.find(selector).into_iter().map(|at| &self.all[at])
    }
}

/// What is listed, and in which namespace.
type StrangersKey = (Selected, Option<String>);

pub(in crate::resolve) struct Outside<'a> {
    upgrade: &'a Upgrade<'a>,
    reader: &'a dyn Reader,
    read: RefCell<HashMap<StrangersKey, Rc<Strangers>>>,
}

impl<'a> Outside<'a> {
    pub(in crate::resolve) fn new(upgrade: &'a Upgrade<'a>, reader: &'a dyn Reader) -> Self {
        Self { upgrade, reader, read: RefCell::default() }
    }

    /// Which of the release's namespaces a field reaches.
    pub(super) fn reach(&self, field: &Field, members: &Members) -> Result<NamespaceReach, ServerError> {
        NamespaceReach::of(self.upgrade, self.reader, &field.scope, members.all.iter().map(|member| member.id))
    }

    /// The strangers that a field may reach.
    pub(super) fn within(&self, field: &Field) -> Result<Vec<Rc<Strangers>>, ServerError> {
        let all = self.listed_for(field)?;
        if !matches!(field.scope, Scope::Labelled { .. }) {
            return Ok(all);
        }
        let mut reached =
            Strangers { unknown: all.iter().find_map(|part| part.unknown.clone()), ..Strangers::default() };
        let strangers = Vec::from_iter(all.iter().flat_map(|part| &part.all));
        let reach = NamespaceReach::of(self.upgrade, self.reader, &field.scope, strangers.iter().map(|(id, _)| id))?;
        for (id, labels) in strangers.into_iter().filter(|(id, _)| !reach.excludes(id)) {
            reached.index.push([labels]);
            reached.all.push((id.clone(), labels.clone()));
        }
        Ok(vec![Rc::new(reached)])
    }

    fn listed_for(&self, field: &Field) -> Result<Vec<Rc<Strangers>>, ServerError> {
        let namespaces = match field.scope.bounds() {
            Some(names) => names.into_iter().map(Some).collect(),
            None => vec![None],
        };
        let of = |namespace| {
            let key = (field.style.target, namespace);
            if !self.read.borrow().contains_key(&key) {
                self.read.borrow_mut().insert(key.clone(), Rc::new(self.list(key.0, key.1.as_deref())?));
            }
            Ok(self.read.borrow()[&key].clone())
        };
        namespaces.into_iter().map(of).collect()
    }

    fn list(&self, target: Selected, namespace: Option<&str>) -> Result<Strangers, ServerError> {
        let mut strangers = Strangers::default();
        let mut lists = Vec::new();
        for (nth, (api_version, kind)) in
            if target == Selected::Pods { &PODS[..] } else { &SERVICES }.iter().enumerate()
        {
            match self.reader.list(api_version, kind, namespace)? {
                List::Known(objects) => lists.push(objects),
                List::Unknown(why) if nth == 0 => strangers.unknown = Some(why),
                List::Unknown(_) => {}
            }
        }
        // A file's objects may leave their namespace out.
        let locate = |id| self.upgrade.live.locate(id, namespace.unwrap_or_default());
        let objects = || lists.iter().flat_map(|list| list.iter());
        let dropped = BTreeSet::from_iter(objects().filter(|object| self.is_dropped(object)).map(ObjectId::of));
        let is_own = |id: ObjectId| self.upgrade.rendered(&id).is_some() || dropped.contains(&id);
        for object in
            objects().filter(|object| !has_ended(object) && !lineage(object).into_iter().map(locate).any(is_own))
        {
            let id = locate(ObjectId::of(object));
            let labels = labelled(&id).map(|(_, read)| read(object)).unwrap_or_default();
            strangers.index.push([&labels]);
            strangers.all.push((id, labels));
        }
        Ok(strangers)
    }

    /// Whether Helm deletes this live object, unless the stream has it.
    fn is_dropped(&self, object: &Value) -> bool {
        let is_upgraded = |release: &ReleaseId| self.upgrade.run.target.release.as_ref() == Some(release);
        release_of(object).as_ref().is_some_and(is_upgraded)
            && self.upgrade.live.previous(&ObjectId::of(object)).is_some()
            && !is_kept(object)
    }

    /// Finds the selectors of other objects that pick pinned pods only for their mix of live and rendered labels.
    pub(super) fn check_selectors(&self, members: &Members, repairs: &mut Repairs) -> Result<(), ServerError> {
        let is_mixed = |member: &Member| {
            member.pinned && member.next != member.wanted && member.running.as_ref() != Some(&member.next)
        };
        let mixed = members.all.iter().filter(|member| member.target == Selected::Pods && is_mixed(member));
        let mut unknown = HashMap::new();
        for namespace in BTreeSet::from_iter(mixed.clone().map(|member| member.id.namespace.as_deref())) {
            for (api_version, kind) in SELECTING {
                let objects = match self.reader.list(api_version, kind, namespace)? {
                    List::Known(objects) => objects,
                    List::Unknown(why) => {
                        unknown.entry(namespace).or_insert(why);
                        continue;
                    }
                };
                for object in objects.iter() {
                    let id = self.upgrade.live.locate(ObjectId::of(object), namespace.unwrap_or_default());
                    let is_stranger = self.upgrade.rendered(&id).is_none() && !self.is_dropped(object);
                    for field in if is_stranger { selectors::fields(&id, object) } else { Vec::new() } {
                        let picks = |labels: &Labels| field.selector.selects(labels);
                        let is_caught = |member: &Member| {
                            is_mixed(member)
                                && picks(&member.next)
                                && !picks(&member.wanted)
                                && !member.running.iter().any(picks)
                        };
                        let why = format!(
                            "its pods would have both live and rendered labels, and so fall under {} of {id}, which \
                             selects neither version",
                            field.path
                        );
                        let reach = self.reach(&field, members)?;
                        let caught = members
                            .near(&field, &reach, &field.selector)
                            .into_iter()
                            .filter(|(_, member)| is_caught(member));
                        repairs.impossible.extend(caught.map(|(_, member)| (member.at, why.clone())));
                    }
                }
            }
        }
        // A comparison of renders says once that it sees nothing else.
        if self.upgrade.live.origin == Origin::Render {
            return Ok(());
        }
        for member in mixed {
            if let Some(why) = unknown.get(&member.id.namespace.as_deref()) {
                let why = format!(
                    "its pods would have both live and rendered labels, and whether a selector outside the release \
                     picks that mix is not known: {why}"
                );
                repairs.impossible.push((member.at, why));
            }
        }
        Ok(())
    }
}

/// An object, its owners, and the Deployment, Rollout or CronJob that an owner is named after.
fn lineage(object: &Value) -> Vec<ObjectId> {
    let mut all = vec![ObjectId::of(object)];
    for owner in owner_references(object).iter().map(|reference| owner_id(reference, object)) {
        let (stem, suffix) = owner.name.rsplit_once('-').unwrap_or_default();
        let hash = |label: &str| object["metadata"]["labels"][label] == suffix;
        let maker = match owner.kind.as_str() {
            "ReplicaSet" if hash("pod-template-hash") => Some(("apps", "Deployment")),
            "ReplicaSet" if hash("rollouts-pod-template-hash") => Some(("argoproj.io", "Rollout")),
            "Job" if suffix.parse::<u64>().is_ok() => Some(("batch", "CronJob")),
            _ => None,
        };
        all.extend(maker.map(|(group, kind)| ObjectId::new(group, kind, owner.namespace.as_deref(), stem)));
        all.push(owner);
    }
    all
}
