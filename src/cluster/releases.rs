//! Finds the Helm record that a release's next upgrade starts from, without downloading its history.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::Error;
use super::objects::{ListFilter, Stored};
use super::path::{ApiResource, Collection};
use super::transport::{MAX_BODY_BYTES, gunzip};
use super::{Cluster, RUNTIME};
use crate::live::{Live, Release};
use crate::manifest::Stream;
use crate::model::helm::{self, ReleaseId};
use crate::model::lookup::ServerError;
use crate::model::object::text;

/// Helm's limit on the length of a release's name.
const MAX_NAME: usize = 53;

/// What the records of a release say.
pub(super) enum History {
    Recorded { from: Record, server_side: bool, newest: u32 },
    Absent,
    Unknown(String),
}

/// The parts of Helm's `release.Release` that bear on an upgrade.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub(crate) namespace: String,
    pub(crate) manifest: String,
    pub(crate) hooks: Option<Vec<RecordedHook>>,
    /// Empty before Helm 4.
    pub(crate) apply_method: String,
    /// The values that the user gave.
    config: Option<Box<RawValue>>,
    chart: Option<RecordedChart>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct RecordedHook {
    pub(crate) path: String,
    pub(crate) manifest: String,
}

#[derive(Deserialize)]
struct RecordedChart {
    values: Option<Box<RawValue>>,
}

/// The status of each revision.
type Statuses = BTreeMap<u32, String>;

/// The kind of object in which Helm keeps its records.
pub(crate) fn record_kind() -> Result<&'static str, String> {
    match std::env::var("HELM_DRIVER").unwrap_or_default().as_str() {
        "" | "secret" | "secrets" => Ok("Secret"),
        "configmap" | "configmaps" => Ok("ConfigMap"),
        other => Err(format!("HELM_DRIVER={other} keeps no records in the cluster")),
    }
}

impl Cluster {
    /// The chart's values and the user's in the revision that an upgrade starts from. The inner error says why they
    /// are unknown.
    pub(crate) fn release_values(&self, id: &ReleaseId) -> Result<Result<Vec<Value>, String>, ServerError> {
        Ok(match RUNTIME.block_on(self.release(id))? {
            History::Recorded { from, .. } => {
                let layers = [from.chart.and_then(|chart| chart.values), from.config];
                Ok(layers.iter().flatten().filter_map(|json| serde_json::from_str(json.get()).ok()).collect())
            }
            History::Absent => Ok(Vec::new()),
            History::Unknown(why) => Err(why),
        })
    }

    /// The revision that an upgrade would make, if the release's records can be read.
    pub(crate) fn next_revision(&self, id: &ReleaseId) -> Option<u32> {
        match RUNTIME.block_on(self.release(id)).ok()? {
            History::Recorded { newest, .. } => newest.checked_add(1),
            History::Absent | History::Unknown(_) => None,
        }
    }

