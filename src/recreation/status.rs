//! `holdfast status`: finds all that holdfast has left standing in a namespace or a cluster.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde_json::Value;

use crate::backup::{self, Backup, Homes, Store};
use crate::cluster::api::Api;
use crate::console;
use crate::kinds::writers::is_part_of_copy;
use crate::kinds::{self, claim, placeholder, volume};
use crate::live::withheld::PINNED;
use crate::model::command::ShellCommand;
use crate::model::lookup::{List, Reader};
use crate::model::object::{ObjectId, name, namespace, text};
use crate::model::status::{FAILED, PASSED, REFUSED};
use crate::plan;
use crate::plan::journal::Journal;
use crate::policy::flag_value;
use crate::report::pins::PinnedObject;
use crate::report::status::{KeptVolume, LeftClaim, Listed, ListedBackup, ListedRun, Standing};
use crate::session::Session;

struct Survey<'a> {
    session: &'a Session,
    api: Api<'a>,
    store: Store,
    /// Set if it is not the usual one.
    backup_dir: Option<&'a Path>,
    /// None for the whole cluster.
    namespace: Option<&'a str>,
    found: Standing,
}

/// What stands, and the exit status: 1 if a run is unfinished, else 2 if one could have been overlooked.
pub(crate) fn survey(session: &Session, namespace: Option<&str>, backup_dir: Option<&Path>) -> Result<(Standing, u8)> {
    let api = Api::new(session.required_cluster()?, Duration::ZERO, Vec::new(), console::tell);
    let store = if backup_dir.is_some() { Store::new(backup_dir)? } else { Store::usual() };
    let mut survey = Survey { session, api, store, backup_dir, namespace, found: Standing::default() };
    let unfinished = survey.find_runs()?;
    let status = match (survey.found.runs.is_empty(), survey.found.unreadable.is_empty()) {
        (false, _) => REFUSED,
        (true, false) => FAILED,
        (true, true) => PASSED,
    };
    survey.find_volumes()?;
    survey.find_claims()?;
    survey.find_backups(&unfinished)?;
    survey.find_backups_of_jobs()?;
    survey.find_pins()?;
    Ok((survey.found, status))
}

impl Survey<'_> {
    /// Gives the names of all unfinished runs that it has seen, also of those in other namespaces.
    fn find_runs(&mut self) -> Result<Vec<String>> {
        let named = BTreeSet::from_iter(self.namespace.map(str::to_owned));
        let found =
            self.store.unfinished(&self.api, if named.is_empty() { Homes::All } else { Homes::Named(&named) })?;
        if found.hidden.contains(self.namespace.unwrap_or_default()) {
            self.found.unreadable.push("the runs of other machines, which takes `list` on secrets".to_owned());
        }
        self.found.unreadable.extend(found.damaged);
        for backup in &found.runs {
            let journal = &backup.journal;
            if !self.is_in_scope(journal) {
                continue;
            }
            let item = ListedRun {
                name: backup.name(),
                topic: journal.topic(),
                progress: journal.progress,
                is_helms: journal.upgrade.is_some(),
                paused: journal.data_move.paused.iter().map(ObjectId::of).collect(),
                volumes: journal.volumes(),
            };
            let command = self.session.request().restore_command(backup.words(), &journal.data_holders());
            self.found.runs.push(Listed { item, age: age(backup.began()), command });
        }
        Ok(found.runs.iter().map(Backup::name).collect())
    }

    fn is_in_scope(&self, journal: &Journal) -> bool {
        self.namespace.is_none()
            || journal.home.as_deref() == self.namespace
            || journal.objects().any(|object| namespace(object) == self.namespace)
    }

    fn find_volumes(&mut self) -> Result<()> {
        let volumes = match self.api.list("v1", volume::KIND, None)? {
            List::Known(volumes) => volumes,
            List::Unknown(why) => {
                self.found.unreadable.push(format!("kept volumes: {why}"));
                return Ok(());
            }
        };
        for kept in volumes.iter().filter(|volume| plan::volume::is_kept(volume)) {
            let claim = volume::claim_id(kept);
            if self.namespace.is_some() && claim.namespace.as_deref() != self.namespace {
                continue;
            }
            // An unfinished run may have no other copy of the data, so it has to end first.
            if self.found.runs.iter().flat_map(|run| &run.item.volumes).any(|needed| needed == name(kept)) {
                continue;
            }
            let removal = plan::volume::removal(kept, &self.session.request().target);
            let item = KeptVolume {
                name: name(kept).to_owned(),
                claim,
                capacity: volume::capacity(kept).to_owned(),
                run: plan::volume::kept_by(kept).map(str::to_owned),
                is_erasable: removal.erases_storage,
            };
            self.found.volumes.push(Listed { item, age: age(released_at(kept)), command: removal.command });
        }
        Ok(())
    }

    fn find_claims(&mut self) -> Result<()> {
        let claims = match self.api.list("v1", claim::KIND, self.namespace)? {
            List::Known(claims) => claims,
            List::Unknown(why) => {
                self.found.unreadable.push(format!("the claims of moves: {why}"));
                return Ok(());
            }
        };
        for left in claims.iter() {
            let renamed_to = placeholder::renamed_to(left).map(|new| new.name);
            // An unfinished run may be filling it.
            let is_kept_copy = is_part_of_copy(left) && self.found.runs.is_empty();
            if renamed_to.is_some() || is_kept_copy {
                let item = LeftClaim { id: ObjectId::of(left), renamed_to };
                let command = self.session.request().target.kubectl(&["delete"], &item.id, &[]);
                let created = humantime::parse_rfc3339(text(left, "/metadata/creationTimestamp")).ok();
                self.found.claims.push(Listed { item, age: age(created), command });
            }
        }
        Ok(())
    }

    fn find_backups(&mut self, unfinished: &[String]) -> Result<()> {
        let here = self.api.identity()?;
        for path in self.store.paths()? {
            // The search for runs has told of a file that does not open.
            let Ok(backup) = Backup::read(&path) else { continue };
            let journal = &backup.journal;
            if !journal.cluster.is(&here) || !self.is_in_scope(journal) || unfinished.contains(&backup.name()) {
                continue;
            }
            let prune = ShellCommand::new(&["holdfast", "prune-backups", &backup.name()]);
            let prune = prune.with_flag("--backup-dir", self.backup_dir.map(Path::display));
            let item = listed(&backup, path.display().to_string());
            let command = self.session.request().target.cluster.aim(prune);
            self.found.backups.push(Listed { item, age: age(backup.began()), command });
        }
        Ok(())
    }

    fn find_backups_of_jobs(&mut self) -> Result<()> {
        for (namespace, backup) in backup::kept(&self.api, self.namespace, self.store.folder())? {
            let secret = backup::kept_id(&namespace, &backup.name());
            let command = self.session.request().target.kubectl(&["delete"], &secret, &[]);
            let item = listed(&backup, secret.to_string());
            self.found.backups.push(Listed { item, age: age(backup.began()), command });
        }
        Ok(())
    }

    fn find_pins(&mut self) -> Result<()> {
        self.session.restart_clock();
        let pins = self.session.pins(self.namespace)?;
        if !pins.unreadable.is_empty() {
            self.found.unreadable.push(format!("pins on these kinds: {}", pins.unreadable.join(", ")));
        }
        let commands = Vec::from_iter(pins.objects.iter().map(|pinned| ending_command(pinned, &pins.objects)));
        for (item, command) in pins.objects.into_iter().zip(commands) {
            // The search for pins leaves the field managers out.
            let written = self.api.get(&item.api_version, &item.id)?.present().as_ref().and_then(pinned_at);
            let command = self.session.request().target.cluster.aim(command);
            self.found.pins.push(Listed { item, age: age(written), command });
        }
        Ok(())
    }
}

