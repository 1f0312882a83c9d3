//! An event loop for servers that must know their memory in advance.
//!
//! It never allocates after start-up, and needs no heap, no std and, on Linux, no libc.
//!
//! # Start here
//! Most servers need only these ten names.
//!
//! | Name | What it is |
//! |---|---|
//! | [`Server`] | Listens on an address, and runs one loop or several |
//! | [`Handler`] | Your code for one connection |
//! | [`Channel`] | That connection, which a handler writes to and closes |
//! | [`Pipeline`](pipeline::Pipeline) | A handler made of stages, such as a decoder of lines |
//! | [`ChannelConfig`] | The limits on connections and their buffers |
//! | [`EventLoop`] | One thread's connections, tasks and timers |
//! | [`Context`] | The loop as a callback sees it, for timers and new connections |
//! | [`Handle`] | The loop as another thread sees it |
//! | [`Error`] | What went wrong, and what to change |
//! | [`Runtime`](task::Runtime) | The way to write `async` code on the same loop |
//!
//! # For other jobs
//! | To do this | Start at |
//! |---|---|
//! | Serve connections without std | [`Builder::serve`] |
//! | Speak a framed protocol | [`pipeline`] |
//! | Put TLS or the like under a stream | [`transport`] |
//! | Start an operation, and be called with its result | [`port`] |
//! | Read files, or block without stopping a loop | [`file`](mod@file) |
//! | Handle signals, children or any other descriptor | [`Signals`], [`Child`] and [`Context::watch`] |
//! | Wait for descriptors yourself | [`Selector`] |
//! | Run without a heap | [`StaticMemory`] and [`Memory::on_stack`] |
//!
//! # Features
//! All but `sim` are on by default. Without any, the crate is the selector, the loop and channels
//! over stream sockets. Only `std`, `alloc` and `sim` need a heap.
//!
//! | Feature | What it adds | It implies |
//! |---|---|---|
//! | `std` | [`Server`], [`Splicer`], names, catching panics, and conversions to std's types | `alloc`, `boss`, `process`, `services` |
//! | `alloc` | A loop can take its memory from the heap, at start-up | `dial` |
//! | `pipeline`, `port`, `record`, `transport` | The module of that name | |
//! | `task` | That module | `datagram`, `dial`, `process`, `transport` |
//! | `file` | That module, `write_file`, and with `std` a connect to a name | `completion` |
//! | `completion` | [`Channel::when`], [`Channel::write_buffer`], [`ChannelHandle`], and each call that gives a [`ChannelFuture`] | |
//! | `group` | [`ChannelGroup`] | `completion` |
//! | `datagram` | [`Datagram`], and the methods of a datagram channel | |
//! | `dial` | A connect to [several addresses](ToAddress). Without it, that fails with `Unsupported` | |
//! | `services` | [`Services`] | `datagram` |
//! | `boss` | [`Builder::boss`] | |
//! | `process` | [`Child`] and [`Pipe`], and with `std` [`Signals`] | |
//! | `sim` | That module, for deterministic tests | All but `std` |
#![no_std]
#![cfg_attr(
    not(all(feature = "task", feature = "port", feature = "file", feature = "sim")),
    allow(
        dead_code,
        unused_imports,
        unused_macros,
        reason = "the lower layers have a few calls for each feature"
    )
)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(any(feature = "alloc", test))]
extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

// Each module imports only from those below it.
#[cfg(feature = "sim")]
pub mod sim;

mod server;

#[cfg(feature = "task")]
pub mod task;

#[cfg(feature = "pipeline")]
pub mod pipeline;
#[cfg(feature = "transport")]
pub mod transport;

mod channel;
#[cfg(feature = "port")]
pub mod port;

#[cfg(feature = "dial")]
mod dial;

#[cfg(feature = "file")]
pub mod file;

mod event_loop;

mod io;

#[cfg(feature = "record")]
pub mod record;

mod observe;

mod net;
#[cfg(feature = "process")]
mod process;
mod selector;

mod sys;

mod sync;

mod memory;
mod queue;

mod address;
mod error;
#[cfg_attr(not(feature = "std"), path = "guard/without_std.rs")]
mod guard;
mod opaque;
mod time;

pub use address::{Address, IpEndpoint, ToAddress, UnixPath};
#[cfg(feature = "group")]
pub use channel::ChannelGroup;
pub use channel::{
    Adoptable, Channel, ChannelConfig, ChannelId, Channels, Factory, Handler, LagPolicy,
};
#[cfg(feature = "services")]
pub use channel::{Factories, ServiceList, Services};
pub use error::{Error, ErrorKind, Result};
pub use event_loop::{
    Builder, Context, EventLoop, Handle, LoopConfig, LoopStatus, Resume, Service, TaskResult,
    TimerId, Wait,
};
pub use memory::{MAX_CAPTURE, Memory, StaticMemory};
pub use net::{Listener, SocketOptions, Stream};
pub use observe::{Activity, Budget, Counters, Observation, Observer, Shortage};
pub use selector::{Events, Registry, Selector, Waker, WakerKind};
#[cfg(feature = "std")]
pub use server::RunningServer;
#[cfg(feature = "boss")]
pub use server::{Boss, Distribution};
pub use sync::Rejected;
#[cfg(any(feature = "port", feature = "file"))]
pub use sync::{Parker, Pending};
pub use sys::{Credentials, Event, Interest, Native, Platform, Source, Trigger};
pub use time::Instant;
#[cfg(feature = "completion")]
pub use {
    channel::{ChannelHandle, Milestone, listeners},
    event_loop::ChannelFuture,
};
#[cfg(any(feature = "std", feature = "sim"))]
pub use {
    channel::{Limits, Splicer},
    server::{AsyncPart, Server, ServerHandle},
};
#[cfg(feature = "datagram")]
pub use {net::Datagram, sys::DatagramOption};
#[cfg(feature = "process")]
pub use {
    net::Pipe,
    process::{Child, Signals},
    sys::{Exit, Signal},
};
