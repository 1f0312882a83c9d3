//! A peer that has ended its input waits for whatever may still answer it, and for nothing else.

use bareloop::pipeline::{IdleTimeout, Pipeline};

use super::owed::delegating;
use super::*;

const LINGER: Duration = Duration::from_millis(20);
/// Longer than any time that follows from the linger.
const LATE: Duration = Duration::from_millis(300);
const TIMEOUT: Duration = Duration::from_secs(600);

type Step = fn(&mut Channel<'_>) -> Result<()>;

/// Answers with half a reply. Its own timer writes the rest.
struct Scripted {
    open: Step,
    read: Step,
}

impl Handler for Scripted {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        (self.open)(channel)
    }

    fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        channel.write(HALF).and((self.read)(channel))
    }

    fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        channel.write(REST)
    }
}

fn scripted(config: ChannelConfig, open: Step, read: Step) -> Rig<impl Service<P>> {
    Rig::of_handlers(LoopConfig::new(), config, move || Scripted { open, read })
}

fn nothing(_: &mut Channel<'_>) -> Result<()> {
    Ok(())
}

fn set_timer<const MILLIS: u128>(channel: &mut Channel<'_>) -> Result<()> {
    channel.set_timer(Duration::from_millis(MILLIS as u64));
    Ok(())
}

fn schedule<const MILLIS: u128>(channel: &mut Channel<'_>) -> Result<()> {
    let (id, delay) = (channel.id(), Duration::from_millis(MILLIS as u64));
    channel.context().schedule(delay, move |it| it.channel(id).unwrap().write(REST))?;
    Ok(())
}

fn repeat<const MILLIS: u128>(channel: &mut Channel<'_>) -> Result<()> {
    let (id, period) = (channel.id(), Duration::from_millis(MILLIS as u64));
    let finish = move |it: &mut Context<'_>| match it.channel(id) {
        Some(mut channel) if channel.is_open() => channel.write(REST).map(|()| channel.close()),
        _ => Ok(()),
    };
    channel.context().schedule_at_fixed_rate(period, period, finish)?;
    Ok(())
}

const SET_LATE: Step = set_timer::<{ LATE.as_millis() }>;
const SET_TIMEOUT: Step = set_timer::<{ TIMEOUT.as_millis() }>;
const SCHEDULE_TIMEOUT: Step = schedule::<{ TIMEOUT.as_millis() }>;

// Rule: a cut stream never ends like a whole one.
#[test]
fn a_reply_that_has_begun_waits_for_a_timer_of_any_length() {
    let reads: [Step; 3] =
        [SET_LATE, schedule::<{ LATE.as_millis() }>, repeat::<{ LATE.as_millis() }>];
    for (open, read) in [nothing, SET_TIMEOUT].into_iter().flat_map(|it| reads.map(|r| (it, r))) {
        let mut rig = scripted(ChannelConfig::new().linger(LINGER), open, read);
        let mut peer = rig.last_request();
        rig.assert_whole(&mut peer);
    }
}

#[test]
fn a_reply_that_has_begun_waits_for_a_handle_however_long_that_is_silent() {
    let (mut rig, handles) = delegating(ChannelConfig::new().linger(LINGER));
    let mut peer = rig.last_request();
    assert!(!rig.within(LATE, |_| peer.has_ended()));
    handles.0.take()[0].write(REST).unwrap();
    rig.assert_whole(&mut peer);
}

#[test]
fn a_timeout_that_has_come_and_is_set_again_is_a_series_of_parts() {
    let mut rig = Rig::of_handlers(LoopConfig::new(), ChannelConfig::new().linger(LINGER), || {
        struct Series(std::vec::IntoIter<&'static [u8]>);
        impl Handler for Series {
            fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
                SET_LATE(channel)
            }

            fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
                Ok(())
            }

            fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
                self.0.next().map_or(Ok(()), |part| channel.write(part).and(SET_LATE(channel)))
            }
        }
        Series(vec![HALF, REST].into_iter())
    });
    let mut peer = rig.await_half();
    peer.stream.shutdown_output().unwrap();
    rig.assert_whole(&mut peer);
}

/// What `open` and `read` can do that leaves no reply owed.
const NO_REPLIES: [(Step, Step); 5] = [
    (SET_TIMEOUT, nothing),
    (SET_TIMEOUT, SET_TIMEOUT),
    (SCHEDULE_TIMEOUT, nothing),
    // It has no id to reach the channel with.
    (nothing, |it| Ok(it.context().schedule(TIMEOUT, |_| ()).map(drop)?)),
    (nothing, |it| {
        let timer = it.context().schedule(PROMPTLY, |_| ())?;
        it.context().cancel(timer);
        Ok(())
    }),
];

#[test]
fn a_timer_that_is_no_reply_holds_up_neither_the_end_of_input_nor_a_shutdown() {
    for (open, read) in NO_REPLIES {
        let mut rig = scripted(ChannelConfig::new(), open, read);
        let (mut ended, mut idle) = (rig.last_request(), rig.await_half());
        assert_eq!((rig.end_of(&mut ended), &ended.received[..]), (CLEAN, HALF));
        rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
        assert_eq!(rig.end_of(&mut idle), CLEAN);
    }
}

#[test]
fn a_shutdown_or_an_idle_timeout_that_cannot_wait_for_a_replys_timer_resets_at_once() {
    let mut rig = scripted(ChannelConfig::new(), nothing, SET_TIMEOUT);
    let mut peer = rig.await_half();
    rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
    assert_eq!(rig.end_of(&mut peer), RESET);

    let half = OnRead(|channel| channel.write(HALF).and(SET_TIMEOUT(channel)));
    let mut rig =
        rig_of(|| Pipeline::new().inbound(IdleTimeout::new(LINGER)).inbound(half.clone()));
    let mut peer = rig.await_half();
    assert_eq!(rig.end_of(&mut peer), RESET);
}

/// What `read` can start that may never write.
const SILENT: [Step; 4] = [
    SET_TIMEOUT,
    SCHEDULE_TIMEOUT,
    |it| Ok(it.context().schedule_at_fixed_rate(PROMPTLY, PROMPTLY, |_| ()).map(drop)?),
    |it| {
        let (handle, mut context) = (it.handle(), it.context());
        Ok(context.detached(|it| it.schedule(TIMEOUT, move |_| drop(handle))).map(drop)?)
    },
];

#[test]
fn a_peer_that_waits_for_something_silent_is_reset_when_slots_are_short() {
    for read in SILENT {
        let mut rig = scripted(ChannelConfig::new().max_connections(1), nothing, read);
        let mut peer = rig.last_request();
        assert_eq!((rig.end_of(&mut peer), peer.pump()), (RESET, HALF.len()));
    }
}

#[test]
fn a_peer_that_began_to_wait_while_slots_were_free_is_reset_once_they_are_short() {
    let mut rig = scripted(ChannelConfig::new().max_connections(4), nothing, SET_TIMEOUT);
    let mut first = rig.last_request();
    assert!(!rig.within(LINGER, |_| first.has_ended()));
    let _others = [rig.await_half(), rig.await_half()];
    assert_eq!(rig.end_of(&mut first), RESET);
}
