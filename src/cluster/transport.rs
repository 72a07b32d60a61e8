//! Sends one request within the limits on time, retries, connections and size.

use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use flate2::read::MultiGzDecoder;
use futures_util::future::join;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, LOCATION, RETRY_AFTER, USER_AGENT,
};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::connect::capture_connection;
use hyper_util::client::proxy::matcher::Intercept;
use kube::{Client, Config};
use serde::Deserialize;
use tokio::sync::{OnceCell, Semaphore};

use super::client;
use super::credentials::Credential;
use super::error::Error;

/// Requests in flight. They share one connection where the server speaks HTTP/2.
pub(super) const MAX_CONNECTIONS: usize = 32;
/// Tries for a 5xx or a broken connection.
const MAX_TRIES: u32 = 5;
/// Tries for a 429, which promises that a later one can succeed.
const MAX_THROTTLED_TRIES: u32 = 10;
/// Redirects of one request, as in Go.
const MAX_REDIRECTS: usize = 10;
/// The pause before the second try. It doubles, up to the next constant.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// The longest reply or Helm record, decompressed.
pub(super) const MAX_BODY_BYTES: usize = 256 << 20;

pub(super) const JSON: &str = "application/json";

/// What a 5xx says when it is the answer to this request, and would be so again.
const LASTING_FAULTS: [&str; 6] = [
    "failed to create typed patch object",
    "failed to create typed live object",
    "failed to create manager for existing fields",
    "failed to convert new object",
    "failed calling webhook",
    "admission webhook",
];

pub(super) struct HttpRequest {
    /// Completes "cannot …".
    pub(super) what: String,
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) accept: &'static str,
    pub(super) content_type: &'static str,
    pub(super) body: Vec<u8>,
    /// A request that changes the cluster is repeated only after a 429, which proves that it did nothing.
    pub(super) changes_cluster: bool,
    /// A watch is read no further than the line that holds this text.
    pub(super) ends_at: Option<String>,
}

impl HttpRequest {
    pub(super) fn get(what: String, path: String) -> Self {
        Self {
            what,
            method: Method::GET,
            path,
            accept: JSON,
            content_type: JSON,
            body: Vec::new(),
            changes_cluster: false,
            ends_at: None,
        }
    }
}

pub(super) struct Response {
    pub(super) code: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

impl Response {
    /// Whether the server's state, and not the request, is at fault.
    pub(super) fn is_transient(&self) -> bool {
        let lasting = || LASTING_FAULTS.iter().any(|text| String::from_utf8_lossy(&self.body).contains(text));
        self.is_throttled() || (self.code.is_server_error() && !lasting())
    }

    /// The server refuses an eviction with the same code, which only the budget's pods can change.
    fn is_throttled(&self) -> bool {
        self.code == StatusCode::TOO_MANY_REQUESTS && !String::from_utf8_lossy(&self.body).contains("DisruptionBudget")
    }

    fn retry_after(&self) -> Option<Duration> {
        self.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
    }
}

/// What the forks of a transport share.
struct Link {
    config: Config,
    proxy: Option<Intercept>,
    /// The scheme and host.
    origin: String,
    url: String,
    client: OnceCell<Result<Client, Error>>,
    credential: tokio::sync::Mutex<Credential>,
    connections: Semaphore,
    /// Whether no request has had a connection yet.
    is_cold: tokio::sync::Mutex<bool>,
}

pub(super) struct Transport {
    link: Arc<Link>,
    timeout: Duration,
    started: Mutex<Option<Instant>>,
    /// Whether it reads for a requester, whose own rights are asked for before a request is sent.
    pub(super) serves_requester: bool,
}

impl Transport {
    pub(super) fn new(config: Config, proxy: Option<Intercept>, timeout: Duration) -> Self {
        let address = &config.cluster_url;
        let host = address.authority().and_then(|all| all.as_str().rsplit('@').next()).unwrap_or_default();
        let origin = format!("{}://{host}", address.scheme_str().unwrap_or_default());
        let url = format!("{origin}{}", address.path().trim_end_matches('/'));
        let (client, credential, connections) = (OnceCell::new(), Default::default(), Semaphore::new(MAX_CONNECTIONS));
        let is_cold = (address.scheme_str() == Some("https")).into();
        let link = Arc::new(Link { config, proxy, origin, url, client, credential, connections, is_cold });
        Self { link, timeout, started: Mutex::new(None), serves_requester: false }
    }

