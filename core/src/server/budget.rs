//! How much memory a server takes, and how a budget is divided among the program, the kernel's socket
//! buffers and the loops.

use alloc::sync::Arc;

use super::boss::Boss;
use super::builder::Server;
use super::plan::{BOSS_CONFIG, Plan};
use crate::channel::{ChannelConfig, Handler, Limits};
use crate::error::{Error, Result};
use crate::sys::Platform;

const KIB: usize = 1024;

/// For the program's code and libraries, and for each thread's stack.
const PROGRAM: usize = 2560 * KIB;
const THREAD: usize = 64 * KIB;

/// The least that Linux gives a socket's two buffers, with some to spare, and the most that is of use.
const SOCKET: (usize, usize) = (12 * KIB, 8 * KIB * KIB);

/// A datagram socket holds every peer's bursts, so it gets the buffers of this many streams. At the
/// least, that is room for the largest datagram in each direction.
const DATAGRAM_WEIGHT: usize = 22;
const DATAGRAM_BATCH: u32 = 4;

const FEW_CONNECTIONS: u32 = 48;
const ENOUGH_CONNECTIONS: u32 = 112;

/// The least that a worker's service needs for its share of the channels: bytes, and sockets.
pub(super) type Least<'a> = &'a dyn Fn(ChannelConfig) -> (usize, u32);

impl<P: Platform, O> Server<P, O> {
    /// Keeps the server within `bytes`. That covers its loops, the kernel's buffers for its sockets,
    /// and 2.5 MiB for the program's code.
    /// What your own handlers allocate comes on top.
    ///
    /// Every size that you have not set follows from the budget, [`Self::max_connections`] too. If the
    /// budget is too small, the server fails to start, with the least that would do.
    /// [`Self::on_limits`] reports the sizes. The listeners share a backlog of half of the connections, and
    /// each has 16 more.
    ///
    /// A slow peer can hold a whole reply of [`max_output`](ChannelConfig::max_output). So that it holds up
    /// nobody, each worker gets room for two and a quarter of those before the server gets more than 48
    /// connections. A server with several [`Services`](crate::Services) needs three and a quarter at the
    /// least. If your replies are short or lent, lower `max_output`, and a small budget goes further.
    ///
    /// A datagram socket gets the buffers of 22 streams, whatever size you have set, so one that you adopt
    /// yourself needs [`Self::spare_datagrams`]. Linux may fill one packet of up to 64 KiB beyond a send
    /// buffer, for a peer that had a large window and has stopped reading.
    ///
    /// ```
    /// use bareloop::{Server, pipeline::Pipeline};
    ///
    /// Server::bind("127.0.0.1:0")?.memory_budget(8 << 20).serve(Pipeline::new)?;
    ///
    /// let crowded = Server::bind("127.0.0.1:0")?.memory_budget(8 << 20).max_connections(10_000);
    /// assert!(crowded.serve(Pipeline::new).is_err());
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.plan.budget = Some(bytes);
        self
    }

    /// Calls `hook` with the limits that the server has settled on, before it starts any loop. Several are
    /// called in turn.
    ///
    /// ```
    /// use bareloop::{Server, pipeline::Pipeline};
    ///
    /// let server = Server::bind("127.0.0.1:0")?.memory_budget(8 << 20);
    /// server.on_limits(|limits| println!("{limits:?}")).serve(Pipeline::new)?;
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn on_limits(mut self, hook: impl Fn(Limits) + Send + Sync + 'static) -> Self {
        self.plan.on_limits.push(Arc::new(hook));
        self
    }

    /// Returns the bytes that all its loops will reserve, with handlers of type `H`. Only the pages
    /// that they use become resident. Threads' stacks and the kernel's socket buffers come on top.
    pub fn memory_size<H: Handler>(&self) -> usize {
        let mut plan = self.plan.clone();
        _ = plan.fit::<H>();
        plan.reserved(plan.each, plan.each.memory_size::<H>())
    }
}

impl<P: Platform> Plan<P> {
    /// The bytes of all the loops, if each worker has these channels, and its service takes `service`.
    pub(super) fn reserved(&self, each: ChannelConfig, service: usize) -> usize {
        let (workers, worker) = (self.workers as usize, self.worker_loop(each).memory_size());
        let boss = BOSS_CONFIG.memory_size() + Boss::<P>::memory_size(workers);
        let all = worker.saturating_add(service).saturating_mul(workers);
        all.saturating_add(if self.has_boss() { boss } else { 0 })
    }

