//! What `holdfast flux` and `holdfast argocd` share: a repository before and after a change, its sources and charts,
//! the judging of many appliers side by side, and the report.

pub(crate) mod blocks;
pub(crate) mod capabilities;
pub(crate) mod charts;
pub(crate) mod checkout;
pub(crate) mod edits;
pub(crate) mod flags;
pub(crate) mod inputs;
pub(crate) mod job;
pub(crate) mod judging;
pub(crate) mod operations;
pub(crate) mod pins;
pub(crate) mod removals;
pub(crate) mod report;
pub(crate) mod repositories;
pub(crate) mod summary;
pub(crate) mod tree;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use tempfile::NamedTempFile;

use crate::judge::CheckError;
use crate::live::Origin;
use crate::manifest::Manifest;
use crate::model::lookup::{Lookup, Reader};
use crate::model::object::ObjectId;
use crate::model::outcome::Outcome;
use crate::model::parallel;
use crate::model::status::Concern;
use crate::render::kustomize;
use crate::render::program::MissingProgram;
use crate::report::Rerun;
use crate::run::Request;
use crate::session::{self, Session, StandIn};
use flags::RepoFlags;

/// A session that is aimed at no applier yet. Its advice is a command that writes the pins, since a check would only
/// find them missing.
pub(crate) fn open_session(request: Request, stand_in: Option<StandIn>, flags: &RepoFlags) -> Result<Session> {
    let mut session = Session::blank(session::access_of(&request)?, stand_in, request)?;
    session.style.recreate_command = String::new();
    if let Rerun::Command(command) = &mut session.style.rerun
        && flags.checks()
    {
        *command = report::in_place(command.clone());
    }
    Ok(session)
}

/// Why one thing cannot be followed. A program that is missing, or a misspelt policy, fails the whole run.
pub(crate) fn reason(error: anyhow::Error) -> Result<String> {
    if error.is::<MissingProgram>() || matches!(error.downcast_ref(), Some(CheckError::Policy(_))) {
        Err(error)
    } else {
        Ok(format!("{error:#}"))
    }
}

/// A look that fails is a blind spot if the user chose to work without a cluster.
pub(crate) fn concern_of_unread(session: &Session) -> Concern {
    if session.is_offline() { Concern::BlindSpot } else { Concern::Failure }
}

/// An object that the applier reads, as it is in the cluster or in the file of live state.
pub(crate) fn find_live(api_version: &str, id: &ObjectId, session: &Session) -> Lookup {
    match session.cluster() {
        Some(cluster) => cluster.get(api_version, id).unwrap_or_else(|error| Lookup::Unknown(error.to_string())),
        None if session.live.origin == Origin::List => session.live.get(id),
        None => session.live.get(id).present().map_or_else(
            || Lookup::Unknown("it is not among the manifests, and there is no cluster to ask".to_owned()),
            Lookup::Present,
        ),
    }
}

/// The manifests with their pins and marks.
pub(crate) fn edited(outcome: &Outcome, judged: &[Manifest]) -> String {
    kustomize::stream(
        outcome.objects.iter().map(|object| object.edited.as_ref().unwrap_or(&judged[object.index].value)),
    )
}

/// What a `*` of a pattern matches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wildcard {
    CrossesFolders,
    StaysInFolder,
}

pub(crate) fn glob(pattern: &str, wildcard: Wildcard) -> Result<GlobMatcher> {
    let built = GlobBuilder::new(pattern).literal_separator(wildcard == Wildcard::StaysInFolder).build();
    Ok(built?.compile_matcher())
}

/// Work that runs a program.
pub(crate) fn side_by_side<'a, T: Sync, R: Send>(items: &'a [T], each: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    parallel::map_on(4 * parallel::processors(), items, each)
}

/// What messages call an applier. One with no name stands for the folder of `--path`.
pub(crate) fn name_of(applier: &ObjectId) -> String {
    if applier.name.is_empty() { "the cluster's folder".to_owned() } else { applier.to_string() }
}

/// Replaces a file's content in one step, through a link if it is one, and keeps its mode.
pub(crate) fn replace(path: &Path, text: &str) -> Result<()> {
    let path = path.canonicalize()?;
    let mut next = NamedTempFile::new_in(path.parent().context("it is in no folder")?)?;
    next.write_all(text.as_bytes())?;
    next.as_file().set_permissions(path.metadata()?.permissions())?;
    next.as_file().sync_all()?;
    next.persist(&path)?;
    Ok(())
}
