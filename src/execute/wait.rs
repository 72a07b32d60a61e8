//! Bounded waits, and the creates that may have to wait for room.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::{downtime, interrupt};
use crate::cluster::api::Api;
use crate::kinds::pod;
use crate::live::server::{Reply, Write};
use crate::live::status::Refusal;
use crate::model::object::ObjectId;

pub(super) const NOT_CAUGHT_UP: &str = "its controller has not caught up";

const FIRST_POLL: Duration = Duration::from_millis(50);
const MAX_POLL: Duration = Duration::from_secs(1);
const STUCK: Duration = Duration::from_secs(3);
const FIRST_REPORT: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(10);
/// How long the server may go on holding a deleted Service's address and ports.
const RELEASE_LAG: Duration = Duration::from_secs(10);

impl Api<'_> {
    /// Fails if a signal has come, and the present phase may stop for one.
    pub(super) fn heed_signals(&self) -> Result<()> {
        if self.phase.get().heeds_signals() { interrupt::check() } else { Ok(()) }
    }

    /// Polls until `pending` names nothing, and fails with what it last named if `--wait` runs out first.
    pub(crate) fn wait(&self, what: &str, pending: impl FnMut() -> Result<Option<String>>) -> Result<()> {
        match self.poll(what, pending)? {
            None => Ok(()),
            Some(why) => bail!(self.gave_up(what, &why)),
        }
    }

    /// The same, for pods that are stopping. `--wait` begins once the longest of their grace periods has passed.
    pub(super) fn wait_with_grace(
        &self,
        what: &str,
        pods: &[Value],
        pending: impl FnMut() -> Result<Option<String>>,
    ) -> Result<()> {
        let grace = Duration::from_secs(pods.iter().map(pod::grace_seconds).max().unwrap_or(0));
        match self.poll_for(grace.saturating_add(self.patience), what, pending)? {
            None => Ok(()),
            Some(why) => bail!("{}, beyond the grace period", self.gave_up(what, &why)),
        }
    }

    /// Waits until this very object is in a state.
    pub(super) fn await_state(&self, object: &Value, state: &str, is_reached: impl Fn(&Value) -> bool) -> Result<()> {
        self.wait(&format!("{} to be {state}", ObjectId::of(object)), || match self.reread(object)? {
            Some(now) if is_reached(&now) => Ok(None),
            Some(_) | None => Ok(Some("it is not yet".to_owned())),
        })
    }

    pub(super) fn gave_up(&self, what: &str, why: &str) -> String {
        format!("gave up after {} waiting for {what}: {why}", humantime::format_duration(self.patience))
    }

    /// [`Api::wait`], for a caller that has a way on when the time runs out.
    pub(super) fn poll(&self, what: &str, pending: impl FnMut() -> Result<Option<String>>) -> Result<Option<String>> {
        self.poll_for(self.patience, what, pending)
    }

    fn poll_for(
        &self,
        patience: Duration,
        what: &str,
        mut pending: impl FnMut() -> Result<Option<String>>,
    ) -> Result<Option<String>> {
        let started = self.server().now();
        let max_pause = if self.phase.get().is_urgent() { FIRST_POLL } else { MAX_POLL };
        let mut pause = FIRST_POLL;
        let mut report_at = FIRST_REPORT;
        while let Some(why) = pending()? {
            self.heed_signals()?;
            let waited = self.server().now() - started;
            if waited >= patience {
                return Ok(Some(why));
            }
            // A switch that is getting on ends the downtime sooner than the way back would.
            if waited >= STUCK {
                downtime::ensure_within_limit(self, &format!("waiting for {what}: {why}"))?;
            }
            if waited >= report_at {
                self.say(&format!("waiting for {what} ({}s): {why}", waited.as_secs()));
                report_at = waited + REPORT_EVERY;
            }
            self.server().sleep(pause.min(patience - waited));
            pause = (pause * 2).min(max_pause);
        }
        Ok(None)
    }

    /// Creates an object whose predecessor has just gone.
    pub(super) fn create(&self, write: &Write) -> Result<Value> {
        self.once_there_is_room(write, || Ok(self.server().write(write)?))
    }

    /// Makes sure that someone else can now create it.
    pub(super) fn dry_run_create(&self, write: &Write) -> Result<()> {
        self.once_there_is_room(write, || self.dry_run(write)).map(drop)
    }

    /// A quota, an address and a node port are each given back a moment after their object has gone.
    fn once_there_is_room(&self, write: &Write, send: impl Fn() -> Result<Reply>) -> Result<Value> {
        let started = self.server().now();
        let mut last = None;
        self.wait(&format!("room for {}", write.id), || {
            let Err(status) = last.insert(send()?) else { return Ok(None) };
            let may_pass_soon = match status.refusal() {
                Refusal::AlreadyAllocated => self.server().now() - started < RELEASE_LAG,
                refusal => matches!(refusal, Refusal::OverQuota(_)),
            };
            Ok(if may_pass_soon { Some(self.refusal(&write.body, status)) } else { None })
        })?;
        let reply = last.expect("a wait asks at least once");
        reply.map_err(|status| anyhow!("cannot create {}: {}", write.id, self.refusal(&write.body, &status)))
    }
}
