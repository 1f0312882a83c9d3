//! What sending a file costs other clients, and which calls it makes.

use bareloop::sim::*;

use super::*;

const MIB: usize = 1 << 20;

/// Answers `f` with all of a file, and echoes anything else.
struct Download(file::File<Simulated>, usize);

impl Handler for Download {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        channel.set_write_timeout(Some(20 * MILLISECOND));
        Ok(())
    }

    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        match bytes {
            b"f" => channel.write_file(&self.0, 0..self.1 as u64),
            _ => channel.write(bytes),
        }
    }
}

/// A server of one file, in channels or in tasks.
fn serve(
    sim: &mut Simulation,
    (pool, is_async): (&Pool<Simulated>, bool),
    len: usize,
    cached: Option<usize>,
) -> Address {
    sim.platform().create_file("data", pattern(0, len), cached);
    let mut opening = pool.open("data", Access::Read).future().unwrap();
    sim.run().unwrap();
    let file = opening.try_take().unwrap().unwrap();
    if !is_async {
        return sim.serve(ChannelConfig::new(), move || Download(file.clone(), len)).unwrap();
    }
    let listener =
        Listener::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new()).unwrap();
    let (event_loop, runtime) =
        sim.builder().build().unwrap().with_runtime(task::RuntimeConfig::new()).unwrap();
    let (address, own) = (listener.local_address().unwrap(), runtime.clone());
    let mut listener = runtime.listen(listener).unwrap();
    let accept = async move {
        while let Ok(mut stream) = listener.accept().await {
            let (file, mut byte) = (file.clone(), [0]);
            let answer = async move {
                while stream.read(&mut byte).await? > 0 {
                    match &byte {
                        b"f" => stream.write_file(&file, 0..len as u64).await?,
                        _ => stream.write_all(&byte).await?,
                    }
                }
                Result::<()>::Ok(())
            };
            drop(own.spawn(answer).unwrap());
        }
    };
    drop(runtime.spawn(accept).unwrap());
    sim.spawn_loop("server", event_loop);
    address
}

fn download(address: Address, len: usize) -> Script {
    Script::connect(address).send("f").expect(pattern(0, len))
}

// Rule: `sendfile` does not wait for the disk on the loop.
#[test]
fn a_cold_disk_delays_no_other_client_and_is_not_held_against_the_peer() {
    for (backend, cached) in [
        (Backend::Epoll, Some(0)),
        (Backend::Epoll, Some(300_000)),
        (Backend::Epoll, None),
        (Backend::Kqueue, Some(0)),
    ] {
        for is_async in [false, true] {
            let mut sim =
                Simulation::new(SimConfig::new().backend(backend).disk_time(50 * MILLISECOND));
            let pool = sim.pool(PoolConfig::new()).unwrap();
            let address = serve(&mut sim, (&pool, is_async), 2 * MIB, cached);
            let ping = |script: Script, _| script.sleep(3 * MILLISECOND).send("x").expect("x");
            let (large, small) = (
                sim.client(download(address, 2 * MIB)),
                sim.client((0..80).fold(Script::connect(address), ping)),
            );
            sim.run().unwrap();
            assert!(sim[large].is_finished() && sim[large].latencies()[0] > 100 * MILLISECOND);
            let worst = sim[small].latencies().iter().max().unwrap();
            assert!(
                *worst < 2 * MILLISECOND,
                "{worst:?} with {backend:?}, {cached:?}, async {is_async}"
            );
        }
    }
}

#[test]
fn a_cached_file_is_not_read_and_a_small_one_takes_one_read_and_one_send() {
    for (len, is_async) in [(4096, false), (4096, true), (MIB, false), (MIB, true)] {
        let mut sim = Simulation::new(SimConfig::new().socket_buffers(2 * MIB, 2 * MIB));
        let pool = sim.pool(PoolConfig::new()).unwrap();
        let address = serve(&mut sim, (&pool, is_async), len, Some(len));
        sim.client(download(address, len));
        sim.run().unwrap();
        // A name also counts the calls whose names begin with it.
        let counts =
            ["pread", "preadv2", "send", "sendfile"].map(|name| sim.trace().syscalls(name));
        assert_eq!(counts, if len == MIB { [3, 3, 1, 1] } else { [1, 1, 1, 0] });
    }
}

