//! One rustls connection as a transport.
//!
//! Invariant: plaintext that has been authenticated is delivered before any error that follows it.

use std::io::{self, IoSlice, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use bareloop::transport::{Transport, Wire};
use bareloop::{Error, ErrorKind, Result};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};

use super::errors::{REFUSED_CONFIG, TRUNCATED, describe};
use super::wire::on_wire;

/// The most plaintext that is encrypted at once, and so about the most that waits on the heap for
/// a peer that has stalled.
const MAX_UNSENT: usize = 64 * 1024;
/// How many reads of 4 KiB one call may make, so that records with no plaintext cannot hold the
/// loop.
const MAX_READS: usize = 16;
const LET_OTHERS_RUN: Error = Error::new(ErrorKind::WouldBlock, "TLS: the turn's reads are spent");

/// One end of a TLS connection.
///
/// A handler gets it from [`Channel::transport`](bareloop::Channel::transport), to read what was
/// agreed. An async task gives it to [`Runtime::handshake`](bareloop::task::Runtime::handshake).
///
/// A byte counts as sent when the kernel has the whole record that holds it, so watermarks,
/// completions and timeouts mean what they do on a plain socket. Each direction can end while the
/// other goes on. A handshake message may take up to 64 KiB.
///
/// A peer that rustls refuses gets the alert and then the end of the socket, with no
/// `close_notify`. Its input is discarded meanwhile, so that it can finish a write and read the
/// alert. A channel waits for such a peer to close until the handshake's time limit has passed.
///
/// ```
/// use std::sync::Arc;
///
/// use bareloop::{Result, task::Runtime};
/// use bareloop_interop::tls::Tls;
///
/// async fn greet(runtime: Runtime, config: Arc<rustls::ClientConfig>) -> Result<()> {
///     let tls = Tls::client(config, "localhost".try_into().unwrap())?;
///     let stream = runtime.handshake(runtime.connect("127.0.0.1:8443").await?, tls).await?;
///     println!("{:?}", stream.transport().connection().protocol_version());
///     stream.write_all(b"hello").await?;
///     stream.shutdown_output().await
/// }
/// ```
#[derive(Debug)]
pub struct Tls {
    /// Boxed, so that a slot or a future that holds this stays small.
    session: Box<Session>,
    handshake_timeout: Duration,
}

#[derive(Debug)]
struct Session {
    connection: Connection,
    /// The failure that ends the input, once the plaintext before it is delivered.
    failure: Option<Error>,
    cause: Option<rustls::Error>,
    /// rustls has made a fatal alert for that cause.
    has_alert: bool,
}

impl Tls {
    /// The server's end. It refuses early data, which the client then sends again after the
    /// handshake. Fails if rustls finds `config` inconsistent.
    pub fn server(config: Arc<ServerConfig>) -> Result<Self> {
        let mut connection = ServerConnection::new(config).map_err(|_| REFUSED_CONFIG)?;
        connection.reject_early_data();
        Ok(Self::new(connection.into()))
    }

    /// The client's end, for a server whose certificate is for `name`. Fails as [`Self::server`]
    /// does.
    pub fn client(config: Arc<ClientConfig>, name: ServerName<'static>) -> Result<Self> {
        Ok(Self::new(ClientConnection::new(config, name).map_err(|_| REFUSED_CONFIG)?.into()))
    }

    fn new(mut connection: Connection) -> Self {
        connection.set_buffer_limit(Some(MAX_UNSENT));
        let session =
            Box::new(Session { connection, failure: None, cause: None, has_alert: false });
        Self { session, handshake_timeout: Duration::from_secs(10) }
    }

    /// How long the whole handshake may take. The default is 10 s.
    #[must_use]
    pub fn with_handshake_timeout(self, time: Duration) -> Self {
        Self { handshake_timeout: time, ..self }
    }

    /// What was agreed: the version, the cipher, the ALPN protocol and the peer's certificates.
    pub fn connection(&self) -> &Connection {
        &self.session.connection
    }

    /// On a server, the name that the client has asked for with SNI.
    pub fn server_name(&self) -> Option<&str> {
        match self.connection() {
            Connection::Server(server) => server.server_name(),
            Connection::Client(_) => None,
        }
    }

    /// If rustls has failed, its own error, which says more than the loop's can.
    pub fn error(&self) -> Option<&rustls::Error> {
        self.session.cause.as_ref()
    }
}

impl Session {
    /// Reads the wire once, and works through the records that this completes.
    fn pull(&mut self, wire: &mut Wire<'_>) -> Result<()> {
        self.failure.map_or(Ok(()), Err)?;
        let read = on_wire(wire, |wire| self.connection.read_tls(wire));
        let outcome = read.and_then(|len| match self.connection.process_new_packets() {
            Ok(_) if len == 0 => Err(TRUNCATED),
            Ok(_) => Ok(()),
            Err(cause) => {
                let is_peers = matches!(cause, rustls::Error::AlertReceived(_));
                self.has_alert = !is_peers && self.connection.wants_write();
                Err(describe(self.cause.insert(cause)))
            }
        });
        self.failure = outcome.err().filter(|error| error.kind() != ErrorKind::WouldBlock);
        outcome
    }
}

impl Transport for Tls {
    fn handshake(&mut self, wire: &mut Wire<'_>) -> Result<()> {
        for _ in 0..MAX_READS {
            if !self.session.connection.is_handshaking() {
                return Ok(());
            }
            self.session.pull(wire)?;
        }
        Err(LET_OTHERS_RUN)
    }

    fn handshake_timeout(&self) -> Duration {
        self.handshake_timeout
    }

    fn receive(&mut self, wire: &mut Wire<'_>, buffer: &mut [u8]) -> Result<usize> {
        let (mut len, mut pulled) = (0, Ok(()));
        for reads in 0.. {
            match self.session.connection.reader().read(&mut buffer[len..]) {
                // The buffer is full, or this is the peer's `close_notify`.
                Ok(0) => return Ok(len),
                Ok(more) => len += more,
                Err(_) if pulled.is_err() || reads >= 2 * MAX_READS => break,
                Err(_) => pulled = self.session.pull(wire),
            }
        }
        if len > 0 { Ok(len) } else { pulled.and(Err(LET_OTHERS_RUN)) }
    }

    fn send(&mut self, _: &mut Wire<'_>, slices: &[&[u8]]) -> Result<usize> {
        let mut pieces = [IoSlice::new(&[]); 16];
        let pairs = pieces.iter_mut().zip(slices);
        let count = pairs.map(|(piece, slice)| *piece = IoSlice::new(slice)).count();
        let taken = self.session.connection.writer().write_vectored(&pieces[..count]);
        taken.map_err(|_: io::Error| Error::other("TLS: rustls has refused a write"))
    }

    fn flush(&mut self, wire: &mut Wire<'_>) -> Result<()> {
        while self.session.connection.wants_write() {
            on_wire(wire, |wire| self.session.connection.write_tls(wire))?;
        }
        Ok(())
    }

    fn finish(&mut self) {
        self.session.connection.send_close_notify();
    }

    fn has_alert(&self) -> bool {
        self.session.has_alert
    }
}
