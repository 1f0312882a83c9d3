//! The ledger and the line under loom.

use core::time::Duration;

use super::Ledger;
use crate::sim::{SimConfig, Simulated};
use crate::sync::{check_interleavings, spawn};
use crate::{
    ChannelConfig, Event, EventLoop, Interest, LoopConfig, Memory, Resume, Selector, Trigger,
    WakerKind,
};

const CONFIG: ChannelConfig = ChannelConfig::new().max_connections(1).max_output(1024);

fn small_loop(kernel: &Simulated) -> EventLoop<(), Simulated> {
    let small = LoopConfig::new().max_tasks(1).max_timers(0).max_futures(1).io_ratio(100);
    EventLoop::builder().config(small).platform(kernel.clone()).build().unwrap()
}

// Rule: no way of writing gets round its limit.
/// The loop moves a write from `posted` to `queued`, while another thread tries one more.
#[test]
fn a_write_is_never_missing_from_the_ledger_while_the_loop_takes_it() {
    check_interleavings(2, || {
        let event_loop = small_loop(&Simulated::new(SimConfig::new()));
        let mut memory = Memory::allocate(Ledger::memory_size(&CONFIG)).unwrap();
        let ledger = Ledger::new(&mut memory, event_loop.handle(), &CONFIG);
        assert_eq!([(); 2].map(|()| ledger.charge(0, 512)), [Some(512); 2]);
        let shared = ledger.clone();
        let writer = spawn(move || shared.charge(0, 1));
        ledger.publish(0, 512);
        ledger.refund(0, 512);
        assert_eq!(writer.join().unwrap(), None);
    });
}

// Rule: a full queue can be waited for.
#[test]
fn a_thread_that_joins_the_line_as_the_loop_goes_to_sleep_is_served() {
    // Loom does not reset the flag, and each of its runs has to start alike.
    check_interleavings(2, || {
        let kernel = Simulated::new(SimConfig::new());
        let (mut event_loop, mut outer) =
            (small_loop(&kernel), Selector::new_with(kernel, WakerKind::Native).unwrap());
        outer.register(&event_loop, 0, Interest::READ, Trigger::Level).unwrap();
        let handle = event_loop.handle();
        let joiner = spawn(move || handle.room().unwrap());
        let (mut resume, room) = (event_loop.drive().unwrap(), joiner.join().unwrap());
        let mut is_woken =
            || !outer.wait(&mut [Event::default()], Some(Duration::ZERO)).unwrap().is_empty();
        while resume != Resume::WhenReadable || is_woken() {
            resume = event_loop.drive().unwrap();
        }
        assert_eq!(room.outcome(), Some(Ok(())));
    });
}
