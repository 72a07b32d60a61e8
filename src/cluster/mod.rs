//! The API server, reached through a kubeconfig: the only async code, behind a synchronous surface.

mod client;
mod config;
mod discovery;
mod dry_run;
mod error;
mod inventory;
mod look_up;
mod objects;
mod path;
mod releases;
mod transport;
mod writes;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::OnceCell;

use crate::live::Live;
use crate::object::ObjectId;
use crate::server::{Reply, Server, ServerError, Want, Write};
use crate::version::KubeVersion;
use config::Target;
use discovery::Documents;
use transport::Transport;

pub(crate) use releases::record_kind;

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
    documents: Documents,
    version: OnceCell<Option<KubeVersion>>,
}

impl Cluster {
    /// Reads the kubeconfig. Nothing is sent, and no credential plugin runs, before the first request.
    pub(crate) fn connect(access: &Access) -> Result<Self, ServerError> {
        let Target { context, config } = config::load(access)?;
        Ok(Self {
            context,
            namespace: config.default_namespace.clone(),
            transport: Transport::new(config, access.timeout),
            documents: Documents::default(),
            version: OnceCell::new(),
        })
    }

    /// The namespace that kubectl would take for a manifest that names none.
    pub(crate) fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The name of the kubeconfig's context, or what stands in for one.
    pub(crate) fn context(&self) -> &str {
        &self.context
    }

    /// The server's address, without credentials.
    pub(crate) fn url(&self) -> &str {
        self.transport.url()
    }

    /// Grants the whole timeout again, for a command that prompts or polls.
    pub(crate) fn restart_clock(&self) {
        self.transport.restart_clock();
    }

    /// The object as it is now; under another version if this one is not served.
    pub(crate) fn get(&self, api_version: &str, id: &ObjectId) -> Result<Option<Value>, ServerError> {
        Ok(RUNTIME.block_on(self.get_value(api_version, id))?)
    }

    /// The objects of a kind, in all namespaces if none is given. None if the user may not list them.
    pub(crate) fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        label_selector: Option<&str>,
    ) -> Result<Option<Vec<Value>>, ServerError> {
        Ok(error::if_allowed(RUNTIME.block_on(self.list_values(api_version, kind, namespace, label_selector)))?)
    }
}

impl Server for Cluster {
    fn look_up(&self, wants: &[Want], live: &mut Live) -> Result<(), ServerError> {
        Ok(RUNTIME.block_on(self.look_up_all(wants, live))?)
    }

    fn dry_run(&self, writes: &[Write]) -> Result<Vec<Reply>, ServerError> {
        Ok(RUNTIME.block_on(try_join_all(writes.iter().map(|write| self.dry_run_one(write))))?)
    }
}
