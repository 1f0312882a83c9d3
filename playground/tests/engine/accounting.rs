//! The figures: what they must add up to in any run, and the cases that are easy to leave out.

use bareloop::sim::Happening;
use bareloop_playground::scenario::{Action, Scenario};

use super::claims::labelled;
use super::*;

/// Asserts the invariants of a run's lanes and metrics.
pub fn check(scenario: &Scenario, cores: u32, run: &Run) {
    let (file, end) = (json!(scenario), u64::from(scenario.duration_us) * 1000);
    let (lanes, metrics, last) = (lanes(run), &run.metrics, json!(run.state(end)));
    for (number, lane) in lanes.iter().enumerate() {
        let edges = lane.spans.iter().flat_map(|span| [span.start, span.end]);
        assert!(edges.chain([end]).is_sorted(), "{file}");
        assert!((0..lane.spans.len()).all(|span| run.detail(number, span).is_some()), "{file}");
        if lane.client.is_none() && !lane.spans.is_empty() {
            let lives = last["threads"][number]["doing"] != "ended";
            assert!(lane.spans.is_sorted_by(|a, b| a.end == b.start), "a gap: {file}");
            assert!(!lives || lane.spans.last().unwrap().end == end, "ends early: {file}");
        }
    }

    assert!(metrics.cpu_ns <= u64::from(cores) * end, "{file}");

    let groups = scenario.workload.clients.iter();
    let mut scripts: Vec<_> = groups.flat_map(|it| vec![it.requests; it.count as usize]).collect();
    for each in scenario.interventions.iter().filter(|it| it.at_ns < end) {
        if each.action == Action::Connect {
            scripts.push(scripts[each.client as usize]);
        }
    }
    let extra = told(run, "You have client").len() - told(run, "reset its connection").len();
    let planned = u64::from(scripts.iter().sum::<u32>()) + extra as u64;
    let begun = [metrics.answered, metrics.in_flight, metrics.stalled, metrics.lost];
    assert_eq!(begun.iter().sum::<u64>() + metrics.not_sent, planned, "{file}");
    let drawn =
        ["answered", "in flight", "stalled", "lost"].map(|it| labelled(run, it).len() as u64);
    assert_eq!(drawn, begun, "{file}");
    let steps = |wanted| {
        let records = run.trace.records().iter();
        let is_wanted = |it| matches!(it, Happening::Client { step, .. } if step == wanted);
        records.filter(|record| is_wanted(record.happening)).count() as u64
    };
    assert_eq!(metrics.answered, steps("receive"), "{file}");
    let latency = &metrics.latency;
    assert_eq!(
        latency.count + latency.pending + latency.endless,
        begun.iter().sum::<u64>(),
        "{file}"
    );
    assert!(begun.iter().sum::<u64>() >= steps("send"), "{file}");
}

fn runs(mut file: Value) -> [Run; 2] {
    file["version"] = json!(1);
    let (scenario, runs) =
        (scenario::read(file.to_string().as_bytes()).unwrap(), compare(&file).runs);
    check(&scenario, scenario.a.cores, &runs[0]);
    check(&scenario, scenario.b.cores, &runs[1]);
    runs
}

fn row(run: &Run, label: &str) -> (String, bool) {
    let row = run.metrics.rows().into_iter().find(|row| row.label == label).unwrap();
    (row.text, row.is_bound)
}

#[test]
fn a_request_that_overlaps_another_is_drawn_whole_and_as_long_as_its_sentence_says() {
    let [run, _] = runs(json!({
        "workload": {"clients": [{"work_us": 400}]}, "interventions": [{"at_ns": 250_000}],
    }));
    let [(_, first), (lane, second)] = &labelled(&run, "answered")[..] else { panic!() };
    assert!(second.start == 250_000 && second.start < first.end);
    let length = bareloop_playground::units::time(second.length());
    assert_eq!(told(&run, &format!("{length} after it asked")).len(), 1);
    assert_eq!(run.detail(*lane, 0).unwrap().timing, format!("{length}, from 250 µs"));
}

#[test]
fn a_piece_of_a_callback_gives_the_whole_callbacks_time_too() {
    let [run, _] = runs(json!({"workload": {"clients": [{"work_us": 400}]}}));
    let spans = &lanes(&run)[0].spans;
    let piece = spans.iter().position(|span| span.label == "handler").unwrap() - 1;
    let timing = run.detail(0, piece).unwrap().timing;
    assert!(timing.starts_with("400.2 µs, from") && timing.ends_with("is 200 ns"), "{timing}");
}

