//! The Job that copies one claim: where it runs, and as whom.

use anyhow::Result;
use serde_json::{Value, json};

use crate::kinds::references::claim_name;
use crate::kinds::workload::{JOB, pod_template};
use crate::kinds::writers::{COPY_LABEL, Writers};
use crate::kinds::{claim, pod};
use crate::live::server::Verb;
use crate::model::object::{ObjectId, items, items_mut, name, namespace, text};
use crate::model::quantity::Quantity;
use crate::plan::note::Obstacle;
use crate::plan::{Facts, write_of};

pub(super) const DEFAULT_IMAGE: &str =
    "instrumentisto/rsync-ssh:alpine3.23-r3@sha256:6cbad37c2fbdca4ac7ad9d1c1bb8990af9efd4dc76321b349935876cbb1e9e4a";
pub(crate) const CONTAINER: &str = "copy";
/// The annotation that tells the pod that the writers have stopped.
pub(crate) const WRITERS_STOPPED: &str = "holdfast/writers-stopped";
/// The status of a copy that has to be made as the workload's user.
pub(crate) const ROOT_IS_SQUASHED: u64 = 77;
/// No copy may take longer, nor a pod outlive a killed run for longer.
const DEADLINE_SECONDS: u32 = 48 * 3600;
const KEPT_SECONDS: u32 = 3600;
/// The fields of a pod spec that the copy takes from the workload.
const INHERITED: [&str; 4] = ["tolerations", "imagePullSecrets", "serviceAccountName", "nodeSelector"];

/// What a Job does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CopyTask {
    /// Copies, waits for the writers to stop, and copies the rest.
    Live,
    /// Mounts only the new volume, which shows that the image can be pulled and the volume made.
    Prepare,
    /// Copies a volume that nothing writes to, in one round.
    Cold,
}

/// The forms of a Job whose pod the server would admit.
pub(super) struct Admitted {
    pub(super) job: Value,
    /// Set if `job` runs as root, and the workload has a user of its own.
    pub(super) as_user: Option<Value>,
}

pub(super) fn admitted(
    facts: &Facts,
    source: &Value,
    staging: &Value,
    writers: &Writers,
    image: &str,
) -> Result<Result<Admitted, Obstacle>> {
    let mut users = writers.pods.iter().chain(&writers.pausable).chain(&writers.ended);
    let user = users.find(|user| !pod_template(user).is_null()).unwrap_or(&Value::Null);
    let plain = manifest(source, staging, user, image);
    let rights = [(&["get", "create", "delete"][..], &plain), (&["get", "create", "patch", "delete"], &pod_of(&plain))];
    for (verbs, object) in rights {
        for verb in verbs {
            if !facts.may(verb, text(object, "/apiVersion"), &ObjectId::of(object))? {
                return Ok(Err(Obstacle::MayNotCopy { verb, id: ObjectId::of(object) }));
            }
        }
    }
    let as_root = admitted_as(facts, &plain, (json!({"runAsUser": 0, "runAsGroup": 0}), json!({})))?;
    let as_user = as_own_user(source, user).map(|contexts| admitted_as(facts, &plain, contexts)).transpose()?;
    Ok(match (as_root, as_user) {
        (Ok(job), as_user) => Ok(Admitted { job, as_user: as_user.and_then(Result::ok) }),
        (Err(_), Some(Ok(job))) => Ok(Admitted { job, as_user: None }),
        (Err(_), Some(Err(why))) => Err(Obstacle::CopyPodRefused { why, lacks_user: false }),
        // Pod Security names the field that it objects to only in its message.
        (Err(why), None) => Err(Obstacle::CopyPodRefused { lacks_user: why.contains("runAs"), why }),
    })
}