    /// One with the same connections, and a clock of its own.
    pub(super) fn fork(&self, timeout: Duration) -> Self {
        Self { link: self.link.clone(), timeout, started: Mutex::new(None), serves_requester: false }
    }

    pub(super) fn url(&self) -> &str {
        &self.link.url
    }

    pub(super) fn restart_clock(&self) {
        *self.started() = None;
    }

    fn started(&self) -> MutexGuard<'_, Option<Instant>> {
        self.started.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The last response, whatever its status, unless that is 401.
    pub(super) async fn send(&self, request: &HttpRequest) -> Result<Response, Error> {
        let left = self.timeout.saturating_sub(self.started().get_or_insert_with(Instant::now).elapsed());
        let mut last = None;
        let outcome = tokio::time::timeout(left, self.send_with_retries(request, &mut last)).await;
        let url = || self.link.url.clone();
        match outcome {
            Ok(Ok(response)) if response.code == StatusCode::UNAUTHORIZED => {
                Err(Error::Unauthorized { what: request.what.clone(), url: url() })
            }
            Ok(result) => result,
            Err(_) if !self.link.client.initialized() && self.link.config.auth_info.exec.is_some() => {
                Err(Error::Credentials {
                    url: url(),
                    cause: "timed out waiting for the credential plugin; log in first, or allow more with --timeout"
                        .into(),
                })
            }
            Err(_) => Err(Error::TimedOut { what: request.what.clone(), url: url(), limit: self.timeout, last }),
        }
    }

    async fn send_with_retries(&self, request: &HttpRequest, last: &mut Option<StatusCode>) -> Result<Response, Error> {
        let client = self.client().await?;
        // Held through the pauses too, so that a server that asks for less load gets less.
        let _permit = self.link.connections.acquire().await.expect("the semaphore is never closed");
        let mut tries = 0;
        loop {
            let started = Instant::now();
            let result = self.send_redirected(client, request).await;
            let answer = result.as_ref().map_or("no reply", |response| response.code.as_str());
            log::debug!("{} {}: {answer} in {} ms", request.method, request.path, started.elapsed().as_millis());
            tries += 1;
            let allowed = match &result {
                Ok(response) if response.is_throttled() => MAX_THROTTLED_TRIES,
                _ if request.changes_cluster => 1,
                Ok(response) if response.is_transient() => MAX_TRIES,
                Err(Error::Broken { .. }) => MAX_TRIES,
                Ok(_) | Err(_) => 1,
            };
            if tries >= allowed {
                return result;
            }
            let response = result.ok();
            *last = response.as_ref().map(|response| response.code);
            let backoff = (FIRST_PAUSE * 2u32.pow(tries - 1)).min(MAX_PAUSE);
            tokio::time::sleep(response.and_then(|response| response.retry_after()).unwrap_or(backoff)).await;
        }
    }

    async fn client(&self) -> Result<&Client, Error> {
        let build = || async {
            let credential = self.credential().await?;
            let built = client::build(&self.link.config, self.link.proxy.as_ref(), &credential);
            *self.link.credential.lock().await = credential;
            built.map_err(|cause| self.unusable(cause))
        };
        self.link.client.get_or_init(build).await.as_ref().map_err(Error::clone)
    }

    async fn credential(&self) -> Result<Credential, Error> {
        let link = self.link.clone();
        let found = tokio::task::spawn_blocking(move || Credential::of(&link.config.auth_info)).await;
        found.expect("reading a credential does not panic").map_err(|cause| self.unusable(cause))
    }

    fn unusable(&self, cause: String) -> Error {
        Error::Credentials { url: self.link.url.clone(), cause }
    }

    async fn bearer(&self) -> Result<Option<HeaderValue>, Error> {
        let mut credential = self.link.credential.lock().await;
        if credential.has_expired() {
            *credential = self.credential().await?;
        }
        Ok(credential.bearer.clone())
    }

    /// Follows the redirects that stay on the server and keep the method.
    async fn send_redirected(&self, client: &Client, request: &HttpRequest) -> Result<Response, Error> {
        let Link { origin, url, .. } = &*self.link;
        let mut response = self.send_once(client, request, format!("{url}{}", request.path)).await?;
        for _ in 0..MAX_REDIRECTS {
            let location = response.headers.get(LOCATION).and_then(|header| header.to_str().ok()).unwrap_or_default();
            let path = location.strip_prefix(origin).unwrap_or(location);
            let is_get = request.method == Method::GET;
            let follows = matches!((response.code.as_u16(), is_get), (307 | 308, _) | (301..=303, true));
            // A dry run that lost its query on the way would be a write.
            let keeps_query = is_get || request.path.split_once('?').is_none_or(|(_, query)| path.ends_with(query));
            if !follows || !keeps_query || !path.starts_with('/') || path.starts_with("//") {
                break;
            }
            response = self.send_once(client, request, format!("{origin}{path}")).await?;
        }
        Ok(response)
    }

