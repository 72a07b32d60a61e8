//! The key with which a snapshot holds digests of hidden values. It is never in the file.

use std::fmt;

use sha2::{Digest, Sha256};

/// The variable in which the native binary looks for the key.
pub(crate) const KEY_VARIABLE: &str = "HOLDFAST_SNAPSHOT_KEY";

#[derive(Clone)]
pub(crate) struct SnapshotKey([u8; 32]);

impl SnapshotKey {
    /// The error never quotes the text.
    #[cfg(feature = "cli")]
    pub(crate) fn new(text: &str) -> Result<Self, String> {
        // A snapshot tells whether a key is its own, so a short one could be found by trying.
        const MIN_CHARS: usize = 32;
        if text.len() < MIN_CHARS {
            return Err(format!(
                "{KEY_VARIABLE} needs {MIN_CHARS} or more characters; `openssl rand -hex 32` gives such"
            ));
        }
        Ok(Self(Sha256::digest(text).into()))
    }

    /// What tells this key from another, and may be committed.
    pub(in crate::live) fn id(&self) -> String {
        format!("{:.16x}", Sha256::new().chain_update(self.0).chain_update("id").finalize())
    }

    /// The secret salt for the digests of one object. They are cut to half their length, so none can be extended.
    pub(super) fn salt(&self, uid: &str) -> String {
        format!("{:x}", Sha256::new().chain_update(self.0).chain_update("salt").chain_update(uid).finalize())
    }
}

impl fmt::Debug for SnapshotKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SnapshotKey")
    }
}
