//! Tells an unfinished run by the objects that it holds, where its backup cannot be read.

use std::collections::BTreeSet;

use crate::kinds::{claim, stateful_set};
use crate::live::Live;
use crate::model::lookup::Lookup;
use crate::model::outcome::Outcome;
use crate::model::status::Concern;
use crate::model::words::first_few;
use crate::plan::trace;

/// `hidden` are the namespaces in which the user may not list backups.
pub(crate) fn stop_at(hidden: &BTreeSet<String>, live: &Live, outcome: &mut Outcome) {
    let applied = outcome.objects.iter().map(|object| &object.id);
    let (mut held, mut doubted) = (Vec::new(), Vec::new());
    for id in applied.chain(outcome.removed.iter().map(|object| &object.id)) {
        if !id.namespace.as_ref().is_some_and(|namespace| hidden.contains(namespace)) {
            continue;
        }
        match live.get(id) {
            Lookup::Present(object) if trace::is_held(&object) => held.push(id.to_string()),
            // A move pauses no set that has no replicas, and its claims are not among the manifests.
            Lookup::Present(object) if id.is("apps", stateful_set::KIND) && object["spec"]["replicas"] == 0 => {
                doubted.push(id.to_string());
            }
            Lookup::Absent if id.is("", claim::KIND) => doubted.push(id.to_string()),
            Lookup::Present(_) | Lookup::Absent | Lookup::Unknown(_) => {}
        }
    }
    if !held.is_empty() {
        let note = format!(
            "A recreation has not ended, and still holds {}. To finish it, run the command that began it again. \
                 With `list` on secrets, this command tells how to undo it.",
            first_few(held)
        );
        outcome.refuse(note);
    } else if !doubted.is_empty() {
        let note = format!(
            "Whether an unfinished recreation has the data of {} is not known without `list` on secrets.",
            first_few(doubted)
        );
        outcome.raise(Concern::BlindSpot, note);
    }
}
