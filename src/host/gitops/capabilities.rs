//! The Kubernetes version and the APIs that a chart is rendered for.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use crate::model::object::{DEFINITION_GROUP, DEFINITION_KIND, items, text};
use crate::model::version::KubeVersion;
use crate::session::Session;

/// What a chart finds in `.Capabilities`, beside Helm's own defaults.
#[derive(Clone, Default)]
pub(crate) struct Capabilities {
    version: Option<KubeVersion>,
    served: BTreeSet<String>,
    /// What is not served yet, or is only said to be.
    expected: BTreeSet<String>,
}

impl Capabilities {
    /// Those of the cluster if it `asks`, and of the CRDs that the live state has.
    pub(crate) fn of(session: &Session, asks: bool, given: &[String]) -> Result<Self> {
        let cluster = if asks { session.cluster() } else { None };
        let asked = cluster.map(|cluster| cluster.capabilities()).transpose()?;
        let (version, served) = asked.unwrap_or_default();
        let (version, expected) = (session.live.version.or(version), given.iter().cloned().collect());
        let mut all = Self { version, served: served.into_iter().collect(), expected };
        session.live.known(DEFINITION_GROUP, DEFINITION_KIND, None).for_each(|definition| all.expect(&definition));
        Ok(all)
    }

    /// Those that somebody else has found out.
    pub(crate) fn stated(version: Option<KubeVersion>, served: impl IntoIterator<Item = String>) -> Self {
        Self { version, served: served.into_iter().collect(), expected: BTreeSet::new() }
    }

    pub(crate) fn version(&self) -> Option<KubeVersion> {
        self.version
    }

    pub(crate) fn apis(&self) -> impl Iterator<Item = &String> {
        self.served.union(&self.expected)
    }

    pub(crate) fn unserved(&self) -> impl Iterator<Item = &String> {
        self.expected.difference(&self.served)
    }

    /// The flags that tell them to `helm template`.
    pub(crate) fn flags(&self) -> Vec<String> {
        let version = self.version.map(|version| format!("--kube-version={version}"));
        version.into_iter().chain(self.apis().map(|api| format!("--api-versions={api}"))).collect()
    }

    /// Adds what a CRD serves.
    pub(crate) fn expect(&mut self, definition: &Value) {
        self.expected.extend(entries(definition).flatten());
    }

    /// Whether the cluster has the kind of this CRD.
    pub(crate) fn serves(&self, definition: &Value) -> bool {
        entries(definition).any(|[_, kind]| self.served.contains(&kind))
    }
}

fn entries(definition: &Value) -> impl Iterator<Item = [String; 2]> {
    items(definition, "/spec/versions").iter().filter(|version| version["served"] == true).map(|version| {
        let api_version = format!("{}/{}", text(definition, "/spec/group"), text(version, "/name"));
        [api_version.clone(), format!("{api_version}/{}", text(definition, "/spec/names/kind"))]
    })
}
