//! Async servers, and other crates' async code on a runtime.

mod axum_in_the_simulator;
mod clients;
mod departures;
mod http_server;
mod lockouts;
mod servers;
mod traits;

use std::sync::Arc;
use std::time::Duration;

use bareloop::task::{self, AsyncStream, Runtime, RuntimeConfig, TransportStream};
use bareloop::{ErrorKind, Native, Result, SocketOptions};
use bareloop_interop::tls::Tls;
use bareloop_tests::certificates::{client_config, server_config};
use bareloop_tests::client::{PATIENCE, pattern};
use bareloop_tests::rig::async_pair;
use futures_lite::future::zip;

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

fn run(test: impl AsyncFnOnce(&Runtime)) {
    task::block_on(async |runtime| runtime.timeout(PATIENCE, test(&runtime)).await).unwrap();
}

/// The client's end of a new connection, and the server's.
async fn pair(runtime: &Runtime) -> (AsyncStream, AsyncStream) {
    async_pair(&Native, runtime, SocketOptions::new()).await
}

async fn secure_pair(runtime: &Runtime) -> (TransportStream<Tls>, TransportStream<Tls>) {
    let (client, server) = pair(runtime).await;
    let config = Arc::new(client_config(&rustls::version::TLS13));
    let client =
        runtime.handshake(client, Tls::client(config, "localhost".try_into().unwrap()).unwrap());
    let server = runtime.handshake(server, Tls::server(Arc::new(server_config())).unwrap());
    futures_lite::future::try_zip(client, server).await.unwrap()
}

/// All that arrives, and the error that ends it if the end is not clean.
async fn read_to_end(stream: &mut AsyncStream) -> (Vec<u8>, Option<ErrorKind>) {
    let mut received = Vec::new();
    loop {
        match stream.receive().await {
            Ok(Some(bytes)) => received.extend(&*bytes),
            end => return (received, end.err().map(|error| error.kind())),
        }
    }
}
