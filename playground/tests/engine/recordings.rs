//! Recordings of the simulator, and files that are not quite recordings.

use std::time::Duration;

use bareloop::sim::*;
use bareloop::{Channel, ChannelConfig, Handler};
use bareloop_playground::recording::{Ending, MAX_FILE_BYTES, Recording, Refusal};

use super::command_line::playground;
use super::*;

/// Answers each read with its length, as if a request could not be split.
struct Naive(Simulated);

impl Handler for Naive {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> bareloop::Result<()> {
        self.0.spend(Duration::from_millis(if bytes == b"slow" { 50 } else { 0 }));
        channel.write(&[bytes.len() as u8])
    }
}

fn ask(sim: &mut Simulation) -> Result<(), Failure> {
    let platform = sim.platform();
    let start = Script::connect(sim.serve(ChannelConfig::new(), move || Naive(platform.clone()))?);
    let script = (0..200).fold(start, |script, _| script.send("fast").expect([4]));
    // The clock's low half comes round within this sleep.
    sim.client(
        script
            .sleep(Duration::from_secs(5))
            .send("slow")
            .expect([4])
            .shutdown_output()
            .expect_end(),
    );
    sim.run()
}

fn recorded() -> Vec<u8> {
    let mut sim = Simulation::new(SimConfig::new());
    ask(&mut sim).unwrap();
    sim.trace().to_recording("a note \x1b[2J")
}

fn read(file: &[u8]) -> Result<Recording, Refusal> {
    Recording::read(file, |_| ())
}

#[test]
fn a_simulated_run_has_its_counts_and_its_stall_at_the_simulators_time() {
    let recording = read(&recorded()).unwrap();
    let summary = recording.summary();
    let counts = &summary.counts;
    assert_eq!(
        [counts.accepts, counts.reads, counts.bytes_read, counts.writes],
        [1, 201, 804, 201]
    );
    assert_eq!(counts.closes, [(Ending::ByPeer, 1)].into());
    let [stall] = &summary.stalls[..] else { panic!("{}", recording.report()) };
    assert_eq!(
        [stall.span.start / 1_000_000_000, (stall.span.end - stall.span.start) / 1_000_000],
        [5, 50]
    );
    assert_eq!(stall.span.descriptor, Some(summary.slowest[0].descriptor));
    assert_eq!(recording.note, "a note \u{fffd}[2J");
}

#[test]
fn a_failing_sweep_prints_the_command_that_shows_its_shrunk_run_with_the_fault_marked() {
    let config = SimConfig::new().faults(Faults::all().one_in(FaultKind::Reset, 0));
    let found = sweep(config, 0..20, ask).unwrap_err();
    let printed = found.to_string();
    let path = printed
        .lines()
        .find_map(|line| line.trim().strip_prefix("bareloop-playground explain "))
        .unwrap();
    let report = playground(&["explain", path.trim_matches('\'')]).unwrap();
    let trace: Value = serde_json::from_str(
        &playground(&["explain", path.trim_matches('\''), "--perfetto"]).unwrap(),
    )
    .unwrap();
    std::fs::remove_file(found.recording.unwrap()).unwrap();
    for words in [
        &format!("seed {} fails: {}", found.seed, found.failure),
        "Injected faults: 1\n  short-read at ",
    ] {
        assert!(report.contains(words), "no {words:?} in {report}");
    }
    let names: Vec<_> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap())
        .collect();
    assert!(names.contains(&"read callback") && names.contains(&"injected fault: short-read"));
}

#[test]
fn a_file_that_is_cut_anywhere_is_read_as_far_as_it_goes_and_says_so() {
    let (file, mut reads) = (recorded(), 0);
    assert!(!read(&file).unwrap().is_cut_short);
    for len in (48..file.len()).step_by(509).chain([file.len() / 8192 * 4096]) {
        let recording = read(&file[..len]).unwrap();
        assert!(recording.report().contains("cut short"), "at {len}");
        reads = reads.max(recording.summary().counts.reads);
    }
    assert!(reads >= 190);
}

#[test]
fn a_file_that_cannot_be_read_gets_a_message_that_names_the_cause() {
    let (mut later, mut large) = (recorded(), vec![0; MAX_FILE_BYTES + 1]);
    large[..48].copy_from_slice(&later[..48]);
    later[16] = 3;
    assert_eq!(
        read(&large).unwrap_err().to_string(),
        "the file is too large: a recording can be 128 MiB"
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    for (bytes, words) in [
        (&b""[..], "the file is empty"),
        (b"{\"version\": 1}", "this is not a bareloop recording"),
        (&later[..20], "cut short inside its header"),
        (&later, "has version 3, and this playground reads versions 1 and 2"),
    ] {
        std::fs::write(&file, bytes).unwrap();
        let complaint = playground(&["explain", file.path().to_str().unwrap()]).unwrap_err();
        assert!(complaint.contains(words) && complaint.lines().count() == 1, "{complaint}");
    }
}

#[test]
fn damage_anywhere_gives_a_report_or_a_refusal() {
    let (whole, mut random) = (recorded(), fastrand::Rng::with_seed(1));
    for _ in 0..300 {
        let mut file = whole[..4 * 4096].to_vec();
        if random.bool() {
            // Version 1 has no check, so its damage reaches the events.
            file[16] = 1;
            file.chunks_mut(4096).skip(1).for_each(|block| block[14..16].fill(0));
        }
        for _ in 0..1 << random.u32(0..9) {
            let within = if random.bool() { random.usize(..48) } else { random.usize(..4096) };
            file[random.usize(..4) * 4096 + within] = [0, 255, random.u8(..)][random.usize(..3)];
        }
        if let Ok(recording) = read(&file) {
            assert!(
                recording.lanes.iter().all(|lane| lane.events.is_sorted_by_key(|event| event.at))
            );
            assert!(recording.report().contains("Counts"));
        }
    }
}

// Rule: no time in a recording stands for "unknown", since a damaged file can hold any value.
#[test]
fn the_clocks_largest_value_is_a_time_like_any_other() {
    let mut file = recorded()[..2 * 4096].to_vec();
    let block = &mut file[4096..];
    block[8..16].copy_from_slice(&[u32::MAX, 3].map(u32::to_le_bytes).concat());
    // Three events of the kind that has only the time.
    let events = [10, u32::MAX - 2, 10, u32::MAX - 1, 10, u32::MAX];
    block[48..72].copy_from_slice(&events.map(u32::to_le_bytes).concat());
    // Version 1 has no check. Without the flag of a simulation, times count from the first event.
    (file[16], file[20]) = (1, 0);
    let recording = read(&file).unwrap();
    let times: Vec<_> = recording.lanes[0].events.iter().map(|event| event.at).collect();
    assert_eq!(times, [0, 1, 2]);
}
