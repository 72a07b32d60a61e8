//! Markers that stand for hidden values, in a snapshot and in the view of a gate that cannot tell its caller.
//!
//! Any digest that its reader can compute confirms a guess, so each hidden value becomes the same word, [`WITHHELD`].
//! With a key that is not in the file, a snapshot holds digests of those that a rule may compare. Snapshots of release
//! 0.1.0 hold digests with no key, which are still compared.

#[cfg(feature = "cli")]
mod cleared;
mod hashes;
mod key;

use std::collections::HashMap;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::kinds::{Family, Kind};
use crate::model::free_text::{Class, scalars};
use crate::model::object::{LAST_APPLIED, ObjectId, controller_of, uid};
use crate::model::path::FieldPath;
use crate::model::redact::{HIDDEN, Redactor, WITHHELD, is_withheld};
#[cfg(feature = "cli")]
pub(crate) use cleared::Cleared;
pub(crate) use hashes::{Pseudonyms, has_hashed_name};
pub(crate) use key::{KEY_VARIABLE, SnapshotKey};

/// The annotation that records an object's pins.
pub(crate) const PINNED: &str = "holdfast/pinned";
/// Why nothing is known of an object for which [`has_hashed_name`] holds.
#[cfg(feature = "cli")]
pub(crate) const HASHED_NAME: &str = "its name ends in a hash, which would confirm a guess at its content";

/// Whether this text stands for a value that cannot even be compared.
pub(crate) fn is_unknown(text: &str) -> bool {
    text == WITHHELD
}

/// Whether the two may be the same, for all that is known of the live one.
pub(crate) fn may_equal(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::String(text), _) if is_unknown(text) => true,
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| may_equal(live, wanted))
        }
        (Value::Object(live), Value::Object(wanted)) => {
            let has_like =
                |(key, live): (&String, &Value)| wanted.get(key).is_some_and(|wanted| may_equal(live, wanted));
            live.len() == wanted.len() && live.iter().all(has_like)
        }
        _ => live == wanted,
    }
}

/// Whether any part of the value was withheld.
pub(crate) fn is_in(value: &Value) -> bool {
    let mut found = false;
    scalars(&FieldPath::default(), value, &mut |_, scalar| found |= scalar.as_str().is_some_and(is_withheld));
    found
}

/// Release 0.1.0 took the object's uid for a salt.
fn digest(salt: &str, text: &str) -> String {
    format!("{WITHHELD}:{:.32x}", Sha256::new().chain_update(salt).chain_update(text).finalize())
}

/// The salt for the digests of a live object and of its last manifest; None if nothing will compare them.
pub(super) fn salt_for(key: &SnapshotKey, id: &ObjectId, live: &Value) -> Option<String> {
    // What a workload's controller makes is in no manifest, and repeats the workload's own text.
    let is_derived =
        controller_of(live).is_some() && ["Pod", "Job", "ReplicaSet", "ControllerRevision"].contains(&&*id.kind);
    if is_derived { None } else { Some(key.salt(uid(live))) }
}

/// Replaces the hidden values of a live object or a manifest, and all that is made from them.
pub(super) fn withhold(id: &ObjectId, object: &mut Value, redactor: &Redactor, salt: Option<&str>) {
    withhold_at(id, &FieldPath::default(), object, redactor, salt);
    let entries = object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut).into_iter().flatten();
    for fields in entries.filter_map(|entry| entry.get_mut("fieldsV1")) {
        withhold_items(id, &FieldPath::default(), fields, redactor, salt);
    }
}

/// The same for the value at one place.
fn withhold_at(id: &ObjectId, place: &FieldPath, value: &mut Value, redactor: &Redactor, salt: Option<&str>) {
    let annotations = FieldPath::of(&["metadata", "annotations"]);
    let (last_applied, pinned) = (annotations.key(LAST_APPLIED), annotations.key(PINNED));
    visit(value, place, &mut |path, scalar| {
        if *path == last_applied
            && let Some(manifest) = embedded(scalar)
        {
            let mut manifest = manifest.into();
            withhold(id, &mut manifest, redactor, salt);
            *scalar = manifest.to_string().into();
        } else if *path == pinned
            && let Some(record) = embedded(scalar)
        {
            *scalar = withhold_record(id, record, redactor).to_string().into();
        } else if is_hidden(id, path, scalar, redactor) {
            *scalar = match (salt, scalar.as_str()) {
                (Some(salt), Some(text)) if is_compared(id, path, scalar, redactor) => digest(salt, text).into(),
                _ => WITHHELD.into(),
            };
        }
    });
}

fn embedded(annotation: &Value) -> Option<Map<String, Value>> {
    serde_json::from_str(annotation.as_str()?).ok()
}

