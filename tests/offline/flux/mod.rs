//! `holdfast flux` on files, where it needs neither Helm nor kustomize.

mod file;
mod secrets;
mod values;
