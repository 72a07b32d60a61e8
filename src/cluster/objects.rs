//! Reads objects by GET and by LIST, as JSON text, and chooses the cheaper way.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, Status};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Cluster;
use super::error::Error;
use super::path::{self, ApiResource, Collection};
use super::transport::{HttpRequest, JSON};
use crate::model::object::ObjectId;

/// What one GET costs the server, in listed objects.
const GET_COST: usize = 6;
const MAX_PAGE: usize = 1000;
/// How often a list is begun again after its page token has expired.
const MAX_RESTARTS: usize = 2;

const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Which objects a LIST returns, and how much of each.
#[derive(Clone, Copy, Default)]
pub(super) struct ListFilter<'a> {
    pub(super) labels: &'a str,
    pub(super) fields: &'a str,
    pub(super) metadata_only: bool,
    /// From the server's cache, which is cheap and may be behind.
    pub(super) cached: bool,
}

impl ListFilter<'_> {
    /// Leaves out Helm's records, which can outweigh all else in a namespace.
    pub(super) fn without_releases(resource: &ApiResource) -> Self {
        let secrets = resource.group().is_empty() && resource.kind == "Secret";
        Self { fields: if secrets { "type!=helm.sh/release.v1" } else { "" }, ..Self::default() }
    }
}

/// An object and its JSON text, which holds `apiVersion` and `kind`.
pub(super) struct Stored {
    pub(super) id: ObjectId,
    pub(super) json: Box<str>,
}

/// The answer for one name: an error here is the user's lack of a right.
pub(super) type Fetched = Result<Option<Box<str>>, Error>;

#[derive(Deserialize)]
struct ListPage<'a> {
    metadata: ListMeta,
    /// Required, though it may be null, so that no other reply reads as an empty list.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct ObjectHead {
    kind: Option<IgnoredAny>,
    metadata: NamesWanted,
}

#[derive(Deserialize)]
struct NamesWanted {
    name: String,
    namespace: Option<String>,
}

impl Cluster {
    /// One object. A 404 that is not the object's own is an error: the path is not served.
    pub(super) async fn get_json(&self, from: Collection<'_>, name: &str) -> Result<Option<Box<str>>, Error> {
        let Some(path) = from.path_of(name)? else { return Ok(None) };
        self.permit("get", from, name).await?;
        let request = HttpRequest::get(format!("get {}", from.id(name)), path);
        let response = self.transport.send(&request).await?;
        let is_own = |status: Status| status.details.is_some_and(|details| details.name.as_deref() == Some(name));
        match response.code {
            StatusCode::OK => {
                let object: &RawValue = self.transport.parse(&request, &response.body)?;
                Ok(Some(typed(object, &self.transport.parse(&request, &response.body)?, from.resource)))
            }
            StatusCode::NOT_FOUND if serde_json::from_slice(&response.body).is_ok_and(is_own) => Ok(None),
            _ => Err(self.transport.refused(&request, &response, || from.right("get"))),
        }
    }

    /// The named objects: by LIST for as long as that is the cheaper way, if `list` allows it, and the rest by GET.
    pub(super) async fn get_many(
        &self,
        from: Collection<'_>,
        mut names: BTreeSet<&str>,
        list: bool,
    ) -> Result<BTreeMap<String, Fetched>, Error> {
        let mut answers = BTreeMap::new();
        if list && from.is_addressable() {
            match self.pick_from_list(from, &mut names, &mut answers).await {
                Err(error) if !is_worth_getting(&error) => return Err(error),
                Ok(()) | Err(_) => {}
            }
        }
        let get = async |name: &str| match self.get_json(from, name).await {
            Err(error) if !error.is_forbidden() => Err(error),
            answer => Ok((name.to_owned(), answer)),
        };
        answers.extend(try_join_all(names.into_iter().map(&get)).await?);
        Ok(answers)
    }

    /// Moves the names that a list answers to `answers`.
    async fn pick_from_list(
        &self,
        from: Collection<'_>,
        names: &mut BTreeSet<&str>,
        answers: &mut BTreeMap<String, Fetched>,
    ) -> Result<(), Error> {
        let selection = ListFilter::without_releases(from.resource);
        let mut token = String::new();
        loop {
            let limit = (names.len() * GET_COST).min(MAX_PAGE);
            let (found, rest) = self.page(from, selection, limit, &token, |name| names.remove(name)).await?;
            answers.extend(found.into_iter().map(|stored| (stored.id.name, Ok(Some(stored.json)))));
            token = rest.continue_.unwrap_or_default();
            // Only a whole list, with nothing selected out, proves absence.
            if token.is_empty() && selection.fields.is_empty() {
                answers.extend(std::mem::take(names).into_iter().map(|name| (name.to_owned(), Ok(None))));
            }
            if token.is_empty()
                || names.is_empty()
                || rest.remaining_item_count.is_none_or(|n| n as usize > names.len() * GET_COST)
            {
                return Ok(());
            }
        }
    }

