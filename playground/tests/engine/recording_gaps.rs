//! Files whose every event is chosen, for what a simulation cannot stage, and files of version 1.

use bareloop_playground::recording::{Ending, Kind, Recording, State};

const MS: u32 = 1_000_000;
/// The subject that stands for descriptor 9.
const FD: u32 = 10;

/// A kind, a subject and a value, as `playground/FORMATS.md` gives them.
type Event = (u32, u32, u32);

const TURN: Event = (66, 0, 0);
const READ: Event = (67, FD, 4);
const WROTE: Event = (68, FD, 4);
const FULL: Event = (70, FD, 0);
const DROPPED: Event = (65, 0, 30);

fn at(kind: u32, subject: u32, millis: u32) -> Event {
    (kind, subject, millis * MS)
}

fn waits(from: u32, to: u32) -> Vec<Event> {
    vec![TURN, at(1, 1, from), at(2, 1, to)]
}

fn callback(from: u32, to: u32) -> Vec<Event> {
    vec![READ, at(37, FD, from), at(3, 0, to)]
}

/// The watchdog's events for a sleep in which the process used `cpu` milliseconds.
fn overslept(from: u32, to: u32, cpu: u32) -> Vec<Event> {
    vec![at(11, 0, from), at(12, cpu, to)]
}

/// A file that is still being written, and has every event up to `until`. Its first lane is the
/// watchdog's.
fn live(until: u32, lanes: &[Vec<Event>]) -> Recording {
    let mut file = b"\x89bareloop-rec\r\n\x1a".to_vec();
    let mut block = |words: Vec<u32>| {
        file.extend(words.into_iter().flat_map(u32::to_le_bytes));
        file.resize(file.len().next_multiple_of(4096), 0);
    };
    let ends = (0..).zip(lanes).flat_map(|(lane, events)| [lane, 0, events.len() as u32]);
    block(
        [2, 2, 0, 0, until * MS, 0, 0, 0, 0, 0, lanes.len() as u32]
            .into_iter()
            .chain(ends)
            .collect(),
    );
    for (lane, events) in (0..).zip(lanes).filter(|it| !it.1.is_empty()) {
        let words: Vec<_> = events.iter().flat_map(|it| [it.0 | it.1 << 8, it.2]).collect();
        let sum = words.iter().fold(lane, |sum: u32, word| sum.wrapping_add(*word));
        let head = [lane, 0, 0, events.len() as u32 | (sum ^ sum >> 16) << 16];
        block([&head[..], &[0; 8], &words].concat());
    }
    Recording::read(&file, |_| ()).unwrap()
}

fn stalls(recording: &Recording) -> Vec<(u64, String)> {
    let stalls = recording.summary().stalls;
    stalls.iter().map(|stall| (stall.length() / u64::from(MS), stall.cause())).collect()
}

#[test]
fn a_callback_is_not_blamed_for_a_stop_that_falls_within_it() {
    let stop = (290, "the process did not run: it was stopped, or got no core".to_string());
    let quick = [waits(0, 103), callback(103, 400), waits(400, 500)].concat();
    assert_eq!(stalls(&live(500, &[overslept(100, 400, 1), quick])), std::slice::from_ref(&stop));

    let slow = [waits(0, 60), callback(60, 400), waits(400, 500)].concat();
    let own = "read callback on fd 9, not counting up to 300 ms for a stop of the process";
    assert_eq!(stalls(&live(500, &[overslept(100, 400, 1), slow])), [stop, (40, own.into())]);
}

#[test]
fn a_late_watchdog_is_no_stop_while_a_thread_works_and_no_certain_one_while_it_spins() {
    let works = (0..100).flat_map(|turn| waits(5 * turn, 5 * turn + 5)).collect();
    assert_eq!(stalls(&live(500, &[overslept(100, 400, 1), works])), []);

    let spins = [waits(0, 100), callback(100, 400)].concat();
    let summary = live(500, &[overslept(100, 400, 299), spins]).summary();
    let [callback, stop] = &summary.stalls[..] else { panic!("{summary:?}") };
    assert_eq!((callback.length(), callback.is_doubtful), (300_000_000, true));
    assert_eq!(stop.span.state, State::Stopped { is_certain: false });
}

#[test]
fn a_file_that_is_being_written_claims_nothing_past_its_headers_time() {
    let hangs = [waits(0, 10), vec![at(37, FD, 10)]].concat();
    let later = [waits(0, 100), callback(100, 400)].concat();
    let recording = live(100, &[vec![], hangs, later]);
    let [doubtful, hung] = &stalls(&recording)[..] else { panic!("{}", recording.report()) };
    assert!(doubtful.0 == 300 && doubtful.1.ends_with("whether the process was stopped then"));
    assert!(hung.0 == 90 && hung.1.ends_with("had not returned when the recording ended"));
    assert!(recording.report().contains("Events after 100 ms may be missing"));
}

