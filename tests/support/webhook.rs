//! An admission webhook on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{ControlPlane, Sandbox, tools};

const SERVER: &str = r"
const { readFileSync } = require('fs');
const tls = { key: readFileSync('key.pem'), cert: readFileSync('cert.pem') };
const server = require('https').createServer(tls, async (incoming, reply) => {
  const { uid, object, oldObject } = (await require('stream/consumers').json(incoming)).request;
  const response = { uid, ...ANSWER };
  reply.end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response }));
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));
process.stdin.on('end', () => process.exit()).resume();
";

/// What a webhook is asked, and what it answers.
pub struct Webhook {
    /// `Validating` or `Mutating`.
    pub kind: &'static str,
    /// The one item of its `rules`, in YAML.
    pub rule: &'static str,
    /// The response, as a JavaScript expression of `object` and `oldObject`.
    pub answer: &'static str,
}

impl Webhook {
    /// Serves one namespace as `hook.shop.test`, until the child's stdin closes.
    pub fn serve(&self, plane: &ControlPlane, sandbox: &Sandbox, namespace: &str) -> Child {
        let Self { kind, rule, answer } = self;
        let words = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=hook -addext subjectAltName=IP:127.0.0.1";
        sandbox.run("openssl").words(words).ok();
        let mut node = sandbox.run(tools::node()).args(["-e", &SERVER.replace("ANSWER", answer)]);
        let mut child = node.command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let certificate = BASE64_STANDARD.encode(sandbox.read("cert.pem"));
        let configuration = format!(
            "apiVersion: admissionregistration.k8s.io/v1
kind: {kind}WebhookConfiguration
metadata: {{name: {namespace}}}
webhooks:
- name: hook.shop.test
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig: {{url: 'https://127.0.0.1:{port}', caBundle: {certificate}}}
  namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}
  rules: [{rule}]
"
        );
        plane.apply("default", &configuration);
        child
    }
}
