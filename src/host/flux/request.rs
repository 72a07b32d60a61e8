//! How helm-controller and kustomize-controller apply, as the requests that judge for them.

use anyhow::Result;

use super::FluxFlags;
use super::installed::Installed;
use super::kustomization::Kustomization;
use super::release::HelmRelease;
use crate::model::gitops::Controller;
use crate::policy::{Applier, OnChange};
use crate::run::{ApplierTraits, GivenFlags, InputTraits, Operation, OutputTraits, Purpose, Request, Target};
use crate::session;

/// The field manager of Flux's Helm releases.
pub(super) const MANAGER: &str = "helm-controller";

/// What holds for both controllers.
pub(super) fn of_command(given: &GivenFlags, flags: &FluxFlags) -> Result<Request> {
    let operators = session::read_request(given)?;
    Ok(Request {
        applier: ApplierTraits { always_prunes: true, adopts: true, retries: true, ..operators.applier },
        input: InputTraits { lacks_revision: true, ..InputTraits::default() },
        output: OutputTraits { is_committed: true, is_patches: true, has_fixed_names: true },
        purpose: Purpose {
            leads_to_job: true,
            feeds_recreation: flags.shared.manifests,
            pins_unasked: true,
            probes_changes: flags.shared.repo.is_some(),
            follows: Some(Controller::Kustomize),
            shares_flags: true,
            ..Purpose::default()
        },
        ..operators
    })
}

pub(super) fn of_upgrade(command: &Request, release: &HelmRelease) -> Request {
    let mut request = of_release(command, &Installed::from_spec(release));
    request.applier.server_side = release.server_side();
    request
}

pub(super) fn of_uninstall(command: &Request, release: &Installed) -> Request {
    let mut request = of_release(command, release);
    request.applier.operation = Operation::Uninstall;
    request
}

/// For the manifests of a release that takes another's place, as if they were that one's next revision.
pub(super) fn of_succession(command: &Request, earlier: &Installed) -> Request {
    let mut request = of_release(command, earlier).with_on_change(OnChange::Abort);
    request.purpose.pins_unasked = false;
    request
}

fn of_release(command: &Request, release: &Installed) -> Request {
    Request {
        target: Target {
            namespace: Some(release.target_namespace.clone()),
            release: Some(release.id.clone()),
            ..command.target.clone()
        },
        applier: ApplierTraits {
            method: command.applier.method.or(Some(Applier::Helm4)),
            forces_conflicts: true,
            knows_hooks: true,
            ..command.applier.clone()
        },
        ..command.clone()
    }
}

/// `prunes` is the Kustomization's own `spec.prune`, unless an earlier spec may still act.
pub(super) fn of_kustomization(command: &Request, kustomization: &Kustomization, prunes: bool) -> Request {
    let manager = command.applier.field_manager.clone().unwrap_or(kustomization.manager().to_owned());
    Request {
        target: Target { kustomization: Some(kustomization.id.clone()), ..command.target.clone() },
        applier: ApplierTraits {
            method: Some(Applier::Server),
            field_manager: Some(manager),
            recreates_refused: kustomization.forces(),
            ..command.applier.clone()
        },
        input: InputTraits { is_partial: !prunes, ..command.input.clone() },
        ..command.clone()
    }
}

/// helm-controller applies a chart's `crds/` itself, outside the release and past every post-renderer.
pub(super) fn of_definitions(upgrade: &Request) -> Request {
    let mut request = upgrade.without_remedies();
    request.target.release = None;
    request.applier.method = Some(Applier::Server);
    request.applier.field_manager = Some(MANAGER.to_owned());
    request.input.is_partial = true;
    request
}
