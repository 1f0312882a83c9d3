//! One round of a benchmark that needs no socket, for one contestant. It prints nanoseconds.

mod file;
mod lateness;
mod lines;
mod tasks;
mod timers;

use std::process::ExitCode;
use std::time::Instant;

const USAGE: &str = "Usage: micro WORK CONTESTANT COUNT [STANDING]

  task         bareloop | tokio            a task, from the loop
  remote-task  bareloop | tokio | mio      a task, from another thread
  timer        bareloop | tokio            arm and cancel, among STANDING timers (default 1000000)
  lateness     bareloop | tokio | timerfd  the median lateness of a 200 µs timer
  file         bareloop | tokio | pread    a cached 4 KiB read
  line         bareloop | std              finding the end of a line

The warm-up does not depend on COUNT, so the difference between two profiles cancels it.";

const WARM_UP: u64 = 2048;

/// The nanoseconds that each of `count` operations takes. `run` does as many as it is told.
fn time_each(count: u64, mut run: impl FnMut(u64)) -> f64 {
    run(WARM_UP);
    let start = Instant::now();
    run(count);
    start.elapsed().as_nanos() as f64 / count as f64
}

fn measure(arguments: &[String]) -> Option<f64> {
    let [work, contestant, count, rest @ ..] = arguments else { return None };
    let count = count.parse().ok().filter(|count| *count > 0)?;
    let standing = rest.first().map_or(Some(1_000_000), |text| text.parse().ok())?;
    Some(match (work.as_str(), contestant.as_str()) {
        ("task", "bareloop") => tasks::local_bareloop(count),
        ("task", "tokio") => tasks::local_tokio(count),
        ("remote-task", "bareloop") => tasks::remote_bareloop(count),
        ("remote-task", "tokio") => tasks::remote_tokio(count),
        ("remote-task", "mio") => tasks::remote_mio(count),
        ("timer", "bareloop") => timers::bareloop(count, standing),
        ("timer", "tokio") => timers::tokio(count, standing),
        ("lateness", "bareloop") => lateness::bareloop(count),
        ("lateness", "tokio") => lateness::tokio(count),
        ("lateness", "timerfd") => lateness::timerfd(count),
        ("file", "bareloop") => file::bareloop(count),
        ("file", "tokio") => file::tokio(count),
        ("file", "pread") => file::pread(count),
        ("line", "bareloop") => lines::bareloop(count),
        ("line", "std") => lines::std(count),
        _ => return None,
    })
}

fn main() -> ExitCode {
    let Some(nanos) = measure(&std::env::args().skip(1).collect::<Vec<_>>()) else {
        eprintln!("{USAGE}");
        return ExitCode::FAILURE;
    };
    println!("{nanos:.2}");
    ExitCode::SUCCESS
}
