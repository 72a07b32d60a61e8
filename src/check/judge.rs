//! Judges one manifest by the rules, with no dry run.

use serde_json::Value;

use super::{Case, Cause, Class, Judgement, Run, Subject, custom, leftover, standing, unresolved};
use crate::live::{Lookup, Origin};
use crate::object::{ObjectId, annotation, text};
use crate::path::FieldPath;
use crate::policy::{closest, names_kind};
use crate::predict::settle::{Flaw, is_gated};
use crate::predict::{Prediction, Style};
use crate::rules::builtin::{Effect, Hit, RULES, Report, Rule, Update};
use crate::rules::diff::shape_at;
use crate::rules::validity::{Violation, misspelt, violations};
use crate::schema::Shape;

impl Run<'_> {
    /// `manifest` is the subject's own, or an edit of it.
    pub(crate) fn judge(&self, subject: &Subject, manifest: &Value) -> Judgement {
        let unknown = |cause: Cause| Judgement { causes: vec![cause], premature: true, ..Judgement::default() };
        if let Some(cause) = unresolved::in_name(subject, self.options) {
            return unknown(cause);
        }
        match Case::new(self, subject, manifest) {
            Ok(case) => judge(&case),
            Err(why) => unknown(Cause::doubt("not-looked-up", format!("Its live state is unknown: {why}."))),
        }
    }
}

fn judge(case: &Case) -> Judgement {
    let mut found: Judgement = by_rules(case);
    unresolved::soften(case, &mut found);
    found
}

pub(super) fn by_rules(case: &Case) -> Judgement {
    let mut found: Judgement = Judgement { exists: case.prediction.is_some(), ..Judgement::default() };
    match &case.prediction {
        Some(prediction) => update(case, prediction, &mut found),
        None => creation(case, &mut found),
    }
    let managed: FieldPath = FieldPath::of(&["metadata", "managedFields"]);
    if matches!(case.method.style, Style::Apply { .. })
        && managed.get(case.subject.manifest).is_some_and(Value::is_array)
    {
        let reason: &str = "Server-side apply refuses a manifest that has managed fields; remove them.";
        found.causes.push(case.cause(Class::Invalid, "managed-fields", &managed, reason).beyond_probes());
    }
    standing::assess(case, &mut found);
    found
}

/// A first install passes; what looks wrong in it is left to a dry run, or else warned of.
fn creation(case: &Case, found: &mut Judgement) {
    let (_, flaws) = case.model.afresh(&case.subject.id, &case.sent);
    let mut doubted: Judgement = Judgement::default();
    decoding(case, &flaws, &mut doubted);
    unresolved::soften(case, &mut doubted);
    let warn = |cause: &Cause| format!("{}: {}", cause.finding.path, cause.finding.reason);
    found.warnings.extend(doubted.causes.iter().filter(|cause| cause.class == Class::Invalid).map(warn));
    found.warnings.append(&mut doubted.warnings);
    found.suspect = !flaws.is_empty() || !matches!(case.model.shape, Shape::Builtin(..));
    found.premature = doubted.premature || case.subject.id.name.is_empty();
    custom::creation(case, found);
    let Case { run, subject, .. } = case;
    let guessed: bool = run.options.namespace.is_none() && text(subject.manifest, "/metadata/namespace").is_empty();
    if let Some(other) = (guessed && run.live.origin == Origin::List).then(|| run.live.elsewhere(&subject.id)).flatten()
    {
        let why: String =
            format!("It names no namespace, and the live objects have one of its name in {other}; pass -n.");
        found.causes.push(Cause::doubt("unknown-namespace", why));
    }

    // The second of two copies updates the first.
    let Some(first) = case.run.rendered(&case.subject.id).filter(|first| first.index < case.subject.index) else {
        return;
    };
    if !first.id.name.is_empty() && first.manifest != case.subject.manifest {
        let created: Value = case.model.afresh(&first.id, first.manifest).0;
        let again: Judgement = judge(&Case::against(case.run, case.subject, &case.sent, Some(created)));
        for mut cause in again.causes.into_iter().filter(Cause::can_be_pinned) {
            cause.finding.reason =
                "The stream has this object twice, and the second copy cannot update the first.".into();
            found.causes.push(Cause { class: Class::Invalid, ..cause.beyond_probes() });
        }
    }
}

