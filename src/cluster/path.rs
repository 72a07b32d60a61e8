//! Where the server keeps the objects of a kind, and the URL paths that lead there.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

use super::error::Error;
use crate::model::object::{ObjectId, group_and_version};
use crate::schema;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One segment of a path; None for text that nothing can be called (apimachinery's `IsValidPathSegmentName`).
/// Escaping such text is not enough: the server decodes `%2F` before it routes.
pub(super) fn segment(text: &str) -> Option<PercentEncode<'_>> {
    (!matches!(text, "" | "." | "..") && !text.contains(['/', '%'])).then(|| utf8_percent_encode(text, ESCAPED))
}

/// The path of an API version, such as `/apis/apps/v1`.
pub(super) fn of_version(api_version: &str) -> Option<String> {
    Some(match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
        None => format!("/api/{}", segment(api_version)?),
    })
}

pub(super) fn with_query(path: &str, query: &[(&str, &str)]) -> String {
    let pairs = query.iter().filter(|(_, value)| !value.is_empty());
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

/// A kind under one API version.
#[derive(Clone, Debug)]
pub(super) struct ApiResource {
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) plural: String,
    pub(super) namespaced: bool,
    prefix: String,
}

impl ApiResource {
    pub(super) fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Option<Self> {
        let (prefix, plural) = (of_version(api_version)?, segment(plural)?.to_string());
        Some(Self { api_version: api_version.into(), kind: kind.into(), plural, namespaced, prefix })
    }

    /// The place of a built-in kind, if the server serves it under this version.
    pub(super) fn built_in(api_version: &str, kind: &str) -> Option<Self> {
        let known = schema::resource(group_and_version(api_version).0, kind)?;
        Self::new(api_version, kind, known.plural, known.namespaced)
    }

    pub(super) fn group(&self) -> &str {
        group_and_version(&self.api_version).0
    }

    /// The name that RBAC, kubectl and a CustomResourceDefinition give it, such as `deployments.apps`.
    pub(super) fn qualified_name(&self) -> String {
        format!("{}.{}", self.plural, self.group()).trim_end_matches('.').to_owned()
    }

    /// Its objects in a namespace, or with none in the whole cluster.
    pub(super) fn within<'a>(&'a self, namespace: Option<&'a str>) -> Collection<'a> {
        Collection { resource: self, namespace: namespace.filter(|_| self.namespaced) }
    }
}

/// The objects that one LIST reads.
#[derive(Clone, Copy)]
pub(super) struct Collection<'a> {
    pub(super) resource: &'a ApiResource,
    pub(super) namespace: Option<&'a str>,
}

impl Collection<'_> {
    pub(super) fn path(&self) -> Result<String, Error> {
        let ApiResource { prefix, plural, .. } = self.resource;
        Ok(match self.namespace {
            Some(name) => {
                format!("{prefix}/namespaces/{}/{plural}", segment(name).ok_or_else(|| Error::Namespace(name.into()))?)
            }
            None => format!("{prefix}/{plural}"),
        })
    }

    /// Whether a name is enough to tell its objects apart.
    pub(super) fn is_addressable(&self) -> bool {
        self.namespace.is_some() == self.resource.namespaced
    }

    /// None if no object can have this name here.
    pub(super) fn path_of(&self, name: &str) -> Result<Option<String>, Error> {
        let collection = self.path()?;
        Ok(segment(name).filter(|_| self.is_addressable()).map(|name| format!("{collection}/{name}")))
    }

    pub(super) fn id(&self, name: &str) -> ObjectId {
        ObjectId::new(self.resource.group(), &self.resource.kind, self.namespace, name)
    }

    /// The RBAC rule that a verb needs, in words.
    pub(super) fn right(&self, verb: &str) -> String {
        format!("`{verb}` on {self}")
    }
}

impl std::fmt::Display for Collection<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.namespace {
            Some(namespace) => write!(f, "{} in namespace {namespace}", self.resource.qualified_name()),
            None => f.write_str(&self.resource.qualified_name()),
        }
    }
}
