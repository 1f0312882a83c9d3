//! Streams through their poll methods, and calls of no bytes.

use std::future::poll_fn;
use std::io::IoSlice;

use bareloop::task::*;
use futures_lite::future::poll_once;

use super::async_sockets::{read_to_end, run};
use super::futures::kind;
use super::*;

/// What other crates' `write_all` does.
pub(super) async fn write_all(output: &mut impl PollWrite, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[poll_fn(|context| output.poll_write(context, bytes)).await?..];
    }
    poll_fn(|context| output.poll_flush(context)).await
}

pub(super) async fn read(input: &mut impl PollRead, buffer: &mut [u8]) -> Result<usize> {
    poll_fn(|context| input.poll_read(context, buffer)).await
}

pub(super) async fn shut_down(output: &mut impl PollWrite) -> Result<()> {
    poll_fn(|context| output.poll_shutdown(context)).await
}

#[test]
fn halves_in_two_tasks_carry_a_megabyte_each_way_by_polling() {
    run(async |net| {
        let (near, far) = net.pair().await;
        let tasks = [near, far].map(|stream| {
            let (mut input, mut output) = stream.split();
            let writer = async move {
                write_all(&mut output, &pattern(1, 1 << 20)).await?;
                shut_down(&mut output).await?;
                shut_down(&mut output).await
            };
            let reader = async move {
                let (mut received, mut buffer) = (Vec::<u8>::new(), [0; 3000]);
                while let len @ 1.. = read(&mut input, &mut buffer).await.unwrap() {
                    received.extend(&buffer[..len]);
                }
                received == pattern(1, 1 << 20)
            };
            (net.runtime.spawn(writer).unwrap(), net.runtime.spawn(reader).unwrap())
        });
        for (writer, reader) in tasks {
            assert_eq!((writer.await, reader.await), (Ok(Ok(())), Ok(true)));
        }
    });
}

#[test]
fn a_stream_that_moves_to_another_task_while_pending_wakes_that_one() {
    run(async |net| {
        let (mut near, mut far) = net.pair().await;
        assert_eq!(poll_once(read(&mut near, &mut [0])).await, None);
        let reader = net.runtime.spawn(async move { read(&mut near, &mut [0]).await }).unwrap();
        yield_now().await;
        far.write_all(b"x").await.unwrap();
        assert_eq!(reader.await, Ok(Ok(1)));
    });
}

#[test]
fn a_vectored_write_passes_over_empty_slices_and_keeps_the_order() {
    run(async |net| {
        let ((mut near, mut far), sent) = (net.pair().await, pattern(2, 40));
        let empty = std::iter::repeat_n(IoSlice::new(&[]), 20);
        let mut slices: Vec<_> = empty.chain(sent.chunks(1).map(IoSlice::new)).collect();
        let mut rest = &mut slices[..];
        for expected in [16, 16, 8, 0] {
            let len = poll_fn(|context| near.poll_write_vectored(context, rest)).await.unwrap();
            assert_eq!(len, expected);
            IoSlice::advance_slices(&mut rest, len);
        }
        drop(near);
        assert_eq!(read_to_end(&mut far).await, (sent, None));
    });
}

// Rule: after an abandoned write, an empty write does not make the stream count as whole.
#[test]
fn calls_of_no_bytes_end_at_once_and_do_not_mend_a_cut_write() {
    run(async |net| {
        let (mut near, mut far) = net.pair().await;
        assert_eq!(poll_once(near.read(&mut [])).await, Some(Ok(0)));
        assert_eq!(poll_once(read(&mut near, &mut [])).await, Some(Ok(0)));
        assert_eq!(poll_once(near.read_exact(&mut [])).await, Some(Ok(())));
        assert!(net.stays_pending(near.write_all(&pattern(3, 2 << 20))).await);
        assert_eq!(poll_once(near.write(&[])).await, Some(Ok(0)));
        assert_eq!(poll_once(near.write_all(&[])).await, Some(Ok(())));
        assert_eq!(poll_once(poll_fn(|context| near.poll_write(context, &[]))).await, Some(Ok(0)));
        drop(near);
        assert_eq!(read_to_end(&mut far).await.1, Some(ErrorKind::ConnectionReset));
    });
}

// Rule: a write that is given up half-way resets the peer.
#[test]
fn another_crates_write_all_that_is_cancelled_ends_in_a_reset_even_after_a_shutdown() {
    for shuts_down in [false, true] {
        run(async |net| {
            let (mut near, mut far) = net.pair().await;
            assert!(net.stays_pending(write_all(&mut near, &pattern(4, 2 << 20))).await);
            if shuts_down {
                assert_eq!(kind(shut_down(&mut near).await), Some(ErrorKind::Cancelled));
            }
            drop(near);
            assert_eq!(read_to_end(&mut far).await.1, Some(ErrorKind::ConnectionReset));
        });
    }
}

// Rule: a write that is given up half-way resets the peer.
#[test]
fn an_unfinished_stream_ends_cleanly_only_if_it_is_finished_or_shut_down() {
    for ending in ["drop", "finish", "shut down"] {
        run(async |net| {
            let (mut near, mut far) = net.pair().await;
            near.set_unfinished(true);
            write_all(&mut near, b"reply").await.unwrap();
            match ending {
                "finish" => near.set_unfinished(false),
                "shut down" => shut_down(&mut near).await.unwrap(),
                _ => {}
            }
            drop(near);
            let reset = (ending == "drop").then_some(ErrorKind::ConnectionReset);
            assert_eq!(read_to_end(&mut far).await.1, reset);
        });
    }
}
