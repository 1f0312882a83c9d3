//! What a failure outside a channel's own callbacks, or on a datagram, takes with it.

use super::*;

/// A rig with a peer that has half a reply, and that peer's channel.
fn half_replied() -> (Rig, Peer, ChannelId) {
    let mut rig = Rig::replying_half(ChannelConfig::new(), |_, _| Ok(()));
    let (peer, id) = (rig.await_half(), rig.channel_ids()[0]);
    (rig, peer, id)
}

fn reach_and_panic(context: &mut Context<'_>, id: ChannelId) {
    context.channel(id).unwrap();
    boom();
}

impl Rig {
    /// Checks that the error hook hears of one error, of this kind, and that the peer is reset.
    #[track_caller]
    fn assert_reports_and_resets(&mut self, kind: ErrorKind, peer: &mut Peer) {
        assert_eq!(self.end_of(peer), RESET);
        assert_eq!(Vec::from_iter(self.errors.get().iter().map(|error| error.1)), [kind]);
    }
}

// Rule: an error or a panic in mid-reply resets the peer.
#[test]
fn a_panic_in_an_action_posted_to_a_channel_resets_it_and_is_reported() {
    let (mut rig, mut peer, id) = half_replied();
    let handle = rig.event_loop.context().channel(id).unwrap().handle();
    handle.post(|_| boom()).unwrap();
    rig.assert_reports_and_resets(ErrorKind::Panicked, &mut peer);
}

#[test]
fn an_error_from_an_action_posted_to_a_channel_resets_it_and_is_reported() {
    // The handler keeps the default `error`, so it deals with nothing.
    let mut rig = rig_of(|| {
        OnRead(|channel| {
            channel.write(HALF)?;
            Ok(channel.handle().post(|_| Err(OOPS))?)
        })
    });
    let mut peer = rig.request();
    assert_eq!(rig.end_of(&mut peer), RESET);
    assert!(matches!(rig.errors.get()[..], [(_, ErrorKind::Other)]));
}

#[test]
fn a_panic_in_a_task_resets_the_channel_that_it_reached_last_and_no_other() {
    let (mut rig, mut spared, first) = half_replied();
    let (mut cut, second) = (rig.await_half(), rig.channel_ids()[1]);
    let task = move |context: &mut Context<'_>| {
        context.channel(first).unwrap().write(REST).unwrap();
        reach_and_panic(context, second);
    };
    rig.event_loop.context().post(task).unwrap();
    rig.assert_reports_and_resets(ErrorKind::Panicked, &mut cut);
    rig.event_loop.context().channel(first).unwrap().close();
    rig.assert_whole(&mut spared);
}

#[test]
fn a_panic_in_a_task_spares_a_channel_that_only_an_earlier_task_reached() {
    let (mut rig, mut peer, id) = half_replied();
    let mut context = rig.event_loop.context();
    context.post(move |context| context.channel(id).unwrap().write(REST)).unwrap();
    context.post(|_| boom()).unwrap();
    rig.until(|rig| rig.errors.len() == 1);
    rig.event_loop.context().channel(id).unwrap().close();
    rig.assert_whole(&mut peer);
}

#[test]
fn a_panic_in_a_timer_resets_the_channel_that_it_reached() {
    let (mut rig, mut peer, id) = half_replied();
    let timer = move |context: &mut Context<'_>| reach_and_panic(context, id);
    rig.event_loop.context().schedule(MILLISECOND, timer).unwrap();
    rig.assert_reports_and_resets(ErrorKind::Panicked, &mut peer);
}

#[test]
fn a_panic_in_a_jobs_handler_resets_the_channel_that_it_reached() {
    let (mut rig, mut peer, id) = half_replied();
    let pool = SlowPool::new(&rig.platform);
    pool.start(&rig.event_loop.handle(), move |context| reach_and_panic(context, id));
    pool.finish();
    rig.assert_reports_and_resets(ErrorKind::Panicked, &mut peer);
}

#[test]
fn a_partner_that_is_closed_because_its_channel_panicked_is_reset_too() {
    both(|config| {
        let (mut rig, mut client, mut upstream) = Rig::relaying_half(config);
        upstream.stream.write(b"panic").unwrap();
        assert_eq!((rig.end_of(&mut upstream), rig.end_of(&mut client)), (RESET, RESET));
    });
}

// Rule: one datagram cannot end its socket.
#[test]
fn a_panic_on_one_datagram_is_reported_and_the_socket_serves_the_next() {
    both(|config| {
        let mut rig = Rig::serving(config, |number, call, channel| {
            if *call == read("panic") {
                boom();
            }
            echo(number, call, channel)
        });
        let (server, client, mut reply) = (rig.datagram(), rig.datagram(), [0; 4]);
        for bytes in ["panic", "next"] {
            client.send_to(bytes.as_bytes(), server.local_address().unwrap()).unwrap();
        }
        rig.event_loop.context().adopt(server).unwrap();
        rig.until(|rig| client.receive_from(&mut reply).is_ok() || rig.count(&Call::Closed) > 0);
        assert_eq!(rig.calls_of(0), [Call::Open, read("panic"), read("next")]);
        assert_eq!(&reply, b"next");
        assert_eq!(rig.errors.get(), [(Activity::Read, ErrorKind::Panicked)]);
    });
}
