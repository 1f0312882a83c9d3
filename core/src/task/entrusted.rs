//! A port's streams that tasks have dropped. Like the runtime's own, each waits to see how its task fares.

use crate::sync::polling::Dropped;
use crate::time::Instant;

/// With more than this many, the oldest ends as if its time were up.
const CAPACITY: usize = 16;

#[derive(Default)]
pub(super) struct Entrusted {
    /// Each with its task, and with the end of its wait. The oldest is first.
    waiting: [Option<(u32, Instant, Dropped)>; CAPACITY],
}

impl Entrusted {
    pub(super) fn add(&mut self, task: u32, until: Instant, stream: Dropped) {
        if self.waiting[CAPACITY - 1].is_some() {
            let mut is_oldest = true;
            self.end(true, |_, _| core::mem::take(&mut is_oldest));
        }
        let vacant = self.waiting.iter().position(Option::is_none).unwrap_or(CAPACITY - 1);
        self.waiting[vacant] = Some((task, until, stream));
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.waiting[0].as_ref().map(|(_, until, _)| *until)
    }

    /// Ends the streams whose task and time `is_over` chooses, cleanly or with a reset.
    pub(super) fn end(&mut self, is_clean: bool, mut is_over: impl FnMut(u32, Instant) -> bool) {
        let mut next = 0;
        while let Some(Some((task, until, stream))) = self.waiting.get_mut(next) {
            if is_over(*task, *until) {
                is_clean.then(|| stream.mend());
                self.waiting[next] = None;
                self.waiting[next..].rotate_left(1);
            } else {
                next += 1;
            }
        }
    }
}
