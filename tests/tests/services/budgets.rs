//! What a budget's limits mean for clients, on the simulated kernel.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use bareloop::pipeline::{IdleTimeout, Inbound, Lines, Next, Notice, Pipeline};
use bareloop::sim::*;
use bareloop::*;

const MIB: usize = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);
const AT_ONCE: Duration = Duration::from_millis(50);

/// Answers a line that holds a number with a copy of that many bytes.
struct Replier;

impl Inbound<[u8], [u8]> for Replier {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        next.write(&vec![0; str::from_utf8(line).unwrap().parse().unwrap()])
    }
}

fn replier() -> impl Handler {
    Pipeline::new().decode(Lines::<16>::new()).inbound(Replier)
}

fn server(sim: &Simulation, budget: usize) -> Server<Simulated> {
    let server = Server::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new());
    server.unwrap().memory_budget(budget)
}

fn ping(script: Script) -> Script {
    script.send("1\n").receive(1)
}

fn stall(script: Script, len: usize) -> Script {
    script.may_be_cut_off().pause_reading().send(format!("{len}\n"))
}

// Rule: a slow peer delays only itself.
#[test]
fn the_stalled_peers_of_one_service_do_not_hold_up_the_clients_of_another() {
    for (workers, budget) in [(1, 7), (1, 8), (1, 16), (2, 24)] {
        let mut sim = Simulation::new(SimConfig::new());
        let admin = Listener::bind_with(&sim.platform(), "unix:admin", SocketOptions::new());
        let services = Services::new(replier).listen(admin.unwrap(), replier);
        let server = server(&sim, budget * MIB).workers(workers);
        let data = sim.start_all(server, services).unwrap().local_address();
        // Half of them have had a short reply before, so that they are trusted with the last room.
        for _ in 0..10 {
            sim.client(stall(ping(Script::connect(data)).sleep(SECOND), 1_000_000));
            sim.client(stall(Script::connect_after(SECOND / 2, data), 1_000_000));
        }
        sim.run_for(2 * SECOND).unwrap();
        for _ in 0..3 {
            let script = Script::connect("unix:admin".parse().unwrap());
            let operator = sim.client(ping(script).send("50000\n").receive(50_000).close());
            sim.run_for(AT_ONCE).unwrap();
            assert!(sim[operator].is_finished(), "{workers} workers in {budget} MiB");
        }
    }
}

#[test]
fn a_stalled_peer_on_each_of_two_listeners_holds_up_no_client_of_a_third() {
    for (budget, len) in [(8, 20), (8, 40_000), (16, 500_000)] {
        let mut sim = Simulation::new(SimConfig::new());
        let [second, admin] = ["unix:second", "unix:admin"]
            .map(|name| Listener::bind_with(&sim.platform(), name, SocketOptions::new()).unwrap());
        let services = Services::new(replier).listen(second, replier).listen(admin, replier);
        let first = sim.start_all(server(&sim, budget * MIB), services).unwrap().local_address();
        for address in [first, "unix:second".parse().unwrap()] {
            sim.client(stall(Script::connect(address), 1_000_000));
        }
        sim.run_for(SECOND).unwrap();
        let ask = |script: Script| script.send(format!("{len}\n")).receive(len);
        let script = || ask(ask(Script::connect("unix:admin".parse().unwrap()))).close();
        let operators = [(); 3].map(|()| sim.client(script()));
        sim.run_for(SECOND).unwrap();
        assert!(operators.iter().all(|id| sim[*id].is_finished()), "{len} B in {budget} MiB");
    }
}

/// As [`Replier`], but its replies come from its timer.
struct Deferrer(usize);

impl Inbound<[u8], [u8]> for Deferrer {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.0 = str::from_utf8(line).unwrap().parse().unwrap();
        next.channel().set_timer(AT_ONCE / 5);
        Ok(())
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        if notice == Notice::Timer { next.write(&vec![0; self.0]) } else { next.notice(notice) }
    }
}

#[test]
fn a_client_with_short_replies_goes_on_beside_stalled_ones_whose_replies_come_later() {
    let mut sim = Simulation::new(SimConfig::new());
    let admin = Listener::bind_with(&sim.platform(), "unix:admin", SocketOptions::new());
    let deferrer = || Pipeline::new().decode(Lines::<16>::new()).inbound(Deferrer(0));
    let services = Services::new(deferrer).listen(admin.unwrap(), replier);
    let data = sim.start_all(server(&sim, 8 * MIB), services).unwrap().local_address();
    let regular = sim.client(ping(ping(Script::connect(data)).sleep(2 * SECOND)));
    for _ in 0..10 {
        sim.client(stall(Script::connect_after(SECOND, data), 1_000_000));
    }
    sim.run_for(2 * SECOND + 2 * AT_ONCE).unwrap();
    assert!(sim[regular].is_finished());
}

/// Has the loop write a long reply, through a handle or from a timer.
struct Delegator(bool);

impl Inbound<[u8], [u8]> for Delegator {
    type Out = ();

    fn read<'c>(&mut self, _: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        let (channel, reply) = (next.channel(), vec![0; 500_000]);
        if self.0 {
            return Ok(channel.handle().write_message(reply)?);
        }
        let id = channel.id();
        channel.context().schedule(AT_ONCE, move |it| it.channel(id).unwrap().write(&reply))?;
        Ok(())
    }
}

