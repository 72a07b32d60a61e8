//! Who the user is, as client-go works it out: a token, a file that holds one, or a credential plugin's answer.
//!
//! kube's own reading takes a token file's line break for part of the token, tells a plugin that it may prompt
//! where nobody can answer, and takes an empty certificate for one.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::model::object::text;

/// How long a token file is believed; the kubelet rotates a pod's long before it ends.
const FILE_LIFE: SignedDuration = SignedDuration::from_secs(60);

/// What proves the user until it expires.
#[derive(Default)]
pub(super) struct Credential {
    pub(super) bearer: Option<HeaderValue>,
    /// A client certificate and its key, as PEM.
    pub(super) identity: Option<[Vec<u8>; 2]>,
    expires: Option<Timestamp>,
}

impl Credential {
    /// Blocks while a plugin runs. No error quotes a credential.
    pub(super) fn of(user: &AuthInfo) -> Result<Self, String> {
        let key = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        let certificate = pem("client-certificate", user.client_certificate_data.as_deref(), &user.client_certificate)?;
        let identity = match (certificate, pem("client-key", key, &user.client_key)?) {
            (Some(certificate), Some(key)) => Some([certificate, key]),
            (Some(_), None) => return Err("the user has a client certificate and no key".to_owned()),
            (None, _) => None,
        };
        let given = user.token.as_ref().map(|token| token.expose_secret().to_owned());
        let given = given.or_else(|| user.auth_provider.as_ref()?.config.get("id-token").cloned());
        let token = match user.token_file.as_ref().map(|path| (path, std::fs::read_to_string(path))) {
            Some((_, Ok(token))) => Some(token.trim().to_owned()),
            Some((path, Err(error))) if given.is_none() => return Err(format!("cannot read {path}: {error}")),
            Some((_, Err(_))) | None => given,
        };
        if let Some(plugin) = &user.exec
            && token.is_none()
            && identity.is_none()
            && user.username.is_none()
        {
            return ask(plugin);
        }
        let expires = user.token_file.as_ref().map(|_| Timestamp::now() + FILE_LIFE);
        Ok(Self { bearer: token.as_deref().map(bearer).transpose()?, identity, expires })
    }

    pub(super) fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }
}

/// The content of the kubeconfig's `NAME-data`, whose lines may be wrapped, or else of the file that `NAME` names.
pub(super) fn pem(name: &str, data: Option<&str>, file: &Option<String>) -> Result<Option<Vec<u8>>, String> {
    let read = match (data, file) {
        (Some(data), _) => {
            BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).map_err(|_| format!("{name}-data is not base64"))
        }
        (None, Some(path)) => std::fs::read(path).map_err(|error| format!("cannot read the {name} {path}: {error}")),
        (None, None) => return Ok(None),
    };
    read.map(Some)
}

fn bearer(token: &str) -> Result<HeaderValue, String> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| "the token holds a line break, or another character that no header can carry")?;
    header.set_sensitive(true);
    Ok(header)
}

fn ask(plugin: &ExecConfig) -> Result<Credential, String> {
    let program = plugin.command.as_deref().ok_or("the credential plugin has no command")?;
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    if plugin.interactive_mode == Some(ExecInteractiveMode::Always) && !interactive {
        return Err(format!("the credential plugin {program} must prompt, and stdin is no terminal"));
    }
    let mut spec = json!({"interactive": interactive});
    if let Some(cluster) = &plugin.cluster {
        spec["cluster"] = json!(cluster);
    }
    let info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value"))))
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            let hint = plugin.install_hint.as_deref().map(|hint| format!("; {}", hint.replace('\n', " ")));
            format!("the credential plugin did not start: {program}: {error}{}", hint.unwrap_or_default())
        })?;
    if !output.status.success() {
        return Err(format!("the credential plugin {program} failed ({}); run it by hand to see why", output.status));
    }
    let answer = crate::manifest::parse(&String::from_utf8_lossy(&output.stdout)).ok().and_then(|mut all| all.pop());
    let status = &answer.as_ref().unwrap_or(&Value::Null)["status"];
    let given = |pointer: &str| Some(text(status, pointer)).filter(|text| !text.is_empty());
    let identity = given("/clientCertificateData").zip(given("/clientKeyData"));
    if identity.is_none() && given("/token").is_none() {
        return Err("the credential plugin gave no valid credential; run it by hand to see why".to_owned());
    }
    Ok(Credential {
        bearer: given("/token").map(bearer).transpose()?,
        identity: identity.map(|(certificate, key)| [certificate.into(), key.into()]),
        expires: given("/expirationTimestamp").and_then(|time| time.parse().ok()),
    })
}
