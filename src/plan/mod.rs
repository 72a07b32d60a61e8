//! Plans every change that holdfast makes to a cluster, as a list of typed steps.
//!
//! A planner reads and dry-runs through [`Facts`], and writes nothing. Each step looks before it acts, so any part of
//! a plan can be followed by the plan that goes on, or by the plan that undoes it.
//!
//! | Planner | Plans |
//! |---|---|
//! | [`recreate::plan`] | The moves, replacements and hand-overs that an outcome calls for |
//! | [`recover::plan`] | The way from a killed run to a state that serves |
//! | [`undo::plan`] | The way back to the old objects, and to the old volumes |
//! | [`failure`] | What follows a failed move or a failed applier |

mod changes;
pub(crate) mod digest;
mod facts;
pub(crate) mod failure;
mod finish;
pub(crate) mod handover;
pub(crate) mod journal;
pub(crate) mod locks;
pub(crate) mod lookups;
pub(crate) mod moving;
pub(crate) mod note;
pub(crate) mod recover;
pub(crate) mod recreate;
mod replace;
pub(crate) mod replacement;
pub(crate) mod review;
pub(crate) mod saved;
mod step;
#[cfg(test)]
mod tests;
pub(crate) mod trace;
mod trial;
pub(crate) mod undo;
pub(crate) mod volume;

use std::collections::BTreeSet;

use crate::model::object::ObjectId;
use note::{Note, Obstacle};

pub(crate) use facts::{Facts, Inspector, MANAGER, patch_of, write_of};
pub(crate) use replace::awaits_hooks;
pub(crate) use step::{Act, FailureScope, Phase, Step, Steps};

/// All that one execution will do.
#[derive(Default)]
pub(crate) struct Plan {
    /// What it means for each object.
    pub(crate) sections: Vec<Section>,
    /// What this user's rights leave out.
    pub(crate) remarks: Vec<Note>,
    pub(crate) steps: Vec<Step>,
    /// The Leases that a run must hold to carry it out.
    pub(crate) leases: BTreeSet<ObjectId>,
}

/// What a plan does with one object, or with one earlier run.
pub(crate) struct Section {
    pub(crate) intent: Intent,
    pub(crate) notes: Vec<Note>,
    /// If there are any, that cannot be done.
    pub(crate) obstacles: Vec<Obstacle>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Intent {
    Replace(ObjectId),
    MoveData(ObjectId),
    Restore(ObjectId),
    /// An undo leaves what something else has put in the old object's place.
    Leave(ObjectId),
    /// An interrupted run was to replace it, and it no longer has to be.
    LeaveAsItWas(ObjectId),
    /// These hold the place of an interrupted run's backup.
    Continue(String),
    Finish(String),
    EndHandover(String),
    ResumeWriters(String),
    /// Helm was killed during this revision, and refuses to go on while this record stands.
    RemovePendingRecord(ObjectId, u32),
}

impl Plan {
    fn of(sections: Vec<Section>, steps: Steps) -> Self {
        Self { sections, steps: steps.into_list(), ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sections.is_empty()
    }

    /// Whether something stands in the way that the operator can clear.
    pub(crate) fn is_refused(&self) -> bool {
        self.obstacles().any(|obstacle| !obstacle.is_for_good())
    }

    /// Whether all that it intends can be done.
    pub(crate) fn is_complete(&self) -> bool {
        self.obstacles().next().is_none()
    }

    /// Whether something stands in the way that only this user meets.
    pub(crate) fn lacks_rights(&self) -> bool {
        self.obstacles().any(Obstacle::is_missing_right)
    }

    fn obstacles(&self) -> impl Iterator<Item = &Obstacle> {
        self.sections.iter().flat_map(|section| &section.obstacles)
    }

    /// Each time at which something does not serve, with the section that causes it.
    pub(crate) fn downtime(&self) -> Vec<(&Section, &Note)> {
        let mut found = Vec::new();
        for section in &self.sections {
            found.extend(section.notes.iter().filter(|note| note.is_downtime()).map(|note| (section, note)));
        }
        found
    }

    /// The place of the run that it begins or continues.
    pub(crate) fn begun_run(&self) -> Option<usize> {
        self.steps.iter().find(|step| matches!(step.act, Act::Begin(_))).map(|step| step.run)
    }

    /// The objects that it replaces, and the claims whose data it moves.
    pub(crate) fn replaced(&self) -> impl Iterator<Item = &ObjectId> {
        self.sections.iter().filter_map(|section| match &section.intent {
            Intent::Replace(id) | Intent::MoveData(id) => Some(id),
            _ => None,
        })
    }
}

impl Section {
    fn new(intent: Intent, notes: Vec<Note>) -> Self {
        Self { intent, notes, obstacles: Vec::new() }
    }

    /// For an object that is only deleted.
    pub(crate) fn left_to_applier(intent: Intent) -> Self {
        Self::new(intent, vec![Note::WaitsForApplier])
    }

    pub(crate) fn object(&self) -> Option<&ObjectId> {
        match &self.intent {
            Intent::Replace(id)
            | Intent::MoveData(id)
            | Intent::Restore(id)
            | Intent::Leave(id)
            | Intent::LeaveAsItWas(id)
            | Intent::RemovePendingRecord(id, _) => Some(id),
            Intent::Continue(_) | Intent::Finish(_) | Intent::EndHandover(_) | Intent::ResumeWriters(_) => None,
        }
    }
}
