//! Ranges of files, written to channels and to async streams.

use bareloop::file::{File, PoolConfig};
use bareloop::task::{AsyncStream, JoinHandle, RuntimeConfig, Tasks};

use super::*;

const LEN: usize = 1_300_000;
pub(super) const SHRANK: Error = Error::other("a file ended before the range that was being sent");

impl<S: Service<P>> Rig<S> {
    pub(super) fn disk(&self, config: PoolConfig) -> Disk {
        Disk::start(&self.platform, config)
    }

    /// As `until`, with a pool at work beside the loop.
    #[track_caller]
    pub(super) fn until_with(&mut self, disk: &mut Disk, mut done: impl FnMut(&mut Self) -> bool) {
        self.until(|rig| (disk.work(), done(rig)).1);
    }

    /// Calls `action` with the only open channel.
    fn on_channel<T>(&mut self, action: impl FnOnce(&mut Channel<'_>) -> T) -> T {
        let (mut action, mut value) = (Some(action), None);
        self.event_loop
            .context()
            .for_each_channel(|channel| value = Some(action.take().unwrap()(channel)));
        value.unwrap()
    }
}

#[test]
fn ranges_of_files_keep_their_order_among_other_writes_whether_they_are_cached_or_not() {
    let contents = pattern(1, LEN);
    let ranges = [7..LEN - 9, 0..0, 5..6, 100..16_484, 3..20_000];
    let piece = |range: &std::ops::Range<usize>| [b"<", &contents[range.clone()], b"lent"].concat();
    let expected: Vec<u8> = ranges.iter().flat_map(piece).collect();
    both(|config| {
        for is_cached in [true, false] {
            let mut rig = Rig::serving(config, echo);
            let (mut disk, mut peer) = (rig.disk(PoolConfig::new()), rig.connect());
            let files = ranges.each_ref().map(|_| disk.create(&contents, is_cached));
            rig.on_channel(|channel| {
                for (file, range) in files.iter().zip(&ranges) {
                    channel.write(b"<").unwrap();
                    channel.write_file(file, range.start as u64..range.end as u64).unwrap();
                    channel.write_buffer(b"lent").unwrap();
                }
                channel.close();
                assert_eq!(
                    channel.write_file(&files[0], 0..1).unwrap_err().kind(),
                    ErrorKind::Closed
                );
            });
            rig.until_with(&mut disk, |_| peer.has_ended());
            assert_eq!(peer.end, Some(Ok(())));
            assert!(peer.received == expected, "{} bytes", peer.received.len());
        }
    });
}

#[test]
fn a_file_counts_as_queued_and_completes_when_the_kernel_has_it() {
    both(|config| {
        let (mut rig, written) = (Rig::serving(config, echo), Log::new());
        let (mut disk, mut peer) = (rig.disk(PoolConfig::new().max_files(1)), rig.connect());
        let (file, log) = (disk.create(&pattern(1, LEN), true), written.share());
        rig.on_channel(move |channel| {
            channel.write_file(&file, 0..LEN as u64).unwrap();
            assert_eq!((channel.queued(), channel.is_writable()), (LEN, false));
            let note =
                move |channel: &mut Channel<'_>, outcome| log.push((outcome, channel.queued()));
            channel.when(Milestone::Written, note).unwrap();
        });
        rig.until_with(&mut disk, |rig| rig.on_channel(|channel| channel.queued()) < LEN);
        rig.on_channel(|channel| channel.write(b"after").unwrap());
        rig.settle();
        assert_eq!(written.len(), 0);
        rig.until_with(&mut disk, |_| peer.pump() == LEN + 5);
        assert!(peer.received == [&pattern(1, LEN)[..], b"after"].concat());
        assert!(matches!(written.get()[..], [(Ok(()), 0 | 5)]));
        assert_eq!(rig.calls_of(0)[1..3], [Call::Writable(false), Call::Writable(true)]);
        // The pool has room for one file, so this shows that the channel has let go of it.
        disk.create(b"", true);
    });
}

#[test]
fn a_channel_takes_one_short_file_at_a_time_and_refuses_what_it_cannot_send() {
    let mut rig = Rig::serving(ChannelConfig::new().max_marks(1), echo);
    let (mut disk, mut peer) = (rig.disk(PoolConfig::new()), rig.connect());
    let file = disk.create(&pattern(1, 20_000), true);
    rig.on_channel(|channel| {
        let (start, end) = (2, 1);
        assert_eq!(
            channel.write_file(&file, start..end).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        channel.write_file(&file, 0..20_000).unwrap();
        assert!(!channel.is_writable());
    });
    rig.until_with(&mut disk, |_| peer.pump() == 20_000);
    rig.on_channel(|channel| {
        channel.write_file(&file, 0..20_000).unwrap();
        assert_eq!(channel.write_file(&file, 0..20_000).unwrap_err().kind(), ErrorKind::Full);
    });
    rig.until_with(&mut disk, |_| peer.has_ended());
    assert_eq!(peer.end, Some(Err(ErrorKind::ConnectionReset)));
    let socket = Datagram::bind_with(&rig.platform, "127.0.0.1:0", SocketOptions::new()).unwrap();
    let refusal = rig.event_loop.context().adopt(socket).unwrap().write_file(&file, 0..1);
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::InvalidInput);
}

// Rule: a file that shrinks does not end like a whole one.
#[test]
fn a_file_that_shrinks_while_a_channel_sends_it_ends_in_a_reset() {
    both(|config| {
        for (len, left) in [(LEN, 0), (LEN, LEN - 1), (100, 99)] {
            let (mut rig, written) = (Rig::serving(config, echo), Log::new());
            let (mut disk, mut peer) = (rig.disk(PoolConfig::new()), rig.connect());
            let (file, log) = (disk.create(&pattern(1, len), true), written.share());
            if len < LEN {
                disk.truncate(&file, left as u64);
            }
            rig.on_channel(|channel| {
                channel.write_file(&file, 0..len as u64).unwrap();
                channel.when(Milestone::Written, move |_, outcome| log.push(outcome)).unwrap();
                channel.close();
            });
            rig.until_with(&mut disk, |_| peer.pump() > 0 || peer.end.is_some());
            disk.truncate(&file, left as u64);
            rig.until_with(&mut disk, |rig| peer.has_ended() && rig.count(&Call::Closed) == 1);
            assert_eq!(peer.end, Some(Err(ErrorKind::ConnectionReset)));
            assert_eq!((rig.count(&Call::Error(SHRANK)), written.get()), (1, vec![Err(SHRANK)]));
        }
    });
}

#[test]
fn a_peer_that_resets_or_stalls_during_a_file_gives_the_file_up() {
    for resets in [true, false] {
        let mut rig = Rig::serving(ChannelConfig::new(), echo);
        let (mut disk, peer) = (rig.disk(PoolConfig::new().max_files(1)), rig.connect());
        let file = disk.create(&pattern(1, LEN), false);
        rig.on_channel(move |channel| {
            channel.set_write_timeout((!resets).then_some(50 * MILLISECOND));
            channel.write_file(&file, 0..LEN as u64).unwrap();
        });
        rig.until_with(&mut disk, |rig| rig.on_channel(|channel| channel.queued()) < LEN);
        let _peer = if resets { (peer.reset(), None).1 } else { Some(peer) };
        rig.until_with(&mut disk, |rig| rig.count(&Call::Closed) == 1);
        assert_eq!(rig.errors.get(), []);
        rig.settle();
        disk.create(b"", true);
    }
}

#[test]
fn a_file_reaches_a_pipe() {
    let mut rig = Rig::serving(ChannelConfig::new(), |_, _, _| Ok(()));
    let (mut disk, mut received) = (rig.disk(PoolConfig::new()), Vec::<u8>::new());
    let ((reader, writer), file) =
        (Pipe::pair_with(&rig.platform).unwrap(), disk.create(&pattern(1, LEN), true));
    rig.outer.register(&reader, 1, Interest::READ, Trigger::Level).unwrap();
    rig.event_loop.context().adopt(writer).unwrap().write_file(&file, 0..LEN as u64).unwrap();
    let mut buffer = vec![0; 1 << 16];
    rig.until_with(&mut disk, |_| {
        let len = reader.read(&mut buffer).unwrap_or(0);
        received.extend(&buffer[..len]);
        received.len() == LEN
    });
    assert!(received == pattern(1, LEN));
}

type Sending = (Rig<Tasks<(), P>>, Disk, File<P>, JoinHandle<Result<()>>, Peer);

/// Spawns a task that accepts one client, and runs `task` with it and a file of `LEN` bytes.
fn sending(
    is_cached: bool,
    task: impl AsyncFnOnce(AsyncStream<P>, File<P>) -> Result<()> + 'static,
) -> Sending {
    let mut parts = None;
    let mut rig = Rig::of_loop(|builder, listener| {
        let (event_loop, runtime) =
            builder.build().unwrap().with_runtime(RuntimeConfig::new()).unwrap();
        parts = Some((runtime.listen(listener).unwrap(), runtime));
        event_loop
    });
    let ((mut listener, runtime), mut disk) = (parts.unwrap(), rig.disk(PoolConfig::new()));
    let file = disk.create(&pattern(1, LEN), is_cached);
    let own = file.clone();
    let handle = runtime.spawn(async move { task(listener.accept().await?, own).await }).unwrap();
    let peer = rig.dial();
    (rig, disk, file, handle, peer)
}

#[test]
fn an_async_stream_writes_a_range_of_a_file_whether_it_is_cached_or_not() {
    for is_cached in [true, false] {
        let (mut rig, mut disk, _, _handle, mut peer) =
            sending(is_cached, async |mut stream, file| {
                stream.write_all(b"<").await?;
                stream.write_file(&file, 7..LEN as u64).await?;
                stream.split().1.write_file(&file, 0..7).await
            });
        rig.until_with(&mut disk, |_| peer.has_ended());
        let contents = pattern(1, LEN);
        assert_eq!(peer.end, Some(Ok(())));
        assert!(peer.received == [b"<", &contents[7..], &contents[..7]].concat());
    }
}

// Rule: a file that shrinks does not end like a whole one.
#[test]
fn a_file_that_shrinks_while_a_task_sends_it_ends_in_a_reset_even_if_the_task_goes_on() {
    let (mut rig, mut disk, file, handle, mut peer) = sending(true, async |mut stream, file| {
        let outcome = stream.write_file(&file, 0..LEN as u64).await;
        assert!(stream.write_all(b"more").await.is_err());
        outcome.or_else(|error| if error == SHRANK { Ok(()) } else { Err(error) })
    });
    rig.until_with(&mut disk, |_| peer.pump() > 0);
    disk.truncate(&file, LEN as u64 - 1);
    rig.until_with(&mut disk, |_| peer.has_ended() && handle.is_finished());
    assert_eq!(peer.end, Some(Err(ErrorKind::ConnectionReset)));
    assert_eq!(rig.event_loop.block_on(handle).unwrap().unwrap(), Ok(()));
}

#[test]
fn a_write_of_a_file_that_is_cancelled_ends_in_a_reset() {
    let (mut rig, mut disk, _, _handle, mut peer) = sending(true, async |mut stream, file| {
        assert!(
            futures_lite::future::poll_once(stream.write_file(&file, 0..LEN as u64))
                .await
                .is_none()
        );
        Ok(())
    });
    rig.until_with(&mut disk, |_| peer.has_ended());
    assert_eq!(peer.end, Some(Err(ErrorKind::ConnectionReset)));
}
