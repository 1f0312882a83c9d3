//! Decoders behind other decoders, and behind stages that change bytes.

use std::io::{Read, Write};

use super::*;

#[test]
fn a_decoder_behind_a_stage_that_changes_bytes_gets_the_changed_ones() {
    assert_eq!(decode(undotted::<80>, [&b"p.a.y. ."[..], b"n.o.w.\n"]), ["pay now"]);
}

#[test]
fn a_decoder_behind_another_finds_frames_across_the_outer_ones() {
    assert_eq!(decode(framed_lines, [&b"\x03one\x05"[..], b"\ntwo\n"]), ["one", "two"]);
}

/// Passes its input on as it is, logs it, and takes the notice of its end.
struct Tap<const IS_TRANSPARENT: bool>(Log);

impl<const IS_TRANSPARENT: bool> Inbound<[u8], [u8]> for Tap<IS_TRANSPARENT> {
    type Out = [u8];
    const IS_TRANSPARENT: bool = IS_TRANSPARENT;

    fn read<'c>(&mut self, bytes: &[u8], next: &mut impl Next<'c, [u8], [u8]>) -> Result<()> {
        self.0.borrow_mut().push(format!("tap {}", bytes.escape_ascii()));
        next.read(bytes)
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, [u8], [u8]>) -> Result<()> {
        if notice == Notice::EndOfInput { next.write(b"") } else { next.notice(notice) }
    }
}

fn tapped<const IS_TRANSPARENT: bool, const MAX: usize>(log: Log) -> impl Handler {
    let tap = Tap::<IS_TRANSPARENT>(log.clone());
    Pipeline::new().inbound(tap).decode(Lines::<MAX>::new()).inbound(Record(log))
}

#[test]
fn a_stage_sees_each_byte_once_unless_it_is_transparent_and_cannot_lose_the_last_frame() {
    let script = |script: Script| {
        script.send("ab").sleep(MILLISECOND).send("c\nd").shutdown_output().expect("abcd")
    };
    let (log, _) = run(ChannelConfig::new(), tapped::<false, 9>, script);
    assert_eq!(log, ["tap ab", "tap c\\nd", "abc", "d"]);
    let (log, _) = run(ChannelConfig::new(), tapped::<true, 9>, script);
    assert_eq!(log, ["tap ab", "tap abc\\nd", "abc", "tap d", "d"]);
}

#[test]
fn a_pipeline_with_one_decoder_needs_the_memory_of_a_handler_that_keeps_as_much() {
    /// As large as `Lines` and one byte.
    struct Keeper<const MAX: usize>(#[expect(dead_code)] ([u32; 2], bool));

    impl<const MAX: usize> Handler for Keeper<MAX> {
        const MAX_KEPT: usize = MAX + 2;

        fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            Ok(())
        }
    }

    fn check<const MAX: usize>() {
        let config = ChannelConfig::new().chunk_size(64);
        let direct = || Pipeline::new().decode(Lines::<MAX>::new());
        let stacked = || Pipeline::new().inbound(DropDots).decode(Lines::<MAX>::new());
        assert_eq!(config.memory_size_for(&direct), config.memory_size::<Keeper<MAX>>());
        assert_eq!(config.memory_size_for(&stacked), config.memory_size::<Keeper<MAX>>());
    }
    check::<10>();
    check::<5000>();
    check::<1_000_000>();
}

#[test]
fn a_stack_runs_in_a_static_block_of_the_size_that_it_asks_for() {
    fn handler() -> impl Handler {
        framed_lines(Log::default())
    }
    const CHANNELS: ChannelConfig = ChannelConfig::new().max_connections(2).shared_chunks(2);
    const SIZE: usize = LoopConfig::new().memory_size() + CHANNELS.memory_size_for(&handler);
    static BLOCK: StaticMemory<SIZE> = StaticMemory::new();
    let mut event_loop =
        EventLoop::builder().memory(BLOCK.take().unwrap()).serve(CHANNELS, handler).unwrap();
    let listener = Listener::bind("127.0.0.1:0").unwrap();
    let mut stream =
        bareloop_tests::client::connect(listener.local_address().unwrap().ip().unwrap());
    event_loop.context().listen(listener).unwrap();
    let handle = event_loop.handle();
    let client = std::thread::spawn(move || {
        let mut reply = String::new();
        let outcome = stream
            .write_all(b"\x03one\x05\ntwo\n\x01x")
            .and_then(|()| stream.shutdown(std::net::Shutdown::Write))
            .and_then(|()| stream.read_to_string(&mut reply));
        handle.stop();
        outcome.map(|_| reply)
    });
    event_loop.run().unwrap();
    assert_eq!(client.join().unwrap().unwrap(), "one\ntwo\nx\n");
}

