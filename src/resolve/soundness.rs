//! Pins that the server would accept, but that give away a right, name what is gone, or leave data behind.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;

use crate::judge::{ApplyRequest, Upgrade, unresolved};
use crate::kinds::references::{self, Reference};
use crate::kinds::workload::has_ended;
use crate::kinds::{Family, Kind, binding, definition, stateful_set};
use crate::live::Origin;
use crate::model::helm::{is_kept, release_of};
use crate::model::lookup::{Lookup, Reader, ServerError};
use crate::model::object::ObjectId;

/// The warnings about a pin that works, or why it does not.
pub(super) type Checked = Result<Vec<String>, String>;

pub(super) struct Soundness<'a> {
    upgrade: &'a Upgrade<'a>,
    reader: &'a dyn Reader,
    /// For each ConfigMap and Secret, the keys that the stream's objects ask of it, and who asks.
    asked: OnceCell<HashMap<ObjectId, Vec<(String, &'a ObjectId)>>>,
}

impl<'a> Soundness<'a> {
    pub(super) fn new(upgrade: &'a Upgrade<'a>, reader: &'a dyn Reader) -> Self {
        Self { upgrade, reader, asked: OnceCell::new() }
    }

    /// Checks a manifest with live values in it. `replaced` tells whether it makes a new object.
    pub(super) fn check(&self, request: &ApplyRequest, pinned: &Value, replaced: bool) -> Result<Checked, ServerError> {
        let (id, rendered) = (&request.rendered.id, request.rendered.manifest);
        if pinned == rendered {
            return Ok(Ok(Vec::new()));
        }
        let mut warnings = match self.references(request, pinned, replaced)? {
            Ok(warnings) => warnings,
            Err(why) => return Ok(Err(why)),
        };
        if pinned["spec"]["volumeClaimTemplates"] != rendered["spec"]["volumeClaimTemplates"] {
            warnings.push("Its claims, new ones too, stay as the live templates make them.".to_owned());
        }
        let flaw = match Kind::for_id(id).family {
            Family::Binding => self.rights(request, pinned)?,
            Family::Config => self.missing_key(request, pinned),
            Family::Definition => self.unserved(rendered, pinned),
            Family::StatefulSet => volumes(&request.live, rendered, pinned),
            _ => None,
        };
        Ok(flaw.map_or(Ok(warnings), Err))
    }

    /// Whether what only the pinned manifest names exists afterwards.
    fn references(&self, request: &ApplyRequest, pinned: &Value, replaced: bool) -> Result<Checked, ServerError> {
        let (upgrade, id) = (self.upgrade, &request.rendered.id);
        let mut warnings = Vec::new();
        if !replaced && has_ended(&request.live) {
            return Ok(Ok(warnings));
        }
        let (wanted, kept) = (references::of(id, request.rendered.manifest), references::of(id, pinned));
        let is_only_in =
            |reference: &Reference, other: &[Reference]| other.iter().all(|other| other.id != reference.id);
        // Two renders do not tell whether a Job has ended, as most have by the next upgrade.
        let may_have_ended = upgrade.live.origin == Origin::Render
            && Kind::for_id(id).family == Family::Job
            && !(replaced || pinned["spec"]["suspend"] == true);
        for Reference { id: named, keys, .. } in
            kept.iter().filter(|reference| !wanted.contains(reference) && !may_have_ended)
        {
            let Some(next) = upgrade.rendered(named).map(|rendered| rendered.manifest) else { continue };
            let before = upgrade.live_object(named).unwrap_or_default();
            if let Some(key) = keys.iter().find(|key| has(&before, key) && !has(next, key)) {
                return Ok(Err(format!(
                    "it would go on needing the key {key:?} of {named}, which this upgrade removes"
                )));
            }
        }
        for reference in
            kept.iter().filter(|reference| is_only_in(reference, &wanted) && upgrade.rendered(&reference.id).is_none())
        {
            let named = &reference.id;
            let goes_on = if *named == binding::role_id(&request.live) { "stay bound to" } else { "go on naming" };
            // A reference that dangles already is the pin's fault only if the chart was about to repair it.
            let repairs = |reference: &Reference| {
                reference.id.kind == named.kind
                    && is_only_in(reference, &kept)
                    && upgrade.rendered(&reference.id).is_some()
            };
            let found = self.reader.get(reference.api_version, named)?;
            let warning = match found {
                _ if self.is_removed(request, named, &found) && may_have_ended => {
                    format!("Unless it has ended, it needs {named}, which this upgrade removes.")
                }
                _ if self.is_removed(request, named, &found) => {
                    return Ok(Err(format!("it would {goes_on} {named}, which this upgrade removes")));
                }
                Lookup::Present(_) => continue,
                Lookup::Absent if upgrade.live.origin == Origin::Render => continue,
                Lookup::Absent if !self.reader.is_export() && wanted.iter().any(repairs) => {
                    return Ok(Err(format!("it would {goes_on} {named}, which does not exist")));
                }
                Lookup::Absent => format!("It goes on naming {named}, which will not exist."),
                Lookup::Unknown(why) => {
                    format!("Whether {named}, which it goes on naming, exists is not known: {why}.")
                }
            };
            warnings.extend((!warnings.contains(&warning)).then_some(warning));
        }
        Ok(Ok(warnings))
    }

