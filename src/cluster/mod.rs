//! The API server, reached through a kubeconfig: the only async code, behind a synchronous surface.

pub(crate) mod api;
mod client;
mod config;
mod credentials;
mod discovery;
mod dry_run;
mod error;
mod inventory;
mod labelled;
mod logs;
mod look_up;
mod objects;
mod path;
mod proxy;
mod releases;
mod requester;
mod reviews;
mod transport;
mod writes;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::OnceCell;

use crate::live::Live;
use crate::live::server::{Reply, Server, Write};
use crate::model::lookup::{List, Lookup, Query, Reader, ServerError, User};
use crate::model::object::ObjectId;
use crate::model::version::KubeVersion;
use crate::model::words::first_few;
use config::Endpoint;
use discovery::DiscoveryDocuments;
use transport::Transport;

pub(crate) use releases::{Record, record_kind};
pub(crate) use requester::Requester;

/// Never dropped: that would wait for a stalled name lookup or credential plugin.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("the system can start two threads")
});

/// Which cluster to ask, and as whom. All but `timeout` override the kubeconfig.
#[derive(Clone, Default)]
pub(crate) struct Access {
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) context: Option<String>,
    pub(crate) server: Option<String>,
    pub(crate) token: Option<String>,
    pub(crate) as_user: Option<String>,
    pub(crate) as_groups: Vec<String>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) tls_server_name: Option<String>,
    pub(crate) insecure: bool,
    /// Bounds all requests together, from the first, bodies and retries included.
    pub(crate) timeout: Duration,
}

/// One cluster.
pub(crate) struct Cluster {
    context: String,
    namespace: String,
    transport: Transport,
    documents: Arc<DiscoveryDocuments>,
    version: Arc<OnceCell<Option<KubeVersion>>>,
    /// Someone else, whose rights bound every request too.
    requester: Option<Requester>,
}

impl Cluster {
    /// Reads the kubeconfig. Nothing is sent, and no credential plugin runs, before the first request.
    pub(crate) fn connect(access: &Access) -> Result<Self, ServerError> {
        let Endpoint { context, config, proxy } = config::load(access)?;
        Ok(Self {
            context,
            namespace: config.default_namespace.clone(),
            transport: Transport::new(config, proxy, access.timeout),
            documents: Arc::default(),
            version: Arc::default(),
            requester: None,
        })
    }

    /// The same cluster, connections and discovery, for work that runs beside this one's with its own time limit.
    pub(crate) fn fork(&self, timeout: Duration) -> Self {
        Self {
            context: self.context.clone(),
            namespace: self.namespace.clone(),
            transport: self.transport.fork(timeout),
            documents: self.documents.clone(),
            version: self.version.clone(),
            requester: None,
        }
    }

    /// Starts to connect, and to ask what every run asks, while the caller does other work. A failure is met again later.
    pub(crate) fn warm_up(&self, timeout: Duration) {
        let fork = self.fork(timeout);
        std::thread::spawn(move || RUNTIME.block_on(fork.version()));
    }

    /// A fork that remembers nothing, and reads only what the requester may.
    pub(crate) fn on_behalf_of(&self, requester: Requester, timeout: Duration) -> Self {
        let mut fork = self.fork(timeout);
        fork.transport.serves_requester = true;
        Self { documents: Arc::default(), version: Arc::default(), requester: Some(requester), ..fork }
    }

    /// The namespace that kubectl would take for a manifest that names none.
    pub(crate) fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The name of the kubeconfig's context, or what stands in for one.
    pub(crate) fn context(&self) -> &str {
        &self.context
    }

    /// The name of the kubeconfig's context, if the cluster is reached by one.
    pub(crate) fn named_context(&self) -> Option<&str> {
        Some(self.context()).filter(|name| ![config::IN_CLUSTER, config::NO_CONTEXT].contains(name))
    }

    /// The server's address, without credentials.
    pub(crate) fn url(&self) -> &str {
        self.transport.url()
    }

    /// Grants the whole timeout again, for a command that prompts or polls.
    pub(crate) fn restart_clock(&self) {
        self.transport.restart_clock();
    }

    /// The object as it is now; under another version if this one is not served. Lacking the right is an error.
    pub(crate) fn read(&self, api_version: &str, id: &ObjectId) -> Result<Option<Value>, ServerError> {
        Ok(RUNTIME.block_on(self.get_value(api_version, id))?)
    }
}

impl Reader for Cluster {
    fn get(&self, api_version: &str, id: &ObjectId) -> Result<Lookup, ServerError> {
        match RUNTIME.block_on(self.get_value(api_version, id)) {
            Ok(found) => Ok(found.map_or(Lookup::Absent, Lookup::Present)),
            Err(error) => error.missing_right().map(Lookup::Unknown),
        }
    }

    fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<List, ServerError> {
        match RUNTIME.block_on(self.list_values(api_version, kind, namespace, None)) {
            Ok(all) => Ok(List::Known(all.into())),
            Err(error) => error.missing_right().map(List::Unknown),
        }
    }

    fn contents(&self, namespace: &str) -> Result<List, ServerError> {
        let (objects, unread) = self.metadata_of_everything(Some(namespace))?;
        if !unread.is_empty() {
            let kinds = first_few(unread);
            return Ok(List::Unknown(format!("it takes `list` on {kinds} in namespace {namespace}, and that failed")));
        }
        // The inventory leaves Helm's records out.
        let records = RUNTIME.block_on(self.list_values("v1", "Secret", Some(namespace), Some("owner=helm")))?;
        Ok(List::Known([objects, records].concat().into()))
    }

    fn user(&self) -> Result<Option<User>, ServerError> {
        match &self.requester {
            Some(requester) => Ok(Some(requester.user())),
            None => Ok(RUNTIME.block_on(self.review_user())?),
        }
    }
}

impl Server for Cluster {
    fn look_up(&self, queries: &[Query], live: &mut Live) -> Result<(), ServerError> {
        Ok(RUNTIME.block_on(self.look_up_all(queries, live))?)
    }

    fn list_metadata(&self, kinds: &[(&str, &str)], namespace: Option<&str>) -> Result<Vec<List>, ServerError> {
        let heads = async |resource: &path::ApiResource| self.list_heads(resource, namespace).await;
        let list = async |(api_version, kind): &(&str, &str)| match self.with_resource(api_version, kind, &heads).await
        {
            Ok(found) => Ok(List::Known(found.map(|(_, objects)| objects).unwrap_or_default().into())),
            Err(error) => error.missing_right().map(List::Unknown),
        };
        RUNTIME.block_on(try_join_all(kinds.iter().map(&list)))
    }

    fn serves(&self, api_version: &str, kind: &str) -> Result<bool, ServerError> {
        Ok(RUNTIME.block_on(self.resources(api_version, &[]))?.iter().any(|resource| resource.kind == kind))
    }

    fn dry_run(&self, writes: &[Write]) -> Result<Vec<Reply>, ServerError> {
        Ok(RUNTIME.block_on(try_join_all(writes.iter().map(|write| self.dry_run_one(write))))?)
    }
}
