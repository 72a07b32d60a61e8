//! One run as a value: what the operator wants, where, and how the applier behaves.
//!
//! A host builds a [`Request`], and nothing changes it after that. A run that judges something else, such as one
//! release of a repository or the same manifests under another policy, has a request of its own.

mod command;
mod options;
mod renderer;
mod target;
mod traits;

use serde_json::Value;

use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::policy::{OnChange, Policy, Probe, Rule};

pub(crate) use command::GivenFlags;
pub use options::Options;
#[cfg(feature = "cli")]
pub(crate) use renderer::Renderer;
pub(crate) use target::{ClusterChoice, Target};
pub(crate) use traits::{ApplierTraits, InputTraits, Operation, OutputTraits, Purpose};

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    /// The flags and the policy files, merged.
    pub(crate) policy: Policy,
    pub(crate) given: GivenFlags,
    pub(crate) target: Target,
    pub(crate) applier: ApplierTraits,
    pub(crate) input: InputTraits,
    pub(crate) output: OutputTraits,
    pub(crate) purpose: Purpose,
}

impl Request {
    /// The request of a pipe, which knows no more of its applier than the operator tells.
    pub(crate) fn new(given: GivenFlags, files: Policy) -> Self {
        let policy = given.keys.clone().flags_over(files);
        let cluster = ClusterChoice { kubeconfig: policy.kubeconfig.clone(), context: policy.context.clone() };
        Self {
            target: Target { cluster, namespace: policy.namespace.clone(), ..Target::default() },
            applier: ApplierTraits {
                method: policy.applier,
                field_manager: policy.field_manager.clone(),
                forces_conflicts: given.force_conflicts,
                ..ApplierTraits::default()
            },
            policy,
            given,
            ..Self::default()
        }
    }

    /// The same request, as it would be with this `--on-change`.
    pub(crate) fn with_on_change(&self, action: OnChange) -> Self {
        Self { policy: Policy { on_change: Some(action), ..self.policy.clone() }, ..self.clone() }
    }

    /// The same request, with other rules in its policy.
    pub(crate) fn with_rules(&self, rules: Vec<Rule>) -> Self {
        Self { policy: Policy { rules, ..self.policy.clone() }, ..self.clone() }
    }

    /// The same request, for a run that ends with what would resolve all that stops it.
    pub(crate) fn advising(self) -> Self {
        Self { purpose: Purpose { advises: true, ..self.purpose }, ..self }
    }

    /// The same request, for a run that goes on to plan. Every object then needs the server's own verdict.
    pub(crate) fn planning(&self) -> Self {
        // The markers' refusal of a cascade is for appliers that take no precautions.
        let policy = Policy { probe: Some(Probe::All), on_error: None, mark_for: Vec::new(), ..self.policy.clone() };
        Self { policy, purpose: Purpose { plans: true, ..self.purpose }, ..self.clone() }
    }

    /// The same request, with more that is applied before its manifests.
    pub(crate) fn after(&self, earlier: impl IntoIterator<Item = Value>) -> Self {
        let applied_first = earlier.into_iter().chain(self.applier.applied_first.iter().cloned()).collect();
        Self { applier: ApplierTraits { applied_first, ..self.applier.clone() }, ..self.clone() }
    }

    /// For a run that can edit nothing: every conflict stops it, and only skips and consent count.
    pub(crate) fn without_remedies(&self) -> Self {
        let purpose = Purpose { advises: false, ..self.purpose };
        Self { policy: self.policy.without_remedies(), purpose, ..self.clone() }
    }

    /// Whether the operator has given files in place of a cluster.
    pub(crate) fn is_offline(&self) -> bool {
        self.policy.live.is_some() || (self.policy.previous.is_some() && !self.policy.names_cluster())
    }

    /// Whether the applier may delete what the manifests lack.
    pub(crate) fn may_prune(&self) -> bool {
        !self.input.is_partial && (self.applier.always_prunes || !self.policy.no_prune)
    }

    /// Whether a plan follows this run, in the same process or in a Job.
    pub(crate) fn leads_to_plan(&self) -> bool {
        self.purpose.plans || self.purpose.leads_to_job
    }

    /// Whether a plan, or an applier that the operator has named, replaces what is marked.
    pub(crate) fn acts_on_marks(&self) -> bool {
        self.leads_to_plan() || !self.policy.mark_for.is_empty()
    }

    /// What becomes of a conflict at one field.
    pub(crate) fn on_change_for(&self, id: &ObjectId, manifest: &Value, live: &Value, field: &FieldPath) -> OnChange {
        let default = if self.purpose.pins_unasked { OnChange::Pin } else { OnChange::Abort };
        let (action, source) = self.policy.on_change_for(id, manifest, live, field).unwrap_or((default, "default"));
        log::debug!("{id}: {field}: the policy is {action:?}, by {source}");
        action
    }

    /// Whether the operator has named this object, by flag or in a rule for one of these fields.
    pub(crate) fn has_consent(&self, id: &ObjectId, object: &Value, fields: &[FieldPath]) -> bool {
        self.consents_to_loss(id) || self.policy.has_consenting_rule(id, object, fields, self.target.home())
    }

    /// The same, for the object as a whole.
    pub(crate) fn consents_to(&self, object: &Value) -> bool {
        self.has_consent(&ObjectId::of(object), object, &[FieldPath::default()])
    }

    /// Whether a `--consent` on the command line covers this object.
    pub(crate) fn has_consent_flag(&self, id: &ObjectId) -> bool {
        self.given.keys.consent.iter().any(|consent| consent.covers(id))
    }

    /// Whether the operator lets the applier delete this object. A rule that recreates it is no consent to that.
    pub(crate) fn consents_to_loss(&self, id: &ObjectId) -> bool {
        self.policy.consent.iter().any(|consent| consent.names(id, self.target.home()))
    }
}
