//! What a graceful shutdown does to datagram sockets and upstreams.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bareloop::sim::*;
use bareloop::task::RuntimeConfig;
use bareloop::*;
use bareloop_examples::gateway::Gateway;

use super::Named;

pub const QUIET: Duration = Duration::from_millis(250);
pub const TIMEOUT: Duration = Duration::from_secs(60);
pub const PORT: &str = "127.0.0.1:8125";

pub fn datagram(sim: &Simulation, address: &str) -> Datagram<Simulated> {
    Datagram::bind_with(&sim.platform(), address, SocketOptions::new()).unwrap()
}

pub fn server(sim: &Simulation) -> Server<Simulated> {
    Server::bind_with(&sim.platform(), PORT, SocketOptions::new()).unwrap()
}

pub fn has_stopped(event_loop: &Handle) -> bool {
    event_loop.post(|_| ()).is_err()
}

/// Sends a datagram every 10 ms for so many seconds, and returns how many were answered.
fn stream_datagrams(sim: &mut Simulation, seconds: u32) -> usize {
    let client = datagram(sim, "127.0.0.1:0");
    let mut answered = 0;
    for _ in 0..100 * seconds {
        client.send_to(b"hits:1|c", PORT).unwrap();
        sim.run_for(Duration::from_millis(10)).unwrap();
        answered += usize::from(client.receive_from(&mut [0]).is_ok());
    }
    answered
}

#[test]
fn steady_datagrams_are_served_while_a_stream_is_busy_and_then_hold_up_nothing() {
    let mut sim = Simulation::new(SimConfig::new());
    let services = Services::new(|| Named("")).datagram(datagram(&sim, PORT), || Named("a"));
    let server = sim.start_all(server(&sim), services).unwrap();
    let client = Script::connect(server.local_address());
    sim.client((0..30).fold(client, |it, _| it.send("?").sleep(QUIET / 2)).close());
    sim.run_for(QUIET).unwrap();
    server.shutdown(QUIET, TIMEOUT);
    assert_eq!(stream_datagrams(&mut sim, 3), 300);
    stream_datagrams(&mut sim, 2);
    assert!(has_stopped(&server.workers()[0]));
}

#[test]
fn each_datagram_that_a_shutdown_has_let_in_gets_its_late_reply() {
    struct Late(Rc<RefCell<i32>>);
    impl Handler for Late {
        fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            let (id, owed) = (channel.id(), self.0.clone());
            *owed.borrow_mut() += 1;
            channel.context().schedule(2 * QUIET, move |context| {
                *owed.borrow_mut() -= i32::from(context.channel(id).is_some());
            })?;
            Ok(())
        }
    }
    let (mut sim, owed) = (Simulation::new(SimConfig::new()), Rc::new(RefCell::new(0)));
    let count = owed.clone();
    let services =
        Services::new(|| Named("")).datagram(datagram(&sim, PORT), move || Late(count.clone()));
    let server = sim.start_all(server(&sim), services).unwrap();
    server.shutdown(QUIET, TIMEOUT);
    stream_datagrams(&mut sim, 2);
    assert!(has_stopped(&server.workers()[0]) && owed.take() == 0);
}

#[test]
fn steady_datagrams_for_a_task_hold_up_nothing() {
    let mut sim = Simulation::new(SimConfig::new());
    let event_loop = sim.builder().build().unwrap();
    let (event_loop, runtime) = event_loop.with_runtime(RuntimeConfig::new()).unwrap();
    let socket = runtime.adopt_datagram(datagram(&sim, PORT)).unwrap();
    let serve = async move {
        while let Ok((_, sender)) = socket.receive_from(&mut [0]).await {
            socket.send_to(b"a", sender).await.unwrap();
        }
    };
    runtime.spawn(serve).unwrap();
    let handle = sim.spawn_loop("server", event_loop);
    handle.shutdown(QUIET, TIMEOUT);
    assert!(stream_datagrams(&mut sim, 2) >= 20);
    assert!(has_stopped(&handle));
}

