//! `holdfast flux`. Flux's controllers run no programs, so pins become patches that are committed with its objects.

mod carrier;
mod change;
mod chart;
mod entry;
mod flags;
mod hold;
mod installed;
mod kustomization;
mod patch;
mod plan;
mod pruned;
mod release;
mod repo;
mod request;
mod secrecy;
mod single;
mod stamps;
mod substitute;
mod succession;
mod template;
mod uninstall;
mod unread;
mod upgrade;
mod values;
mod variables;

use anyhow::{Result, bail};

use crate::run::GivenFlags;

pub(crate) use flags::FluxFlags;

pub(crate) fn run(given: &GivenFlags, flags: &FluxFlags) -> Result<u8> {
    flags.shared.validate()?;
    match &flags.release {
        Some(file) => single::run(given, flags, file),
        None if flags.shared.repo.is_some() => repo::run(given, flags),
        None => bail!("give --release FILE, or --repo DIR with --path DIR"),
    }
}
