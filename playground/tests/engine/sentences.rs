//! What a step says, and what the panels show beside it.

use bareloop_playground::lessons::LESSONS;

use super::claims::{labelled, owners};
use super::*;

fn first(mut file: Value) -> Run {
    file["version"] = json!(1);
    let [run, _] = compare(&file).runs;
    run
}

#[test]
fn every_step_names_its_client_and_agrees_with_the_table_on_whose_that_is() {
    for experiment in LESSONS.iter().flat_map(|lesson| lesson.experiments) {
        for run in compare(&serde_json::from_str(experiment.file).unwrap()).runs {
            for (at, sentence) in run.story().filter(|it| !it.1.contains(" accepts ")) {
                let state = json!(run.state(at));
                let rows = state["descriptors"].as_array().unwrap().iter();
                for row in rows.clone().filter(|row| row["is_stream"] == true) {
                    let [what, owner] = ["what", "owner"].map(|key| row[key].as_str().unwrap());
                    let thread = sentence.strip_prefix('`').and_then(|rest| rest.split('`').next());
                    let moves = |way| {
                        sentence.contains(&format!(" bytes {way} {what},"))
                            || sentence.ends_with(&format!(" bytes {way} {what}."))
                    };
                    if let Some(thread) = thread.filter(|_| moves("from") || moves("to")) {
                        assert!(owner == thread || owner == "the port", "{owner}: {sentence}");
                    }
                }
                let said = format!("{sentence} {}", state["stalls"]);
                let mut numbers =
                    said.split("fd ").skip(1).map(|it| it.split([' ', ',', '.', '\'']).next());
                let streams: Vec<_> = rows
                    .filter(|it| it["is_stream"] == true)
                    .map(|it| it["number"].to_string())
                    .collect();
                assert!(!numbers.any(|it| streams.iter().any(|fd| Some(&**fd) == it)), "{said}");
            }
        }
    }
}

#[test]
fn a_connection_belongs_to_the_thread_that_it_was_given_to_from_the_accept_on() {
    for (settings, giver, taker) in [
        (json!({"workers": 2}), "boss", "worker"),
        (json!({"server": "threads"}), "acceptor", "thread"),
    ] {
        let clients = json!([{"work_us": 400}, {"count": 3, "start_us": 150}]);
        let run = first(json!({"a": settings, "workload": {"clients": clients}}));
        for client in 0..4 {
            let [owner] = &owners(&run, client)[..] else { panic!("{:?}", owners(&run, client)) };
            assert!(owner.starts_with(taker), "{owner}");
            let accept = format!("`{giver}` accepts client {client} as");
            let step = run.story().find(|it| it.1.starts_with(&accept)).unwrap().1;
            assert!(step.ends_with(&format!("and gives it to `{owner}`.")), "{step}");
        }
    }
}

#[test]
fn a_client_that_has_not_asked_is_not_told_of_a_reply() {
    let clients = json!([{"start_us": 900}, {"requests": 2, "think_us": 900}]);
    let run = first(
        json!({"workload": {"clients": clients, "shutdown_at_us": 300}, "a": {"workers": 2}}),
    );
    assert_eq!(told(&run, "Client 0 is refused").len(), 1);
    assert_eq!(told(&run, "Client 0 sees").len(), 0);
    assert!(labelled(&run, "lost").iter().all(|it| it.0 != 0) && run.metrics.not_sent > 0);
    assert_eq!(told(&run, "closes the listener").len(), 1);
    assert_eq!(told(&run, "Client 1 sees a clean end").len(), 1);
}

#[test]
fn the_thread_that_posts_for_the_visitor_is_not_called_you() {
    let run = first(json!({"interventions": [{"at_ns": 100_000, "action": "post"}]}));
    assert_eq!((told(&run, "`you`").len(), told(&run, "`your-thread` writes").len()), (0, 1));
}

#[test]
fn a_failed_call_names_its_client_and_follows_the_fault_that_caused_it() {
    let clients = json!([{"reply_bytes": 400_000}]);
    let reset = json!([{"at_ns": 150_000, "action": "reset"}]);
    let run = first(json!({"workload": {"clients": clients}, "interventions": reset}));
    assert_eq!(told(&run, "on client 0's connection, which fails").len(), 1);

    let run = first(
        json!({"workload": {"clients": [{"count": 6, "requests": 20}]}, "machine": {"faults": true}}),
    );
    let (faults, failures) = (told(&run, "a signal interrupts"), told(&run, "with `EINTR`"));
    assert!(!failures.is_empty() && faults[0] < failures[0], "{faults:?} {failures:?}");
}

#[test]
fn a_new_client_that_waits_for_room_is_shown_as_held_back() {
    let lesson = LESSONS.iter().find(|lesson| lesson.id == "outage").unwrap();
    for run in compare(&serde_json::from_str(lesson.experiments[0].file).unwrap()).runs {
        let sleeps = told(&run, "sleeps with bytes from client 1 unread");
        let cards = json!(run.state(sleeps[0]))["stalls"].to_string();
        assert!(cards.contains("64 unread bytes from client 1"), "{cards}");
    }
}
