//! Proves that no pod has had a claim between the stop of its writers and its deletion.
//!
//! A list cannot show that, since a short pod can write and be deleted between two of them. So the server is asked
//! for every pod that was created meanwhile.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{copy, remove};
use crate::backup::OpenRun;
use crate::cluster::api::Api;
use crate::kinds::writers::{Writers, is_paused, is_writer};
use crate::model::object::{ObjectId, is_terminating, listing, namespace, text, uid};
use crate::plan::journal::{Heading, Journal};
use crate::plan::moving::{ClaimMove, DataMove, Standstill, writers_of};

const END_MARK: &str = "holdfast/claims-deleted";

/// For claims whose writers have stopped, and whose last copy has yet to begin.
pub(super) fn begin(api: &Api, data_move: &mut DataMove) -> Result<()> {
    let sources = Vec::from_iter(data_move.claims.iter().map(|claim| claim.source.clone()));
    let since = api.server().version_of_pods(sources.first().and_then(namespace).unwrap_or_default())?;
    let found = writers_of(api, &sources, Writers::with_pods)?;
    ensure_no_pod(&found.pods)?;
    data_move.standstill =
        Some(Standstill { since, ended: found.ended.iter().map(|pod| uid(pod).to_owned()).collect() });
    Ok(())
}

/// The server remembers only the last minute or so. It takes a second, unless `ends_at` has just been written to a pod.
pub(super) fn prove_until_now(
    api: &Api,
    standstill: &mut Standstill,
    claims: &[ClaimMove],
    ends_at: Option<&str>,
) -> Result<()> {
    let homes = Vec::from_iter(BTreeSet::from_iter(claims.iter().filter_map(|claim| namespace(&claim.source))));
    let Some(first) = homes.first() else { return Ok(()) };
    let now = api.server().version_of_pods(first)?;
    let created = api.server().pods_created_since(&homes, &standstill.since, ends_at);
    let mut pods = created.context("cannot tell whether a pod has written since the last copy")?;
    pods.retain(|pod| claims.iter().any(|claim| is_writer(pod, &claim.source)));
    ensure_no_pod(&pods)?;
    standstill.since = now;
    Ok(())
}

/// Makes sure that no writer has been started again, and frees the claims that are left of every pod.
pub(super) fn confirm(api: &Api, journal: &Journal) -> Result<()> {
    let data_move = &journal.data_move;
    let goes_back = journal.progress.heading == Heading::AllBack;
    let mut intact = Vec::new();
    for claim in &data_move.claims {
        if goes_back && claim.copies() {
            copy::await_stopped(api, claim)?;
        }
        intact.extend(claim.leaving(api, goes_back)?.filter(|leaving| !is_terminating(leaving)));
    }
    if intact.is_empty() {
        return Ok(());
    }
    let found = writers_of(api, &intact, Writers::with_pods)?;
    for paused in &data_move.paused {
        ensure_still_paused(api, paused, goes_back)?;
    }
    ensure_no_pod(&found.pods)?;
    if !goes_back && let Some(standstill) = &data_move.standstill {
        let mut ended_since = found.ended.clone();
        ended_since.retain(|pod| standstill.ended.iter().all(|known| known != uid(pod)));
        ensure_no_pod(&ended_since)?;
    }
    found.ended.iter().try_for_each(|pod| remove::delete_leftover(api, pod, |_| true))
}

/// Nothing is copied on the way back, so there it does not matter whether a writer has run in between.
fn ensure_still_paused(api: &Api, before: &Value, goes_back: bool) -> Result<()> {
    let Some(now) = api.reread(before)? else { return Ok(()) };
    // The pause itself is one change of its spec. An autoscaler has no generation.
    let generation = |object: &Value| object["metadata"]["generation"].as_u64().unwrap_or(0);
    let expected = generation(before) + u64::from(!is_paused(before));
    ensure!(
        is_paused(&now) && (goes_back || generation(&now) <= expected),
        "something has changed {} while it was paused; suspend what manages it first",
        ObjectId::of(before)
    );
    Ok(())
}

/// No pod can mount a claim that is being deleted, so a standstill that lasts until then lasts for good.
pub(super) fn end(api: &Api, run: &mut OpenRun) -> Result<()> {
    let goes_back = run.journal.progress.heading == Heading::AllBack;
    let DataMove { claims, standstill, .. } = &mut run.journal.data_move;
    let Some(open) = standstill else { return Ok(()) };
    if goes_back {
        *standstill = None;
        run.record(api);
        return Ok(());
    }
    let mark = mark_end(api, claims, open)?;
    let proof = prove_until_now(api, open, claims, mark.as_deref());
    let mut is_in_use = false;
    for claim in claims.iter() {
        is_in_use |= claim.moved_claim(api)?.is_some();
    }
    match proof {
        // Something has started on a verified copy since a kill, and going back would leave its writes behind.
        Err(error) if is_in_use => {
            api.warn(
                &error.context("the new volumes are in use already, so the move goes on, and the old ones are kept"),
            );
            run.journal.keep_volumes();
        }
        proof => proof?,
    }
    run.journal.data_move.standstill = None;
    run.save(api)
}

/// Writes a new text to a pod that has copied, if there still is one. A watch that shows it has shown all before it.
fn mark_end(api: &Api, claims: &[ClaimMove], standstill: &Standstill) -> Result<Option<String>> {
    let Some(claim) = claims.iter().find(|claim| claim.copies()) else { return Ok(None) };
    let Some(pod) = copy::pods(api, claim)?.pop() else { return Ok(None) };
    let mark = format!("standstill-{}-{}", standstill.since, text(&pod, "/metadata/resourceVersion"));
    Ok(api.patch(&pod, json!({"metadata": {"annotations": {END_MARK: mark}}})).ok().map(|_| mark))
}

fn ensure_no_pod(pods: &[Value]) -> Result<()> {
    ensure!(pods.is_empty(), "something has started {} while the writers were paused", listing(pods));
    Ok(())
}
