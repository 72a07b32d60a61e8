//! Reads a part of a collection, where all of it would be too large: what has a label, or what was created lately.

use futures_util::future::try_join_all;
use http::StatusCode;
use serde_json::Value;

use super::error::{Error, if_allowed};
use super::objects::ListFilter;
use super::path::{ApiResource, Collection, with_query};
use super::transport::HttpRequest;
use super::{Cluster, RUNTIME};
use crate::kinds::pod;
use crate::model::lookup::{List, ServerError};
use crate::model::object::text;

impl Cluster {
    pub(crate) fn labelled(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<List, ServerError> {
        match RUNTIME.block_on(self.list_values(api_version, kind, namespace, Some(labels))) {
            Ok(all) => Ok(List::Known(all.into())),
            Err(error) => error.missing_right().map(List::Unknown),
        }
    }

    /// Whether each namespace has a Secret with these labels; None where the user may not list them. The server's
    /// cache answers, since any other list reads every Helm record.
    pub(crate) fn has_secrets(&self, namespaces: &[&str], labels: &str) -> Result<Vec<Option<bool>>, ServerError> {
        let secrets = ApiResource::built_in("v1", "Secret").expect("Secret is built in");
        let selection = ListFilter { labels, metadata_only: true, cached: true, ..ListFilter::default() };
        let lists = namespaces.iter().map(async |namespace| {
            let found = if_allowed(self.list_json(secrets.within(Some(namespace)), selection).await)?;
            Ok::<_, Error>(found.map(|secrets| !secrets.is_empty()))
        });
        Ok(RUNTIME.block_on(try_join_all(lists))?)
    }

    /// A resourceVersion of pods that is no later than now. It holds for every namespace.
    pub(crate) fn version_of_pods(&self, namespace: &str) -> Result<String, ServerError> {
        let pods = ApiResource::built_in("v1", pod::KIND).expect("Pod is built in");
        // No name has a capital, so the list is empty.
        let query = [("fieldSelector", "metadata.name=None"), ("resourceVersion", "0")];
        let replies = RUNTIME.block_on(self.read_values(pods.within(Some(namespace)), "list", &query, None))?;
        match replies.first().map(|list| text(list, "/metadata/resourceVersion")) {
            None | Some("") => Err(self.transport.garbled("list pods").into()),
            Some(version) => Ok(version.to_owned()),
        }
    }

    /// The pods that were created after a resourceVersion, also those that have gone again. It takes a second, which
    /// is the shortest watch that the server grants, or until a change of a pod holds the text `ends_at`.
    pub(crate) fn pods_created_since(
        &self,
        namespaces: &[&str],
        version: &str,
        ends_at: Option<&str>,
    ) -> Result<Vec<Value>, ServerError> {
        let pods = ApiResource::built_in("v1", pod::KIND).expect("Pod is built in");
        let query = [("watch", "true"), ("resourceVersion", version), ("timeoutSeconds", "1")];
        let watches =
            namespaces.iter().map(|namespace| self.read_values(pods.within(Some(namespace)), "watch", &query, ends_at));
        let mut created = Vec::new();
        for mut event in RUNTIME.block_on(try_join_all(watches))?.into_iter().flatten() {
            match text(&event, "/type") {
                "ADDED" => created.push(event["object"].take()),
                "MODIFIED" | "DELETED" => {}
                _ => return Err(ServerError("the server no longer knows which pods were created".to_owned())),
            }
        }
        Ok(created)
    }

    /// The JSON values of one reply.
    async fn read_values(
        &self,
        from: Collection<'_>,
        verb: &str,
        query: &[(&str, &str)],
        ends_at: Option<&str>,
    ) -> Result<Vec<Value>, Error> {
        let request = HttpRequest::get(format!("{verb} {from}"), with_query(&from.path()?, query));
        let request = HttpRequest { ends_at: ends_at.map(str::to_owned), ..request };
        let response = self.transport.send(&request).await?;
        if response.code != StatusCode::OK {
            return Err(self.transport.refused(&request, &response, || from.right(verb)));
        }
        let values = serde_json::Deserializer::from_slice(&response.body).into_iter();
        values.collect::<Result<_, _>>().map_err(|_| self.transport.garbled(&request.what))
    }
}
