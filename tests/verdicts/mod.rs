//! Verdicts, pins and snapshots, held against a real API server's.

mod differential;
mod mutate;
mod oracle;
mod rows;
mod stage;

use holdfast::manifest::Manifest;
use holdfast::policy::OnChange;
use holdfast::{Applier, Judged, KubeVersion, Live, Options};
use serde_json::Value;

/// Judges one manifest through the library, with no cluster.
fn offline(manifest: &Value, live: &[Value], applier: Applier, version: KubeVersion, on_change: OnChange) -> Judged {
    let mut live = Live::from_objects(live).unwrap();
    live.version = Some(version);
    let mut options = Options::default();
    (options.applier, options.on_change) = (Some(applier), Some(on_change));
    let manifests = [Manifest { value: manifest.clone(), source: None, line: 1 }];
    holdfast::check(&manifests, &mut live, &options).unwrap().objects.remove(0)
}

/// An object's findings and remedies on one line, for a failure's message.
fn explain(judged: &Judged) -> String {
    let findings = judged.findings.iter().map(|f| format!("[{}] {} {} -> {}", f.rule, f.path, f.live, f.desired));
    findings.chain(judged.remedies.iter().map(|remedy| remedy.means.clone())).collect::<Vec<_>>().join("; ")
}