    pub(super) async fn release(&self, id: &ReleaseId) -> Result<History, Error> {
        let kind = match self.requester.as_ref().map_or_else(record_kind, |requester| Ok(requester.record_kind)) {
            Ok(kind) => kind,
            Err(why) => return Ok(History::Unknown(why)),
        };
        // The name can come from an annotation, and goes into a selector.
        let inner = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
        let bounded = !id.name.starts_with(['-', '.']) && !id.name.ends_with(['-', '.']);
        if id.name.len() > MAX_NAME || !bounded || !id.name.chars().all(inner) {
            return Ok(History::Absent);
        }
        let resource = ApiResource::built_in("v1", kind).expect("Secret and ConfigMap are built in");
        // A consistent list makes the server read every record in the namespace, so its cache is tried first.
        for cached in [true, false] {
            match self.history(resource.within(Some(&id.namespace)), &id.name, cached).await {
                Ok(Some(history)) => return Ok(history),
                Ok(None) => {}
                Err(error @ (Error::Forbidden { .. } | Error::Namespace(_))) => {
                    return Ok(History::Unknown(error.to_string()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(History::Unknown("its records changed while they were read".to_owned()))
    }

    /// None if the list turns out to be out of date.
    async fn history(&self, from: Collection<'_>, name: &str, cached: bool) -> Result<Option<History>, Error> {
        let labels = format!("owner=helm,name={name}");
        let selection = ListFilter { labels: &labels, metadata_only: true, cached, ..ListFilter::default() };
        let mut statuses = Statuses::new();
        for Stored { id, json } in self.list_json(from, selection).await? {
            let record = self.decode(&id, &json)?;
            let revision: Option<u32> = text(&record, "/metadata/labels/version").parse().ok();
            statuses.extend(revision.map(|revision| (revision, status(&record).to_owned())));
        }
        let newest = statuses.keys().next_back().copied().unwrap_or(0);
        let start = starting_revision(&statuses);

        // The revision after the newest must not exist, and the others must be as listed.
        let revisions: BTreeSet<_> = start.into_iter().flat_map(|start| [start, newest]).collect();
        let get = async |revision: u32| {
            let name = helm::record_name(name, revision);
            let json = self.get_json(from, &name).await?;
            Ok((revision, json.map(|json| self.decode(&from.id(&name), &json)).transpose()?))
        };
        let gets = revisions.into_iter().chain(newest.checked_add(1)).map(&get);
        let stored: BTreeMap<_, _> = try_join_all(gets).await?.into_iter().collect();
        if stored.iter().any(|(revision, now)| now.as_ref().map(status) != statuses.get(revision).map(String::as_str)) {
            return Ok(None);
        }

        let limit = self.requester.as_ref().map_or(MAX_BODY_BYTES, |requester| requester.max_record_bytes);
        let open = |revision: u32| Record::unpack(stored.get(&revision)?.as_ref()?, limit).ok();
        let recorded = |start: u32| {
            let from = open(start)?;
            let server_side = if start == newest { from.is_server_side() } else { open(newest)?.is_server_side() };
            Some(History::Recorded { from, server_side, newest })
        };
        Ok(Some(match (start, statuses.get(&newest).map(String::as_str)) {
            (Some(start), _) => {
                recorded(start).unwrap_or_else(|| History::Unknown("its record cannot be decoded".into()))
            }
            (None, None | Some("uninstalled")) => History::Absent,
            (None, Some(status)) => History::Unknown(format!("it has no deployed revision, and is {status}")),
        }))
    }
}

fn status(record: &Value) -> &str {
    text(record, "/metadata/labels/status")
}

/// Mirrors Helm's `Upgrade.prepareUpgrade`.
fn starting_revision(statuses: &Statuses) -> Option<u32> {
    let deployed = statuses.iter().rfind(|(_, status)| *status == "deployed");
    let newest = statuses.last_key_value().filter(|(_, status)| matches!(status.as_str(), "failed" | "superseded"));
    deployed.or(newest).map(|(revision, _)| *revision)
}

impl Record {
    /// Mirrors Helm's `decodeRelease`. A Secret adds a second layer of base64. The error quotes none of it.
    pub(crate) fn unpack(stored: &Value, limit: usize) -> Result<Self, String> {
        let garbled = || "its record cannot be decoded".to_owned();
        let mut bytes = BASE64_STANDARD.decode(text(stored, "/data/release")).map_err(|_| garbled())?;
        if stored["kind"] == "Secret" {
            bytes = BASE64_STANDARD.decode(bytes).map_err(|_| garbled())?;
        }
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let too_large = || format!("its record unpacks to more than the limit of {} MiB", limit >> 20);
            bytes = gunzip(&bytes, limit).map_err(|_| garbled())?.ok_or_else(too_large)?;
        }
        serde_json::from_slice(&bytes).map_err(|_| garbled())
    }

    pub(crate) fn is_server_side(&self) -> bool {
        self.apply_method == "ssa"
    }

    pub(crate) fn add_manifests(&self, id: &ReleaseId, live: &mut Live) -> Option<()> {
        // Flux keeps the records in a namespace other than the release's own.
        let namespace = if self.namespace.is_empty() { &id.namespace } else { &self.namespace };
        let manifests = Stream::read(&self.manifest).ok()?.into_manifests();
        manifests.into_iter().for_each(|manifest| live.add_previous(&manifest.value, namespace));
        Some(())
    }
}

impl History {
    pub(super) fn record(self, id: &ReleaseId, live: &mut Live) {
        let release = match self {
            Self::Recorded { from, server_side, .. } => match from.add_manifests(id, live) {
                Some(()) => Release::Recorded { server_side, from_server_side: from.is_server_side() },
                None => Release::Unknown("the manifests in its record cannot be read".to_owned()),
            },
            Self::Absent => Release::Absent,
            Self::Unknown(why) => Release::Unknown(why),
        };
        live.releases.insert(id.clone(), release);
    }
}
