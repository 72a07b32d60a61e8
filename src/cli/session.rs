//! What every command shares: flags and policy become options, live state and a cluster, and a check is reported.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::args::Shared;
use super::{console, input};
use crate::check::{CheckError, check_with};
use crate::cluster::{Access, Cluster};
use crate::live::{Live, Origin, ReleaseId};
use crate::manifest::{Manifest, Stream};
use crate::options::Options;
use crate::outcome::{Action, Judged, Outcome, Verdict};
use crate::policy::{OnError, Policy};
use crate::report::{self, Setting};
use crate::server::{Server, ServerError};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// One run's settings and state. A host adjusts the fields before it calls [`Session::check`].
pub(super) struct Session {
    /// Its `policy` has the flags written over the file's keys.
    pub(super) options: Options,
    /// What `--live` gave; empty for a cluster, until the check fills it.
    pub(super) live: Live,
    pub(super) access: Access,
    /// Set by [`Session::connect`], unless the run is offline.
    pub(super) cluster: Option<Cluster>,
    pub(super) setting: Setting,
    previous: Vec<Manifest>,
    /// The release's name, until its namespace is known.
    pub(super) release: Option<String>,
    pub(super) report: Option<PathBuf>,
    /// The warning of a run that `--on-error pass` let through.
    failed_open: Option<String>,
}

impl Session {
    /// Reads the files that the flags name. Nothing is sent yet.
    pub(super) fn new(shared: &Shared) -> Result<Self> {
        Self::with_policy(shared, shared.policy.as_deref().map(read_policy).transpose()?.unwrap_or_default())
    }

    /// [`Session::new`], with a policy that came from elsewhere than `--policy`.
    pub(super) fn with_policy(shared: &Shared, policy: Policy) -> Result<Self> {
        let policy = overlay(shared, policy);
        let path = |flag: &Option<PathBuf>, key: &Option<String>| flag.clone().or_else(|| key.as_ref().map(Into::into));
        let timeout = match (shared.timeout, &policy.timeout) {
            (Some(timeout), _) => timeout,
            (None, Some(key)) => humantime::parse_duration(key).context("the policy's timeout")?,
            (None, None) => DEFAULT_TIMEOUT,
        };
        let access = Access {
            kubeconfig: path(&shared.kubeconfig, &policy.kubeconfig),
            context: policy.context.clone(),
            timeout,
            ..Access::default()
        };
        let previous = path(&shared.previous, &policy.previous);
        let names_cluster = access.kubeconfig.is_some() || access.context.is_some();
        let (mut live, place) = match (path(&shared.live, &policy.live), &previous) {
            (Some(file), _) => (read_live(&file)?, file.display().to_string()),
            (None, Some(file)) if !names_cluster => {
                (Live::from_previous_only(), format!("a comparison with {}", file.display()))
            }
            (None, _) => (Live::default(), String::new()),
        };
        live.version = policy.kube_version.or(live.version);
        Ok(Self {
            live,
            access,
            cluster: None,
            setting: Setting {
                place,
                recreate_command: "pipe the output to `holdfast recreate`".to_owned(),
                colour: console::stderr_has_colour(),
                ..Setting::default()
            },
            previous: previous.as_deref().map(read_manifests).transpose()?.unwrap_or_default(),
            release: shared.release.clone(),
            report: path(&shared.report, &policy.report),
            failed_open: None,
            options: Options {
                on_change: shared.on_change,
                consent: policy.consent.clone(),
                mark_for: policy.mark_for.clone(),
                namespace: policy.namespace.clone(),
                applier: policy.applier,
                field_manager: policy.field_manager.clone(),
                probe: policy.probe.unwrap_or_default(),
                strict: policy.strict,
                show_env: policy.show_env,
                force_conflicts: shared.force_conflicts,
                policy,
                ..Options::default()
            },
        })
    }

    /// Whether live state comes from files, so that no cluster is asked.
    pub(super) fn is_offline(&self) -> bool {
        self.live.origin != Origin::Cluster
    }

