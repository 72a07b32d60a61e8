//! Asks the server who the user is, and what they may do.

use http::Method;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::error::Error;
use super::path::ApiResource;
use super::transport::HttpRequest;
use super::{Cluster, RUNTIME};
use crate::model::lookup::{ServerError, User};
use crate::model::object::ObjectId;

impl Cluster {
    /// Whether the user may use a verb on an object. Nobody may on a kind that is not served.
    pub(crate) fn may(&self, verb: &str, api_version: &str, id: &ObjectId) -> Result<bool, ServerError> {
        let review = async |resource: &ApiResource| {
            let attributes = ResourceAttributes {
                verb: Some(verb.to_owned()),
                group: Some(resource.group().to_owned()),
                resource: Some(resource.plural.clone()),
                // The authorizer does not see the name in a POST.
                name: (verb != "create").then(|| id.name.clone()),
                namespace: id.namespace.clone().filter(|_| resource.namespaced),
                ..Default::default()
            };
            let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
            let question = SelfSubjectAccessReview { spec, ..Default::default() };
            let answer = self.review(format!("ask for the right to {verb} {id}"), &question).await?;
            Ok(answer.status.is_some_and(|status| status.allowed))
        };
        Ok(RUNTIME.block_on(self.with_resource(api_version, &id.kind, review))?.is_some_and(|(_, allowed)| allowed))
    }

    pub(super) async fn review_user(&self) -> Result<Option<User>, Error> {
        let answer = self.review("ask who the user is".to_owned(), &SelfSubjectReview::default()).await?;
        let info = answer.status.and_then(|status| status.user_info);
        Ok(info.map(|info| User { name: info.username.unwrap_or_default(), groups: info.groups.unwrap_or_default() }))
    }

    pub(super) async fn review<T>(&self, what: String, question: &T) -> Result<T, Error>
    where
        T: k8s_openapi::Resource + Serialize + DeserializeOwned,
    {
        let path = format!("/apis/{}/{}", T::API_VERSION, T::URL_PATH_SEGMENT);
        let request = HttpRequest {
            method: Method::POST,
            body: json!(question).to_string().into(),
            ..HttpRequest::get(what, path)
        };
        let response = self.transport.send(&request).await?;
        if !response.code.is_success() {
            let right = || format!("`create` on {}.{}", T::URL_PATH_SEGMENT, T::GROUP);
            return Err(self.transport.refused(&request, &response, right));
        }
        self.transport.parse(&request, &response.body)
    }
}