/// The Job with these security contexts for its pod and its container, or why the server would refuse that.
fn admitted_as(facts: &Facts, plain: &Value, (of_pod, of_container): (Value, Value)) -> Result<Result<Value, String>> {
    let mut job = plain.clone();
    let spec = &mut job["spec"]["template"]["spec"];
    json_patch::merge(&mut spec["securityContext"], &of_pod);
    json_patch::merge(&mut spec["containers"][0]["securityContext"], &of_container);
    if refusal(facts, &job)?.is_none() {
        return Ok(Ok(job));
    }
    // A quota can demand limits, and a LimitRange gives its own.
    job["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}});
    Ok(refusal(facts, &job)?.map_or(Ok(job), Err))
}

/// Why the server would refuse the Job's pod, or the Job. An earlier attempt may still have the Job's name.
fn refusal(facts: &Facts, job: &Value) -> Result<Option<String>> {
    let mut trial = job.clone();
    trial["metadata"]["name"] = format!("{}-trial", name(job)).into();
    for object in [pod_of(job), trial] {
        if let Err(status) = facts.dry_run(&write_of(&object, Verb::Create, object.clone()))? {
            return Ok(Some(facts.refusal(&object, &status)));
        }
    }
    Ok(None)
}

/// None for root.
pub(crate) fn user_of(job: &Value) -> Option<u64> {
    pod_template(job)["spec"]["securityContext"]["runAsUser"].as_u64().filter(|user| *user != 0)
}

pub(crate) fn for_task(job: &Value, task: CopyTask, begun: bool) -> Value {
    let mut job = job.clone();
    let word = match task {
        CopyTask::Live => "live",
        CopyTask::Prepare => "prepare",
        CopyTask::Cold => "cold",
    };
    for container in items_mut(&mut job, "/spec/template/spec/containers") {
        container["args"] = json!([word, if begun { "begun" } else { "new" }, include_str!("changes.awk")]);
    }
    if task == CopyTask::Prepare {
        for list in ["/spec/template/spec/volumes", "/spec/template/spec/containers/0/volumeMounts"] {
            if let Some(Value::Array(volumes)) = job.pointer_mut(list) {
                volumes.retain(|volume| volume["name"] != "source");
            }
        }
    }
    job
}

fn pod_of(job: &Value) -> Value {
    let mut pod = json!({"apiVersion": "v1", "kind": pod::KIND});
    json_patch::merge(&mut pod, pod_template(job));
    json_patch::merge(&mut pod, &json!({"metadata": {"name": name(job), "namespace": namespace(job)}}));
    pod
}

/// `user` is a pod that mounts the source, or else a workload whose pods would.
fn manifest(source: &Value, staging: &Value, user: &Value, image: &str) -> Value {
    let theirs = &pod_template(user)["spec"];
    let capacity = Quantity::of(claim::size(staging)).map_or(0, Quantity::whole);
    let mount =
        |name: &str, read_only: bool| json!({"name": name, "mountPath": format!("/{name}"), "readOnly": read_only});
    let mut spec = json!({
        "restartPolicy": "Never", "automountServiceAccountToken": false, "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": CONTAINER, "image": image, "command": ["sh", "-c", include_str!("copy.sh"), CONTAINER],
            "env": [{"name": "CAPACITY_KIB", "value": (capacity / 1024).to_string()}],
            "workingDir": "/work", "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true},
            "readinessProbe": {"exec": {"command": ["test", "-e", "/work/waiting"]}, "periodSeconds": 1, "timeoutSeconds": 10},
            "volumeMounts": [mount("source", true), mount("target", false), mount("work", false), mount("signal", true)],
        }],
        "volumes": [
            // Were it not read-only here too, the kubelet would apply fsGroup to its files.
            {"name": "source", "persistentVolumeClaim": {"claimName": name(source), "readOnly": true}},
            {"name": "target", "persistentVolumeClaim": {"claimName": name(staging)}},
            {"name": "work", "emptyDir": {}},
            {"name": "signal", "downwardAPI": {"items": [
                {"path": "stopped", "fieldRef": {"fieldPath": format!("metadata.annotations['{WRITERS_STOPPED}']")}},
            ]}},
        ],
    });
    for key in INHERITED.into_iter().filter(|key| !theirs[key].is_null()) {
        spec[key] = theirs[key].clone();
    }
    // With another label, the runtime would relabel the source, and lock the application out.
    json_patch::merge(
        &mut spec["securityContext"],
        &json!({"seLinuxOptions": context_of(source, user, "seLinuxOptions")}),
    );
    // Through the scheduler, so that a volume which waits for its first consumer is made where the pods run.
    let affinity = match text(theirs, "/nodeName") {
        node if !node.is_empty() && claim::is_for_one_node(source) => {
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}})
        }
        _ => theirs["affinity"]["nodeAffinity"].clone(),
    };
    json_patch::merge(&mut spec, &json!({"affinity": {"nodeAffinity": affinity}}));
    let labels = json!({COPY_LABEL: name(staging)});
    let annotations = json!({
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "sidecar.istio.io/inject": "false",
        "linkerd.io/inject": "disabled",
    });
    json!({
        "apiVersion": "batch/v1", "kind": JOB,
        "metadata": {"name": name(staging), "namespace": namespace(staging), "labels": labels},
        "spec": {
            "backoffLimit": 0, "activeDeadlineSeconds": DEADLINE_SECONDS, "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec},
        },
    })
}

