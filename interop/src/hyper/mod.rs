//! [hyper] on a runtime: HTTP/1.1 and HTTP/2, as a server or a client, plain or over TLS.
//!
//! [`Http`] serves a connection with a hyper service, such as an axum router. For a client, or to
//! drive hyper's server yourself, [`Io`], [`Timer`] and [`Executor`] are what its builders ask for.
//! Unlike the loop, hyper allocates.
//!
//! ```
//! use bareloop::task::Runtime;
//! use bareloop_interop::hyper::Io;
//!
//! async fn status(runtime: Runtime) -> Result<u16, Box<dyn std::error::Error>> {
//!     let stream = Io::new(runtime.connect("127.0.0.1:8080").await?);
//!     let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
//!     runtime.spawn(connection)?;
//!     let request = hyper::Request::get("/").header("host", "localhost").body(String::new())?;
//!     Ok(sender.send_request(request).await?.status().as_u16())
//! }
//! ```

mod adapters;
mod backlog;
mod clients;
mod events;
mod frames;
mod head_watch;
mod http1;
mod http2;
mod link;
mod patience;
mod server;
mod settings;
mod tunnel;

pub use adapters::{Executor, Io, Timer};
pub use settings::{Http, Streams};
