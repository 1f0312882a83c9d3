//! The decoders and encoders that come with the crate.

use super::*;

#[test]
fn lines_end_in_lf_or_crlf_and_the_last_needs_no_ending() {
    assert_eq!(
        decode(lines::<4>, [&b"a\nbb\r\n\nc\rd\n1234\r\nend"[..]]),
        ["a", "bb", "", "c\\rd", "1234", "end"]
    );
    assert_eq!(decode(lines::<4>, [&b"ok\n12345\nlost\n"[..]]), ["ok", LINE_TOO_LONG]);
}

#[test]
fn length_prefixed_frames_may_be_empty_and_a_cut_one_is_an_error() {
    let log = decode(frames::<4>, [&b"\0\x02hi\0\0\0\x04four\0\x03c"[..]]);
    assert_eq!(log, ["hi", "", "four", "error: the input ended inside a frame"]);
}

#[test]
fn a_frame_past_the_maximum_is_refused_as_soon_as_that_is_known() {
    let refusal = |input: &'static [u8]| move |script: Script| script.send(input).expect_end();
    assert_eq!(run(ChannelConfig::new(), lines::<4>, refusal(b"12345")).0, [LINE_TOO_LONG]);
    assert_eq!(run(ChannelConfig::new(), lines::<4>, refusal(b"1234\rx")).0, [LINE_TOO_LONG]);
    assert_eq!(run(ChannelConfig::new(), frames::<4>, refusal(b"\0\x05")).0, [FRAME_TOO_LONG]);
    assert_eq!(run(ChannelConfig::new(), frames::<4>, refusal(b"\x01")).0, [FRAME_TOO_LONG]);
}

#[test]
fn decoding_gives_the_same_result_however_the_bytes_are_split() {
    fn check<H: Handler + 'static>(make: fn(Log) -> H, input: &[u8], random: &mut Random) {
        let whole = decode(make, [input]);
        assert_eq!(decode(make, input.chunks(1)), whole, "{input:?}");
        assert_eq!(decode(make, input.chunk_by(|_, _| !random.one_in(3))), whole, "{input:?}");
    }
    for seed in 0..150 {
        let mut random = Random::new(seed);
        let mut pick = |alphabet: &[u8]| {
            Vec::from_iter(
                (0..random.range(1..24)).map(|_| alphabet[random.range(0..alphabet.len())]),
            )
        };
        let (text, binary) = (pick(b"ab\r\n\n"), pick(&[0, 0, 0, 0, 0, 0, 1, 2, 4, 5]));
        check(lines::<4>, &text, &mut random);
        check(frames::<4>, &binary, &mut random);
    }
}

#[test]
fn a_line_that_trickles_in_is_searched_once() {
    // A decoder that looked at old bytes again would find the ending that is planted in them.
    let mut decoder = Lines::<100>::new();
    assert_eq!(decoder.decode(b"abc", false), Ok(Decoded::Incomplete));
    assert_eq!(decoder.decode(b"a\ncd", false), Ok(Decoded::Incomplete));
    assert_eq!(decoder.decode(b"a\ncd\n", false), Ok(Decoded::Frame(&b"a\ncd"[..], 5)));
}

#[test]
fn frames_larger_than_a_read_are_put_together() {
    let payload = Random::new(1).bytes(60_000);
    let frame = [&60_000u16.to_be_bytes()[..], &payload].concat().repeat(3);
    let (_, received) = run(ChannelConfig::new().read_size(1000), frames::<60_000>, |script| {
        script.send(&frame).receive(frame.len())
    });
    assert!(received == frame);
}

#[test]
fn a_message_too_long_for_its_prefix_is_refused_whole() {
    let make = |log| Pipeline::new().outbound(LengthEncoder::<1>).inbound(Record(log));
    let (log, _) = run(ChannelConfig::new(), make, |script| {
        script.send([b'x'; 256]).sleep(MILLISECOND).send("ok").expect("\x02ok")
    });
    assert_eq!(log[1], "error: a message is too long for its length prefix");
}

#[test]
fn a_length_field_takes_an_offset_an_adjustment_and_either_byte_order() {
    fn postgres(log: Log) -> impl Handler {
        let field = LengthField::<9, 4>::new().offset(1).adjustment(-4);
        Pipeline::new().decode(field).inbound(Record(log))
    }
    fn mysql(log: Log) -> impl Handler {
        let field = LengthField::<300, 3>::new().little_endian().adjustment(1).strip(4);
        Pipeline::new().decode(field).inbound(Record(log))
    }
    for size in [1, 2, 3, 1000] {
        assert_eq!(
            decode(postgres, b"Q\0\0\0\x06hiS\0\0\0\x04X\0\0\0\x03".chunks(size)),
            [
                "Q\\x00\\x00\\x00\\x06hi",
                "S\\x00\\x00\\x00\\x04",
                "error: a frame is shorter than its header"
            ]
        );
        let long = "x".repeat(258);
        let input = format!("\x02\0\0\0hi\0\0\0\x01\x02\x01\0\x02{long}");
        assert_eq!(decode(mysql, input.as_bytes().chunks(size)), ["hi", "", &long]);
    }
}

#[test]
fn a_length_field_refuses_what_it_could_never_hold_without_overflowing() {
    let kind = |mut field: LengthField<16, 8>, bytes: &[u8]| {
        field
            .decode(bytes, false)
            .map(|decoded| decoded == Decoded::Incomplete)
            .map_err(|error| error.kind())
    };
    let field = LengthField::new();
    assert_eq!(kind(field, b"\0\0\0\0\0\0\0\x08"), Ok(true));
    assert_eq!(kind(field, b"\0\0\0\0\0\0\0\x09"), Err(ErrorKind::InvalidData));
    assert_eq!(kind(field.little_endian(), b"\x09"), Err(ErrorKind::InvalidData));
    assert_eq!(kind(field.adjustment(isize::MAX), &[0xff; 8]), Err(ErrorKind::InvalidData));
    assert_eq!(kind(field.adjustment(isize::MIN), &[0; 8]), Err(ErrorKind::InvalidData));
    assert_eq!(kind(field.strip(9), &[0; 8]), Err(ErrorKind::InvalidData));
    assert_eq!(kind(field.offset(usize::MAX), b"x"), Err(ErrorKind::InvalidInput));
}

#[test]
fn a_length_can_be_written_little_endian() {
    let make =
        |log| Pipeline::new().outbound(LengthEncoder::<3>.little_endian()).inbound(Record(log));
    let (_, received) =
        run(ChannelConfig::new(), make, |script| script.send([b'x'; 258]).receive(261));
    assert_eq!(received[..4], *b"\x02\x01\0x");
}

#[test]
fn the_first_line_ending_is_found_at_every_offset() {
    for len in 1..70 {
        for at in 0..len {
            let bytes = [vec![b'x'; at], vec![b'\n'; len - at]].concat();
            let found = Lines::<100>::new().decode(&bytes, false);
            assert_eq!(found, Ok(Decoded::Frame(&bytes[..at], at + 1)));
        }
    }
}