#[test]
fn a_file_is_sent_one_slice_in_a_turn_however_much_the_socket_takes() {
    for is_async in [false, true] {
        let mut sim = Simulation::new(SimConfig::new().socket_buffers(8 * MIB, 8 * MIB));
        let pool = sim.pool(PoolConfig::new()).unwrap();
        let address = serve(&mut sim, (&pool, is_async), 4 * MIB, Some(4 * MIB));
        let clients = [(); 2].map(|()| sim.client(download(address, 4 * MIB)));
        sim.run().unwrap();
        assert!(clients.iter().all(|client| sim[*client].is_finished()));
        let trace = sim.trace().to_string();
        let calls = trace.lines().filter_map(|line| line.split_once("sendfile"));
        let sockets: Vec<_> = calls.map(|(_, call)| call.split(')').next().unwrap()).collect();
        assert_eq!(sockets.len(), 8);
        assert!(
            sockets.chunk_by(|one, other| one == other).all(|run| run.len() <= 2),
            "{sockets:?}"
        );
    }
}

#[test]
fn downloads_wait_for_a_full_pool_and_arrive_whole_under_faults() {
    for seed in 0..12 {
        let faults =
            Faults::all().one_in(FaultKind::Reset, 0).one_in(FaultKind::RefusedRegistration, 0);
        let faults = faults.one_in(FaultKind::SlowPeer, 0);
        let mut sim = Simulation::new(SimConfig::new().seed(seed).faults(faults));
        let pool = sim.pool(PoolConfig::new().threads(1).max_jobs(1)).unwrap();
        let (len, cached) =
            ([600_000, 9000, 70_000][seed as usize % 3], (seed % 4 < 2).then_some(0));
        let address = serve(&mut sim, (&pool, seed % 2 == 0), len, cached);
        let clients = [(); 4].map(|()| sim.client(download(address, len).send("x").expect("x")));
        sim.run().unwrap();
        assert!(clients.iter().all(|client| sim[*client].is_finished()), "seed {seed}");
    }
}

#[test]
fn a_download_whose_pool_has_been_shut_down_ends_in_a_reset() {
    for is_async in [false, true] {
        let mut sim = Simulation::new(SimConfig::new());
        let pool = sim.pool(PoolConfig::new()).unwrap();
        let address = serve(&mut sim, (&pool, is_async), MIB, Some(0));
        pool.shutdown();
        sim.client(Script::connect(address).send("f").expect_end());
        let failure = sim.run().unwrap_err().to_string();
        assert!(failure.contains("reset"), "{failure}");
    }
}

// Rule: `sendfile` raises no `SIGPIPE`.
#[test]
#[expect(unsafe_code, reason = "only libc can restore a signal's default")]
fn a_file_raises_no_sigpipe_in_a_process_that_does_not_ignore_it() {
    const NAME: &str = "sending::a_file_raises_no_sigpipe_in_a_process_that_does_not_ignore_it";
    if std::env::var_os("IS_CHILD").is_none() {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.args(["--exact", NAME]).env("IS_CHILD", "1").output().unwrap();
        return assert!(
            String::from_utf8_lossy(&output.stdout).contains(" 1 passed"),
            "{output:?}"
        );
    }
    // SAFETY: this installs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let (mut source, pool) = (tempfile::tempfile().unwrap(), Pool::global().unwrap());
    std::io::Write::write_all(&mut source, &pattern(0, 50_000)).unwrap();
    let (file, (near, mut far)) =
        (pool.adopt(source).unwrap(), std::os::unix::net::UnixStream::pair().unwrap());
    let (mut event_loop, runtime) =
        EventLoop::new().unwrap().with_runtime(task::RuntimeConfig::new()).unwrap();
    let mut stream = runtime.adopt(near.try_into().unwrap()).unwrap();
    let reader =
        std::thread::spawn(move || bareloop_tests::client::expect(&mut far, &pattern(0, 50_000)));
    event_loop.block_on(stream.write_file(&file, 0..50_000)).unwrap().unwrap();
    reader.join().unwrap();
    let outcome = event_loop.block_on(stream.write_file(&file, 0..50_000)).unwrap();
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::BrokenPipe);
}
