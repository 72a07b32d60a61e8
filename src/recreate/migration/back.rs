//! A restore's way from the new volumes to the old ones.

use anyhow::Result;
use serde_json::Value;

use super::{Migration, Stage, Transfer, obstacle_of_finalizers, run, sharing};
use crate::kinds::claim;
use crate::kinds::deletion::Deleter;
use crate::model::object::{ObjectId, name, uid};
use crate::policy::consent_flag;
use crate::recreate::api::Api;
use crate::recreate::plan::describe;
use crate::recreate::store::Journal;
use crate::recreate::verify::{Replace, Review, verify};
use crate::recreate::{saved, volume};

/// The plan for that.
#[derive(Default)]
pub(in crate::recreate) struct Return {
    reviews: Vec<(ObjectId, Review)>,
}

impl Return {
    /// `consent` tells whether the operator has named a claim or a StatefulSet.
    pub(in crate::recreate) fn new(api: &Api, migration: &Migration, consent: &dyn Fn(&Value) -> bool) -> Result<Self> {
        let mut reviews = Vec::new();
        for transfer in &migration.transfers {
            let (mut review, old) = (Review::default(), name(&transfer.old));
            let moved = transfer.moved_claim(api)?;
            let is_strangers =
                |now: &Value| moved.as_ref().is_none_or(|own| uid(own) != uid(now)) && claim::volume_name(now) != old;
            if !volume::can_come_back(api, &transfer.old, &transfer.source)? {
                review.obstacles.push(format!("Its volume {old} is deleted, or belongs to another claim."));
            } else if api.get_by_name(&transfer.source)?.is_some_and(|now| is_strangers(&now)) {
                review.obstacles.push("It has another volume by now than the one that its data moved to.".to_owned());
            } else if let Some(moved) = moved {
                let obstacle = if migration.goes_back { None } else { transfer.obstacle_to_return(api, &moved)? };
                let replace =
                    Replace { moves_data: true, ..Replace::new(moved, saved::creation(&transfer.source), true) };
                review = verify(api, &[replace], Deleter::Restore, &[])?.remove(0);
                review.obstacles.extend(obstacle);
                if !migration.goes_back && !consent(transfer.successor()) {
                    let flag = consent_flag(&ObjectId::of(transfer.successor()));
                    review.obstacles.push(format!("{} To go ahead: {flag}", review.notes.join(" ")));
                }
                review.notes.push(format!("Downtime: what uses it is paused, and then goes on with volume {old}."));
            } else {
                review.notes.push(format!("Its writers go on with volume {old}. What was copied is not used."));
            }
            reviews.push((transfer.id(), review));
        }
        Ok(Self { reviews })
    }

    pub(in crate::recreate) fn is_refused(&self) -> bool {
        self.reviews.iter().any(|(_, review)| !review.obstacles.is_empty())
    }

    pub(in crate::recreate) fn describe(&self) -> impl Iterator<Item = String> {
        self.reviews.iter().flat_map(|(id, review)| describe("restore", id, review))
    }

    /// Turns the journal's migration round, so that a rerun needs no new consent. The caller saves it.
    pub(in crate::recreate) fn begin(&self, api: &Api, journal: &mut Journal) -> Result<()> {
        if self.reviews.is_empty() || journal.backup.migration.goes_back {
            return Ok(());
        }
        if journal.backup.migration.stage == Stage::Resuming {
            run::recover(api, journal)?;
        }
        let migration = &mut journal.backup.migration;
        match migration.stage {
            Stage::Ended => (migration.goes_back, migration.stage) = (true, Stage::Copying),
            Stage::Switching => migration.goes_back = migration.is_committed(api)?,
            Stage::Copying | Stage::Pausing | Stage::Resuming => {}
        }
        Ok(())
    }

    pub(in crate::recreate) fn carry_out(&self, api: &Api, journal: &mut Journal) -> Result<()> {
        if self.reviews.is_empty() { Ok(()) } else { run::go_back(api, journal) }
    }
}

impl Transfer {
    /// Why the writers of the moved claim cannot go on with the old volume.
    fn obstacle_to_return(&self, api: &Api, moved: &Value) -> Result<Option<String>> {
        if !self.clears_finalizers
            && let Some(why) = obstacle_of_finalizers(moved)
        {
            return Ok(Some(why));
        }
        // The old manifests bring back the workloads that they have, and one may be waiting for its claim already.
        let waiting = sharing::running_on(api, &self.source)?;
        let running = sharing::running_on(api, moved)?;
        let is_awaited = waiting.iter().any(|workload| running.iter().all(|writer| uid(writer) != uid(workload)));
        for writer in &running {
            if is_awaited || self.known.as_ref().is_some_and(|known| !known.has(writer)) {
                let clash = format!("{} would run on the old volume beside an earlier workload.", ObjectId::of(writer));
                return Ok(Some(format!("{clash} {}", sharing::stop_first(writer, &api.kubectl_flags))));
            }
        }
        Ok(None)
    }
}
