//! Servers under load, beside their peers.

use super::Findings;
use crate::client::{Load, Protocol, SMALL, Verb};
use crate::contestant::Contestant::{
    Bareloop, BareloopAsync, Epoll, Hyper, Jdk, Libuv, Mio, Mosquitto, Netty, Redis, Tokio,
};
use crate::contestant::{ECHOES, example_server};
use crate::options::Options;
use crate::placement::Placement::{Together, Wide};
use crate::programs::{self, with};
use crate::rounds::{Entrant, enter, interleave};
use crate::station::Station;
use crate::table::Table;
use crate::target::Bound::{AtLeast, AtMost};
use crate::target::Target;

/// What the examples take by default.
pub const MAX_CONNECTIONS: usize = 1024;

fn echoes(options: &Options, connections: usize) -> Vec<Entrant<Station>> {
    enter(options, &ECHOES, |contestant| {
        Station::start(&contestant.echo(connections.max(MAX_CONNECTIONS))?, Together, connections)
    })
}

pub fn cpu(options: &Options, stations: Vec<Entrant<Station>>, load: Load) -> Table {
    let [table] = interleave(options, ["CPU a request"], stations, |one| [one.cost(load).cpu]);
    table
}

/// Compares bareloop with whichever epoll peer does best against it.
fn no_peer_ahead(table: &Table) -> Target {
    let ratios = [Mio, Libuv, Tokio, Netty]
        .into_iter()
        .filter_map(|peer| Some((peer.name(), table.ratio("bareloop", peer.name()).ok()?)));
    let (name, ratio) = match ratios.max_by(|one, other| one.1.median.total_cmp(&other.1.median)) {
        Some((name, ratio)) => (name, Ok(ratio)),
        None => ("none", Err("no epoll peer ran beside bareloop".into())),
    };
    Target::ratio(&format!("CPU ÷ the best epoll peer's ({name})"), AtMost(1.0), ratio)
}

pub fn echo<const CONNECTIONS: usize, const SIZE: usize>(options: &Options) -> Findings {
    let requests: usize = if SIZE == SMALL { 2048 } else { 1024 };
    let rounds = requests.div_ceil(CONNECTIONS);
    let load = Load::Echo { connections: CONNECTIONS, rounds, size: SIZE };
    let table = cpu(options, echoes(options, CONNECTIONS), load);
    let floor = Target::ratio("CPU ÷ the floor's", AtMost(1.03), table.ratio("bareloop", "epoll"));
    Findings { targets: vec![floor, no_peer_ahead(&table)], tables: vec![table] }
}

/// A request makes four events: its read, its callback's start and end, and its write.
pub fn record(options: &Options) -> Findings {
    let folder = tempfile::tempdir().unwrap();
    let path = programs::text(&folder.path().join("echo.rec"));
    let stations =
        [("bareloop", &[][..]), ("recorded", &["--record", &path])].map(|(name, flags)| {
            let program = example_server("echo", MAX_CONNECTIONS, flags);
            Entrant::variant(
                name,
                program.and_then(|program| Station::start(&program, Together, 256)),
            )
        });
    // A round has to span several of the recording's writes, so that their cost is in it.
    let table =
        cpu(options, stations.into(), Load::Echo { connections: 256, rounds: 128, size: SMALL });
    let cost = table.ratio("recorded", "bareloop");
    Findings {
        targets: vec![Target::ratio("CPU ÷ that of no recorder", AtMost(1.02), cost)],
        tables: vec![table],
    }
}

pub fn http(options: &Options) -> Findings {
    let stations = enter(options, &[Bareloop, Hyper], |contestant| {
        let program = match contestant {
            Hyper => programs::rust("http-hyper")?,
            _ => example_server("http", MAX_CONNECTIONS, &[])?,
        };
        Station::start(&program, Together, 0)
    });
    let table = cpu(options, stations, Load::Http { connections: 64, rounds: 32, depth: 16 });
    let lead = table.ratio("hyper", "bareloop");
    let targets = vec![Target::ratio("Requests a CPU-second ÷ hyper's", AtLeast(1.5), lead)];
    Findings { tables: vec![table], targets }
}

