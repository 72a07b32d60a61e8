//! One run at a time: a Lease for each release, or for each object that belongs to none.

use std::collections::BTreeSet;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use k8s_openapi::api::coordination::v1 as coordination;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, patch_of, write_of};
use super::{interrupt, remove};
use crate::cluster::{Access, Cluster};
use crate::kinds::Family;
use crate::kinds::deletion::Propagation;
use crate::live::server::Verb;
use crate::model::helm::{ReleaseId, release_of};
use crate::model::object::{ObjectId, name};
use crate::model::words::short_digest;

const API_VERSION: &str = "coordination.k8s.io/v1";
/// A Lease that nobody renews for this long is free.
const DURATION: Duration = Duration::from_secs(20);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How far apart two machines' clocks may be. Within it, only watching the Lease tells that it has expired.
const CLOCK_SKEW: Duration = Duration::from_secs(120);
/// Names the holder's process so that a run on the same machine can tell at once whether it lives.
const PROCESS: &str = "holdfast/process";

/// A Lease that this run holds. It is renewed until it is dropped.
pub(crate) struct Lease {
    pub(crate) id: ObjectId,
    renewer: Option<(Sender<()>, JoinHandle<()>)>,
}

fn of_release(release: &ReleaseId) -> ObjectId {
    ObjectId::new("coordination.k8s.io", "Lease", Some(&release.namespace), &format!("holdfast.{}", release.name))
}

/// The Leases that guard these objects. None can lie in a namespace that is among them.
pub(super) fn of_objects<'a>(objects: impl Iterator<Item = &'a Value> + Clone) -> BTreeSet<ObjectId> {
    let goes = |id: &ObjectId| {
        objects.clone().any(|own| Family::of(own) == Family::Namespace && id.namespace.as_deref() == Some(name(own)))
    };
    objects.clone().map(of_object).filter(|id| !goes(id)).collect()
}

fn of_object(object: &Value) -> ObjectId {
    of_release(&release_of(object).unwrap_or_else(|| {
        let id = ObjectId::of(object);
        let name = format!("{}-{}", id.kind.to_lowercase(), short_digest(&format!("{}/{}", id.group, id.name)));
        ReleaseId { namespace: id.namespace.unwrap_or_else(|| "default".to_owned()), name }
    }))
}

pub(super) fn is_allowed(api: &Api, id: &ObjectId) -> Result<bool> {
    for verb in ["get", "create", "patch", "delete"] {
        if !api.may(verb, API_VERSION, id)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Lease {
    /// None if this user cannot have one. It is an error if a live run holds it.
    pub(crate) fn take(api: &Api, access: &Access, id: &ObjectId) -> Result<Option<Self>> {
        if !is_allowed(api, id)? {
            return Ok(None);
        }
        let (host, pid) = (sysinfo::System::host_name().unwrap_or_default(), std::process::id());
        let expired = await_free(api, id)?;
        let body = serde_json::to_value(coordination::Lease {
            metadata: ObjectMeta {
                name: Some(id.name.clone()),
                namespace: id.namespace.clone(),
                annotations: Some([(PROCESS.to_owned(), process(pid).unwrap_or_default())].into()),
                uid: expired.as_ref().and_then(|lease| lease.metadata.uid.clone()),
                resource_version: expired.as_ref().and_then(|lease| lease.metadata.resource_version.clone()),
                ..ObjectMeta::default()
            },
            spec: Some(coordination::LeaseSpec {
                holder_identity: Some(format!("process {pid} on {host}")),
                lease_duration_seconds: Some(DURATION.as_secs().try_into()?),
                renew_time: Some(now()),
                ..coordination::LeaseSpec::default()
            }),
        })?;
        let write =
            if expired.is_some() { patch_of(&body, body.clone()) } else { write_of(&body, Verb::Create, body.clone()) };
        let lease = match api.cluster().write(&write)? {
            Ok(lease) => lease,
            Err(status) if status.code == 409 => bail!("another holdfast has just taken {id}; let it end"),
            Err(status) => {
                api.say(&format!("warning: nothing keeps a second run out: {}", api.refusal(&write.body, &status)));
                return Ok(None);
            }
        };
        let (access, (stop, stopped)) = (access.clone(), channel());
        let renewer = std::thread::spawn(move || {
            let Ok(cluster) = Cluster::connect(&access) else { return interrupt::raise() };
            keep(&cluster, lease, || stopped.recv_timeout(RENEW_EVERY) == Err(RecvTimeoutError::Timeout));
        });
        Ok(Some(Self { id: id.clone(), renewer: Some((stop, renewer)) }))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, renewer)) = self.renewer.take() {
            drop(stop);
            let _ = renewer.join();
        }
    }
}

/// Renews the Lease while it is wanted, and then deletes it. A run that loses it, or that cannot renew it
/// before it expires, stops as after a signal.
fn keep(cluster: &Cluster, mut lease: Value, is_wanted: impl Fn() -> bool) {
    let id = ObjectId::of(&lease);
    let mut renewed_at = Instant::now();
    while is_wanted() {
        if renewed_at.elapsed() > DURATION {
            interrupt::raise();
        }
        cluster.restart_clock();
        let version = &lease["metadata"]["resourceVersion"];
        let renewal = patch_of(&lease, json!({"metadata": {"resourceVersion": version}, "spec": {"renewTime": now()}}));
        match cluster.write(&renewal) {
            Ok(Ok(renewed)) => {
                lease = renewed;
                renewed_at = Instant::now();
            }
            // A renewal whose answer was lost has moved the version too.
            Ok(Err(_)) | Err(_) => match cluster.read(API_VERSION, &id) {
                Ok(Some(found)) if found["spec"]["holderIdentity"] == lease["spec"]["holderIdentity"] => lease = found,
                Ok(_) => return interrupt::raise(),
                Err(_) => {}
            },
        }
    }
    cluster.restart_clock();
    let _ = cluster.delete(API_VERSION, &id, &remove::exactly(&lease, Propagation::Background));
}

/// Gives the Lease once it has expired, or None if there is none.
fn await_free(api: &Api, id: &ObjectId) -> Result<Option<coordination::Lease>> {
    let read = || Ok::<_, anyhow::Error>(api.get(API_VERSION, id)?.map(coordination::Lease::deserialize).transpose()?);
    let Some(first) = read()? else { return Ok(None) };
    let spec = first.spec.clone().unwrap_or_default();
    let holder = spec.holder_identity.unwrap_or_default();
    let taken = || anyhow::anyhow!("another holdfast is working on this ({holder} holds {id}); let it end");
    let age = spec.renew_time.and_then(|time| SystemTime::from(time.0).elapsed().ok());
    let is_stale = age.is_some_and(|age| age > DURATION + CLOCK_SKEW);
    match first.metadata.annotations.as_ref().and_then(|all| is_alive(all.get(PROCESS)?)) {
        Some(true) if !is_stale => return Err(taken()),
        None if !is_stale => {}
        Some(_) | None => return Ok(Some(first)),
    }
    api.say(&format!("waiting up to {}s to see whether {holder} still holds {id}", DURATION.as_secs()));
    let started = Instant::now();
    while started.elapsed() < DURATION {
        std::thread::sleep(LOOK_EVERY);
        match read()? {
            Some(lease) if lease.spec != first.spec => return Err(taken()),
            Some(_) => {}
            None => return Ok(None),
        }
    }
    Ok(Some(first))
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
        Err(_) => std::fs::metadata("/proc/1/status").is_ok().then_some(false),
    }
}
