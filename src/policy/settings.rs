//! Merges flags, the policy file and a manifest's annotations. Nothing else ranks one above another.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::kinds::KindName;
use super::options::{Applier, Host, Options, Probe};
use super::renderer::Renderer;
use super::{Consent, Declared, Marker, ON_CHANGE, OldVolume, OnChange, OnError, Policy, Renamed, Rule, mark};
use crate::kinds::formats::DataFormat;
use crate::model::helm::ReleaseId;
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::model::version::KubeVersion;
use crate::model::words::closest;

/// The settings of one run, or those that one source gives. What is not skipped is a key of the policy file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping of a policy's keys")]
pub(crate) struct Settings {
    pub(crate) rules: Vec<Rule>,
    pub(crate) immutable: Vec<Declared>,
    pub(crate) formats: Vec<DataFormat>,
    pub(crate) on_change: Option<OnChange>,
    pub(crate) consent: Vec<Consent>,
    pub(crate) skip: Vec<Consent>,
    pub(crate) mark_for: Vec<Marker>,
    pub(crate) old_volume: Option<OldVolume>,
    pub(crate) clear_finalizers: bool,
    pub(crate) move_data: bool,
    pub(crate) renamed: Vec<Renamed>,
    pub(crate) copy_image: Option<String>,
    pub(crate) namespace: Option<String>,
    pub(crate) applier: Option<Applier>,
    pub(crate) field_manager: Option<String>,
    pub(crate) kube_version: Option<KubeVersion>,
    pub(crate) strict: bool,
    pub(crate) no_prune: bool,
    pub(crate) show_env: bool,
    pub(crate) show_values: bool,
    pub(crate) probe: Option<Probe>,
    pub(crate) on_error: Option<OnError>,
    pub(crate) context: Option<String>,
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) timeout: Option<String>,
    pub(crate) live: Option<PathBuf>,
    pub(crate) previous: Option<PathBuf>,
    pub(crate) report: Option<PathBuf>,
    pub(crate) verbose: bool,
    /// The folder that the KRM function builds, when kustomize runs it as a generator.
    pub(crate) kustomization: Option<String>,

    // What the host knows. `Options` describes most of these.
    #[serde(skip)]
    pub(crate) host: Host,
    /// The run's own namespace, where `namespace` is not given or is that of one release among many.
    #[serde(skip)]
    pub(crate) home: Option<String>,
    #[serde(skip)]
    pub(crate) release: Option<ReleaseId>,
    #[serde(skip)]
    pub(crate) server_side: Option<bool>,
    #[serde(skip)]
    pub(crate) force_conflicts: bool,
    #[serde(skip)]
    pub(crate) replace: bool,
    /// A kustomization's local configuration, whose names its references follow like any others.
    #[serde(skip)]
    pub(crate) unapplied: Vec<Value>,
    /// Whether Helm installs the release, so that it runs other hooks. Otherwise its record tells.
    #[serde(skip)]
    pub(crate) installs: bool,
    #[serde(skip)]
    pub(crate) no_hooks: bool,
    /// Whether Helm adopts objects that are not the release's.
    #[serde(skip)]
    pub(crate) takes_ownership: bool,
    /// Whether Helm rendered the chart with nothing for its `lookup` to find.
    #[serde(skip)]
    pub(crate) no_lookup: bool,
    /// Whether the stream is known to leave out objects that stay.
    #[serde(skip)]
    pub(crate) partial: bool,
    /// Whether Helm uninstalls the release. It then reads `keep` from its record, and not from the live objects.
    #[serde(skip)]
    pub(crate) uninstalls: bool,
    /// Whether Helm rolls the release back, and so runs other hooks.
    #[serde(skip)]
    pub(crate) rolls_back: bool,
    /// Whether Helm uninstalls or rolls back after a failure.
    #[serde(skip)]
    pub(crate) undoes_failure: bool,
    /// Asks the Helm that applies the manifests for its version. That starts a process, so it waits for a reason.
    #[serde(skip)]
    pub(crate) helm_version: Option<fn() -> Option<semver::Version>>,
    /// Set where the host renders the chart itself.
    #[serde(skip)]
    pub(crate) renderer: Option<Renderer>,
    #[serde(skip)]
    pub(crate) flags: OneOffFlags,
    /// Whether Helm writes nothing in this run, and so has not installed the chart's `crds/`.
    #[serde(skip)]
    pub(crate) is_dry_run: bool,
    /// Whether a conflict is pinned where no flag, rule or annotation speaks, if that pin is a wise one.
    #[serde(skip)]
    pub(crate) pins_unasked: bool,
    /// Whether the run goes on to plan the replacement of what it marks.
    #[serde(skip)]
    pub(crate) plans: bool,
    /// The Flux Kustomization that applies the manifests, and prunes what they drop.
    #[serde(skip)]
    pub(crate) applied_by: Option<ObjectId>,
    /// Its `spec.force`.
    #[serde(skip)]
    pub(crate) force: bool,
    /// The CRDs that something else applies before the manifests.
    #[serde(skip)]
    pub(crate) definitions: Arc<[Value]>,
    /// Whether, with no `--probe`, every object that changes gets a dry run.
    #[serde(skip)]
    pub(crate) probes_changes: bool,
    /// Whether a run that stops goes on to work out what would resolve all of it.
    #[serde(skip)]
    pub(crate) advises: bool,
    /// Whether the spelling of kinds and fields is not to be checked again.
    #[serde(skip)]
    pub(crate) is_vetted: bool,
    /// A policy file's keys as it gives them, since one that is set to its default still beats an earlier file's.
    #[serde(skip)]
    pub(crate) written: Map<String, Value>,
}

