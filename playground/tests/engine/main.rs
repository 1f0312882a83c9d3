//! The playground's engine and command line, natively.

mod accounting;
mod claims;
mod command_line;
mod export;
mod lessons;
mod network;
mod origins;
mod reader;
mod recording_gaps;
mod recording_truth;
mod recording_view;
mod recordings;
mod runs;
mod sentences;

use bareloop_playground::run::{Comparison, Run};
use bareloop_playground::scenario;
use serde_json::{Value, json};

fn compare(file: &Value) -> Comparison {
    Comparison::of(&scenario::read(file.to_string().as_bytes()).unwrap()).unwrap()
}

/// The times of the sentences that have `words` in them.
fn told(run: &Run, words: &str) -> Vec<u64> {
    run.story().filter(|(_, sentence)| sentence.contains(words)).map(|(at, _)| at).collect()
}

struct Lane {
    client: Option<u64>,
    spans: Vec<Span>,
}

struct Span {
    start: u64,
    end: u64,
    label: String,
}

impl Span {
    fn length(&self) -> u64 {
        self.end - self.start
    }
}

/// As the page gets them.
fn lanes(run: &Run) -> Vec<Lane> {
    let timeline = json!(run.timeline());
    let span = |numbers: &[Value]| {
        let [start, end, label] = [0, 1, 2].map(|place| numbers[place].as_u64().unwrap());
        Span { start, end, label: timeline["labels"][label as usize][1].as_str().unwrap().into() }
    };
    let lane = |lane: &Value| Lane {
        client: lane["client"].as_u64(),
        spans: lane["spans"].as_array().unwrap().chunks(4).map(span).collect(),
    };
    timeline["lanes"].as_array().unwrap().iter().map(lane).collect()
}
