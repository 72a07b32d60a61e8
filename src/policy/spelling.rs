//! Finds the kinds and fields in a policy that are misspelt, and so would never match.
//!
//! A policy may name custom kinds that this run lacks. Such a name is an error only if it is a slip away from a
//! known one.

use std::collections::BTreeSet;

use serde_json::Value;
use strsim::damerau_levenshtein;

use super::Policy;
use super::kinds::{self, KindName};
use crate::model::object::{ObjectId, group_and_version};
use crate::model::path::{FieldPath, PathStep};
use crate::model::words::closest;
use crate::schema::{self, Shape, ShapeForm};

/// An object of the run.
pub(crate) struct Seen<'a> {
    pub(crate) id: &'a ObjectId,
    pub(crate) manifest: &'a Value,
    pub(crate) shape: Shape<'a>,
}

/// The first misspelling, or else the names that nothing here can confirm.
pub(crate) fn check(policy: &Policy, seen: &[Seen]) -> Result<Vec<String>, String> {
    let present = BTreeSet::from_iter(seen.iter().map(|object| (&object.id.group, &object.id.kind)));
    let present = Vec::from_iter(present.into_iter().map(|(group, kind)| ObjectId::new(group, kind, None, "")));
    let mut doubted = Vec::new();
    for kind in policy.kinds().filter(|kind| !kind.is_built_in() && !present.iter().any(|id| kind.names(id))) {
        check_kind(kind, &present)?;
        doubted.extend(kind.qualifiers().1.is_none().then(|| format!("the kind {:?}", kind.text)));
    }
    let matched =
        policy.rules.iter().filter_map(|rule| Some((rule.matcher.kind.as_ref(), rule.matcher.field.as_ref()?)));
    let declared =
        policy.immutable.iter().flat_map(|declared| declared.fields.iter().map(|field| (Some(&declared.kind), field)));
    for (kind, field) in matched.chain(declared) {
        if !check_field(kind, field, seen)? {
            doubted.push(format!("the field {field}"));
        }
    }
    doubted.dedup();
    Ok(doubted)
}

fn check_kind(kind: &KindName, present: &[ObjectId]) -> Result<(), String> {
    let (name, text) = (kind.name().to_lowercase(), &kind.text);
    if name.is_empty() || !text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) {
        return Err(format!("{text:?} is not a kind; name one kind, such as Deployment or pvc, or leave `kind` out"));
    }
    let (version, group) = kind.qualifiers();
    let is_foreign =
        |id: &ObjectId| group.is_some_and(|stated| stated.contains('.') && damerau_levenshtein(stated, &id.group) > 2);
    let slips = |id: &ObjectId, is_present: bool| {
        let distance = |spelling: &String| {
            let spelling = spelling.to_lowercase();
            let distance = damerau_levenshtein(&name, &spelling);
            let allowed = match spelling.len() {
                // Among short words, one letter makes another kind.
                ..=5 if !is_present || spelling.len() < 3 => {
                    usize::from(is_anagram(&name, &spelling) || name.strip_suffix('s') == Some(&spelling))
                }
                length => (length / if is_present { 5 } else { 8 }).max(1),
            };
            (distance <= allowed).then_some(distance)
        };
        kinds::spellings(id).iter().filter_map(distance).min()
    };
    let known = present.iter().map(|id| (id.clone(), true)).chain(kinds::built_in().map(|id| (id, false)));
    let near = known.filter(|(id, _)| kind.allows_group(&id.group) || !is_foreign(id));
    let near = near.filter_map(|(id, is_present)| Some((slips(&id, is_present)?, id))).min_by_key(|(slips, _)| *slips);
    let is_whole = version.is_some() && group.is_some_and(|group| group.contains('.'));
    let Some((_, id)) = near else { return Ok(()) };
    if is_whole {
        return Ok(());
    }
    let meant = if group.is_none() || id.group.is_empty() { id.kind } else { format!("{}.{}", id.kind, id.group) };
    Err(format!(
        "unknown kind {text:?}; did you mean {meant:?}? If it is a custom kind, write it as KIND.VERSION.GROUP"
    ))
}

fn is_anagram(a: &str, b: &str) -> bool {
    let sorted = |word: &str| {
        let mut letters = Vec::from(word);
        letters.sort_unstable();
        letters
    };
    sorted(a) == sorted(b)
}

