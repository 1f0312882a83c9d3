//! What a host has of its own.

use bareloop::file::{Access, PoolConfig};
use bareloop::port::{PortConfig, PortListener};
use bareloop::task::RuntimeConfig;

use super::*;

fn bind(sim: &Simulation, address: &str) -> Result<Listener<Simulated>> {
    Listener::bind_with(&sim.platform(), address, SocketOptions::new())
}

fn echo_on_port(listener: &PortListener<Simulated>) {
    _ = listener.accept().then(|accepted| {
        let Ok(stream) = accepted.result else { return };
        _ = stream
            .read_exact([0; 4])
            .then(|read| _ = read.stream.write_all(read.buffer).then(drop));
        echo_on_port(&accepted.listener);
    });
}

#[test]
fn every_api_runs_on_a_host_and_is_reached_by_its_name_or_either_address() {
    for backend in BACKENDS {
        let mut sim = on(backend);
        let server = |sim: &Simulation| {
            Server::bind_with(&sim.platform(), ":7", SocketOptions::new()).map(|it| it.workers(2))
        };
        let echo = async |mut stream: AsyncStream<Simulated>| {
            while let Some(bytes) = stream.receive().await? {
                stream.write_all(&bytes).await?;
            }
            Ok::<_, Error>(())
        };
        let hosts = [
            sim.host("one-loop", |sim| sim.serve_at(":7", ChannelConfig::new(), || Echo)),
            sim.host("workers", move |sim| sim.start(server(sim)?, || Echo)),
            sim.host("tasks", move |sim| {
                sim.start_async(server(sim)?, RuntimeConfig::new(), |_| echo)
            }),
            sim.host("Port.example", |sim| {
                let port = sim.port(PortConfig::new())?;
                echo_on_port(&port.listen(bind(sim, ":7")?)?);
                Ok(port)
            }),
        ];
        let client = sim.host("client", |_| Ok(())).unwrap();
        for (host, name) in hosts.map(Result::unwrap).into_iter().zip([
            "one-loop",
            "workers",
            "tasks",
            "port.example",
        ]) {
            sim.link(host, client, Link::WIFI);
            sim.client(Script::connect(host.address(7)).send("ping").expect("ping").close());
            task(&mut sim, client, async move |runtime| {
                for target in [format!("{name}:7"), format!("[{}]:7", host.ipv6())] {
                    let mut stream = runtime.connect(&*target).await?;
                    ping(&mut stream).await?;
                    let own = stream.local_address()?.ip().unwrap().ip();
                    assert!(own == client.ipv4() || own == client.ipv6(), "{own}");
                }
                Ok(())
            });
        }
        sim.run().unwrap();
    }
}

#[test]
fn loopback_addresses_socket_files_and_descriptors_are_a_hosts_own() {
    let mut sim = on(Backend::Epoll);
    let boot = |sim: &mut Simulation| {
        assert_eq!(sim.platform().open_descriptors(), 0);
        sim.serve_at("127.0.0.1:7", ChannelConfig::new(), || Echo)?;
        sim.serve_at("unix:/run/echo", ChannelConfig::new(), || Echo)
    };
    let [one, other] = ["one", "other"].map(|name| sim.host(name, boot).unwrap());
    let foreign = sim.on_host(one, |sim| bind(sim, &other.address(9).to_string()));
    assert_eq!(kind(foreign), Some(ErrorKind::AddressNotAvailable));
    task(&mut sim, one, async move |runtime| {
        ping(&mut runtime.connect("localhost:7").await?).await?;
        ping(&mut runtime.connect("unix:/run/echo").await?).await?;
        assert_eq!(kind(runtime.connect("other:7").await), Some(ErrorKind::ConnectionRefused));
        assert_eq!(kind(runtime.connect("192.0.2.1:7").await), Some(ErrorKind::TimedOut));
        Ok(())
    });
    sim.run().unwrap();
    assert!(sim.trace().threads().contains(&"other/server".into()));
}

#[test]
fn a_name_that_is_taken_or_is_no_host_name_is_refused() {
    let mut sim = on(Backend::Epoll);
    sim.host("cache", |_| Ok(())).unwrap();
    for name in ["CACHE", "localhost", "", "two words", "10.0.0.1", "a..b", "cache:1"] {
        assert_eq!(kind(sim.host(name, |_| Ok(()))), Some(ErrorKind::InvalidInput), "{name:?}");
    }
}

#[test]
fn a_busy_host_takes_no_core_from_another() {
    let mut sim = Simulation::new(SimConfig::new().cores(1));
    let (server, client) = pair(&mut sim, Link::LAN);
    let platform = sim.platform();
    sim.spawn("busy", move || {
        platform.spend(SECOND);
        Ok(Pause::Done)
    });
    let id = script(&mut sim, client, Script::connect(server.address(7)).send("a").expect("a"));
    sim.run().unwrap();
    assert!(sim[id].latencies()[0] < MILLISECOND);
}

#[test]
fn a_kill_keeps_a_hosts_files_and_a_power_cut_only_what_was_synced() {
    let after = |incident: fn(Host) -> Incident| {
        let (mut sim, found) = (on(Backend::Epoll), Rc::new(RefCell::new(Vec::new())));
        let seen = found.clone();
        let host = sim.host("device", move |sim| {
            let (pool, seen) = (sim.pool(PoolConfig::new())?, seen.clone());
            sim.task("writer", async move |_| {
                for name in ["log", "new"] {
                    let Ok(file) = pool.open(name, Access::Read).flat().await else { continue };
                    let read = file.read_at(vec![0; 64], 0).await?;
                    seen.borrow_mut().push(String::from_utf8(read.buffer[..read.count].to_vec())?);
                }
                let log = pool.open("log", Access::Replace).flat().await?;
                log.write_at(b"synced data", 0).await?.result?;
                log.sync().flat().await?;
                log.truncate(6).flat().await?;
                log.write_at(b"LOST and more", 2).await?.result?;
                pool.open("new", Access::Replace).flat().await?.write_at(b"new", 0).await?.result?;
                Ok(())
            })
        });
        sim.plan(incident(host.unwrap()).after(SECOND).lasting(SECOND));
        sim.run().unwrap();
        found.take()
    };
    assert_eq!(after(Incident::kill), ["syLOST and more", "new"]);
    assert_eq!(after(Incident::power_off), ["synced data"]);
}

#[test]
fn a_port_or_a_pool_with_work_pending_is_freed_with_its_simulation() {
    let (mut sim, held) = (on(Backend::Epoll), std::sync::Arc::new(()));
    let (port, pool) = (sim.port(PortConfig::new()).unwrap(), sim.pool(PoolConfig::new()).unwrap());
    let (listener, [one, other]) =
        (port.listen(listen(&sim).0).unwrap(), [held.clone(), held.clone()]);
    listener.accept().then(move |_| drop(one)).unwrap();
    sim.run().unwrap();
    let file = Box::new(pool.open("file", Access::Replace).future().unwrap());
    pool.run(move || drop((file, other))).then(drop).unwrap();
    drop((sim, listener, port, pool));
    assert_eq!(std::sync::Arc::strong_count(&held), 1);
}
