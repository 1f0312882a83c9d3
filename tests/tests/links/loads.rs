//! The links, and the clients that load a cache over them. They run on any platform.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bareloop::sim::Congestion;
use bareloop::task::{AsyncStream, Runtime};
use bareloop::{Address, Error, ErrorKind, Platform, Result};

const VALUE: usize = 1_000_000;
const MESSAGE: usize = 10_000;
const MESSAGES: usize = 1500;
/// When the far clients begin, by which time the near one has stored the value.
const START: Duration = Duration::from_millis(500);
const CROWD_TIME: Duration = Duration::from_secs(30);
const PING_PERIOD: Duration = Duration::from_millis(50);
/// How long a packet may wait for its turn.
pub const QUEUE: Duration = Duration::from_millis(100);

pub const BUDGETS: [Option<usize>; 2] = [None, Some(8 << 20)];

#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub megabits: u64,
    pub round_trip: Duration,
    /// In each direction.
    pub loss_percent: u32,
    /// When every packet is lost, and for how long.
    pub outage: Option<(Duration, Duration)>,
    pub congestion: Congestion,
}

pub const LOSSY: Path = Path {
    megabits: 40,
    round_trip: Duration::ZERO,
    loss_percent: 3,
    outage: None,
    congestion: Congestion::Bbr,
};
pub const MOBILE: Path = Path { megabits: 8, round_trip: Duration::from_millis(150), ..LOSSY };
pub const FLAKY: Path = Path {
    loss_percent: 0,
    outage: Some((Duration::from_millis(1500), Duration::from_millis(900))),
    ..LOSSY
};

#[derive(Clone, Copy, Debug)]
pub enum Load {
    /// So many far clients fetch 1 MB again and again, while a near one pings.
    Crowd(usize),
    /// A near client publishes 15 MB to a far one.
    Burst,
    /// So many far clients fetch 1 MB once, one after another.
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only real links are compared")
    )]
    Transfers(usize),
}

#[derive(Debug, Default)]
pub struct Tally {
    pub worst_ping: Duration,
    /// How many far clients have lost their connection.
    pub cut: usize,
    /// How long each whole fetch or burst has taken.
    pub transfers: Vec<Duration>,
}

impl Tally {
    pub fn median_transfer(&mut self) -> Duration {
        self.transfers.sort();
        self.transfers.get(self.transfers.len() / 2).copied().unwrap_or_default()
    }

    pub fn assert_nobody_paid(&self) {
        assert_eq!(self.cut, 0);
        assert!(self.worst_ping < Duration::from_millis(100), "a ping took {:?}", self.worst_ping);
    }

    pub fn summary(&mut self) -> String {
        let (median, Self { worst_ping, cut, transfers }) = (self.median_transfer(), &*self);
        format!(
            "worst ping {worst_ping:.2?}, {cut} cut, {} whole transfers, median {median:.2?}",
            transfers.len()
        )
    }
}

pub type Shared = Arc<Mutex<Tally>>;

fn string(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

fn array(words: &[&[u8]]) -> Vec<u8> {
    let strings = words.iter().flat_map(|word| string(word));
    format!("*{}\r\n", words.len()).bytes().chain(strings).collect()
}

fn payload(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

/// Reads as fast as it can. A wrong byte or a clean end is a panic.
async fn expect<P: Platform>(stream: &mut AsyncStream<P>, mut expected: &[u8]) -> Result<()> {
    let mut buffer = vec![0; expected.len().min(64 * 1024)];
    while !expected.is_empty() {
        let most = buffer.len().min(expected.len());
        let len = stream.read(&mut buffer[..most]).await?;
        assert!(
            len > 0 && buffer[..len] == expected[..len],
            "a reply is wrong, or has ended cleanly though cut"
        );
        expected = &expected[len..];
    }
    Ok(())
}

async fn ask<P: Platform>(stream: &mut AsyncStream<P>, request: &[u8], reply: &[u8]) -> Result<()> {
    stream.write_all(request).await?;
    expect(stream, reply).await
}

/// The client on the cache's own host.
pub async fn near<P: Platform>(
    runtime: Runtime<P>,
    cache: Address,
    load: Load,
    tally: Shared,
) -> Result<()> {
    let (mut stream, clock) = (runtime.connect(cache).await?, runtime.handle());
    ask(&mut stream, &array(&[b"SET", b"large", &payload(VALUE)]), b"+OK\r\n").await?;
    let end = clock.now() + START + CROWD_TIME;
    match load {
        Load::Crowd(_) => {
            while clock.now() < end {
                let asked = clock.now();
                ask(&mut stream, b"PING\r\n", b"+PONG\r\n").await?;
                let worst = tally.lock().unwrap().worst_ping.max(clock.now() - asked);
                tally.lock().unwrap().worst_ping = worst;
                runtime.sleep(PING_PERIOD).await?;
            }
        }
        Load::Burst => {
            runtime.sleep(2 * START).await?;
            let request = array(&[b"PUBLISH", b"news", &payload(MESSAGE)]);
            for _ in 0..MESSAGES {
                stream.write_all(&request).await?;
                stream.read_exact(&mut [0; 4]).await?;
            }
        }
        Load::Transfers(_) => {}
    }
    Ok(())
}

/// The clients at the other end of the link.
pub async fn far<P: Platform>(
    runtime: Runtime<P>,
    cache: Address,
    load: Load,
    tally: Shared,
) -> Result<()> {
    runtime.sleep(START).await?;
    let reply: Arc<[u8]> = string(&payload(VALUE)).into();
    let fetch = |times| {
        let (runtime, tally, reply) = (runtime.clone(), tally.clone(), reply.clone());
        async move {
            let (mut stream, clock) = (runtime.connect(cache).await?, runtime.handle());
            for _ in 0..times {
                let asked = clock.now();
                ask(&mut stream, b"GET large\r\n", &reply).await?;
                tally.lock().unwrap().transfers.push(clock.now() - asked);
            }
            Ok::<_, Error>(())
        }
    };
    let note = |outcome: Result<()>| match outcome {
        Err(error) if error.kind() == ErrorKind::ConnectionReset => {
            tally.lock().unwrap().cut += 1;
            Ok(())
        }
        other => other,
    };
    match load {
        Load::Crowd(clients) => {
            let client = |_| Ok(runtime.spawn(runtime.timeout(CROWD_TIME, fetch(usize::MAX)))?);
            for client in (0..clients).map(client).collect::<Result<Vec<_>>>()? {
                note(client.await?.unwrap_or(Ok(())))?;
            }
        }
        Load::Transfers(count) => {
            for _ in 0..count {
                note(fetch(1).await)?;
            }
        }
        Load::Burst => note(subscribe(&runtime, cache, &tally).await)?,
    }
    Ok(())
}

async fn subscribe<P: Platform>(
    runtime: &Runtime<P>,
    cache: Address,
    tally: &Shared,
) -> Result<()> {
    let (mut stream, clock) = (runtime.connect(cache).await?, runtime.handle());
    ask(&mut stream, b"SUBSCRIBE news\r\n", b"*3\r\n$9\r\nsubscribe\r\n$4\r\nnews\r\n:1\r\n")
        .await?;
    let (message, began) = (array(&[b"message", b"news", &payload(MESSAGE)]), clock.now());
    for _ in 0..MESSAGES {
        runtime.timeout(CROWD_TIME, expect(&mut stream, &message)).await??;
    }
    tally.lock().unwrap().transfers.push(clock.now() - began);
    Ok(())
}
