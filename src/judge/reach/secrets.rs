//! A value that the chart generates anew, and that a workload has stored beside its data.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Break, Fix, Reach, Transition, has_bound_claim};
use crate::judge::{Rendered, Upgrade};
use crate::kinds::secret;
use crate::live::withheld;
use crate::manifest::Manifest;
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::ObjectId;
use crate::model::outcome::{Finding, Judged};
use crate::model::path::FieldPath;
use crate::model::remedy::{Goal, Means, Remedy};
use crate::model::status::Concern;

/// A shorter value turns up in other objects by chance.
const MIN_COPY_BYTES: usize = 6;

/// A key whose value changes under a workload with a bound claim.
struct SecretChange<'a> {
    secret: &'a Rendered<'a>,
    key: String,
    live: Vec<u8>,
    rendered: Vec<u8>,
    reader: ObjectId,
}

pub(super) fn compare<'a>(
    upgrade: &'a Upgrade<'a>,
    transitions: &[Transition<'a>],
    judged: &[Judged],
    reader: &dyn Reader,
    reach: &mut Reach<'a>,
) -> Result<(), ServerError> {
    let Some(renderer) = &upgrade.run.input.renderer else { return Ok(()) };
    let mut changes = BTreeMap::new();
    for transition in transitions {
        let found = changes_under(upgrade, transition, judged);
        if !found.is_empty() && has_bound_claim(&transition.containers()[0], reader)? {
            for change in found {
                changes.entry((change.secret.index, change.key.clone())).or_insert(change);
            }
        }
    }
    if changes.is_empty() {
        return Ok(());
    }
    let again = match renderer.render_again() {
        Ok(again) => again,
        Err(why) => {
            let note = format!("A Secret changes beside data, and no second render tells if it is generated: {why}.");
            reach.concerns.push((Concern::Failure, note));
            return Ok(());
        }
    };
    let mut generated = Vec::from_iter(changes.into_values().filter(|change| is_generated(change, again)));
    // A value that holds another, as a URL holds a password, follows that one.
    generated.sort_by_key(|change| change.rendered.len());
    let mut roots = Vec::<SecretChange>::new();
    for change in generated {
        if !roots.iter().any(|root| holds(&change.rendered, &root.rendered)) {
            roots.push(change);
        }
    }
    reach.breaks.extend(roots.iter().map(|change| conflict(upgrade, change)));
    Ok(())
}

fn changes_under<'a>(upgrade: &'a Upgrade<'a>, transition: &Transition, judged: &[Judged]) -> Vec<SecretChange<'a>> {
    let home = transition.rendered.id.namespace.as_deref();
    let id_of = |name: &str| ObjectId::new("", "Secret", home, name);
    let read_before = secret::read_by(&transition.old);
    let mut changes = Vec::new();
    for (name, keys) in secret::read_by(&transition.new) {
        let id = id_of(&name);
        let found = upgrade.rendered(&id).or_else(|| upgrade.hooks.iter().find(|hook| hook.id == id));
        let Some(rendered) = found.filter(|rendered| !rendered.skipped) else { continue };
        let edited =
            judged.iter().find(|judged| judged.index == rendered.index).and_then(|judged| judged.edited.as_ref());
        let manifest = edited.unwrap_or(rendered.manifest);
        // A Secret that is renamed with its workload takes the place of one that the old workload read.
        let earlier = match read_before.contains_key(&name) {
            true => vec![&name],
            false => read_before.keys().filter(|earlier| upgrade.rendered(&id_of(earlier)).is_none()).collect(),
        };
        let earlier = Vec::from_iter(earlier.into_iter().filter_map(|name| upgrade.live_object(&id_of(name)).ok()));
        for (key, value) in secret::values(manifest) {
            let is_known = |live: &&Value| !withheld::is_in(&live["data"][&key]);
            let Some(live) = earlier.iter().filter(is_known).find_map(|live| secret::values(live).remove(&key)) else {
                continue;
            };
            if keys.includes(&key) && live != value && !live.is_empty() && !is_issued_anew(manifest, &key, &value) {
                changes.push(SecretChange {
                    secret: rendered,
                    key,
                    live,
                    rendered: value,
                    reader: transition.rendered.id.clone(),
                });
            }
        }
    }
    changes
}

