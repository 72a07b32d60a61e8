//! Reads Helm's command line, which alone tells a post-renderer what Helm is about to do, and where.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The flags of the commands in [`HelmVerb`] that take the next word as their value, in Helm 3 or 4.
/// The last are klog's, which Helm hides, and takes with `_` for `-` too.
const VALUED: &str = "api-versions burst-limit ca-file cascade cert-file color colour content-cache description \
    history-max key-file keyring kube-apiserver kube-as-group kube-as-user kube-ca-file kube-context kube-tls-server-name \
    kube-token kube-version kubeconfig labels name-template namespace output output-dir password post-renderer \
    post-renderer-args qps registry-config repo repository-cache repository-config set set-file set-json set-literal \
    set-string show-only timeout username values version \
    log-backtrace-at log-dir log-file log-file-max-size stderrthreshold v vmodule";

const SHORT: [(char, &str); 9] = [
    ('a', "api-versions"),
    ('f', "values"),
    ('g', "generate-name"),
    ('h', "help"),
    ('i', "install"),
    ('l', "labels"),
    ('n', "namespace"),
    ('o', "output"),
    ('s', "show-only"),
];

/// A Helm command that holdfast judges. The first three run a post-renderer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum HelmVerb {
    Upgrade,
    Install,
    Template,
    Rollback,
    Uninstall,
}

/// One flag, however it was spelt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Flag {
    /// Its long name, without the dashes.
    pub(crate) name: String,
    pub(crate) value: Option<String>,
    /// The words that it takes up.
    pub(crate) words: Range<usize>,
}

/// A command line, without the program's name, split as Helm's flag library would.
#[derive(Clone, Debug, Default)]
pub(crate) struct CommandLine {
    pub(crate) flags: Vec<Flag>,
    /// The other words, each with its position.
    pub(crate) operands: Vec<(usize, String)>,
}

/// What Helm is about to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub(crate) verb: HelmVerb,
    /// None where Helm makes the name up.
    pub(crate) release: Option<String>,
    /// False for `template` and for a dry run.
    pub(crate) writes: bool,
    pub(crate) server_side: Option<bool>,
    pub(crate) force_conflicts: bool,
    pub(crate) replace: bool,
    pub(crate) kube_version: Option<String>,
    pub(crate) has_output_dir: bool,
    pub(crate) no_hooks: bool,
    pub(crate) takes_ownership: bool,
    /// Whether Helm uninstalls or rolls back after a failure.
    pub(crate) undoes_failure: bool,
    /// Whether the chart's `lookup` reaches the cluster.
    pub(crate) looks_up: bool,
    pub(crate) target: HelmTarget,
}

/// Where Helm connects, and as whom. What is not set comes from the kubeconfig.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HelmTarget {
    pub(crate) namespace: Option<String>,
    pub(crate) context: Option<String>,
    pub(crate) kubeconfig: Option<String>,
    pub(crate) server: Option<String>,
    pub(crate) token: Option<String>,
    pub(crate) as_user: Option<String>,
    pub(crate) as_groups: Vec<String>,
    pub(crate) ca_file: Option<String>,
    pub(crate) tls_server_name: Option<String>,
    pub(crate) insecure: bool,
}

/// Whether Helm has a flag of this name that holdfast has too.
pub(crate) fn owns_flag(name: &str) -> bool {
    takes_value(name) || matches!(name, "force-conflicts" | "dry-run" | "help" | "wait")
}

fn takes_value(name: &str) -> bool {
    VALUED.split(' ').any(|valued| valued == name.replace('_', "-"))
}

impl CommandLine {
    /// Splits the words. `also_valued` names further flags that take a value; an unknown flag takes none.
    pub(crate) fn read(words: &[String], also_valued: &dyn Fn(&str) -> bool) -> Self {
        let mut line = Self::default();
        let mut next = 0;
        while let Some(word) = words.get(next) {
            let start = next;
            next += 1;
            if word == "--" {
                line.operands.extend(words.iter().cloned().enumerate().skip(next));
                break;
            }
            let flags = spelt_out(word);
            if flags.is_empty() {
                line.operands.push((start, word.clone()));
            }
            for (name, mut value) in flags {
                // `--server-side` is a switch for `install`, and takes `true`, `false` or `auto` for the others.
                let is_method =
                    name == "server-side" && matches!(line.verb(), Some(HelmVerb::Upgrade | HelmVerb::Rollback));
                if value.is_none() && next < words.len() && (takes_value(&name) || also_valued(&name) || is_method) {
                    value = Some(words[next].clone());
                    next += 1;
                }
                line.flags.push(Flag { name, value, words: start..next });
            }
        }
        line
    }

