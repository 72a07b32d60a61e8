//! A client of the library as 0.1.0 released it. If this stops compiling, so does somebody's program.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;

use clap::ValueEnum;
use holdfast::manifest::{self, Manifest, ReadError, Stream};
use holdfast::path::{FieldPath, PathError, Step};
use holdfast::policy::{Consent, Marker, ON_CHANGE, OldVolume, OnChange, OnError, Policy, PolicyError};
use holdfast::report::redact::{self, Shown};
use holdfast::report::{Setting, json, markdown, text};
use holdfast::{
    Action, Applier, CheckError, Finding, Host, Judged, KubeVersion, Live, LiveError, Lookup, ObjectId, Options,
    Outcome, Probe, ReleaseId, Remedy, ServerError, Verdict, VersionError, check, cli, krm,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Compiles if each type has these traits, and those that the compiler gives to plain data.
macro_rules! implement {
    ($($($type:ty),+ => [$($bounds:tt)+];)+) => {$(
        const _: () = {
            const fn holds<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + $($bounds)+>() {}
            $(holds::<$type>();)+
        };
    )+};
}

implement! {
    Applier, Probe, OnChange, Marker, OldVolume, OnError => [Copy + Debug + Eq + Serialize + DeserializeOwned + ValueEnum];
    Probe, OldVolume, OnError => [Default];
    Applier => [Display];
    OnChange => [Ord];
    Host => [Copy + Debug + Default + Eq];
    Verdict, Action => [Copy + Debug + Display + Eq + Serialize];
    Options, Outcome, Live, Policy, Setting => [Clone + Debug + Default];
    Policy => [DeserializeOwned];
    Judged => [Clone + Debug];
    Finding, Remedy, Lookup, Manifest => [Clone + Debug + PartialEq];
    Shown => [Clone + Debug + Default + Display + PartialEq];
    krm::Reply, ReadError, Consent => [Clone + Debug + Eq];
    Consent => [DeserializeOwned + FromStr<Err = String> + TryFrom<String, Error = String>];
    ReleaseId => [Clone + Debug + Ord];
    Step => [Clone + Debug + Hash + Ord];
    ObjectId, FieldPath => [Clone + Debug + Default + Display + Hash + Ord];
    FieldPath => [Serialize + DeserializeOwned + FromStr<Err = PathError> + FromIterator<Step>];
    KubeVersion => [Copy + Debug + Display + Ord + Serialize + DeserializeOwned];
    KubeVersion => [FromStr<Err = VersionError> + TryFrom<String, Error = VersionError>];
    String => [From<KubeVersion>];
    CheckError, LiveError, PathError, PolicyError, ReadError, ServerError, VersionError => [Error + 'static];
    CheckError => [From<ServerError>];
    LiveError, PolicyError => [From<ReadError>];
    Stream<'static> => [Sized];
}

type Edits = BTreeMap<usize, Value>;
type Checked = Result<Outcome, CheckError>;

const _: fn(&[Manifest], &mut Live, &Options) -> Checked = check;
const _: fn() -> u8 = cli::run;
const _: fn(&str) -> krm::Reply = krm::run;

const _: fn(&str) -> Result<Live, LiveError> = Live::read;
const _: fn(Vec<&'static Value>) -> Result<Live, LiveError> = Live::from_objects;
const _: fn() -> Live = Live::from_previous_only;
const _: fn(&Live, ObjectId, &str) -> ObjectId = Live::locate;
const _: fn(&Live, &ObjectId) -> Lookup = Live::get;
const _: fn(&mut Live, &Value) = Live::add;
const _: fn(&mut Live, &Value, &str) = Live::add_previous;
const _: fn(Lookup) -> Option<Value> = Lookup::present;

const _: fn(&str, &str, Option<&str>, &str) -> ObjectId = ObjectId::new;
const _: fn(&Value) -> ObjectId = ObjectId::of;
const _: fn(&ObjectId, &str, &str) -> bool = ObjectId::is;
const _: [KubeVersion; 3] = [KubeVersion::OLDEST, KubeVersion::NEWEST, KubeVersion(30_u32)];

const _: fn(Verdict) -> bool = Verdict::is_refused;
const _: fn(&Outcome, Action) -> Option<&Judged> = |outcome, action| outcome.with_action(action).next();
const _: fn(&Outcome) -> u8 = Outcome::exit_code;
const _: fn(&Outcome) -> Edits = Outcome::edits;

const _: fn(&str) -> Result<Vec<Value>, ReadError> = manifest::parse;
const _: fn(&Value) -> String = manifest::to_yaml;
const _: fn(&'static str) -> Result<Stream<'static>, ReadError> = Stream::read;
const _: for<'a> fn(&'a Stream<'static>) -> &'a [Manifest] = Stream::manifests;
const _: fn(Stream<'static>) -> Vec<Manifest> = Stream::into_manifests;
const _: [fn(&Stream<'static>, &Edits) -> String; 2] = [Stream::write, Stream::splice];
const _: fn(&Stream<'static>, usize, &FieldPath) -> usize = Stream::line_of;
const _: [usize; 6] = [
    manifest::MAX_ALIAS_BYTES,
    manifest::MAX_ALIAS_NODES,
    manifest::MAX_DEPTH,
    manifest::MAX_INPUT_BYTES,
    manifest::MAX_NODES,
    manifest::MAX_OBJECT_NODES,
];

const _: fn(&[&str]) -> FieldPath = FieldPath::of;
const _: fn(&FieldPath) -> &[Step] = FieldPath::steps;
const _: fn(&FieldPath, Step) -> FieldPath = FieldPath::then;
const _: fn(&FieldPath, &str) -> FieldPath = FieldPath::key;
const _: fn(&FieldPath, usize) -> FieldPath = FieldPath::index;
const _: fn(&FieldPath, &FieldPath) -> FieldPath = FieldPath::join;
const _: fn(&FieldPath) -> Option<FieldPath> = FieldPath::parent;
const _: fn(&FieldPath) -> Option<&str> = FieldPath::last_key;
const _: fn(&FieldPath, &str) -> bool = FieldPath::passes;
const _: [fn(&FieldPath, &FieldPath) -> bool; 2] = [FieldPath::is_within, FieldPath::overlaps];
const _: for<'a> fn(&FieldPath, &'a Value) -> Option<&'a Value> = FieldPath::get;
const _: for<'a> fn(&FieldPath, &'a mut Value) -> Option<&'a mut Value> = FieldPath::get_mut;
const _: fn(&FieldPath, &mut Value, Option<Value>) -> bool = FieldPath::put;
const _: fn(&FieldPath, &mut Value) -> Option<Value> = FieldPath::remove;
const _: fn(&FieldPath, &[&Value]) -> Vec<FieldPath> = FieldPath::expand;
const _: fn(&FieldPath) -> String = FieldPath::pointer;

const _: &str = ON_CHANGE;
const _: fn(&str) -> Result<Policy, PolicyError> = Policy::read;
const _: fn(&Value) -> Result<Policy, PolicyError> = Policy::from_object;

const _: u32 = json::VERSION;
const _: fn(&Outcome) -> Value = json::value;
const _: fn(&Outcome) -> String = json::render;
const _: [fn(&Outcome, &Setting) -> String; 2] = [markdown::render, text::render];
const _: fn(&Outcome) -> bool = text::is_eventful;
const _: fn(&str) -> String = redact::printable;
const _: fn(&Shown) -> &Value = Shown::value;
const _: fn(&Shown) -> bool = Shown::is_absent;

/// Compiles if each struct has these public fields. One that clients can build, marked `only`, must have no other.
macro_rules! fields {
    (only $struct:ident { $($field:ident: $type:ty),+ }) => {
        const _: fn($($type),+) -> $struct = |$($field),+| $struct { $($field),+ };
    };
    ($struct:path { $($field:ident: $type:ty),+ $(,)? }) => {
        $(const _: fn($struct) -> $type = |value| value.$field;)+
    };
}

fields!(only Manifest { value: Value, source: Option<String>, line: usize });
fields!(only ObjectId { group: String, kind: String, namespace: Option<String>, name: String });
fields!(only ReleaseId { namespace: String, name: String });
fields!(Live { version: Option<KubeVersion> });
fields!(ReadError { line: usize });
fields!(Outcome { objects: Vec<Judged>, notes: Vec<String> });
fields!(Finding { rule: String, path: FieldPath, live: Shown, desired: Shown, reason: String });
fields!(Remedy { goal: String, means: String });
fields!(Setting { place: String, filtering: bool, recreate_command: String, colour: bool });
fields!(krm::Reply { stdout: String, stderr: String, status: u8 });
fields!(Judged {
    index: usize,
    api_version: String,
    id: ObjectId,
    source: Option<String>,
    verdict: Verdict,
    action: Action,
    findings: Vec<Finding>,
    remedies: Vec<Remedy>,
    warnings: Vec<String>,
    probed: bool,
    edited: Option<Value>,
});
fields!(Options {
    policy: Policy,
    on_change: Option<OnChange>,
    consent: Vec<Consent>,
    mark_for: Vec<Marker>,
    namespace: Option<String>,
    applier: Option<Applier>,
    field_manager: Option<String>,
    probe: Probe,
    strict: bool,
    show_env: bool,
    host: Host,
    release: Option<ReleaseId>,
    server_side: Option<bool>,
    force_conflicts: bool,
    replace: bool,
});

// A client can match these with no `_` arm, so they cannot gain a variant either.
const _: fn(Verdict) = |verdict| match verdict {
    Verdict::New
    | Verdict::Accepted
    | Verdict::Immutable
    | Verdict::Invalid
    | Verdict::Blocked
    | Verdict::Unchecked => {}
};
const _: fn(Action) = |(Action::None | Action::Pin | Action::Recreate | Action::Abort)| ();
const _: fn(Applier) = |(Applier::Client | Applier::Server | Applier::Helm3 | Applier::Helm4)| ();
const _: fn(Probe) = |(Probe::Suspects | Probe::All | Probe::None)| ();
const _: fn(OnChange) = |(OnChange::Pin | OnChange::Recreate | OnChange::Abort)| ();
const _: fn(Marker) = |(Marker::Flux | Marker::Argocd | Marker::Kapp)| ();
const _: fn(OldVolume) = |(OldVolume::Keep | OldVolume::Release | OldVolume::Delete)| ();
const _: fn(OnError) = |(OnError::Fail | OnError::Pass)| ();
const _: fn(Lookup) = |(Lookup::Present(_) | Lookup::Absent | Lookup::Unknown(_))| ();
const _: fn(Step) = |(Step::Key(_) | Step::Index(_) | Step::Any)| ();

const _: fn(Value) -> Lookup = Lookup::Present;
const _: fn(String) -> Lookup = Lookup::Unknown;
const _: fn(String) -> Step = Step::Key;
const _: fn(usize) -> Step = Step::Index;

// These are `non_exhaustive`.
const _: [Host; 5] = [Host::Pipe, Host::Helm, Host::Kustomize, Host::Kpt, Host::Flux];
const _: fn(usize, usize, String) -> CheckError = |index, line, problem| CheckError::Input { index, line, problem };
const _: fn(String) -> CheckError = CheckError::Live;
const _: fn(ServerError) -> CheckError = CheckError::Server;
const _: fn(ReadError) -> LiveError = LiveError::Read;
const _: fn(String) -> LiveError = LiveError::Content;
const _: fn(ReadError) -> PolicyError = PolicyError::Read;
const _: fn() -> PolicyError = || PolicyError::NotAPolicy;
const _: fn(Option<usize>, FieldPath, String) -> PolicyError =
    |line, path, problem| PolicyError::Wrong { line, path, problem };

const RENDERED: &str = include_str!("../../examples/rendered.yaml");

fn check_example(on_change: Option<OnChange>) -> Outcome {
    let mut options = Options::default();
    (options.on_change, options.namespace) = (on_change, Some("shop".into()));
    let mut live = Live::read(include_str!("../../examples/live.yaml")).unwrap();
    check(Stream::read(RENDERED).unwrap().manifests(), &mut live, &options).unwrap()
}

#[test]
fn a_client_reads_a_conflict_as_data_and_as_reports() {
    let outcome = check_example(None);
    assert_eq!((outcome.exit_code(), outcome.with_action(Action::Abort).count()), (1, 2));
    let (claim, finding) = (&outcome.objects[0], &outcome.objects[0].findings[0]);
    assert_eq!(claim.id, ObjectId::new("", "PersistentVolumeClaim", Some("shop"), "orders"));
    assert_eq!((claim.verdict, finding.rule.as_str()), (Verdict::Immutable, "claim-storage-class"));
    assert_eq!(finding.path, FieldPath::of(&["spec", "storageClassName"]));
    assert_eq!([finding.live.value(), finding.desired.value()], ["local", "replicated"]);

    assert_eq!(json::value(&outcome)["objects"][0]["verdict"], "immutable");
    for render in [text::render, markdown::render] {
        assert!(render(&outcome, &Setting::default()).contains("spec.storageClassName"));
    }
}

#[test]
fn a_client_writes_the_pinned_stream() {
    let outcome = check_example(Some(OnChange::Pin));
    let pinned = manifest::parse(&Stream::read(RENDERED).unwrap().write(&outcome.edits())).unwrap();
    assert_eq!(outcome.exit_code(), 0);
    assert_eq!(pinned[0]["spec"]["storageClassName"], "local");
}

#[test]
fn a_client_tells_errors_apart() {
    assert!(matches!(Live::read("kind: ["), Err(LiveError::Read(_))));
    assert!(matches!(Policy::read("{apiVersion: v1, kind: Pod}"), Err(PolicyError::NotAPolicy)));
    let misspelt = Policy::read("apiVersion: holdfast/v1\nkind: Policy\nspec: {onChange: pim}\n");
    assert!(matches!(misspelt, Err(PolicyError::Wrong { line: Some(3), .. })));
    let nameless = Stream::read("replicas: 2").unwrap().into_manifests();
    let checked = check(&nameless, &mut Live::from_previous_only(), &Options::default());
    assert!(matches!(checked, Err(CheckError::Input { index: 0, line: 1, .. })));
    assert_eq!(krm::run("kind: [").status, 2);
}

#[test]
fn names_and_defaults_keep_their_values() {
    assert_eq!((ON_CHANGE, json::VERSION), ("holdfast/on-change", 1));
    assert_eq!("v1.34.3".parse::<KubeVersion>().unwrap(), KubeVersion(34));
    assert_eq!((Probe::default(), Host::default()), (Probe::Suspects, Host::Pipe));
    assert_eq!((OldVolume::default(), OnError::default()), (OldVolume::Keep, OnError::Fail));
}
