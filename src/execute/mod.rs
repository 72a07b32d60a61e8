//! The one loop that changes a cluster. It carries out any plan, step by step: look, act, wait, record.
//!
//! This file picks the function for each step. Each of those looks at the cluster first, so that it can be repeated.

mod bridge;
mod copy;
mod copy_watch;
mod downtime;
pub(crate) mod events;
mod handover;
pub(crate) mod interrupt;
pub(crate) mod lease;
mod managers;
mod pause;
mod progress;
mod remove;
mod replace;
mod replica;
mod restore;
mod resume;
mod roll;
mod staging;
mod standstill;
mod stateful;
mod stop;
mod switch;
mod volume;
mod wait;
mod workload;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::Value;

use crate::backup::{OpenRun, Store};
use crate::cluster::api::Api;
use crate::model::object::uid;
use crate::plan::journal::{Journal, JournalEntry, Progress};
use crate::plan::review::Assessed;
use crate::plan::{Act, FailureScope, Phase, Step};

/// Runs the applier, and gives its status. It gets the names of the unfinished runs that it is part of.
pub(crate) type RunApplier<'a> = &'a dyn Fn(&[String]) -> Result<u8>;

/// Why a plan has not reached its end.
pub(crate) struct Stopped {
    /// That of the first step that failed.
    pub(crate) phase: Phase,
    pub(crate) error: anyhow::Error,
}

/// The error of an applier that has already told why it failed.
#[derive(Debug, thiserror::Error)]
#[error("the applier has ended with status {0}")]
pub(crate) struct ApplierFailed(pub(crate) u8);

pub(crate) struct Executor<'a> {
    api: &'a Api<'a>,
    store: &'a Store,
    runs: &'a mut Vec<OpenRun>,
    /// The place among `runs` of the first journal that the planner was given.
    first_run: usize,
    applier: Option<RunApplier<'a>>,
    /// By the uid that the plan knows, the objects that its own steps have changed since they were assessed.
    changed: HashMap<String, Value>,
    /// Whether any pod behind the bridges is running, once that has been asked.
    pods_run: Option<bool>,
    /// How long the last copies of this turn should take.
    expected_copy: Duration,
}

impl<'a> Executor<'a> {
    pub(crate) fn new(api: &'a Api<'a>, store: &'a Store, runs: &'a mut Vec<OpenRun>, first_run: usize) -> Self {
        Self {
            api,
            store,
            runs,
            first_run,
            applier: None,
            changed: HashMap::new(),
            pods_run: None,
            expected_copy: Duration::ZERO,
        }
    }

    pub(crate) fn with_applier(self, applier: Option<RunApplier<'a>>) -> Self {
        Self { applier, ..self }
    }

    /// A failed step stops those of its scope, and every later step of the plan as a whole.
    pub(crate) fn carry_out(mut self, steps: &[Step]) -> Result<(), Stopped> {
        let mut failed_scopes = BTreeSet::new();
        let mut stopped: Option<Stopped> = None;
        for step in steps {
            if stopped.is_some() && (step.scope == FailureScope::Plan || failed_scopes.contains(&FailureScope::Plan)) {
                break;
            }
            if failed_scopes.contains(&step.scope) {
                continue;
            }
            self.api.phase.set(step.phase);
            log::debug!("step {}: {:?}", step.act.name(), step.object.as_ref().map(ToString::to_string));
            let Err(error) = self.api.heed_signals().and_then(|()| self.act(step)) else { continue };
            failed_scopes.insert(step.scope);
            stopped = Some(match stopped {
                None => Stopped { phase: step.phase, error },
                Some(first) => Stopped { error: anyhow!("{:#}; {error:#}", first.error), ..first },
            });
        }
        self.api.downtime.set(None);
        stopped.map_or(Ok(()), Err)
    }

