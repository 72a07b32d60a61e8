//! Works out what the server would store: the applier's merge, then the server's defaults and clean-ups.

mod apply;
mod defaults;
mod go_sort;
mod managed_fields;
mod merge;
mod method;
mod repeated;

pub(crate) mod normalize;

use serde_json::Value;

use crate::kinds::Kind;
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::model::version::KubeVersion;
use crate::schema::Shape;
use crate::schema::crd::Schema;

pub(crate) use apply::{FieldConflict, repeated_items};
pub(crate) use merge::merge_patch;
pub(crate) use method::{Method, Strategy};
use normalize::DecodeError;
pub(crate) use repeated::{ListEffect, ListFault};

/// How the server reads the objects of one kind.
#[derive(Clone, Copy)]
pub(crate) struct Decoder<'a> {
    pub(crate) shape: Shape<'a>,
    /// A custom kind's schema.
    pub(crate) schema: Option<Schema<'a>>,
    pub(crate) version: KubeVersion,
    /// Whether the server is known to have no built-in field that the table lacks.
    pub(crate) knows_fields: bool,
}

/// An update as the server's validation would see it.
pub(crate) struct Prediction {
    /// The manifest merged into the live object, as it is spelt.
    pub(crate) merged: Value,
    /// The live object, normalized.
    pub(crate) old: Value,
    /// The merged object, normalized.
    pub(crate) new: Value,
    /// What the server could not decode in the merged object.
    pub(crate) decode_errors: Vec<DecodeError>,
    /// The fields in `old` and `new` that the server may have, though holdfast does not know them.
    pub(crate) unknown_fields: Vec<FieldPath>,
    /// Fields that the update would take from other managers.
    pub(crate) conflicts: Vec<FieldConflict>,
    /// What a client's patch gets wrong in lists that use a merge key twice.
    pub(crate) list_faults: Vec<ListFault>,
}

impl Decoder<'_> {
    /// The object as the server holds it after decoding, in a form where equal values are spelt alike.
    pub(crate) fn normalize(&self, object: &Value) -> (Value, Vec<DecodeError>) {
        let mut decode_errors = Vec::new();
        let mut normalized = object.clone();
        match self.schema {
            Some(schema) => {
                decode_errors.extend(schema.normalize(&mut normalized).into_iter().map(DecodeError::Undeclared));
                if let Some(metadata) = normalized.get_mut("metadata") {
                    normalize::normalize(
                        metadata,
                        Shape::metadata(),
                        &FieldPath::of(&["metadata"]),
                        self.version,
                        &mut decode_errors,
                    );
                }
            }
            None => normalize::normalize(
                &mut normalized,
                self.shape,
                &FieldPath::default(),
                self.version,
                &mut decode_errors,
            ),
        }
        (normalized, decode_errors)
    }

    /// The object that creating this manifest would store, as far as the manifest tells.
    pub(crate) fn as_created(&self, id: &ObjectId, manifest: &Value) -> (Value, Vec<DecodeError>) {
        let (mut created, decode_errors) = match self.schema {
            // The schema tells which nulls stay.
            Some(_) => self.normalize(manifest),
            None => self.normalize(&merge::without_nulls(manifest)),
        };
        (Kind::for_id(id).decode)(&mut created);
        (created, decode_errors)
    }

    /// Puts back into a normalized built-in object those of its undeclared fields that are wanted, and lists them.
    pub(crate) fn keep_unknown(
        &self,
        normalized: &mut Value,
        spelt: &Value,
        decode_errors: &[DecodeError],
        is_wanted: impl Fn(&FieldPath) -> bool,
    ) -> Vec<FieldPath> {
        let mut kept = Vec::new();
        if self.schema.is_none() {
            for decode_error in decode_errors.iter() {
                if let DecodeError::Undeclared(path) = decode_error
                    && let Some(value) = path.get(spelt).filter(|value| !value.is_null() && is_wanted(path))
                {
                    path.put(normalized, Some(value.clone()));
                    kept.push(path.clone());
                }
            }
        }
        kept
    }

    /// Predicts the update of `live`, which holds no `managedFields`, by `manifest`.
    pub(crate) fn predict(&self, id: &ObjectId, manifest: &Value, live: &Value, method: &Method) -> Prediction {
        let mut conflicts = Vec::new();
        let previous = method.previous.as_ref().unwrap_or(&Value::Null);
        let mut merged = match method.strategy {
            Strategy::Strategic => merge::strategic(previous, manifest, live, self.shape),
            Strategy::ThreeWay => merge::three_way(previous, manifest, live),
            Strategy::TwoWay => merge::two_way(previous, manifest, live),
            Strategy::Apply { .. } => apply::apply(manifest, live, self.shape, &method.managed_fields, &mut conflicts),
            Strategy::Replace => merge::replace(manifest, live),
        };
        if self.schema.is_none_or(|schema| schema.has_status_subresource()) {
            FieldPath::of(&["status"]).put(&mut merged, live.get("status").cloned());
            conflicts.retain(|field| !field.path.is_within(&FieldPath::of(&["status"])));
        }
        let (mut old, in_live) = self.normalize(live);
        let (mut new, decode_errors) = self.normalize(&merged);
        let mut unknown_fields = self.keep_unknown(&mut old, live, &in_live, |_| true);
        let may_be_stored = |path: &FieldPath| {
            !self.knows_fields || unknown_fields.iter().any(|unknown| unknown.pattern() == path.pattern())
        };
        let sent = self.keep_unknown(&mut new, &merged, &decode_errors, may_be_stored);
        unknown_fields.extend(sent);
        let kind = Kind::for_id(id);
        (kind.decode)(&mut old);
        match kind.update {
            Some(update) => update(&mut new, &old),
            None => (kind.decode)(&mut new),
        }
        let list_faults = match method.strategy {
            Strategy::Strategic => merge::list_faults(previous, manifest, live, self.shape),
            Strategy::ThreeWay | Strategy::TwoWay | Strategy::Apply { .. } | Strategy::Replace => Vec::new(),
        };
        Prediction { merged, old, new, decode_errors, unknown_fields, conflicts, list_faults }
    }
}
