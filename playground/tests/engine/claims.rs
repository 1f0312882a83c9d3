//! Holding a text to its runs, sentence by sentence.

use bareloop::sim::Happening;
use bareloop_playground::lessons::{LESSONS, Lesson};

use super::*;

/// A lesson whose texts are being checked. When it is dropped, every sentence must have been.
pub struct Claims {
    lesson: &'static Lesson,
    unchecked: Vec<&'static str>,
}

fn sentences(lesson: &Lesson) -> Vec<&'static str> {
    let texts = lesson.experiments.iter().map(|experiment| experiment.text).chain([lesson.text]);
    texts.flat_map(|text| text.split_inclusive(". ")).collect()
}

impl Claims {
    pub fn of(id: &str) -> Self {
        let lesson = LESSONS.iter().find(|each| each.id == id).unwrap();
        Self { lesson, unchecked: sentences(lesson) }
    }

    /// An experiment's runs, as the page opens it.
    pub fn runs(&self, experiment: usize) -> [Run; 2] {
        self.runs_with(experiment, |_| ())
    }

    /// The same after a change, for a claim about other settings.
    pub fn runs_with(&self, experiment: usize, change: impl FnOnce(&mut Value)) -> [Run; 2] {
        let mut file = serde_json::from_str(self.lesson.experiments[experiment].file).unwrap();
        change(&mut file);
        compare(&file).runs
    }

    /// The lesson says `words`, and they are true.
    #[track_caller]
    pub fn says(&mut self, words: &str, holds: bool) {
        assert!(holds, "it is not so that \"{words}\"");
        self.has_no_claim_in(words);
    }

    /// The sentence with `words` in it is a definition or an instruction, which no run could refute.
    #[track_caller]
    pub fn has_no_claim_in(&mut self, words: &str) {
        let is_there = sentences(self.lesson).iter().any(|sentence| sentence.contains(words));
        assert!(is_there, "the lesson does not say \"{words}\"");
        self.unchecked.retain(|sentence| !sentence.contains(words));
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.unchecked, [""; 0], "these sentences are not checked");
        }
    }
}

/// It is exact, or the test fails.
pub fn p99(run: &Run) -> u64 {
    assert!(run.metrics.latency.is_exact(99));
    run.metrics.latency.percentile(99).unwrap()
}

/// The clients that ever waited more than 200 µs for a reply, or were still waiting at the end.
pub fn held_up(run: &Run) -> Vec<u64> {
    let is_slow = |lane: &&Lane| lane.spans.iter().any(|span| span.end - span.start > 200_000);
    lanes(run).iter().filter(is_slow).filter_map(|lane| lane.client).collect()
}

/// The spans that have `label`, each with the number of its lane, in the order of their starts.
pub fn labelled(run: &Run, label: &str) -> Vec<(usize, Span)> {
    let lanes = lanes(run).into_iter().enumerate();
    let all = lanes.flat_map(|(number, lane)| lane.spans.into_iter().map(move |it| (number, it)));
    let mut found: Vec<_> = all.filter(|(_, span)| span.label.starts_with(label)).collect();
    found.sort_by_key(|(_, span)| span.start);
    found
}

/// What each call of this name returned, if it succeeded.
pub fn results(run: &Run, call: &str) -> Vec<u64> {
    let records = run.trace.records().iter().filter(|record| record.thread.is_some());
    let result = |happening| match happening {
        Happening::Syscall { name, result, .. } if name == call => result.ok(),
        _ => None,
    };
    records.filter_map(|record| result(record.happening)).collect()
}

/// Whether any state of the run, as the page gets it, has `words` in it.
pub fn ever_shows(run: &Run, words: &str) -> bool {
    run.story().any(|(at, _)| json!(run.state(at)).to_string().contains(words))
}

/// Each thread that the Descriptors table gives for a client, over every step.
pub fn owners(run: &Run, client: u32) -> Vec<String> {
    let owner = |(at, _)| {
        let state = json!(run.state(at));
        let mut rows = state["descriptors"].as_array()?.iter();
        Some(rows.find(|row| row["what"] == format!("client {client}"))?["owner"].as_str()?.into())
    };
    let mut owners: Vec<_> = run.story().filter_map(owner).collect();
    owners.dedup();
    owners
}
