//! What the connections of one loop share.

use std::cell::RefCell;
use std::fmt;
use std::pin::Pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bareloop::task::Runtime;
use bareloop::{Native, Platform};
use hyper::rt;
use hyper::server::conn::{http1, http2};

use super::adapters::Timer;
use super::head_watch::HeadWatch;

/// Serves connections with hyper, in HTTP/1.1 or in HTTP/2, whichever a client begins with.
///
/// Make one for each loop. It adds these to hyper's own server:
///
/// - An idle HTTP/1.1 connection gives hyper's buffers back, and keeps only its task.
/// - A graceful shutdown lets requests in flight finish, and tells clients to send no more.
/// - A reply that is cut ends in a reset.
/// - An idle connection gives up its slot when a new client needs that, and a stalled one after a time.
/// - HTTP/2 streams run in their connection's task, so one client cannot use up `max_spawned`.
///
/// A connection counts as idle 1 s after a reply, or after 5 s without a first request. Up to 256
/// on each loop keep their buffers for that second, after a reply that is not their first. An
/// event stream that answers an HTTP/1.1 `GET` holds none once its head is written, while its client
/// keeps up. An upgraded connection keeps its slot until its stream is dropped, and a graceful shutdown
/// waits for that. It queues up to 256 KiB of input, and 128 KiB of output and one more write of up to
/// 2 MiB, in buffers that can be twice as large. The process keeps up to 4 MiB of those for reuse.
///
/// In a shutdown an HTTP/2 client gets `GOAWAY`, an HTTP/1.1 request is answered with `Connection:
/// close`, and idle connections end cleanly once every quiet period. A connection whose reply was
/// under way when the shutdown began ends after that reply.
///
/// # Clients that may have left
/// An HTTP/1 client that has ended its output may still be reading, and behind 8 KiB of unread
/// input the server does not see the end at all. Only a write shows whether such a client has left.
/// So after 1 s of silence the server sends a *probe*: one byte that leaves the reply's meaning as
/// it is. A client that has left answers with a reset, and its handler or body is dropped 1 s
/// later. The pause doubles, for seven probes in 127 s. After those, TCP keep-alive or the next
/// write finds a client that leaves.
///
/// | The server is silent | Probe |
/// |---|---|
/// | Before the reply | The next byte of `HTTP/1.` |
/// | Between the chunks of a reply | `0`, as a leading zero of the next chunk's size. It is sent only once the client has ended its output |
/// | Inside a reply that has a `Content-Length`, or in HTTP/1.0 | None. If the client has ended its output, a server that is out of slots or descriptors may reset it after 5 s of silence |
///
/// curl, Python's `http.client`, Node's `http` and `fetch`, hyper's client and nginx as a proxy
/// accept both probes. Where none can be sent, keep-alive finds a client that has left after about
/// 2 minutes. [A shorter time](bareloop::SocketOptions::keep_alive_after) helps only down to 60 s,
/// for which a Linux client's kernel still answers for a closed socket.
///
/// # Example
///
/// ```no_run
/// use std::convert::Infallible;
///
/// use bareloop::{Server, task::RuntimeConfig};
/// use bareloop_interop::hyper::Http;
/// use hyper::{Response, service::service_fn};
///
/// Server::bind("127.0.0.1:8080")?.run_async(RuntimeConfig::new(), |runtime| {
///     let http = Http::new(&runtime);
///     let hello = service_fn(|_| async { Ok::<_, Infallible>(Response::new("Hi".to_owned())) });
///     async move |stream| http.serve(stream, &hello).await
/// })?;
/// # Ok::<(), bareloop::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Http<P: Platform = Native, const SIZE: usize = 8192> {
    pub(super) runtime: Runtime<P, SIZE>,
    pub(super) http1: http1::Builder,
    pub(super) http2: http2::Builder<Streams>,
    pub(super) streams: Streams,
    pub(super) timeout: Duration,
    /// Each HTTP/1.1 connection that keeps its buffers between requests holds a clone.
    pub(super) warm: Rc<()>,
}

impl<P: Platform, const SIZE: usize> Http<P, SIZE> {
    /// hyper's default settings, on `runtime`.
    pub fn new(runtime: &Runtime<P, SIZE>) -> Self {
        let streams = Streams(Rc::default());
        let mut http2 = http2::Builder::new(streams.clone());
        http2.timer(Timer::new(runtime));
        let http = Self {
            runtime: runtime.clone(),
            http1: http1::Builder::new(),
            http2,
            streams,
            timeout: Duration::from_secs(60),
            warm: Rc::new(()),
        };
        http.http1(|_| ())
    }

    /// How long a client may take to send the whole head of its next request, or may go without
    /// sending more of a body or taking more of a reply. The default is 60 s. A handler's own time is not limited.
    ///
    /// The whole connection is reset when the time is up. HTTP/2's `PING` does not count as
    /// progress, and the silence of a gRPC call or a WebSocket is not limited.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Changes hyper's settings for HTTP/1.1. [`Self::timeout`] stands in for its timer and its
    /// `header_read_timeout`, and `half_close` is always on.
    pub fn http1(mut self, change: impl FnOnce(&mut http1::Builder)) -> Self {
        change(&mut self.http1);
        self.http1
            .timer(HeadWatch(Instant::now()))
            .header_read_timeout(Duration::from_secs(1))
            .half_close(true);
        self
    }

    /// Changes hyper's settings for HTTP/2.
    ///
    /// ```
    /// use bareloop_interop::hyper::Http;
    ///
    /// fn http(runtime: &bareloop::task::Runtime) -> Http {
    ///     Http::new(runtime).http2(|settings| _ = settings.max_concurrent_streams(32))
    /// }
    /// ```
    pub fn http2(mut self, change: impl FnOnce(&mut http2::Builder<Streams>)) -> Self {
        change(&mut self.http2);
        self
    }
}

pub(super) type Stream = Pin<Box<dyn Future<Output = ()>>>;

/// The executor of [`Http`]'s HTTP/2, which gives each stream to the connection that is running.
#[derive(Clone)]
pub struct Streams(pub(super) Rc<RefCell<Vec<Stream>>>);

impl<F: Future<Output = ()> + 'static> rt::Executor<F> for Streams {
    fn execute(&self, future: F) {
        self.0.borrow_mut().push(Box::pin(future));
    }
}

impl fmt::Debug for Streams {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Streams").finish_non_exhaustive()
    }
}
