//! Builds kube's client, and words its errors without the output of a credential plugin.

use hyper_util::client::legacy::Client as Pool;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::client::{AuthError, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

/// Blocks while a credential plugin runs.
pub(super) fn build(mut config: Config) -> kube::Result<Client> {
    // The transport retries and decompresses, within its limits.
    config.default_retry = false;
    config.disable_compression = true;
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }

    // kube's own stack runs a credential plugin three times, and leaves Nagle's algorithm to hold each
    // connection's first request back for a round trip.
    let auth = config.auth_layer()?;
    config.auth_info.exec.take_if(|_| auth.is_some());
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let pool = Pool::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(auth)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, config.default_namespace))
}

/// The cause of an error, safe to show.
pub(super) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
            format!("the credential plugin {cmd} failed ({}); run it by hand to see why", out.status)
        }
        kube::Error::Auth(AuthError::AuthExecStart(error)) => format!("the credential plugin did not start: {error}"),
        kube::Error::Auth(AuthError::AuthExecParse(_) | AuthError::AuthExec(_) | AuthError::ParseTokenKey(_)) => {
            "the credential plugin gave no valid credential; run it by hand to see why".to_owned()
        }
        kube::Error::Auth(error) => error.to_string(),
        // Their text holds the proxy's URL, password included.
        kube::Error::ProxyProtocolUnsupported { .. } | kube::Error::ProxyProtocolDisabled { .. } => {
            "the proxy's address must start with http://, https:// or socks5://".to_owned()
        }
        _ => {
            let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            let config = chain.clone().find_map(|error| error.downcast_ref()).map(super::config::describe);
            config.or_else(|| chain.last().map(ToString::to_string)).unwrap_or_default()
        }
    }
}
