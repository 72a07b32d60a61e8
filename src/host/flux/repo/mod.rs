//! `holdfast flux --repo`: every Kustomization and HelmRelease that a cluster's folder leads to.

mod applier;
mod build;
mod builder;
mod charts;
mod dormant;
mod generated;
mod job;
mod job_files;
mod judge;
mod late;
mod renamed;
mod resource_set;
mod scan;
mod sharing;
mod sources;
mod touched;
mod walk;
mod write;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::carrier::Holder;
use super::{FluxFlags, request};
use crate::host::gitops::charts::Charts;
use crate::host::gitops::checkout::Checkout;
use crate::host::gitops::edits::FileEdits;
use crate::host::gitops::report::Wording;
use crate::host::gitops::summary::{RepoFindings, Summary, Touch};
use crate::host::gitops::tree::View;
use crate::host::gitops::{judging, pins};
use crate::model::gitops;
use crate::model::object::ObjectId;
use crate::run::GivenFlags;
use applier::{ApplierRenderer, FluxApplier};
use build::Patches;
use builder::Builder;
use job::Jobs;
use judge::Judge;
use touched::Comparison;
use walk::RepoWalk;
use write::Writer;

const WORDING: Wording = Wording { command: "holdfast flux", key: "flux", holder: "repository", files: "files" };

pub(super) fn run(given: &GivenFlags, flags: &FluxFlags) -> Result<u8> {
    let mut request = request::of_command(given, flags)?;
    // A context's namespace means nothing to Flux.
    request.target.namespace.get_or_insert("default".to_owned());
    let checkout = Checkout::open(request, &flags.shared, View::Artifact)?;
    let session = &checkout.session;
    let builder = Builder::new(&checkout);
    let Some((mut capabilities, walks)) = checkout.start(&flags.shared, || dormant::walk_both(&builder, flags))? else {
        return Ok(0);
    };
    let (base, walk) = walks?;
    ensure!(walk.objects().next().is_some(), "{} holds no manifests", checkout.folder.display());
    let definitions =
        walk.objects().filter(|(id, _)| id.is_definition()).map(|(_, at)| &walk.object(at).manifest.value);
    let definitions = Vec::from_iter(definitions);
    definitions.iter().for_each(|definition| capabilities.expect(definition));
    let judge = Judge {
        session,
        renderer: ApplierRenderer { charts: Charts::new()?, capabilities },
        base: base.iter().flat_map(applier::all).map(|applier| (applier.id, applier)).collect(),
        patching: flags.patching(),
        jobs: Jobs::of(&walk, base.as_ref(), flags)?,
    };
    let comparison = base.as_ref().map(|base| Comparison::new(base, &walk, session));
    let (mut touched, mut unfollowed) = (Vec::new(), Vec::new());
    for applier in choose(applier::all(&walk), flags)? {
        let touch = match (&comparison, judge.base.get(applier.id)) {
            (Some(comparison), Some(base)) if !judge.jobs.is_new_for(applier.id) => comparison.touch(base, &applier),
            _ => Touch::Touched,
        };
        match touch {
            Touch::Touched => touched.push(applier),
            Touch::Untouched => {}
            Touch::Unfollowed(why) => unfollowed.push((applier, why)),
        }
    }
    let judged = judging::all(&judge, &touched, &definitions)?;
    if flags.shared.manifests {
        return judging::print_manifests(&judged, session);
    }

    let faults = walk.nodes.iter().flat_map(|node| &node.built).flat_map(|built| built.faults.clone()).collect();
    let findings = RepoFindings { judged: &judged, unfollowed: &unfollowed, faults };
    let mut summary = Summary::of(findings, session.request(), flags.shared.checks());
    summary.outcome.notes.extend(walk.guesses());
    let mut changed = Default::default();
    if flags.shared.in_place && summary.outcome.exit_code() == 0 && pins::are_outdated(&summary.pins) {
        let writer = Writer::place(&walk, &judged).context("no pin was written")?;
        let after = RepoWalk::new(&builder, checkout.tree.clone(), Patches::Committed, None);
        after.and_then(|after| writer.verify(&after, &judged)).context("no pin was written, since with the pins")?;
        changed = writer.changed;
    }
    let mut edits = FileEdits::new(&checkout.tree, changed);
    if flags.shared.in_place {
        let passes = summary.outcome.exit_code() == 0;
        job_files::write(&walk, &judge.jobs, &judged, passes, &mut edits).context("nothing was written")?;
    }
    summary.tell(&WORDING, session, &flags.shared)?;
    checkout.write(&edits)?;
    Ok(summary.outcome.exit_code())
}

/// Those that `--name` names.
fn choose<'a>(mut all: Vec<FluxApplier<'a>>, flags: &FluxFlags) -> Result<Vec<FluxApplier<'a>>> {
    let Some(name) = &flags.name else {
        ensure!(!flags.shared.manifests, "with --repo, --manifests needs --name");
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

/// The object without holdfast's patches, if it is of a kind that holds them.
fn without_patches(object: &Value) -> Value {
    Holder::of(&ObjectId::of(object)).map_or_else(|| object.clone(), |holder| holder.with(object, Vec::new()))
}
