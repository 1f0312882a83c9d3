//! Prints what one echo request costs in syscalls (strace) and user-space instructions (callgrind).
//!
//! Each figure is the difference between a long run and a short one, which cancels start-up,
//! accepts and closes. It exits with 1 if a figure is over its target.
//!
//! `just counts` runs it on one core, where a wake-up does not preempt. Every turn then finds all
//! 64 requests. Otherwise the number of turns, and so the figure, varies from run to run.

use std::collections::BTreeMap;
use std::process::{Command, ExitCode};

use bareloop_tests::client::{connect, echo_rounds};
use bareloop_tests::server::{Server, example};
use rustix::process::Signal;

const CONNECTIONS: usize = 64;
const SHORT_RUN: usize = 100;
const LONG_RUN: usize = 600;
const REQUESTS: f64 = (CONNECTIONS * (LONG_RUN - SHORT_RUN)) as f64;

/// A server's command line, and its most instructions a request.
const SERVERS: &[(&[&str], f64)] = &[
    (&["echo", "--trigger", "edge"], 165.0),
    (&["echo", "--trigger", "level"], 165.0),
    (&["echo", RECORD], 520.0),
    (&["echo-async"], 350.0),
    (&["echo-port"], 1000.0),
];
/// This flag is given a temporary file. The counts then include the threads of the recording.
const RECORD: &str = "--record";
const MAX_SYSCALLS: f64 = 2.05;
/// A recording's threads wake by the clock, so a slower run has more of their syscalls.
const MAX_RECORDED_SYSCALLS: f64 = 2.15;

/// Runs a server under `tool`, whose last argument is followed by a file name, and returns the
/// file.
fn measure(tool: &[&str], server: &[&str], rounds: usize) -> String {
    let report = tempfile::NamedTempFile::new().unwrap();
    let [program, flags @ .., output] = tool else { unreachable!() };
    let mut command = Command::new(program);
    command.args(flags).arg(format!("{output}{}", report.path().display()));
    let folder = tempfile::tempdir().unwrap();
    command.arg(example(server[0])).args(&server[1..]);
    command.args(server.ends_with(&[RECORD]).then(|| folder.path().join("counted.rec")));
    let mut server = Server::start(command.args(["--listen", "127.0.0.1:0"]));
    let streams: Vec<_> = (0..CONNECTIONS).map(|_| connect(server.address)).collect();
    echo_rounds(&streams, rounds, 64);
    drop(streams);
    server.signal(Signal::TERM);
    server.wait();
    std::fs::read_to_string(report).unwrap()
}

fn syscalls(server: &[&str], rounds: usize) -> BTreeMap<String, f64> {
    let table = measure(&["strace", "-f", "-c", "-U", "name,calls", "-o"], server, rounds);
    let row = |line: &str| {
        let (name, calls) = line.split_once(' ')?;
        Some((name.to_owned(), calls.trim().parse().ok()?))
    };
    table.lines().filter_map(row).collect()
}

fn instructions(server: &[&str], rounds: usize) -> f64 {
    let profile =
        measure(&["valgrind", "-q", "--tool=callgrind", "--callgrind-out-file="], server, rounds);
    profile.lines().find_map(|line| line.strip_prefix("summary: ")?.parse().ok()).expect("a total")
}

fn main() -> ExitCode {
    println!("{CONNECTIONS} connections, 64-byte requests. For each request:");
    println!("{:24} {:>8} {:>10} {:>13}", "server", "syscalls", "epoll_ctl", "instructions");
    let mut within_targets = true;
    for (server, max_instructions) in SERVERS {
        let (short, long) = (syscalls(server, SHORT_RUN), syscalls(server, LONG_RUN));
        let each = |name: &str| (long[name] - short[name]) / REQUESTS;
        let (total, changes) = (each("total"), each("epoll_ctl"));
        let instructions =
            (instructions(server, LONG_RUN) - instructions(server, SHORT_RUN)) / REQUESTS;
        println!("{:24} {total:>8.3} {changes:>10.3} {instructions:>13.1}", server.join(" "));
        let max_syscalls =
            if server.contains(&RECORD) { MAX_RECORDED_SYSCALLS } else { MAX_SYSCALLS };
        within_targets &=
            total <= max_syscalls && changes < 0.0005 && instructions <= *max_instructions;
    }
    if !within_targets {
        eprintln!("counts: a figure is over its target");
    }
    ExitCode::from(u8::from(!within_targets))
}
