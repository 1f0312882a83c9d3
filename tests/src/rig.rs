//! What a test needs to drive a loop and its clients from one thread, on any kernel.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bareloop::task::{AsyncStream, Runtime};
use bareloop::*;

use crate::client::PATIENCE;

/// A list that callbacks add to and a test reads.
pub struct Log<T>(pub Rc<RefCell<Vec<T>>>);

#[expect(clippy::new_without_default, clippy::len_without_is_empty, reason = "no test needs them")]
impl<T: Clone> Log<T> {
    /// An empty list.
    pub fn new() -> Self {
        Self(Rc::default())
    }

    /// The same list, for a callback to own.
    pub fn share(&self) -> Self {
        Self(self.0.clone())
    }

    /// Adds an entry at the end.
    pub fn push(&self, entry: T) {
        self.0.borrow_mut().push(entry);
    }

    /// A copy of the entries so far.
    pub fn get(&self) -> Vec<T> {
        self.0.borrow().clone()
    }

    /// How many entries there are.
    pub fn len(&self) -> usize {
        self.0.borrow().len()
    }
}

impl Observer for Log<Observation> {
    fn observe(&mut self, observation: Observation) {
        self.push(observation);
    }
}

/// A selector of its own, which watches `source` under token 0.
pub fn watcher<P: Platform>(
    platform: &P,
    source: &impl Source<P>,
    interest: Interest,
    trigger: Trigger,
) -> Selector<P> {
    let selector = Selector::new_with(platform.clone(), WakerKind::Native).expect("a selector");
    selector.register(source, 0, interest, trigger).expect("register");
    selector
}

/// Waits for an event of `source` that `holds`. No other selector is touched.
pub fn observe<P: Platform>(
    platform: &P,
    source: &impl Source<P>,
    interest: Interest,
    holds: fn(&Event) -> bool,
) {
    let mut selector = watcher(platform, source, interest, Trigger::Edge);
    let mut events = [Event::default(); 2];
    while !holds(
        selector.wait(&mut events, Some(PATIENCE)).expect("wait").first().expect("an event"),
    ) {}
}

/// The accepted end and the connecting end of a new connection. `options` are for the second.
pub fn pair_on<P: Platform>(
    platform: &P,
    listener: &Listener<P>,
    options: SocketOptions,
) -> (Stream<P>, Stream<P>)
where
    Listener<P>: Source<P>,
    Stream<P>: Source<P>,
{
    let address = listener.local_address().expect("an address");
    let far = Stream::connect_with(platform, address, options).expect("connect");
    observe(platform, listener, Interest::READ, Event::is_readable);
    observe(platform, &far, Interest::WRITE, Event::is_writable);
    (listener.accept().expect("accept"), far)
}

/// The connecting end and the accepted end of a new TCP connection between tasks.
pub async fn async_pair<P: Platform>(
    platform: &P,
    runtime: &Runtime<P>,
    options: SocketOptions,
) -> (AsyncStream<P>, AsyncStream<P>) {
    let listener = Listener::bind_with(platform, "127.0.0.1:0", options).expect("bind");
    let address = listener.local_address().expect("an address");
    let mut listener = runtime.listen(listener).expect("listen");
    let client = runtime.connect_with(address, options).await.expect("connect");
    (client, listener.accept().await.expect("accept"))
}

/// A test that stands in for the foreign loop around an event loop.
pub trait Driver: Sized {
    /// The time on its kernel.
    fn now(&self) -> Duration;

    /// Has the loop take one turn.
    fn turn(&mut self) -> Resume;

    /// Waits until the loop or a client has news, or `timeout` has passed.
    fn wait(&mut self, timeout: Duration);

    /// Drives the loop until `done`, which is asked after each turn.
    #[track_caller]
    fn until(&mut self, done: impl FnMut(&mut Self) -> bool) {
        assert!(self.within(PATIENCE, done), "the condition never came true");
    }

    /// As `until`, for at most `limit`. Returns whether `done` came true.
    fn within(&mut self, limit: Duration, mut done: impl FnMut(&mut Self) -> bool) -> bool {
        let deadline = self.now() + limit;
        loop {
            let resume = self.turn();
            if done(self) {
                return true;
            }
            let left = deadline.saturating_sub(self.now());
            if left.is_zero() {
                return false;
            }
            self.wait(if let Resume::Within(time) = resume { time.min(left) } else { left });
        }
    }
}
