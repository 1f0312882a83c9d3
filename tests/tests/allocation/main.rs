//! Nothing allocates after start-up.
#![expect(unsafe_code, reason = "a counting allocator")]

mod daemons;
mod recorders;
mod servers;
mod transports;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use bareloop::pipeline::*;
use bareloop::*;
use bareloop_examples::Echo;
use bareloop_tests::client::{PATIENCE, connect, echo_rounds, expect, pattern};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    /// The bytes that this thread has allocated, less those that it has freed.
    static HELD: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        HELD.set(HELD.get() + layout.size().cast_signed());
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size().cast_signed());
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// How many allocations this thread makes in `body`.
fn allocations(body: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    body();
    ALLOCATIONS.get() - before
}

#[test]
fn a_loop_is_one_allocation_or_none() {
    const SIZE: usize =
        LoopConfig::new().memory_size() + ChannelConfig::new().memory_size::<Echo>();
    static MEMORY: StaticMemory<SIZE> = StaticMemory::new();
    static TOO_SMALL: StaticMemory<{ SIZE - 1 }> = StaticMemory::new();
    let build = |builder: Builder| builder.serve(ChannelConfig::new(), || Echo).map(drop);
    assert_eq!(allocations(|| drop(EventLoop::new().unwrap())), 1);
    assert_eq!(
        allocations(|| build(EventLoop::builder().memory(MEMORY.take().unwrap())).unwrap()),
        0
    );
    assert_eq!(
        build(EventLoop::builder().memory(TOO_SMALL.take().unwrap())).unwrap_err().kind(),
        ErrorKind::OutOfMemory
    );
}

#[test]
fn accepts_echoes_timers_cross_thread_tasks_and_closes_allocate_nothing() {
    static RAN: AtomicU32 = AtomicU32::new(0);
    let count = |_: &mut Context<'_>| _ = RAN.fetch_add(1, Relaxed);

    for trigger in [Trigger::Edge, Trigger::Level] {
        let builder = EventLoop::builder().observer(Counters::default());
        let mut event_loop = builder.serve(ChannelConfig::new().trigger(trigger), || Echo).unwrap();
        let listener = Listener::bind("127.0.0.1:0").unwrap();
        let (address, handle) =
            (listener.local_address().unwrap().ip().unwrap(), event_loop.handle());
        event_loop.listen(listener).unwrap();
        // A client that panics does not stop the loop.
        event_loop.context().schedule(PATIENCE, |context| context.stop()).unwrap();
        RAN.store(0, Relaxed);

        let clients = std::thread::spawn(move || {
            let mut in_handle = 0;
            for _ in 0..20 {
                echo_rounds(&[connect(address), connect(address)], 5, 64);
                in_handle += allocations(|| {
                    handle.post(count).unwrap();
                    handle
                        .post(move |context| {
                            Ok(context.schedule(Duration::from_micros(100), count).map(drop)?)
                        })
                        .unwrap();
                    handle.schedule(Duration::ZERO, count).unwrap();
                    handle.clone().cancel(handle.schedule(Duration::MAX, count).unwrap()).unwrap();
                });
            }
            // Enough to queue output in the pool, then a half-close.
            let (mut stream, mut reply) = (connect(address), Vec::new());
            let mut writer = stream.try_clone().unwrap();
            std::thread::spawn(move || {
                writer
                    .write_all(&pattern(0, 16 << 20))
                    .and_then(|()| writer.shutdown(Shutdown::Write))
            });
            stream.read_to_end(&mut reply).unwrap();
            while RAN.load(Relaxed) < 60 {
                std::thread::yield_now();
            }
            handle.stop();
            (in_handle, reply.len())
        });
        assert_eq!(allocations(|| event_loop.run().unwrap()), 0);
        assert_eq!(clients.join().unwrap(), (0, 16 << 20));
        assert_eq!((event_loop.observer().tasks, event_loop.observer().timers), (40, 40));
    }
}

/// Answers each line in every way that there is to write.
struct Reporter;

impl Inbound<[u8], [u8]> for Reporter {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        next.write(line)?;
        let channel = next.channel();
        channel.write_buffer(&b"lent\n"[..])?;
        channel.future(Milestone::Written)?.then(|_, outcome| outcome)?;
        channel.handle().write("posted\n")?;
        channel.when(Milestone::Written, listeners::close_on_failure)
    }
}

