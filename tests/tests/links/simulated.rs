//! The twins of the real links.

use std::sync::Arc;
use std::time::Duration;

use bareloop::sim::{Incident, Link, SimConfig, Simulation};
use bareloop::{Server, SocketOptions};
use bareloop_examples::cache::{self, Cache, handler};

use crate::loads::{BUDGETS, FLAKY, LOSSY, Load, MOBILE, Path, QUEUE, Shared, Tally, far, near};

pub fn run(path: Path, load: Load, budget: Option<usize>) -> Tally {
    let config = SimConfig::new().congestion(path.congestion).step_limit(50_000_000);
    let (mut sim, tally) = (Simulation::new(config), Shared::default());
    let cache = sim.host("cache", move |sim| {
        let server = Server::bind_with(&sim.platform(), ":6379", SocketOptions::new())?;
        let server = server.channel_config(cache::config(budget.is_some()));
        let cache = Arc::new(Cache::new(128 << 20, 1));
        sim.start(budget.into_iter().fold(server, Server::memory_budget), move || {
            handler(cache.clone())
        })
    });
    let (cache, clients) = (cache.unwrap(), sim.host("clients", |_| Ok(())).unwrap());
    let link = Link::LAN.bits_per_second(path.megabits * 1_000_000).queue(QUEUE);
    let delay = (path.round_trip / 2).max(Duration::from_micros(20));
    sim.link(cache, clients, link.delay(delay).loss(f64::from(path.loss_percent) / 100.0));
    if let Some((start, length)) = path.outage {
        sim.plan(Incident::outage(cache, clients).after(start).lasting(length));
    }
    let (address, [one, other]) = (cache.address(6379), [tally.clone(), tally.clone()]);
    sim.on_host(cache, |sim| {
        sim.task("near", async move |it| Ok(near(it, address, load, one).await?))
    })
    .unwrap();
    sim.on_host(clients, |sim| {
        sim.task("far", async move |it| Ok(far(it, address, load, other).await?))
    })
    .unwrap();
    sim.run().unwrap();
    let mut tally = std::mem::take(&mut *tally.lock().unwrap());
    println!("simulated: {}", tally.summary());
    tally
}

#[test]
fn a_ping_is_prompt_beside_100_clients_on_a_lossy_link() {
    BUDGETS
        .into_iter()
        .for_each(|budget| run(LOSSY, Load::Crowd(100), budget).assert_nobody_paid());
}

#[test]
fn none_of_60_clients_on_a_mobile_link_is_reset() {
    BUDGETS
        .into_iter()
        .for_each(|budget| run(MOBILE, Load::Crowd(60), budget).assert_nobody_paid());
}

#[test]
fn a_subscriber_gets_all_of_a_burst_across_a_short_outage() {
    for budget in BUDGETS {
        assert_eq!(run(FLAKY, Load::Burst, budget).transfers.len(), 1);
    }
}
