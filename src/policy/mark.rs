//! The annotations that mark an object for recreation.

use serde_json::{Map, Value};

use crate::model::gitops::SYNC_OPTIONS;
use crate::model::object::{annotation, remove_annotation, set_annotation, text};
use crate::policy::Marker;

/// holdfast's own mark. Its value is the uid of the live object that was judged, or `true` if that is not known.
pub(crate) const RECREATE: &str = "holdfast/recreate";
/// The other appliers' markers that holdfast wrote, so that it removes only its own.
const MARKED_FOR: &str = "holdfast/marked-for";
/// The manifest's own values of the annotations that those markers replaced, as a JSON object.
const REPLACED: &str = "holdfast/replaced-annotations";

/// Argo CD's marker can have this word too, on a live object or in a stored manifest. Argo CD reads it from the live
/// object, and so replaces that at every sync.
const STORED_REPLACE: &str = "Replace=true";

impl Marker {
    const ALL: [Self; 3] = [Self::Flux, Self::Argocd, Self::Kapp];

    /// The name, the annotation, and the words that its comma list must hold.
    fn spelling(self) -> (&'static str, &'static str, &'static [&'static str]) {
        match self {
            Self::Flux => ("flux", "kustomize.toolkit.fluxcd.io/force", &["enabled"]),
            Self::Argocd => ("argocd", SYNC_OPTIONS, &["Force=true"]),
            Self::Kapp => ("kapp", "kapp.k14s.io/update-strategy", &["fallback-on-replace"]),
        }
    }
}

pub(crate) fn is_on(manifest: &Value) -> bool {
    annotation(manifest, RECREATE).is_some()
}

/// Whether the manifest is marked for this very object, and not for one that it has already replaced.
pub(crate) fn is_for(manifest: &Value, live: &Value) -> bool {
    annotation(manifest, RECREATE).is_some_and(|mark| mark == "true" || mark == text(live, "/metadata/uid"))
}

/// Whether the mark has the live object's uid. Only a run that was asked to recreate it writes that.
pub(crate) fn names(manifest: &Value, live: &Value) -> bool {
    annotation(manifest, RECREATE).is_some_and(|mark| !mark.is_empty() && mark == text(live, "/metadata/uid"))
}

/// Marks the manifest. Returns a warning for each annotation of its own that a marker overrides.
pub(crate) fn add(manifest: &mut Value, live: &Value, others: &[Marker]) -> Vec<String> {
    remove(manifest);
    set_annotation(manifest, RECREATE, live["metadata"]["uid"].as_str().unwrap_or("true"));
    let (mut written, mut replaced, mut warnings) = (Vec::new(), Map::new(), Vec::new());
    for marker in others {
        let (name, key, needed) = marker.spelling();
        let own = words(manifest, key);
        if needed.iter().all(|word| own.iter().any(|present| present == word)) {
            continue;
        }
        replaced.extend(annotation(manifest, key).map(|value| (key.to_owned(), value.into())));
        // Only Argo CD's value is a list, whose other options stay.
        let (mut kept, lost): (Vec<_>, Vec<_>) = own.iter().map(String::as_str).partition(|present| {
            *marker == Marker::Argocd && needed.iter().all(|word| word.split('=').next() != present.split('=').next())
        });
        if lost.iter().any(|word| !needed.contains(word)) {
            warnings.push(format!("the mark for {name} overrides its own annotation {key}, until the mark is removed"));
        }
        kept.extend(needed);
        set_annotation(manifest, key, &kept.join(","));
        written.push(name);
        set_annotation(manifest, MARKED_FOR, &written.join(","));
    }
    if !replaced.is_empty() {
        set_annotation(manifest, REPLACED, &Value::from(replaced).to_string());
    }
    warnings
}

/// Removes holdfast's mark and the markers that it wrote for other appliers, and puts back what they replaced.
pub(crate) fn remove(manifest: &mut Value) {
    let written = words(manifest, MARKED_FOR);
    let replaced =
        serde_json::from_str::<Value>(annotation(manifest, REPLACED).unwrap_or_default()).unwrap_or_default();
    let markers = Marker::ALL.map(Marker::spelling).into_iter();
    for (_, key, needed) in markers.filter(|(name, ..)| written.iter().any(|marker| marker == name)) {
        let (mut rest, before) = (words(manifest, key), replaced[key].as_str());
        rest.retain(|word| !needed.contains(&word.as_str()) && word != STORED_REPLACE);
        // What was added beside the marker since then stays.
        let added = rest.iter().filter(|word| !split(before.unwrap_or_default()).contains(word));
        match Vec::from_iter(before.into_iter().chain(added.map(String::as_str))).as_slice() {
            [] => remove_annotation(manifest, key),
            parts => set_annotation(manifest, key, &parts.join(",")),
        }
    }
    for key in [REPLACED, MARKED_FOR, RECREATE] {
        remove_annotation(manifest, key);
    }
}

/// The argument of `kubectl annotate` that takes holdfast's marker for Argo CD off a live object, if it has one.
pub(crate) fn lingers_for_argocd(live: &Value) -> Option<String> {
    annotation(live, MARKED_FOR)?;
    let mut unmarked = live.clone();
    remove(&mut unmarked);
    let original = annotation(&unmarked, SYNC_OPTIONS);
    if original == annotation(live, SYNC_OPTIONS) {
        return None;
    }
    Some(original.map_or(format!("{SYNC_OPTIONS}-"), |options| format!("{SYNC_OPTIONS}={options}")))
}

fn words(manifest: &Value, key: &str) -> Vec<String> {
    split(annotation(manifest, key).unwrap_or_default())
}

fn split(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const ARGO: &str = "argocd.argoproj.io/sync-options";
    const KAPP: &str = "kapp.k14s.io/update-strategy";

    fn annotated(annotations: Value) -> Value {
        json!({"metadata": {"name": "web", "annotations": annotations}})
    }

    #[test]
    fn removing_a_mark_puts_back_what_it_replaced_however_often_it_was_made() {
        for (own, warnings) in [
            (json!({ARGO: "Replace=true", KAPP: "skip"}), 1),
            (json!({ARGO: "Prune=false, Force=false", "kustomize.toolkit.fluxcd.io/force": "disabled"}), 2),
            (json!({ARGO: "Force=true,Replace=true", KAPP: ""}), 0),
        ] {
            let mut manifest = annotated(own.clone());
            assert_eq!(add(&mut manifest, &Value::Null, &Marker::ALL).len(), warnings);
            add(&mut manifest, &Value::Null, &Marker::ALL);
            assert_eq!(annotation(&manifest, KAPP), Some("fallback-on-replace"));
            remove(&mut manifest);
            assert_eq!(manifest, annotated(own));
        }
    }

    #[test]
    fn an_option_added_beside_the_marker_stays() {
        let mut manifest = annotated(json!({ARGO: "Replace=true"}));
        add(&mut manifest, &Value::Null, &[Marker::Argocd]);
        set_annotation(&mut manifest, ARGO, "Replace=true,Force=true,Prune=false");
        remove(&mut manifest);
        assert_eq!(manifest, annotated(json!({ARGO: "Replace=true,Prune=false"})));
    }
}