    pub(crate) fn verb(&self) -> Option<HelmVerb> {
        match self.operands.first()?.1.as_str() {
            "upgrade" => Some(HelmVerb::Upgrade),
            "install" => Some(HelmVerb::Install),
            "template" => Some(HelmVerb::Template),
            "rollback" => Some(HelmVerb::Rollback),
            "uninstall" | "un" | "delete" | "del" => Some(HelmVerb::Uninstall),
            _ => None,
        }
    }

    /// Every value of a flag that may be repeated.
    pub(crate) fn values(&self, name: &str) -> Vec<String> {
        self.flags.iter().filter(|flag| flag.name == name).filter_map(|flag| flag.value.clone()).collect()
    }

    /// The flag where it was last given, which is the one that counts.
    pub(crate) fn last(&self, name: &str) -> Option<&Flag> {
        self.flags.iter().rfind(|flag| flag.name == name)
    }

    /// The words of this command line without some of its flags. The added ones come right after the first word,
    /// where no flag can take them for its value.
    pub(crate) fn edit(&self, words: &[String], added: &[&str], removed: &[&str]) -> Vec<String> {
        let is_removed =
            |at: usize| self.flags.iter().any(|flag| removed.contains(&&*flag.name) && flag.words.contains(&at));
        let mut kept = Vec::from_iter((0..words.len()).filter(|at| !is_removed(*at)).map(|at| words[at].clone()));
        kept.splice(1..1, added.iter().map(|word| (*word).to_owned()));
        kept
    }

    pub(crate) fn switch(&self, name: &str) -> Option<bool> {
        self.last(name)?.value.as_deref().map_or(Some(true), boolean)
    }

    /// What this command does, with `variable` reading Helm's environment. None for any other command.
    pub(crate) fn invocation(&self, variable: &dyn Fn(&str) -> Option<String>) -> Option<Invocation> {
        let verb = self.verb()?;
        let is_dry = self.last("dry-run").is_some_and(|flag| {
            flag.value.as_deref().is_none_or(|value| value != "none" && boolean(value) != Some(false))
        });
        Some(Invocation {
            verb,
            // With more operands, a flag of a newer Helm has a value, and any of them may be the name.
            release: (self.operands.len() == 3 || (verb == HelmVerb::Rollback && self.operands.len() == 2))
                .then(|| self.operands[1].1.clone()),
            writes: verb != HelmVerb::Template && !is_dry,
            server_side: self.switch("server-side"),
            force_conflicts: self.switch("force-conflicts") == Some(true),
            replace: self.switch("force") == Some(true) || self.switch("force-replace") == Some(true),
            kube_version: self.values("kube-version").pop(),
            has_output_dir: self.last("output-dir").is_some(),
            no_hooks: self.switch("no-hooks") == Some(true),
            takes_ownership: self.switch("take-ownership") == Some(true),
            undoes_failure: ["atomic", "rollback-on-failure"].iter().any(|name| self.switch(name) == Some(true)),
            looks_up: (verb != HelmVerb::Template && !is_dry)
                || self.values("dry-run").pop().is_some_and(|mode| mode == "server"),
            target: self.target(variable),
        })
    }

    /// A flag beats its variable, even when it is empty, as in Helm's `cli.EnvSettings`.
    fn target(&self, variable: &dyn Fn(&str) -> Option<String>) -> HelmTarget {
        let setting = |flag: &str, name: &str| {
            self.values(flag).pop().or_else(|| variable(name)).filter(|value: &String| !value.is_empty())
        };
        let mut as_groups = self.values("kube-as-group");
        if as_groups.is_empty() {
            let listed = variable("HELM_KUBEASGROUPS").unwrap_or_default();
            as_groups = listed.split(',').filter(|group| !group.is_empty()).map(str::to_owned).collect();
        }
        let insecure_by_variable = || boolean(&variable("HELM_KUBEINSECURE_SKIP_TLS_VERIFY")?);
        HelmTarget {
            namespace: setting("namespace", "HELM_NAMESPACE"),
            context: setting("kube-context", "HELM_KUBECONTEXT"),
            // `KUBECONFIG` can list several files. The client reads it for itself, as Helm's does.
            kubeconfig: self.values("kubeconfig").pop().filter(|path| !path.is_empty()),
            server: setting("kube-apiserver", "HELM_KUBEAPISERVER"),
            token: setting("kube-token", "HELM_KUBETOKEN"),
            as_user: setting("kube-as-user", "HELM_KUBEASUSER"),
            as_groups,
            ca_file: setting("kube-ca-file", "HELM_KUBECAFILE"),
            tls_server_name: setting("kube-tls-server-name", "HELM_KUBETLS_SERVER_NAME"),
            insecure: self.switch("kube-insecure-skip-tls-verify").or_else(insecure_by_variable).unwrap_or(false),
        }
    }
}

