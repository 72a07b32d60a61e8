//! Tells the values that are known to be safe to show from free text, which is everything else.

use serde_json::Value;

use super::object::{ObjectId, items};
use super::path::{FieldPath, PathStep};
use super::quantity::Quantity;

/// What a scalar is, by its place in an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// A name, a label or a word of a schema. A Secret may well hold the same text, such as a database's name.
    Name,
    /// Any other value that is known to be safe: an enum, a quantity, a port, a path.
    Plain,
    /// The value of an environment variable.
    Env,
    FreeText,
    Secret,
}

/// The maps of labels, and the selectors over them, in any kind.
const LABELS: &str = "labels matchLabels matchExpressions";
const ENV: &str = "env extraEnv envVars";
/// Whatever these fields hold is free text, whatever its key or its type.
const FREE_TEXT: &str = "annotations args command data binaryData stringData parameters options mountOptions \
    volumeAttributes extra";
/// The built-in maps whose keys are the user's, and whose values are labels or quantities.
const MAPS: &str = "selector nodeSelector deprecatedTopology requests limits hard capacity overhead podFixed max min \
    default defaultRequest maxLimitRequestRatio";
/// The built-in fields that name something.
const NAMES: &str = "apiVersion kind name namespace image uid generateName serviceName serviceAccount \
    serviceAccountName secretName claimName volumeName storageClassName nodeName";
/// The endings of the other built-in fields that are known to be safe.
const ENDINGS: &str = "Name Names Namespace Policy Mode Modes Type Types Class Group Groups Versions ID IP IPs CIDR \
    CIDRs Port Time Timestamp LabelKeys Conditions Profile Controller";
const WORDS: &str = "action add addresses appProtocol attacher audience averageValue capacityKey categories cidr \
    cidrs component container controller counterSet datasetUUID device disableResizePreemption distinctAttribute \
    divisor driver drop effect endpoints except finalizers group groups handler holderIdentity hostname \
    hostnameOverride hostnames hosts ip ipFamilies iqn iscsiInterface key keyring kubeletConfigKey level listKind \
    loadBalancerSourceRanges managedBy matchAttribute maxSurge maxUnavailable maximumVolumeSize medium minAvailable \
    mode monitors mountPropagation names nameservers namespaces nonResourceURLs operations operator \
    partitionTypeAttribute plural pool port portals preferredHolder prefix procMount protectionDomain protocol \
    provisioner reason recursiveReadOnly reference request requests resource resourceVersion resources revision role \
    schedule scheme scope scopes searches service sessionAffinity sideEffects singular sizeLimit skipNodeOperations \
    status step stopSignal storagePool strategy subdomain succeededIndexes targetPortal targetWWNs tenant timeAdded \
    timeZone tolerance topologyKey topologyKeys trafficDistribution type usages user username validValues \
    validationActions parameterNotFoundAction values verbs version volume volumeHandle whenDeleted whenScaled \
    whenUnsatisfiable wwids zone";
/// The built-in fields that hold a path or a host. They are safe without a query or a password.
const PLACES: &str = "path subPath subPathExpr workingDir directory secretFile host server";
/// The built-in fields whose `value` is a label, a number or a quantity.
const PLAIN_VALUES: &str = "tolerations taint taints sysctls target capacity counters";
/// The annotations, or their prefixes, that tell Kubernetes and the appliers what to do with an object.
const ANNOTATIONS: &str = "helm.sh/hook helm.sh/resource-policy meta.helm.sh/ helm.toolkit.fluxcd.io/ \
    kustomize.toolkit.fluxcd.io/ argocd.argoproj.io/sync- argocd.argoproj.io/hook argocd.argoproj.io/tracking-id \
    argocd.argoproj.io/compare-options kapp.k14s.io/update-strategy kapp.k14s.io/delete-strategy holdfast/on-change \
    holdfast/recreate holdfast/marked-for holdfast/restored-from config.kubernetes.io/local-config pv.kubernetes.io/ \
    volume.kubernetes.io/ volume.beta.kubernetes.io/storage- storageclass.kubernetes.io/ \
    storageclass.beta.kubernetes.io/ ingressclass.kubernetes.io/ kubernetes.io/ingress.class \
    kubernetes.io/service-account. deployment.kubernetes.io/ container.apparmor.security.beta.kubernetes.io/";
