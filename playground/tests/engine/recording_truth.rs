//! What is said of a recording, held to stalls whose cause and length are known.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bareloop::file::{Pool, PoolConfig};
use bareloop::sim::*;
use bareloop::{Channel, ChannelConfig, ErrorKind, Handler, Server, SocketOptions};
use bareloop_playground::recording::{Ending, Recording, Stall, State, Summary, View};

use super::*;

const BLOCK: usize = 4096;
const MS: u64 = 1_000_000;
const SEEDS: u64 = 24;
const LARGE_REPLY: usize = 192 * 1024;
/// The errors that `docs/recording.md` states: of a stop, and of everything else.
const STOP_ERROR: u64 = 10 * MS;
const ERROR: u64 = MS / 2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Nothing,
    SlowCallback,
    StoppedProcess,
    DiskOnTheLoop,
    DiskOnAPool,
    SlowPeer,
    LossyLink,
}

/// Echoes a ping. Anything else is answered after the staged work.
#[derive(Clone)]
struct Stage {
    cause: Cause,
    length: Duration,
    platform: Simulated,
    zero: bareloop::Instant,
    file: Arc<RegularFile>,
    pool: Rc<Pool<Simulated>>,
    began: Rc<Cell<u64>>,
}

impl Handler for Stage {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> bareloop::Result<()> {
        if bytes == b"ping" {
            return channel.write(bytes);
        }
        self.began.set(nanos(self.platform.now() - self.zero));
        let file = self.file.clone();
        let read = move || file.read_at(&mut [0], 0);
        match self.cause {
            Cause::SlowCallback => self.platform.spend(self.length),
            Cause::DiskOnTheLoop => _ = read()?,
            Cause::DiskOnAPool => self.pool.run(read).then(|_| ())?,
            Cause::SlowPeer | Cause::LossyLink => return channel.write(&[7; LARGE_REPLY]),
            Cause::Nothing | Cause::StoppedProcess => {}
        }
        channel.write(bytes)
    }
}

/// A run's recording, and what really happened in it.
struct Truth {
    cause: Cause,
    seed: u64,
    file: Vec<u8>,
    start: u64,
    length: u64,
    /// The descriptor of the client that asked for the staged work.
    culprit: u32,
    /// Each pinging client's descriptor, and the longest that it waited for a reply.
    felt: Vec<(u32, u64)>,
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

/// Four clients ping one loop or two workers, and a fifth has the stall staged among them.
fn stage(cause: Cause, seed: u64) -> Truth {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut micros = |range| Duration::from_micros(random.u64(range));
    let (at, length) = (micros(10_000..60_000), micros(25_000..400_000));
    let config = SimConfig::new().seed(seed).cores(4).socket_buffers(16 << 10, 16 << 10);
    let mut sim = Simulation::new(config.disk_time(length));
    let (platform, began) = (sim.platform(), Rc::new(Cell::new(0)));
    let zero = platform.now();
    let file = Arc::new(platform.open_file("x").unwrap());
    let pool = Rc::new(sim.pool(PoolConfig::new().threads(1)).unwrap());
    let stage = Stage { cause, length, zero, platform, file, pool, began: began.clone() };
    let address = SocketAddr::from((Host::MAIN.ipv4(), 7));
    let _server = if seed.is_multiple_of(2) {
        sim.serve_at(address, ChannelConfig::new(), move || stage.clone()).unwrap();
        None
    } else {
        let server =
            Server::bind_with(&sim.platform(), address, SocketOptions::new()).unwrap().workers(2);
        Some(sim.start(server, move || stage.clone()).unwrap())
    };
    let connect = |order: u64| Script::connect_after(Duration::from_millis(order), address.into());
    let pingers = [0, 1, 2, 3].map(|order| {
        let ping = |script: Script, _| script.sleep(micros(500..5000)).send("ping").expect("ping");
        sim.client((0..40).fold(connect(order).sleep(Duration::from_millis(5)), ping).close())
    });
    let asks = connect(5).sleep(at);
    match cause {
        Cause::SlowPeer => {
            let waits = asks.pause_reading().send("work").sleep(length).resume_reading();
            sim.client(waits.receive(LARGE_REPLY).close())
        }
        Cause::LossyLink => {
            let phone = sim.host("phone", |_| Ok(())).unwrap();
            sim.link(phone, Host::MAIN, Link::new().delay(Duration::from_millis(1)).loss(0.1));
            sim.on_host(phone, |sim| sim.client(asks.send("work").receive(LARGE_REPLY).close()))
        }
        _ => sim.client(asks.send("work").expect("work").close()),
    };
    if cause == Cause::StoppedProcess {
        sim.plan(Incident::freeze(Host::MAIN, length).after(at));
    }
    sim.run().unwrap();

    let trace = sim.trace();
    let calls = |prefix: &'static str| {
        trace.records().iter().filter_map(move |record| match record.happening {
            Happening::Syscall { name, descriptor, result, .. } if name.starts_with(prefix) => {
                Some((nanos(record.at), descriptor?, result))
            }
            _ => None,
        })
    };
    let accepted: Vec<_> = calls("accept").filter_map(|call| Some(call.2.ok()? as u32)).collect();
    let (start, length) = match cause {
        Cause::StoppedProcess => (nanos(at), nanos(length)),
        // The link decides how long the reply takes to leave.
        Cause::LossyLink => {
            let sends: Vec<_> = calls("send").filter(|it| it.1 as u32 == accepted[4]).collect();
            let full = sends.iter().find(|it| it.2 == Err(ErrorKind::WouldBlock)).unwrap().0;
            (full, sends.last().unwrap().0 - full)
        }
        _ => (began.get(), nanos(length)),
    };
    let worst = |client| nanos(*sim[client].latencies().iter().max().unwrap());
    let felt = accepted.iter().copied().zip(pingers.map(worst)).collect();
    Truth { cause, seed, file: trace.to_recording(""), start, length, culprit: accepted[4], felt }
}

