//! A bounded memo of compiled text, shared between threads.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use super::Unevaluated;

type CachedProgram<T> = Result<Arc<T>, Unevaluated>;

pub(super) struct Cache<T> {
    capacity: usize,
    entries: RwLock<BTreeMap<String, CachedProgram<T>>>,
}

impl<T> Cache<T> {
    pub(super) const fn new(capacity: usize) -> Self {
        Self { capacity, entries: RwLock::new(BTreeMap::new()) }
    }

    pub(super) fn get_or_make(&self, text: &str, make: impl FnOnce() -> Result<T, Unevaluated>) -> CachedProgram<T> {
        if let Some(entry) = self.entries.read().unwrap_or_else(PoisonError::into_inner).get(text) {
            return entry.clone();
        }
        let entry = make().map(Arc::new);
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        if entries.len() >= self.capacity {
            entries.clear();
        }
        entries.insert(text.to_owned(), entry.clone());
        entry
    }
}
