//! Turns the core's wants into one wave of requests, and the answers into live state.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use futures_util::try_join;
use http::StatusCode;

use super::Cluster;
use super::error::Error;
use super::objects::{Fetched, ListFilter, Stored};
use super::path::{ApiResource, Collection};
use super::transport::MAX_CONNECTIONS;
use crate::live::Live;
use crate::model::lookup::Query;
use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, ObjectId, group_and_version};
use crate::schema;

/// So few objects of a kind are read by GET, however many others are wanted.
const FEW: usize = 2;
/// So many objects in all are read by GET: they fit one wave, whose time does not depend on what else is there.
const ONE_WAVE: usize = MAX_CONNECTIONS - 8;
/// So many Secrets are read by GET, since the server reads every Helm record to list the others.
const FEW_SECRETS: usize = MAX_CONNECTIONS;

/// What is wanted of one kind under one API version.
#[derive(Default)]
struct Wanted<'a> {
    /// Whether the stream holds an object of it.
    in_stream: bool,
    namespaces: BTreeMap<Option<&'a str>, Names<'a>>,
}

/// What is wanted of a kind in one namespace.
#[derive(Clone, Default)]
struct Names<'a> {
    /// With whether failing to read it is an error.
    names: BTreeMap<&'a str, bool>,
    all: bool,
}

/// An answer, held back until every request has ended.
enum Fact {
    Present(Stored),
    Absent(ObjectId),
    Unknown(ObjectId, String),
    /// A collection, as an id without a name, was listed in full.
    Listed(ObjectId),
    ClusterScoped(String, String),
    Unserved(String, String),
}

impl Cluster {
    pub(super) async fn look_up_all(&self, queries: &[Query], live: &mut Live) -> Result<(), Error> {
        if queries.is_empty() {
            return Ok(());
        }
        let kinds: BTreeMap<(&str, &str), Wanted<'_>> = by_kind(queries, live);
        let releases: BTreeSet<_> = (queries.iter())
            .filter_map(|query| if let Query::Release(id) = query { Some(id) } else { None })
            .filter(|id| !live.releases.contains_key(id))
            .collect();
        let count: usize = kinds.values().flat_map(|wanted| wanted.namespaces.values()).map(|of| of.names.len()).sum();

        let known: &Live = live;
        // Releases go first: they take two round trips.
        let (records, version, facts) = try_join!(
            try_join_all(releases.iter().map(|id| self.release(id))),
            self.version(),
            try_join_all(kinds.iter().map(|((api_version, kind), wanted)| {
                self.look_up_kind(api_version, kind, wanted, count <= ONE_WAVE, known)
            })),
        )?;

        live.version = live.version.or(version);
        facts.into_iter().flatten().for_each(|fact| record(fact, live));
        // After the facts, which tell the kinds that have no namespace.
        releases.into_iter().zip(records).for_each(|(id, history)| history.record(id, live));
        Ok(())
    }

    async fn look_up_kind(
        &self,
        api_version: &str,
        kind: &str,
        wanted: &Wanted<'_>,
        one_wave: bool,
        live: &Live,
    ) -> Result<Vec<Fact>, Error> {
        let (group, _) = group_and_version(api_version);
        let custom = schema::resource(group, kind).is_none();
        let read = async |resource: &ApiResource| {
            let namespaces = wanted.scoped(resource);
            let reads = namespaces
                .iter()
                .map(|(namespace, of)| self.read_collection(resource.within(*namespace), of, one_wave));
            let definition =
                async { if custom && wanted.in_stream { self.definition(resource, live).await } else { Ok(None) } };
            let (facts, definition) = try_join!(try_join_all(reads), definition)?;
            Ok(facts.into_iter().flatten().chain(definition).collect::<Vec<Fact>>())
        };
        let unserved = Fact::Unserved(api_version.into(), kind.into());
        match self.with_resource(api_version, kind, read).await {
            Ok(Some((resource, mut facts))) => {
                facts.extend((resource.api_version != api_version).then_some(unserved));
                facts.extend((custom && !resource.namespaced).then(|| Fact::ClusterScoped(group.into(), kind.into())));
                Ok(facts)
            }
            Ok(None) => {
                let listed = wanted.namespaces.iter().filter(|(_, of)| of.all);
                let listed = listed.map(|(namespace, _)| Fact::Listed(ObjectId::new(group, kind, *namespace, "")));
                Ok(wanted.ids(group, kind).map(Fact::Absent).chain(listed).chain([unserved]).collect())
            }
            // An aggregated API that is down says nothing of the stream's own objects.
            Err(error) if custom && !wanted.in_stream && error.is_local() => {
                Ok(wanted.ids(group, kind).map(|id| Fact::Unknown(id, error.to_string())).collect())
            }
            Err(error) => Err(error),
        }
    }

