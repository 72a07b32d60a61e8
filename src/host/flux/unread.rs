//! A release that is rendered without a Secret of its `valuesFrom`. Only what that Secret may feed stays unchecked.

use serde_json::Value;

use super::release::HelmRelease;
use super::values::Source;
use crate::host::gitops::concern_of_unread;
use crate::manifest::Manifest;
use crate::model::free_text::scalars;
use crate::model::object::at;
use crate::model::outcome::{Action, Judged, Outcome, Verdict};
use crate::model::path::FieldPath;
use crate::model::status::Concern;
use crate::session::Session;

pub(super) struct UnreadValues {
    /// What to tell of each Secret.
    notes: Vec<String>,
    /// Whether one of them is a whole values file.
    may_feed_anything: bool,
    /// The values of `spec.values`, which come last and so beat every Secret's.
    inline: Vec<Value>,
}

impl UnreadValues {
    /// None if every source was read.
    pub(super) fn of(release: &HelmRelease, sources: &[Source]) -> Option<Self> {
        let hidden = Vec::from_iter(sources.iter().filter(|source| source.is_hidden));
        let mut notes = Vec::new();
        for source in &hidden {
            let why = source.content.as_ref().err()?;
            let (release, secret) = (release.object_id(), &source.id);
            notes.push(format!(
                "{release} takes values from {secret}, which cannot be read: {why}. What it may feed is unchecked."
            ));
        }
        let mut inline = Vec::new();
        scalars(&FieldPath::default(), at(release.object, "/spec/values"), &mut |_, value| inline.push(value.clone()));
        let may_feed_anything = hidden.iter().any(|source| source.is_whole_file());
        (!hidden.is_empty()).then_some(Self { notes, may_feed_anything, inline })
    }

    /// Takes back each conflict that the Secrets' absence alone may explain. Two renders that both lack them differ by
    /// the change alone.
    pub(super) fn discount(&self, outcome: &mut Outcome, manifests: &[Manifest], session: &Session) {
        if self.may_feed_anything && !session.compares_renders() {
            for object in &mut outcome.objects {
                if object.verdict.is_refused() && !self.is_sure(object, &manifests[object.index].value) {
                    object.verdict = Verdict::Unchecked;
                    object.action = Action::None;
                    object.edited = None;
                    object.remedies.clear();
                }
            }
        }
        let feeds_some = self.may_feed_anything || outcome.objects.iter().any(Judged::is_unchecked);
        for note in &self.notes {
            outcome.raise(if feeds_some { concern_of_unread(session) } else { Concern::BlindSpot }, note);
        }
    }

    fn is_sure(&self, object: &Judged, manifest: &Value) -> bool {
        let mut rendered = object.findings.iter().filter_map(|finding| finding.path.get(manifest));
        rendered.any(|value| self.inline.contains(value))
    }
}
