//! From an outcome to the changes and the policy of an intent.

use serde_json::{Value, json};

use super::intent::{ChangeAction, IntendedChange, IntendedField};
use super::renames;
use super::successors::last_applied;
use crate::kinds::{Family, stateful_set};
use crate::live::Live;
use crate::manifest::Manifest;
use crate::model::object::{ObjectId, text};
use crate::model::outcome::{Action, ConflictKind, Judged, Outcome};
use crate::model::path::{FieldPath, PathStep};
use crate::model::redact::Redactor;
use crate::policy::flag_value;
use crate::run::Request;
use crate::schema;

const SELECTOR: [&str; 2] = ["spec", "selector"];
const POD_LABELS: [&str; 4] = ["spec", "template", "metadata", "labels"];
/// The kinds that select pods, each with what it selects them by.
const SELECTING: [(&str, &[&str]); 3] =
    [("Service", &SELECTOR), ("PodDisruptionBudget", &SELECTOR), ("NetworkPolicy", &["spec"])];

/// A run that has been judged, and whose marks and moves a Job is to carry out.
#[derive(Clone, Copy)]
pub(crate) struct MarkedRun<'a> {
    pub(crate) outcome: &'a Outcome,
    pub(crate) manifests: &'a [Manifest],
    pub(crate) live: &'a Live,
    pub(crate) run: &'a Request,
}

