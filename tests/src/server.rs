//! Example servers as child processes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Mutex;

use escargot::format::Message;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

fn examples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples")
}

/// Builds an example in the caller's own profile, and returns the binary's path.
pub fn example(name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    BUILT.lock().unwrap().entry(name.into()).or_insert_with(|| build(name)).clone()
}

/// A build without the variables that cargo gives a test. ring's build script watches them, and
/// would run again.
fn cargo_build() -> escargot::CargoBuild {
    let is_given = |variable: &String| {
        ["CARGO_MANIFEST_", "CARGO_PKG_", "OUT_DIR"].iter().any(|start| variable.starts_with(start))
    };
    let variables = std::env::vars_os().filter_map(|(variable, _)| variable.into_string().ok());
    variables.filter(is_given).fold(escargot::CargoBuild::new(), escargot::CargoBuild::env_remove)
}

fn build(name: &str) -> PathBuf {
    let build = cargo_build().bin(name).current_release();
    let build = match name {
        "echo-bare" => build.manifest_path(examples().join("bare/Cargo.toml")).release(),
        _ if cfg!(debug_assertions) => return build_with_the_tests(name),
        _ => build.manifest_path(examples().join("Cargo.toml")),
    };
    build.run().unwrap_or_else(|error| panic!("cannot build {name}: {error}")).path().to_owned()
}

/// Naming a test as well gives every crate the features that `cargo test --workspace` gave it, so
/// that none is compiled again.
fn build_with_the_tests(name: &str) -> PathBuf {
    let build = cargo_build().manifest_path(examples().join("../Cargo.toml"));
    let messages = build.arg("--workspace").test("layers").bin(name).exec().unwrap();
    let paths = messages.filter_map(|message| {
        let message = message.unwrap_or_else(|error| panic!("cannot build {name}: {error}"));
        match message.decode().ok()? {
            Message::CompilerArtifact(built) if built.target.name == name => {
                Some(built.executable?.into_owned())
            }
            _ => None,
        }
    });
    paths.last().unwrap_or_else(|| panic!("cannot build {name}"))
}

/// The nanoseconds that a thread has spent on a CPU, from its folder in Linux's `/proc`.
pub(crate) fn thread_cpu_nanos(thread: &Path) -> Option<u64> {
    std::fs::read_to_string(thread.join("schedstat")).ok()?.split(' ').next()?.parse().ok()
}

/// A running server, which is killed when this is dropped.
pub struct Server {
    /// What it printed that it listens on.
    pub address: SocketAddr,
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Server {
    /// Starts `command`, and waits for its `listening on` line.
    pub fn start(command: &mut Command) -> Self {
        crate::descriptors::raise_limit();
        let spawned = command.stdout(Stdio::piped()).process_group(0).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut server = Self { address: ([0; 4], 0).into(), child, output };
        let line = server.next_line();
        let address = line.strip_prefix("listening on ").and_then(|address| address.parse().ok());
        server.address = address.unwrap_or_else(|| panic!("{command:?} printed {line:?}"));
        assert!(server.address.ip().is_loopback());
        server
    }

    /// The next line of its standard output, or an empty string at the end.
    pub fn next_line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// Signals it, and any tool that it runs under.
    pub fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Signals it, but no child. One that is about to leave the group would get a stop, and not what ends it.
    pub fn signal_alone(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for it to exit.
    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }

    /// The number after `field` in Linux's `/proc/PID/status`.
    pub fn status(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(self.proc_path("status")).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap()
    }

    /// The nanoseconds that its threads have spent on a CPU, on Linux.
    pub fn cpu_nanos(&self) -> u64 {
        let time =
            |thread: std::io::Result<std::fs::DirEntry>| thread_cpu_nanos(&thread.ok()?.path());
        std::fs::read_dir(self.proc_path("task")).unwrap().filter_map(time).sum()
    }

    /// How many descriptors it has open, on Linux.
    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(self.proc_path("fd")).unwrap().count()
    }

    fn proc_path(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.child.id())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::KILL);
            self.wait();
        }
    }
}
