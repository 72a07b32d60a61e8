//! A request with its live state and its cluster, and the checks that are made with them.

mod pins;
mod publish;
mod unfinished;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::backup::Unfinished;
use crate::check::check_with;
use crate::cluster::{Access, Cluster};
use crate::console::{self, verbose};
use crate::input;
use crate::judge::CheckError;
use crate::live::server::Server;
use crate::live::{Live, Origin};
use crate::manifest::Manifest;
use crate::model::helm::ReleaseId;
use crate::model::lookup::{Query, ServerError};
use crate::model::outcome::{Action, Judged, Outcome, Verdict};
use crate::policy::{OnError, Policy};
use crate::report::{self, Rerun, Setting};
use crate::run::{GivenFlags, Request};

pub(crate) use publish::publish;
pub(crate) use unfinished::KnownRuns;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Its cluster is chosen when it is opened, and stays for every request that it serves.
pub(crate) struct Session {
    request: Request,
    access: Access,
    connection: Connection,
    /// What files gave; empty for a cluster, until a check fills it.
    pub(crate) live: Live,
    /// The manifests of `--previous`, until a request has told their namespace.
    previous: Vec<Manifest>,
    pub(crate) style: Setting,
    pub(crate) runs: KnownRuns,
}

enum Connection {
    Offline,
    Open(Box<Cluster>),
    /// The kubeconfig cannot be used. A check reports that, as `--on-error` says.
    Failed(ServerError),
}

/// The request that the flags and their policy files make.
pub(crate) fn read_request(given: &GivenFlags) -> Result<Request> {
    let mut files = Policy::default();
    for path in &given.policy_files {
        files = Policy::read(&input::file(path)?).with_context(|| path.display().to_string())?.over(files);
    }
    Ok(Request::new(given.clone(), files))
}

/// The way to the cluster that a request names.
pub(crate) fn access_of(request: &Request) -> Result<Access> {
    let timeout = request.policy.timeout.as_deref().map(humantime::parse_duration).transpose();
    Ok(Access {
        kubeconfig: request.target.cluster.kubeconfig.clone(),
        context: request.target.cluster.context.clone(),
        timeout: timeout.context("the policy's timeout")?.unwrap_or(DEFAULT_TIMEOUT),
        ..Access::default()
    })
}

/// Live state that stands in for a cluster, and what reports call it.
pub(crate) struct StandIn {
    pub(crate) live: Live,
    pub(crate) place: String,
}

impl StandIn {
    /// What `--live` or `--previous` gives, if the run is offline.
    pub(crate) fn of(request: &Request) -> Result<Option<Self>> {
        Ok(match (&request.policy.live, &request.policy.previous) {
            (Some(file), _) => {
                let live = Live::read_with(&input::file(file)?, input::snapshot_key()?);
                let place = file.display().to_string();
                Some(Self { live: live.context(place.clone())?, place })
            }
            (None, Some(file)) if request.is_offline() => Some(Self::comparison_with(&file.display().to_string())),
            (None, _) => None,
        })
    }

    pub(crate) fn comparison_with(earlier: &str) -> Self {
        Self { live: Live::from_previous_only(), place: format!("a comparison with {earlier}") }
    }
}

impl Session {
    /// Reads the kubeconfig, or the files that stand in for the cluster. Nothing is sent yet.
    pub(crate) fn open(request: Request) -> Result<Self> {
        let release = request.given.release.clone();
        let blank = Self::blank(access_of(&request)?, StandIn::of(&request)?, request)?;
        Ok(blank.in_own_namespace(release))
    }

