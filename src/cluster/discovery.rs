//! Asks the server what it serves, one group at a time, so that a failing API spoils only its own kinds.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResource, APIResourceList};
use k8s_openapi::apimachinery::pkg::version::Info;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, OnceCell};

use super::error::{Error, if_allowed};
use super::path::{self, ApiResource};
use super::transport::{HttpRequest, Response};
use super::{Cluster, RUNTIME};
use crate::model::lookup::ServerError;
use crate::model::object::group_and_version;
use crate::model::version::KubeVersion;

/// Discovery replies by path, so that the kinds of one group share a request.
#[derive(Default)]
pub(super) struct DiscoveryDocuments(Mutex<HashMap<String, Arc<DiscoveryDocument>>>);

type DiscoveryDocument = OnceCell<Result<Response, Error>>;

impl Cluster {
    /// Asks again from now on, since a CRD has been replaced.
    pub(crate) fn forget_discovery(&self) {
        self.documents.0.blocking_lock().clear();
    }

    /// The server's version, and what a chart finds in `.Capabilities.APIVersions`: each API version, alone and with
    /// each of its kinds. Like Helm, it leaves out the kinds of an API that is down.
    pub(crate) fn capabilities(&self) -> Result<(Option<KubeVersion>, Vec<String>), ServerError> {
        let ask = async {
            let (version, mut all) = futures_util::try_join!(self.version(), self.api_versions())?;
            for served in join_all(all.iter().map(|api_version| self.resources(api_version, &[]))).await {
                let served = served.or_else(|error| if error.is_local() { Ok(Vec::new()) } else { Err(error) })?;
                all.extend(served.iter().map(|resource| format!("{}/{}", resource.api_version, resource.kind)));
            }
            Ok::<_, Error>((version, all))
        };
        Ok(RUNTIME.block_on(ask)?)
    }

    /// The server's version, if the user may know it. Its answer also proves that a 404 is an API server's.
    pub(super) async fn version(&self) -> Result<Option<KubeVersion>, Error> {
        let ask = || async {
            let build: Option<Info> = if_allowed(self.required("read the server's version", "/version").await)?;
            Ok(build.and_then(|build| build.git_version.parse().ok()))
        };
        self.version.get_or_try_init(ask).await.copied()
    }

    /// Runs `read` where a kind is served: under `api_version`, else under another version. None if the kind is not
    /// served at all. A built-in kind costs no discovery unless `read` fails with a 404.
    pub(super) async fn with_resource<T>(
        &self,
        api_version: &str,
        kind: &str,
        read: impl AsyncFn(&ApiResource) -> Result<T, Error>,
    ) -> Result<Option<(ApiResource, T)>, Error> {
        if let Some(resource) = self.resource(api_version, kind).await? {
            match read(&resource).await {
                Err(error) if error.has_status(StatusCode::NOT_FOUND) => self.documents.0.lock().await.clear(),
                result => return result.map(|found| Some((resource, found))),
            }
        }
        let Some(resource) = self.resource_in_any_version(api_version, kind).await? else { return Ok(None) };
        read(&resource).await.map(|found| Some((resource, found)))
    }

    /// Where a kind is under exactly this version.
    pub(super) async fn resource(&self, api_version: &str, kind: &str) -> Result<Option<ApiResource>, Error> {
        if let Some(resource) = ApiResource::built_in(api_version, kind) {
            return Ok(Some(resource));
        }
        let resource = self.resources(api_version, &[]).await?.into_iter().find(|resource| resource.kind == kind);
        if resource.is_none() {
            // Its definition may be about to be established, and the caller may be waiting for that.
            self.documents.0.lock().await.clear();
        }
        Ok(resource)
    }

    async fn resource_in_any_version(&self, api_version: &str, kind: &str) -> Result<Option<ApiResource>, Error> {
        self.version().await?;
        let (group, _) = group_and_version(api_version);
        let versions: Vec<String> = match path::segment(group) {
            Some(name) => {
                let group: Option<APIGroup> =
                    self.document(&format!("discover {group}"), &format!("/apis/{name}")).await?;
                group.into_iter().flat_map(|group| group.versions).map(|version| version.group_version).collect()
            }
            None if group.is_empty() => vec!["v1".to_owned()],
            None => Vec::new(),
        };
        let served = try_join_all(versions.iter().map(|version| self.resources(version, &[]))).await?;
        let resources = served.into_iter().flatten().filter(|resource| resource.kind == kind);
        Ok(resources.min_by_key(|resource| resource.api_version != api_version))
    }

    /// The kinds of an API version that have all of these verbs.
    pub(super) async fn resources(&self, api_version: &str, verbs: &[&str]) -> Result<Vec<ApiResource>, Error> {
        let Some(path) = path::of_version(api_version) else { return Ok(Vec::new()) };
        let listed: Option<APIResourceList> = self.document(&format!("discover {api_version}"), &path).await?;
        let Some(APIResourceList { group_version: api_version, resources }) = listed else { return Ok(Vec::new()) };
        let able = |resource: &APIResource| verbs.iter().all(|verb| resource.verbs.iter().any(|has| has == verb));
        // A subresource, such as `pods/status`, is no segment and so has no place.
        let locate =
            |resource: APIResource| ApiResource::new(&api_version, &resource.kind, &resource.name, resource.namespaced);
        Ok(resources.into_iter().filter(able).filter_map(locate).collect())
    }

    /// Every API version, those of each group in the server's order of preference.
    pub(super) async fn api_versions(&self) -> Result<Vec<String>, Error> {
        let APIGroupList { groups } = self.required("discover the API groups", "/apis").await?;
        let named = groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version);
        Ok(std::iter::once("v1".to_owned()).chain(named).collect())
    }

    async fn required<T: DeserializeOwned>(&self, what: &str, path: &str) -> Result<T, Error> {
        self.document(what, path).await?.ok_or_else(|| self.transport.garbled(what))
    }

    /// None for a 404.
    async fn document<T: DeserializeOwned>(&self, what: &str, path: &str) -> Result<Option<T>, Error> {
        let request = HttpRequest::get(what.to_owned(), path.to_owned());
        let cell = self.documents.0.lock().await.entry(path.to_owned()).or_default().clone();
        let result = cell.get_or_init(|| self.transport.send(&request)).await;
        if !matches!(result, Ok(Response { code: StatusCode::OK, .. })) {
            self.documents.0.lock().await.remove(path);
        }
        let response = result.as_ref().map_err(Error::clone)?;
        match response.code {
            StatusCode::OK => self.transport.parse(&request, &response.body).map(Some),
            StatusCode::NOT_FOUND => Ok(None),
            _ => Err(self.transport.refused(&request, response, || format!("`get` on the URL {path}"))),
        }
    }
}
