//! A write that a channel has refused leaves a hole, unless its writer takes it back.

use super::*;

const RECORD: usize = 20_000;
const RECORDS: usize = 200;

const TIGHT: ChannelConfig = ChannelConfig::new().max_backlog(1 << 20);

/// What a writer does with a refusal.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Habit {
    PassesItOn,
    OnlyLogsIt,
}

/// Writes one record by one of the ways that can be refused.
type Way = fn(&mut Channel<'_>, Vec<u8>) -> Result<()>;

type Tick = dyn FnMut(&mut Context<'_>) -> Result<()>;

const WAYS: [Way; 4] = [
    |channel, record| channel.write(&record),
    |channel, record| channel.write_message(&record),
    |channel, record| Ok(channel.write_buffer(record)?),
    |channel, record| Ok(channel.handle().write(record)?),
];

/// Runs a timer that writes the records and then closes, to a peer that reads nothing until about
/// half of them have been offered. Returns how the stream ends, and whether the peer has all.
fn stream_records(
    config: ChannelConfig,
    mut write: impl FnMut(&mut Channel<'_>, usize) -> Result<bool> + 'static,
) -> End {
    let mut rig = Rig::serving(config, |_, _, _| Ok(()));
    let (mut peer, id, ticks) = (rig.connect(), rig.channel_ids()[0], Log::new());
    let (log, mut next) = (ticks.share(), 0);
    let mut tick: Box<Tick> = Box::new(move |context: &mut Context<'_>| {
        log.push(());
        let Some(mut channel) = context.channel(id) else { return Ok(()) };
        if next == RECORDS {
            return channel.handle().close();
        }
        next += 1;
        write(&mut channel, next - 1).map(|is_done| next -= usize::from(!is_done))
    });
    let mut context = rig.event_loop.context();
    context.schedule_with_fixed_delay(MILLISECOND, MILLISECOND, move |it| tick(it)).unwrap();
    rig.until(|_| ticks.len() > RECORDS / 2);
    rig.until(|_| peer.has_ended());
    let all: Vec<u8> = (0..RECORDS).flat_map(|number| pattern(number, RECORD)).collect();
    assert!(all.starts_with(&peer.received), "the stream has gone on after a hole");
    assert!(peer.end != CLEAN || peer.received == all, "a cut stream has ended cleanly");
    peer.end
}

#[test]
fn a_timers_records_all_reach_a_peer_that_pauses_on_default_settings() {
    for way in WAYS.into_iter().take(3) {
        let write = move |channel: &mut Channel<'_>, number| {
            way(channel, pattern(number, RECORD)).map(|()| true)
        };
        assert_eq!(stream_records(ChannelConfig::new(), write), CLEAN);
    }
}

// Rule: a refused write leaves no silent hole.
#[test]
fn a_timer_whose_write_is_refused_resets_the_peer_whether_it_fails_or_only_logs() {
    for (way, habit) in
        WAYS.into_iter().flat_map(|it| [(it, Habit::PassesItOn), (it, Habit::OnlyLogsIt)])
    {
        let end = stream_records(TIGHT, move |channel, number| {
            match way(channel, pattern(number, RECORD)) {
                Err(error) if habit == Habit::PassesItOn => Err(error),
                _ => Ok(true),
            }
        });
        assert_eq!(end, RESET, "{habit:?}");
    }
}

#[test]
fn a_writer_that_takes_its_buffer_back_and_tries_again_delivers_everything() {
    let on_the_loop = stream_records(TIGHT, |channel, number| {
        Ok(channel.write_buffer(pattern(number, RECORD)).map_err(Rejected::into_inner).is_ok())
    });
    let through_a_handle = stream_records(TIGHT, |channel, number| {
        Ok(channel.handle().write(pattern(number, RECORD)).map_err(Rejected::into_inner).is_ok())
    });
    assert_eq!([on_the_loop, through_a_handle], [CLEAN; 2]);
}

#[test]
fn a_writer_that_drops_a_refusal_and_waits_for_room_delivers_everything() {
    let mut room = None::<ChannelFuture>;
    let write = move |channel: &mut Channel<'_>, number| {
        let is_waiting = room.as_ref().is_some_and(|room| room.outcome().is_none());
        if !is_waiting && channel.handle().write(pattern(number, RECORD)).is_err() {
            return channel.handle().room().map(|it| room = Some(it)).map(|()| false);
        }
        Ok(!is_waiting)
    };
    assert_eq!(stream_records(TIGHT, write), CLEAN);
}

