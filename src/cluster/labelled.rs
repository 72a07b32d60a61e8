//! Lists by label, where a whole list would be too large.

use super::{Cluster, RUNTIME};
use crate::model::lookup::{List, ServerError};

impl Cluster {
    pub(crate) fn labelled(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        labels: &str,
    ) -> Result<List, ServerError> {
        match RUNTIME.block_on(self.list_values(api_version, kind, Some(namespace), Some(labels))) {
            Ok(all) => Ok(List::Known(all.into())),
            Err(error) => error.missing_right().map(List::Unknown),
        }
    }
}
