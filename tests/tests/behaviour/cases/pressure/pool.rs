//! Large replies, and an output pool that cannot hold them all.

use super::*;

/// The requests that have been answered, and the errors with the request that each peer had made.
struct Journal {
    answered: Log<usize>,
    errors: Log<(usize, Error)>,
}

/// Answers a line that holds a number with one `write` of that many bytes.
struct Replier(Rc<Journal>, usize);

impl Inbound<[u8], [u8]> for Replier {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.1 = str::from_utf8(line).unwrap().parse().unwrap();
        self.0.answered.push(self.1);
        next.write(&BODY[..self.1])
    }

    fn error<'c>(&mut self, error: Error, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.0.errors.push((self.1, error));
        next.error(error)
    }
}

fn start(config: ChannelConfig) -> (Rig<impl Service<P>>, Rc<Journal>) {
    let journal = Rc::new(Journal { answered: Log::new(), errors: Log::new() });
    let shared = journal.clone();
    let factory =
        move || Pipeline::new().decode(Lines::<16>::new()).inbound(Replier(shared.clone(), 0));
    (Rig::of_handlers(LoopConfig::new(), config, factory), journal)
}

fn ask(rig: &mut Rig<impl Service<P>>, len: usize) -> Peer {
    let mut peer = rig.dial();
    peer.send(format!("{len}\n"));
    peer
}

/// A peer whose replies have been small so far.
fn regular(rig: &mut Rig<impl Service<P>>) -> Peer {
    let mut peer = ask(rig, 1);
    rig.until(|_| peer.pump() == 1);
    peer.received.clear();
    peer
}

/// Replies that use up a pool of 4 MiB and its headroom, if nobody reads them.
const OVERDRAWING: [usize; 4] = [800_000, 1_040_000, 900_000, 950_000];

fn overdraw(rig: &mut Rig<impl Service<P>>, journal: &Journal) -> [Peer; 4] {
    let mut peers = OVERDRAWING.map(|_| regular(rig));
    journal.answered.0.borrow_mut().clear();
    peers.iter_mut().zip(OVERDRAWING).for_each(|(peer, len)| peer.send(format!("{len}\n")));
    rig.until(|_| journal.answered.len() == 4);
    peers
}

// Rule: when replies need more than the output pool holds, clients take turns.
#[test]
fn forty_clients_that_ask_for_1_mb_at_once_all_get_it_whole() {
    for config in [ChannelConfig::new(), POOL_OF_4_MIB.trigger(Trigger::Level)] {
        let (mut rig, journal) = start(config);
        let mut peers: Vec<_> = (0..40).map(|_| ask(&mut rig, MB)).collect();
        rig.settle();
        rig.assert_receive(&mut peers, &BODY[..MB]);
        assert_eq!((rig.cuts(), journal.errors.len()), (0, 0));
    }
}

// Rule: when replies need more than the output pool holds, clients take turns.
#[test]
fn pipelined_requests_for_1_mb_wait_in_the_decoder_and_are_all_answered_whole() {
    let (mut rig, journal) = start(POOL_OF_4_MIB);
    let mut peers: Vec<_> = (0..6).map(|_| rig.dial()).collect();
    peers.iter_mut().for_each(|peer| peer.send("1000000\n".repeat(8)));
    rig.assert_receive(&mut peers, &BODY[..MB].repeat(8));
    assert!(rig.counters().waits_for(Shortage::OutputPool) > 0);
    assert_eq!((rig.cuts(), journal.errors.len()), (0, 0));
}

// Rule: a client that keeps reading is never cut, whatever the others do.
#[test]
fn twenty_peers_that_never_read_cost_a_prompt_reader_nothing() {
    for (config, is_roomy) in
        [(ChannelConfig::new(), true), (POOL_OF_4_MIB.stall_timeout(STALL), false)]
    {
        let (mut rig, journal) = start(config);
        let _stalled: Vec<_> = (0..20).map(|step| ask(&mut rig, 60_000 + step * 44_000)).collect();
        let prompt = ask(&mut rig, 900_000);
        rig.assert_receive(&mut [prompt], &BODY[..900_000]);
        assert_eq!(rig.cuts() == 0, is_roomy);
        assert_eq!(journal.errors.len() as u64, rig.counters().cuts_for(Shortage::OutputPool));
    }
}

#[test]
fn a_new_client_waits_for_one_cut_however_many_stalled_ones_came_before_it() {
    let (mut rig, journal) = start(POOL_OF_4_MIB.stall_timeout(STALL));
    let _stalled: Vec<_> = (0..20).map(|_| ask(&mut rig, MB)).collect();
    rig.settle();
    assert!(journal.answered.0.take().len() < 10);
    let mut new = ask(&mut rig, 10);
    rig.until(|_| new.pump() == 10);
    assert_eq!(journal.answered.0.take()[0], 10);
}

// Rule: only a stalled peer is cut, largest first, and only when work waits.
#[test]
fn only_the_stalled_peer_that_holds_the_most_is_cut_and_only_once_work_waits() {
    both(|config| {
        let (mut rig, journal) = start(config.shared_chunks(1024).stall_timeout(STALL));
        let mut prompt = regular(&mut rig);
        let [first, mut largest, third, fourth] = overdraw(&mut rig, &journal);
        // The first look finds the room that the kernel had left over, so two are needed.
        rig.pass(2 * STALL);
        assert_eq!((rig.cuts(), rig.settle()), (0, Resume::WhenReadable));

        prompt.send("10\n");
        rig.assert_receive(&mut [prompt], &BODY[..10]);
        let [(victim, error)] = journal.errors.get().try_into().unwrap();
        assert_eq!((victim, error.kind()), (OVERDRAWING[1], ErrorKind::Full));
        assert!(
            error.to_string().contains("stalled") && error.to_string().contains("shared_chunks")
        );
        assert_eq!((rig.counters().cuts_for(Shortage::OutputPool), rig.cuts()), (1, 1));
        rig.assert_reset(&mut largest);
        let mut spared =
            [(first, OVERDRAWING[0]), (third, OVERDRAWING[2]), (fourth, OVERDRAWING[3])];
        rig.until(|_| spared.each_mut().map(|(peer, len)| peer.pump() == *len) == [true; 3]);
    });
}

