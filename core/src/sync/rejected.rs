//! The error of a call that hands its value back.

use core::fmt;

use crate::error::Error;
use crate::memory::{Inline, erasable};

/// A hole in a stream, where a write was refused. Dropping it resets the stream.
pub(crate) trait Hole: Send + Sync {
    /// The writer has taken its value back, so what it writes next is its own choice.
    fn mend(&mut self);
}

erasable!(Hole);

/// An error that hands your value back, because a queue or a table was full or closed. Take the
/// value with [`Self::into_inner`] to try again.
///
/// `?` drops the value, and passes the reason on as an [`Error`] or a `std::io::Error`.
///
/// If the value was meant for a stream, that stream now lacks it. So dropping this error resets the
/// stream, and so does closing the stream while you hold it. To try again, or to skip the value on
/// purpose, call [`Self::into_inner`]. With a [`ChannelHandle`](crate::ChannelHandle), you can also
/// ask for [room](crate::ChannelHandle::room), and then write a copy.
///
/// ```
/// fn post(handle: &bareloop::Handle) -> std::io::Result<()> {
///     handle.post(|_| ())?;
///     Ok(())
/// }
///
/// let outlived = bareloop::EventLoop::new()?.handle();
/// assert_eq!(post(&outlived).unwrap_err().to_string(), "the event loop has stopped");
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Rejected<T> {
    value: T,
    error: Error,
    hole: Option<Inline<dyn Hole, 32>>,
}

impl<T> Rejected<T> {
    pub(crate) const fn new(value: T, error: Error) -> Self {
        Self { value, error, hole: None }
    }

    pub(crate) fn leaving(self, hole: impl Hole + 'static) -> Self {
        Self { hole: Some(Inline::new(hole)), ..self }
    }

    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Rejected<U> {
        Rejected { value: change(self.value), error: self.error, hole: self.hole }
    }

    /// Returns the reason why the value was not taken.
    pub const fn error(&self) -> Error {
        self.error
    }

    /// Returns the value, unused.
    pub fn into_inner(self) -> T {
        self.hole.into_iter().for_each(|mut hole| hole.mend());
        self.value
    }
}

impl<T> From<Rejected<T>> for Error {
    fn from(rejected: Rejected<T>) -> Self {
        rejected.error
    }
}

#[cfg(feature = "std")]
impl<T> From<Rejected<T>> for std::io::Error {
    fn from(rejected: Rejected<T>) -> Self {
        rejected.error.into()
    }
}

impl<T> fmt::Debug for Rejected<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, out)
    }
}

impl<T> fmt::Display for Rejected<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, out)
    }
}

impl<T> core::error::Error for Rejected<T> {}
