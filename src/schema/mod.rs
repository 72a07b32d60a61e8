//! The built-in kinds, and the shapes of objects: field types, and how lists merge.

pub(crate) mod crd;
pub(crate) mod diff;
mod shape;

pub(crate) use shape::{ListType, Shape, ShapeForm};

/// How the server serves a built-in kind. Knowing it saves a round trip for discovery.
#[derive(Debug)]
pub(crate) struct Resource {
    pub(crate) api_version: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) namespaced: bool,
    root: shape::ShapeField,
}

/// A built-in kind, in its first stable version. Plural and scope hold for its other versions too.
pub(crate) fn resource(group: &str, kind: &str) -> Option<&'static Resource> {
    resources().find(|resource| {
        resource.kind == kind && crate::model::object::group_and_version(resource.api_version).0 == group
    })
}

/// Every built-in kind, once for each stable version.
pub(crate) fn resources() -> impl Iterator<Item = &'static Resource> {
    shape::TABLE.resources.iter()
}

/// The plural that nearly every CRD gives this kind.
pub(crate) fn usual_plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if kind.ends_with(['s', 'x']) || kind.ends_with("ch") || kind.ends_with("sh") => format!("{kind}es"),
        _ => format!("{kind}s"),
    }
}