/// What the command line asks for this one run. A policy may say the same for years, and mostly to no effect.
#[derive(Clone, Debug, Default)]
pub(crate) struct OneOffFlags {
    pub(crate) consent: Vec<Consent>,
    pub(crate) renamed: Vec<Renamed>,
    pub(crate) move_data: bool,
}

impl Settings {
    /// These flags, with the policy's key wherever a flag was not given. Consents and skips add up.
    pub(crate) fn over(self, Policy(file): Policy) -> Self {
        let name = |flag: Option<String>, key: Option<String>| flag.or(key).filter(|name| !name.is_empty());
        Self {
            rules: file.rules,
            immutable: file.immutable,
            formats: file.formats,
            flags: OneOffFlags {
                consent: self.consent.clone(),
                renamed: self.renamed.clone(),
                move_data: self.move_data,
            },
            kustomization: file.kustomization,
            on_change: self.on_change.or(file.on_change),
            consent: [self.consent, file.consent].concat(),
            skip: [self.skip, file.skip].concat(),
            mark_for: if self.mark_for.is_empty() { file.mark_for } else { self.mark_for },
            old_volume: self.old_volume.or(file.old_volume),
            clear_finalizers: self.clear_finalizers || file.clear_finalizers,
            move_data: self.move_data || file.move_data,
            renamed: if self.renamed.is_empty() { file.renamed } else { self.renamed },
            copy_image: name(self.copy_image, file.copy_image),
            namespace: name(self.namespace, file.namespace),
            applier: self.applier.or(file.applier),
            field_manager: self.field_manager.or(file.field_manager),
            kube_version: self.kube_version.or(file.kube_version),
            strict: self.strict || file.strict,
            no_prune: self.no_prune || file.no_prune,
            show_env: self.show_env || file.show_env,
            show_values: self.show_values || file.show_values,
            probe: self.probe.or(file.probe),
            on_error: self.on_error.or(file.on_error),
            context: name(self.context, file.context),
            kubeconfig: self.kubeconfig.or(file.kubeconfig),
            timeout: self.timeout.or(file.timeout),
            live: self.live.or(file.live),
            previous: self.previous.or(file.previous),
            report: self.report.or(file.report),
            verbose: self.verbose || file.verbose,
            ..self
        }
    }

