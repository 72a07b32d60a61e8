//! The steps that the server takes for particular kinds, between decoding an update and validating it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::live::withheld::is_marker;
use crate::object::{ObjectId, at, items, text};
use crate::path::FieldPath;

type Fields = Map<String, Value>;

/// Node labels that a volume's affinity may move from and to.
const RENAMED_LABELS: [(&str, &str); 5] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"),
];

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

fn fields_at<'a>(object: &'a mut Value, pointer: &str) -> Option<&'a mut Fields> {
    object.pointer_mut(pointer)?.as_object_mut()
}

fn each_at<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// What happens to every object of a kind, created or updated.
pub(super) fn decode(id: &ObjectId, object: &mut Value) {
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Secret") => {
            let strings = FieldPath::of(&["stringData"]).remove(object);
            for (key, value) in strings.iter().filter_map(Value::as_object).flatten() {
                let encode =
                    |text: &str| if is_marker(text) { text.into() } else { BASE64_STANDARD.encode(text).into() };
                FieldPath::of(&["data", key]).put(object, value.as_str().map(encode));
            }
        }
        ("", "Pod") => decode_pod(object),
        ("", "PersistentVolumeClaim") => {
            let Some(spec) = fields_at(object, "/spec") else { return };
            if let Some(source) = spec.get("dataSource").cloned() {
                fill(spec, "dataSourceRef", source);
            }
            if let Some(source) = spec.get("dataSourceRef").filter(|source| source["namespace"].is_null()).cloned() {
                fill(spec, "dataSource", source);
            }
        }
        ("apps", "StatefulSet") => {
            for claim in each_at(object, "/spec/volumeClaimTemplates").filter_map(Value::as_object_mut) {
                let unset =
                    |value: &Value| [json!(null), json!({}), json!([]), json!(""), json!("Pending")].contains(value);
                let is_default = |status: &Value| status.as_object().is_some_and(|fields| fields.values().all(unset));
                claim.retain(|key, value| {
                    key != "apiVersion" && key != "kind" && !(key == "status" && is_default(value))
                });
            }
        }
        _ => {}
    }
}

fn decode_pod(pod: &mut Value) {
    let on_host = pod["spec"]["hostNetwork"] == true;
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in each_at(pod, list) {
            for (resource, limit) in at(container, "/resources/limits").as_object().cloned().unwrap_or_default() {
                if at(container, "/resources/requests").get(&resource).is_none() {
                    FieldPath::of(&["resources", "requests", &resource]).put(container, Some(limit));
                }
            }
            for port in each_at(container, "/ports").filter(|_| on_host).filter_map(Value::as_object_mut) {
                fill(port, "hostPort", port.get("containerPort").cloned().unwrap_or_default());
            }
        }
    }
    fields_at(pod, "/spec").into_iter().for_each(|spec| fill(spec, "enableServiceLinks", true.into()));
}

/// What mutating admission and the registry do to an update, given the settled live object.
pub(super) fn update(id: &ObjectId, new: &mut Value, old: &Value) {
    if id.is("", "PersistentVolumeClaim") {
        drop_unknown_source(new, old);
    }
    decode(id, new);
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Service") => update_service(new, old),
        ("", "Pod") => update_pod(new, old),
        ("", "PersistentVolume") => mask_renamed_labels(new, old),
        _ => {}
    }
}

fn carry(new: &mut Value, old: &Value, keys: &[&str]) {
    let Some(spec) = fields_at(new, "/spec") else { return };
    keys.iter()
        .filter_map(|key| Some((key, old["spec"].get(key)?)))
        .for_each(|(key, value)| fill(spec, key, value.clone()));
}

/// Mirrors `DropDisabledFields`, for a source in another namespace, and `EnforceDataSourceBackwardsCompatibility`.
fn drop_unknown_source(new: &mut Value, old: &Value) {
    if !text(new, "/spec/dataSourceRef/namespace").is_empty() && old["spec"]["dataSourceRef"].is_null() {
        FieldPath::of(&["spec", "dataSourceRef"]).remove(new);
    }
    let source = (text(new, "/spec/dataSource/apiGroup"), text(new, "/spec/dataSource/kind"));
    let known = matches!(source, ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot"));
    if !known && old["spec"]["dataSourceRef"].is_null() && new["spec"]["dataSourceRef"].is_null() {
        FieldPath::of(&["spec", "dataSource"]).remove(new);
    }
}

/// Mirrors `patchAllocatedValues`, `normalizeClusterIPs` and `dropTypeDependentFields`.
fn update_service(new: &mut Value, old: &Value) {
    let kind = text(new, "/spec/type").to_owned();
    let checks_health = kind == "LoadBalancer" && text(new, "/spec/externalTrafficPolicy") == "Local";
    let mut void = Vec::new();
    if kind == "ExternalName" {
        void.extend(["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]);
    } else {
        carry(new, old, &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]);
    }
    if checks_health {
        carry(new, old, &["healthCheckNodePort"])
    } else {
        void.push("healthCheckNodePort")
    }
    if kind != "LoadBalancer" {
        void.extend(["loadBalancerClass", "allocateLoadBalancerNodePorts"]);
    }
    let Some(spec) = fields_at(new, "/spec") else { return };
    spec.retain(|key, value| !(void.contains(&key.as_str()) && old["spec"][key] == *value));
    if kind == "ClusterIP" || kind == "ExternalName" {
        let allocated = |port: &Value| items(old, "/spec/ports").iter().any(|own| own["nodePort"] == port["nodePort"]);
        if items(new, "/spec/ports").iter().all(|port| port["nodePort"].is_null() || allocated(port)) {
            each_at(new, "/spec/ports").for_each(|port| drop(FieldPath::of(&["nodePort"]).remove(port)));
        }
    }
}

/// The Priority and DefaultTolerationSeconds admission plugins also act on updates.
fn update_pod(new: &mut Value, old: &Value) {
    carry(new, old, &["priority", "preemptionPolicy"]);
    let mut tolerations = items(new, "/spec/tolerations").to_vec();
    for taint in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers = |toleration: &&Value| {
            ["", taint].contains(&text(toleration, "/key")) && ["", "NoExecute"].contains(&text(toleration, "/effect"))
        };
        let added = json!({"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
        if !tolerations.iter().any(|toleration| covers(&toleration))
            && items(old, "/spec/tolerations").iter().any(|t| covers(&t))
        {
            tolerations.push(added);
        }
    }
    FieldPath::of(&["spec", "tolerations"]).put(new, (!tolerations.is_empty()).then(|| tolerations.into()));
}

/// Mirrors `validatePvNodeAffinity`, which lets a beta label become its stable name.
fn mask_renamed_labels(new: &mut Value, old: &Value) {
    let terms = FieldPath::of(&["spec", "nodeAffinity", "required", "nodeSelectorTerms"]);
    let pattern = terms.then(crate::path::Step::Any).key("matchExpressions").then(crate::path::Step::Any).key("key");
    for path in pattern.expand(&[old]) {
        let key = |object: &Value| path.get(object).and_then(Value::as_str).unwrap_or_default().to_owned();
        if RENAMED_LABELS.contains(&(&key(old), &key(new))) {
            path.put(new, path.get(old).cloned());
        }
    }
}
