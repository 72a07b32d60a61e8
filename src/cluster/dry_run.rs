//! Turns a write into a request and a response into a reply, and sends dry runs.

use http::{Method, StatusCode};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use serde_json::Value;

use super::Cluster;
use super::error::Error;
use super::path::{self};
use super::transport::{HttpRequest, JSON, Response};
use crate::live::server::{Reply, Verb, Write};
use crate::live::status::{Status, StatusCause};
use crate::model::object::ObjectId;

impl Cluster {
    pub(super) async fn dry_run_one(&self, write: &Write) -> Result<Reply, Error> {
        match self.permit_write(write).await {
            Err(error) if error.is_forbidden() => return Ok(Err(Status::unauthorized())),
            permitted => permitted?,
        }
        let request = match self.request_for(write, true).await? {
            Ok(request) => request,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let response = self.transport.send(&request).await?;
        if response.is_transient() {
            return Err(self.transport.refused(&request, &response, String::new));
        }
        self.reply(&request, response)
    }

    /// An apply can create the object too.
    async fn permit_write(&self, write: &Write) -> Result<(), Error> {
        let verbs: &[&str] = match write.verb {
            _ if self.requester.is_none() => return Ok(()),
            Verb::Create => &["create"],
            Verb::Replace => &["update"],
            Verb::MergePatch => &["patch"],
            Verb::Apply { .. } => &["patch", "create"],
        };
        let Some(resource) = self.resource(&write.api_version, &write.id.kind).await? else { return Ok(()) };
        for verb in verbs {
            let name = if *verb == "create" { "" } else { &write.id.name };
            self.permit(verb, resource.within(write.id.namespace.as_deref()), name).await?;
        }
        Ok(())
    }

    /// The request for a write, or the refusal of one that has no path.
    pub(super) async fn request_for(&self, write: &Write, dry_run: bool) -> Result<Result<HttpRequest, Status>, Error> {
        let (method, content_type) = match write.verb {
            Verb::Create => (Method::POST, JSON),
            Verb::Replace => (Method::PUT, JSON),
            Verb::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Verb::Apply { .. } => (Method::PATCH, "application/apply-patch+yaml"),
        };
        let query = [
            ("dryRun", if dry_run { "All" } else { "" }),
            ("fieldManager", &write.manager),
            ("fieldValidation", if write.strict { "Strict" } else { "Warn" }),
            ("force", if write.verb == (Verb::Apply { force: true }) { "true" } else { "" }),
        ];
        let path = self.write_path(&write.api_version, &write.id, write.verb != Verb::Create).await?;
        Ok(path.map(|path| HttpRequest {
            what: format!("{} {}", if dry_run { "dry-run" } else { "write" }, write.id),
            method,
            path: path::with_query(&path, &query),
            accept: JSON,
            content_type,
            body: encode(&write.body),
            changes_cluster: !dry_run,
            ends_at: None,
        }))
    }

    /// The path of an object or of its collection, or the refusal that a client gives where there is none.
    pub(super) async fn write_path(
        &self,
        api_version: &str,
        id: &ObjectId,
        named: bool,
    ) -> Result<Result<String, Status>, Error> {
        let Some(resource) = self.resource(api_version, &id.kind).await? else {
            let message = format!("the server does not serve {} in {api_version}", id.kind);
            return Ok(Err(own_status(StatusCode::NOT_FOUND, &message)));
        };
        let within = resource.within(id.namespace.as_deref());
        let path = if named { within.path_of(&id.name)? } else { Some(within.path()?) };
        Ok(path.ok_or_else(|| own_status(StatusCode::BAD_REQUEST, "no object can have this name")))
    }

    /// A proxy's login page must not read as the server's consent, nor its error page as a refusal.
    pub(super) fn reply(&self, request: &HttpRequest, Response { code, body, .. }: Response) -> Result<Reply, Error> {
        let reply = match code {
            _ if code.is_success() => {
                serde_json::from_slice::<Value>(&body).ok().filter(|object| object["kind"].is_string()).map(Ok)
            }
            // The server's own answer for a group that it does not serve.
            StatusCode::NOT_FOUND if body.trim_ascii() == b"404 page not found" => Some(Err(own_status(code, ""))),
            _ => serde_json::from_slice(&body).ok().and_then(|status| refusal(code, status)).map(Err),
        };
        reply.ok_or_else(|| self.transport.garbled(&request.what))
    }
}

/// JSON that also reads as YAML, which server-side apply takes it for. YAML refuses these characters unescaped, or
/// folds them as line breaks.
fn encode(body: &Value) -> Vec<u8> {
    let mut json = String::new();
    for c in body.to_string().chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => {
                json.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => json.push(c),
        }
    }
    json.into_bytes()
}

fn refusal(code: StatusCode, status: meta::Status) -> Option<Status> {
    let details = status.details.unwrap_or_default();
    let cause = |cause: meta::StatusCause| StatusCause {
        reason: cause.reason.unwrap_or_default(),
        field: cause.field.unwrap_or_default(),
        message: cause.message.unwrap_or_default(),
    };
    (status.status? == "Failure" && !code.is_redirection()).then(|| Status {
        code: code.as_u16(),
        reason: status.reason.unwrap_or_default(),
        message: status.message.unwrap_or_default(),
        resource: details.kind.unwrap_or_default(),
        causes: details.causes.into_iter().flatten().map(cause).collect(),
    })
}

fn own_status(code: StatusCode, message: &str) -> Status {
    Status { code: code.as_u16(), message: message.to_owned(), ..Status::default() }
}
