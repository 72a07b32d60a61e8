//! The gate's certificate, read again whenever its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

/// PEM files.
pub(crate) struct TlsFiles {
    pub(crate) cert: PathBuf,
    pub(crate) key: PathBuf,
    /// The authority of the certificate that callers of `/validate` must show.
    pub(crate) client_ca: Option<PathBuf>,
}

pub(super) struct Tls {
    files: TlsFiles,
    /// What the files held when they were last tried.
    seen: Vec<Vec<u8>>,
    acceptor: TlsAcceptor,
}

impl Tls {
    pub(super) fn load(files: TlsFiles) -> Result<Self> {
        let seen = files.read()?;
        Ok(Self { acceptor: files.acceptor(&seen)?, seen, files })
    }

    pub(super) fn wants_client_certificate(&self) -> bool {
        self.files.client_ca.is_some()
    }

    /// For a new connection. While the files are half written, the last good certificate serves.
    pub(super) fn acceptor(&mut self, log: fn(&str)) -> TlsAcceptor {
        if let Some(now) = self.files.read().ok().filter(|now| *now != self.seen) {
            match self.files.acceptor(&now) {
                Ok(acceptor) => {
                    self.acceptor = acceptor;
                    log("loaded a new certificate");
                }
                Err(error) => log(&format!("kept the old certificate: {error:#}")),
            }
            self.seen = now;
        }
        self.acceptor.clone()
    }
}

impl TlsFiles {
    fn read(&self) -> Result<Vec<Vec<u8>>> {
        let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        [&self.cert, &self.key].into_iter().chain(&self.client_ca).map(read).collect()
    }

    fn acceptor(&self, contents: &[Vec<u8>]) -> Result<TlsAcceptor> {
        let chain = certificates(&self.cert, &contents[0])?;
        // The parser's message can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&contents[1]).ok();
        let key = key.with_context(|| format!("{} holds no private key in PEM", self.key.display()))?;
        #[expect(deprecated, reason = "ring is the one provider of cryptography; see deny.toml")]
        let provider = Arc::new(ring::default_provider());
        let verifier = match self.client_ca.as_ref().zip(contents.get(2)) {
            None => WebPkiClientVerifier::no_client_auth(),
            Some((path, pem)) => {
                let mut roots = RootCertStore::empty();
                certificates(path, pem)?.into_iter().try_for_each(|root| roots.add(root))?;
                // The kubelet's probes and Prometheus have none.
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .allow_unauthenticated()
                    .build()?
            }
        };
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = builder.with_client_cert_verifier(verifier).with_single_cert(chain, key);
        let config =
            config.with_context(|| format!("cannot use {} with {}", self.cert.display(), self.key.display()))?;
        Ok(Arc::new(config).into())
    }
}

fn certificates(path: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!all.is_empty(), "{} holds no certificate in PEM", path.display());
    Ok(all)
}
