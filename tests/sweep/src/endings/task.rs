//! The replies as async functions.

use std::sync::Arc;

use bareloop::sim::{Failure, Simulated, Simulation};
use bareloop::task::{AsyncListener, AsyncStream, Runtime, RuntimeConfig};
use bareloop::{Listener, Result};

use super::{Ender, FAILED, Hitch, World, loop_ender, steps};

async fn reply(
    runtime: Runtime<Simulated>,
    mut stream: AsyncStream<Simulated>,
    world: Arc<World>,
) -> Result<Result<()>> {
    let mut request = [0];
    stream.read_exact(&mut request).await?;
    let exchange = world.begin_reply(request[0]);
    let ((first, second), delay) = (exchange.parts(), exchange.delay);
    stream.write_all(first).await?;
    match exchange.hitch {
        Hitch::None => {}
        Hitch::Fail => return Err(FAILED),
        // The timeout is not passed on, so only the unfinished write shows that the reply is cut.
        Hitch::TimeOut => {
            return runtime.timeout(delay, stream.write_all(second)).await.or(Ok(Ok(())));
        }
        Hitch::Abort => {
            let (second, sleep) = (second.to_vec(), runtime.sleep(delay));
            let writer = runtime.spawn(async move { stream.write_all(&second).await })?;
            return sleep.await.map(|()| writer.abort()).map(Ok);
        }
        Hitch::Job => world.pool.run(world.work(delay)).await??,
        Hitch::Steps => return steps::take_in_a_task(&runtime, stream, &exchange).await,
        Hitch::Sleep => runtime.sleep(delay).await?,
    }
    stream.write_all(second).await?;
    if exchange.stays_open {
        stream.read(&mut request).await?;
    }
    Ok(Ok(()))
}

async fn serve(
    runtime: Runtime<Simulated>,
    mut listener: AsyncListener<Simulated>,
    world: Arc<World>,
) -> Result<()> {
    loop {
        runtime.spawn(reply(runtime.clone(), listener.accept().await?, world.clone()))?;
    }
}

pub(super) fn start(
    sim: &mut Simulation,
    listener: Listener<Simulated>,
    world: Arc<World>,
) -> Result<Ender, Failure> {
    let config = RuntimeConfig::new().max_sockets(8).max_spawned(16).max_sleeps(8);
    let (event_loop, runtime) = sim.builder().build()?.with_runtime(config)?;
    runtime.spawn(serve(runtime.clone(), runtime.listen(listener)?, world))?;
    let handle = sim.spawn_loop("server", event_loop);
    Ok(loop_ender(sim.random(), handle))
}
