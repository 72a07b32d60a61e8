//! Holds every read and dry run to the rights of another user, for a server that works on request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use tokio::sync::OnceCell;

use super::Cluster;
use super::error::Error;
use super::path::Collection;
use crate::model::lookup::User;

/// Verb, group, resource, namespace and name; the last two are empty for all.
type Question = [String; 5];
type AccessAnswer = OnceCell<Result<bool, Error>>;

/// The user on whose behalf the cluster is read.
pub(crate) struct Requester {
    info: UserInfo,
    /// The kind of object in which this user's Helm keeps its records.
    pub(super) record_kind: &'static str,
    /// The most that one of those may unpack to.
    pub(super) max_record_bytes: usize,
    answers: Mutex<HashMap<Question, Arc<AccessAnswer>>>,
}

impl Requester {
    pub(crate) fn new(info: UserInfo, record_kind: &'static str, max_record_bytes: usize) -> Self {
        Self { info, record_kind, max_record_bytes, answers: Mutex::default() }
    }

    pub(super) fn user(&self) -> User {
        User {
            name: self.info.username.clone().unwrap_or_default(),
            groups: self.info.groups.clone().unwrap_or_default(),
        }
    }
}

impl Cluster {
    /// Fails like a 403 if there is a requester who may not do this. `name` is empty for a whole collection.
    pub(super) async fn permit(&self, verb: &str, within: Collection<'_>, name: &str) -> Result<(), Error> {
        let Some(requester) = &self.requester else { return Ok(()) };
        let (group, plural) = (within.resource.group(), within.resource.plural.as_str());
        let namespace = within.namespace.unwrap_or_default();
        // The widest question first, since its answer serves the most requests.
        let questions =
            [["*", "*", "*", "", ""], [verb, group, plural, namespace, ""], [verb, group, plural, namespace, name]];
        for question in questions {
            if self.allows(requester, question.map(str::to_owned)).await? {
                return Ok(());
            }
        }
        Err(Error::Forbidden { what: format!("{verb} {within}"), right: format!("who asked {}", within.right(verb)) })
    }

    async fn allows(&self, requester: &Requester, question: Question) -> Result<bool, Error> {
        let answers = || requester.answers.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = answers().entry(question.clone()).or_default().clone();
        let ask = || async {
            let [verb, group, resource, namespace, name] = question.map(Some);
            let UserInfo { username: user, groups, uid, extra } = requester.info.clone();
            let resource_attributes =
                Some(ResourceAttributes { verb, group, resource, namespace, name, ..Default::default() });
            let spec = SubjectAccessReviewSpec { user, groups, uid, extra, resource_attributes, ..Default::default() };
            let review = SubjectAccessReview { spec, ..Default::default() };
            let reply = self.review("ask what the requesting user may read".to_owned(), &review).await?;
            Ok(reply.status.is_some_and(|status| status.allowed))
        };
        answer.get_or_init(ask).await.clone()
    }
}
