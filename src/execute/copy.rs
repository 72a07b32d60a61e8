//! Starts the Jobs that copy, takes in their results, and removes them.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::copy_watch::{LastCopy, Watch};
use super::progress::CopyReport;
use super::remove;
use crate::cluster::api::Api;
use crate::kinds::writers::COPY_LABEL;
use crate::kinds::{claim, pod};
use crate::live::server::Verb;
use crate::model::lookup::List;
use crate::model::object::{ObjectId, name, namespace};
use crate::plan::moving::job::{self, CopyTask};
use crate::plan::moving::{ClaimMove, DataMove};
use crate::plan::volume::named_by;
use crate::plan::write_of;

/// Creates the staging claim if there is none, and the Job.
pub(super) fn start(api: &Api, claim: &ClaimMove, task: CopyTask) -> Result<()> {
    stop(api, claim)?;
    await_stopped(api, claim)?;
    let create = |object: Value| api.send("create", &write_of(&object, Verb::Create, object.clone()));
    if api.by_name(&claim.staging)?.is_none() {
        create(claim.staging.clone())?;
    }
    create(job::for_task(&claim.job, task, claim.begun))?;
    if task != CopyTask::Cold {
        api.say(&format!("copying {} with Job {}", claim.id(), name(&claim.job)));
    }
    Ok(())
}

pub(super) fn stop(api: &Api, claim: &ClaimMove) -> Result<()> {
    if let Some(job) = api.by_name(&claim.job)? {
        remove::delete_leftover(api, &job, |now| now["metadata"]["labels"][COPY_LABEL] == name(&claim.job))?;
    }
    pods(api, claim)?.iter().try_for_each(|pod| remove::delete_leftover(api, pod, |_| true))
}

/// The same, for a copy that is verified. A pod holds its claims until it is gone, and the application is down meanwhile.
pub(super) fn remove_verified(api: &Api, claim: &ClaimMove) -> Result<()> {
    let pods = pods(api, claim)?;
    stop(api, claim)?;
    // The kubelet must have unmounted such a volume, or it refuses the next pod and backs off.
    if claim::is_for_one_pod(&claim.staging) {
        return Ok(());
    }
    pods.iter().try_for_each(|pod| remove::delete_without_grace(api, pod))
}

pub(super) fn await_stopped(api: &Api, claim: &ClaimMove) -> Result<()> {
    api.wait(&format!("the copy of {} to stop", claim.id()), || {
        Ok(pods(api, claim)?.first().map(|pod| format!("{} is still there", ObjectId::of(pod))))
    })
}

pub(super) fn pods(api: &Api, claim: &ClaimMove) -> Result<Vec<Value>> {
    match api.labelled("v1", pod::KIND, namespace(&claim.job), &format!("{COPY_LABEL}={}", name(&claim.job)))? {
        List::Known(pods) => Ok(pods.to_vec()),
        List::Unknown(why) => bail!("cannot see the pod that copies: {why}"),
    }
}

/// Waits until all is copied that can be while the application runs. It gives how long the rest should take, if that is
/// known.
pub(super) fn await_first(api: &Api, data_move: &mut DataMove) -> Result<Option<Duration>> {
    let reports = Watch::new(api, None).until_done(&mut data_move.claims)?;
    let mut longest = Some(Duration::ZERO);
    for (claim, report) in data_move.claims.iter_mut().zip(&reports).filter(|(claim, _)| claim.copies()) {
        claim.begun = true;
        claim.reread_safeguards(api)?;
        name_omissions(api, claim, report.as_ref());
        longest = match report {
            Some(CopyReport::Waiting { last_round, .. }) => longest.map(|longest| longest.max(*last_round)),
            Some(_) | None => None,
        };
    }
    Ok(longest)
}

/// Tells the Jobs that the writers have stopped, and waits until every copy is verified. That should take `expected`.
pub(super) fn await_last(api: &Api, data_move: &mut DataMove, expected: Duration) -> Result<()> {
    let standstill = data_move.standstill.as_mut().expect("the last copies follow the start of the standstill");
    let reports = Watch::new(api, Some(LastCopy { standstill, expected })).until_done(&mut data_move.claims)?;
    data_move.ensure_known(api, &data_move.paused)?;
    for (claim, report) in data_move.claims.iter_mut().zip(&reports).filter(|(claim, _)| claim.copies()) {
        let staging = api.by_name(&claim.staging)?.context("the staging claim has gone")?;
        let new = named_by(api, &staging)?.context("the staging claim has no volume")?;
        // An earlier run may have set it to Retain, so what that run saved of it stays.
        if claim.new.as_ref().is_none_or(|known| name(known) != name(&new)) {
            claim.new = Some(new);
        }
        api.say(&format!("verified the copy of {}", claim.id()));
        name_omissions(api, claim, report.as_ref());
    }
    Ok(())
}

fn name_omissions(api: &Api, claim: &ClaimMove, report: Option<&CopyReport>) {
    for omission in report.map_or(&[][..], CopyReport::omitted) {
        api.say(&format!("the copy of {} leaves out {}", claim.id(), omission.words()));
    }
}
