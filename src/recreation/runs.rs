//! The runs that one command works on, and the choice of the plan that follows a failure.

use anyhow::{Context, Result, anyhow, ensure};

use crate::backup::{Backup, OpenRun, Store};
use crate::cluster::api::Api;
use crate::execute::{ApplierFailed, Executor, RunApplier, Stopped};
use crate::model::command::ShellCommand;
use crate::model::status::FAILED;
use crate::model::words::first_few;
use crate::plan::journal::{Heading, Journal, Stage};
use crate::plan::recreate::EarlierRun;
use crate::plan::undo::{self, Extent};
use crate::plan::{Phase, Plan, failure, recover};
use crate::report;
use crate::run::Request;

pub(crate) struct Runs {
    pub(crate) store: Store,
    pub(crate) open: Vec<OpenRun>,
    /// The place of the run that this command has begun or continued.
    pub(crate) own: Option<usize>,
}

/// How a plan has ended, if that is no error.
#[derive(Debug, PartialEq)]
pub(crate) enum Ending {
    Done,
    /// A step has failed before the applier ran, and the old objects were put back as far as they could be.
    Undone,
    /// The applier has failed, with this status. What follows is its host's to decide.
    ApplierFailed(u8),
}

/// The command that puts a run's old objects back, with consent to remove the replacements that hold data.
pub(crate) fn restore_command(request: &Request, backup: &Backup) -> ShellCommand {
    request.restore_command(vec![backup.path.display().to_string()], &backup.journal.data_holders())
}

