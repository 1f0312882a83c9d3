//! Output that others write: a slow peer delays only itself, on default settings.

use super::writers::subscribe;
use super::*;

type Way = fn(&mut Channel<'_>, &[u8]) -> Result<()>;

/// The ways in which a callback writes to another channel.
const WAYS: [Way; 3] = [
    |to, bytes| to.write(bytes),
    |to, bytes| to.write_message(bytes),
    |to, bytes| Ok(to.write_buffer(bytes.to_vec())?),
];

/// Passes each read on to the first `count` channels, each of which has this policy.
fn relay(config: ChannelConfig, count: usize, policy: LagPolicy, way: usize) -> Rig {
    let ids = Log::new();
    Rig::serving(config, move |number, call, channel| {
        match call {
            Call::Open if number < count => {
                channel.set_lag_policy(policy);
                ids.push(channel.id());
            }
            Call::Read(bytes) if number >= count => {
                for id in ids.get() {
                    channel
                        .context()
                        .channel(id)
                        .map_or(Ok(()), |mut to| WAYS[way](&mut to, bytes))?;
                }
            }
            _ => {}
        }
        Ok(())
    })
}

fn publish(rig: &mut Rig, sender: &mut Peer, reader: &mut Peer, len: usize) {
    sender.send(&BODY[..len]);
    rig.until(|_| {
        sender.push();
        reader.pump() == len || reader.end.is_some()
    });
    assert!(reader.received == BODY[..len], "it got {} bytes", reader.received.len());
}

// Rule: a client that writes to others is slowed only if all are behind, or one insists.
#[test]
fn a_fast_subscriber_gets_15_mb_while_another_pauses_and_then_that_one_does() {
    for way in 0..WAYS.len() {
        let mut rig = relay(ChannelConfig::new(), 2, LagPolicy::Reset, way);
        let [paused, mut fast, mut sender] = [(); 3].map(|()| rig.connect());
        publish(&mut rig, &mut sender, &mut fast, 15 * MB);
        rig.assert_receive(&mut [paused], &BODY[..15 * MB]);
        assert_eq!((rig.cuts(), rig.errors.len()), (0, 0));
    }
}

#[test]
fn a_subscriber_that_falls_beyond_max_backlog_is_reset_and_the_others_go_on() {
    for way in 0..WAYS.len() {
        let mut rig =
            relay(ChannelConfig::new().max_backlog(2 * MIB as u32), 2, LagPolicy::Reset, way);
        let [mut paused, mut fast, mut sender] = [(); 3].map(|()| rig.connect());
        publish(&mut rig, &mut sender, &mut fast, 6 * MB);
        rig.assert_reset(&mut paused);
        assert!(BODY.starts_with(&paused.received));
        assert_eq!((rig.counters().cuts_for(Shortage::PeerOutput), rig.cuts()), (1, 1));
    }
}

#[test]
fn a_subscriber_that_has_chosen_to_skip_is_told_how_many_messages_it_missed() {
    let mut rig = relay(ChannelConfig::new(), 1, LagPolicy::Skip, 1);
    let [mut paused, mut sender] = [(); 2].map(|()| rig.connect());
    let len = |call: &Call| if let Call::Read(bytes) = call { bytes.len() } else { 0 };
    let mut messages = 0;
    while messages < 300 {
        sender.send(vec![messages as u8; 10_000]);
        messages += 1;
        let read =
            |rig: &Rig| rig.calls.0.borrow().iter().map(|(_, call)| len(call)).sum::<usize>();
        rig.until(|rig| sender.push() && read(rig) == messages * 10_000);
    }
    let (id, reads) = (rig.channel_ids()[0], rig.calls_of(1).split_off(1));
    let skipped = rig.event_loop.context().channel(id).unwrap().take_skipped() as usize;
    // The kernel may take more at any time, so the skipped ones need not be the last.
    let missing = |mut rest: &[u8]| {
        let is_missing = |call: &&Call| matches!(call, Call::Read(bytes) if rest.strip_prefix(&bytes[..]).map(|it| rest = it).is_none());
        (reads.iter().filter(is_missing).count(), rest.len())
    };
    rig.until(|_| paused.pump() > 0 && missing(&paused.received) == (skipped, 0));
    assert!(skipped > 0 && rig.cuts() == 0);
}

// Rule: a client that writes to others is slowed only if all are behind, or one insists.
#[test]
fn forty_handlers_that_write_to_one_reader_are_slowed_and_not_reset() {
    for way in 0..WAYS.len() {
        let mut rig = relay(ChannelConfig::new(), 1, LagPolicy::Reset, way);
        let (mut reader, mut writers) = (rig.connect(), [(); 40].map(|()| rig.connect()));
        writers.iter_mut().for_each(|writer| writer.send([7; 100_000]));
        rig.until(|rig| {
            writers.iter_mut().for_each(|writer| _ = writer.push());
            rig.counters().waits_for(Shortage::PeerOutput) > 0
        });
        rig.until(|_| {
            writers.iter_mut().for_each(|writer| _ = writer.push());
            reader.pump() == 40 * 100_000 || reader.end.is_some()
        });
        assert!(reader.end.is_none() && !writers.iter_mut().any(Peer::has_ended));
    }
}

#[test]
fn a_device_whose_downlink_is_full_of_what_others_wrote_is_still_read() {
    for way in 0..=WAYS.len() {
        let (mut rig, mut peers, handles) = subscribe(ChannelConfig::new(), 1);
        let (mut context, bytes) = (rig.event_loop.context(), &BODY[..900_000]);
        match WAYS.get(way) {
            Some(write) => write(&mut context.channel(handles[0].id()).unwrap(), bytes).unwrap(),
            None => handles[0].write(bytes).unwrap(),
        }
        rig.until(|rig| rig.count(&Call::Writable(false)) == 1);
        peers[0].send("alarm");
        rig.until(|rig| rig.bytes_read(0) == b"alarm");
        assert_eq!(rig.count(&Call::Writable(true)), 0);
    }
}

#[test]
fn a_hundred_peers_each_get_1_mb_from_a_timer_or_a_task() {
    for (config, is_timer) in
        [ChannelConfig::new(), POOL_OF_4_MIB].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let mut rig = Rig::serving(config, move |_, call, channel| {
            let id = channel.id();
            let reply = move |it: &mut Context<'_>| it.channel(id).unwrap().write(&BODY[..MB]);
            match call {
                Call::Read(_) if is_timer => drop(channel.context().schedule(MILLISECOND, reply)?),
                Call::Read(_) => channel.context().post(reply)?,
                _ => {}
            }
            Ok(())
        });
        let mut peers: Vec<_> = (0..100).map(|_| rig.connect()).collect();
        peers.iter_mut().for_each(|peer| peer.send("?"));
        rig.pass(QUIET);
        rig.assert_receive(&mut peers, &BODY[..MB]);
    }
}

