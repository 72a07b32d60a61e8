//! Merges flags, the policy file and a manifest's annotations. Nothing else ranks one above another.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::kinds::KindName;
use super::{Applier, Consent, Declared, Marker, ON_CHANGE, OldVolume, OnChange, OnError, Probe, Renamed, Rule, mark};
use crate::kinds::formats::DataFormat;
use crate::model::object::ObjectId;
use crate::model::path::FieldPath;
use crate::model::version::KubeVersion;
use crate::model::words::closest;

/// A policy file's `spec`. Apart from `rules`, `immutable` and `formats`, its keys stand in for the flags of the same
/// name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping of a policy's keys")]
pub struct Policy {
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
    pub(crate) all_at_once: bool,
    pub(crate) max_downtime: Option<String>,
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
    /// A policy file's keys as it gives them, since one that is set to its default still beats an earlier file's.
    #[serde(skip)]
    pub(crate) written: Map<String, Value>,
}

impl Policy {
    /// These flags, with the policy's key wherever a flag was not given. Consents and skips add up.
    pub(crate) fn flags_over(self, file: Self) -> Self {
        let name = |flag: Option<String>, key: Option<String>| flag.or(key).filter(|name| !name.is_empty());
        Self {
            rules: file.rules,
            immutable: file.immutable,
            formats: file.formats,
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
            all_at_once: self.all_at_once || file.all_at_once,
            max_downtime: self.max_downtime.or(file.max_downtime),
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
            written: Map::new(),
        }
    }

    /// Every kind that a flag or the policy names.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &KindName> {
        let named = self.consent.iter().chain(&self.skip).map(|named| &named.kind);
        let matched = self.rules.iter().filter_map(|rule| rule.matcher.kind.as_ref());
        matched.chain(self.immutable.iter().map(|declared| &declared.kind)).chain(named)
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
    /// It comes with the name of its source, for the log.
    pub(crate) fn on_change_for(
        &self,
        id: &ObjectId,
        manifest: &Value,
        live: &Value,
        field: &FieldPath,
    ) -> Option<(OnChange, &'static str)> {
        let by_rule = self.rule_for(id, manifest, field).and_then(|rule| rule.on_change);
        let sources = [
            (by_rule, "a rule of the policy"),
            (self.on_change.filter(|flag| *flag == OnChange::Abort), "--on-change"),
            (mark::is_for(manifest, live).then_some(OnChange::Recreate), "its mark"),
            (annotated(manifest).ok().flatten(), "its annotation"),
            (self.on_change, "--on-change"),
        ];
        sources.into_iter().find_map(|(action, source)| Some((action?, source)))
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
            ..self.clone()
        }
    }

    pub(crate) fn names_cluster(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    /// Whether a flag or a rule asks for any recreation.
    pub(crate) fn may_recreate(&self) -> bool {
        let mut actions = self.rules.iter().filter_map(|rule| rule.on_change).chain(self.on_change);
        self.move_data || actions.any(|action| action == OnChange::Recreate)
    }

    /// Whether the rule for one of these fields names this very object. `home` is the run's namespace.
    pub(crate) fn has_consenting_rule(
        &self,
        id: &ObjectId,
        object: &Value,
        fields: &[FieldPath],
        home: Option<&str>,
    ) -> bool {
        let mut rules = fields.iter().filter_map(|field| self.rule_for(id, object, field));
        rules.any(|rule| rule.is_consent(id, home))
    }

    /// Whether a flag or a rule chooses this action for a field, and not just a default or the manifest itself.
    pub(crate) fn asks_for(&self, action: OnChange, id: &ObjectId, manifest: &Value, field: &FieldPath) -> bool {
        let by_rule = self.rule_for(id, manifest, field).and_then(|rule| rule.on_change);
        by_rule.or(self.on_change) == Some(action)
    }

    pub(crate) fn may_move_data(&self) -> bool {
        self.move_data || self.rules.iter().any(|rule| rule.move_data == Some(true))
    }

    /// Whether the data of a claim, or of a StatefulSet's claims, is to go with it. No annotation can ask for that.
    pub(crate) fn moves_data(&self, id: &ObjectId, object: &Value) -> bool {
        let rules = self.rules.iter().filter(|rule| rule.matcher.matches(id, object, &FieldPath::default()));
        rules.filter_map(|rule| rule.move_data).next().unwrap_or(self.move_data)
    }

    /// The name that the operator says a workload, a claim or a claim template had.
    pub(crate) fn earlier_name(&self, new: &str) -> Option<&str> {
        self.renamed.iter().find(|renamed| renamed.new == new).map(|renamed| renamed.old.as_str())
    }

    /// What becomes of a replaced object's volume, and whether its finalizers are cleared.
    pub(crate) fn disposal_for(&self, manifest: &Value, fields: &[FieldPath]) -> (OldVolume, bool) {
        let id = ObjectId::of(manifest);
        let rules = || fields.iter().filter_map(|field| self.rule_for(&id, manifest, field));
        let old_volume = rules().find_map(|rule| rule.old_volume).or(self.old_volume).unwrap_or_default();
        (old_volume, rules().find_map(|rule| rule.clear_finalizers).unwrap_or(self.clear_finalizers))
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
