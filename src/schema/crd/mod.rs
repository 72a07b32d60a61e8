//! Decodes and validates a custom resource by its CRD's schema, as apiextensions-apiserver does.

mod blame;
mod defaulting;
mod keywords;
mod node;
#[cfg(test)]
mod tests;
mod validations;

use serde_json::Value;

use crate::cel::{Budget, Typed};
use crate::model::path::FieldPath;
use keywords::Keywords;
use node::SchemaNode;

/// One version of a CustomResourceDefinition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schema<'a> {
    version: &'a Value,
    root: &'a Value,
}

/// One reason for the server to refuse an object, or one that could not be ruled out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SchemaViolation {
    /// What differs or is wrong, as deep as can be told. It is `node` or lies inside it.
    pub(crate) path: FieldPath,
    /// Where the rule sits, in the new object.
    pub(crate) node: FieldPath,
    /// The same node in the old object, where list positions may differ.
    pub(crate) old_node: Option<FieldPath>,
    /// Made from the schema alone, so it never quotes the object.
    pub(crate) message: String,
    pub(crate) kind: ViolationKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ViolationKind {
    /// A rule that mentions `oldSelf` failed.
    Transition,
    /// A value has the wrong JSON type.
    Type,
    /// A keyword such as `required` or `enum` failed, or a rule without `oldSelf`.
    Value,
    /// A rule or pattern has no verdict.
    Unevaluated,
}

impl<'a> Schema<'a> {
    /// `None` if the CRD has no such version, or no schema for it.
    pub(crate) fn of(crd: &'a Value, version: &str) -> Option<Self> {
        let version = crd["spec"]["versions"].as_array()?.iter().find(|entry| entry["name"] == version)?;
        let root = &version["schema"]["openAPIV3Schema"];
        root.is_object().then_some(Self { version, root })
    }

    /// The `openAPIV3Schema`.
    pub(crate) fn root(&self) -> &'a Value {
        self.root
    }

    pub(crate) fn has_status_subresource(&self) -> bool {
        self.version["subresources"]["status"].is_object()
    }

    /// Does what the server does on decoding: prunes undeclared fields, which it returns, drops the nulls that are
    /// not allowed, and applies defaults.
    pub(crate) fn normalize(&self, object: &mut Value) -> Vec<FieldPath> {
        defaulting::normalize(object, self.root)
    }

    /// Judges an update, or a create if there is no `old`. Both objects must be normalized. With `ratcheting`, as from
    /// Kubernetes 1.30, a value that has not changed is forgiven all but its transition rules.
    pub(crate) fn validate(&self, new: &Value, old: Option<&Value>, ratcheting: bool) -> Vec<SchemaViolation> {
        let budget = Budget::new();
        let typed = |json| Typed { json, schema: self.root };
        let root = SchemaNode::root(typed(new), old.map(typed), ratcheting);
        if old.into_iter().chain([new]).any(|object| defaulting::weight(object) > defaulting::MAX_WEIGHT) {
            let message = format!("with its defaults the object takes more than {} MiB", defaulting::MAX_WEIGHT >> 20);
            return vec![root.violation(ViolationKind::Unevaluated, &FieldPath::default(), message)];
        }
        let mut keywords = Keywords::new(&budget);
        keywords.check(&root);
        let missing = keywords::missing_type_fields(&root);
        let stops_rules = keywords.stops_rules || !missing.is_empty();
        let mut violations = [keywords.violations, missing].concat();
        // The server lets an object that already has duplicates keep them and gain more, ratcheting or not.
        let duplicates = keywords::duplicates(&root);
        if !duplicates.is_empty()
            && old.is_none_or(|old| keywords::duplicates(&SchemaNode::root(typed(old), None, false)).is_empty())
        {
            violations.extend(duplicates);
        }
        if !stops_rules {
            validations::check(&root, &budget, &mut violations);
        }
        violations
    }
}
