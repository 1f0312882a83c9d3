//! Five services around one table: StatsD over TCP and UDP, Prometheus, Graphite and an admin socket.

mod totals;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use bareloop::pipeline::{Inbound, Lines, Next, Pipeline};
use bareloop::{
    Channel, Datagram, Error, Handler, Listener, Platform, Result, ServiceList, Services,
};
pub use totals::MAX_NAMES;
use totals::{MAX_LINE, Totals};

use crate::http;

const INTERVAL: Duration = Duration::from_secs(1);
/// Long enough to send a lost SYN twice more.
const LAST_ATTEMPT: Duration = Duration::from_secs(4);

#[derive(Clone)]
struct Table(Arc<Mutex<Totals>>);

impl Table {
    fn lock(&self) -> MutexGuard<'_, Totals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Statsd(Table);

impl Statsd {
    fn new(table: Table) -> Self {
        table.lock().sources += 1;
        Self(table)
    }
}

impl Drop for Statsd {
    fn drop(&mut self) {
        self.0.lock().sources -= 1;
    }
}

impl Inbound<[u8], [u8]> for Statsd {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], _: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.0.lock().take(line);
        Ok(())
    }
}

struct Admin(Table);

impl Inbound<[u8], [u8]> for Admin {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        match line.trim_ascii() {
            b"status" => next.write(self.0.lock().status().as_bytes()),
            _ => next.write(b"the only command is status\n"),
        }
    }
}

struct Graphite {
    table: Table,
    is_ending: bool,
}

impl Handler for Graphite {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.table.lock().is_forwarding = true;
        self.timer(channel)
    }

    fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn timer(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        let mut totals = self.table.lock();
        let is_done = self.is_ending && totals.reported == totals.lines;
        if is_done && totals.sources == 0 {
            channel.close();
            return Ok(());
        }
        channel.set_timer(if self.is_ending { crate::QUIET_PERIOD } else { INTERVAL });
        // An upstream that is behind skips this report, and gets newer totals in the next.
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        if !is_done
            && channel.queued() == 0
            && channel.try_write(totals.for_graphite(seconds).as_bytes())?
        {
            totals.reported = totals.lines;
        }
        Ok(())
    }

    /// The upstream has left. In a shutdown, a clean end would say that it is owed nothing more.
    fn end_of_input(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        channel.abort();
        Ok(())
    }

    /// It goes on until every source of lines has closed, and their last has been reported.
    fn shutdown(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.is_ending = true;
        channel.set_timer(crate::QUIET_PERIOD);
        Ok(())
    }

    /// `status` tells of an upstream that is down.
    fn error(&mut self, channel: &mut Channel<'_>, _: Error) -> Result<()> {
        channel.abort();
        Ok(())
    }

    fn closed(&mut self, _: &mut Channel<'_>) {
        self.table.lock().is_forwarding = false;
    }
}

/// What a gateway needs beside its server's own listener, which takes StatsD over TCP.
pub struct Gateway<P: Platform> {
    /// For StatsD over UDP.
    pub datagrams: Datagram<P>,
    /// For Prometheus.
    pub metrics: Listener<P>,
    /// For `status`.
    pub admin: Listener<P>,
    /// Graphite's address.
    pub upstream: String,
    /// At most [`MAX_NAMES`].
    pub max_names: usize,
}

impl<P: Platform> Gateway<P> {
    /// Gives its services, with an empty table.
    pub fn services(self) -> Services<impl ServiceList + Send + Sync + 'static, P> {
        let table = Table(Arc::new(Totals::new(self.max_names).into()));
        let [input, scraped, asked, forwarded] = core::array::from_fn(|_| table.clone());
        let statsd = move || {
            Pipeline::new()
                .decode(Lines::<MAX_LINE>::truncating())
                .inbound(Statsd::new(input.clone()))
        };
        let pages: http::Pages =
            Arc::new(move |path| (path == "/metrics").then(|| scraped.lock().for_prometheus()));
        Services::new(statsd.clone())
            .datagram(self.datagrams, statsd)
            .listen(self.metrics, move || http::pages(pages.clone()))
            .listen(self.admin, move || {
                Pipeline::new().decode(Lines::<80>::truncating()).inbound(Admin(asked.clone()))
            })
            .connect_to_the_end(self.upstream, LAST_ATTEMPT, move || Graphite {
                table: forwarded.clone(),
                is_ending: false,
            })
    }
}
