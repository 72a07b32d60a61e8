//! Which applier updates an object, how it merges, and what it sent last time.

use serde_json::Value;

use super::managed_fields::ManagedFields;
use crate::live::{Live, Origin, Release};
use crate::model::gitops::{self, Controller};
use crate::model::helm;
use crate::model::object::{LAST_APPLIED, ObjectId, annotation};
use crate::model::path::FieldPath;
use crate::policy::Applier;
use crate::run::Request;
use crate::schema::{self, Shape};

/// The field managers of programs that apply whole manifests server-side. All but kubectl always force conflicts.
const DEPLOYERS: [&str; 3] = [KUBECTL, "kustomize-controller", "argocd-controller"];
const KUBECTL: &str = "kubectl";
const KUBECTL_CLIENT: &str = "kubectl-client-side-apply";
const FLUX_HELM: &str = "helm-controller";

/// How a manifest is merged into the live object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    /// A strategic merge of the previous manifest, the new one and the live object.
    Strategic,
    /// The same with lists taken whole, as kubectl does for custom kinds.
    ThreeWay,
    /// Only what differs between the two manifests is sent, as Helm 3 does for custom kinds.
    TwoWay,
    /// Server-side apply.
    Apply { force: bool },
    /// The manifest replaces the object.
    Replace,
}

/// How one object will be updated.
#[derive(Clone)]
pub(crate) struct Method {
    pub(crate) applier: Applier,
    pub(crate) strategy: Strategy,
    pub(crate) manager: String,
    /// The manifest that a merge starts from. None if the applier is adopting the object, if nothing tells, or if
    /// field ownership takes its place.
    pub(crate) previous: Option<Value>,
    /// Whether nothing tells what was sent, so that a field dropped from the manifest goes unseen.
    pub(crate) last_applied_unknown: bool,
    pub(super) managed_fields: ManagedFields,
}

impl Method {
    /// Takes `managedFields` out of the live object, if there is one, and reads the applier's history from it.
    pub(crate) fn of(id: &ObjectId, object: Option<&mut Value>, shape: Shape, live: &Live, run: &Request) -> Self {
        Self::for_manifest(&Value::Null, id, object, shape, live, run)
    }

    /// The same for a manifest, which can tell Argo CD how to apply it.
    pub(crate) fn for_manifest(
        manifest: &Value,
        id: &ObjectId,
        object: Option<&mut Value>,
        shape: Shape,
        live: &Live,
        run: &Request,
    ) -> Self {
        let mut absent = Value::Null;
        let object = object.unwrap_or(&mut absent);
        let mut managed_fields = ManagedFields::take_from(object);
        let release_id = run.target.release.clone().or_else(|| helm::release_of(object));
        let release = release_id.and_then(|release| live.releases.get(&release));
        let is_by_argocd = run.applier.field_manager.as_deref() == Some(Controller::Argocd.manager());
        let applier = match gitops::sync_option(manifest, "ServerSideApply") {
            Some("true") if is_by_argocd => Applier::Server,
            Some("false") if is_by_argocd => Applier::Client,
            Some(_) | None => run.applier.method.unwrap_or_else(|| infer(object, &managed_fields, release)),
        };
        let manager = run
            .applier
            .field_manager
            .clone()
            .unwrap_or_else(|| usual_manager(applier, run.applier.method.is_none(), &managed_fields).into());

        let was_server_side = match release {
            Some(Release::Recorded { server_side, .. }) => *server_side,
            Some(Release::Absent) if run.target.release.is_some() => true,
            Some(Release::Absent | Release::Unknown(_)) | None => {
                managed_fields.applies(&manager) || !managed_fields.updates(&manager)
            }
        };
        let server_side = match applier {
            Applier::Server => true,
            Applier::Helm4 => !run.applier.sends_whole_objects && run.applier.server_side.unwrap_or(was_server_side),
            Applier::Client | Applier::Helm3 => false,
        };
        let from_server_side = match release {
            Some(Release::Recorded { from_server_side, .. }) => *from_server_side,
            Some(Release::Absent | Release::Unknown(_)) | None => was_server_side,
        };
        managed_fields.claim(&manager, server_side);
        // kubectl takes over the fields of its client-side updates after its first apply, and Helm before it.
        if applier == Applier::Server && manager == KUBECTL {
            managed_fields.inherit(KUBECTL_CLIENT, true);
        } else if applier == Applier::Helm4 && server_side && !from_server_side {
            managed_fields.inherit(&manager, false);
            managed_fields.migrate();
        }

        let last_applied = || serde_json::from_str::<Value>(annotation(object, LAST_APPLIED)?).ok();
        let recorded = matches!(release, Some(Release::Recorded { .. } | Release::Absent));
        let previous = match applier {
            Applier::Client if live.origin != Origin::Render => last_applied().or_else(|| live.previous(id)),
            _ if server_side && !managed_fields.is_empty() => None,
            Applier::Helm3 | Applier::Helm4 if recorded => live.previous(id),
            Applier::Helm3 | Applier::Helm4 => live.previous(id).or_else(|| managed_fields.sent(object, shape)),
            Applier::Server | Applier::Client => live.previous(id).or_else(last_applied),
        };
        let last_applied_unknown = previous.is_none() && managed_fields.is_empty() && !recorded;
        if let Some(previous) = previous.as_ref()
            && server_side
            && managed_fields.is_empty()
        {
            managed_fields.assume(previous, shape);
        }

        // Helm knows the types of client-go and of CRDs, and takes an APIService for a custom resource.
        let custom = schema::resource(&id.group, &id.kind).is_none()
            || if applier.is_helm() { id.group == "apiregistration.k8s.io" } else { id.is_definition() };
        let strategy = match applier {
            Applier::Server => Strategy::Apply { force: true },
            Applier::Helm4 if server_side => {
                Strategy::Apply { force: run.applier.forces_conflicts || manager == FLUX_HELM }
            }
            Applier::Helm3 | Applier::Helm4 if run.applier.sends_whole_objects => Strategy::Replace,
            Applier::Helm3 | Applier::Helm4 if custom && previous.is_some() => Strategy::TwoWay,
            _ if custom => Strategy::ThreeWay,
            Applier::Client | Applier::Helm3 | Applier::Helm4 => Strategy::Strategic,
        };
        Self { applier, strategy, manager, previous, last_applied_unknown, managed_fields }
    }