/// Passes on `x\n` so many times for each byte.
struct Flood(usize);

impl Inbound<[u8], [u8]> for Flood {
    type Out = [u8];

    fn read<'c>(&mut self, bytes: &[u8], next: &mut impl Next<'c, [u8], [u8]>) -> Result<()> {
        next.read(&b"x\n".repeat(self.0 * bytes.len()))
    }
}

/// Pauses for a while at each frame, and logs whether the frame came in spite of that.
struct Hesitant(Log);

impl Inbound<[u8], [u8]> for Hesitant {
    type Out = ();

    fn read<'c>(&mut self, _: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        let channel = next.channel();
        let is_reading = channel.is_reading();
        self.0.borrow_mut().push(if is_reading { "due" } else { "early" }.into());
        if is_reading {
            pause_for(channel, Duration::from_micros(10))?;
        }
        Ok(())
    }
}

#[test]
fn frames_wait_for_a_pause_as_far_as_there_is_room_and_none_is_lost() {
    let early = |growth: usize, sent: usize| {
        let make = move |log| {
            Pipeline::new().inbound(Flood(growth)).decode(Lines::<9>::new()).inbound(Hesitant(log))
        };
        let (log, _) = run(ChannelConfig::new().chunk_size(256), make, |script| {
            script.send(vec![0; sent]).shutdown_output().expect_end()
        });
        assert_eq!(log.len(), growth * sent);
        log.iter().filter(|entry| *entry == "early").count()
    };
    assert_eq!(early(1, 1000), 0);
    assert_eq!(early(4, 500), 0);
    // The first frame is due, and 128 of the rest fit in the buffer.
    assert_eq!(early(1000, 1), 1000 - 1 - 128);
}

#[test]
fn stacks_with_large_frames_take_turns_at_a_shared_buffer_while_small_frames_go_on() {
    fn check<H: Handler + 'static>(make: fn() -> H, encode: fn(&[u8]) -> Vec<u8>) {
        let mut sim = Simulation::new(SimConfig::new());
        let config = ChannelConfig::new().max_connections(8).shared_inputs(1);
        let address = sim.serve(config, make).unwrap();
        for letter in ["a", "b", "c"] {
            let line = letter.repeat(90_000) + "\n";
            let input = encode(line.as_bytes());
            let (early, late) = input.split_at(50_000);
            let script = Script::connect(address).send(early).sleep(100 * MILLISECOND);
            sim.client(script.send(late).expect(&line).send(&input).expect(&line));
        }
        let lines = "a short line\n".repeat(3000);
        let script = Script::connect_after(10 * MILLISECOND, address);
        let small = sim.client(script.send(encode(lines.as_bytes())).expect(&lines));
        sim.run_for(90 * MILLISECOND).unwrap();
        assert!(sim[small].is_finished());
        sim.run().unwrap();
    }
    check(
        || undotted::<100_000>(Log::default()),
        |text| text.chunks(70).collect::<Vec<_>>().join(&b'.'),
    );
    check(
        || {
            let lines =
                Pipeline::new().decode(LengthPrefixed::<60_000, 2>).decode(Lines::<100_000>::new());
            lines.outbound(LineEncoder::LF).inbound(Record(Log::default()))
        },
        |text| {
            let size = if text[1] == b' ' { 500 } else { 40_000 };
            let frame = |piece: &[u8]| [&(piece.len() as u16).to_be_bytes(), piece].concat();
            text.chunks(size).flat_map(frame).collect()
        },
    );
}
