//! Any stack of stages and decoders gives the same messages, however its input is split, and
//! however often it is paused or pushed back on.
//!
//! Each seed picks the layers of a stack, and encodes random lines through them from the inside out.

use super::*;

const MAX: usize = 40;

/// A stage that does not keep input.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Filter {
    Pass,
    /// Drops each `.`, by passing on the slices between them. `,` escapes.
    Undot(bool),
    /// Undoes a running mask, and so goes wrong if it sees a byte twice.
    Unmask(u8),
    /// Makes three of the byte after a `*`. `**` is one `*`.
    Expand(bool),
    /// Passes on blocks of four, and the rest at the end of input.
    Blocks([u8; 4], usize),
}

impl Filter {
    fn encode(self, plain: &[u8], random: &mut Random) -> Vec<u8> {
        let (mut coded, mut rest) = (Vec::new(), plain);
        while let [byte, after @ ..] = rest {
            let (byte, at) = (*byte, plain.len() - rest.len());
            rest = after;
            match self {
                Self::Undot(_) if b".,".contains(&byte) => coded.extend([b',', byte ^ 1]),
                Self::Undot(_) if random.one_in(4) => coded.extend([b'.', byte]),
                Self::Unmask(_) => coded.push(byte ^ at as u8),
                Self::Expand(_) if byte == b'*' => coded.extend(b"**"),
                Self::Expand(_) if rest.starts_with(&[byte; 2]) => {
                    coded.extend([b'*', byte]);
                    rest = &rest[2..];
                }
                _ => coded.push(byte),
            }
        }
        coded
    }
}

impl Inbound<[u8], [u8]> for Filter {
    type Out = [u8];

    fn read<'c>(&mut self, bytes: &[u8], next: &mut impl Next<'c, [u8], [u8]>) -> Result<()> {
        let mut plain = Vec::new();
        match self {
            Self::Pass => return next.read(bytes),
            Self::Undot(is_escaped) => {
                return bytes.split_inclusive(|byte| b".,".contains(byte)).try_for_each(
                    |mut piece| {
                        if std::mem::take(is_escaped) {
                            next.read(&[piece.split_off_first().unwrap() ^ 1])?;
                        }
                        *is_escaped = piece.ends_with(b",");
                        next.read(
                            piece.strip_suffix(b".").or(piece.strip_suffix(b",")).unwrap_or(piece),
                        )
                    },
                );
            }
            Self::Unmask(mask) => {
                for byte in bytes {
                    plain.push(byte ^ std::mem::replace(mask, mask.wrapping_add(1)));
                }
            }
            Self::Expand(is_escaped) => {
                for byte in bytes {
                    let count = match (std::mem::take(is_escaped), *byte == b'*') {
                        (false, true) => 0,
                        (true, false) => 3,
                        _ => 1,
                    };
                    *is_escaped = count == 0;
                    plain.extend(std::iter::repeat_n(byte, count));
                }
            }
            Self::Blocks(block, len) => {
                for byte in bytes {
                    (block[*len], *len) = (*byte, (*len + 1) % 4);
                    plain.extend(&block[..if *len == 0 { 4 } else { 0 }]);
                }
            }
        }
        next.read(&plain)
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, [u8], [u8]>) -> Result<()> {
        if let (Self::Blocks(block, len), Notice::EndOfInput) = (self, notice) {
            next.read(&block[..std::mem::take(len)])?;
        }
        next.notice(notice)
    }
}

#[derive(Clone, Copy, Debug)]
enum Framing {
    Prefixed,
    Field,
    /// A user's decoder. A zero is padding, and any other byte is the length of what follows.
    Padded,
}

impl Framing {
    fn encode(self, mut plain: &[u8], random: &mut Random) -> Vec<u8> {
        let (mut coded, most) = (Vec::new(), random.range(2..MAX - 3));
        while !plain.is_empty() {
            let piece = plain.split_off(..random.range(0..most).min(plain.len())).unwrap();
            match self {
                Self::Prefixed | Self::Padded => coded.push(piece.len() as u8),
                Self::Field => coded.extend([b'T', piece.len() as u8 + 2, 0]),
            }
            coded.extend(piece);
        }
        coded
    }
}

