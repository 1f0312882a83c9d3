//! Starts a router on loopback, and connects clients to it.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use bareloop::{Handle, Server};
use bareloop_interop::axum::App;
use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_rustls::{TlsConnector, client::TlsStream};

/// How long a test waits for something that must happen.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// How long a test watches for something that must not happen.
pub const QUIET: Duration = Duration::from_millis(300);

/// Awaits `future`, and fails the test if that takes longer than [`PATIENCE`].
pub async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("waited too long")
}

/// Returns the value at which `counter` comes to rest, once it has left zero.
pub async fn settled(counter: &AtomicUsize) -> usize {
    soon(async {
        loop {
            let before = counter.load(Ordering::Relaxed);
            sleep(QUIET).await;
            if before > 0 && before == counter.load(Ordering::Relaxed) {
                return before;
            }
        }
    })
    .await
}

/// A server with one worker, on a free loopback port.
pub fn server() -> Server {
    Server::bind("127.0.0.1:0").unwrap().workers(1)
}

/// A server with one worker that runs in the background, until this is dropped.
pub struct Running {
    pub address: SocketAddr,
    worker: Handle,
    result: oneshot::Receiver<bareloop::Result<()>>,
}

impl Running {
    /// Serves `router` on default settings.
    pub fn router(router: Router) -> Self {
        Self::start(server(), |server| bareloop_interop::axum::serve(server, router))
    }

    pub fn app(server: Server, app: App) -> Self {
        Self::start(server, |server| app.serve(server))
    }

    /// The thread that calls `serve` is in no tokio runtime.
    fn start(
        server: Server,
        serve: impl FnOnce(Server) -> bareloop::Result<()> + Send + 'static,
    ) -> Self {
        let address = server.local_address().unwrap().to_string().parse().unwrap();
        let ((started, worker), (ended, result)) = (mpsc::channel(), oneshot::channel());
        let server = server.on_start(move |_, context| {
            started.send(context.handle()).unwrap();
            Ok(())
        });
        thread::spawn(move || ended.send(serve(server)));
        Self { address, worker: worker.recv_timeout(PATIENCE).unwrap(), result }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub async fn get(&self, path: &str) -> reqwest::Response {
        soon(client().get(self.url(path)).send()).await.unwrap()
    }

    pub async fn text(&self, path: &str) -> String {
        soon(self.get(path).await.error_for_status().unwrap().text()).await.unwrap()
    }

    pub async fn connect(&self) -> TcpStream {
        TcpStream::connect(self.address).await.unwrap()
    }

    /// Begins a graceful shutdown, and returns once the listener has closed.
    pub async fn shutdown(&self, timeout: Duration) {
        self.worker.shutdown(Duration::from_millis(10), timeout);
        soon(async {
            while TcpStream::connect(self.address).await.is_ok() {
                sleep(Duration::from_millis(10)).await;
            }
        })
        .await;
    }

    /// Waits until `serve` has returned without an error.
    pub async fn ended(&mut self) {
        soon(&mut self.result).await.unwrap().unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.worker.stop();
    }
}

/// An HTTP/1.1 client that ignores the environment's proxies.
pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// The same for HTTP/2.
pub fn http2_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap()
}

/// One HTTP/2 connection, which is never made again.
pub struct Http2(pub SendRequest<Bytes>);

impl Http2 {
    pub async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        let (requests, connection) = soon(h2::client::handshake(stream)).await.unwrap();
        tokio::spawn(connection);
        Self(requests)
    }

    pub async fn ask(&self, path: &str) -> ResponseFuture {
        let request = Request::get(format!("http://localhost{path}")).body(()).unwrap();
        soon(self.0.clone().ready()).await.unwrap().send_request(request, true).unwrap().0
    }
}

/// Reads a short reply to its end.
pub async fn reply(response: ResponseFuture) -> Result<String, h2::Error> {
    let (mut body, mut text) = (soon(response).await?.into_body(), String::new());
    while let Some(data) = soon(body.data()).await {
        text += str::from_utf8(&data?).unwrap();
    }
    Ok(text)
}

/// A self-signed certificate for `localhost`, and the two sides that agree on it.
pub struct Identity {
    pub server: Arc<ServerConfig>,
    client: ClientConfig,
}

impl Identity {
    pub fn generate() -> Self {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone()).unwrap();
        #[expect(deprecated, reason = "ring has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let server = ServerConfig::builder_with_provider(provider.clone());
        let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let client = ClientConfig::builder_with_provider(provider);
        let client = client.with_safe_default_protocol_versions().unwrap();
        Self {
            server: server.with_single_cert(vec![made.cert.into()], key).unwrap().into(),
            client: client.with_root_certificates(roots).with_no_client_auth(),
        }
    }

    /// Connects, and checks that ALPN has chosen `protocol`.
    pub async fn connect(&self, running: &Running, protocol: &[u8]) -> TlsStream<TcpStream> {
        let mut config = self.client.clone();
        config.alpn_protocols = vec![protocol.into()];
        let (connector, name) = (TlsConnector::from(Arc::new(config)), "localhost".try_into());
        let stream = soon(connector.connect(name.unwrap(), running.connect().await)).await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(protocol));
        stream
    }
}
