//! Joins [`bareloop`] to crates that its core does not depend on. Each has a feature.
//!
//! | Feature | Where | What it gives |
//! |---|---|---|
//! | `rustls` | `tls` | TLS 1.2 and 1.3, for channels and async streams |
//! | `futures-io` | `Io` | `AsyncRead` and `AsyncWrite` of the futures crates |
//! | `tokio` | `Io` | tokio's `AsyncRead` and `AsyncWrite`, without its runtime |
//! | `embedded-io-async` | `Io` | `Read` and `Write` of embedded-io-async, without std |
//! | `hyper` | `hyper` | HTTP/1.1 and HTTP/2 servers and clients, without tokio's runtime |
//! | `axum` | `axum` | An axum router, unchanged, with whatever it needs of tokio |
#![cfg_attr(not(feature = "std"), no_std)]

#[cfg(feature = "axum")]
pub mod axum;
#[cfg(feature = "hyper")]
pub mod hyper;
#[cfg(any(feature = "embedded-io-async", feature = "futures-io", feature = "tokio"))]
mod io;
#[cfg(any(feature = "hyper", feature = "tokio"))]
mod scratch;
#[cfg(feature = "rustls")]
pub mod tls;

#[cfg(feature = "embedded-io-async")]
pub use io::EmbeddedError;
#[cfg(any(feature = "embedded-io-async", feature = "futures-io", feature = "tokio"))]
pub use io::Io;
#[cfg(any(feature = "futures-io", feature = "hyper", feature = "tokio"))]
mod writes;
