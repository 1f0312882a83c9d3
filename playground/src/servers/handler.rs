//! The handler of each connection on an event loop.

use std::sync::Arc;

use bareloop::file::Pool;
use bareloop::sim::Simulated;
use bareloop::{Channel, Handler, Result};

use super::application::Application;
use super::replies::{reply, write_what_is_owed};
use super::{files, order, subscribers};
use crate::scenario::{Events, Role};

pub struct Responder {
    app: Arc<Application>,
    pool: Option<Arc<Pool<Simulated>>>,
}

impl Responder {
    pub fn new(app: Arc<Application>, pool: Option<Arc<Pool<Simulated>>>) -> Self {
        Self { app, pool }
    }
}

impl Handler for Responder {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        let (app, pool) = (&self.app, self.pool.as_deref());
        app.decode(bytes).try_for_each(|request| {
            match request.role {
                Role::Subscribes => return subscribers::subscribe(app, channel, request),
                Role::Publishes => subscribers::publish(app, channel, request)?,
                Role::Asks => {}
            }
            match app.settings.events {
                Events::Inline if request.reads_file => files::serve(app, pool, channel, request),
                Events::Inline => app.work(request).and_then(|()| reply(app, channel, request)),
                Events::OwnLoop | Events::SharedQueue => {
                    order::dispatch(app, pool, channel, request)
                }
            }
        })
    }

    /// The output has crossed a watermark, in one direction or the other, or has skipped messages.
    fn writability(&mut self, channel: &mut Channel<'_>, _: bool) -> Result<()> {
        subscribers::count_skipped(&self.app, channel);
        write_what_is_owed(&self.app, channel)
    }
}
