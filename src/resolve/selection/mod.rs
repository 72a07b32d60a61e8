//! Keeps every selector of the release picking what the chart meant, when a pin gives pods other labels.

mod fit;
mod members;
mod namespaces;
mod outside;
mod site;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::judge::{Rendered, Upgrade};
use crate::kinds::selectors;
use crate::model::labels::Labels;
use crate::model::lookup::ServerError;
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use members::Members;
pub(super) use outside::Outside;
use site::{Site, Solution};

/// An object of the stream, with its own pin.
#[derive(Clone, Copy)]
pub(super) struct State<'a> {
    pub(super) rendered: &'a Rendered<'a>,
    /// None if it is as it was rendered.
    pub(super) pinned: Option<&'a Value>,
    /// Whether the live object stays, and is updated.
    pub(super) stays: bool,
}

impl<'a> State<'a> {
    pub(super) fn manifest(self) -> &'a Value {
        self.pinned.unwrap_or(self.rendered.manifest)
    }
}

/// A selector or a label to write.
pub(super) struct Edit {
    pub(super) path: FieldPath,
    pub(super) value: Value,
    pub(super) reason: String,
    /// The objects whose pins call for it.
    pub(super) pins: Vec<usize>,
}

/// What the pins call for, by the position of each object among the states.
#[derive(Default)]
pub(super) struct Repairs {
    pub(super) edits: BTreeMap<usize, Vec<Edit>>,
    /// The objects whose pin would break a selector, and how.
    pub(super) impossible: Vec<(usize, String)>,
}

pub(super) fn repair(upgrade: &Upgrade, states: &[State], outside: &Outside) -> Result<Repairs, ServerError> {
    if !states.iter().any(|state| state.pinned.is_some() && members::bears_on_selection(*state)) {
        return Ok(Repairs::default());
    }
    let mut members = Members::new(upgrade, states);
    let fields =
        Vec::from_iter(states.iter().map(|state| selectors::fields(&state.rendered.id, state.rendered.manifest)));
    let mut kept = Vec::new();
    // A label that pods keep for one selector can matter to any other. Pods only gain labels, so this ends.
    loop {
        let (mut repairs, mut gained) = (Repairs::default(), Vec::<(usize, Labels, &ObjectId)>::new());
        for (at, (state, own)) in states.iter().zip(&fields).enumerate() {
            let live = std::cell::LazyCell::new(|| upgrade.live_object(&state.rendered.id).unwrap_or_default());
            for field in own {
                let reach = outside.reach(field, &members)?;
                let Some(site) = Site::new(&members, (at, *state), (field, &reach), own, || &live) else { continue };
                match site.solve(outside)? {
                    Solution::Fits => {}
                    Solution::Write(edit) => repairs.edits.entry(at).or_default().push(edit),
                    Solution::KeepLabels(all) => {
                        gained.extend(all.into_iter().map(|(member, labels)| (member, labels, &state.rendered.id)));
                    }
                    Solution::None(pins, why) => repairs.impossible.extend(pins.iter().map(|at| (*at, why.clone()))),
                }
            }
        }
        if gained.is_empty() {
            kept.into_iter().for_each(|(at, edit)| repairs.edits.entry(at).or_default().push(edit));
            outside.check_selectors(&members, &mut repairs)?;
            return Ok(repairs);
        }
        for (member, labels, selecting) in gained {
            kept.extend(members.keep_labels(member, labels, selecting));
        }
    }
}
