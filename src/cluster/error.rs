//! Why a request got no usable answer. No variant holds text from a reply, which can quote a Secret.

use std::time::Duration;

use http::StatusCode;

use crate::model::lookup::ServerError;
use crate::model::redact::printable;

/// `what` completes "cannot …", as in `get Secret shop/keys`.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("cannot {what}: forbidden (403); grant the user {right}")]
    Forbidden { what: String, right: String },
    #[error("cannot {what}: {url} does not accept the credentials (401); log in again, or check the kubeconfig")]
    Unauthorized { what: String, url: String },
    #[error("cannot {what}: {url} answered {code}; {}", advice(*.code))]
    Status { what: String, url: String, code: StatusCode },
    #[error("cannot {what}: no reply from {url}: {cause}; check the network and the kubeconfig's context")]
    Broken { what: String, url: String, cause: String },
    #[error(
        "cannot {what}: timed out after {} waiting for {url}{}; check the server, or allow more with --timeout",
        humantime::format_duration(*.limit),
        .last.map(|code| format!(", which last answered {code}")).unwrap_or_default()
    )]
    TimedOut { what: String, url: String, limit: Duration, last: Option<StatusCode> },
    #[error(
        "cannot {what}: the reply of {url} is not the Kubernetes API's; check the kubeconfig's server and any proxy"
    )]
    Garbled { what: String, url: String },
    #[error("cannot {what}: the reply is over the limit of {} MiB", .limit >> 20)]
    TooLarge { what: String, limit: usize },
    #[error("cannot {what}: no TLS connection to {url}: {cause}")]
    Handshake { what: String, url: String, cause: String },
    #[error("{0:?} cannot be a namespace")]
    Namespace(String),
    #[error("cannot use the credentials for {url}: {cause}")]
    Credentials { url: String, cause: String },
}

fn advice(code: StatusCode) -> &'static str {
    match code {
        StatusCode::TOO_MANY_REQUESTS => "it is overloaded, so try again later",
        StatusCode::SERVICE_UNAVAILABLE => {
            "try again, and see whether `kubectl get apiservices` shows one that is down"
        }
        StatusCode::GONE => "the list changed too much while it was read, so try again",
        _ if code.is_redirection() => "check the kubeconfig's server: credentials follow no redirect to another host",
        _ if code.is_server_error() => "try again, and see the API server's log for the cause",
        _ => "check the kubeconfig's server and any proxy",
    }
}

impl Error {
    pub(super) fn is_forbidden(&self) -> bool {
        matches!(self, Self::Forbidden { .. })
    }

    /// The right that the user lacks, in words; any other error stays one.
    pub(super) fn missing_right(self) -> Result<String, ServerError> {
        match self {
            Self::Forbidden { right, .. } => Ok(format!("a right is missing; grant {right}")),
            other => Err(other.into()),
        }
    }

    pub(super) fn has_status(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }

    /// Whether one API is failing or closed to the user, while the server itself answers.
    pub(super) fn is_local(&self) -> bool {
        self.is_forbidden() || matches!(self, Self::Status { code, .. } if code.is_server_error())
    }
}

/// None where the user lacks the right.
pub(super) fn if_allowed<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}

impl From<Error> for ServerError {
    fn from(error: Error) -> Self {
        Self(printable(&error.to_string()))
    }
}
