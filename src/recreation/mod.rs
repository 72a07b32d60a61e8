//! `holdfast recreate`, and the stages that it shares with `helm holdfast`: plan, ask, replace, finish or undo.

pub(crate) mod deleting;
pub(crate) mod restore;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::console;
use crate::input::Inputs;
use crate::live::Live;
use crate::manifest::Manifest;
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Judged, Outcome};
use crate::model::status::{FAILED, REFUSED};
use crate::policy::Probe;
use crate::recreate::{
    self, Api, Extent, Journal, Lookups, Plan, PlanInput, Restoration, Revision, Started, State, Store, handover,
    interrupt, migration,
};
use crate::run::GivenFlags;
use crate::session::Session;
use deleting::{Deleting, Leases, Recreating, clears_finalizers, has_consent, tell};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// Files, folders, or - for stdin [default: stdin]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show the plan, and change nothing
    #[arg(long, help_heading = "Recreation")]
    dry_run: bool,
    #[command(flatten)]
    recreating: Recreating,
}

/// One run over one set of manifests. A stage that breaks gives the exit status.
pub(crate) struct Recreation<'a> {
    session: Session,
    flags: &'a Deleting,
    manifests: &'a [Manifest],
    store: Store,
    journals: Vec<Journal>,
    secrets: Vec<Value>,
    /// What the flags told of live state, for a second look.
    unread: Live,
    /// The positions of the manifests that Helm renders differently each time.
    pub(crate) unstable: BTreeSet<usize>,
    /// What the chart reads as Helm renders it.
    pub(crate) lookups: Lookups,
    /// The revision that the manifests are from, in a rollback.
    pub(crate) back_to: Option<Revision>,
    /// Last, so that they are given up after the backups' locks.
    leases: Leases,
}

pub(crate) fn run(given: &GivenFlags, flags: &Flags) -> Result<u8> {
    let inputs = Inputs::read(&flags.paths)?;
    let mut run = Recreation::new(
        Session::open(crate::session::read_request(given)?)?,
        &flags.recreating,
        &inputs.manifests,
        flags.dry_run,
    )?;
    if let ControlFlow::Break(status) = run.complete_interrupted(flags.dry_run)? {
        return Ok(status);
    }
    let mut outcome = run.judge().map_err(|error| inputs.locate(error))?;
    outcome.refuse_unreadable(&inputs.unreadable);
    run.tell(&outcome);
    let plan = match run.plan(&outcome)? {
        ControlFlow::Continue(plan) if plan.is_empty() => return Ok(tell("There is nothing to replace.", 0)),
        ControlFlow::Continue(plan) => plan,
        ControlFlow::Break(status) => return Ok(status),
    };
    if flags.dry_run {
        return Ok(tell("This was a dry run. Nothing was changed.", 0));
    }
    let mut started = match run.replace(plan, None, None)? {
        ControlFlow::Continue(started) => started,
        ControlFlow::Break(status) => return Ok(status),
    };
    run.finish(&mut started)?;
    let undo = |journal: &Journal| format!("\nTo undo this:  {}", run.restore_command(journal));
    let moved = started.unfinished.iter().find(|journal| journal.backup.migration.has_moved());
    let undo = started.journal.as_ref().or(moved).map(undo).unwrap_or_default();
    tell(&format!("Done. Now filter and apply the manifests as usual.{undo}"), 0);
    run.tell_old_volumes(&started);
    Ok(0)
}

impl<'a> Recreation<'a> {
    /// Connects, and takes over the interrupted runs that concern these manifests.
    pub(crate) fn new(
        mut session: Session,
        flags: &'a Recreating,
        manifests: &'a [Manifest],
        dry_run: bool,
    ) -> Result<Self> {
        let mut request = session.request().clone();
        request.policy.probe = Some(Probe::All);
        request.purpose.plans = true;
        request.policy.on_error = None;
        // Their refusal of a cascade is for appliers that take no precautions.
        request.policy.mark_for.clear();
        session = session.serving(request);
        session.style.recreate_command = String::new();
        session.required_cluster()?;
        let values = || manifests.iter().map(|manifest| &manifest.value);
        let mut secrets: Vec<_> = values().filter(|value| ObjectId::of(value).is_secret()).cloned().collect();
        let store = flags.store()?;
        session.runs.store = store.clone();
        let (mut journals, mut leases) = (Vec::new(), Leases::default());
        let (api, home) = (flags.deleting.api(&session, Vec::new()), session.namespace());
        let namespaces = session.homes_of_runs(manifests);
        let mut found = store.unfinished(&api, &namespaces)?.runs;
        let wanted = found.iter().filter(|(_, backup)| backup.concerns(values(), &home));
        let wanted = BTreeSet::from_iter(wanted.flat_map(|(_, backup)| backup.leases()));
        let mut is_alone = true;
        if !wanted.is_empty() && !dry_run {
            is_alone = leases.take(&api, &session, wanted)?;
            // The last holder may have gone on until now.
            found = store.unfinished(&api, &namespaces)?.runs;
        }
        for (path, backup) in found {
            if backup.concerns(values(), &home) {
                let topic = backup.topic();
                ensure!(
                    is_alone || path.exists(),
                    "a run for {topic} may be under way, and this user cannot take its Lease"
                );
                secrets.extend(backup.secrets());
                let mut journal = Journal::resume(&path, backup)?;
                journal.backup.migration.renew_clearing(|claim| clears_finalizers(&session, claim));
                journals.push(journal);
            } else if path.exists() && !Journal::is_locked(&path) {
                let (topic, path) = (backup.topic(), path.display());
                let warning = format!(
                    "an earlier recreation has not ended, of {topic}; see `holdfast restore --dry-run` for {path}"
                );
                console::tell(&console::warning_line(&warning, session.style.colour));
            }
        }
        drop(api);
        journals.retain(|journal| !journal.backup.is_closed());
        let (unread, flags) = (session.live.clone(), &flags.deleting);
        Ok(Self {
            session,
            flags,
            manifests,
            store,
            journals,
            secrets,
            unread,
            unstable: BTreeSet::new(),
            lookups: Lookups::default(),
            back_to: None,
            leases,
        })
    }

