//! Step 9: the service with no std and no heap.
#![no_std]
#![no_main]

mod start;

use core::cell::RefCell;
use core::fmt::Write;
use core::time::Duration;

use bareloop::pipeline::{Inbound, LineEncoder, Lines, Next, Pipeline};
use bareloop::{ChannelConfig, Context, EventLoop, Handler, Listener, LoopConfig};
use bareloop::{Result, StaticMemory};
use heapless::index_map::FnvIndexMap;
use start::counts;

const MINUTE: Duration = Duration::from_secs(60);

/// Up to 1024 names, of up to 32 bytes each.
pub type Counts = RefCell<FnvIndexMap<heapless::Vec<u8, 32>, u64, 1024>>;

struct Session(&'static Counts);

impl Session {
    fn hit(&self, name: &[u8]) -> Option<u64> {
        let mut counts = self.0.borrow_mut();
        let count = counts.entry(name.try_into().ok()?).or_insert(0).ok()?;
        *count += 1;
        Some(*count)
    }
}

impl Inbound<[u8], [u8]> for Session {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        let mut reply = heapless::String::<64>::new();
        _ = match line.strip_prefix(b"hit ").map(|name| self.hit(name)) {
            Some(Some(count)) => write!(reply, "{count}"),
            Some(None) => write!(reply, "error: too many names, or too long a name"),
            None => write!(reply, "error: unknown command"),
        };
        next.write(reply.as_bytes())
    }
}

fn handler() -> impl Handler {
    Pipeline::new().decode(Lines::<256>::new()).outbound(LineEncoder::LF).inbound(Session(counts()))
}

const LOOP: LoopConfig = LoopConfig::new().max_tasks(0).max_timers(1).max_futures(0);
const CHANNELS: ChannelConfig = ChannelConfig::new().max_connections(64).shared_chunks(16);
const SIZE: usize = LOOP.memory_size() + CHANNELS.memory_size_for(&handler);
static MEMORY: StaticMemory<SIZE> = StaticMemory::new();

fn serve(listener: Listener) -> Result<()> {
    let builder = EventLoop::builder().config(LOOP).memory(MEMORY.take()?);
    let mut event_loop = builder.serve(CHANNELS, handler)?;
    let clear = |_: &mut Context<'_>| counts().borrow_mut().clear();
    event_loop.context().schedule_at_fixed_rate(MINUTE, MINUTE, clear)?;
    event_loop.listen(listener)?;
    event_loop.run()
}
