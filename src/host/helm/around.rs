//! Runs Helm as a step of a plan, and leaves the release serving if it fails.

use std::ops::ControlFlow;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use serde_json::Value;

use super::command_line::CommandLine;
use super::history::{PastRevision, helm, history};
use crate::cluster::api::Api;
use crate::console;
use crate::execute::{RunApplier, interrupt};
use crate::live::Release;
use crate::manifest::Manifest;
use crate::model::helm::Revision;
use crate::model::object::{ObjectId, name};
use crate::model::outcome::Outcome;
use crate::model::status::FAILED;
use crate::plan::Plan;
use crate::plan::failure::{self, Applied};
use crate::plan::moving::DataMove;
use crate::plan::recreate::Revisions;
use crate::plan::undo::Extent;
use crate::policy::Applier;
use crate::recreation::Recreation;
use crate::recreation::runs::{Ending, Runs};
use crate::session::Session;

/// With these, a failing Helm rolls back onto the replacements, which the server refuses.
pub(super) const ROLLS_BACK: [&str; 2] = ["atomic", "rollback-on-failure"];
/// With this, a failing Helm deletes the replacements with a cascade, claims and all.
pub(super) const CLEANS_UP: &str = "cleanup-on-fail";

const PASSED_TO_ROLLBACK: [&str; 7] =
    ["no-hooks", "force", "force-replace", "force-conflicts", "server-side", "wait-for-jobs", "timeout"];

/// The Helm command that a plan runs.
pub(super) struct Helm<'a> {
    pub(super) line: &'a CommandLine,
    pub(super) release: &'a str,
}

#[derive(Default)]
pub(super) struct HelmEnded {
    pub(super) status: u8,
    /// The revision to go back to, where that crosses what an earlier run has replaced.
    pub(super) owes_rollback: Option<u32>,
    /// What has taken over the data of a renamed claim or StatefulSet. Consent for the move holds for its way back.
    pub(super) new_holders: Vec<ObjectId>,
}

/// Helm 4 refuses these only as it updates objects, which its dry run does not reach.
pub(super) fn refused_flags(session: &Session) -> Option<&'static str> {
    let run = session.request();
    if run.applier.method != Some(Applier::Helm4) {
        return None;
    }
    let was_server_side = match session.live.releases.get(run.target.release.as_ref()?) {
        Some(Release::Recorded { server_side, .. }) => Some(*server_side),
        Some(Release::Absent) => Some(true),
        Some(Release::Unknown(_)) | None => None,
    };
    match run.applier.server_side.or(was_server_side)? {
        true if run.applier.sends_whole_objects => {
            Some("Helm refuses --force and --force-replace where it applies server-side. Nothing was changed.")
        }
        false if run.applier.forces_conflicts => {
            Some("Helm refuses --force-conflicts where it applies client-side. Nothing was changed.")
        }
        true | false => None,
    }
}

/// For `helm rollback`, which a signal would kill and leave pending. Its own process group gets none of ours.
pub(super) fn run_to_its_end(mut command: Command) -> Result<ExitStatus> {
    #[cfg(unix)]
    if interrupt::is_caught() {
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
    }
    command.status().context("cannot run helm")
}

