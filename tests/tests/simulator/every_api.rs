//! Faults that only the simulator can stage, each against channels, a port and futures.

use std::sync::{Arc, OnceLock};

use bareloop::port::{Port, PortConfig};
use bareloop::task::{Runtime, RuntimeConfig};
use bareloop_sweep::serve_echo;
use bareloop_tests::port_echo;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

enum Api {
    Channel(Handle),
    Port(Port<Simulated>),
    Async(Runtime<Simulated>),
}

/// One API, with an echo server at `address`.
struct Stage {
    sim: Simulation,
    api: Api,
    address: Address,
}

/// When something ended.
type Ended = Arc<OnceLock<Instant>>;

impl Stage {
    fn new(config: SimConfig, name: &str) -> Result<Self, Failure> {
        let mut sim = Simulation::new(config);
        let (listener, address) = listen(&sim);
        let api = match name {
            "channel" => {
                let mut event_loop = sim.builder().serve(ChannelConfig::new(), || Echo)?;
                event_loop.listen(listener)?;
                Api::Channel(sim.spawn_loop(name, event_loop))
            }
            "port" => {
                let port = sim.port(PortConfig::new())?;
                port_echo::serve(&port.listen(listener)?);
                Api::Port(port)
            }
            _ => {
                let (event_loop, runtime) =
                    sim.builder().build()?.with_runtime(RuntimeConfig::new())?;
                let listener = runtime.listen(listener)?;
                runtime.spawn(serve_echo(runtime.clone(), listener, Duration::MAX))?;
                sim.spawn_loop(name, event_loop);
                Api::Async(runtime)
            }
        };
        sim.run()?;
        Ok(Self { sim, api, address })
    }

    /// An empty note of an end, and what fills it in.
    fn stopwatch(&self) -> (Ended, impl Fn() + Send + use<>) {
        let (ended, kernel) = (Ended::default(), self.sim.platform());
        (ended.clone(), move || ended.set(kernel.now()).unwrap())
    }

    fn start_timer(&self, delay: Duration) -> Ended {
        let (ended, stop) = self.stopwatch();
        match &self.api {
            Api::Channel(handle) => _ = handle.schedule(delay, move |_| stop()).unwrap(),
            Api::Port(port) => {
                let unused = port.listen(listen(&self.sim).0).unwrap();
                unused.accept().timeout(delay).then(move |_| stop()).unwrap();
            }
            Api::Async(runtime) => {
                let sleep = runtime.sleep(delay);
                runtime.spawn(async move { sleep.await.map(|()| stop()) }).unwrap();
            }
        }
        ended
    }

    /// The note is filled in only if the connect succeeds.
    fn connect(&self, address: Address) -> Ended {
        let (ended, stop) = self.stopwatch();
        match &self.api {
            Api::Channel(handle) => {
                let future = handle.connect(address, SECOND, 0).unwrap();
                future.then(move |_, outcome| outcome.map(|()| stop())).unwrap();
            }
            Api::Port(port) => {
                port.connect(address).unwrap().then(move |made| _ = made.map(|_| stop())).unwrap();
            }
            Api::Async(runtime) => {
                let own = runtime.clone();
                runtime.spawn(async move { own.connect(address).await.map(|_| stop()) }).unwrap();
            }
        }
        ended
    }

    fn greeting(&mut self, delay: Duration) -> ClientId {
        self.sim.client(Script::connect_after(delay, self.address).send("hi").expect("hi").close())
    }

    fn syscalls(&self, prefix: &str) -> usize {
        self.sim.trace().syscalls(prefix)
    }
}

/// Runs `test` on each API and each poller.
fn everywhere(config: SimConfig, test: impl Fn(&mut Stage) -> Result<(), Failure>) {
    for backend in BACKENDS {
        for name in ["channel", "port", "async"] {
            println!("{name} on {backend:?}");
            test(&mut Stage::new(config.clone().backend(backend), name).unwrap()).unwrap();
        }
    }
}

