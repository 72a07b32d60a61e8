//! Finds which fields of a variable a rule reads, to tell a transition rule and what it is about.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};

use super::typed::unescape;

/// The distinct chains of field names that are selected from `variable`.
pub(super) fn of(expr: &IdedExpr, variable: &str) -> Vec<Vec<String>> {
    let mut chains = Vec::new();
    let mut pending = vec![expr];
    while let Some(expr) = pending.pop() {
        if let Some(chain) = chain(expr, variable) {
            chains.push(chain);
            continue;
        }
        match &expr.expr {
            Expr::Select(select) => pending.push(&select.operand),
            Expr::Call(call) => pending.extend(call.target.as_deref().into_iter().chain(&call.args)),
            Expr::List(list) => pending.extend(&list.elements),
            Expr::Comprehension(fold) => pending.extend([&fold.iter_range, &fold.loop_step]),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        pending.extend([&entry.key, &entry.value]);
                    }
                }
            }
            Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
    }
    chains.sort();
    chains.dedup();
    chains
}

fn chain(expr: &IdedExpr, variable: &str) -> Option<Vec<String>> {
    let (operand, field): (&IdedExpr, String) = match &expr.expr {
        Expr::Ident(name) => return (name == variable).then(Vec::new),
        Expr::Select(select) => (&select.operand, unescape(&select.field).into_owned()),
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            ("value", []) => return chain(call.target.as_deref()?, variable),
            (name, [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }]) => match name {
                operators::OPT_SELECT => (operand, unescape(key.inner()).into_owned()),
                operators::INDEX | operators::OPT_INDEX => (operand, key.inner().to_owned()),
                _ => return None,
            },
            _ => return None,
        },
        _ => return None,
    };
    let mut fields = chain(operand, variable)?;
    fields.push(field);
    Some(fields)
}
