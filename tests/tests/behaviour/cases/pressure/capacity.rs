//! The manual's async and port servers at their capacity, and defaults that fit each other.

use bareloop::port::{PortConfig, PortListener, PortStream};
use bareloop::task::{AsyncStream, RuntimeConfig};

use super::super::futures::start_on;
use super::*;

// Rule: a server at its capacity pauses, and resumes promptly.
#[test]
fn an_async_server_pauses_when_its_sockets_or_its_tasks_run_out_and_resumes() {
    async fn echo(mut stream: AsyncStream<P>) -> Result<()> {
        let mut buffer = [0; 4096];
        loop {
            match stream.read(&mut buffer).await? {
                0 => return Ok(()),
                len => stream.write_all(&buffer[..len]).await?,
            }
        }
    }
    // The listener takes one socket, and its loop one task.
    for (sockets, tasks) in [(3, 3), (3, 9), (9, 3)] {
        let mut rig = Rig::of_loop(|builder, listener| {
            let config = RuntimeConfig::new().max_sockets(sockets).max_spawned(tasks);
            let (event_loop, runtime) = builder.build().unwrap().with_runtime(config).unwrap();
            let (mut listener, spawner) = (runtime.listen(listener).unwrap(), runtime.clone());
            let mut serve = async move || -> Result<()> {
                loop {
                    spawner.spawn(echo(listener.accept().await?))?;
                }
            };
            runtime.spawn(async move { serve().await }).unwrap();
            event_loop
        });
        let mut peers: Vec<_> = (0..6).map(|_| rig.dial()).collect();
        peers.iter_mut().for_each(|peer| peer.send("hello"));
        while !peers.is_empty() {
            rig.assert_receive(&mut peers[..2], b"hello");
            rig.settle();
            assert!(peers[2..].iter_mut().all(|peer| peer.pump() == 0 && peer.end.is_none()));
            peers.drain(..2);
        }
        assert_eq!(rig.errors.get(), []);
    }
}

// Rule: a server at its capacity pauses, and resumes promptly.
#[test]
fn a_port_server_pauses_when_its_sockets_run_out_and_resumes() {
    fn echo(stream: PortStream<P>, mut buffer: Vec<u8>) {
        buffer.resize(4096, 0);
        _ = stream.read(buffer).then(|mut read| {
            if read.count > 0 {
                read.buffer.truncate(read.count);
                _ = read.stream.write_all(read.buffer).then(|sent| echo(sent.stream, sent.buffer));
            }
        });
    }
    fn accept(listener: &PortListener<P>) {
        _ = listener.accept().then(|accepted| {
            if let Ok(stream) = accepted.result {
                echo(stream, Vec::new());
            }
            accept(&accepted.listener);
        });
    }
    let platform = platform();
    let mut threads = PortThreads::start(&platform, PortConfig::new().max_sockets(3), 2);
    let listener = Listener::bind_with(&platform, "127.0.0.1:0", SMALL).unwrap();
    let address = listener.local_address().unwrap();
    let dial = |_| {
        let mut peer = Peer::new(Stream::connect_with(&platform, address, SMALL).unwrap());
        observe(&platform, &peer.stream, Interest::WRITE, Event::is_writable);
        peer.send("hello");
        peer
    };
    let mut peers: Vec<_> = (0..6).map(dial).collect();
    accept(&threads.port.listen(listener).unwrap());
    let deadline = now(&platform) + PATIENCE;
    while !peers.is_empty() {
        while peers[..2].iter_mut().any(|peer| peer.pump() < 5) {
            assert!(now(&platform) < deadline, "the port has not resumed");
            threads.pass(MILLISECOND);
        }
        threads.pass(QUIET);
        assert!(peers[2..].iter_mut().all(|peer| peer.pump() == 0 && peer.end.is_none()));
        peers.drain(..2);
    }
}

// Rule: on default settings, every task has room for a sleep under a timeout.
#[test]
fn on_defaults_every_task_can_run_a_sleep_under_a_timeout() {
    let (mut event_loop, runtime) = start_on(&platform(), RuntimeConfig::new());
    let spawn = |_| {
        let timers = runtime.clone();
        // Each is polled, and takes its two places, before any is given up.
        let wait = async move { timers.timeout(STALL, timers.sleep(PATIENCE)).await };
        runtime.spawn(wait).unwrap()
    };
    for task in Vec::from_iter((0..1023).map(spawn)) {
        let outcome = event_loop.block_on(task).unwrap().unwrap();
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
    }
}
