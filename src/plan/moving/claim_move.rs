//! One claim's move, and what the cluster shows of it.

use anyhow::Result;
use serde_json::Value;

use super::KnownWriters;
use crate::kinds::volume::is_reserved_for;
use crate::kinds::{claim, placeholder};
use crate::model::object::{ObjectId, name, text};
use crate::plan::note::{Note, OldData};
use crate::plan::replacement::Replacement;
use crate::plan::review::Assessed;
use crate::plan::{Facts, volume};
use crate::policy::OldVolume;
use crate::run::Target;

/// On a staging claim that a failed try has left, with the user that the copy ran as. All that it holds is ours.
pub(crate) const BEGUN: &str = "holdfast/copied-as";

#[derive(Clone)]
pub(crate) struct ClaimMove {
    pub(crate) source: Value,
    /// The source's volume, as it was.
    pub(crate) old: Value,
    pub(crate) target: Replacement,
    /// The claim that is filled. The Jobs have its name. Null if nothing is copied.
    pub(crate) staging: Value,
    /// The target's volume as it was: the staging claim's once the copy is verified, or else the old one.
    pub(crate) new: Option<Value>,
    /// Null if nothing is copied.
    pub(crate) job: Value,
    /// The same Job as the workload's user, for a file server that squashes root.
    pub(crate) job_as_user: Option<Value>,
    /// Whether the first copy can be made while the application runs.
    pub(crate) live: bool,
    /// Whether the staging claim was found empty, so that all it holds is ours.
    pub(crate) begun: bool,
    /// The StatefulSet whose template made the source, with its metadata alone.
    pub(crate) set: Option<Value>,
    /// The old and the new name of that template, if the set keeps its own name.
    pub(crate) templates: Option<(String, String)>,
    /// The other StatefulSet whose template would make the target, with its metadata alone.
    pub(crate) new_set: Option<Value>,
    /// Whether a placeholder keeps the source's name.
    pub(crate) leaves_placeholder: bool,
    pub(crate) old_volume: OldVolume,
    /// None in a backup of a version that did not note it.
    pub(crate) known: Option<KnownWriters>,
    /// The keys of the source's labels and annotations that its last manifest stated.
    pub(crate) stated: Vec<String>,
}

impl ClaimMove {
    /// What the operator's consent names.
    pub(in crate::plan) fn owner(&self) -> &Value {
        self.set.as_ref().unwrap_or(&self.source)
    }

    /// What it names on the way back.
    pub(super) fn successor(&self) -> &Value {
        match (&self.templates, &self.new_set) {
            (Some(_), _) => self.owner(),
            (None, Some(new_set)) => new_set,
            (None, None) => &self.target.body,
        }
    }

    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::of(&self.source)
    }

    /// Whether its data goes to another volume. If not, its volume goes to another claim.
    pub(crate) fn copies(&self) -> bool {
        !self.job.is_null()
    }

    pub(in crate::plan) fn image(&self) -> &str {
        text(&self.job["spec"]["template"]["spec"]["containers"][0], "/image")
    }

    /// The claim that has the target's volume until the switch.
    pub(crate) fn giver(&self) -> &Value {
        if self.copies() { &self.staging } else { &self.source }
    }

    /// The claim that has the old volume last, before that goes back to the source's name.
    pub(crate) fn last_holder_of_old(&self) -> &Value {
        if self.copies() { &self.source } else { &self.target.body }
    }

    pub(crate) fn live_staging(&self, facts: &Facts) -> Result<Option<Value>> {
        if self.copies() { facts.by_name(&self.staging) } else { Ok(None) }
    }

    /// The claim of the target's name, if it has the new volume or is about to bind it.
    pub(crate) fn moved_claim(&self, facts: &Facts) -> Result<Option<Value>> {
        let Some(new) = &self.new else { return Ok(None) };
        let Some(now) = facts.by_name(&self.target.body)? else { return Ok(None) };
        let has_new = match claim::volume_name(&now) {
            "" => facts.reread(new)?.is_some_and(|volume| is_reserved_for(&volume, &now)),
            bound => bound == name(new),
        };
        Ok(if has_new { Some(now) } else { None })
    }

    /// The claim that the application is leaving, if it still exists.
    pub(crate) fn leaving(&self, facts: &Facts, goes_back: bool) -> Result<Option<Value>> {
        if goes_back { self.moved_claim(facts) } else { facts.reread(&self.source) }
    }

    /// The claims that the switch deletes, as far as they still exist: the one that is left, the staging claim, and a
    /// placeholder of the name that the data gets.
    pub(crate) fn going(&self, facts: &Facts, goes_back: bool) -> Result<Vec<Value>> {
        let mut going = Vec::from_iter(self.leaving(facts, goes_back)?);
        going.extend(self.live_staging(facts)?);
        if name(&self.source) != name(&self.target.body) {
            let coming = if goes_back { &self.source } else { &self.target.body };
            going.extend(facts.by_name(coming)?.filter(placeholder::is));
        }
        Ok(going)
    }

    /// The permissions to delete those.
    pub(crate) fn assessed(&self, facts: &Facts, goes_back: bool) -> Result<Vec<Assessed>> {
        Ok(self.going(facts, goes_back)?.iter().map(Assessed::by_journal).collect())
    }

    /// The permission to delete the StatefulSet whose claim templates change, as it is now.
    pub(crate) fn assessed_set(&self, now: &Value) -> Option<Assessed> {
        if ObjectId::of(self.set.as_ref()?) == ObjectId::of(now) { Some(Assessed::by_journal(now)) } else { None }
    }

    /// What stays behind after it.
    pub(crate) fn leftovers(&self, target: &Target) -> Vec<Note> {
        let mut notes = Vec::new();
        if self.leaves_placeholder {
            let removal = target.kubectl(&["delete"], &self.id(), &[]);
            notes.push(Note::LeavesPlaceholder { claim: name(&self.source).to_owned(), removal });
        }
        if self.copies() {
            let (volume, removal) = (name(&self.old).to_owned(), volume::removal(&self.old, target));
            notes.push(Note::OldData(OldData { claim: self.id(), volume, fate: self.old_volume, removal }));
        }
        notes
    }
}
