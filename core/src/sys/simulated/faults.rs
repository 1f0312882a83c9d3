//! Seeded faults.
//!
//! Each kind counts its own chances, and the fate of a chance depends only on the seed, the kind
//! and that count. So a fault has a name, and a run can be repeated with any subset of its faults.

use core::fmt;
use core::str::FromStr;

use crate::error::{Error, Result};

/// Something that a real kernel or network may do, but seldom does in a test.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum FaultKind {
    /// A wait, an accept, a read or a write fails with `EINTR`.
    Interrupt,
    /// An accept fails with `EMFILE`.
    DescriptorLimit,
    /// A write fails with `ENOBUFS`.
    NoBuffers,
    /// A read gets only some of the bytes, as if the rest arrived just after it.
    ShortRead,
    /// A write takes only some of the bytes that there is room for.
    ShortWrite,
    /// A wait reports a socket that is not ready.
    SpuriousReadiness,
    /// A read or a write finds the connection reset, and the peer is reset too.
    Reset,
    /// A segment, and those behind it, are up to 20 ms late.
    SlowPeer,
    /// A thread is up to 200 µs late for a step, which changes the order among threads.
    ThreadOrder,
    /// The poller has no memory to register a connection.
    RefusedRegistration,
    /// A packet between two hosts is lost. Its [`Link`](super::Link) says how often, as it does for
    /// the next two.
    Loss,
    /// A datagram between two hosts arrives twice.
    Duplication,
    /// A datagram between two hosts is up to 50 ms late.
    Reordering,
    /// An [`Incident`](crate::sim::Incident) with a seeded time is planned. Its amount is that time.
    Incident,
}

/// Each kind, with its name and the one chance in how many that [`Faults::all`] gives it.
pub(super) const KINDS: [(FaultKind, &str, u32); 14] = [
    (FaultKind::Interrupt, "interrupt", 25),
    (FaultKind::DescriptorLimit, "descriptor-limit", 12),
    (FaultKind::NoBuffers, "no-buffers", 40),
    (FaultKind::ShortRead, "short-read", 6),
    (FaultKind::ShortWrite, "short-write", 6),
    (FaultKind::SpuriousReadiness, "spurious-readiness", 12),
    (FaultKind::Reset, "reset", 400),
    (FaultKind::SlowPeer, "slow-peer", 25),
    (FaultKind::ThreadOrder, "thread-order", 50),
    (FaultKind::RefusedRegistration, "refused-registration", 60),
    (FaultKind::Loss, "loss", 0),
    (FaultKind::Duplication, "duplication", 0),
    (FaultKind::Reordering, "reordering", 0),
    (FaultKind::Incident, "incident", 0),
];

/// How often each kind of fault happens.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[must_use]
pub struct Faults(pub(super) [u32; KINDS.len()]);

impl Faults {
    /// Makes rates at which no fault happens.
    pub const fn none() -> Self {
        Self([0; KINDS.len()])
    }

    /// Turns on every fault of a kernel, at rates that give a short run a few of them. Those of the
    /// network come from its links and its incidents.
    pub fn all() -> Self {
        Self(KINDS.map(|(_, _, chances)| chances))
    }

    /// Makes `kind` happen at about one in `chances` of the calls where it could, or never if
    /// `chances` is zero.
    pub const fn one_in(mut self, kind: FaultKind, chances: u32) -> Self {
        self.0[kind as usize] = chances;
        self
    }
}

/// One fault of one run. It prints and parses as `short-read#3=2`: kind, chance and amount.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Fault {
    /// What happened.
    pub kind: FaultKind,
    /// Which of the calls where this kind could happen was the one, counting from zero.
    pub chance: u64,
    /// The bytes of a short transfer, the microseconds of a delay, which socket, or the milliseconds
    /// until an incident. At least 1.
    pub amount: u32,
}

impl Fault {
    /// What tells it from every other fault of its run.
    pub(super) fn name(&self) -> (usize, u64) {
        (self.kind as usize, self.chance)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}#{}={}", KINDS[self.kind as usize].1, self.chance, self.amount)
    }
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (name, numbers) = text.split_once('#')?;
            let (chance, amount) = numbers.split_once('=')?;
            let kind = KINDS.iter().find(|entry| entry.1 == name)?.0;
            Some(Self { kind, chance: chance.parse().ok()?, amount: amount.parse().ok()? })
        };
        parse().ok_or(Error::invalid("a fault looks like short-read#3=2"))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::string::ToString;

    use super::*;

    #[test]
    fn every_kind_has_its_own_row_and_survives_printing() {
        for (row, (kind, ..)) in KINDS.into_iter().enumerate() {
            let fault = Fault { kind, chance: 3, amount: 2 };
            assert_eq!((kind as usize, fault.to_string().parse()), (row, Ok(fault)));
        }
    }
}