fn update(case: &Case, prediction: &Prediction, found: &mut Judgement) {
    let id: &ObjectId = &case.subject.id;
    let applies: bool = matches!(case.method.style, Style::Apply { .. });
    if !applies && prediction.merged == case.live && !case.method.blind {
        return;
    }
    decoding(case, &prediction.flaws, found);
    let undecodable: Vec<FieldPath> = found.causes.iter().map(|cause| cause.place().clone()).collect();

    let class: Option<Value> = id.is("", "PersistentVolumeClaim").then(|| storage_class(case, found)).flatten();
    let sides: Update =
        Update { old: &prediction.old, new: &prediction.new, shape: case.model.shape, class: class.as_ref() };
    let declared: Vec<Rule> = declared(case);
    let built_in = RULES.iter().filter(|rule| rule.is_for(id) && rule.holds_in(case.run.version));
    for (rule, beyond_probes) in built_in.map(|rule| (rule, false)).chain(declared.iter().map(|rule| (rule, true))) {
        let mut causes: Vec<Cause> = Vec::new();
        for mut hit in rule.hits(&sides) {
            found.suspect = true;
            hit.differences.retain(|path| !undecodable.iter().any(|bad| bad.overlaps(path)) && !is_dropped(case, path));
            causes.extend(
                conflicts(case, rule, &hit)
                    .into_iter()
                    .map(|cause| Cause { beyond_probes: beyond_probes || cause.beyond_probes, ..cause }),
            );
        }
        // A difference that only follows from another, as dataSourceRef does from dataSource, is not the manifest's.
        let derived = |cause: &Cause| cause.place().get(&case.live) == cause.place().get(&prediction.merged);
        if !causes.iter().all(derived) {
            causes.retain(|cause| !derived(cause));
        }
        for cause in causes {
            let covered = |other: &Cause| other.class == cause.class && cause.place().is_within(other.place());
            if rule.effect == Effect::Ignored {
                found
                    .warnings
                    .push(format!("{}: the change is accepted and has no effect. {}", cause.finding.path, rule.reason));
            } else if !found.causes.iter().any(covered) {
                found.causes.push(cause);
            }
        }
    }
    found.blind = case.method.blind && RULES.iter().any(|rule| rule.is_for(id) && rule.kinds != ["*"]);

    match case.model.shape {
        Shape::Builtin(..) if undecodable.is_empty() => validity(case, prediction, found),
        Shape::Builtin(..) => {}
        Shape::Custom(_) | Shape::Unknown => custom::update(case, prediction, found),
    }
    if case.method.style == (Style::Apply { force: false }) {
        found
            .causes
            .extend(prediction.contested.iter().map(|field| standing::owned(case, &field.path, &field.manager)));
    }
}

/// Values of the wrong type, and fields that the kind does not have.
fn decoding(case: &Case, flaws: &[Flaw], found: &mut Judgement) {
    for flaw in flaws {
        match flaw {
            Flaw::Mistyped { path, .. } | Flaw::Undeclared(path) if case.own_path(path).get(&case.sent).is_none() => {}
            Flaw::Mistyped { path, expected, found: actual } => {
                let reason: String = format!("The field takes {expected}, and this is {actual}.");
                let reason: String = reason.replace("base64 text, and this is a string", "base64 text");
                found.causes.push(case.cause(Class::Invalid, "wrong-type", path, reason));
            }
            Flaw::Undeclared(path) => {
                let parent: Shape = shape_at(case.model.shape, &path.parent().unwrap_or_default());
                let known =
                    parent.fields().filter(|(_, field)| field.exists_in(case.run.version)).map(|(name, _)| name);
                let meant: Option<&str> = closest(path.last_key().unwrap_or_default(), known);
                let hint: String = meant.map(|name| format!(" Did you mean {name}?")).unwrap_or_default();
                let known_server: bool =
                    case.run.live.version.is_some_and(|version| version <= crate::KubeVersion::NEWEST);
                found.suspect = true;
                if case.method.is_strict() && !case.method.blind && (known_server || case.model.schema.is_some()) {
                    let reason: String =
                        format!("The kind has no such field, and this applier refuses unknown fields.{hint}");
                    let cause: Cause = case.cause(Class::Invalid, "unknown-field", path, reason);
                    found.causes.push(match case.model.schema {
                        Some(_) => cause.with_remedy(
                            "if the field is new",
                            "upgrade the CRD first; Helm never upgrades those in crds/",
                        ),
                        None => cause,
                    });
                } else if known_server || case.model.schema.is_some() || meant.is_some() {
                    found.warnings.push(format!(
                        "{}: the kind has no such field, so it is dropped or refused.{hint}",
                        case.own_path(path)
                    ));
                }
            }
        }
    }
}

