//! A move that is killed after any write, and finished with no file of the run that began it.

use crate::ledger::{Ledger, MOVE};
use crate::support::Helm;
use crate::support::kill::{after_each_write, kill, nth};
use crate::support::proxy::Seen;

/// The rounds mostly wait, so several run side by side.
const AT_ONCE: usize = 3;

/// Tells whether the first run was killed.
fn round(writes: usize) -> bool {
    let ledger = Ledger::install(&format!("killed-{writes}"), Helm::BOTH[writes % 2], "class=slow");
    let words =
        |folder| format!("holdfast upgrade app ./app --set class=late {MOVE} --consent pvc/data --backup-dir {folder}");
    let mut killed = false;
    ledger.while_writing(|| {
        killed = kill(&ledger.sandbox, nth(writes), |sandbox| ledger.helm_in(sandbox, &words("first")));
        ledger.helm(&words("second")).ok();
    });
    ledger.assert_on("late", &["data"]);
    killed
}

#[test]
fn the_same_command_finishes_a_move_killed_after_any_write() {
    after_each_write(15, AT_ONCE, round);
}

#[test]
fn an_ordinary_upgrade_stops_at_a_move_killed_in_the_switch_and_prints_the_way_back() {
    let ledger = Ledger::install("killed-switch", Helm::V3, "class=slow");
    let old = ledger.folder("data");
    let words = format!("holdfast upgrade app ./app --set class=fast {MOVE} --consent pvc/data --backup-dir first");
    let deletes_claim = |seen: &Seen| seen.method == "DELETE" && seen.path().ends_with("/persistentvolumeclaims/data");
    ledger.while_writing(|| {
        assert!(kill(&ledger.sandbox, deletes_claim, |sandbox| ledger.helm_in(sandbox, &words)));
        let stopped = ledger.helm("holdfast upgrade app ./app --set class=fast").exits(1);
        let (_, rest) = stopped.stderr.split_once("To undo it:").unwrap();
        ledger.shell(ledger.sandbox.dir(), &format!("{} --yes", rest.lines().next().unwrap()));
    });
    ledger.assert_on("slow", &["data"]);
    assert_eq!(ledger.folder("data"), old);
    ledger.helm("holdfast upgrade app ./app --set class=slow").ok();
}