    fn act(&mut self, step: &Step) -> Result<()> {
        let api = self.api;
        match &step.act {
            Act::Begin(journal) => self.begin(step, journal),
            Act::FollowMove(replacements) => {
                let followed = replace::follow_move(api, replacements, &mut self.changed)?;
                let run = self.run(step);
                run.journal.take_in(followed);
                run.save(api)
            }
            Act::PrepareUndo(replacements) => {
                self.run(step).journal.take_in((**replacements).clone());
                Ok(())
            }
            Act::Save(progress) => save(api, self.run(step), *progress),
            Act::Record(progress) => {
                let run = self.run(step);
                run.journal.enter(*progress);
                run.record(api);
                Ok(())
            }
            Act::Close(progress) => self.run(step).close(api, *progress),

            Act::DryRunDelete(assessed) => remove::dry_run_delete(api, &self.up_to_date(assessed)),
            Act::MarkKept(kept) => volume::mark_kept(api, self.run(step), kept),
            Act::Delete(entry, assessed) => {
                let assessed = self.up_to_date(assessed);
                replace::delete_old(api, self.entry(step, *entry), &assessed)
            }
            Act::Displace(assessed) => remove::delete(api, &self.up_to_date(assessed)),
            Act::AwaitGone { object, clears_finalizers } => {
                remove::await_gone(api, self.changed.get(uid(object)).unwrap_or(object), *clears_finalizers)
            }
            Act::AwaitUnused(entry) => volume::await_unused(api, &self.entry(step, *entry).old),
            Act::StopOrphans { next, all } => stateful::stop_orphans(api, next, *all),
            Act::StopSurplusPods(entry) => stateful::stop_surplus_pods(api, &self.entry(step, *entry).old),
            Act::ReserveVolume { volume, claim } => volume::reserve_unless_claimed(api, volume, claim),
            Act::Create { entry, is_fresh } => replace::create(api, self.entry(step, *entry), *is_fresh),
            Act::LeaveToApplier { entry, is_fresh } => {
                replace::leave_to_applier(api, self.entry(step, *entry), *is_fresh)
            }
            Act::Restore(entry) => restore::put_back(api, self.entry(step, *entry)),
            Act::CompleteRestore(entry) => restore::complete(api, self.entry(step, *entry)),

            Act::LabelPods(at) => bridge::label_pods(api, &self.journal(step).handover.bridges[*at]),
            Act::OpenBridge(at) => bridge::open(api, &self.journal(step).handover.bridges[*at]),
            Act::AwaitWatchers => {
                let journal = &self.runs[self.first_run + step.run].journal;
                bridge::await_watchers(api, &journal.handover, &mut self.pods_run)
            }
            Act::Freeze(at) => handover::freeze(api, self.run(step), *at),
            Act::Orphan(at) => handover::orphan(api, self.run(step), *at),
            Act::Relabel(at) => handover::relabel(api, &self.journal(step).handover, *at),
            Act::Adopt(at) => handover::adopt(api, self.journal(step), *at),
            Act::KeepRevisions(at) => handover::keep_revisions(api, &self.journal(step).handover.workloads[*at]),
            Act::CloseBridge(at) => {
                let closed = bridge::close(api, &self.journal(step).handover.bridges[*at])?;
                self.changed.extend(closed.map(|object| (uid(&object).to_owned(), object)));
                Ok(())
            }
            Act::UnlabelPods(at) => bridge::unlabel_pods(api, &self.journal(step).handover.bridges[*at]),
            Act::Release(at) => handover::release(api, &self.journal(step).handover.workloads[*at]),

            Act::DiscardCopy(claim) => staging::discard(api, claim),
            Act::KeepCopy(claim) => staging::keep(api, claim),
            Act::StartCopy(at, task) => copy::start(api, &self.journal(step).data_move.claims[*at], *task),
            Act::AwaitFirstCopies(limit) => {
                let data_move = &mut self.journal(step).data_move;
                let expected = copy::await_first(api, data_move)?;
                downtime::foresee(api, data_move, expected, *limit)?;
                self.expected_copy = expected.unwrap_or(*limit);
                Ok(())
            }
            Act::LimitDowntime(limit) => {
                api.downtime.set(Some((api.server().now(), *limit)));
                Ok(())
            }
            Act::PauseWriters => pause::all(api, self.run(step)),
            Act::BeginStandstill => standstill::begin(api, &mut self.journal(step).data_move),
            Act::AwaitLastCopies => {
                let expected = self.expected_copy;
                copy::await_last(api, &mut self.journal(step).data_move, expected)
            }
            Act::StopCopy(at) => copy::stop(api, &self.journal(step).data_move.claims[*at]),
            Act::RemoveCopyJob(at) => copy::remove_verified(api, &self.journal(step).data_move.claims[*at]),
            Act::MarkVolumes(at) => switch::mark_volumes(api, self.run(step), *at),
            Act::ReserveNewVolume(at) => switch::reserve_new_volume(api, &self.journal(step).data_move.claims[*at]),
            Act::ReturnToStaging(at) => staging::give_volume_back(api, &self.journal(step).data_move.claims[*at]),
            Act::ReserveOldVolume(at) => switch::reserve_old_volume(api, &self.journal(step).data_move.claims[*at]),
            Act::ConfirmStandstill => standstill::confirm(api, self.journal(step)),
            Act::DeleteClaims(at) => switch::delete_claims(api, self.journal(step), *at),
            Act::EndStandstill => standstill::end(api, self.run(step)),
            Act::BindNewVolume { claim, clears_finalizers } => {
                switch::bind_new(api, &self.journal(step).data_move.claims[*claim], *clears_finalizers)
            }
            Act::EnsureClaim(at) => switch::ensure_claim(api, &self.journal(step).data_move.claims[*at]),
            Act::LeavePlaceholder(at) => switch::leave_placeholder(api, self.journal(step), *at),
            Act::BindOldVolume { claim, clears_finalizers } => {
                switch::bind_old(api, &self.journal(step).data_move.claims[*claim], *clears_finalizers)
            }
            Act::ResumeWriters { is_switched } => resume::all(api, self.journal(step), *is_switched),
            Act::ForgetMove => {
                switch::forget_move(api, self.journal(step));
                Ok(())
            }

            Act::AwaitEvictable => replica::await_evictable(api, &self.journal(step).data_move),
            Act::ChangeClaimTemplates(set) => roll::change_claim_templates(api, self.run(step), *set),
            Act::RestoreClaimTemplates(set) => roll::restore_claim_templates(api, self.run(step), *set),
            Act::CompleteSet(set) => roll::complete(api, &mut self.journal(step).data_move, *set),
            Act::HoldReplica => replica::hold(api, &self.journal(step).data_move),
            Act::ReleaseReplica { has_moved } => replica::release(api, &self.journal(step).data_move, *has_moved),
            Act::AwaitReplicas(set) => replica::await_all(api, &self.journal(step).data_move.roll.sets[*set].set),
            Act::BeginNextTurn => roll::begin_next_turn(api, self.run(step)),
            Act::ReleaseSet { set, shape, has_moved } => roll::release(api, self.run(step), *set, *shape, *has_moved),
            Act::EndRoll { keeps_turn, next } => roll::end(api, self.run(step), *keeps_turn, *next),

            Act::HandToApplier(revision) => {
                let run = self.run(step);
                run.share_lock()?;
                run.journal.upgrade = Some(revision.clone());
                run.record(api);
                Ok(())
            }
            Act::Apply => self.apply(),
            Act::NoteSuccessors(successors) => {
                for (entry, successor) in successors {
                    self.entry(step, *entry).successor = Some(successor.clone());
                }
                Ok(())
            }
            Act::RemovePendingRecord(id) => remove::delete_pending_record(api, id),
            Act::StopUser(user) => workload::stop_user(api, user, &self.run(step).name()),
            Act::StartUser { workload, scales } => workload::start_user(api, workload, *scales),

            Act::Grow { claim, size } => stateful::grow(api, claim, size),
            Act::RestartForVolumes(entry) => stateful::restart_for_volumes(api, self.entry(step, *entry)),
            Act::RestartForService { entry, earlier_service } => {
                stateful::restart_for_service(api, self.entry(step, *entry), earlier_service)
            }
            Act::CarryReplicas(entry) => workload::carry_replicas(api, self.entry(step, *entry)),
            Act::AwaitEarlierVolume(entry) => replace::await_earlier_volume(api, self.entry(step, *entry)),
            Act::ConfirmSuccessor(entry) => replace::confirm_successor(api, self.entry(step, *entry)),
            Act::AwaitReady(readiness) => workload::await_ready(api, readiness),
            Act::DisposeOfVolume { entry, fate } => replace::dispose_of_volume(api, self.entry(step, *entry), *fate),
            Act::DisposeOfMovedVolume { claim, fate } => {
                switch::dispose_of_old_volume(api, &self.journal(step).data_move.claims[*claim], *fate)
            }
        }
    }

