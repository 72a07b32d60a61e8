//! The pins that are committed to a repository, beside those that a change needs.

use anyhow::Result;

use crate::manifest::Manifest;
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Judged, Outcome, Verdict};
use crate::model::remedy::{Remedy, Way};
use crate::policy::{Rule, annotated};
use crate::run::Request;
use crate::session::Session;

/// How the committed pin for one object compares with the one that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PinState {
    Current,
    /// The object needs a pin, and has none.
    Missing,
    /// It needs another pin, or the same one after the user's post-renderers.
    Stale,
    /// It needs none any more.
    Needless,
}

/// Each object that has a pin or needs one.
pub(crate) type PinStates = Vec<(ObjectId, PinState)>;

pub(crate) fn are_outdated(states: &PinStates) -> bool {
    states.iter().any(|(_, state)| *state != PinState::Current)
}

/// Takes back a pin that cannot be committed.
pub(crate) fn refuse_pin(object: &mut Judged, why: String) {
    (object.action, object.edited) = (Action::Abort, None);
    object.remedies.push(Remedy::pin(Err(why)));
}

/// Judges manifests that lack their committed pins. A pin that is committed was asked for. So it stands where holdfast
/// would not write it unasked, for as long as it is the same.
pub(crate) fn check(
    request: &Request,
    manifests: &[Manifest],
    session: &mut Session,
    has_pin: impl Fn(&Judged) -> bool,
    is_same_pin: impl Fn(&Judged) -> bool,
) -> Result<Outcome> {
    let unread = session.fork();
    let outcome = session.check_for(request, manifests)?;
    let mut asked = Vec::new();
    for object in outcome.with_action(Action::Abort).filter(|object| object.verdict == Verdict::Immutable) {
        let is_free = request.policy.on_change.is_none() && annotated(&manifests[object.index].value) == Ok(None);
        if is_free && has_pin(object) {
            asked.push(&object.id);
        }
    }
    while !asked.is_empty() {
        let rules = request.policy.rules.iter().cloned().chain(asked.iter().map(|id| Rule::of(id, Way::Pin)));
        let pinned = unread.fork().check_for(&request.with_rules(rules.collect()), manifests)?;
        let count = asked.len();
        asked.retain(|id| pinned.with_action(Action::Pin).any(|object| object.id == **id && is_same_pin(object)));
        if asked.len() == count {
            return Ok(pinned);
        }
    }
    Ok(outcome)
}
