//! The HTTPS server, with its bounds on size, time and load.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::{DefaultBodyLimit, FromRequest, Query, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use futures_util::future::{Either, select};
use http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde::Deserialize;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;

use super::answer::{Answer, GateDecision};
use super::judge::Gate;
use super::metrics::{self, Metrics};
use super::review::Subject;
use super::tls::{Tls, TlsFiles};
use super::token::TokenFile;

/// The API server takes 3 MiB for a request, and a review can hold an object twice.
const MAX_REQUEST_BYTES: usize = 7 << 20;
const MAX_CONNECTIONS: usize = 512;
/// Requests that are judged at once. Others wait, as long as their time lasts.
const MAX_JUDGED: usize = 20;
/// For a handshake, for a request's body, and for the reviews under way when the gate is told to stop.
const PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it never sends on one that is being closed.
const MAX_IDLE: Duration = Duration::from_secs(120);
/// How much of the API server's time limit a review may use.
const SHARE_OF_TIMEOUT: f32 = 0.8;
/// Documents are walked recursively.
const STACK_BYTES: usize = 8 << 20;

const ANYONE_MAY_ASK: &str =
    "with neither --token-file nor --client-ca anyone may ask, so no hidden value is compared and no dry run is made";

struct GateState {
    gate: Gate,
    token: Option<TokenFile>,
    metrics: Metrics,
    judged: Arc<Semaphore>,
    log: fn(&str),
}

/// Whether the connection's peer has the client certificate, if one is asked for.
#[derive(Clone, Copy)]
struct Trusted(bool);

/// What the API server adds to a webhook's URL.
#[derive(Deserialize)]
struct Parameters {
    timeout: Option<String>,
}

/// Serves until the process is told to stop. `log` gets a line for each event.
pub(crate) fn serve(
    gate: Gate,
    address: &[SocketAddr],
    files: TlsFiles,
    token: Option<TokenFile>,
    log: fn(&str),
) -> Result<()> {
    let tls = Tls::load(files)?;
    let notice = if gate.knows_caller { None } else { Some(ANYONE_MAY_ASK) };
    let shared = GateState { gate, token, metrics: Metrics::new(), judged: Semaphore::new(MAX_JUDGED).into(), log };
    let router = Router::new()
        .route("/validate", post(validate))
        .route("/validate/{token}", post(validate))
        .route("/healthz", get(async || "ok\n"))
        .route("/metrics", get(report))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(Arc::new(shared));
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).thread_stack_size(STACK_BYTES).enable_all().build()?;
    let result = runtime.block_on(listen(address, tls, router, notice, log));
    runtime.shutdown_background();
    result
}