#[test]
fn pipelines_listeners_and_hand_over_allocate_nothing() {
    /// Runs a loop on its own thread, which returns how often it allocated while running.
    fn spawn<S: Service>(
        build: impl FnOnce() -> Result<EventLoop<S>> + Send + 'static,
    ) -> (Handle, std::thread::JoinHandle<u64>) {
        let (sender, handle) = std::sync::mpsc::channel();
        let thread = std::thread::spawn(move || {
            let mut event_loop = build().unwrap();
            sender.send(event_loop.handle()).unwrap();
            allocations(|| event_loop.run().unwrap())
        });
        (handle.recv().unwrap(), thread)
    }
    let pipeline = || {
        let timed = Pipeline::new()
            .inbound(IdleTimeout::new(PATIENCE))
            .inbound(WriteTimeout::new(PATIENCE));
        timed.decode(Lines::<80>::new()).outbound(LineEncoder::LF).inbound(Reporter)
    };
    let (workers, mut threads): (Vec<_>, Vec<_>) = (0..2)
        .map(|_| spawn(move || EventLoop::builder().serve(ChannelConfig::new(), pipeline)))
        .unzip();
    let (listener, handles) = (Listener::bind("127.0.0.1:0").unwrap(), workers.clone());
    let address = listener.local_address().unwrap().ip().unwrap();
    let (boss, thread) =
        spawn(move || EventLoop::builder().boss(listener, &handles, 2, Distribution::LeastLoaded));
    threads.push(thread);
    for _ in 0..50 {
        let mut stream = connect(address);
        stream.write_all(b"first\nsec").unwrap();
        expect(&stream, b"first\nlent\nposted\n");
        stream.write_all(b"ond\n").unwrap();
        expect(&stream, b"second\nlent\nposted\n");
    }
    boss.stop();
    assert_eq!(
        allocations(|| workers.iter().for_each(|worker| worker.shutdown(Duration::ZERO, PATIENCE))),
        0
    );
    assert_eq!(Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap())), [0; 3]);
}

/// Answers `?` with a large reply, and `!` with a flood from its own handle. It takes anything else
/// for the start of a large frame.
struct Burden;

static LARGE: [u8; 1 << 20] = [0; 1 << 20];

impl Handler for Burden {
    const MAX_KEPT: usize = 1 << 20;

    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        channel.set_options(SocketOptions::new().send_buffer(4096))?;
        if bytes == b"?" {
            return channel.write(&LARGE);
        } else if bytes != b"!" {
            return channel.keep(bytes.len());
        }
        let handle = channel.handle();
        while handle.write(&LARGE[..]).is_ok() {}
        channel.wait_for_room(&handle);
        handle.room()?.then(|_, _| ())
    }
}

#[test]
fn waiting_for_every_kind_of_room_and_cutting_stalled_peers_allocate_nothing() {
    let (counters, stopper) = (Cell::new(Counters::default()), Cell::new(None::<Handle>));
    let shortages = [Shortage::OutputPool, Shortage::InputBuffers, Shortage::PeerOutput];
    let observer = |observation| {
        let mut sum = counters.get();
        sum.observe(observation);
        counters.set(sum);
        if shortages.iter().all(|shortage| sum.cuts_for(*shortage) > 0) {
            stopper.take().inspect(Handle::stop);
        }
    };
    let config = ChannelConfig::new().shared_chunks(512).shared_inputs(1);
    let config = config.stall_timeout(Duration::from_millis(20));
    let builder = EventLoop::builder().observer(observer);
    let mut event_loop = builder.serve(config, || Burden).unwrap();
    // The default hook prints, and the test harness collects what is printed on the heap.
    event_loop.on_error(|_, error| assert_eq!(error.kind(), ErrorKind::Full));
    let listener = Listener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_address().unwrap().ip().unwrap();
    event_loop.listen(listener).unwrap();
    event_loop.context().schedule(PATIENCE, |context| context.stop()).unwrap();
    stopper.set(Some(event_loop.handle()));
    let requests = [&b"!"[..], &LARGE[..30_000], &LARGE[..30_000], b"?", b"?", b"?", b"?"];
    let _stalled = requests.map(|request| {
        let mut stream = connect(address);
        stream.write_all(request).unwrap();
        stream
    });
    assert_eq!(allocations(|| event_loop.run().unwrap()), 0);
    for shortage in shortages {
        let counts = [counters.get().waits_for(shortage), counters.get().cuts_for(shortage)];
        assert!(!counts.contains(&0), "{shortage:?}: {counts:?}");
    }
}

