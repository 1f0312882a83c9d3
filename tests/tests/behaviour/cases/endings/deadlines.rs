//! A stage's deadline may be for a reply, as a channel's timer may.

use bareloop::pipeline::{IdleTimeout, Notice, Pipeline, ReadTimeout, Switch};

use super::*;

const LINGER: Duration = Duration::from_millis(20);
const SOON: Duration = Duration::from_millis(15);
/// Longer than any time that follows from the linger.
const LATE: Duration = Duration::from_millis(300);
const TIMEOUT: Duration = Duration::from_secs(600);

/// Answers with half a reply, and writes the rest at its deadline. It sets that on a notice, or else on the request.
#[derive(Clone, Copy)]
struct Delayed<const IS_TIMEOUT: bool = false> {
    start: Option<Notice>,
    delay: Duration,
    due: Option<Instant>,
}

fn delayed(start: Option<Notice>, delay: Duration) -> Delayed {
    Delayed { start, delay, due: None }
}

impl<const IS_TIMEOUT: bool> Inbound<[u8], [u8]> for Delayed<IS_TIMEOUT> {
    type Out = ();
    const IS_TIMEOUT: bool = IS_TIMEOUT;

    fn read<'c>(&mut self, _: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.due = self.due.or(self.start.is_none().then(|| next.channel().now() + self.delay));
        next.write(HALF)
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.due =
            self.due.or((self.start == Some(notice)).then(|| next.channel().now() + self.delay));
        next.notice(notice)
    }

    fn deadline(&mut self, _: &Channel<'_>) -> Option<Instant> {
        self.due
    }

    fn timer<'c>(&mut self, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.due = None;
        next.write(REST)
    }
}

fn rig_with<H: Handler>(factory: impl FnMut() -> H) -> Rig<impl Service<P>> {
    Rig::of_handlers(LoopConfig::new(), ChannelConfig::new().linger(LINGER), factory)
}

// Rule: a cut stream never ends like a whole one.
#[test]
fn the_end_of_input_waits_for_a_reply_that_a_deadline_writes() {
    for start in [None, Some(Notice::EndOfInput)] {
        for delay in [SOON, LATE] {
            let timed = || Pipeline::new().inbound(IdleTimeout::new(TIMEOUT));
            let mut rig = rig_with(|| timed().inbound(delayed(start, delay)));
            let mut peer = rig.last_request();
            rig.assert_whole(&mut peer);
        }
    }
}

#[test]
fn a_near_deadline_from_open_is_waited_for() {
    let mut rig = rig_of(|| Pipeline::new().inbound(delayed(Some(Notice::Open), LATE)));
    let mut peer = rig.last_request();
    rig.assert_whole(&mut peer);
}

#[test]
fn a_shutdown_waits_for_a_deadlines_reply_or_resets_its_peer() {
    for (delay, end, expected) in [(LATE, CLEAN, WHOLE), (TIMEOUT, RESET, HALF)] {
        let mut rig = rig_with(|| Pipeline::new().inbound(delayed(None, delay)));
        let mut peer = rig.await_half();
        rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
        assert_eq!((rig.end_of(&mut peer), &peer.received[..]), (end, expected));
    }
}

#[test]
fn a_timeout_does_not_count_the_time_that_a_deadline_takes_to_answer() {
    let timeouts = || {
        Pipeline::new().inbound(IdleTimeout::new(3 * LINGER)).inbound(ReadTimeout::new(5 * LINGER))
    };
    let mut rig = rig_with(|| timeouts().inbound(delayed(None, LATE)));
    let mut peer = rig.request();
    rig.until(|_| peer.pump() == WHOLE.len() || peer.has_ended());
    assert_eq!(peer.received, WHOLE);
}

#[test]
fn a_timeout_holds_up_neither_the_end_of_input_nor_a_shutdown() {
    fn check(stage: impl Inbound<[u8], [u8], Out = ()> + Copy + 'static) {
        let mut rig = rig_of(|| Pipeline::new().inbound(stage));
        let (mut ended, mut idle) = (rig.last_request(), rig.await_half());
        assert_eq!((rig.end_of(&mut ended), &ended.received[..]), (CLEAN, HALF));
        rig.event_loop.handle().shutdown(QUIET_PERIOD, LONG_TIMEOUT);
        assert_eq!(rig.end_of(&mut idle), CLEAN);
    }
    check(delayed(Some(Notice::Open), TIMEOUT));
    check(Delayed::<true> { start: None, delay: TIMEOUT, due: None });
}

/// Passes its input on, and has a distant deadline from the start.
#[derive(Clone, Copy)]
struct Session(Option<Instant>);

impl Inbound<[u8], [u8]> for Session {
    type Out = [u8];

    fn read<'c>(&mut self, bytes: &[u8], next: &mut impl Next<'c, [u8], [u8]>) -> Result<()> {
        next.read(bytes)
    }

    fn deadline(&mut self, channel: &Channel<'_>) -> Option<Instant> {
        Some(*self.0.get_or_insert(channel.now() + TIMEOUT))
    }
}

#[test]
fn one_stages_timeout_does_not_hide_anothers_reply() {
    let mut rig = rig_with(|| Pipeline::new().inbound(Session(None)).inbound(delayed(None, LATE)));
    let mut peer = rig.last_request();
    rig.assert_whole(&mut peer);
}

#[test]
fn the_second_handler_of_a_switch_has_its_timeouts_as_the_first_would() {
    let first = OnRead(|channel| channel.write(HALF).map(|()| channel.switch_protocol()));
    let second = || Pipeline::new().inbound(Session(None));
    let mut rig = rig_of(|| Switch::new(first.clone(), second()));
    let mut peer = rig.last_request();
    assert_eq!((rig.end_of(&mut peer), &peer.received[..]), (CLEAN, HALF));
}
