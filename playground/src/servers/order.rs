//! A request as four events, E1 to E4, which mean something only in that order.

use std::sync::Arc;

use bareloop::file::Pool;
use bareloop::sim::Simulated;
use bareloop::{Channel, Result};

use super::application::{Application, Request};
use super::replies::reply;
use crate::units::micros;

#[derive(Clone, Copy)]
enum Event {
    Decode,
    Handle,
    Write,
    Close,
}

pub fn dispatch(
    app: &Arc<Application>,
    pool: Option<&Pool<Simulated>>,
    channel: &mut Channel<'_>,
    request: Request,
) -> Result<()> {
    let pool = pool.filter(|_| app.settings.events == crate::scenario::Events::SharedQueue);
    let close = request.then_close.then_some(Event::Close);
    for event in [Event::Decode, Event::Handle, Event::Write].into_iter().chain(close) {
        let (app, worker, home) = (app.clone(), app.clone(), channel.handle());
        match pool {
            // They leave the queue in order. But any free thread takes the next, and a short
            // event finishes before a long one that began earlier.
            Some(pool) => pool.run(move || event.work(&worker, request)).then(move |_| {
                _ = home.post(move |channel| event.apply(&app, channel, request));
            })?,
            // One thread and one queue: each event ends before the next begins.
            None => home.post(move |channel| {
                event.work(&app, request)?;
                event.apply(&app, channel, request)
            })?,
        }
    }
    Ok(())
}

impl Event {
    /// Most of a request's time goes to making the reply. A close takes next to none.
    fn work(self, app: &Application, request: Request) -> Result<()> {
        let (name, tenths) = match self {
            Self::Decode => ("E1 decode", 1),
            Self::Handle => ("E2 handle", 2),
            Self::Write => ("E3 write", 6),
            Self::Close => ("E4 close", 1),
        };
        app.kernel.spend_on(name, micros(request.work_us) * tenths / 10);
        if matches!(self, Self::Handle) && request.reads_file { app.read_file() } else { Ok(()) }
    }

    fn apply(self, app: &Application, channel: &mut Channel<'_>, request: Request) -> Result<()> {
        match self {
            Self::Decode | Self::Handle => Ok(()),
            Self::Write => reply(app, channel, Request { then_close: false, ..request }),
            Self::Close => reply(app, channel, Request { reply_bytes: 0, ..request }),
        }
    }
}
