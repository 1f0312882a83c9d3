//! An [axum] router on a [`Server`], unchanged.
//!
//! Connections, HTTP and handlers run on the server's workers. Those enter a tokio runtime, whose own threads
//! serve whatever a handler asks of tokio: `spawn`, timers, files, and the sockets of clients such as reqwest.
//!
//! ```no_run
//! use axum::{Router, routing::get};
//! use bareloop::Server;
//!
//! let router = Router::new().route("/", get(async || "Hello, World!\n"));
//! bareloop_interop::axum::serve(Server::bind("127.0.0.1:8080")?, router)?;
//! # Ok::<(), bareloop::Error>(())
//! ```

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::response::Response;
use axum::routing::future::RouteFuture;
use bareloop::task::{AsyncStream, Runtime, RuntimeConfig};
use bareloop::{Error, Native, Observer, Result, Server};
use hyper::body::Incoming;
use tokio::runtime::{EnterGuard, Handle, RuntimeFlavor};
use tower_service::Service;

use crate::hyper::Http;

/// Serves `router` until `server` has been shut down. [`App`] has the settings, and says how this fails.
pub fn serve<O: Observer + 'static>(server: Server<Native, O>, router: Router) -> Result<()> {
    App::new(router).serve(server)
}

/// A router with its settings.
///
/// ```no_run
/// use std::time::Duration;
///
/// use bareloop_interop::axum::App;
///
/// let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
/// let app = App::new(axum::Router::new()).tokio(tokio.handle().clone()).timeout(Duration::from_secs(20));
/// app.serve(bareloop::Server::bind("127.0.0.1:8080")?.workers(2))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct App {
    router: Router,
    tokio: Option<Handle>,
    timeout: Option<Duration>,
    #[cfg(feature = "rustls")]
    tls: Option<std::sync::Arc<rustls::ServerConfig>>,
}

impl App {
    /// Has `router` served in HTTP/1.1 and HTTP/2. Its handlers can extract `ConnectInfo<SocketAddr>`.
    pub fn new(router: Router) -> Self {
        Self {
            router,
            tokio: None,
            timeout: None,
            #[cfg(feature = "rustls")]
            tls: None,
        }
    }

    /// Gives handlers this tokio runtime. By default they get the caller's, if that has threads of its
    /// own, and otherwise a new one with a thread for each core.
    pub fn tokio(self, runtime: Handle) -> Self {
        Self { tokio: Some(runtime), ..self }
    }

    /// Sets how long a client may keep the server waiting, as [`Http::timeout`] does.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Serves over TLS. Unless `config` lists protocols for ALPN, both versions of HTTP are offered.
    #[cfg(feature = "rustls")]
    pub fn tls(self, config: impl Into<std::sync::Arc<rustls::ServerConfig>>) -> Self {
        let mut config = config.into();
        if config.alpn_protocols.is_empty() {
            std::sync::Arc::make_mut(&mut config).alpn_protocols =
                vec![b"h2".into(), b"http/1.1".into()];
        }
        Self { tls: Some(config), ..self }
    }

    /// Blocks until `server` has been shut down. Its workers have threads of their own, so this can be
    /// called from `#[tokio::main]`.
    ///
    /// Fails as [`Server::run_async`] does, and if a tokio runtime cannot be started.
    pub fn serve<O: Observer + 'static>(self, server: Server<Native, O>) -> Result<()> {
        let callers = || {
            Handle::try_current()
                .ok()
                .filter(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread)
        };
        if let Some(tokio) = self.tokio.clone().or_else(callers) {
            return self.run(server, tokio);
        }
        let tokio = tokio::runtime::Runtime::new()
            .map_err(|_| Error::other("cannot start a tokio runtime"))?;
        let outcome = self.run(server, tokio.handle().clone());
        // This waits for blocking jobs, which tokio does not allow on a thread of another runtime.
        std::thread::scope(|scope| _ = scope.spawn(move || drop(tokio)));
        outcome
    }

    fn run<O: Observer + 'static>(self, server: Server<Native, O>, tokio: Handle) -> Result<()> {
        let factory = move |runtime: Runtime| {
            let http = Http::new(&runtime).http2(|settings| _ = settings.enable_connect_protocol());
            let worker = Worker {
                tokio: Rc::new(Entered::new(tokio.clone(), |handle| handle.enter())),
                http: self.timeout.into_iter().fold(http, Http::timeout),
                // This builds each route now, and not for each request.
                router: self.router.clone().with_state(()).into(),
                #[cfg(feature = "rustls")]
                tls: self.tls.clone().map(|config| (config, runtime)),
            };
            async move |stream| worker.serve(stream).await
        };
        server.serve_async(RuntimeConfig::new(), factory)?.wait()
    }
}

self_cell::self_cell!(
    /// Keeps a thread inside a tokio runtime.
    struct Entered {
        owner: Handle,
        #[covariant]
        dependent: EnterGuard,
    }
);

/// What the connections of one loop share.
struct Worker {
    http: Http,
    router: RefCell<Router>,
    #[cfg(feature = "rustls")]
    tls: Option<(std::sync::Arc<rustls::ServerConfig>, Runtime)>,
    /// It comes last, since dropping a router's state may need tokio too.
    tokio: Rc<Entered>,
}

impl Worker {
    /// An `async fn` would keep its arguments twice, in each idle connection.
    fn serve(&self, stream: AsyncStream) -> impl Future<Output = Result<()>> {
        let service = Routed(self, stream.peer_address().ok().and_then(|address| address.ip()));
        async move {
            #[cfg(feature = "rustls")]
            if let Some((config, runtime)) = &self.tls {
                // A handshake's state is large, and an idle connection should not keep the room for it.
                let stream =
                    Box::pin(runtime.handshake(stream, crate::tls::Tls::server(config.clone())?))
                        .await?;
                return self.http.serve(stream, &service).await;
            }
            self.http.serve(stream, &service).await
        }
    }
}

/// A router, and the address of the client that it is serving.
struct Routed<'a>(&'a Worker, Option<SocketAddr>);

impl hyper::service::Service<Request<Incoming>> for Routed<'_> {
    type Response = Response;
    type Error = Infallible;
    type Future = Cooperative;

    fn call(&self, mut request: Request<Incoming>) -> Self::Future {
        if let Some(address) = self.1 {
            request.extensions_mut().insert(ConnectInfo(address));
        }
        Cooperative(self.0.router.borrow_mut().call(request), self.0.tokio.clone())
    }
}

/// A handler that has tokio's budget for each poll, so that it yields even if tokio is always ready.
struct Cooperative(RouteFuture<Infallible>, Rc<Entered>);

impl Future for Cooperative {
    type Output = std::result::Result<Response, Infallible>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self(route, tokio) = self.get_mut();
        // That gives the budget, and never blocks, since this future is ready at once.
        tokio.borrow_owner().block_on(poll_fn(|_| Poll::Ready(Pin::new(&mut *route).poll(context))))
    }
}
