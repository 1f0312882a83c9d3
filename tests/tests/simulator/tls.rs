//! TLS between two simulated loops, under every fault, with its records split at every byte.

use std::sync::Arc;

use bareloop::task::{AsyncStream, Runtime, RuntimeConfig};
use bareloop_interop::tls::{self, Tls};
use bareloop_tests::certificates::{client_config, server_config};
use bareloop_tests::client::pattern;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ServerConfig};

use super::*;

/// What a client has received, and how its connection has ended.
type Outcome = Rc<RefCell<(Vec<u8>, Option<Result<()>>)>>;

/// Long enough for a handshake whose every byte can be 20 ms late.
const LIMIT: Duration = Duration::from_secs(600);

struct Collect(Outcome);

impl Handler for Collect {
    fn read(&mut self, _: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        self.0.borrow_mut().0.extend(bytes);
        Ok(())
    }

    fn end_of_input(&mut self, _: &mut Channel<'_>) -> Result<()> {
        self.0.borrow_mut().1 = Some(Ok(()));
        Ok(())
    }

    fn error(&mut self, _: &mut Channel<'_>, error: Error) -> Result<()> {
        self.0.borrow_mut().1.get_or_insert(Err(error));
        Ok(())
    }
}

fn server_end(config: &Arc<ServerConfig>) -> Result<Tls> {
    Ok(Tls::server(config.clone())?.with_handshake_timeout(LIMIT))
}

fn client_end(config: &Arc<ClientConfig>) -> Result<Tls> {
    Ok(Tls::client(config.clone(), "localhost".try_into().unwrap())?.with_handshake_timeout(LIMIT))
}

async fn echo(runtime: Runtime<Simulated>, stream: AsyncStream<Simulated>, tls: Tls) -> Result<()> {
    let (stream, mut buffer) = (runtime.handshake(stream, tls).await?, [0; 700]);
    loop {
        match stream.read(&mut buffer).await? {
            0 => return stream.shutdown_output().await,
            len => stream.write_all(&buffer[..len]).await?,
        }
    }
}

