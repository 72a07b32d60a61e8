//! `--in-cluster`: a Job of holdfast's own image carries the plan out.

use std::process::Stdio;

use crate::ledger::{IMAGE, Ledger};
use crate::support::{Helm, eventually};

fn flags(consent: &str) -> String {
    format!("--on-change recreate --move-data --consent {consent} --yes --in-cluster --image {IMAGE}")
}

fn has_job(ledger: &Ledger) -> bool {
    ledger.all("jobs -l holdfast/in-cluster").iter().any(|job| job["spec"]["suspend"] == false)
}

#[track_caller]
fn assert_no_rights_are_left(ledger: &Ledger) {
    eventually("the Job's roles have gone", || {
        let bindings = ledger.all("rolebindings,clusterrolebindings");
        bindings.iter().all(|binding| binding["subjects"][0]["namespace"] != *ledger.name)
    });
}

#[test]
fn helm_upgrades_once_the_job_has_moved_the_data() {
    let ledger = Ledger::install("in-helm", Helm::V4, "class=slow");
    let upgrade = format!("holdfast upgrade app ./app --set class=fast,label=books {}", flags("pvc/data"));
    ledger.helm(&upgrade).arg("--dry-run").ok().stderr_has("move the data of");
    assert!(!has_job(&ledger));
    ledger.while_writing(|| {
        ledger.helm(&upgrade).ok().stderr_has("| The Job begins to").stderr_has("To go back");
    });
    assert_eq!(ledger.volume("data")["spec"]["storageClassName"], "fast");
    assert_eq!((ledger.serving_pods("app=books"), has_job(&ledger)), (1, false));
    assert_no_rights_are_left(&ledger);
}

#[test]
fn the_job_goes_on_without_its_command_which_finds_it_again() {
    let ledger = Ledger::install("in-closed", Helm::V3, "class=slow");
    let recreate = format!("recreate {} {}", ledger.render("class=fast"), flags("pvc/data"));
    ledger.while_writing(|| {
        let mut laptop = ledger.holdfast(&recreate).command().stderr(Stdio::null()).spawn().unwrap();
        eventually("the Job has started", || has_job(&ledger));
        laptop.kill().unwrap();
        laptop.wait().unwrap();
        ledger.holdfast(&recreate).ok().stderr_has("is at work").stderr_has("nothing to replace");
        ledger.helm("upgrade app ./app --set class=fast").ok();
    });
    assert_eq!(ledger.volume("data")["spec"]["storageClassName"], "fast");
    assert_no_rights_are_left(&ledger);
}

#[test]
fn a_rename_is_taken_back_if_nothing_applies_the_successor() {
    let ledger = Ledger::install("in-rename", Helm::V4, "replicas=1");
    let old = ledger.folder("data-ledger-0");
    let upgrade =
        |more: &str| format!("holdfast upgrade app ./app --set replicas=1,name=books{more} {}", flags("sts/ledger"));
    ledger.while_writing(|| {
        ledger.helm(&upgrade(",fails=pre-upgrade")).exits(1).stderr_has("have their data again");
    });
    assert_eq!(ledger.folder("data-ledger-0"), old);

    ledger.while_writing(|| drop(ledger.helm(&upgrade("")).ok()));
    assert_eq!(ledger.folder("data-books-0"), old);
}

#[test]
fn nothing_is_changed_if_the_image_cannot_be_pulled() {
    let ledger = Ledger::install("in-no-image", Helm::V4, "class=slow");
    let words = "--on-change recreate --yes --in-cluster --image local.test/missing:1 --wait 3s";
    ledger.holdfast("recreate").arg(ledger.render("label=books")).words(words).exits(2).stderr_has("has not started");
    assert_eq!((ledger.serving_pods("app=ledger"), has_job(&ledger)), (1, false));
}
