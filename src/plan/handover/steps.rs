//! The order of a hand-over's steps.
//!
//! The workloads pass one by one, so each is without an owner only for its own turn. They come in waves, which share
//! the pauses in which controllers see a changed label or selector. A bridge is open from the first wave that has one
//! of its workloads to the last, and a successor starts to roll once all its bridges have closed.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Handover, is_bridged};
use crate::kinds::workload::has_same_selector;
use crate::model::object::{is_terminating, uid};
use crate::plan::{Act, Facts, Phase, Steps};

/// A pod that is created while its bridge is open lacks the bridge's label, so a wave must be short.
const WORKLOADS_IN_A_WAVE: usize = 10;

/// How far an interrupted hand-over has got.
#[derive(Default)]
pub(in crate::plan) struct Found {
    /// The workloads whose pods have their successor.
    adopted: BTreeSet<usize>,
    open_bridges: Vec<usize>,
}

impl Found {
    pub(in crate::plan) fn read(facts: &Facts, handover: &Handover) -> Result<Self> {
        let mut found = Self::default();
        for (at, workload) in handover.workloads.iter().enumerate() {
            let Some(now) = facts.by_name(&workload.from)? else { continue };
            if uid(&now) != uid(&workload.from) && !is_terminating(&now) && has_same_selector(&now, &workload.next.body)
            {
                found.adopted.insert(at);
            }
        }
        for (at, bridge) in handover.bridges.iter().enumerate() {
            if facts.reread(&bridge.object)?.is_some_and(|now| is_bridged(&now)) {
                found.open_bridges.push(at);
            }
        }
        Ok(found)
    }
}

/// The places of the workloads and bridges that one wave sees to.
#[derive(Clone, Default)]
struct Wave {
    /// A rollout would replace labelled pods with unlabelled ones, so it stops before the first of its bridges opens.
    freezes: Vec<usize>,
    opens: Vec<usize>,
    hands_over: Vec<usize>,
    closes: Vec<usize>,
    releases: Vec<usize>,
}

pub(in crate::plan) fn all(steps: &mut Steps, handover: &Handover, found: &Found) {
    steps.phase = Phase::HandingOver;
    // Pods that have come since an earlier run was killed are served first, whatever stands in the way then.
    add_for_bridges(steps, handover, &found.open_bridges, Act::LabelPods, false);
    for wave in waves(handover, found) {
        for at in wave.freezes {
            steps.add_for(&handover.workloads[at].from, Act::Freeze(at));
        }
        add_for_bridges(steps, handover, &wave.opens, Act::LabelPods, true);
        add_for_bridges(steps, handover, &wave.opens, Act::OpenBridge, true);
        for at in wave.hands_over {
            let workload = &handover.workloads[at];
            steps.add_for(&workload.from, Act::Orphan(at));
            if workload.relabels() {
                steps.add_for(&workload.from, Act::Relabel(at));
            }
            steps.add_for(&workload.from, Act::Adopt(at));
            if workload.is_stateful() {
                steps.add_for(&workload.from, Act::KeepRevisions(at));
            }
        }
        if !wave.closes.is_empty() {
            steps.add(Act::AwaitWatchers);
        }
        add_for_bridges(steps, handover, &wave.closes, Act::CloseBridge, true);
        add_for_bridges(steps, handover, &wave.closes, Act::UnlabelPods, false);
        for at in wave.releases {
            steps.add_for(&handover.workloads[at].from, Act::Release(at));
        }
    }
}

fn add_for_bridges(steps: &mut Steps, handover: &Handover, places: &[usize], act: fn(usize) -> Act, then_waits: bool) {
    for at in places {
        steps.add_for(&handover.bridges[*at].object, act(*at));
    }
    if then_waits && !places.is_empty() {
        steps.add(Act::AwaitWatchers);
    }
}

fn waves(handover: &Handover, found: &Found) -> Vec<Wave> {
    let count = handover.workloads.len();
    let wave_of = |workload: usize| workload / WORKLOADS_IN_A_WAVE;
    let mut waves = vec![Wave::default(); count.div_ceil(WORKLOADS_IN_A_WAVE)];
    let mut frozen_in = Vec::from_iter((0..count).map(wave_of));
    let mut released_in = frozen_in.clone();
    for (at, bridge) in handover.bridges.iter().enumerate() {
        let last = bridge.workloads.iter().copied().map(wave_of).max().unwrap_or(0);
        // A successor that is already rolling would lose its new pods behind a bridge that is opened again.
        if let Some(first) = bridge.workloads.iter().find(|workload| !found.adopted.contains(workload)) {
            waves[wave_of(*first)].opens.push(at);
            for workload in &bridge.workloads {
                frozen_in[*workload] = frozen_in[*workload].min(wave_of(*first));
            }
        }
        waves[last].closes.push(at);
        for workload in &bridge.workloads {
            released_in[*workload] = released_in[*workload].max(last);
        }
    }
    for (workload, wave) in released_in.into_iter().enumerate() {
        waves[frozen_in[workload]].freezes.push(workload);
        waves[wave_of(workload)].hands_over.push(workload);
        waves[wave].releases.push(workload);
    }
    waves
}
