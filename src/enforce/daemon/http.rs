//! An HTTP server for short, read-only answers.
//!
//! It has one thread, which never blocks on a client, and a fixed number of connections with bounded buffers.
//! So no client can take more of the process than that, or keep another from its answer.

use std::cmp::Reverse;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 8192;
const MAX_HEADERS: usize = 64;
/// For the whole exchange, however steadily the client trickles. Prometheus gives up after as long.
const CONNECTION_TIME: Duration = Duration::from_secs(10);
/// Far below `MAX_CONNECTIONS`, so that a flood cannot push a connection out before it has been read.
const ACCEPTS_PER_TURN: usize = 8;
/// How often time-outs are checked while nothing happens.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Every socket is tried at every turn, so they need not be told apart.
const SOCKET: Token = Token(0);
const STOP: Token = Token(1);

/// The statuses that are answered with.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Status {
    #[strum(to_string = "200 OK")]
    Ok,
    #[strum(to_string = "400 Bad Request")]
    BadRequest,
    #[strum(to_string = "404 Not Found")]
    NotFound,
    #[strum(to_string = "405 Method Not Allowed")]
    MethodNotAllowed,
    #[strum(to_string = "431 Request Header Fields Too Large")]
    TooLarge,
    #[strum(to_string = "503 Service Unavailable")]
    Unavailable,
}

/// From a path to the status and the text of the answer.
type Handler = dyn Fn(&str) -> (Status, String) + Send;

/// Answers until it is dropped.
pub struct HttpServer {
    /// With the port that the system chose, if 0 was asked for.
    pub address: SocketAddr,
    stop: Waker,
    thread: Option<JoinHandle<()>>,
}

impl HttpServer {
    pub fn start(address: SocketAddr, handler: Box<Handler>) -> io::Result<Self> {
        let listener = Listener::bind(address, handler)?;
        let (address, stop) = (listener.socket.local_addr()?, Waker::new(listener.poll.registry(), STOP)?);
        let thread = thread::Builder::new().name("http".to_owned()).spawn(|| listener.serve())?;
        Ok(Self { address, stop, thread: Some(thread) })
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        if let (Ok(()), Some(thread)) = (self.stop.wake(), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

struct Listener {
    socket: TcpListener,
    poll: Poll,
    handler: Box<Handler>,
    /// Oldest first.
    connections: Vec<Connection>,
}

impl Listener {
    fn bind(address: SocketAddr, handler: Box<Handler>) -> io::Result<Self> {
        let (mut socket, poll) = (TcpListener::bind(address)?, Poll::new()?);
        poll.registry().register(&mut socket, SOCKET, Interest::READABLE)?;
        Ok(Self { socket, poll, handler, connections: Vec::new() })
    }

    fn serve(mut self) {
        let mut events = Events::with_capacity(MAX_CONNECTIONS + 2);
        while !events.iter().any(|event| event.token() == STOP) {
            let sleep = if self.turn(Instant::now()) { Duration::ZERO } else { LONGEST_SLEEP };
            // This fails when a signal interrupts it, and the next turn is harmless.
            let _ = self.poll.poll(&mut events, Some(sleep));
        }
    }

    /// Does all that can be done without waiting. Returns whether more clients may wait to be accepted.
    fn turn(&mut self, now: Instant) -> bool {
        let has_more = (0..ACCEPTS_PER_TURN).all(|_| self.accept(now).is_ok());
        self.connections.retain_mut(|connection| {
            now < connection.deadline && connection.advance(&self.handler).unwrap_or_else(must_wait)
        });
        has_more
    }

    fn accept(&mut self, now: Instant) -> io::Result<()> {
        let (mut stream, peer) = self.socket.accept()?;
        self.poll.registry().register(&mut stream, SOCKET, Interest::READABLE | Interest::WRITABLE)?;
        let (deadline, phase) = (now + CONNECTION_TIME, Phase::Reading(Vec::new()));
        self.connections.push(Connection { stream, peer: peer.ip(), deadline, phase });
        if self.connections.len() > MAX_CONNECTIONS {
            let peers = Vec::from_iter(self.connections.iter().map(|connection| connection.peer));
            self.connections.remove(first_to_close(&peers));
        }
        Ok(())
    }
}

/// The oldest connection of the host that has the most, so that a host that hoards them loses only its own.
fn first_to_close(peers: &[IpAddr]) -> usize {
    let of_same_host = |at: usize| peers.iter().filter(|&&peer| peer == peers[at]).count();
    (0..peers.len()).min_by_key(|&at| Reverse(of_same_host(at))).unwrap_or(0)
}

fn must_wait(error: io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

/// One request and its answer.
struct Connection {
    stream: TcpStream,
    peer: IpAddr,
    deadline: Instant,
    phase: Phase,
}

enum Phase {
    /// With what has come.
    Reading(Vec<u8>),
    /// With what is left to send.
    Writing(Vec<u8>),
    /// The client closes first. To close with its input unread would reset the connection, and lose the answer.
    Closing,
}

impl Connection {
    /// Returns whether the connection stays open.
    fn advance(&mut self, handler: &Handler) -> io::Result<bool> {
        let mut buffer = [0; MAX_REQUEST_BYTES];
        loop {
            match &mut self.phase {
                Phase::Reading(request) => {
                    let length = self.stream.read(&mut buffer[..MAX_REQUEST_BYTES - request.len()])?;
                    if length == 0 {
                        return Ok(false);
                    }
                    request.extend(&buffer[..length]);
                    if let Some(response) = respond(request, handler) {
                        self.phase = Phase::Writing(response);
                    }
                }
                Phase::Writing(rest) if rest.is_empty() => {
                    self.stream.shutdown(Shutdown::Write)?;
                    self.phase = Phase::Closing;
                }
                Phase::Writing(rest) => _ = rest.drain(..self.stream.write(rest)?),
                // One read for each turn, so that an endless stream does not keep the thread.
                Phase::Closing => return Ok(self.stream.read(&mut buffer)? > 0),
            }
        }
    }
}

/// The bytes of the response, or `None` while the request is incomplete. Nothing of the request is echoed.
fn respond(bytes: &[u8], handler: &Handler) -> Option<Vec<u8>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let refusal = |status: Status| (status, format!("{status}\n"));
    let (status, body) = match request.parse(bytes) {
        Ok(httparse::Status::Partial) if bytes.len() < MAX_REQUEST_BYTES => return None,
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => refusal(Status::TooLarge),
        Err(_) => refusal(Status::BadRequest),
        Ok(_) if !matches!(request.method, Some("GET" | "HEAD")) => refusal(Status::MethodNotAllowed),
        Ok(_) => handler(request.path.and_then(|path| path.split('?').next()).unwrap_or_default()),
    };
    // Prometheus 3 refuses metrics without this type, and to anybody else it is plain text.
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    Some(if request.method == Some("HEAD") { head } else { head + &body }.into_bytes())
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, TcpStream};

    use super::*;

    const ANY_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
    /// More than the system's buffers take.
    const LARGE: usize = 16 << 20;

    fn handler() -> Box<Handler> {
        Box::new(|path| (Status::Ok, if path == "/large" { "x".repeat(LARGE) } else { format!("<{path}>") }))
    }

    fn send(address: SocketAddr, request: &[u8]) -> TcpStream {
        let mut client = TcpStream::connect(address).unwrap();
        client.write_all(request).unwrap();
        client
    }

    fn answer(client: TcpStream) -> String {
        io::read_to_string(client).unwrap()
    }

    #[test]
    fn each_request_gets_its_status() {
        let server = HttpServer::start(ANY_PORT, handler()).unwrap();
        let long = format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(3 * MAX_REQUEST_BYTES));
        let many = format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(MAX_HEADERS + 1));
        for (request, status, end) in [
            ("GET /a?verbose HTTP/1.1\r\nHost: h\r\n\r\n", "200", "\r\n\r\n</a>"),
            ("\r\nGET /a HTTP/1.0\n\n", "200", "\r\n\r\n</a>"),
            ("GET /a HTTP/1.1\r\n\r\nGET /b HTTP/1.1\r\n\r\n", "200", "close\r\n\r\n</a>"),
            ("HEAD /a HTTP/1.1\r\n\r\n", "200", "Length: 4\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"),
            ("POST /a HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\nx", "405", "Not Allowed\n"),
            ("\x16\x03\x01 the start of TLS", "400", "Bad Request\n"),
            (&long, "431", "Too Large\n"),
            (&many, "431", "Too Large\n"),
        ] {
            let answer = answer(send(server.address, request.as_bytes()));
            assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")) && answer.ends_with(end), "{answer}");
        }
    }

