//! The words for a way out.

use crate::model::helm::{BEFORE_CREATION, DELETE_POLICY, RESOURCE_POLICY};
use crate::model::object::ObjectId;
use crate::model::remedy::{Asking, FlagFault, Goal, Means, Remedy};
use crate::model::words::shell_word;
use crate::policy::{OnChange, Rule, consent_flag, skip_flag};

const KEEP_ONE_ITEM: &str = "keep only one of the items";

/// The command that takes the remedy's flags, if that is not the one that was run.
pub(crate) fn command(remedy: &Remedy) -> Option<&'static str> {
    remedy.is_for_recreate.then_some("holdfast recreate")
}

/// The means, with the command that takes them.
pub(crate) fn text(remedy: &Remedy) -> String {
    match command(remedy) {
        Some(command) => format!("by `{command}`: {}", means(&remedy.means)),
        None => means(&remedy.means),
    }
}

/// Whether the words of the means name this object as a flag or a command does.
pub(super) fn names(means: &Means, id: &ObjectId) -> bool {
    match means {
        Means::Recreate { consent: Some((named, _)), .. }
        | Means::Move { consent: named, .. }
        | Means::ConsentWithoutMove(named)
        | Means::Skip(named)
        | Means::DropDirectiveOrConsent(named) => named == id,
        Means::Consent(named) => named.contains(id),
        Means::Run(command) | Means::EditLive(command) | Means::AddHookPolicy { or_delete: Some(command) } => {
            command.is_about(id)
        }
        _ => false,
    }
}

pub(crate) fn goal(goal: &Goal) -> String {
    let words = match goal {
        Goal::MoveData { to: Some(claims), keeps_volume: true } => {
            return format!("move its data to {claims}, with no copy");
        }
        Goal::MoveData { to: Some(claims), keeps_volume: false } => return format!("move its data to {claims}"),
        Goal::MoveData { to: None, .. } => "move its data",
        Goal::KeepLiveValue => "keep the live value",
        Goal::Replace => "replace the object",
        Goal::UndoChange => "undo the change",
        Goal::SkipObject => "let it through unjudged",
        Goal::KeepInRelease => "keep it in the release",
        Goal::KeepObject => "keep it",
        Goal::KeepData => "keep its data",
        Goal::KeepName => "keep its name",
        Goal::LeaveBehind => "leave it behind",
        Goal::Delete => "delete it",
        Goal::DeleteClaims => "delete the claims",
        Goal::TakeRisk => "take the risk",
        Goal::Allow => "allow it",
        Goal::AdmitPartialInput => "if these are not all",
        Goal::AdmitNoPruning => "if nothing prunes it",
        Goal::RetryInstead => "retry instead",
        Goal::RollBackInstead => "roll back instead",
        Goal::StartAfresh => "start afresh",
        Goal::StayOnData => "stay on its data",
        Goal::StayOnVersion => "stay on this version",
        Goal::AcceptVersion => "go on, once you have seen to the data",
        Goal::TakeNewSecret => "take a new value",
        Goal::FixSecret => "fix it for good",
        Goal::TrustLookup => "if the chart keeps it by `lookup`",
        Goal::FixManifest => "fix the manifest",
        Goal::ClearLeftover => "clear the leftover",
        Goal::SkipAndApplyAgain => "let it through, and then apply the same manifests again",
        Goal::SkipAndEditList => "let it through, and then correct the list with `kubectl edit`",
        Goal::AddNewField => "if the field is new",
        Goal::CreateFirst => "create it first",
        Goal::CreateNeededFirst => "create that first",
        Goal::InstallDefinitionFirst => "install its CRD first",
        Goal::DeletePredecessorFirst => "delete the old one first",
        Goal::CreateAnew => "have the apply create it anew",
        Goal::AwaitDeletion => "let it go first",
        Goal::AwaitTermination => "let it finish",
        Goal::DecideOwner => "decide who owns it",
        Goal::SettleFieldConflict => "take or yield it",
        Goal::ApplyServerSide => "apply server-side",
        Goal::FixChart => "fix the chart",
        Goal::DeclareBreak => "declare the break",
        Goal::GetRights => "get the rights",
        Goal::GrantRule => "grant this RBAC rule",
        Goal::MakeRoom => "make room",
        Goal::ReplaceHook => "have Helm replace it",
        Goal::ClearHook => "clear the hook",
    };
    words.to_owned()
}

