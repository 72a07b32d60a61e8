//! The lists that hold holdfast's patches, and the patch that carries them into an object whose own file is shared.

use serde_json::Value;

use super::entry::Renderers;
use super::patch::{self, HEADER, Patch};
use crate::host::gitops::operations;
use crate::model::gitops;
use crate::model::object::{ObjectId, items, text};
use crate::model::path::FieldPath;

/// An object with a list of patches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    HelmRelease,
    Kustomization,
    /// A `kustomization.yaml`.
    Overlay,
}

impl Holder {
    pub(crate) fn of(id: &ObjectId) -> Option<Self> {
        let release = gitops::is_helm_release(id).then_some(Self::HelmRelease);
        release.or(gitops::is_kustomization(id).then_some(Self::Kustomization))
    }

    fn path(self) -> FieldPath {
        FieldPath::of(match self {
            Self::HelmRelease => &["spec", "postRenderers"],
            Self::Kustomization => &["spec", "patches"],
            Self::Overlay => &["patches"],
        })
    }

    pub(crate) fn list(self, object: &Value) -> &[Value] {
        items(object, &self.path().pointer())
    }

    /// holdfast's patches in the object: pins, and carriers.
    pub(crate) fn patches(self, object: &Value) -> Vec<Patch> {
        match self {
            Self::HelmRelease => Renderers::of(object).pins,
            Self::Kustomization | Self::Overlay => self.list(object).iter().filter_map(ours).collect(),
        }
    }

    /// The object with these items in place of holdfast's, after the user's.
    pub(crate) fn with(self, object: &Value, patches: Vec<Value>) -> Value {
        let list = match self {
            Self::HelmRelease => Renderers::of(object).with(patches),
            _ => self.list(object).iter().filter(|item| ours(item).is_none()).cloned().chain(patches).collect(),
        };
        let mut changed = object.clone();
        if list != self.list(object) {
            self.path().put(&mut changed, (!list.is_empty()).then(|| list.into()));
        }
        changed
    }

    /// The patch that adds `patches` to the object. `stated` is its id among all that the patch meets.
    ///
    /// A strategic merge would replace the base's list. Where the base has none, a test fails the build once it gets
    /// one, so that it is never lost.
    pub(crate) fn carrier(
        self,
        object: &Value,
        stated: &ObjectId,
        all: &[ObjectId],
        patches: &[Patch],
    ) -> Result<Patch, String> {
        let pointer = self.path().pointer();
        let written = patches.iter().map(|patch| {
            format!("target: {}\npatch: |\n{}", operations::inline(&patch.target), indented(&patch.text, "  ", "  "))
        });
        let values = match self {
            Self::HelmRelease => {
                vec![format!(
                    "kustomize:\n  patches:\n{}",
                    String::from_iter(written.map(|text| indented(&text, "  - ", "    ")))
                )]
            }
            Self::Kustomization | Self::Overlay => written.collect(),
        };
        let mut text = HEADER.to_owned();
        if !self.has_list(object) {
            text +=
                &format!("- {{op: test, path: {pointer}, value: null}}\n- {{op: add, path: {pointer}, value: []}}\n");
        }
        text.extend(
            values
                .iter()
                .map(|value| format!("- op: add\n  path: {pointer}/-\n  value:\n{}", indented(value, "    ", "    "))),
        );
        Ok(Patch { target: patch::target(stated, true, all)?, text })
    }

    fn has_list(self, object: &Value) -> bool {
        self.path().get(object).is_some_and(Value::is_array)
    }

    /// Adds what a carrier carries. Returns false if kustomize would fail on it, since the base has changed.
    pub(crate) fn unload(self, carrier: &Patch, object: &mut Value) -> bool {
        let (operations, end) = (carrier.operations(), format!("{}/-", self.path().pointer()));
        let fits = items(&operations, "").iter().any(|operation| operation["op"] == "test") != self.has_list(object);
        let carried = items(&operations, "")
            .iter()
            .filter(|operation| operation["path"] == *end)
            .map(|operation| operation["value"].clone());
        let list = self.list(object).iter().cloned().chain(carried).collect();
        self.path().put(object, Some(list));
        fits
    }
}

pub(crate) fn is_carrier(patch: &Patch) -> bool {
    Patch::recognise(&patch.item()).is_none()
}

fn ours(item: &Value) -> Option<Patch> {
    let text = text(item, "/patch");
    Patch::recognise(item)
        .or_else(|| text.starts_with(HEADER).then(|| Patch { target: item["target"].clone(), text: text.to_owned() }))
}

fn indented(text: &str, first: &str, rest: &str) -> String {
    text.lines().enumerate().map(|(at, line)| format!("{}{line}\n", if at == 0 { first } else { rest })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_carrier_adds_its_patches_after_the_bases_own_and_notices_a_base_that_changed() {
        let text = format!("{HEADER}- op: add\n  path: /metadata/annotations/holdfast~1pinned\n  value: '{{}}'\n");
        let pin = Patch { target: json!({"group": "^$", "kind": "Job", "name": r"a\.b"}), text };
        let id = ObjectId::new(gitops::HELM_GROUP, "HelmRelease", None, "app");
        for holder in [Holder::HelmRelease, Holder::Kustomization] {
            let bare = json!({"spec": {}});
            let listed =
                json!({"spec": {"postRenderers": [{"kustomize": {"images": []}}], "patches": [{"patch": "own"}]}});
            for (object, other) in [(&bare, &listed), (&listed, &bare)] {
                let carrier =
                    holder.carrier(object, &id, std::slice::from_ref(&id), std::slice::from_ref(&pin)).unwrap();
                let mut loaded = object.clone();
                assert!(is_carrier(&carrier) && holder.unload(&carrier, &mut loaded));
                assert_eq!(loaded, holder.with(object, vec![pin.item()]));
                assert_eq!(&holder.with(&loaded, Vec::new()), object);
                assert!(!holder.unload(&carrier, &mut other.clone()));
            }
        }
    }
}
