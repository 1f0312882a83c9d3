//! How a channel ends after an error.

use bareloop::pipeline::{IdleTimeout, Pipeline};

use super::*;

// Rule: an error or a panic in mid-reply resets the peer.
#[test]
fn a_header_whose_body_is_over_max_output_ends_in_a_reset() {
    let mut rig = rig_of(|| {
        OnRead(|channel| {
            channel.write(&3_000_000u32.to_be_bytes())?;
            channel.write(&vec![0; 3_000_000])
        })
    });
    let mut peer = rig.request();
    assert_eq!(rig.end_of(&mut peer), RESET);
    assert_eq!(rig.errors.get(), [(Activity::Error, ErrorKind::Full)]);
}

// Rule: an error or a panic in mid-reply resets the peer.
#[test]
fn a_handler_that_returns_an_error_in_mid_reply_resets_its_peer() {
    let mut rig = rig_of(|| OnRead(|channel| channel.write(HALF).and(Err(OOPS))));
    let mut peer = rig.request();
    assert_eq!(rig.end_of(&mut peer), RESET);
    assert_eq!(rig.errors.get(), [(Activity::Error, ErrorKind::Other)]);
}

#[test]
fn a_handler_that_returns_another_sockets_disconnect_resets_its_peer() {
    let error = disconnect();
    let mut rig = rig_of(|| OnRead(move |channel| channel.write(HALF).and(Err(error))));
    let mut peer = rig.request();
    assert_eq!(rig.end_of(&mut peer), RESET);
}

#[test]
fn an_error_that_no_stage_of_a_pipeline_handles_resets_the_peer() {
    for error in [OOPS, disconnect()] {
        let stage = OnRead(move |channel| channel.write(HALF).and(Err(error)));
        let mut rig = rig_of(|| Pipeline::new().inbound(stage.clone()));
        let mut peer = rig.request();
        assert_eq!(rig.end_of(&mut peer), RESET, "after {error}");
    }
}

// Rule: an owner that deals with an error and then closes gets a clean end.
#[test]
fn a_handler_that_deals_with_an_error_and_closes_ends_cleanly_after_its_last_message() {
    both(|config| {
        let mut rig = Rig::replying_half(config, |call, channel| match call {
            Call::Read(_) => Err(OOPS),
            Call::Error(_) => channel.write(REST).map(|()| channel.close()),
            _ => Ok(()),
        });
        let mut peer = rig.request();
        rig.assert_whole(&mut peer);
        assert_eq!(rig.errors.get(), []);
    });
}

#[test]
fn a_handler_that_closes_before_it_returns_an_error_ends_cleanly() {
    let mut rig = rig_of(|| {
        OnRead(|channel| {
            channel.write(WHOLE)?;
            channel.close();
            Err(OOPS)
        })
    });
    let mut peer = rig.request();
    rig.assert_whole(&mut peer);
    assert_eq!(rig.errors.get(), [(Activity::Error, ErrorKind::Other)]);
}

#[test]
fn an_idle_timeout_resets_a_channel_that_is_paused_for_a_peer_that_does_not_read() {
    let stage =
        OnRead(|channel| channel.write(&vec![0; 1 << 20]).map(|()| channel.pause_reading()));
    let mut rig =
        rig_of(|| Pipeline::new().inbound(IdleTimeout::new(QUIET)).inbound(stage.clone()));
    let mut peer = rig.request();
    rig.until(|rig| rig.event_loop.context().channel_count() == 1);
    rig.until(|rig| rig.event_loop.context().channel_count() == 0);
    assert_eq!(rig.end_of(&mut peer), RESET);
}

#[test]
fn an_idle_timeout_ends_a_channel_that_has_replied_cleanly() {
    let stage = OnRead(|channel| channel.write(WHOLE));
    let mut rig =
        rig_of(|| Pipeline::new().inbound(IdleTimeout::new(QUIET)).inbound(stage.clone()));
    let mut peer = rig.request();
    rig.let_arrive();
    rig.assert_whole(&mut peer);
}

/// Writes half a reply, reads nothing, and fails at its timer.
fn fail_at_the_timer(_: usize, call: &Call, channel: &mut Channel<'_>) -> Result<()> {
    match call {
        Call::Open => channel.write(HALF).map(|()| channel.pause_reading()),
        Call::Timer => Err(OOPS),
        Call::Error(error) => Err(*error),
        _ => Ok(()),
    }
}

impl Rig {
    /// Fires the timer of `fail_at_the_timer`, and checks that the channel goes without lingering.
    #[track_caller]
    fn assert_cut_at_once(&mut self) {
        self.settle();
        self.event_loop.context().for_each_channel(|channel| channel.set_timer(Duration::ZERO));
        self.until(|rig| rig.errors.len() == 1);
        self.settle();
        assert_eq!(self.calls_of(0).last(), Some(&Call::Closed));
    }
}

#[test]
fn a_unix_stream_that_is_cut_ends_at_once_and_is_reset_only_if_input_was_unread() {
    for has_unread_input in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let mut rig = Rig::serving(ChannelConfig::new(), fail_at_the_timer);
        let path = format!("unix:{}/socket", folder.path().display());
        let (listener, address) = rig.listener(&path, SMALL);
        rig.event_loop.context().connect(address, PATIENCE).unwrap();
        let mut peer = rig.accept_from(&listener);
        if has_unread_input {
            peer.stream.write(b"?").unwrap();
        }
        rig.assert_cut_at_once();
        let end = rig.end_of(&mut peer);
        // Only Linux tells a Unix socket's peer that its bytes were not read.
        assert!(end == if has_unread_input { RESET } else { CLEAN } || !IS_EPOLL && end == CLEAN);
        assert_eq!(peer.received, HALF);
    }
}

#[test]
fn a_pipe_that_is_cut_ends_at_once() {
    let mut rig = Rig::serving(ChannelConfig::new(), fail_at_the_timer);
    let ((reader, writer), mut buffer) = (Pipe::pair_with(&rig.platform).unwrap(), [0; 9]);
    rig.event_loop.context().adopt(writer).unwrap();
    rig.assert_cut_at_once();
    assert_eq!((reader.read(&mut buffer), reader.read(&mut [0])), (Ok(HALF.len()), Ok(0)));
}
