//! Markers that stand in a snapshot for values that must not be committed.
//!
//! A Secret's value, a copy of one and a checksum that may cover one become [`WITHHELD`]: any digest would let a weak
//! value be guessed. Other environment values become a salted digest where a rule can see them, so that a change
//! still shows.

use std::collections::HashMap;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::kinds::{Family, Kind};
use crate::model::object::{LAST_APPLIED, ObjectId};
use crate::model::path::FieldPath;
use crate::model::redact::{Redactor, WITHHELD, is_env_value, is_secret_value, is_withheld};

/// The length of an MD5 sum, the shortest checksum in use.
const MIN_CHECKSUM_DIGITS: usize = 32;

/// Whether this text stands for a value that cannot even be compared.
pub(crate) fn is_unknown(text: &str) -> bool {
    text == WITHHELD
}

/// Whether any part of the value was withheld.
pub(crate) fn is_in(value: &Value) -> bool {
    let mut found = false;
    visit(&mut value.clone(), &FieldPath::default(), &mut |_, text| found |= is_withheld(text));
    found
}

fn digest(salt: &str, text: &str) -> String {
    format!("{WITHHELD}:{:.32x}", Sha256::new().chain_update(salt).chain_update(text).finalize())
}

/// Replaces what must not be committed in a live object or a manifest.
pub(super) fn withhold(id: &ObjectId, object: &mut Value, salt: &str, redactor: &Redactor) {
    let judged_by_env = matches!(Kind::for_id(id).family, Family::Job | Family::Pod | Family::Custom);
    if id.is_secret() {
        // A manifest can hold a number where a Secret takes text.
        for map in ["/data", "/stringData"] {
            let values =
                object.pointer_mut(map).and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut());
            values.for_each(|value| *value = WITHHELD.into());
        }
    }
    visit(object, &FieldPath::default(), &mut |path, text| {
        let bookkeeping = path.passes("managedFields")
            || path.last_key().is_some_and(|key| ["meta.helm.sh/", "holdfast/"].iter().any(|own| key.starts_with(own)));
        let checksum = || {
            let digits = text.split(|c: char| !c.is_ascii_hexdigit()).map(str::len);
            (path.passes("annotations") || path.passes("labels") || is_env_value(path))
                && digits.max() >= Some(MIN_CHECKSUM_DIGITS)
        };
        let of_secret = || redactor.knows_secrets() || path.last_key().is_some_and(|key| key.contains("secret"));
        if bookkeeping || text.is_empty() || id.is_definition() {
            return;
        }
        if path.last_key() == Some(LAST_APPLIED) {
            let mut manifest: Value = serde_json::from_str(text).unwrap_or_default();
            withhold(id, &mut manifest, salt, redactor);
            *text = manifest.to_string();
        } else if is_secret_value(id, path)
            || redactor.leaks(path, &text.as_str().into())
            || (checksum() && of_secret())
        {
            WITHHELD.clone_into(text);
        } else if is_env_value(path) && !redactor.shows_env() {
            *text = if judged_by_env { digest(salt, text) } else { WITHHELD.to_owned() };
        }
    });
}

/// Puts back the withheld environment values that the manifest has too.
pub(crate) fn reveal<'a>(objects: impl Iterator<Item = &'a mut Value>, manifest: &Value, salt: &str) {
    let mut known = HashMap::new();
    visit(&mut manifest.clone(), &FieldPath::default(), &mut |path, text| {
        if is_env_value(path) {
            known.insert(digest(salt, text), text.clone());
        }
    });
    for object in objects.filter(|_| !known.is_empty()) {
        visit(object, &FieldPath::default(), &mut |_, text| {
            known.get(text).into_iter().for_each(|value| text.clone_from(value))
        });
    }
}

fn visit(value: &mut Value, path: &FieldPath, on_text: &mut impl FnMut(&FieldPath, &mut String)) {
    match value {
        Value::Object(map) => map.iter_mut().for_each(|(key, item)| visit(item, &path.key(key), on_text)),
        Value::Array(list) => list.iter_mut().enumerate().for_each(|(at, item)| visit(item, &path.index(at), on_text)),
        Value::String(text) => on_text(path, text),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
