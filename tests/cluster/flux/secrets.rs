//! No Secret's value reaches the report by way of Helm.

use crate::support::flux::{FROM_SECRET, VALUES, flux, offline, release};

#[test]
fn helms_error_does_not_show_a_value_from_a_secret() {
    let sandbox = offline(&release("shop", FROM_SECRET), VALUES);
    sandbox.chart("app", r#"{{ fail (print "too weak: " .Values.db.password) }}"#);
    flux(&sandbox, "app").exits(2).stderr_has("too weak").never_shows("s3cr3t");
}