    /// The default batch of a worker's channels or runtime. `None` leaves it to the memory that there is.
    pub(super) fn datagram_batch(&self, has_datagrams: bool) -> Option<u32> {
        if has_datagrams { self.budget.map(|_| DATAGRAM_BATCH) } else { Some(0) }
    }

    /// Settles the sizes of each worker's channels.
    pub(crate) fn fit<H: Handler>(&mut self) -> Result<()> {
        self.fit_beside::<H>(&|_| (0, 0))
    }

    /// As [`Self::fit`], on workers that also have `other`.
    pub(super) fn fit_beside<H: Handler>(&mut self, other: Least<'_>) -> Result<()> {
        let batch = self.datagram_batch(self.datagram_sockets() > 0);
        self.channels.datagram_batch = self.channels.datagram_batch.or(batch);
        let least = |each: ChannelConfig| {
            let (bytes, sockets) = other(each);
            (
                each.frugal::<H>(0).memory_size::<H>().saturating_add(bytes),
                each.slots().saturating_add(sockets),
            )
        };
        self.each = match self.divide(&least, self.channels.headroom())? {
            Some(block) => self.each.frugal::<H>(block - other(self.each).0),
            None => self.each.roomy::<H>(self.allowance / 4 / self.workers as usize),
        };
        Ok(())
    }

    /// The least budget for these channels, and how many sockets' worth of buffers is in that.
    fn least(&self, channels: ChannelConfig, least: Least<'_>) -> (usize, usize) {
        let (each, workers) = (channels.share(self.workers), self.workers as usize);
        let (service, sockets) = least(each);
        // One that waits to be accepted has only its receive buffer in use.
        let waiting = self.backlog(each.max_connections) as usize * self.listeners / 2;
        let sockets = (sockets as usize).saturating_add(waiting).saturating_mul(workers);
        let sockets =
            sockets.saturating_add(self.datagram_sockets().saturating_mul(DATAGRAM_WEIGHT));
        let program = PROGRAM + THREAD * (workers + usize::from(self.has_boss()));
        (
            sockets
                .saturating_mul(SOCKET.0)
                .saturating_add(self.reserved(each, service))
                .saturating_add(program),
            sockets,
        )
    }

    /// Gives each worker its share of the connections. Under a budget, it also settles their number
    /// and their buffers, and returns the bytes that are left for each worker's service. That
    /// would like `headroom` more than its least.
    pub(super) fn divide(&mut self, least: Least<'_>, headroom: usize) -> Result<Option<usize>> {
        self.channels =
            self.max_connections.into_iter().fold(self.channels, ChannelConfig::max_connections);
        self.check()?;
        self.each = self.channels.share(self.workers);
        let Some(budget) = self.budget else { return Ok(None) };
        // Connections and the pool take turns. With one and a quarter replies to spare, no one slow
        // peer can hold up the small replies of others.
        let headroom = headroom.saturating_mul(self.workers as usize);
        let fits = |channels: ChannelConfig| {
            let more = match channels.max_connections {
                count if count <= FEW_CONNECTIONS => 0,
                ..=ENOUGH_CONNECTIONS => headroom / 8 * 5,
                _ => headroom + headroom / 2,
            };
            self.least(channels, least).0.saturating_add(more) <= budget
        };
        self.channels = self.channels.thinned(fits);
        self.each = self.channels.share(self.workers);
        let (needed, sockets) = self.least(self.channels, least);
        let spare = budget.checked_sub(needed).ok_or(Error::numbered(
            "the memory budget is too small: the least that would do, in KiB,",
            needed.div_ceil(KIB).try_into().unwrap_or(u32::MAX),
        ))?;
        // The sockets get half of the rest, since their buffers are what makes a connection fast.
        let more = (spare.saturating_sub(headroom) / 2 / sockets).min(SOCKET.1 - SOCKET.0);
        self.each.socket_buffers = (SOCKET.0 + more) as u32;
        self.each.datagram_budget.sockets = self.spare_datagrams;
        self.each.datagram_budget.buffers =
            (DATAGRAM_WEIGHT * (SOCKET.0 + more)).min(SOCKET.1) as u32;
        Ok(Some(least(self.each).0 + (spare - more * sockets) / self.workers as usize))
    }
}
