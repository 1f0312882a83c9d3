//! Replies that are owed by something other than a post, a near timer or a job.

use bareloop::port::{PortConfig, PortStream};

use super::*;

pub(super) const LINGER: Duration = Duration::from_millis(100);

impl<S: Service<P>> Rig<S> {
    /// Sends a request, ends its input, and lets the server see both.
    pub(super) fn last_request(&mut self) -> Peer {
        let peer = self.request();
        peer.stream.shutdown_output().unwrap();
        self.let_arrive();
        self.settle();
        peer
    }
}

/// A rig whose handlers write half a reply, and give a handle to the test for the rest.
pub(super) fn delegating(config: ChannelConfig) -> (Rig<impl Service<P>>, Log<ChannelHandle>) {
    let handles = Log::new();
    let log = handles.share();
    let factory = move || {
        let log = log.share();
        OnRead(move |channel| channel.write(HALF).map(|()| log.push(channel.handle())))
    };
    (Rig::of_handlers(LoopConfig::new(), config, factory), handles)
}

#[test]
fn the_end_of_a_peers_input_waits_for_a_handle_that_its_request_gave_out() {
    let (mut rig, handles) = delegating(ChannelConfig::new().linger(PATIENCE));
    let mut peer = rig.last_request();
    let handle = handles.0.take()[0].clone();
    rig.settle();
    handle.write(REST).unwrap();
    drop(handle);
    rig.assert_whole(&mut peer);
}

#[test]
fn an_operation_that_a_request_starts_on_a_port_is_part_of_the_reply() {
    for (has_failed, expected) in [(false, (CLEAN, WHOLE)), (true, (RESET, HALF))] {
        let upstream = Rc::new(RefCell::new(None::<PortStream<P>>));
        let mut rig = rig_of(|| {
            OnRead(|channel| {
                let (id, handle) = (channel.id(), channel.context().handle());
                let rest = move |it: &mut Context<'_>| it.channel(id).unwrap().write(REST);
                let read = upstream.take().unwrap().read([0]);
                read.then(move |read| _ = read.result.map(|()| handle.post(rest)))?;
                channel.write(HALF)
            })
        });
        let mut threads = PortThreads::start(&rig.platform, PortConfig::new(), 1);
        let (near, far) = connection(&rig.platform);
        upstream.replace(threads.port.adopt(near).ok());
        let mut peer = rig.last_request();
        assert!(!peer.has_ended());
        if has_failed {
            Peer::new(far).reset()
        } else {
            _ = far.write(b"!").unwrap()
        }
        while !rig.within(MILLISECOND, |_| peer.has_ended()) {
            threads.pass(MILLISECOND);
        }
        assert_eq!((peer.end, &peer.received[..]), expected);
    }
}

#[test]
fn an_operation_that_ends_as_closed_cuts_the_reply_unless_its_owner_closed_the_stream() {
    for (is_by_owner, end) in [(true, CLEAN), (false, RESET)] {
        let upstream = RefCell::new(None::<PortStream<P>>);
        let mut rig = rig_of(|| {
            OnRead(|channel| {
                upstream.borrow().as_ref().unwrap().read([0]).then(drop)?;
                channel.write(HALF)
            })
        });
        let mut threads = PortThreads::start(&rig.platform, PortConfig::new(), 1);
        let (near, _far) = connection(&rig.platform);
        upstream.replace(threads.port.adopt(near).ok());
        let mut peer = rig.last_request();
        match is_by_owner {
            true => upstream.take().unwrap().close(),
            false => threads.port.shutdown(),
        }
        while !rig.within(MILLISECOND, |_| peer.has_ended()) {
            threads.pass(MILLISECOND);
        }
        assert_eq!(peer.end, end);
    }
}

#[test]
fn a_shutdown_waits_for_a_handle_that_a_request_gave_out() {
    let (mut rig, handles) = delegating(ChannelConfig::new());
    let mut peer = rig.await_half();
    rig.assert_shutdown_waits_for(&mut peer);
    handles.0.take()[0].write(REST).unwrap();
    rig.assert_whole(&mut peer);
}

/// Keeps a handle from `open`, and answers through it.
struct Registered(Option<ChannelHandle>);

impl Handler for Registered {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.0 = Some(channel.handle());
        Ok(())
    }

    fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        Ok(self.0.as_ref().unwrap().write(WHOLE)?)
    }
}

#[test]
fn a_handle_from_open_that_is_silent_is_no_unfinished_reply() {
    let config = ChannelConfig::new().linger(LINGER);
    let mut rig = Rig::of_handlers(LoopConfig::new(), config, || Registered(None));
    let mut silent = rig.dial();
    silent.stream.shutdown_output().unwrap();
    assert_eq!(rig.end_of(&mut silent), CLEAN);
    let mut peer = rig.last_request();
    rig.assert_whole(&mut peer);
}

/// Gives its handle away in `open`, as to a thread that streams to the peer.
struct Producing(Log<ChannelHandle>);

