//! The commands of the config management plugin, with the variables that Argo CD gives one. Argo CD does not run.

use crate::support::flux::{claim, each, job};
use crate::support::{ControlPlane, Run, Sandbox, example::example};

fn generate(sandbox: &Sandbox, folder: &str, namespace: &str) -> Run {
    let plugin = holdfast::manifest::parse(&example("argocd/plugin.yaml")).unwrap().remove(0);
    let words = ["command", "args"].map(|key| plugin["spec"]["generate"][key].as_array().unwrap().clone()).concat();
    let run = sandbox.run(words[0].as_str().unwrap()).args(words[1..].iter().map(|word| word.as_str().unwrap()));
    let run = run.env("ARGOCD_APP_NAME", "shop").env("ARGOCD_APP_NAMESPACE", namespace).env("KUBE_VERSION", "1.34");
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
    for folder in ["chart", "overlay"] {
        generate(&sandbox, folder, &namespace).exits(1).no_stdout().stderr_has("1 of 2 objects");
        let pinned = generate(&sandbox, folder, &namespace).env("ARGOCD_ENV_ON_CHANGE", "pin").ok().stdout;
        assert_eq!(each(&pinned, "/spec/storageClassName")[0], "slow");
        assert_eq!(each(&pinned, "/spec/template/spec/containers/0/env/0/value")[1], "two");
        apply().words("--dry-run=server").stdin(holdfast::manifest::parse(&pinned).unwrap()[0].to_string()).ok();
    }
    sandbox.chart("broken", "{{ fail \"broken\" }}");
    generate(&sandbox, "broken", &namespace).exits(1).no_stdout();
}
