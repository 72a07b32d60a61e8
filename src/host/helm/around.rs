//! What a recreation does before and after the Helm command that it makes room for.

use std::ops::ControlFlow;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use serde_json::Value;

use super::command_line::CommandLine;
use super::history::{Past, helm, history};
use crate::console;
use crate::live::Release;
use crate::model::object::{ObjectId, name};
use crate::model::status::FAILED;
use crate::policy::Applier;
use crate::recreate::{self, Extent, Plan, Progress, Revision, Started, interrupt};
use crate::recreation::Recreation;
use crate::recreation::deleting::{has_consent, tell};
use crate::session::Session;

/// With these, a failing Helm rolls back onto the replacements, which the server refuses.
pub(super) const ROLLS_BACK: [&str; 2] = ["atomic", "rollback-on-failure"];
/// With this, a failing Helm deletes the replacements with a cascade, claims and all.
pub(super) const CLEANS_UP: &str = "cleanup-on-fail";

const PASSED_TO_ROLLBACK: [&str; 7] =
    ["no-hooks", "force", "force-replace", "force-conflicts", "server-side", "wait-for-jobs", "timeout"];

/// The Helm command that a recreation comes before.
pub(super) struct Helm<'a> {
    pub(super) line: &'a CommandLine,
    pub(super) release: &'a str,
}

pub(super) struct Ended {
    pub(super) status: u8,
    /// The revision to go back to, where that crosses what an earlier run has replaced.
    pub(super) owes_rollback: Option<u32>,
}