/// The formats of a CRD's strings that leave no room for other text.
const FORMATS: &str = "date date-time datetime duration ipv4 ipv6 cidr mac hostname k8s-short-name k8s-long-name";
/// The CEL functions that take only an amount, a time, an address or a version.
const PARSERS: &str = "quantity int double duration timestamp ip cidr semver";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The class of the scalar at `path`. `definition` is the CRD of the object's kind, or null.
pub(crate) fn classify(id: &ObjectId, definition: &Value, path: &FieldPath, value: &Value) -> Class {
    let keys = keys(path);
    let by_schema = || {
        let mut schemas =
            items(definition, "/spec/versions").iter().map(|version| &version["schema"]["openAPIV3Schema"]);
        schemas.find_map(|schema| by_schema(schema, path.steps(), value))
    };
    let is_kubernetes = !id.group.contains('.') || id.group.ends_with(".k8s.io");
    match within(path) {
        _ if is_secret_value(id, path) => Class::Secret,
        _ if value == "" => Class::Name,
        _ if id.is_definition() && keys.first() != Some(&"metadata") && !keys.contains(&"clientConfig") => Class::Name,
        Some(Class::FreeText) if id.kind == "IngressClass" && keys.first() == Some(&"spec") => Class::Name,
        Some(Class::FreeText) if !is_kubernetes && !keys.contains(&"annotations") && !value.is_string() => Class::Plain,
        Some(Class::FreeText) => by_schema().unwrap_or(Class::FreeText),
        Some(class) => class,
        None if !value.is_string() => Class::Plain,
        None if matches!(keys[..], ["apiVersion" | "kind"] | [.., "metadata", "name" | "namespace"]) => Class::Name,
        None if is_kubernetes || keys.first() == Some(&"metadata") => {
            built_in(&keys, value.as_str().unwrap_or_default()).or_else(by_schema).unwrap_or(Class::FreeText)
        }
        None => by_schema().unwrap_or(Class::FreeText),
    }
}

/// Everything in a Secret is taken for its value, except the fields that are known to hold none.
pub(crate) fn is_secret_value(id: &ObjectId, path: &FieldPath) -> bool {
    id.is_secret()
        && !matches!(keys(path)[..], ["apiVersion" | "kind" | "type" | "immutable"])
        && (keys(path).first() != Some(&"metadata") || within(path) == Some(Class::FreeText))
}

/// Whether the place holds a name or a label, as far as the path alone tells.
pub(super) fn is_name(path: &FieldPath) -> bool {
    let is_named = |key: &&str| is_in(NAMES, key) || key.ends_with("ClassName");
    match within(path) {
        Some(class) => class == Class::Name,
        None => keys(path).last().is_some_and(is_named) || path.passes("selector") || path.passes("nodeSelector"),
    }
}

/// Whether the path is in `env`, and is not a variable's name or a reference.
pub(crate) fn is_env_value(path: &FieldPath) -> bool {
    within(path) == Some(Class::Env)
}

fn keys(path: &FieldPath) -> Vec<&str> {
    path.steps()
        .iter()
        .filter_map(|step| if let PathStep::Key(key) = step { Some(key.as_str()) } else { None })
        .collect()
}

/// What the outermost map or list with a class of its own makes of the path. The keys below it are the user's.
fn within(path: &FieldPath) -> Option<Class> {
    let mut parent = "";
    for (at, step) in path.steps().iter().enumerate() {
        let PathStep::Key(key) = step else { continue };
        match (key.as_str(), &path.steps()[at + 1..]) {
            (_, []) if is_in(MAPS, parent) && !is_in(LABELS, key) => return None,
            ("annotations", [PathStep::Key(key)]) if ANNOTATIONS.split(' ').any(|prefix| key.starts_with(prefix)) => {
                return Some(Class::Name);
            }
            (key, [PathStep::Index(_), PathStep::Key(field), ..])
                if (is_in(ENV, key) || key == "httpHeaders") && (field == "name" || field == "valueFrom") =>
            {
                return Some(Class::Name);
            }
            ("httpHeaders", _) => return Some(Class::FreeText),
            ("managedFields", _) if parent == "metadata" => return Some(Class::Name),
            (key, _) if is_in(LABELS, key) => return Some(Class::Name),
            (key, _) if is_in(ENV, key) => return Some(Class::Env),
            (key, _) if is_in(FREE_TEXT, key) => return Some(Class::FreeText),
            _ => parent = key,
        }
    }
    None
}

