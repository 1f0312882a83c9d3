//! Hosts, the links between them, and what can happen to both.

mod datagrams;
mod deciding;
mod hosts;
mod incidents;
mod showcase;
mod streams;

use bareloop::task::{AsyncStream, Runtime};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

type Verdict = std::result::Result<(), Box<dyn std::error::Error>>;

/// A host that echoes on port 7, and an empty one, joined by `link`.
fn pair(sim: &mut Simulation, link: Link) -> (Host, Host) {
    let server =
        sim.host("server", |sim| sim.serve_at(":7", ChannelConfig::new(), || Echo)).unwrap();
    let client = sim.host("client", |_| Ok(())).unwrap();
    sim.link(server, client, link);
    (server, client)
}

fn task(
    sim: &mut Simulation,
    host: Host,
    client: impl AsyncFnOnce(Runtime<Simulated>) -> Verdict + 'static,
) {
    sim.on_host(host, |sim| sim.task("client", client)).unwrap();
}

fn script(sim: &mut Simulation, host: Host, script: Script) -> ClientId {
    sim.on_host(host, |sim| sim.client(script))
}

async fn ping(stream: &mut AsyncStream<Simulated>) -> Result<()> {
    let mut reply = [0; 4];
    stream.write_all(b"ping").await?;
    stream.read_exact(&mut reply).await?;
    assert_eq!(&reply, b"ping");
    Ok(())
}

/// What `work` gives, and how long it takes.
async fn timed<T>(runtime: &Runtime<Simulated>, work: impl Future<Output = T>) -> (T, Duration) {
    let began = runtime.handle().now();
    (work.await, runtime.handle().now() - began)
}

fn kind<T>(outcome: Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

#[track_caller]
fn assert_near(time: Duration, expected: Duration) {
    assert!(time.abs_diff(expected) <= expected / 20, "{time:?} is not near {expected:?}");
}
