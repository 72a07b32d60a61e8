//! Finds the cluster and the credentials as kubectl does.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{
    AuthInfo, Cluster, Context, Kubeconfig, KubeconfigError, LoadDataError, NamedCluster, NamedContext,
};

use super::Access;
use crate::model::lookup::ServerError;
use crate::model::redact::printable;

/// Stands in for a context's name in a pod.
const IN_CLUSTER: &str = "(in-cluster)";
/// Stands in for a context's name where only a server's address is given.
const NO_CONTEXT: &str = "(none)";

pub(super) struct Target {
    pub(super) context: String,
    pub(super) config: Config,
}

/// `Config::infer` would answer a broken kubeconfig with the pod's own cluster.
pub(super) fn load(access: &Access) -> Result<Target, ServerError> {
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

fn from_kubeconfig(mut file: Kubeconfig, access: &Access) -> Result<Target, String> {
    file.current_context = access.context.clone().or(file.current_context);
    if file.current_context.is_none() && access.server.is_some() {
        file = bare_context();
    }
    let name = file.current_context.clone().unwrap_or_default();
    let context = (file.contexts.iter().find(|named| named.name == name))
        .and_then(|named| named.context.clone())
        .unwrap_or_default();
    let mut own_proxy = false;
    let named = file.clusters.iter_mut().find(|named| named.name == context.cluster);
    if let Some(cluster) = named.and_then(|named| named.cluster.as_mut()) {
        override_cluster(cluster, access);
        own_proxy = cluster.proxy_url.is_some();
    }

    let mut config = Config::try_from(file).map_err(|error| describe(&error))?;
    if !matches!(config.cluster_url.scheme_str(), Some("https" | "http")) {
        return Err("the server's address must start with https://".to_owned());
    }
    // Go's ProxyFromEnvironment leaves loopback out, which local clusters rely on.
    config.proxy_url.take_if(|_| !own_proxy && config.cluster_url.host().is_some_and(is_loopback));
    config.default_namespace =
        context.namespace.filter(|name| !name.is_empty()).or_else(pod_namespace).unwrap_or_else(|| "default".into());
    Ok(Target { context: name, config })
}

fn bare_context() -> Kubeconfig {
    Kubeconfig {
        current_context: Some(NO_CONTEXT.into()),
        contexts: vec![NamedContext {
            name: NO_CONTEXT.into(),
            context: Some(Context::default()),
            ..Default::default()
        }],
        clusters: vec![NamedCluster { cluster: Some(Cluster::default()), ..Default::default() }],
        ..Kubeconfig::default()
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// In a pod, client-go's `DeferredLoadingClientConfig.Namespace` prefers this to `default`, even with a kubeconfig.
fn pod_namespace() -> Option<String> {
    let mounted = Config::incluster().ok()?.default_namespace;
    Some(std::env::var("POD_NAMESPACE").ok().filter(|name| !name.is_empty()).unwrap_or(mounted))
}

fn in_cluster(access: &Access) -> Option<Target> {
    // Whoever names a context does not mean the pod's own cluster.
    let mut config = Config::incluster().ok().filter(|_| access.context.is_none())?;
    config.default_namespace = pod_namespace()?;
    config.root_cert_file = access.ca_file.clone().or(config.root_cert_file);
    Some(Target { context: IN_CLUSTER.into(), config })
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
        (user.auth_provider, user.username, user.exec) = (None, None, None);
    }
    user.impersonate = access.as_user.clone().or(user.impersonate.take());
    if !access.as_groups.is_empty() {
        user.impersonate_groups = Some(access.as_groups.clone());
    }
}

/// kube's own text, except where that quotes the file, which holds credentials.
pub(super) fn describe(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
            format!("it is malformed{line}; `kubectl config view` tells more")
        }
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        KubeconfigError::CurrentContextNotSet => "it has no current context; choose one with --context".to_owned(),
        KubeconfigError::LoadContext(name) => {
            format!("it has no context {name:?}; `kubectl config get-contexts` lists those that it has")
        }
        KubeconfigError::LoadClusterOfContext(name) => format!("it has no cluster {name:?}, which the context names"),
        KubeconfigError::LoadClientKey(LoadDataError::DecodeBase64(_)) => "client-key-data is not base64".to_owned(),
        other => other.to_string(),
    }
}
