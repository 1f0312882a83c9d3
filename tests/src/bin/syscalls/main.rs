//! Holds the seccomp table of `docs/embedding.md` to what strace sees.
//!
//! It runs its own [`tour`] and that page's `no_std` program under strace. It exits with 1 if a part
//! makes a call that its rows lack, or if a row lists a call that its part never makes.

mod tour;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use bareloop_tests::client::{PATIENCE, echo_rounds};
use rustix::process::{Pid, Signal, kill_process_group};

const PAGE: &str = include_str!("../../../../docs/embedding.md");
const STD_ROW: &str = "Threads and the heap, with std";
const NO_STD_ROW: &str = "The clock, without std";
/// The vDSO answers this one, and a test of `echo-bare` shows that it is needed without that.
const NEVER_SEEN: &str = "clock_gettime";

/// Syscalls, by the name of their row.
type Calls = BTreeMap<String, BTreeSet<String>>;

fn table() -> Vec<(&'static str, BTreeSet<&'static str>)> {
    let rows = PAGE.lines().skip_while(|line| !line.starts_with("| Building a loop"));
    let rows = rows.map_while(|row| row.strip_prefix("| ")?.split_once(" | "));
    rows.map(|(name, calls)| (name, calls.split('`').skip(1).step_by(2).collect())).collect()
}

/// Each call in a trace, with its arguments.
fn calls_in(trace: &str) -> impl Iterator<Item = (&str, &str)> {
    let calls =
        trace.lines().filter_map(|line| line.split_once(' ')?.1.trim_start().split_once('('));
    calls.filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}

fn strace(output: &Path) -> Command {
    let mut command = Command::new("strace");
    command.args(["--follow-forks", "--string-limit=99", "--output"]).arg(output);
    command
}

fn trace_tour(output: &Path) -> Calls {
    let listener = OwnedFd::from(TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = strace(output);
    command.args(["sh", "-c", "LISTEN_PID=$$ LISTEN_FDS=1 exec \"$0\" tour 3<&0 </dev/null"]);
    command.arg(std::env::current_exe().unwrap()).stdin(listener);
    assert!(command.status().expect("run strace").success(), "the tour failed");

    let (trace, mut seen, mut row) = (std::fs::read_to_string(output).unwrap(), Calls::new(), "");
    for (name, arguments) in calls_in(&trace) {
        match arguments.split('"').nth(1).and_then(|path| path.strip_prefix(tour::MARK)) {
            Some(next) => row = next,
            // The tour sends itself that signal, and starts that `cat`.
            None if arguments.contains("SIGUSR1)") || row == "Children" && name == "read" => {}
            None => _ = seen.entry(row.into()).or_default().insert(name.into()),
        }
    }
    seen.remove("");
    seen
}

/// What the page's program calls once libc has started it.
fn trace_no_std(output: &Path) -> BTreeSet<String> {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/no_std_page.sh"));
    let built = build.arg(address.port().to_string()).stderr(Stdio::inherit()).output().unwrap();
    assert!(built.status.success(), "the page's program does not build");
    let program = String::from_utf8(built.stdout).unwrap();

    let mut traced = strace(output).arg(program.trim()).process_group(0).spawn().unwrap();
    let deadline = Instant::now() + PATIENCE;
    let client = std::iter::repeat_with(|| TcpStream::connect(address))
        .take_while(|_| Instant::now() < deadline)
        .find_map(|client| client.map_err(|_| std::thread::sleep(Duration::from_millis(10))).ok());
    let has_served = client.map(|client| echo_rounds(&[client], 3, 10_000)).is_some();
    kill_process_group(Pid::from_child(&traced), Signal::TERM).unwrap();
    traced.wait().unwrap();
    assert!(has_served, "the page's program does not listen");

    let trace = std::fs::read_to_string(output).unwrap();
    let names = calls_in(&trace).map(|(name, _)| name.to_owned());
    names.skip_while(|name| name != "epoll_create1").collect()
}

fn main() -> ExitCode {
    if std::env::args().nth(1).is_some() {
        tour::run();
        return ExitCode::SUCCESS;
    }
    let (folder, table) = (tempfile::tempdir().unwrap(), table());
    let mut seen = trace_tour(&folder.path().join("tour"));
    seen.insert(NO_STD_ROW.into(), trace_no_std(&folder.path().join("no_std")));

    let mut is_right = seen.keys().all(|row| table.iter().any(|(name, _)| name == row));
    for (place, (row, listed)) in table.iter().enumerate() {
        let is_allowed = |call: &str| {
            table.iter().enumerate().any(|(place, (name, calls))| {
                let is_for_std = place == 3 || *name == STD_ROW;
                let applies = place < 3 || name == row || is_for_std && *row != NO_STD_ROW;
                applies && calls.contains(call)
            })
        };
        let unlisted = Vec::from_iter(seen[*row].iter().filter(|call| !is_allowed(call)));
        // The first four rows are shared, and which of libc's calls come up varies from run to run.
        let is_unseen = |call: &&&str| match place < 4 {
            true => **call != NEVER_SEEN && seen.values().all(|all| !all.contains(**call)),
            false => *row != STD_ROW && !seen[*row].contains(**call),
        };
        match (unlisted, Vec::from_iter(listed.iter().filter(is_unseen))) {
            (unlisted, unseen) if unlisted.is_empty() && unseen.is_empty() => println!("{row}: ok"),
            (unlisted, unseen) => {
                println!("{row}: made but not listed {unlisted:?}, listed but not made {unseen:?}");
                is_right = false;
            }
        }
    }
    if is_right { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
