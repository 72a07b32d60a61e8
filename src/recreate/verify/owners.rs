//! Follows owner references upwards, to learn what a cascade would reach.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use crate::object::{items, text};
use crate::recreate::api::{Api, namespace, uid};

/// An API version, a kind and a namespace.
type Collection = (String, String, Option<String>);

pub(super) struct Owners<'a> {
    api: &'a Api<'a>,
    listed: RefCell<BTreeMap<Collection, Vec<Value>>>,
}

impl<'a> Owners<'a> {
    pub(super) fn new(api: &'a Api<'a>) -> Self {
        Self { api, listed: RefCell::default() }
    }

    /// The uids of an object's owners, of theirs, and so on, as far as the user may list them.
    pub(super) fn above(&self, object: &Value) -> Result<BTreeSet<String>> {
        let mut found = BTreeSet::new();
        let mut open = items(object, "/metadata/ownerReferences").to_vec();
        while let Some(reference) = open.pop() {
            if found.insert(text(&reference, "/uid").to_owned()) {
                open.extend(self.references_of(&reference, namespace(object))?);
            }
        }
        Ok(found)
    }

    fn references_of(&self, reference: &Value, namespace: Option<&str>) -> Result<Vec<Value>> {
        let (api_version, kind) = (text(reference, "/apiVersion"), text(reference, "/kind"));
        let key = (api_version.to_owned(), kind.to_owned(), namespace.map(str::to_owned));
        let mut listed = self.listed.borrow_mut();
        if !listed.contains_key(&key) {
            listed.insert(key.clone(), self.api.list(api_version, kind, namespace)?.unwrap_or_default());
        }
        let owner = listed[&key].iter().find(|owner| reference["uid"] == uid(owner));
        Ok(owner.map(|owner| items(owner, "/metadata/ownerReferences").to_vec()).unwrap_or_default())
    }
}