    /// Whether an object that the stream lacks belongs to the same release as the pinned one, and goes.
    fn is_removed(&self, request: &ApplyRequest, id: &ObjectId, found: &Lookup) -> bool {
        let previous = self.upgrade.live.previous(id);
        let live = if let Lookup::Present(object) = found { Some(object) } else { None };
        let release = live.and_then(release_of);
        let in_release = previous.is_some() || (release.is_some() && release == release_of(&request.live));
        let stays = live.or(previous.as_ref()).is_some_and(is_kept);
        // A kustomize function does not see final names.
        in_release && !stays && !self.upgrade.run.input.may_be_renamed
    }

    /// Who would get a right from the live role that neither version of the release gives them.
    fn rights(&self, request: &ApplyRequest, pinned: &Value) -> Result<Option<String>, ServerError> {
        let (id, live) = (&request.rendered.id, &request.live);
        let (old, new) = (binding::role_id(live), binding::role_id(&request.sent));
        if old == new {
            return Ok(None);
        }
        let pinned = unresolved::with_final_subjects(self.upgrade, pinned);
        let newcomer = binding::subject_beyond(&pinned, live, id.namespace.as_deref());
        let rendered = |role: &ObjectId| self.upgrade.rendered(role).map(|rendered| rendered.manifest.clone());
        if newcomer.is_none() && rendered(&old).is_none() {
            return Ok(None);
        }
        let stored = |role: &ObjectId| -> Result<_, ServerError> {
            let found = self.reader.get(request.rendered.api_version, role)?.present();
            Ok(found.or_else(|| self.upgrade.live.previous(role)))
        };
        let before = stored(&old)?;
        let after = rendered(&old).or_else(|| before.clone());
        let meant = rendered(&new).map_or_else(|| stored(&new), |role| Ok(Some(role)))?;
        let given = Vec::from_iter(meant.iter().chain(before.iter().filter(|_| newcomer.is_none())));
        Ok(match newcomer {
            _ if after.is_some_and(|after| binding::is_covered(&after, &given)) => None,
            Some(subject) => Some(format!("{subject} would get the rights of {old}, which neither version gives it")),
            None => Some(format!("its subjects would get the rights that this upgrade adds to {old}")),
        })
    }

    /// A key that pods need, and that only the rendered ConfigMap or Secret has.
    fn missing_key(&self, request: &ApplyRequest, pinned: &Value) -> Option<String> {
        let asked = self.asked.get_or_init(|| {
            let mut asked = HashMap::<_, Vec<_>>::new();
            for user in self.upgrade.objects {
                for Reference { id, keys, .. } in references::of(&user.id, user.manifest) {
                    asked.entry(id).or_default().extend(keys.into_iter().map(|key| (key, &user.id)));
                }
            }
            asked
        });
        let is_lost = |key: &str| has(request.rendered.manifest, key) && !has(pinned, key) && !has(&request.live, key);
        let (key, user) = asked.get(&request.rendered.id)?.iter().find(|(key, _)| is_lost(key))?;
        Some(format!("{user} needs the key {key:?}, which the live object lacks"))
    }

    /// A custom resource of the stream that the pinned CRD would not serve.
    fn unserved(&self, rendered: &Value, pinned: &Value) -> Option<String> {
        let changed = |pointer: &str| pinned.pointer(pointer) != rendered.pointer(pointer);
        let (renamed, reversioned) = (changed("/spec/names/kind"), changed("/spec/versions"));
        let mut users = self.upgrade.objects.iter().filter(|other| definition::defines(rendered, &other.id));
        let user = users.find(|user| renamed || (reversioned && !definition::serves(pinned, user.api_version)))?;
        Some(format!("{} needs the CRD as it is rendered", user.id))
    }
}

/// Whether a ConfigMap or a Secret has a key.
fn has(object: &Value, key: &str) -> bool {
    ["data", "stringData", "binaryData"].iter().any(|map| !object[map][key].is_null())
}

/// Why a StatefulSet's pods would not find their data with the live claim templates.
fn volumes(live: &Value, rendered: &Value, pinned: &Value) -> Option<String> {
    if let Some(mount) = stateful_set::mount_without_template(rendered, pinned) {
        return Some(format!("the new pods mount {mount:?}, for which the live claim templates make no claim"));
    }
    references::displaced_volume(live, rendered, pinned)
}
