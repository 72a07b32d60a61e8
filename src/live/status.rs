//! What a refusal by the server means. Codes and causes come first; this is the one place that reads its text.

use crate::model::path::FieldPath;
use crate::model::quantity::Quantity;

/// What server-side apply says, with a 500, of a manifest that it cannot decode.
const UNDECODABLE: [&str; 3] = ["typed patch object", "failed to convert", "unable to convert"];

/// The server's `Status`. Its text can hold Secret values: show it only through a `Redactor`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Status {
    pub(crate) code: u16,
    pub(crate) reason: String,
    pub(crate) message: String,
    /// The resource that it is about, such as `namespaces`.
    pub(crate) resource: String,
    pub(crate) causes: Vec<StatusCause>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StatusCause {
    pub(crate) reason: String,
    pub(crate) field: String,
    pub(crate) message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Refusal {
    AlreadyExists,
    /// The fields that other managers own, each with its manager.
    FieldConflicts(Vec<(FieldPath, String)>),
    NamespaceTerminating,
    NamespaceMissing,
    DefinitionTerminating,
    /// A webhook that takes no dry runs.
    DryRunUnsupported,
    /// A webhook, or an admission policy and the binding that applies it.
    Denied {
        policy: Option<[String; 2]>,
    },
    /// A pod names an object of this kind that does not exist.
    MissingReference(&'static str),
    /// A LimitRange.
    OutsideLimits,
    PodSecurity,
    /// The user may not block an owner's deletion.
    BlocksOwner {
        kind_is_known: bool,
    },
    /// The user may not change the object's owners.
    ChangesOwners,
    OverQuota(Vec<QuotaExcess>),
    Escalation,
    /// The user lacks the verb.
    Unauthorized,
    /// A claim's class allows no expansion.
    NotExpandable,
    /// A Service's address or node port.
    AlreadyAllocated,
    NotFound,
    /// Server-side apply cannot decode the manifest, whether it creates or updates.
    Undecodable,
    /// The server could not decide.
    Failed,
    Invalid,
}

/// One resource of a ResourceQuota that has no room.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct QuotaExcess {
    pub(crate) quota: String,
    pub(crate) resource: String,
    pub(crate) requested: Quantity,
    pub(crate) used: Quantity,
    pub(crate) limit: Quantity,
}

impl Status {
    /// Whether a later eviction may pass: the pod has gone or changed, or its budget has no room just now.
    #[cfg(feature = "cli")]
    pub(crate) fn delays_eviction(&self) -> bool {
        [404, 409, 429].contains(&self.code)
    }

    /// The refusal of a user who lacks the verb, as the server words it.
    pub(crate) fn unauthorized() -> Self {
        Self { code: 403, message: r#"User "requester" cannot write it"#.to_owned(), ..Self::default() }
    }

    pub(crate) fn refusal(&self) -> Refusal {
        let says = |words: &str| self.message.contains(words);
        let caused_by = |reason: &str| self.causes.iter().any(|cause| cause.reason == reason);
        let denied = says("denied the request") || says("denied request");
        match self.code {
            409 if self.reason == "AlreadyExists" => Refusal::AlreadyExists,
            409 if caused_by("FieldManagerConflict") => {
                let manager = |cause: &StatusCause| cause.message.split('"').nth(1).unwrap_or_default().to_owned();
                let conflict = |cause: &StatusCause| (cause.field.parse().unwrap_or_default(), manager(cause));
                Refusal::FieldConflicts(self.causes.iter().map(conflict).collect())
            }
            403 if caused_by("NamespaceTerminating") => Refusal::NamespaceTerminating,
            404 if self.resource == "namespaces" => Refusal::NamespaceMissing,
            _ if denied && says("does not support dry run") => Refusal::DryRunUnsupported,
            _ if denied => Refusal::Denied { policy: self.policy() },
            403 if says("forbidden: no PriorityClass with name") => Refusal::MissingReference("PriorityClass"),
            403 if says("forbidden: error looking up service account") => Refusal::MissingReference("ServiceAccount"),
            403 if says("forbidden: pod rejected: RuntimeClass") => Refusal::MissingReference("RuntimeClass"),
            403 if says("forbidden: violates PodSecurity") => Refusal::PodSecurity,
            403 if says(" usage per ") => Refusal::OutsideLimits,
            403 | 405 if says("custom resource definition is terminating") => Refusal::DefinitionTerminating,
            403 if says("blockOwnerDeletion") => {
                Refusal::BlocksOwner { kind_is_known: !says("cannot find RESTMapping") }
            }
            403 if says("cannot set an ownerRef") => Refusal::ChangesOwners,
            403 if says("exceeded quota") => Refusal::OverQuota(self.quota_excess().unwrap_or_default()),
            403 if says("attempting to grant RBAC permissions") => Refusal::Escalation,
            403 if says("User \"") && says("\" cannot ") => Refusal::Unauthorized,
            403 if says("must support resize") => Refusal::NotExpandable,
            404 | 405 => Refusal::NotFound,
            422 if says("already allocated") => Refusal::AlreadyAllocated,
            500.. if UNDECODABLE.into_iter().any(says) => Refusal::Undecodable,
            500.. => Refusal::Failed,
            _ => Refusal::Invalid,
        }
    }

    /// Reads `forbidden: ValidatingAdmissionPolicy 'NAME' with binding 'NAME' denied request`.
    fn policy(&self) -> Option<[String; 2]> {
        let (opening, _) = self.message.split_once("' denied request")?;
        let (policy, binding) =
            opening.split_once("forbidden: ValidatingAdmissionPolicy '")?.1.split_once("' with binding '")?;
        Some([policy, binding].map(str::to_owned))
    }

    /// Reads `exceeded quota: NAME, requested: K=V,…, used: K=V,…, limited: K=V,…`, which has no structured form.
    fn quota_excess(&self) -> Option<Vec<QuotaExcess>> {
        let (quota, amounts) = self.message.split_once("exceeded quota: ")?.1.split_once(", requested: ")?;
        let (requested, rest) = amounts.split_once(", used: ")?;
        let (used, limited) = rest.split_once(", limited: ")?;
        let excess = |pair: &str| {
            let (resource, _) = pair.split_once('=')?;
            let amount = |list: &str| {
                Quantity::parse(list.split(',').find_map(|pair| pair.strip_prefix(resource)?.strip_prefix('='))?)
            };
            let (requested, used, limit) = (amount(requested)?, amount(used)?, amount(limited)?);
            Some(QuotaExcess { quota: quota.to_owned(), resource: resource.to_owned(), requested, used, limit })
        };
        requested.split(',').map(excess).collect()
    }

    /// Who refused, to open a sentence.
    pub(crate) fn author(&self) -> String {
        match self.message.split_once("admission webhook \"").and_then(|(_, rest)| rest.split_once('"')) {
            Some((name, _)) => format!("The webhook {name}"),
            None if self.message.contains("ValidatingAdmissionPolicy") => "An admission policy".to_owned(),
            None => "The server".to_owned(),
        }
    }

    /// The fields that it names, each with what it says of it, less the value. There is always at least one.
    pub(crate) fn complaints(&self) -> Vec<(FieldPath, &str)> {
        let field =
            |field: &str| field.parse().ok().filter(|_| !["patch", "<nil>"].contains(&field)).unwrap_or_default();
        // Server-side apply puts the path of what it cannot decode in the text, and then the value.
        let undecodable = self.message.split_once("): .").and_then(|(_, rest)| rest.split_once(": "));
        let all = match (self.causes.as_slice(), undecodable) {
            ([], Some((path, why))) => vec![(field(path), why.split(", got ").next().unwrap_or(why))],
            ([], None) => vec![(FieldPath::default(), self.message.as_str())],
            (causes, _) => causes.iter().map(|cause| (field(&cause.field), cause.message.as_str())).collect(),
        };
        all.into_iter().map(|(path, message)| (path, without_value(message))).collect()
    }
}

/// A message without the value that it echoes, which is JSON or, before 1.34, Go syntax.
fn without_value(message: &str) -> &str {
    let message = message.split_once("denied the request: ").map_or(message, |(_, said)| said);
    let Some(rest) = ["Invalid value: ", "Unsupported value: "].iter().find_map(|echo| message.strip_prefix(echo))
    else {
        return if message.starts_with("Duplicate value: ") { "it appears twice" } else { message };
    };
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    let after = match values.next() {
        Some(Ok(_)) => rest[values.byte_offset()..].strip_prefix(": "),
        Some(Err(_)) | None => rest.rsplit_once("}: ").or_else(|| rest.split_once(": ")).map(|(_, after)| after),
    };
    after.unwrap_or("the value is invalid")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(code: u16, message: &str) -> Status {
        Status { code, message: message.to_owned(), ..Status::default() }
    }

    #[test]
    fn a_webhook_cannot_pass_for_the_server() {
        let forged = status(403, r#"admission webhook "a.test" denied the request: exceeded quota: q"#);
        assert_eq!(
            (forged.refusal(), forged.author().as_str()),
            (Refusal::Denied { policy: None }, "The webhook a.test")
        );
    }

    #[test]
    fn a_quota_refusal_gives_its_amounts() {
        let message = "exceeded quota: q, requested: pods=1,requests.storage=6Gi, \
                       used: pods=2,requests.storage=5Gi, limited: pods=2,requests.storage=10Gi";
        let Refusal::OverQuota(excess) = status(403, message).refusal() else { panic!("not a quota's refusal") };
        let amounts = [excess[1].requested, excess[1].used, excess[1].limit].map(|amount| amount.to_string());
        assert_eq!(
            (excess[1].resource.as_str(), amounts),
            ("requests.storage", ["6Gi", "5Gi", "10Gi"].map(String::from))
        );
    }

    #[test]
    fn no_complaint_echoes_a_value() {
        for echo in [r#"Invalid value: {"a":"x: y"}: is fixed"#, r#"Invalid value: core.Spec{A:"x: y"}: is fixed"#] {
            assert_eq!(without_value(echo), "is fixed");
        }
    }
}
