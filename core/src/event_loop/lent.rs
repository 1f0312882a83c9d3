//! How a callback reaches its loop's service, whose type the loop's own code cannot name.

use core::any::Any;

use crate::error::Result;

/// Turns a service's state into the trait object `T` that its own layer works with.
pub(crate) type View<T> = fn(&mut dyn Any) -> Option<&mut T>;

/// What a graceful shutdown asks of a loop's async runtime.
pub(crate) trait Drain {
    /// Drains the listeners, and returns whether no work is outstanding. `is_still` says that no task
    /// has run for a quiet period, and `is_awaited` that a server has clients who wait for room.
    /// A sleep that ends after `horizon` is taken for an idle timeout.
    fn drain(&self, is_still: bool, is_awaited: bool, horizon: crate::time::Instant) -> bool;

    /// The descriptor of each socket, and whether a task is waiting for it.
    #[cfg(feature = "sim")]
    fn sockets(&self) -> alloc::vec::Vec<(i32, bool)>;
}

/// Messages for one handler, and a stage in which its writes can gather. It is given the first message, and
/// each further one for as long as it has used nothing but the stage.
pub(crate) struct Burst<'a> {
    /// Those that it has yet to be given.
    pub(crate) messages: &'a [&'a [u8]],
    pub(crate) stage: &'a mut [u8],
}

/// The handlers of a loop's channels, apart from one that is running.
pub(crate) trait Handlers {
    /// `target` is the service, the loop's scheduler and a channel's index.
    fn write_messages(
        &self,
        target: (Lent<'_>, &mut dyn Any, u32),
        burst: &mut Burst<'_>,
    ) -> Result<()>;

    /// Gives a channel the handler in this `Option`, and returns whether it could.
    fn set(&self, index: u32, handler: &mut dyn Any) -> bool;
}

/// A service's state, in a form that names neither its layer nor its platform.
pub struct Lent<'a> {
    pub(crate) value: &'a mut dyn Any,
    /// A [`View`] of `value`.
    pub(crate) view: &'static dyn Any,
    pub(crate) runtime: Option<&'a dyn Drain>,
    pub(crate) handlers: Option<&'a dyn Handlers>,
}

impl Lent<'_> {
    pub(crate) fn get<T: ?Sized + 'static>(&mut self) -> Option<&mut T> {
        self.view.downcast_ref::<View<T>>()?(self.value)
    }
}
