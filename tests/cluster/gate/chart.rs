//! The gate's Helm chart, and the gate with no more than that chart gives it.

use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast::manifest::parse;
use serde_json::json;

use super::{Gate, TOKEN, certificate, template};
use crate::helm::Release;
use crate::support::verdicts::{definition, deployment, named_claim, store};
use crate::support::{ControlPlane, Helm, Sandbox, Spec, eventually, root, tools};

const ACCOUNT: &str = "system:serviceaccount:holdfast:gate";

#[test]
fn in_a_pod_with_the_charts_account_and_arguments_it_stops_an_upgrade_and_can_write_nothing() {
    let plane = ControlPlane::start(Spec::default());
    let release = Release::new(&plane, Helm::V4, "shop");
    let (sandbox, pod) = (&release.sandbox, Sandbox::offline());
    plane.namespace("holdfast");
    plane.kubectl("label namespace holdfast pod-security.kubernetes.io/warn=restricted").ok();
    certificate(sandbox, "given");
    let words = "install gate -n holdfast --set image.repository=example.com/holdfast --set tls.secretName=given \
                 --set-file tls.caBundle=given.crt --set policy.skip={deploy/skipped}";
    sandbox.helm(Helm::V4).words(words).arg(root().join("charts/holdfast-gate")).ok().never_shows("PodSecurity");
    let stored = plane.get("holdfast", "secret/gate-token")["data"]["token"].take();
    let token = String::from_utf8(BASE64_STANDARD.decode(stored.as_str().unwrap()).unwrap()).unwrap();
    let upgrade = words.replace("install", "upgrade");
    sandbox.helm(Helm::V4).words(&upgrade).arg(root().join("charts/holdfast-gate")).ok().never_shows(&token);
    assert_eq!(plane.get("holdfast", "secret/gate-token")["data"]["token"], stored);
    sandbox.helm(Helm::V4).words("get values gate -n holdfast --all").ok().never_shows(&token);
    assert_eq!(plane.get("holdfast", "pdb/gate")["spec"]["maxUnavailable"], 1);
    let webhook = plane.get("holdfast", "validatingwebhookconfiguration/gate.holdfast")["webhooks"][0].take();
    let path = webhook["clientConfig"]["service"]["path"].as_str().unwrap();
    assert_eq!(path, format!("/validate/{token}"));
    assert_eq!(
        (&webhook["failurePolicy"], &webhook["namespaceSelector"]["matchExpressions"][0]["values"]),
        (&json!("Ignore"), &json!(["holdfast"]))
    );
    eventually("the role holds", || plane.kubectl("auth can-i get secrets --as").arg(ACCOUNT).output().code == 0);
    let rights = plane.kubectl("auth can-i --list --no-headers --as").arg(ACCOUNT).ok().stdout;
    let is_harmless =
        |line: &str| line.ends_with("[get list]") || line.ends_with("[get]") || line.contains("reviews.auth");
    assert!(rights.lines().all(is_harmless), "{rights}");

    let spec = plane.get("holdfast", "deployment/gate")["spec"].take();
    assert_eq!(spec["replicas"], 2);
    assert!(!spec.to_string().contains(&token));
    pod.write("token", &token);
    let arguments = spec["template"]["spec"]["containers"][0]["args"].as_array().unwrap().iter();
    let arguments = arguments.map(|own| own.as_str().unwrap().replace("=/config/", "=").replace("=/token/", "="));
    pod.write("policy.yaml", plane.get("holdfast", "configmap/gate")["data"]["policy.yaml"].as_str().unwrap());
    let cluster = plane.config()["clusters"][0]["cluster"].take();
    pod.write("account/token", plane.kubectl("create token gate -n holdfast").ok().stdout.trim());
    pod.write("account/namespace", "holdfast");
    pod.write("account/ca.crt", std::fs::read(cluster["certificate-authority"].as_str().unwrap()).unwrap());
    // The account's files have a fixed path, so the gate gets a mount namespace of its own.
    let mount = "mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io && \
                 cp -r account /var/run/secrets/kubernetes.io/serviceaccount && exec \"$@\"";
    let run = pod
        .run("unshare")
        .words("--map-root-user --mount sh -c")
        .args([mount, "sh"])
        .arg(tools::holdfast())
        .args(arguments);
    let port = cluster["server"].as_str().unwrap().rsplit(':').next().unwrap();
    let run =
        run.env_remove("KUBECONFIG").env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", port);
    let gate = Gate::from(&pod, run, "", path).guard(&plane, "shop");

    let chart = |label: &str, class: &str| deployment("web", label, label) + &named_claim("data", class, "1Gi");
    sandbox.chart("old", &chart("app: old", "slow"));
    sandbox.chart("new", &chart("app: new", "fast"));
    release.bare("install app ./old").ok();
    release.bare("upgrade app ./new").exits(1).stderr_has("2 of 2 objects would be refused").never_shows("right");
    release.bare("upgrade app ./old").ok();
    assert_eq!([gate.count("refused"), gate.count("passed")], [1, 1]);

    // The chart's account may read no custom kind.
    let group = "unread.gate.test";
    plane.apply("shop", &definition(group, ""));
    plane.kubectl("wait crd --all --for condition=established").ok();
    sandbox.chart("store", &(chart("app: old", "slow") + &store(group, "", "")));
    release.bare("upgrade app ./store").ok();
    release.bare("upgrade app ./old").ok().stderr_has("shop/first goes").stderr_has("rbac.extraResources");
    release.bare("upgrade app ./store").ok();
    let uid = release.get("store/first")["metadata"]["uid"].take();
    let owner = format!("owned, ownerReferences: [{{apiVersion: {group}/v1, kind: Store, name: first, uid: {uid}}}]");
    plane.apply("shop", &named_claim(&owner, "slow", "1Gi"));
    release.bare("upgrade app ./old").exits(1).stderr_has("It owns").stderr_has("owned");
}

