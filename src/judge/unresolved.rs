//! Values that are not final yet, or not known: they leave an object unchecked, and are never conflicts.

mod renames;

use std::collections::HashSet;

use serde_json::Value;

use super::{ApplyRequest, Basis, Category, Judgement, Problem, Rendered};
use crate::live::withheld;
use crate::model::gitops;
use crate::model::object::annotation;
use crate::model::path::FieldPath;
use crate::model::redact::{is_secret_value, is_withheld};
use crate::run::InputTraits;
use crate::run::Request;
pub(crate) use renames::with_final_subjects;
use renames::{NEEDS_HASH, Renames};

/// How placeholders open and close: envsubst and Flux, templates, argocd-vault-plugin, and Go's missing value.
const BRACKETS: [(&str, &str); 4] = [("${", "}"), ("{{", "}}"), ("<path:", ">"), ("<no value", ">")];
/// How a value starts that SOPS has encrypted.
const ENCRYPTED: &str = "ENC[AES256_GCM,";
/// kustomize's vars, which it resolves after every function. Elsewhere the kubelet expands them.
const KUSTOMIZE_VAR: (&str, &str) = ("$(", ")");
/// What Pulumi and Terraform render for a value that they do not know yet.
const SENTINELS: [&str; 3] =
    ["04da6b54-80e4-46f7-96ec-b56ff0331ba9", "74D93920-ED28-11EE-BEAE-0242AC120002", "(known after apply)"];

/// What counts as not final in one run.
pub(super) struct Placeholders {
    /// Whether nothing substitutes a value any more.
    is_final: bool,
    has_kustomize_vars: bool,
    renames: Renames,
}

impl Placeholders {
    pub(super) fn new(objects: &[Rendered], run: &Request) -> Self {
        let objects = objects.iter().map(|rendered| rendered.manifest).chain(&run.input.unapplied);
        let InputTraits { is_final, may_be_renamed, .. } = run.input;
        let renames = if may_be_renamed { Renames::of(objects) } else { Renames::of(std::iter::empty()) };
        Self { is_final, has_kustomize_vars: may_be_renamed, renames }
    }

    /// Why this text may yet become `live`.
    fn explain(&self, text: &str, live: Option<&Value>) -> Option<&'static str> {
        let fixed = fixed_parts(text, self.has_kustomize_vars)?;
        if text.contains(ENCRYPTED) && !self.is_final {
            return Some("Its value is encrypted with SOPS, and is decrypted only when it is applied.");
        }
        let live = match live {
            Some(Value::String(live)) if !is_withheld(live) => live.clone(),
            Some(other @ (Value::Number(_) | Value::Bool(_))) => other.to_string(),
            Some(_) | None => String::new(),
        };
        // A live value that holds a placeholder too shows that nothing substitutes them.
        let literal = self.is_final || fixed_parts(&live, self.has_kustomize_vars).is_some();
        let fits =
            live.is_empty() || wildmatch::WildMatchPattern::<'\0', '\u{1}'>::new(&fixed.join("\0")).matches(&live);
        (fits && !literal).then_some("Its value is a placeholder that something has yet to substitute.")
    }
}

/// The text around the placeholders, if there are any.
fn fixed_parts(text: &str, has_kustomize_vars: bool) -> Option<Vec<&str>> {
    if SENTINELS.iter().any(|sentinel| text.contains(sentinel)) || text.contains(ENCRYPTED) {
        return Some(vec!["", ""]);
    }
    let brackets = BRACKETS.into_iter().chain(has_kustomize_vars.then_some(KUSTOMIZE_VAR));
    let mut brackets: Vec<_> = brackets.filter(|(open, _)| text.contains(open)).collect();
    let (open, close) = (!brackets.is_empty()).then(|| brackets.swap_remove(0))?;
    let mut parts: Vec<&str> = Vec::new();
    let mut rest = text;
    while let Some((before, after)) =
        rest.split_once(open).and_then(|(before, inner)| Some((before, inner.split_once(close)?.1)))
    {
        parts.push(before);
        rest = after;
    }
    (!parts.is_empty()).then(|| parts.into_iter().chain([rest]).collect())
}

/// Leaves unchecked an object whose own name or namespace is not final, so that there is nothing to look up.
pub(super) fn in_name(rendered: &Rendered, run: &Request) -> Option<Problem> {
    if run.input.may_be_renamed && annotation(rendered.manifest, NEEDS_HASH).is_some() {
        let why = "kustomize adds a hash to its name after every function has run.";
        return Some(Problem::unchecked("unresolved-name", why.to_owned()));
    }
    let parts: [(&str, &str); 2] =
        [("name", &rendered.id.name), ("namespace", rendered.id.namespace.as_deref().unwrap_or_default())];
    let (key, _) = parts
        .into_iter()
        .find(|(_, text)| !run.input.is_final && fixed_parts(text, run.input.may_be_renamed).is_some())?;
    let mut problem =
        Problem::unchecked("unresolved-name", "It is a placeholder, so the live object cannot be found.".to_owned());
    problem.finding.path = FieldPath::of(&["metadata", key]);
    Some(problem)
}