pub(crate) fn means(means: &Means) -> String {
    match means {
        Means::Impossible(why) => format!("not possible: {why}"),
        Means::Blocked(why) => format!("not possible as it stands: {why}"),
        Means::Masked(text) | Means::Grant(text) => text.clone(),
        Means::Ask(how) => asking(how),
        Means::Recreate { asking, consent, first } => recreation(asking, consent.as_ref(), first),
        Means::Move { asking, consent, renamed } => movement(asking.as_ref(), consent, renamed.as_ref()),
        Means::Consent(ids) => Vec::from_iter(ids.iter().map(consent_flag)).join(" "),
        Means::ConsentWithoutMove(id) => {
            format!("{}, without --move-data, which moves nothing for this", consent_flag(id))
        }
        Means::Skip(id) => skip_flag(id),
        Means::Flag(flag) => (*flag).into(),
        Means::DropMoveFlag => "leave out --move-data".into(),
        Means::UseRecreatingCommand => {
            "only `helm holdfast upgrade` and `holdfast recreate` do that; a filter cannot".into()
        }
        Means::WriteJob => "have a Job do it once the commit is merged, by the command below".into(),
        Means::Run(command) => command.to_string(),

        Means::RevertFields => "edit the manifests or the chart's values until these fields are as live".into(),
        Means::RestoreField => "put the field back into the manifest".into(),
        Means::KeepOneCopy => "keep only one of the copies".into(),
        Means::KeepOneItem => KEEP_ONE_ITEM.into(),
        Means::GroupItems { key, or_keep_one: false } => format!("put the items with this {key} next to each other"),
        Means::GroupItems { key, or_keep_one: true } => {
            format!("{KEEP_ONE_ITEM}, or put the items with this {key} next to each other")
        }
        Means::KeyEachItem(key) => {
            format!("give each item a {key}; if an applied one has none, first leave the whole list out once")
        }
        Means::EditLive(edit) => format!("make the live object match the manifest with `{edit}`"),
        Means::UpgradeDefinition => "upgrade the CRD first; Helm never upgrades those in crds/".into(),
        Means::ApplyDefinition => "apply the CRD, or the chart's crds/, and run this again".into(),
        Means::ApplyFirst(id) => format!("apply {id} on its own, and run this again"),
        Means::ClearNamespace(describe) => {
            format!("clear what `{describe}` lists, wait until it is gone, then create it again")
        }
        Means::ClearFinalizersOfResources => {
            "run the operator until it clears those finalizers, or remove them; then install the CRD again".into()
        }
        Means::RenameOrTakeOwnership => {
            "give it another name, or pass --take-ownership to Helm if this release is to have it".into()
        }
        Means::ForceOrYieldField => "pass --force-conflicts to Helm, or leave the field out of the chart".into(),
        Means::HoldRights => "hold those rights, or the verb bind or escalate on the role".into(),
        Means::RaiseQuota => "raise the quota, or ask for less".into(),

        Means::AddHookPolicy { or_delete: None } => format!("add {BEFORE_CREATION} to its {DELETE_POLICY}"),
        Means::AddHookPolicy { or_delete: Some(delete) } => {
            format!("add {BEFORE_CREATION} to its {DELETE_POLICY}, or run `{delete}`")
        }
        Means::RunHookOnInstallOnly => "run the hook on install only, or pass --no-hooks".into(),
        Means::StopBeingHook => {
            "make it an ordinary object, or a hook of the install alone; `keep` does not spare a hook".into()
        }
        Means::DropDirectiveOrConsent(id) => format!(
            "take its hook or its Force=true off the manifest and the live object, or allow the loss with \
             {}",
            consent_flag(id)
        ),
        Means::DropForce => "take Force=true off the manifest and the live object".into(),
        Means::KeepReplicas(set) => format!("leave {set} its replicas, or set its whenScaled to Retain"),
        Means::UseLaterHelm => "use Helm 4.1.1 or later for this upgrade".into(),
        Means::DropAtomicOrKeep => {
            format!("leave out --atomic or --rollback-on-failure, or give it {RESOURCE_POLICY}: keep in the chart")
        }
        Means::ReleaseKeepFirst => format!(
            "first upgrade the release with {RESOURCE_POLICY}: keep in its manifest; an uninstall ignores the live \
             object's"
        ),
        Means::AnnotateEachKeep => {
            format!("have the chart, or a post-renderer, annotate each with {RESOURCE_POLICY}: keep")
        }
        Means::RetryOnFailure => "set spec.install.strategy.name to RetryOnFailure".into(),
        Means::RemediateByRollback => "set spec.upgrade.remediation.strategy to rollback".into(),

        Means::KeepNameByValues(id) => format!("set the chart's values so that it stays {id}"),
        Means::KeepMountByValues { volume, path } => {
            format!("set the chart's values so that it has {volume} at {path}")
        }
        Means::KeepOrdinalsByValues => "set the chart's values so that the ordinals stay".into(),
        Means::KeepImageByValues { format, version } => {
            format!("set the chart's values to an image of {format} {version}")
        }
        Means::GiveChartLiveSecret => "give the chart the live value, or an existing Secret that holds it".into(),

        Means::KeepFieldConstant => "keep versions, revisions and random values out of this field".into(),
        Means::MakeItAHook => "make it a hook, or put the revision into its name".into(),
        Means::KeepSecretByLookup => "read the Secret with `lookup`, and generate a value only if it has none".into(),
        Means::RenderInEveryRevision => {
            format!("render it in every revision, or give it {RESOURCE_POLICY}: keep")
        }
        Means::RenderAsBefore => "render this as the last release did".into(),
        Means::SetVersion(version) => format!("set the chart's version to {version}"),
    }
}

