//! What the upgrade removes. Data goes only by consent; a pin keeps its holder in the release.

use serde_json::Value;

use super::{moves, record};
use crate::applier::Method;
use crate::judge::Upgrade;
use crate::kinds::deletion::{Batch, Deleter, Deletion, Hazard, Severity};
use crate::kinds::{Family, Kind, pod, stateful_set};
use crate::live::{Origin, withheld};
use crate::model::lookup::{Reader, ServerError};
use crate::model::object::{ObjectId, is_terminating, set_namespace, text};
use crate::model::outcome::{Action, Judged, Remedy, Removed};
use crate::model::path::FieldPath;
use crate::model::{gitops, helm};
use crate::policy::options::Host;
use crate::policy::{OnChange, Settings, consent_flag};
use crate::schema::Shape;

const KEEP: &str = "keep it in the release";

/// An object that the applier would delete.
pub(crate) struct Removal {
    removed: Removed,
    /// The live object; its last manifest if that is not known.
    object: Value,
    /// Whether the policy is to keep it.
    pins: bool,
    /// Whether something could not be checked that stops nothing.
    pub(crate) unchecked: bool,
}

/// Assesses each object that the manifests drop. One whose loss would stop the run gets the manifest that keeps it.
pub(crate) fn assess(
    upgrade: &Upgrade,
    dropped: &[(ObjectId, Value)],
    reader: &dyn Reader,
) -> Result<Vec<Removal>, ServerError> {
    let mut going =
        Vec::from_iter(dropped.iter().filter_map(|(id, last)| Some((id, last, deleted(upgrade, id, last)?))));
    going.sort_by_key(|(id, ..)| Kind::for_id(id).family);
    let deletions = Vec::from_iter(going.iter().map(|(.., (object, _))| Deletion { object, successor: &Value::Null }));
    let assessed = Batch::new(&deletions, Deleter::Applier, &[], reader).assess()?;
    let mut all = Vec::new();
    for ((id, last, (object, unknown)), assessment) in going.into_iter().zip(assessed) {
        let unknown =
            unknown.map(|why| Hazard { severity: Severity::Unknown, text: format!("It is not known: {why}.") });
        let hazards = Vec::from_iter(unknown.into_iter().chain(assessment.hazards));
        all.push(Removal::new(upgrade, id, last, object, &hazards, reader)?);
    }
    keep_what_is_named(upgrade, dropped, &mut all);
    Ok(all)
}

/// The object, and why it is not known if so. None if there is nothing for the applier to delete.
fn deleted(upgrade: &Upgrade, id: &ObjectId, last: &Value) -> Option<(Value, Option<String>)> {
    let (mut object, unknown) = match upgrade.live_object(id) {
        Ok(object) => (object, None),
        Err(why) => (last.clone(), Some(why)),
    };
    if object.is_null() || is_terminating(&object) || (unknown.is_none() && is_spared(upgrade, id, &object)) {
        return None;
    }
    if unknown.is_some() || upgrade.live.origin == Origin::Render {
        set_namespace(&mut object, id.namespace.as_deref());
        (Kind::for_id(id).assume_live)(&mut object);
    }
    Some((object, unknown))
}

/// Whether the applier leaves a live object behind.
fn is_spared(upgrade: &Upgrade, id: &ObjectId, object: &Value) -> bool {
    let settings = upgrade.settings;
    let controllers =
        Method::of(id, Some(&mut object.clone()), Shape::Unknown, upgrade.live, settings).controllers(settings);
    let is_told = settings.release.is_none() && controllers.iter().any(|controller| controller.keeps(object));
    match &settings.applied_by {
        // kustomize-controller prunes only what has its labels, and knows nothing of Helm's annotation.
        Some(owner) => is_told || gitops::kustomization_of(object).as_ref() != Some(owner),
        None => is_told || helm::is_kept(object),
    }
}

