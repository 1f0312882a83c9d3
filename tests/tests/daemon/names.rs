//! What only one kernel can stage of a connect by name.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use bareloop::file::Pool;
use bareloop::sim::{SimConfig, Simulated};
use bareloop::task::RuntimeConfig;
use bareloop::*;
use bareloop_examples::Echo;
use bareloop_tests::client::PATIENCE;

use crate::kind;

/// How a connect ends from a channel, and from a task.
pub fn outcomes<P: Platform>(platform: &P, to: &str, timeout: Duration) -> [Result<()>; 2] {
    let builder = EventLoop::builder().platform(platform.clone());
    let mut event_loop = builder.serve(ChannelConfig::new(), || Echo).unwrap();
    event_loop.on_error(|_, _| ());
    let connected = event_loop.context().connect(to, timeout).unwrap().future(Milestone::Connected);
    let (mut event_loop, runtime) = event_loop.with_runtime(RuntimeConfig::new()).unwrap();
    let by_channel = event_loop.block_on(connected.unwrap()).unwrap();
    let by_task = event_loop.block_on(runtime.timeout(timeout, runtime.connect(to))).unwrap();
    [by_channel, by_task.flatten().map(drop)]
}

#[test]
fn a_look_up_does_not_wait_for_a_busy_pool() {
    let listener = Listener::bind("127.0.0.1:0").unwrap();
    let to = format!("localhost:{}", listener.local_address().unwrap().ip().unwrap().port());
    let gate = Arc::new(Barrier::new(5));
    for gate in [(); 4].map(|()| gate.clone()) {
        Pool::global().unwrap().run(move || _ = [gate.wait(), gate.wait()]).then(drop).unwrap();
    }
    gate.wait();
    let while_blocked = outcomes(&Native, &to, PATIENCE);
    gate.wait();
    assert_eq!(while_blocked, [Ok(()); 2]);
}

#[test]
fn a_name_with_no_address_gives_an_error_that_says_so_and_leaves_nothing_open() {
    let platform = Simulated::new(SimConfig::new());
    for outcome in outcomes(&platform, "absent.test:443", PATIENCE) {
        let error = outcome.unwrap_err();
        assert_eq!(error, Error::new(ErrorKind::NotFound, "no address was found for that name"));
    }
    assert_eq!(platform.open_descriptors(), 0);
}

// Rule: an attempt that loses does not look like an empty stream.
#[test]
fn an_attempt_that_connects_and_loses_is_reset() {
    // The second attempt reaches its peer before the first one's answer is back.
    let platform = Simulated::new(SimConfig::new().latency(Duration::from_millis(300)));
    let hosts = ["2001:db8::1", "192.0.2.1"].map(|ip| ip.parse().unwrap());
    platform.set_host("example.test", &hosts);
    let [first, second] = hosts
        .map(|ip| Listener::bind_with(&platform.peers(), (ip, 443), SocketOptions::new()).unwrap());
    assert_eq!(outcomes(&platform, "example.test:443", PATIENCE), [Ok(()); 2]);
    platform.spend(Duration::from_secs(5));
    let endings = |listener: Listener<Simulated>| {
        let accepted = std::iter::from_fn(|| listener.accept().ok());
        Vec::from_iter(accepted.map(|peer| kind(peer.read(&mut [0]))))
    };
    assert_eq!(endings(first), [None; 2]);
    assert_eq!(endings(second), [Some(ErrorKind::ConnectionReset); 2]);
    assert_eq!(platform.open_descriptors(), 0);
}