impl Handler for Producing {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.0.push(channel.handle());
        Ok(())
    }

    fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

#[test]
fn the_end_of_input_waits_for_as_long_as_a_handle_from_open_goes_on_writing() {
    let handles = Log::new();
    let mut rig = rig_of(|| Producing(handles.share()));
    let mut peer = rig.last_request();
    let handle = handles.0.take().remove(0);
    for part in [HALF, REST] {
        assert!(!rig.within(Duration::from_millis(1100), |_| peer.has_ended()));
        handle.write(part).unwrap();
    }
    rig.assert_whole(&mut peer);
}

#[test]
fn a_shutdown_waits_for_a_handle_from_open_that_goes_on_writing() {
    let handles = Log::new();
    let mut rig = rig_of(|| Producing(handles.share()));
    let mut peer = rig.request();
    rig.until(|_| handles.len() == 1);
    rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
    assert!(!rig.within(10 * QUIET_PERIOD, |_| peer.has_ended()));
    handles.0.take()[0].write(WHOLE).unwrap();
    rig.assert_whole(&mut peer);
}

/// Asks an upstream for the rest of a reply. The upstream's own channel has the same handler.
struct Forwarding(Address, Rc<Cell<Option<ChannelId>>>);

impl Handler for Forwarding {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        if !channel.is_accepted() {
            channel.close();
            return channel.context().channel(self.1.get().unwrap()).unwrap().write(bytes);
        }
        self.1.set(Some(channel.id()));
        channel.write(HALF)?;
        channel.context().connect(self.0, PATIENCE)?.when(Milestone::Connected, |_, made| made)
    }
}

fn forwarding() -> (Rig<impl Service<P>>, Listener<P>) {
    let (address, client) = (Rc::new(Cell::new(None)), Rc::default());
    let upstream = address.clone();
    let rig = rig_of(move || Forwarding(upstream.get().unwrap(), Rc::clone(&client)));
    let listener = Listener::bind_with(&rig.platform, "127.0.0.1:0", SMALL).unwrap();
    address.set(listener.local_address().ok());
    (rig, listener)
}

#[test]
fn the_end_of_a_peers_input_waits_for_a_channel_that_its_request_connected() {
    let (mut rig, listener) = forwarding();
    let mut peer = rig.last_request();
    listener.accept().unwrap().write(REST).unwrap();
    rig.assert_whole(&mut peer);
}

/// Does in `open` what `Forwarding` does for a request.
struct SpeakingFirst(Forwarding);

impl Handler for SpeakingFirst {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        if channel.is_accepted() { self.0.read(channel, b"") } else { Ok(()) }
    }

    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        if channel.is_accepted() { Ok(()) } else { self.0.read(channel, bytes) }
    }
}

#[test]
fn the_end_of_a_peers_input_waits_for_a_channel_that_open_connected() {
    let (address, client) = (Cell::new(None), Rc::default());
    let mut rig = rig_of(|| SpeakingFirst(Forwarding(address.get().unwrap(), Rc::clone(&client))));
    let listener = Listener::bind_with(&rig.platform, "127.0.0.1:0", SMALL).unwrap();
    address.set(listener.local_address().ok());
    let mut peer = rig.last_request();
    listener.accept().unwrap().write(REST).unwrap();
    rig.assert_whole(&mut peer);
}

#[test]
fn a_connect_whose_failure_nothing_handles_resets_the_channel_that_started_it() {
    let (mut rig, _) = forwarding();
    let mut peer = rig.request();
    assert_eq!(rig.end_of(&mut peer), RESET);
}

#[test]
fn a_paused_channel_is_reset_once_the_handle_that_it_waited_for_has_been_dropped() {
    let handles = Log::new();
    let log = handles.share();
    let config = ChannelConfig::new().linger(LINGER / 2);
    let mut rig = Rig::of_handlers(LoopConfig::new(), config, move || {
        let log = log.share();
        OnRead(move |channel| {
            channel.pause_reading();
            channel.write(HALF).map(|()| log.push(channel.handle()))
        })
    });
    let mut peer = rig.await_half();
    let handle = handles.0.take().remove(0);
    assert!(!rig.within(8 * LINGER, |_| peer.has_ended()) && !handle.is_closed());
    drop(handle);
    assert_eq!(rig.end_of(&mut peer), RESET);
}

#[test]
fn a_handle_tells_when_its_channel_has_closed() {
    let (mut rig, handles) = delegating(ChannelConfig::new());
    rig.await_half().reset();
    let handle = handles.0.take().remove(0);
    rig.until(|_| handle.is_closed());
    let _next = rig.await_half();
    assert!(handle.is_closed() && !handles.0.take()[0].is_closed());
}

