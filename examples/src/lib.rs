//! What the example servers share: their command line, their start and end, their handlers,
//! and broadcasting.

mod broadcast;
pub mod cache;
mod command_line;
mod echo;
pub mod http;
mod lifetime;
pub mod proxy;

pub use broadcast::{Audience, Broadcast};
pub use command_line::{Failure, Flag, Options, run};
pub use echo::Echo;
pub use lifetime::{
    QUIET_PERIOD, SHUTDOWN_TIMEOUT, announce, announce_loop, serve_until_signal, server, start,
};
