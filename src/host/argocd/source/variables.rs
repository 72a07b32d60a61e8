//! The variables of Argo CD's build environment, which a source's parameters can use.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;

use crate::host::argocd::application::Application;
use crate::model::object::text;

const NAME: &str = "ARGOCD_APP_NAME";
const NAMESPACE: &str = "ARGOCD_APP_NAMESPACE";

static USE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:\{([^}]*)\}|([\d$*#@!?-]|\w+))").expect("the pattern is a valid one"));

#[derive(Clone)]
pub(super) struct BuildVariables(BTreeMap<&'static str, String>);

impl BuildVariables {
    /// `home` is Argo CD's own namespace.
    pub(super) fn of(application: &Application, home: &str, source: &Value, commit: &str) -> Self {
        Self(BTreeMap::from([
            (NAME, application.instance_name(home)),
            (NAMESPACE, application.namespace().to_owned()),
            ("ARGOCD_APP_PROJECT_NAME", text(&application.object, "/spec/project").to_owned()),
            ("ARGOCD_APP_REVISION", commit.to_owned()),
            ("ARGOCD_APP_REVISION_SHORT", format!("{commit:.7}")),
            ("ARGOCD_APP_REVISION_SHORT_8", format!("{commit:.8}")),
            ("ARGOCD_APP_SOURCE_REPO_URL", text(source, "/repoURL").to_owned()),
            ("ARGOCD_APP_SOURCE_PATH", text(source, "/path").to_owned()),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", text(source, "/targetRevision").to_owned()),
            ("$", "$".to_owned()),
        ]))
    }

    pub(super) fn instance(&self) -> &str {
        &self.0[NAME]
    }

    pub(super) fn namespace(&self) -> &str {
        &self.0[NAMESPACE]
    }

    /// As with Go's `os.Expand`, a name that is not known gives nothing.
    pub(super) fn expand(&self, text: &str) -> String {
        let value = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            self.0.get(name).cloned().unwrap_or_default()
        };
        USE.replace_all(text, value).into_owned()
    }
}
