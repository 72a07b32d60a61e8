//! The cluster as it is read for a caller who cannot be told from any other.
//!
//! Such a caller can ask in anybody's name, and try one guess after another. So the judge gets no hidden value at all,
//! as with a snapshot, and no answer can depend on one.

use std::cell::RefCell;

use crate::cluster::Cluster;
use crate::live::Live;
use crate::live::server::{Reply, Server, Write};
use crate::live::withheld::{self, Cleared};
use crate::model::lookup::{List, Lookup, Query, Reader, ServerError, User};
use crate::model::object::ObjectId;

pub(super) struct Anonymous<'a> {
    cluster: &'a Cluster,
    cleared: RefCell<Cleared>,
}

impl<'a> Anonymous<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, cleared: RefCell::default() }
    }

    /// Takes the hidden values out of all that was added since the last time.
    pub(super) fn clear(&self, live: &mut Live) {
        self.cleared.borrow_mut().clear(live);
    }

    fn without_hidden(&self, list: List) -> List {
        match list {
            List::Known(objects) => List::Known(self.cleared.borrow().copies(&objects).into()),
            List::Unknown(why) => List::Unknown(why),
        }
    }
}

impl Reader for Anonymous<'_> {
    fn get(&self, api_version: &str, id: &ObjectId) -> Result<Lookup, ServerError> {
        if withheld::has_hashed_name(id) {
            return Ok(Lookup::Unknown(withheld::HASHED_NAME.to_owned()));
        }
        Ok(match self.cluster.get(api_version, id)? {
            Lookup::Present(object) => Lookup::Present(self.cleared.borrow().copies(&[object]).remove(0)),
            other @ (Lookup::Absent | Lookup::Unknown(_)) => other,
        })
    }

    fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<List, ServerError> {
        self.cluster.list(api_version, kind, namespace).map(|list| self.without_hidden(list))
    }

    fn contents(&self, namespace: &str) -> Result<List, ServerError> {
        self.cluster.contents(namespace).map(|list| self.without_hidden(list))
    }

    fn user(&self) -> Result<Option<User>, ServerError> {
        self.cluster.user()
    }
}

impl Server for Anonymous<'_> {
    fn look_up(&self, queries: &[Query], live: &mut Live) -> Result<(), ServerError> {
        self.cluster.look_up(queries, live)?;
        for query in queries {
            if let Query::Object { id, .. } | Query::Related { id, .. } = query
                && withheld::has_hashed_name(id)
            {
                live.add_unknown(id.clone(), withheld::HASHED_NAME.to_owned());
            }
        }
        self.clear(live);
        Ok(())
    }

    fn list_metadata(&self, kinds: &[(&str, &str)], namespace: Option<&str>) -> Result<Vec<List>, ServerError> {
        let lists = self.cluster.list_metadata(kinds, namespace)?;
        Ok(lists.into_iter().map(|list| self.without_hidden(list)).collect())
    }

    fn serves(&self, api_version: &str, kind: &str) -> Result<bool, ServerError> {
        self.cluster.serves(api_version, kind)
    }

    /// The server would compare the guess with the value.
    fn dry_run(&self, _writes: &[Write]) -> Result<Vec<Reply>, ServerError> {
        Err(ServerError("a gate that cannot tell its caller makes no dry run".to_owned()))
    }
}
