//! Groups of channels on one loop. `tests/tests/broadcasts.rs` has those on several.

use std::sync::Arc;

use super::*;

const MESSAGE: usize = 10_000;

/// Its first channels join the group, each with one of `policies`. Any channel's input goes to the others.
fn start(config: ChannelConfig, policies: Vec<LagPolicy>) -> (Rig, ChannelGroup, Vec<Peer>) {
    let (group, count) = (ChannelGroup::new(1).unwrap(), policies.len());
    let shared = group.clone();
    let mut rig = Rig::serving(config, move |number, call, channel| {
        match call {
            Call::Open if number < count => {
                channel.set_lag_policy(policies[number]);
                assert!(channel.join(&shared)? && !channel.join(&shared)?);
            }
            Call::Read(bytes) => {
                channel.write_to_others(&shared, Arc::<[u8]>::from(&bytes[..]))?;
            }
            Call::End => channel.close(),
            _ => {}
        }
        Ok(())
    });
    let peers = (0..count).map(|_| rig.connect()).collect();
    (rig, group, peers)
}

/// Writes the front of `BODY`, and has `reader` get each message before the next.
fn publish(rig: &mut Rig, group: &ChannelGroup, reader: &mut Peer, len: usize) {
    for message in BODY[..len].chunks(MESSAGE) {
        let goal = reader.received.len() + message.len();
        group.write(message).unwrap();
        rig.until(|_| reader.pump() == goal);
    }
    assert!(reader.received == BODY[..len]);
}

#[test]
fn a_message_goes_to_the_other_members_and_one_that_closes_or_leaves_is_out() {
    let (mut rig, group, mut peers) = start(ChannelConfig::new(), vec![LagPolicy::Reset; 4]);
    peers[0].send("hello");
    rig.assert_receive(&mut peers[1..], b"hello");
    peers.pop().unwrap().reset();
    rig.until(|_| group.len() == 3);
    let id = rig.channel_ids()[2];
    rig.event_loop.context().channel(id).unwrap().handle().leave(&group).unwrap();
    rig.until(|_| group.len() == 2);
    assert_eq!(group.write("!").unwrap(), 2);
    rig.assert_receive(&mut peers[..1], b"!");
    rig.assert_receive(&mut peers[1..2], b"hello!");
    assert_eq!(peers[2].pump(), 5);
}

#[test]
fn channels_join_and_leave_many_groups_in_any_order() {
    let groups = [(); 7].map(|()| ChannelGroup::new(1).unwrap());
    let (mut rig, _, peers) = start(ChannelConfig::new(), vec![LagPolicy::Reset; 5]);
    let (ids, mut is_in) = (rig.channel_ids(), [[false; 5]; 7]);
    let mut random = 1_u32;
    for _ in 0..2000 {
        random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let [joins, group, number, _] = random.to_be_bytes().map(usize::from);
        let (joins, group, number) = (joins % 2 == 0, group % 7, number % 5);
        let mut context = rig.event_loop.context();
        let mut channel = context.channel(ids[number]).unwrap();
        let was_in = match joins {
            true => !channel.join(&groups[group]).unwrap(),
            false => channel.leave(&groups[group]),
        };
        assert_eq!(was_in, std::mem::replace(&mut is_in[group][number], joins));
        assert_eq!(groups[group].len(), is_in[group].iter().filter(|it| **it).count());
    }
    peers.into_iter().for_each(Peer::reset);
    rig.until(|_| groups.iter().all(ChannelGroup::is_empty));
}

