//! Replies that are sent in random steps. Each step writes a piece in some way, may fail or ignore a
//! refusal, and has the next step taken later.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bareloop::port::PortStream;
use bareloop::sim::{Random, Simulated};
use bareloop::task::{AsyncStream, Runtime, yield_now};
use bareloop::{Channel, Context, Error, Result};

use super::{Exchange, FAILED, World};
use crate::micros;

pub(super) struct Step {
    piece: Range<usize>,
    /// Picks one of the API's ways to write, and to go on later.
    ways: [usize; 2],
    delay: Duration,
    /// It passes over a write that is refused.
    is_careless: bool,
    fails: bool,
}

pub(super) fn plan(random: &mut Random, mut rest: Range<usize>) -> Vec<Step> {
    let next = || {
        let len = random.range(1..rest.len().max(1) * 2).min(rest.len());
        let piece = rest.start..rest.start + len;
        rest.start = piece.end;
        (len > 0).then(|| Step {
            piece,
            ways: [(); 2].map(|()| random.range(0..60)),
            delay: micros(random, 4000),
            is_careless: random.one_in(2),
            fails: random.one_in(8),
        })
    };
    std::iter::from_fn(next).collect()
}

/// The steps that are left of a channel's reply.
pub(super) struct Rest {
    pub(super) world: Arc<World>,
    pub(super) exchange: Arc<Exchange>,
    pub(super) taken: usize,
}

impl Rest {
    pub(super) fn take_step(self, channel: &mut Channel<'_>) -> Result<()> {
        let (world, exchange) = (self.world.clone(), self.exchange.clone());
        let Some(step) = exchange.steps.get(self.taken) else {
            if !exchange.stays_open {
                channel.close();
            }
            return Ok(());
        };
        let (piece, way) = (exchange.reply[step.piece.clone()].to_vec(), step.ways[0] % 3);
        let written = match way {
            0 => channel.write(&piece),
            1 => channel.write_buffer(piece).map_err(Error::from),
            _ => channel.handle().write(piece).map_err(Error::from),
        };
        written.or_else(|error| if step.is_careless { Ok(()) } else { Err(error) })?;
        if step.fails {
            return Err(FAILED);
        }
        let (rest, id) = (Self { taken: self.taken + 1, ..self }, channel.id());
        // Only the handle's own queue keeps the order after a write through it.
        if way == 2 {
            return Ok(channel.handle().post(|channel| rest.take_step(channel))?);
        }
        let go_on = move |context: &mut Context<'_>| {
            context.channel(id).map_or(Ok(()), |mut channel| rest.take_step(&mut channel))
        };
        let mut context = channel.context();
        match step.ways[1] % 4 {
            0 => context.post(go_on)?,
            1 => context.handle().post(go_on)?,
            2 => _ = context.schedule(step.delay, go_on)?,
            _ => {
                let job = world.pool.run(world.work(step.delay));
                job.on_loop(&context.handle(), |context, _| go_on(context))?;
            }
        }
        Ok(())
    }
}

/// A failure is the inner `Err`, or the outer one some time after the stream was dropped.
pub(super) async fn take_in_a_task(
    runtime: &Runtime<Simulated>,
    mut stream: AsyncStream<Simulated>,
    exchange: &Exchange,
) -> Result<Result<()>> {
    for step in &exchange.steps {
        let work = async {
            stream.write_all(&exchange.reply[step.piece.clone()]).await?;
            runtime.sleep(step.delay).await
        };
        let limit = Duration::from_micros(500 * step.ways[0] as u64);
        match runtime.timeout(limit, work).await {
            Err(_) if step.is_careless => return Ok(Ok(())),
            outcome => outcome??,
        }
        if step.fails {
            drop(stream);
            match step.ways[1] % 3 {
                0 => return Ok(Err(FAILED)),
                1 => yield_now().await,
                _ => runtime.sleep(step.delay).await?,
            }
            return Err(FAILED);
        }
    }
    Ok(Ok(()))
}

/// A careless step starts the next without waiting for its own write, which may then be refused.
pub(super) fn take_on_a_port(
    stream: &PortStream<Simulated>,
    exchange: Arc<Exchange>,
    taken: usize,
) {
    let Some(step) = exchange.steps.get(taken) else { return };
    let write = stream.write_all(exchange.reply[step.piece.clone()].to_vec());
    if step.is_careless {
        _ = write.then(drop);
        return take_on_a_port(stream, exchange, taken + 1);
    }
    _ = write.then(move |sent| {
        if sent.result.is_ok() {
            take_on_a_port(&sent.stream, exchange, taken + 1);
        }
    });
}
