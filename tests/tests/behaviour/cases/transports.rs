//! Transports of the user's own making, and messages written through another channel's handler.

use bareloop::transport::{Over, Transport, Wire};
use bareloop_examples::Echo;

use super::failures::{OOPS, panic_as_a_result};
use super::*;

/// A transport that passes input on, and sends as its function does.
struct Sending(fn(&mut Wire<'_>, &[&[u8]]) -> Result<usize>);

impl Transport for Sending {
    fn receive(&mut self, wire: &mut Wire<'_>, buffer: &mut [u8]) -> Result<usize> {
        wire.receive(buffer)
    }

    fn send(&mut self, wire: &mut Wire<'_>, slices: &[&[u8]]) -> Result<usize> {
        self.0(wire, slices)
    }
}

fn echo_over(send: fn(&mut Wire<'_>, &[&[u8]]) -> Result<usize>) -> Rig<impl Service<P>> {
    let factory = move || Over::new(move |_: &mut Channel<'_>| Ok(Some(Sending(send))), Echo);
    Rig::of_handlers(LoopConfig::new(), ChannelConfig::new(), factory)
}

#[test]
fn a_transport_with_no_handshake_and_no_buffer_carries_an_echo() {
    let mut rig = echo_over(|wire, slices| wire.send(slices));
    let mut peer = rig.dial();
    rig.assert_echoes(&mut peer, 500_000);
    rig.assert_idle();
    peer.stream.shutdown_output().unwrap();
    rig.until(|_| peer.has_ended());
    assert_eq!(peer.end, Some(Ok(())));
}

#[test]
fn a_transport_that_fails_panics_or_never_sends_costs_only_its_own_connection() {
    let waits =
        |_: &mut Wire<'_>, _: &[&[u8]]| Err(Error::new(ErrorKind::WouldBlock, "for no reason"));
    let faults = [
        (echo_over(|_, _| Err(OOPS)), OOPS.kind()),
        (echo_over(|_, _| panic_as_a_result()), ErrorKind::Panicked),
        (echo_over(|_, _| Ok(0)), ErrorKind::InvalidInput),
        (echo_over(waits), ErrorKind::InvalidInput),
    ];
    for (mut rig, kind) in faults {
        let mut peer = rig.dial();
        peer.stream.write(b"x").unwrap();
        rig.until(|_| peer.has_ended());
        assert_eq!(peer.end, Some(Err(ErrorKind::ConnectionReset)));
        assert_eq!(rig.errors.get(), [(Activity::Error, kind)]);
        rig.assert_idle();
    }
}

#[test]
fn a_transport_is_refused_on_a_datagram_socket() {
    let mut rig = echo_over(|wire, slices| wire.send(slices));
    let socket = Datagram::bind_with(&rig.platform, "127.0.0.1:0", SocketOptions::new()).unwrap();
    rig.event_loop.context().adopt(socket).unwrap();
    rig.until(|rig| rig.event_loop.context().channel_count() == 0);
    assert_eq!(rig.errors.get(), [(Activity::Error, ErrorKind::InvalidInput)]);
}

/// Writes its input to every channel as a message, and logs how each went. It writes a message in
/// brackets, and fails where the message says so.
struct Bracketing(Log<Result<(), ErrorKind>>);

impl Handler for Bracketing {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        channel.context().for_each_channel(|other| {
            self.0.push(other.write_message(bytes).map_err(|error| error.kind()));
        });
        Ok(())
    }

    fn write_message(&mut self, channel: &mut Channel<'_>, message: &[u8]) -> Result<()> {
        match message {
            b"refuse" => Err(OOPS),
            b"tear" => channel.write(b"[").and(Err(OOPS)),
            b"panic" => panic_as_a_result(),
            b"nest" => channel.write_message(b"again"),
            _ => channel.write(&[b"[", message, b"]"].concat()),
        }
    }
}

#[test]
fn a_message_is_written_whole_or_not_at_all_or_its_channel_is_reset() {
    let (reset, busy) = (Some(Err(ErrorKind::ConnectionReset)), Err(ErrorKind::InvalidInput));
    for (message, outcome, received, end) in [
        ("hi", Ok(()), "[hi][next]", None),
        ("refuse", Err(OOPS.kind()), "[next]", None),
        ("nest", busy, "[next]", None),
        ("tear", Err(OOPS.kind()), "", reset),
        ("panic", Err(ErrorKind::Panicked), "", reset),
    ] {
        let outcomes = Log::new();
        let log = outcomes.share();
        let mut rig = Rig::of_handlers(LoopConfig::new(), ChannelConfig::new(), move || {
            Bracketing(log.share())
        });
        let [mut before, writer, mut after] = [1, 2, 3].map(|count| {
            let peer = rig.dial();
            rig.until(|rig| rig.event_loop.context().channel_count() == count);
            peer
        });
        writer.stream.write(message.as_bytes()).unwrap();
        rig.until(|_| outcomes.len() == 3);
        assert_eq!(outcomes.get(), [outcome, busy, outcome], "for {message}");
        writer.stream.write(b"next").unwrap();
        for peer in [&mut before, &mut after] {
            rig.until(|_| peer.has_ended() || peer.received.ends_with(b"[next]"));
            assert_eq!((&peer.received[..], peer.end), (received.as_bytes(), end));
        }
    }
}

#[test]
fn a_message_from_a_handle_that_cannot_be_written_resets_its_channel() {
    let mut rig =
        Rig::of_handlers(LoopConfig::new(), ChannelConfig::new(), || Bracketing(Log::new()));
    let (mut peer, mut handle) = (rig.dial(), None);
    rig.until(|rig| rig.event_loop.context().channel_count() == 1);
    rig.event_loop.context().for_each_channel(|channel| handle = Some(channel.handle()));
    let handle = handle.unwrap();
    let too_long = handle.write_message(vec![0; 600_000]).unwrap_err();
    assert_eq!(
        (too_long.error().kind(), too_long.into_inner().len()),
        (ErrorKind::InvalidInput, 600_000)
    );
    handle.write_message(*b"one").unwrap();
    rig.until(|_| peer.pump() == 5);
    handle.write_message(*b"refuse").unwrap();
    handle.write_message(*b"three").unwrap();
    rig.until(|_| peer.has_ended());
    assert_eq!(
        (&peer.received[..], peer.end),
        (&b"[one]"[..], Some(Err(ErrorKind::ConnectionReset)))
    );
    assert_eq!(rig.errors.get(), [(Activity::Task, OOPS.kind())]);
}