pub fn cache<const DEPTH: usize>(options: &Options) -> Findings {
    let stations = enter(options, &[Bareloop, Redis], |contestant| {
        let program = match contestant {
            Redis => programs::redis()?,
            _ => example_server("cache", MAX_CONNECTIONS, &["--threads", "1"])?,
        };
        Station::start(&program, Together, 0)
    });
    let load = |verb| Load::Cache { verb, connections: 50, rounds: 40, depth: DEPTH };
    let round = |one: &mut Station| [Verb::Set, Verb::Get].map(|verb| one.cost(load(verb)).cpu);
    let tables = interleave(options, ["CPU a SET", "CPU a GET"], stations, round);
    let target = |table: &Table| {
        let name = format!("{} ÷ Redis's", table.quantity);
        Target::ratio(&name, AtMost(1.0), table.ratio("bareloop", "redis"))
    };
    Findings { targets: tables.iter().map(target).collect(), tables: tables.into() }
}

pub fn fan_out<const SIZE: usize>(options: &Options) -> Findings {
    let stations = enter(options, &[Bareloop, Redis, Mosquitto], |contestant| {
        let (program, protocol) = match contestant {
            Redis => (programs::redis()?, Protocol::Redis),
            Mosquitto => (programs::mosquitto()?, Protocol::Mqtt),
            _ => (example_server("cache", MAX_CONNECTIONS, &[])?, Protocol::Redis),
        };
        Ok((Station::start(&program, Together, 0)?, protocol))
    });
    let round = |(station, protocol): &mut (Station, Protocol)| {
        [(4, 1), (1, 16)].map(|(rounds, depth)| {
            station.cost(Load::FanOut { protocol: *protocol, rounds, depth, size: SIZE }).cpu
        })
    };
    let tables =
        interleave(options, ["CPU a delivery", "CPU a delivery, in bursts of 16"], stations, round);
    let targets = tables.iter().flat_map(|table| {
        ["redis", "mosquitto"].map(|peer| {
            Target::ratio(
                &format!("{} ÷ {peer}'s", table.quantity),
                AtMost(0.5),
                table.ratio("bareloop", peer),
            )
        })
    });
    Findings { targets: targets.collect(), tables: tables.into() }
}

pub fn udp<const REPLIES: u8, const SIZE: usize>(options: &Options) -> Findings {
    let stations = enter(options, &[Bareloop, BareloopAsync, Epoll, Tokio], |contestant| {
        let program = match contestant {
            Epoll => programs::c("udp-batched")?,
            _ => with(programs::rust("udp")?, &[contestant.name()]),
        };
        Station::start(&program, Together, 0)
    });
    let load = Load::Datagrams { rounds: 64 / usize::from(REPLIES), replies: REPLIES, size: SIZE };
    let [table] = interleave(options, ["CPU a reply"], stations, |one| [one.cost(load).cpu]);
    let most = if REPLIES == 1 { 0.8 } else { 0.25 };
    let target = |name| {
        Target::ratio(&format!("{name}'s CPU ÷ tokio's"), AtMost(most), table.ratio(name, "tokio"))
    };
    Findings { targets: ["bareloop", "bareloop-async"].map(target).into(), tables: vec![table] }
}

/// Half of 256 connections, for each of the two clients of a wide placement.
pub const HALF: usize = 128;
pub const WIDE_LOAD: Load = Load::Echo { connections: HALF, rounds: 32, size: SMALL };

pub fn port(options: &Options) -> Findings {
    let stations = enter(options, &[Bareloop, Jdk], |contestant| {
        let program = match contestant {
            Jdk => with(programs::jdk()?, &["2"]),
            _ => example_server("echo-port", MAX_CONNECTIONS, &["--threads", "2"])?,
        };
        Station::start(&program, Wide, HALF)
    });
    let table = cpu(options, stations, WIDE_LOAD);
    let lead = table.ratio("jdk", "bareloop");
    let targets = vec![Target::ratio("Requests a CPU-second ÷ the JDK's", AtLeast(1.5), lead)];
    Findings { tables: vec![table], targets }
}

pub fn churn(options: &Options) -> Findings {
    let round = |station: &mut Station| [station.cost(Load::Churn { batches: 4 }).cpu];
    let tables = interleave(options, ["CPU a connection"], echoes(options, 0), round);
    Findings { tables: tables.into(), targets: vec![] }
}