/// Helm 4 refuses these only as it updates objects, which its dry run does not reach.
pub(super) fn refused_flags(session: &Session) -> Option<&'static str> {
    let (run, live) = (session.request(), &session.live);
    let was_server_side = match live.releases.get(run.target.release.as_ref()?) {
        Some(Release::Recorded { server_side, .. }) => Some(*server_side),
        Some(Release::Absent) => Some(true),
        Some(Release::Unknown(_)) | None => None,
    };
    match run.applier.server_side.or(was_server_side).filter(|_| run.applier.method == Some(Applier::Helm4))? {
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
    /// Replaces, runs Helm, and then finishes or follows its failure. `helm` gets the names of the runs that it ends.
    pub(super) fn around(
        &self,
        recreation: &mut Recreation,
        plan: Plan,
        helm: impl FnOnce(&[String]) -> Result<u8>,
    ) -> Result<Ended> {
        let (before, namespace) = (history(self.release, recreation.session())?, recreation.session().namespace());
        let numbered = |revision| Revision { release: self.release.to_owned(), namespace: namespace.clone(), revision };
        let deployed = before.iter().rfind(|past| past.status == "deployed").map(|past| numbered(past.revision));
        let next = numbered(before.last().map_or(1, |last| last.revision + 1));
        if deployed.is_some() && self.is_atomic() {
            tell("If Helm fails, holdfast puts the old objects back, and only then has Helm roll back.", 0);
        }
        if self.line.switch(CLEANS_UP) == Some(true) {
            tell("--cleanup-on-fail is left out: it would delete the replacements with all that they own.", 0);
        }
        let mut started = match recreation.replace(plan, deployed.clone(), Some(next.clone()))? {
            ControlFlow::Continue(started) => started,
            ControlFlow::Break(status) => return Ok(Ended { status, owes_rollback: None }),
        };
        let (api, session) = (recreation.api(), recreation.session());
        let prepared = started.journal.iter_mut().chain(&mut started.unfinished).try_for_each(|journal| {
            journal.hand_to_helm(&api, next.clone())?;
            recreate::refit(&api, &journal.backup)
        });
        let names = started.names();
        let status = prepared.and_then(|()| interrupt::check()).and_then(|()| helm(&names)).unwrap_or_else(|error| {
            console::tell(&console::error_text(&error, session.style.colour));
            FAILED
        });
        if status != 0 {
            let owes_rollback = self.follow_failure(recreation, &mut started, deployed.as_ref(), &next);
            recreation.tell_old_volumes(&started);
            return Ok(Ended { status, owes_rollback });
        }
        recreation.finish(&mut started)?;
        let first = started.unfinished.iter().chain(&started.journal).next();
        if let Some(to) = first.and_then(|journal| journal.backup.rollback.as_ref()) {
            let command = way_back(recreation, &started, to);
            tell(&format!("`helm rollback` alone will not cross this revision. To go back:\n  {command}"), 0);
        }
        recreation.tell_old_volumes(&started);
        Ok(Ended { status, owes_rollback: None })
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

    /// Leaves the release as Helm would have: untouched if it wrote no object, else as it stands, or rolled back.
    /// Gives [`Ended::owes_rollback`].
    fn follow_failure(
        &self,
        recreation: &Recreation,
        started: &mut Started,
        deployed: Option<&Revision>,
        next: &Revision,
    ) -> Option<u32> {
        let (api, session) = (recreation.api(), recreation.session());
        let show = |error: &anyhow::Error| console::tell(&console::error_text(error, session.style.colour));
        if interrupt::is_raised() {
            tell("The run was interrupted. holdfast first leaves the release in a state that serves.", 0);
        }
        let made = history(self.release, session)
            .inspect_err(show)
            .map(|mut all| all.pop().filter(|last| last.revision >= next.revision));
        // If that is not known, it is safer to delete nothing.
        let (wrote, stopped_early) =
            made.map_or((true, false), |made| (made.is_some(), made.as_ref().is_some_and(Past::failed_in_pre_hook)));
        let note = |journal: &mut recreate::Journal| {
            recreate::note_helms_work(&api, &mut journal.backup).inspect_err(show).ok()
        };
        let applied = wrote && !stopped_early && started.journal.as_mut().and_then(note) != Some(Progress::Missing);
        let rolls_back = deployed.filter(|_| wrote && self.is_atomic());
        let stands = applied && rolls_back.is_none();
        let has_moved = started.migrations().next().is_some();
        if has_moved {
            started.keep_volumes();
            let _ =
                api.to_the_end(|| started.migrations().try_for_each(|own| own.create_missing(&api))).inspect_err(show);
        }
        let went_back = match rolls_back {
            Some(to) if started.unfinished.is_empty() && !has_moved => self.roll_back(recreation, started, to, applied),
            Some(to) => {
                recreation.undo(started, if applied { Extent::Missing } else { Extent::Run });
                return Some(to.revision);
            }
            None if stands => {
                if recreation.undo(started, Extent::Missing) {
                    started.keep_volumes();
                    let _ = recreation.finish(started).inspect_err(show);
                }
                tell("The replacements stand, as Helm left them.", 0);
                false
            }
            None => {
                recreation.undo(started, Extent::Run)
                    && started.unfinished.is_empty()
                    && !has_moved
                    && (stopped_early || !wrote)
            }
        };
        if let Some(to) = deployed.filter(|_| !went_back && (wrote || has_moved || !started.unfinished.is_empty())) {
            tell(&format!("To take the release back:  {}", way_back(recreation, started, to)), 0);
        }
        None
    }

    /// Puts the old objects back, and then has Helm take back the rest. Tells whether both went through.
    fn roll_back(&self, recreation: &Recreation, started: &mut Started, to: &Revision, applied: bool) -> bool {
        let (api, session) = (recreation.api(), recreation.session());
        let show = |error: &anyhow::Error| console::tell(&console::error_text(error, session.style.colour));
        let mut stopped = Vec::new();
        if let Some(journal) = started.journal.as_ref().filter(|_| applied) {
            let consent = |claim: &Value| has_consent(session, claim);
            let _ = api
                .to_the_end(|| recreate::stop_users(&api, &journal.backup, &consent, &mut stopped))
                .inspect_err(show);
        }
        // Where the manifests state a count, the rollback sets it.
        let is_stated = |workload: &Value| {
            let mut manifests = recreation.manifests().iter().map(|manifest| &manifest.value);
            manifests.any(|own| {
                own["kind"] == workload["kind"] && name(own) == name(workload) && !own["spec"]["replicas"].is_null()
            })
        };
        let mut command = helm(session.request().rollback_command(to).arguments());
        // Any other workload stays stopped until the rollback has ended.
        command.args(self.rollback_flags(stopped.iter().all(is_stated)));
        let rolled_back = recreation.undo(started, if applied { Extent::RunBeforeRollback } else { Extent::Run })
            && run_to_its_end(command).inspect_err(show).is_ok_and(|ended| ended.success());
        for workload in stopped.iter().filter(|workload| !rolled_back || !is_stated(workload)) {
            let started = recreate::start_again(&api, workload);
            let _ = started.with_context(|| format!("{} is scaled to 0", ObjectId::of(workload))).inspect_err(show);
        }
        rolled_back
    }
}

/// The command that crosses the recreation backwards.
fn way_back(recreation: &Recreation, started: &Started, to: &Revision) -> String {
    let journals = started.unfinished.iter().chain(&started.journal);
    let consents = Vec::from_iter(journals.flat_map(|journal| journal.backup.data_holders()));
    recreation.session().request().way_back(to, &consents, started.migrations().next().is_some()).to_string()
}
