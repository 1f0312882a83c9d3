mod dials;
mod kinds;
mod processes;
mod rig;
mod sockets;
mod watches;

use std::time::Duration;

use bareloop::task::{Runtime, RuntimeConfig};
use bareloop::*;
use bareloop_tests::client::PATIENCE;
use bareloop_tests::rig::*;

use self::rig::*;
use super::kernel::*;
use super::process::*;
use super::specimens::*;
use crate::kind;
use crate::processes::signal_turn;

const PLAIN: SocketOptions = SocketOptions::new();

/// Runs `main` as a task on a new loop.
fn run_async<T>(platform: &P, main: impl AsyncFnOnce(Runtime<P>) -> Result<T>) -> Result<T> {
    let event_loop = EventLoop::builder().platform(platform.to_owned()).build()?;
    let (mut event_loop, runtime) = event_loop.with_runtime(RuntimeConfig::new())?;
    event_loop.block_on(runtime.timeout(PATIENCE, main(runtime.clone())))?.expect("a hang")
}
