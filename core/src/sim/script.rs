//! What a simulated client is to do.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;

use crate::address::Address;

#[derive(Clone, Debug)]
pub(super) enum Step {
    Connect(Box<Address>),
    /// These two are ranges of the script's bytes.
    Send(Range<usize>),
    Expect(Range<usize>),
    Receive(usize),
    ExpectEnd,
    AwaitEnd,
    Sleep(Duration),
    Read(Reading),
    ShutdownOutput,
    Close,
    Reset,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Reading {
    Freely,
    Slowly { bytes: usize, every: Duration },
    Paused,
}

impl Step {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Connect(_) => "connect",
            Self::Send(_) => "send",
            Self::Expect(_) => "expect",
            Self::Receive(_) => "receive",
            Self::ExpectEnd => "expect_end",
            Self::AwaitEnd => "await_end",
            Self::Sleep(_) => "sleep",
            Self::Read(Reading::Freely) => "resume_reading",
            Self::Read(Reading::Slowly { .. }) => "read_slowly",
            Self::Read(Reading::Paused) => "pause_reading",
            Self::ShutdownOutput => "shutdown_output",
            Self::Close => "close",
            Self::Reset => "reset",
        }
    }
}

/// The steps that one simulated client takes. Each step begins when the one before has finished.
///
/// The client keeps reading throughout, unless a step tells it not to. If a step cannot be done,
/// the run fails. The exception is a connection that an injected fault has cut: its client just
/// stops.
///
/// ```
/// use std::time::Duration;
///
/// use bareloop::sim::{Script, SimConfig, Simulation};
/// # use bareloop::*;
/// # struct Echo;
/// # impl Handler for Echo {
/// #     fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
/// #         channel.write(bytes)
/// #     }
/// # }
///
/// let mut sim = Simulation::new(SimConfig::new());
/// let address = sim.serve(ChannelConfig::new(), || Echo)?;
/// // This client ignores its reply for ten seconds, and still gets all of it.
/// let script = Script::connect(address).pause_reading().send("hello");
/// sim.client(script.sleep(Duration::from_secs(10)).resume_reading().expect("hello").close());
/// sim.run()?;
/// # Ok::<(), bareloop::sim::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Script {
    pub(super) steps: VecDeque<Step>,
    pub(super) bytes: Vec<u8>,
    pub(super) may_be_cut_off: bool,
}

impl Script {
    pub(super) fn empty() -> Self {
        Self { steps: VecDeque::new(), bytes: Vec::new(), may_be_cut_off: false }
    }

    /// Makes a script that starts by connecting to `address`.
    pub fn connect(address: Address) -> Self {
        Self::empty().then(Step::Connect(address.into()))
    }

    /// Makes a script that waits for `delay`, and then connects to `address`.
    pub fn connect_after(delay: Duration, address: Address) -> Self {
        Self::empty().sleep(delay).then(Step::Connect(address.into()))
    }

    #[inline]
    fn then(mut self, step: Step) -> Self {
        self.steps.push_back(step);
        self
    }

    #[inline]
    fn with_bytes(mut self, step: fn(Range<usize>) -> Step, bytes: &[u8]) -> Self {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.then(step(start..start + bytes.len()))
    }

    /// Lets the server refuse, end or reset the connection at any step. The client then
    /// [stops](super::Client::was_cut_off), and the run goes on. Wrong bytes still fail it.
    pub fn may_be_cut_off(self) -> Self {
        Self { may_be_cut_off: true, ..self }
    }

    /// Writes all of `bytes`, waiting for room if need be.
    pub fn send(self, bytes: impl AsRef<[u8]>) -> Self {
        self.with_bytes(Step::Send, bytes.as_ref())
    }

    /// Waits for the next bytes to be exactly these.
    pub fn expect(self, bytes: impl AsRef<[u8]>) -> Self {
        self.with_bytes(Step::Expect, bytes.as_ref())
    }

    /// Waits for the next `len` bytes, whatever they are.
    pub fn receive(self, len: usize) -> Self {
        self.then(Step::Receive(len))
    }

    /// Waits for the server to end its output, with no further byte and no reset.
    pub fn expect_end(self) -> Self {
        self.then(Step::ExpectEnd)
    }

    /// Takes whatever comes, until the server ends its output or resets the connection.
    pub fn await_end(self) -> Self {
        self.then(Step::AwaitEnd)
    }

    /// Waits for `time`.
    pub fn sleep(self, time: Duration) -> Self {
        self.then(Step::Sleep(time))
    }

    /// Stops reading, so that the server's output backs up.
    pub fn pause_reading(self) -> Self {
        self.then(Step::Read(Reading::Paused))
    }

    /// From here on, reads at most `bytes` at a time, with a rest of `every` after each read.
    pub fn read_slowly(self, bytes: usize, every: Duration) -> Self {
        self.then(Step::Read(Reading::Slowly { bytes: bytes.max(1), every }))
    }

    /// Goes back to reading at full speed.
    pub fn resume_reading(self) -> Self {
        self.then(Step::Read(Reading::Freely))
    }

    /// Ends its output, and goes on reading.
    pub fn shutdown_output(self) -> Self {
        self.then(Step::ShutdownOutput)
    }

    /// Closes the connection. A script without this or [`Self::reset`] leaves its connection open.
    pub fn close(self) -> Self {
        self.then(Step::Close)
    }

    /// Closes the connection with a reset.
    pub fn reset(self) -> Self {
        self.then(Step::Reset)
    }
}