#[test]
fn a_run_that_ends_in_mid_step_has_its_cpu_clipped_and_its_waiting_threads_drawn() {
    let [run, _] = runs(json!({
        "duration_us": 500, "a": {"server": "threads", "cores": 1},
        "workload": {"clients": [{"count": 3, "work_us": 9000}]},
    }));
    assert!((400_000..=500_000).contains(&run.metrics.cpu_ns));
    let waiting = labelled(&run, "waiting for a core");
    assert_eq!(waiting.iter().filter(|(_, span)| span.end == 500_000).count(), 2);
}

#[test]
fn calls_that_a_step_makes_after_the_end_are_not_counted() {
    let run = |duration_us: u32| {
        let workload = json!({"clients": [{"work_us": 9000, "reads_file": true}]});
        let [run, _] = runs(json!({"duration_us": duration_us, "workload": workload}));
        run
    };
    let (cut, whole) = (run(500), run(9300));
    assert_eq!([&cut, &whole].map(|run| run.trace.syscalls("pread")), [1, 1]);
    assert_eq!(cut.metrics.syscalls + 1, whole.metrics.syscalls);
}

#[test]
fn an_overloaded_server_does_not_get_the_better_latency() {
    let [one, four] = runs(json!({
        "duration_us": 1500, "a": {"workers": 1}, "b": {"workers": 4},
        "workload": {"clients": [{"work_us": 1}, {"count": 3, "start_us": 200, "work_us": 1000}]},
    }));
    assert!(one.metrics.in_flight > 0 && four.metrics.in_flight == 0);
    assert!(one.metrics.latency.percentile(99) > four.metrics.latency.percentile(99));
    assert_eq!(row(&one, "Latency p99"), ("≥ 1.26 ms".into(), true));
    assert!(!row(&four, "Latency p99").1);
}

#[test]
fn tasks_and_timers_that_never_ran_count_too() {
    let [run, _] = runs(json!({
        "duration_us": 1000,
        "workload": {"tasks": [{"count": 3, "work_us": 5000}], "timers": [{"every_us": 400}]},
    }));
    assert_eq!((run.metrics.task_wait.count, run.metrics.task_wait.pending), (1, 2));
    assert!(row(&run, "Task wait p99").0.starts_with("≥ 79"));
    assert_eq!(row(&run, "Timer delay p99"), ("≥ 600 µs".into(), true));
}

#[test]
fn a_request_is_in_flight_even_while_it_is_being_sent_and_those_behind_it_were_never_sent() {
    let clients = json!([{"requests": 3, "request_bytes": 1_000_000}]);
    let [run, _] = runs(json!({"duration_us": 200, "workload": {"clients": clients}}));
    assert_eq!(told(&run, "sends a request"), [0; 0]);
    assert_eq!((run.metrics.in_flight, run.metrics.stalled, run.metrics.not_sent), (1, 0, 2));
}

#[test]
fn each_injected_fault_is_listed_with_its_stop() {
    let [run, _] = runs(json!({
        "machine": {"faults": true}, "workload": {"clients": [{"count": 6, "requests": 8}]},
    }));
    let is_fault = |it| matches!(it, Happening::Fault(_));
    let injected = run.trace.records().iter().filter(|it| is_fault(it.happening)).count();
    assert!(injected > 3 && run.metrics.faults == injected as u64);
    for kind in run.faults() {
        assert_eq!(told(&run, kind.name), kind.stops);
    }
}

#[test]
fn each_descriptor_has_the_thread_that_serves_it() {
    for (server, owner) in [
        ("loop", "loop"),
        ("selector", "selector"),
        ("port", "the port"),
        ("threads", "thread-1"),
        ("spin", "spinner"),
    ] {
        let clients = json!([{"count": 2, "stagger_us": 30}]);
        let [run, _] = runs(
            json!({"duration_us": 400, "a": {"server": server}, "workload": {"clients": clients}}),
        );
        let state = json!(run.state(400_000));
        let mut rows = state["descriptors"].as_array().unwrap().iter();
        assert_eq!(rows.find(|row| row["what"] == "client 1").unwrap()["owner"], owner);
    }
}
