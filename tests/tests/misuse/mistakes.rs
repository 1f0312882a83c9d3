//! Calls that are easy to get wrong. Each does what was meant, or gives a clear error.

use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use bareloop::file::{Pool, PoolConfig};
use bareloop::pipeline::{IdleTimeout, Inbound, LineEncoder, Next, Notice, Pipeline};
use bareloop::record::{Recording, RecordingConfig};
use bareloop::sim::{Script, SimConfig, Simulation};
use bareloop::task::{AsyncStream, RuntimeConfig};
use bareloop::*;
use bareloop_examples::Echo;
use bareloop_tests::client::{PATIENCE, dial, echo_rounds, expect, pair};

const SECOND: Duration = Duration::from_secs(1);

fn local() -> Server {
    Server::bind("127.0.0.1:0").unwrap()
}

#[test]
fn no_setting_depends_on_the_order_of_the_calls() {
    let config = ChannelConfig::new().shared_chunks(300);
    let [first, last] = [
        local().max_connections(7).channel_config(config),
        local().channel_config(config).max_connections(7),
    ];
    assert_eq!(first.memory_size::<Echo>(), last.memory_size::<Echo>());
    assert_eq!(
        config.max_output(1 << 18).max_backlog(9),
        config.max_backlog(9).max_output(1 << 18)
    );
    let loops = [
        LoopConfig::new().io_ratio(20).task_quantum(SECOND),
        LoopConfig::new().task_quantum(SECOND).io_ratio(20),
    ];
    assert_eq!(format!("{:?}", loops[0]), format!("{:?}", loops[1]));
}

#[test]
fn a_recorded_server_keeps_its_type_its_observer_and_a_later_name() {
    let (folder, turns) = (tempfile::tempdir().unwrap(), Arc::new(AtomicU32::new(0)));
    let (path, counted) = (folder.path().join("rec"), turns.clone());
    let recording = Recording::create(&path, RecordingConfig::new()).unwrap();
    let recorded: Server = local().record(&recording);
    let observed = recorded.observer(move |_| {
        let turns = counted.clone();
        move |_: Observation| _ = turns.fetch_add(1, Relaxed)
    });
    let server = observed.name("later").serve(|| Echo).unwrap();
    echo_rounds(&[dial(&server)], 3, 10);
    drop((server, recording));
    assert!(turns.load(Relaxed) > 0);
    assert!(std::fs::read(path).unwrap().windows(7).any(|bytes| bytes == b"later-0"));
}

#[test]
fn every_start_hook_and_every_error_hook_is_called_in_turn() {
    let (sender, heard) = mpsc::channel();
    let server = [1, 2].into_iter().fold(local(), |server, number| {
        let [started, failed] = [sender.clone(), sender.clone()];
        server.on_error(move |_, _| failed.send(-number).unwrap()).on_start(move |_, _| {
            started.send(number).unwrap();
            Ok(())
        })
    });
    let server = server.serve(|| Echo).unwrap();
    server.handle().workers()[0].post(|_| Err(Error::other("on purpose"))).unwrap();
    assert_eq!([(); 4].map(|()| heard.recv_timeout(PATIENCE).unwrap()), [1, 2, -1, -2]);
}

#[test]
fn an_async_server_refuses_settings_that_only_channels_have() {
    let serve = |config| {
        local()
            .channel_config(config)
            .serve_async(RuntimeConfig::new(), |_| async |_: AsyncStream| ())
    };
    let error = serve(ChannelConfig::new().linger(SECOND)).unwrap_err();
    assert!(error.to_string().contains("an async server has no channels"), "{error}");
    assert!(serve(ChannelConfig::new().max_connections(5)).is_ok());
}

