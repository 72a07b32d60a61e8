//! The applier's order, and what an earlier object changes for a later one. A dry run sees none of that.

use serde_json::Value;

use super::refusal::RefusalMeaning;
use super::{ApplyPhase, ApplyRequest, Rendered, Upgrade};
use crate::kinds::{Family, Kind, binding, namespace, pod, quota, service};
use crate::live::status::{QuotaExcess, Refusal};
use crate::model::helm;
use crate::model::lookup::Lookup;
use crate::model::object::ObjectId;
use crate::policy::Applier;

const ADMISSION: &str = "admissionregistration.k8s.io";

impl<'a> Upgrade<'a> {
    /// Sorts objects as they are applied. Helm goes by kind; other appliers keep the stream's order.
    pub(super) fn position<'b>(&self, rendered: &'b Rendered) -> impl Ord + use<'b> {
        let by_kind =
            self.run.applier.method.is_some_and(Applier::is_helm).then(|| helm::install_order(&rendered.id.kind));
        // Hooks of one weight go by name.
        let name = (rendered.phase != ApplyPhase::Main).then_some(rendered.id.name.as_str());
        (rendered.phase, name, by_kind, rendered.index)
    }

    /// Whether `other` is in place by the time `rendered` is applied.
    pub(super) fn comes_first(&self, other: &Rendered, rendered: &Rendered) -> bool {
        self.position(other) < self.position(rendered)
    }

    /// The objects of a kind that are applied before this one.
    fn earlier(&self, kind: &str, rendered: &Rendered) -> Vec<&'a Rendered<'a>> {
        let all = self.objects.iter().chain(self.hooks);
        all.filter(|other| other.id.kind == kind && self.comes_first(other, rendered)).collect()
    }

    /// The live object and its manifest, if the stream applies that before this object.
    fn updated_first(&self, id: &ObjectId, rendered: &Rendered) -> Option<(Value, &'a Value)> {
        let manifest = self.rendered(id).filter(|other| self.comes_first(other, rendered))?.manifest;
        Some((self.live.get(id).present()?, manifest))
    }

    /// Takes the node ports that an earlier Service gives up out of what is sent for this one.
    pub(super) fn leave_out_freed_ports(&self, rendered: &Rendered, body: &mut Value) {
        let is_service = |object: &Rendered| Kind::for_id(&object.id).family == Family::Service;
        let find = || {
            let services = self.objects.iter().enumerate().filter(|(_, object)| is_service(object));
            let freed = services.filter_map(|(at, object)| {
                let ports = service::freed_node_ports(object.manifest, &self.live.get(&object.id).present()?);
                Some(ports.into_iter().map(move |port| (port, at)))
            });
            freed.flatten().collect()
        };
        if is_service(rendered) {
            for (path, port) in service::node_ports(body).into_iter() {
                if self
                    .freed_ports
                    .get_or_init(find)
                    .get(&port)
                    .is_some_and(|at| self.comes_first(&self.objects[*at], rendered))
                {
                    path.remove(body);
                }
            }
        }
    }
}

/// What a refusal comes to if the stream itself removes its reason first. The evidence is in the objects: a field
/// that names another one, or a limit that no longer applies.
pub(super) fn lifted(request: &ApplyRequest, refusal: &Refusal) -> Option<RefusalMeaning> {
    let ApplyRequest { upgrade, rendered, sent, .. } = request;
    let home = rendered.id.namespace.as_deref();
    let is_new = |other: &Rendered| upgrade.live.get(&other.id) == Lookup::Absent || other.skipped;
    let is_near = |other: &&Rendered| other.id.namespace.is_none() || other.id.namespace.as_deref() == home;
    let earlier = |kind: &str| upgrade.earlier(kind, rendered).into_iter().filter(is_near);
    match refusal {
        Refusal::MissingReference(kind) => {
            let names = |other: &Rendered| pod::names(sent, kind, &other.id.name);
            earlier(kind).any(|other| names(other) && is_new(other)).then_some(RefusalMeaning::Waits)
        }
        Refusal::NotFound if Kind::for_id(&rendered.id).family == Family::Binding => {
            let role = binding::role_id(sent);
            earlier(&role.kind).any(|other| other.id == role && is_new(other)).then_some(RefusalMeaning::Waits)
        }
        // A quota is the last of admission's checks, so all the others have passed.
        Refusal::OverQuota(excess) => {
            let is_raised = |QuotaExcess { quota, resource, requested, used, .. }: &QuotaExcess| {
                upgrade.updated_first(&ObjectId::new("", quota::KIND, home, quota), rendered).is_some_and(
                    |(_, next)| {
                        quota::limits(next)
                            .all(|(limited, limit)| limited != resource || used.0 + requested.0 <= limit.0)
                    },
                )
            };
            (!excess.is_empty() && excess.iter().all(is_raised)).then_some(RefusalMeaning::Passed)
        }
        Refusal::OutsideLimits => {
            let refuses_now = |range: &Rendered| {
                upgrade.live.get(&range.id).present().is_some_and(|live| !quota::is_within(sent, &live))
            };
            let lifted = earlier(quota::LIMIT_RANGE).any(refuses_now)
                && earlier(quota::LIMIT_RANGE).all(|range| quota::is_within(sent, range.manifest));
            lifted.then_some(RefusalMeaning::Waits)
        }
        Refusal::PodSecurity => {
            let (live, next) = upgrade.updated_first(&ObjectId::new("", "Namespace", None, home?), rendered)?;
            match namespace::pod_security_level(next) {
                level if level >= namespace::pod_security_level(&live) => None,
                0 => Some(RefusalMeaning::Waits),
                _ => Some(RefusalMeaning::Unsure(
                    "Its namespace's Pod Security level is lowered first, to one that no dry run can try.".into(),
                )),
            }
        }
        Refusal::Denied { policy: Some([policy, binding]) } => {
            let named = [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)];
            let changes = |id: &ObjectId| {
                upgrade.rendered(id).filter(|other| upgrade.comes_first(other, rendered)).is_some_and(|other| {
                    ApplyRequest::new(upgrade, other, other.manifest).is_ok_and(|request| {
                        request.prediction.is_some_and(|update| update.old["spec"] != update.new["spec"])
                    })
                })
            };
            let changed =
                named.map(|(kind, name)| ObjectId::new(ADMISSION, kind, None, name)).into_iter().find(changes)?;
            Some(RefusalMeaning::Unsure(format!("{changed} refuses it now, but is changed first.")))
        }
        _ => None,
    }
}
