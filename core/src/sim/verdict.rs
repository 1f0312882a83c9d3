//! What goals and loops tell their simulation, from inside a step.

use alloc::string::String;
use alloc::sync::Arc;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::failure::Failure;
use crate::error::{Error, ErrorKind};
use crate::observe::Activity;
use crate::sync::Lock;
use crate::sys::simulated::Simulated;

pub(super) struct Verdict {
    has_failed: AtomicBool,
    /// That of the first goal to fail.
    failure: Lock<Option<Failure>>,
    has_panicked: AtomicBool,
    /// The last error on any loop. A panic stays here until it is taken.
    last_error: Lock<Option<(Activity, Error)>>,
}

impl Verdict {
    pub(super) fn new() -> Arc<Self> {
        let (failure, last_error) = (Lock::new(None), Lock::new(None));
        Arc::new(Self { has_failed: false.into(), failure, has_panicked: false.into(), last_error })
    }

    pub(super) fn fail(&self, failure: Failure) {
        self.failure.with(|first| _ = first.get_or_insert(failure));
        self.has_failed.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn failure(&self) -> Option<Failure> {
        self.has_failed.load(Relaxed).then(|| self.failure.with(|it| it.clone()))?
    }

    pub(super) fn note_error(&self, activity: Activity, error: Error) {
        if !self.has_panicked.fetch_or(error.kind() == ErrorKind::Panicked, Relaxed) {
            self.last_error.with(|last| *last = Some((activity, error)));
        }
    }

    pub(super) fn last_error(&self) -> Option<(Activity, Error)> {
        self.last_error.with(|last| *last)
    }

    /// Where a callback has panicked since this was last called.
    #[inline]
    pub(super) fn take_panic(&self) -> Option<Activity> {
        self.has_panicked.load(Relaxed).then(|| self.has_panicked.store(false, Relaxed))?;
        self.last_error().map(|(activity, _)| activity)
    }
}

crate::opaque::opaque_debug!([] Verdict);

/// The state of a [`Goal`](super::Goal).
pub(super) struct Aim {
    /// As a failure names it.
    pub(super) name: String,
    /// The process that it belongs to.
    pub(super) platform: Simulated,
    pub(super) is_settled: AtomicBool,
}

impl Aim {
    pub(super) fn is_open(&self) -> bool {
        !self.is_settled.load(Relaxed) && !self.platform.is_dead()
    }
}
