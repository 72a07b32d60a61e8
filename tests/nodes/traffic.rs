//! Steady requests to a Service's cluster IP, which exists only in the test's own network namespace.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(100);
/// Long, so that a loaded machine is not taken for an outage. A Service without pods refuses at once.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_REQUESTS: usize = 9000;
const MAX_TIME: Duration = Duration::from_secs(900);

#[derive(Debug, Default)]
pub(crate) struct Count {
    pub(crate) sent: usize,
    pub(crate) failed: Vec<String>,
    /// The numbers of the others.
    pub(crate) answered: Vec<usize>,
}

/// One GET on a new connection, with no retry.
pub(crate) fn request(address: SocketAddr, path: &str) -> std::io::Result<()> {
    exchange(address, &format!("GET {path} HTTP/1.0\r\n\r\n")).map(drop)
}

/// The same for a POST. It gives the reply's body.
pub(crate) fn post(address: SocketAddr, path: &str, body: &str) -> std::io::Result<String> {
    exchange(address, &format!("POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
}

fn exchange(address: SocketAddr, request: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect_timeout(&address, PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(request.as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    if !reply.contains("200 OK") {
        return Err(std::io::Error::other(reply));
    }
    Ok(reply.split_once("\r\n\r\n").map_or("", |(_, body)| body).to_owned())
}

/// Sends GETs to each address for as long as `work` takes. `path` is given each one's number.
pub(crate) fn during(addresses: &[SocketAddr], path: fn(usize) -> String, work: impl FnOnce()) -> Vec<Count> {
    sent_during(addresses, |address, number| request(address, &path(number)), work)
}

/// The same, for requests of any protocol.
pub(crate) fn sent_during(
    addresses: &[SocketAddr],
    send_one: impl Fn(SocketAddr, usize) -> std::io::Result<()> + Sync,
    work: impl FnOnce(),
) -> Vec<Count> {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (stopped, started) = (AtomicBool::new(false), Instant::now());
    let send = |address: SocketAddr| {
        let mut count = Count::default();
        while !stopped.load(SeqCst) {
            assert!(count.sent < MAX_REQUESTS && started.elapsed() < MAX_TIME, "the work outlasted the traffic");
            count.sent += 1;
            match send_one(address, count.sent) {
                Ok(()) => count.answered.push(count.sent),
                Err(error) => count.failed.push(format!("{:.1?}: {error}", started.elapsed())),
            }
            std::thread::sleep(PAUSE);
        }
        count
    };
    std::thread::scope(|scope| {
        let senders = Vec::from_iter(addresses.iter().map(|address| scope.spawn(|| send(*address))));
        let stop = Stop(&stopped);
        work();
        drop(stop);
        senders.into_iter().map(|sender| sender.join().unwrap()).collect()
    })
}
