//! How Argo CD syncs, as the requests that judge for it.

use serde_json::Value;

use super::application::Application;
use crate::model::gitops::{self, Controller};
use crate::policy::Applier;
use crate::run::{ApplierTraits, InputTraits, Operation, OutputTraits, Purpose, Request, Target};

/// What holds for every Application.
pub(super) fn of_command(operators: Request) -> Request {
    Request {
        applier: ApplierTraits { adopts: true, retries: true, ..operators.applier },
        input: InputTraits { is_final: true, ..InputTraits::default() },
        purpose: Purpose { follows: Some(Controller::Argocd), shares_flags: true, ..Purpose::default() },
        ..operators
    }
}

/// For a check of a repository, whose pins are rules that hold live values in place.
pub(super) fn of_repository(operators: Request, prints_manifests: bool) -> Request {
    let command = of_command(operators);
    Request {
        output: OutputTraits { has_fixed_names: true, ..OutputTraits::default() },
        purpose: Purpose {
            leads_to_job: true,
            feeds_recreation: prints_manifests,
            pins_unasked: true,
            probes_changes: true,
            ..command.purpose
        },
        ..command
    }
}

pub(super) fn of_sync(command: &Request, application: &Application) -> Request {
    let method = if application.has_option("ServerSideApply=true") { Applier::Server } else { Applier::Client };
    let manager = command.applier.field_manager.as_deref().unwrap_or(Controller::Argocd.manager());
    Request {
        target: Target {
            namespace: Some(application.namespace().to_owned()),
            application: Some(application.id.clone()),
            ..command.target.clone()
        },
        applier: ApplierTraits {
            method: command.applier.method.or(Some(method)),
            field_manager: Some(manager.to_owned()),
            sync: application.sync_options(),
            ..command.applier.clone()
        },
        ..command.clone()
    }
}

/// For the deletion of an Application that takes its objects along.
pub(super) fn of_cascade(command: &Request, application: &Application) -> Request {
    let mut request = of_sync(command, application);
    request.applier.operation = Operation::Uninstall;
    request.applier.always_prunes = true;
    request
}

/// Whether a sync applies the manifest at all.
pub(super) fn is_synced(manifest: &Value) -> bool {
    !gitops::is_idle_hook(manifest)
}
