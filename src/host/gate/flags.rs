//! `holdfast gate`: the flags of the admission webhook.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::judge::Gate;
use super::server::serve;
use super::tls::TlsFiles;
use super::token::TokenFile;
use crate::console;
use crate::model::redact::printable;
use crate::policy::spelling;
use crate::run::GivenFlags;
use crate::session::{self, Session};

#[derive(Debug, Args)]
pub(crate) struct GateFlags {
    /// Where to serve HTTPS, as [HOST]:PORT
    #[arg(long, value_name = "ADDRESS", default_value = ":8443", value_parser = address)]
    listen: Addresses,
    /// The certificate chain, in PEM; it is read again when it changes
    #[arg(long, value_name = "FILE")]
    tls_cert: PathBuf,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: PathBuf,
    /// Take reviews only from callers with a certificate of this authority
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Take reviews only at /validate/TOKEN, with the secret token that this file holds
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Let every upgrade and deletion pass, and give a refusal as a warning
    #[arg(long)]
    warn_only: bool,
}

/// The first that can be bound is taken.
#[derive(Clone, Debug)]
struct Addresses(Vec<SocketAddr>);

fn address(text: &str) -> Result<Addresses> {
    Ok(Addresses(match text.strip_prefix(':') {
        Some(port) => {
            vec![(Ipv6Addr::UNSPECIFIED, port.parse()?).into(), (Ipv4Addr::UNSPECIFIED, port.parse()?).into()]
        }
        None => text.to_socket_addrs()?.collect(),
    }))
}

pub(crate) fn run(given: &GivenFlags, flags: GateFlags) -> Result<u8> {
    let session = Session::open(session::read_request(given)?)?;
    // A policy that failed in a review would let that upgrade pass.
    spelling::check(&session.request().policy, &[]).map_err(anyhow::Error::msg)?;
    let cluster = session.usable_cluster()?.context("the gate reads a cluster: leave out --live and --previous")?;
    let timeout = session.access().timeout;
    let token = flags.token_file.map(TokenFile::open).transpose()?;
    let gate = Gate {
        cluster: cluster.fork(timeout),
        request: session.request().clone(),
        warn_only: flags.warn_only,
        knows_caller: token.is_some() || flags.client_ca.is_some(),
        timeout,
    };
    let files = TlsFiles { cert: flags.tls_cert, key: flags.tls_key, client_ca: flags.client_ca };
    serve(gate, &flags.listen.0, files, token, |line| console::tell(&format!("{}\n", printable(line)))).map(|()| 0)
}