impl Decoder for Framing {
    type Frame = [u8];
    const MAX_INPUT: usize = MAX + 1;

    fn decode<'a>(&mut self, bytes: &'a [u8], at_end: bool) -> Result<Decoded<&'a [u8]>> {
        let field = LengthField::<MAX, 2>::new().offset(1).adjustment(-2).little_endian();
        match self {
            Self::Field => field.strip(3).decode(bytes, at_end),
            Self::Padded if bytes[0] == 0 => Ok(Decoded::Skip(1)),
            _ => LengthPrefixed::<MAX, 1>.decode(bytes, at_end),
        }
    }
}

/// A stage that keeps input by itself. It joins two half bytes into one.
struct Nibbles;

impl Inbound<[u8], [u8]> for Nibbles {
    type Out = [u8];
    const MAX_KEPT: usize = 1;

    fn read<'c>(&mut self, mut bytes: &[u8], next: &mut impl Next<'c, [u8], [u8]>) -> Result<()> {
        while let [high, low, rest @ ..] = bytes
            && next.channel().is_reading()
        {
            next.read(&[high << 4 | low])?;
            bytes = rest;
        }
        next.channel().keep(bytes.len())
    }
}

/// Logs each line, and answers it at length. It pauses after some.
struct Sink {
    log: Log,
    random: Random,
}

impl Inbound<[u8], [u8]> for Sink {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        let mark = if next.channel().is_reading() { "" } else { "early: " };
        self.log.borrow_mut().push(format!("{mark}{}", line.escape_ascii()));
        next.write(&line.repeat(9))?;
        if self.random.one_in(3) {
            pause_for(next.channel(), Duration::from_micros(self.random.range(0..300) as u64))?;
        }
        if line == b"switch" {
            next.channel().switch_protocol();
        }
        Ok(())
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        if notice == Notice::EndOfInput {
            self.log.borrow_mut().push("end".into());
        }
        next.notice(notice)
    }

    fn error<'c>(&mut self, error: Error, _: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.log.borrow_mut().push(format!("error: {error}"));
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
struct Layers {
    filters: [Filter; 2],
    framings: [Framing; 2],
}

