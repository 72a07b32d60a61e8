//! One run at a time, by Leases.
//!
//! A run renews only its first Lease in each namespace. The others name that one, and last as long as it does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::interrupt;
use crate::cluster::Cluster;
use crate::cluster::api::{Api, exactly};
use crate::kinds::deletion::Propagation;
use crate::live::server::Verb;
use crate::model::object::{ObjectId, annotation, text};
use crate::plan::locks::{LEASE_API, forbidden_namespaces};
use crate::plan::{patch_of, write_of};

/// A Lease that nobody renews for this long is free.
const DURATION: Duration = Duration::from_secs(20);
/// A holder that has not renewed it for this long stops, before another run can take it.
const RENEW_DEADLINE: Duration = Duration::from_secs(14);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const RENEW_TIMEOUT: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How far apart two machines' clocks may be. Within it, only watching the Lease tells that it has expired.
const CLOCK_SKEW: Duration = Duration::from_secs(120);
/// Names the holder's process so that a run on the same machine can tell at once whether it lives.
const PROCESS: &str = "holdfast/process";
/// Names the Lease of the same namespace that is renewed in this one's stead.
const RENEWED_AS: &str = "holdfast/renewed-as";

/// The Leases that a run holds. They are given up when this is dropped.
#[derive(Default)]
pub(crate) struct Leases {
    held: BTreeSet<ObjectId>,
    /// The name of the one that is renewed, in each namespace.
    renewed: BTreeMap<Option<String>, String>,
    /// The holders whose Leases were seen to expire.
    expired_holders: BTreeSet<String>,
    keeper: Option<(Sender<Value>, JoinHandle<()>)>,
}

impl Leases {
    /// Takes those that it does not hold yet, and tells whether it now has them all. It is an error if a live run
    /// holds one.
    pub(crate) fn take(&mut self, api: &Api, cluster: &Cluster, wanted: &BTreeSet<ObjectId>) -> Result<bool> {
        let missing = BTreeSet::from_iter(wanted.difference(&self.held).cloned());
        let forbidden = forbidden_namespaces(api, &missing)?;
        for id in missing {
            if !id.namespace.as_ref().is_some_and(|namespace| forbidden.contains(namespace))
                && let Some(lease) = self.take_one(api, &id)?
            {
                let (leases, _) = self.keeper.get_or_insert_with(|| spawn_keeper(cluster.fork(RENEW_TIMEOUT)));
                leases.send(lease)?;
                self.renewed.entry(id.namespace.clone()).or_insert(id.name.clone());
                self.held.insert(id);
            }
        }
        Ok(wanted.is_subset(&self.held))
    }

    /// None if the server refuses it.
    fn take_one(&mut self, api: &Api, id: &ObjectId) -> Result<Option<Value>> {
        let expired = self.await_free(api, id)?;
        let pid = std::process::id();
        let mut body = json!({
            "apiVersion": LEASE_API, "kind": id.kind,
            "metadata": {"name": id.name, "namespace": id.namespace, "annotations": {PROCESS: process(pid).unwrap_or_default()}},
            "spec": {
                "holderIdentity": format!("process {pid} on {}", sysinfo::System::host_name().unwrap_or_default()),
                "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now(),
            },
        });
        let renewed_as = self.renewed.get(&id.namespace);
        if renewed_as.is_some() || expired.is_some() {
            body["metadata"]["annotations"][RENEWED_AS] = json!(renewed_as);
        }
        let write = match &expired {
            Some(expired) => {
                body["metadata"]["resourceVersion"] = expired["metadata"]["resourceVersion"].clone();
                patch_of(expired, body)
            }
            None => write_of(&body, Verb::Create, body.clone()),
        };
        match api.server().write(&write)? {
            Ok(lease) => Ok(Some(lease)),
            Err(status) if status.code == 409 => bail!("another holdfast has just taken {id}; let it end"),
            Err(status) => {
                api.say(&format!("warning: nothing keeps a second run out: {}", api.refusal(&write.body, &status)));
                Ok(None)
            }
        }
    }

    /// Gives the Lease once it has expired, or None if there is none.
    fn await_free(&mut self, api: &Api, id: &ObjectId) -> Result<Option<Value>> {
        let Some(lease) = api.read(LEASE_API, id)? else { return Ok(None) };
        let holder = holder_of(&lease).to_owned();
        let renewed_name = annotation(&lease, RENEWED_AS).unwrap_or(&id.name);
        let renewed_id = ObjectId { name: renewed_name.to_owned(), ..id.clone() };
        if !self.expired_holders.contains(&holder)
            && let Some(renewed) = api.read(LEASE_API, &renewed_id)?.filter(|renewed| holder_of(renewed) == holder)
        {
            if is_in_use(api, &renewed)? {
                bail!("another holdfast is working on this ({holder} holds {id}); let it end");
            }
            self.expired_holders.insert(holder);
            // Its holder may have given it up meanwhile.
            return Ok(api.reread(&lease)?.map(|_| lease));
        }
        Ok(Some(lease))
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        if let Some((leases, keeper)) = self.keeper.take() {
            drop(leases);
            let _ = keeper.join();
        }
    }
}

