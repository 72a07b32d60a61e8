//! The only requests that change the cluster.
//!
//! None is repeated after a broken connection or a 5xx, since it may have taken effect: the caller must look.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::{Value, json};

use super::error::Error;
use super::transport::HttpRequest;
use super::{Cluster, RUNTIME, path};
use crate::live::server::{Reply, Write};
use crate::live::status::Status;
use crate::model::lookup::ServerError;
use crate::model::object::{ObjectId, uid};

impl Cluster {
    /// Really sends a write. Every refusal is a reply.
    pub(crate) fn write(&self, write: &Write) -> Result<Reply, ServerError> {
        Ok(RUNTIME.block_on(async { self.change(self.request_for(write, false).await?).await })?)
    }

    /// Really deletes an object, unless the options hold `dryRun`. They go in the body, since the server ignores
    /// the query of a DELETE that has one.
    pub(crate) fn delete(
        &self,
        api_version: &str,
        id: &ObjectId,
        options: &DeleteOptions,
    ) -> Result<Reply, ServerError> {
        let request = |path: String| HttpRequest {
            method: Method::DELETE,
            body: json!(options).to_string().into_bytes(),
            changes_cluster: true,
            ..HttpRequest::get(format!("delete {id}"), path)
        };
        Ok(RUNTIME.block_on(async { self.change(self.write_path(api_version, id, true).await?.map(request)).await })?)
    }

    /// Asks for a pod's deletion as far as its disruption budget allows.
    pub(crate) fn evict(&self, pod: &Value, is_dry_run: bool) -> Result<Reply, ServerError> {
        let id = ObjectId::of(pod);
        let dry_run: &[&str] = if is_dry_run { &["All"] } else { &[] };
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": id.name, "namespace": id.namespace},
            "deleteOptions": {"preconditions": {"uid": uid(pod)}, "dryRun": dry_run},
        });
        let request = |path: String| HttpRequest {
            method: Method::POST,
            body: eviction.to_string().into_bytes(),
            changes_cluster: !is_dry_run,
            ..HttpRequest::get(
                format!("evict {id}"),
                path::with_query(&format!("{path}/eviction"), &[("dryRun", &dry_run.concat())]),
            )
        };
        Ok(RUNTIME.block_on(async { self.change(self.write_path("v1", &id, true).await?.map(request)).await })?)
    }

    /// Merges this into the status of a built-in object. A condition takes the place of the one of its type.
    pub(crate) fn patch_status(&self, api_version: &str, id: &ObjectId, status: &Value) -> Result<Reply, ServerError> {
        let request = |path: String| HttpRequest {
            method: Method::PATCH,
            content_type: "application/strategic-merge-patch+json",
            body: json!({"status": status}).to_string().into_bytes(),
            changes_cluster: true,
            ..HttpRequest::get(format!("write the status of {id}"), format!("{path}/status"))
        };
        Ok(RUNTIME.block_on(async { self.change(self.write_path(api_version, id, true).await?.map(request)).await })?)
    }

    async fn change(&self, request: Result<HttpRequest, Status>) -> Result<Reply, Error> {
        match request {
            Ok(request) => self.reply(&request, self.transport.send(&request).await?),
            Err(refusal) => Ok(Err(refusal)),
        }
    }
}