#[test]
fn port_operations_pool_jobs_and_file_operations_allocate_nothing() {
    let port = port::Port::new(port::PortConfig::new().threads(1)).unwrap();
    let pool = file::Pool::new(file::PoolConfig::new().threads(1)).unwrap();
    let (listener, temporary) =
        (Listener::bind("127.0.0.1:0").unwrap(), tempfile::NamedTempFile::new().unwrap());
    let (address, listener) = (listener.local_address().unwrap(), port.listen(listener).unwrap());
    let path: &str = temporary.path().to_str().unwrap().to_owned().leak();
    let mut event_loop = EventLoop::new().unwrap();

    // Returns the counts of the port's thread and the pool's.
    let mut round = || {
        let accepting = listener.accept().future().unwrap();
        let client = port.connect(address).unwrap().future().unwrap().wait(None).unwrap().unwrap();
        let server = { accepting }.wait(None).unwrap().result.unwrap();
        server
            .read([0; 8])
            .timeout(Duration::from_micros(50))
            .future()
            .unwrap()
            .wait(None)
            .unwrap()
            .result
            .unwrap_err();
        let mut reading = server.read([0; 8]).future().unwrap();
        assert!(reading.cancel() && reading.wait(None).unwrap().result.is_err());
        client
            .write_all([0; 8])
            .then(|written| {
                _ = written.stream.write_all(ALLOCATIONS.get().to_ne_bytes()).then(drop)
            })
            .unwrap();
        let report = server.read_exact([0; 16]).future().unwrap().wait(None).unwrap().buffer;

        let file =
            pool.open(path, file::Access::Update).future().unwrap().wait(None).unwrap().unwrap();
        assert_eq!(file.write_at("text", 0).future().unwrap().wait(None).unwrap().count, 4);
        assert_eq!(file.read_at([0; 9], 0).future().unwrap().wait(None).unwrap().count, 4);
        file.close().on_loop(&event_loop.handle(), |_, closed| closed).unwrap();
        event_loop.turn().unwrap();
        (report, pool.run(|| ALLOCATIONS.get()).future().unwrap().wait(None).unwrap())
    };
    // A thread's own start-up allocates, so the first round sets the mark.
    let first = round();
    assert_eq!(allocations(|| (0..20).for_each(|_| assert_eq!(round(), first))), 0);
}

#[test]
fn spawns_wakes_sleeps_and_async_sockets_allocate_nothing() {
    let (mut event_loop, runtime) =
        EventLoop::new().unwrap().with_runtime(task::RuntimeConfig::new()).unwrap();
    let pool = file::Pool::new(file::PoolConfig::new().threads(1)).unwrap();
    let mut listener = runtime.listen(Listener::bind("127.0.0.1:0").unwrap()).unwrap();
    let mut round = async || -> Result<u64> {
        let mut client = runtime.connect(listener.local_address()?).await?;
        let (mut input, mut output) = listener.accept().await?.split();
        let nap = runtime.sleep(Duration::from_micros(50));
        runtime.spawn(async move { nap.await.and(output.write_all(b"ping").await) })?;
        let reader = runtime.spawn(async move { input.read(&mut [0]).await })?;
        runtime.timeout(PATIENCE, client.read_exact(&mut [0; 4])).await??;
        runtime.interval(Duration::ZERO).tick().await?;
        task::yield_now().await;
        reader.abort();
        reader.await.unwrap_err();
        // The pool's thread calls this task's waker.
        pool.run(|| ALLOCATIONS.get()).await?
    };
    let first = event_loop.block_on(round()).unwrap();
    let rounds = || (0..20).for_each(|_| assert_eq!(event_loop.block_on(round()).unwrap(), first));
    assert_eq!((first.is_ok(), allocations(rounds)), (true, 0));
}