fn holder_of(lease: &Value) -> &str {
    text(lease, "/spec/holderIdentity")
}

/// Whether it has expired, whatever its holder's clock says.
pub(crate) fn is_long_expired(lease: &Value) -> bool {
    let renewed_at = MicroTime::deserialize(&lease["spec"]["renewTime"]).ok();
    let age = renewed_at.and_then(|time| SystemTime::from(time.0).elapsed().ok());
    age.is_some_and(|age| age > DURATION + CLOCK_SKEW)
}

/// Whether its holder lives. That can take as long as the Lease lasts to tell.
fn is_in_use(api: &Api, lease: &Value) -> Result<bool> {
    if is_long_expired(lease) {
        return Ok(false);
    }
    if let Some(is_alive) = annotation(lease, PROCESS).and_then(is_alive) {
        return Ok(is_alive);
    }
    let (holder, id) = (holder_of(lease), ObjectId::of(lease));
    api.say(&format!("waiting up to {}s to see whether {holder} still holds {id}", DURATION.as_secs()));
    let started = Instant::now();
    while started.elapsed() < DURATION {
        std::thread::sleep(LOOK_EVERY);
        match api.by_name(lease)? {
            Some(now) if now["spec"] != lease["spec"] => return Ok(true),
            Some(_) => {}
            None => break,
        }
    }
    Ok(false)
}

fn spawn_keeper(cluster: Cluster) -> (Sender<Value>, JoinHandle<()>) {
    let (leases, taken) = channel();
    (leases, std::thread::spawn(move || keep(&cluster, &taken)))
}

/// Renews the Leases until their sender is dropped, and then deletes them. A run that loses one, or that cannot renew
/// it in time, stops as after a signal.
fn keep(cluster: &Cluster, taken: &Receiver<Value>) {
    let mut renewed = Vec::<(Value, Instant)>::new();
    let mut others = Vec::new();
    let mut due = Instant::now() + RENEW_EVERY;
    loop {
        match taken.recv_timeout(due.saturating_duration_since(Instant::now())) {
            Ok(lease) if annotation(&lease, RENEWED_AS).is_some() => others.push(lease),
            Ok(lease) => renewed.push((lease, Instant::now())),
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                renewed.retain_mut(|(lease, renewed_at)| {
                    let is_held = renew(cluster, lease, renewed_at);
                    if !is_held || renewed_at.elapsed() > RENEW_DEADLINE {
                        interrupt::raise();
                    }
                    is_held
                });
                due = Instant::now() + RENEW_EVERY;
            }
        }
    }
    for lease in others.iter().chain(renewed.iter().map(|(lease, _)| lease)) {
        cluster.restart_clock();
        // Without an answer, the others would only take as long again. They expire by themselves.
        if cluster.delete(LEASE_API, &ObjectId::of(lease), &exactly(lease, Propagation::Background)).is_err() {
            break;
        }
    }
}

/// It is false if another run has the Lease by now.
fn renew(cluster: &Cluster, lease: &mut Value, renewed_at: &mut Instant) -> bool {
    cluster.restart_clock();
    let version = &lease["metadata"]["resourceVersion"];
    let renewal = patch_of(lease, json!({"metadata": {"resourceVersion": version}, "spec": {"renewTime": now()}}));
    if let Ok(Ok(renewed)) = cluster.write(&renewal) {
        *lease = renewed;
        *renewed_at = Instant::now();
        return true;
    }
    // A renewal whose answer was lost has moved the version too.
    match cluster.read(LEASE_API, &renewal.id) {
        Ok(Some(found)) if holder_of(&found) == holder_of(lease) => *lease = found,
        Ok(_) => return false,
        Err(_) => {}
    }
    true
}

fn now() -> MicroTime {
    MicroTime(Timestamp::now())
}

/// Names a process among all machines and containers. Only Linux tells enough for that.
fn process(pid: u32) -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{} {} {pid}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").ok()?.display()))
}

/// None unless the process ran beside this one.
fn is_alive(named: &str) -> Option<bool> {
    let pid = named.rsplit(' ').next()?.parse().ok()?;
    if process(pid)? != named {
        return None;
    }
    match std::fs::read_to_string(format!("/proc/{pid}/status")) {
        Ok(status) => Some(!status.contains("State:\tZ")),
        // /proc can hide other users' processes, and then hides the first one too.
        Err(_) if std::fs::metadata("/proc/1/status").is_ok() => Some(false),
        Err(_) => None,
    }
}