impl<'a> MarkedRun<'a> {
    /// An object as it will be applied.
    pub(crate) fn manifest(&self, judged: &'a Judged) -> &'a Value {
        let rendered = self.manifests.get(judged.index).map(|manifest| &manifest.value);
        judged.edited.as_ref().or(rendered).unwrap_or(&Value::Null)
    }

    /// The changes that do what the outcome marks, or why no Job can. `more` are those for other releases' claims.
    pub(crate) fn changes(&self, more: &[IntendedChange]) -> Result<Vec<IntendedChange>, String> {
        let mut changes = Vec::new();
        for object in self.outcome.with_action(Action::Recreate) {
            changes.push(self.replacement_of(object)?);
        }
        let relabels = |change: &IntendedChange| change.fields.iter().any(|field| field.path == POD_LABELS);
        if changes.iter().any(relabels) {
            let others = self.outcome.objects.iter().filter(|object| object.action != Action::Recreate);
            changes.extend(others.filter_map(|object| self.follower(object)));
        }
        changes.extend(renames::changes_of(self)?);
        changes.extend_from_slice(more);
        for claim in self.outcome.removed.iter().filter(|removed| removed.moves) {
            if changes.iter().any(|change| change.target_for(&claim.id).is_some()) {
                continue;
            }
            if self.outcome.objects.iter().any(|object| object.id == claim.id) {
                return Err(format!("{} keeps its name, and its whole release is uninstalled", claim.id));
            }
            return Err(format!("no claim is known to take the place of {}; --renamed names one", claim.id));
        }
        let mut namespaces = changes.iter().filter_map(|change| change.object.namespace.as_deref());
        let first = namespaces.next();
        if changes.iter().any(|change| change.object.id().is_secret()) && namespaces.any(|other| Some(other) != first) {
            return Err("its backup would hold a Secret, and it works in more than one namespace".to_owned());
        }
        Ok(changes)
    }

    fn follower(&self, object: &'a Judged) -> Option<IntendedChange> {
        let id = &object.id;
        let (_, keys) = SELECTING.iter().find(|(kind, _)| *kind == id.kind && is_built_in(id) && !object.skipped)?;
        let field = IntendedField::new(&FieldPath::of(keys), &last_applied(id, self.live)?, self.manifest(object));
        Some(IntendedChange {
            fields: vec![field],
            ..IntendedChange::new(ChangeAction::Follow, &object.api_version, id)
        })
    }

    fn replacement_of(&self, object: &'a Judged) -> Result<IntendedChange, String> {
        let (id, manifest) = (&object.id, self.manifest(object));
        let family = Family::of(manifest);
        if matches!(family, Family::Namespace | Family::Definition) {
            return Err(format!("the backup of {id} would hold all that goes with it, and a Job has no private disk"));
        }
        if object.conflict != ConflictKind::Update {
            return Err(format!("{id} takes the place of an object of another name, which has to go first"));
        }
        let change = |action: ChangeAction| IntendedChange::new(action, &object.api_version, id);
        if matches!(family, Family::Job | Family::Pod) {
            return Ok(change(ChangeAction::Delete));
        }
        let last = last_applied(id, self.live).ok_or_else(|| format!("nothing tells what was last applied to {id}"))?;
        let mut paths = Vec::new();
        for path in object.findings.iter().map(|finding| whole_field(&finding.path, family)) {
            let follows = (path == FieldPath::of(&SELECTOR) && family.runs_pods()).then(|| FieldPath::of(&POD_LABELS));
            for path in [path].into_iter().chain(follows) {
                if !paths.contains(&path) {
                    paths.push(path);
                }
            }
        }
        let is_pod_template = |path: &FieldPath| family.runs_pods() && *path == FieldPath::of(&["spec", "template"]);
        if family == Family::Config {
            paths.retain(|path| *path == FieldPath::of(&["type"]));
        } else if paths.iter().any(|path| path.steps().is_empty() || is_pod_template(path)) {
            return Err(format!("{id} would need more than its fixed fields"));
        }
        let mut change = change(if family == Family::Config { ChangeAction::Unlock } else { ChangeAction::Replace });
        change.fields = paths.iter().map(|path| IntendedField::new(path, &last, manifest)).collect();
        if !is_built_in(id) {
            change.resource = Some(self.plural(id));
        }
        if family == Family::StatefulSet && self.run.policy.moves_data(id, manifest) {
            let claims = stateful_set::assumed_claims(&last, 0);
            let found = stateful_set::successions(&last, manifest, &claims, |new| self.run.policy.earlier_name(new));
            change.templates = found.into_iter().map(|found| found.templates).filter(|(old, new)| old != new).collect();
        }
        Ok(change)
    }

    fn plural(&self, id: &ObjectId) -> String {
        let is_its = |own: &&Value| own["spec"]["group"] == *id.group && own["spec"]["names"]["kind"] == *id.kind;
        let mut brought =
            self.manifests.iter().map(|manifest| &manifest.value).chain(self.run.applier.applied_first.iter());
        let definition = self.live.definition(&id.group, &id.kind).or_else(|| brought.find(is_its).cloned());
        definition.map_or_else(|| schema::usual_plural(&id.kind), |own| text(&own, "/spec/names/plural").to_owned())
    }

    /// The part of the run's policy that a Job with these changes follows.
    pub(crate) fn policy(&self, changes: &[IntendedChange], image: &str) -> Value {
        let own = &self.run.policy;
        let (mut consented, mut moves_data) = (Vec::new(), false);
        for object in self.outcome.with_action(Action::Recreate) {
            let (id, manifest) = (&object.id, self.manifest(object));
            let is_named = self.run.has_consent_flag(id);
            if crate::kinds::holds_data(id) || is_named || self.run.has_consent(id, manifest, &[FieldPath::default()]) {
                consented.push(flag_value(id));
            }
            moves_data |= own.moves_data(id, manifest);
        }
        for owner in renames::owners(changes).iter().map(flag_value) {
            moves_data = true;
            if !consented.contains(&owner) {
                consented.push(owner);
            }
        }
        let renamed = Vec::from_iter(own.renamed.iter().map(ToString::to_string));
        let mut policy = json!({"onChange": "recreate"});
        let keys = json!({
            "consent": (!consented.is_empty()).then_some(consented),
            "moveData": moves_data.then_some(true),
            "renamed": (moves_data && !renamed.is_empty()).then_some(renamed),
            "copyImage": moves_data.then(|| own.copy_image.as_deref().unwrap_or(image)),
            "allAtOnce": own.all_at_once.then_some(true),
            "maxDowntime": own.max_downtime,
            "oldVolume": own.old_volume,
            "clearFinalizers": own.clear_finalizers.then_some(true),
        });
        json_patch::merge(&mut policy, &keys);
        policy
    }
}

fn is_built_in(id: &ObjectId) -> bool {
    schema::resource(&id.group, &id.kind).is_some()
}

/// The field of the spec that a path lies in. A claim's size and class can change only together.
fn whole_field(path: &FieldPath, family: Family) -> FieldPath {
    let pod_labels = FieldPath::of(&POD_LABELS);
    if path.is_within(&pod_labels) {
        return pod_labels;
    }
    let is_in_spec = path.is_within(&FieldPath::of(&["spec"]));
    let depth = if is_in_spec && family != Family::Claim { 2 } else { 1 };
    path.steps().iter().take_while(|step| matches!(step, PathStep::Key(_))).take(depth).cloned().collect()
}

/// The first field at which the changes spell out free text, which may be a password.
pub(crate) fn free_text(changes: &[IntendedChange]) -> Option<String> {
    let redactor = Redactor::new(false, Vec::new);
    for change in changes {
        let id = change.object.id();
        for field in &change.fields {
            let path = field.field_path();
            if [&field.from, &field.to].into_iter().any(|value| redactor.keep(&id, &path, Some(value)).is_masked()) {
                return Some(format!("{path} of {id}"));
            }
        }
    }
    None
}
