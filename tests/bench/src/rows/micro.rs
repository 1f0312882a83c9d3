//! The rows that need no socket. Each round is a new process, which times itself.

use super::Findings;
use crate::contestant::Contestant::{
    self, Bareloop, Libuv, Mio, Pread, Std, Timerfd, Tokio, Turmoil,
};
use crate::options::Options;
use crate::placement::Placement::{self, Together, Wide};
use crate::programs::{self, Program, output_of, with};
use crate::rounds::{Entrant, enter, interleave};
use crate::table::Table;
use crate::target::Bound::{AtLeast, AtMost};
use crate::target::Target;

pub const TIMER_COUNT: &str = "500000";

/// A contestant's command line, up to its count.
pub fn program(work: &str, contestant: Contestant) -> Program {
    match contestant {
        Libuv => programs::libuv("timers-libuv"),
        _ => Ok(with(programs::rust("micro")?, &[work, contestant.name()])),
    }
}

pub fn time(options: &Options, quantity: &'static str, runs: Vec<Entrant<Vec<String>>>) -> Table {
    let [table] = interleave(options, [quantity], runs, |words| {
        let printed = output_of(words).unwrap_or_else(|error| panic!("{words:?}: {error}"));
        [printed.parse().expect("a number of nanoseconds")]
    });
    table
}

fn runs(
    options: &Options,
    placement: Placement,
    contestants: &[Contestant],
    work: &str,
    arguments: &[&str],
) -> Vec<Entrant<Vec<String>>> {
    enter(options, contestants, |contestant| {
        placement.check()?;
        Ok(placement.server(&with(program(work, contestant)?, arguments)))
    })
}

fn lead_over_tokio(table: Table, at_least: f64) -> Findings {
    let lead = table.ratio("tokio", "bareloop");
    let targets = vec![Target::ratio("Speed ÷ tokio's", AtLeast(at_least), lead)];
    Findings { tables: vec![table], targets }
}

pub fn local_task(options: &Options) -> Findings {
    let runs = runs(options, Together, &[Bareloop, Tokio], "task", &["300000"]);
    lead_over_tokio(time(options, "Time a task", runs), 5.0)
}

pub fn remote_task(options: &Options) -> Findings {
    let runs = runs(options, Wide, &[Bareloop, Tokio, Mio], "remote-task", &["100000"]);
    lead_over_tokio(time(options, "Time a task", runs), 5.0)
}

pub fn timer(options: &Options) -> Findings {
    let arguments = [TIMER_COUNT, "1000000"];
    let runs = runs(options, Together, &[Bareloop, Tokio, Libuv], "timer", &arguments);
    lead_over_tokio(time(options, "Time a timer", runs), 3.0)
}

pub fn file(options: &Options) -> Findings {
    let runs = runs(options, Wide, &[Bareloop, Tokio, Pread], "file", &["2000"]);
    lead_over_tokio(time(options, "Time a read", runs), 5.0)
}

pub fn lines(options: &Options) -> Findings {
    let runs = runs(options, Together, &[Bareloop, Std], "line", &["1000000"]);
    let table = time(options, "Time a line", runs);
    let targets = vec![Target::ratio("Time ÷ std's", AtMost(1.0), table.ratio("bareloop", "std"))];
    Findings { tables: vec![table], targets }
}

/// A seed of an echo test in the simulator.
pub fn seed<const CLIENTS: usize, const REQUESTS: usize, const IS_LOSSY: bool>(
    options: &Options,
) -> Findings {
    let counts =
        [CLIENTS, REQUESTS, (200_000 / (CLIENTS * REQUESTS)).min(2000)].map(|it| it.to_string());
    let runs = enter(options, &[Bareloop, Turmoil], |contestant| {
        let words = with(
            programs::simulators()?,
            &[contestant.name(), if IS_LOSSY { "lossy" } else { "plain" }],
        );
        Ok(Together.server(&with(words, &counts)))
    });
    let table = time(options, "Time a seed", runs);
    let targets =
        vec![Target::ratio("Time ÷ turmoil's", AtMost(1.0), table.ratio("bareloop", "turmoil"))];
    Findings { tables: vec![table], targets }
}

pub fn lateness(options: &Options) -> Findings {
    let runs = runs(options, Wide, &[Bareloop, Timerfd, Tokio], "lateness", &["101"]);
    let table = time(options, "Median lateness", runs);
    let ratio = table.ratio("bareloop", "timerfd");
    let targets = vec![Target::ratio("Lateness ÷ a bare timerfd's", AtMost(1.5), ratio)];
    Findings { tables: vec![table], targets }
}