fn start_server(
    sim: &mut Simulation,
    config: Arc<ServerConfig>,
    is_async: bool,
) -> Result<Address> {
    if !is_async {
        return sim.serve(ChannelConfig::new(), move || {
            let config = config.clone();
            transport::Over::new(move |_: &mut Channel<'_>| server_end(&config).map(Some), Echo)
        });
    }
    let (event_loop, runtime) =
        sim.builder().build()?.with_runtime(RuntimeConfig::new().max_spawned(2))?;
    let ((listener, address), own) = (listen(sim), runtime.clone());
    let mut listener = runtime.listen(listener)?;
    runtime
        .spawn(async move { echo(own, listener.accept().await?, server_end(&config)?).await })?;
    sim.spawn_loop("server", event_loop);
    Ok(address)
}

/// Starts a client that sends `request`, ends its output, and collects the reply.
fn start_client(
    sim: &mut Simulation,
    (config, address): (Arc<ClientConfig>, Address),
    request: Vec<u8>,
    is_async: bool,
) -> Result<Outcome> {
    let outcome = Outcome::default();
    let own = outcome.clone();
    if !is_async {
        let mut event_loop = sim.builder().serve(ChannelConfig::new(), move || {
            let config = config.clone();
            let choose = move |_: &mut Channel<'_>| client_end(&config).map(Some);
            transport::Over::new(choose, Collect(own.clone()))
        })?;
        let mut context = event_loop.context();
        let mut channel = context.connect(address, LIMIT)?;
        channel.write(&request).map(|()| channel.shutdown_output())?;
        sim.spawn_loop("client", event_loop);
        return Ok(outcome);
    }
    let (event_loop, runtime) =
        sim.builder().build()?.with_runtime(RuntimeConfig::new().max_spawned(2))?;
    let converse = async move |runtime: Runtime<Simulated>, outcome: &Outcome| {
        let stream =
            runtime.handshake(runtime.connect(address).await?, client_end(&config)?).await?;
        let send = async { stream.write_all(&request).await.and(stream.shutdown_output().await) };
        let collect = async {
            let mut buffer = [0; 500];
            while let len @ 1.. = stream.read(&mut buffer).await? {
                outcome.borrow_mut().0.extend(&buffer[..len]);
            }
            Ok(())
        };
        futures_lite::future::try_zip(send, collect).await.map(drop)
    };
    let task = runtime.clone();
    runtime.spawn(async move {
        let ended = converse(task, &own).await;
        own.borrow_mut().1 = Some(ended);
    })?;
    sim.spawn_loop("client", event_loop);
    Ok(outcome)
}

/// Runs every pairing of API, version and poller, and returns how many replies were whole.
fn sweep_echoes(faults: Faults, buffers: usize, len: usize, seeds: u64) -> u64 {
    let (server, mut whole) = (Arc::new(server_config()), 0);
    for seed in 0..seeds {
        let [is_server_async, is_client_async, is_old, is_kqueue] =
            [0, 1, 2, 3].map(|bit| seed >> bit & 1 == 1);
        let config = SimConfig::new().seed(seed).backend(BACKENDS[usize::from(is_kqueue)]);
        let mut sim = Simulation::new(config.faults(faults).socket_buffers(buffers, buffers));
        let client = Arc::new(client_config(if is_old { &TLS12 } else { &TLS13 }));
        let address = start_server(&mut sim, server.clone(), is_server_async).unwrap();
        let request = pattern(seed as usize, len);
        let outcome =
            start_client(&mut sim, (client, address), request.clone(), is_client_async).unwrap();
        while outcome.borrow().1.is_none() && sim.elapsed() < LIMIT {
            sim.run_for(Duration::from_secs(1)).unwrap();
        }
        let is_cut =
            |fault: &Fault| matches!(fault.kind, FaultKind::Reset | FaultKind::RefusedRegistration);
        let (received, ended) = &*outcome.borrow();
        assert!(request.starts_with(received), "seed {seed}: the reply has wrong bytes");
        match ended {
            Some(Ok(())) => assert_eq!(received.len(), len, "seed {seed}: a cut has looked whole"),
            _ => assert!(sim.faults().iter().any(is_cut), "seed {seed}: {ended:?} with no cause"),
        }
        whole += u64::from(*ended == Some(Ok(())));
    }
    whole
}

// Rule: records may be split anywhere.
#[test]
fn tls_records_that_are_split_at_every_byte_arrive_whole_under_faults() {
    let faults =
        Faults::all().one_in(FaultKind::Reset, 0).one_in(FaultKind::RefusedRegistration, 0);
    assert_eq!(sweep_echoes(faults, 1, 300, 16), 16);
}

#[test]
fn under_every_fault_a_tls_reply_is_whole_or_ends_with_an_error() {
    let seeds = std::env::var("TLS_SEEDS").map_or(96, |count| count.parse().unwrap());
    let whole = sweep_echoes(Faults::all(), 3000, 40_000, seeds);
    assert!(0 < whole && whole < seeds, "{whole} of {seeds} replies were whole");
}

#[test]
fn the_helpers_for_one_role_serve_and_connect() {
    let (mut sim, outcome) = (on(Backend::Epoll), Outcome::default());
    let (server, client, own) =
        (Arc::new(server_config()), Arc::new(client_config(&TLS13)), outcome.clone());
    let address =
        sim.serve(ChannelConfig::new(), move || tls::server(server.clone(), Echo)).unwrap();
    let factory =
        move || tls::client(client.clone(), "localhost".try_into().unwrap(), Collect(own.clone()));
    let mut event_loop = sim.builder().serve(ChannelConfig::new(), factory).unwrap();
    let mut context = event_loop.context();
    let mut channel = context.connect(address, LIMIT).unwrap();
    channel.write(b"hello").map(|()| channel.shutdown_output()).unwrap();
    sim.spawn_loop("client", event_loop);
    sim.run_for(Duration::from_secs(1)).unwrap();
    assert_eq!(*outcome.borrow(), (b"hello".to_vec(), Some(Ok(()))));
}