/// The flags in one word, such as `--name=value` or `-inshop`; none if it is an operand.
fn spelt_out(word: &str) -> Vec<(String, Option<String>)> {
    if let Some(long) = word.strip_prefix("--") {
        return vec![
            long.split_once('=').map_or((long.into(), None), |(name, value)| (name.into(), Some(value.into()))),
        ];
    }
    let mut flags = Vec::new();
    let mut letters = word.strip_prefix('-').unwrap_or_default().chars();
    while let Some(letter) = letters.next() {
        let name: String = SHORT.iter().find(|(short, _)| *short == letter).map_or(letter.into(), |(_, n)| (*n).into());
        let rest = letters.as_str();
        let value = rest.strip_prefix('=').or((takes_value(&name) && !rest.is_empty()).then_some(rest));
        flags.push((name, value.map(str::to_owned)));
        if value.is_some() {
            break;
        }
    }
    flags
}

/// Go's `strconv.ParseBool`.
fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str, variables: &[(&str, &str)]) -> Invocation {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        CommandLine::read(&shlex::split(line).unwrap(), &|_| false).invocation(&variable).unwrap()
    }

    #[test]
    fn every_spelling_of_the_namespace_is_read() {
        for flag in ["-n shop", "-nshop", "-n=shop", "--namespace shop", "--namespace=shop", "-in shop", "-n a -nshop"]
        {
            for line in [format!("upgrade {flag} app ./chart"), format!("{flag} upgrade app ./chart")] {
                let found = read(&line, &[("HELM_NAMESPACE", "stale")]);
                assert_eq!(found.target.namespace.as_deref(), Some("shop"), "{line}");
                assert_eq!(found.release.as_deref(), Some("app"), "{line}");
            }
        }
    }

    #[test]
    fn a_value_that_looks_like_a_flag_is_not_one() {
        let found = read("upgrade --description --dry-run --post-renderer-args -nother app ./chart", &[]);
        assert_eq!((found.writes, found.target.namespace), (true, None));
    }

    #[test]
    fn variables_count_where_no_flag_is_given() {
        let variables = [
            ("HELM_NAMESPACE", "shop"),
            ("HELM_KUBECONTEXT", "stale"),
            ("HELM_KUBEASGROUPS", "a,b"),
            ("HELM_KUBETOKEN", ""),
        ];
        let expected = HelmTarget {
            namespace: Some("shop".into()),
            as_groups: vec!["a".into(), "b".into()],
            ..HelmTarget::default()
        };
        assert_eq!(read("upgrade app ./chart --kube-context=", &variables).target, expected);
    }

    #[test]
    fn only_templates_and_dry_runs_write_nothing() {
        for (line, writes) in [
            ("upgrade app c", true),
            ("upgrade app c --dry-run=none", true),
            ("install app c --dry-run=false", true),
            ("upgrade --dry-run app c", false),
            ("install app c --dry-run=server", false),
            ("template app c", false),
        ] {
            assert_eq!(read(line, &[]).writes, writes, "{line}");
        }
    }

    #[test]
    fn server_side_takes_a_value_only_on_upgrade() {
        for (line, method) in [
            ("upgrade --server-side false app c", Some(false)),
            ("upgrade --server-side auto app c", None),
            ("install --server-side app c", Some(true)),
            ("install --server-side=false app c", Some(false)),
        ] {
            let found = read(line, &[]);
            assert_eq!((found.server_side, found.release.as_deref()), (method, Some("app")), "{line}");
        }
    }

    #[test]
    fn the_hidden_logging_flags_take_values() {
        for flag in ["-v 1", "-v=1", "-v1", "--v 1", "--vmodule a=1", "--log_dir /tmp", "--log-file x", "--logtostderr"]
        {
            assert_eq!(read(&format!("upgrade app c {flag}"), &[]).release.as_deref(), Some("app"), "{flag}");
        }
    }

    #[test]
    fn a_release_name_is_never_guessed() {
        assert_eq!(read("install -g ./chart", &[]).release, None);
        assert_eq!(read("upgrade --flag-of-the-future value app ./chart", &[]).release, None);
    }
}