// Rule: a client that keeps reading is never cut, whatever the others do.
#[test]
fn slow_readers_are_not_cut_however_long_work_waits_for_them() {
    let (mut rig, journal) = start(POOL_OF_4_MIB.stall_timeout(Duration::from_secs(1)));
    let mut slow = overdraw(&mut rig, &journal);
    let _waiting: Vec<_> = (0..8).map(|_| ask(&mut rig, MB)).collect();
    // The others stall as soon as they are answered, so some work waits throughout.
    while rig.cuts() == 0 {
        slow.iter_mut().for_each(|peer| peer.sip(32 * KIB));
        rig.pass(100 * MILLISECOND);
    }
    for (peer, len) in slow.into_iter().zip(OVERDRAWING) {
        rig.assert_receive(&mut [peer], &BODY[..len]);
    }
    assert!(journal.errors.get().iter().all(|(request, _)| *request == MB));
}

#[test]
fn with_no_stall_timeout_input_and_tasks_wait_idly_until_a_peer_reads() {
    both(|config| {
        let (mut rig, journal) = start(config.shared_chunks(1024).stall_timeout(Duration::MAX));
        let [first, second, _third, _fourth] = overdraw(&mut rig, &journal);
        let (waiting, runs) = (ask(&mut rig, 10), Rc::new(Cell::new(0)));
        let counted = runs.clone();
        rig.event_loop.context().post(move |_| counted.set(1)).unwrap();
        rig.settle();
        assert_eq!((journal.answered.len(), runs.get(), rig.cuts()), (4, 0, 0));
        assert_eq!(rig.counters().waits_for(Shortage::OutputPool), 2);
        rig.assert_receive(&mut [first], &BODY[..OVERDRAWING[0]]);
        rig.assert_receive(&mut [second], &BODY[..OVERDRAWING[1]]);
        rig.assert_receive(&mut [waiting], &BODY[..10]);
        assert_eq!(runs.get(), 1);
    });
}

#[test]
fn a_wait_for_room_in_a_queue_whose_tasks_are_held_ends_only_when_they_run() {
    let (mut rig, journal) = start(POOL_OF_4_MIB.stall_timeout(Duration::MAX));
    let ([first, _second, _third, _fourth], handle) =
        (overdraw(&mut rig, &journal), rig.event_loop.handle());
    while handle.post(|_| ()).is_ok() {}
    let room = handle.room().unwrap();
    rig.settle();
    assert_eq!(room.outcome(), None);
    rig.assert_receive(&mut [first], &BODY[..OVERDRAWING[0]]);
    assert_eq!((room.outcome(), handle.post(|_| ()).is_ok()), (Some(Ok(())), true));
}

// Rule: when replies need more than the output pool holds, clients take turns.
#[test]
fn a_client_that_waits_for_the_pool_is_answered_before_others_are_again() {
    let (mut rig, journal) = start(POOL_OF_4_MIB);
    let mut greedy: Vec<_> = (0..6).map(|_| rig.dial()).collect();
    greedy.iter_mut().for_each(|peer| peer.send("1000000\n".repeat(20)));
    rig.until(|rig| rig.counters().waits_for(Shortage::OutputPool) > 0);
    let (before, mut modest) = (journal.answered.len(), ask(&mut rig, 10));
    rig.until(|_| {
        greedy.iter_mut().for_each(|peer| _ = peer.pump());
        modest.pump() == 10
    });
    let place = journal.answered.get().iter().position(|len| *len == 10).unwrap();
    // One round for its `open`, and one for its request.
    assert!(place - before <= 2 * greedy.len(), "{} replies went first", place - before);
}

#[test]
fn a_ping_is_answered_at_once_whatever_300_peers_that_do_not_read_are_owed() {
    for config in [ChannelConfig::new(), POOL_OF_4_MIB] {
        let (mut rig, _) = start(config);
        let mut ping = regular(&mut rig);
        let _owed: Vec<_> = (0..300).map(|_| ask(&mut rig, MB)).collect();
        rig.settle();
        ping.send("10\n");
        rig.let_arrive();
        rig.settle();
        assert_eq!((ping.pump(), rig.cuts()), (10, 0));
    }
}

#[test]
fn a_loop_whose_pool_is_overdrawn_still_stops_and_runs_its_tasks() {
    let (mut rig, journal) = start(POOL_OF_4_MIB.stall_timeout(Duration::MAX));
    let (mut stalled, runs) = (overdraw(&mut rig, &journal), Rc::new(Cell::new(0)));
    let counted = runs.clone();
    rig.event_loop.context().post(move |_| counted.set(1)).unwrap();
    rig.event_loop.handle().shutdown(MILLISECOND, QUIET);
    rig.until(|rig| rig.has_stopped());
    assert_eq!(runs.get(), 1);
    stalled.iter_mut().for_each(|peer| rig.assert_reset(peer));
}