async fn listen(
    address: &[SocketAddr],
    mut tls: Tls,
    router: Router,
    notice: Option<&str>,
    log: fn(&str),
) -> Result<()> {
    let listener = TcpListener::bind(address).await.context("cannot listen on that address")?;
    let (connections, graceful) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), GracefulShutdown::new());
    let mut stop = std::pin::pin!(stop_signal()?);
    log(&format!("listening on {}", listener.local_addr()?));
    if let Some(notice) = notice {
        log(notice);
    }
    loop {
        let accept = std::pin::pin!(async { (connections.clone().acquire_owned().await, listener.accept().await) });
        match select(accept, &mut stop).await {
            Either::Left(((permit, Ok((stream, _))), _)) => {
                let trusts_all = !tls.wants_client_certificate();
                let served = connection(stream, tls.acceptor(log), trusts_all, router.clone(), graceful.watcher());
                tokio::spawn(async move { (served.await, permit) });
            }
            // Such as a lack of descriptors, which passes.
            Either::Left(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            Either::Right(_) => break,
        }
    }
    drop(listener);
    timeout(PATIENCE, graceful.shutdown()).await.ok();
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future> {
    let mut signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    Ok(async move { signal.recv().await })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future> {
    Ok(tokio::signal::ctrl_c())
}

async fn connection(stream: TcpStream, tls: TlsAcceptor, trusts_all: bool, router: Router, watcher: Watcher) {
    stream.set_nodelay(true).ok();
    let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await else { return };
    let trusted = Trusted(trusts_all || stream.get_ref().1.peer_certificates().is_some());
    let service = TowerToHyperService::new(router.layer(Extension(trusted)));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(MAX_IDLE);
    watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await.ok();
}

async fn report(State(shared): State<Arc<GateState>>) -> impl IntoResponse {
    ([(http::header::CONTENT_TYPE, metrics::CONTENT_TYPE)], shared.metrics.text())
}

async fn validate(
    State(shared): State<Arc<GateState>>,
    Extension(Trusted(trusted)): Extension<Trusted>,
    Query(parameters): Query<Parameters>,
    request: Request,
) -> Response {
    let started = Instant::now();
    if !trusted {
        shared.metrics.count_stranger();
        return (StatusCode::FORBIDDEN, "a client certificate is needed\n").into_response();
    }
    if !has_token(&shared, request.uri().path()) {
        shared.metrics.count_stranger();
        return (StatusCode::FORBIDDEN, "the path lacks the gate's token\n").into_response();
    }
    // The parser's message quotes the body, which is a Secret.
    let refuse = |status: StatusCode| {
        (status, format!("expected an AdmissionReview in JSON, of at most {} MiB\n", MAX_REQUEST_BYTES >> 20))
    };
    let request = match timeout(PATIENCE, Json::<AdmissionReview<DynamicObject>>::from_request(request, &())).await {
        Ok(Ok(Json(review))) => review.try_into(),
        Ok(Err(rejection)) => return refuse(rejection.status()).into_response(),
        Err(_) => return refuse(StatusCode::REQUEST_TIMEOUT).into_response(),
    };
    let Ok(request) = request else { return refuse(StatusCode::BAD_REQUEST).into_response() };
    let given = parameters.timeout.and_then(|text| humantime::parse_duration(&text).ok());
    let limit = given.map_or(shared.gate.timeout, |given| given.min(MAX_IDLE).mul_f32(SHARE_OF_TIMEOUT));
    let (decision, response) = review(&shared, request, started + limit.min(shared.gate.timeout)).await;
    shared.metrics.count(decision, started.elapsed());
    Json(response.into_review()).into_response()
}

/// Whether the path ends in the token, if one is asked for.
fn has_token(shared: &GateState, path: &str) -> bool {
    let Some(token) = &shared.token else { return true };
    let given = path.strip_prefix("/validate/").unwrap_or_default();
    token.admits(given).unwrap_or_else(|error| {
        (shared.log)(&format!("no caller is let in: {error:#}"));
        false
    })
}

async fn review(
    shared: &Arc<GateState>,
    request: AdmissionRequest<DynamicObject>,
    deadline: Instant,
) -> (GateDecision, AdmissionResponse) {
    let response = AdmissionResponse::from(&request);
    let user = request.user_info.clone();
    let asker = user.username.clone().unwrap_or_default();
    let Some(subject) = Subject::of(request) else { return (GateDecision::Ignored, response) };
    let what = subject.title();
    let work = async {
        let permit = shared.judged.clone().acquire_owned().await;
        let shared = shared.clone();
        let judge = move || {
            let _held = permit;
            subject.answer(&shared.gate, user, deadline.saturating_duration_since(Instant::now()))
        };
        tokio::task::spawn_blocking(judge).await.unwrap_or_else(|_| Err("holdfast failed; please report it".to_owned()))
    };
    let judged = timeout_at(deadline, work).await.unwrap_or_else(|_| Err("it timed out".to_owned()));
    let answer = judged.unwrap_or_else(|why| Answer::unchecked(&what, why));
    (shared.log)(&format!("{what}, by {asker}: {}: {}", answer.decision.word(), answer.reason));
    (answer.decision, answer.into_response(response))
}
