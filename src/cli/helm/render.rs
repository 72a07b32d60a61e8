//! The filter as Helm's post-renderer: aimed at Helm's own target, and unwilling to let a mark through.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::cli::session::Session;
use crate::cli::{FAILED, console, filter, input, verbose};
use crate::cluster::{Access, Cluster};
use crate::host::helm::{Invocation, Target, Verb};
use crate::manifest::Stream;
use crate::model::outcome::Action;
use crate::model::status::Concern;
use crate::policy::options::{Applier, Host};

const RECREATE_COMMAND: &str = "helm holdfast upgrade RELEASE CHART … --on-change recreate";

/// What a run has for Helm and for the user. How each gets there depends on who started it.
pub(super) struct Rendered {
    pub(super) status: u8,
    /// Present when the status is 0.
    pub(super) manifests: Option<String>,
    pub(super) diagnostics: String,
}

impl Rendered {
    /// Turns an error or a panic into diagnostics, since Helm may hide stderr.
    pub(super) fn catching(colour: bool, run: impl FnOnce() -> Result<Self>) -> Self {
        let crashed = |_| Err(anyhow!("holdfast failed. This is a bug; please report it."));
        let (result, log) = verbose::capture(|| catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(crashed));
        let failed = |error| Self { status: FAILED, manifests: None, diagnostics: console::error_text(&error, colour) };
        let rendered = result.unwrap_or_else(failed);
        Self { diagnostics: log + &rendered.diagnostics, ..rendered }
    }
}

/// Filters what Helm rendered, with the hooks that it does not show. Those, or `invocation`, are None if they are
/// not known. What kept the hooks from being listed may be a fault that the judgement can name, so that goes on.
pub(super) fn render(
    mut session: Session,
    helm: Applier,
    invocation: Option<&Invocation>,
    text: &str,
    hooks: Result<Option<String>>,
) -> Result<Rendered> {
    // A policy file may be shared with other hosts, and Helm knows best what it is.
    session.settings.applier = Some(helm);
    session.settings.host = Host::Helm;
    match invocation {
        Some(invocation) => follow_helm(&mut session, invocation)?,
        None => ensure!(
            session.settings.namespace.is_some() && (session.is_offline() || session.access.context.is_some()),
            "cannot read Helm's command line to learn the release's namespace and cluster. Use `helm holdfast`, or \
             add --post-renderer-args=--namespace=NAME and --post-renderer-args=--context=NAME"
        ),
    }
    // Without a cluster, what the chart's `lookup` would keep looks generated.
    if session.is_offline() {
        session.settings.renderer = None;
    }
    let writes = invocation.is_none_or(|invocation| invocation.writes);
    session.style.recreate_command = if writes { String::new() } else { RECREATE_COMMAND.to_owned() };
    ensure!(
        !text.trim().is_empty() || !invocation.is_some_and(|invocation| invocation.has_output_dir),
        "nothing can be checked: with --output-dir, Helm gives its post-renderer no manifests. Run `holdfast check` on \
         the folder that plain `helm template` writes"
    );
    let listed = hooks.as_ref().ok().and_then(Option::as_deref);
    let listed = Stream::read(listed.unwrap_or_default()).context("the chart's hooks")?.into_manifests();
    let stream = Stream::read_to_judge(text).context(input::STDIN)?;
    let mut outcome = filter::judge(&mut session, &[stream.manifests(), &listed].concat())?;
    match hooks {
        Ok(Some(_)) => {}
        Ok(None) => {
            outcome
                .raise(Concern::BlindSpot, "Helm 3 shows no hooks to this post-renderer. `helm holdfast` checks them.");
        }
        Err(error) => outcome.raise(Concern::Failure, format!("holdfast {error:#}")),
    }
    if writes && outcome.exit_code() == 0 && outcome.with_action(Action::Recreate).next().is_some() {
        let note = format!(
            "Helm does not act on marks, and would fail halfway. To replace what is marked:  {RECREATE_COMMAND}"
        );
        outcome.raise(Concern::Refusal, note);
    }
    let status = outcome.exit_code();
    let manifests = (status == 0).then(|| stream.write(&outcome.edits()));
    Ok(Rendered { status, manifests, diagnostics: session.diagnostics(&outcome) })
}

