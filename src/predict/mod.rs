//! Works out what the server would store: the applier's merge, then the server's defaults and clean-ups.

mod apply;
mod merge;
mod method;
mod owned;
mod server;
pub(crate) mod settle;

use serde_json::Value;

use crate::object::ObjectId;
use crate::path::FieldPath;
use crate::rules::crd::Schema;
use crate::schema::Shape;
use crate::version::KubeVersion;

pub(crate) use apply::Contested;
pub(crate) use merge::merge_patch;
pub(crate) use method::{Method, Style, helm_release};
use settle::Flaw;

/// How the server reads the objects of one kind.
#[derive(Clone, Copy)]
pub(crate) struct Model<'a> {
    pub(crate) shape: Shape<'a>,
    /// A custom kind's schema.
    pub(crate) schema: Option<Schema<'a>>,
    pub(crate) version: KubeVersion,
}

/// An update as the server's validation would see it.
pub(crate) struct Prediction {
    /// The manifest merged into the live object, as it is spelt.
    pub(crate) merged: Value,
    /// The live object, settled.
    pub(crate) old: Value,
    /// The merged object, settled.
    pub(crate) new: Value,
    /// What the server could not decode in the merged object.
    pub(crate) flaws: Vec<Flaw>,
    /// Fields that the update would take from other managers.
    pub(crate) contested: Vec<Contested>,
}

impl Model<'_> {
    /// The object as the server holds it after decoding, in a form where equal values are spelt alike.
    pub(crate) fn settle(&self, object: &Value) -> (Value, Vec<Flaw>) {
        let mut flaws = Vec::new();
        let mut settled = object.clone();
        match self.schema {
            Some(schema) => {
                flaws.extend(schema.settle(&mut settled).into_iter().map(Flaw::Undeclared));
                if let Some(metadata) = settled.get_mut("metadata") {
                    settle::settle(
                        metadata,
                        Shape::metadata(),
                        &FieldPath::of(&["metadata"]),
                        self.version,
                        &mut flaws,
                    );
                }
            }
            None => settle::settle(&mut settled, self.shape, &FieldPath::default(), self.version, &mut flaws),
        }
        (settled, flaws)
    }

    /// The object that creating this manifest would store, as far as the manifest tells.
    pub(crate) fn afresh(&self, id: &ObjectId, manifest: &Value) -> (Value, Vec<Flaw>) {
        let (mut created, flaws) = self.settle(&merge::without_nulls(manifest));
        server::decode(id, &mut created);
        (created, flaws)
    }

    /// Predicts the update of `live`, which holds no `managedFields`, by `manifest`.
    pub(crate) fn predict(&self, id: &ObjectId, manifest: &Value, live: &Value, method: &Method) -> Prediction {
        let mut contested = Vec::new();
        let previous = method.previous.as_ref().unwrap_or(&Value::Null);
        let mut merged = match method.style {
            Style::Strategic => merge::strategic(previous, manifest, live, self.shape),
            Style::ThreeWay => merge::three_way(previous, manifest, live),
            Style::TwoWay => merge::two_way(previous, manifest, live),
            Style::Apply { .. } => apply::apply(manifest, live, self.shape, &method.owners, &mut contested),
            Style::Replace => merge::replace(manifest, live),
        };
        if self.schema.is_none_or(|schema| schema.has_status_subresource()) {
            FieldPath::of(&["status"]).put(&mut merged, live.get("status").cloned());
            contested.retain(|field| !field.path.is_within(&FieldPath::of(&["status"])));
        }
        let (mut old, _) = self.settle(live);
        let (mut new, flaws) = self.settle(&merged);
        server::decode(id, &mut old);
        server::update(id, &mut new, &old);
        Prediction { merged, old, new, flaws, contested }
    }
}
