//! The line that the page shows for a step is the one that made it.

use bareloop_playground::lessons::LESSONS;

use super::*;

/// What a sentence says, and what its line must then have one of.
const TRACES: [(&str, &[&str]); 12] = [
    ("` reads 64 bytes", &[".read(", ".receive("]),
    ("` writes 64 bytes", &[".write(", ".send("]),
    ("` accepts ", &["accept("]),
    ("its handler runs", &["app.work("]),
    ("runs a task for", &["spend_on(\"task\""]),
    ("goes back to I/O", &["BudgetSpent"]),
    ("so it sleeps in", &["epoll_wait(", "kevent("]),
    ("is woken by the kernel", &["epoll_wait(", "kevent("]),
    ("reads a file", &["read_file("]),
    ("crossed a watermark", &["Activity::Writability"]),
    ("because it has stalled", &["Observation::Cut"]),
    ("puts the token back", &["return_token("]),
];

#[test]
fn each_step_of_a_thread_has_the_line_that_made_it() {
    let mut seen = [false; TRACES.len()];
    for experiment in LESSONS.iter().flat_map(|lesson| lesson.experiments) {
        for run in compare(&serde_json::from_str(experiment.file).unwrap()).runs {
            for (at, sentence) in run.story() {
                let origin = run.state(at).origin.filter(|origin| origin.is_current);
                let is_own = sentence.starts_with('`') && !sentence.contains("is ready to run");
                assert_eq!(origin.is_some(), is_own, "{sentence}");
                let Some(place) = origin.map(|origin| origin.place) else { continue };
                // The site has these two folders.
                let is_shipped = |folder| place.path.starts_with(folder);
                assert!(
                    is_shipped("core/src/") || is_shipped("playground/src/servers/"),
                    "{place:?}"
                );
                let Some(row) = TRACES.iter().position(|it| sentence.contains(it.0)) else {
                    continue;
                };
                let path = format!("{}/../{}", env!("CARGO_MANIFEST_DIR"), place.path);
                let text = std::fs::read_to_string(path).unwrap();
                let line = text.lines().nth(place.line as usize - 1).unwrap();
                assert!(TRACES[row].1.iter().any(|it| line.contains(it)), "{sentence}\n{line}");
                seen[row] = true;
            }
        }
    }
    assert_eq!(seen, [true; TRACES.len()]);
}
