//! Runs: interventions, limits, and what holds of any scenario.

use bareloop_playground::lessons::LESSONS;
use bareloop_playground::scenario::{Kind, SECTIONS};

use super::*;

const SERVERS: [&str; 5] = ["loop", "selector", "port", "threads", "spin"];

fn with(server: &str, interventions: Value) -> Run {
    let workload = json!({"clients": [{"count": 2, "requests": 3}]});
    let file = json!({
        "version": 1, "duration_us": 1200, "workload": workload,
        "a": {"server": server}, "interventions": interventions,
    });
    let [run, _] = compare(&file).runs;
    run
}

#[test]
fn an_intervention_has_its_effect_and_changes_nothing_before_its_time() {
    const AT: u64 = 230_500;
    let before = |run: &Run| run.story().take_while(|(at, _)| *at < AT).collect::<Vec<_>>();
    for server in SERVERS {
        let plain = with(server, json!([]));
        for (action, answered, tasks) in
            [("send", 7, 0), ("connect", 9, 0), ("reset", 4, 0), ("post", 6, 1)]
        {
            let forked = with(server, json!([{"at_ns": AT, "action": action, "client": 1}]));
            assert_eq!(before(&forked), before(&plain), "{server} {action}");
            let metrics = &forked.metrics;
            assert_eq!(
                (metrics.answered, metrics.task_wait.count),
                (answered, tasks),
                "{server} {action}"
            );
        }
    }
}

#[test]
fn a_second_post_leaves_the_first_as_it_was() {
    let post = |at_ns| json!({"at_ns": at_ns, "action": "post"});
    let (one, two) =
        (with("loop", json!([post(200_000)])), with("loop", json!([post(200_000), post(700_000)])));
    assert_eq!(two.metrics.task_wait.count, 2);
    assert!(
        one.story().zip(two.story()).take_while(|(_, (at, _))| *at < 700_000).all(|(a, b)| a == b)
    );
}

#[test]
fn acting_on_a_client_that_has_no_connection_says_so() {
    let run = with("loop", json!([{"at_ns": 1000, "action": "send"}]));
    assert_eq!(told(&run, "Client 0 has no connection"), [1000]);
    assert_eq!(run.metrics.answered, 6);
}

#[test]
fn new_bytes_buy_a_stalled_edge_one_more_read() {
    let edge = LESSONS.iter().find(|lesson| lesson.id == "edge").unwrap();
    let mut file: Value = serde_json::from_str(edge.experiments[0].file).unwrap();
    file["interventions"] = json!([{"at_ns": 60_000, "action": "send"}]);
    let [stalled, _] = compare(&file).runs;
    assert_eq!(stalled.trace.syscalls("recv"), 2);
    assert!(stalled.state(130_000).stalls[0].kernel.contains("49,216 unread bytes"));
}

#[test]
fn a_full_connection_table_and_a_full_task_queue_are_shown() {
    let workload = json!({"clients": [{"count": 3}], "tasks": [{"count": 100, "work_us": 9}]});
    let file =
        json!({"version": 1, "workload": workload, "a": {"max_connections": 2, "max_tasks": 16}});
    let [full, roomy] = compare(&file).runs;
    assert!(full.state(1_900_000).stalls[0].kernel.contains("1 waiting connection"));
    assert_eq!([&full, &roomy].map(|run| told(run, "stops accepting").len()), [1, 0]);
    assert_eq!(full.metrics.tasks_refused + full.metrics.task_wait.count, 100);
    assert_eq!(told(&full, "handed back").len() as u64, full.metrics.tasks_refused);
    assert!(full.metrics.tasks_refused > 0 && roomy.metrics.tasks_refused == 0);
}

#[test]
fn the_same_settings_have_no_difference_and_the_seed_makes_one() {
    let file =
        |seed| json!({"version": 1, "seed": seed, "workload": {"clients": [{"jitter_us": 500}]}});
    let (first, second) = (compare(&file(1)), compare(&file(2)));
    assert_eq!((first.first_difference(), first.runs[0].hash()), (None, first.runs[1].hash()));
    assert_ne!(first.runs[0].hash(), second.runs[0].hash());
}

