//! The real port under loom, over the simulated kernel.

use core::time::Duration;
use std::sync::{Arc, Mutex};
use std::vec::Vec;

use super::shared::{PortCore, State, Work};
use super::*;
use crate::memory::Inline;
use crate::sim::{SimConfig, Simulated};
use crate::sync::{Parker, Progress, check_interleavings, spawn};
use crate::*;

struct NeverParks;

impl Parker for NeverParks {
    fn park(&self) {}
    fn unpark(&self) {}
}

#[test]
fn the_token_has_one_holder_and_always_comes_back() {
    check_interleavings(3, || {
        let mut memory = Memory::allocate(PortCore::<Simulated>::memory_size(1, 0)).unwrap();
        let port = PortCore::new(
            &mut memory,
            Simulated::new(SimConfig::new()),
            Inline::new(NeverParks),
            1,
            0,
        )
        .unwrap();
        let holders = Arc::new(loom::sync::Mutex::new(()));
        let lead = |port: memory::Shared<PortCore<Simulated>>,
                    holders: Arc<loom::sync::Mutex<()>>| {
            let Work::Poll(token, _) = port.with(State::next_work) else { return false };
            let held = holders.try_lock().expect("two threads hold the token");
            loom::thread::yield_now();
            drop(held);
            port.return_token(token, 0).is_none()
        };
        let threads = [(); 2].map(|()| {
            let (port, holders) = (port.clone(), holders.clone());
            spawn(move || lead(port, holders))
        });
        assert!(threads.map(|thread| thread.join().unwrap()).contains(&true));
        let Work::Poll(token, _) = port.with(State::next_work) else { panic!("the token is lost") };
        assert!(matches!(port.with(State::next_work), Work::Idle));
        port.return_token(token, 0);
    });
}

// Rule: a late or repeated cancel does nothing.
#[test]
fn completion_cancel_timeout_and_close_race_to_one_delivery() {
    static SEEN: Mutex<Vec<Option<ErrorKind>>> = Mutex::new(Vec::new());
    check_interleavings(2, || {
        let kernel = Simulated::new(SimConfig::new().latency(Duration::ZERO));
        let listener = Listener::bind_with(&kernel, "unix:a", SocketOptions::new()).unwrap();
        let far = Stream::connect_with(&kernel, "unix:a", SocketOptions::new()).unwrap();
        let config = PortConfig::new().max_sockets(1).max_futures(0);
        let memory = Memory::allocate(config.memory_size::<Simulated>()).unwrap();
        let port = Port::without_threads(kernel, config, memory, NeverParks).unwrap();
        let (stream, outcomes) =
            (port.adopt(listener.accept().unwrap()).unwrap(), Arc::new(Mutex::new(Vec::new())));
        let log = outcomes.clone();
        let read = stream.read([0; 1]).timeout(Duration::from_millis(1));
        let ticket = read
            .then(move |done| {
                log.lock().unwrap().push((done.count, done.result.err().map(|error| error.kind())))
            })
            .unwrap();

        let mut worker = port.worker();
        let serving = spawn(move || {
            (0..7).for_each(|_| _ = worker.step());
            worker
        });
        let cancelling = spawn(move || {
            let cancelled = ticket.cancel();
            stream.close();
            cancelled
        });
        let _ = far.write(b"x");
        let (mut worker, cancelled) = (serving.join().unwrap(), cancelling.join().unwrap());
        port.shutdown();
        while worker.step() != Progress::Stopped {}

        let [(count, error)] = outcomes.lock().unwrap()[..] else {
            panic!("not exactly one delivery")
        };
        assert_eq!((count == 1, cancelled), (error.is_none(), error == Some(ErrorKind::Cancelled)));
        SEEN.lock().unwrap().push(error);
    });
    let seen = SEEN.lock().unwrap();
    assert!(
        [None, Some(ErrorKind::Cancelled), Some(ErrorKind::TimedOut)]
            .iter()
            .all(|outcome| seen.contains(outcome))
    );
}
