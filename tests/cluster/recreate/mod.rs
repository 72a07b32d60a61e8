//! Recreation on a real control plane with its controllers.

mod approval;
mod cases;
mod claims;
mod foreseen;
mod guards;
mod handover;
mod helm;
mod interrupted;
mod kinds;
mod lookups;
mod manifests;
mod marks;
mod moves;
mod restore;
mod rollback;
mod shop;
mod stateful;
mod status;
mod target;
mod undo;
mod unfinished;
