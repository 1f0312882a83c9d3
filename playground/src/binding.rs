//! What the page's worker calls. Bytes go in, and JSON comes out.

use serde::Serialize;
use wasm_bindgen::prelude::*;

use crate::run::{Comparison, Metrics, Row, Run, Timeline};
use crate::scenario::{self, Problem, Scenario};

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key is a string")
}

/// A scenario that has been run.
#[wasm_bindgen]
pub struct Session {
    scenario: Scenario,
    comparison: Comparison,
}

#[wasm_bindgen]
impl Session {
    /// Reads a scenario file and runs it. Throws a [`Problem`] as JSON.
    #[wasm_bindgen(constructor)]
    pub fn new(file: &[u8]) -> Result<Session, String> {
        let thrown = |problem: Problem| json(&problem);
        let scenario = scenario::read(file).map_err(thrown)?;
        Ok(Self { comparison: Comparison::of(&scenario).map_err(thrown)?, scenario })
    }

    /// All that does not depend on the cursor.
    pub fn overview(&self) -> String {
        #[derive(Serialize)]
        struct Overview<'a> {
            scenario: &'a Scenario,
            first_difference: Option<u64>,
            runs: [Summary<'a>; 2],
        }

        #[derive(Serialize)]
        struct Summary<'a> {
            hash: String,
            metrics: &'a Metrics,
            rows: Vec<Row>,
            timeline: Timeline,
        }

        json(&Overview {
            scenario: &self.scenario,
            first_difference: self.comparison.first_difference(),
            runs: self.comparison.runs.each_ref().map(|run| Summary {
                hash: run.hash(),
                metrics: &run.metrics,
                rows: run.metrics.rows(),
                timeline: run.timeline(),
            }),
        })
    }

    /// Both runs at the cursor. A `u64` would be a `BigInt` to the page.
    pub fn states(&self, at: f64) -> String {
        json(&self.comparison.runs.each_ref().map(|run| run.state(at as u64)))
    }

    /// One span's details, or `null`.
    pub fn detail(&self, run: usize, lane: usize, span: usize) -> String {
        json(&self.run(run).detail(lane, span))
    }

    /// One run's trace, for Perfetto.
    pub fn trace(&self, run: usize) -> String {
        self.run(run).trace.to_chrome_json()
    }

    fn run(&self, number: usize) -> &Run {
        &self.comparison.runs[number.min(1)]
    }
}
