//! Answers questions from what is already known, and asks the cluster only once for the rest.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::{Live, Origin};
use crate::model::lookup::{List, Lookup, Reader, ServerError, User};
use crate::model::object::{ObjectId, group_and_version};

pub(crate) struct Cached<'a> {
    live: &'a Live,
    cluster: Option<&'a dyn Reader>,
    answers: RefCell<Answers>,
}

/// What a [`Cached`] has read. A list is filed under an id without a name.
#[derive(Default)]
pub(crate) struct Answers {
    objects: BTreeMap<ObjectId, Lookup>,
    lists: BTreeMap<ObjectId, List>,
}

impl<'a> Cached<'a> {
    pub(crate) fn new(live: &'a Live, cluster: Option<&'a dyn Reader>) -> Self {
        Self { live, cluster, answers: RefCell::default() }
    }

    pub(crate) fn into_answers(self) -> Answers {
        self.answers.into_inner()
    }
}

impl Answers {
    /// Adds the objects that were read, and the lists that `keep` accepts.
    pub(crate) fn record(self, live: &mut Live, keep: impl Fn(&ObjectId) -> bool) {
        for (id, answer) in self.objects {
            match answer {
                Lookup::Present(object) => live.add(&object),
                Lookup::Absent => live.add_absent(id),
                Lookup::Unknown(_) => {}
            }
        }
        for (id, answer) in self.lists.into_iter().filter(|(id, _)| keep(id)) {
            if let List::Known(objects) = answer {
                objects.iter().for_each(|object| live.add(object));
                live.add_listed(id);
            }
        }
    }
}

impl Reader for Cached<'_> {
    fn get(&self, api_version: &str, id: &ObjectId) -> Result<Lookup, ServerError> {
        let Some(cluster) = self.cluster.filter(|_| !self.live.covers(id)) else {
            return Ok(match self.live.origin {
                Origin::Render => Lookup::Unknown(format!("a comparison of two renders does not show a {}", id.kind)),
                _ => self.live.get(&self.live.locate(id.clone(), "")),
            });
        };
        if !self.answers.borrow().objects.contains_key(id) {
            self.answers.borrow_mut().objects.insert(id.clone(), cluster.get(api_version, id)?);
        }
        Ok(self.answers.borrow().objects[id].clone())
    }

    fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<List, ServerError> {
        let mut id = self.live.locate(ObjectId::new(group_and_version(api_version).0, kind, namespace, ""), "");
        id.namespace.take_if(|_| namespace.is_none());
        if !self.answers.borrow().lists.contains_key(&id) {
            let list = match (self.live.list(&id), self.cluster) {
                (List::Unknown(_), Some(cluster)) => cluster.list(api_version, kind, namespace)?,
                (list, _) => list,
            };
            self.answers.borrow_mut().lists.insert(id.clone(), list);
        }
        Ok(self.answers.borrow().lists[&id].clone())
    }

    fn contents(&self, namespace: &str) -> Result<List, ServerError> {
        Ok(match (self.cluster, self.live.origin) {
            (Some(cluster), _) => cluster.contents(namespace)?,
            (None, Origin::List) => List::Known(
                self.live.everything().filter(|object| object["metadata"]["namespace"] == namespace).collect(),
            ),
            (None, _) => List::Unknown(format!("only a cluster can tell what is in namespace {namespace}")),
        })
    }

    fn user(&self) -> Result<Option<User>, ServerError> {
        self.cluster.map_or(Ok(None), Reader::user)
    }

    fn is_export(&self) -> bool {
        self.live.origin == Origin::List
    }
}
