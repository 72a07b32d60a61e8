//! What both tiers of tests share: the real programs, a real control plane, manifests, cases and snapshots.

pub mod cases;
mod control_plane;
pub mod database;
pub mod example;
pub mod files;
pub mod flux;
pub mod input;
pub mod kill;
pub mod krm;
pub mod proxy;
pub mod recipes;
pub mod repository;
mod run;
pub mod tools;
mod users;
pub mod verdicts;
pub mod webhook;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use control_plane::{ControlPlane, Spec};
pub use run::{Helm, Output, Run, Sandbox};
pub use users::User;

/// The top of the checkout.
pub fn root() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

/// Waits for a controller to make `done` true, and panics if it never does.
#[track_caller]
pub fn eventually(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Compares text with `snapshots/NAME.snap`. `INSTA_UPDATE=always` rewrites the file.
pub fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(root().join("snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}
