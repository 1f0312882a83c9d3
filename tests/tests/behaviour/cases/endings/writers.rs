//! A handle that a request has given out is owed until it is dropped, whatever else happens meanwhile.

use bareloop::pipeline::{IdleTimeout, Pipeline};

use super::owed::{LINGER, delegating};
use super::*;

#[test]
fn a_handle_that_has_been_silent_for_long_is_still_part_of_the_reply() {
    let (mut rig, handles) = delegating(ChannelConfig::new().linger(LINGER / 2));
    let mut peer = rig.await_half();
    rig.within(4 * LINGER, |_| false);
    rig.assert_shutdown_waits_for(&mut peer);
    handles.0.take()[0].write(REST).unwrap();
    rig.assert_whole(&mut peer);
}

#[test]
fn a_resume_leaves_a_handle_owed() {
    let (mut rig, handles) = delegating(ChannelConfig::new().linger(PATIENCE));
    let (mut peer, id) = (rig.await_half(), rig.channel_ids()[0]);
    rig.event_loop.context().channel(id).unwrap().pause_reading();
    handles.0.borrow()[0].post(|channel| channel.resume_reading()).unwrap();
    peer.stream.shutdown_output().unwrap();
    rig.let_arrive();
    rig.settle();
    handles.0.take()[0].write(REST).unwrap();
    rig.assert_whole(&mut peer);
}

/// A rig whose handlers write half a reply, and spawn a task with their handle for the rest.
fn spawning<F: Future<Output = Result<()>> + 'static>(
    finish: fn(Runtime<P>, ChannelHandle) -> F,
) -> Rig<impl Service<P>> {
    Rig::of_loop(|builder, listener| {
        let shared = Rc::new(RefCell::new(None::<Runtime<P>>));
        let own = shared.clone();
        let factory = move || {
            let runtime = own.borrow().clone().unwrap();
            OnRead(move |channel| {
                runtime.spawn(finish(runtime.clone(), channel.handle()))?;
                channel.write(HALF)
            })
        };
        let mut event_loop = builder.serve(ChannelConfig::new(), factory).unwrap();
        event_loop.listen(listener).unwrap();
        let (event_loop, runtime) = event_loop.with_runtime(RuntimeConfig::new()).unwrap();
        shared.replace(Some(runtime));
        event_loop
    })
}

#[test]
fn a_task_that_owns_a_handle_decides_how_its_stream_ends() {
    let mut rig = spawning(|_, handle| async move { Ok(handle.write(REST)?) });
    let mut peer = rig.last_request();
    rig.assert_whole(&mut peer);

    let mut rig = spawning(|runtime, handle| async move {
        runtime.sleep(MILLISECOND).await.and(Err(OOPS))?;
        handle.close()
    });
    let mut peer = rig.request();
    assert_eq!(rig.end_of(&mut peer), RESET);

    let mut rig = spawning(|runtime, handle| async move {
        runtime.sleep(PATIENCE).await?;
        handle.close()
    });
    let mut peer = rig.await_half();
    rig.assert_reset_at_the_deadline(&mut peer);
}

#[test]
fn a_timeout_does_not_count_the_time_that_a_handle_or_the_channels_timer_takes_to_answer() {
    for has_timer in [false, true] {
        let handles = Log::new();
        let log = handles.share();
        let mut rig = rig_of(move || {
            let log = log.share();
            let answer_later = OnRead(move |channel| {
                if has_timer {
                    channel.set_timer(PATIENCE / 4)
                } else {
                    log.push(channel.handle())
                }
                Ok(())
            });
            Pipeline::new().inbound(IdleTimeout::new(LINGER)).inbound(answer_later)
        });
        let mut peer = rig.request();
        rig.let_arrive();
        assert!(!rig.within(4 * LINGER, |_| peer.has_ended()));
    }
}

/// A peer that has ended its output keeps the only slot, until another client waits for that.
fn assert_slot_is_kept_until_wanted(rig: &mut Rig<impl Service<P>>) {
    let mut first = rig.await_half();
    first.stream.shutdown_output().unwrap();
    assert!(!rig.within(4 * LINGER, |_| first.has_ended()));
    let mut second = rig.request();
    assert!(rig.within(PROMPTLY, |_| second.pump() == HALF.len()));
    assert_eq!(rig.end_of(&mut first), RESET);
}

#[test]
fn a_paused_channel_whose_peer_has_closed_gives_its_slot_to_a_client_that_waits() {
    let config = ChannelConfig::new().linger(LINGER).max_connections(1);
    let mut rig = Rig::of_handlers(LoopConfig::new(), config, || {
        OnRead(|channel| channel.write(HALF).map(|()| channel.pause_reading()))
    });
    assert_slot_is_kept_until_wanted(&mut rig);
}

#[test]
fn a_channel_that_its_handler_keeps_after_the_end_of_input_gives_its_slot_to_a_client_that_waits() {
    let config = ChannelConfig::new().linger(LINGER).max_connections(1);
    let mut rig = Rig::serving(config, |_, call, channel| match call {
        Call::Read(_) => channel.write(HALF),
        _ => Ok(()),
    });
    assert_slot_is_kept_until_wanted(&mut rig);
}

#[test]
fn upstreams_that_fill_the_table_do_not_keep_a_peer_that_may_have_left() {
    let silent = Rc::new(Cell::new(None));
    let config = ChannelConfig::new().linger(LINGER).max_connections(4);
    let mut rig = Rig::of_handlers(LoopConfig::new(), config, || {
        OnRead(|channel| channel.context().connect(silent.get().unwrap(), PATIENCE).map(drop))
    });
    let listener = Listener::bind_with(&rig.platform, "127.0.0.1:0", SMALL).unwrap();
    silent.set(listener.local_address().ok());
    let mut first = rig.last_request();
    assert!(!rig.within(2 * LINGER, |_| first.has_ended()));
    let _second = rig.last_request();
    assert_eq!((rig.end_of(&mut first), rig.errors.get()), (RESET, vec![]));
}

#[test]
fn work_that_is_detached_holds_up_no_end() {
    let handles = Log::new();
    let mut rig =
        Rig::of_handlers(LoopConfig::new(), ChannelConfig::new().linger(PATIENCE), || {
            OnRead(|channel| {
                let id = channel.id();
                channel.context().detached(|context| {
                    handles.push(context.channel(id).unwrap().handle());
                    context.schedule(PATIENCE / 2, |_| ())
                })?;
                // What follows is owed again.
                channel
                    .context()
                    .schedule(LINGER, move |it| it.channel(id).unwrap().write(REST))?;
                channel.write(HALF)
            })
        });
    let mut peer = rig.last_request();
    rig.assert_whole(&mut peer);
}