/// The gateway has been failing to connect for so long that its next attempt is seconds away.
#[test]
fn the_gateway_reports_once_at_a_shutdown_to_an_upstream_that_has_just_come_back() {
    struct Graphite(Rc<RefCell<Vec<String>>>);
    impl Handler for Graphite {
        fn open(&mut self, _: &mut Channel<'_>) -> Result<()> {
            self.0.borrow_mut().push(String::new());
            Ok(())
        }

        fn read(&mut self, _: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            *self.0.borrow_mut().last_mut().unwrap() += str::from_utf8(bytes).unwrap();
            Ok(())
        }
    }
    let mut sim = Simulation::new(SimConfig::new());
    let listener = |address| Listener::bind_with(&sim.platform(), address, SocketOptions::new());
    let gateway = Gateway {
        datagrams: datagram(&sim, PORT),
        metrics: listener("127.0.0.1:9102").unwrap(),
        admin: listener("unix:admin").unwrap(),
        upstream: "127.0.0.1:2003".into(),
        max_names: 10,
    };
    let server = sim.start_all(server(&sim), gateway.services()).unwrap();
    stream_datagrams(&mut sim, 30);
    let connections = Rc::new(RefCell::new(Vec::new()));
    let log = connections.clone();
    sim.serve_at(":2003", ChannelConfig::new(), move || Graphite(log.clone())).unwrap();
    server.shutdown(QUIET, TIMEOUT);
    stream_datagrams(&mut sim, 2);
    assert!(has_stopped(&server.workers()[0]));
    let [reports] = &connections.take()[..] else { panic!("it has not connected once") };
    let total = reports.lines().last().unwrap().split(' ').nth(1).unwrap();
    assert!(total.parse::<f64>().unwrap() > 3020.0, "{reports}");
}

#[test]
fn a_full_async_service_answers_the_clients_in_its_backlog() {
    let answer = async |mut stream: task::AsyncStream<Simulated>| -> Result<()> {
        while stream.read(&mut [0]).await? > 0 {
            stream.write_all(b"task").await?;
        }
        Ok(())
    };
    for is_beside_channels in [false, true] {
        let (mut sim, config) = (Simulation::new(SimConfig::new()), RuntimeConfig::new());
        let bind = |address| Listener::bind_with(&sim.platform(), address, SocketOptions::new());
        let (own, other) = (bind(PORT).unwrap(), bind("127.0.0.1:0").unwrap());
        let server =
            |listener| Server::from_listener_with(&sim.platform(), listener).max_connections(2);
        let server = if is_beside_channels {
            let services = Services::new(|| Named("")).listen_async(own, config, move |_| answer);
            sim.start_all(server(other), services)
        } else {
            sim.start_async(server(own), config, |_| answer)
        };
        let server = server.unwrap();
        let script =
            Script::connect(PORT.parse().unwrap()).send("?").expect("task").await_end().close();
        let clients = [(); 6].map(|()| sim.client(script.clone()));
        sim.run_for(QUIET).unwrap();
        server.shutdown(QUIET, TIMEOUT);
        sim.run_for(TIMEOUT / 2).unwrap();
        assert!(clients.iter().all(|it| sim[*it].received() == b"task"), "{is_beside_channels}");
        assert!(has_stopped(&server.workers()[0]), "{is_beside_channels}");
    }
}

#[test]
fn a_client_from_the_backlog_gets_a_reply_that_its_task_needs_a_datagram_for() {
    let mut sim = Simulation::new(SimConfig::new());
    let (platform, config) = (sim.platform(), RuntimeConfig::new());
    let make = move |runtime: task::Runtime<Simulated>| {
        let socket = Datagram::bind_with(&platform, PORT, SocketOptions::new()).unwrap();
        let socket = runtime.adopt_datagram(socket).unwrap();
        async move |mut stream: task::AsyncStream<Simulated>| -> Result<()> {
            while stream.read(&mut [0]).await? > 0 {
                socket.send_to(b"a", PORT).await?;
                socket.receive_from(&mut [0]).await?;
                stream.write_all(b"task").await?;
            }
            Ok(())
        }
    };
    let server = sim.start_async(server(&sim).max_connections(1), config, make).unwrap();
    let script = Script::connect(server.local_address()).send("?").expect("task");
    let clients = [(); 3].map(|()| sim.client(script.clone().await_end().close()));
    sim.run_for(QUIET).unwrap();
    server.shutdown(QUIET, TIMEOUT);
    sim.run_for(TIMEOUT / 2).unwrap();
    assert!(clients.iter().all(|it| sim[*it].received() == b"task"));
    assert!(has_stopped(&server.workers()[0]));
}
