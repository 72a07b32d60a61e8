//! How Helm applies, as the requests that judge for it, and the session at Helm's own target.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::command_line::{HelmTarget, HelmVerb, Invocation};
use super::parent;
use crate::cluster::{Access, Cluster};
use crate::policy::Applier;
use crate::run::{ApplierTraits, InputTraits, Operation, Purpose, Request};
use crate::session::{self, Session, StandIn};

/// What holds whatever Helm's flags are. A policy file may be shared with other hosts, so `helm` beats its `applier`.
pub(in crate::host) fn of_any_helm(operators: Request, helm: Applier) -> Request {
    Request {
        applier: ApplierTraits {
            method: Some(helm),
            always_prunes: true,
            knows_hooks: true,
            creates_successors: true,
            creates_each_copy: true,
            installs_definitions: true,
            ..operators.applier
        },
        input: InputTraits { is_final: true, ..operators.input },
        purpose: Purpose { probes_changes: true, ..operators.purpose },
        ..operators
    }
}

/// The request for one Helm command.
pub(super) fn of(operators: Request, helm: Applier, invocation: &Invocation) -> Request {
    let mut request = of_any_helm(operators, helm);
    let is_template = invocation.verb == HelmVerb::Template;
    request.applier = ApplierTraits {
        server_side: invocation.server_side,
        forces_conflicts: invocation.force_conflicts,
        sends_whole_objects: invocation.replace,
        // To `template` every revision is the first, and so are the hook names that a chart makes from it.
        skips_hooks: invocation.no_hooks || is_template,
        adopts: invocation.takes_ownership,
        undoes_failure: invocation.undoes_failure && !is_template,
        ..request.applier
    };
    if helm == Applier::Helm4 && !is_template {
        request.applier.ask_version = Some(parent::exact_version);
    }
    request.input.lacks_lookup = !invocation.looks_up && !request.is_offline();
    request.input.is_partial = invocation.has_output_dir;
    request.purpose.is_dry_run = !invocation.writes;
    match invocation.verb {
        HelmVerb::Upgrade | HelmVerb::Template => {}
        HelmVerb::Install => request.applier.operation = Operation::Install,
        HelmVerb::Rollback => {
            request.applier.operation = Operation::Rollback;
            // It does not ask whose an object is, and renders nothing.
            request.applier.adopts = true;
            request.input.lacks_lookup = false;
        }
        HelmVerb::Uninstall => {
            request.applier.operation = Operation::Uninstall;
            request.purpose.shares_flags = true;
        }
    }
    request
}

/// Opens a session at Helm's target. HelmFlags and policy keys that name a target only have to agree with it.
pub(super) fn open(mut request: Request, invocation: &Invocation) -> Result<Session> {
    let helms = &invocation.target;
    let asked = request.target.clone();
    agree("release", request.given.release.as_deref(), invocation.release.as_deref())?;
    let release = invocation.release.clone().or(request.given.release.clone());
    let access = access_to(helms, &session::access_of(&request)?);
    let mut stand_in = StandIn::of(&request)?;
    request.target.namespace.clone_from(&helms.namespace);
    if let Some(StandIn { live, .. }) = &mut stand_in {
        live.version = invocation.kube_version.as_ref().and_then(|version| version.parse().ok()).or(live.version);
        request.target.namespace = helms.namespace.clone().or(asked.namespace.clone());
    }
    let session = Session::blank(access, stand_in, request)?.in_own_namespace(release);
    if !session.is_offline() {
        if let Some(path) = &asked.cluster.kubeconfig {
            agree("kubeconfig", Some(&real_path(path)), Some(&real_path(&kubeconfig_of(helms))))?;
        }
        let context = helms.context.as_deref().or(session.cluster().map(Cluster::context));
        agree("context", asked.cluster.context.as_deref(), context)?;
    }
    agree("namespace", asked.namespace.as_deref(), session.request().target.namespace.as_deref())?;
    Ok(session)
}

fn real_path(path: &Path) -> String {
    path.canonicalize().unwrap_or_else(|_| path.to_owned()).display().to_string()
}

fn agree(what: &str, asked: Option<&str>, helms: Option<&str>) -> Result<()> {
    match (asked, helms) {
        (Some(asked), Some(helms)) if asked != helms => bail!(
            "holdfast was given the {what} {asked:?}, but Helm uses {helms:?}. Leave it out of holdfast's flags and \
             policy: holdfast follows Helm"
        ),
        _ => Ok(()),
    }
}

fn kubeconfig_of(target: &HelmTarget) -> PathBuf {
    let named = target.kubeconfig.clone().or(super::variable("KUBECONFIG")).filter(|p| !p.is_empty());
    named.map_or_else(|| dirs::home_dir().unwrap_or_default().join(".kube/config"), Into::into)
}

/// Helm's way to the cluster, with holdfast's own time limit.
fn access_to(target: &HelmTarget, operators: &Access) -> Access {
    let target = target.clone();
    Access {
        kubeconfig: target.kubeconfig.map(Into::into),
        context: target.context,
        server: target.server,
        token: target.token,
        as_user: target.as_user,
        as_groups: target.as_groups,
        ca_file: target.ca_file.map(Into::into),
        tls_server_name: target.tls_server_name,
        insecure: target.insecure,
        timeout: operators.timeout,
    }
}
