//! The stages that act when nothing happens.

use super::*;

/// The time at which the server ends the connection of a client that follows `script`.
fn time_of_end<H: Handler + 'static>(
    make: fn() -> H,
    script: impl FnOnce(Script) -> Script,
) -> u128 {
    let mut sim = Simulation::new(SimConfig::new());
    let address = sim.serve(ChannelConfig::new(), make).unwrap();
    sim.client(script(Script::connect(address)).await_end());
    sim.run().unwrap();
    sim.elapsed().as_millis()
}

fn drip(script: Script, pieces: &[&str]) -> Script {
    pieces.iter().fold(script, |script, piece| script.sleep(30 * MILLISECOND).send(piece))
}

#[test]
fn a_read_timeout_times_bytes_before_a_decoder_and_frames_after_it() {
    const LIMIT: Duration = Duration::from_millis(100);
    let bytes = || Pipeline::new().inbound(ReadTimeout::new(LIMIT)).decode(Lines::<9>::new());
    let frames = || Pipeline::new().decode(Lines::<9>::new()).inbound(ReadTimeout::new(LIMIT));
    assert_eq!(time_of_end(bytes, |script| drip(script, &["a\n", "b", "c"])), 190);
    assert_eq!(time_of_end(frames, |script| drip(script, &["a\n", "b", "c"])), 130);
}

/// Answers its first two idle notices with a heartbeat.
struct Heartbeat(u32);

impl Inbound<[u8], [u8]> for Heartbeat {
    type Out = ();

    fn read<'c>(&mut self, _: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        let id = next.channel().id();
        let write_later = move |context: &mut Context<'_>| {
            context.channel(id).map_or(Ok(()), |mut channel| channel.write(b"late"))
        };
        Ok(next.channel().context().schedule(70 * MILLISECOND, write_later).map(drop)?)
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.0 += u32::from(notice == Notice::Idle);
        if notice == Notice::Idle && self.0 <= 2 {
            next.write(b"ping")
        } else {
            next.notice(notice)
        }
    }
}

#[test]
fn idleness_counts_from_the_last_read_or_write_and_shares_the_timer_with_other_stages() {
    let make = || {
        Pipeline::new()
            .inbound(ReadTimeout::new(1000 * MILLISECOND))
            .inbound(IdleTimeout::new(100 * MILLISECOND))
            .inbound(Heartbeat(0))
    };
    assert_eq!(time_of_end(make, |script| script.expect("pingping")), 300);
    assert_eq!(time_of_end(make, |script| drip(script, &["x"]).expect("latepingping")), 400);
}

#[test]
fn a_goodbye_to_an_idle_peer_arrives_before_a_clean_end() {
    struct Goodbye(Option<ChannelGroup>);
    impl Inbound<[u8], [u8]> for Goodbye {
        type Out = ();

        fn read<'c>(&mut self, _: &[u8], _: &mut impl Next<'c, (), [u8]>) -> Result<()> {
            Ok(())
        }

        fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
            match (notice, &self.0) {
                (Notice::Open, Some(group)) => _ = next.channel().join(group)?,
                (Notice::Idle, Some(group)) => _ = next.channel().write_to_all(group, "bye")?,
                (Notice::Idle, None) => next.write(b"bye")?,
                _ => {}
            }
            next.notice(notice)
        }
    }
    for group in [None, ChannelGroup::new(1).ok()] {
        let idle = || Pipeline::new().inbound(IdleTimeout::new(100 * MILLISECOND));
        let make = move || idle().inbound(Goodbye(group.clone()));
        let mut sim = Simulation::new(SimConfig::new());
        let address = sim.serve(ChannelConfig::new(), make).unwrap();
        let client = sim.client(Script::connect(address).expect("bye").await_end());
        sim.run().unwrap();
        assert_eq!(sim[client].end(), Some(Ok(())));
    }
}

#[test]
fn a_write_timeout_spares_a_slow_reader_and_drops_a_stalled_one() {
    let make = |_| {
        Pipeline::new()
            .inbound(WriteTimeout::new(10 * MILLISECOND))
            .decode(Lines::<9>::new())
            .inbound(Words)
            .inbound(Repeat(500_000))
    };
    let (_, slow) = run(ChannelConfig::new(), make, |script| {
        script.read_slowly(30_000, 4 * MILLISECOND).send("x\n").receive(500_000)
    });
    let (_, stalled) = run(ChannelConfig::new(), make, |script| {
        script.pause_reading().send("x\n").sleep(15 * MILLISECOND).resume_reading().await_end()
    });
    assert!(slow.len() == 500_000 && stalled.len() < 500_000);
}

/// Pauses at each line, and resumes 290 ms later.
struct Slow(Option<Instant>);

impl Inbound<[u8], [u8]> for Slow {
    type Out = ();

