//! The command of the config management plugin, with the variables that Argo CD gives one.

use super::{CASCADES, PRUNES, URL, application, plane_with_argocd, sync, web};
use crate::support::flux::{claim, each, job};
use crate::support::repository::{Checkout, bind};
use crate::support::{ControlPlane, Run, Sandbox, Spec, example::example};

fn generate(sandbox: &Sandbox, folder: &str, namespace: &str) -> Run {
    let plugin = holdfast::manifest::parse(&example("argocd/plugin.yaml")).unwrap().remove(0);
    let words = ["command", "args"].map(|key| plugin["spec"]["generate"][key].as_array().unwrap().clone()).concat();
    let run = sandbox.run(words[0].as_str().unwrap()).args(words[1..].iter().map(|word| word.as_str().unwrap()));
    let run = run.env("ARGOCD_APP_NAME", "shop").env("ARGOCD_APP_NAMESPACE", namespace).env("KUBE_VERSION", "1.34");
    let run =
        run.env("ARGOCD_APP_SOURCE_PATH", folder.trim_start_matches("repo/")).env("ARGOCD_APP_SOURCE_REPO_URL", URL);
    run.env("KUBE_API_VERSIONS", "v1,apps/v1").current_dir(sandbox.dir().join(folder))
}

#[test]
fn the_plugin_stops_or_pins_a_claim_and_leaves_a_hook_its_new_version() {
    let plane = ControlPlane::shared();
    let (sandbox, namespace) = (plane.sandbox(), plane.namespace("argocd"));
    let manifests = |class: &str, version: &str| {
        let hook = job(&format!("[{{name: VERSION, value: {version}}}]"));
        claim("data", class) + &hook.replace("name: migrate", "name: migrate, annotations: {helm.sh/hook: pre-upgrade}")
    };
    let apply = || plane.kubectl("apply --field-manager argocd-controller -f - -n").arg(&namespace);
    apply().stdin(manifests("slow", "one")).ok();
    sandbox.chart("chart", &manifests("fast", "two"));
    sandbox.write("overlay/all.yaml", manifests("fast", "two"));
    sandbox.write("overlay/kustomization.yaml", "resources: [all.yaml]\n");
    sandbox.write("plain/all.yaml", manifests("fast", "two"));
    for folder in ["chart", "overlay", "plain"] {
        generate(&sandbox, folder, &namespace).exits(1).no_stdout().stderr_has("1 of 2 objects");
        let pinned = generate(&sandbox, folder, &namespace).env("ARGOCD_ENV_ON_CHANGE", "pin").ok().stdout;
        assert_eq!(each(&pinned, "/spec/storageClassName")[0], "slow");
        assert_eq!(each(&pinned, "/spec/template/spec/containers/0/env/0/value")[1], "two");
        apply().words("--dry-run=server").stdin(holdfast::manifest::parse(&pinned).unwrap()[0].to_string()).ok();
    }
    sandbox.chart("broken", "{{ fail \"broken\" }}");
    generate(&sandbox, "broken", &namespace).exits(2).no_stdout();
}

const PLUGIN: &str = "path: plain, plugin: {name: holdfast}";