    /// Every selected object of a collection.
    pub(super) async fn list_json(
        &self,
        from: Collection<'_>,
        selection: ListFilter<'_>,
    ) -> Result<Vec<Stored>, Error> {
        let (mut all, mut token, mut restarts): (Vec<Stored>, String, usize) = Default::default();
        loop {
            match self.page(from, selection, MAX_PAGE, &token, |_| true).await {
                Ok((found, rest)) => {
                    all.extend(found);
                    token = rest.continue_.unwrap_or_default();
                    if token.is_empty() {
                        return Ok(all);
                    }
                }
                Err(error) if error.has_status(StatusCode::GONE) && restarts < MAX_RESTARTS => {
                    (all, token, restarts) = (Vec::new(), String::new(), restarts + 1);
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn page(
        &self,
        from: Collection<'_>,
        selection: ListFilter<'_>,
        limit: usize,
        token: &str,
        mut keep: impl FnMut(&str) -> bool,
    ) -> Result<(Vec<Stored>, ListMeta), Error> {
        self.permit("list", from, "").await?;
        let query = [
            ("labelSelector", selection.labels),
            ("fieldSelector", selection.fields),
            ("resourceVersion", if selection.cached && token.is_empty() { "0" } else { "" }),
            ("limit", &limit.to_string()),
            ("continue", token),
        ];
        let request = HttpRequest {
            accept: if selection.metadata_only { METADATA_ONLY } else { JSON },
            ..HttpRequest::get(format!("list {from}"), path::with_query(&from.path()?, &query))
        };
        let response = self.transport.send(&request).await?;
        if response.code != StatusCode::OK {
            return Err(self.transport.refused(&request, &response, || from.right("list")));
        }
        let list: ListPage<'_> = self.transport.parse(&request, &response.body)?;
        let mut found = Vec::new();
        for item in list.items.into_iter().flatten() {
            let head: ObjectHead = self.transport.parse(&request, item.get().as_bytes())?;
            if keep(&head.metadata.name) {
                let json = typed(item, &head, from.resource);
                found.push(Stored {
                    id: ObjectId { namespace: head.metadata.namespace, ..from.id(&head.metadata.name) },
                    json,
                });
            }
        }
        Ok((found, list.metadata))
    }

    pub(super) async fn get_value(&self, api_version: &str, id: &ObjectId) -> Result<Option<Value>, Error> {
        let get =
            async |resource: &ApiResource| self.get_json(resource.within(id.namespace.as_deref()), &id.name).await;
        let json = self.with_resource(api_version, &id.kind, get).await?.and_then(|(_, json)| json);
        json.map(|json| self.decode(id, &json)).transpose()
    }

    pub(super) async fn list_values(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        labels: Option<&str>,
    ) -> Result<Vec<Value>, Error> {
        let selection = ListFilter { labels: labels.unwrap_or_default(), ..ListFilter::default() };
        let list = async |resource: &ApiResource| self.list_json(resource.within(namespace), selection).await;
        let found = self.with_resource(api_version, kind, list).await?.into_iter().flat_map(|(_, found)| found);
        found.map(|stored| self.decode(&stored.id, &stored.json)).collect()
    }

    pub(super) fn decode(&self, id: &ObjectId, json: &str) -> Result<Value, Error> {
        serde_json::from_str(json).map_err(|_| self.transport.garbled(&format!("read {id}")))
    }
}

/// Whether GETs can succeed where a LIST failed so. One unrelated object that cannot be decrypted or converted
/// fails a whole LIST with a 500.
fn is_worth_getting(error: &Error) -> bool {
    let codes = [StatusCode::GONE, StatusCode::METHOD_NOT_ALLOWED, StatusCode::INTERNAL_SERVER_ERROR];
    error.is_forbidden() || matches!(error, Error::TooLarge { .. }) || codes.iter().any(|code| error.has_status(*code))
}

/// An object's text with `apiVersion` and `kind`, which the items of a built-in list lack.
fn typed(object: &RawValue, head: &ObjectHead, resource: &ApiResource) -> Box<str> {
    match object.get().strip_prefix('{').filter(|_| head.kind.is_none()) {
        Some(fields) => {
            let (api_version, kind): (Value, Value) =
                (resource.api_version.as_str().into(), resource.kind.as_str().into());
            format!(r#"{{"apiVersion":{api_version},"kind":{kind},{fields}"#).into()
        }
        None => object.get().into(),
    }
}