#[test]
fn a_reply_that_waits_for_the_pool_is_not_held_against_its_peer() {
    for has_handle in [true, false] {
        let mut sim = Simulation::new(SimConfig::new());
        let make = move || {
            Pipeline::new().inbound(IdleTimeout::new(3 * SECOND)).inbound(Delegator(has_handle))
        };
        let server = server(&sim, 8 * MIB).max_connections(10);
        let address = sim.start(server, make).unwrap().local_address();
        for _ in 0..12 {
            let script = Script::connect(address).read_slowly(5000, SECOND / 10).send("?");
            let script = if has_handle { script } else { script.shutdown_output() };
            sim.client(script.receive(500_000).close());
        }
        sim.run().unwrap();
    }
}

// Rule: a request that was delivered has room for its reply.
#[test]
fn two_services_with_long_replies_take_turns_in_a_small_pool() {
    for budget in [7, 8, 16] {
        let mut sim = Simulation::new(SimConfig::new());
        let second = Listener::bind_with(&sim.platform(), "unix:second", SocketOptions::new());
        let services = Services::new(replier).listen(second.unwrap(), replier);
        let first = sim.start_all(server(&sim, budget * MIB), services).unwrap().local_address();
        // The second one's first long reply comes when the other has filled the pool.
        for address in [first, "unix:second".parse().unwrap()] {
            for _ in 0..4 {
                let script = ping(Script::connect(address)).read_slowly(50_000, AT_ONCE);
                sim.client(script.send("1000000\n").receive(1_000_000).close());
            }
            sim.run_for(AT_ONCE).unwrap();
        }
        sim.run().unwrap();
    }
}

#[test]
fn a_new_client_waits_for_two_slow_readers_at_most_however_many_came_before_it() {
    for readers in [5, 40] {
        let mut sim = Simulation::new(SimConfig::new());
        let address = sim.start(server(&sim, 8 * MIB), replier).unwrap().local_address();
        for _ in 0..readers {
            // Each takes 2 s.
            let script = Script::connect(address).read_slowly(5000, SECOND / 100);
            sim.client(script.send("1000000\n").receive(1_000_000).close());
        }
        let new = sim.client(ping(Script::connect_after(SECOND, address)));
        sim.run_for(6 * SECOND).unwrap();
        assert!(sim[new].is_finished(), "behind {readers} readers");
        sim.run().unwrap();
    }
}

#[test]
fn a_subscriber_that_is_behind_with_direct_writes_does_not_hold_up_a_new_client() {
    let mut sim = Simulation::new(SimConfig::new());
    let server = sim.start(server(&sim, 8 * MIB), replier).unwrap();
    sim.client(ping(Script::connect(server.local_address())).pause_reading());
    sim.run_for(SECOND).unwrap();
    let publish = |it: &mut Context<'_>| it.for_each_channel(|to| to.write(&[0; MIB]).unwrap());
    server.workers()[0].post(publish).unwrap();
    let new = sim.client(ping(Script::connect_after(SECOND, server.local_address())));
    sim.run_for(SECOND + AT_ONCE).unwrap();
    assert!(sim[new].is_finished());
}

#[test]
fn a_larger_budget_lets_a_member_fall_further_behind() {
    struct Member(ChannelGroup);
    impl Handler for Member {
        fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
            channel.join(&self.0).map(drop)
        }

        fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
            Ok(())
        }
    }
    for (budget, count, len) in
        [(8, 1000, 64), (16, 2100, 64), (64, 15_000, 64), (256, 500, 20_000)]
    {
        let (mut sim, group) = (Simulation::new(SimConfig::new()), ChannelGroup::new(1).unwrap());
        let (shared, message) = (group.clone(), Arc::<[u8]>::from(vec![0; len]));
        let server = sim.start(server(&sim, budget * MIB), move || Member(shared.clone()));
        let paused = Script::connect(server.unwrap().local_address()).pause_reading();
        let member = sim.client(paused.sleep(20 * SECOND).resume_reading().receive(count * len));
        for _ in 0..count / 100 {
            sim.run_for(AT_ONCE).unwrap();
            (0..100).for_each(|_| _ = group.write(message.clone()).unwrap());
        }
        assert!(sim.run().is_ok() && sim[member].is_finished(), "{budget} MiB");
    }
}

#[test]
fn a_server_tells_the_limits_that_it_keeps() {
    let mut sim = Simulation::new(SimConfig::new());
    let (sender, told) = mpsc::channel();
    let server = server(&sim, 8 * MIB).on_limits(move |limits| sender.send(limits).unwrap());
    let address = sim.start(server, replier).unwrap().local_address();
    let limits = told.try_recv().unwrap();
    let (most, count) = (limits.max_output as usize, limits.max_connections as usize);
    let ask = |len| Script::connect(address).may_be_cut_off().send(format!("{len}\n")).receive(len);
    let [whole, refused] = [most, most + 1].map(|len| sim.client(ask(len).close()));
    sim.run().unwrap();
    assert!(!sim[whole].was_cut_off() && sim[refused].was_cut_off());
    let clients: Vec<_> = (0..count + 1).map(|_| sim.client(ask(1))).collect();
    sim.run_for(10 * SECOND).unwrap();
    assert_eq!(clients.iter().filter(|id| sim[**id].is_finished()).count(), count);
}
