//! Joins what the sets of values have shown into findings for the chart's author, each once and at its template.

use std::collections::BTreeSet;
use std::path::Path;

use super::trial::{Trial, is_broken};
use crate::kinds::Family;
use crate::model::object::ObjectId;
use crate::model::outcome::{Action, ConflictKind, Judged, Outcome, Removed};
use crate::model::path::PathStep;
use crate::model::remedy::{Goal, Means, Remedy};
use crate::model::status::Concern;
use crate::render::chart::{ChartFile, LocalChart};

pub(super) struct Findings<'a> {
    chart: &'a LocalChart,
    files: &'a [ChartFile],
    /// What has been told, by [`key`].
    seen: BTreeSet<String>,
    /// The Secrets that are generated anew. No release changes that, so it is no break of one.
    generated: BTreeSet<ObjectId>,
}

/// One fault of a template shows under many names and values.
fn key(object: &Judged) -> String {
    let fields =
        BTreeSet::from_iter(object.findings.iter().map(|finding| (&finding.rule, finding.path.pattern().to_string())));
    format!("{:?}", (&object.id.kind, &object.source, fields))
}

impl<'a> Findings<'a> {
    pub(super) fn new(chart: &'a LocalChart, files: &'a [ChartFile]) -> Self {
        Self { chart, files, seen: BTreeSet::new(), generated: BTreeSet::new() }
    }

    pub(super) fn of_next_release(&mut self, trials: &[Trial]) -> Outcome {
        let mut all = Outcome::default();
        for trial in trials {
            let (objects, removed) = self.news(trial, &mut all);
            for mut object in objects {
                let manifest = &trial.manifests[object.index].value;
                let means = match Family::of(manifest) {
                    _ if object.id.is_secret() && object.conflict == ConflictKind::Reach => {
                        self.generated.insert(object.id.clone());
                        // Whoever sets that switch may well set a password too.
                        if trial.variant.is_guess && !trial.variant.files.is_empty() {
                            object.action = Action::None;
                        }
                        Means::KeepSecretByLookup
                    }
                    Family::Job | Family::Pod => Means::MakeItAHook,
                    _ => Means::KeepFieldConstant,
                };
                // Its author counts on its being gone by the next upgrade.
                if manifest["spec"]["ttlSecondsAfterFinished"].is_number() {
                    object.action = Action::None;
                    object
                        .warnings
                        .push("it stops only an upgrade that comes within its ttlSecondsAfterFinished".to_owned());
                }
                all.objects.push(Judged { remedies: vec![Remedy::new(Goal::FixChart, means)], ..object });
            }
            let remedies = vec![Remedy::new(Goal::FixChart, Means::RenderInEveryRevision)];
            all.removed.extend(removed.into_iter().map(|removed| Removed { remedies: remedies.clone(), ..removed }));
        }
        all
    }

    /// Also gives the objects that each trial is the first to show. `lacking` is the version that a break needs, if the
    /// chart does not have it.
    pub(super) fn of_this_release(&mut self, trials: &[Trial], lacking: Option<&str>) -> (Outcome, Vec<Vec<ObjectId>>) {
        self.seen.clear();
        let remedies = Vec::from_iter(lacking.into_iter().flat_map(|version| {
            [
                Remedy::new(Goal::FixChart, Means::RenderAsBefore),
                Remedy::new(Goal::DeclareBreak, Means::SetVersion(version.to_owned())),
            ]
        }));
        let action = if lacking.is_some() { Action::Abort } else { Action::None };
        let (mut all, mut first_seen) = (Outcome::default(), Vec::new());
        for trial in trials {
            let (mut objects, removed) = self.news(trial, &mut all);
            objects.retain(|object| object.conflict != ConflictKind::Reach || !self.generated.contains(&object.id));
            let ids = objects.iter().map(|object| &object.id).chain(removed.iter().map(|removed| &removed.id));
            first_seen.push(ids.cloned().collect());
            all.objects.extend(objects.into_iter().map(|object| Judged {
                action,
                remedies: remedies.clone(),
                ..object
            }));
            all.removed.extend(removed.into_iter().map(|removed| Removed {
                action,
                remedies: remedies.clone(),
                ..removed
            }));
        }
        (all, first_seen)
    }

    /// What a trial shows that none before it has. `all` gets what could not be looked at.
    fn news(&mut self, trial: &Trial, all: &mut Outcome) -> (Vec<Judged>, Vec<Removed>) {
        let values = (!trial.variant.files.is_empty()).then(|| format!("this is with {}", trial.variant.name));
        let mut objects = Vec::new();
        for object in trial.outcome.objects.iter().filter(|object| is_broken(object)) {
            if self.seen.insert(key(object)) {
                objects.push(self.located(Judged { warnings: Vec::from_iter(values.clone()), ..object.clone() }));
            }
        }
        let mut removed = Vec::new();
        for gone in trial.losses(&trial.outcome) {
            let last = trial.installed_as(&gone.id);
            let template = last.and_then(|manifest| manifest.source.as_deref()).map(|source| self.file_of(source));
            if self.seen.insert(format!("{:?}", (&gone.id.kind, &template))) {
                let warnings = template.map(|file| format!("it comes from {file}")).into_iter().chain(values.clone());
                removed.push(Removed { warnings: warnings.collect(), ..gone.clone() });
            }
        }
        for (_, note) in trial.outcome.concerns.iter().filter(|(concern, _)| *concern == Concern::Failure) {
            all.raise(Concern::Failure, note);
        }
        (objects, removed)
    }

    /// Helm starts a template's name with that of the chart, whatever its folder is called.
    fn file_of(&self, source: &str) -> String {
        let within = source.split_once('/').map_or(source, |(_, within)| within);
        format!("{}/{within}", self.chart.name.trim_end_matches('/')).trim_start_matches("./").to_owned()
    }

    fn located(&self, mut object: Judged) -> Judged {
        let Some(source) = object.source.take() else { return object };
        let file = self.file_of(&source);
        let template =
            self.files.iter().find(|own| source.split_once('/').is_some_and(|(_, path)| own.path == Path::new(path)));
        let line = template.and_then(ChartFile::text).and_then(|template| line_of(template, &object));
        object.source = Some(line.map_or(file.clone(), |line| format!("{file}:{line}")));
        object.file = Some(file);
        object
    }
}

/// The line of the deepest key of an object's first finding that the template spells out, after its kind.
fn line_of(template: &str, object: &Judged) -> Option<usize> {
    let lines = Vec::from_iter(template.lines().map(|line| line.trim_start_matches([' ', '-'])));
    let mut at =
        lines.iter().position(|line| line.starts_with("kind:") && line.contains(&*object.id.kind)).unwrap_or(0);
    for step in object.findings.first()?.path.steps() {
        let PathStep::Key(key) = step else { continue };
        let Some(further) = lines[at..].iter().position(|line| line.starts_with(&format!("{key}:"))) else { break };
        at += further;
    }
    Some(at + 1)
}
