//! Charts that read, with `lookup`, an object that the upgrade replaces.

use super::claims::CONSENT;
use super::helm::{install, statuses, upgrade};
use super::manifests::*;
use super::shop::Shop;
use crate::support::Helm;

/// An immutable Secret whose `key` is kept from the live one, beside a `salt`.
fn keys(salt: &str) -> String {
    format!(
        r#"{{{{- $old := lookup "v1" "Secret" .Release.Namespace "keys" }}}}
apiVersion: v1
kind: Secret
metadata: {{name: keys}}
immutable: true
data:
  key: {{{{ if $old }}}}{{{{ $old.data.key }}}}{{{{ else }}}}{{{{ randAlphaNum 32 | b64enc }}}}{{{{ end }}}}
  salt: {{{{ {salt} | b64enc }}}}
"#
    )
}

#[test]
fn an_object_that_the_chart_reads_is_not_left_missing_for_helm() {
    for helm in Helm::BOTH {
        let shop = Shop::new("looked-up");
        shop.apply(&storage());
        let lists_claims = "# {{ len (lookup \"v1\" \"PersistentVolumeClaim\" .Release.Namespace \"\") }}\n";
        install(&shop, helm, &(keys("\"one\"") + &claim("old")));
        shop.await_bound(1);

        let random = upgrade(&shop, &shop.sandbox, helm, &(keys("randAlphaNum 16") + &claim("old")), "");
        shop.refuses(random, 1, "secret/keys").stderr_has("The chart reads it with `lookup`");
        let listed = upgrade(&shop, &shop.sandbox, helm, &(keys("\"one\"") + &claim("new") + lists_claims), CONSENT);
        shop.refuses(listed, 1, "pvc/data").stderr_has("The chart reads it with `lookup`");

        // holdfast creates this Secret itself, and the chart does not read the claim.
        let before = shop.get("secret/keys")["data"].take();
        upgrade(&shop, &shop.sandbox, helm, &(keys("\"two\"") + &claim("new")), CONSENT).ok();
        let after = shop.get("secret/keys")["data"].take();
        assert!(after["key"] == before["key"] && after["salt"] != before["salt"]);
    }
}

#[test]
fn helm_does_not_apply_a_render_that_a_replacement_has_changed() {
    let previous = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: previous}\n\
                    data:\n  salt: {{ if $old }}{{ $old.data.salt }}{{ else }}bm9uZQ=={{ end }}\n";
    for helm in Helm::BOTH {
        let shop = Shop::new("rerendered");
        install(&shop, helm, &(keys("\"one\"") + previous));
        let before = shop.get("secret/keys")["data"].take();
        let output = upgrade(&shop, &shop.sandbox, helm, &(keys("\"two\"") + previous), "").exits(1);
        output.stderr_has("now renders Secret previous otherwise").stderr_has("The old objects are in place");
        assert_eq!(shop.get("secret/keys")["data"], before);
        assert_eq!(statuses(&shop, helm), ["deployed"]);
    }
}