#[test]
fn nothing_is_measured_across_dropped_events() {
    let before = [waits(0, 10), vec![at(4, FD, 10), READ, FULL, at(37, FD, 10), DROPPED]].concat();
    let after = [vec![at(3, 0, 300)], waits(300, 310), vec![WROTE, at(6, FD, 310)]].concat();
    let recording = live(400, &[vec![], [before, after].concat()]);
    let summary = recording.summary();
    assert!(summary.stalls.is_empty() && summary.slowest.is_empty() && summary.fullest.is_empty());
    assert_eq!(summary.counts.closes, [(Ending::Unknown, 1)].into());
    assert!(recording.history(9, 0).iter().any(|(_, event)| event.kind() == Kind::Dropped(30)));
}

#[test]
fn a_ports_reply_is_not_timed_across_another_threads_gap() {
    let serves = |from, work| {
        vec![at(1, 1, from - 5), at(2, 1, from), at(31, 0, from), work, at(3, 0, from)]
    };
    let one = [serves(10, READ), serves(300, WROTE)].concat();
    let slowest = |other| live(400, &[vec![], one.clone(), other]).summary().slowest.len();
    assert_eq!(slowest(vec![at(1, 1, 6), at(2, 0, 350)]), 1);
    assert_eq!(slowest(vec![at(1, 1, 6), DROPPED, at(2, 0, 350)]), 0);
}

#[test]
fn the_wait_before_the_wake_up_is_counted_after_a_poll_that_was_interrupted_or_held_up() {
    let unseen = |until_the_read: Vec<Event>| {
        let events = [waits(0, 100), until_the_read, vec![READ, WROTE]].concat();
        live(500, &[overslept(100, 400, 1), events]).summary().slowest[0].unseen
    };
    let interrupted = vec![at(1, 1, 100), at(2, 0, 400)];
    assert_eq!(unseen([interrupted, waits(400, 400)].concat()), 300_000_000);
    assert_eq!(unseen(waits(400, 402)), 302_000_000);
    let later = [waits(0, 100), waits(400, 450), callback(450, 451), vec![WROTE]].concat();
    assert_eq!(live(500, &[overslept(100, 400, 1), later]).summary().slowest[0].unseen, 0);
}

#[test]
fn a_task_that_works_between_its_read_and_its_write_is_a_slow_connection() {
    let task = [waits(0, 10), vec![at(32, 0, 10), READ, WROTE, at(3, 0, 60)]].concat();
    assert_eq!(live(100, &[vec![], task]).summary().slowest[0].slowest, 50_000_000);
}

#[test]
fn a_peer_is_blamed_for_a_full_socket_until_the_end_but_not_for_a_slow_callback() {
    let never_reads = [waits(0, 10), vec![FULL, TURN, at(1, 1, 10)]].concat();
    assert_eq!(live(400, &[vec![], never_reads]).summary().fullest[0].total_full, 390_000_000);

    let others = vec![FULL, at(37, FD + 1, 10), at(3, 0, 300)];
    let held_up = [waits(0, 10), others, waits(300, 300), vec![WROTE]].concat();
    assert_eq!(live(400, &[vec![], held_up]).summary().fullest, []);
}

/// Four clients made 51 requests each to `echo --threads 2`, which was stopped for 300 ms.
const VERSION_1: &[u8] = include_bytes!("../fixtures/v1-echo.rec");

#[test]
fn a_recording_of_version_1_opens_whole_and_says_that_it_cannot_show_a_stop() {
    let recording = Recording::read(VERSION_1, |_| ()).unwrap();
    let (counts, report) = (recording.summary().counts, recording.report());
    assert_eq!((VERSION_1[16], recording.is_cut_short), (1, false));
    assert!(
        report.starts_with(
            "A recording: 1,550 events on 3 threads, in 680.62 ms.\nIt had no watchdog"
        )
    );
    assert_eq!(
        [counts.turns, counts.accepts, counts.reads, counts.bytes_written],
        [224, 4, 204, 816]
    );
    assert_eq!(counts.closes, [(Ending::ByPeer, 4)].into());
    assert_eq!(recording.moment(329_730_000), "329.73 ms (00:23:24.816 UTC)");
}

#[test]
fn a_calm_recording_of_version_1_has_no_stall_at_any_cut() {
    for len in (48..=VERSION_1.len()).step_by(8) {
        assert_eq!(stalls(&Recording::read(&VERSION_1[..len], |_| ()).unwrap()), [], "at {len}");
    }
}

#[test]
fn a_watchdog_that_is_late_while_a_loop_wakes_on_time_proves_no_stop() {
    let pings = (0..8).flat_map(|turn| waits(60 * turn, 60 * turn + 60)).collect();
    let found = stalls(&live(500, &[overslept(100, 400, 1), pings]));
    assert!(!found.is_empty() && found.iter().all(|it| it.1.starts_with("either")), "{found:?}");
}

#[test]
fn a_write_after_a_sleep_is_not_taken_for_an_answer() {
    let write = |millis| vec![at(37, FD, millis), WROTE, at(3, 0, millis)];
    let events =
        [waits(0, 10), callback(10, 12), write(12), callback(12, 12), waits(12, 400), write(400)];
    let recording = live(500, &[vec![], events.concat()]);
    let summary = recording.summary();
    assert_eq!(summary.slowest[0].slowest, 2_000_000);
    assert_eq!(summary.latest[0].longest_later, 388_000_000);
    assert!(recording.report().contains("or no answer at all"));
}
