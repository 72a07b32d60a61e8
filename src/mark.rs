//! The annotations that mark an object for recreation.

use serde_json::Value;

use crate::object::{ObjectId, annotation, remove_annotation, set_annotation, text};
use crate::policy::Marker;

/// holdfast's own mark. Its value is the uid of the live object that was judged, or `true` if that is not known.
pub(crate) const RECREATE: &str = "holdfast/recreate";
/// The other appliers' markers that holdfast wrote, so that it removes only its own.
const MARKED_FOR: &str = "holdfast/marked-for";

impl Marker {
    const ALL: [Self; 3] = [Self::Flux, Self::Argocd, Self::Kapp];

    /// The name, the annotation, and the words that its comma list must hold.
    fn spelling(self) -> (&'static str, &'static str, &'static [&'static str]) {
        match self {
            Self::Flux => ("flux", "kustomize.toolkit.fluxcd.io/force", &["enabled"]),
            Self::Argocd => ("argocd", "argocd.argoproj.io/sync-options", &["Force=true", "Replace=true"]),
            Self::Kapp => ("kapp", "kapp.k14s.io/update-strategy", &["fallback-on-replace"]),
        }
    }
}

/// Whether deleting an object of this kind can destroy data, so that it takes the operator's consent by name.
pub(crate) fn holds_data(id: &ObjectId) -> bool {
    id.is_definition() || ["PersistentVolumeClaim", "PersistentVolume", "Namespace"].iter().any(|kind| id.is("", kind))
}

pub(crate) fn is_on(manifest: &Value) -> bool {
    annotation(manifest, RECREATE).is_some()
}

/// Whether the manifest is marked for this very object, and not for one that it has already replaced.
pub(crate) fn is_for(manifest: &Value, live: &Value) -> bool {
    annotation(manifest, RECREATE).is_some_and(|mark| mark == "true" || mark == text(live, "/metadata/uid"))
}

pub(crate) fn add(manifest: &mut Value, live: &Value, others: &[Marker]) {
    set_annotation(manifest, RECREATE, live["metadata"]["uid"].as_str().unwrap_or("true"));
    let mut written = words(manifest, MARKED_FOR);
    for marker in others {
        let (name, key, needed) = marker.spelling();
        let mut list = words(manifest, key);
        if needed.iter().all(|word| list.iter().any(|own| own == word)) {
            continue;
        }
        // Only Argo CD's value is a list, whose other options stay.
        list.retain(|own| {
            *marker == Marker::Argocd && needed.iter().all(|word| word.split('=').next() != own.split('=').next())
        });
        list.extend(needed.iter().map(|word| (*word).to_owned()));
        set_annotation(manifest, key, &list.join(","));
        written.push(name.to_owned());
        set_annotation(manifest, MARKED_FOR, &written.join(","));
    }
}

/// Removes holdfast's mark, and the markers that it wrote for other appliers.
pub(crate) fn remove(manifest: &mut Value) {
    let written = words(manifest, MARKED_FOR);
    for (_, key, needed) in
        Marker::ALL.map(Marker::spelling).into_iter().filter(|(name, ..)| written.iter().any(|own| own == name))
    {
        let rest: Vec<_> = words(manifest, key).into_iter().filter(|own| !needed.contains(&own.as_str())).collect();
        if rest.is_empty() { remove_annotation(manifest, key) } else { set_annotation(manifest, key, &rest.join(",")) }
    }
    remove_annotation(manifest, MARKED_FOR);
    remove_annotation(manifest, RECREATE);
}

fn words(manifest: &Value, key: &str) -> Vec<String> {
    let list = annotation(manifest, key).unwrap_or_default();
    list.split(',').map(str::trim).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}
