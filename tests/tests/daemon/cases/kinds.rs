//! Every kind of descriptor against every ending.

use bareloop_tests::client::pattern;

use super::*;
use crate::specimens::{End, Sort};

/// More than any kernel buffer here holds.
const LARGE: usize = 400_000;

fn sorts_without(left_out: Sort) -> impl Iterator<Item = Sort> {
    SORTS.iter().copied().filter(move |sort| *sort != left_out)
}

fn with_trigger(trigger: Trigger) -> Rig {
    Rig::with(LoopConfig::new(), ChannelConfig::new().trigger(trigger))
}

/// A channel of one sort, and its far end.
struct Case {
    rig: Rig,
    id: ChannelId,
    far: Option<End<P>>,
}

/// Calls `test` for each sort under each trigger, with and without pending bytes.
fn table(sorts: impl Iterator<Item = Sort>, len: usize, test: impl Fn(Case, Sort, &[u8])) {
    for sort in sorts {
        for (trigger, len) in
            [Trigger::Edge, Trigger::Level].into_iter().flat_map(|it| [(it, 0), (it, len)])
        {
            println!("{sort:?}, {trigger:?}, {len} bytes pending");
            test(Case::new(with_trigger(trigger), sort), sort, &pattern(1, len));
        }
    }
}

impl Case {
    fn new(mut rig: Rig, sort: Sort) -> Self {
        let (near, far) = specimen(&rig.platform, sort);
        let both = Interest::READ | Interest::WRITE;
        match &far {
            End::Stream(stream) => rig.outer.register(stream, 1, both, Trigger::Edge).unwrap(),
            End::Pipe(pipe) => rig.outer.register(pipe, 1, both, Trigger::Edge).unwrap(),
        }
        let id = match near {
            End::Stream(stream) => rig.context().adopt(stream).unwrap().id(),
            End::Pipe(pipe) => rig.context().adopt(pipe).unwrap().id(),
        };
        rig.assert_idle();
        Self { rig, id, far: Some(far) }
    }

