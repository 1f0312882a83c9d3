//! Finding that hyper waits for the head of a request, which is when it can be taken apart.
//!
//! hyper has no call that says so, but it polls its timer for that head exactly then. So this is a
//! timer that never fires, and tells the link of each poll.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::rt;

use super::patience::Awaited;
use super::tunnel::polled_link;

/// Its clock stands still at this moment.
#[derive(Clone, Copy)]
pub(super) struct HeadWatch(pub(super) Instant);

impl rt::Timer for HeadWatch {
    fn sleep(&self, _: Duration) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(*self)
    }

    fn sleep_until(&self, _: Instant) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(*self)
    }

    fn now(&self) -> Instant {
        self.0
    }

    fn reset(&self, _: &mut Pin<Box<dyn rt::Sleep>>, _: Instant) {}
}

impl Future for HeadWatch {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        if let Some((_, lent)) = polled_link() {
            lent.0.borrow_mut().reads_for = Awaited::Request;
        }
        Poll::Pending
    }
}

impl rt::Sleep for HeadWatch {}
