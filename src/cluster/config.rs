//! Finds the cluster and the credentials as kubectl does.

use std::path::{Path, PathBuf};

use hyper_util::client::proxy::matcher::Intercept;
use kube::Config;
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::{Access, credentials, proxy};
use crate::model::lookup::ServerError;
use crate::model::redact::printable;

/// Stands in for a context's name in a pod.
pub(super) const IN_CLUSTER: &str = "(in-cluster)";
/// Stands in for a context's name where only a server's address is given.
pub(super) const NO_CONTEXT: &str = "(none)";

pub(super) struct Endpoint {
    pub(super) context: String,
    pub(super) config: Config,
    pub(super) proxy: Option<Intercept>,
}

/// `Config::infer` would answer a broken kubeconfig with the pod's own cluster.
pub(super) fn load(access: &Access) -> Result<Endpoint, ServerError> {
    let mut paths = candidates(access);
    let searched = shown(&paths);
    // kubectl skips the missing files of a list, but not one that its flag names.
    paths.retain(|path| access.kubeconfig.is_some() || !matches!(path.try_exists(), Ok(false)));

    let mut target = if !paths.is_empty() || access.server.is_some() {
        from_kubeconfig(merge(&paths)?, access).map_err(|cause| unusable(&searched, &cause))?
    } else {
        in_cluster(access).ok_or_else(|| {
            ServerError(format!(
                "no kubeconfig at {searched}; set KUBECONFIG or --kubeconfig, or work without a cluster with --live"
            ))
        })?
    };
    override_user(&mut target.config.auth_info, access);
    target.config.accept_invalid_certs |= access.insecure;
    target.config.tls_server_name = access.tls_server_name.clone().or(target.config.tls_server_name);
    Ok(target)
}

fn candidates(access: &Access) -> Vec<PathBuf> {
    match (&access.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => std::env::split_paths(&list).collect(),
        (None, None) => std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
    }
}

fn shown(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<String>>().join(", ")
}

fn unusable(files: &str, cause: &str) -> ServerError {
    ServerError(printable(&format!("cannot use the kubeconfig {files}: {cause}")))
}

fn merge(paths: &[PathBuf]) -> Result<Kubeconfig, ServerError> {
    let add = |merged: Kubeconfig, path: &Path| {
        let mut next = Kubeconfig::read_from(path)?;
        // kubectl writes `current-context: ""`, which must not hide the next file's.
        next.current_context.take_if(|name| name.is_empty());
        merged.merge(next)
    };
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
        add(merged, path).map_err(|error| unusable(&path.display().to_string(), &describe(&error)))
    })
}

/// kube's own reading fails on a `NO_PROXY` that Go takes, and takes an empty string for a value.
fn from_kubeconfig(file: Kubeconfig, access: &Access) -> Result<Endpoint, String> {
    let (name, context, mut cluster) = match access.context.clone().or(file.current_context) {
        Some(name) => {
            let context = file.contexts.into_iter().find(|named| named.name == name).and_then(|named| named.context);
            let context = context.ok_or_else(|| {
                format!("it has no context {name:?}; `kubectl config get-contexts` lists those that it has")
            })?;
            let cluster = file.clusters.into_iter().find(|named| named.name == context.cluster);
            let cluster = cluster.and_then(|named| named.cluster);
            let cluster =
                cluster.ok_or_else(|| format!("it has no cluster {:?}, which the context names", context.cluster))?;
            (name, context, cluster)
        }
        None if access.server.is_some() => (NO_CONTEXT.to_owned(), Context::default(), Cluster::default()),
        None => return Err("it has no current context; choose one with --context".to_owned()),
    };
    let user = file.auth_infos.into_iter().find(|named| Some(&named.name) == context.user.as_ref());
    let mut user = user.and_then(|named| named.auth_info).unwrap_or_default();
    drop_empty(&mut cluster, &mut user);
    override_cluster(&mut cluster, access);

    let address =
        cluster.server.as_deref().ok_or("its `server`, the cluster url, is missing")?.parse::<http::Uri>().ok();
    let address = address.filter(|address| matches!(address.scheme_str(), Some("https" | "http")));
    let mut config = Config::new(address.ok_or("the server's address must start with https://")?);
    let data = cluster.certificate_authority_data.as_deref();
    if let Some(bundle) = credentials::pem("certificate-authority", data, &cluster.certificate_authority)? {
        let certificates = CertificateDer::pem_slice_iter(&bundle).map(|certificate| Some(certificate.ok()?.to_vec()));
        let certificates = certificates.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
        config.root_cert = Some(certificates.ok_or("the certificate-authority is not a PEM certificate")?);
    }
    if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some((&cluster).try_into().map_err(|error| describe(&error))?);
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name;
    config.auth_info = user;
    config.default_namespace =
        context.namespace.filter(|name| !name.is_empty()).or_else(pod_namespace).unwrap_or_else(|| "default".into());
    Ok(Endpoint { context: name, proxy: proxy::find(&config.cluster_url, cluster.proxy_url.as_deref())?, config })
}

