//! A broker whose far clients are on a lossy link, lose it for a while, and pause.
//!
//! There is an invariant for each rule of flow control:
//! 1. A device's alarm is read, however much others have written to it.
//! 2. A publisher, and a subscriber that keeps up, finish while other subscribers are still paused.
//! 3. Nobody is cut, since every pause is shorter than the stall timeout. Pings do not wait for the pauses.
//! 4. Every client gets each byte that it is owed, in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bareloop::pipeline::{Inbound, Lines, Next, Pipeline};
use bareloop::sim::{ClientId, Failure, Incident, Link, Random, Script, Simulation};
use bareloop::{Address, ChannelConfig, ChannelGroup, Result, Server, SocketOptions};

use crate::micros;

const SECOND: Duration = Duration::from_secs(1);
const REPLY: usize = 12_000;
const MESSAGE: usize = 1000;
const MESSAGES: usize = 30;
/// By the first, each near client has been served. The far ones then begin, and pause until the third or later.
const SETTLED: Duration = Duration::from_secs(4);
const DEADLINE: Duration = Duration::from_secs(12);
const PAUSE: Duration = Duration::from_secs(13);

struct World {
    body: Arc<[u8]>,
    group: ChannelGroup,
    has_alarm: AtomicBool,
}

struct Session(Arc<World>);

impl Inbound<[u8], [u8]> for Session {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        let (World { body, group, has_alarm }, channel) = (&*self.0, next.channel());
        match line {
            b"get" => return channel.write(&body[..REPLY]),
            b"join" => _ = channel.join(group)?,
            b"news" => _ = channel.write_to_all(group, Arc::<[u8]>::from(&body[..MESSAGE]))?,
            b"alarm" => {
                has_alarm.store(true, Relaxed);
                return Ok(());
            }
            _ => {}
        }
        channel.write(b"+")
    }
}

fn ask(script: Script, line: &str) -> Script {
    script.send(line).send("\n").expect("+")
}

fn far_client(random: &mut Random, address: Address, body: &[u8]) -> Script {
    let script = Script::connect_after(SETTLED + micros(random, 500_000), address);
    let (count, pause) = (random.range(1..4), [PAUSE, micros(random, 500_000)][random.range(0..2)]);
    let script = script.pause_reading().send("get\n".repeat(count)).sleep(pause).resume_reading();
    script.expect(body[..REPLY].repeat(count)).close()
}

/// Runs the broker, and checks the invariants.
pub fn links_workload(sim: &mut Simulation) -> Result<(), Failure> {
    let (body, workers): (Arc<[u8]>, _) =
        (sim.random().bytes(REPLY).into(), sim.random().range(1..3) as u32);
    let world = Arc::new(World {
        body: body.clone(),
        group: ChannelGroup::new(workers)?,
        has_alarm: false.into(),
    });
    let config = ChannelConfig::new().max_connections(32).chunk_size(500).watermarks(500, 1000);
    let config = config.max_output(REPLY as u32).max_backlog(100_000);
    // Either there is room for all, or for four replies.
    let config = if sim.random().one_in(2) { config } else { config.shared_chunks(100) };
    let shared = world.clone();
    let broker = sim.host("broker", move |sim| {
        let (server, world) =
            (Server::bind_with(&sim.platform(), ":7", SocketOptions::new())?, shared.clone());
        let factory =
            move || Pipeline::new().decode(Lines::<8>::new()).inbound(Session(world.clone()));
        sim.start(server.workers(workers).channel_config(config), factory)
    })?;
    let (far, address) = (sim.host("far", |_| Ok(()))?, broker.address(7));
    let link = [Link::WIFI, Link::MOBILE][sim.random().range(0..2)];
    sim.link(broker, far, link.loss(0.03));
    let outage = micros(sim.random(), 2_000_000);
    sim.plan(Incident::outage(broker, far).within(SETTLED..2 * SETTLED).lasting(outage));

    let news = body[..MESSAGE].repeat(MESSAGES);
    let member = || ask(Script::connect(address), "join");
    let paused = |before: Script| before.sleep(PAUSE).resume_reading().expect(&news).close();
    sim.on_host(far, |sim| {
        for _ in 0..sim.random().range(1..10) {
            let script = far_client(sim.random(), address, &body);
            sim.client(script);
        }
    });
    let start = SETTLED + SECOND;
    let regular = || ask(Script::connect(address), "ping").sleep(start);
    let pinger = (0..20).fold(regular(), |script, _| ask(script, "ping").sleep(SECOND / 20));
    let publisher = regular().send("news\n".repeat(MESSAGES)).expect("+".repeat(MESSAGES));
    let device = paused(member().pause_reading().sleep(start + SECOND).send("alarm\n"));
    let scripts = [pinger, publisher, member().expect(&news), device];
    let near: [ClientId; 4] = sim.on_host(broker, |sim| scripts.map(|script| sim.client(script)));

    sim.run_for(DEADLINE)?;
    // A client that an injected fault has reset counts as finished, and may leave others without news.
    if near.iter().any(|id| sim[*id].was_cut_off()) {
        return Ok(());
    }
    let names = ["the pings", "the publisher", "the fast subscriber", "the alarm"];
    let mut verdicts = near.map(|id| sim[id].is_finished());
    verdicts[3] = world.has_alarm.load(Relaxed);
    match names.iter().zip(verdicts).find(|(_, is_done)| !is_done) {
        Some((name, _)) => Err(Failure::new(format!("{name} had to wait for other peers"))),
        None => sim.run(),
    }
}