#[test]
fn the_plugin_guards_what_the_application_would_prune_and_speaks_of_its_own_settings() {
    let plane = plane_with_argocd(Spec::default());
    let repo = Checkout(plane.sandbox());
    let child = application(&format!("child{CASCADES}"), "path: child", PRUNES);
    sync(&plane, &child, &claim("childs", "slow"));
    sync(&plane, &application("shop", PLUGIN, PRUNES), &(claim("data", "slow") + &child));
    for name in ["data", "childs"] {
        bind(&plane, "shop", name);
    }
    let run = || generate(&repo, "repo/plain", "shop");
    repo.put("plain/all.yaml", &child);
    run().exits(1).no_stdout().stderr_has("CONSENT=PersistentVolumeClaim/shop/data").never_shows("--consent");
    run().env("ARGOCD_ENV_ON_CHANGE", "pin").exits(1);
    run().env("ARGOCD_ENV_CONSENT", "pvc/shop/data").ok();
    run().env("ARGOCD_ENV_CONSNET", "pvc/shop/data").exits(2).stderr_has("did you mean CONSENT");
    repo.put("plain/all.yaml", &claim("data", "slow"));
    run().exits(1).stderr_has("it goes with Application argocd/child");

    let reader = plane.user();
    reader.allow(Some("shop"), "get list", "persistentvolumeclaims");
    reader.sandbox.write("plain/all.yaml", claim("data", "slow"));
    generate(&reader.sandbox, "plain", "shop").exits(2).stderr_has("which tells what a sync prunes");

    sync(&plane, &application("shop", PLUGIN, PRUNES).replace("kubernetes.default.svc", "east.example.com"), "");
    run().exits(2).stderr_has("set CONTEXT");
    run().env("ARGOCD_ENV_CONTEXT", "local").ok();
}

#[test]
fn one_of_several_sources_answers_for_what_it_last_gave() {
    let plane = plane_with_argocd(Spec::default());
    let repo = Checkout(plane.sandbox());
    repo.put("plain/all.yaml", &(claim("data", "slow") + &claim("more", "slow")));
    repo.commit();
    let sources = format!("[{{repoURL: '{URL}', {PLUGIN}}}, {{repoURL: '{URL}', path: other}}]");
    let claims = ["data", "more", "others"].map(|name| claim(name, "slow")).concat();
    sync(&plane, &application("shop", "", &format!("{PRUNES}  sources: {sources}\n")), &claims);
    let history =
        format!("status: {{history: [{{sources: {sources}, revisions: [{}, b]}}]}}", repo.git("rev-parse HEAD").trim());
    plane.kubectl("patch application shop -n argocd --type merge -p").arg(history).ok();
    for name in ["more", "others"] {
        bind(&plane, "shop", name);
    }
    generate(&repo, "repo/plain", "shop").ok();
    repo.put("plain/all.yaml", &claim("data", "slow"));
    generate(&repo, "repo/plain", "shop").exits(1).stderr_has("shop/more").never_shows("others");
}

#[test]
fn a_recreation_is_left_to_a_marker_that_acts_once_or_is_refused() {
    let plane = plane_with_argocd(Spec::default());
    let repo = Checkout(plane.sandbox());
    sync(&plane, &application("shop", PLUGIN, PRUNES), &web("app: web"));
    repo.put("plain/all.yaml", &web("name: web"));
    let run = || generate(&repo, "repo/plain", "shop").env("ARGOCD_ENV_ON_CHANGE", "recreate");
    let marked = run().ok().stdout;
    assert_eq!(each(&marked, "/metadata/annotations/argocd.argoproj.io~1sync-options")[0], "Force=true");
    // What Argo CD does for that option.
    let apply = || plane.kubectl("apply --force --field-manager argocd-controller -n shop -f -").stdin(&marked).ok();
    apply();
    let replaced = plane.get("shop", "deployment/web");
    assert_eq!(replaced["spec"]["selector"]["matchLabels"]["name"], "web");
    apply();
    assert_eq!(plane.get("shop", "deployment/web")["metadata"]["uid"], replaced["metadata"]["uid"]);
    assert!(!run().ok().stdout.contains("Force"));

    repo.put("plain/all.yaml", &web("tier: web"));
    plane.kubectl("annotate deployment web -n shop argocd.argoproj.io/sync-options-").ok();
    for option in ["ServerSideApply=true", "Replace=true"] {
        sync(&plane, &application("shop", PLUGIN, &format!("  syncPolicy: {{syncOptions: [{option}]}}\n")), "");
        run().exits(1).no_stdout().stderr_has("replace it again");
    }
}