#[test]
fn a_burst_keeps_its_order_across_groups_and_ends_for_a_member_that_leaves_in_it() {
    /// The second member leaves when it gets a `!`, and the third touches its channel after each message.
    struct Member(usize, [ChannelGroup; 2]);
    impl Handler for Member {
        fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
            self.1.iter().try_for_each(|group| channel.join(group).map(drop))
        }

        fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            Ok(())
        }

        fn write_message(&mut self, channel: &mut Channel<'_>, message: &[u8]) -> Result<()> {
            channel.write(message)?;
            match (self.0, message) {
                (1, b"!") => self.1.iter().for_each(|group| _ = channel.leave(group)),
                (2, _) => channel.set_tag(1),
                _ => {}
            }
            Ok(())
        }
    }
    let (groups, mut numbers) = ([(); 2].map(|()| ChannelGroup::new(1).unwrap()), 0..);
    let shared = groups.clone();
    let factory = move || Member(numbers.next().unwrap(), shared.clone());
    let mut rig = Rig::of_handlers(LoopConfig::new(), ChannelConfig::new(), factory);
    let mut peers = [1, 2, 3].map(|count| {
        let peer = rig.dial();
        rig.until(|_| groups[1].len() == count);
        peer
    });
    let (lens, mut all) = ([2, 700, 0, 30, 5000, 90, 3], Vec::<u8>::new());
    for number in 0..60 {
        let message = if number == 22 { b"!" } else { &BODY[number..][..lens[number % 7]] };
        groups[number / 5 % 2].write(message).unwrap();
        all.extend(message);
    }
    let before: usize = (0..22).map(|number| lens[number % 7]).sum();
    rig.assert_receive(&mut peers[..1], &all);
    rig.assert_receive(&mut peers[2..], &all);
    rig.assert_receive(&mut peers[1..2], &all[..=before]);
}

#[test]
fn the_default_write_message_takes_a_burst_at_once() {
    /// Notes who is given each message.
    struct Member(ChannelGroup, std::sync::mpsc::Sender<ChannelId>);
    impl Handler for Member {
        fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
            channel.join(&self.0).map(drop)
        }

        fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            Ok(())
        }

        fn write_message(&mut self, channel: &mut Channel<'_>, message: &[u8]) -> Result<()> {
            self.1.send(channel.id()).unwrap();
            bareloop_examples::Echo.write_message(channel, message)
        }
    }
    let (group, (log, order)) = (ChannelGroup::new(1).unwrap(), std::sync::mpsc::channel());
    let shared = group.clone();
    let factory = move || Member(shared.clone(), log.clone());
    let mut rig = Rig::of_handlers(LoopConfig::new(), ChannelConfig::new(), factory);
    let mut peers = [rig.dial(), rig.dial()];
    rig.until(|_| group.len() == 2);
    ["a", "b", "c"].into_iter().for_each(|message| _ = group.write(message).unwrap());
    rig.assert_receive(&mut peers, b"abc");
    let order: Vec<_> = order.try_iter().collect();
    assert_eq!(order, [[order[0]; 3], [order[5]; 3]].concat());
}

#[test]
fn closing_a_group_ends_each_member_cleanly_after_its_messages() {
    let (mut rig, group, mut peers) = start(ChannelConfig::new(), vec![LagPolicy::Reset; 2]);
    publish(&mut rig, &group, &mut peers[0], 2 * MB);
    group.close().unwrap();
    rig.until(|_| peers.iter_mut().all(Peer::has_ended));
    assert!(peers.iter().all(|peer| peer.received == BODY[..2 * MB] && peer.end == Some(Ok(()))));
    assert!(group.is_empty());
}