#[test]
fn one_message_of_300_kb_reaches_300_peers_by_for_each_channel() {
    let (mut rig, mut peers, _) = subscribe(ChannelConfig::new(), 300);
    rig.event_loop.context().for_each_channel(|to| to.write(&BODY[..300_000]).unwrap());
    rig.assert_receive(&mut peers, &BODY[..300_000]);
}

#[test]
fn a_datagram_service_goes_on_though_the_subscriber_that_it_forwards_to_does_not_read() {
    let subscriber = Log::new();
    let mut rig = Rig::serving(ChannelConfig::new(), move |number, call, channel| match call {
        Call::Open if number == 0 => {
            subscriber.push(channel.id());
            Ok(())
        }
        Call::Read(_) => {
            channel.context().channel(subscriber.get()[0]).unwrap().write(&BODY[..MB / 4])
        }
        _ => Ok(()),
    });
    let (paused, bind) = (rig.connect(), |rig: &Rig| {
        Datagram::bind_with(&rig.platform, "127.0.0.1:0", SocketOptions::new()).unwrap()
    });
    let (service, client) = (bind(&rig), bind(&rig));
    let address = service.local_address().unwrap();
    rig.event_loop.context().adopt(service).unwrap();
    for requests in 1..=20 {
        client.send_to(b"?", address).unwrap();
        rig.until(|rig| rig.bytes_read(1).len() == requests);
    }
    rig.assert_receive(&mut [paused], &BODY[..MB / 4].repeat(20));
}
