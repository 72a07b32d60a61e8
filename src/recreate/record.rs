//! The copy of an unfinished backup in the cluster, from which any machine can go on. It is a Secret, like Helm's record.

use std::io::{Read, Write as _};

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::api::{Api, write_of};
use super::backup::Backup;
use super::remove::delete_leftover;
use crate::live::server::Verb;
use crate::model::lookup::List;
use crate::model::object::{ObjectId, annotation, text};

const OWNER: &str = "holdfast";
const TYPE: &str = "holdfast/backup.v1";
const FILE: &str = "holdfast/backup";
const MAX_BYTES: u64 = 256 << 20;

pub(super) fn id(namespace: &str, backup_name: &str) -> ObjectId {
    ObjectId::new("", "Secret", Some(namespace), &format!("holdfast.backup.{}", backup_name.to_lowercase()))
}

pub(super) fn is_allowed(api: &Api, namespace: &str) -> Result<bool> {
    for verb in ["get", "list", "create", "patch", "delete"] {
        if !api.may(verb, "v1", &id(namespace, "new"))? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn write(api: &Api, namespace: &str, backup_name: &str, bytes: &[u8]) -> Result<()> {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(bytes)?;
    let id = id(namespace, backup_name);
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": TYPE,
        "metadata": {"name": id.name, "namespace": namespace, "labels": {"owner": OWNER}, "annotations": {FILE: backup_name}},
        "data": {"backup": BASE64_STANDARD.encode(packed.finish()?)},
    });
    let reply = api.cluster().write(&write_of(&secret, Verb::Apply { force: true }, secret.clone()))?;
    reply.map(drop).map_err(|status| anyhow!("cannot write {id}: {}", api.refusal(&secret, &status)))
}

pub(super) fn remove(api: &Api, namespace: &str, backup_name: &str) -> Result<()> {
    api.get("v1", &id(namespace, backup_name))?.map_or(Ok(()), |secret| delete_leftover(api, &secret, |_| true))
}

/// For each namespace, whether it may have a backup; None if this user may not list them.
pub(super) fn glance(api: &Api, namespaces: &[&str]) -> Result<Vec<Option<bool>>> {
    Ok(api.cluster().has_secrets(namespaces, &format!("owner={OWNER}"))?)
}

/// The backups in a namespace, each with its name. None if this user may not list them. `damaged` gets why any cannot
/// be opened.
pub(super) fn all(api: &Api, namespace: &str, damaged: &mut Vec<String>) -> Result<Option<Vec<(String, Backup)>>> {
    let List::Known(secrets) = api.cluster().labelled("v1", "Secret", namespace, &format!("owner={OWNER}"))? else {
        return Ok(None);
    };
    let mut found = Vec::new();
    for secret in secrets.iter().filter(|secret| secret["type"] == TYPE) {
        match unpack(secret) {
            Ok(named) => found.push(named),
            Err(error) => damaged.push(format!("cannot open {}: {error:#}", ObjectId::of(secret))),
        }
    }
    Ok(Some(found))
}

fn unpack(secret: &Value) -> Result<(String, Backup)> {
    // It becomes a file's name.
    let is_plain = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let name = annotation(secret, FILE).filter(is_plain).context("it names no backup")?;
    let packed = BASE64_STANDARD.decode(text(secret, "/data/backup")).ok().context("it is damaged")?;
    let mut bytes = Vec::new();
    GzDecoder::new(packed.as_slice()).take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok((name.to_owned(), Backup::read(&bytes)?))
}
