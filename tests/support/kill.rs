//! Kills a command between two of its requests.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::proxy::{Fault, Proxy, Seen};
use super::{Run, Sandbox, eventually};

/// Runs a command through a proxy, and kills it at its first request after `enough` says so of a write.
/// Tells whether that happened before it ended.
pub fn kill(
    sandbox: &Sandbox,
    enough: impl Fn(&Seen) -> bool + Send + Sync + 'static,
    run: impl Fn(&Sandbox) -> Run,
) -> bool {
    let (group, due) = (Arc::new(AtomicU32::new(0)), Mutex::new(false));
    let (doomed, shell) = (group.clone(), sandbox.clone());
    let proxy = Proxy::in_front_of(&sandbox.kubeconfig, move |seen| {
        let mut due = due.lock().unwrap();
        if *due {
            eventually("the process is known", || doomed.load(SeqCst) != 0);
            shell.run("bash").args(["-c", &format!("kill -9 -- -{}", doomed.load(SeqCst))]).output();
            return Fault::HangUp;
        }
        // A question about rights, the Lease and the backup's copy are no part of the release.
        let is_aside = ["selfsubject", "/leases", "/holdfast.backup."].iter().any(|own| seen.target.contains(own));
        *due = seen.is_write() && !is_aside && enough(seen);
        Fault::None
    });
    let mut run = run(&sandbox.with_kubeconfig(proxy.sandbox.dir().join("kubeconfig")));
    let child = run
        .command()
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    group.store(child.id(), SeqCst);
    let output = child.wait_with_output().unwrap();
    assert!(matches!(output.status.code(), None | Some(0)), "{}", String::from_utf8_lossy(&output.stderr));
    output.status.code().is_none()
}

/// Says "enough" of the write with this number.
pub fn nth(writes: usize) -> impl Fn(&Seen) -> bool + Send + Sync + 'static {
    let count = AtomicUsize::new(0);
    move |_| count.fetch_add(1, SeqCst) + 1 == writes
}

/// Runs a round that kills after an early write, then rounds for later writes, until the command ends unkilled.
/// `HOLDFAST_KILL_STEP` is the distance between them: 1 leaves none out. `round` tells whether it killed.
pub fn after_each_write(at_least: usize, at_once: usize, round: impl Fn(usize) -> bool + Sync) {
    let step = std::env::var("HOLDFAST_KILL_STEP").map_or(5, |step| step.parse().unwrap());
    let first = 1 + kill_offset() % step;
    eprintln!("to repeat these kills: HOLDFAST_KILL_OFFSET={} HOLDFAST_KILL_STEP={step}", first - 1);
    let (next, last) = (AtomicUsize::new(first), AtomicUsize::new(0));
    let rounds = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(step, SeqCst));
        for writes in numbers.take_while(|writes| round(*writes)) {
            last.fetch_max(writes, SeqCst);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..at_once {
            scope.spawn(rounds);
        }
    });
    let last = last.into_inner();
    eprintln!("killed after writes {first} to {last}, in steps of {step}");
    assert!(last + step > at_least, "only {last} writes");
}

/// One of this many writes, for a command that is too slow to be killed after each. Successive runs try them all.
pub fn rotating(writes: usize) -> usize {
    // A step that has no factor in common with their number spreads the runs of one day.
    let chosen = 1 + kill_offset() * 37 % writes;
    eprintln!("killing after write {chosen}; to repeat that: HOLDFAST_KILL_OFFSET={}", kill_offset());
    chosen
}

/// `HOLDFAST_KILL_OFFSET`, or else one that moves on with every hour, so that successive runs try every write.
fn kill_offset() -> usize {
    let hours = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600;
    std::env::var("HOLDFAST_KILL_OFFSET").map_or(hours as usize, |offset| offset.parse().unwrap())
}