    pub(crate) fn api(&self) -> Api<'_> {
        self.flags.api(&self.session, self.secrets.clone())
    }

    pub(crate) fn manifests(&self) -> &[Manifest] {
        self.manifests
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    /// A run that was killed while it was putting objects back, handing pods over or moving data is first brought to that end.
    pub(crate) fn complete_interrupted(&mut self, dry_run: bool) -> Result<ControlFlow<u8>> {
        for mut journal in std::mem::take(&mut self.journals) {
            let (api, path) = (self.api(), journal.path().display().to_string());
            let restoration = if journal.backup.state == State::Restoring {
                let agreed = |object: &Value| journal.backup.displaces(object);
                let restoration = Restoration::new(&api, &journal.backup, Extent::Backup, &agreed)?;
                tell(&format!("The restore of {path} was interrupted, and comes first."), 0);
                console::tell(&restoration.describe(&self.session.style.place));
                Some(restoration)
            } else if journal.backup.handover.is_under_way() {
                tell(&format!("The hand-over of pods in {path} was interrupted, and comes first."), 0);
                None
            } else if journal.backup.migration.is_under_way() {
                tell(
                    &format!("The move of data in {path} was interrupted. First its writers are put back to work."),
                    0,
                );
                None
            } else {
                drop(api);
                self.journals.push(journal);
                continue;
            };
            if dry_run {
                return Ok(ControlFlow::Break(tell("This was a dry run. Nothing was changed.", 0)));
            }
            if let ControlFlow::Break(status) = self.flags.confirm()? {
                return Ok(ControlFlow::Break(status));
            }
            match restoration {
                Some(restoration) => {
                    restoration.carry_out(&api, &mut journal, self.session.request().policy.clear_finalizers)?
                }
                None => migration::recover(&api, &mut journal)
                    .and_then(|()| handover::run(&api, &mut journal))
                    .with_context(|| format!("it has not ended; to go back:  {}", self.restore_command(&journal)))?,
            }
            drop(api);
            self.journals.extend((!journal.backup.is_closed()).then_some(journal));
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Has the server judge every object.
    pub(crate) fn judge(&mut self) -> Result<Outcome> {
        self.session.restart_clock();
        self.session.runs.own = self.journals.iter().map(Journal::name).collect();
        let outcome = self.session.check(self.manifests)?;
        self.secrets.extend(self.session.live.known("", "Secret", None));
        Ok(outcome)
    }

    /// Whether there is anything to replace or to finish.
    pub(crate) fn has_work(&self, outcome: &Outcome) -> Result<bool> {
        let is_marked = outcome.with_action(Action::Recreate).next().is_some();
        Ok(!self.journals.is_empty() || is_marked || self.request(outcome).moves_data(&self.api())?)
    }

    fn request<'r>(&'r self, outcome: &'r Outcome) -> PlanInput<'r> {
        let Self { manifests, unstable, lookups, back_to, session, .. } = self;
        PlanInput {
            manifests,
            outcome,
            live: &session.live,
            run: session.request(),
            unstable,
            lookups,
            back_to: back_to.as_ref(),
        }
    }

    /// The last lines of a run that has moved data.
    pub(crate) fn tell_old_volumes(&self, started: &Started) {
        for migration in started.migrations() {
            tell(&migration.old_volumes(&self.api().kubectl_flags).join("\n"), 0);
        }
    }

    pub(crate) fn tell(&self, outcome: &Outcome) {
        self.session.write_outcome(outcome).unwrap_or_else(|error| console::tell_error(&error));
        console::tell(&self.session.diagnostics(outcome));
    }

    /// Verifies the replacements and shows the plan.
    pub(crate) fn plan(&mut self, outcome: &Outcome) -> Result<ControlFlow<u8, Plan>> {
        let plan = match self.review(outcome)? {
            ControlFlow::Continue(plan) => plan,
            stop => return Ok(stop),
        };
        if !plan.is_empty() {
            console::tell(&format!("\n{}\n", plan.describe(&self.session.style.place)));
        }
        Ok(match plan.is_refused() {
            true => ControlFlow::Break(tell("Nothing was changed.", REFUSED)),
            false => ControlFlow::Continue(plan),
        })
    }

    fn review(&mut self, outcome: &Outcome) -> Result<ControlFlow<u8, Plan>> {
        let unchecked = outcome.objects.iter().any(Judged::is_unchecked);
        if outcome.exit_code() != 0 || (unchecked && self.has_work(outcome)?) {
            tell("Nothing is replaced until every object has been checked and would be accepted.", 0);
            for journal in &self.journals {
                tell(&format!("An interrupted run has not ended. To undo it:  {}", self.restore_command(journal)), 0);
            }
            return Ok(ControlFlow::Break(if outcome.exit_code() == 0 { FAILED } else { outcome.exit_code() }));
        }
        let journals = std::mem::take(&mut self.journals);
        Ok(ControlFlow::Continue(Plan::new(&self.api(), &self.request(outcome), journals)?))
    }

    /// Plans the rest once the data has moved, since that has changed the claims and their writers.
    fn plan_rest(&mut self, moved: Started) -> Result<Plan> {
        self.journals = moved.unfinished.into_iter().chain(moved.journal).collect();
        self.session.live = self.unread.clone();
        let outcome = self.judge()?;
        if outcome.exit_code() != 0 {
            self.tell(&outcome);
        }
        let plan = self.review(&outcome)?.continue_value().context("not every object would be accepted now")?;
        if plan.replaces() || plan.moves_data() {
            console::tell(&format!("\n{}\n", plan.describe(&self.session.style.place)));
        }
        ensure!(!plan.is_refused() && !plan.moves_data(), "the rest of the plan no longer holds");
        Ok(plan)
    }

    /// Asks, saves the backup, and replaces. If that fails, it puts the old objects back.
    pub(crate) fn replace(
        &mut self,
        plan: Plan,
        rollback: Option<Revision>,
        upgrade: Option<Revision>,
    ) -> Result<ControlFlow<u8, Started>> {
        if let ControlFlow::Break(status) = self.flags.confirm()? {
            return Ok(ControlFlow::Break(status));
        }
        self.leases.take(&self.flags.api(&self.session, Vec::new()), &self.session, plan.leases())?;
        interrupt::catch();
        interrupt::check()?;
        let moves_data = plan.moves_data();
        let mut started = plan.start(&self.api(), &self.store, rollback.clone(), upgrade.clone())?;
        if let Some(journal) = &mut started.journal {
            tell(&format!("saved the backup {}", journal.path().display()), 0);
            if moves_data {
                migration::run(&self.api(), journal)?;
                let rest =
                    self.plan_rest(started).and_then(|plan| plan.start(&self.api(), &self.store, rollback, upgrade));
                started =
                    rest.context("the data has moved, and the application runs on it; run this again for the rest")?;
            }
        }
        let api = self.api();
        let Err(error) = recreate::replace(&api, &mut started) else { return Ok(ControlFlow::Continue(started)) };
        console::tell(&console::error_text(&error, self.session.style.colour));
        self.undo(&mut started, Extent::Run);
        Ok(ControlFlow::Break(FAILED))
    }

    /// Puts old objects back after a failure, and tells whether all within the extent are.
    pub(crate) fn undo(&self, started: &mut Started, extent: Extent) -> bool {
        let Some(journal) = &mut started.journal else { return true };
        if journal.backup.migration.has_moved() && extent != Extent::Missing {
            tell("The data stays on its new volumes, since the application may have written to them.", 0);
        }
        let api = self.api();
        let mut attempt = || -> Result<Restoration> {
            let restoration =
                Restoration::new(&api, &journal.backup, extent, &|object| has_consent(&self.session, object))?;
            if !restoration.is_idle() {
                let plan = restoration.describe(&self.session.style.place);
                console::tell(&format!("\nPutting the old objects back. {plan}"));
            }
            restoration.carry_out(&api, journal, false)?;
            Ok(restoration)
        };
        let done = attempt().inspect_err(|error| console::tell(&console::error_text(error, self.session.style.colour)));
        match done.ok().filter(Restoration::is_complete) {
            Some(_) if extent == Extent::Missing => {}
            Some(restoration) if restoration.leaves_others() => {
                tell("What this run changed is back. What something else changed was left alone.", 0);
                return false;
            }
            Some(_) => console::tell("The old objects are in place.\n"),
            None => {
                let command = self.restore_command(journal);
                tell(&format!("Not every old object is in place. To go on, run this again. To go back:  {command}"), 0);
                return false;
            }
        }
        true
    }

    pub(crate) fn finish(&self, started: &mut Started) -> Result<()> {
        let api = self.api();
        for journal in started.unfinished.iter_mut().chain(&mut started.journal) {
            api.to_the_end(|| recreate::finish(&api, journal))
                .context("the replacements stand, but run this again to finish")?;
        }
        Ok(())
    }

    /// The command that puts a backup's objects back in this cluster.
    pub(crate) fn restore_command(&self, journal: &Journal) -> String {
        self.session
            .request()
            .restore_command(vec![journal.path().display().to_string()], &journal.backup.data_holders())
            .to_string()
    }
}
