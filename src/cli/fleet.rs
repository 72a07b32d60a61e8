//! `holdfast check --contexts`: the same manifests against several clusters at once.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::args::{Format, Shared};
use super::input::Inputs;
use super::session::{Session, write_report};
use super::{check, console, github};
use crate::judge::CheckError;
use crate::model::parallel;
use crate::report::fleet::{self, Member};
use crate::report::{self, Rerun, Setting, advice};

/// The most clusters that are asked at one time.
const MAX_AT_ONCE: usize = 16;

pub(super) fn check(shared: &Shared, paths: &[PathBuf], output: Format, contexts: &[String]) -> Result<u8> {
    ensure!(shared.context.is_none(), "give --context or --contexts, not both");
    let inputs = Inputs::read(paths)?;
    let session = check::session(&Shared { context: contexts.first().cloned(), ..shared.clone() })?;
    ensure!(!session.is_offline(), "--contexts asks clusters: leave out --live");
    let distinct = contexts.iter().enumerate().filter(|(at, name)| !contexts[..*at].contains(name));
    let distinct = Vec::from_iter(distinct.map(|(_, name)| name));
    let members = parallel::map_on(MAX_AT_ONCE, &distinct, |context| ask(&session, context, &inputs, output));
    let members = members.into_iter().collect::<Result<Vec<_>>>().map_err(|error| inputs.locate(error))?;

    if let Some(path) = &session.settings.report {
        write_report(path, &fleet::json(&members))?;
    }
    console::print(&match output {
        Format::Text => fleet::text(&members),
        Format::Json => fleet::json(&members),
        Format::Markdown => fleet::markdown(&members),
        Format::Github => {
            github::add_to_summary(&fleet::markdown(&members))?;
            let annotations = |member: &Member| match &member.result {
                Ok(outcome) => github::annotations(outcome, &member.setting, Path::new("")),
                Err(why) => report::github::message("error", [format!("context {}: {why}", member.context)]),
            };
            members.iter().map(annotations).collect()
        }
    })?;
    Ok(members.iter().map(Member::status).max().unwrap_or(0))
}

/// Only what is wrong with the manifests or the policy is an error of the whole run.
fn ask(all: &Session, context: &str, inputs: &Inputs, output: Format) -> Result<Member> {
    let mut session = all.fork();
    (session.access.context, session.release) = (Some(context.to_owned()), all.release.clone());
    if let Rerun::Command(arguments) = &mut session.style.rerun {
        *arguments = advice::without(arguments, "--contexts");
        arguments.splice(..0, ["--context".to_owned(), context.to_owned()]);
    }
    let result = match check::judge(&mut session, inputs) {
        Err(error) if matches!(error.downcast_ref(), Some(CheckError::Server(_))) => Err(format!("{error:#}")),
        result => Ok(result?),
    };
    let setting = Setting { colour: output == Format::Text && console::stdout_has_colour(), ..session.style };
    Ok(Member { context: context.to_owned(), version: session.live.version, setting, result })
}
