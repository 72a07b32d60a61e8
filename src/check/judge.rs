//! Judges one manifest by the rules, with no dry run.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ScopedJoinHandle};

use serde_json::Value;

use super::{Case, Cause, Class, Judgement, Run, Subject, conflicts, custom, faults, standing, unresolved};
use crate::live::Origin;
use crate::object::text;
use crate::path::FieldPath;
use crate::predict::{Prediction, Style};
use crate::rules::builtin::RULES;
use crate::schema::Shape;

/// Fewer objects than this are not worth a thread.
const MIN_SHARE: usize = 32;
/// More threads than this gain little, and each has memory of its own.
const MAX_THREADS: usize = 8;
/// Objects and CEL rules are walked recursively.
const STACK_BYTES: usize = 8 << 20;

impl Run<'_> {
    /// Judges every object as it came in, on all processors where there are threads.
    pub(super) fn judge_all(&self) -> Vec<Judgement> {
        let next = AtomicUsize::new(0);
        let work = || {
            let taken = std::iter::from_fn(|| self.subjects.get(next.fetch_add(1, Ordering::Relaxed)));
            taken
                .map(|subject| (subject.index, self.judge(subject, subject.manifest)))
                .collect::<Vec<(usize, Judgement)>>()
        };
        let threads = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MAX_THREADS)
            .min(self.subjects.len() / MIN_SHARE);
        let mut all = match threads {
            0 | 1 => work(),
            _ => thread::scope(|scope| {
                let start = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
                let others: Vec<_> = (1..threads).filter_map(start).collect();
                let finish = |other: ScopedJoinHandle<'_, _>| other.join().unwrap_or_else(|panic| resume_unwind(panic));
                work().into_iter().chain(others.into_iter().flat_map(finish)).collect()
            }),
        };
        all.sort_by_key(|(index, _)| *index);
        all.into_iter().map(|(_, judgement)| judgement).collect()
    }

    /// `manifest` is the subject's own, or an edit of it.
    pub(crate) fn judge(&self, subject: &Subject, manifest: &Value) -> Judgement {
        let unknown = |cause: Cause| Judgement { causes: vec![cause], premature: true, ..Judgement::default() };
        if let Some(cause) = unresolved::in_name(subject, self.options) {
            return unknown(cause);
        }
        match Case::new(self, subject, manifest) {
            Ok(case) => judge(&case),
            Err(why) => unknown(Cause::doubt("not-looked-up", format!("Its live state is unknown: {why}."))),
        }
    }
}

fn judge(case: &Case) -> Judgement {
    let mut found = by_rules(case);
    unresolved::soften(case, &mut found);
    found
}

pub(super) fn by_rules(case: &Case) -> Judgement {
    let mut found = Judgement { exists: case.prediction.is_some(), ..Judgement::default() };
    match &case.prediction {
        Some(prediction) => update(case, prediction, &mut found),
        None => creation(case, &mut found),
    }
    let managed = FieldPath::of(&["metadata", "managedFields"]);
    if matches!(case.method.style, Style::Apply { .. })
        && managed.get(case.subject.manifest).is_some_and(Value::is_array)
    {
        let reason = "Server-side apply refuses a manifest that has managed fields; remove them.";
        found.causes.push(case.cause(Class::Invalid, "managed-fields", &managed, reason).beyond_probes());
    }
    standing::assess(case, &mut found);
    found
}

/// A first install passes; what looks wrong in it is left to a dry run, or else warned of.
fn creation(case: &Case, found: &mut Judgement) {
    let (_, flaws) = case.model.afresh(&case.subject.id, &case.sent);
    let mut doubted = Judgement::default();
    faults::decoding(case, &flaws, &mut doubted);
    unresolved::soften(case, &mut doubted);
    let warn = |cause: &Cause| format!("{}: {}", cause.finding.path, cause.finding.reason);
    found.warnings.extend(doubted.causes.iter().filter(|cause| cause.class == Class::Invalid).map(warn));
    found.warnings.append(&mut doubted.warnings);
    found.suspect = !flaws.is_empty() || !matches!(case.model.shape, Shape::Builtin(..));
    found.premature = doubted.premature || case.subject.id.name.is_empty();
    custom::served(case, found);
    let Case { run, subject, .. } = case;
    let guessed = run.options.namespace.is_none() && text(subject.manifest, "/metadata/namespace").is_empty();
    if let Some(other) = (guessed && run.live.origin == Origin::List).then(|| run.live.elsewhere(&subject.id)).flatten()
    {
        let why = format!("It names no namespace, and the live objects have one of its name in {other}; pass -n.");
        found.causes.push(Cause::doubt("unknown-namespace", why));
    }

    // The second of two copies updates the first.
    let Some(first) = case.run.rendered(&case.subject.id).filter(|first| first.index < case.subject.index) else {
        return;
    };
    if !first.id.name.is_empty() && first.manifest != case.subject.manifest {
        let created = case.model.afresh(&first.id, first.manifest).0;
        let again = judge(&Case::against(case.run, case.subject, &case.sent, Some(created)));
        for mut cause in again.causes.into_iter().filter(Cause::can_be_pinned) {
            cause.finding.reason =
                "The stream has this object twice, and the second copy cannot update the first.".into();
            found.causes.push(Cause { class: Class::Invalid, ..cause.beyond_probes() });
        }
    }
}

fn update(case: &Case, prediction: &Prediction, found: &mut Judgement) {
    let id = &case.subject.id;
    let applies = matches!(case.method.style, Style::Apply { .. });
    if !applies && prediction.merged == case.live && !case.method.blind {
        return;
    }
    faults::decoding(case, &prediction.flaws, found);
    let undecodable: Vec<_> = found.causes.iter().map(|cause| cause.place().clone()).collect();

    conflicts::find(case, prediction, &undecodable, found);
    found.blind = case.method.blind && RULES.iter().any(|rule| rule.is_for(id) && rule.kinds != ["*"]);

    match case.model.shape {
        Shape::Builtin(..) if undecodable.is_empty() => faults::validity(case, prediction, found),
        Shape::Builtin(..) => {}
        Shape::Custom(_) | Shape::Unknown => custom::update(case, prediction, found),
    }
    if case.method.style == (Style::Apply { force: false }) {
        found
            .causes
            .extend(prediction.contested.iter().map(|field| standing::owned(case, &field.path, &field.manager)));
    }
}