fn asking(asking: &Asking) -> String {
    match asking {
        Asking::Flag(way) => format!("--on-change {}", OnChange::from(*way)),
        Asking::Rule(id, way, fault) => {
            let why = match fault {
                None => String::new(),
                Some(FlagFault::Overruled) => "as a rule or an annotation beats the flag, ".to_owned(),
                Some(FlagFault::StopsAt(other)) => format!("as the flag would stop at {other}, "),
            };
            format!("{why}make this the policy's first rule: {}", Rule::text(id, *way))
        }
    }
}

fn recreation(how: &Asking, consent: Option<&(ObjectId, String)>, first: &[String]) -> String {
    let mut text = match consent {
        Some((id, stake)) => format!("needs consent by name ({} {}); {stake}", asking(how), consent_flag(id)),
        None => asking(how),
    };
    for obstacle in first {
        text = format!("{}. First see to this: {obstacle}", text.trim_end_matches('.'));
    }
    text
}

fn movement(how: Option<&Asking>, consent: &ObjectId, renamed: Option<&(String, String)>) -> String {
    let mut text = match how {
        None => format!("--move-data {}", consent_flag(consent)),
        Some(flag @ Asking::Flag(_)) => format!("{} --move-data {}", asking(flag), consent_flag(consent)),
        Some(rule @ Asking::Rule(..)) => format!("--move-data, and {}", asking(rule)),
    };
    if let Some((old, new)) = renamed {
        text += &format!(" --renamed {}", shell_word(&format!("{old}={new}")));
    }
    text
}
