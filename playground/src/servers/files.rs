//! A request that needs a file. A regular file is always "ready", so a read of it just blocks.

use std::sync::Arc;

use bareloop::file::Pool;
use bareloop::sim::Simulated;
use bareloop::{Channel, Result};

use super::application::{Application, Request};
use super::replies::reply;

pub fn serve(
    app: &Arc<Application>,
    pool: Option<&Pool<Simulated>>,
    channel: &mut Channel<'_>,
    request: Request,
) -> Result<()> {
    app.work(Request { reads_file: false, ..request })?;
    let Some(pool) = pool else {
        // Every other channel of this loop now waits for the disk too.
        app.read_file()?;
        return reply(app, channel, request);
    };
    // A pool thread does the waiting, and the result comes back to this loop as a task.
    let (reader, app, id) = (app.clone(), app.clone(), channel.id());
    let job = pool.run(move || reader.read_file());
    Ok(job.on_loop(&channel.context().handle(), move |context, read| {
        read??;
        let Some(mut channel) = context.channel(id) else { return Ok(()) };
        // A task's error belongs to no channel, so nothing else would end this one.
        reply(&app, &mut channel, request).inspect_err(|_| channel.abort())
    })?)
}