/// The one node that a Job is bound for.
pub(super) fn node_of(job: &Value) -> Option<&str> {
    let terms = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    pod_template(job).pointer(&format!("{terms}/0/matchFields/0/values/0"))?.as_str()
}

/// The container that mounts the source. A StatefulSet's template does not list that volume.
fn container_of<'a>(source: &Value, user: &'a Value) -> &'a Value {
    let spec = &pod_template(user)["spec"];
    let volume = items(spec, "/volumes").iter().find(|volume| claim_name(volume) == name(source));
    let mounts = |container: &&Value| {
        items(container, "/volumeMounts")
            .iter()
            .any(|mount| Some(&mount["name"]) == volume.map(|volume| &volume["name"]))
    };
    items(spec, "/containers").iter().find(mounts).unwrap_or(&spec["containers"][0])
}

/// A field of the security context that the source is used with.
fn context_of(source: &Value, user: &Value, key: &str) -> Value {
    let holders = [container_of(source, user), &pod_template(user)["spec"]];
    holders
        .iter()
        .map(|holder| &holder["securityContext"][key])
        .find(|value| !value.is_null())
        .cloned()
        .unwrap_or_default()
}

/// The security contexts of a pod and its container that pass the restricted level as the workload's own user.
fn as_own_user(source: &Value, user: &Value) -> Option<(Value, Value)> {
    // A user that only the image names is in the pod's status, from Kubernetes 1.33 on.
    let statuses = items(user, "/status/containerStatuses").iter();
    let running = statuses
        .filter(|status| status["name"] == container_of(source, user)["name"])
        .map(|status| &status["user"]["linux"])
        .next();
    let id = |key, other: &str| context_of(source, user, key).as_u64().or_else(|| running?[other].as_u64());
    let of_pod = json!({
        "runAsNonRoot": true, "runAsUser": id("runAsUser", "uid").filter(|user| *user != 0)?, "runAsGroup": id("runAsGroup", "gid"),
        "fsGroup": context_of(source, user, "fsGroup"), "supplementalGroups": context_of(source, user, "supplementalGroups"),
    });
    Some((of_pod, json!({"capabilities": {"drop": ["ALL"]}})))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(name: &str, mode: &str) -> Value {
        json!({"metadata": {"name": name}, "spec": {"accessModes": [mode], "resources": {"requests": {"storage": "1Mi"}}}})
    }

    fn pod(spec: Value) -> Value {
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {
            "containers": [{"name": "proxy"}, {"name": "main", "volumeMounts": [{"name": "disk"}]}],
            "volumes": [{"name": "disk", "persistentVolumeClaim": {"claimName": "data"}}],
        }});
        json_patch::merge(&mut pod["spec"], &spec);
        pod
    }

    #[test]
    fn it_runs_where_the_workload_can_and_on_its_node_if_the_source_is_for_one() {
        let theirs = json!({"nodeName": "n2", "tolerations": [{"key": "db"}], "imagePullSecrets": [{"name": "pull"}]});
        let spec = |mode| {
            manifest(&claim("data", mode), &claim("new", mode), &pod(theirs.clone()), "rsync")["spec"]["template"]["spec"].take()
        };
        let (once, many) = (spec("ReadWriteOnce"), spec("ReadWriteMany"));
        assert!(
            once["affinity"].to_string().contains("n2")
                && !many.to_string().contains("n2")
                && once["nodeName"].is_null()
        );
        assert!(["tolerations", "imagePullSecrets"].iter().all(|key| once[key] == theirs[key]));
        assert_eq!(once["volumes"][0]["persistentVolumeClaim"], json!({"claimName": "data", "readOnly": true}));
    }

    #[test]
    fn the_own_user_is_that_of_the_container_which_mounts_the_source() {
        let user = |pod: &Value| as_own_user(&claim("data", ""), pod).map(|(context, _)| context["runAsUser"].clone());
        let mut pod = pod(json!({}));
        pod["spec"]["containers"][0]["securityContext"] = json!({"runAsUser": 1});
        assert_eq!(user(&pod), None);
        pod["status"] = json!({"containerStatuses": [{"name": "main", "user": {"linux": {"uid": 2}}}]});
        assert_eq!(user(&pod), Some(2.into()));
        pod["spec"]["securityContext"] = json!({"runAsUser": 3});
        assert_eq!(user(&pod), Some(3.into()));
        pod["spec"]["containers"][1]["securityContext"] = json!({"runAsUser": 4});
        assert_eq!(user(&pod), Some(4.into()));
    }
}