    /// Reads the kubeconfig unless the run is offline, and settles all that depends on the namespace.
    pub(super) fn connect(&mut self) -> Result<(), ServerError> {
        if !self.is_offline() && self.cluster.is_none() {
            let cluster = Cluster::connect(&self.access)?;
            let namespace = self.options.namespace.get_or_insert_with(|| cluster.namespace().to_owned());
            self.setting.place = match self.access.server {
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
            self.options.release = Some(ReleaseId { namespace, name });
        }
        Ok(())
    }

    /// The namespace of manifests that name none, once connected.
    pub(super) fn namespace(&self) -> String {
        self.options.namespace.clone().or(self.live.namespace.clone()).unwrap_or_else(|| "default".to_owned())
    }

    /// Judges the manifests and writes `--report`. Under `--on-error pass`, an unreadable cluster leaves
    /// every object unchecked.
    pub(super) fn check(&mut self, manifests: &[Manifest]) -> Result<Outcome> {
        let outcome = match self.judge(manifests) {
            Err(CheckError::Server(cause)) if self.options.policy.on_error == Some(OnError::Pass) => {
                let warning = format!("nothing was checked, and --on-error pass lets it all through: {cause}");
                self.failed_open = Some(warning.clone());
                // With no live state the core still refuses bad input, and leaves out hooks and local configuration.
                let blind = check_with(manifests, &mut Live::default(), &self.options, None)?;
                let objects: Vec<_> = blind.objects.into_iter().map(unchecked).collect();
                Outcome { objects, notes: vec![warning], ..Outcome::default() }
            }
            result => result?,
        };
        if let Some(path) = &self.report {
            std::fs::write(path, report::json::render(&outcome))
                .with_context(|| format!("cannot write the report {}", path.display()))?;
        }
        Ok(outcome)
    }

    fn judge(&mut self, manifests: &[Manifest]) -> Result<Outcome, CheckError> {
        self.connect()?;
        let server = self.cluster.as_ref().map(|cluster| cluster as &dyn Server);
        check_with(manifests, &mut self.live, &self.options, server)
    }

    /// The warning to give in place of findings, if `--on-error pass` let the run through.
    pub(super) fn failed_open(&self) -> Option<String> {
        self.failed_open.as_ref().map(|warning| console::warning_line(warning, self.setting.colour))
    }

    /// What to write to stderr; empty if there is nothing to tell.
    pub(super) fn diagnostics(&self, outcome: &Outcome) -> String {
        let findings = || report::text::is_eventful(outcome).then(|| report::text::render(outcome, &self.setting));
        self.failed_open().or_else(findings).unwrap_or_default()
    }
}

fn unchecked(object: Judged) -> Judged {
    Judged {
        verdict: Verdict::Unchecked,
        action: Action::None,
        findings: Vec::new(),
        remedies: Vec::new(),
        warnings: Vec::new(),
        edited: None,
        ..object
    }
}

/// The policy with each flag that was given in place of its key. `--on-change` ranks among the annotations,
/// so the core gets it apart.
fn overlay(shared: &Shared, policy: Policy) -> Policy {
    let flags = shared.clone();
    Policy {
        consent: if flags.consent.is_empty() { policy.consent } else { flags.consent },
        mark_for: if flags.mark_for.is_empty() { policy.mark_for } else { flags.mark_for },
        old_volume: flags.old_volume.or(policy.old_volume),
        clear_finalizers: flags.clear_finalizers || policy.clear_finalizers,
        namespace: flags.namespace.or(policy.namespace).filter(|name| !name.is_empty()),
        applier: flags.applier.or(policy.applier),
        field_manager: flags.field_manager.or(policy.field_manager),
        kube_version: flags.kube_version.or(policy.kube_version),
        strict: flags.strict || policy.strict,
        show_env: flags.show_env || policy.show_env,
        probe: flags.probe.or(policy.probe),
        on_error: flags.on_error.or(policy.on_error),
        context: flags.context.or(policy.context).filter(|name| !name.is_empty()),
        ..policy
    }
}

fn read_policy(path: &Path) -> Result<Policy> {
    Policy::read(&input::file(path)?).with_context(|| path.display().to_string())
}

fn read_live(path: &Path) -> Result<Live> {
    Live::read(&input::file(path)?).with_context(|| path.display().to_string())
}

fn read_manifests(path: &Path) -> Result<Vec<Manifest>> {
    Ok(Stream::read(&input::file(path)?).with_context(|| path.display().to_string())?.into_manifests())
}
