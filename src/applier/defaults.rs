//! The defaults that depend on a struct's other fields. The plain ones are in `defaults.yaml`.

use serde_json::{Map, Value, json};

type Fields = Map<String, Value>;

/// The defaults of one struct that depend on its other fields (`SetDefaults_*`), and its conversions.
pub(super) fn default(name: &str, fields: &mut Fields) {
    let word = |key: &str| fields.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
    match name {
        "core.Container" | "core.EphemeralContainer" => {
            fill(fields, "imagePullPolicy", pull_policy(&word("image")).into())
        }
        "core.ImageVolumeSource" => fill(fields, "pullPolicy", pull_policy(&word("reference")).into()),
        "core.Volume" if fields.keys().all(|key| key == "name") => fill(fields, "emptyDir", json!({})),
        "core.PodSpec" => {
            if let Some(alias) = fields.shift_remove("serviceAccount") {
                fill(fields, "serviceAccountName", alias);
            }
        }
        "core.NodeSpec" if fields.contains_key("podCIDR") => {
            let first = fields.shift_remove("podCIDR").unwrap_or_default();
            if fields.get("podCIDRs").is_none_or(|ranges| ranges[0] != first) {
                fields.insert("podCIDRs".to_owned(), json!([first]));
            }
        }
        "batch.JobSpec" if !fields.contains_key("parallelism") => {
            fill(fields, "completions", 1.into());
            fill(fields, "parallelism", 1.into());
        }
        "resource.ExactDeviceRequest" | "resource.DeviceSubRequest" if word("allocationMode") == "ExactCount" => {
            fill(fields, "count", 1.into());
        }
        _ => {}
    }
}

fn fill(fields: &mut Fields, key: &str, value: Value) {
    fields.entry(key).or_insert(value);
}

/// `Always` for the tag `latest`, which an image with neither tag nor digest implies.
fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').map_or((image, false), |(name, _)| (name, true));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    if tag == Some("latest") || (tag.is_none() && !digest && !image.is_empty()) { "Always" } else { "IfNotPresent" }
}
