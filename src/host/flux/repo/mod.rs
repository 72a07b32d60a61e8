//! `holdfast flux --repo`: every Kustomization and HelmRelease that a cluster's folder leads to.

mod applier;
mod build;
mod charts;
mod generated;
mod judge;
mod late;
mod sharing;
mod sources;
mod summary;
mod touched;
mod tree;
mod walk;
mod write;

use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::report::FluxReport;
use super::{FluxFlags, open_session, reason, replace, request, upgrade};
use crate::console;
use crate::host::flux::carrier::Holder;
use crate::host::flux::template::Capabilities;
use crate::model::object::ObjectId;
use crate::model::{gitops, parallel};
use crate::policy::OnError;
use crate::run::GivenFlags;
use crate::session::StandIn;
use applier::{ApplierRenderer, FluxApplier};
use build::Patches;
use charts::Charts;
use judge::Judge;
use sources::Repositories;
use summary::Summary;
use touched::{Comparison, Touch};
use tree::Tree;
use walk::RepoWalk;
use write::Writer;

pub(super) fn run(given: &GivenFlags, flags: &FluxFlags, top: &Path, path: &Path) -> Result<u8> {
    let mut request = request::of_command(given, flags)?;
    ensure!(request.policy.previous.is_none(), "with --repo, --base takes the place of --previous");
    // A context's namespace means nothing to Flux.
    request.target.namespace.get_or_insert("default".to_owned());
    request.target.home = request.target.namespace.clone();
    let stand_in = match &flags.base {
        Some(base) if !request.is_offline() && !request.policy.names_cluster() => Some(StandIn::comparison_with(base)),
        _ => StandIn::of(&request)?,
    };
    let session = open_session(request, stand_in, flags)?;
    let tree = Arc::new(Tree::copy(top)?);
    let folder = if tree.locate(path).is_dir() { path } else { path.strip_prefix(top).unwrap_or(path) };
    let folder = tree::normal(folder);
    ensure!(tree.locate(&folder).is_dir(), "{} has no folder {}", top.display(), path.display());
    let connected = session.usable_cluster().map(drop).map_err(Into::into);
    let repositories = Repositories::new(top);
    let started = connected.and_then(|()| {
        thread::scope(|scope| {
            let asked = scope.spawn(|| Capabilities::of(&session, true, &flags.api_versions));
            let walk = RepoWalk::new(tree.clone(), &folder, &repositories, &session, Patches::Only(&[]));
            asked.join().unwrap_or_else(|panic| resume_unwind(panic)).map(|capabilities| (capabilities, walk))
        })
    });
    let (mut capabilities, walk) = match started {
        Err(error) if session.request().policy.on_error == Some(OnError::Pass) => {
            console::warn(&format!("nothing was checked, and --on-error pass lets it all through: {error}"));
            return Ok(0);
        }
        result => result?,
    };
    let walk = walk?;
    ensure!(walk.objects().next().is_some(), "{} holds no manifests", folder.display());
    let base = flags
        .base
        .as_ref()
        .map(|commit| Tree::before_change(top, commit).with_context(|| format!("--base {commit}")))
        .transpose()?;
    let base = base.filter(|tree| tree.locate(&folder).is_dir());
    let base = base
        .map(|tree| RepoWalk::new(tree.into(), &folder, &repositories, &session, Patches::Only(&[])))
        .transpose()
        .context("--base")?;
    let definitions =
        walk.objects().filter(|(id, _)| id.is_definition()).map(|(_, at)| &walk.object(at).manifest.value);
    let definitions = Vec::from_iter(definitions);
    definitions.iter().for_each(|definition| capabilities.expect(definition));
    let judge = Judge {
        session: &session,
        renderer: ApplierRenderer { charts: Charts::new()?, capabilities },
        base: base.iter().flat_map(applier::all).map(|applier| (applier.id, applier)).collect(),
        patching: flags.patching(),
    };
    let comparison = base.as_ref().map(|base| Comparison::new(base, &walk, &session));
    let (mut touched, mut unfollowed) = (Vec::new(), Vec::new());
    for applier in choose(applier::all(&walk), flags)? {
        let touch = match (&comparison, judge.base.get(applier.id)) {
            (Some(comparison), Some(base)) => comparison.touch(base, &applier),
            _ => Touch::Touched,
        };
        match touch {
            Touch::Touched => touched.push(applier),
            Touch::Untouched => {}
            Touch::Unfollowed(why) => unfollowed.push((applier, tree.shown(&why))),
        }
    }
    let judged = judge.all(&touched, &definitions)?;

    if flags.manifests {
        let verdicts = judged
            .first()
            .context("--base leaves nothing to print")?
            .result
            .as_ref()
            .map_err(|why| anyhow::anyhow!("{why}"))?;
        console::tell(&session.diagnostics(&verdicts.outcome));
        let status = verdicts.outcome.exit_code();
        return if status == 0 {
            crate::console::succeed(&upgrade::edited(&verdicts.outcome, &verdicts.manifests))
        } else {
            Ok(status)
        };
    }
    let Summary { outcome, plan, commands, applied } =
        Summary::of(&walk, &judged, &unfollowed, session.request(), flags);
    let report = FluxReport::new(&outcome, &plan, commands, flags).of_repository(applied);
    let mut changed = Default::default();
    if flags.in_place && outcome.exit_code() == 0 && plan.changes_file() {
        let writer = Writer::place(&walk, &judged).context("no pin was written")?;
        let after = RepoWalk::new(tree, &folder, &repositories, &session, Patches::Committed);
        after.and_then(|after| writer.verify(&after, &judged)).context("no pin was written, since with the pins")?;
        changed = writer.changed;
    }
    report.tell(&session, flags)?;
    for (file, text) in changed {
        replace(&top.join(&file), &text).with_context(|| format!("cannot write {}", file.display()))?;
        console::tell(&format!("Wrote {}.\n", crate::model::redact::printable(&file.to_string_lossy())));
    }
    Ok(outcome.exit_code())
}

/// Those that `--name` names.
fn choose<'a>(mut all: Vec<FluxApplier<'a>>, flags: &FluxFlags) -> Result<Vec<FluxApplier<'a>>> {
    let Some(name) = &flags.name else {
        ensure!(!flags.manifests, "with --repo, --manifests needs --name");
        return Ok(all);
    };
    all.retain(|FluxApplier { id, .. }| {
        let full = format!("{}/{}", id.namespace.as_deref().unwrap_or_default(), id.name);
        name.eq_ignore_ascii_case(&format!("{}/{full}", id.kind))
            || (gitops::is_helm_release(id) && [&full, &id.name].contains(&name))
    });
    match all.len() {
        0 => bail!("the folder leads to no HelmRelease {name}"),
        1 => Ok(all),
        _ => bail!("there are several HelmReleases {name}; give --name NAMESPACE/NAME"),
    }
}

/// Work that runs a program.
fn side_by_side<'a, T: Sync, R: Send>(items: &'a [T], each: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    parallel::map_on(4 * parallel::processors(), items, each)
}

fn name_of(applier: &ObjectId) -> String {
    if applier.name.is_empty() { "the cluster's folder".to_owned() } else { applier.to_string() }
}

/// The object without holdfast's patches, if it is of a kind that holds them.
fn without_patches(object: &Value) -> Value {
    Holder::of(&ObjectId::of(object)).map_or_else(|| object.clone(), |holder| holder.with(object, Vec::new()))
}
