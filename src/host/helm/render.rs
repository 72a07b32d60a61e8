//! The filter as Helm's post-renderer: aimed at Helm's own target, and unwilling to let a mark through.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, anyhow, ensure};

use super::command_line::Invocation;
use super::request;
use crate::console::{self, verbose};
use crate::host::pipe::filter;
use crate::input;
use crate::manifest::Stream;
use crate::model::outcome::{Action, Outcome};
use crate::model::status::{Concern, FAILED};
use crate::policy::Applier;
use crate::run::{GivenFlags, Renderer};
use crate::session::{self, Session};

const RECREATE_COMMAND: &str = "helm holdfast upgrade RELEASE CHART … --on-change recreate";

/// What a run has for Helm and for the user. How each gets there depends on who started it.
pub(super) struct PostRendered {
    pub(super) status: u8,
    /// Present when the status is 0.
    pub(super) manifests: Option<String>,
    pub(super) diagnostics: String,
}

impl PostRendered {
    /// Turns an error or a panic into diagnostics, since Helm may hide stderr.
    pub(super) fn catching(colour: bool, run: impl FnOnce() -> Result<Self>) -> Self {
        let crashed = |_| Err(anyhow!("holdfast failed. This is a bug; please report it."));
        let (result, log) = verbose::capture(|| catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(crashed));
        let failed = |error| Self { status: FAILED, manifests: None, diagnostics: console::error_text(&error, colour) };
        let rendered = result.unwrap_or_else(failed);
        Self { diagnostics: log + &rendered.diagnostics, ..rendered }
    }
}

/// The post-renderer's session. `invocation` is None if Helm's command line is not known.
pub(super) fn open(
    given: &GivenFlags,
    helm: Applier,
    invocation: Option<&Invocation>,
    renderer: Option<Renderer>,
) -> Result<Session> {
    let mut operators = session::read_request(given)?.advising();
    // Without a cluster, what the chart's `lookup` would keep looks generated.
    if !operators.is_offline() {
        operators.input.renderer = renderer;
    }
    if let Some(invocation) = invocation {
        return request::open(request::of(operators, helm, invocation), invocation);
    }
    ensure!(
        operators.target.namespace.is_some() && (operators.is_offline() || operators.target.cluster.context.is_some()),
        "cannot read Helm's command line to learn the release's namespace and cluster. Use `helm holdfast`, or add \
         --post-renderer-args=--namespace=NAME and --post-renderer-args=--context=NAME"
    );
    Session::open(request::of_any_helm(operators, helm))
}

/// Filters what Helm rendered, with the hooks that it does not show. Those, or `invocation`, are None if they are
/// not known. What kept the hooks from being listed may be a fault that the judgement can name, so that goes on.
/// `before_helm_writes` gets a run that has passed and is no dry run.
pub(super) fn render(
    mut session: Session,
    invocation: Option<&Invocation>,
    text: &str,
    hooks: Result<Option<String>>,
    before_helm_writes: impl FnOnce(&Session, &Outcome),
) -> Result<PostRendered> {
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
    session.write_outcome(&outcome)?;
    let status = outcome.exit_code();
    if writes && status == 0 {
        before_helm_writes(&session, &outcome);
    }
    let manifests = (status == 0).then(|| stream.write(&outcome.edits()));
    Ok(PostRendered { status, manifests, diagnostics: session.diagnostics(&outcome) })
}