#[test]
fn the_first_difference_is_where_the_work_differs_and_not_the_start_up() {
    let files = LESSONS.iter().find(|lesson| lesson.id == "files").unwrap();
    let comparison = compare(&serde_json::from_str(files.experiments[0].file).unwrap());
    let at = comparison.first_difference().unwrap();
    assert!(comparison.runs[0].state(at).sentence.contains("reads a file"));
}

#[test]
fn a_run_past_the_step_limit_is_refused() {
    let file = json!({"version": 1, "duration_us": 1_000_000, "a": {"server": "spin"}});
    let problem =
        Comparison::of(&scenario::read(file.to_string().as_bytes()).unwrap()).err().unwrap();
    assert_eq!(problem.field, "duration_us");
    assert!(problem.reason.contains("run A reaches the limit of 500,000 steps"));
}

/// Values from each field's whole range, with its ends and its low part more often.
fn random_object(random: &mut fastrand::Rng, name: &str) -> Value {
    let fields = SECTIONS.iter().find(|section| section.name == name).unwrap().fields;
    let mut object = json!({});
    for field in fields {
        object[field.key] = match (&field.kind, random.u8(..24)) {
            (_, 10..) => continue,
            (Kind::Flag, _) => json!(random.bool()),
            (Kind::Choice(choices), _) => json!(random.choice(*choices).unwrap().0),
            (Kind::Range(low, _), 0 | 1) => json!(low),
            (Kind::Range(_, high), 2) => json!(high),
            (Kind::Range(low, high), _) => json!(random.u64(*low..=(low + 300).min(*high))),
        };
    }
    object
}

fn random_file(seed: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut list =
        |name| (0..random.usize(..3)).map(|_| random_object(&mut random, name)).collect::<Value>();
    let [mut clients, tasks, timers, mut acts] =
        ["clients", "tasks", "timers", "interventions"].map(&mut list);
    for group in clients.as_array_mut().unwrap() {
        // A link has to be quick for anything to cross it in so short a run.
        if group["link_kbps"].is_u64() {
            (group["link_kbps"], group["link_delay_us"]) =
                (json!(1_000_000), json!(random.u32(..60)));
        }
        if group["role"] == "subscribes" {
            group["requests"] = json!(1);
        }
    }
    for (index, act) in acts.as_array_mut().unwrap().iter_mut().enumerate() {
        (act["at_ns"], act["client"]) =
            (json!(index * 200_000 + random.usize(..200_000)), json!(0));
    }
    let [mut workload, machine, mut a, mut b] = ["workload", "machine", "settings", "settings"]
        .map(|name| random_object(&mut random, name));
    if clients.as_array().unwrap().iter().any(|group| group["role"].is_string()) {
        (a["server"], b["server"]) = (json!("loop"), json!("loop"));
    }
    (workload["clients"], workload["tasks"], workload["timers"]) = (clients, tasks, timers);
    json!({
        "version": 2, "seed": seed, "duration_us": 800, "workload": workload, "machine": machine,
        "a": a, "b": b, "interventions": acts,
    })
}

#[test]
fn any_scenario_within_the_limits_runs_and_its_figures_add_up() {
    let seeds = std::env::var("SCENARIO_SEEDS").map_or(120, |seeds| seeds.parse().unwrap());
    let mut ran = 0;
    for file in (0..seeds).map(random_file) {
        let Ok(scenario) = scenario::read(file.to_string().as_bytes()) else { continue };
        let comparison =
            Comparison::of(&scenario).unwrap_or_else(|problem| panic!("{problem}: {file}"));
        for (run, settings) in comparison.runs.into_iter().zip([scenario.a, scenario.b]) {
            let timeline = run.timeline();
            assert!(timeline.stops.is_sorted_by(|a, b| a < b), "{file}");
            assert!(run.story().all(|(_, sentence)| sentence.ends_with('.')), "{file}");
            assert!(run.state(800_000).sentence.starts_with("The run ends"), "{file}");
            accounting::check(&scenario, settings.cores, &run);
            export::check(&run);
        }
        ran += 1;
    }
    assert!(ran > seeds / 4);
}