/// Certificates and their keys replace each other freely, and a salted hash differs although its password does not.
fn is_issued_anew(manifest: &Value, key: &str, value: &[u8]) -> bool {
    let has = |value: &[u8], word: &str| holds(value, word.as_bytes());
    let has_certificate = secret::values(manifest).values().any(|value| has(value, "-----BEGIN CERTIFICATE"));
    let is_store = [".jks", ".p12", ".pfx"].iter().any(|extension| key.ends_with(extension));
    let is_bcrypt = ["$2a$", "$2b$", "$2y$"].iter().any(|prefix| find(value, prefix.as_bytes()).is_some());
    (has_certificate && has(value, "-----BEGIN ")) || is_store || is_bcrypt
}

/// Whether the second render has yet another value. Where it has the live one, only its `lookup` saw the cluster.
fn is_generated(change: &SecretChange, again: &[Manifest]) -> bool {
    let stated = ObjectId::of(change.secret.manifest);
    let twin = again.iter().find(|manifest| ObjectId::of(&manifest.value) == stated);
    let value = twin.and_then(|twin| secret::values(&twin.value).remove(&change.key));
    value.is_some_and(|value| value != change.rendered && value != change.live)
}

fn conflict<'a>(upgrade: &'a Upgrade<'a>, change: &SecretChange<'a>) -> Break<'a> {
    let SecretChange { secret, key, reader, .. } = change;
    let map = if secret.manifest["stringData"].get(key).is_some() { "stringData" } else { "data" };
    let path = FieldPath::of(&[map, key]);
    let [live, desired] = [&change.live, &change.rendered].map(|bytes| secret::encode(bytes));
    let (live, desired) = upgrade.redactor.show_change(&secret.id, &path, Some(&live), Some(&desired));
    let reason = format!(
        "The chart generates this key anew in every render. {reader} reads it, and may have stored the live value with its data."
    );
    let by_hand = if upgrade.run.input.lacks_lookup {
        Remedy::new(Goal::TrustLookup, Means::Flag("--dry-run=server"))
    } else {
        Remedy::new(Goal::FixSecret, Means::GiveChartLiveSecret)
    };
    Break {
        rendered: secret,
        finding: Finding { rule: "generated-secret".to_owned(), path, live, desired, reason },
        subjects: vec![secret.id.clone()],
        goal: Goal::TakeNewSecret,
        left: Vec::new(),
        successions: Vec::new(),
        predecessor: None,
        is_in_doubt: false,
        fixes: fixes(upgrade, change),
        by_hand,
    }
}

/// Puts the live value back, in every Secret that has the generated one.
fn fixes(upgrade: &Upgrade, change: &SecretChange) -> Result<Vec<(usize, Fix)>, String> {
    if upgrade.run.output.is_committed {
        return Err("it would write a Secret's value into a file that is committed".to_owned());
    }
    let mut fixes = Vec::new();
    let hooks = BTreeSet::from_iter(upgrade.hooks.iter().map(|hook| hook.index));
    for other in upgrade.objects.iter().chain(upgrade.hooks) {
        let mut copies = Vec::new();
        if other.id.is_secret() {
            for (key, value) in secret::values(other.manifest) {
                if other.index == change.secret.index && key == change.key {
                    copies.push((key, change.live.clone()));
                } else if holds(&value, &change.rendered) {
                    copies.push((key, replaced(&value, &change.rendered, &change.live)));
                }
            }
        } else if holds(other.manifest.to_string().as_bytes(), &change.rendered) {
            return Err(format!("{} has the generated value too, and would show the live one", other.id));
        }
        if !copies.is_empty() && (hooks.contains(&other.index) || other.skipped) {
            return Err(format!(
                "{} has the generated value, and a hook or a skipped object is never edited",
                other.id
            ));
        }
        fixes.extend(copies.into_iter().map(|(key, bytes)| (other.index, Fix::SecretValue { key, bytes })));
    }
    Ok(fixes)
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    part.len() >= MIN_COPY_BYTES && find(bytes, part).is_some()
}

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}

fn replaced(mut bytes: &[u8], part: &[u8], by: &[u8]) -> Vec<u8> {
    let mut result = Vec::new();
    while let Some(start) = find(bytes, part) {
        result.extend_from_slice(&bytes[..start]);
        result.extend_from_slice(by);
        bytes = &bytes[start + part.len()..];
    }
    result.extend_from_slice(bytes);
    result
}
