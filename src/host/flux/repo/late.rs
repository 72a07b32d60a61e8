//! A new revision wakes a Kustomization together with the one that applies it. So it can build the new folder with its
//! old spec, and whatever the same commit adds to that spec comes too late.

use serde_json::Value;

use super::sharing::Sharing;
use super::walk::{Built, RepoWalk};
use crate::host::flux::carrier::Holder;
use crate::host::flux::kustomization::Kustomization;
use crate::host::flux::upgrade::Verdicts;
use crate::host::gitops::pins::{PinState, refuse_pin};
use crate::live::Live;
use crate::model::gitops;
use crate::model::outcome::{Action, Outcome, Verdict};

/// Tells each removal that only the old spec prunes how to prevent it.
pub(super) fn explain_pruning(next: &Kustomization, outcome: &mut Outcome) {
    for removed in outcome.removed.iter_mut().filter(|removed| removed.action == Action::Abort) {
        removed.warnings.push(format!(
            "{} can build this change with its old spec, which prunes. Release `prune: false` in an earlier commit",
            next.id
        ));
    }
}

/// Under `force`, an object is replaced if its pin is late. Each such pin goes into the folder's own
/// `kustomization.yaml`, which arrives with the change, or is refused. `released` is the Kustomization before the change.
pub(super) fn hold_forced_pins(
    walk: &RepoWalk,
    next: &Kustomization,
    built: &Built,
    released: Option<&Kustomization>,
    live: &Live,
    verdicts: &mut Verdicts,
) {
    let Verdicts { outcome, plan, manifests, .. } = verdicts;
    let always_forces = next.forces() || released.is_some_and(Kustomization::forces);
    let is_marked = |object: &Value| gitops::says(object, "force", "enabled");
    let released_pins = released.map(|released| Holder::Kustomization.patches(&released.object));
    let mut has_overlay = None;
    for object in &mut outcome.objects {
        if object.action != Action::Pin || object.verdict != Verdict::Immutable {
            continue;
        }
        let last = live.last_known(&object.id).unwrap_or_default();
        if !always_forces && !is_marked(&manifests[object.index].value) && !is_marked(&last) {
            continue;
        }
        let Some((place, pin)) = plan.pin_of(&object.id) else { continue };
        let is_released = match &released_pins {
            Some(pins) => pins.iter().any(|released| released.keeps_like(pin)),
            None => plan.states[place].1 == PinState::Current,
        };
        if is_released || built.overlay_pins.iter().any(|known| known.has_target_of(pin)) {
            continue;
        }
        let is_private = || built.place.overlay().is_some_and(|file| Sharing::of(walk).is_private(&file, &built.place));
        if *has_overlay.get_or_insert_with(is_private) {
            plan.in_folder.push(pin.clone());
            if plan.states[place].1 == PinState::Current {
                plan.states[place].1 = PinState::Stale;
            }
        } else {
            let why = format!(
                "a pin in the spec.patches of {} can arrive after the change, and `force` then replaces the object. \
                 Give {} a kustomization.yaml that no other cluster reads, for the pin; or turn `force` off in an \
                 earlier commit",
                next.id,
                built.place.folder.display()
            );
            refuse_pin(object, why);
            plan.drop_pin(place);
        }
    }
}