impl Runs {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, open: Vec::new(), own: None }
    }

    pub(super) fn forget_ended(&mut self) {
        self.open.retain(|run| !run.journal.has_ended());
    }

    pub(super) fn earlier(&self) -> Vec<EarlierRun<'_>> {
        self.open
            .iter()
            .map(|run| EarlierRun { place: run.path.display().to_string(), journal: &run.journal })
            .collect()
    }

    pub(crate) fn journals(&self) -> Vec<&Journal> {
        self.open.iter().map(|run| &run.journal).collect()
    }

    /// Carries out a plan whose first journal is the one at this place.
    pub(crate) fn execute(&mut self, api: &Api, first_run: usize, plan: &Plan) -> Result<()> {
        let executor = Executor::new(api, &self.store, &mut self.open, first_run);
        executor.carry_out(&plan.steps).map_err(|stopped| stopped.error)
    }

    /// The plan that an interrupted run needs before a new one can take it over.
    pub(super) fn recovery(&self, api: &Api, request: &Request, at: usize) -> Result<Option<Plan>> {
        recover::plan(api, request, &self.earlier()[at])
    }

    pub(super) fn recover(&mut self, api: &Api, request: &Request, at: usize, plan: &Plan) -> Result<()> {
        let mut result = self.execute(api, at, plan);
        let journal = &self.open[at].journal;
        // A source may have been written to since its last copy.
        if let Err(error) = &result
            && journal.progress.heading == Heading::Forward
            && journal.data_move.standstill.is_some()
        {
            api.say(&format!("going back to the old volumes: {error:#}"));
            result = self.abandon_move(api, request, at);
        }
        let run = &self.open[at];
        if run.journal.has_ended() {
            return result;
        }
        let unfinished = || format!("it has not ended; to go back:  {}", restore_command(request, run));
        result.with_context(unfinished)?;
        let progress = run.journal.progress;
        ensure!(progress.heading == Heading::Forward && progress.stage != Stage::HandingOver, unfinished());
        Ok(())
    }

    /// Carries out a recreation, and leaves the application serving if a step of it fails.
    pub(super) fn carry_out(
        &mut self,
        api: &Api,
        request: &Request,
        plan: &Plan,
        applier: Option<RunApplier>,
    ) -> Result<Ending> {
        let executor =
            Executor::new(api, &self.store, &mut self.open, 0).with_applier(applier.map(|run| run as RunApplier));
        let result = executor.carry_out(&plan.steps);
        self.own = plan.begun_run().filter(|at| *at < self.open.len());
        let Err(Stopped { phase, error }) = result else { return Ok(Ending::Done) };
        match phase {
            Phase::Preparing | Phase::Undoing => Err(error),
            Phase::Copying | Phase::Pausing | Phase::Switching => Err(self.after_failed_move(api, request, error)),
            Phase::FollowingMove => {
                Err(error.context("the data has moved, and the application runs on it; run this again for the rest"))
            }
            Phase::Replacing | Phase::HandingOver => {
                api.tell_error(&error);
                self.undo(api, request, Extent::Run);
                Ok(Ending::Undone)
            }
            Phase::Applying => match error.downcast_ref() {
                Some(ApplierFailed(status)) => Ok(Ending::ApplierFailed(*status)),
                None => {
                    api.tell_error(&error);
                    Ok(Ending::ApplierFailed(FAILED))
                }
            },
            Phase::Finishing => Err(error.context("the replacements stand, but run this again to finish")),
            Phase::AwaitingPods => {
                self.let_stand(api)?;
                let undo = self.own.map(|at| format!(". To undo it:  {}", restore_command(request, &self.open[at])));
                Err(anyhow!("{error:#}. The change is made, and every old volume is kept{}", undo.unwrap_or_default()))
            }
        }
    }

    /// Goes back, unless the application can have written to the new volumes. It gives the error to end with.
    fn after_failed_move(&mut self, api: &Api, request: &Request, error: anyhow::Error) -> anyhow::Error {
        let at = self.own.expect("a move begins with its backup");
        let journal = &self.open[at].journal;
        if journal.has_moved_data() && !journal.data_move.roll.is_under_way() {
            return error.context("the data has moved, but not all its writers run; run this again");
        }
        if failure::is_held_by_finalizer(api, journal) {
            return error.context("the run has not ended, and the writers stay paused until the old claim has gone");
        }
        if let Err(second) = self.abandon_move(api, request, at) {
            return anyhow!("{error:#}; and going back failed too: {second:#}. Run this again");
        }
        let moved = &self.open[at].journal.data_move.claims;
        if moved.is_empty() {
            return anyhow!("{error:#}. The application is on its old volumes, as it was");
        }
        let moved = first_few(moved.iter().map(|claim| claim.id().name));
        anyhow!("{error:#}. These stay on their new volumes, and the same command goes on with the rest: {moved}")
    }

    fn abandon_move(&mut self, api: &Api, request: &Request, at: usize) -> Result<()> {
        let plan = failure::abandon_move(api, request, &self.open[at].journal)?;
        self.execute(api, at, &plan)
    }

    /// Ends the runs with their replacements as they stand, and with every old volume kept.
    pub(crate) fn let_stand(&mut self, api: &Api) -> Result<()> {
        self.keep_volumes();
        let plan = failure::let_stand(&self.journals());
        self.execute(api, 0, &plan).context("the replacements stand, but run this again to finish")
    }

    /// After a failure, no old volume is released or deleted.
    pub(crate) fn keep_volumes(&mut self) {
        for run in &mut self.open {
            run.journal.keep_volumes();
        }
    }

    /// Puts this command's old objects back after a failure, and tells whether all within the extent are.
    pub(crate) fn undo(&mut self, api: &Api, request: &Request, extent: Extent) -> bool {
        let Some(at) = self.own else { return true };
        if self.open[at].journal.has_moved_data() && ![Extent::Missing, Extent::RunWithData].contains(&extent) {
            api.say("The data stays on its new volumes, since the application may have written to them.");
        }
        let undone = self.try_undo(api, request, at, extent).inspect_err(|error| api.tell_error(error));
        let Some(plan) = undone.ok().filter(Plan::is_complete) else {
            let restore = restore_command(request, &self.open[at]);
            api.say(&format!("Not every old object is in place. To go on, run this again. To go back:  {restore}"));
            return false;
        };
        if extent == Extent::Missing {
            return true;
        }
        if undo::leaves_others(&plan) {
            api.say("What this run changed is back. What something else changed was left alone.");
            return false;
        }
        api.say("The old objects are in place.");
        true
    }

    fn try_undo(&mut self, api: &Api, request: &Request, at: usize, extent: Extent) -> Result<Plan> {
        let plan = undo::plan(api, request, &self.open[at].journal, extent)?;
        if !undo::is_idle(&plan) {
            let place = format!("context {}", api.server().context());
            api.say(&format!("\nPutting the old objects back. {}", report::plan::text(&plan, &place)));
        }
        self.execute(api, at, &plan)?;
        Ok(plan)
    }
}
