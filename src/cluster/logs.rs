//! A pod's log.

use super::error::Error;
use super::transport::HttpRequest;
use super::{Cluster, RUNTIME, path};
use crate::model::object::ObjectId;

impl Cluster {
    /// None if it cannot be read, for lack of the right or of a way to the node.
    pub(crate) fn log(&self, pod: &ObjectId, container: &str) -> Option<String> {
        self.read_log(pod, &[("container", container)])
    }

    pub(crate) fn last_log_line(&self, pod: &ObjectId, container: &str) -> Option<String> {
        self.read_log(pod, &[("container", container), ("tailLines", "1")])
    }

    fn read_log(&self, pod: &ObjectId, query: &[(&str, &str)]) -> Option<String> {
        let read = async {
            let Ok(path) = self.write_path("v1", pod, true).await? else { return Ok(None) };
            let path = path::with_query(&format!("{path}/log"), query);
            let response = self.transport.send(&HttpRequest::get(format!("read the log of {pod}"), path)).await?;
            Ok::<_, Error>(response.code.is_success().then(|| String::from_utf8_lossy(&response.body).into_owned()))
        };
        RUNTIME.block_on(read).ok().flatten()
    }
}
