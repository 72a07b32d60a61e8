//! What holdfast writes, as kubectl reads it.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::input::{POLICY, frozen, with_policy};

#[test]
fn a_pinned_string_stays_a_string() {
    for text in ["yes", "on", "N", "0644", "1e3", "1_000", "null", "~", "", "2024-01-01", "a: b # c", "two\nlines\n"] {
        let output = with_policy(&frozen(&json!(text).to_string()), POLICY, &frozen("new")).ok();
        let kubectl = Sandbox::offline().kubectl().words("label --local -f - -o json a=b").stdin(&output.stdout);
        assert_eq!(kubectl.ok().json()["data"]["mode"], text, "{output}");
    }
}
