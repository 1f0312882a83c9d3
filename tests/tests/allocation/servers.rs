//! Async servers, and what hyper holds for an idle connection.

use std::sync::{Arc, OnceLock};

use bareloop::task::{AsyncStream, RuntimeConfig};

use super::*;

/// How many allocations the first worker has made, and how many bytes it holds.
fn heap(server: &RunningServer) -> (u64, isize) {
    let report = Arc::new(OnceLock::new());
    let own = report.clone();
    let fill = move |_: &mut Context<'_>| _ = own.set((ALLOCATIONS.get(), HELD.get()));
    server.handle().workers()[0].post(fill).unwrap();
    // The worker must neither wake this thread nor free the report, since both would show in its counts.
    while Arc::strong_count(&report) > 1 {
        std::thread::yield_now();
    }
    *report.wait()
}

#[test]
fn an_async_server_accepts_echoes_pauses_and_closes_with_no_allocation() {
    async fn echo(mut stream: AsyncStream) -> Result<()> {
        while let Some(bytes) = stream.receive().await? {
            stream.write_all(&bytes).await?;
        }
        Ok(())
    }
    for workers in [1, 2] {
        let server = Server::bind("127.0.0.1:0").unwrap().workers(workers).max_connections(2);
        let server = server.serve_async(RuntimeConfig::new(), |_| echo).unwrap();
        let (address, before) = (server.handle().local_address().ip().unwrap(), heap(&server).0);
        for _ in 0..10 {
            echo_rounds(&[connect(address), connect(address)], 3, 50_000);
        }
        assert_eq!(heap(&server).0, before);
    }
}

#[test]
#[cfg(feature = "ecosystem")]
fn an_http_connection_keeps_hypers_buffers_after_a_reply_and_gives_all_back_when_it_is_idle() {
    const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";
    let server =
        Server::bind("127.0.0.1:0").unwrap().serve_async(RuntimeConfig::new(), |runtime| {
            let http = bareloop_interop::hyper::Http::new(&runtime);
            let http = http.http1(|http1| _ = http1.auto_date_header(false));
            let reply = |_| async { Result::<_>::Ok(hyper::Response::new(String::new())) };
            async move |stream| http.serve(stream, &hyper::service::service_fn(reply)).await
        });
    let server = server.unwrap();
    let ask = |mut stream: &std::net::TcpStream| {
        stream.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        expect(stream, REPLY);
    };
    let (start, address) = (heap(&server).1, server.handle().local_address().ip().unwrap());
    let clients: Vec<_> = (0..50).map(|_| connect(address)).collect();
    // What is left is the thread's one read buffer, hyper's copy of the date, and each stream.
    let is_idle = || heap(&server).1 - start < 262 * 1024 + 50 * 128;
    let patience = std::time::Instant::now() + PATIENCE;
    for _ in 0..2 {
        loop {
            clients.iter().for_each(ask);
            if !is_idle() {
                break;
            }
            assert!(std::time::Instant::now() < patience, "no connection keeps its buffers");
        }
        while !is_idle() {
            assert!(std::time::Instant::now() < patience, "idle connections keep their buffers");
            std::thread::park_timeout(Duration::from_millis(20));
        }
    }
}