/// Leaves unchecked a difference that may vanish once a value is final, or that rests on a withheld live value.
pub(super) fn unchecked(request: &ApplyRequest, rule: &str, path: &FieldPath) -> Option<Problem> {
    let (live, wanted) = request.values(path);
    let is_unknown = live.and_then(Value::as_str).is_some_and(withheld::is_unknown)
        && (wanted.is_some() || !request.rendered.id.is_secret());
    if is_unknown || has_unknown_keys(request, path) {
        let why = "The live value is not known here, so it cannot be compared. A cluster can tell.";
        return Some(request.problem(Category::Unchecked, rule, path, why));
    }
    let why = match (live, wanted?) {
        (_, Value::String(text)) if request.upgrade.placeholders.renames.may_become_live(request, path, text) => {
            return Some(renames::unchecked(request, path));
        }
        // A Secret's live value is encoded, and any placeholder may stand for it.
        (_, Value::String(text)) if is_secret_value(&request.rendered.id, path) => {
            request.upgrade.placeholders.explain(text, None)?
        }
        (_, Value::String(text)) => request.upgrade.placeholders.explain(text, live)?,
        (Some(Value::Array(live)), Value::Array(wanted)) if live.len() == wanted.len() => {
            let differing = (0..live.len()).filter(|at| live[*at] != wanted[*at]).map(|at| path.index(at));
            let Some(crate::applier::Prediction { old, new, .. }) = &request.prediction else { return None };
            let leaves = differing
                .flat_map(|item| crate::schema::diff::differences(old, new, request.decoder.shape, &item, &[]));
            return leaves.map(|leaf| unchecked(request, rule, &leaf)).collect::<Option<Vec<Problem>>>()?.pop();
        }
        // A merge by name keeps the live item beside the one that has yet to get its name.
        (Some(Value::Array(live)), Value::Array(wanted)) if live.iter().all(|item| wanted.contains(item)) => {
            let mut added = (0..wanted.len()).filter(|at| !live.contains(&wanted[*at]));
            let merges = |at: usize| request.upgrade.placeholders.renames.may_merge_with(&wanted[at], live);
            let first = added.clone().next()?;
            if !added.all(merges) {
                return None;
            }
            return Some(renames::unchecked(request, &path.index(first).key("name")));
        }
        _ => return None,
    };
    Some(not_final(request, path, why))
}

/// Whether a list differs only in that the keys of its live items are withheld.
fn has_unknown_keys(request: &ApplyRequest, path: &FieldPath) -> bool {
    let Some(prediction) = &request.prediction else { return false };
    let (Some(old), Some(new)) = (path.get(&prediction.old), path.get(&prediction.new)) else { return false };
    old.get(0).is_some_and(Value::is_object) && old != new && withheld::may_equal(old, new)
}

/// An unchecked reference as a conflict, if the live, final name would make it certain whatever kustomize does.
pub(crate) fn as_conflict(request: &ApplyRequest, problem: &Problem) -> Option<Problem> {
    let (live, wanted) = request.values(problem.path());
    let renames = &request.upgrade.placeholders.renames;
    if problem.basis != Basis::Placeholder || !renames.may_become_live(request, problem.path(), wanted?.as_str()?) {
        return None;
    }
    let mut conflict = Problem { category: Category::Immutable, ..problem.clone() };
    // A name that is its list's key has no live value of its own.
    if live.is_none() {
        conflict.paths = vec![problem.path().parent()?.parent()?];
    }
    Some(conflict)
}

fn not_final(request: &ApplyRequest, path: &FieldPath, why: impl Into<String>) -> Problem {
    request.problem(Category::Unchecked, "unresolved-value", path, why).by(Basis::Placeholder).outlasts_dry_run()
}

/// Leaves unchecked the first value at or under `path` that is not final.
pub(super) fn unchecked_within(request: &ApplyRequest, path: &FieldPath) -> Option<Problem> {
    match path.get(request.merged())? {
        Value::Object(map) => map.keys().find_map(|key| unchecked_within(request, &path.key(key))),
        Value::Array(list) => (0..list.len()).find_map(|index| unchecked_within(request, &path.index(index))),
        Value::String(text) if fixed_parts(text, request.upgrade.run.input.may_be_renamed).is_some() => {
            let why = request.upgrade.placeholders.explain(text, None)?;
            let literal = !text.contains(ENCRYPTED) && request.values(path).0.is_some_and(|live| live == text);
            (!literal).then(|| not_final(request, path, why))
        }
        _ => None,
    }
}

/// Turns a wrong type that is only a placeholder into an unchecked value. A dry run would judge the placeholder, not the value.
pub(super) fn allow_for_placeholders(request: &ApplyRequest, found: &mut Judgement) {
    for problem in found.problems.iter_mut().filter(|problem| problem.basis == Basis::Type) {
        if request.values(problem.path()).1.is_some_and(Value::is_string)
            && let Some(unchecked) = unchecked_within(request, problem.path())
        {
            *problem = unchecked;
        }
    }
    request.upgrade.placeholders.renames.check_pending_renames(request, found);
    found.dry_run_misleads |= gitops::is_encrypted(request.rendered.manifest) && request.sent.get("sops").is_none();
    let mut seen = HashSet::new();
    found.problems.retain(|problem| problem.basis != Basis::Placeholder || seen.insert(problem.path().clone()));
    found.dry_run_misleads |= !seen.is_empty();
}

/// The first field of a conflict whose wanted value holds a placeholder that the live value does not.
/// A recreation would put that placeholder in the cluster.
pub(crate) fn placeholder_in(request: &ApplyRequest, path: &FieldPath) -> Option<FieldPath> {
    let holds = |value: &Value| fixed_parts(&value.to_string(), false).is_some();
    let (live, wanted) = request.values(path);
    match wanted? {
        Value::Object(map) => map.keys().find_map(|key| placeholder_in(request, &path.key(key))),
        Value::Array(list) => (0..list.len()).find_map(|index| placeholder_in(request, &path.index(index))),
        text => {
            let script = ["command", "args", "data"].iter().any(|key| path.passes(key));
            (!script && holds(text) && !live.is_some_and(holds)).then(|| request.own_path(path))
        }
    }
}
