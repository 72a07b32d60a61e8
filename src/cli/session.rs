//! What every command shares: flags and policy become settings, live state and a cluster, and a check is reported.

mod unfinished;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::args::Shared;
use super::{console, input, verbose};
use crate::check::check_with;
use crate::cluster::{Access, Cluster};
use crate::judge::CheckError;
use crate::live::server::Server;
use crate::live::{Live, Origin};
use crate::manifest::Manifest;
use crate::model::helm::ReleaseId;
use crate::model::lookup::ServerError;
use crate::model::outcome::{Action, Judged, Outcome, Verdict};
use crate::policy::{OnError, Policy, Settings};
use crate::recreate::Unfinished;
use crate::report::{self, Rerun, Setting};

pub(super) use unfinished::Runs;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// One run's settings and state. A host adjusts the fields before it calls [`Session::check`].
pub(super) struct Session {
    pub(super) settings: Settings,
    /// What `--live` gave; empty for a cluster, until the check fills it.
    pub(super) live: Live,
    pub(super) access: Access,
    /// Set by [`Session::connect`], unless the run is offline.
    pub(super) cluster: Option<Cluster>,
    pub(super) style: Setting,
    previous: Vec<Manifest>,
    /// The release's name, until its namespace is known.
    pub(super) release: Option<String>,
    pub(super) runs: Runs,
    /// The warning of a run that `--on-error pass` let through.
    failed_open: Option<String>,
}

impl Session {
    /// Reads the files that the flags name. Nothing is sent yet.
    pub(super) fn new(shared: &Shared) -> Result<Self> {
        let over = |earlier: Policy, path: &PathBuf| read_policy(path).map(|later| later.over(earlier));
        Self::with_policy(shared, shared.policy.iter().try_fold(Policy::default(), over)?)
    }

