//! The wait for lingering streams at the end of a runtime or a port, when no loop is left to do it.

use core::time::Duration;

use super::linger::{LOOK, PATIENCE};
use crate::selector::{Selector, WakerKind};
use crate::sys::{Event, MAX_EVENTS, Platform, Timeout};

/// Blocks a thread that is about to close lingering streams, until the bytes that they owe are none
/// or have stalled. A simulated thread cannot block, and returns at once.
pub(crate) fn wait_out<P: Platform>(platform: &P, mut owed: impl FnMut() -> usize) {
    let (mut least, mut since) = (owed(), platform.now());
    let clock = (least > 0).then(|| Selector::new_with(platform.clone(), WakerKind::Native));
    let Some(Ok(mut clock)) = clock else { return };
    while least > 0 && platform.now() - since < LOOK * PATIENCE {
        let pause = ((platform.now() - since) / 4).max(Duration::from_micros(200));
        let until = Timeout::Until(platform.now() + pause.min(Duration::from_millis(50)));
        if clock.wait_once(&mut [Event::default(); MAX_EVENTS], until).is_err() {
            return;
        }
        let left = owed();
        if left < least {
            (least, since) = (left, platform.now());
        }
    }
}
