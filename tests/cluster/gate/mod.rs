//! `holdfast gate`, called by a real API server for real Helm.

mod chart;
mod deletions;
mod server;
mod upgrades;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{ControlPlane, Helm, Output, Run, Sandbox, eventually, root};

const TOKEN: &str = "0123456789abcdef0123456789abcdef";

/// A running gate, which stops when this is dropped.
struct Gate {
    child: Child,
    sandbox: Sandbox,
    url: String,
    /// Where it takes reviews.
    path: String,
    log: Arc<Mutex<String>>,
}

/// Writes `NAME.crt` and `NAME.key`, for loopback.
fn certificate(sandbox: &Sandbox, name: &str) {
    let words = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.crt -subj /CN={name} \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    );
    sandbox.run("openssl").words(&words).ok();
}

/// The gate's own chart, for the namespace `holdfast`.
fn template(sandbox: &Sandbox, words: &str) -> Run {
    let helm = sandbox.helm(Helm::V4).words("template gate -n holdfast --set image.repository=example.com/holdfast");
    helm.arg(root().join("charts/holdfast-gate")).words(words)
}

impl Gate {
    /// One that knows its caller by a token, as the chart's does.
    fn start(sandbox: &Sandbox, flags: &str) -> Self {
        sandbox.write("token", format!("{TOKEN}\n"));
        Self::from(sandbox, sandbox.holdfast().words("gate --token-file token"), flags, &format!("/validate/{TOKEN}"))
    }

    fn without_token(sandbox: &Sandbox, flags: &str) -> Self {
        Self::from(sandbox, sandbox.holdfast().arg("gate"), flags, "/validate")
    }

    /// `run` ends in `holdfast gate`.
    fn from(sandbox: &Sandbox, run: Run, flags: &str, path: &str) -> Self {
        certificate(sandbox, "tls");
        let mut run = run.words("--listen 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key").words(flags);
        let mut child = run.command().stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let first = lines.next().unwrap_or_default();
        let url = format!("https://{}", first.strip_prefix("listening on ").unwrap_or_else(|| panic!("{first}")));
        let log = Arc::new(Mutex::new(String::new()));
        let shared = log.clone();
        std::thread::spawn(move || lines.for_each(|line| *shared.lock().unwrap() += &format!("{line}\n")));
        Self { child, sandbox: sandbox.clone(), url, path: path.to_owned(), log }
    }

    /// Puts it in front of one namespace, with the webhook of its chart, and waits until the server calls it.
    fn guard(self, plane: &ControlPlane, namespace: &str) -> Self {
        let words = "-s templates/webhook.yaml --set tls.secretName=tls --set-file tls.caBundle=tls.crt --set webhook.timeoutSeconds=30";
        let mut configuration =
            holdfast::manifest::parse(&template(&self.sandbox, words).ok().stdout).unwrap().remove(0);
        configuration["metadata"]["name"] = namespace.into();
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            webhook["namespaceSelector"]["matchLabels"] = json!({"kubernetes.io/metadata.name": namespace});
            webhook["clientConfig"] =
                json!({"url": format!("{}{}", self.url, self.path), "caBundle": webhook["clientConfig"]["caBundle"]});
        }
        plane.create("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", &configuration);
        let probe = json!({"metadata": {"name": "probe", "labels": {"owner": "helm", "status": "pending-upgrade"}}})
            .to_string();
        eventually("the server calls the gate", || {
            plane.request(
                "POST",
                &format!("/api/v1/namespaces/{namespace}/secrets?dryRun=All"),
                "application/json",
                &probe,
            );
            self.count("ignored") > 0
        });
        self
    }

    fn curl(&self, path: &str) -> Run {
        self.sandbox
            .run("curl")
            .words("--silent --show-error --max-time 60 --cacert tls.crt")
            .arg(format!("{}{path}", self.url))
    }

    fn post(&self, query: &str, body: impl AsRef<[u8]>) -> Run {
        self.curl(&format!("{}{query}", self.path))
            .words("--fail-with-body -H 'content-type: application/json' --data-binary @-")
            .stdin(body)
    }

    fn count(&self, decision: &str) -> u32 {
        let Output { stdout, .. } = self.curl("/metrics").ok();
        let start = format!("holdfast_gate_reviews_total{{decision=\"{decision}\"}} ");
        stdout.lines().find_map(|line| line.strip_prefix(&start)).unwrap().parse().unwrap()
    }

    fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// The review of the record of an upgrade to these manifests.
fn review(namespace: &str, user: &Value, manifests: &str) -> String {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use std::io::Write;

    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed
        .write_all(json!({"name": "app", "namespace": namespace, "manifest": manifests}).to_string().as_bytes())
        .unwrap();
    let labels = json!({"owner": "helm", "name": "app", "status": "pending-upgrade", "version": "2"});
    let object = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "sh.helm.release.v1.app.v2", "labels": labels},
        "data": {"release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed.finish().unwrap()))},
    });
    let request = json!({
        "uid": "one", "operation": "CREATE", "namespace": namespace, "userInfo": user, "object": object,
        "kind": {"group": "", "version": "v1", "kind": "Secret"}, "resource": {"group": "", "version": "v1", "resource": "secrets"},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

fn administrator() -> Value {
    json!({"username": "admin", "groups": ["system:masters"]})
}
