//! Work that a channel's callback starts is part of that channel's reply.

use super::*;

/// What deferred work does when its time comes.
type Finish = fn(&mut Context<'_>, ChannelId) -> Result<()>;

/// The ways for a callback to have work done later.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Later {
    Post,
    PostThroughHandle,
    Timer,
    TimerThroughHandle,
    RepeatingTimer,
    Job,
    Room,
    /// A post that starts a timer, which starts a job.
    Chain,
}

const ALL: [Later; 8] = {
    use Later::*;
    [Post, PostThroughHandle, Timer, TimerThroughHandle, RepeatingTimer, Job, Room, Chain]
};
const DELAY: Duration = Duration::from_millis(60);

impl Later {
    fn start(
        self,
        context: &mut Context<'_>,
        (id, pool, finish): (ChannelId, SlowPool, Finish),
    ) -> Result<()> {
        let (handle, work) = (context.handle(), move |it: &mut Context<'_>| finish(it, id));
        match self {
            Self::Post => context.post(work)?,
            Self::PostThroughHandle => handle.post(work)?,
            Self::Timer => _ = context.schedule(DELAY, work)?,
            Self::TimerThroughHandle => _ = handle.schedule(DELAY, work)?,
            Self::RepeatingTimer => _ = context.schedule_at_fixed_rate(DELAY, PATIENCE, work)?,
            Self::Job => pool.0.run(pool.work()).on_loop(&handle, move |it, _| work(it))?,
            Self::Room => handle.room()?.then(move |it, _| work(it))?,
            Self::Chain => context.post(move |context| {
                let job = move |it: &mut Context<'_>| Self::Job.start(it, (id, pool, finish));
                context.schedule(DELAY / 2, job).map(drop).map_err(Error::from)
            })?,
        }
        Ok(())
    }
}

/// A server on default settings that answers with half a reply, and leaves the rest for later.
struct Deferring {
    rig: Rig<Channels<Deferrer, Factory, P>>,
    pool: SlowPool,
    later: Later,
}

type Factory = Box<dyn FnMut() -> Deferrer>;
type Deferrer = OnRead<Box<dyn FnMut(&mut Channel<'_>) -> Result<()>>>;

impl Deferring {
    fn new(later: Later, pauses: bool, finish: Finish) -> Self {
        println!("{later:?}, paused: {pauses}");
        let pool = SlowPool::new(&platform());
        let shared = pool.clone();
        let factory = move || -> Deferrer {
            let pool = shared.clone();
            OnRead(Box::new(move |channel| {
                channel.write(HALF)?;
                pauses.then(|| channel.pause_reading());
                let id = channel.id();
                later.start(&mut channel.context(), (id, pool.clone(), finish))
            }))
        };
        Self { rig: rig_of(Box::new(factory)), pool, later }
    }

    /// Lets the work take its time, and reads to the end of the stream.
    fn end_of(&mut self, peer: &mut Peer) -> End {
        if let Later::Job | Later::Chain = self.later {
            // A job that has yet to be started would find the pool's thread gone.
            self.rig.until(|_| peer.pump() >= HALF.len());
            self.rig.within(DELAY, |_| false);
            self.rig.event_loop.drive().unwrap();
            self.pool.finish();
        }
        self.rig.end_of(peer)
    }
}

fn write_the_rest(context: &mut Context<'_>, id: ChannelId) -> Result<()> {
    let Some(mut channel) = context.channel(id) else { return Ok(()) };
    channel.write(REST).map(|()| channel.close())
}

// Rule: a failure that comes later still resets.
#[test]
fn work_that_fails_resets_the_channel_that_started_it_and_frees_its_slot() {
    let failures: [Finish; 3] = [
        |_, _| Err(OOPS),
        |context, id| context.channel(id).unwrap().write(b" and").and(Err(OOPS)),
        |_, _| {
            boom();
            Ok(())
        },
    ];
    for (later, pauses) in ALL.into_iter().flat_map(|later| [(later, true), (later, false)]) {
        for failure in failures {
            let mut server = Deferring::new(later, pauses, failure);
            let mut peer = server.rig.request();
            assert_eq!(server.end_of(&mut peer), RESET);
            server.rig.until(|rig| rig.event_loop.context().channel_count() == 0);
            assert_eq!(server.rig.errors.len(), 1);
        }
    }
}

#[test]
fn work_that_nobody_started_resets_only_the_channel_that_it_last_reached_when_it_fails() {
    let mut rig = Rig::serving(ChannelConfig::new(), echo);
    let (mut spared, mut cut, ids) = (rig.connect(), rig.connect(), rig.channel_ids());
    let fail = move |context: &mut Context<'_>| {
        context.channel(ids[0]).unwrap().write(WHOLE)?;
        context.channel(ids[1]).unwrap().write(HALF).and(Err(OOPS))
    };
    rig.event_loop.context().post(fail).unwrap();
    assert_eq!(rig.end_of(&mut cut), RESET);
    spared.stream.shutdown_output().unwrap();
    rig.assert_whole(&mut spared);
}

#[test]
fn the_end_of_a_peers_input_waits_for_the_work_that_its_request_started() {
    for later in ALL {
        let mut server = Deferring::new(later, false, write_the_rest);
        let mut peer = server.rig.request();
        peer.stream.shutdown_output().unwrap();
        server.rig.let_arrive();
        assert_eq!((server.end_of(&mut peer), &peer.received[..]), (CLEAN, WHOLE));
    }
}

#[test]
fn the_end_of_a_peers_input_closes_the_channel_as_soon_as_that_work_is_done() {
    for later in ALL.into_iter().filter(|later| *later != Later::RepeatingTimer) {
        let mut server = Deferring::new(later, false, |context, id| {
            context.channel(id).map_or(Ok(()), |mut channel| channel.write(REST))
        });
        let (mut peer, start) = (server.rig.request(), server.rig.now());
        peer.stream.shutdown_output().unwrap();
        assert_eq!((server.end_of(&mut peer), &peer.received[..]), (CLEAN, WHOLE));
        assert!(server.rig.now() - start < Duration::from_secs(4), "it has waited for the linger");
    }
}

#[test]
fn a_shutdown_waits_for_the_work_that_a_request_started() {
    for later in ALL {
        let mut server = Deferring::new(later, false, write_the_rest);
        let mut peer = server.rig.await_half();
        server.rig.event_loop.handle().shutdown(MILLISECOND, LONG_TIMEOUT);
        assert_eq!((server.end_of(&mut peer), &peer.received[..]), (CLEAN, WHOLE));
    }
}

#[test]
fn a_timer_that_outlasts_a_shutdown_or_a_stop_resets_the_channel_that_started_it() {
    for is_graceful in [true, false] {
        let mut rig = rig_of(|| {
            OnRead(|channel| {
                let id = channel.id();
                channel.context().schedule(PATIENCE, move |it| write_the_rest(it, id))?;
                channel.write(HALF)
            })
        });
        let (mut peer, handle) = (rig.await_half(), rig.event_loop.handle());
        if is_graceful {
            handle.shutdown(QUIET_PERIOD, SHORT_TIMEOUT)
        } else {
            handle.stop()
        }
        assert_eq!(rig.end_of(&mut peer), RESET);
    }
}

#[test]
fn peers_that_have_left_do_not_fill_the_table_while_their_idle_timers_run() {
    let config = ChannelConfig::new().max_connections(4);
    let mut rig = Rig::of_handlers(LoopConfig::new(), config, || {
        OnRead(|channel| channel.write(WHOLE).map(|()| channel.set_timer(PATIENCE / 2)))
    });
    for _ in 0..20 {
        let mut peer = rig.request();
        assert!(rig.within(PROMPTLY, |_| peer.pump() == WHOLE.len()));
    }
}

/// Fails in mid-reply, and only logs that.
struct Logging;

impl Handler for Logging {
    fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        channel.write(HALF).and(Err(OOPS))
    }

    fn error(&mut self, _: &mut Channel<'_>, _: Error) -> Result<()> {
        Ok(())
    }
}

#[test]
fn after_an_error_that_was_only_logged_the_loop_does_not_end_the_stream_cleanly_by_itself() {
    for shuts_down in [false, true] {
        let mut rig = rig_of(|| Logging);
        let mut peer = rig.await_half();
        match shuts_down {
            true => rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT),
            false => peer.stream.shutdown_output().unwrap(),
        }
        assert_eq!(rig.end_of(&mut peer), RESET);
    }
}
