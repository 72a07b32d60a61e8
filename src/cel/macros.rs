//! The forms that bind a variable or leave an argument unevaluated: comprehensions, `cel.bind` and optionals.

use std::rc::Rc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr};

use super::compare::position;
use super::eval::Bindings;
use super::value::{Evaluated, Val};
use super::{Budget, Fault, library, operators};

/// A standard macro with one variable, which the parser has expanded.
pub(super) fn fold<'a>(scope: &mut Bindings<'a>, fold: &'a ComprehensionExpr) -> Evaluated<'a> {
    let range = scope.eval(&fold.iter_range)?;
    let items = if range.is_map() { range.keys(scope.budget)?.into() } else { range.items(scope.budget)? };
    let mut result = scope.eval(&fold.accu_init);
    for item in items.iter() {
        if !scope.with(&fold.accu_var, result.clone(), |scope| scope.test(&fold.loop_cond))? {
            break;
        }
        result = scope.with(&fold.accu_var, result, |scope| {
            scope.with(&fold.iter_var, Ok(item.clone()), |scope| scope.eval(&fold.loop_step))
        });
        scope.budget.spend(0)?;
    }
    scope.with(&fold.accu_var, result, |scope| scope.eval(&fold.result))
}

/// A macro that the parser leaves as a call, or `None` for an ordinary function.
pub(super) fn call<'a>(scope: &mut Bindings<'a>, call: &'a CallExpr) -> Option<Evaluated<'a>> {
    let target = call.target.as_deref()?;
    let variable = |expr: &'a IdedExpr| if let Expr::Ident(name) = &expr.expr { Some(name.as_str()) } else { None };
    let name: &str = &call.func_name;
    Some(match (name, call.args.as_slice()) {
        ("bind", [bound, value, body]) if variable(target) == Some("cel") => {
            let value = scope.eval(value);
            scope.with(variable(bound)?, value, |scope| scope.eval(body))
        }
        ("or" | "orValue", [fallback]) => or(scope, name, target, fallback),
        ("optMap" | "optFlatMap", [bound, body]) => map_optional(scope, name, target, variable(bound)?, body),
        ("sortBy", [bound, key]) => sort_by(scope, target, variable(bound)?, key),
        ("all" | "exists" | "existsOne" | "exists_one", [key, value, body]) => {
            Loop { target, key: variable(key)?, value: variable(value)? }.quantify(scope, name, body)
        }
        ("transformList" | "transformMap" | "transformMapEntry", [key, value, filter @ .., body]) => {
            Loop { target, key: variable(key)?, value: variable(value)? }.transform(scope, name, filter.first(), body)
        }
        _ => return None,
    })
}

fn or<'a>(scope: &mut Bindings<'a>, name: &str, target: &'a IdedExpr, fallback: &'a IdedExpr) -> Evaluated<'a> {
    let optional = scope.eval(target)?;
    match optional.content()? {
        Some(value) => Ok(if name == "or" { optional } else { value }),
        None => scope.eval(fallback),
    }
}

fn map_optional<'a>(
    scope: &mut Bindings<'a>,
    name: &str,
    target: &'a IdedExpr,
    variable: &'a str,
    body: &'a IdedExpr,
) -> Evaluated<'a> {
    let Some(value) = scope.eval(target)?.content()? else { return Ok(Val::Optional(None)) };
    let mapped = scope.with(variable, Ok(value), |scope| scope.eval(body))?;
    Ok(if name == "optMap" { Val::optional(Some(mapped)) } else { mapped })
}

fn sort_by<'a>(scope: &mut Bindings<'a>, target: &'a IdedExpr, variable: &'a str, key: &'a IdedExpr) -> Evaluated<'a> {
    let items = scope.eval(target)?.items(scope.budget)?;
    let mut keys = Vec::new();
    for item in items.iter() {
        keys.push(scope.with(variable, Ok(item.clone()), |scope| scope.eval(key))?);
    }
    library::sorted(&items, &keys, scope.budget)
}

/// A comprehension with two variables: index and item, or key and value.
struct Loop<'a> {
    target: &'a IdedExpr,
    key: &'a str,
    value: &'a str,
}

impl<'a> Loop<'a> {
    fn turn(&self, scope: &mut Bindings<'a>, (key, value): &(Val<'a>, Val<'a>), body: &'a IdedExpr) -> Evaluated<'a> {
        scope.with(self.key, Ok(key.clone()), |scope| scope.with(self.value, Ok(value.clone()), |s| s.eval(body)))
    }

    fn quantify(&self, scope: &mut Bindings<'a>, name: &str, body: &'a IdedExpr) -> Evaluated<'a> {
        let pairs = pairs(&scope.eval(self.target)?, scope.budget)?;
        if !matches!(name, "all" | "exists") {
            let mut count = 0;
            for pair in &pairs {
                count += usize::from(self.turn(scope, pair, body)?.truth()?);
            }
            return Ok(Val::Bool(count == 1));
        }
        let decisive = name == "exists";
        let mut result = Ok(!decisive);
        for pair in &pairs {
            result = operators::combine(decisive, result, self.turn(scope, pair, body).and_then(|value| value.truth()));
            if result == Ok(decisive) {
                break;
            }
            scope.budget.spend(0)?;
        }
        result.map(Val::Bool)
    }

    fn transform(
        &self,
        scope: &mut Bindings<'a>,
        name: &str,
        filter: Option<&'a IdedExpr>,
        body: &'a IdedExpr,
    ) -> Evaluated<'a> {
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for pair in pairs(&scope.eval(self.target)?, scope.budget)? {
            if !filter.map_or(Ok(true), |filter| self.turn(scope, &pair, filter)?.truth())? {
                continue;
            }
            let made = self.turn(scope, &pair, body)?;
            let merges = name == "transformMapEntry";
            for (key, value) in if merges { pairs(&made, scope.budget)? } else { vec![(pair.0, made)] } {
                if merges && position(&keys, &key, scope.budget)?.is_some() {
                    return Err(Fault::Runtime("a map gets one key twice"));
                }
                scope.budget.spend_items(2)?;
                keys.push(key);
                values.push(value);
            }
        }
        Ok(if name == "transformList" {
            Val::list(values)
        } else {
            Val::Map(Rc::new(keys.into_iter().zip(values).collect()))
        })
    }
}

fn pairs<'a>(range: &Val<'a>, budget: &Budget) -> Result<Vec<(Val<'a>, Val<'a>)>, Fault> {
    budget.spend_items(range.size().unwrap_or(0))?;
    match range {
        Val::Map(entries) => Ok(entries.to_vec()),
        Val::Object(object) => range
            .keys(budget)?
            .into_iter()
            .zip(object.fields())
            .map(|(key, (_, at))| Ok((key, at.read(budget)?)))
            .collect(),
        _ => Ok((0..).map(Val::Int).zip(range.items(budget)?.iter().cloned()).collect()),
    }
}