    async fn read_collection(
        &self,
        from: Collection<'_>,
        wanted: &Names<'_>,
        one_wave: bool,
    ) -> Result<Vec<Fact>, Error> {
        if wanted.all {
            match self.list_json(from, ListFilter::default()).await {
                Ok(all) => return Ok(all.into_iter().map(Fact::Present).chain([Fact::Listed(from.id(""))]).collect()),
                Err(error) if error.is_forbidden() || error.has_status(StatusCode::METHOD_NOT_ALLOWED) => {}
                Err(error) => return Err(error),
            }
        }
        let few = if from.id("").is_secret() { FEW_SECRETS } else { FEW };
        let list = !wanted.all && !one_wave && wanted.names.len() > few;
        let answers = self.get_many(from, wanted.names.keys().copied().collect(), list).await?;
        // For a requester, all that can be read is judged.
        let is_required = |name: &str| wanted.names[name] && self.requester.is_none();
        answers.into_iter().map(|(name, answer)| fact(from.id(&name), answer, is_required(&name))).collect()
    }

    /// The CustomResourceDefinition behind a place. An aggregated API has none.
    async fn definition(&self, of: &ApiResource, live: &Live) -> Result<Option<Fact>, Error> {
        let resource = ApiResource::built_in(&format!("{DEFINITION_GROUP}/v1"), DEFINITION_KIND)
            .expect("CustomResourceDefinition is built in");
        let id = resource.within(None).id(&of.qualified_name());
        if live.covers(&id) {
            return Ok(None);
        }
        let answer = self.get_json(resource.within(None), &id.name).await;
        fact(id, answer, false).map(Some)
    }
}

impl<'a> Wanted<'a> {
    /// Before discovery, the objects of a cluster-scoped custom kind are wanted in a namespace.
    fn scoped(&self, resource: &ApiResource) -> BTreeMap<Option<&'a str>, Names<'a>> {
        let mut scoped: BTreeMap<Option<&str>, Names<'_>> = BTreeMap::new();
        for (namespace, wanted) in &self.namespaces {
            let into = scoped.entry(namespace.filter(|_| resource.namespaced)).or_default();
            into.all |= wanted.all;
            wanted.names.iter().for_each(|(name, required)| *into.names.entry(name).or_default() |= required);
        }
        scoped
    }

    fn ids(&self, group: &str, kind: &str) -> impl Iterator<Item = ObjectId> {
        (self.namespaces.iter()).flat_map(move |(namespace, of)| {
            of.names.keys().map(move |name| ObjectId::new(group, kind, *namespace, name))
        })
    }
}

/// What `live` does not cover yet, by API version and kind.
fn by_kind<'a>(queries: &'a [Query], live: &Live) -> BTreeMap<(&'a str, &'a str), Wanted<'a>> {
    let mut kinds: BTreeMap<(&str, &str), Wanted<'_>> = BTreeMap::new();
    for query in queries {
        match query {
            Query::Related { .. } | Query::All { .. } if live.answers(query) => {}
            Query::Object { api_version, id } | Query::Related { api_version, id } => {
                let required = matches!(query, Query::Object { .. });
                // Even if the object is covered, its definition may not be.
                let wanted = kinds.entry((api_version, &id.kind)).or_default();
                wanted.in_stream |= required;
                if !live.answers(query) {
                    let of = wanted.namespaces.entry(id.namespace.as_deref()).or_default();
                    *of.names.entry(&id.name).or_default() |= required;
                }
            }
            Query::All { api_version, kind, namespace } => {
                let wanted = kinds.entry((api_version, kind)).or_default();
                wanted.namespaces.entry(namespace.as_deref()).or_default().all = true;
            }
            Query::Release(_) => {}
        }
    }
    kinds
}

fn fact(id: ObjectId, answer: Fetched, required: bool) -> Result<Fact, Error> {
    match answer {
        Ok(Some(json)) => Ok(Fact::Present(Stored { id, json })),
        Ok(None) => Ok(Fact::Absent(id)),
        Err(error) if error.is_forbidden() && !required => Ok(Fact::Unknown(id, error.to_string())),
        Err(error) => Err(error),
    }
}

fn record(fact: Fact, live: &mut Live) {
    match fact {
        Fact::Present(Stored { id, json }) => live.add_json(id, json),
        Fact::Absent(id) => live.add_absent(id),
        Fact::Unknown(id, _) if live.covers(&id) => {}
        Fact::Unknown(id, why) => live.add_unknown(id, why),
        Fact::Listed(id) => live.add_listed(id),
        Fact::ClusterScoped(group, kind) => live.cluster_scoped.extend([(group, kind)]),
        Fact::Unserved(api_version, kind) => live.unserved.extend([(api_version, kind)]),
    }
}