#[test]
fn a_clients_reset_ends_the_connection_that_was_made_for_it_unless_another_has_used_that() {
    for is_shared in [false, true] {
        let (mut rig, listener) = forwarding();
        let peer = rig.await_half();
        rig.settle();
        let (mut upstream, ids) = (Peer::new(listener.accept().unwrap()), rig.channel_ids());
        if is_shared {
            rig.event_loop.context().channel(ids[1]).unwrap().write(b"?").unwrap();
        }
        peer.reset();
        rig.until(|rig| rig.event_loop.context().channel(ids[0]).is_none());
        rig.within(LINGER, |_| upstream.has_ended());
        assert_eq!(upstream.end, if is_shared { None } else { RESET });
    }
}

/// A rig whose handlers write half a reply, and leave the rest to the `then` of a job.
fn pooling(work: fn()) -> (Rig<impl Service<P>>, SlowPool) {
    let pool = SlowPool::new(&platform());
    let shared = pool.clone();
    let rig = rig_of(move || {
        let pool = shared.clone();
        OnRead(move |channel| {
            let (id, handle, stop) = (channel.id(), channel.context().handle(), pool.work());
            let rest = move |it: &mut Context<'_>| it.channel(id).unwrap().write(REST);
            let job = pool.0.run(move || (stop(), work()));
            job.then(move |outcome| _ = outcome.map(|_| handle.post(rest)))?;
            channel.write(HALF)
        })
    });
    (rig, pool)
}

#[test]
fn a_job_whose_handler_runs_on_the_pool_is_part_of_the_reply_too() {
    for (work, expected) in [((|| ()) as fn(), (CLEAN, WHOLE)), (boom, (RESET, HALF))] {
        let (mut rig, pool) = pooling(work);
        let mut peer = rig.last_request();
        assert!(!peer.has_ended());
        pool.finish();
        assert_eq!((rig.end_of(&mut peer), &peer.received[..]), expected);
    }
}

/// Starts work that a loop with no room refuses, and keeps the refusal if it is told to.
type Start = fn(&mut Context<'_>, bool);

fn settle_for<T, U>(started: Result<T, Rejected<U>>, takes_back: bool) {
    let refusal = started.map(drop).unwrap_err();
    takes_back.then(|| refusal.into_inner());
}

#[test]
fn work_that_was_refused_leaves_a_reply_unfinished_until_the_handler_deals_with_that() {
    let starts: [Start; 6] = [
        |it, back| settle_for(it.post(|_| ()), back),
        |it, back| settle_for(it.handle().post(|_| ()), back),
        |it, back| settle_for(it.schedule(LINGER, |_| ()), back),
        |it, back| settle_for(it.handle().schedule(LINGER, |_| ()), back),
        |it, back| {
            settle_for(it.watch(connection(&platform()).0, Interest::READ, |_, _, _| ()), back)
        },
        |it, back| {
            settle_for(
                SlowPool::new(&platform()).0.run(|| ()).on_loop(&it.handle(), |_, _| ()),
                back,
            )
        },
    ];
    for (number, start) in starts.into_iter().enumerate() {
        for (takes_back, writes, end) in
            [(false, false, RESET), (true, false, CLEAN), (false, true, CLEAN)]
        {
            let config = LoopConfig::new().max_tasks(0).max_timers(0);
            let mut rig = Rig::of_handlers(config, ChannelConfig::new(), || {
                OnRead(move |channel| {
                    channel.write(HALF)?;
                    start(&mut channel.context(), takes_back);
                    if writes { channel.write(REST) } else { Ok(()) }
                })
            });
            let mut peer = rig.last_request();
            assert_eq!(rig.end_of(&mut peer), end, "way {number}");
        }
    }
}

#[test]
fn a_repeating_timer_ends_when_it_only_looks_for_the_channel_that_started_it() {
    for serves_others in [false, true] {
        let (captured, runs) = (Rc::new(()), Log::new());
        let (weak, log) = (Rc::downgrade(&captured), runs.share());
        let mut rig = rig_of(move || {
            let (weak, log) = (weak.clone(), log.share());
            OnRead(move |channel| {
                let (id, held, log) = (channel.id(), weak.upgrade(), log.share());
                let tick = move |context: &mut Context<'_>| {
                    let is_there = context.channel(id).is_some();
                    serves_others.then(|| context.for_each_channel(|_| ()));
                    log.push((is_there, held.is_some()));
                };
                channel.context().schedule_at_fixed_rate(MILLISECOND, MILLISECOND, tick)?;
                channel.write(HALF)
            })
        });
        rig.await_half().reset();
        let has_gone_on = || runs.get().iter().filter(|run| !run.0).count() > 10;
        rig.until(|_| has_gone_on() || Rc::strong_count(&captured) == 1);
        assert_eq!(has_gone_on(), serves_others);
    }
}

#[test]
fn a_shutdown_keeps_a_silent_upstream_open_while_a_client_waits_for_it() {
    let (mut rig, listener) = forwarding();
    let mut peer = rig.await_half();
    rig.assert_shutdown_waits_for(&mut peer);
    listener.accept().unwrap().write(REST).unwrap();
    rig.assert_whole(&mut peer);
}