impl Removal {
    fn new(
        upgrade: &Upgrade,
        id: &ObjectId,
        last: &Value,
        object: Value,
        hazards: &[Hazard],
        reader: &dyn Reader,
    ) -> Result<Self, ServerError> {
        let (kind, settings, online) = (Kind::for_id(id), upgrade.settings, upgrade.live.origin == Origin::Cluster);
        // An ordinary object hardly ever owns data, so not knowing stops only those that operators give claims to.
        let is_data = |hazard: &&Hazard| match hazard.severity {
            Severity::Loss => true,
            Severity::Unknown => {
                kind.data.is_some() || (online && kind.family == Family::Custom && id.namespace.is_some())
            }
            Severity::Risk => kind.data.is_some(),
            Severity::Note | Severity::Obstacle => false,
        };
        let worst = hazards
            .iter()
            .filter(is_data)
            .min_by_key(|hazard| (hazard.severity == Severity::Unknown, hazard.severity != Severity::Loss));
        let holds = match (worst, kind.data) {
            (Some(Hazard { severity: Severity::Unknown, text }), Some(describe)) => {
                Some(format!("It may hold data: {}. {text}", describe(&object, reader)?))
            }
            (worst, _) => worst.map(|hazard| hazard.text.clone()),
        };
        let is_told =
            |hazard: &&Hazard| hazard.severity == Severity::Risk || (online && hazard.severity == Severity::Unknown);
        let told = Vec::from_iter(hazards.iter().filter(|_| holds.is_none()).filter(is_told));
        let mut removal = Self {
            removed: Removed {
                api_version: text(last, "/apiVersion").to_owned(),
                id: id.clone(),
                holds,
                action: Action::None,
                remedies: Vec::new(),
                warnings: told.iter().map(|hazard| hazard.text.clone()).collect(),
                kept: None,
                moves: false,
            },
            unchecked: told.iter().any(|hazard| hazard.severity == Severity::Unknown),
            pins: false,
            object,
        };
        if removal.removed.holds.is_none() {
            return Ok(removal);
        }
        let is_claim = kind.family == Family::Claim;
        // Consent that was given for a move must not pass for consent to lose the data.
        let is_to_move = is_claim
            && settings.moves_data(id, &removal.object)
            && settings.has_consent(id, &removal.object, &[FieldPath::default()]);
        removal.removed.moves = is_to_move && (settings.plans || settings.host == Host::Flux);
        if removal.removed.moves || (!is_to_move && settings.consents_to_loss(id)) {
            return Ok(removal);
        }
        if is_to_move {
            let means = "only `helm holdfast upgrade` and `holdfast recreate` do that; a filter cannot";
            removal.removed.remedies =
                vec![Remedy::new("move its data", means), Remedy::new("delete it", "leave out --move-data")];
            removal.removed.action = Action::Abort;
            return Ok(removal);
        }
        let applier = Method::of(id, Some(&mut removal.object.clone()), Shape::Unknown, upgrade.live, settings).applier;
        let is_by_helm = applier.is_helm() || (settings.applier.is_none() && settings.release.is_some());
        if is_by_helm || settings.applied_by.is_some() {
            removal.pins = settings.on_change_for(id, last, &removal.object, &FieldPath::default()) == OnChange::Pin;
            removal.removed.action = Action::Abort;
            removal.keep(upgrade, last);
            if is_claim
                && !removal.pins
                && let Some((_, successor)) = moves::Stream::of(upgrade).successor_of(id)
            {
                removal.removed.remedies.extend(moves::remedy(upgrade, &removal.object, successor, "", reader)?);
            }
        } else {
            removal.removed.warnings.push("an applier that prunes deletes it, with that data".to_owned());
        }
        Ok(removal)
    }

    fn keep(&mut self, upgrade: &Upgrade, last: &Value) {
        let obstacle = if upgrade.settings.host == Host::Flux {
            Some("no patch can add an object to a release")
        } else if upgrade.settings.host.commits_output() && self.removed.id.is_secret() {
            Some("it would write a Secret into a file that is committed")
        } else {
            withheld::is_in(last).then_some("its manifest is withheld from the snapshot; pin against the cluster")
        };
        match obstacle {
            Some(why) => self.removed.remedies.push(keep_remedy(Err(why.to_owned()))),
            None => {
                let mut manifest = last.clone();
                record::add(
                    &mut manifest,
                    &upgrade.redactor,
                    &self.removed.id,
                    &FieldPath::of(&["metadata", "name"]),
                    None,
                );
                self.removed.kept = Some(manifest);
            }
        }
    }