#[test]
fn the_token_is_random_or_the_one_given_and_the_same_in_the_webhook_and_the_secret() {
    let sandbox = Sandbox::offline();
    let token = |words: &str| {
        let objects = parse(&template(&sandbox, words).ok().stdout).unwrap();
        let of_kind = |kind: &str| objects.iter().find(|own| own["kind"] == kind && own["type"].is_null()).unwrap();
        let path = of_kind("ValidatingWebhookConfiguration")["webhooks"][0]["clientConfig"]["service"]["path"].as_str();
        let token = path.unwrap().strip_prefix("/validate/").unwrap().to_owned();
        assert_eq!(of_kind("Secret")["data"]["token"], BASE64_STANDARD.encode(&token));
        token
    };
    assert_ne!(token(""), token(""));
    assert_eq!(token(&format!("--set webhook.token={TOKEN}")), TOKEN);
    template(&sandbox, "--set webhook.token=short").exits(1).stderr_has("webhook.token takes 32");
}

#[test]
fn the_certificate_is_cert_managers_the_charts_or_the_one_given() {
    let sandbox = Sandbox::offline();
    let objects = |words: &str| parse(&template(&sandbox, words).ok().stdout).unwrap();
    let of_kind =
        |words: &str, kind: &str| Vec::from_iter(objects(words).into_iter().filter(|own| own["kind"] == kind));
    let hook = "ValidatingWebhookConfiguration";
    let own = objects("");
    let secret = own.iter().find(|object| object["type"] == "kubernetes.io/tls").unwrap();
    let webhooks = own.iter().find(|object| object["kind"] == hook).unwrap()["webhooks"].as_array().unwrap();
    assert!(webhooks.iter().all(|webhook| webhook["clientConfig"]["caBundle"] == secret["data"]["ca.crt"]));
    assert!(own.iter().all(|object| object["apiVersion"] != "cert-manager.io/v1"));
    for name in ["ca.crt", "tls.crt"] {
        sandbox.write(name, BASE64_STANDARD.decode(secret["data"][name].as_str().unwrap()).unwrap());
    }
    sandbox.run("openssl").words("verify -CAfile ca.crt -verify_hostname gate.holdfast.svc tls.crt").ok();

    let served = "--api-versions cert-manager.io/v1";
    assert_eq!(of_kind(served, hook)[0]["metadata"]["annotations"]["cert-manager.io/inject-ca-from"], "holdfast/gate");
    let serving = of_kind(served, "Certificate").pop().unwrap();
    assert_eq!(
        serving["spec"],
        json!({"secretName": "gate-tls", "dnsNames": ["gate.holdfast.svc"], "issuerRef": {"kind": "Issuer", "name": "gate-ca"}})
    );
    assert_eq!(of_kind("--set tls.issuerRef.kind=ClusterIssuer,tls.issuerRef.name=ours", "Issuer").len(), 0);

    let given = "--set tls.secretName=own,tls.caBundle=PEM,metrics.serviceMonitor=true,networkPolicy.from[0].ipBlock.cidr=10.0.0.0/8";
    assert_eq!(of_kind(given, hook)[0]["webhooks"][0]["clientConfig"]["caBundle"], BASE64_STANDARD.encode("PEM"));
    assert_eq!(["Certificate", "ServiceMonitor", "NetworkPolicy"].map(|kind| of_kind(given, kind).len()), [0, 1, 1]);
    template(&sandbox, "--set tls.secretName=own").exits(1).stderr_has("needs tls.caBundle");
}
