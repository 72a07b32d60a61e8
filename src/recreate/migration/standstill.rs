//! Proves that no pod has had a claim between the stop of its writers and its deletion.
//!
//! A list cannot show that, since a short pod can write and be deleted between two of them. So the server is asked
//! for every pod that was created meanwhile.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Transfer, pause};
use crate::kinds::writers::{Writers, is_writer};
use crate::model::object::{listing, namespace, uid};
use crate::recreate::api::Api;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Standstill {
    /// The resourceVersion of pods up to which it is proved.
    since: String,
    /// The uids of the pods that had ended when it began.
    ended: Vec<String>,
}

impl Standstill {
    /// For claims whose writers have stopped, and whose last copy has yet to begin.
    pub(super) fn begin(api: &Api, claims: &[Value]) -> Result<Self> {
        let since = api.cluster().version_of_pods(claims.first().and_then(namespace).unwrap_or_default())?;
        let found = pause::find(api, claims, Writers::with_pods)?;
        ensure_none(&found.pods)?;
        Ok(Self { since, ended: found.ended.iter().map(|pod| uid(pod).to_owned()).collect() })
    }

    /// Fails if one of these pods has ended only since it began.
    pub(super) fn ensure_ended_before(&self, pods: &[Value]) -> Result<()> {
        let is_new = |pod: &&Value| self.ended.iter().all(|ended| ended != uid(pod));
        ensure_none(&Vec::from_iter(pods.iter().filter(is_new).cloned()))
    }

    /// Proves it up to now. That takes a second, and the server remembers only the last minute or so.
    pub(super) fn extend(&mut self, api: &Api, transfers: &[Transfer]) -> Result<()> {
        let homes = BTreeSet::from_iter(transfers.iter().filter_map(|transfer| namespace(&transfer.source)));
        let homes = Vec::from_iter(homes);
        let Some(first) = homes.first() else { return Ok(()) };
        let next = api.cluster().version_of_pods(first)?;
        let created = api.cluster().pods_created_since(&homes, &self.since);
        let mut pods = created.context("cannot tell whether a pod has written since the last copy")?;
        pods.retain(|pod| transfers.iter().any(|transfer| is_writer(pod, &transfer.source)));
        ensure_none(&pods)?;
        self.since = next;
        Ok(())
    }
}

pub(super) fn ensure_none(pods: &[Value]) -> Result<()> {
    if !pods.is_empty() {
        bail!("something has started {} while the writers were paused", listing(pods));
    }
    Ok(())
}