impl Helm<'_> {
    /// The release's deployed revision, and the one that this command will make.
    pub(super) fn revisions(&self, session: &Session) -> Result<Revisions> {
        let past = history(self.release, session)?;
        let numbered =
            |revision| Revision { release: self.release.to_owned(), namespace: session.namespace(), revision };
        Ok(Revisions {
            deployed: past.iter().rfind(|past| past.status == "deployed").map(|past| numbered(past.revision)),
            next: numbered(past.last().map_or(1, |last| last.revision + 1)),
        })
    }

    /// Carries out a plan that was made with [`Helm::revisions`], and follows Helm's failure.
    pub(super) fn carry_out(
        &self,
        recreation: &mut Recreation,
        plan: &Plan,
        run_helm: RunApplier,
    ) -> Result<HelmEnded> {
        let revisions = recreation.chart.revisions.clone().context("a recreation needs the release's name")?;
        if revisions.deployed.is_some() && self.is_atomic() {
            console::say("If Helm fails, holdfast puts the old objects back, and only then has Helm roll back.");
        }
        if self.line.switch(CLEANS_UP) == Some(true) {
            console::say("--cleanup-on-fail is left out: it would delete the replacements with all that they own.");
        }
        let ending = match recreation.carry_out(plan, Some(run_helm))? {
            ControlFlow::Continue(ending) => ending,
            ControlFlow::Break(status) => return Ok(HelmEnded { status, ..HelmEnded::default() }),
        };
        let manifests = recreation.manifests();
        let (session, api, runs) = recreation.parts()?;
        let mut aftermath = Aftermath { helm: self, session, api: &api, runs, manifests };
        let mut ended = HelmEnded::default();
        if let Ending::ApplierFailed(status) = ending {
            let owes_rollback = aftermath.follow_failure(&revisions);
            let moves = aftermath.runs.open.iter().map(|run| &run.journal.data_move);
            let new_holders = moves.flat_map(DataMove::successors).map(ObjectId::of).collect();
            ended = HelmEnded { status, owes_rollback, new_holders };
        } else if let Some(to) = aftermath.runs.open.iter().find_map(|run| run.journal.rollback.as_ref()) {
            let command = aftermath.way_back(to);
            console::say(&format!("`helm rollback` alone will not cross this revision. To go back:\n  {command}"));
        }
        drop(api);
        recreation.tell_old_volumes();
        Ok(ended)
    }

    /// Has a Job replace the objects, and then runs Helm. What the Job has replaced serves, whatever Helm does.
    pub(super) fn carry_out_after_job(
        &self,
        recreation: &Recreation,
        outcome: &Outcome,
        image: &str,
        run_helm: RunApplier,
    ) -> Result<HelmEnded> {
        let revisions = recreation.chart.revisions.as_ref().context("a recreation needs the release's name")?;
        let job = match recreation.hand_to_job(outcome, image)? {
            ControlFlow::Continue(job) => job,
            ControlFlow::Break(status) => return Ok(HelmEnded { status, ..HelmEnded::default() }),
        };
        let status = run_helm(&[]).inspect_err(console::tell_error).unwrap_or(FAILED);
        let (holders, moves_data) = (job.data_holders(), job.moves_data());
        job.finish(status == 0).unwrap_or_else(|error| console::tell_error(&error));
        let mut ended = HelmEnded { status, ..HelmEnded::default() };
        let Some(to) = &revisions.deployed else { return Ok(ended) };
        if status != 0 && self.is_atomic() {
            ended.owes_rollback = Some(to.revision);
            ended.new_holders = holders;
        } else {
            let command = recreation.session().request().way_back(to, &holders, moves_data);
            console::say(&format!(
                "`helm rollback` alone will not cross what the Job has done. To go back:\n  {command}"
            ));
        }
        Ok(ended)
    }

    /// The flags of the rollback that Helm's own `--atomic` makes (`failRelease`), which prunes no history.
    pub(super) fn rollback_flags(&self, waits: bool) -> Vec<String> {
        let given = PASSED_TO_ROLLBACK.into_iter().filter_map(|name| self.line.last(name));
        let spelt = given.map(|flag| format!("--{}={}", flag.name, flag.value.as_deref().unwrap_or("true")));
        let mut flags = Vec::from_iter(spelt);
        flags.push("--history-max=0".to_owned());
        // Whoever has sent a signal may not wait for long.
        if waits && !interrupt::is_raised() {
            let is_legacy = self.line.values("wait").pop().is_some_and(|strategy| strategy == "legacy");
            flags.push(if is_legacy { "--wait=legacy" } else { "--wait" }.to_owned());
        }
        flags
    }

    pub(super) fn is_atomic(&self) -> bool {
        ROLLS_BACK.iter().any(|name| self.line.switch(name) == Some(true))
    }
}

/// How far a Helm that failed had got.
#[derive(Clone, Copy, PartialEq)]
enum Reached {
    NoRevision,
    /// It made a revision, and failed in a hook before it wrote any of the release's objects.
    PreHook,
    /// It made a revision, and has not created what the plan left to it.
    Revision,
    Objects,
}

/// What is left of a plan once Helm has ended.
struct Aftermath<'a> {
    helm: &'a Helm<'a>,
    session: &'a Session,
    api: &'a Api<'a>,
    runs: &'a mut Runs,
    manifests: &'a [Manifest],
}

