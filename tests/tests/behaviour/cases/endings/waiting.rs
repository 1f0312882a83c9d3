//! A peer that has ended its input waits for whatever may still answer it, and for nothing else.

use bareloop::pipeline::{IdleTimeout, Notice, Pipeline, ReadTimeout};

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
    let config = ChannelConfig::new().linger(LINGER);
    let mut rig =
        Rig::of_handlers(LoopConfig::new(), config, || Timing([SET_LATE, nothing, SET_LATE]));
    let mut peer = rig.dial();
    rig.until(|_| peer.pump() == 1);
    peer.stream.shutdown_output().unwrap();
    rig.until(|_| peer.pump() == 3 || peer.has_ended());
    assert_eq!(peer.end, None);
}

/// What `open` and `read` can do that leaves no reply owed.
const NO_REPLIES: [(Step, Step); 5] = [
    (SET_TIMEOUT, nothing),
    (SET_TIMEOUT, SET_TIMEOUT),
    (SCHEDULE_TIMEOUT, nothing),
    // It has no id to reach the channel with.
    (nothing, |it| Ok(it.context().schedule(2 * PROMPTLY, |_| ()).map(drop)?)),
    (nothing, |it| {
        let timer = it.context().schedule(LATE, |_| ())?;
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
fn a_shutdown_that_cannot_wait_for_a_replys_timer_resets_at_once() {
    let mut rig = scripted(ChannelConfig::new(), nothing, SET_TIMEOUT);
    let mut peer = rig.await_half();
    rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
    assert_eq!(rig.end_of(&mut peer), RESET);
}

/// What `read` can start that may never write.
const SILENT: [Step; 4] =
    [SET_TIMEOUT, SCHEDULE_TIMEOUT, repeat::<{ TIMEOUT.as_millis() }>, |it| {
        let (handle, mut context) = (it.handle(), it.context());
        Ok(context.detached(|it| it.schedule(TIMEOUT, move |_| drop(handle))).map(drop)?)
    }];

#[test]
fn a_peer_that_waits_for_something_silent_is_reset_only_when_a_client_needs_its_slot() {
    for read in SILENT {
        let config = ChannelConfig::new().linger(LINGER).max_connections(1);
        let mut rig = scripted(config, nothing, read);
        let mut first = rig.last_request();
        assert!(!rig.within(4 * LINGER, |_| first.has_ended()));
        let _second = rig.await_half();
        assert_eq!((rig.end_of(&mut first), first.pump()), (RESET, HALF.len()));
    }
}

#[test]
fn a_client_waits_for_the_slot_of_a_peer_whose_timer_is_near() {
    for read in [set_timer::<1200>, schedule::<1200>] {
        let mut rig = scripted(ChannelConfig::new().max_connections(1), nothing, read);
        let (mut first, _second) = (rig.last_request(), rig.request());
        rig.assert_whole(&mut first);
    }
}

/// Sets its timer in `open`, in `read` and in `timer` as it is told to. Its timer writes a dot.
struct Timing([Step; 3]);

impl Handler for Timing {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.0[0](channel)
    }

    fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        self.0[1](channel)
    }

    fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        channel.write(b".").and(self.0[2](channel))
    }
}

#[test]
fn a_timer_that_has_served_a_reply_can_be_the_timeout_again() {
    let mut rig = rig_of(|| Timing([SET_TIMEOUT, SET_LATE, SET_TIMEOUT]));
    let mut peer = rig.last_request();
    assert_eq!((rig.end_of(&mut peer), &peer.received[..]), (CLEAN, &b"."[..]));
}

#[derive(Clone)]
struct Heartbeat;

impl Inbound<[u8], [u8]> for Heartbeat {
    type Out = ();

    fn read<'c>(&mut self, _: &[u8], _: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        Ok(())
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        if let Notice::Open | Notice::Timer = notice {
            next.channel().set_timer(LINGER);
            next.write(b".")?;
        }
        next.notice(notice)
    }
}

#[test]
fn a_heartbeat_does_not_switch_a_read_timeout_off() {
    let mut rig = rig_of(|| Pipeline::new().inbound(ReadTimeout::new(LATE)).inbound(Heartbeat));
    let mut peer = rig.dial();
    assert_eq!(rig.end_of(&mut peer), RESET);
}

#[test]
fn an_idle_timeout_does_not_count_the_time_that_a_distant_timer_takes_to_answer() {
    let late = OnRead(|channel| channel.write(HALF).and(schedule::<{ LATE.as_millis() }>(channel)));
    let start = || Pipeline::new().inbound(IdleTimeout::new(3 * LINGER)).inbound(late.clone());
    let mut rig = Rig::of_handlers(LoopConfig::new(), ChannelConfig::new().linger(LINGER), start);
    let mut peer = rig.request();
    rig.assert_whole(&mut peer);
}

/// Pairs each client with a connection to an upstream, and leaves every end to the defaults.
struct Relay(Address);

impl Handler for Relay {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        let client = channel.id();
        match channel.is_accepted() {
            true => channel.context().connect(self.0, PATIENCE)?.pair(client),
            false => Ok(()),
        }
    }

    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        channel.partner().unwrap().write(bytes)
    }
}

#[test]
fn a_pair_passes_each_end_on_and_closes_when_both_have_ended() {
    for (is_cut, expected) in [(false, CLEAN), (true, RESET)] {
        let address = Cell::new(None);
        let mut rig = rig_of(|| Relay(address.get().unwrap()));
        let listener = Listener::bind_with(&rig.platform, "127.0.0.1:0", SMALL).unwrap();
        address.set(listener.local_address().ok());
        let mut client = rig.last_request();
        let mut upstream = Peer::new(listener.accept().unwrap());
        assert_eq!((rig.end_of(&mut upstream), &upstream.received[..]), (CLEAN, &b"?"[..]));
        upstream.stream.write(WHOLE).unwrap();
        rig.until(|_| client.pump() == WHOLE.len());
        if is_cut {
            upstream.reset()
        } else {
            drop(upstream)
        }
        assert_eq!(rig.end_of(&mut client), expected);
        rig.until(|rig| rig.event_loop.context().channel_count() == 0);
    }
}
