//! `holdfast check --contexts`: the same manifests against several clusters at once.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::check;
use crate::input::Inputs;
use crate::judge::CheckError;
use crate::model::parallel;
use crate::report::fleet::FleetMember;
use crate::report::{Format, Subject, json};
use crate::run::{GivenFlags, Request};
use crate::session::{self, Session, publish};

/// The most clusters that are asked at one time.
const MAX_AT_ONCE: usize = 16;

pub(crate) fn check(given: &GivenFlags, paths: &[PathBuf], output: Format, contexts: &[String]) -> Result<u8> {
    ensure!(given.keys.context.is_none(), "give --context or --contexts, not both");
    let inputs = Inputs::read(paths)?;
    let request = session::read_request(given)?;
    ensure!(request.policy.live.is_none(), "--contexts asks clusters: leave out --live");
    let mut distinct = Vec::new();
    for context in contexts {
        if !distinct.contains(&context) {
            distinct.push(context);
        }
    }
    let asked = parallel::map_on(MAX_AT_ONCE, &distinct, |context| ask(&request, context, &inputs));
    let asked = asked.into_iter().collect::<Result<Vec<_>>>().map_err(|error| inputs.locate(error))?;
    let (sessions, members): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
    let subject = Subject::Fleet(&members);
    sessions[0].write_report(|| json::of(&subject))?;
    publish(&subject, output, Path::new(""))?;
    Ok(members.iter().map(FleetMember::status).max().unwrap_or(0))
}

/// Only what is wrong with the manifests or the policy is an error of the whole run.
fn ask(all: &Request, context: &str, inputs: &Inputs) -> Result<(Session, FleetMember)> {
    let mut request = all.clone();
    request.policy.context = Some(context.to_owned());
    request.target.cluster.context = Some(context.to_owned());
    request.given.command = request.given.command.map(|command| command.without("--contexts"));
    let mut session = check::open(request)?;
    let result = match check::judge(&mut session, inputs) {
        Err(error) if matches!(error.downcast_ref(), Some(CheckError::Server(_))) => Err(format!("{error:#}")),
        result => Ok(result?),
    };
    let setting = session.style.clone();
    let member = FleetMember { context: context.to_owned(), version: session.live.version, setting, result };
    Ok((session, member))
}
