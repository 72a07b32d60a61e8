//! Kubeconfigs as people have them, and broken ones.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{Scene, check};
use crate::support::{ControlPlane, Sandbox};

/// A sandbox with the administrator's kubeconfig, changed.
fn edited(edit: impl FnOnce(&mut Value)) -> Sandbox {
    let mut config = ControlPlane::shared().config();
    edit(&mut config);
    let sandbox = Sandbox::offline();
    sandbox.with_kubeconfig(sandbox.write("kubeconfig", config.to_string()))
}

fn with_plugin(script: &str) -> Sandbox {
    let exec =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "./login", "interactiveMode": "Never"});
    let sandbox = edited(|config| config["users"][0]["user"] = json!({"exec": exec}));
    sandbox.script("login", &format!("#!/bin/sh\n{script}\n"));
    sandbox
}

#[test]
fn the_files_of_a_list_are_merged_and_missing_ones_skipped() {
    let (scene, config, sandbox) = (Scene::new(1), ControlPlane::shared().config(), Sandbox::offline());
    let context =
        json!({"name": "shop", "context": {"cluster": "local", "user": "admin", "namespace": scene.namespace}});
    sandbox.write("users", json!({"current-context": "", "users": config["users"]}).to_string());
    sandbox.write("contexts", json!({"current-context": "shop", "contexts": [context]}).to_string());
    sandbox.write("clusters", json!({"current-context": "other", "clusters": config["clusters"]}).to_string());
    let sandbox = sandbox.with_kubeconfig("missing:users::contexts:clusters");
    let output = sandbox.holdfast().stdin(&scene.manifests).exits(1);
    output.stderr_has(&format!("context shop, namespace {}", scene.namespace));
}