    async fn send_once(&self, client: &Client, request: &HttpRequest, address: String) -> Result<Response, Error> {
        let (what, url) = (|| request.what.clone(), || self.link.url.clone());
        let broken = |cause: String| Error::Broken { what: what(), url: url(), cause };
        let failed = |error: kube::Error| match (&error, client::describe_handshake(&error)) {
            (kube::Error::Auth(_), _) => self.unusable(client::describe(&error)),
            (_, Some(cause)) => Error::Handshake { what: what(), url: url(), cause },
            (_, None) => broken(client::describe(&error)),
        };
        let too_large = || Error::TooLarge { what: request.what.clone(), limit: MAX_BODY_BYTES };

        let mut outgoing = http::Request::builder()
            .method(request.method.clone())
            .uri(address)
            .header(USER_AGENT, concat!("holdfast/", env!("CARGO_PKG_VERSION")))
            .header(ACCEPT, request.accept)
            .header(ACCEPT_ENCODING, if self.link.config.disable_compression { "identity" } else { "gzip" })
            .header(CONTENT_TYPE, request.content_type)
            .body(request.body.clone().into())
            .map_err(|error| broken(error.to_string()))?;
        outgoing.headers_mut().extend(self.bearer().await?.map(|bearer| (AUTHORIZATION, bearer)));
        // The first request connects alone, since the others can share its connection.
        let is_cold = Some(self.link.is_cold.lock().await).filter(|is_cold| **is_cold);
        let mut connection = capture_connection(&mut outgoing);
        let connect = async move {
            if let Some(mut is_cold) = is_cold {
                drop(connection.wait_for_connection_metadata().await);
                *is_cold = false;
            }
        };
        let (head, mut incoming) = join(client.send(outgoing), connect).await.0.map_err(failed)?.into_parts();
        let mut body = Vec::new();
        while let Some(frame) = incoming.frame().await {
            body.extend_from_slice(&frame.map_err(failed)?.into_data().unwrap_or_default());
            if body.len() > MAX_BODY_BYTES {
                return Err(too_large());
            }
            let has_line = |text: &String| body.ends_with(b"\n") && String::from_utf8_lossy(&body).contains(text);
            if request.ends_at.as_ref().is_some_and(has_line) {
                break;
            }
        }
        if head.headers.get(CONTENT_ENCODING).is_some_and(|coding| coding == "gzip") {
            body = gunzip(&body, MAX_BODY_BYTES).map_err(|error| broken(error.to_string()))?.ok_or_else(too_large)?;
        }
        Ok(Response { code: head.status, headers: head.headers, body })
    }

    /// The error for a status that the caller has no use for. `right` is what a 403 asks for.
    pub(super) fn refused(&self, request: &HttpRequest, response: &Response, right: impl FnOnce() -> String) -> Error {
        let what = request.what.clone();
        match response.code {
            StatusCode::FORBIDDEN if self.serves_requester => {
                Error::Forbidden { what, right: format!("that runs the gate, by rbac.extraResources, {}", right()) }
            }
            StatusCode::FORBIDDEN => Error::Forbidden { what, right: right() },
            code => Error::Status { what, url: self.link.url.clone(), code },
        }
    }

    /// Parses a reply. serde's message is dropped, since it quotes values.
    pub(super) fn parse<'a, T: Deserialize<'a>>(&self, request: &HttpRequest, json: &'a [u8]) -> Result<T, Error> {
        serde_json::from_slice(json).map_err(|_| self.garbled(&request.what))
    }

    pub(super) fn garbled(&self, what: &str) -> Error {
        Error::Garbled { what: what.to_owned(), url: self.link.url.clone() }
    }
}

/// None if it holds more than the limit.
pub(super) fn gunzip(compressed: &[u8], limit: usize) -> std::io::Result<Option<Vec<u8>>> {
    let mut plain = Vec::new();
    MultiGzDecoder::new(compressed).take(limit as u64 + 1).read_to_end(&mut plain)?;
    Ok(Some(plain).filter(|plain| plain.len() <= limit))
}
