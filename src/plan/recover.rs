//! Plans the way from wherever a killed run has stopped to a state that serves. The rest is planned anew after that.

use anyhow::Result;

use super::journal::{Heading, Progress, Stage};
use super::moving::back::Cause;
use super::recreate::EarlierRun;
use super::undo::{self, Extent};
use super::{Act, Facts, Intent, Phase, Plan, Section, Steps, handover, moving};
use crate::model::helm::{Revision, record_name};
use crate::model::object::ObjectId;
use crate::run::Request;

/// None if the run has stopped where a new plan can take it over.
pub(crate) fn plan(facts: &Facts, run: &Request, earlier: &EarlierRun) -> Result<Option<Plan>> {
    let EarlierRun { place, journal } = earlier;
    let Progress { heading, stage } = journal.progress;
    let section = Section::new(Intent::ResumeWriters(place.clone()), Vec::new());
    let mut steps = Steps::new(Phase::Switching);
    let data_move = &journal.data_move;
    if data_move.roll.is_under_way() {
        moving::back::stop_roll(&mut steps, facts, journal, Cause::Interruption, run)?;
        return Ok(Some(Plan::of(vec![section], steps)));
    }
    if heading != Heading::Forward {
        // What that restore was cleared to remove needs no consent again.
        return undo::plan(facts, run, journal, Extent::Interrupted).map(Some);
    }
    match stage {
        Stage::Replacing | Stage::Replaced | Stage::Ended => return Ok(None),
        Stage::HandingOver => {
            let found = handover::steps::Found::read(facts, &journal.handover)?;
            handover::steps::all(&mut steps, &journal.handover, &found);
            steps.add(Act::Record(heading.at(Stage::Replacing)));
            return Ok(Some(Plan::of(vec![Section::new(Intent::EndHandover(place.clone()), Vec::new())], steps)));
        }
        Stage::Resuming => {
            moving::steps::resume(&mut steps, data_move, heading);
            steps.add(Act::Record(heading.at(Stage::Replacing)));
        }
        Stage::Switching if data_move.is_committed(facts)? => {
            moving::steps::switch(&mut steps, data_move, heading, run);
            steps.add(Act::Record(heading.at(Stage::Replacing)));
        }
        // A later copy starts from what the staging claims hold.
        Stage::Copying | Stage::Pausing | Stage::Switching => moving::steps::suspend(&mut steps, journal, heading),
    }
    Ok(Some(Plan::of(vec![section], steps)))
}

/// Frees a release that the Helm of a killed run has left pending. `kind` is that of Helm's records.
pub(crate) fn remove_pending_record(pending: &Revision, kind: &str) -> Plan {
    let id = ObjectId::new("", kind, Some(&pending.namespace), &record_name(&pending.release, pending.revision));
    let mut steps = Steps::new(Phase::Undoing);
    steps.add_for_name(id.clone(), Act::RemovePendingRecord(id.clone()));
    Plan::of(vec![Section::new(Intent::RemovePendingRecord(id, pending.revision), Vec::new())], steps)
}
