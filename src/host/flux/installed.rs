//! The Helm release that a HelmRelease stands for, and the changes for which helm-controller uninstalls it.

use serde_json::Value;

use super::release::{HelmRelease, stated};
use crate::model::helm::{self, ReleaseId};
use crate::model::object::{annotation, items, text};

/// A release as helm-controller has installed it, or would.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Installed {
    pub(crate) id: ReleaseId,
    pub(crate) target_namespace: String,
    pub(crate) chart: ChartName,
}

/// The release that a HelmRelease has before the change.
#[derive(Clone, Default)]
pub(crate) enum Prior {
    Present(Installed),
    #[default]
    Absent,
    Unknown(String),
}

/// The `name` in a chart's `Chart.yaml`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ChartName {
    Known(String),
    /// Only the path, or the source, that leads to the chart is known.
    Behind(String),
    Unknown,
}

impl Installed {
    /// What a spec asks for.
    pub(crate) fn from_spec(release: &HelmRelease) -> Self {
        Self { id: release.id(), target_namespace: release.target_namespace().to_owned(), chart: chart_of(release) }
    }

    /// What the status of a live HelmRelease records. While it is suspended, its spec may be ahead of that.
    pub(crate) fn from_status(object: &Value) -> Option<Self> {
        let latest = items(object, "/status/history").iter().max_by_key(|revision| revision["version"].as_u64())?;
        let namespace = stated(object, "/status/storageNamespace")?;
        Some(Self {
            id: ReleaseId { namespace: namespace.to_owned(), name: text(latest, "/name").to_owned() },
            target_namespace: text(latest, "/namespace").to_owned(),
            chart: ChartName::Known(text(latest, "/chartName").to_owned()),
        })
    }

    /// What a live object tells, if this HelmRelease has installed it. It does not tell where the records are.
    pub(crate) fn from_object(object: &Value, release: &HelmRelease) -> Option<Self> {
        let owner = release.object_id();
        let label = |key: &str| object["metadata"]["labels"][format!("{}/{key}", owner.group)].as_str();
        if label("name") != Some(release.name) || label("namespace") != Some(&release.namespace) {
            return None;
        }
        let ReleaseId { name, namespace } = helm::release_of(object)?;
        let id = ReleaseId { name, ..release.id() };
        Some(Self { id, target_namespace: namespace, chart: ChartName::Unknown })
    }

    /// Whether Helm has applied a live object as part of this release. Controllers copy annotations to what they make.
    pub(crate) fn has(&self, object: &Value) -> bool {
        annotation(object, helm::RELEASE_NAME) == Some(&self.id.name)
            && helm::release_of(object).is_some_and(|release| release.namespace == self.target_namespace)
            && items(object, "/metadata/ownerReferences").is_empty()
    }

    /// Why helm-controller uninstalls this release before it installs `next`, whose chart has the name `chart` if
    /// that is known. Mirrors `ReleaseTargetChanged`.
    pub(crate) fn reason_to_uninstall(&self, next: &HelmRelease, chart: Option<&str>) -> Option<&'static str> {
        let wanted = Self::from_spec(next);
        if self.id.namespace != wanted.id.namespace {
            return Some("gets another storage namespace");
        }
        if self.target_namespace != wanted.target_namespace {
            return Some("gets another target namespace");
        }
        if self.id.name != wanted.id.name {
            return Some("gets another release name");
        }
        if text(next.object, "/spec/upgrade/chartNameChangeStrategy") == "InPlaceUpdate" {
            return None;
        }
        let next_chart = match (&self.chart, chart) {
            (ChartName::Known(_), Some(name)) => ChartName::Known(name.to_owned()),
            _ => wanted.chart,
        };
        match (&self.chart, &next_chart) {
            (old, new) if old == new => None,
            (ChartName::Known(_), ChartName::Known(_)) => Some("gets a chart of another name"),
            (ChartName::Behind(_), ChartName::Known(_) | ChartName::Behind(_)) => {
                Some("gets another chart, which may have another name")
            }
            (ChartName::Known(_), ChartName::Behind(_)) | (ChartName::Unknown, _) | (_, ChartName::Unknown) => None,
        }
    }
}

fn chart_of(release: &HelmRelease) -> ChartName {
    let reference = &release.object["spec"]["chartRef"];
    if reference.is_object() {
        return ChartName::Behind(format!("{}/{}", text(reference, "/kind"), text(reference, "/name")));
    }
    let Some(chart) = stated(release.object, "/spec/chart/spec/chart") else { return ChartName::Unknown };
    if text(release.object, "/spec/chart/spec/sourceRef/kind") == "HelmRepository" {
        return ChartName::Known(chart.rsplit('/').next().unwrap_or(chart).to_owned());
    }
    ChartName::Behind(chart.trim_start_matches("./").trim_end_matches('/').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn object(spec: Value) -> Value {
        json!({"metadata": {"name": "app", "namespace": "shop"}, "spec": spec})
    }

    fn reason(installed: &Installed, spec: Value, chart: Option<&str>) -> Option<&'static str> {
        installed.reason_to_uninstall(&HelmRelease::new(&object(spec), None).unwrap(), chart)
    }

    #[test]
    fn the_newest_revision_in_the_status_is_what_a_spec_is_compared_with() {
        let revision = |version: u8, chart: &str| json!({"version": version, "name": "app", "namespace": "shop", "chartName": chart});
        let status =
            json!({"status": {"storageNamespace": "shop", "history": [revision(1, "old"), revision(2, "store")]}});
        let installed = Installed::from_status(&status).unwrap();
        let in_place = json!({"chartNameChangeStrategy": "InPlaceUpdate"});
        for (spec, chart, expected) in [
            (json!({}), "store", None),
            (json!({"releaseName": "app", "targetNamespace": "shop"}), "store", None),
            (json!({"upgrade": in_place}), "fork", None),
            (json!({}), "fork", Some("gets a chart of another name")),
            (json!({"targetNamespace": "shop", "upgrade": in_place}), "store", Some("gets another release name")),
            (json!({"releaseName": "app", "targetNamespace": "web"}), "store", Some("gets another target namespace")),
            (json!({"storageNamespace": "web"}), "store", Some("gets another storage namespace")),
        ] {
            assert_eq!(reason(&installed, spec, Some(chart)), expected);
        }
    }

    #[test]
    fn a_chart_whose_name_is_not_known_may_get_another_when_its_path_changes() {
        let spec = |path: &str| json!({"chart": {"spec": {"chart": path, "sourceRef": {"kind": "GitRepository"}}}});
        let installed = Installed::from_spec(&HelmRelease::new(&object(spec("./charts/store")), None).unwrap());
        assert_eq!(reason(&installed, spec("charts/store"), Some("store")), None);
        assert!(reason(&installed, spec("charts/fork"), Some("store")).is_some());
    }
}
