//! Deterministic tests: your handlers and the real scheduler, over a simulated kernel.
//!
//! A [`Simulation`] runs loops as simulated threads on one real thread, against scripted clients,
//! on a virtual clock. One seed gives one run. [`sweep`] tries many seeds with faults, and shrinks
//! the first failure to the few faults that cause it.
//!
//! ```
//! use bareloop::sim::{Faults, Script, SimConfig, sweep};
//! use bareloop::{Channel, ChannelConfig, Handler, Result};
//!
//! struct Shout;
//!
//! impl Handler for Shout {
//!     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
//!         channel.write(&bytes.to_ascii_uppercase())
//!     }
//! }
//!
//! sweep(SimConfig::new().faults(Faults::all()), 0..100, |sim| {
//!     let address = sim.serve(ChannelConfig::new(), || Shout)?;
//!     sim.client(Script::connect(address).send("hello").expect("HELLO").close());
//!     sim.run()
//! })
//! .unwrap();
//! ```

mod body;
mod chrome;
mod client;
mod driver;
mod explain;
mod failure;
mod files;
mod goal;
mod incident;
mod network;
mod recording;
mod script;
mod simulation;
mod snapshot;
mod sweep;
mod trace;
mod verdict;
mod workers;

pub use client::{Client, ClientId};
pub use failure::{Failure, FailureKind};
pub use goal::Goal;
pub use incident::{Change, Incident};
pub use script::Script;
pub use simulation::Simulation;
pub use snapshot::{Role, Snapshot, ThreadState};
pub use sweep::{SweepFailure, sweep};
pub use trace::{Happening, Record, Trace, Tracer};

pub use crate::channel::ChannelState;
pub use crate::port::inspect::Queued;
pub use crate::sys::simulated::{
    Backend, Congestion, Delivery, DescriptorState, Fault, FaultKind, Faults, Host, Link, Packet,
    Pause, Random, RegularFile, SimConfig, Simulated, ThreadStatus, WatchState,
};
