//! Every row of the rules, played against the newest and the oldest server.

use holdfast::path::FieldPath;
use holdfast::policy::OnChange;
use holdfast::{Action, Applier, KubeVersion, Verdict};
use serde_json::Value;

use super::stage::Stage;
use crate::support::ControlPlane;
use crate::support::verdicts::{explain, offline, updates};

fn changed(manifest: &Value, changes: &Value) -> Value {
    let mut manifest = manifest.clone();
    for (path, value) in changes.as_object().into_iter().flatten() {
        assert!(path.parse::<FieldPath>().unwrap().put(&mut manifest, Some(value.clone()).filter(|v| !v.is_null())));
    }
    manifest
}

fn play(version: KubeVersion) {
    let stage = Stage::start(version);
    let mut wrong = Vec::new();
    let bound = |update: &Value, key: &str| update[key].as_str().map_or(version, |own| own.parse().unwrap());
    for update in updates().iter().filter(|own| (bound(own, "since")..=bound(own, "until")).contains(&version)) {
        let (base, status) = stage.copy(update["of"].as_str().unwrap());
        let before = changed(&base, &update["before"]);
        assert!(stage.create(&before, status.as_ref(), Applier::Server), "cannot create {before}");
        if update["deleted"] == true {
            stage.delete(&before);
        }
        let live = stage.live(&before);
        let server_takes = |manifest: &Value| stage.try_updates(&[manifest], Applier::Server).remove(0);
        let judge = |manifest: &Value| offline(manifest, &live, Applier::Server, version, OnChange::Pin);
        let mut expect =
            |holds: bool, what: String| wrong.extend((!holds).then(|| format!("{}: {what}", update["rule"])));

        let near = changed(&before, &update["accepted"]);
        expect(server_takes(&near).is_ok(), format!("the server refuses the near miss: {:?}", server_takes(&near)));
        expect(judge(&near).verdict == Verdict::Accepted, format!("false alarm: {}", explain(&judge(&near))));

        if update["refused"].is_null() {
            continue;
        }
        let refused = changed(&before, &update["refused"]);
        let judged = judge(&refused);
        expect(server_takes(&refused).is_err(), "the server accepts it".to_owned());
        expect(
            judged.findings.iter().any(|found| update["rule"] == found.rule),
            format!("not named in: {}", explain(&judged)),
        );
        if let Some(pinned) = &judged.edited {
            expect(server_takes(pinned).is_ok(), format!("the pin is refused: {:?}", server_takes(pinned)));
        }
        let verdict = stage.afresh(&refused, Applier::Server);
        expect(judged.verdict == verdict, format!("{} for {verdict}: {}", judged.verdict, explain(&judged)));
        let pins = verdict == Verdict::Immutable && update["rule"] != "strategy-options" && update["deleted"] != true;
        expect((judged.action == Action::Pin) == pins, format!("action {}: {}", judged.action, explain(&judged)));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_newest_server_agrees_with_every_row() {
    play(crate::support::tools::server_version());
}

#[test]
fn the_oldest_server_agrees_with_every_row() {
    play(KubeVersion::OLDEST);
}

#[test]
fn a_change_that_the_server_ignores_is_stopped() {
    let (plane, sandbox) = (ControlPlane::shared(), ControlPlane::shared().sandbox());
    let words = "req -new -newkey ed25519 -nodes -keyout key.pem -subj /CN=clerk";
    let request =
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, sandbox.run("openssl").words(words).ok().stdout);
    let manifest = |signer: &str| {
        format!(
            "apiVersion: certificates.k8s.io/v1\nkind: CertificateSigningRequest\nmetadata: {{name: ignored-signer}}\n\
             spec: {{signerName: {signer}, usages: [client auth], request: {request}}}\n"
        )
    };
    plane.apply("default", &manifest("shop.test/first"));
    sandbox
        .holdfast()
        .stdin(manifest("shop.test/second"))
        .exits(1)
        .stderr_has("The change is accepted and has no effect");
    plane.apply("default", &manifest("shop.test/second"));
    assert_eq!(plane.get("default", "csr/ignored-signer")["spec"]["signerName"], "shop.test/first");
}