    /// Every kind that a flag or the policy names.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &KindName> {
        let named = self.consent.iter().chain(&self.skip).map(|own| &own.kind);
        let matched = self.rules.iter().filter_map(|rule| rule.matcher.kind.as_ref());
        matched.chain(self.immutable.iter().map(|own| &own.kind)).chain(named)
    }

    /// Whether a flag or the policy names any kind or field.
    pub(crate) fn names_any(&self) -> bool {
        !self.rules.is_empty() || self.kinds().next().is_some()
    }

    /// The first rule that matches a conflict at `field` of this object.
    fn rule_for(&self, id: &ObjectId, manifest: &Value, field: &FieldPath) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.on_change.is_some() && rule.matcher.matches(id, manifest, field))
    }

    /// The first matching rule, then the object's mark or annotation, then the flag. An explicit abort beats the
    /// object's own word, since a chart may be a stranger's.
    pub(crate) fn on_change_for(&self, id: &ObjectId, manifest: &Value, live: &Value, field: &FieldPath) -> OnChange {
        let by_rule = self.rule_for(id, manifest, field).and_then(|rule| rule.on_change);
        let sources = [
            (by_rule, "a rule of the policy"),
            (self.on_change.filter(|flag| *flag == OnChange::Abort), "--on-change"),
            (mark::is_for(manifest, live).then_some(OnChange::Recreate), "its mark"),
            (annotated(manifest).ok().flatten(), "its annotation"),
            (self.on_change, "--on-change"),
        ];
        let first = sources.into_iter().find_map(|(action, source)| Some((action?, source)));
        let default = if self.pins_unasked { OnChange::Pin } else { OnChange::Abort };
        let (action, source) = first.unwrap_or((default, "default"));
        log::debug!("{id}: {field}: the policy is {action:?}, by {source}");
        action
    }

    /// Whether the operator lets this object through unjudged. No annotation can.
    pub(crate) fn skips(&self, id: &ObjectId, manifest: &Value) -> bool {
        self.skip.iter().any(|name| name.covers(id))
            || self.rules.iter().any(|rule| rule.skip && rule.matcher.matches(id, manifest, &FieldPath::default()))
    }

    /// For a run that can edit nothing: every conflict stops it, and only skips and consent count.
    pub(crate) fn without_remedies(&self) -> Self {
        let rules = self.rules.iter().filter(|rule| rule.skip).map(|rule| Rule { on_change: None, ..rule.clone() });
        Self {
            rules: rules.collect(),
            on_change: Some(OnChange::Abort),
            mark_for: Vec::new(),
            move_data: false,
            strict: false,
            advises: false,
            ..self.clone()
        }
    }

    /// Whether Helm itself applies the manifests, so that it runs the hooks among them.
    pub(crate) fn is_by_helm(&self) -> bool {
        self.host == Host::Helm || (self.host == Host::Flux && self.applied_by.is_none())
    }

    /// Whether the applier may delete what the manifests lack. No flag keeps Helm or Flux from it.
    pub(crate) fn may_prune(&self) -> bool {
        let is_told_not_to = self.no_prune && !matches!(self.host, Host::Helm | Host::Flux);
        !self.partial && !is_told_not_to
    }

    /// Whether a flag or a rule asks for any recreation.
    pub(crate) fn may_recreate(&self) -> bool {
        let mut actions = self.rules.iter().filter_map(|rule| rule.on_change).chain(self.on_change);
        self.move_data || actions.any(|action| action == OnChange::Recreate)
    }

    /// Whether the operator has named this object, by flag or in a rule for one of these fields.
    pub(crate) fn has_consent(&self, id: &ObjectId, object: &Value, fields: &[FieldPath]) -> bool {
        let mut rules = fields.iter().filter_map(|field| self.rule_for(id, object, field));
        self.consents_to_loss(id) || rules.any(|rule| rule.is_consent(id, self.home()))
    }

    /// Whether the operator lets the applier delete this object. A rule that recreates it is no consent to that.
    pub(crate) fn consents_to_loss(&self, id: &ObjectId) -> bool {
        self.consent.iter().any(|consent| consent.names(id, self.home()))
    }

    /// The namespace that consent means where it gives none.
    pub(crate) fn home(&self) -> Option<&str> {
        self.home.as_deref().or(self.namespace.as_deref())
    }

    /// Whether a flag or a rule chooses this action for a field, and not just a default or the manifest itself.
    pub(crate) fn asks_for(&self, action: OnChange, id: &ObjectId, manifest: &Value, field: &FieldPath) -> bool {
        let by_rule = self.rule_for(id, manifest, field).and_then(|rule| rule.on_change);
        by_rule.or(self.on_change) == Some(action)
    }

    /// Whether this run, or an applier that the operator has named, replaces what is marked.
    pub(crate) fn acts_on_marks(&self) -> bool {
        self.plans || self.host == Host::Flux || !self.mark_for.is_empty()
    }

    pub(crate) fn may_move_data(&self) -> bool {
        self.move_data || self.rules.iter().any(|rule| rule.move_data == Some(true))
    }

    /// Whether the data of a claim, or of a StatefulSet's claims, is to go with it. No annotation can ask for that.
    pub(crate) fn moves_data(&self, id: &ObjectId, object: &Value) -> bool {
        let rules = self.rules.iter().filter(|rule| rule.matcher.matches(id, object, &FieldPath::default()));
        rules.filter_map(|rule| rule.move_data).next().unwrap_or(self.move_data)
    }

    /// The name that the operator says a claim or a claim template had.
    pub(crate) fn earlier_name(&self, new: &str) -> Option<&str> {
        self.renamed.iter().find(|own| own.new == new).map(|own| own.old.as_str())
    }

    /// What becomes of a replaced object's volume, and whether its finalizers are cleared.
    pub(crate) fn disposal_for(&self, manifest: &Value, fields: &[FieldPath]) -> (OldVolume, bool) {
        let id = ObjectId::of(manifest);
        let rules = || fields.iter().filter_map(|field| self.rule_for(&id, manifest, field));
        let old_volume = rules().find_map(|rule| rule.old_volume).or(self.old_volume).unwrap_or_default();
        (old_volume, rules().find_map(|rule| rule.clear_finalizers).unwrap_or(self.clear_finalizers))
    }
}

impl From<&Options> for Settings {
    fn from(options: &Options) -> Self {
        let Options { policy, consent, skip, mark_for, namespace, field_manager, release, .. } = options.clone();
        let flags = Self {
            on_change: options.on_change,
            consent,
            mark_for,
            namespace,
            applier: options.applier,
            field_manager,
            strict: options.strict,
            show_env: options.show_env,
            show_values: options.show_values,
            skip,
            host: options.host,
            release,
            server_side: options.server_side,
            force_conflicts: options.force_conflicts,
            replace: options.replace,
            advises: true,
            ..Self::default()
        };
        flags.over(policy)
    }
}

/// What a manifest's own annotation asks for.
pub(crate) fn annotated(manifest: &Value) -> Result<Option<OnChange>, String> {
    let value = &manifest["metadata"]["annotations"][ON_CHANGE];
    Option::deserialize(value).map_err(|_| {
        let meant = closest(value.as_str().unwrap_or_default(), ["pin", "recreate", "abort"].into_iter());
        let hint = meant.map(|word| format!("; did you mean {word:?}?")).unwrap_or_default();
        format!("{}: the annotation {ON_CHANGE} takes pin, recreate or abort{hint}", ObjectId::of(manifest))
    })
}
