//! What only a real kernel can show of signals and children.

use bareloop::*;

use crate::kind;
use crate::processes::{host::raise, signal_turn};

/// A set of signals from Linux's `/proc/PID/status`.
#[cfg(target_os = "linux")]
fn signal_set(status: &str, field: &str) -> u64 {
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    u64::from_str_radix(line.trim(), 16).unwrap()
}

// Rule: a child inherits no blocked signal.
#[test]
#[cfg(target_os = "linux")]
fn a_child_inherits_neither_a_blocked_nor_a_caught_signal_and_the_last_drop_restores_the_action() {
    let (_turn, term) = (signal_turn(), 1 << (libc::SIGTERM - 1));
    let is_caught = || {
        signal_set(&std::fs::read_to_string("/proc/self/status").unwrap(), "SigCgt:") & term != 0
    };
    let [first, second] = [(); 2].map(|()| Signals::new(&[Signal::Terminate]).unwrap());
    let child = std::process::Command::new("cat").arg("/proc/self/status").output().unwrap().stdout;
    for field in ["SigBlk:", "SigIgn:", "SigCgt:"] {
        assert_eq!(signal_set(str::from_utf8(&child).unwrap(), field) & term, 0, "{field}");
    }
    drop(first);
    assert!(is_caught());
    drop(second);
    assert!(!is_caught());
}

// Rule: every loop gets a signal, whichever thread took it.
#[test]
fn loops_on_several_threads_each_get_a_signal_that_none_of_their_threads_took() {
    let (_turn, listening) = (signal_turn(), std::sync::Barrier::new(4));
    std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| {
            scope.spawn(|| {
                task::block_on(async |runtime| {
                    let signals = runtime.watch(Signals::new(&[Signal::HangUp])?)?;
                    listening.wait();
                    runtime.timeout(bareloop_tests::client::PATIENCE, signals.next()).await?
                })
            })
        });
        listening.wait();
        raise(&Native, Signal::HangUp);
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [Ok(Signal::HangUp); 3]);
    });
}

#[test]
fn listeners_that_come_and_go_under_a_storm_of_signals_get_only_their_own() {
    let (_turn, kept) = (signal_turn(), Signals::new(&[Signal::User1]).unwrap());
    std::thread::scope(|scope| {
        let storm = scope.spawn(|| (0..100_000).for_each(|_| raise(&Native, Signal::User1)));
        while !storm.is_finished() {
            drop(Signals::new(&[Signal::User1]).unwrap());
            // This takes the numbers that have just been closed.
            let (reader, _writer) = Pipe::pair().unwrap();
            assert_eq!(kind(reader.read(&mut [0])), Some(ErrorKind::WouldBlock));
        }
    });
    assert_eq!(kept.take(), Some(Signal::User1), "a full pipe stops nothing");
}

#[test]
fn only_a_child_of_this_process_can_be_taken_over() {
    let refusals = [0, u32::MAX, std::process::id()].map(|id| kind(Child::with_id(&Native, id)));
    use ErrorKind::*;
    assert_eq!(refusals, [Some(InvalidInput), Some(InvalidInput), Some(NotFound)]);
}
