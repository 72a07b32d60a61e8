//! The copy of an unfinished backup, in a Secret of the cluster, from which any machine can go on.

use std::io::{Read, Write as _};
use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{Backup, SUFFIX, format};
use crate::cluster::api::{Api, exactly};
use crate::kinds::deletion::Propagation;
use crate::live::server::Verb;
use crate::model::lookup::List;
use crate::model::object::{ObjectId, annotation, text};
use crate::plan::locks::copy_id;
use crate::plan::{Facts, write_of};

/// Picks the copies.
pub(super) const SELECTOR: &str = "owner=holdfast";
const TYPE: &str = "holdfast/backup.v1";
/// The annotation with the name of the run.
const RUN: &str = "holdfast/backup";
const MAX_BYTES: u64 = 256 << 20;

/// Picks the backups of Jobs whose runs have ended.
const KEPT_SELECTOR: &str = "owner=holdfast-job";

pub(super) fn write(api: &Api, namespace: &str, backup: &Backup) -> Result<()> {
    store(api, &copy_id(namespace, &backup.name()), "holdfast", backup)
}

/// Removes the copy of a run that has ended. Where no disk outlasts the run, its backup stays under another name.
pub(super) fn retire(api: &Api, namespace: &str, backup: &Backup) -> Result<()> {
    if api.keeps_backups {
        store(api, &kept_id(namespace, &backup.name()), "holdfast-job", backup)?;
    }
    remove(api, namespace, &backup.name())
}

pub(crate) fn kept_id(namespace: &str, run: &str) -> ObjectId {
    ObjectId::new("", "Secret", Some(namespace), &format!("holdfast.ended.{}", run.to_lowercase()))
}

/// The backups that Jobs have kept, each with its namespace, as files of `folder`.
pub(crate) fn kept(facts: &Facts, namespace: Option<&str>, folder: &Path) -> Result<Vec<(String, Backup)>> {
    let List::Known(secrets) = facts.labelled("v1", "Secret", namespace, KEPT_SELECTOR)? else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    for secret in secrets.iter().filter(|secret| secret["type"] == TYPE) {
        let backup = unpack(facts, secret, folder).with_context(|| format!("cannot open {}", ObjectId::of(secret)))?;
        found.push((text(secret, "/metadata/namespace").to_owned(), Backup { has_copy: false, ..backup }));
    }
    Ok(found)
}

fn store(api: &Api, id: &ObjectId, owner: &str, backup: &Backup) -> Result<()> {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(&format::write(backup))?;
    let run = backup.name();
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": TYPE,
        "metadata": {
            "name": id.name, "namespace": id.namespace,
            "labels": {"owner": owner}, "annotations": {RUN: run},
        },
        "data": {"backup": BASE64_STANDARD.encode(packed.finish()?)},
    });
    api.send("write", &write_of(&secret, Verb::Apply { force: true }, secret.clone())).map(drop)
}

pub(super) fn remove(api: &Api, namespace: &str, run: &str) -> Result<()> {
    let Some(secret) = api.read("v1", &copy_id(namespace, run))? else { return Ok(()) };
    api.delete(&secret, &exactly(&secret, Propagation::Background))
}

/// The copies in a namespace, or with none in the whole cluster, as files of `folder`. None if this user may not list
/// them. `damaged` gets why any cannot be opened.
pub(super) fn all(
    facts: &Facts,
    namespace: Option<&str>,
    folder: &Path,
    damaged: &mut Vec<String>,
) -> Result<Option<Vec<Backup>>> {
    let List::Known(secrets) = facts.labelled("v1", "Secret", namespace, SELECTOR)? else { return Ok(None) };
    let mut found = Vec::new();
    for secret in secrets.iter().filter(|secret| secret["type"] == TYPE) {
        match unpack(facts, secret, folder) {
            Ok(backup) => found.push(backup),
            Err(error) => damaged.push(format!("cannot open {}: {error:#}", ObjectId::of(secret))),
        }
    }
    Ok(Some(found))
}

fn unpack(facts: &Facts, secret: &Value, folder: &Path) -> Result<Backup> {
    // It becomes a file's name.
    let is_plain = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let name = annotation(secret, RUN).filter(is_plain).context("it names no backup")?;
    let packed = BASE64_STANDARD.decode(text(secret, "/data/backup")).ok().context("it is damaged")?;
    let mut bytes = Vec::new();
    GzDecoder::new(packed.as_slice()).take(MAX_BYTES).read_to_end(&mut bytes)?;
    let mut backup = format::read(&folder.join(format!("{name}{SUFFIX}")), &bytes)?;
    // A Job knows its cluster only by an address that no other machine has. What it has left here is of this cluster.
    if backup.journal.cluster.uid.is_none()
        && let Ok(here) = facts.identity()
    {
        backup.journal.cluster = here;
    }
    Ok(backup)
}