// Rule: when the process is out of descriptors, a listener pauses and later resumes.
// Rule: `accept` is not called without a free descriptor, since macOS would drop the client.
#[test]
fn at_the_descriptor_limit_every_api_rests_serves_and_resumes() {
    everywhere(SimConfig::new(), |stage| {
        let kernel = stage.sim.platform();
        kernel.set_descriptor_limit(3 + kernel.open_descriptors() as u32 + 1);
        let served = Script::connect(stage.address).sleep(5 * SECOND).send("a").expect("a");
        let (served, waiting) = (stage.sim.client(served), stage.greeting(MILLISECOND));
        stage.sim.run_for(10 * SECOND)?;
        assert!(stage.sim[served].is_finished() && !stage.sim[waiting].is_finished());
        assert!(stage.syscalls("accept") < 25, "the retries back off");
        kernel.set_descriptor_limit(100);
        stage.sim.run()
    });
}

// Rule: a client that cannot be taken on does not end its listener.
#[test]
fn a_client_that_cannot_be_registered_is_closed_and_every_listener_lives() {
    everywhere(SimConfig::new(), |stage| {
        let descriptors = stage.sim.platform().open_descriptors();
        stage.sim.platform().inject(FaultKind::RefusedRegistration);
        stage.sim.client(Script::connect(stage.address).expect_end());
        stage.greeting(MILLISECOND);
        stage.sim.run()?;
        // The first client never closes, so its stream may linger.
        stage.sim.run_for(6 * SECOND)?;
        assert_eq!(stage.sim.platform().open_descriptors(), descriptors);
        Ok(())
    });
}

#[test]
fn every_api_waits_out_a_lack_of_kernel_memory_without_spinning() {
    everywhere(SimConfig::new(), |stage| {
        (0..5).for_each(|_| stage.sim.platform().inject(FaultKind::NoBuffers));
        let client = stage.greeting(Duration::ZERO);
        stage.sim.run()?;
        assert!(stage.sim[client].latencies()[0] > 30 * MILLISECOND);
        assert_eq!(stage.syscalls("send"), 6);
        Ok(())
    });
}

// Rule: `EPROTOTYPE` from a send is a reset, and is not retried.
#[test]
fn a_send_that_meets_a_reset_is_not_retried() {
    everywhere(SimConfig::new(), |stage| {
        let (kernel, script) = (stage.sim.platform(), Script::connect(stage.address));
        let descriptors = kernel.open_descriptors();
        // The first send is put off, so that the next call on the socket is a send too.
        kernel.inject(FaultKind::NoBuffers);
        let client = stage.sim.client(script.send("hi").expect("hi"));
        stage.sim.run_for(MILLISECOND)?;
        kernel.inject(FaultKind::Reset);
        stage.sim.run()?;
        stage.sim.run_for(10 * SECOND)?;
        assert!(stage.sim[client].was_cut_off());
        assert_eq!((stage.syscalls("send"), kernel.open_descriptors()), (2, descriptors));
        Ok(())
    });
}

// Rule: a writable event alone is not taken to mean that a connect has succeeded.
#[test]
fn no_api_takes_a_spurious_writable_event_for_a_connection() {
    let faults = Faults::none().one_in(FaultKind::SpuriousReadiness, 2);
    everywhere(SimConfig::new().latency(10 * MILLISECOND).faults(faults), |stage| {
        let ((_listener, address), start) = (listen(&stage.sim), stage.sim.platform().now());
        let connected = stage.connect(address);
        // The fault comes only with a wait.
        (1..15).for_each(|round| _ = stage.start_timer(round * MILLISECOND));
        stage.sim.run_for(15 * MILLISECOND)?;
        assert!(stage.syscalls("getpeername") > 1, "the event was not staged");
        stage.sim.run_for(SECOND)?;
        assert!(*connected.get().unwrap() - start >= 20 * MILLISECOND);
        Ok(())
    });
}

