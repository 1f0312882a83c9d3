//! Step 3: counts that all connections share, and a timer that clears them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bareloop::pipeline::{IdleTimeout, Inbound, LineEncoder, Lines, Next, Pipeline};
use bareloop::{ChannelConfig, EventLoop, Listener, Result};

const MINUTE: Duration = Duration::from_secs(60);

type Counts = Rc<RefCell<BTreeMap<Vec<u8>, u64>>>;

struct Session(Counts);

impl Inbound<[u8], [u8]> for Session {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        let Some(name) = line.strip_prefix(b"hit ") else {
            return next.write(b"error: unknown command");
        };
        let mut counts = self.0.borrow_mut();
        let count = counts.entry(name.to_vec()).or_default();
        *count += 1;
        next.write(count.to_string().as_bytes())
    }
}

fn main() -> Result<()> {
    let counts = Counts::default();
    let shared = counts.clone();
    let mut event_loop = EventLoop::builder().serve(ChannelConfig::new(), move || {
        Pipeline::new()
            .inbound(IdleTimeout::new(5 * MINUTE))
            .decode(Lines::<256>::new())
            .outbound(LineEncoder::LF)
            .inbound(Session(shared.clone()))
    })?;
    let clear = move |_: &mut bareloop::Context<'_>| counts.borrow_mut().clear();
    event_loop.context().schedule_at_fixed_rate(MINUTE, MINUTE, clear)?;

    let listener = Listener::bind(bareloop_guide::address())?;
    println!("listening on {}", listener.local_address()?);
    event_loop.listen(listener)?;
    event_loop.run()
}
