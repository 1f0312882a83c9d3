//! Every example, side by side, under bad habits, signals and a low descriptor limit.
//!
//! The run is cut into rounds. Every client leaves at the end of one, so that what a server still
//! holds can be counted. `SOAK_SECONDS` sets the length.

mod chat;
mod dialogue;
mod gateway;
mod tls;
mod weather;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use dialogue::Protocol;
use fastrand::Rng;
use rustix::process::Signal;

use super::*;

const DESCRIPTOR_LIMIT: usize = 48;
const CLIENTS: usize = 3;
const ROUND_SECONDS: u64 = 15;
const MAX_MEMORY_KIB: u64 = 24 * 1024;
/// A shorter run is still finding its peaks of load.
const ROUNDS_TO_JUDGE_GROWTH: usize = 20;

/// How a client treats its connection.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Habit {
    Converse,
    HalfClose,
    /// Reads part of a reply, and resets.
    Reset,
    /// Closes without reading.
    Abandon,
    /// Asks for more than the kernel can hold, and reads nothing for a while.
    Stall,
}

/// What a server's clients speak.
#[derive(Clone, Copy, PartialEq)]
enum Clients {
    Dialogue(Protocol),
    Chat,
    #[cfg(feature = "tls")]
    Tls,
    Gateway,
}

/// A server, and what has been done to it.
struct Subject {
    line: String,
    clients: Clients,
    /// Where the gateway has its page.
    metrics: Option<std::net::SocketAddr>,
    server: Server,
    errors: tempfile::NamedTempFile,
    tally: Mutex<BTreeMap<String, usize>>,
}

fn rest(random: &mut Rng, millis: std::ops::Range<u64>) {
    thread::park_timeout(Duration::from_millis(random.u64(millis)));
}

/// Whether the second half of a run adds no more than a new peak of load explains. A page is
/// touched when it is first needed, so such a peak is a rare step, where a leak adds every round.
fn is_flat(memory: &[u64]) -> bool {
    let (peak, half) = (|rounds| memory[..rounds].iter().max().unwrap(), memory.len() / 2);
    let steps = (half..memory.len()).filter(|round| memory[*round] > *peak(*round)).count();
    steps < half / 2 && peak(memory.len()) - peak(half) <= (peak(half) / 3).max(512)
}

impl Subject {
    fn start(line: &str, clients: Clients) -> Self {
        let errors = tempfile::NamedTempFile::new().unwrap();
        let mut command = with_limit(&command(line), &format!("-n {DESCRIPTOR_LIMIT}"));
        let mut server = Server::start(command.stderr(errors.reopen().unwrap()));
        let metrics = (clients == Clients::Gateway)
            .then(|| server.next_line().strip_prefix("metrics on ").unwrap().parse().unwrap());
        Self { line: line.into(), clients, metrics, server, errors, tally: Mutex::default() }
    }

    fn count(&self, what: &str, amount: usize) {
        *self.tally.lock().unwrap().entry(what.into()).or_default() += amount;
    }

    fn visit(&self, habit: Habit, random: &mut Rng) {
        match self.clients {
            Clients::Dialogue(protocol) => protocol.visit(self, habit, random),
            Clients::Chat => chat::visit(self, habit, random),
            #[cfg(feature = "tls")]
            Clients::Tls => tls::visit(self, habit, random),
            Clients::Gateway => gateway::visit(self, self.metrics.unwrap(), habit, random),
        }
        self.count(&format!("{habit:?}"), 1);
    }

    /// Each activity runs at least once, however short the round.
    fn round(&self, seed: u64, is_over: &(impl Fn() -> bool + Sync)) {
        type Activity = fn(&Subject, &mut Rng);
        let churn: Activity = |subject, random| {
            let mut habits = [Habit::Converse, Habit::HalfClose, Habit::Reset, Habit::Abandon];
            random.shuffle(&mut habits);
            habits.into_iter().for_each(|habit| subject.visit(habit, random));
        };
        let others: [(Activity, _); 3] = [
            (|subject, random| subject.visit(Habit::Stall, random), 8000),
            (weather::crowd, 6000),
            (weather::signals, 400),
        ];
        let mut seeds = Rng::with_seed(seed);
        thread::scope(|scope| {
            for (activity, most_millis) in [(churn, 600); CLIENTS].into_iter().chain(others) {
                let mut random = seeds.fork();
                let repeat = move || {
                    activity(self, &mut random);
                    let mut next = Instant::now();
                    while !is_over() {
                        if Instant::now() >= next {
                            activity(self, &mut random);
                            next =
                                Instant::now() + Duration::from_millis(random.u64(..most_millis));
                        }
                        rest(&mut random, 10..50);
                    }
                };
                thread::Builder::new().name(self.line.clone()).spawn_scoped(scope, repeat).unwrap();
            }
        });
    }

