//! Values that stop the render of a local chart.

use crate::support::flux::{UNRELATED, echo, flux, release};

#[test]
fn values_that_cannot_be_read_stop_the_render() {
    for (spec, message) in [
        ("  valuesFrom: [{kind: Secret, name: a}]\n".to_owned(), "Secret shop/a of valuesFrom: it does not exist"),
        ("  valuesFrom: [{kind: ConfigMap, name: unrelated}]\n".to_owned(), "it has no key values.yaml"),
        ("  valuesFrom: [{kind: Vault, name: a}]\n".to_owned(), "spec.valuesFrom[0]"),
        ("  chart: {spec: {valuesFiles: [prod.yaml]}}\n".to_owned(), "valuesFiles"),
    ] {
        flux(&echo(&release("shop", &spec), UNRELATED), "echo").exits(2).no_stdout().stderr_has(message);
    }
}

#[test]
fn an_optional_source_is_not_taken_for_absent_where_nothing_tells() {
    let sandbox = echo(&release("shop", "  valuesFrom: [{kind: ConfigMap, name: a, optional: true}]\n"), UNRELATED);
    let run = sandbox.holdfast().words("flux --release release.yaml echo --previous live.yaml");
    run.exits(2).stderr_has("there is no cluster to ask");
}
