//! The server gives each error of `docs/recipes.md`, and each command there does what the page says.

use crate::helm::Release;
use crate::support::recipes::recipe;
use crate::support::verdicts::{deployment, job, named_claim, service};
use crate::support::{ControlPlane, Helm, Output};

/// Installs the chart with the first value, and leaves it with the second. `VALUE` stands for them.
fn staged(heading: &str, template: &str, values: [&str; 2]) -> Release<'static> {
    let name = heading.to_lowercase().replace(' ', "-");
    let release = Release::new(ControlPlane::shared(), Helm::V4, &format!("recipe-{name}"));
    release.sandbox.chart("app", &template.replace("VALUE", values[0]));
    release.bare("install app ./app").ok();
    release.sandbox.chart("app", &template.replace("VALUE", values[1]));
    release
}

fn run(release: &Release, command: &str) -> Output {
    let confirmed = if command.contains("recreate") && !command.contains('|') { " --yes" } else { "" };
    let script = format!("set -o pipefail; {command}{confirmed}");
    let context = release.sandbox.write("context", release.plane.config().to_string());
    let sandbox = release.sandbox.with_kubeconfig(context);
    sandbox.kubectl().words("config set-context --current --namespace").arg(&release.namespace).ok();
    sandbox.run("bash").args(["-c", &script]).ok()
}

/// `field` must stay as it was after a pin, and have the second value after a recreation.
fn follow(heading: &str, template: &str, values: [&str; 2], object: &str, field: &str) {
    let recipe = recipe(heading);
    // A move needs pods that run, so the tests on real nodes follow it.
    let commands = Vec::from_iter(recipe.commands.iter().filter(|command| !command.contains("--move-data")));
    assert!(!commands.is_empty());
    for (index, command) in commands.into_iter().enumerate() {
        let release = staged(&format!("{heading} {index}"), template, values);
        let value = || release.get(object).pointer(field).cloned();
        let before = Some(value().unwrap());
        let refused = release.bare("upgrade app ./app").exits(1);
        assert!(recipe.errors.iter().any(|parts| parts.iter().all(|part| refused.stderr.contains(part))), "{refused}");
        run(&release, command);
        let expected = if command.contains("recreate") { Some(values[1].into()) } else { before };
        assert_eq!(value(), expected, "{command}");
        assert_eq!(release.history().last().unwrap(), "deployed");
    }
}

#[test]
fn storage_class() {
    let claim = named_claim("data", "VALUE", "1Gi");
    follow("Storage class", &claim, ["slow", "fast"], "pvc/data", "/spec/storageClassName");
}

#[test]
fn selector() {
    let template = deployment("web", "app: VALUE", "app: VALUE") + &service("web", "app: VALUE");
    follow("Selector", &template, ["old", "new"], "deploy/web", "/spec/selector/matchLabels/app");
}

#[test]
fn job_template() {
    follow("Job", &job("image: VALUE"), ["one", "two"], "job/migrate", "/spec/template/spec/containers/0/image");
}

#[test]
fn claim_template() {
    let claims =
        "[{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: VALUE}}}}]";
    let set = deployment("db", "app: db", "app: db").replace("Deployment", "StatefulSet");
    let set = set.replace("replicas: 1", &format!("replicas: 0\n  serviceName: db\n  volumeClaimTemplates: {claims}"));
    let size = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
    follow("Claim template", &set, ["1Gi", "2Gi"], "sts/db", size);
}

#[test]
fn service_address() {
    let template = service("web", "app: web").replace("spec: {", "spec: {clusterIP: 'VALUE', ");
    follow("Service", &template, ["", "None"], "service/web", "/spec/clusterIP");
}

#[test]
fn immutable_config_map() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: flags}\nimmutable: true\ndata: {mode: VALUE}\n";
    follow("Immutable ConfigMap", template, ["old", "new"], "configmap/flags", "/data/mode");
}

#[test]
fn without_helm() {
    let release = Release::new(ControlPlane::shared(), Helm::V4, "recipe-kubectl");
    release.plane.apply(&release.namespace, &job("image: one"));
    release.sandbox.write("app.yaml", job("image: two"));
    let images = recipe("Without Helm").commands.into_iter().map(|command| {
        run(&release, &command);
        release.get("job/migrate")["spec"]["template"]["spec"]["containers"][0]["image"].take()
    });
    assert_eq!(Vec::from_iter(images), ["one", "two", "two"]);
}
