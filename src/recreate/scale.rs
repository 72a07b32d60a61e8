//! Counts of replicas that no manifest states.

use anyhow::Result;
use serde_json::{Value, json};

use super::api::Api;
use super::backup::{Backup, Current};
use super::saved;
use crate::kinds::{Family, pod, stateful_set, workload};
use crate::model::helm::release_of;
use crate::model::object::{ObjectId, namespace};

/// Gives a successor the count that its predecessor had, as a field that the next apply leaves alone.
pub(super) fn carry_over(api: &Api, successor: &Value, replicas: u64) -> Result<()> {
    let now = if successor["spec"]["replicas"] == 1 { scale(api, successor, replicas)? } else { successor.clone() };
    let mut managers = saved::managers(&now);
    saved::disown_replicas(&mut managers);
    saved::set_managers(api, &now, &managers)
}

/// Sets the count, and leaves the field with its manager, which would otherwise conflict.
fn scale(api: &Api, workload: &Value, replicas: u64) -> Result<Value> {
    let scaled = api.patch(workload, json!({"spec": {"replicas": replicas}}))?;
    saved::set_managers(api, &scaled, &saved::managers(workload))?;
    api.say(&format!("scaled {} to {replicas}", ObjectId::of(workload)));
    Ok(api.reread(workload)?.unwrap_or(scaled))
}

/// Stops the release's pods that use a claim which this run created, and may remove again. None used it before the run.
/// `stopped` gets their workloads as they were, also if this fails.
pub(crate) fn stop_users(
    api: &Api,
    backup: &Backup,
    consent: &dyn Fn(&Value) -> bool,
    stopped: &mut Vec<Value>,
) -> Result<()> {
    for entry in backup.entries.iter().filter(|entry| Family::of(&entry.old) == Family::Claim) {
        let Current::Other(claim) = entry.current(api)? else { continue };
        if !entry.has_created(&claim) || !consent(&claim) || release_of(&claim).is_none() {
            continue;
        }
        for kind in [workload::DEPLOYMENT, stateful_set::KIND] {
            for user in api.list("apps/v1", kind, namespace(&claim))?.iter().filter(|own| pod::uses(own, &claim)) {
                let is_replaced = backup.entries.iter().any(|other| other.id() == ObjectId::of(user));
                if !is_replaced && release_of(user) == release_of(&claim) && user["spec"]["replicas"] != 0 {
                    scale(api, user, 0)?;
                    stopped.push(user.clone());
                }
            }
        }
        if stopped.iter().any(|user| pod::uses(user, &claim)) {
            super::volume::await_unused(api, &claim)?;
        }
    }
    Ok(())
}

/// Undoes [`stop_users`] for a workload that nothing else has scaled up.
pub(crate) fn start_again(api: &Api, stopped: &Value) -> Result<()> {
    match api.reread(stopped)?.filter(|now| now["spec"]["replicas"] == 0) {
        Some(now) => scale(api, &now, stopped["spec"]["replicas"].as_u64().unwrap_or(1)).map(drop),
        None => Ok(()),
    }
}
