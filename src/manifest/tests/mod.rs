//! The module's behaviour, seen through its public interface.

mod fuzz;
mod limits;
mod reading;
mod writing;

use super::*;

fn one(text: &str) -> Value {
    let mut values = parse(text).unwrap_or_else(|error| panic!("{error} in {text:?}"));
    assert_eq!(values.len(), 1, "{text:?}");
    values.remove(0)
}
