use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use std::vec::Vec;

use crate::Native;
use crate::event_loop::{ChannelFuture, EventLoop, Lent, LoopConfig, Room, Serve};
use crate::queue::Key;

const WAITERS: u32 = 800;

/// Counts how often the loop asks for room.
#[derive(Default)]
struct Sources {
    looks: u32,
    caught_up: Option<Key>,
    holds_tasks: bool,
    nothing: (),
}

impl Serve<Native> for Sources {
    fn lend(&mut self) -> Lent<'_> {
        Serve::<Native>::lend(&mut self.nothing)
    }

    fn holds_tasks(&self) -> bool {
        self.holds_tasks
    }

    fn room_on(&mut self, key: Key) -> Room {
        self.looks += 1;
        if key == Key::NONE || self.caught_up == Some(key) { Room::Now } else { Room::OnRecall }
    }
}

fn key(index: u32) -> Key {
    Key { index, generation: 0 }
}

/// A loop that has looked at one waiter for each key.
fn with_waiters(
    holds_tasks: bool,
    key: fn(u32) -> Key,
) -> (EventLoop<Sources>, Vec<ChannelFuture>) {
    let builder = EventLoop::builder().config(LoopConfig::new().max_futures(WAITERS));
    let mut event_loop =
        builder.build_with(0, |_, _, _| Sources { holds_tasks, ..Sources::default() }).unwrap();
    let handle = event_loop.handle();
    let futures = (0..WAITERS).map(|index| handle.room_on(key(index)).unwrap()).collect();
    assert_eq!(looks_in_ten_turns(&mut event_loop), WAITERS);
    (event_loop, futures)
}

fn looks_in_ten_turns(event_loop: &mut EventLoop<Sources>) -> u32 {
    (0..10).for_each(|_| _ = event_loop.drive().unwrap());
    core::mem::take(&mut event_loop.service.looks)
}

fn completed(futures: &[ChannelFuture]) -> usize {
    futures.iter().filter(|future| future.outcome() == Some(Ok(()))).count()
}

#[test]
fn waiters_for_a_queue_that_is_held_cost_a_turn_nothing() {
    let (mut event_loop, futures) = with_waiters(true, |_| Key::NONE);
    assert_eq!(completed(&futures), 0);
    event_loop.service.holds_tasks = false;
    assert_eq!(looks_in_ten_turns(&mut event_loop), WAITERS);
    assert_eq!(completed(&futures), futures.len());
}

#[test]
fn a_source_that_catches_up_has_few_other_waiters_looked_at() {
    let (mut event_loop, futures) = with_waiters(false, key);
    event_loop.service.caught_up = Some(key(7));
    event_loop.handle().recall(key(7));
    assert!(looks_in_ten_turns(&mut event_loop) <= 8);
    assert_eq!((futures[7].outcome(), completed(&futures)), (Some(Ok(())), 1));
}

#[test]
fn a_waiter_that_is_dropped_frees_its_place_at_once_and_leaves_the_others_in_line() {
    let (mut event_loop, mut futures) = with_waiters(true, |_| Key::NONE);
    let handle = event_loop.handle();
    for round in 0..3 * futures.len() {
        assert!(handle.room().is_err());
        drop(futures.swap_remove(round * round % futures.len()));
        futures.push(handle.room().unwrap());
    }
    event_loop.service.holds_tasks = false;
    assert_eq!(looks_in_ten_turns(&mut event_loop), WAITERS);
    assert_eq!(completed(&futures), futures.len());
}

#[test]
fn a_stop_calls_the_listener_of_each_waiter() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let (mut event_loop, futures) = with_waiters(false, key);
    for future in futures {
        future.then(|_, outcome| _ = CALLS.fetch_add(outcome.is_err().into(), Relaxed)).unwrap();
    }
    event_loop.context().stop();
    event_loop.run().unwrap();
    assert_eq!(CALLS.load(Relaxed), WAITERS);
}