    /// A session that has its cluster, and is aimed at no namespace yet.
    pub(crate) fn blank(mut access: Access, stand_in: Option<StandIn>, mut request: Request) -> Result<Self> {
        if request.policy.verbose {
            verbose::enable();
        }
        let (mut live, mut place) = (Live::default(), String::new());
        let connection = match stand_in {
            Some(stand_in) => {
                StandIn { live, place } = stand_in;
                Connection::Offline
            }
            None => match Cluster::connect(&access) {
                Ok(cluster) => {
                    std::thread::spawn(crate::judge::prepare);
                    access.context = cluster.named_context().map(str::to_owned);
                    place = match access.server {
                        None => format!("context {}", cluster.context()),
                        Some(_) => format!("cluster {}", cluster.url()),
                    };
                    Connection::Open(Box::new(cluster))
                }
                Err(error) => Connection::Failed(error),
            },
        };
        live.version = request.policy.kube_version.or(live.version);
        request.target.cluster.kubeconfig.clone_from(&access.kubeconfig);
        request.target.cluster.context.clone_from(&access.context);
        let style = Setting {
            place,
            recreate_command: "pipe the output to `holdfast recreate`".to_owned(),
            colour: console::stderr_has_colour(),
            rerun: request.command().map(Rerun::Command).unwrap_or_default(),
            ..Setting::default()
        };
        let previous = request.policy.previous.as_deref().map(read_manifests).transpose()?.unwrap_or_default();
        Ok(Self { request, access, connection, live, previous, style, runs: KnownRuns::new() })
    }

    /// Aims a blank session at the request's namespace, else the context's, and at the release of this name there.
    pub(crate) fn in_own_namespace(mut self, release: Option<String>) -> Self {
        let mut request = self.request.clone();
        if let Some(cluster) = self.cluster() {
            let namespace = request.target.namespace.get_or_insert_with(|| cluster.namespace().to_owned());
            self.style.place += &format!(", namespace {namespace}");
        }
        let namespace = crate::judge::lookup::namespace(&request, &self.live);
        request.target.release = release.map(|name| ReleaseId { namespace, name });
        self.serving(request)
    }

    /// The session, for another request in the same cluster.
    pub(crate) fn serving(self, mut request: Request) -> Self {
        request.target.cluster = self.request.target.cluster.clone();
        let mut session = Self { request, ..self };
        let namespace = session.namespace();
        for manifest in std::mem::take(&mut session.previous) {
            session.live.add_previous(&manifest.value, &namespace);
        }
        session
    }

    /// A copy with a time limit of its own, for one of many checks that run side by side.
    pub(crate) fn fork(&self) -> Self {
        let connection = match &self.connection {
            Connection::Offline => Connection::Offline,
            Connection::Open(cluster) => Connection::Open(Box::new(cluster.fork(self.access.timeout))),
            Connection::Failed(error) => Connection::Failed(error.clone()),
        };
        Self {
            request: self.request.clone(),
            access: self.access.clone(),
            connection,
            live: self.live.clone(),
            previous: self.previous.clone(),
            style: self.style.clone(),
            runs: self.runs.clone(),
        }
    }

    pub(crate) fn request(&self) -> &Request {
        &self.request
    }

    pub(crate) fn access(&self) -> &Access {
        &self.access
    }

    /// None if the run is offline, or its kubeconfig cannot be used.
    pub(crate) fn cluster(&self) -> Option<&Cluster> {
        self.connection.cluster().unwrap_or_default()
    }

    /// The same, with a kubeconfig that cannot be used as an error.
    pub(crate) fn usable_cluster(&self) -> Result<Option<&Cluster>, ServerError> {
        self.connection.cluster()
    }

    /// For a command in which no file can stand in for the cluster.
    pub(crate) fn required_cluster(&self) -> Result<&Cluster> {
        match self.connection.cluster()? {
            Some(cluster) => Ok(cluster),
            None => bail!("this command needs the cluster itself; leave out --live and --previous"),
        }
    }

    /// Adds the answers to these queries to the live state, if there is a cluster.
    pub(crate) fn look_up(&mut self, queries: &[Query]) -> Result<(), ServerError> {
        self.connection.cluster()?.map_or(Ok(()), |cluster| cluster.look_up(queries, &mut self.live))
    }