#[test]
fn a_loop_in_given_memory_connects_by_name_and_its_runtime_lends_buffers() {
    let (channels, runtime) =
        (ChannelConfig::new().max_connections(2), RuntimeConfig::new().max_sockets(2));
    let memory = Memory::allocate(LoopConfig::new().memory_size() + channels.memory_size::<Echo>());
    let mut event_loop =
        EventLoop::builder().memory(memory.unwrap()).serve(channels, || Echo).unwrap();
    let own = Listener::bind("127.0.0.1:0").unwrap();
    let name = format!("localhost:{}", own.local_address().unwrap().ip().unwrap().port());
    event_loop.context().connect(&name, PATIENCE).unwrap();

    let memory = Memory::allocate(runtime.memory_size::<Native>()).unwrap();
    let ((mut event_loop, runtime), (near, mut far)) =
        (event_loop.with_runtime_in(runtime, memory).unwrap(), pair());
    let mut stream = runtime.adopt(near).unwrap();
    far.write_all(b"hi").unwrap();
    assert_eq!(&*event_loop.block_on(stream.receive()).unwrap().unwrap().unwrap(), b"hi");
}

/// `on_stack` aborts if anything still holds the memory at its end.
#[test]
fn a_lent_buffer_may_outlive_its_loop_and_then_frees_the_runtimes_memory() {
    const CONFIG: RuntimeConfig<64> = RuntimeConfig::new()
        .max_spawned(1)
        .max_sockets(3)
        .max_sleeps(1)
        .buffer_size(1)
        .future_size();
    Memory::on_stack::<{ CONFIG.memory_size::<Native>() }, _>(|memory| {
        let (mut event_loop, runtime) =
            EventLoop::new().unwrap().with_runtime_in(CONFIG, memory).unwrap();
        let (near, mut far) = pair();
        let mut stream = runtime.adopt(near).unwrap();
        far.write_all(b"abc").unwrap();
        let [first, second, third] =
            [(); 3].map(|()| event_loop.block_on(stream.receive()).unwrap().unwrap().unwrap());
        drop((second, stream, runtime, event_loop));
        assert_eq!((&*first, &*third), (&b"a"[..], &b"c"[..]));
    });
}

#[test]
fn a_wrapper_that_does_not_forward_messages_cannot_skip_the_encoders() {
    struct Wrapper<H>(H);
    impl<H: Handler> Handler for Wrapper<H> {
        fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
            self.0.open(channel)?;
            Ok(channel.handle().write_message("plain")?)
        }

        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            self.0.read(channel, bytes)
        }
    }
    let (sender, errors) = mpsc::channel();
    let server = local().on_error(move |_, error| sender.send(error).unwrap());
    let server = server.serve(|| Wrapper(Pipeline::new().outbound(LineEncoder::LF))).unwrap();
    let _client = std::net::TcpStream::connect(server.handle().local_address().to_string());
    assert!(
        errors.recv_timeout(PATIENCE).unwrap().to_string().contains("must forward write_message")
    );
}

#[test]
fn a_wrapper_that_does_not_forward_the_timer_cannot_turn_the_timeouts_off() {
    /// With a period, it has a heartbeat of its own.
    struct Wrapper<H>(H, Option<Duration>);
    impl<H: Handler> Handler for Wrapper<H> {
        fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
            self.timer(channel).and_then(|()| self.0.open(channel))
        }

        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            self.0.read(channel, bytes)
        }

        fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
            self.1.inspect(|period| channel.set_timer(*period));
            Ok(())
        }
    }
    for period in [None, Some(SECOND), Some(2 * SECOND)] {
        let (mut sim, (sender, errors)) = (Simulation::new(SimConfig::new()), mpsc::channel());
        let server = Server::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new());
        let server = server.unwrap().on_error(move |_, error| sender.send(error).unwrap());
        let timed = || Pipeline::new().inbound(IdleTimeout::new(5 * SECOND));
        let server = sim.start(server, move || Wrapper(timed(), period)).unwrap();
        sim.client(Script::connect(server.local_address()));
        sim.run_for(8 * SECOND).unwrap();
        assert!(errors.try_recv().unwrap().to_string().contains("must forward timer"));
    }
}

