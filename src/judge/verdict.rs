//! Judges one manifest by the rules, with no dry run.

use serde_json::Value;

use super::{
    ApplyRequest, Category, Judgement, Problem, Rendered, Upgrade, custom, directive, immutable, invalid, keys,
    leftover, managers, preconditions, size, unresolved,
};
use crate::applier::{Method, Prediction, Strategy};
use crate::kinds::rules::RULES;
use crate::live::Origin;
use crate::model::object::text;
use crate::model::parallel;
use crate::model::path::FieldPath;
use crate::schema::Shape;

impl Upgrade<'_> {
    /// Judges every object as it came in.
    pub(crate) fn judge_all(&self) -> Vec<Judgement> {
        parallel::map(self.objects, |rendered| self.judge_object(rendered))
    }

    /// `manifest` is the object's own, or an edit of it.
    pub(crate) fn judge(&self, rendered: &Rendered, manifest: &Value) -> Judgement {
        let unknown =
            |problem: Problem| Judgement { problems: vec![problem], dry_run_misleads: true, ..Judgement::default() };
        if let Some(problem) = unresolved::in_name(rendered, self.run) {
            return unknown(problem);
        }
        let found = match ApplyRequest::new(self, rendered, manifest) {
            Ok(request) => judge(&request),
            Err(why) => unknown(Problem::unchecked("not-looked-up", format!("Its live state is unknown: {why}."))),
        };
        log::debug!("{}: the rules give {found}", rendered.id);
        found
    }
}

fn judge(request: &ApplyRequest) -> Judgement {
    let Method { applier, strategy, manager, .. } = &request.method;
    log::debug!("{}: the applier is {applier}, by {strategy:?}, as {manager}", request.rendered.id);
    let mut found = by_rules(request);
    unresolved::allow_for_placeholders(request, &mut found);
    managers::second_apply(request, &mut found);
    leftover::advise(request, &mut found.problems);
    directive::honour(request, &mut found);
    found
}

pub(super) fn by_rules(request: &ApplyRequest) -> Judgement {
    let mut found = Judgement { exists: request.prediction.is_some(), ..Judgement::default() };
    match &request.prediction {
        Some(prediction) => update(request, prediction, &mut found),
        None => creation(request, &mut found),
    }
    let managed = FieldPath::of(&["metadata", "managedFields"]);
    if matches!(request.method.strategy, Strategy::Apply { .. })
        && managed.get(request.rendered.manifest).is_some_and(Value::is_array)
    {
        let reason = "Server-side apply refuses a manifest that has managed fields; remove them.";
        found.problems.push(request.problem(Category::Invalid, "managed-fields", &managed, reason).outlasts_dry_run());
    }
    keys::check(request, &mut found);
    size::check(request, &mut found);
    preconditions::check(request, &mut found);
    found
}

/// The rules know only what the server cannot decode. All else that is wrong in a new object takes a dry run.
fn creation(request: &ApplyRequest, found: &mut Judgement) {
    let (_, decode_errors) = request.decoder.as_created(&request.rendered.id, &request.sent);
    let mut decoded = Judgement::default();
    invalid::decoding(request, &decode_errors, &mut decoded);
    unresolved::allow_for_placeholders(request, &mut decoded);
    found.problems.append(&mut decoded.problems);
    found.warnings.append(&mut decoded.warnings);
    found.suspect = !decode_errors.is_empty() || !matches!(request.decoder.shape, Shape::Builtin(..));
    found.dry_run_misleads = decoded.dry_run_misleads || request.rendered.id.name.is_empty();
    custom::served(request, found);
    let ApplyRequest { upgrade, rendered, .. } = request;
    let guessed = upgrade.run.target.namespace.is_none() && text(rendered.manifest, "/metadata/namespace").is_empty();
    if let Some(other) =
        (guessed && upgrade.live.origin == Origin::List).then(|| upgrade.live.elsewhere(&rendered.id)).flatten()
    {
        let why = format!("It names no namespace, and the live objects have one of its name in {other}; pass -n.");
        found.problems.push(Problem::unchecked("unknown-namespace", why));
    }

    // The second of two copies updates the first.
    let Some(first) =
        request.upgrade.rendered(&request.rendered.id).filter(|first| first.index < request.rendered.index)
    else {
        return;
    };
    if !first.id.name.is_empty() && first.manifest != request.rendered.manifest {
        let created = request.decoder.as_created(&first.id, first.manifest).0;
        let again = judge(&ApplyRequest::against(request.upgrade, request.rendered, &request.sent, Some(created)));
        for mut problem in again.problems.into_iter().filter(Problem::can_be_pinned) {
            problem.finding.reason =
                "The stream has this object twice, and the second copy cannot update the first.".into();
            found.problems.push(Problem { category: Category::Invalid, ..problem.outlasts_dry_run() });
        }
    }
}

fn update(request: &ApplyRequest, prediction: &Prediction, found: &mut Judgement) {
    let id = &request.rendered.id;
    let applies = matches!(request.method.strategy, Strategy::Apply { .. });
    if !applies && prediction.merged == request.live && !request.method.last_applied_unknown {
        return;
    }
    invalid::decoding(request, &prediction.decode_errors, found);
    let undecodable: Vec<_> = found.problems.iter().map(|problem| problem.path().clone()).collect();

    immutable::find(request, prediction, &undecodable, found);
    found.last_applied_unknown =
        request.method.last_applied_unknown && RULES.iter().any(|rule| rule.is_for(id) && rule.kinds != ["*"]);

    match request.decoder.shape {
        Shape::Builtin(..) if undecodable.is_empty() => invalid::validity(request, prediction, found),
        Shape::Builtin(..) => {}
        Shape::Custom(_) | Shape::Unknown => custom::update(request, prediction, found),
    }
    managers::conflicts(request, prediction, found);
}