/// Whether some object can have the field. It is an error where it is certain that none can.
fn check_field(kind: Option<&KindName>, field: &FieldPath, seen: &[Seen]) -> Result<bool, String> {
    let is_meant = |id: &ObjectId| kind.is_none_or(|kind| kind.names(id));
    let objects = Vec::from_iter(seen.iter().filter(|object| is_meant(object.id)));
    let has_it =
        |object: &&Seen| field.expand(&[object.manifest]).iter().any(|path| path.get(object.manifest).is_some());
    if matches!(field.steps(), [PathStep::Key(key), ..] if ["apiVersion", "kind", "status"].contains(&key.as_str()))
        || objects.iter().any(has_it)
    {
        return Ok(true);
    }
    let built_in = schema::resources()
        .filter(|resource| is_meant(&ObjectId::new(group_and_version(resource.api_version).0, resource.kind, None, "")))
        .filter_map(|resource| Some((Shape::of(resource.api_version, resource.kind)?, &Value::Null)));
    let mended = |(shape, manifest): (Shape, &Value)| {
        let under_spec = || FieldPath::of(&["spec"]).join(field);
        let is_under_spec = mend(shape, manifest, under_spec().steps()).is_some_and(|path| path == under_spec());
        mend(shape, manifest, field.steps()).or_else(|| is_under_spec.then(under_spec))
    };
    // The table has all there is to know of a built-in kind.
    let custom =
        Vec::from_iter(objects.iter().filter(|object| schema::resource(&object.id.group, &object.id.kind).is_none()));
    let all =
        custom.iter().map(|object| (object.shape, object.manifest)).chain(built_in).filter_map(|(shape, manifest)| {
            // That some kind takes any field says nothing for a rule that is for every kind.
            let spec = shape.under("spec");
            let takes_any = kind.is_none() && field.is_within(&FieldPath::of(&["spec"])) && spec.keys().is_none();
            mended((shape, manifest)).filter(|path| !takes_any || path != field)
        });
    let written = field.to_string();
    let nearest = all.map(|path| (damerau_levenshtein(&written, &path.to_string()), path)).min();
    // A CRD may have more fields in another cluster.
    let is_closed = kind.is_some_and(KindName::is_built_in) && custom.is_empty();
    let of_kind = kind.map(|kind| format!(" of {}", kind.text)).unwrap_or_default();
    match nearest {
        Some((0, _)) => Ok(true),
        Some((slips, meant))
            if is_closed || slips <= written.len() / 16 + 1 || keys(&meant).ends_with(&keys(field)) =>
        {
            Err(format!(r#"unknown field "{written}"{of_kind}; did you mean "{meant}"?"#))
        }
        None if is_closed => Err(format!(r#"unknown field "{written}"{of_kind}"#)),
        Some(_) | None => Ok(kind.is_some() && objects.is_empty()),
    }
}

/// A path's keys with dots between them, which leaves out how it writes lists and keys that hold dots.
fn keys(path: &FieldPath) -> String {
    String::from_iter(path.steps().iter().filter_map(|step| match step {
        PathStep::Key(key) => Some(format!(".{key}")),
        PathStep::Index(_) | PathStep::Any => None,
    }))
}

/// The path nearest to `steps` that a value of this shape can have. `sample` is one such value.
fn mend(shape: Shape, sample: &Value, steps: &[PathStep]) -> Option<FieldPath> {
    let unchanged = || Some(FieldPath::from_iter(steps.iter().cloned()));
    let Some((first, rest)) = steps.split_first() else { return unchanged() };
    let after = |step: PathStep, inner: Option<FieldPath>| Some(FieldPath::from_iter([step]).join(&inner?));
    let form = match (shape.form(), sample) {
        (ShapeForm::Any, Value::Array(_)) => ShapeForm::List,
        (ShapeForm::Any, Value::Object(_)) => ShapeForm::Struct,
        (form, _) => form,
    };
    match (form, first) {
        (ShapeForm::Any, _) | (ShapeForm::Struct | ShapeForm::Map, PathStep::Any) => unchanged(),
        (ShapeForm::List, PathStep::Key(_)) => after(PathStep::Any, mend(shape.item(), &sample[0], steps)),
        (ShapeForm::List, _) => after(first.clone(), mend(shape.item(), &sample[0], rest)),
        (ShapeForm::Map, PathStep::Key(key)) => after(first.clone(), mend(shape.under(key), &sample[key], rest))
            .or_else(|| Some(FieldPath::of(&[&keys(&unchanged()?)[1..]]))),
        (ShapeForm::Struct, PathStep::Key(key)) => {
            let listed = shape.keys();
            let written = sample.as_object().into_iter().flat_map(|map| map.keys().map(String::as_str));
            let known = Vec::from_iter(listed.iter().flatten().copied().chain(written));
            let meant = match listed {
                _ if known.contains(&key.as_str()) => key,
                Some(_) => closest(key, known.into_iter())?,
                None => known
                    .into_iter()
                    .find(|candidate| key.len() > 4 && damerau_levenshtein(key, candidate) == 1)
                    .unwrap_or(key),
            };
            after(PathStep::Key(meant.to_owned()), mend(shape.under(meant), &sample[meant], rest))
        }
        _ => None,
    }
}
