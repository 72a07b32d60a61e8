//! Reads the server's reply to a dry run. Codes and causes come first; only admission's 403s need their text.

use serde_json::Value;

use super::{Case, Cause, Class, standing};
use crate::live::Lookup;
use crate::object::{ObjectId, group_and_version, items, text};
use crate::path::FieldPath;
use crate::schema;
use crate::server::Reply;

pub(super) enum Answer {
    Passed,
    /// A create that passed validation and admission, and met the live object.
    Exists,
    /// The user may not make this write, so it tells nothing.
    NoRights,
    /// It needs something that is not there yet, with a warning unless the stream itself brings that.
    Waits(String),
    /// The server could not decide.
    Unsure(String),
    Blocked(Box<Cause>),
    OverQuota(Box<Cause>),
    /// Other managers own these fields.
    Contested(Vec<Cause>),
    /// Validation or admission refused the object.
    Refused,
}

pub(super) fn read(case: &Case, reply: &Reply) -> Answer {
    let status = &reply.body;
    let message = text(status, "/message");
    let causes = items(status, "/details/causes");
    let caused_by = |reason: &str| causes.iter().any(|cause| cause["reason"] == reason);
    let shown = || case.run.redactor.server_text(&case.subject.id, message, &[&case.live, &case.sent]);
    let blocked =
        |rule: &str, reason: String| Box::new(case.cause(Class::Blocked, rule, &FieldPath::default(), reason));
    let by_admission = message.contains("denied the request") || message.contains("denied request");
    match reply.code {
        200..300 => Answer::Passed,
        409 if status["reason"] == "AlreadyExists" => Answer::Exists,
        409 if caused_by("FieldManagerConflict") => {
            Answer::Contested(causes.iter().map(|cause| contested(case, cause)).collect())
        }
        403 if caused_by("NamespaceTerminating") => Answer::Blocked(Box::new(standing::namespace_terminating(case))),
        404 if status["details"]["kind"] == "namespaces" => missing_namespace(case),
        400 | 403 | 404 | 500 if awaits_stream(case, message) => Answer::Waits(String::new()),
        _ if by_admission && message.contains("does not support dry run") => {
            Answer::Unsure(format!("A webhook takes no dry runs: {}", shown()))
        }
        _ if by_admission => Answer::Refused,
        403 | 405 if message.contains("custom resource definition is terminating") => {
            Answer::Blocked(Box::new(standing::definition_terminating(case)))
        }
        403 if message.contains("blockOwnerDeletion") || message.contains("cannot set an ownerRef") => {
            Answer::Blocked(Box::new(owner_reference(case, message)))
        }
        403 if message.contains("exceeded quota") => {
            let reason = format!("A ResourceQuota has no room for it: {}", shown());
            Answer::OverQuota(blocked("quota", reason))
        }
        403 if message.contains("attempting to grant RBAC permissions") => {
            let cause = blocked("escalation", "It grants rights that this user does not hold.".to_owned());
            Answer::Blocked(Box::new(
                cause.with_remedy("get the rights", "hold those rights, or the verb bind or escalate on the role"),
            ))
        }
        403 if message.contains("User \"") && message.contains("\" cannot ") => Answer::NoRights,
        404 if case.sent["roleRef"].is_object() => Answer::Blocked(blocked(
            "role-missing",
            "Its role does not exist, and this user may not bind a missing role.".to_owned(),
        )),
        404 | 405 => Answer::Unsure("The server found no such object or kind at the dry run.".to_owned()),
        500..
            if !["typed patch object", "failed to convert", "unable to convert"]
                .iter()
                .any(|words| message.contains(words)) =>
        {
            Answer::Unsure(format!("The dry run failed: {}", shown()))
        }
        _ => Answer::Refused,
    }
}

/// Whether the refusal is for want of an object that the same stream creates, such as a role or a PriorityClass.
fn awaits_stream(case: &Case, message: &str) -> bool {
    let lacks = ["not found", "was found", "does not exist"].iter().any(|words| message.contains(words));
    let words: Vec<_> = message.split(|c: char| c.is_whitespace() || "\"'/,".contains(c)).collect();
    let creates = |id: &ObjectId| words.contains(&id.name.as_str()) && case.run.live.get(id) == Lookup::Absent;
    lacks && case.run.subjects.iter().any(|other| other.id != case.subject.id && creates(&other.id))
}

fn missing_namespace(case: &Case) -> Answer {
    let name = case.subject.id.namespace.as_deref().unwrap_or_default();
    let rendered = case.run.rendered(&ObjectId::new("", "Namespace", None, name)).is_some();
    let first = case
        .run
        .subjects
        .iter()
        .find(|other| other.id.namespace == case.subject.id.namespace)
        .is_some_and(|other| other.index == case.subject.index);
    let helms_own = case.run.options.release.as_ref().is_some_and(|release| release.namespace == name);
    Answer::Waits(if first && !rendered && !helms_own {
        format!("namespace {name} does not exist yet, so nothing in it was dry-run")
    } else {
        String::new()
    })
}