#[test]
fn a_stages_own_timer_and_the_pipelines_timeout_both_come_in_their_time() {
    struct Alarm(Duration, Arc<Mutex<Vec<Notice>>>);
    impl Inbound<[u8], [u8]> for Alarm {
        type Out = ();

        fn read<'c>(&mut self, _: &[u8], _: &mut impl Next<'c, (), [u8]>) -> Result<()> {
            Ok(())
        }

        fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
            match notice {
                Notice::Open => next.channel().set_timer(self.0),
                _ => self.1.lock().unwrap().push(notice),
            }
            Ok(())
        }
    }
    for (seconds, expected) in
        [(3, [Notice::Timer, Notice::Idle]), (7, [Notice::Idle, Notice::Timer])]
    {
        let (mut sim, notices) =
            (Simulation::new(SimConfig::new()), Arc::new(Mutex::new(Vec::new())));
        let log = notices.clone();
        let factory = move || {
            Pipeline::new()
                .inbound(IdleTimeout::new(5 * SECOND))
                .inbound(Alarm(seconds * SECOND, log.clone()))
        };
        let address = sim.serve(ChannelConfig::new(), factory).unwrap();
        sim.client(Script::connect(address));
        sim.run_for(8 * SECOND).unwrap();
        assert_eq!(*notices.lock().unwrap(), expected);
    }
}

#[test]
fn a_switch_of_protocol_outside_a_switch_is_reported() {
    struct Lone;
    impl Handler for Lone {
        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            if bytes == b"switch" {
                channel.switch_protocol();
            }
            channel.write(bytes)
        }
    }
    let (sender, errors) = mpsc::channel();
    let server =
        local().on_error(move |_, error| sender.send(error).unwrap()).serve(|| Lone).unwrap();
    let mut client = dial(&server);
    client.write_all(b"hi").unwrap();
    expect(&client, b"hi");
    client.write_all(b"switch").unwrap();
    assert_eq!(errors.recv_timeout(PATIENCE).unwrap().kind(), ErrorKind::Panicked);
}

#[test]
fn a_pools_call_starts_only_when_it_is_awaited() {
    let (pool, runs) =
        (Pool::new(PoolConfig::new().threads(1)).unwrap(), Arc::new(AtomicU32::new(0)));
    let counted = runs.clone();
    let call = pool.call(move || Ok::<_, Error>(counted.fetch_add(1, Relaxed)));
    pool.run(|| ()).future().unwrap().wait(Some(PATIENCE)).unwrap().unwrap();
    assert_eq!(runs.load(Relaxed), 0);
    assert_eq!((task::block_on(async |_| call.await), runs.load(Relaxed)), (Ok(0), 1));
}

#[test]
fn another_loops_timer_cannot_be_cancelled() {
    let [one, other] = [(); 2].map(|()| EventLoop::new().unwrap());
    let timer = one.handle().schedule(SECOND, |_| ()).unwrap();
    assert_eq!(other.handle().cancel(timer).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(one.handle().cancel(timer), Ok(()));
}

#[test]
fn a_loops_error_hook_is_told_when_a_second_replaces_it() {
    let (mut event_loop, (sender, errors)) = (EventLoop::new().unwrap(), mpsc::channel());
    event_loop.on_error(move |_, error| sender.send(error).unwrap());
    event_loop.on_error(|_, error| panic!("{error}"));
    assert!(errors.recv().unwrap().to_string().contains("on_error has replaced"));
}

#[test]
fn a_wrapper_that_forwards_only_read_is_told_that_a_message_would_skip_the_encoders() {
    struct Wrapper<H>(H);
    impl<H: Handler> Handler for Wrapper<H> {
        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            self.0.read(channel, bytes)?;
            Ok(channel.handle().write_message("plain")?)
        }
    }
    let (sender, errors) = mpsc::channel();
    let server = local().on_error(move |_, error| sender.send(error).unwrap());
    let server = server.serve(|| Wrapper(Pipeline::new().outbound(LineEncoder::LF))).unwrap();
    let mut client = dial(&server);
    client.write_all(b"?").unwrap();
    assert!(errors.recv_timeout(PATIENCE).unwrap().to_string().contains("must forward"));
}