#[test]
fn a_member_that_is_ended_gets_what_was_written_before_and_then_a_clean_end() {
    let ends: [fn(&mut Channel<'_>); 2] = [|it| it.close(), |it| it.shutdown_output()];
    for (end, backlog) in ends.into_iter().flat_map(|end| [(end, 0), (end, 2 * MB)]) {
        let (mut rig, group, mut peers) = start(ChannelConfig::new(), vec![LagPolicy::Reset; 2]);
        publish(&mut rig, &group, &mut peers[0], backlog);
        let id = rig.channel_ids()[1];
        group.write(&BODY[backlog..][..10]).unwrap();
        end(&mut rig.event_loop.context().channel(id).unwrap());
        // Later messages do not keep it open.
        rig.until(|_| group.write(&b""[..]).is_ok() && peers[1].has_ended());
        assert!(peers[1].received == BODY[..backlog + 10] && peers[1].end == Some(Ok(())));
    }
}

#[test]
fn a_member_is_reset_if_its_loop_stops_before_a_message_has_reached_it() {
    let (rig, group, mut peers) = start(ChannelConfig::new(), vec![LagPolicy::Reset]);
    group.write("bye").unwrap();
    assert_eq!(rig.end_after_drop(&mut peers[0]), Some(Err(ErrorKind::ConnectionReset)));
}

#[test]
fn what_is_written_after_a_members_close_neither_counts_against_it_nor_waits_for_it() {
    let config = ChannelConfig::new().max_backlog(4 * MB as u32);
    for policy in [LagPolicy::Reset, LagPolicy::Skip, LagPolicy::Wait] {
        let (mut rig, group, mut peers) = start(config, vec![LagPolicy::Reset, policy]);
        let owed = if policy == LagPolicy::Skip { MB / 4 } else { 2 * MB };
        publish(&mut rig, &group, &mut peers[0], owed);
        let id = rig.channel_ids()[1];
        rig.event_loop.context().channel(id).unwrap().close();
        peers[0].received.clear();
        publish(&mut rig, &group, &mut peers[0], 10 * MB);
        assert!(group.room().unwrap().is_none());
        rig.until(|_| peers[1].has_ended());
        assert!(peers[1].received == BODY[..owed] && peers[1].end == Some(Ok(())));
    }
}

#[test]
fn a_member_that_skips_gets_the_close_of_its_group_whatever_is_written_after_that() {
    let (mut rig, group, mut peers) = start(ChannelConfig::new(), vec![LagPolicy::Skip]);
    for (number, message) in BODY[..4 * MB].chunks(MESSAGE).enumerate() {
        if number == 25 {
            group.close().unwrap();
        }
        group.write(message).unwrap();
        rig.turn();
    }
    rig.until(|_| peers[0].has_ended());
    assert!(peers[0].received == BODY[..25 * MESSAGE] && peers[0].end == Some(Ok(())));
}

#[test]
fn a_groups_messages_do_not_prolong_the_wait_for_a_handle_from_open() {
    struct Known(Speaker);
    impl Handler for Known {
        fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
            drop(channel.handle());
            self.0.open(channel)
        }

        fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            Ok(())
        }
    }
    let (group, pause) = (ChannelGroup::new(1).unwrap(), Duration::from_millis(10));
    let (shared, config) = (group.clone(), ChannelConfig::new().linger(20 * pause));
    let factory = move || Known(Speaker(shared.clone()));
    let mut rig = Rig::of_handlers(LoopConfig::new(), config, factory);
    let mut peer = rig.dial();
    rig.until(|_| group.len() == 1);
    peer.stream.shutdown_output().unwrap();
    let has_ended =
        (0..200).any(|_| group.write("!").is_ok() && rig.within(pause, |_| peer.has_ended()));
    assert!(has_ended && peer.end == Some(Ok(())));
}

#[test]
fn members_that_have_long_been_behind_pay_before_one_that_is_amid_a_larger_burst() {
    let groups: Arc<[_]> = (0..5).map(|_| ChannelGroup::new(1).unwrap()).collect();
    let (shared, config) = (groups.clone(), ChannelConfig::new().max_backlog(4 * MB as u32));
    let mut rig = Rig::serving(config, move |number, call, channel| match call {
        Call::Open => channel.join(&shared[number]).map(drop),
        _ => Ok(()),
    });
    let mut peers: Vec<_> = (0..5).map(|_| rig.connect()).collect();
    for (group, len) in groups.iter().zip([2, 2, 2, 2, 3]) {
        for message in BODY[..len * MB].chunks(MESSAGE) {
            group.write(message).unwrap();
            rig.turn();
        }
    }
    rig.assert_receive(&mut peers[4..], &BODY[..3 * MB]);
    rig.assert_reset(&mut peers[0]);
}

/// It has the default `end_of_input`, and writes its input to every member, itself too.
struct Speaker(ChannelGroup);