// Rule: a connect that reaches itself has failed.
#[test]
fn no_api_takes_a_connect_that_reaches_itself_for_a_connection() {
    everywhere(SimConfig::new(), |stage| {
        // The kernel gives out its ports in order, so the next socket gets this one.
        let mut own = stage.address.ip().unwrap();
        own.set_port(own.port() + 1);
        let (before, connected) = (stage.syscalls("getsockname"), stage.connect(own.into()));
        stage.sim.run_for(SECOND)?;
        assert!(stage.syscalls("getsockname") > before, "the socket did not reach itself");
        assert_eq!(connected.get(), None);
        Ok(())
    });
}

// Rule: signals do not move a deadline.
#[test]
fn interrupted_waits_move_no_apis_deadline() {
    let config = SimConfig::new().faults(Faults::none().one_in(FaultKind::Interrupt, 2));
    everywhere(config, |stage| {
        let (start, fired) = (stage.sim.platform().now(), stage.start_timer(200 * MILLISECOND));
        (0..20).for_each(|round| _ = stage.greeting(round * 10 * MILLISECOND));
        stage.sim.run_for(SECOND)?;
        assert!(stage.sim.faults().len() > 20);
        assert_eq!((*fired.get().unwrap() - start).as_millis(), 200);
        Ok(())
    });
}

// Rule: a fraction of a millisecond is neither dropped nor spun through.
#[test]
fn no_api_spins_through_the_rest_of_a_timer_of_1_9_ms() {
    everywhere(SimConfig::new(), |stage| {
        let waits = |stage: &Stage| stage.syscalls("epoll_wait") + stage.syscalls("kevent");
        let before = waits(stage);
        for _ in 0..500 {
            let start = stage.sim.platform().now();
            let fired = stage.start_timer(Duration::from_micros(1900));
            stage.sim.run_for(3 * MILLISECOND)?;
            assert!((1900..2000).contains(&(*fired.get().unwrap() - start).as_micros()));
        }
        assert!(waits(stage) - before <= 500 * 8, "{} waits", waits(stage) - before);
        Ok(())
    });
}

// Rule: a wait of years is cut into waits that the kernel accepts.
#[test]
fn a_timer_ten_years_away_fires_on_every_api() {
    everywhere(SimConfig::new(), |stage| {
        let decade = 3650 * 86_400 * SECOND;
        let fired = stage.start_timer(decade);
        stage.sim.run_for(decade - MILLISECOND)?;
        assert!(fired.get().is_none() && stage.syscalls("") < 4 * 3650);
        stage.sim.run_for(2 * MILLISECOND)?;
        assert!(fired.get().is_some());
        Ok(())
    });
}

#[test]
fn the_memory_size_of_channels_is_enough_on_the_simulated_kernel() {
    let config = ChannelConfig::new().max_connections(10_000).chunk_size(16);
    let size = LoopConfig::new().memory_size() + config.memory_size::<Echo>();
    let builder = on(Backend::Epoll).builder().memory(Memory::allocate(size).unwrap());
    assert_eq!(builder.serve(config, || Echo).map(drop), Ok(()));
}

#[test]
fn a_server_that_shuts_down_serves_its_backlog_with_or_without_a_boss() {
    async fn echo(mut stream: bareloop::task::AsyncStream<Simulated>) -> Result<()> {
        while let Some(bytes) = stream.receive().await? {
            stream.write_all(&bytes).await?;
        }
        Ok(())
    }
    for (backend, workers) in BACKENDS.into_iter().flat_map(|it| [(it, 1), (it, 2)]) {
        for is_async in [false, true] {
            let mut sim = on(backend);
            let server =
                bareloop::Server::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new())
                    .unwrap();
            let address = server.local_address().unwrap();
            let request = || Script::connect(address).send("hi").expect("hi").expect_end().close();
            (0..40).for_each(|_| _ = sim.client(request()));
            sim.run_for(10 * MILLISECOND).unwrap();
            let server = server.workers(workers).max_connections(6);
            let server = match is_async {
                true => sim.start_async(server, RuntimeConfig::new(), |_| echo),
                false => sim.start(server, || Echo),
            };
            server.unwrap().shutdown(10 * MILLISECOND, 15 * SECOND);
            sim.run().unwrap();
        }
    }
}