    /// Waits until it holds nothing for the clients that have left, and returns its memory in KiB.
    /// The first count of `descriptors` may include a client that was leaving, so this lowers it.
    fn settle(&self, descriptors: &mut usize) -> u64 {
        let start = Instant::now();
        while self.server.descriptors() > *descriptors {
            let held = self.server.descriptors();
            assert!(
                start.elapsed() < PATIENCE,
                "{}: {held} descriptors, not {descriptors}",
                self.line
            );
            thread::park_timeout(Duration::from_millis(10));
        }
        assert_idle(&self.server);
        *descriptors = self.server.descriptors().min(*descriptors);
        self.server.status("RssAnon")
    }

    fn soak(mut self, seconds: u64, interrupted: &AtomicBool) {
        // With a client served, every thread has started and opened its poller.
        self.visit(Habit::HalfClose, &mut Rng::with_seed(0));
        let mut descriptors = loop {
            let before = self.server.descriptors();
            assert_idle(&self.server);
            if self.server.descriptors() == before {
                break before;
            }
        };
        let (rounds, mut memory) = (seconds.div_ceil(ROUND_SECONDS).max(1), Vec::new());
        for round in 0..rounds {
            let end = Instant::now() + Duration::from_secs(seconds) / rounds as u32;
            self.round(round, &|| Instant::now() >= end || interrupted.load(Relaxed));
            assert!(!interrupted.load(Relaxed), "interrupted");
            memory.push(self.settle(&mut descriptors));
        }
        let (line, tally) = (&self.line, self.tally.get_mut().unwrap());
        println!(
            "{line}\n  {tally:?}\n  {descriptors} descriptors at each rest, and KiB: {memory:?}"
        );

        assert!(memory.iter().all(|size| *size <= MAX_MEMORY_KIB), "{line} is too large");
        assert!(memory.len() < ROUNDS_TO_JUDGE_GROWTH || is_flat(&memory), "{line} keeps growing");
        let errors = std::fs::read_to_string(self.errors.path()).unwrap();
        assert!(!errors.contains("panicked"), "{line}: {errors}");
        if line != "echo-bare" {
            self.server.signal(Signal::TERM);
            assert_eq!(self.server.wait().code(), Some(0), "{line}");
        }
    }
}

#[test]
fn no_example_loses_a_byte_or_grows_under_churn_signals_and_a_low_descriptor_limit() {
    let interrupted = Arc::new(AtomicBool::new(false));
    let seconds = std::env::var("SOAK_SECONDS").map_or(3, |text| {
        // The servers have process groups of their own, so Ctrl-C would leave them running.
        signal_hook::flag::register(libc::SIGINT, interrupted.clone()).unwrap();
        text.parse().expect("SOAK_SECONDS is a whole number")
    });
    let (root, upstream) = (dialogue::site(), start("echo"));
    let echoes = echoes::ECHOES.iter().chain(HAS_BARE.then_some(&"echo-bare"));
    let http = "http --threads 2 --header-timeout 120";
    let dialogues = echoes.map(|line| (line.to_string(), Protocol::Echo)).chain([
        (format!("proxy --threads 2 --to {}", upstream.address), Protocol::Relayed),
        ("inetd --run cat".into(), Protocol::Relayed),
        ("cache --threads 2".into(), Protocol::Cache),
        (http.into(), Protocol::Http),
        (format!("{http} --root {}", root.path().display()), Protocol::Files),
        #[cfg(feature = "ecosystem")]
        ("http-axum".into(), Protocol::Axum),
    ]);
    let lines = dialogues.map(|(line, protocol)| (line, Clients::Dialogue(protocol))).chain([
        ("chat --threads 2".into(), Clients::Chat),
        #[cfg(feature = "tls")]
        (tls::line(root.path()), Clients::Tls),
        (gateway::line(root.path()), Clients::Gateway),
    ]);
    let subjects: Vec<_> = lines.map(|(line, clients)| Subject::start(&line, clients)).collect();
    thread::scope(|scope| {
        for subject in subjects {
            scope.spawn(|| subject.soak(seconds, &interrupted));
        }
    });
}