    fn read<'c>(&mut self, _: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        next.channel().pause_reading();
        self.0 = Some(next.channel().now() + 290 * MILLISECOND);
        Ok(())
    }

    fn deadline(&mut self, _: &Channel<'_>) -> Option<Instant> {
        self.0
    }

    fn timer<'c>(&mut self, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.0 = None;
        next.channel().resume_reading();
        Ok(())
    }
}

#[test]
fn time_spent_paused_does_not_count_against_a_read_timeout() {
    let make = || Pipeline::new().inbound(ReadTimeout::new(100 * MILLISECOND)).inbound(Slow(None));
    assert_eq!(time_of_end(make, |script| script.send("x")), 400);
}

/// Works for 80 ms on each message.
struct Laborious(Simulated);

impl Inbound<[u8], [u8]> for Laborious {
    type Out = ();

    fn read<'c>(&mut self, _: &[u8], _: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.0.spend(80 * MILLISECOND);
        Ok(())
    }
}

#[test]
fn time_spent_on_messages_does_not_count_against_a_read_timeout() {
    let mut sim = Simulation::new(SimConfig::new());
    let kernel = sim.platform();
    let make = move || {
        Pipeline::new()
            .decode(Lines::<9>::new())
            .inbound(ReadTimeout::new(100 * MILLISECOND))
            .inbound(Laborious(kernel.clone()))
    };
    let address = sim.serve(ChannelConfig::new(), make).unwrap();
    sim.client(Script::connect(address).send("a\nb\n").await_end());
    sim.run().unwrap();
    assert_eq!(sim.elapsed().as_millis(), 260);
}

#[test]
fn a_read_timeout_times_the_frames_of_the_decoder_before_it_in_a_stack() {
    const LIMIT: Duration = Duration::from_millis(100);
    let outer = || {
        let frames = Pipeline::new().decode(LengthPrefixed::<9, 1>);
        frames.inbound(ReadTimeout::new(LIMIT)).decode(Lines::<9>::new())
    };
    let inner = || {
        let frames = Pipeline::new().decode(LengthPrefixed::<9, 1>);
        frames.decode(Lines::<9>::new()).inbound(ReadTimeout::new(LIMIT))
    };
    const PIECES: &[&str] = &["\x02a\n", "\x01b", "\x02c"];
    assert_eq!(time_of_end(outer, |script| drip(script, PIECES)), 160);
    assert_eq!(time_of_end(inner, |script| drip(script, PIECES)), 130);
}

#[test]
fn a_channel_that_is_working_through_held_frames_is_not_idle() {
    let make = || {
        let timed = Pipeline::new().inbound(IdleTimeout::new(300 * MILLISECOND));
        timed.inbound(DropDots).decode(Lines::<9>::new()).inbound(Slow(None))
    };
    assert_eq!(time_of_end(make, |script| script.send("a\nb\nc\n")), 2 * 290 + 300);
}

/// Logs at each error whether input is kept.
struct Kept(Log);

impl Inbound<[u8], [u8]> for Kept {
    type Out = ();

    fn read<'c>(&mut self, _: &[u8], _: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        Ok(())
    }

    fn error<'c>(&mut self, _: Error, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.0.borrow_mut().push(next.channel().has_kept_input().to_string());
        Ok(())
    }
}

#[test]
fn a_timeout_inside_a_frame_can_be_told_from_one_between_frames() {
    let timeout = || ReadTimeout::new(10 * MILLISECOND);
    for (input, expected) in
        [(&b"\x02a\n"[..], "false"), (b"\x03a\nb", "true"), (b"\x02a\n\x02", "true")]
    {
        let script = |script: Script| script.send(input).await_end();
        let single = move |log| {
            Pipeline::new().decode(Lines::<9>::new()).inbound(timeout()).inbound(Kept(log))
        };
        let stack = move |log| {
            let lines = Pipeline::new().decode(LengthPrefixed::<9, 1>).decode(Lines::<9>::new());
            lines.inbound(timeout()).inbound(Kept(log))
        };
        assert_eq!(run(ChannelConfig::new(), single, script).0, [expected]);
        assert_eq!(run(ChannelConfig::new(), stack, script).0, [expected]);
    }
}

/// Answers with more than a slow peer takes in a second, but no more than the kernel holds.
struct Download;

impl Inbound<[u8], [u8]> for Download {
    type Out = ();

    fn read<'c>(&mut self, _: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        next.write(&[0; 100_000])
    }
}

#[test]
fn a_read_timeout_spares_a_peer_that_is_still_taking_its_reply() {
    let mut sim = Simulation::new(SimConfig::new());
    let make = || Pipeline::new().inbound(ReadTimeout::new(1000 * MILLISECOND)).inbound(Download);
    let address = sim.serve(ChannelConfig::new(), make).unwrap();
    let script = Script::connect(address).read_slowly(1000, 100 * MILLISECOND);
    sim.client(script.send("?").receive(100_000).close());
    sim.run().unwrap();
}
