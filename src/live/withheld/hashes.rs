//! The names and labels that are made from a hash of hidden values, and so would confirm a guess at those.

use std::collections::HashMap;

use serde_json::Value;

use crate::model::object::{ObjectId, controller_of, text};
use crate::model::path::{FieldPath, PathStep};

/// The length of an MD5 sum, the shortest checksum in use.
const MIN_CHECKSUM_DIGITS: usize = 32;
/// How short a chart cuts a checksum that it puts in a name.
const MIN_SUFFIX_DIGITS: usize = 7;
/// kustomize's `hasher.encode` gives ten of these.
const KUSTOMIZE_DIGITS: &str = "2456789bcdfghkmt";
/// The labels in which controllers keep the hash of a pod template.
const TEMPLATE_HASHES: [&str; 4] =
    ["pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash", "controller.kubernetes.io/hash"];
/// The server cuts `generateName` to this length, and adds five random characters.
const MAX_GENERATED_STEM: usize = 58;

/// Whether the name of an object that holds hidden values ends in what looks like their hash.
pub(crate) fn has_hashed_name(id: &ObjectId) -> bool {
    (id.is_secret() || id.is("", "ConfigMap") || id.is("batch", "Job")) && hash_suffix(&id.name).is_some()
}

fn hash_suffix(name: &str) -> Option<&str> {
    let (_, suffix) = name.rsplit_once('-')?;
    let is_kustomizes = suffix.len() == 10 && suffix.chars().all(|c| KUSTOMIZE_DIGITS.contains(c));
    let is_hex = suffix.len() >= MIN_SUFFIX_DIGITS && suffix.chars().all(|c| c.is_ascii_hexdigit());
    // A plain number is a date or a count.
    let is_number = suffix.chars().all(|c| c.is_ascii_digit());
    if (is_kustomizes || is_hex) && !is_number { Some(suffix) } else { None }
}

/// Whether a value that could otherwise be shown holds a hash: in a label, a selector, an annotation, a variable or the
/// name of a ConfigMap or a Secret. The hash of a pod template is left to [`Pseudonyms`].
pub(super) fn is_hash(path: &FieldPath, text: &str) -> bool {
    let key = path.last_key().unwrap_or_default();
    if path.passes("status") && ["currentRevision", "updateRevision"].contains(&key) {
        return true;
    }
    if names_config(path) && hash_suffix(text).is_some() {
        return true;
    }
    let places = ["labels", "matchLabels", "matchExpressions", "selector", "annotations", "env", "extraEnv", "envVars"];
    if !places.iter().any(|place| path.passes(place)) || TEMPLATE_HASHES.contains(&key) {
        return false;
    }
    text.split(|c: char| !c.is_ascii_hexdigit()).any(|digits| digits.len() >= MIN_CHECKSUM_DIGITS) || says_hash(key)
}

fn names_config(path: &FieldPath) -> bool {
    path.steps().iter().any(|step| match step {
        PathStep::Key(key) => ["secret", "Secret", "configMap", "ConfigMap"].iter().any(|word| key.contains(word)),
        PathStep::Index(_) | PathStep::Any => false,
    })
}

fn says_hash(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let mut words = key.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| ["hash", "checksum", "digest", "sha1", "sha256", "md5"].iter().any(|end| word.ends_with(end)))
}

/// Stand-ins for the hashes in the names and labels of what controllers make. They keep owners and labels in step.
#[derive(Default)]
pub(crate) struct Pseudonyms(HashMap<String, String>);

impl Pseudonyms {
    /// Learns the hashes that this object got from its controller.
    pub(crate) fn learn(&mut self, object: &Value) {
        let Some(controller) = controller_of(object) else { return };
        for label in TEMPLATE_HASHES {
            // A StatefulSet writes its own name before the hash.
            let value = object["metadata"]["labels"][label].as_str().unwrap_or_default();
            self.add(value.rsplit('-').next().unwrap_or_default());
        }
        if controller["kind"] == "Job" {
            self.add(hash_suffix(text(controller, "/name")).unwrap_or_default());
        }
    }

    fn add(&mut self, hash: &str) {
        let next = format!("hash{}", self.0.len() + 1);
        if !hash.is_empty() {
            self.0.entry(hash.to_owned()).or_insert(next);
        }
    }

    /// The text with each known hash replaced, where it is the whole text or a part between dashes.
    pub(crate) fn replace(&self, text: &str) -> String {
        let mut parts = Vec::from_iter(text.split('-').map(|part| self.0.get(part).map_or(part, String::as_str)));
        // A long name was cut, perhaps within its hash.
        if text.len() > MAX_GENERATED_STEM
            && let Some(last) = parts.last_mut()
            && let Some((stem, random)) = last.split_at_checked(last.len().saturating_sub(5))
            && stem.len() > 2
            && self.0.keys().any(|hash| hash.starts_with(stem))
        {
            *last = random;
        }
        parts.join("-")
    }

    /// Replaces them in an object that a controller made, or in a volume, which names its claim.
    pub(crate) fn apply(&self, object: &mut Value) {
        if self.0.is_empty() || (controller_of(object).is_none() && object["kind"] != "PersistentVolume") {
            return;
        }
        super::visit(object, &FieldPath::default(), &mut |_, scalar| {
            if let Value::String(text) = scalar {
                *text = self.replace(text);
            }
        });
    }
}
