//! Tells what an admission request is about, and has that judged and answered.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::UserInfo;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, Operation};
use serde_json::Value;

use super::answer::Answer;
use super::judge::Gate;
use super::record::PendingRelease;
use crate::kinds::claim;
use crate::model::object::ObjectId;

pub(super) enum Subject {
    Release(PendingRelease),
    /// The claim that is to be deleted.
    Deletion(Value),
}

impl Subject {
    /// None for all that the gate lets pass unseen.
    pub(super) fn of(request: AdmissionRequest<DynamicObject>) -> Option<Self> {
        match request.operation {
            Operation::Create => {
                let stored = serde_json::to_value(request.object?).ok()?;
                PendingRelease::of(stored, &request.namespace.unwrap_or_default()).map(Self::Release)
            }
            Operation::Delete => {
                let object = serde_json::to_value(request.old_object?).ok()?;
                ObjectId::of(&object).is("", claim::KIND).then_some(Self::Deletion(object))
            }
            Operation::Update | Operation::Connect => None,
        }
    }

    pub(super) fn title(&self) -> String {
        match self {
            Self::Release(PendingRelease { release, is_rollback, .. }) => {
                let verb = if *is_rollback { "rollback" } else { "upgrade" };
                format!("the {verb} of release {}/{}", release.namespace, release.name)
            }
            Self::Deletion(claim) => format!("the deletion of {}", ObjectId::of(claim)),
        }
    }

    /// The error says why it cannot be judged.
    pub(super) fn answer(&self, gate: &Gate, user: UserInfo, timeout: Duration) -> Result<Answer, String> {
        let what = &self.title();
        Ok(match self {
            Self::Release(pending) => Answer::to_release(what, &gate.judge(pending, user, timeout)?, gate.warn_only),
            Self::Deletion(claim) => {
                Answer::to_deletion(what, claim, gate.judge_deletion(claim, timeout)?, gate.warn_only)
            }
        })
    }
}
