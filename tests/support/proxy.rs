//! A plain HTTP proxy on loopback in front of the real server. It records requests, and does what the server will
//! not do on demand.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use serde_json::json;

use super::control_plane::{RUNTIME, client_of};
use super::{ControlPlane, Sandbox};

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Seen {
    /// Such as `GET`.
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// How many requests with this method and target came before it.
    pub repeats: usize,
}

impl Seen {
    /// The path, without the query.
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// Whether it would change the cluster, or ask about rights.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.target.contains("dryRun=All")
    }
}

/// What the proxy does with a request.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Passes it on.
    None,
    /// Passes it on with another path and query.
    Rewrite(String),
    /// Answers by itself, with a status, header lines that end in CRLF, and a body.
    Answer(u16, &'static str, String),
    /// Closes the connection without passing it on.
    HangUp,
    /// Passes it on, and closes the connection halfway through the reply's body.
    Cut,
    /// Passes it on, and falls silent halfway through the reply's body.
    Stall,
}

impl Fault {
    /// A `Status`, as the server writes one.
    pub fn status(code: u16, message: &str) -> Self {
        Self::Answer(
            code,
            "",
            json!({"kind": "Status", "status": "Failure", "code": code, "message": message}).to_string(),
        )
    }
}

struct Shared {
    client: kube::Client,
    decide: Box<dyn Fn(&Seen) -> Fault + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    stopped: AtomicBool,
}

/// Listens until it is dropped. Requests go on as the administrator's.
pub struct Proxy {
    shared: Arc<Shared>,
    address: std::net::SocketAddr,
    /// A sandbox whose kubeconfig leads here.
    pub sandbox: Sandbox,
}

impl Proxy {
    /// Starts one that asks `decide` about each request.
    pub fn start(plane: &ControlPlane, decide: impl Fn(&Seen) -> Fault + Send + Sync + 'static) -> Self {
        Self::in_front_of(plane.kubeconfig(), decide)
    }

    /// The same, for the server of a kubeconfig.
    pub fn in_front_of(kubeconfig: &Path, decide: impl Fn(&Seen) -> Fault + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let shared = Arc::new(Shared {
            client: client_of(kubeconfig),
            decide: Box::new(decide),
            seen: Mutex::default(),
            stopped: AtomicBool::new(false),
        });
        let serving = shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !serving.stopped.load(Ordering::SeqCst)) {
                let serving = serving.clone();
                std::thread::spawn(move || serving.serve(&stream));
            }
        });
        Self { shared, address, sandbox: sandbox_for(&format!("http://{address}")) }
    }

    /// The requests so far.
    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().unwrap().clone()
    }

    /// How many requests so far had this text in their path or query.
    pub fn count(&self, text: &str) -> usize {
        self.seen().iter().filter(|seen| seen.target.contains(text)).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that waits in `accept`.
        TcpStream::connect(self.address).ok();
    }
}

/// A sandbox whose kubeconfig names this server, and no credentials.
pub fn sandbox_for(server: &str) -> Sandbox {
    let config = json!({
        "current-context": "local",
        "clusters": [{"name": "local", "cluster": {"server": server}}],
        "contexts": [{"name": "local", "context": {"cluster": "local"}}],
    });
    let sandbox = Sandbox::offline();
    sandbox.with_kubeconfig(sandbox.write("kubeconfig", config.to_string()))
}

impl Shared {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        while let Some(mut request) = read_request(&mut reader)? {
            let fault = (self.decide)(&self.record(&request));
            if let Fault::Rewrite(target) = &fault {
                *request.uri_mut() = target.parse().unwrap();
            }
            let (code, headers, body) = match fault.clone() {
                Fault::HangUp => return Ok(()),
                Fault::Answer(code, headers, body) => (code, headers.to_owned(), body.into_bytes()),
                Fault::None | Fault::Rewrite(_) | Fault::Cut | Fault::Stall => self.forward(request)?,
            };
            let head = format!("HTTP/1.1 {code} \r\n{headers}content-length: {}\r\n\r\n", body.len());
            let whole = !matches!(fault, Fault::Cut | Fault::Stall);
            stream.write_all(&[head.as_bytes(), &body[..if whole { body.len() } else { body.len() / 2 }]].concat())?;
            if matches!(fault, Fault::Cut) {
                break;
            }
        }
        Ok(())
    }

    fn record(&self, request: &http::Request<Vec<u8>>) -> Seen {
        let (method, target) = (request.method().to_string(), request.uri().to_string());
        let mut all = self.seen.lock().unwrap();
        let repeats = all.iter().filter(|seen| seen.method == method && seen.target == target).count();
        all.push(Seen { method, target, repeats });
        all[all.len() - 1].clone()
    }

    fn forward(&self, request: http::Request<Vec<u8>>) -> io::Result<(u16, String, Vec<u8>)> {
        RUNTIME.block_on(async {
            let (head, body) = self.client.send(request.map(Into::into)).await.map_err(io::Error::other)?.into_parts();
            let kept = head.headers.iter().filter(|(name, _)| ["content-type", "warning"].contains(&name.as_str()));
            let headers =
                kept.map(|(name, value)| format!("{name}: {}\r\n", String::from_utf8_lossy(value.as_bytes())));
            let body = body.collect().await.map_err(io::Error::other)?.to_bytes().to_vec();
            Ok((head.status.as_u16(), headers.collect(), body))
        })
    }
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> io::Result<Option<http::Request<Vec<u8>>>> {
    let head: Vec<String> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some((first, headers)) = head.split_first() else { return Ok(None) };
    let words: Vec<&str> = first.split(' ').collect();
    let mut request = http::Request::builder().method(words[0]).uri(words[1]);
    let mut body = Vec::new();
    for (name, value) in headers.iter().filter_map(|line| line.split_once(": ")) {
        match name.to_lowercase().as_str() {
            "content-length" => body.resize(value.parse().unwrap(), 0),
            "accept" | "content-type" => request = request.header(name, value),
            _ => {}
        }
    }
    reader.read_exact(&mut body)?;
    Ok(Some(request.body(body).unwrap()))
}
