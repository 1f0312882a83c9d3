//! What a shutdown waits for on a channel that is silent, and what it does not.

use bareloop::pipeline::{IdleTimeout, Pipeline, ReadTimeout};

use super::*;

/// A peer with half a reply, whose other half is written when the pool's job has finished.
fn awaiting_a_job(pauses: bool) -> (Rig, Peer, SlowPool) {
    let mut rig = Rig::replying_half(ChannelConfig::new(), |_, _| Ok(()));
    let (peer, id, pool) = (rig.await_half(), rig.channel_ids()[0], SlowPool::new(&rig.platform));
    if pauses {
        rig.event_loop.context().channel(id).unwrap().pause_reading();
    }
    pool.start(&rig.event_loop.handle(), move |context| {
        let mut channel = context.channel(id).unwrap();
        channel.write(REST).unwrap();
        channel.resume_reading();
    });
    (rig, peer, pool)
}

// Rule: a shutdown does not take a pause in a reply for its end.
#[test]
fn a_shutdown_waits_for_a_paused_channel_that_awaits_a_job() {
    let (mut rig, mut peer, pool) = awaiting_a_job(true);
    rig.assert_shutdown_waits_for(&mut peer);
    pool.finish();
    rig.assert_whole(&mut peer);
}

#[test]
fn a_shutdown_waits_for_an_unpaused_channel_while_its_loop_awaits_a_job() {
    let (mut rig, mut peer, pool) = awaiting_a_job(false);
    rig.assert_shutdown_waits_for(&mut peer);
    pool.finish();
    rig.assert_whole(&mut peer);
}

#[test]
fn a_channel_whose_job_outlasts_the_shutdown_is_reset_at_the_deadline() {
    for pauses in [true, false] {
        let (mut rig, mut peer, _pool) = awaiting_a_job(pauses);
        rig.assert_reset_at_the_deadline(&mut peer);
    }
}

#[test]
fn a_channel_that_stays_paused_is_reset_at_the_deadline() {
    let mut rig =
        rig_of(|| OnRead(|channel| channel.write(HALF).map(|()| channel.pause_reading())));
    let mut peer = rig.await_half();
    rig.assert_reset_at_the_deadline(&mut peer);
}

#[test]
fn a_shutdown_waits_for_a_timer_that_is_due_within_its_timeout() {
    let mut rig = Rig::replying_half(ChannelConfig::new(), |call, channel| {
        match call {
            Call::Shutdown => channel.set_timer(8 * QUIET_PERIOD),
            Call::Timer => channel.write(REST)?,
            _ => {}
        }
        Ok(())
    });
    let mut peer = rig.await_half();
    rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
    rig.assert_whole(&mut peer);
}

#[test]
fn a_reply_that_a_timer_keeps_adding_to_is_reset_at_the_deadline() {
    // The last timer is set within the shutdown, and is due only after its deadline.
    let mut rig = Rig::replying_half(ChannelConfig::new(), |call, channel| {
        if let Call::Read(_) | Call::Timer = call {
            channel.write(b".")?;
            channel.set_timer(SHORT_TIMEOUT * 6 / 10);
        }
        Ok(())
    });
    let mut peer = rig.await_half();
    rig.assert_reset_at_the_deadline(&mut peer);
}

#[test]
fn a_pipelines_idle_and_read_timeouts_do_not_hold_a_shutdown_up() {
    let time = (PROMPTLY + LONG_TIMEOUT) / 2;
    let mut rig = rig_of(|| {
        Pipeline::new()
            .inbound(IdleTimeout::new(time))
            .inbound(ReadTimeout::new(time))
            .inbound(OnRead(|channel| channel.write(WHOLE)))
    });
    let peer = rig.await_half();
    rig.assert_shutdown_finds_idle(peer);
}

/// A peer that has ended its output and has half a reply, on a channel that has not closed.
fn half_closed() -> (Rig, Peer) {
    let mut rig = Rig::replying_half(ChannelConfig::new(), |_, _| Ok(()));
    let peer = rig.await_half();
    peer.stream.shutdown_output().unwrap();
    rig.until(|rig| rig.count(&Call::End) == 1);
    (rig, peer)
}

#[test]
fn a_shutdown_waits_for_a_channel_whose_input_has_ended_to_close() {
    let (mut rig, mut peer) = half_closed();
    rig.assert_shutdown_waits_for(&mut peer);
    rig.event_loop.context().for_each_channel(|channel| {
        channel.write(REST).unwrap();
        channel.close();
    });
    rig.assert_whole(&mut peer);
}

#[test]
fn a_channel_whose_input_has_ended_and_that_never_closes_is_reset_at_the_deadline() {
    let (mut rig, mut peer) = half_closed();
    rig.assert_reset_at_the_deadline(&mut peer);
}

// Rule: a shutdown does not take a pause in a reply for its end.
#[test]
fn a_shutdown_waits_for_a_relay_whose_upstream_pauses_in_mid_reply() {
    both(|config| {
        let (mut rig, mut client, upstream) = Rig::relaying_half(config);
        rig.assert_shutdown_waits_for(&mut client);
        upstream.stream.write(REST).unwrap();
        drop(upstream);
        rig.assert_whole(&mut client);
    });
}

#[test]
fn a_relay_whose_upstream_never_goes_on_is_reset_at_the_deadline() {
    both(|config| {
        let (mut rig, mut client, mut upstream) = Rig::relaying_half(config);
        rig.assert_reset_at_the_deadline(&mut client);
        assert_eq!(rig.end_of(&mut upstream), RESET);
    });
}
