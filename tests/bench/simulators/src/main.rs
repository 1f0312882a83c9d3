//! `seeds SIMULATOR LINK CLIENTS REQUESTS SEEDS` runs an echo test, and prints the nanoseconds of a seed.
//!
//! Each client sends 64 bytes and checks the echo, so many times over. On a `lossy` link the clients
//! are on a second host. turmoil's TCP does not send a lost segment again, so it gets the link's delays
//! and no loss.

use std::error::Error;
use std::time::{Duration, Instant};

use bareloop::sim::{Host, Link, Script, SimConfig, Simulation, sweep};
use bareloop::{Channel, ChannelConfig, Handler};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const REQUEST: [u8; 64] = [7; 64];
const DELAY: Duration = Duration::from_millis(2);
const JITTER: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
struct Test {
    is_lossy: bool,
    clients: usize,
    requests: usize,
    seeds: u64,
}

struct Echo;

impl Handler for Echo {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> bareloop::Result<()> {
        channel.write(bytes)
    }
}

fn in_bareloop(test: Test) -> Result<(), Box<dyn Error>> {
    Ok(sweep(SimConfig::new().step_limit(u64::MAX), 0..test.seeds, |sim| {
        let serve = |sim: &mut Simulation| sim.serve_at(":7", ChannelConfig::new(), || Echo);
        let server = if test.is_lossy {
            sim.host("server", serve)?
        } else {
            serve(sim).map(|_| Host::MAIN)?
        };
        if test.is_lossy {
            sim.link(Host::MAIN, server, Link::LAN.delay(DELAY).jitter(JITTER).loss(0.03));
        }
        for _ in 0..test.clients {
            let ask = |script: Script, _| script.send(REQUEST).expect(REQUEST);
            sim.client((0..test.requests).fold(Script::connect(server.address(7)), ask).close());
        }
        sim.run()
    })?)
}

async fn serve() -> turmoil::Result {
    let listener = turmoil::net::TcpListener::bind("0.0.0.0:7").await?;
    loop {
        let (mut stream, _) = listener.accept().await?;
        tokio::spawn(async move {
            let mut buffer = [0; 1024];
            while let Ok(len @ 1..) = stream.read(&mut buffer).await {
                stream.write_all(&buffer[..len]).await.unwrap();
            }
        });
    }
}

async fn ask(requests: usize) -> std::io::Result<()> {
    let (mut stream, mut reply) = (turmoil::net::TcpStream::connect("server:7").await?, [0; 64]);
    for _ in 0..requests {
        stream.write_all(&REQUEST).await?;
        stream.read_exact(&mut reply).await?;
        assert_eq!(reply, REQUEST);
    }
    Ok(())
}

/// It is fastest with all clients on one host, and with the least delay.
fn in_turmoil(test: Test) -> Result<(), Box<dyn Error>> {
    let (least, most) = if test.is_lossy { (DELAY, DELAY + JITTER) } else { Default::default() };
    for seed in 0..test.seeds {
        let mut builder = turmoil::Builder::new();
        builder
            .rng_seed(seed)
            .tcp_capacity(test.clients.max(64))
            .simulation_duration(Duration::from_secs(1000));
        let mut sim = builder.min_message_latency(least).max_message_latency(most).build();
        sim.host("server", serve);
        sim.client("clients", async move {
            for client in
                (0..test.clients).map(|_| tokio::spawn(ask(test.requests))).collect::<Vec<_>>()
            {
                client.await??;
            }
            Ok(())
        });
        sim.run()?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<_> = std::env::args().collect();
    let [_, simulator, link, clients, requests, seeds] = &words[..] else {
        return Err("usage: seeds bareloop|turmoil plain|lossy CLIENTS REQUESTS SEEDS".into());
    };
    let test = Test {
        is_lossy: link == "lossy",
        clients: clients.parse()?,
        requests: requests.parse()?,
        seeds: seeds.parse()?,
    };
    let began = Instant::now();
    if simulator == "turmoil" { in_turmoil(test) } else { in_bareloop(test) }?;
    println!("{}", began.elapsed().as_nanos() / u128::from(test.seeds));
    Ok(())
}