    /// Gives the next requests the whole `--timeout` again, after time that was not spent on the cluster.
    pub(crate) fn restart_clock(&self) {
        if let Some(cluster) = self.cluster() {
            cluster.restart_clock();
        }
    }

    /// Reaches for the cluster while a large input is read, which takes about as long.
    pub(crate) fn warm_up(&self) {
        if let Some(cluster) = self.cluster() {
            cluster.warm_up(self.access.timeout);
        }
    }

    /// Whether the manifests last applied are all that is known.
    pub(crate) fn compares_renders(&self) -> bool {
        self.live.origin == Origin::Render
    }

    pub(crate) fn is_offline(&self) -> bool {
        matches!(self.connection, Connection::Offline)
    }

    /// The namespace of manifests that name none.
    pub(crate) fn namespace(&self) -> String {
        crate::judge::lookup::namespace(&self.request, &self.live)
    }

    /// Judges the manifests. Under `--on-error pass`, an unreadable cluster leaves every object unchecked. A
    /// recreation of the release that has not ended is a refusal.
    pub(crate) fn check(&mut self, manifests: &[Manifest]) -> Result<Outcome> {
        self.check_for(&self.request.clone(), manifests)
    }

    /// The same, for a request that is made from the session's own.
    pub(crate) fn check_for(&mut self, request: &Request, manifests: &[Manifest]) -> Result<Outcome> {
        let lets_through = request.policy.on_error == Some(OnError::Pass);
        // The search runs beside the check's own lookups, so that it adds no round trip.
        let search = self.search_for_runs(request, manifests).map(|search| std::thread::spawn(move || search.run()));
        let judged = match self.connection.cluster() {
            Ok(cluster) => {
                let server = cluster.map(|cluster| cluster as &dyn Server);
                check_with(manifests, &mut self.live, request, server)
            }
            Err(error) => Err(error.into()),
        };
        let mut outcome = match judged {
            Err(CheckError::Server(cause)) if lets_through => fail_open(request, manifests, &cause)?,
            result => result?,
        };
        if let Some(search) = search {
            let found: Result<Unfinished> = search.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            self.stop_at_runs(request, found, manifests, &mut outcome);
        }
        Ok(outcome)
    }

    /// What to write to stderr; empty if there is nothing to tell.
    pub(crate) fn diagnostics(&self, outcome: &Outcome) -> String {
        report::text::diagnostics(outcome, &self.style)
    }

    /// Writes the file of `--report`, if there is one.
    pub(crate) fn write_report(&self, report: impl FnOnce() -> Value) -> Result<()> {
        let Some(path) = &self.request.policy.report else { return Ok(()) };
        let text = report::json::text(&report());
        std::fs::write(path, text).with_context(|| format!("cannot write the report {}", path.display()))
    }

    /// The same, for a run that has only an outcome to report.
    pub(crate) fn write_outcome(&self, outcome: &Outcome) -> Result<()> {
        self.write_report(|| report::json::value(outcome))
    }
}

impl Connection {
    fn cluster(&self) -> Result<Option<&Cluster>, ServerError> {
        match self {
            Self::Offline => Ok(None),
            Self::Open(cluster) => Ok(Some(cluster)),
            Self::Failed(error) => Err(error.clone()),
        }
    }
}

/// With no live state the core still refuses bad input, and leaves out hooks and local configuration.
fn fail_open(request: &Request, manifests: &[Manifest], cause: &ServerError) -> Result<Outcome> {
    let blind = check_with(manifests, &mut Live::default(), request, None)?;
    Ok(Outcome {
        objects: blind.objects.into_iter().map(unchecked).collect(),
        notes: vec![format!("nothing was checked, and --on-error pass lets it all through: {cause}")],
        has_failed_open: true,
        ..Outcome::default()
    })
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

fn read_manifests(path: &Path) -> Result<Vec<Manifest>> {
    input::manifests(&path.display().to_string(), &input::file(path)?)
}