    fn run(&mut self, step: &Step) -> &mut OpenRun {
        &mut self.runs[self.first_run + step.run]
    }

    fn journal(&mut self, step: &Step) -> &mut Journal {
        &mut self.run(step).journal
    }

    fn entry(&mut self, step: &Step, at: usize) -> &mut JournalEntry {
        &mut self.journal(step).entries[at]
    }

    fn up_to_date(&self, assessed: &Assessed) -> Assessed {
        match self.changed.get(uid(assessed.object())) {
            Some(changed) => assessed.after_own_change(changed),
            None => assessed.clone(),
        }
    }

    fn begin(&mut self, step: &Step, journal: &Journal) -> Result<()> {
        let api = self.api;
        if let Some(continued) = self.runs.get_mut(self.first_run + step.run) {
            continued.journal = journal.clone();
            continued.save(api)?;
        } else {
            self.runs.push(OpenRun::begin(api, self.store, journal.clone())?);
        }
        api.say(&format!("saved the backup {}", self.run(step).path.display()));
        Ok(())
    }

    fn apply(&self) -> Result<()> {
        let applier = self.applier.expect("only a plan for an applier has this step");
        let unfinished = self.runs.iter().filter(|run| !run.journal.has_ended());
        match applier(&Vec::from_iter(unfinished.map(|run| run.name())))? {
            0 => Ok(()),
            status => Err(ApplierFailed(status).into()),
        }
    }
}

/// Moves on only if that can be saved.
fn save(api: &Api, run: &mut OpenRun, progress: Progress) -> Result<()> {
    let before = run.journal.progress;
    run.journal.enter(progress);
    run.save(api).inspect_err(|_| run.journal.progress = before)
}
