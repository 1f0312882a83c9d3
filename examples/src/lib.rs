//! What the example servers share: their command line, their start and end, and their handlers.

pub mod cache;
mod command_line;
mod echo;
pub mod gateway;
pub mod http;
mod lifetime;
pub mod proxy;

pub use command_line::{Failure, Flag, Options, Size, run};
pub use echo::Echo;
pub use lifetime::{QUIET_PERIOD, SHUTDOWN_TIMEOUT, announce, announce_loop, serve, server};