fn read(file: &[u8]) -> Recording {
    Recording::read(file, |_| ()).unwrap()
}

impl Truth {
    fn holds_up_a_loop(&self) -> bool {
        matches!(self.cause, Cause::SlowCallback | Cause::DiskOnTheLoop | Cause::StoppedProcess)
    }

    fn is(&self, stall: &Stall) -> bool {
        let (state, error) = match self.cause {
            Cause::SlowCallback | Cause::DiskOnTheLoop => (State::Running("read callback"), ERROR),
            Cause::DiskOnAPool => (State::Running("pool job"), ERROR),
            Cause::StoppedProcess => (State::Stopped { is_certain: true }, STOP_ERROR + ERROR),
            _ => return false,
        };
        let descriptor = (state == State::Running("read callback")).then_some(self.culprit);
        (stall.span.state, stall.span.descriptor) == (state, descriptor)
            && stall.span.start.abs_diff(self.start) <= error
            && stall.length().abs_diff(self.length) <= error
            && !stall.span.is_unfinished
    }

    /// Whether everything in `summary` happened, or is given as something that cannot be known.
    fn allows(&self, summary: &Summary) -> bool {
        let is_hidden_stop = |stall: &Stall| {
            self.cause == Cause::StoppedProcess
                && stall.is_doubtful
                && stall.length().abs_diff(self.length) <= ERROR
        };
        let is_blocked = matches!(self.cause, Cause::SlowPeer | Cause::LossyLink);
        // A stop is known only to within a pulse of the watchdog.
        let longest = if self.holds_up_a_loop() { self.length + STOP_ERROR } else { 0 } + 2 * ERROR;
        let mut closes = summary.counts.closes.keys();
        summary.stalls.iter().chain(&summary.jobs).all(|it| self.is(it) || is_hidden_stop(it))
            && summary.fullest.iter().all(|it| {
                is_blocked && it.descriptor == self.culprit && it.total_full <= self.length + 2 * MS
            })
            && summary.slowest.iter().all(|it| it.slowest <= longest)
            && closes.all(|why| matches!(why, Ending::ByPeer | Ending::Unknown))
    }

    /// Copies of the file as a full disk, a power cut or a read in the middle of a write leaves it.
    fn damaged(&self) -> Vec<Vec<u8>> {
        let (mut random, whole) = (fastrand::Rng::with_seed(self.seed), &self.file);
        let mut copies = Vec::new();
        for block in (BLOCK..whole.len()).step_by(BLOCK) {
            let count = u16::from_le_bytes([whole[block + 12], whole[block + 13]]);
            let within = block + 48 + 8 * random.usize(..usize::from(count));
            copies.extend(
                [block, within, block + random.usize(..BLOCK)].map(|len| whole[..len].to_vec()),
            );
            for zeros in [block..block + BLOCK, within..block + BLOCK] {
                let mut copy = whole.clone();
                copy[zeros].fill(0);
                copies.extend(Some(copy).filter(|copy| copy != whole));
            }
        }
        copies
    }
}

