//! Keeps live state free of hidden values while it grows, one round of lookups after another.

use std::collections::HashSet;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{has_hashed_name, withhold};
use crate::live::{Live, StoredObject};
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId};
use crate::model::redact::Redactor;

#[derive(Default)]
pub(crate) struct Cleared {
    /// The digests of the texts that hold none, so that each object is gone through once.
    done: HashSet<[u8; 32]>,
    /// The live Secrets as they were read, whose copies are hidden too.
    secrets: Vec<Value>,
    definitions: Vec<Value>,
}

impl Cleared {
    /// Withholds in each object and last manifest that has been added since the last call.
    pub(crate) fn clear(&mut self, live: &mut Live) {
        self.definitions = live.known(DEFINITION_GROUP, DEFINITION_KIND, None).collect();
        let mut texts = Vec::from_iter(&mut live.previous);
        for (id, entry) in &mut live.objects {
            if let StoredObject::Present(json) = entry {
                texts.push((id, json));
            }
        }
        texts.retain(|(_, json)| !self.done.contains(&fingerprint(json)));
        for (_, json) in texts.iter().filter(|(id, _)| id.is_secret()) {
            self.secrets.extend(serde_json::from_str(json).ok());
        }
        let (redactor, mut done) = (self.redactor(), Vec::new());
        for (id, json) in texts {
            // What cannot be decoded here is unknown to every reader.
            let Ok(mut object) = serde_json::from_str(json) else { continue };
            withhold(id, &mut object, &redactor, None);
            *json = object.to_string().into();
            done.push(fingerprint(json));
        }
        drop(redactor);
        self.done.extend(done);
        live.previous.retain(|id, _| !has_hashed_name(id));
    }

    /// These objects without their hidden values.
    pub(crate) fn copies(&self, objects: &[Value]) -> Vec<Value> {
        let redactor = self.redactor();
        let mut copies = objects.to_vec();
        for copy in &mut copies {
            withhold(&ObjectId::of(copy), copy, &redactor, None);
        }
        copies
    }

    fn redactor(&self) -> Redactor<'_> {
        Redactor::new(false, || self.secrets.clone()).with_definitions(|| self.definitions.clone())
    }
}

fn fingerprint(json: &str) -> [u8; 32] {
    Sha256::digest(json).into()
}
