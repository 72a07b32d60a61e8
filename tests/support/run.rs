//! Runs real programs in a scrubbed environment.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::tools;

/// A major version of Helm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    /// Helm 3.
    V3,
    /// Helm 4.
    V4,
}

impl Helm {
    /// For a test that holds under both.
    pub const BOTH: [Self; 2] = [Self::V3, Self::V4];

    /// The path of its binary.
    pub fn program(self) -> PathBuf {
        tools::program(if self == Self::V3 { "helm3" } else { "kube" }, "helm")
    }
}

/// A temporary folder that is the home and the working directory of the commands made from it.
#[derive(Clone)]
pub struct Sandbox {
    dir: Arc<TempDir>,
    pub(super) kubeconfig: PathBuf,
}

impl Sandbox {
    /// With a `KUBECONFIG` that names no cluster.
    pub fn offline() -> Self {
        let dir = Arc::new(tempfile::tempdir().unwrap());
        Self { kubeconfig: dir.path().join("no-kubeconfig"), dir }
    }

    /// The same folder, with another `KUBECONFIG`.
    pub fn with_kubeconfig(&self, kubeconfig: impl Into<PathBuf>) -> Self {
        Self { dir: self.dir.clone(), kubeconfig: kubeconfig.into() }
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Writes a file, and the folders that lead to it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes a file that can be run.
    pub fn script(&self, name: impl AsRef<Path>, content: &str) -> PathBuf {
        let path = self.dir().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Written by a child: a descriptor of ours could be held by another test's fork, which gives ETXTBSY.
        self.run("sh").args(["-c", r#"cat >"$0" && chmod +x "$0""#]).arg(&path).stdin(content).ok();
        path
    }

    /// Reads a file.
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.dir().join(name)).unwrap()
    }

    /// Writes or rewrites the chart `name`, whose one template is `templates/all.yaml`.
    pub fn chart(&self, name: &str, manifests: &str) -> PathBuf {
        self.write(format!("{name}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"));
        self.write(format!("{name}/templates/all.yaml"), manifests);
        self.dir().join(name)
    }

    /// The binary under test. In the offline tier it finds no other program, whatever is installed.
    pub fn holdfast(&self) -> Run {
        let run = self.run(tools::holdfast());
        if tools::is_offline_tier() { run.env("PATH", self.dir().join("no-programs")) } else { run }
    }

    /// Helm, which is also the `helm` on its own `PATH`.
    pub fn helm(&self, helm: Helm) -> Run {
        self.run(helm.program()).with_helm(helm)
    }

    /// kubectl.
    pub fn kubectl(&self) -> Run {
        self.run(tools::program("kube", "kubectl"))
    }

    /// kustomize.
    pub fn kustomize(&self) -> Run {
        self.run(tools::program("kube", "kustomize"))
    }

    /// Any program, by its path or from `PATH`.
    pub fn run(&self, program: impl AsRef<OsStr>) -> Run {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.dir()).env("HOME", self.dir()).env("KUBECONFIG", &self.kubeconfig);
        for (name, folder) in [("HELM_CACHE_HOME", "cache"), ("HELM_CONFIG_HOME", "config"), ("HELM_DATA_HOME", "data")]
        {
            command.env(name, self.dir().join(".helm").join(folder));
        }
        command.env("PATH", search_path(&tools::root().join("kube/bin")));
        Run { command, stdin: Vec::new(), _sandbox: self.clone() }
    }
}

fn search_path(first_tools: &Path) -> std::ffi::OsString {
    let binary = tools::holdfast();
    let own = [binary.parent().unwrap(), first_tools, &tools::root().join("kube/bin"), &tools::root().join("wasm/bin")]
        .map(Path::to_owned);
    let system = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths(own.into_iter().chain(std::env::split_paths(&system))).unwrap()
}

/// A command that is yet to run.
#[must_use]
pub struct Run {
    command: Command,
    stdin: Vec<u8>,
    _sandbox: Sandbox,
}

impl Run {
    /// The binary under test, in an offline sandbox of its own.
    pub fn holdfast() -> Self {
        Sandbox::offline().holdfast()
    }

    /// Adds an argument.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Adds arguments, split as a shell splits them.
    pub fn words(self, line: &str) -> Self {
        self.args(shlex::split(line).unwrap())
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Unsets a variable.
    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Chooses the `helm` on `PATH`, which is otherwise Helm 4.
    pub fn with_helm(self, helm: Helm) -> Self {
        self.env("PATH", search_path(helm.program().parent().unwrap()))
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.command.current_dir(dir);
        self
    }

    /// Sets the input, which is otherwise empty.
    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.stdin = input.as_ref().to_vec();
        self
    }

    /// For a test that spawns the process itself. Keep the `Run` until it ends: it holds the sandbox.
    pub fn command(&mut self) -> &mut Command {
        &mut self.command
    }

    /// Runs it to its end.
    pub fn output(mut self) -> Output {
        let line = format!("{:?} {:?}", self.command.get_program(), self.command.get_args().collect::<Vec<_>>());
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.command.spawn().unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // A program may end without reading its input.
            scope.spawn(move || stdin.write_all(&self.stdin).ok());
            child.wait_with_output().unwrap()
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Output {
            line,
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Runs it and asserts its exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        let output = self.output();
        assert_eq!(output.code, code, "{output}");
        output
    }

    /// Runs it and asserts success.
    #[track_caller]
    pub fn ok(self) -> Output {
        self.exits(0)
    }
}

/// What a command did. `Display` shows all of it, for the message of an assertion.
#[derive(Debug)]
pub struct Output {
    line: String,
    /// The exit status; -1 after a signal.
    pub code: i32,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Output {
    /// Asserts that stdout holds the text.
    #[track_caller]
    pub fn stdout_has(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}: {self}");
        self
    }

    /// Asserts that stderr holds the text.
    #[track_caller]
    pub fn stderr_has(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}: {self}");
        self
    }

    /// Asserts that neither stream holds the text.
    #[track_caller]
    pub fn never_shows(&self, text: &str) -> &Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} is shown: {self}");
        self
    }

    /// Asserts that stdout is empty.
    #[track_caller]
    pub fn no_stdout(&self) -> &Self {
        assert!(self.stdout.is_empty(), "stdout is not empty: {self}");
        self
    }

    /// Stdout, as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON ({error}): {self}"))
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} gave {}\n--- stdout\n{:.8000}\n--- stderr\n{:.8000}",
            self.line, self.code, self.stdout, self.stderr
        )
    }
}
