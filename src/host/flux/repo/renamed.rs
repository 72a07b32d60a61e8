//! The HelmReleases that a Kustomization prunes while it adds others, as when one is renamed.

use anyhow::Result;

use super::applier::{self, ApplierKind, ApplierRenderer, FluxApplier};
use crate::host::flux::pruned::{self, Past};
use crate::host::flux::succession::Successor;
use crate::host::flux::uninstall;
use crate::host::flux::upgrade::Verdicts;
use crate::host::gitops::reason;
use crate::model::gitops;
use crate::recreation::job::intent::{ChangeAction, IntendedChange};
use crate::session::Session;

/// Follows the data of each pruned release to the new ones. `session` is the one that gave the Kustomization's verdicts.
pub(super) fn follow(
    kustomization: &FluxApplier,
    renderer: &ApplierRenderer,
    past: &Past,
    session: &Session,
    verdicts: &mut Verdicts,
) -> Result<()> {
    let live = &session.live;
    let mut going = Vec::new();
    for removed in verdicts.outcome.removed.iter().filter(|removed| gitops::is_helm_release(&removed.id)) {
        let Some(object) = live.last_known(&removed.id).filter(|object| !pruned::stays_suspended(object)) else {
            continue;
        };
        if let Ok(installed) = uninstall::installed_for(&removed.id, &object) {
            going.push((IntendedChange::new(ChangeAction::Suspend, &removed.api_version, &removed.id), installed));
        }
    }
    if going.is_empty() {
        return Ok(());
    }
    let is_new = |other: &FluxApplier| match (other.kind, kustomization.kind) {
        (ApplierKind::HelmRelease((parent, _)), ApplierKind::Kustomization(own)) => {
            parent == own && live.last_known(other.id).is_none()
        }
        _ => false,
    };
    for coming in applier::all(kustomization.walk).into_iter().filter(is_new) {
        // One that does not render is told as an applier of its own.
        let (release, (upgrade, _)) = match (coming.release(), coming.render(renderer, None, past.blank)) {
            (Ok(release), Ok(rendered)) => (release, rendered),
            (Err(error), _) | (_, Err(error)) => {
                reason(error)?;
                continue;
            }
        };
        for (suspension, installed) in &going {
            let Ok(blank) = past.session_for(&suspension.object.id()) else { continue };
            let moves = Successor { release: &release, upgrade: &upgrade }.follow(installed, blank, verdicts)?;
            if moves && !verdicts.successions.contains(suspension) {
                verdicts.successions.push(suspension.clone());
            }
        }
    }
    Ok(())
}