#[test]
fn a_thread_that_panics_while_it_owns_a_handle_resets_the_peer() {
    let mut rig = Rig::serving(ChannelConfig::new(), echo);
    let (mut peer, id) = (rig.connect(), rig.channel_ids()[0]);
    let handle = rig.event_loop.context().channel(id).unwrap().handle();
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let owned = handle;
        owned.write(HALF).map(|()| boom())
    }))
    .unwrap_err();
    assert_eq!(rig.end_of(&mut peer), RESET);
}

#[test]
fn try_write_leaves_the_stream_whole_when_there_is_no_room() {
    let write = |channel: &mut Channel<'_>, number| channel.try_write(&pattern(number, RECORD));
    assert_eq!(stream_records(TIGHT, write), CLEAN);
}

// Rule: a refused write leaves no silent hole.
#[test]
fn a_handler_that_only_logs_a_refusal_cannot_close_cleanly() {
    let mut rig = Rig::replying_half(ChannelConfig::new(), |call, channel| match call {
        Call::Read(_) => channel.write(&vec![0; 3_000_000]),
        Call::Error(_) => {
            channel.close();
            Ok(())
        }
        _ => Ok(()),
    });
    let mut peer = rig.request();
    assert_eq!(rig.end_of(&mut peer), RESET);
}

#[test]
fn a_close_while_a_refusal_is_still_held_resets_the_peer() {
    let config = LoopConfig::new().max_tasks(1);
    let mut rig = Rig::with(config, ChannelConfig::new(), |_, _, _| Ok(()));
    let (mut peer, id) = (rig.connect(), rig.channel_ids()[0]);
    let handle = rig.event_loop.context().channel(id).unwrap().handle();
    handle.write(HALF).unwrap();
    let _refusal = handle.write(REST).unwrap_err();
    rig.until(|_| peer.pump() == HALF.len());
    handle.close().unwrap();
    assert_eq!(rig.end_of(&mut peer), RESET);
}

#[test]
fn a_post_to_a_channel_that_is_refused_and_dropped_resets_it_and_spares_the_slots_next_owner() {
    let config = LoopConfig::new().max_tasks(1);
    let mut rig = Rig::with(config, ChannelConfig::new().max_connections(1), echo);
    let (mut peer, id) = (rig.connect(), rig.channel_ids()[0]);
    let handle = rig.event_loop.context().channel(id).unwrap().handle();
    let refuse = || {
        handle.post(|_| ()).unwrap();
        handle.post(|channel| channel.write(REST)).unwrap_err();
    };
    refuse();
    assert_eq!(rig.end_of(&mut peer), RESET);

    let mut next = rig.connect();
    refuse();
    rig.assert_echoes(&mut next, 100);
    next.stream.shutdown_output().unwrap();
    assert_eq!(rig.end_of(&mut next), CLEAN);
}

#[test]
fn a_writer_that_waits_for_room_and_then_leaves_its_buffer_out_cannot_close_cleanly() {
    let mut rig = Rig::with(LoopConfig::new().max_tasks(1), ChannelConfig::new(), echo);
    let (mut peer, id) = (rig.connect(), rig.channel_ids()[0]);
    let handle = rig.event_loop.context().channel(id).unwrap().handle();
    handle.write(HALF).unwrap();
    handle.write(b" and").unwrap_err();
    let room = handle.room().unwrap();
    rig.until(|_| room.outcome().is_some());
    handle.write(b" the rest").unwrap();
    rig.settle();
    handle.close().unwrap();
    assert_eq!(rig.end_of(&mut peer), RESET);
}
