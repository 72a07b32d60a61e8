//! A kind in Helm's record that the cluster no longer serves. Helm fails on it, and blames the chart.

use std::collections::BTreeSet;

use super::Contents;
use crate::live::server::Server;
use crate::live::{Live, Release};
use crate::model::lookup::ServerError;
use crate::model::object::{group_and_version, text};
use crate::model::words::shell_word;
use crate::run::Request;
use crate::schema;

/// A note for each such kind, with its remedy.
pub(crate) fn unserved_kinds(
    contents: &Contents,
    live: &Live,
    run: &Request,
    server: Option<&dyn Server>,
) -> Result<Vec<String>, ServerError> {
    let Some(release) = run.target.release.as_ref() else { return Ok(Vec::new()) };
    if run.input.is_partial {
        return Ok(Vec::new());
    }
    if !matches!(live.releases.get(release), Some(Release::Recorded { .. })) {
        return Ok(Vec::new());
    }
    let mut unserved = BTreeSet::new();
    // The lookup of a dropped object has told whether its kind is served.
    for (id, last) in &contents.dropped {
        let kind = (text(last, "/apiVersion").to_owned(), id.kind.clone());
        if live.unserved.contains(&kind) {
            unserved.insert(kind);
        }
    }
    let mut earlier = BTreeSet::new();
    for rendered in &contents.objects {
        let api_version = live.previous_api_version(&rendered.id).filter(|last| last != rendered.api_version);
        earlier.extend(api_version.map(|api_version| (api_version, rendered.id.kind.clone())));
    }
    for (api_version, kind) in earlier {
        if let Some(server) = server
            && !server.serves(&api_version, &kind)?
        {
            unserved.insert((api_version, kind));
        }
    }
    let repair =
        format!("helm mapkubeapis {} --namespace {}", shell_word(&release.name), shell_word(&release.namespace));
    let note = |(api_version, kind): (String, String)| {
        let group = group_and_version(&api_version).0;
        let is_built_in = !group.contains('.') || schema::resource(group, &kind).is_some();
        let remedy = match is_built_in {
            true => format!("Have the mapkubeapis plugin bring the record up to date:  {repair}"),
            false => format!(
                "Serve that version with its CRD again for this one upgrade, or rewrite the record with a --mapfile \
                 for:  {repair}"
            ),
        };
        format!(
            "Helm's record of the release has {kind} in {api_version}, which the cluster no longer serves. The chart \
             is not at fault, and Helm cannot go on from that record. {remedy}"
        )
    };
    Ok(unserved.into_iter().map(note).collect())
}