/// One seed's stack. `shape` lists its layers before the lines, from the head: `f` for a filter,
/// `d` for a decoder, and `n` for `Nibbles`.
fn check<H: Handler + 'static>(shape: &str, seed: u64, make: fn(Layers, Sink) -> H) {
    let random = &mut Random::new(seed);
    let is_switching = random.one_in(3);
    let mut filter = || {
        use Filter::*;
        let all = [Pass, Undot(false), Unmask(0), Expand(false), Blocks([0; 4], 0)];
        // Blocks would take in bytes that are the second handler's.
        all[random.range(0..all.len() - usize::from(is_switching))]
    };
    let filters = [filter(), filter()];
    let framings =
        [(); 2].map(|()| [Framing::Prefixed, Framing::Field, Framing::Padded][random.range(0..3)]);
    let layers = Layers { filters, framings };

    let longest = [3, 10, MAX + 1][random.range(0..3)];
    let mut lines = Vec::from_iter((0..random.range(1..40)).map(|_| {
        let letters = (0..random.range(0..longest)).map(|_| b"aaaab.*,"[random.range(0..8)]);
        String::from_utf8(letters.collect()).unwrap()
    }));
    lines.push(if is_switching { "switch" } else { "last" }.into());
    let mut input =
        (lines.join("\n") + if is_switching || random.one_in(2) { "\n" } else { "" }).into_bytes();
    for (at, layer) in shape.char_indices().rev() {
        let earlier = shape[..at].matches(layer).count();
        input = match layer {
            'f' => filters[earlier].encode(&input, random),
            'd' => framings[earlier].encode(&input, random),
            _ => input.iter().flat_map(|byte| [byte >> 4, byte & 15]).collect(),
        };
    }
    if is_switching {
        input.extend(b"a.*,\nb");
        lines.extend(["a.*,".into(), "b".into()]);
    } else {
        lines.push("end".into());
    }

    let serve = |input: &[u8], random: &mut Random| {
        let config = ChannelConfig::new()
            .max_connections(1)
            .max_marks(0)
            .shared_chunks(200)
            .trigger([Trigger::Edge, Trigger::Level][random.range(0..2)])
            .read_size(1 << random.range(2..12))
            .chunk_size(32 << random.range(0..6))
            .watermarks(0, random.range(0..400) as u32);
        let harmless =
            Faults::all().one_in(FaultKind::Reset, 0).one_in(FaultKind::RefusedRegistration, 0);
        let faults = if random.one_in(2) { harmless } else { Faults::none() };
        let kernel =
            SimConfig::new().seed(random.next_u64()).faults(faults).socket_buffers(200, 4000);
        let (mut sim, log, seed) = (Simulation::new(kernel), Log::default(), random.next_u64());
        let shared = log.clone();
        let sink = move || Sink { log: shared.clone(), random: Random::new(seed) };
        let second = log.clone();
        let address = match is_switching {
            true => sim.serve(config, move || {
                Switch::new(make(layers, sink()), super::lines::<9>(second.clone()))
            }),
            false => sim.serve(config, move || make(layers, sink())),
        };
        let mut script = Script::connect(address.unwrap()).read_slowly(300, MILLISECOND / 8);
        let (most, mut rest) = (2 << random.range(0..12), input);
        while !rest.is_empty() {
            let piece = rest.split_off(..random.range(1..most).min(rest.len())).unwrap();
            script = script.send(piece).sleep(MILLISECOND / 16);
        }
        sim.client(script.shutdown_output().await_end());
        sim.run().unwrap();
        log.take()
    };
    assert_eq!(serve(&input, random), lines, "seed {seed} of {shape} {layers:?}");

    // Damaged input gives the same messages, and then the same error.
    if !is_switching && random.one_in(2) {
        let at = random.range(0..input.len());
        if random.one_in(2) {
            input.truncate(at)
        } else {
            input[at] ^= 1 << random.range(0..8)
        }
        assert_eq!(
            serve(&input, random),
            serve(&input, random),
            "seed {seed} of {shape} {layers:?}, damaged"
        );
    }
}

/// `SPLIT_SEEDS` sets how many seeds each shape gets.
fn check_seeds<H: Handler + 'static>(shape: &str, make: fn(Layers, Sink) -> H) {
    let seeds = std::env::var("SPLIT_SEEDS").map_or(60, |count| count.parse().unwrap());
    (0..seeds).for_each(|seed| check(shape, seed, make));
}

#[test]
fn filters_before_a_decoder_give_the_same_messages_however_the_input_comes() {
    check_seeds("f", |Layers { filters, .. }, sink| {
        Pipeline::new().inbound(filters[0]).decode(Lines::<MAX>::new()).inbound(sink)
    });
    check_seeds("ff", |Layers { filters, .. }, sink| {
        let filtered = Pipeline::new().inbound(filters[0]).inbound(filters[1]);
        filtered.decode(Lines::<MAX>::new()).inbound(sink)
    });
}

// Rule: a stack of stages gives the same messages however its input is split.
#[test]
fn nested_decoders_give_the_same_messages_however_the_input_comes() {
    check_seeds("d", |Layers { framings, .. }, sink| {
        Pipeline::new().decode(framings[0]).decode(Lines::<MAX>::new()).inbound(sink)
    });
    check_seeds("dfd", |Layers { filters, framings }, sink| {
        let outer = Pipeline::new().decode(framings[0]).inbound(filters[0]);
        outer.decode(framings[1]).decode(Lines::<MAX>::new()).inbound(sink)
    });
}

// Rule: a stack of stages gives the same messages however its input is split.
#[test]
fn filters_decoders_and_stages_that_keep_give_the_same_messages_however_the_input_comes() {
    check_seeds("n", |_, sink| {
        Pipeline::new().inbound(Nibbles).decode(Lines::<MAX>::new()).inbound(sink)
    });
    check_seeds("fdnf", |Layers { filters, framings }, sink| {
        let outer = Pipeline::new().inbound(filters[0]).decode(framings[0]);
        outer.inbound(Nibbles).inbound(filters[1]).decode(Lines::<MAX>::new()).inbound(sink)
    });
}
