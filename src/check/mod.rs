//! One run: look up, judge, decide, edit and verify.

mod case;
mod cause;
mod conflicts;
mod custom;
mod decide;
mod faults;
mod judge;
mod leftover;
mod look;
mod newline;
mod probe;
mod refusal;
mod resolve;
mod run;
mod standing;
mod subject;
mod unresolved;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::live::{Live, Origin};
use crate::manifest::Manifest;
use crate::options::{Options, Probe};
use crate::outcome::Outcome;
use crate::server::{Server, ServerError, Want};
use crate::version::KubeVersion;

pub(crate) use case::Case;
pub(crate) use cause::{Cause, Class, Judgement};
pub(crate) use run::Run;
pub(crate) use subject::Subject;

/// Why a run could not do its job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// A manifest cannot be judged.
    #[error("line {line}: {problem}")]
    Input {
        /// Its position among the manifests.
        index: usize,
        /// The line where it starts.
        line: usize,
        /// What is wrong with it.
        problem: String,
    },
    /// The live state is of no use for these manifests.
    #[error("{0}")]
    Live(String),
    /// The server could not be asked.
    #[error(transparent)]
    Server(#[from] ServerError),
}

/// Judges manifests against live state, with no network, and applies the policy.
pub fn check(manifests: &[Manifest], live: &mut Live, options: &Options) -> Result<Outcome, CheckError> {
    check_with(manifests, live, options, None)
}

/// [`check`], with a server to look live state up on and to dry-run with.
pub(crate) fn check_with(
    manifests: &[Manifest],
    live: &mut Live,
    options: &Options,
    server: Option<&dyn Server>,
) -> Result<Outcome, CheckError> {
    let options = options.with_policy();
    let mut subjects = look::subjects(manifests, live, &options, server)?;
    let run = Run::new(&subjects, live, &options);
    let mut judgements = run.judge_all();

    // What only bears on a conflict is looked up once there is one.
    let troubled: Vec<_> = (0..subjects.len()).filter(|at| !judgements[*at].causes.is_empty()).collect();
    let wants: BTreeSet<_> = troubled.iter().flat_map(|at| look::context(&run, &subjects[*at])).collect();
    let mend = |at: &usize| Some((*at, newline::mend(&run, &subjects[*at], &judgements[*at])?));
    let mended: BTreeMap<_, _> = troubled.iter().filter_map(mend).collect();
    drop(run);
    mended.iter().for_each(|(at, mended)| subjects[*at].manifest = &mended.manifest);
    if let Some(server) = server.filter(|_| !wants.is_empty()) {
        server.look_up(&Vec::from_iter(wants), live)?;
    }
    let run = Run::new(&subjects, live, &options);
    troubled.iter().for_each(|at| judgements[*at] = run.judge(&subjects[*at], subjects[*at].manifest));

    let mut prober = probe::Prober::new(&run, server.filter(|_| options.probe != Probe::None));
    let manifests = subjects.iter().map(|subject| (subject, subject.manifest));
    prober
        .probe(manifests.zip(&mut judgements).filter(|(_, found)| options.probe == Probe::All || found.is_suspect()))?;
    let mut notes = notes(&run, &judgements);
    let mut objects = resolve::resolve(&run, judgements, &mut prober)?;
    for (at, newline::Mended { manifest, warning }) in &mended {
        objects[*at].edited.get_or_insert_with(|| manifest.clone());
        objects[*at].warnings.push(warning.clone());
    }
    notes.extend(prober.note());
    Ok(Outcome { objects, notes, strict: options.strict })
}

/// Looks up the live state that these manifests need, as a `Snapshot` object.
pub(crate) fn snapshot(
    manifests: &[Manifest],
    options: &Options,
    server: &dyn Server,
    include_secrets: bool,
) -> Result<Value, CheckError> {
    let options = options.with_policy();
    let mut live = Live::default();
    let subjects = look::subjects(manifests, &mut live, &options, Some(server))?;
    let run = Run::new(&subjects, &live, &options);
    let wants: BTreeSet<_> = subjects.iter().flat_map(|subject| look::context(&run, subject)).collect();
    drop(run);
    // A list across namespaces would put strangers' objects in the file.
    let local = |want: &Want| !matches!(want, Want::All { namespace: None, kind, .. } if kind != "StorageClass");
    server.look_up(&wants.into_iter().filter(local).collect::<Vec<Want>>(), &mut live)?;
    live.namespace.clone_from(&options.namespace);
    let run = Run::new(&subjects, &live, &options);
    Ok(live.to_snapshot((!include_secrets).then_some(&run.redactor)))
}

/// What limits the whole run.
fn notes(run: &Run, judgements: &[Judgement]) -> Vec<String> {
    let mut notes = Vec::new();
    let blind = judgements.iter().filter(|judgement| judgement.blind).count();
    if run.live.origin == Origin::Render {
        notes.push(
            "Only two renders were compared. Blind spots: what the cluster defaulted, allocated or bound (a default \
             storage class, a claim's volume), changes made outside these manifests, CRDs and StorageClasses that are \
             not among them, webhooks, admission policies and rights."
                .to_owned(),
        );
    } else if blind > 0 {
        notes.push(format!(
            "Nothing tells what was last applied to {blind} of the objects, so a dropped field goes unseen. \
             Use `holdfast snapshot`, `kubectl get --show-managed-fields` or --previous."
        ));
    }
    if run.live.from_blank_file && !run.subjects.is_empty() {
        notes.push("The file of live state is empty, so every object counts as new. Did its export fail?".to_owned());
    }
    if run.version < KubeVersion::OLDEST {
        notes.push(format!(
            "The rules describe Kubernetes {} and later; this is {}.",
            KubeVersion::OLDEST,
            run.version
        ));
    }
    notes
}