impl Aftermath<'_> {
    /// Leaves the release as Helm would have: untouched if it wrote no object, else as it stands, or rolled back.
    /// Gives [`HelmEnded::owes_rollback`].
    fn follow_failure(&mut self, revisions: &Revisions) -> Option<u32> {
        if interrupt::is_raised() {
            console::say("The run was interrupted. holdfast first leaves the release in a state that serves.");
        }
        let reached = self.how_far(&revisions.next);
        if self.lacks_successors() {
            console::say("Helm has not started the successors of the stopped workloads, so those start again.");
            self.undo(Extent::RunWithData);
        }
        let has_moved = self.has_moved_data();
        if has_moved {
            self.runs.keep_volumes();
            let plan = failure::ensure_claims(&self.runs.journals());
            self.try_plan(0, &plan);
        }
        let is_earlier = |at: &usize| Some(*at) != self.runs.own && !self.runs.open[*at].journal.has_ended();
        // No undo of this run's objects would reach the deployed revision then.
        let crosses_more = has_moved || (0..self.runs.open.len()).any(|at| is_earlier(&at));
        let rolls_back = self.helm.is_atomic() && reached != Reached::NoRevision;
        let is_back = match &revisions.deployed {
            Some(to) if rolls_back && crosses_more => {
                self.undo(if reached == Reached::Objects { Extent::Missing } else { Extent::Run });
                return Some(to.revision);
            }
            Some(to) if rolls_back => self.roll_back(to, reached == Reached::Objects),
            _ if reached == Reached::Objects => {
                if self.undo(Extent::Missing) {
                    self.runs.let_stand(self.api).unwrap_or_else(|error| console::tell_error(&error));
                }
                console::say("The replacements stand, as Helm left them.");
                false
            }
            _ => self.undo(Extent::Run) && !crosses_more && reached != Reached::Revision,
        };
        if !is_back
            && (crosses_more || reached != Reached::NoRevision)
            && let Some(to) = &revisions.deployed
        {
            console::say(&format!("To take the release back:  {}", self.way_back(to)));
        }
        None
    }

    fn lacks_successors(&self) -> bool {
        let Some(at) = self.runs.own else { return false };
        failure::lacks_successors(self.api, &self.runs.open[at].journal)
            .inspect_err(console::tell_error)
            .unwrap_or(false)
    }

    /// Where that is not known, it is safer to delete nothing.
    fn how_far(&mut self, next: &Revision) -> Reached {
        match history(self.helm.release, self.session).map(|mut past| past.pop()) {
            Ok(Some(last)) if last.revision >= next.revision && PastRevision::failed_in_pre_hook(&last) => {
                return Reached::PreHook;
            }
            Ok(Some(last)) if last.revision >= next.revision => {}
            Ok(Some(_) | None) => return Reached::NoRevision,
            Err(error) => console::tell_error(&error),
        }
        let Some(at) = self.runs.own else { return Reached::Objects };
        match failure::note_successors(self.api, &self.runs.open[at].journal) {
            Ok((applied, plan)) => {
                self.try_plan(at, &plan);
                if applied == Applied::Nothing { Reached::Revision } else { Reached::Objects }
            }
            Err(error) => {
                console::tell_error(&error);
                Reached::Objects
            }
        }
    }

    /// Puts the old objects back, and then has Helm take back the rest. Tells whether both went through.
    fn roll_back(&mut self, to: &Revision, is_applied: bool) -> bool {
        let stopped = if is_applied { self.stop_users() } else { Vec::new() };
        // Where the manifests state a count, the rollback sets it.
        let manifests = self.manifests;
        let has_count = |workload: &Value| {
            manifests.iter().any(|Manifest { value, .. }| {
                value["kind"] == workload["kind"]
                    && name(value) == name(workload)
                    && !value["spec"]["replicas"].is_null()
            })
        };
        let mut command = helm(self.session.request().rollback_command(to).arguments());
        // Any other workload stays stopped until the rollback has ended.
        command.args(self.helm.rollback_flags(stopped.iter().all(has_count)));
        let rolled_back = self.undo(if is_applied { Extent::RunBeforeRollback } else { Extent::Run })
            && run_to_its_end(command).inspect_err(console::tell_error).is_ok_and(|ended| ended.success());
        self.try_plan(0, &failure::start_users(&stopped, |workload| !rolled_back || !has_count(workload)));
        rolled_back
    }

    /// Stops the workloads that keep the run's new claims from going, and gives them as they were.
    fn stop_users(&mut self) -> Vec<Value> {
        let Some(at) = self.runs.own else { return Vec::new() };
        let journal = &self.runs.open[at].journal;
        let found = failure::users_of_new_claims(self.api, self.session.request(), journal);
        let users = found.inspect_err(console::tell_error).unwrap_or_default();
        self.try_plan(at, &failure::stop_users(journal, &users));
        users
    }

    fn undo(&mut self, extent: Extent) -> bool {
        self.runs.undo(self.api, self.session.request(), extent)
    }

    /// Its failure is told, and stops nothing else.
    fn try_plan(&mut self, first_run: usize, plan: &Plan) {
        self.runs.execute(self.api, first_run, plan).unwrap_or_else(|error| console::tell_error(&error));
    }

    fn has_moved_data(&self) -> bool {
        self.runs.open.iter().any(|run| run.journal.has_moved_data())
    }

    /// The command that crosses the recreation backwards.
    fn way_back(&self, to: &Revision) -> String {
        let consents = Vec::from_iter(self.runs.open.iter().flat_map(|run| run.journal.data_holders()));
        self.session.request().way_back(to, &consents, self.has_moved_data()).to_string()
    }
}
