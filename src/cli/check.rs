//! `holdfast check` and `holdfast snapshot`, which read manifests and write none.

use std::path::PathBuf;

use anyhow::Result;

use super::args::{Format, Shared};
use super::console;
use super::input::Inputs;
use super::session::Session;
use crate::options::Probe;
use crate::outcome::Outcome;
use crate::report::{Setting, json, markdown, text};

pub(super) fn check(shared: &Shared, paths: &[PathBuf], output: Format) -> Result<u8> {
    let inputs: Inputs = Inputs::read(paths)?;
    let mut session: Session = Session::new(shared)?;
    if !session.is_offline() {
        session.options.probe = session.options.policy.probe.unwrap_or(Probe::All);
    }
    let outcome: Outcome = session.check(&inputs.manifests).map_err(|error| inputs.locate(error))?;
    console::tell(&session.failed_open().unwrap_or_default());
    let setting: Setting = Setting {
        colour: console::stdout_has_colour(),
        recreate_command: "run `holdfast recreate` on the same manifests, with the same flags".to_owned(),
        ..session.setting
    };
    console::print(&match output {
        Format::Text => text::render(&outcome, &setting),
        Format::Json => json::render(&outcome),
        Format::Markdown => markdown::render(&outcome, &setting),
    })?;
    Ok(outcome.exit_code())
}
