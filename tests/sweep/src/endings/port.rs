//! The replies as completion handlers.

use std::sync::Arc;

use bareloop::Listener;
use bareloop::port::{PortConfig, PortListener, PortStream};
use bareloop::sim::{Failure, Simulated, Simulation};

use super::{Ender, Exchange, FAILED, Hitch, World, steps};

fn accept(listener: &PortListener<Simulated>, world: Arc<World>) {
    _ = listener.accept().then(|accepted| {
        accept(&accepted.listener, world.clone());
        if let Ok(stream) = accepted.result {
            read_request(&stream, world);
        }
    });
}

fn read_request(stream: &PortStream<Simulated>, world: Arc<World>) {
    _ = stream.read([0]).then(|read| {
        if read.count > 0 {
            let exchange = world.begin_reply(read.buffer[0]);
            _ = read.stream.write_all(exchange.parts().0.to_vec()).then(move |sent| {
                if sent.result.is_ok() {
                    meet_hitch(sent.stream, &world, exchange);
                }
            });
        }
    });
}

fn meet_hitch(stream: PortStream<Simulated>, world: &World, exchange: Arc<Exchange>) {
    let write = || stream.write_all(exchange.parts().1.to_vec());
    match exchange.hitch {
        Hitch::None => finish(&stream, &exchange),
        // A port's handler returns nothing, so it can fail only by a panic.
        Hitch::Fail => std::panic::resume_unwind(Box::new(FAILED)),
        Hitch::TimeOut => _ = write().timeout(exchange.delay).then(drop),
        Hitch::Abort => drop(write().future()),
        Hitch::Steps => steps::take_on_a_port(&stream, exchange, 0),
        // A port has no timers, so a job does the sleeping too.
        Hitch::Job | Hitch::Sleep => {
            let job = world.pool.run(world.work(exchange.delay));
            job.then(move |_| finish(&stream, &exchange)).expect("the pool has room for every job");
        }
    }
}

fn finish(stream: &PortStream<Simulated>, exchange: &Exchange) {
    let stays_open = exchange.stays_open;
    _ = stream.write_all(exchange.parts().1.to_vec()).then(move |sent| {
        if stays_open && sent.result.is_ok() {
            _ = sent.stream.read([0]).then(drop);
        }
    });
}

pub(super) fn start(
    sim: &mut Simulation,
    listener: Listener<Simulated>,
    world: Arc<World>,
) -> Result<Ender, Failure> {
    let threads = sim.random().range(1..4) as u32;
    let port = sim.port(PortConfig::new().threads(threads).max_sockets(8).max_futures(8))?;
    accept(&port.listen(listener)?, world);
    Ok(Box::new(move || port.shutdown()))
}
