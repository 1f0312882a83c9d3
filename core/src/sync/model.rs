//! What the loom models share.

/// Loom cannot bound a spin, so its own mutex stands in for the lock.
pub(crate) struct Lock<T>(loom::sync::Mutex<T>);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        action(&mut self.lock())
    }

    pub(crate) fn lock(&self) -> Locked<'_, T> {
        self.0.lock().unwrap()
    }
}

pub(crate) type Locked<'a, T> = loom::sync::MutexGuard<'a, T>;

/// A loom thread with a stack that a loop or a port fits on.
#[cfg(feature = "sim")]
pub(crate) fn spawn<T: Send + 'static>(
    body: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    loom::thread::Builder::new().stack_size(1 << 17).spawn(body).unwrap()
}

/// Runs `body` under every schedule with at most so many preemptions.
#[cfg(feature = "sim")]
pub(crate) fn check_interleavings(preemptions: usize, body: fn()) {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(preemptions), 100_000);
    model.check(move || spawn(body).join().unwrap());
}

/// Lets loom run another thread.
pub(crate) fn relax() {
    loom::thread::yield_now();
}
