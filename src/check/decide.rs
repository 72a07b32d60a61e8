//! Which policy holds for a conflict, and whether an object may be marked for recreation.

use serde_json::Value;

use super::{Case, Cause, Class, Judgement, Run, Subject, unresolved};
use crate::live::Lookup;
use crate::mark;
use crate::object::{ObjectId, items, text};
use crate::policy::{OnChange, Rule, consent_flag};

/// The first matching rule, then the object's annotation or mark, then the flag. An explicit abort beats the
/// object's own word, since a chart may be a stranger's.
pub(super) fn policy_for(run: &Run, subject: &Subject, live: &Value, cause: &Cause) -> OnChange {
    let marked = mark::is_for(subject.manifest, live).then_some(OnChange::Recreate);
    match (rule_for(run, subject, cause), run.options.on_change) {
        (Some(rule), _) => rule.on_change,
        (None, Some(OnChange::Abort)) => OnChange::Abort,
        (None, flag) => marked.or(subject.on_change).or(flag).unwrap_or(OnChange::Abort),
    }
}

fn rule_for<'a>(run: &Run<'a>, subject: &Subject, cause: &Cause) -> Option<&'a Rule> {
    run.options.policy.rule_for(&subject.id, subject.manifest, &cause.finding.path)
}

/// What deleting the object puts at risk, if it holds data.
pub(super) fn data_at_stake(case: &Case) -> Option<String> {
    let Case { run, live, .. } = case;
    let reclaim = |volume: &Value| text(volume, "/spec/persistentVolumeReclaimPolicy").to_owned();
    if !mark::holds_data(&case.subject.id) {
        return None;
    }
    Some(match case.subject.id.kind.as_str() {
        "PersistentVolumeClaim" => {
            let size = live["status"]["capacity"]["storage"]
                .as_str()
                .unwrap_or(text(live, "/spec/resources/requests/storage"));
            match volume_of(case) {
                _ if text(live, "/spec/volumeName").is_empty() => "it has no volume yet".to_owned(),
                Some(volume) => format!("its reclaim policy is {}, and it holds {size}", reclaim(&volume)),
                None => format!("it holds {size}"),
            }
        }
        "PersistentVolume" => {
            format!("its reclaim policy is {}, and it holds {}", reclaim(live), text(live, "/spec/capacity/storage"))
        }
        "Namespace" => "everything in it would be deleted".to_owned(),
        _ => {
            let all = ObjectId::new(text(live, "/spec/group"), text(live, "/spec/names/kind"), None, "");
            let count = run.live.all(&all.group, &all.kind, None).count();
            let count = if run.live.is_listed(&all) { count.to_string() } else { "all of its".to_owned() };
            format!("{count} {} objects would be deleted with it", all.kind)
        }
    })
}

fn volume_of(case: &Case) -> Option<Value> {
    case.run.live.get(&ObjectId::new("", "PersistentVolume", None, text(&case.live, "/spec/volumeName"))).present()
}

/// The flags that recreate this object.
pub(super) fn recreate_flags(case: &Case) -> String {
    match data_at_stake(case) {
        Some(stake) => {
            format!("needs consent by name (--on-change recreate {}); {stake}", consent_flag(&case.subject.id))
        }
        None => "--on-change recreate".to_owned(),
    }
}

/// Why the object must not be marked, whatever the policy says.
pub(super) fn bar_to_recreation(case: &Case, found: &Judgement) -> Option<String> {
    let frozen = found.causes.iter().filter(|cause| cause.class == Class::Frozen);
    let placeholder = frozen.clone().find_map(|cause| unresolved::placeholder_in(case, cause.place()));
    let doubt = found.causes.iter().find(|cause| cause.class == Class::Doubt && cause.beyond_probes);
    if frozen.count() == 0 || found.has(Class::Stale) {
        Some("nothing here calls for deleting the object".to_owned())
    } else if let Some(path) = placeholder {
        Some(format!("{path} holds a placeholder, which a replacement would keep"))
    } else if let Some(doubt) = doubt {
        Some(format!("{} could not be checked, so a replacement may fail", doubt.finding.path))
    } else if let Some(why) = &found.unvetted {
        Some(format!(
            "the server could not validate a replacement ({})",
            if why.is_empty() { "it needs another object first" } else { why }
        ))
    } else if case.run.options.mark_for.is_empty() {
        None
    } else {
        cascade(case).map(|loss| {
            format!("the applier deletes with a cascade, and {loss}; use `holdfast recreate` instead of --mark-for")
        })
    }
}

/// What a cascading delete, with none of holdfast's precautions, would take along.
fn cascade(case: &Case) -> Option<String> {
    let Case { run, subject, live, .. } = case;
    let retained = |volume: &Value| text(volume, "/spec/persistentVolumeReclaimPolicy") == "Retain";
    let deletes_claims = |set: &Value| {
        text(set, "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete"
            && !items(set, "/spec/volumeClaimTemplates").is_empty()
    };
    let owned = |object: &Value| {
        items(object, "/metadata/ownerReferences").iter().any(|owner| owner["uid"] == live["metadata"]["uid"])
    };
    let namespace = subject.id.namespace.as_deref();
    let claims = ObjectId::new("", "PersistentVolumeClaim", namespace, "");
    if subject.id.is("", "PersistentVolumeClaim") {
        let safe = text(live, "/spec/volumeName").is_empty() || volume_of(case).is_some_and(|volume| retained(&volume));
        return (!safe).then(|| "the claim's volume is not set to Retain".to_owned());
    }
    if subject.id.is("", "PersistentVolume") {
        return (!retained(live)).then(|| "the volume is not set to Retain".to_owned());
    }
    if mark::holds_data(&subject.id) {
        return data_at_stake(case);
    }
    if deletes_claims(live)
        || run.live.all("apps", "StatefulSet", namespace).any(|set| owned(&set) && deletes_claims(&set))
    {
        return Some("whenDeleted: Delete would delete the StatefulSet's claims".to_owned());
    }
    if let Some(claim) = run.live.all("", "PersistentVolumeClaim", namespace).find(owned) {
        return Some(format!("{} would be deleted with its owner", ObjectId::of(&claim)));
    }
    let custom = crate::schema::resource(&subject.id.group, &subject.id.kind).is_none();
    (custom && run.live.get(&claims) != Lookup::Absent)
        .then(|| "holdfast cannot list the claims that it may own".to_owned())
}
