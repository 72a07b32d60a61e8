//! The functions that a rule may call. A method's receiver is its first argument.

mod amounts;
mod formats;
mod lists;
mod net;
mod standard;
mod strings;
pub(super) mod time;
mod url;

pub(crate) use formats::fits_format;
pub(super) use lists::sorted;
pub(super) use url::Url;

use super::value::{Evaluated, Val};
use super::{Budget, Fault};

/// `None` if the library has no function of this name for these arguments.
type CallResult<'a> = Result<Option<Val<'a>>, Fault>;
type Library = for<'a> fn(&str, &[Val<'a>], &Budget) -> CallResult<'a>;

const LIBRARIES: [Library; 8] =
    [standard::call, strings::call, lists::call, amounts::call, time::call, net::call, url::call, formats::call];

pub(super) fn call<'a>(name: &str, args: &[Val<'a>], budget: &Budget) -> Evaluated<'a> {
    budget.spend_bytes(args.iter().map(Val::bytes).sum())?;
    for library in LIBRARIES {
        if let Some(value) = library(name, args, budget)? {
            return Ok(value);
        }
    }
    // The server has checked the rule's types, but it cannot foresee a null or the number in an int-or-string.
    let takes_text = matches!(name, "size" | "matches" | "contains" | "startsWith" | "endsWith" | "quantity");
    if takes_text && matches!(args.first(), Some(Val::Int(_) | Val::Null)) {
        return Err(Fault::NO_OVERLOAD);
    }
    let types: Vec<_> = args.iter().map(Val::type_name).collect();
    Err(Fault::unevaluated(format!("holdfast lacks the function {name}({})", types.join(", "))))
}
