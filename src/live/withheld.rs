//! Markers that stand in a snapshot for values that must not be committed.
//!
//! Free text becomes a salted digest, so that a change still shows. But a digest lets a weak value be guessed, so a
//! Secret's value, a copy of one, a checksum that may cover one, and text that nothing compares become [`WITHHELD`].

use std::collections::HashMap;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::kinds::{Family, Kind};
use crate::model::free_text::{Class, scalars};
use crate::model::object::{LAST_APPLIED, ObjectId, owner_references};
use crate::model::path::FieldPath;
use crate::model::redact::{Redactor, WITHHELD, is_withheld};

/// The annotation that records an object's pins.
pub(crate) const PINNED: &str = "holdfast/pinned";
/// The length of an MD5 sum, the shortest checksum in use.
const MIN_CHECKSUM_DIGITS: usize = 32;

/// Whether this text stands for a value that cannot even be compared.
pub(crate) fn is_unknown(text: &str) -> bool {
    text == WITHHELD
}

/// Whether any part of the value was withheld.
pub(crate) fn is_in(value: &Value) -> bool {
    let mut found = false;
    scalars(&FieldPath::default(), value, &mut |_, scalar| found |= scalar.as_str().is_some_and(is_withheld));
    found
}

fn digest(salt: &str, text: &str) -> String {
    format!("{WITHHELD}:{:.32x}", Sha256::new().chain_update(salt).chain_update(text).finalize())
}

/// Replaces what must not be committed in a live object or a manifest.
pub(super) fn withhold(id: &ObjectId, object: &mut Value, salt: &str, redactor: &Redactor) {
    let family = Kind::for_id(id).family;
    // What a workload's controller makes is in no manifest, and repeats the workload's own text.
    let is_derived = owner_references(object).iter().any(|owner| owner["controller"] == true)
        && ["Pod", "Job", "ReplicaSet", "ControllerRevision"].contains(&id.kind.as_str());
    let judged_by_env = matches!(family, Family::Job | Family::Pod | Family::Custom);
    let marker = |path: &FieldPath, scalar: &Value| {
        let (class, text) = (redactor.class(id, path, scalar), scalar.as_str().unwrap_or_default());
        let is_checksum = (class == Class::Env || path.passes("annotations") || path.passes("labels"))
            && text.split(|c: char| !c.is_ascii_hexdigit()).any(|digits| digits.len() >= MIN_CHECKSUM_DIGITS)
            && !id.is_definition()
            && (redactor.knows_secrets() || path.last_key().is_some_and(|key| key.contains("secret")));
        let is_manifest = path.passes("annotations") && text.contains("apiVersion") && text.contains("metadata");
        let is_compared = match class {
            _ if scalar == "" => return None,
            Class::Secret => false,
            _ if is_checksum => false,
            _ if !scalar.is_string() => return None,
            Class::Name | Class::Plain => return None,
            Class::Env if redactor.shows_env() => return None,
            Class::Env => judged_by_env && !is_derived,
            Class::FreeText if family != Family::Custom && path.passes("status") => false,
            Class::FreeText => !is_derived && !is_manifest,
        };
        Some(if is_compared { digest(salt, text) } else { WITHHELD.to_owned() })
    };
    let annotations = FieldPath::of(&["metadata", "annotations"]);
    let (last_applied, pinned) = (annotations.key(LAST_APPLIED), annotations.key(PINNED));
    visit(object, &FieldPath::default(), &mut |path, scalar| {
        let embedded = || serde_json::from_str::<Map<_, _>>(scalar.as_str()?).ok();
        if let Some(manifest) = (*path == last_applied).then(embedded).flatten() {
            let mut manifest = manifest.into();
            withhold(id, &mut manifest, salt, redactor);
            *scalar = manifest.to_string().into();
        } else if let Some(record) = (*path == pinned).then(embedded).flatten() {
            let keep = |(field, wanted): (String, Value)| {
                let kept = redactor.keep(id, &field.parse().ok()?, Some(&wanted)).value().clone();
                Some((field, kept))
            };
            *scalar = record.into_iter().filter_map(keep).collect::<Value>().to_string().into();
        } else if let Some(marker) = marker(path, scalar) {
            *scalar = marker.into();
        }
    });
    let entries = object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut).into_iter().flatten();
    for fields in entries.filter_map(|entry| entry.get_mut("fieldsV1")) {
        withhold_items(fields, &FieldPath::default(), &marker);
    }
}