/// To Go, an empty string is no value, and base64 may have line breaks.
fn drop_empty(cluster: &mut Cluster, user: &mut AuthInfo) {
    let of_cluster = [&mut cluster.server, &mut cluster.proxy_url, &mut cluster.tls_server_name];
    for text in of_cluster.into_iter().chain([&mut user.username, &mut user.impersonate, &mut user.impersonate_uid]) {
        text.take_if(|text| text.is_empty());
    }
    for data in [&mut cluster.certificate_authority_data, &mut user.client_certificate_data] {
        *data = data.take().map(|data| data.replace(['\r', '\n'], "")).filter(|data| !data.is_empty());
    }
    for secret in [&mut user.token, &mut user.client_key_data] {
        secret.take_if(|secret| secret.expose_secret().is_empty());
    }
    // kube has joined an empty path to the kubeconfig's folder.
    let of_user = [&mut user.token_file, &mut user.client_certificate, &mut user.client_key];
    for path in of_user.into_iter().chain([&mut cluster.certificate_authority]) {
        path.take_if(|path| path.is_empty() || path.ends_with(std::path::MAIN_SEPARATOR));
    }
}

/// In a pod, client-go's `DeferredLoadingClientConfig.Namespace` prefers this to `default`, even with a kubeconfig.
fn pod_namespace() -> Option<String> {
    let mounted = Config::incluster().ok()?.default_namespace;
    Some(std::env::var("POD_NAMESPACE").ok().filter(|name| !name.is_empty()).unwrap_or(mounted))
}

fn in_cluster(access: &Access) -> Option<Endpoint> {
    // Whoever names a context does not mean the pod's own cluster.
    let mut config = Config::incluster().ok().filter(|_| access.context.is_none())?;
    config.default_namespace = pod_namespace()?;
    config.root_cert_file = access.ca_file.clone().or(config.root_cert_file);
    Some(Endpoint { context: IN_CLUSTER.into(), config, proxy: None })
}

fn override_cluster(cluster: &mut Cluster, access: &Access) {
    cluster.server = access.server.clone().or(cluster.server.take());
    if let Some(path) = &access.ca_file {
        cluster.certificate_authority = Some(path.display().to_string());
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = None;
    }
}

fn override_user(user: &mut AuthInfo, access: &Access) {
    if let Some(token) = &access.token {
        user.token = Some(token.clone().into());
        (user.token_file, user.auth_provider, user.username, user.exec) = (None, None, None, None);
    }
    user.impersonate = access.as_user.clone().or(user.impersonate.take());
    if !access.as_groups.is_empty() {
        user.impersonate_groups = Some(access.as_groups.clone());
    }
}

/// kube's own text, except where that quotes the file, which holds credentials.
fn describe(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
            format!("it is malformed{line}; `kubectl config view` tells more")
        }
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        other => other.to_string(),
    }
}
