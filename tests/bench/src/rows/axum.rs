//! One axum router in `http-axum`, and under `axum::serve` on tokio's current-thread runtime.

use super::Findings;
use crate::client::{Load, Route};
use crate::contestant::Contestant::{self, Bareloop, Tokio};
use crate::contestant::example_server;
use crate::options::Options;
use crate::placement::Placement::Together;
use crate::programs::{self, Program};
use crate::rounds::{enter, interleave, tabulate};
use crate::station::{Station, check_descriptors};
use crate::table::{Table, Unit};
use crate::target::Bound::AtMost;
use crate::target::Target;

const BUSY: usize = 64;
/// Each kind of idle connection, how many are held, and the most that one may take ÷ tokio's.
const IDLE: [(Route, usize, &str, &str, f64); 4] = [
    (Route::Plain, 10_000, "Resident memory of an idle connection, at 10,000", "HTTP/1.1", 0.1),
    (Route::Events, 2000, "Resident memory of an idle event stream, at 2,000", "Event stream", 0.5),
    (Route::Http2, 2000, "Resident memory of an idle HTTP/2 connection, at 2,000", "HTTP/2", 1.0),
    (Route::WebSocket, 2000, "Resident memory of an idle WebSocket, at 2,000", "WebSocket", 1.0),
];

fn program(contestant: Contestant, connections: usize) -> Program {
    match contestant {
        Tokio => programs::rust("http-axum-tokio"),
        _ => example_server("http-axum", connections, &[]),
    }
}

/// A server with room for just `connections`, each of which has had a reply.
fn start(contestant: Contestant, route: Route, connections: usize) -> Result<Station, String> {
    check_descriptors(connections)?;
    let mut station = Station::start(&program(contestant, connections)?, Together, 0)?;
    station.apply(Load::Router { route, connections, rounds: 0 });
    Ok(station)
}

fn resident(contestant: Contestant, route: Route, connections: usize) -> Result<f64, String> {
    let station = start(contestant, route, connections)?;
    station.settle();
    assert!(station.server.descriptors() > connections, "{contestant:?} has dropped connections");
    Ok(station.server.status("RssAnon") as f64 * 1024.0)
}

pub fn axum(options: &Options) -> Findings {
    let both = [Bareloop, Tokio];
    // Both are built first, since `http-axum` ends connections that are idle for a minute.
    enter(options, &both, |one| program(one, BUSY));
    let stations =
        || enter(options, &both, |one| Station::start(&program(one, BUSY)?, Together, 0));
    let mut findings = Findings { tables: Vec::new(), targets: Vec::new() };
    let mut add = |table: Table, what: &str, bound| {
        let what = format!("{what} ÷ tokio's");
        findings.targets.push(Target::ratio(
            &what,
            AtMost(bound),
            table.ratio("bareloop", "tokio"),
        ));
        findings.tables.push(table);
    };
    let requests = |route| Load::Router { route, connections: BUSY, rounds: 64 };
    let messages = |connections, size| Load::Messages { connections, rounds: 32, size };
    for (load, quantity, what, bound) in [
        (requests(Route::Plain), "CPU a request, 64 connections", "CPU", 0.9),
        (
            requests(Route::Sleep),
            "CPU a request that waits for tokio's timer",
            "CPU with tokio's timer",
            1.1,
        ),
        (
            Load::Uploads { connections: 4, rounds: 16 },
            "CPU an upload of 1 MiB",
            "CPU an upload",
            1.0,
        ),
        (messages(BUSY, 64), "CPU a WebSocket echo of 64 B", "CPU a short message", 1.0),
        (messages(4, 100_000), "CPU a WebSocket echo of 100 kB", "CPU a long message", 1.0),
    ] {
        let [cpu] = interleave(options, [quantity], stations(), |one| [one.cost(load).cpu]);
        add(cpu, what, bound);
    }
    for (route, count, quantity, what, bound) in IDLE {
        let each = enter(options, &both, |one| {
            Ok((resident(one, route, count)? - resident(one, route, 1)?) / (count - 1) as f64)
        });
        add(tabulate(quantity, Unit::Bytes, each), &format!("{what}: memory"), bound);
    }
    findings
}
