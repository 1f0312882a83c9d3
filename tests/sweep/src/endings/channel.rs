//! The replies as a handler, which streams them from `writability`.

use std::sync::Arc;
use std::time::Duration;

use bareloop::sim::{Failure, Simulated, Simulation};
use bareloop::{Channel, Handler, Listener, Result};

use super::steps::Rest;
use super::{Ender, Exchange, FAILED, Hitch, World, loop_ender};
use crate::tight_limits;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    FirstPart,
    /// Paused, until the channel's timer.
    Waiting,
    SecondPart,
    Done,
}

/// It keeps the default `end_of_input` and `error`.
struct Replier {
    world: Arc<World>,
    exchange: Option<Arc<Exchange>>,
    phase: Phase,
    sent: usize,
}

impl Replier {
    /// Writes for as long as the channel is writable and the reply is not waiting.
    fn produce(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        let Some(exchange) = self.exchange.clone() else { return Ok(()) };
        loop {
            let part = match self.phase {
                Phase::FirstPart => &exchange.reply[self.sent..exchange.hitch_at],
                Phase::SecondPart => &exchange.reply[self.sent..],
                Phase::Waiting | Phase::Done => return Ok(()),
            };
            if part.is_empty() {
                self.end_part(channel, &exchange)?;
            } else if channel.is_writable() {
                let len = part.len().min(channel.room());
                channel.write(&part[..len])?;
                self.sent += len;
            } else {
                return Ok(());
            }
        }
    }

    fn end_part(&mut self, channel: &mut Channel<'_>, exchange: &Arc<Exchange>) -> Result<()> {
        if std::mem::replace(&mut self.phase, Phase::Done) == Phase::SecondPart {
            if !exchange.stays_open {
                channel.close();
            }
            return Ok(());
        }
        self.phase = match exchange.hitch {
            Hitch::None => Phase::SecondPart,
            Hitch::Fail => return Err(FAILED),
            Hitch::TimeOut => {
                channel.set_write_timeout(Some(exchange.delay));
                Phase::SecondPart
            }
            Hitch::Abort => {
                channel.abort();
                Phase::Done
            }
            Hitch::Job => {
                let (id, job) =
                    (channel.id(), self.world.pool.run(self.world.work(exchange.delay)));
                job.on_loop(&channel.context().handle(), move |context, _| {
                    if let Some(mut channel) = context.channel(id) {
                        channel.set_timer(Duration::ZERO);
                    }
                })?;
                Phase::Waiting
            }
            Hitch::Steps => {
                let (world, exchange) = (self.world.clone(), exchange.clone());
                return Rest { world, exchange, taken: 0 }.take_step(channel);
            }
            Hitch::Sleep => {
                channel.set_timer(exchange.delay);
                Phase::Waiting
            }
        };
        if self.phase == Phase::Waiting {
            channel.pause_reading();
        }
        Ok(())
    }
}

impl Handler for Replier {
    fn read(&mut self, channel: &mut Channel<'_>, request: &[u8]) -> Result<()> {
        self.exchange = Some(self.world.begin_reply(request[0]));
        self.produce(channel)
    }

    fn writability(&mut self, channel: &mut Channel<'_>, _: bool) -> Result<()> {
        self.produce(channel)
    }

    fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.phase = Phase::SecondPart;
        channel.resume_reading();
        self.produce(channel)
    }
}

pub(super) fn start(
    sim: &mut Simulation,
    listener: Listener<Simulated>,
    world: Arc<World>,
) -> Result<Ender, Failure> {
    let config = tight_limits(sim.random());
    let factory =
        move || Replier { world: world.clone(), exchange: None, phase: Phase::FirstPart, sent: 0 };
    let mut event_loop = sim.builder().serve(config, factory)?;
    event_loop.listen(listener)?;
    let handle = sim.spawn_loop("server", event_loop);
    Ok(loop_ender(sim.random(), handle))
}
