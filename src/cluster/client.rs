//! Builds the HTTP client: the way to the server, TLS, and the user's headers.

use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client as Pool;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::{Client, Config};
use tokio_rustls::rustls::crypto::ring::sign::any_supported_type;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{self, AlertDescription, CertificateError, ClientConfig};
use tower::{BoxError, Service, ServiceBuilder};

use super::credentials::Credential;

/// How much of one HTTP/2 reply may be under way, as in Go.
const WINDOW_BYTES: u32 = 4 << 20;
const PING_INTERVAL: Duration = Duration::from_secs(30);
const KEY_TYPES: &str = "RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519";

/// A client for absolute addresses. It sends no token: that can expire, so each request carries its own.
pub(super) fn build(config: &Config, proxy: Option<&Intercept>, credential: &Credential) -> Result<Client, String> {
    let mut config = config.clone();
    let user = &mut config.auth_info;
    (user.token, user.token_file, user.exec) = (None, None, None);
    (user.client_certificate, user.client_certificate_data) = (None, None);
    (user.client_key, user.client_key_data) = (None, None);
    user.auth_provider.take_if(|_| credential.bearer.is_some());

    let mut tls = config.rustls_client_config().map_err(|error| describe(&error))?;
    if let Some([certificate, key]) = &credential.identity {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity(certificate, key)?));
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // Nagle's algorithm would hold each connection's first request back for a round trip.
    tcp.set_nodelay(true);
    let Some(proxy) = proxy else { return over(tcp, tls, &config) };
    if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
        let socks = SocksV5::new(proxy.uri().clone(), tcp);
        let logged_in = proxy.raw_auth().into_iter();
        return over(
            logged_in.fold(socks, |proxy, (user, word)| proxy.with_auth(user.into(), word.into())),
            tls,
            &config,
        );
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
    let tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.wrap_connector(tcp));
    over(proxy.basic_auth().into_iter().cloned().fold(tunnel, Tunnel::with_auth), tls, &config)
}

/// The certificate is not parsed here: rustls would refuse one of version 1, which the server takes.
fn identity(certificate: &[u8], key: &[u8]) -> Result<CertifiedKey, String> {
    let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if chain.is_empty() {
        return Err("the client certificate is not PEM".to_owned());
    }
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "the client key is not a PEM key without a password")?;
    let key = any_supported_type(&key).map_err(|_| {
        format!("holdfast's TLS library cannot sign with this client key, as with any P-521 key; use {KEY_TYPES}")
    })?;
    Ok(CertifiedKey::new(chain, key))
}

fn over<C>(connector: C, tls: ClientConfig, config: &Config) -> Result<Client, String>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = name.clone().try_into().map_err(|_| format!("the tls-server-name {name:?} is no host's name"))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let mut pool = Pool::builder(TokioExecutor::new());
    pool.http2_initial_stream_window_size(WINDOW_BYTES).http2_initial_connection_window_size(16 * WINDOW_BYTES);
    // A connection that has died in silence would stall every request after it.
    pool.timer(TokioTimer::new()).http2_keep_alive_interval(PING_INTERVAL);
    let service = ServiceBuilder::new()
        .option_layer(config.auth_layer().map_err(|error| describe(&error))?)
        .layer(config.extra_headers_layer().map_err(|error| describe(&error))?)
        .map_err(BoxError::from)
        .service(pool.build(https.enable_all_versions().wrap_connector(connector)));
    Ok(Client::new(service, &config.default_namespace))
}

/// An error and its causes. `io::Error` keeps the one that it wraps out of its sources.
fn causes(error: &kube::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &dyn std::error::Error),
        None => error.source(),
    })
}

/// The cause of an error, safe to show.
pub(super) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Auth(_) => "the auth-provider gave no token; use a credential plugin (exec) instead".to_owned(),
        _ => causes(error).last().map(ToString::to_string).unwrap_or_default(),
    }
}

/// Why the TLS handshake failed, if it did.
pub(super) fn describe_handshake(error: &kube::Error) -> Option<String> {
    let error = causes(error).find_map(|error| error.downcast_ref::<rustls::Error>())?;
    let advice = match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(why)) if why.to_string() == "CaUsedAsEndEntity" => {
            "the server presents a self-signed CA certificate as its own, which kubectl takes and holdfast's TLS \
             library does not; give the server a certificate that is signed by a CA, or marked CA:FALSE"
                .to_owned()
        }
        rustls::Error::InvalidCertificate(CertificateError::Other(why)) if why.to_string().contains("CertVersion") => {
            "holdfast's TLS library takes only X.509 version 3 certificates from a server".to_owned()
        }
        rustls::Error::AlertReceived(AlertDescription::HandshakeFailure)
        | rustls::Error::PeerIncompatible(_)
        | rustls::Error::InvalidCertificate(CertificateError::UnsupportedSignatureAlgorithmContext { .. }) => {
            format!("holdfast's TLS library takes no P-521 key and no TLS below 1.2; the server needs {KEY_TYPES}")
        }
        rustls::Error::InvalidCertificate(_) => "check the kubeconfig's server and certificate-authority".to_owned(),
        _ => "check the kubeconfig's server and client certificate".to_owned(),
    };
    Some(format!("{error}; {advice}"))
}
