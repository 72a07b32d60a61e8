//! One object, filtered against live state and a policy that are given as text.

use super::{Run, Sandbox};

/// A policy that pins.
pub const POLICY: &str = "apiVersion: holdfast/v1\nkind: Policy\nspec:\n  onChange: pin\n";

/// An immutable ConfigMap whose one value is written as `scalar`.
pub fn frozen(scalar: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: flags\n  namespace: shop\nimmutable: true\ndata:\n  mode: {scalar}\n"
    )
}

/// The filter, on these texts.
pub fn with_policy(live: &str, policy: &str, manifests: &str) -> Run {
    let sandbox = Sandbox::offline();
    sandbox.write("live", live);
    sandbox.write("policy.yaml", policy);
    sandbox.holdfast().words("--live live --policy policy.yaml").stdin(manifests)
}
