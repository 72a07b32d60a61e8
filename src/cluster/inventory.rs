//! The metadata of every object that could carry a pin.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use http::StatusCode;
use serde_json::{Value, json};

use super::error::Error;
use super::objects::{ListFilter, Stored};
use super::path::ApiResource;
use super::{Cluster, RUNTIME};
use crate::model::lookup::ServerError;
use crate::model::path::FieldPath;

/// How long discovery may go on naming a kind that is no longer served.
const DISCOVERY_LAG: Duration = Duration::from_millis(500);

impl Cluster {
    /// The objects of a namespace, or with none of the whole cluster, each with only `apiVersion`, `kind` and
    /// `metadata`; and the kinds or API versions that could not be read. Events and Helm's records are left out.
    pub(crate) fn metadata_of_everything(
        &self,
        namespace: Option<&str>,
    ) -> Result<(Vec<Value>, Vec<String>), ServerError> {
        Ok(RUNTIME.block_on(self.inventory(namespace))?)
    }

    async fn inventory(&self, namespace: Option<&str>) -> Result<(Vec<Value>, Vec<String>), Error> {
        let mut unread = Vec::new();
        let versions = self.api_versions().await?;
        let discovered = join_all(versions.iter().map(|version| self.resources(version, &["list", "patch"]))).await;
        let mut resources = BTreeMap::new();
        for (version, result) in versions.iter().zip(discovered) {
            for resource in or_unread(result, version, &mut unread)? {
                resources.entry(resource.qualified_name()).or_insert(resource);
            }
        }
        resources.retain(|name, _| !matches!(name.as_str(), "events" | "events.events.k8s.io"));

        let listed = join_all(resources.values().map(|resource| self.metadata_of(resource, namespace))).await;
        let mut objects = Vec::new();
        for (resource, result) in resources.keys().zip(listed) {
            objects.extend(or_unread(result, resource, &mut unread)?);
        }
        Ok((objects, unread))
    }

    /// A kind can go, or change its version or scope, between discovery and its list. Only discovery proves it gone.
    async fn metadata_of(&self, resource: &ApiResource, namespace: Option<&str>) -> Result<Vec<Value>, Error> {
        let list = async |resource: &ApiResource| self.list_without_managers(resource, namespace).await;
        match list(resource).await {
            Err(error) if error.has_status(StatusCode::NOT_FOUND) => tokio::time::sleep(DISCOVERY_LAG).await,
            result => return result,
        }
        let found = self.with_resource(&resource.api_version, &resource.kind, list).await?;
        Ok(found.map(|(_, objects)| objects).unwrap_or_default())
    }

    async fn list_without_managers(&self, of: &ApiResource, namespace: Option<&str>) -> Result<Vec<Value>, Error> {
        let mut objects = self.list_heads(of, namespace).await?;
        for object in &mut objects {
            FieldPath::of(&["metadata", "managedFields"]).remove(object);
        }
        Ok(objects)
    }

    /// Each object with only its type and its metadata.
    pub(super) async fn list_heads(&self, of: &ApiResource, namespace: Option<&str>) -> Result<Vec<Value>, Error> {
        if namespace.is_some() && !of.namespaced {
            return Ok(Vec::new());
        }
        let selection = ListFilter { metadata_only: true, ..ListFilter::without_releases(of) };
        let head = |Stored { id, json }: Stored| {
            let metadata = self.decode(&id, &json)?["metadata"].take();
            Ok(json!({"apiVersion": of.api_version, "kind": of.kind, "metadata": metadata}))
        };
        self.list_json(of.within(namespace), selection).await?.into_iter().map(head).collect()
    }
}

/// Notes a failure that concerns only `name`.
fn or_unread<T>(result: Result<Vec<T>, Error>, name: &str, unread: &mut Vec<String>) -> Result<Vec<T>, Error> {
    match result {
        Err(error) if error.is_local() || error.has_status(StatusCode::NOT_FOUND) => {
            unread.push(name.to_owned());
            Ok(Vec::new())
        }
        other => other,
    }
}