impl Handler for Speaker {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        channel.join(&self.0).map(drop)
    }

    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        Ok(channel.write_to_all(&self.0, Arc::<[u8]>::from(bytes)).map(drop)?)
    }
}

#[test]
fn a_member_whose_peer_ends_its_output_gets_every_message_and_then_the_end() {
    for backlog in [0, 100_000, 300_000] {
        let group = ChannelGroup::new(1).unwrap();
        let shared = group.clone();
        let factory = move || Speaker(shared.clone());
        let mut rig = Rig::of_handlers(LoopConfig::new(), ChannelConfig::new(), factory);
        let mut peer = rig.dial();
        rig.until(|_| group.len() == 1);
        for burst in BODY[..backlog].chunks(2000) {
            burst.chunks(20).for_each(|message| _ = group.write(message).unwrap());
            rig.turn();
        }
        if backlog == 0 {
            peer.send(&BODY[..1]);
        }
        peer.stream.shutdown_output().unwrap();
        rig.let_arrive();
        rig.settle();
        rig.until(|_| peer.has_ended());
        assert!(peer.received == BODY[..backlog.max(1)] && peer.end == Some(Ok(())));
    }
}

#[test]
fn three_hundred_members_share_one_copy_of_a_large_message() {
    let (mut rig, group, mut peers) = start(POOL_OF_4_MIB, vec![LagPolicy::Reset; 300]);
    let message = Arc::<[u8]>::from(&BODY[..300_000]);
    group.write(message.clone()).unwrap();
    rig.assert_receive(&mut peers, &message);
    rig.settle();
    assert_eq!(
        (rig.counters().waits_for(Shortage::OutputPool), Arc::strong_count(&message)),
        (0, 1)
    );
}

#[test]
fn a_member_that_pauses_delays_nobody_and_then_gets_15_mb() {
    let (mut rig, group, mut peers) = start(ChannelConfig::new(), vec![LagPolicy::Reset; 2]);
    publish(&mut rig, &group, &mut peers[0], 15 * MB);
    assert!(group.room().unwrap().is_none());
    rig.assert_receive(&mut peers[1..], &BODY[..15 * MB]);
}

#[test]
fn a_member_that_is_too_far_behind_is_reset_or_skips_whole_messages_as_it_chose() {
    let policies = vec![LagPolicy::Reset, LagPolicy::Reset, LagPolicy::Skip];
    let (mut rig, group, peers) = start(ChannelConfig::new().max_backlog(MIB as u32), policies);
    let (id, Ok([mut fast, mut cut, mut skipping])) =
        (rig.channel_ids()[2], <[Peer; 3]>::try_from(peers))
    else {
        panic!()
    };
    publish(&mut rig, &group, &mut fast, 6 * MB);
    rig.assert_reset(&mut cut);
    let skipped = rig.event_loop.context().channel(id).unwrap().take_skipped() as usize;
    rig.until(|_| skipping.pump() == 6 * MB - skipped * MESSAGE);
    let mut all = BODY.chunks(MESSAGE);
    assert!(skipped > 0 && skipping.received.chunks(MESSAGE).all(|got| all.any(|it| it == got)));
    assert!(skipping.received.ends_with(&BODY[6 * MB - MESSAGE..6 * MB]));
}

#[test]
fn a_sender_waits_for_a_member_that_chose_that_or_while_all_are_behind() {
    for policies in [
        vec![LagPolicy::Wait, LagPolicy::Reset],
        vec![LagPolicy::Reset],
        vec![LagPolicy::Reset, LagPolicy::Skip],
    ] {
        let skips = policies.contains(&LagPolicy::Skip);
        let (mut rig, group, mut peers) =
            start(ChannelConfig::new().max_backlog(MIB as u32), policies);
        let (members, _stalled) = (peers.len(), peers.pop_if(|_| skips));
        let mut sender = rig.connect();
        sender.send(&BODY[..8 * MB]);
        let mut go_on = |peers: &mut [Peer]| {
            sender.push();
            peers.iter_mut().map(Peer::pump).min()
        };
        while rig.within(QUIET, |_| go_on(&mut peers[1..]) == Some(usize::MAX))
            || group.room().unwrap().is_none()
        {}
        assert!(rig.bytes_read(members).len() < 2 * MB);
        rig.until(|rig| go_on(&mut peers) == Some(8 * MB) || rig.released() > 0);
        assert!(peers.iter().all(|peer| peer.received == BODY[..8 * MB]));
    }
}

