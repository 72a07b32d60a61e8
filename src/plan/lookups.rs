//! What a chart reads with `lookup`. Helm renders it again after the replacements, and must then find what the judged
//! render found.

use std::collections::BTreeSet;

use serde_json::Value;

use super::note::Obstacle;
use crate::manifest::Manifest;
use crate::model::object::ObjectId;
use crate::schema;

/// The objects and lists that a render has asked the server for.
#[derive(Clone)]
pub(crate) enum Lookups {
    /// The path of each request.
    Known(BTreeSet<String>),
    Unknown,
}

impl Default for Lookups {
    fn default() -> Self {
        Self::Known(BTreeSet::new())
    }
}

impl Lookups {
    /// Reads the log of a Helm that ran with `--v=6`, where client-go names each request, until it had rendered.
    pub(crate) fn from_log(log: &str) -> Self {
        let words = log.split([' ', '"']);
        let urls = Vec::from_iter(words.filter(|word| word.starts_with("https://") || word.starts_with("http://")));
        // Every render asks for the server's version.
        if !urls.iter().any(|url| url.contains("/version")) {
            return Self::Unknown;
        }
        // Helm lists its own records by label, which `lookup` cannot.
        let asked = urls.into_iter().filter(|url| !url.contains("owner%3Dhelm"));
        Self::Known(asked.filter_map(|url| url.split('?').next()).map(str::to_owned).collect())
    }

    /// Whether the chart may read this object, by its name or in a list.
    pub(crate) fn may_read(&self, id: &ObjectId) -> bool {
        match self {
            Self::Known(paths) => paths.iter().any(|path| leads_to(path, id)),
            Self::Unknown => true,
        }
    }

    /// Why the object must not be missing while Helm renders.
    pub(super) fn obstacle(&self, id: &ObjectId) -> Option<Obstacle> {
        if !self.may_read(id) {
            return None;
        }
        Some(Obstacle::ReadByLookup { is_certain: matches!(self, Self::Known(_)) })
    }
}

/// The plural of a custom kind is not known here, so any of its group counts.
fn leads_to(url: &str, id: &ObjectId) -> bool {
    let root = if id.group.is_empty() { "/api/".to_owned() } else { format!("/apis/{}/", id.group) };
    let Some((_, path)) = url.split_once(&root) else { return false };
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let segments = Vec::from_iter(path.split('/').skip(1));
    let (plural, name) = match segments[..] {
        ["namespaces", namespace, _, ..] if id.namespace.as_deref() != Some(namespace) => return false,
        ["namespaces", _, plural] => (plural, None),
        ["namespaces", _, plural, name] => (plural, Some(name)),
        [plural] => (plural, None),
        [plural, name] => (plural, Some(name)),
        _ => return false,
    };
    let is_of_kind = schema::resource(&id.group, &id.kind).is_none_or(|resource| resource.plural == plural);
    is_of_kind && name.is_none_or(|name| name == id.name)
}

/// The first object that the `last` render has otherwise than two earlier ones, in something on which those agree.
pub(crate) fn first_change(judged: &[Manifest], second: &[Manifest], last: &[Manifest]) -> Option<ObjectId> {
    for manifest in judged {
        let id = ObjectId::of(&manifest.value);
        if differs(&manifest.value, find(second, &id), find(last, &id)) {
            return Some(id);
        }
    }
    // A name can be random, so only the count tells of an added object.
    if judged.len() == second.len() && last.len() > judged.len() {
        let mut ids = last.iter().map(|manifest| ObjectId::of(&manifest.value));
        return ids.find(|id| find(judged, id).is_null());
    }
    None
}

fn find<'a>(render: &'a [Manifest], id: &ObjectId) -> &'a Value {
    let mut values = render.iter().map(|manifest| &manifest.value);
    values.find(|value| ObjectId::of(value) == *id).unwrap_or(&Value::Null)
}

/// Labels and annotations are left out: they hold times, on which two renders can agree by chance.
fn differs(judged: &Value, second: &Value, last: &Value) -> bool {
    match (judged, second, last) {
        (Value::Object(fields), Value::Object(_), Value::Object(later)) => {
            let mut keys = fields.keys().chain(later.keys()).filter(|key| *key != "labels" && *key != "annotations");
            keys.any(|key| differs(&judged[key], &second[key], &last[key]))
        }
        (Value::Array(items), Value::Array(_), Value::Array(later)) => {
            (0..items.len().max(later.len())).any(|at| differs(&judged[at], &second[at], &last[at]))
        }
        _ => judged == second && judged != last,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_reads_its_object_or_all_of_its_list() {
        let reads = |path: &str, group: &str, kind: &str| {
            let log = format!("GET https://k8s/version 200 OK\n\"Response\" url=\"https://k8s/proxy{path}\" status=");
            Lookups::from_log(&log).may_read(&ObjectId::new(group, kind, Some("shop"), "keys"))
        };
        for path in ["/api/v1/namespaces/shop/secrets/keys", "/api/v1/namespaces/shop/secrets", "/api/v1/secrets"] {
            assert!(reads(path, "", "Secret"), "{path}");
        }
        for path in [
            "/api/v1?timeout=32s",
            "/api/v1/namespaces/shop",
            "/api/v1/namespaces/other/secrets/keys",
            "/api/v1/namespaces/shop/secrets/other",
            "/api/v1/namespaces/shop/configmaps/keys",
            "/api/v1/namespaces/shop/secrets?labelSelector=name%3Dapp%2Cowner%3Dhelm",
        ] {
            assert!(!reads(path, "", "Secret"), "{path}");
        }
        assert!(reads("/apis/db.test/v1/namespaces/shop/stores/keys", "db.test", "Store"));
        assert!(Lookups::from_log("no request is named").may_read(&ObjectId::default()));
    }
}