    /// The controllers that may be the applier: the one that is named or has applied the object, else both.
    pub(crate) fn controllers(&self, run: &Request) -> Vec<Controller> {
        let has_applied = |controller: &Controller| {
            self.manager == controller.manager()
                || (run.applier.field_manager.is_none() && self.managed_fields.updates(controller.manager()))
        };
        match Controller::ALL.into_iter().find(has_applied) {
            _ if self.applier.is_helm() => Vec::new(),
            Some(controller) => vec![controller],
            None if run.applier.field_manager.is_some() => Vec::new(),
            None => Controller::ALL.into(),
        }
    }

    /// Whether the live object tells who has written it.
    pub(crate) fn knows_managers(&self) -> bool {
        !self.managed_fields.is_empty()
    }

    /// What the applier sent last time, if anything tells.
    pub(crate) fn last_sent(&self, live: &Value, shape: Shape) -> Option<Value> {
        let applies = matches!(self.strategy, Strategy::Apply { .. });
        self.previous.clone().or_else(|| applies.then(|| self.managed_fields.sent(live, shape)).flatten())
    }

    /// Whether the applier first takes over fields from its own earlier updates, which a dry run does not.
    pub(crate) fn migrates(&self) -> bool {
        self.managed_fields.inherits(true)
    }

    /// The second apply that kubectl sends once it has taken over the fields of its client-side updates, if any.
    pub(crate) fn after_migration(&self) -> Option<Self> {
        let mut second = self.managed_fields.inherits(false).then(|| self.clone())?;
        second.managed_fields.migrate();
        Some(second)
    }

    /// Whether conflicts are taken to be forced although that takes a flag, of which nothing tells.
    pub(crate) fn may_not_force(&self, run: &Request) -> bool {
        let always_forces = self.manager != KUBECTL && DEPLOYERS.contains(&self.manager.as_str());
        self.applier == Applier::Server
            && run.applier.method.is_none()
            && !run.applier.forces_conflicts
            && !always_forces
    }

    /// Whether the server lets the apply take a field that still has the value of kubectl's annotation.
    pub(crate) fn is_kubectl(&self) -> bool {
        self.manager == KUBECTL
    }

    /// The JSON patch of `managedFields` after which a server-side apply removes these places of the live object.
    pub(crate) fn hand_over(&self, live: &Value, shape: Shape, places: &[FieldPath]) -> Option<Vec<Value>> {
        let applies = matches!(self.strategy, Strategy::Apply { .. });
        applies.then(|| self.managed_fields.hand_over(&self.manager, live, shape, places))?
    }

    /// Whether the applier refuses a field that the server does not know.
    pub(crate) fn is_strict(&self) -> bool {
        self.applier == Applier::Client || matches!(self.strategy, Strategy::Apply { .. })
    }
}

fn infer(object: &Value, managed_fields: &ManagedFields, release: Option<&Release>) -> Applier {
    let by_helm = managed_fields.applies("helm") || managed_fields.applies(FLUX_HELM);
    match release {
        Some(Release::Recorded { server_side: true, .. }) => Applier::Helm4,
        Some(Release::Recorded { server_side: false, .. }) => Applier::Helm3,
        _ if DEPLOYERS.iter().any(|manager| managed_fields.applies(manager)) => Applier::Server,
        _ if annotation(object, LAST_APPLIED).is_some() => Applier::Client,
        _ if by_helm => Applier::Helm4,
        _ if helm::release_of(object).is_some() => Applier::Helm3,
        _ if managed_fields.sole_applier().is_some() => Applier::Server,
        _ => Applier::Client,
    }
}

fn usual_manager(applier: Applier, inferred: bool, managed_fields: &ManagedFields) -> &str {
    match applier {
        Applier::Client => KUBECTL_CLIENT,
        Applier::Server => DEPLOYERS
            .into_iter()
            .find(|manager| managed_fields.applies(manager))
            .or_else(|| managed_fields.sole_applier().filter(|_| inferred))
            .unwrap_or(KUBECTL),
        Applier::Helm3 | Applier::Helm4 if managed_fields.applies(FLUX_HELM) || managed_fields.updates(FLUX_HELM) => {
            FLUX_HELM
        }
        Applier::Helm3 | Applier::Helm4 => "helm",
    }
}