fn contested(case: &Case, cause: &Value) -> Cause {
    let path: FieldPath = text(cause, "/field").parse().unwrap_or_default();
    standing::owned(case, &path, text(cause, "/message").split('"').nth(1).unwrap_or_default())
}

/// Names the owner reference that the user may not set, with the RBAC rule that would allow it.
fn owner_reference(case: &Case, message: &str) -> Cause {
    let references = FieldPath::of(&["metadata", "ownerReferences"]);
    let blocks = |(_, owner): &(usize, &Value)| {
        owner["blockOwnerDeletion"] == true && !items(&case.live, "/metadata/ownerReferences").contains(owner)
    };
    let blocking: Vec<_> =
        items(case.merged(), "/metadata/ownerReferences").iter().enumerate().filter(blocks).collect();
    let rule = |api_version: &str, kind: &str, subresource: &str, verb: &str| {
        let group = group_and_version(api_version).0;
        let definition = case.run.live.definition(group, kind);
        let plural = match (schema::resource(group, kind), &definition) {
            (Some(resource), _) => resource.plural.to_owned(),
            (None, Some(definition)) => text(definition, "/spec/names/plural").to_owned(),
            (None, None) => schema::usual_plural(kind),
        };
        format!(
            "{{apiGroups: [{}], resources: [{}], verbs: [{verb}]}}",
            Value::from(group),
            Value::from(plural + subresource)
        )
    };
    let Some((index, _)) = blocking.first().filter(|_| message.contains("blockOwnerDeletion")) else {
        let reason = "Changing an object's owners takes the right to delete it.";
        let grant = rule(case.subject.api_version, &case.subject.id.kind, "", "delete");
        return case
            .cause(Class::Blocked, "owner-reference", &references, reason)
            .with_remedy("grant this RBAC rule", grant);
    };
    let path = references.index(*index).key("blockOwnerDeletion");
    if message.contains("cannot find RESTMapping") {
        return case.cause(Class::Blocked, "owner-reference", &path, "The server does not know the owner's kind.");
    }
    let grant =
        |(_, owner): &(usize, &Value)| rule(text(owner, "/apiVersion"), text(owner, "/kind"), "/finalizers", "update");
    let grants = blocking.iter().map(grant).collect::<Vec<String>>().join(", ");
    let reason = "Blocking an owner's deletion takes the right to update its finalizers; grant it, or drop the field.";
    case.cause(Class::Blocked, "owner-reference", &path, reason).with_remedy("grant this RBAC rule", grants)
}

/// The fields that a refusal names, each with a reason that is safe to show. There is always at least one.
pub(super) fn reasons(case: &Case, reply: &Reply) -> Vec<(FieldPath, String)> {
    let message = text(&reply.body, "/message");
    let speaker = match message.split_once("admission webhook \"").and_then(|(_, rest)| rest.split_once('"')) {
        Some((name, _)) => format!("The webhook {name} refuses it"),
        None if message.contains("ValidatingAdmissionPolicy") => "An admission policy refuses it".to_owned(),
        None => "The server refuses it".to_owned(),
    };
    let say = |text: &str| {
        let text = text.split_once("denied the request: ").map_or(text, |(_, said)| said);
        format!(
            "{speaker}: {}",
            case.run.redactor.server_text(&case.subject.id, without_value(text), &[&case.live, &case.sent])
        )
    };
    let causes = items(&reply.body, "/details/causes").iter();
    let mut reasons = Vec::new();
    for reason in causes.map(|cause| (text(cause, "/field"), say(text(cause, "/message")))) {
        let field: FieldPath =
            reason.0.parse().ok().filter(|_| !["patch", "<nil>"].contains(&reason.0)).unwrap_or_default();
        if !reasons.contains(&(field.clone(), reason.1.clone())) {
            reasons.push((field, reason.1));
        }
    }
    if reasons.is_empty() {
        // Server-side apply puts the path of what it cannot decode in the text, and then the value.
        let undecodable = message.split_once("): .").and_then(|(_, rest)| rest.split_once(": "));
        reasons.push(match undecodable {
            Some((field, why)) => (field.parse().unwrap_or_default(), say(why.split(", got ").next().unwrap_or(why))),
            None => (FieldPath::default(), say(message)),
        });
    }
    reasons
}

/// A validation message without the value that it echoes, which is JSON or, before 1.34, Go syntax.
fn without_value(message: &str) -> &str {
    let echoes = ["Invalid value: ", "Unsupported value: "];
    let Some(rest) = echoes.iter().find_map(|echo| message.strip_prefix(echo)) else {
        return if message.starts_with("Duplicate value: ") { "it appears twice" } else { message };
    };
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    let after = match values.next() {
        Some(Ok(_)) => rest[values.byte_offset()..].strip_prefix(": "),
        Some(Err(_)) | None => rest.rsplit_once("}: ").or_else(|| rest.split_once(": ")).map(|(_, after)| after),
    };
    after.unwrap_or("the value is invalid")
}
