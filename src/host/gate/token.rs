//! The secret in the webhook's path, by which the gate knows the API server.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// Too long to be found by trying.
const MIN_CHARS: usize = 32;

/// A file that holds the secret. It is read for each review, so that a new secret needs no restart.
pub(crate) struct TokenFile(PathBuf);

impl TokenFile {
    /// Fails unless the file holds a secret that will do.
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let file = Self(path);
        file.read()?;
        Ok(file)
    }

    /// Whether this is the secret. Digests are compared, so the time tells neither its length nor a common start.
    pub(super) fn admits(&self, given: &str) -> Result<bool> {
        Ok(Sha256::digest(self.read()?).ct_eq(&Sha256::digest(given)).into())
    }

    fn read(&self) -> Result<String> {
        let name = self.0.display();
        let text = std::fs::read_to_string(&self.0).with_context(|| format!("cannot read {name}"))?;
        let token = text.trim();
        // The API server takes no other characters in a Service's path.
        let is_plain = token.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
        ensure!(
            is_plain && token.len() >= MIN_CHARS,
            "{name} must hold {MIN_CHARS} or more lower-case letters and digits; `openssl rand -hex 32` gives such"
        );
        Ok(token.to_owned())
    }
}
