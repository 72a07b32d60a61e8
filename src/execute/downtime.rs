//! Foresees how long a move keeps pods stopped, and holds it to `--max-downtime`.
//!
//! The time counts from when the pods have stopped until they may start again. Their own stop and start are theirs.

use std::time::Duration;

use anyhow::{Result, ensure};
use humantime::format_duration;

use crate::cluster::api::Api;
use crate::plan::moving::DataMove;

/// What the switch of the claims adds to the last copy.
const SWITCH: Duration = Duration::from_secs(1);

/// `last_copy` is how long the last round should take, if that is known.
pub(super) fn foresee(api: &Api, data_move: &DataMove, last_copy: Option<Duration>, limit: Duration) -> Result<()> {
    let stopped = data_move.replica().map_or("the application".to_owned(), |replica| replica.pod.to_string());
    let limit_text = format_duration(limit);
    let Some(last_copy) = last_copy else {
        let why = if data_move.claims.iter().any(|claim| claim.copies() && !claim.live) {
            "no second pod can mount the claim"
        } else {
            "the copy's log cannot be read"
        };
        api.say(&format!("cannot foresee the downtime, since {why}; {stopped} is stopped for at most {limit_text}"));
        return Ok(());
    };
    let expected = format_duration(last_copy + SWITCH);
    ensure!(
        last_copy + SWITCH <= limit,
        "{stopped} would be down for about {expected}, and --max-downtime is {limit_text}, so it was not stopped"
    );
    api.say(&format!("expecting {stopped} to be down for about {expected}, beside its own stop and start"));
    Ok(())
}

/// `doing` says what has taken so long.
pub(super) fn ensure_within_limit(api: &Api, doing: &str) -> Result<()> {
    let Some((since, limit)) = api.downtime.get() else { return Ok(()) };
    let is_within = api.server().now() - since <= limit;
    ensure!(is_within, "gave up at the --max-downtime of {}, while {doing}", format_duration(limit));
    Ok(())
}