    fn act(&mut self, action: impl FnOnce(&mut Channel<'_>)) {
        action(&mut self.rig.context().channel(self.id).unwrap());
    }

    fn send(&mut self, bytes: &[u8]) {
        let far = self.far.as_ref().unwrap();
        self.rig.until(|_| bytes.is_empty() || far.write(bytes) == Ok(bytes.len()));
    }

    /// What the far end reads until its input ends, and the error if that is how it does.
    fn receive_all(&mut self) -> (Vec<u8>, Option<ErrorKind>) {
        let (far, mut bytes, mut ending) = (self.far.as_ref().unwrap(), Vec::new(), None);
        self.rig.until(|_| {
            let mut buffer = [0; 16 << 10];
            loop {
                match far.read(&mut buffer) {
                    Ok(len @ 1..) => bytes.extend(&buffer[..len]),
                    outcome => ending = Some(kind(outcome)),
                }
                match ending.take_if(|ending| *ending == Some(ErrorKind::WouldBlock)) {
                    Some(_) => return false,
                    None if ending.is_some() => return true,
                    None => {}
                }
            }
        });
        (bytes, ending.unwrap())
    }

    /// Waits until the descriptor is released, and returns the calls between `open` and `closed`.
    fn finish(mut self) -> Vec<Call> {
        self.rig.until(|rig| rig.calls.get().last() == Some(&Call::Closed));
        self.rig.assert_idle();
        assert_eq!((self.rig.context().channel_count(), self.rig.errors.get()), (0, vec![]));
        let [Call::Open, between @ .., Call::Closed] = &self.rig.calls.get()[..] else { panic!() };
        between.into()
    }
}

fn read_and_end(bytes: &[u8]) -> Vec<Call> {
    let read = (!bytes.is_empty()).then(|| Call::Read(bytes.into()));
    read.into_iter().chain([Call::End]).collect()
}

// Rule: every kind gives the right end or error, and is released.
#[test]
fn when_the_far_end_closes_every_kind_gives_all_its_input_and_then_an_end() {
    table(sorts_without(Sort::PipeWriter), 900, |mut case, sort, bytes| {
        // A terminal discards what its slave has yet to read when it hangs up.
        let keeps_input = sort != Sort::TerminalSlave;
        if keeps_input {
            case.act(|channel| channel.pause_reading());
        }
        case.send(bytes);
        case.rig.until(|rig| {
            keeps_input || bytes.is_empty() || rig.calls.get().contains(&Call::Read(bytes.into()))
        });
        case.far = None;
        case.rig.assert_idle();
        case.rig.context().channel(case.id).iter_mut().for_each(Channel::resume_reading);
        assert_eq!(case.finish(), read_and_end(bytes));
    });
}

// Rule: every kind gives the right end or error, and is released.
#[test]
fn when_the_far_end_half_closes_every_socket_still_sends_its_output() {
    table(SORTS.iter().copied().filter(|sort| sort.is_socket()), LARGE, |mut case, _, bytes| {
        case.act(|channel| channel.write(bytes).unwrap());
        case.send(b"last");
        let Some(End::Stream(far)) = &case.far else { unreachable!() };
        far.shutdown_output().unwrap();
        assert!(case.receive_all() == (bytes.into(), None));
        assert_eq!(case.finish(), read_and_end(b"last"));
    });
}

// Rule: every kind gives the right end or error, and is released.
#[test]
fn when_the_far_end_goes_away_every_kind_that_has_lost_output_reports_a_disconnect() {
    table(sorts_without(Sort::PipeReader), LARGE, |mut case, sort, bytes| {
        case.act(|channel| channel.write(bytes).unwrap());
        case.rig.assert_idle();
        if let (Sort::Tcp, Some(End::Stream(far))) = (sort, &case.far) {
            far.set_options(SocketOptions::new().reset_on_close(true)).unwrap();
        }
        case.far = None;
        // FreeBSD tells a pipe's writer only through the write filter, which an idle level lacks.
        if sort == Sort::PipeWriter && !IS_EPOLL {
            case.act(|channel| channel.write(b"x").unwrap());
        }
        let mut calls = case.finish();
        if bytes.is_empty() && !matches!(sort, Sort::Tcp | Sort::PipeWriter) {
            return assert_eq!(calls, [Call::End]);
        }
        calls.retain(|call| *call != Call::End);
        let is_reset = sort.is_socket() && calls == [Call::Error(ErrorKind::ConnectionReset)];
        assert!(is_reset || calls == [Call::Error(ErrorKind::BrokenPipe)], "{calls:?}");
    });
}

// Rule: every kind gives the right end or error, and is released.
#[test]
fn when_the_near_end_closes_or_half_closes_every_kind_sends_all_its_output_and_then_an_end() {
    for is_half in [false, true] {
        table(sorts_without(Sort::PipeReader), LARGE, |mut case, sort, bytes| {
            case.act(|channel| {
                channel.write(bytes).unwrap();
                if is_half { channel.shutdown_output() } else { channel.close() }
            });
            let (received, ending) = case.receive_all();
            // Closing a master hangs its terminal up, which discards what the slave has not read.
            let least =
                bytes.len().saturating_sub((sort == Sort::TerminalMaster) as usize * (128 << 10));
            assert!(bytes.starts_with(&received) && received.len() >= least && ending.is_none());
            let still_reads = is_half && sort.is_socket();
            if still_reads {
                case.send(b"more");
            }
            case.far = None;
            assert_eq!(case.finish(), if still_reads { read_and_end(b"more") } else { vec![] });
        });
    }
}

// Rule: every kind gives the right end or error, and is released.
#[test]
fn when_the_near_end_aborts_every_kind_is_released_and_tcp_resets_its_peer() {
    table(sorts_without(Sort::PipeReader), LARGE, |mut case, sort, bytes| {
        case.act(|channel| channel.write(bytes).unwrap());
        case.rig.assert_idle();
        case.act(|channel| channel.abort());
        let (received, ending) = case.receive_all();
        assert!(bytes.starts_with(&received) && received.len() < LARGE);
        assert!(sort != Sort::Tcp || ending == Some(ErrorKind::ConnectionReset));
        assert_eq!(case.finish(), []);
    });
}

#[test]
fn a_pipes_reading_end_refuses_writes_and_breaks_the_pipe_however_it_ends() {
    let endings: [fn(&mut Channel<'_>); 3] =
        [|it| it.close(), |it| it.shutdown_output(), |it| it.abort()];
    for end in endings {
        table([Sort::PipeReader].into_iter(), 900, |mut case, _, bytes| {
            case.act(|channel| channel.pause_reading());
            case.send(bytes);
            case.act(|channel| {
                assert_eq!(kind(channel.write(b"x")), Some(ErrorKind::InvalidInput))
            });
            case.act(end);
            let far = case.far.take().unwrap();
            case.rig.until(|_| kind(far.write(b"x")) == Some(ErrorKind::BrokenPipe));
            assert_eq!(case.finish(), []);
        });
    }
}

// Rule: no call is made that does not suit the descriptor.
#[test]
fn input_that_ends_while_its_partner_is_behind_is_not_lost() {
    let sorts = sorts_without(Sort::PipeWriter).filter(|sort| *sort != Sort::TerminalSlave);
    table(sorts, 900, |mut case, _, bytes| {
        let (stalled, sink) = Pipe::pair_with(&case.rig.platform).unwrap();
        let mut context = case.rig.context();
        let mut sink = context.adopt(sink).unwrap();
        sink.write(&[0; LARGE]).and(sink.pair(case.id)).unwrap();
        case.send(bytes);
        case.rig.assert_idle();
        case.far = None;
        case.rig.assert_idle();
        case.rig.outer.register(&stalled, 2, Interest::READ, Trigger::Level).unwrap();
        case.rig.until(|rig| {
            _ = stalled.read(&mut [0; 64 << 10]);
            rig.calls.get().contains(&Call::Closed)
        });
        let mut calls = case.rig.calls.get();
        calls.retain(|call| !matches!(call, Call::Open | Call::Closed));
        assert_eq!(calls, read_and_end(bytes));
    });
}

// Rule: what no poller will watch is still read.
#[test]
fn a_regular_file_is_read_to_its_end_and_rests_while_it_is_paused() {
    for trigger in [Trigger::Edge, Trigger::Level] {
        for bytes in [vec![], pattern(2, 3_000_000)] {
            let mut rig = with_trigger(trigger);
            let file = file_holding(&rig.platform, &bytes);
            let id = rig.context().adopt(file).unwrap().id();
            let mut case = Case { rig, id, far: None };
            case.act(|channel| channel.pause_reading());
            case.rig.assert_idle();
            case.act(|channel| channel.resume_reading());
            assert!(case.finish() == read_and_end(&bytes));
        }
    }
}

#[test]
fn a_channel_reads_its_peers_credentials_and_joins_a_group() {
    let mut case = Case::new(Rig::new(), Sort::Unix);
    let Some(End::Stream(far)) = case.far.take() else { unreachable!() };
    case.act(|channel| assert_eq!(channel.peer_credentials(), Ok(far.peer_credentials().unwrap())));

    let (mut rig, group) = (Rig::new(), [239, 255, 71, 4].into());
    let socket = Datagram::bind_with(&rig.platform, "0.0.0.0:0", PLAIN).unwrap();
    let loopback = socket.interface_index("lo").or_else(|_| socket.interface_index("lo0")).unwrap();
    let mut context = rig.context();
    let mut channel = context.adopt(socket).unwrap();
    use DatagramOption::*;
    for option in [MulticastInterface(loopback), MulticastHops(0), Join(group, loopback)] {
        channel.set_datagram_option(option).unwrap();
    }
    let port = channel.local_address().unwrap().ip().unwrap().port();
    channel.send_to(b"all", Address::Ip((group, port).into())).unwrap();
    rig.until(|rig| rig.calls.get().contains(&Call::Read(b"all".into())));
}

// Rule: every kind gives the right end or error, and is released.
#[test]
fn a_task_meets_the_same_endings_on_every_kind_that_is_not_a_stream() {
    for sort in SORTS.iter().filter(|sort| !matches!(sort, Sort::Tcp | Sort::Unix)) {
        println!("{sort:?}");
        let platform = platform();
        let (End::Pipe(near), far) = specimen(&platform, *sort) else { unreachable!() };
        let outcome = run_async(&platform, async |runtime| {
            let (pipe, mut bytes) = (runtime.adopt_pipe(near)?, [0; 4]);
            let is_refused = |outcome| kind(outcome) == Some(ErrorKind::InvalidInput);
            if *sort == Sort::PipeWriter {
                assert!(is_refused(pipe.read(&mut bytes).await));
            } else {
                assert_eq!(far.write(b"last"), Ok(4));
                pipe.read_exact(&mut bytes).await?;
            }
            if *sort == Sort::PipeReader {
                assert!(is_refused(pipe.write(b"x").await));
                drop(far);
            } else {
                let mut writing = std::pin::pin!(pipe.write_all(&[0; LARGE]));
                assert!(futures_lite::future::poll_once(&mut writing).await.is_none());
                drop(far);
                assert!(writing.await.unwrap_err().is_disconnect());
            }
            if *sort != Sort::PipeWriter {
                let ending = pipe.read(&mut bytes).await.map_err(|error| error.kind());
                assert!(
                    ending == Ok(0)
                        || sort.is_socket() && ending == Err(ErrorKind::ConnectionReset)
                );
            }
            Ok(())
        });
        assert_eq!(outcome, Ok(()));
    }
}

// Rule: what no poller will watch is still read.
#[test]
fn a_task_reads_a_regular_file_to_its_end() {
    let (platform, bytes) = (platform(), pattern(5, 300_000));
    let read = run_async(&platform, async |runtime| {
        let (file, mut all) = (runtime.adopt_pipe(file_holding(&platform, &bytes))?, vec![]);
        let mut buffer = [0; 1000];
        while let len @ 1.. = file.read(&mut buffer).await? {
            all.extend(&buffer[..len]);
        }
        Ok(all)
    });
    assert!(read == Ok(bytes));
}