/// Checks each seed's whole recording with `names_it`, and that no copy of it invents anything.
fn prove(cause: Cause, names_it: impl Fn(&Truth, &Summary) -> bool) {
    for truth in (0..SEEDS).map(|seed| stage(cause, seed)) {
        let Truth { seed, start, length, .. } = truth;
        let staged = format!("seed {seed}: {length} ns at {start} on fd {}", truth.culprit);
        let recording = read(&truth.file);
        let summary = recording.summary();
        assert!(names_it(&truth, &summary), "{staged} is missed:\n{}", recording.report());
        assert!(
            truth.allows(&summary) && !recording.is_cut_short,
            "{staged}\n{}",
            recording.report()
        );
        assert!(summary.stalls.iter().all(|stall| !stall.is_doubtful));
        assert!(!summary.counts.closes.contains_key(&Ending::Unknown));
        // A client's own figure also has the way to the server and back.
        for &(descriptor, felt) in &truth.felt {
            let found = summary.slowest.iter().find(|it| it.descriptor == descriptor).unwrap();
            let longest = found.slowest.max(found.longest_later);
            assert!(longest + ERROR >= felt, "{staged}, felt {felt}\n{}", recording.report());
            let waited = found.slowest - found.unseen;
            assert!(waited <= felt + ERROR, "{staged}, felt {felt}\n{}", recording.report());
        }
        for copy in truth.damaged() {
            let recording = read(&copy);
            let is_true = recording.is_cut_short && truth.allows(&recording.summary());
            assert!(is_true, "{staged}, {} bytes\n{}", copy.len(), recording.report());
        }
    }
}

fn is_the_only_stall(truth: &Truth, summary: &Summary) -> bool {
    matches!(&summary.stalls[..], [stall] if truth.is(stall))
}

/// Each time that its socket fills again, the turn that filled it is left out.
fn is_the_only_full_socket(truth: &Truth, summary: &Summary) -> bool {
    matches!(&summary.fullest[..], [it] if it.total_full.abs_diff(truth.length) <= 2 * MS)
}

#[test]
fn a_calm_run_has_no_stall_at_any_cut() {
    prove(Cause::Nothing, |_, summary| summary.stalls.is_empty() && summary.slowest.len() == 5);
    let truth = stage(Cause::Nothing, 1);
    for len in (48..truth.file.len()).step_by(56) {
        let recording = read(&truth.file[..len]);
        assert!(truth.allows(&recording.summary()), "at {len}\n{}", recording.report());
    }
    assert!(read(&truth.file[..3 * BLOCK]).report().contains("the rest is missing"));
}

#[test]
fn a_slow_callback_is_named_with_its_connection() {
    prove(Cause::SlowCallback, is_the_only_stall);
}

#[test]
fn a_stopped_process_is_named_and_no_thread_is_blamed() {
    prove(Cause::StoppedProcess, is_the_only_stall);
}

#[test]
fn a_slow_disk_on_the_loop_is_named_as_the_callback_that_read_it() {
    prove(Cause::DiskOnTheLoop, is_the_only_stall);
}

#[test]
fn a_slow_disk_on_a_pool_is_named_as_its_job_and_is_no_stall() {
    prove(Cause::DiskOnAPool, |truth, summary| {
        summary.stalls.is_empty() && matches!(&summary.jobs[..], [job] if truth.is(job))
    });
}

#[test]
fn a_slow_peer_is_named_by_its_full_socket() {
    prove(Cause::SlowPeer, |truth, summary| {
        is_the_only_full_socket(truth, summary)
            && summary.fullest[0].longest_full.abs_diff(truth.length) <= ERROR
    });
}

#[test]
fn a_lossy_link_is_named_by_its_full_socket() {
    prove(Cause::LossyLink, is_the_only_full_socket);
}

#[test]
fn the_page_has_explains_sentences_and_shows_a_stop_in_a_lane_of_its_own() {
    let truth = stage(Cause::StoppedProcess, 1);
    let recording = read(&truth.file);
    let (report, threads, length) = (recording.report(), recording.lanes.len(), recording.length);
    let view = View::of(recording);
    let overview = json!(view.overview());
    let lists = overview["lists"].as_array().unwrap();
    for list in lists {
        let items = list["items"].as_array().unwrap().iter().map(|item| &item["text"]);
        assert!(items.chain([&list["title"]]).all(|it| report.contains(it.as_str().unwrap())));
    }
    let stop = &lists.iter().find(|list| list["id"] == "stalls").unwrap()["items"][0];
    let middle = truth.start + truth.length / 2;
    assert_eq!(json!(view.window(0, length, 100))["lanes"][threads]["name"], "process");
    assert_eq!(&json!(view.span_at(threads, middle)), stop);
    assert!(stop["text"].as_str().unwrap().contains("the process did not run"));
}
