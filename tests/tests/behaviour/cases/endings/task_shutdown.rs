//! Which tasks a shutdown waits for.

use bareloop::task::{PollWrite, yield_now};

use super::super::async_polls;
use super::*;

/// A peer with half a reply, whose task writes the rest when the future from `wait` is ready.
fn waiting_in_mid_reply<F: IntoFuture + 'static>(
    wait: impl FnOnce(&P, &Runtime<P>) -> F,
) -> (AsyncRig, Peer) {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    let waiting = wait(&rig.platform, &runtime);
    let reply = async move {
        stream.write_all(HALF).await?;
        waiting.await;
        stream.write_all(REST).await
    };
    runtime.spawn(reply).unwrap();
    rig.until(|_| peer.pump() >= HALF.len());
    (rig, peer)
}

fn awaiting_a_job() -> (AsyncRig, Peer, SlowPool) {
    let mut started = None;
    let (rig, peer) = waiting_in_mid_reply(|platform, _| {
        let pool = started.insert(SlowPool::new(platform));
        pool.0.run(pool.work())
    });
    (rig, peer, started.unwrap())
}

// Rule: a shutdown does not take a pause in a reply for its end.
#[test]
fn a_shutdown_waits_for_a_sleeping_task() {
    let (mut rig, mut peer) = waiting_in_mid_reply(|_, runtime| runtime.sleep(10 * QUIET_PERIOD));
    rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
    rig.assert_whole(&mut peer);
}

#[test]
fn a_task_that_sleeps_past_the_deadline_is_reset_at_the_deadline() {
    let (mut rig, mut peer) = waiting_in_mid_reply(|_, runtime| runtime.sleep(LONG_TIMEOUT));
    rig.assert_reset_at_the_deadline(&mut peer);
}

#[test]
fn a_shutdown_waits_for_a_task_that_awaits_a_job() {
    let (mut rig, mut peer, pool) = awaiting_a_job();
    rig.assert_shutdown_waits_for(&mut peer);
    pool.finish();
    rig.assert_whole(&mut peer);
}

#[test]
fn a_task_whose_job_outlasts_the_shutdown_is_reset_at_the_deadline() {
    let (mut rig, mut peer, _pool) = awaiting_a_job();
    rig.assert_reset_at_the_deadline(&mut peer);
}

#[test]
fn a_task_that_only_waits_to_read_ends_cleanly_and_does_not_hold_a_shutdown_up() {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    let serve = async move {
        stream.write_all(WHOLE).await?;
        stream.read(&mut [0]).await
    };
    runtime.spawn(serve).unwrap();
    rig.until(|_| peer.pump() == WHOLE.len());
    rig.assert_shutdown_finds_idle(peer);
    assert_eq!(rig.errors.get(), []);
}

#[test]
fn a_task_that_only_polls_for_input_does_not_hold_a_shutdown_up() {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    let serve = async move {
        stream.write_all(WHOLE).await?;
        async_polls::read(&mut stream, &mut [0]).await
    };
    runtime.spawn(serve).unwrap();
    rig.until(|_| peer.pump() == WHOLE.len());
    rig.assert_shutdown_finds_idle(peer);
}

// Rule: a shutdown does not take a pause in a reply for its end.
#[test]
fn a_poll_for_input_that_was_given_up_does_not_make_a_busy_task_look_idle() {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    let own = runtime.clone();
    let serve = async move {
        _ = own.timeout(MILLISECOND, async_polls::read(&mut stream, &mut [0])).await;
        yield_now().await;
        stream.write_all(HALF).await?;
        own.sleep(LONG_TIMEOUT).await
    };
    runtime.spawn(serve).unwrap();
    rig.until(|_| peer.pump() >= HALF.len());
    rig.assert_reset_at_the_deadline(&mut peer);
}

#[test]
fn a_shutdown_waits_for_an_unfinished_stream_though_its_task_only_reads() {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    let serve = async move {
        stream.set_unfinished(true);
        stream.write_all(HALF).await?;
        stream.read(&mut [0]).await
    };
    runtime.spawn(serve).unwrap();
    rig.until(|_| peer.pump() >= HALF.len());
    rig.assert_reset_at_the_deadline(&mut peer);
}