#[test]
fn members_that_skip_pay_before_one_that_is_waited_for_in_another_group() {
    let config = ChannelConfig::new().max_backlog(MIB as u32);
    let (mut rig, _, mut peers) =
        start(config, [vec![LagPolicy::Wait], vec![LagPolicy::Skip; 6]].concat());
    let groups = [(); 7].map(|()| ChannelGroup::new(1).unwrap());
    for (id, group) in rig.channel_ids().into_iter().zip(&groups) {
        rig.event_loop.context().channel(id).unwrap().join(group).unwrap();
    }
    for group in &groups {
        BODY[..MB].chunks(MESSAGE).for_each(|message| _ = group.write(message).unwrap());
        rig.settle();
    }
    rig.assert_receive(&mut peers[..1], &BODY[..MB]);
}

#[test]
fn senders_that_wait_for_room_get_no_member_reset_when_many_groups_are_behind() {
    let (ample, scarce) = (ChannelConfig::new(), ChannelConfig::new().max_backlog(MIB as u32));
    for (config, count, channels) in
        [(ample, 80, 80), (ample, 80, 1), (scarce, 16, 16), (scarce, 16, 1)]
    {
        let (mut rig, _, mut peers) = start(config, vec![LagPolicy::Wait; channels]);
        let groups: Vec<_> = (0..count).map(|_| ChannelGroup::new(1).unwrap()).collect();
        for (id, group) in rig.channel_ids().into_iter().cycle().zip(&groups) {
            rig.event_loop.context().channel(id).unwrap().join(group).unwrap();
        }
        let (message, mut written) = (&BODY[..MESSAGE], vec![0; channels]);
        let has_room = |group: &ChannelGroup| group.room().unwrap().is_none();
        while rig.cuts() == 0 && groups.iter().any(has_room) {
            while groups.iter().any(has_room) {
                for (number, group) in groups.iter().enumerate().filter(|it| has_room(it.1)) {
                    written[number % channels] += group.write(message).unwrap();
                }
            }
            rig.settle();
        }
        assert_eq!(rig.cuts(), 0, "{count} groups, {channels} channels");
        rig.assert_receive(&mut peers[..1], &message.repeat(written[0]));
    }
}

#[test]
fn a_member_of_many_groups_is_reset_when_all_of_them_together_put_it_too_far_behind() {
    let (mut rig, _, mut peers) = start(ChannelConfig::new(), vec![LagPolicy::Reset]);
    let (id, groups) = (rig.channel_ids()[0], [(); 40].map(|()| ChannelGroup::new(1).unwrap()));
    for (number, group) in groups.iter().enumerate() {
        assert_eq!(rig.cuts(), 0, "after {number} MiB");
        rig.event_loop.context().channel(id).unwrap().join(group).unwrap();
        group.write(&BODY[..MIB]).unwrap();
        rig.settle();
        if number >= 32 && rig.cuts() > 0 {
            return rig.assert_reset(&mut peers[0]);
        }
    }
    panic!("it is 40 MiB behind");
}

#[test]
fn a_full_table_of_memberships_is_an_error() {
    let (mut rig, _group, _peers) =
        start(ChannelConfig::new().max_memberships(1), vec![LagPolicy::Reset]);
    let id = rig.channel_ids()[0];
    let joined = rig.event_loop.context().channel(id).unwrap().join(&ChannelGroup::new(1).unwrap());
    assert_eq!(
        joined.unwrap_err().to_string(),
        "too many channels are in groups: max_memberships is 1"
    );
}