/// Whether the server drops this new field, since its feature is off by default.
fn is_dropped(case: &Case, path: &FieldPath) -> bool {
    let parent: Shape = shape_at(case.model.shape, &path.parent().unwrap_or_default());
    path.get(&case.live).is_none() && path.last_key().is_some_and(|key| is_gated(parent, key, case.run.version))
}

/// The policy file's own immutable fields for this kind.
fn declared(case: &Case) -> Vec<Rule> {
    let declared = case.run.options.policy.immutable.iter().filter(|entry| names_kind(&entry.kind, &case.subject.id));
    let rule = |entry: &crate::policy::Declared| Rule {
        id: "declared".to_owned(),
        paths: entry.fields.clone(),
        reason: entry.reason.clone().unwrap_or_else(|| "The policy declares this field immutable.".to_owned()),
        ..Rule::default()
    };
    declared.map(rule).collect()
}

/// The causes for one rule's hit: a conflict for what certainly differs, else a doubt.
fn conflicts(case: &Case, rule: &Rule, hit: &Hit) -> Vec<Cause> {
    let doubt_at = |path: &FieldPath| unresolved::doubt(case, &rule.id, path);
    let (certain, unsure): (Vec<&FieldPath>, Vec<&FieldPath>) =
        hit.differences.iter().partition(|path| doubt_at(path).is_none());
    let mut causes: Vec<Cause> = unsure.into_iter().filter_map(doubt_at).collect();
    let places: Vec<&FieldPath> =
        if rule.report == Report::Differences || certain.is_empty() { certain.clone() } else { vec![&hit.root] };
    for place in places {
        if let Some(why) = &hit.undecided {
            let why: String =
                if rule.id == "claim-growth" { "its StorageClass is not known".to_owned() } else { why.to_string() };
            causes.push(case.cause(
                Class::Doubt,
                &rule.id,
                place,
                format!("{} holdfast cannot tell here: {why}.", rule.reason),
            ));
            continue;
        }
        // Server-side apply also refuses to create an object under a given uid.
        let refused_afresh: bool = place.last_key() == Some("uid") && matches!(case.method.style, Style::Apply { .. });
        let class: Class = match rule.effect {
            Effect::Stale if refused_afresh => Class::Invalid,
            Effect::Stale => Class::Stale,
            Effect::Refused | Effect::Ignored => Class::Frozen,
        };
        let mut cause: Cause = case.cause(class, &rule.id, place, &rule.reason);
        if rule.report == Report::Keys {
            narrow(case, &mut cause, &certain);
        }
        cause.places.extend((*place != hit.root).then(|| hit.root.clone()));
        causes.push(Cause {
            also: rule.also.clone(),
            cost: rule.cost.clone(),
            beyond_probes: class == Class::Invalid,
            ..cause
        });
    }
    causes
}

