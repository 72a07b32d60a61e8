//! Points Services, policies and budgets at a temporary label of their pods, and back.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::managers;
use super::workload::set_labels;
use crate::cluster::api::Api;
use crate::kinds::pod;
use crate::kinds::workload::has_ended;
use crate::model::labels::Labels;
use crate::model::object::namespace;
use crate::plan::handover::{Bridge, Handover};

/// Controllers and network plugins watch pods and selectors apart, and none reports what it has seen. Each change gets
/// this long to reach them before the one that relies on it.
const WATCH_LAG: Duration = Duration::from_millis(1500);

pub(super) fn label_pods(api: &Api, bridge: &Bridge) -> Result<()> {
    for selector in &bridge.selectors {
        for pod in api.selected("v1", pod::KIND, namespace(&bridge.object), selector)?.iter() {
            set_labels(api, pod, missing_label(bridge, pod))?;
        }
    }
    Ok(())
}

/// The bridge's label, if the pod needs it and lacks it.
pub(super) fn missing_label(bridge: &Bridge, pod: &Value) -> Labels {
    let label = bridge.label();
    if pod["metadata"]["labels"][&label].is_null() && bridge.covers(pod) && !has_ended(pod) {
        return Labels::from_iter([(label, json!("true"))]);
    }
    Labels::new()
}

pub(super) fn unlabel_pods(api: &Api, bridge: &Bridge) -> Result<()> {
    if bridge.selectors.is_empty() {
        return Ok(());
    }
    let labelled = json!({"matchLabels": {bridge.label(): "true"}});
    for pod in api.selected("v1", pod::KIND, namespace(&bridge.object), &labelled)?.iter() {
        set_labels(api, pod, Labels::from_iter([(bridge.label(), Value::Null)]))?;
    }
    Ok(())
}

pub(super) fn open(api: &Api, bridge: &Bridge) -> Result<()> {
    point(api, bridge, &bridge.during).map(drop)
}

/// Gives the object as it then is, unless it has gone.
pub(super) fn close(api: &Api, bridge: &Bridge) -> Result<Option<Value>> {
    let Some(closed) = point(api, bridge, &bridge.after)? else { return Ok(None) };
    managers::restore(api, &closed, &bridge.object)?;
    Ok(Some(closed))
}

fn point(api: &Api, bridge: &Bridge, spec: &Value) -> Result<Option<Value>> {
    let Some(now) = api.reread(&bridge.object)? else { return Ok(None) };
    match bridge.patch(&now, spec) {
        Some(change) => api.patch(&now, change).map(Some),
        None => Ok(Some(now)),
    }
}

/// Where no pod runs, nothing can lose a connection. `pods_run` remembers that for the whole plan.
pub(super) fn await_watchers(api: &Api, handover: &Handover, pods_run: &mut Option<bool>) -> Result<()> {
    if pods_run.is_none() {
        let bridged = handover.bridges.iter().map(|bridge| &bridge.object);
        let owners = handover.workloads.iter().map(|workload| &workload.from);
        let mut is_any_running = false;
        for home in BTreeSet::from_iter(bridged.chain(owners).map(namespace)) {
            is_any_running |= api.all("v1", pod::KIND, home)?.iter().any(is_placed);
        }
        *pods_run = Some(is_any_running);
    }
    if *pods_run == Some(true) {
        api.server().sleep(WATCH_LAG);
    }
    Ok(())
}

/// One that has a node may run before the hand-over has ended.
fn is_placed(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" || (pod["spec"]["nodeName"].is_string() && !has_ended(pod))
}