    /// [`Session::new`], with a policy that came from elsewhere than `--policy`.
    pub(super) fn with_policy(shared: &Shared, policy: Policy) -> Result<Self> {
        let settings = Settings::from(shared.clone()).over(policy);
        if settings.verbose {
            verbose::enable();
        }
        let timeout = settings.timeout.as_deref().map(humantime::parse_duration).transpose();
        let access = Access {
            kubeconfig: settings.kubeconfig.clone(),
            context: settings.context.clone(),
            timeout: timeout.context("the policy's timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            ..Access::default()
        };
        let names_cluster = access.kubeconfig.is_some() || access.context.is_some();
        let (mut live, place) = match (&settings.live, &settings.previous) {
            (Some(file), _) => (read_live(file)?, file.display().to_string()),
            (None, Some(file)) if !names_cluster => {
                (Live::from_previous_only(), format!("a comparison with {}", file.display()))
            }
            (None, _) => (Live::default(), String::new()),
        };
        live.version = settings.kube_version.or(live.version);
        Ok(Self {
            live,
            access,
            cluster: None,
            style: Setting {
                place,
                recreate_command: "pipe the output to `holdfast recreate`".to_owned(),
                colour: console::stderr_has_colour(),
                rerun: shared.arguments.clone().map(Rerun::Command).unwrap_or_default(),
                ..Setting::default()
            },
            previous: settings.previous.as_deref().map(read_manifests).transpose()?.unwrap_or_default(),
            release: shared.release.clone(),
            runs: Runs::new(),
            failed_open: None,
            settings,
        })
    }

    /// The same settings and cluster, for one of many checks that run side by side. It writes no report.
    pub(super) fn fork(&self) -> Self {
        Self {
            settings: Settings { report: None, ..self.settings.clone() },
            live: self.live.clone(),
            access: self.access.clone(),
            cluster: self.cluster.as_ref().map(|cluster| cluster.fork(self.access.timeout)),
            style: self.style.clone(),
            previous: self.previous.clone(),
            release: None,
            runs: self.runs.clone(),
            failed_open: None,
        }
    }

    /// Whether the manifests last applied are all that is known.
    pub(super) fn compares_renders(&self) -> bool {
        self.live.origin == Origin::Render
    }

    /// Whether a flag or the policy says which cluster to ask.
    pub(super) fn names_cluster(&self) -> bool {
        self.access.kubeconfig.is_some() || self.access.context.is_some()
    }

    /// Whether live state comes from files, so that no cluster is asked.
    pub(super) fn is_offline(&self) -> bool {
        self.live.origin != Origin::Cluster
    }

    /// Reads the kubeconfig unless the run is offline, and works out all that depends on the namespace.
    pub(super) fn connect(&mut self) -> Result<(), ServerError> {
        if !self.is_offline() && self.cluster.is_none() {
            let cluster = Cluster::connect(&self.access)?;
            std::thread::spawn(crate::judge::prepare);
            let namespace = self.settings.namespace.get_or_insert_with(|| cluster.namespace().to_owned());
            self.style.place = match self.access.server {
                None => format!("context {}, namespace {namespace}", cluster.context()),
                Some(_) => format!("cluster {}, namespace {namespace}", cluster.url()),
            };
            self.cluster = Some(cluster);
        }
        let namespace = self.namespace();
        for manifest in std::mem::take(&mut self.previous) {
            self.live.add_previous(&manifest.value, &namespace);
        }
        if let Some(name) = self.release.take() {
            self.settings.release = Some(ReleaseId { namespace, name });
        }
        Ok(())
    }

    /// Reaches for the cluster while a large input is read, which takes about as long.
    pub(super) fn warm_up(&mut self) {
        if self.connect().is_ok() {
            self.cluster.iter().for_each(|cluster| cluster.warm_up(self.access.timeout));
        }
    }

    /// The namespace of manifests that name none, once connected.
    pub(super) fn namespace(&self) -> String {
        crate::judge::lookup::namespace(&self.settings, &self.live)
    }

    /// Judges the manifests and writes `--report`. Under `--on-error pass`, an unreadable cluster leaves
    /// every object unchecked. A recreation of the release that has not ended is a refusal.
    pub(super) fn check(&mut self, manifests: &[Manifest]) -> Result<Outcome> {
        let (judged, runs) = match self.connect() {
            Ok(()) => self.judge_and_search(manifests),
            Err(error) => (Err(error.into()), None),
        };
        let mut outcome = match judged {
            Err(CheckError::Server(cause)) if self.settings.on_error == Some(OnError::Pass) => {
                let warning = format!("nothing was checked, and --on-error pass lets it all through: {cause}");
                self.failed_open = Some(warning.clone());
                // With no live state the core still refuses bad input, and leaves out hooks and local configuration.
                let blind = check_with(manifests, &mut Live::default(), &self.settings, None)?;
                let objects: Vec<_> = blind.objects.into_iter().map(unchecked).collect();
                Outcome { objects, notes: vec![warning], ..Outcome::default() }
            }
            result => result?,
        };
        if let Some(found) = runs {
            self.stop_at_runs(found, manifests, &mut outcome);
        }
        if let Some(path) = &self.settings.report {
            write_report(path, &report::json::render(&outcome))?;
        }
        Ok(outcome)
    }

    /// Looks for unfinished runs beside the check's own lookups, so that this adds no round trip.
    fn judge_and_search(
        &mut self,
        manifests: &[Manifest],
    ) -> (Result<Outcome, CheckError>, Option<Result<Unfinished>>) {
        let search = self.search_for_runs(manifests).map(|search| std::thread::spawn(move || search.run()));
        let server = self.cluster.as_ref().map(|cluster| cluster as &dyn Server);
        let judged = check_with(manifests, &mut self.live, &self.settings, server);
        // An error that ends the command need not wait for the search.
        if judged.is_err() && self.settings.on_error != Some(OnError::Pass) {
            return (judged, None);
        }
        (judged, search.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    }

    /// The warning to give in place of findings, if `--on-error pass` let the run through.
    pub(super) fn failed_open(&self) -> Option<String> {
        self.failed_open.as_ref().map(|warning| console::warning_line(warning, self.style.colour))
    }

    /// What to write to stderr; empty if there is nothing to tell.
    pub(super) fn diagnostics(&self, outcome: &Outcome) -> String {
        let findings = || report::text::is_eventful(outcome).then(|| report::text::render(outcome, &self.style));
        self.failed_open().or_else(findings).unwrap_or_default()
    }
}

/// Writes the file of `--report`.
pub(super) fn write_report(path: &Path, report: &str) -> Result<()> {
    std::fs::write(path, report).with_context(|| format!("cannot write the report {}", path.display()))
}

fn unchecked(object: Judged) -> Judged {
    Judged {
        verdict: Verdict::Unchecked,
        action: Action::None,
        findings: Vec::new(),
        remedies: Vec::new(),
        warnings: Vec::new(),
        is_unread: false,
        edited: None,
        ..object
    }
}

fn read_policy(path: &Path) -> Result<Policy> {
    Policy::read(&input::file(path)?).with_context(|| path.display().to_string())
}

fn read_live(path: &Path) -> Result<Live> {
    Live::read_with(&input::file(path)?, input::snapshot_key()?).with_context(|| path.display().to_string())
}

fn read_manifests(path: &Path) -> Result<Vec<Manifest>> {
    input::manifests(&path.display().to_string(), &input::file(path)?)
}
