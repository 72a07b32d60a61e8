//! The admission webhook that judges a Helm upgrade when its release record is created, before its first write.

mod anonymous;
mod answer;
mod judge;
mod metrics;
mod server;
mod tls;
mod token;

pub(crate) use judge::Gate;
pub(crate) use server::serve;
pub(crate) use tls::TlsFiles;
pub(crate) use token::TokenFile;