/// `path` tells where it is kept.
fn listed(backup: &Backup, path: String) -> ListedBackup {
    let journal = &backup.journal;
    ListedBackup { name: backup.name(), path, topic: journal.topic(), has_secrets: !journal.secrets().is_empty() }
}

/// The command that gives a pinned object what its manifest wants. Only its user knows the chart or the manifests.
/// An upgrade ends all pins of its release, and so needs consent for all of them.
fn ending_command(pinned: &PinnedObject, all: &[PinnedObject]) -> ShellCommand {
    let id = &pinned.id;
    let command = match &pinned.release {
        Some(release) => ShellCommand::new(&[
            "helm",
            "holdfast",
            "upgrade",
            &release.name,
            "CHART",
            "--namespace",
            &release.namespace,
        ])
        .with(["--reset-then-reuse-values"]),
        None => ShellCommand::new(&["holdfast", "recreate", "MANIFESTS"]).with_flag("--namespace", &id.namespace),
    };
    let is_ended =
        |other: &&PinnedObject| other.id == *id || (pinned.release.is_some() && other.release == pinned.release);
    let (mut consents, mut moves_data) = (Vec::new(), false);
    for other in all.iter().filter(is_ended) {
        let has_claims = other.id.is("", kinds::claim::KIND) || other.id.is("apps", kinds::stateful_set::KIND);
        moves_data |= has_claims && !other.is_dropped();
        if has_claims || kinds::holds_data(&other.id) {
            consents.push(flag_value(&other.id));
        }
    }
    command.with(["--on-change", "recreate"]).with_switch("--move-data", moves_data).with_flag("--consent", consents)
}

/// When the manager of the pins' record last changed the object.
fn pinned_at(object: &Value) -> Option<SystemTime> {
    let key = format!("f:{PINNED}");
    let mut managers = plan::saved::managers(object).iter();
    let manager = managers.find(|manager| manager["fieldsV1"]["f:metadata"]["f:annotations"][&key].is_object())?;
    humantime::parse_rfc3339(text(manager, "/time")).ok()
}

fn released_at(volume: &Value) -> Option<SystemTime> {
    humantime::parse_rfc3339(text(volume, "/status/lastPhaseTransitionTime")).ok()
}

/// Another machine's clock may be ahead.
pub(super) fn age(since: Option<SystemTime>) -> Option<Duration> {
    since.map(|since| since.elapsed().unwrap_or_default())
}
