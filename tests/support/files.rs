//! A server of files on loopback, which can stand for a chart repository or an OCI registry.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;
use sha2::{Digest, Sha256};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

#[derive(Default)]
struct State {
    files: BTreeMap<String, Vec<u8>>,
    requests: usize,
}

/// It serves until the tests end.
pub struct FileServer {
    /// Its host and port.
    pub address: String,
    state: Arc<Mutex<State>>,
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(content))
}

impl FileServer {
    /// With `authorization`, a request must have that header.
    pub fn start(authorization: Option<&'static str>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = server.state.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = Vec::from_iter(
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
                );
                let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { continue };
                let mut state = state.lock().unwrap();
                state.requests += 1;
                let (code, body) = match state.files.get(path) {
                    _ if authorization.is_some_and(|wanted| !head.iter().any(|line| line.ends_with(wanted))) => {
                        (401, &[][..])
                    }
                    Some(body) => (200, body.as_slice()),
                    None => (404, &[][..]),
                };
                let kind = if path.contains("/manifests/") { MANIFEST } else { "application/octet-stream" };
                let reply = format!(
                    "HTTP/1.1 {code} X\r\nconnection: close\r\ncontent-type: {kind}\r\ncontent-length: {}\r\ndocker-content-digest: {}\r\n\r\n",
                    body.len(),
                    digest(body)
                );
                stream
                    .write_all(&[reply.as_bytes(), if head[0].starts_with("HEAD") { &[] } else { body }].concat())
                    .ok();
            }
        });
        server
    }

    /// Serves a file.
    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().files.insert(path.to_owned(), content.into());
    }

    /// Serves a chart's archive as an OCI artifact, and gives the artifact's digest.
    pub fn push(&self, name: &str, version: &str, archive: Vec<u8>) -> String {
        let blob = |kind: &str, content: Vec<u8>| {
            let descriptor = json!({"mediaType": kind, "digest": digest(&content), "size": content.len()});
            self.put(&format!("/v2/{name}/blobs/{}", digest(&content)), content);
            descriptor
        };
        let metadata = json!({"apiVersion": "v2", "name": name, "version": version}).to_string().into_bytes();
        let config = blob("application/vnd.cncf.helm.config.v1+json", metadata);
        let layer = blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive);
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]}).to_string();
        for reference in [version, &digest(manifest.as_bytes())] {
            self.put(&format!("/v2/{name}/manifests/{reference}"), manifest.clone());
        }
        self.put(&format!("/v2/{name}/tags/list"), json!({"name": name, "tags": [version]}).to_string());
        digest(manifest.as_bytes())
    }

    /// How many requests it has had.
    pub fn requests(&self) -> usize {
        self.state.lock().unwrap().requests
    }
}
