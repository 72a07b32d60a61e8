//! One selector of the release under the pins: whether it still fits, and else the least change that does.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use super::members::{Member, Members};
use super::namespaces::NamespaceReach;
use super::outside::{Outside, Strangers};
use super::{Edit, State, fit};
use crate::kinds::Kind;
use crate::kinds::index::LabelIndex;
use crate::kinds::selectors::{self, Field, Form, Selected};
use crate::kinds::workload::has_ended;
use crate::live::withheld;
use crate::model::labels::{Labels, Requirement, Selector};
use crate::model::lookup::ServerError;
use crate::model::object::ObjectId;
use crate::resolve::record;

pub(super) enum Solution {
    Fits,
    Write(Edit),
    /// The live selector fits once these members keep these labels.
    KeepLabels(Vec<(usize, Labels)>),
    /// The objects whose pins cannot stand, and why.
    None(Vec<usize>, String),
}

/// Why a selector will not do.
enum Flaw<'a> {
    /// It picks the wrong members of the release.
    Members,
    Takes(&'a ObjectId),
    Drops(&'a ObjectId),
    /// It stops picking, in other namespaces, labels that both the live and the rendered one pick.
    Narrows,
    /// It may pick other strangers than the live and the rendered one, and they cannot be listed.
    Unlisted(&'a str),
}

pub(super) struct Site<'a> {
    members: &'a Members<'a>,
    at: usize,
    id: &'a ObjectId,
    /// The selector as it is rendered.
    field: &'a Field,
    reach: &'a NamespaceReach,
    /// Its requirements on labels that no template has. A controller may add those at run time, as to a leader.
    at_run_time: Selector,
    /// The selector, if the object's own pin holds it.
    held: Option<Selector>,
    /// The live selector, and how it is spelt.
    live: Option<(Selector, Value)>,
    /// Whether the live selector follows a pin already.
    follows: bool,
    /// The members that the chart means it for.
    meant: BTreeMap<usize, &'a Member<'a>>,
    /// The pinned members that it picks, or is meant to.
    pinned: Vec<&'a Member<'a>>,
}

impl<'a> Site<'a> {
    /// None if no pin bears on the field. `siblings` are all the fields of the object.
    pub(super) fn new<'b>(
        members: &'a Members<'a>,
        (at, state): (usize, State<'a>),
        (field, reach): (&'a Field, &'a NamespaceReach),
        siblings: &[Field],
        live: impl FnOnce() -> &'b Value,
    ) -> Option<Self> {
        let (id, rendered) = (&state.rendered.id, &field.selector);
        let held = Some(field.style.read(field.path.get(state.manifest())?)).filter(|selector| selector != rendered);
        // A Job or a Pod that keeps its own scheduling has been placed by it.
        if rendered.0.is_empty() || (held.is_some() && Kind::for_id(id).family.runs_once()) {
            return None;
        }
        let mut site = Self {
            members,
            at,
            id,
            field,
            reach,
            at_run_time: at_run_time(rendered, &members.templates),
            held,
            live: None,
            follows: false,
            meant: BTreeMap::new(),
            pinned: Vec::new(),
        };
        for (position, member) in members.near(field, reach, &site.templated(rendered)) {
            let is_meant = site.is_meant(member);
            site.meant.extend(is_meant.then_some((position, member)));
            if member.pinned && (is_meant || site.picks(rendered, &member.next)) {
                site.pinned.push(member);
            }
        }
        if site.pinned.is_empty() && site.held.is_none() {
            return None;
        }
        let live = live();
        site.follows = record::read(live).iter().any(|(path, _)| *path == field.path);
        site.live = site.counterpart(live, siblings);
        (site.follows || !(state.stays && has_ended(live))).then_some(site)
    }

    /// The live selector that this one succeeds. In a list it may have had another place.
    fn counterpart(&self, live: &Value, siblings: &[Field]) -> Option<(Selector, Value)> {
        let is_like = |other: &Field| other.pattern == self.field.pattern && other.scope == self.field.scope;
        let mut all = selectors::fields(self.id, live);
        all.retain(is_like);
        let in_place = |other: &&Field| other.path == self.field.path;
        let mut gone =
            all.iter().filter(|earlier| !siblings.iter().any(|new| is_like(new) && new.selector == earlier.selector));
        let picks_running = |earlier: &&Field| {
            self.pinned.iter().flat_map(|member| &member.running).any(|pod| earlier.selector.selects(pod))
        };
        let found = (all.iter().find(in_place).filter(|_| self.follows))
            .or_else(|| all.iter().find(|earlier| earlier.selector == self.field.selector))
            .or_else(|| gone.clone().filter(picks_running).max_by_key(in_place))
            .or_else(|| gone.find(in_place))?;
        Some((found.selector.clone(), found.path.get(live)?.clone()))
    }

    fn live(&self) -> Option<&Selector> {
        self.live.as_ref().map(|(selector, _)| selector)
    }

    fn templated(&self, selector: &Selector) -> Selector {
        Selector(selector.0.iter().filter(|requirement| !self.at_run_time.0.contains(requirement)).cloned().collect())
    }

    /// Whether a selector picks a pod, or would once the pod has its run-time labels.
    fn picks(&self, selector: &Selector, labels: &Labels) -> bool {
        let may_come = |requirement: &Requirement| {
            self.at_run_time.0.contains(requirement) && !labels.contains_key(requirement.label())
        };
        selector.0.iter().all(|requirement| requirement.is_met(labels) || may_come(requirement))
    }

    /// A label that only a pin gives the member is one that the chart took away, and none that comes at run time.
    fn is_meant(&self, member: &Member) -> bool {
        let by_pin =
            |requirement: &Requirement| requirement.is_met(&member.next) && !requirement.is_met(&member.wanted);
        self.picks(&self.field.selector, &member.wanted) && !self.at_run_time.0.iter().any(by_pin)
    }

    fn either_picks(&self, labels: &Labels) -> bool {
        self.picks(&self.field.selector, labels) || self.live().is_some_and(|live| live.selects(labels))
    }

    /// The running pods of a member that is meant, if dropping them would be a gap that the chart does not make.
    fn still_served<'m>(&self, member: &'m Member) -> Option<&'m Labels> {
        let running = member.running.as_ref()?;
        if self.field.schedules {
            return None;
        }
        let live = self.live()?;
        let at_run_time = at_run_time(live, &self.members.index);
        let is_served =
            live.0.iter().all(|requirement| requirement.is_met(running) || at_run_time.0.contains(requirement));
        (is_served && (member.pinned || self.picks(&self.field.selector, running))).then_some(running)
    }

    /// The labels of the release that it must pick.
    fn needed(&self) -> impl Iterator<Item = &'a Labels> {
        self.meant.values().flat_map(|member| [&member.next].into_iter().chain(self.still_served(member)))
    }

    /// The labels of the release that a selector picks and must not.
    fn barred(&self, selector: &Selector) -> Vec<(&'a Member<'a>, &'a Labels)> {
        let others = self
            .members
            .near(self.field, self.reach, &self.templated(selector))
            .into_iter()
            .filter(|(at, _)| !self.meant.contains_key(at));
        let versions = others.flat_map(|(_, member)| {
            let running = member.running.iter().filter(|labels| !self.either_picks(labels));
            running.chain([&member.next]).map(move |labels| (member, labels))
        });
        versions.filter(|(_, labels)| self.picks(selector, labels)).collect()
    }

    fn fits_members(&self, selector: &Selector) -> bool {
        self.needed().all(|labels| self.picks(selector, labels)) && self.barred(selector).is_empty()
    }

    /// The strangers that a selector picks.
    fn picked<'s>(&self, selector: &Selector, strangers: &'s [Rc<Strangers>]) -> Vec<&'s (ObjectId, Labels)> {
        let templated = self.templated(selector);
        let near = strangers.iter().flat_map(|part| part.near(&templated));
        near.filter(|(_, labels)| self.picks(selector, labels)).collect()
    }

    /// What is wrong with a selector outside the release.
    fn flaw<'s>(&self, selector: &Selector, strangers: &'s [Rc<Strangers>]) -> Option<Flaw<'s>> {
        let rendered = &self.field.selector;
        if let Some((id, _)) = self.picked(selector, strangers).iter().find(|(_, labels)| !self.either_picks(labels)) {
            return Some(Flaw::Takes(id));
        }
        if let Some((id, _)) = self.picked(rendered, strangers).iter().find(|(_, labels)| !self.picks(selector, labels))
        {
            return Some(Flaw::Drops(id));
        }
        let keeps_common = self.live().is_none_or(|live| live.and(rendered).is_within(&[selector]));
        // Pods elsewhere come and go, so that none runs just now proves nothing.
        if !keeps_common && self.reaches_further() {
            return Some(Flaw::Narrows);
        }
        let why = strangers.iter().find_map(|part| part.unknown.as_deref())?;
        let lies_between =
            keeps_common && selector.is_within(&Vec::from_iter(self.live().into_iter().chain([rendered])));
        (!lies_between).then_some(Flaw::Unlisted(why))
    }

    /// Whether it may reach a namespace in which it has no pinned member.
    fn reaches_further(&self) -> bool {
        let has_pinned = |name: &String| self.pinned.iter().any(|member| member.id.namespace.as_ref() == Some(name));
        self.field.scope.bounds().is_none_or(|names| !names.iter().all(has_pinned))
    }

    pub(super) fn solve(&self, outside: &Outside) -> Result<Solution, ServerError> {
        let solution = self.solve_as_if_reached(outside)?;
        // A selector that fits is right whether it reaches the pinned members or not.
        if matches!(solution, Solution::Fits) {
            return Ok(solution);
        }
        for member in &self.pinned {
            if let Some(why) = self.reach.doubt(member.id) {
                let place = format!("{} of {}", self.field.path, self.id);
                let why =
                    format!("whether {place} is about this namespace, and must follow the pin, is not known: {why}");
                return Ok(Solution::None(self.culprits(), why));
            }
        }
        Ok(solution)
    }

    fn solve_as_if_reached(&self, outside: &Outside) -> Result<Solution, ServerError> {
        let rendered = &self.field.selector;
        if let Some(held) = &self.held {
            let fits = self.fits_members(held);
            return Ok(if fits { Solution::Fits } else { Solution::None(vec![self.at], self.why(Flaw::Members)) });
        }
        let fits = self.fits_members(rendered);
        if fits && !self.follows {
            return Ok(Solution::Fits);
        }
        let strangers = outside.within(self.field)?;
        let live = self.live().map(|live| live.and(&self.at_run_time));
        let as_live = live.as_ref().filter(|live| self.flaw(live, &strangers).is_none());
        if let Some(found) = as_live.filter(|live| self.fits_members(live)).and_then(|live| self.write(live)) {
            return Ok(found);
        }
        // A selector that follows a pin stays as it is: older pods may still be running.
        let keeping = as_live.and_then(|live| self.keep_labels(live));
        if let Some(labels) = keeping.as_ref()
            && self.follows
        {
            return Ok(Solution::KeepLabels(labels.clone()));
        } else if fits {
            return Ok(Solution::Fits);
        }

        let mut first_flaw = None;
        for candidate in self.candidates(&strangers) {
            if !self.fits_members(&candidate) {
                continue;
            }
            let Some(solution) = self.write(&candidate) else { continue };
            let Some(flaw) = self.flaw(&candidate, &strangers) else { return Ok(solution) };
            first_flaw = first_flaw.or(Some(flaw));
        }
        let flaw = first_flaw.or_else(|| self.flaw(&self.admitting(rendered, &[], false), &strangers));
        let none = || Solution::None(self.culprits(), self.why(flaw.unwrap_or(Flaw::Members)));
        Ok(keeping.map(Solution::KeepLabels).unwrap_or_else(none))
    }

    /// The labels with which the successors would meet the live selector, if nothing else is wrong with it.
    fn keep_labels(&self, live: &Selector) -> Option<Vec<(usize, Labels)>> {
        let mut all = Vec::new();
        for (at, member) in &self.meant {
            let kept = member.labels_to_keep(live);
            let next = member.next.clone().into_iter().chain(kept.clone()).collect();
            if ![&next].into_iter().chain(self.still_served(member)).all(|labels| self.picks(live, labels)) {
                return None;
            }
            all.extend((!kept.is_empty()).then_some((*at, kept)));
        }
        (!all.is_empty() && self.barred(live).is_empty()).then_some(all)
    }

    /// Selectors made to fit, the nearest to the rendered one first.
    fn candidates(&self, strangers: &[Rc<Strangers>]) -> Vec<Selector> {
        let rendered = &self.field.selector;
        let theirs = Vec::from_iter(self.picked(rendered, strangers).into_iter().map(|(_, labels)| labels));
        let bases = [(rendered, false), (rendered, true)].into_iter().chain(self.live().map(|live| (live, true)));
        let wide = bases.map(|(base, keeps_values)| self.admitting(base, &theirs, keeps_values));
        wide.filter_map(|wide| self.narrowed(wide, &theirs, strangers)).collect()
    }

    /// `base`, eased for what it must pick. Unless it `keeps_values`, a pinned value takes the rendered one's place.
    fn admitting(&self, base: &Selector, theirs: &[&Labels], keeps_values: bool) -> Selector {
        let needed = Vec::from_iter(self.needed().chain(theirs.iter().copied()));
        let keeps = |label: &str, value: &Value| {
            keeps_values || self.pinned.iter().all(|member| member.wanted.get(label) != Some(value))
        };
        let base = self.templated(base);
        let mut eased = fit::admit(&base, &needed, keeps);
        // What lasts of the workloads' own selectors makes up for a requirement that had to go.
        if let Some(first) = self.meant.values().next()
            && eased.0.len() < base.0.len()
        {
            eased = eased.and(&Selector(first.lasting.iter().filter_map(|key| fit::shared(key, &needed)).collect()));
        }
        eased.and(&self.at_run_time)
    }

    /// The selector with a requirement for each pod that it picks and must not; None if one cannot be told apart.
    fn narrowed(&self, mut selector: Selector, theirs: &[&Labels], strangers: &[Rc<Strangers>]) -> Option<Selector> {
        let needed = Vec::from_iter(self.needed().chain(theirs.iter().copied()));
        let barred = self.barred(&selector).into_iter().map(|(member, labels)| (labels, member.lasting.as_slice()));
        let taken = self.picked(&selector, strangers).into_iter().filter(|(_, labels)| !self.either_picks(labels));
        let first = self.meant.values().next();
        for (labels, lasting) in barred.chain(taken.map(|(_, labels)| (labels, [].as_slice()))) {
            if !self.picks(&selector, labels) {
                continue;
            }
            let known = first
                .iter()
                .flat_map(|member| &member.lasting)
                .chain(lasting)
                .chain(first.iter().flat_map(|member| member.next.keys()));
            let mut keys = self.field.selector.0.iter().map(Requirement::label).chain(known.map(String::as_str));
            let plain = self.field.style.form != Form::LabelSelector;
            selector.0.push(keys.find_map(|key| fit::parting(key, &needed, labels, plain))?);
        }
        Some(selector)
    }

    /// None if the field's form cannot say it, or it takes a value that is not known.
    fn write(&self, selector: &Selector) -> Option<Solution> {
        if selector.is_equivalent(&self.field.selector) {
            return Some(Solution::Fits);
        }
        let as_live = self.live.as_ref().filter(|(live, _)| live.is_equivalent(selector));
        let value = as_live.map(|(_, spelt)| spelt.clone()).or_else(|| self.field.style.write(selector))?;
        if withheld::is_in(&value) {
            return None;
        }
        let pins = self.culprits();
        let member = self.pinned.iter().find(|member| member.at == pins[0])?;
        let whom =
            if member.target == Selected::Pods { format!("the pods of {}", member.id) } else { member.id.to_string() };
        let aim = if self.is_meant(member) { "go on selecting" } else { "leave out" };
        let reason = format!("It is set to {value}, to {aim} {whom}, whose labels are pinned.");
        Some(Solution::Write(Edit { path: self.field.path.clone(), value, reason, pins }))
    }

    /// The pinned objects for which the rendered selector does not fit; else all that it picks.
    fn culprits(&self) -> Vec<usize> {
        let picks = |labels: &Labels| self.picks(&self.field.selector, labels);
        let misfits = |member: &Member| {
            self.is_meant(member) != picks(&member.next) || self.still_served(member).is_some_and(|pod| !picks(pod))
        };
        let any = self.pinned.iter().any(|member| misfits(member));
        self.pinned.iter().filter(|member| !any || misfits(member)).map(|member| member.at).collect()
    }

    fn why(&self, flaw: Flaw) -> String {
        let what = if self.field.style.target == Selected::Pods { "pods" } else { "Services" };
        let place = format!("{} of {}", self.field.path, self.id);
        let none = format!("with these labels pinned, no {place} selects just the {what} that it is meant for");
        match flaw {
            Flaw::Members if self.held.is_some() => {
                format!("the live {place} does not select just the {what} that it is meant for")
            }
            Flaw::Members => none,
            Flaw::Takes(id) => format!("{none}: it would take in {id}"),
            Flaw::Drops(id) => format!("{none}: it would leave out {id}"),
            Flaw::Narrows => format!("{none}: it would leave out {what} of other namespaces"),
            Flaw::Unlisted(why) => {
                format!("{place} would have to change, and which other {what} it then selects is not known: {why}")
            }
        }
    }
}

/// The requirements on labels that no member has. A selector that asks for nothing else is meant for strangers.
fn at_run_time(selector: &Selector, members: &LabelIndex) -> Selector {
    let (known, unknown): (Vec<_>, Vec<_>) =
        selector.0.iter().cloned().partition(|requirement| members.has(requirement));
    let is_for_members = known.iter().any(|requirement| !requirement.negated);
    let is_unset = |requirement: &Requirement| !members.has(&Requirement { values: None, ..requirement.clone() });
    Selector(
        unknown
            .into_iter()
            .filter(|requirement| if requirement.negated { is_unset(requirement) } else { is_for_members })
            .collect(),
    )
}
