//! A test to copy: a client, a proxy and two caches, with a partition and a crash.

use std::sync::Arc;
use std::time::Duration;

use bareloop::sim::{Faults, Incident, Link, SimConfig, Simulated, Simulation, sweep};
use bareloop::task::Runtime;
use bareloop::{ChannelConfig, Result};
use bareloop_examples::cache::{Cache, handler};
use bareloop_examples::proxy::Relay;

const SECOND: Duration = Duration::from_secs(1);
/// Every incident is over by then.
const HEALED: Duration = Duration::from_secs(3);

fn cache(sim: &mut Simulation) -> Result<()> {
    let cache = Arc::new(Cache::new(1 << 20, 2));
    sim.serve_at(":6379", ChannelConfig::new(), move || handler(cache.clone())).map(drop)
}

/// Stores a value and fetches it. The reply is read to the end of the stream, so a cut one must
/// end in an error.
async fn store_and_fetch(runtime: &Runtime<Simulated>, value: &str) -> Result<()> {
    let (mut stream, mut reply) = (runtime.connect("proxy:6379").await?, Vec::new());
    stream.write_all(format!("SET key {value}\r\nGET key\r\n").as_bytes()).await?;
    stream.shutdown_output()?;
    while let Some(bytes) = stream.receive().await? {
        reply.extend_from_slice(&bytes);
    }
    assert!(
        reply == format!("+OK\r\n${}\r\n{value}\r\n", value.len()).as_bytes(),
        "{} bytes",
        reply.len()
    );
    Ok(())
}

#[test]
fn every_reply_is_whole_or_an_error_and_service_resumes_after_a_partition_and_a_crash() {
    sweep(SimConfig::new().faults(Faults::all()), 0..1000, |sim| {
        let caches = [sim.host("cache-a", cache)?, sim.host("cache-b", cache)?];
        // The proxy tries the second address if the first does not answer.
        sim.platform().set_host("cache", &caches.map(|host| host.ipv4().into()));
        let proxy = sim.host("proxy", |sim| {
            sim.serve_at(":6379", ChannelConfig::new(), || Relay { to: "cache:6379" })
        })?;
        let client = sim.host("client", |sim| {
            sim.task("client", async |runtime| {
                let (clock, value) = (runtime.handle(), "x".repeat(8000));
                let healed = clock.now() + HEALED;
                while clock.now() < healed {
                    _ = runtime.timeout(SECOND, store_and_fetch(&runtime, &value)).await;
                    runtime.sleep(SECOND / 10).await?;
                }
                // The kernel's own faults go on, and can still reset a connection.
                for _ in 0..10 {
                    if store_and_fetch(&runtime, &value).await.is_ok() {
                        return Ok(());
                    }
                }
                Err("service has not resumed".into())
            })
        })?;
        sim.link(client, proxy, Link::WIFI);
        caches.into_iter().for_each(|cache| sim.link(proxy, cache, Link::WIFI));
        let early = Duration::ZERO..HEALED - SECOND;
        sim.plan(Incident::partition(caches[0], proxy).within(early.clone()).lasting(SECOND));
        let victim = caches[sim.random().range(0..2)];
        sim.plan(Incident::kill(victim).within(early).lasting(SECOND));
        sim.run()
    })
    .unwrap();
}
