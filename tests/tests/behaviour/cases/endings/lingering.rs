//! A stream that has been closed keeps its socket until the peer has everything, since input that
//! meets a closed socket is answered with a reset.

use super::*;

/// More than the peer's buffer holds, and less than the server's kernel takes at once.
pub(in super::super) const OWED: usize = 100_000;
pub(in super::super) const ROOMY: SocketOptions = SocketOptions::new().send_buffer(128 * 1024);
/// Longer than a stream lingers for a peer that is owed nothing.
pub(in super::super) const LATE: Duration = Duration::from_secs(6);

impl<S: Service<P>> Rig<S> {
    /// Has the peer send a stray line after `delay`, and only then read its reply.
    #[track_caller]
    fn assert_survives_a_stray_line(&mut self, peer: &mut Peer, delay: Duration) {
        self.within(delay, |_| false);
        peer.stream.write(b"\r\n").unwrap();
        self.let_arrive();
        assert_eq!((self.end_of(peer), peer.received.len()), (CLEAN, OWED));
    }
}

fn reply_and_close(_: usize, call: &Call, channel: &mut Channel<'_>) -> Result<()> {
    if *call == Call::Open {
        channel.set_options(ROOMY)?;
        channel.write(&pattern(1, OWED))?;
        channel.close();
    }
    Ok(())
}

// Rule: late input does not destroy a whole reply.
#[test]
fn a_closed_channel_lingers_while_its_peer_is_owed_bytes() {
    let mut rig = Rig::serving(ChannelConfig::new(), reply_and_close);
    let mut peer = rig.connect();
    rig.assert_survives_a_stray_line(&mut peer, LATE);
}

/// A rig whose task has written a reply and dropped its stream.
fn after_a_drop(is_split: bool) -> (AsyncRig, Runtime<P>, Peer) {
    let (mut rig, runtime, mut stream, peer) = async_connection();
    stream.set_options(ROOMY).unwrap();
    let task = runtime.spawn(async move {
        match is_split {
            true => stream.split().1.write_all(&pattern(1, OWED)).await,
            false => stream.write_all(&pattern(1, OWED)).await,
        }
    });
    assert_eq!(rig.event_loop.block_on(task.unwrap()), Ok(Ok(Ok(()))));
    (rig, runtime, peer)
}

// Rule: late input does not destroy a whole reply.
#[test]
fn a_dropped_stream_lingers_while_its_peer_is_owed_bytes() {
    for (is_split, delay) in [(false, LATE), (true, QUIET)] {
        let (mut rig, _runtime, mut peer) = after_a_drop(is_split);
        rig.assert_survives_a_stray_line(&mut peer, delay);
    }
}

#[test]
fn a_shutdown_waits_for_a_dropped_or_an_idle_stream_whose_peer_is_owed_bytes() {
    let (mut rig, _runtime, mut peer) = after_a_drop(false);
    rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
    rig.assert_survives_a_stray_line(&mut peer, 8 * QUIET_PERIOD);

    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    stream.set_options(ROOMY).unwrap();
    let task = async move {
        stream.write_all(&pattern(1, OWED)).await?;
        while stream.read(&mut [0; 9]).await? > 0 {}
        Ok::<_, Error>(())
    };
    runtime.spawn(task).unwrap();
    rig.settle();
    rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
    rig.assert_survives_a_stray_line(&mut peer, 8 * QUIET_PERIOD);
}

#[test]
fn a_stop_does_not_let_unread_input_destroy_a_reply_that_was_closed() {
    let mut rig = Rig::serving(ChannelConfig::new(), |_, _, _| Ok(()));
    let (mut peer, id) = (rig.connect(), rig.channel_ids()[0]);
    rig.event_loop.context().channel(id).unwrap().pause_reading();
    peer.stream.write(b"\r\n").unwrap();
    rig.let_arrive();
    reply_and_close(0, &Call::Open, &mut rig.event_loop.context().channel(id).unwrap()).unwrap();
    assert_eq!((rig.end_after_drop(&mut peer), peer.received.len()), (CLEAN, OWED));
}

#[test]
fn a_stream_that_lingers_gives_its_slot_to_a_connect_and_is_freed_by_its_peers_close() {
    let platform = platform();
    let (mut event_loop, runtime) = start_on(&platform, RuntimeConfig::new().max_sockets(1));
    let listener = Listener::bind_with(&platform, "127.0.0.1:0", SMALL).unwrap();
    let connect_thrice = async {
        for _ in 0..3 {
            runtime.connect(listener.local_address()?).await?.write_all(WHOLE).await?;
        }
        Ok::<_, Error>(())
    };
    assert_eq!(event_loop.block_on(connect_thrice), Ok(Ok(())));

    let (mut rig, _runtime, mut peer) = after_a_drop(false);
    assert_eq!(rig.end_of(&mut peer), CLEAN);
    drop(peer);
    rig.assert_idle();
}
