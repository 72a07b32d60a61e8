//! Turns a run's pins into patches, and compares them with those that are committed.

use serde_json::{Value, json};

use super::patch::{self, Patch};
use super::secrecy::Secrecy;
use super::stamps::Stamps;
use crate::host::gitops::judging::ApplierPlan;
use crate::host::gitops::operations::{self, PatchOperation};
use crate::host::gitops::pins::{PinState, PinStates, refuse_pin};
use crate::manifest::Manifest;
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, Judged, Outcome, Verdict};
use crate::model::path::FieldPath;
use crate::model::redact::Redactor;
use crate::model::status::Concern;
use crate::recreation::job::intent::JobIntent;

/// A warning names this many fields.
const MAX_NAMED: usize = 5;

/// The pins that a HelmRelease or a Kustomization needs.
#[derive(Default)]
pub(crate) struct PatchPlan {
    pub(crate) patches: Vec<Patch>,
    /// Those of a Kustomization's patches that must arrive with its folder, and not with its spec.
    pub(crate) in_folder: Vec<Patch>,
    /// The object that each of `patches` is for.
    pub(crate) pinned: Vec<ObjectId>,
    /// Each object that has a patch or needs one.
    pub(crate) states: PinStates,
    /// In a repository, what becomes of the applier's Job and its hold.
    pub(crate) job: JobPlan,
}

impl PatchPlan {
    /// An object's place in `states`, and its patch.
    pub(crate) fn pin_of(&self, id: &ObjectId) -> Option<(usize, &Patch)> {
        let place = self.states.iter().position(|(known, _)| known == id)?;
        Some((place, &self.patches[self.pinned.iter().position(|known| known == id)?]))
    }

    /// Forgets the object at this place in `states`, and its patch.
    pub(crate) fn drop_pin(&mut self, place: usize) {
        let (id, _) = self.states.remove(place);
        if let Some(at) = self.pinned.iter().position(|known| *known == id) {
            self.pinned.remove(at);
            self.patches.remove(at);
        }
    }
}

/// The Job and the hold that an applier is to have.
#[derive(Default)]
pub(crate) enum JobPlan {
    /// They stay as they are.
    #[default]
    Unchanged,
    /// This hold must be released before the change, so the run is refused.
    HoldFirst(String),
    /// The Job has run, and stays for now.
    LiftHold,
    /// This Job and its hold take the place of any other.
    Write(Box<JobIntent>),
    /// Both go.
    Remove,
}

impl ApplierPlan for PatchPlan {
    fn pins(&self) -> &PinStates {
        &self.states
    }
}

/// What patches are made from.
pub(crate) struct PatchPlanner<'a> {
    pub(crate) stamps: &'a Stamps,
    pub(crate) committed: &'a [Patch],
    /// Whether those come after the user's own patches.
    pub(crate) are_last: bool,
    /// The manifests without them.
    pub(crate) manifests: &'a [Manifest],
    /// The id that each has when it is patched.
    pub(crate) stated: &'a [ObjectId],
    pub(crate) secrecy: &'a Secrecy,
    /// Knows the chart's own Secrets, rendered and live.
    pub(crate) redactor: Redactor<'a>,
    pub(crate) free_text: &'a FreeText,
}

/// Whether a new patch may carry free text from a live object.
pub(crate) enum FreeText {
    Refused,
    /// The operator has asked for it. Each of these objects reads a Secret that cannot be compared with that text.
    Allowed {
        unread: Vec<(ObjectId, String)>,
    },
}

