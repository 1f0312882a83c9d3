//! The places where the cursor stops: the things in a run that are worth a sentence.

use bareloop::sim::{FaultKind, Happening, Packet, Record};
use bareloop::{Activity, Observation};

use super::Run;
use super::calls::Call;
use super::sorting::sorted;
use crate::scenario::{Intervention, Server};
use crate::units::nanos;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Start,
    Record(Record),
    /// A thread blocked on its poller.
    Sleep(u32),
    /// Bytes or connections reached a descriptor.
    Arrival {
        descriptor: i32,
        amount: u64,
    },
    /// A packet on a client's link was lost, or was a repeat.
    Setback {
        client: u32,
        packet: Packet,
    },
    /// A subscriber got its message of this number, from 1.
    Message {
        client: u32,
        number: usize,
    },
    Intervention {
        what: Intervention,
        took_effect: bool,
    },
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Moment {
    /// Where the cursor stops. Moments of one time are set a nanosecond apart.
    pub(super) stop: u64,
    pub(super) at: u64,
    pub(super) cause: Cause,
    pub(super) begins_turn: bool,
}

/// The others are told by the syscall or the work that goes with them.
fn is_told(run: &Run, record: &Record) -> bool {
    match record.happening {
        Happening::Syscall { .. } => {
            Call::of(record, &run.machine).is_some_and(|call| call.thread.is_some() && !call.slept)
        }
        Happening::Loop(Observation::Started { activity, .. }) => matches!(
            activity,
            Activity::Writability | Activity::Listener | Activity::Shutdown | Activity::Error
        ),
        Happening::Loop(seen) => {
            matches!(
                seen,
                Observation::BudgetSpent(_)
                    | Observation::Failed(..)
                    | Observation::Waited(_)
                    | Observation::Cut { .. }
            )
        }
        Happening::Client { step, .. } => matches!(step, "send" | "receive" | "cut_off" | "close"),
        Happening::Work { name: "post", .. } => {
            !record.thread.is_some_and(|thread| run.has_just_woken(thread, nanos(record.at)))
        }
        Happening::Work { name, .. } => !matches!(name, "completion" | "job"),
        // A link's setbacks and the user's interventions tell of these.
        Happening::Fault(fault) => fault.kind != FaultKind::Loss,
        Happening::Change(_) => false,
        _ => true,
    }
}

/// A fault in a call is recorded as the call ends, and told as it begins.
fn time_of(run: &Run, record: &Record) -> u64 {
    let at = nanos(record.at);
    let earlier = run.calls[..run.calls.partition_point(|call| call.at < at)].iter().rev();
    let is_fault =
        matches!(record.happening, Happening::Fault(fault) if fault.kind != FaultKind::ThreadOrder);
    let last = earlier.take_while(|_| is_fault).find(|call| call.thread == record.thread);
    last.filter(|call| call.end == at && !call.slept).map_or(at, |call| call.at)
}

/// A turn begins where a wait ends. The spinner has no wait, and begins each round at its listener.
fn begins_turn(run: &Run, record: &Record) -> bool {
    let spins = run.settings.server == Server::Spin;
    run.wakeup(record).is_some()
        || Call::of(record, &run.machine)
            .is_some_and(|call| call.is_wait() || spins && call.name == "accept")
}

