//! Routers that were written for tokio, behind `bareloop_interop::axum`.

mod bodies;
mod clients;
mod handlers;
mod layers;
mod waiting;
mod websockets;
