//! `holdfast recreate`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;

use super::operator::{Operator, end_dry_run, ends_with};
use super::{Recreation, runs};
use crate::console;
use crate::input::Inputs;
use crate::run::GivenFlags;
use crate::session::{self, Session};

const DONE: &str = "Done. Now filter and apply the manifests as usual.";

pub(crate) fn run(given: &GivenFlags, operator: &Operator, paths: &[PathBuf], is_dry_run: bool) -> Result<u8> {
    let inputs = Inputs::read(paths)?;
    let session = Session::open(session::read_request(given)?)?;
    let mut recreation = Recreation::open(session, operator, &inputs.manifests, is_dry_run)?;
    if let ControlFlow::Break(status) = recreation.recover()? {
        return Ok(status);
    }
    let mut outcome = recreation.judge().map_err(|error| inputs.locate(error))?;
    outcome.refuse_unreadable(&inputs.unreadable);
    recreation.tell(&outcome);
    let plan = match recreation.plan("holdfast recreate", &outcome)? {
        ControlFlow::Continue(plan) => plan,
        ControlFlow::Break(status) => return Ok(status),
    };
    if plan.is_empty() {
        return Ok(ends_with("There is nothing to replace.", 0));
    }
    if is_dry_run {
        return Ok(end_dry_run(0));
    }
    if let Some(image) = &operator.job_image {
        return match recreation.hand_to_job(&outcome, image)? {
            ControlFlow::Continue(job) => job.leave().map(|()| ends_with(DONE, 0)),
            ControlFlow::Break(status) => Ok(status),
        };
    }
    if let ControlFlow::Break(status) = recreation.carry_out(&plan, None)? {
        return Ok(status);
    }
    console::say(DONE);
    let Recreation { runs, session, .. } = &recreation;
    let moved = runs.open.iter().find(|run| run.journal.has_moved_data());
    if let Some(run) = runs.own.map(|at| &runs.open[at]).or(moved) {
        console::say(&format!("To undo this:  {}", runs::restore_command(session.request(), run)));
    }
    recreation.tell_old_volumes();
    Ok(0)
}