/// Shows only the keys of a map that differ, or the names of a list's items.
fn narrow(case: &Case, cause: &mut Cause, differences: &[&FieldPath]) {
    let Some(Prediction { old, new, .. }) = &case.prediction else { return };
    let place: FieldPath = cause.place().clone();
    let differs = |key: &str| differences.iter().any(|path| path.overlaps(&place.key(key)));
    let narrowed = |object: &Value| match place.get(object)? {
        Value::Object(map) => {
            Some(map.iter().filter(|(key, _)| differs(key)).map(|(k, v)| (k.clone(), v.clone())).collect())
        }
        Value::Array(list) => Some(list.iter().map(|item| item["name"].clone()).collect::<Value>()),
        _ => None,
    };
    let show = |object: &Value| case.run.redactor.show(&case.subject.id, &place, narrowed(object).as_ref());
    (cause.finding.live, cause.finding.desired) = (show(old), show(new));
    if case.sent["stringData"].as_object().is_some_and(|strings| strings.keys().any(|key| differs(key))) {
        cause.finding.path = FieldPath::of(&["stringData"]);
    }
}

/// A violation is a leftover if the manifest alone is valid. The manifest alone must be valid to call a refusal immutable.
fn validity(case: &Case, prediction: &Prediction, found: &mut Judgement) {
    let in_update: Vec<Violation> = violations(&prediction.old, &prediction.new, case.model.shape);
    if in_update.is_empty() && !found.causes.iter().any(Cause::can_be_pinned) {
        return;
    }
    found.suspect = true;
    let (created, _) = case.model.afresh(&case.subject.id, &case.sent);
    let afresh: Vec<Violation> = violations(&prediction.old, &created, case.model.shape);
    for Violation { check, node } in &afresh {
        let place: FieldPath = check.path(node);
        let under: FieldPath = if check.id == "selector-matches-template" { node.clone() } else { place.clone() };
        let doubt: Option<Cause> = unresolved::doubt_within(case, &check.id, &under);
        found.causes.push(doubt.unwrap_or_else(|| case.cause(Class::Invalid, &check.id, &place, &check.reason)));
    }
    for (path, choices) in misspelt(&prediction.old, &created, case.model.shape, &FieldPath::default()) {
        if case.run.version <= crate::KubeVersion::NEWEST
            && !found.causes.iter().any(|cause| cause.class != Class::Frozen && path.is_within(cause.place()))
        {
            let reason: String = format!("The field takes one of {}.", choices.replace(',', ", "));
            let doubt: Option<Cause> = unresolved::doubt_within(case, "unknown-value", &path);
            found.causes.push(doubt.unwrap_or_else(|| case.cause(Class::Invalid, "unknown-value", &path, reason)));
        }
    }
    for Violation { check, node } in
        in_update.iter().filter(|one| afresh.iter().all(|other| other.check.id != one.check.id))
    {
        if check.exclusive && !found.causes.iter().any(|cause| cause.place().is_within(node)) {
            let keys: Vec<&str> = check.keys(node.get(&prediction.new).unwrap_or(&Value::Null));
            found.causes.push(leftover::cause(case, &check.id, node, &keys, &check.reason));
        }
    }
}

/// The name of a claim's StorageClass.
pub(super) fn class_name(claim: &Value) -> &str {
    annotation(claim, "volume.beta.kubernetes.io/storage-class").unwrap_or(text(claim, "/spec/storageClassName"))
}

/// The StorageClass that decides whether a claim may grow: null if there is none, nothing if it is not known.
fn storage_class(case: &Case, found: &mut Judgement) -> Option<Value> {
    let id: ObjectId = ObjectId::new("storage.k8s.io", "StorageClass", None, class_name(&case.live));
    let stored: Option<Value> = match case.run.live.get(&id) {
        _ if id.name.is_empty() => Some(Value::Null),
        Lookup::Present(class) => Some(class),
        Lookup::Absent if case.run.live.origin != Origin::Render => Some(Value::Null),
        Lookup::Absent | Lookup::Unknown(_) => None,
    };
    let Some(rendered) = case.run.rendered(&id).filter(|class| case.run.comes_first(class, case.subject)) else {
        return stored;
    };
    let expands = |class: &Value| class["allowVolumeExpansion"] == true;
    let opens: bool = expands(rendered.manifest) && !stored.as_ref().is_some_and(expands);
    found.premature |= opens;
    if opens || stored.is_none() { Some(rendered.manifest.clone()) } else { stored }
}
