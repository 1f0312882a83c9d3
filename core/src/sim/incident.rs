//! What a test plans for its hosts and links, and when.

use core::fmt;
use core::ops::Range;
use core::time::Duration;

use crate::sys::simulated::Host;

/// What an [`Incident`] does. The trace shows it when it happens.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// No packet gets from the first host to the second.
    Cut(Host, Host),
    /// One such cut ends.
    Mend(Host, Host),
    /// Every such cut ends.
    Heal(Host, Host),
    /// The host's process ends, and its kernel closes the sockets.
    Kill(Host),
    /// The host stops, and sends nothing.
    PowerOff(Host),
    /// The host starts again.
    Start(Host),
    /// The host's process does not run for this long.
    Freeze(Host, Duration),
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Cut(from, to) => write!(out, "{} is cut off from {}", from.ipv4(), to.ipv4()),
            Self::Mend(from, to) | Self::Heal(from, to) => {
                write!(out, "the cut from {} to {} ends", from.ipv4(), to.ipv4())
            }
            Self::Kill(host) => write!(out, "{} is killed", host.ipv4()),
            Self::PowerOff(host) => write!(out, "{} loses power", host.ipv4()),
            Self::Start(host) => write!(out, "{} starts", host.ipv4()),
            Self::Freeze(host, length) => {
                write!(out, "{} is frozen for {} ns", host.ipv4(), length.as_nanos())
            }
        }
    }
}

/// An outage, a partition, a crash or the end of one. Give it to
/// [`Simulation::plan`](super::Simulation::plan). It happens at once, unless you give it a time.
///
/// ```
/// use std::time::Duration;
///
/// use bareloop::sim::{Incident, SimConfig, Simulation};
///
/// let mut sim = Simulation::new(SimConfig::new());
/// let device = sim.host("device", |_| Ok(()))?;
/// let second = Duration::from_secs(1);
/// sim.plan(Incident::power_off(device).within(second..5 * second).lasting(second));
/// sim.run()?;
/// assert!(sim.elapsed() >= 2 * second);
/// # Ok::<(), bareloop::sim::Failure>(())
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
#[must_use = "nothing happens until it is planned"]
pub struct Incident {
    change: Change,
    is_both_ways: bool,
    pub(super) when: Range<Duration>,
    pub(super) length: Option<Duration>,
}

impl Incident {
    fn new(change: Change, is_both_ways: bool) -> Self {
        Self { change, is_both_ways, when: Duration::ZERO..Duration::ZERO, length: None }
    }

    /// Every packet between two hosts is lost, in both directions.
    pub fn outage(one: Host, other: Host) -> Self {
        Self::new(Change::Cut(one, other), true)
    }

    /// Every packet from `from` to `to` is lost. The other direction still works.
    pub fn partition(from: Host, to: Host) -> Self {
        Self::new(Change::Cut(from, to), false)
    }

    /// Every outage and partition between two hosts ends.
    pub fn heal(one: Host, other: Host) -> Self {
        Self::new(Change::Heal(one, other), true)
    }

    /// A host's process ends, as at `SIGKILL`. Its kernel closes the sockets, and keeps the files.
    pub fn kill(host: Host) -> Self {
        Self::new(Change::Kill(host), false)
    }

    /// A host stops with no word to its peers. Its files lose what was not synced.
    pub fn power_off(host: Host) -> Self {
        Self::new(Change::PowerOff(host), false)
    }

    /// A host that is down starts again, with the closure that it was made with. One that is running
    /// is left alone.
    pub fn start(host: Host) -> Self {
        Self::new(Change::Start(host), false)
    }

    /// A host's process does not run for `length`, as between `SIGSTOP` and `SIGCONT`. Its kernel and
    /// its scripted clients go on, and a step that has begun is finished first.
    pub fn freeze(host: Host, length: Duration) -> Self {
        Self::new(Change::Freeze(host, length), false)
    }

    /// Makes it happen this long after it is planned.
    pub fn after(self, delay: Duration) -> Self {
        Self { when: delay..delay, ..self }
    }

    /// Makes it happen at a seeded time in this range, to the millisecond. It is then a
    /// [fault](super::FaultKind::Incident), which a sweep takes out if a failure does not need it.
    /// A `heal`, a `start` or a `freeze` is never taken out.
    pub fn within(self, when: Range<Duration>) -> Self {
        Self { when, ..self }
    }

    /// Ends an outage or a partition after this long, or starts the host again, whatever else has
    /// happened to it since.
    ///
    /// # Panics
    /// For a `heal`, a `start` or a `freeze`.
    pub fn lasting(self, length: Duration) -> Self {
        assert!(self.is_harm(), "a heal or a start has no length, and a freeze has its own");
        Self { length: Some(length), ..self }
    }

    pub(super) fn is_harm(&self) -> bool {
        self.change.reverse().is_some()
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = Change> {
        let back = match self.change {
            Change::Cut(from, to) if self.is_both_ways => Some(Change::Cut(to, from)),
            Change::Heal(from, to) => Some(Change::Heal(to, from)),
            _ => None,
        };
        [self.change].into_iter().chain(back)
    }
}

impl Change {
    pub(super) fn reverse(self) -> Option<Self> {
        match self {
            Self::Cut(from, to) => Some(Self::Mend(from, to)),
            Self::Kill(host) | Self::PowerOff(host) => Some(Self::Start(host)),
            Self::Mend(..) | Self::Heal(..) | Self::Start(_) | Self::Freeze(..) => None,
        }
    }
}