pub(super) fn collect(
    run: &Run,
    interventions: &[Intervention],
    took_effect: &[bool],
) -> Vec<Moment> {
    let mut moments = Vec::new();
    let mut add =
        |at, cause, begins_turn| moments.push(Moment { stop: at, at, cause, begins_turn });
    // At one time, they are told in the order in which they are added here.
    add(0, Cause::Start, false);
    for (&what, &took_effect) in interventions.iter().zip(took_effect) {
        add(what.at_ns, Cause::Intervention { what, took_effect }, false);
    }
    for (at, before, after) in run.history.descriptors.iter().flat_map(|track| track.changes()) {
        if let (Some(before), Some(after)) = (before, after)
            && matches!(after.kernel.kind, "stream" | "listener")
            && let amount @ 1.. = after.kernel.unread.saturating_sub(before.kernel.unread)
        {
            add(at, Cause::Arrival { descriptor: after.kernel.number, amount }, false);
        }
    }
    // These are recorded after the syscalls that they lead to.
    let (causes, others): (Vec<&Record>, Vec<_>) = run.trace.records().iter().partition(|record| {
        matches!(
            record.happening,
            Happening::TokenReturned
                | Happening::Work { name: "delivery", .. }
                | Happening::Fault(_)
        )
    });
    for record in causes.into_iter().chain(others).filter(|record| is_told(run, record)) {
        add(time_of(run, record), Cause::Record(*record), begins_turn(run, record));
    }
    for link in &run.links {
        for &packet in &link.setbacks {
            add(nanos(packet.at), Cause::Setback { client: link.client, packet }, false);
        }
    }
    for (client, facts) in (0..).zip(&run.clients) {
        for (number, &at) in (1..).zip(&facts.messages) {
            add(at, Cause::Message { client, number }, false);
        }
    }
    // By thread, so that their order at one time does not depend on which of them ends first.
    let sleeps: Vec<_> = run.calls.iter().filter(|call| call.slept).collect();
    for call in sorted(&sleeps, |call| call.thread.unwrap_or(0).into()) {
        call.thread.into_iter().for_each(|thread| add(call.at, Cause::Sleep(thread), false));
    }
    let mut moments = sorted(&moments, |moment| moment.at.into());
    for index in 1..moments.len() {
        moments[index].stop = moments[index].at.max(moments[index - 1].stop + 1);
    }
    moments.retain(|moment| moment.stop < run.end);
    moments.push(Moment { stop: run.end, at: run.end, cause: Cause::End, begins_turn: false });
    moments
}

impl Cause {
    /// Whether it comes of the workload, and not of a server that is starting or idle.
    fn is_work(&self) -> bool {
        match self {
            Self::Record(record) => matches!(
                record.happening,
                Happening::Work { .. }
                    | Happening::Syscall { name: "write" | "kevent TRIGGER", .. }
            ),
            cause => !matches!(cause, Self::Start | Self::Sleep(_)),
        }
    }

    /// Whether both are one deed, whatever the numbers of their threads, cores and descriptors.
    fn is_like(&self, other: &Self) -> bool {
        use Happening::{Dispatched, Loop, Syscall};
        match (self, other) {
            (Self::Record(a), Self::Record(b)) => match (a.happening, b.happening) {
                (Syscall { name, result, .. }, Syscall { name: other, result: theirs, .. }) => {
                    name == other
                        && (result == theirs || name == "accept" && result.and(theirs).is_ok())
                }
                (Dispatched { .. }, Dispatched { .. }) => true,
                (
                    Loop(Observation::Started { activity, .. }),
                    Loop(Observation::Started { activity: theirs, .. }),
                ) => activity == theirs,
                (a, b) => a == b,
            },
            (Self::Sleep(_), Self::Sleep(_)) => true,
            (Self::Arrival { amount, .. }, Self::Arrival { amount: theirs, .. }) => {
                amount == theirs
            }
            (a, b) => a == b,
        }
    }
}

/// The first stop, once there is work, at which the runs are not doing the same at the same time.
pub(super) fn first_difference(a: &[Moment], b: &[Moment]) -> Option<u64> {
    let [a, b] = [a, b].map(|run| run.iter().skip_while(|moment| !moment.cause.is_work()));
    let differ = |(a, b): &(&Moment, &Moment)| a.at != b.at || !a.cause.is_like(&b.cause);
    a.zip(b)
        .find(differ)
        .map(|(a, b)| if a.at == b.at { a.stop.max(b.stop) } else { a.stop.min(b.stop) })
}
