use core::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;
use std::vec::Vec;

use loom::sync::atomic::AtomicU64;
use loom::sync::{Condvar, Mutex};

use super::*;
use crate::memory::Memory;
use crate::sync::mpsc;

/// Runs a loop against producers. A lost wake leaves it blocked, which loom reports.
#[expect(unsafe_code, reason = "pushes to the cross-thread queue")]
fn run(producers: u64, posts_each: u64) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let mut memory = Memory::allocate(mpsc::memory_size::<u64>(4)).unwrap();
        let (producer, mut tasks) = mpsc::new(&mut memory, 4);
        let shared =
            Arc::new((producer, Gate::new(), Mutex::new(false), Condvar::new(), AtomicU64::new(0)));
        let spawn = |_| {
            let shared = shared.clone();
            loom::thread::spawn(move || {
                let (producer, gate, signal, changed, writes) = &*shared;
                for task in 0..posts_each {
                    // SAFETY: an integer is `Send`.
                    unsafe { producer.push(task) }.unwrap();
                    if gate.notify() {
                        writes.fetch_add(1, Relaxed);
                        *signal.lock().unwrap() = true;
                        changed.notify_one();
                    }
                }
            })
        };
        let threads: Vec<_> = (0..producers).map(spawn).collect();

        let (_, gate, signal, changed, writes) = &*shared;
        let (mut ran, mut sleeps, mut written, mut elided) = (0, 0, 0, 0);
        while ran < producers * posts_each {
            elided += gate.announce_sleep();
            sleeps += 1;
            if tasks.is_empty() {
                let mut signal = signal.lock().unwrap();
                while !core::mem::take(&mut *signal) {
                    signal = changed.wait(signal).unwrap();
                }
            }
            let counts = gate.wake_up();
            (written, elided) = (written + counts.0, elided + counts.1);
            while tasks.pop().is_some() {
                ran += 1;
            }
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(written, writes.load(Relaxed));
        assert!(written <= sleeps);
        assert_eq!(written + elided + gate.wake_up().1, ran);
    });
}

// Rule: work that arrives just as the loop falls asleep still runs.
#[test]
fn a_task_posted_as_the_loop_goes_to_sleep_runs() {
    run(1, 2);
}

// Rule: when several threads post at once, the last task still runs.
#[test]
fn the_last_task_of_a_burst_from_several_producers_runs() {
    run(2, 1);
}