fn is_hidden(id: &ObjectId, path: &FieldPath, scalar: &Value, redactor: &Redactor) -> bool {
    if scalar == "" {
        return false;
    }
    let is_schema = id.is_definition() && !path.is_within(&FieldPath::of(&["metadata"]));
    let is_hash = !is_schema && scalar.as_str().is_some_and(|text| hashes::is_hash(path, text));
    match redactor.class(id, path, scalar) {
        Class::Name | Class::Plain => is_hash,
        Class::Env => is_hash || !redactor.shows_env(),
        Class::FreeText | Class::Secret => true,
    }
}

/// Whether a hidden value gets a digest. A Secret's never does, since the key is less guarded than the Secret.
fn is_compared(id: &ObjectId, path: &FieldPath, scalar: &Value, redactor: &Redactor) -> bool {
    let family = Kind::for_id(id).family;
    let text = scalar.as_str().unwrap_or_default();
    let is_manifest = path.passes("annotations") && text.contains("apiVersion") && text.contains("metadata");
    match redactor.class(id, path, scalar) {
        Class::Secret => false,
        Class::Env => matches!(family, Family::Job | Family::Pod | Family::Custom),
        Class::Name | Class::Plain | Class::FreeText => {
            !is_manifest && (family == Family::Custom || !path.passes("status"))
        }
    }
}

/// The record of pins, which an earlier release wrote with free text.
fn withhold_record(id: &ObjectId, record: Map<String, Value>, redactor: &Redactor) -> Value {
    let mut kept = Map::new();
    for (field, wanted) in record {
        let Ok(place) = field.parse() else { continue };
        let mut wanted = redactor.keep(id, &place, Some(&wanted)).value().clone();
        visit(&mut wanted, &place, &mut |path, scalar| {
            if scalar.as_str().is_some_and(|text| hashes::is_hash(path, text)) {
                *scalar = HIDDEN.into();
            }
        });
        kept.insert(field, wanted);
    }
    kept.into()
}

/// `managedFields` spells out the items of a set, and the keys of a list's items. They get the object's own markers.
fn withhold_items(id: &ObjectId, path: &FieldPath, fields: &mut Value, redactor: &Redactor, salt: Option<&str>) {
    let Value::Object(fields) = fields else { return };
    for (mut key, mut inner) in std::mem::take(fields) {
        let place = key.strip_prefix("f:").map_or_else(|| path.index(0), |field| path.key(field));
        withhold_items(id, &place, &mut inner, redactor, salt);
        if let Some((sort @ ("v" | "k"), json)) = key.split_once(':')
            && let Ok(spelt) = serde_json::from_str::<Value>(json)
        {
            let mut item = spelt.clone();
            withhold_at(id, &place, &mut item, redactor, salt);
            if item != spelt {
                key = format!("{sort}:{item}");
            }
        }
        fields.insert(key, inner);
    }
}

/// Puts back the values that the manifest has too, where there is a digest of them.
pub(crate) fn reveal<'a>(
    objects: impl Iterator<Item = &'a mut Value>,
    manifest: &Value,
    uid: &str,
    key: Option<&SnapshotKey>,
) {
    let mut salts = vec![uid.to_owned()];
    salts.extend(key.map(|key| key.salt(uid)));
    let mut known = HashMap::new();
    let mut add = |text: &str| known.extend(salts.iter().map(|salt| (digest(salt, text), text.to_owned())));
    scalars(&FieldPath::default(), manifest, &mut |path, scalar| {
        let Some(text) = scalar.as_str() else { return };
        add(text);
        // The server stores base64 on one line.
        if path.passes("binaryData") || path.passes("caBundle") || path.passes("request") {
            add(&text.replace(['\r', '\n'], ""));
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
    use crate::schema::{self, Shape, ShapeForm};

    fn find_free_text(id: &ObjectId, shape: Shape, path: &FieldPath, found: &mut BTreeSet<String>) {
        match shape.form() {
            ShapeForm::Struct => {
                shape.fields().for_each(|(key, field)| find_free_text(id, field, &path.key(key), found))
            }
            ShapeForm::Map => find_free_text(id, shape.under("*"), &path.key("*"), found),
            ShapeForm::List => find_free_text(id, shape.item(), &path.index(0), found),
            ShapeForm::Bool | ShapeForm::Int | ShapeForm::Any => {}
            form => {
                let sample = if form == ShapeForm::Quantity { "1Gi" } else { "some-text" };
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
             options options.name options.value parameters path registry reportingComponent reportingInstance repository \
             selfLink string stringData strings stubPKCS10Request system trustBundle unverifiedUserAnnotations url \
             userAnnotations valueExpression versions volumeAttributes"
        );
    }
}