fn built_in(keys: &[&str], text: &str) -> Option<Class> {
    let (&key, outer) = keys.split_last()?;
    let parent = outer.last().copied().unwrap_or_default();
    if is_in(NAMES, key) || key.ends_with("Name") || parent == "selector" || parent == "nodeSelector" {
        return Some(Class::Name);
    }
    let is_plain = match key {
        _ if outer.contains(&"status") => !is_in("message certificate", key),
        "value" if outer.iter().any(|outer| is_in(PLAIN_VALUES, outer)) => true,
        "expression" => false,
        // A webhook's path may be its password, as the gate's is.
        "path" if outer.contains(&"clientConfig") => false,
        _ if is_in(PLACES, key) || key.ends_with("Path") => !text.contains(['?', '=', '@']),
        _ if is_in(MAPS, parent) || is_in(WORDS, key) || ENDINGS.split(' ').any(|end| key.ends_with(end)) => true,
        // A number or a boolean in quotes.
        _ => Quantity::parse(text).is_some() || is_in("true false", text),
    };
    is_plain.then_some(Class::Plain)
}

/// The class of a string that the CRD spells out itself, or confines. The keys of a list's items are their names.
fn by_schema(schema: &Value, steps: &[PathStep], value: &Value) -> Option<Class> {
    let text = value.as_str()?;
    let spells = |entry: &Value| {
        entry["rule"].as_str().is_some_and(|rule| ['\'', '"'].iter().any(|q| rule.contains(&format!("{q}{text}{q}"))))
    };
    let default = steps.iter().cloned().collect::<FieldPath>().get(&schema["default"]);
    if default == Some(value) || items(schema, "/x-kubernetes-validations").iter().any(spells) {
        return Some(Class::Name);
    }
    let field = keys(&steps.iter().cloned().collect()).iter().map(|key| format!(".{key}")).collect::<String>();
    let parses = |entry: &Value| {
        let rule = entry["rule"].as_str().unwrap_or_default();
        PARSERS.split(' ').any(|parser| rule.contains(&format!("{parser}(oldSelf{field})")))
    };
    if items(schema, "/x-kubernetes-validations").iter().any(parses) {
        return Some(Class::Plain);
    }
    match steps {
        [] if items(schema, "/enum").contains(value) => Some(Class::Name),
        [] => {
            let has_format = schema["format"].as_str().is_some_and(|format| is_in(FORMATS, format));
            let is_amount = schema["x-kubernetes-int-or-string"] == true
                && Quantity::parse(text.strip_suffix('%').unwrap_or(text)).is_some();
            (schema["enum"].is_array() || has_format || is_amount).then_some(Class::Plain)
        }
        [PathStep::Index(_), PathStep::Key(key)]
            if items(schema, "/x-kubernetes-list-map-keys").iter().any(|list_key| list_key == key) =>
        {
            Some(Class::Name)
        }
        [PathStep::Key(key), rest @ ..] => {
            by_schema(schema["properties"].get(key).or_else(|| schema.get("additionalProperties"))?, rest, value)
        }
        [PathStep::Index(_) | PathStep::Any, rest @ ..] => by_schema(schema.get("items")?, rest, value),
    }
}

/// Calls `on_scalar` with each string, number and boolean of the value at `path`.
pub(crate) fn scalars<'a>(path: &FieldPath, value: &'a Value, on_scalar: &mut impl FnMut(&FieldPath, &'a Value)) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, item)| scalars(&path.key(key), item, on_scalar)),
        Value::Array(list) => list.iter().enumerate().for_each(|(at, item)| scalars(&path.index(at), item, on_scalar)),
        Value::String(_) | Value::Number(_) | Value::Bool(_) => on_scalar(path, value),
        Value::Null => {}
    }
}

/// A scalar as text, with no quotes.
pub(crate) fn spelling(scalar: &Value) -> String {
    scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned)
}
