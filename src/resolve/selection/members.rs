//! The pods and Services of the release, with the labels that they have, were to have, and will have.

use serde_json::Value;

use super::namespaces::NamespaceReach;
use super::{Edit, State};
use crate::judge::Upgrade;
use crate::kinds::index::LabelIndex;
use crate::kinds::selectors::{self, Field, Selected};
use crate::kinds::workload::{has_ended, pod_labels};
use crate::kinds::{Family, Kind};
use crate::live::withheld;
use crate::model::labels::{Labels, Selector, labels};
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;

/// A Service, or the pods of one workload.
pub(super) struct Member<'a> {
    /// Its position among the states.
    pub(super) at: usize,
    pub(super) id: &'a ObjectId,
    pub(super) target: Selected,
    /// The labels that the chart gives it.
    pub(super) wanted: Labels,
    /// The labels that it will get.
    pub(super) next: Labels,
    /// The labels of the pods that run on until their successors are ready.
    pub(super) running: Option<Labels>,
    /// Whether its labels or its own selector are pinned.
    pub(super) pinned: bool,
    /// The labels that its own selector names, and that therefore last.
    pub(super) lasting: Vec<String>,
}

impl Member<'_> {
    /// The labels of its running pods that its successors would lose, and need in order to meet a selector.
    pub(super) fn labels_to_keep(&self, selector: &Selector) -> Labels {
        let rolls = self.pinned && !Kind::for_id(self.id).family.runs_once();
        let lost = selector
            .0
            .iter()
            .filter(|requirement| rolls && !requirement.negated && !self.next.contains_key(requirement.label()));
        let mut kept = Labels::from_iter(lost.filter_map(|requirement| {
            Some((requirement.label().to_owned(), self.running.as_ref()?.get(requirement.label())?.clone()))
        }));
        kept.retain(|_, value| !withheld::is_in(value));
        kept
    }
}

pub(super) struct Members<'a> {
    pub(super) all: Vec<Member<'a>>,
    pub(super) index: LabelIndex,
    /// The same without the running pods, so that it is alike before the upgrade and after it.
    pub(super) templates: LabelIndex,
}

type LabelsOf = fn(&Value) -> Labels;

/// How the labels that selectors see are read from an object of this kind.
pub(super) fn labelled(id: &ObjectId) -> Option<(Selected, LabelsOf)> {
    match Kind::for_id(id) {
        kind if kind.pod_template.is_some() => Some((Selected::Pods, pod_labels)),
        kind if kind.family == Family::Service => Some((Selected::Services, labels)),
        _ => None,
    }
}

fn has_pinned_labels(state: State) -> bool {
    let (rendered, manifest) = (state.rendered.manifest, state.manifest());
    labelled(&state.rendered.id).is_some_and(|(target, read)| {
        read(rendered) != read(manifest)
            || (target == Selected::Pods && rendered["spec"]["selector"] != manifest["spec"]["selector"])
    })
}

/// Whether an object's pin changes a label or a selector.
pub(super) fn bears_on_selection(state: State) -> bool {
    let differs = |field: &Field| field.path.get(state.manifest()) != field.path.get(state.rendered.manifest);
    has_pinned_labels(state) || selectors::fields(&state.rendered.id, state.rendered.manifest).iter().any(differs)
}

impl<'a> Members<'a> {
    pub(super) fn new(upgrade: &Upgrade, states: &[State<'a>]) -> Self {
        let mut members = Self { all: Vec::new(), index: LabelIndex::default(), templates: LabelIndex::default() };
        for (at, state) in states.iter().enumerate() {
            let id = &state.rendered.id;
            let Some((target, read)) = labelled(id) else { continue };
            let live = (state.stays && target == Selected::Pods).then(|| upgrade.live_object(id).ok());
            let live = live.flatten().unwrap_or_default();
            if has_ended(&live) {
                continue;
            }
            let own_selector = Selector::read(&state.manifest()["spec"]["selector"]);
            let member = Member {
                at,
                id,
                target,
                wanted: read(state.rendered.manifest),
                next: read(state.manifest()),
                running: live.is_object().then(|| read(&live)),
                pinned: state.pinned.is_some() && has_pinned_labels(*state),
                lasting: own_selector.0.into_iter().map(|requirement| requirement.key).collect(),
            };
            members.index.push([&member.wanted, &member.next].into_iter().chain(&member.running));
            members.templates.push([&member.wanted, &member.next]);
            members.all.push(member);
        }
        members
    }

    /// The members within a field's reach that a selector may pick, by any of their labels.
    pub(super) fn near(&self, field: &Field, reach: &NamespaceReach, selector: &Selector) -> Vec<(usize, &Member<'a>)> {
        let mut found = Vec::from_iter(self.index.find(selector).into_iter().map(|at| (at, &self.all[at])));
        found.retain(|(_, member)| {
            member.target == field.style.target && field.scope.reaches(member.id) && !reach.excludes(member.id)
        });
        found
    }

    /// Gives a member's successors more labels of its running pods, and returns the edits of its template.
    pub(super) fn keep_labels(
        &mut self,
        member: usize,
        mut labels: Labels,
        selecting: &ObjectId,
    ) -> Vec<(usize, Edit)> {
        let Member { at, id, next, .. } = &mut self.all[member];
        labels.retain(|key, _| !next.contains_key(key));
        next.extend(labels.clone());
        let template = Kind::for_id(id).pod_template.unwrap_or_default().split('/').skip(1);
        let place = FieldPath::of(&Vec::from_iter(template.chain(["metadata", "labels"])));
        let reason = format!("Its pods keep this label, by which {selecting} goes on selecting them.");
        let edit = |(key, value): (String, Value)| Edit {
            path: place.key(&key),
            value,
            reason: reason.clone(),
            pins: vec![*at],
        };
        labels.into_iter().map(|label| (*at, edit(label))).collect()
    }
}