impl PatchPlanner<'_> {
    /// Makes a patch of each pin. An object whose pin no patch can carry is aborted, with the reason.
    pub(crate) fn plan(&self, outcome: &mut Outcome) -> PatchPlan {
        let stated = self.stated;
        let mut objects: Vec<_> = outcome.objects.iter_mut().collect();
        objects.sort_by(|a, b| a.id.cmp(&b.id));
        let mut unclaimed: Vec<_> = self.committed.iter().collect();
        let mut plan = PatchPlan::default();
        let mut in_doubt = Vec::new();
        for object in objects {
            let target = patch::target(&stated[object.index], object.id.namespace.is_some(), stated);
            let is_its = |patch: &mut &Patch| target.as_ref() == Ok(&patch.target);
            let committed: Vec<_> = unclaimed.extract_if(.., is_its).collect();
            match (object.action, object.verdict) {
                (Action::Pin, _) => match target.and_then(|target| self.patch(object, target, &committed)) {
                    Ok((patch, state)) => {
                        plan.patches.push(patch);
                        plan.pinned.push(object.id.clone());
                        plan.states.push((object.id.clone(), state));
                    }
                    Err(why) => refuse_pin(object, why),
                },
                _ if committed.is_empty() => {}
                (_, Verdict::Unchecked) => in_doubt.push(object.id.clone()),
                (Action::None, _) => plan.states.push((object.id.clone(), PinState::Needless)),
                (Action::Abort | Action::Recreate, _) => {}
            }
        }
        plan.states.extend(unclaimed.into_iter().map(|patch| (patch.object(), PinState::Needless)));
        for id in in_doubt {
            let note = format!("{id} could not be checked, so nothing tells whether its pin is still needed.");
            outcome.raise(Concern::Failure, note);
        }
        plan
    }

    fn patch(&self, object: &mut Judged, target: Value, committed: &[&Patch]) -> Result<(Patch, PinState), String> {
        let mut rendered = self.manifests[object.index].value.clone();
        let mut pinned = self.unstamped(object.edited.clone().unwrap_or_default(), &rendered)?;
        // kustomize has put annotations of its own on an object by the time it patches it. Adding the map would wipe
        // Helm's, and any that a later chart brings, such as `helm.sh/resource-policy: keep`.
        let annotations = FieldPath::of(&["metadata", "annotations"]);
        if !annotations.get(&rendered).is_some_and(Value::is_object) {
            annotations.put(&mut rendered, Some(json!({})));
        }
        let whole = pinned.clone();
        let record = patch::record_path().remove(&mut pinned).unwrap_or_default();
        patch::record_path().remove(&mut rendered);

        let mut operations = operations::between(&rendered, &pinned);
        if let Some(why) = self.secrecy.objection(&operations, &whole, &self.redactor) {
            return Err(why);
        }
        let free_text = self.free_text(&object.id, &operations);
        operations.push(PatchOperation::Add { path: patch::record_path(), value: record, rendered: None });
        let patch = Patch { target, text: patch::write(&operations, free_text.is_some()) };
        let state = match committed {
            [] => PinState::Missing,
            [same] if same.is_like(&patch) => {
                return Ok(((*same).clone(), if self.are_last { PinState::Current } else { PinState::Stale }));
            }
            _ => PinState::Stale,
        };
        if let Some(why) = self.secrecy.objection_to_text(&object.id, &patch.text) {
            return Err(why);
        }
        let is_committed = committed.iter().any(|known| known.keeps_like(&patch));
        if let Some(fields) = free_text
            && !is_committed
        {
            self.allow_free_text(&object.id, &fields)?;
            let warning =
                format!("its patch carries the live free text of {fields}, which is committed as it is; read it first");
            object.warnings.push(warning);
        }
        Ok((patch, state))
    }

    fn allow_free_text(&self, id: &ObjectId, fields: &str) -> Result<(), String> {
        let FreeText::Allowed { unread } = self.free_text else {
            return Err(format!(
                "its patch would commit the live free text of {fields}, which may hold a password. \
                 --commit-free-text allows that"
            ));
        };
        match unread.iter().find(|(reader, _)| reader == id) {
            Some((_, why)) => Err(format!("the live free text of {fields} may be a value of {why}")),
            None => Ok(()),
        }
    }

    /// The fields at which the operations spell out free text, if they do.
    fn free_text(&self, id: &ObjectId, operations: &[PatchOperation]) -> Option<String> {
        let field = |operation: &PatchOperation| match operation {
            PatchOperation::Add { path, value, .. } => {
                self.redactor.keep(id, path, Some(value)).is_masked().then(|| path.to_string())
            }
            PatchOperation::Test { .. } | PatchOperation::Remove { .. } | PatchOperation::Move { .. } => None,
        };
        let fields = Vec::from_iter(operations.iter().filter_map(field));
        match fields.len() {
            0 => None,
            1..=MAX_NAMED => Some(fields.join(", ")),
            count => Some(format!("{} and {} more fields", fields[..MAX_NAMED].join(", "), count - MAX_NAMED)),
        }
    }

    /// A judged manifest without what the controller adds after the patches.
    fn unstamped(&self, mut judged: Value, rendered: &Value) -> Result<Value, String> {
        for (path, value) in &self.stamps.0 {
            if path.get(&judged) != Some(value) {
                return Err(format!("Flux sets {path} after every patch; see spec.commonMetadata"));
            }
            path.put(&mut judged, path.get(rendered).cloned());
        }
        let labels = FieldPath::of(&["metadata", "labels"]);
        if labels.get(&judged) == Some(&json!({})) && !labels.get(rendered).is_some_and(Value::is_object) {
            labels.remove(&mut judged);
        }
        Ok(judged)
    }
}
