//! The only requests that change the cluster, and the check of the rights for them.
//!
//! None is repeated after a broken connection or a 5xx, since it may have taken effect: the caller must look.

use http::Method;
use serde_json::{Value, json};

use super::error::Error;
use super::path::Place;
use super::transport::Request;
use super::{Cluster, RUNTIME};
use crate::object::ObjectId;
use crate::server::{Reply, ServerError, Write};

impl Cluster {
    /// Really sends a write. Every refusal is a reply.
    pub(crate) fn write(&self, write: &Write) -> Result<Reply, ServerError> {
        Ok(RUNTIME.block_on(async { self.change(self.request_for(write, false).await?).await })?)
    }

    /// Really deletes an object, unless the options hold `dryRun`. They go in the body, since the server ignores
    /// the query of a DELETE that has one.
    pub(crate) fn delete(&self, api_version: &str, id: &ObjectId, options: &Value) -> Result<Reply, ServerError> {
        let request = |path: String| Request {
            method: Method::DELETE,
            body: options.to_string().into_bytes(),
            changes_cluster: true,
            ..Request::get(format!("delete {id}"), path)
        };
        Ok(RUNTIME.block_on(async { self.change(self.write_path(api_version, id, true).await?.map(request)).await })?)
    }

    /// Whether the user may use a verb on an object. Nobody may on a kind that is not served.
    pub(crate) fn may(&self, verb: &str, api_version: &str, id: &ObjectId) -> Result<bool, ServerError> {
        let review = async |place: &Place| {
            // The authorizer does not see the name in a POST.
            let name = if verb == "create" { "" } else { &id.name };
            let body = json!({"spec": {"resourceAttributes": {
                "verb": verb, "group": place.group(), "resource": place.plural, "name": name,
                "namespace": place.within(id.namespace.as_deref()).namespace,
            }}});
            let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
            let request = Request {
                method: Method::POST,
                body: body.to_string().into_bytes(),
                ..Request::get(format!("ask for the right to {verb} {id}"), path.to_owned())
            };
            let response = self.transport.send(&request).await?;
            if !response.code.is_success() {
                let right = || "`create` on selfsubjectaccessreviews.authorization.k8s.io".to_owned();
                return Err(self.transport.refused(&request, &response, right));
            }
            Ok(self.transport.parse::<Value>(&request, &response.body)?["status"]["allowed"] == true)
        };
        Ok(RUNTIME.block_on(self.at_place(api_version, &id.kind, review))?.is_some_and(|(_, allowed)| allowed))
    }

    async fn change(&self, request: Result<Request, Reply>) -> Result<Reply, Error> {
        match request {
            Ok(request) => self.reply(&request, self.transport.send(&request).await?),
            Err(refusal) => Ok(refusal),
        }
    }
}