    #[test]
    fn clients_that_neither_finish_nor_read_keep_nobody_waiting() {
        let mut listener = Listener::bind(ANY_PORT, handler()).unwrap();
        // The clock stands still, so no place is freed by a time-out.
        let (address, now) = (listener.socket.local_addr().unwrap(), Instant::now());
        let mut clients = Vec::new();
        for number in 0..2 * MAX_CONNECTIONS {
            let is_last = number + 1 == 2 * MAX_CONNECTIONS;
            clients.push(send(address, if is_last { b"GET /large HTTP/1.1\r\n\r\n" } else { b"GET /met" }));
            listener.turn(now);
            assert!(listener.connections.len() <= MAX_CONNECTIONS);
        }
        let scraper = thread::spawn(move || answer(send(address, b"GET /a HTTP/1.1\r\n\r\n")));
        while !scraper.is_finished() {
            listener.turn(now);
        }
        assert!(scraper.join().unwrap().ends_with("</a>"));
        assert!(listener.connections.iter().any(|it| matches!(it.phase, Phase::Writing(_))));
        listener.turn(now + CONNECTION_TIME);
        assert!(listener.connections.is_empty());
    }

    #[test]
    fn a_request_and_its_answer_may_go_in_pieces() {
        let server = HttpServer::start(ANY_PORT, handler()).unwrap();
        let mut client = send(server.address, b"GET /lar");
        // Once a later client has its answer, the first piece has been read.
        answer(send(server.address, b"GET / HTTP/1.1\r\n\r\n"));
        client.write_all(b"ge HTTP/1.1\r\n\r\n").unwrap();
        assert_eq!(answer(client).split_once("\r\n\r\n").unwrap().1.len(), LARGE);
    }

    #[test]
    fn a_host_that_hoards_connections_loses_its_own() {
        let hosts = |numbers: &[u8]| Vec::from_iter(numbers.iter().map(|&it| IpAddr::from([127, 0, 0, it])));
        assert_eq!(first_to_close(&hosts(&[1, 2, 3, 2, 2, 1])), 1);
        assert_eq!(first_to_close(&hosts(&[3, 2, 1])), 0);
    }
}
