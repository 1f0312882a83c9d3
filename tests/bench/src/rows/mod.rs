//! The rows of the report, in its order.

mod axum;
mod counts;
mod files;
mod footprint;
mod micro;
mod scaling;
mod serving;
mod tls;

use crate::client::SMALL;
use crate::options::Options;
use crate::table::Table;
use crate::target::Target;

const LARGE: usize = 16 * 1024;

pub struct Row {
    /// What selects it on the command line.
    pub name: &'static str,
    pub title: &'static str,
    pub measure: fn(&Options) -> Findings,
}

pub struct Findings {
    pub tables: Vec<Table>,
    pub targets: Vec<Target>,
}

const fn row(name: &'static str, title: &'static str, measure: fn(&Options) -> Findings) -> Row {
    Row { name, title, measure }
}

#[rustfmt::skip]
pub static ROWS: &[Row] = &[
    row("counts", "Echo, 64 connections, 64 B", counts::echo),
    row("echo-1-64", "Echo, 1 connection, 64 B", serving::echo::<1, SMALL>),
    row("echo-1-16k", "Echo, 1 connection, 16 KiB", serving::echo::<1, LARGE>),
    row("echo-256-64", "Echo, 256 connections, 64 B", serving::echo::<256, SMALL>),
    row("echo-256-16k", "Echo, 256 connections, 16 KiB", serving::echo::<256, LARGE>),
    row("echo-10000-64", "Echo, 10,000 connections, 64 B", serving::echo::<10_000, SMALL>),
    row("echo-10000-16k", "Echo, 10,000 connections, 16 KiB", serving::echo::<10_000, LARGE>),
    row("record", "Echo with --record, 256 connections, 64 B", serving::record),
    row("http", "HTTP, 64 connections, pipelined 16 deep", serving::http),
    row("static-4k", "A static file of 4 KiB, 64 connections", files::http::<4096>),
    row("static-visit", "The same, with a connection for each request", files::visits),
    row("static-1m", "A static file of 1 MiB, 16 connections", files::http::<{ 1 << 20 }>),
    row("static-budget", "The same, within a memory budget", files::budget),
    row("proxy-4k", "A proxy, 4 KiB replies, 64 connections", files::proxy::<4096>),
    row("proxy-1m", "A proxy, 1 MiB replies, 16 connections", files::proxy::<{ 1 << 20 }>),
    row("https", "HTTPS, one connection at a time", tls::https),
    row("axum", "One axum router, on bareloop and on tokio", axum::axum),
    row("cache-1", "Cache, 50 connections, 64 B values", serving::cache::<1>),
    row("cache-16", "Cache, 50 connections, 64 B values, pipelined 16 deep", serving::cache::<16>),
    row("fan-out-64", "One publisher, 1,000 subscribers, 64 B", serving::fan_out::<SMALL>),
    row("fan-out-16k", "One publisher, 1,000 subscribers, 16 KiB", serving::fan_out::<LARGE>),
    row("udp-1", "UDP, 64 clients, a reply of 100 B to each request", serving::udp::<1, 100>),
    row("udp-16", "UDP, 64 clients, 16 replies of 1,200 B to each request", serving::udp::<16, 1200>),
    row("task-local", "A task, from the loop", micro::local_task),
    row("task-remote", "A task, from another thread", micro::remote_task),
    row("timer", "Arm and cancel among 1,000,000 timers", micro::timer),
    row("lateness", "A 200 µs timer", micro::lateness),
    row("port", "Port echo, 2 threads, 256 connections, 64 B", serving::port),
    row("file", "A cached 4 KiB file read", micro::file),
    row("lines", "Finding a line of 20 to 400 B", micro::lines),
    row("sim-1-1", "A simulated echo, 1 client, 1 request", micro::seed::<1, 1, false>),
    row("sim-10-100", "A simulated echo, 10 clients, 100 requests each", micro::seed::<10, 100, false>),
    row("sim-100-100", "A simulated echo, 100 clients, 100 requests each", micro::seed::<100, 100, false>),
    row("sim-1000-10", "A simulated echo, 1,000 clients, 10 requests each", micro::seed::<1000, 10, false>),
    row("sim-lossy", "A simulated echo on a lossy link, 10 clients, 100 requests each", micro::seed::<10, 100, true>),
    row("memory", "An idle connection, at 10,000", footprint::memory),
    row("size", "The echo's binary: bareloop's has no libc", footprint::size),
    row("churn", "Connect, echo 64 B and close", serving::churn),
    row("loops", "One loop against two, 256 connections, 64 B", scaling::loops),
    row("scaling-idle", "A turn with one request, among idle connections", scaling::idle),
    row("scaling-timers", "Arm and cancel, among more timers", scaling::timers),
];