/// Points the session at Helm's target. Flags and policy keys that name a target only have to agree with it.
pub(super) fn follow_helm(session: &mut Session, invocation: &Invocation) -> Result<()> {
    let target = &invocation.target;
    let helms = access_to(target, &session.access);
    let asked = std::mem::replace(&mut session.access, helms);
    let asked_namespace = session.settings.namespace.take();
    session.settings.namespace = target.namespace.clone();

    session.settings.server_side = invocation.server_side;
    session.settings.force_conflicts = invocation.force_conflicts;
    session.settings.replace = invocation.replace;
    session.settings.installs = invocation.verb == Verb::Install;
    // To `template` every revision is the first, and so are the hook names that a chart makes from it.
    session.settings.no_hooks = invocation.no_hooks || invocation.verb == Verb::Template;
    session.settings.takes_ownership = invocation.takes_ownership;
    session.settings.undoes_failure = invocation.undoes_failure && invocation.verb != Verb::Template;
    session.settings.is_dry_run = !invocation.writes;
    if session.settings.applier == Some(Applier::Helm4) && invocation.verb != Verb::Template {
        session.settings.helm_version = Some(super::parent::exact_version);
    }
    session.settings.no_lookup = !invocation.looks_up && !session.is_offline();
    session.settings.partial = invocation.has_output_dir;
    agree("release", session.release.as_deref(), invocation.release.as_deref())?;
    session.release = invocation.release.clone().or(session.release.take());
    if session.is_offline() {
        let helms_version = invocation.kube_version.as_ref().and_then(|version| version.parse().ok());
        session.live.version = session.settings.kube_version.or(helms_version).or(session.live.version);
        agree("namespace", asked_namespace.as_deref(), target.namespace.as_deref())?;
        session.settings.namespace = target.namespace.clone().or(asked_namespace);
        return Ok(());
    }
    if let Some(path) = &asked.kubeconfig {
        let helms = kubeconfig_of(target);
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned()).display().to_string();
        agree("kubeconfig", Some(&real(path)), Some(&real(&helms)))?;
    }
    // The check meets a failure here again, and treats it as `--on-error` says.
    let _ = session.connect();
    let context = target.context.as_deref().or(session.cluster.as_ref().map(Cluster::context));
    agree("context", asked.context.as_deref(), context)?;
    agree("namespace", asked_namespace.as_deref(), session.settings.namespace.as_deref())
}

fn agree(what: &str, asked: Option<&str>, helms: Option<&str>) -> Result<()> {
    match (asked, helms) {
        (Some(asked), Some(helms)) if asked != helms => bail!(
            "holdfast was given the {what} {asked:?}, but Helm uses {helms:?}. Leave it out of holdfast's flags and \
             policy: holdfast follows Helm"
        ),
        _ => Ok(()),
    }
}

fn kubeconfig_of(target: &Target) -> PathBuf {
    let named = target.kubeconfig.clone().or(super::variable("KUBECONFIG")).filter(|p| !p.is_empty());
    named.map_or_else(|| dirs::home_dir().unwrap_or_default().join(".kube/config"), Into::into)
}

/// Helm's way to the cluster, with holdfast's own time limit.
pub(super) fn access_to(target: &Target, own: &Access) -> Access {
    let target = target.clone();
    Access {
        kubeconfig: target.kubeconfig.map(Into::into),
        context: target.context,
        server: target.server,
        token: target.token,
        as_user: target.as_user,
        as_groups: target.as_groups,
        ca_file: target.ca_file.map(Into::into),
        tls_server_name: target.tls_server_name,
        insecure: target.insecure,
        timeout: own.timeout,
    }
}