#[test]
fn flags_choose_the_file_and_the_context() {
    let scene = Scene::new(1);
    let sandbox = edited(|config| {
        let context = json!({"cluster": "local", "user": "admin", "namespace": scene.namespace});
        config["contexts"].as_array_mut().unwrap().push(json!({"name": "shop", "context": context}));
    });
    let run = || sandbox.holdfast().stdin(&scene.manifests);
    run().ok();
    run().words("--context shop").exits(1);
    run().words("--context shop -n default").ok();
    run().words("--context shop --kubeconfig kubeconfig").env("KUBECONFIG", "missing").exits(1);
    run().words("--context shpo").exits(2).no_stdout().stderr_has(r#"no context "shpo""#);
    run().words("--kubeconfig missing").exits(2).no_stdout().stderr_has("kubeconfig missing");
}

#[test]
fn the_default_file_and_paths_relative_to_it_are_read() {
    let (scene, mut config, sandbox) = (Scene::new(1), ControlPlane::shared().config(), Sandbox::offline());
    let authority = std::mem::replace(&mut config["clusters"][0]["cluster"]["certificate-authority"], "ca.crt".into());
    let user = std::mem::replace(&mut config["users"][0]["user"], json!({"tokenFile": "token"}));
    sandbox.write(".kube/ca.crt", std::fs::read(authority.as_str().unwrap()).unwrap());
    sandbox.write(".kube/token", user["token"].as_str().unwrap());
    sandbox.write(".kube/config", config.to_string());
    scene.is_judged(&sandbox.with_kubeconfig(""));
}

#[test]
fn a_broken_kubeconfig_is_named_and_not_quoted() {
    let scene = Scene::new(1);
    scene.fails(&Sandbox::offline(), "no kubeconfig at").stderr_has("--live");
    let broken = [
        ("users:\n- name: me\n  user: {token: hunter2\nclusters: [\n", "malformed at line"),
        ("users:\n- name: me\n  user: hunter2\n", "malformed at line 3"),
        ("", "no current context"),
        ("current-context: gone\n", r#"no context "gone""#),
        ("{current-context: a, contexts: [{name: a, context: {cluster: gone}}]}", r#"no cluster "gone""#),
    ];
    for (content, cause) in broken {
        let sandbox = Sandbox::offline();
        let path = sandbox.write("config", content);
        scene.fails(&sandbox.with_kubeconfig(&path), cause).stderr_has(path.to_str().unwrap()).never_shows("hunter2");
    }
    let key = json!({"client-certificate-data": "", "client-key-data": "hunter2!"});
    scene.fails(&edited(|config| config["users"][0]["user"] = key), "client-key-data").never_shows("hunter2");
    scene.fails(&edited(|config| config["clusters"][0]["cluster"]["certificate-authority"] = "gone".into()), "gone");
    scene.fails(&edited(|config| config["clusters"][0]["cluster"]["server"] = "".into()), "cluster url");
}

#[test]
fn a_wrong_token_is_not_taken_for_missing_rights() {
    let sandbox = edited(|config| config["users"][0]["user"]["token"] = "hunter2".into());
    Scene::new(1).fails(&sandbox, "(401)").never_shows("hunter2");
}

#[test]
fn the_servers_certificate_is_verified() {
    let scene = Scene::new(1);
    let misnamed = |config: &mut Value| config["clusters"][0]["cluster"]["tls-server-name"] = "other.test".into();
    scene.fails(&edited(misnamed), "certificate");
    scene.is_judged(&edited(|config| {
        misnamed(config);
        config["clusters"][0]["cluster"]["insecure-skip-tls-verify"] = true.into();
    }));
}

#[test]
fn impersonation_in_the_kubeconfig_holds() {
    Scene::new(1).fails(&edited(|config| config["users"][0]["user"]["as"] = "nobody".into()), "forbidden (403)");
}

#[test]
fn a_proxy_in_the_environment_is_not_used_for_loopback() {
    let (scene, proxy) = (Scene::new(1), TcpListener::bind("127.0.0.1:0").unwrap());
    let run = check(&ControlPlane::shared().sandbox(), &scene.namespace, &scene.manifests);
    scene.is_judged_by(run.env("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap())));
}

#[test]
fn the_kubeconfigs_own_proxy_is_used() {
    let (scene, listener) = (Scene::new(1), TcpListener::bind("127.0.0.1:0").unwrap());
    let proxy = format!("http://me:hunter2@{}", listener.local_addr().unwrap());
    let sandbox = edited(|config| config["clusters"][0]["cluster"]["proxy-url"] = proxy.into());
    let (heads, received) = std::sync::mpsc::channel::<String>();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            heads.send(lines.take_while(|line| !line.is_empty()).collect()).ok();
            stream.write_all(b"HTTP/1.1 407 \r\n\r\n").ok();
        }
    });
    let output = scene.filter(&sandbox).env("NO_PROXY", "*").exits(2);
    output.no_stdout().stderr_has("proxy").never_shows("hunter2");
    assert!(received.try_recv().unwrap().starts_with("CONNECT 127.0.0.1:"));
}

#[test]
fn a_credential_plugin_runs_once_and_only_when_needed() {
    let token = ControlPlane::shared().config()["users"][0]["user"]["token"].take();
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    let sandbox = with_plugin(&format!("echo ran >>runs; echo '{credential}'"));
    sandbox.holdfast().stdin("# nothing\n").ok();
    assert!(!sandbox.dir().join("runs").exists());
    Scene::new(3).is_judged(&sandbox);
    assert_eq!(sandbox.read("runs"), "ran\n");
}

#[test]
fn a_failing_credential_plugin_shows_none_of_its_output() {
    let scene = Scene::new(1);
    scene.fails(&with_plugin("echo hunter2; exit 3"), "exit status: 3").never_shows("hunter2");
    scene.fails(&with_plugin("echo '{\"status\": [hunter2'"), "no valid credential").never_shows("hunter2");
    let sandbox = with_plugin("");
    std::fs::remove_file(sandbox.dir().join("login")).unwrap();
    scene.fails(&sandbox, "credential plugin did not start");
}

#[test]
fn a_credential_plugin_that_hangs_meets_the_timeout() {
    // It ends when holdfast does, which closes its stdout.
    let sandbox = with_plugin("while echo; do sleep 0.1; done");
    let output = Scene::new(1).filter(&sandbox).words("--timeout 500ms").exits(2);
    output.no_stdout().stderr_has("timed out waiting for the credential plugin");
}

fn token() -> String {
    ControlPlane::shared().config()["users"][0]["user"]["token"].as_str().unwrap().to_owned()
}

#[test]
fn a_token_file_is_trimmed_and_beats_a_stale_token() {
    let sandbox = edited(|config| config["users"][0]["user"] = json!({"token": "stale", "tokenFile": "token"}));
    sandbox.write("token", token() + "\r\n");
    Scene::new(1).is_judged(&sandbox);
}

#[test]
fn a_token_with_a_line_break_is_named_and_not_quoted() {
    let sandbox = edited(|config| config["users"][0]["user"]["token"] = "hunter2\n".into());
    Scene::new(1).fails(&sandbox, "line break").never_shows("hunter2");
}

#[test]
fn empty_strings_count_as_absent_and_data_may_be_wrapped() {
    Scene::new(1).is_judged(&edited(|config| {
        let cluster = &mut config["clusters"][0]["cluster"];
        let authority = std::fs::read(cluster["certificate-authority"].as_str().unwrap()).unwrap();
        let data = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, authority);
        let lines = data.as_bytes().chunks(76).map(|line| format!("{}\n", str::from_utf8(line).unwrap()));
        cluster["certificate-authority-data"] = String::from_iter(lines).into();
        for key in ["certificate-authority", "tls-server-name", "proxy-url"] {
            cluster[key] = "".into();
        }
        for key in
            ["client-certificate-data", "client-key-data", "client-key", "username", "password", "tokenFile", "as"]
        {
            config["users"][0]["user"][key] = "".into();
        }
    }));
}

#[test]
fn a_credential_plugin_is_told_that_it_cannot_prompt_and_may_leave_its_certificate_empty() {
    let status = json!({"token": token(), "clientCertificateData": "", "clientKeyData": ""});
    let sandbox = with_plugin(&format!("echo \"$KUBERNETES_EXEC_INFO\" >info; echo '{}'", json!({"status": status})));
    sandbox.write("kubeconfig", sandbox.read("kubeconfig").replace("Never", "IfAvailable"));
    Scene::new(1).is_judged(&sandbox);
    assert!(sandbox.read("info").contains(r#""interactive":false"#));
}

#[test]
fn a_key_that_the_tls_library_lacks_is_named() {
    let sandbox =
        edited(|config| config["users"][0]["user"] = json!({"client-certificate": "crt", "client-key": "key"}));
    let words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-521 -nodes -keyout key -out crt -subj /CN=clerk";
    sandbox.run("openssl").words(words).ok();
    Scene::new(1).fails(&sandbox, "P-521");
}
