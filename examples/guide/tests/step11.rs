//! Step 11: the service survives a lossy link, a crash and a full budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bareloop::sim::{Incident, Link, Script, SimConfig, Simulated, Simulation, sweep};
use bareloop::task::Runtime;
use bareloop::{Observation, Result, Server, ServerHandle, Shortage, SocketOptions};
use bareloop_guide::{Counts, handler};

const SECOND: Duration = Duration::from_secs(1);

/// Long names, so that a list is 200 KB.
fn names() -> impl Iterator<Item = String> {
    (0..1000).map(|number| format!("{number:0200}"))
}

/// The reply to `list`, once each name has been hit.
fn whole_list() -> String {
    names().map(|name| name + " 1\n").collect::<String>() + "end\n"
}

/// Counts in which each name has been hit.
fn counts() -> Counts {
    let counts = Counts::default();
    names().for_each(|name| _ = counts.hit(&name));
    counts
}

fn server(sim: &Simulation) -> Result<Server<Simulated>> {
    let server = Server::bind_with(&sim.platform(), "0.0.0.0:7878", SocketOptions::new())?;
    Ok(server.memory_budget(8 << 20))
}

fn boot(sim: &mut Simulation) -> Result<ServerHandle> {
    let counts = counts();
    sim.start(server(sim)?, move || handler(counts.clone()))
}

async fn fetch_list(runtime: &Runtime<Simulated>) -> Result<Vec<u8>> {
    let (mut stream, mut list) = (runtime.connect("server:7878").await?, Vec::new());
    stream.write_all(b"list\n").await?;
    stream.shutdown_output()?;
    while let Some(bytes) = stream.receive().await? {
        list.extend_from_slice(&bytes);
    }
    Ok(list)
}

#[test]
fn a_list_arrives_whole_over_a_lossy_link_with_an_outage() {
    sweep(SimConfig::new(), 0..20, |sim| {
        let server = sim.host("server", boot)?;
        let phone = sim.host("phone", |sim| {
            sim.task("client", async |runtime| {
                assert!(fetch_list(&runtime).await? == whole_list().as_bytes());
                Ok(())
            })
        })?;
        sim.link(phone, server, Link::MOBILE);
        sim.plan(Incident::outage(phone, server).within(SECOND / 4..SECOND).lasting(5 * SECOND));
        sim.run()
    })
    .unwrap();
}

#[test]
fn a_list_that_a_crash_cuts_short_never_looks_whole() {
    sweep(SimConfig::new(), 0..20, |sim| {
        let server = sim.host("server", boot)?;
        let phone = sim.host("phone", |sim| {
            sim.task("client", async |runtime| {
                assert!(fetch_list(&runtime).await.is_err());
                runtime.sleep(2 * SECOND).await?;
                assert!(fetch_list(&runtime).await? == whole_list().as_bytes());
                Ok(())
            })
        })?;
        // On this link a list takes over 1.6 s, so the crash comes in the middle of the first.
        sim.link(phone, server, Link::WIFI.bits_per_second(1_000_000));
        sim.plan(Incident::kill(server).within(SECOND / 4..SECOND).lasting(SECOND));
        sim.run()
    })
    .unwrap();
}

#[test]
fn a_server_at_its_budget_makes_clients_wait_and_serves_them_all() {
    let (mut sim, counts) = (Simulation::new(SimConfig::new()), counts());
    let was_full = Arc::new(AtomicBool::new(false));
    let flag = was_full.clone();
    let server = server(&sim).unwrap().observer(move |_| {
        let flag = flag.clone();
        move |seen| _ = flag.fetch_or(seen == Observation::Waited(Shortage::Connections), Relaxed)
    });
    sim.start(server, move || handler(counts.clone())).unwrap();

    let (address, list) = ("127.0.0.1:7878".parse().unwrap(), whole_list());
    for _ in 0..20 {
        sim.client(Script::connect(address).may_be_cut_off().pause_reading().send("list\n"));
    }
    for _ in 0..130 {
        sim.client(Script::connect(address).send("list\n").expect(&list).sleep(SECOND).close());
    }
    sim.run().unwrap();
    assert!(was_full.load(Relaxed));
}
