//! `holdfast argocd --repo`: every Application that a folder leads to.

mod files;
mod job;
mod job_files;
mod job_place;
mod judge;
mod pinning;
mod preparation;
mod root;
mod touched;
mod walk;
mod write;

use anyhow::{Context, Result, bail, ensure};

use super::source::Renderers;
use super::{ArgocdFlags, request};
use crate::host::gitops::checkout::Checkout;
use crate::host::gitops::edits::FileEdits;
use crate::host::gitops::report::Wording;
use crate::host::gitops::summary::{RepoFindings, Summary, Touch};
use crate::host::gitops::tree::View;
use crate::host::gitops::{judging, pins};
use crate::model::gitops;
use crate::model::words::first_few;
use crate::run::GivenFlags;
use crate::session;
use files::Side;
use judge::Judge;
use touched::Comparison;
use walk::{AppWalk, ArgoApplier};

const WORDING: Wording = Wording { command: "holdfast argocd", key: "argocd", holder: "repository", files: "files" };

pub(super) fn run(given: &GivenFlags, flags: &ArgocdFlags) -> Result<u8> {
    let request = request::of_repository(session::read_request(given)?, flags.shared.manifests);
    let checkout = Checkout::open(request, &flags.shared, View::Clone)?;
    let session = &checkout.session;
    let Some((capabilities, ())) = checkout.start(&flags.shared, || ())? else { return Ok(0) };
    let renderers = Renderers::new(capabilities)?;
    let walk_of = |side: Side| AppWalk::new(&checkout, side, &renderers);
    let walk = walk_of(Side::After)?;
    let is_empty = walk.nodes.len() == 1 && walk.nodes[0].application.id.name.is_empty();
    ensure!(
        !is_empty || checkout.base.is_some(),
        "{} holds no Application or ApplicationSet",
        checkout.folder.display()
    );
    let base = checkout.base.as_ref().map(|_| walk_of(Side::Before)).transpose().context("--base")?;
    let judge = Judge { session, walk: &walk, base: base.as_ref(), renderers: &renderers, flags };

    let comparison = base.as_ref().map(|base| Comparison::new(base, &walk));
    let (mut touched, mut unfollowed, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for applier in choose(walk.appliers().collect(), flags)? {
        match comparison.as_ref().map_or(Touch::Touched, |comparison| comparison.touch(&applier)) {
            Touch::Untouched => {}
            _ if judge.leaves_out(&applier.node().application) => {
                left_out.push(applier.node().application.id.name.clone())
            }
            Touch::Touched => touched.push(applier),
            Touch::Unfollowed(why) => unfollowed.push((applier, why)),
        }
    }
    let judged = judging::all(&judge, &touched, &[])?;
    if flags.shared.manifests {
        return judging::print_manifests(&judged, session);
    }

    let findings = RepoFindings { judged: &judged, unfollowed: &unfollowed, faults: Vec::new() };
    let mut summary = Summary::of(findings, session.request(), flags.shared.checks());
    summary.outcome.notes.extend(walk.files.guess());
    if !left_out.is_empty() {
        summary.outcome.notes.push(format!("--destination leaves out {}.", first_few(left_out)));
    }
    let (mut changed, places) = (Default::default(), job_files::places(&judged));
    if flags.shared.in_place && summary.outcome.exit_code() == 0 && pins::are_outdated(&summary.pins) {
        changed = write::place(&walk, &judged).context("no pin was written")?;
        let after = walk_of(Side::After);
        after
            .and_then(|after| write::verify(&walk, &after, &judged))
            .context("no pin was written, since with the pins")?;
    }
    // The files as they stand must not be merged, which only a refusal tells a program.
    for note in judged.iter().filter_map(|own| own.result.as_ref().ok()?.plan.must_come_first.as_ref()) {
        summary.outcome.refuse(note);
    }
    let (mut edits, passes) = (FileEdits::new(&checkout.tree, changed), summary.outcome.exit_code() == 0);
    if flags.shared.in_place && job_files::write(&judged, &places, passes, &mut edits).context("nothing was written")? {
        let after = walk_of(Side::After)
            .and_then(|after| if passes { job_files::verify(&walk, &after, &judged) } else { Ok(()) });
        after.context("nothing was written, since with the Job")?;
    }
    summary.tell(&WORDING, session, &flags.shared)?;
    checkout.write(&edits)?;
    Ok(summary.outcome.exit_code())
}

/// Those that `--name` names.
fn choose<'a>(mut all: Vec<ArgoApplier<'a>>, flags: &ArgocdFlags) -> Result<Vec<ArgoApplier<'a>>> {
    let Some(name) = &flags.name else {
        ensure!(!flags.shared.manifests, "--manifests needs --name");
        return Ok(all);
    };
    all.retain(|applier| {
        let id = &applier.node().application.id;
        let full = format!("{}/{}", id.namespace.as_deref().unwrap_or_default(), id.name);
        gitops::is_application(id) && [&id.name, &full, &format!("Application/{full}")].contains(&name)
    });
    match all.len() {
        0 => bail!("the folder leads to no Application {name}"),
        1 => Ok(all),
        _ => bail!("there are several Applications {name}; give --name NAMESPACE/NAME"),
    }
}
