//! The router of `http-axum`, under `axum::serve` on tokio's current-thread runtime.

#[path = "../../../../../examples/src/bin/http-axum/router.rs"]
mod router;

use axum::serve::ListenerExt;
use bareloop_contestants::{ADDRESS, announce, tokio_runtime};
use tokio::net::TcpListener;

fn main() -> std::io::Result<()> {
    tokio_runtime().block_on(async {
        let listener = TcpListener::bind(ADDRESS).await?;
        announce(listener.local_addr()?);
        // Given a bare router, `serve` would build its routes anew for each connection.
        let app = router::router().into_make_service();
        axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), app).await
    })
}