/// `managedFields` spells out the items of a set. They get the markers that they have in the object.
fn withhold_items(fields: &mut Value, path: &FieldPath, marker: &impl Fn(&FieldPath, &Value) -> Option<String>) {
    let Value::Object(fields) = fields else { return };
    for (key, mut inner) in std::mem::take(fields) {
        let place = key.strip_prefix("f:").map_or_else(|| path.index(0), |field| path.key(field));
        withhold_items(&mut inner, &place, marker);
        let mut item = key.strip_prefix("v:").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let mut changed = false;
        visit(&mut item, &place, &mut |path, scalar| {
            if let Some(marker) = marker(path, scalar) {
                (*scalar, changed) = (marker.into(), true);
            }
        });
        fields.insert(if changed { format!("v:{item}") } else { key }, inner);
    }
}

/// Puts back the withheld values that the manifest has too.
pub(crate) fn reveal<'a>(objects: impl Iterator<Item = &'a mut Value>, manifest: &Value, salt: &str) {
    let mut known = HashMap::new();
    scalars(&FieldPath::default(), manifest, &mut |path, scalar| {
        let Some(text) = scalar.as_str() else { return };
        known.insert(digest(salt, text), text.to_owned());
        // The server stores base64 on one line.
        if path.passes("binaryData") || path.passes("caBundle") || path.passes("request") {
            let joined = text.replace(['\r', '\n'], "");
            known.insert(digest(salt, &joined), joined);
        }
    });
    for object in objects {
        visit(object, &FieldPath::default(), &mut |_, scalar| {
            if let Some(text) = scalar.as_str().and_then(|marker| known.get(marker)) {
                *scalar = text.as_str().into();
            }
        });
    }
}

fn visit(value: &mut Value, path: &FieldPath, on_scalar: &mut impl FnMut(&FieldPath, &mut Value)) {
    match value {
        Value::Object(map) => map.iter_mut().for_each(|(key, item)| visit(item, &path.key(key), on_scalar)),
        Value::Array(list) => {
            list.iter_mut().enumerate().for_each(|(at, item)| visit(item, &path.index(at), on_scalar));
        }
        Value::String(_) | Value::Number(_) | Value::Bool(_) => on_scalar(path, value),
        Value::Null => {}
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::free_text::classify;
    use crate::schema::{self, Form, Shape};

    fn find_free_text(id: &ObjectId, shape: Shape, path: &FieldPath, found: &mut BTreeSet<String>) {
        match shape.form() {
            Form::Struct => shape.fields().for_each(|(key, field)| find_free_text(id, field, &path.key(key), found)),
            Form::Map => find_free_text(id, shape.under("*"), &path.key("*"), found),
            Form::List => find_free_text(id, shape.item(), &path.index(0), found),
            Form::Bool | Form::Int | Form::Any => {}
            form => {
                let sample = if form == Form::Quantity { "1Gi" } else { "some-text" };
                if !matches!(classify(id, &Value::Null, path, &sample.into()), Class::Name | Class::Plain) {
                    assert!(shape.choices().is_none(), "{path} is an enum");
                    let path = path.to_string().replace("[0]", "").replace(r#"["*"]"#, "");
                    let keys = Vec::from_iter(path.split('.'));
                    let kept = if matches!(keys.last(), Some(&("value" | "name"))) { 2 } else { 1 };
                    found.insert(keys[keys.len().saturating_sub(kept)..].join("."));
                }
            }
        }
    }

    /// A field that a new Kubernetes release brings is free text until it is put on the list.
    #[test]
    fn the_free_text_of_built_in_kinds_is_these_fields() {
        let mut found = BTreeSet::new();
        for resource in schema::resources() {
            let id = ObjectId::of(&serde_json::json!({"apiVersion": resource.api_version, "kind": resource.kind}));
            let shape = Shape::of(resource.api_version, resource.kind).expect("it is built in");
            find_free_text(&id, shape, &FieldPath::default(), &mut found);
        }
        assert_eq!(
            Vec::from_iter(found).join(" "),
            "annotations args binaryData bindMountOptions caBundle command data description diskURI env.value \
             expression extra gateway gmsaCredentialSpec httpHeaders.value message messageExpression mountOptions note \
             options options.name options.value parameters registry reportingComponent reportingInstance repository \
             selfLink string stringData strings stubPKCS10Request system trustBundle unverifiedUserAnnotations url \
             userAnnotations valueExpression versions volumeAttributes"
        );
    }
}
