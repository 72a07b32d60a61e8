//! Turns a write into a request and a response into a reply, and sends dry runs.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::Cluster;
use super::error::Error;
use super::path::{self};
use super::transport::{JSON, Request, Response};
use crate::object::ObjectId;
use crate::server::{Reply, Verb, Write};

impl Cluster {
    pub(super) async fn dry_run_one(&self, write: &Write) -> Result<Reply, Error> {
        let request = match self.request_for(write, true).await? {
            Ok(request) => request,
            Err(refusal) => return Ok(refusal),
        };
        let response = self.transport.send(&request).await?;
        if response.is_transient() {
            return Err(self.transport.refused(&request, &response, String::new));
        }
        self.reply(&request, response)
    }

    /// The request for a write, or the refusal of one that has no path.
    pub(super) async fn request_for(&self, write: &Write, dry_run: bool) -> Result<Result<Request, Reply>, Error> {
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
        Ok(path.map(|path| Request {
            what: format!("{} {}", if dry_run { "dry-run" } else { "write" }, write.id),
            method,
            path: path::with_query(&path, &query),
            accept: JSON,
            content_type,
            body: encode(&write.body),
            changes_cluster: !dry_run,
        }))
    }

    /// The path of an object or of its collection, or the refusal that a client gives where there is none.
    pub(super) async fn write_path(
        &self,
        api_version: &str,
        id: &ObjectId,
        named: bool,
    ) -> Result<Result<String, Reply>, Error> {
        let Some(place) = self.place(api_version, &id.kind).await? else {
            let message = format!("the server does not serve {} in {api_version}", id.kind);
            return Ok(Err(status(StatusCode::NOT_FOUND, "NotFound", &message)));
        };
        let within = place.within(id.namespace.as_deref());
        let path = if named { within.path_of(&id.name)? } else { Some(within.path()?) };
        Ok(path.ok_or_else(|| status(StatusCode::BAD_REQUEST, "BadRequest", "no object can have this name")))
    }

    pub(super) fn reply(&self, request: &Request, response: Response) -> Result<Reply, Error> {
        let Response { code, body, .. } = response;
        match serde_json::from_slice::<Value>(&body) {
            _ if code.is_redirection() => Err(self.transport.garbled(&request.what)),
            Ok(body) if body["kind"].is_string() || (body.is_object() && !code.is_success()) => {
                Ok(Reply { code: code.as_u16(), body })
            }
            // A proxy's login page must not read as the server's consent.
            _ if code.is_success() => Err(self.transport.garbled(&request.what)),
            _ => Ok(status(code, "", String::from_utf8_lossy(&body).trim())),
        }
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

fn status(code: StatusCode, reason: &str, message: &str) -> Reply {
    let code = code.as_u16();
    let body = json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message});
    Reply { code, body }
}
