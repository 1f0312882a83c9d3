//! How a task's stream ends.

use std::future::pending;

use bareloop::task::JoinHandle;

use super::super::futures::kind;
use super::*;

/// Spawns `task` with a stream, and returns how the stream ends and what its peer has received.
pub(super) fn outcome_of<T: 'static>(
    task: impl AsyncFnOnce(Runtime<P>, AsyncStream<P>) -> T + 'static,
) -> (End, Vec<u8>) {
    let (mut rig, runtime, stream, mut peer) = async_connection();
    let handle = runtime.spawn(task(runtime.clone(), stream)).unwrap();
    // The peer reads nothing until the task is over, so a long write cannot finish.
    rig.until(|_| handle.is_finished());
    (rig.end_of(&mut peer), peer.received)
}

/// How the stream ends when its task writes half a reply and then ends as `finish` does. It is the
/// same for a whole stream and for a write half.
#[track_caller]
fn end_after_half<T: 'static>(finish: fn() -> T) -> End {
    let (whole, _) = outcome_of(async move |_, mut stream| {
        stream.write_all(HALF).await.unwrap();
        finish()
    });
    let (split, _) = outcome_of(async move |_, stream| {
        let (_input, mut output) = stream.split();
        output.write_all(HALF).await.unwrap();
        finish()
    });
    assert_eq!(whole, split, "a stream and a write half differ");
    whole
}

/// A task that has written half a reply and waits for ever, and its peer.
fn stuck_in_mid_reply(is_split: bool) -> (AsyncRig, JoinHandle<()>, Peer) {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    let task = runtime.spawn(async move {
        stream.write_all(HALF).await.unwrap();
        let _halves = if is_split { Some(stream.split()) } else { None };
        pending().await
    });
    rig.until(|_| peer.pump() == HALF.len());
    (rig, task.unwrap(), peer)
}

async fn time_out_writing_40_mb(runtime: &Runtime<P>, stream: &mut AsyncStream<P>) {
    let outcome = runtime.timeout(QUIET_PERIOD, stream.write_all(&vec![0; 40_000_000])).await;
    assert_eq!(kind(outcome), Some(ErrorKind::TimedOut));
}

// Rule: an error or a panic in mid-reply resets the peer.
#[test]
fn a_task_that_panics_in_mid_reply_resets_its_peer() {
    assert_eq!(end_after_half(boom), RESET);
}

// Rule: an error or a panic in mid-reply resets the peer.
#[test]
fn a_task_that_returns_an_error_in_mid_reply_resets_its_peer() {
    assert_eq!(end_after_half(|| Err::<(), _>(OOPS)), RESET);
}

#[test]
fn a_task_that_returns_an_error_of_any_other_type_resets_its_peer() {
    assert_eq!(end_after_half(|| Err::<(), _>(std::io::Error::other("oops"))), RESET);
    assert_eq!(end_after_half(|| Err::<u32, _>(String::from("oops"))), RESET);
}

#[test]
fn a_task_that_has_written_everything_and_returns_no_error_ends_cleanly() {
    assert_eq!(end_after_half(|| ()), CLEAN);
    assert_eq!(end_after_half(|| Ok::<_, Error>(())), CLEAN);
    assert_eq!(end_after_half(|| Ok::<_, std::io::Error>(())), CLEAN);
    assert_eq!(end_after_half(|| Ok::<_, String>(7u32)), CLEAN);
    assert_eq!(end_after_half(|| None::<u32>), CLEAN);
}

#[test]
fn a_stream_that_is_dropped_with_everything_written_ends_cleanly_while_its_task_goes_on() {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    let task = async move {
        stream.write_all(WHOLE).await.unwrap();
        drop(stream);
        pending::<()>().await;
    };
    runtime.spawn(task).unwrap();
    rig.assert_whole(&mut peer);
}

#[test]
fn a_task_that_is_aborted_in_mid_reply_resets_its_peer() {
    for is_split in [false, true] {
        let (mut rig, task, mut peer) = stuck_in_mid_reply(is_split);
        task.abort();
        assert_eq!(rig.end_of(&mut peer), RESET);
    }
}

#[test]
fn a_task_whose_loop_is_stopped_in_mid_reply_resets_its_peer() {
    for is_split in [false, true] {
        let (mut rig, _task, mut peer) = stuck_in_mid_reply(is_split);
        rig.event_loop.handle().stop();
        assert_eq!(rig.end_of(&mut peer), RESET);
    }
}

#[test]
fn a_task_that_is_dropped_with_its_loop_in_mid_reply_resets_its_peer() {
    for is_split in [false, true] {
        let (rig, _task, mut peer) = stuck_in_mid_reply(is_split);
        assert_eq!(rig.end_after_drop(&mut peer), RESET);
    }
}

#[test]
fn the_future_of_block_on_resets_its_peer_only_if_it_returns_an_error() {
    for (outcome, end) in [(Ok(()), CLEAN), (Err(OOPS), RESET)] {
        let (mut rig, _runtime, mut stream, mut peer) = async_connection();
        let reply = async move { stream.write_all(HALF).await.and(outcome) };
        assert_eq!(rig.event_loop.block_on(reply), Ok(outcome));
        assert_eq!(rig.end_after_drop(&mut peer), end);
    }
}

#[test]
fn a_future_that_a_timeout_cancels_in_mid_reply_resets_the_stream_that_it_owns() {
    let (end, _) = outcome_of(async |runtime, mut stream| {
        let reply = async move {
            stream.write_all(HALF).await.unwrap();
            pending::<()>().await;
        };
        runtime.timeout(QUIET_PERIOD, reply).await.is_ok()
    });
    assert_eq!(end, RESET);
}

// Rule: a write that is given up half-way resets the peer.
#[test]
fn dropping_a_stream_whose_write_all_of_40_mb_timed_out_resets_the_peer() {
    let (end, _) =
        outcome_of(async |runtime, mut stream| time_out_writing_40_mb(&runtime, &mut stream).await);
    assert_eq!(end, RESET);
}

#[test]
fn shutting_down_output_after_a_write_all_of_40_mb_timed_out_resets_the_peer() {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    rig.event_loop.block_on(time_out_writing_40_mb(&runtime, &mut stream)).unwrap();
    _ = stream.shutdown_output();
    assert_eq!(rig.end_of(&mut peer), RESET);
}

// Rule: an owner that deals with an error and then closes gets a clean end.
#[test]
fn a_last_message_after_a_read_that_timed_out_ends_cleanly() {
    let outcome = outcome_of(async |runtime, mut stream| {
        runtime.timeout(QUIET_PERIOD, stream.read(&mut [0])).await.unwrap_err();
        stream.write_all(WHOLE).await
    });
    assert_eq!(outcome, (CLEAN, WHOLE.into()));
}

#[test]
fn a_task_that_shuts_down_its_output_and_then_fails_ends_cleanly() {
    // More than the peer's buffer holds, so a reset would destroy the part that is still unsent.
    const LEN: usize = 100_000;
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    stream.set_options(SocketOptions::new().send_buffer(128 * 1024)).unwrap();
    let task = runtime.spawn(async move {
        stream.write_all(&pattern(1, LEN)).await?;
        stream.shutdown_output().and(Err::<(), _>(OOPS))
    });
    assert_eq!(rig.event_loop.block_on(task.unwrap()), Ok(Ok(Err(OOPS))));
    assert_eq!((rig.end_of(&mut peer), peer.received == pattern(1, LEN)), (CLEAN, true));
}