    /// The manifest that would keep it in the release, which must be judged like any other.
    pub(crate) fn manifest(&self) -> Option<(&ObjectId, &Value)> {
        Some((&self.removed.id, self.removed.kept.as_ref()?))
    }
}

/// Whether a manifest is one that only a pin keeps in the release.
pub(super) fn is_kept_by_pin(manifest: &Value) -> bool {
    record::read(manifest).iter().any(|(path, _)| *path == FieldPath::of(&["metadata", "name"]))
}

fn keep_remedy(flags: Result<String, String>) -> Remedy {
    Remedy { goal: KEEP.to_owned(), ..Remedy::by(Action::Pin, flags) }
}

/// A workload that stays needs what it names.
fn keep_what_is_named(upgrade: &Upgrade, dropped: &[(ObjectId, Value)], all: &mut [Removal]) {
    let is_kept_workload = |own: &&Removal| own.removed.kept.is_some() && Family::of(&own.object).runs_pods();
    let workloads = Vec::from_iter(all.iter().filter(is_kept_workload).map(|own| (own.object.clone(), own.pins)));
    for other in all.iter_mut().filter(|other| other.removed.holds.is_none()) {
        let names = |(workload, pins): &&(Value, bool)| {
            *pins && (pod::uses(workload, &other.object) || stateful_set::service_id(workload) == other.removed.id)
        };
        let last = dropped.iter().find(|(id, _)| !workloads.is_empty() && *id == other.removed.id);
        if let (Some((workload, _)), Some((_, last))) = (workloads.iter().find(names), last) {
            other.removed.warnings.push(format!("{} stays too, and names it", ObjectId::of(workload)));
            (other.pins, other.removed.action) = (true, Action::Abort);
            other.keep(upgrade, last);
        }
    }
}

/// Decides each removal that would stop the run. `judged` is what became of the manifests that would keep them.
pub(crate) fn conclude(settings: &Settings, all: &[Removal], judged: Vec<Judged>) -> Vec<Removed> {
    let mut judged = judged.into_iter();
    let conclude = |removal: &Removal| {
        let (mut removed, pins) = (removal.removed.clone(), removal.pins);
        if let Some((manifest, judged)) = removed.kept.take().and_then(|manifest| Some((manifest, judged.next()?))) {
            let can_be_pinned = judged.remedies.iter().any(|remedy| remedy.action == Some(Action::Pin));
            let passes = matches!(judged.action, Action::None | Action::Pin);
            if pins && passes {
                removed.warnings.extend(removed.holds.is_some().then(|| {
                    "nothing is copied from it, and it stays until an upgrade has consent to remove it".to_owned()
                }));
                return Removed { action: Action::Pin, kept: judged.edited.or(Some(manifest)), ..removed };
            }
            let why = || {
                judged.findings.first().map(|finding| format!("its last manifest is refused now. {}", finding.reason))
            };
            let works = passes || (can_be_pinned && !pins);
            removed.remedies.push(match judged.remedies.first().filter(|_| !works && judged.findings.is_empty()) {
                Some(refused) => Remedy { goal: KEEP.to_owned(), ..refused.clone() },
                None => keep_remedy(why().filter(|_| !works).map_or(Ok("--on-change pin".into()), Err)),
            });
        }
        if removed.action == Action::Abort {
            let keep = match settings.applied_by {
                Some(_) => format!("{}/prune=disabled", gitops::KUSTOMIZE_GROUP),
                None => format!("{}=keep", helm::RESOURCE_POLICY),
            };
            let keep = format!("kubectl annotate --overwrite {} {keep}", removed.id.kubectl_arguments());
            removed
                .remedies
                .extend([Remedy::new("leave it behind", keep), Remedy::new("delete it", consent_flag(&removed.id))]);
        }
        log::debug!("{}: the upgrade removes it, and the action is {}", removed.id, removed.action);
        removed
    };
    all.iter().map(conclude).collect()
}
