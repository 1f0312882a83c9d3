//! Non-blocking sockets and pipes, for a [`Selector`](crate::Selector) or to hand to a loop.
//!
//! Each method is one syscall. One that cannot finish at once fails with `WouldBlock`.

mod bind;
#[cfg(unix)]
mod convert;
#[cfg(all(unix, feature = "process"))]
mod convert_pipe;
#[cfg(all(unix, feature = "std"))]
mod convert_std;
#[cfg(feature = "datagram")]
mod datagram;
#[cfg(all(unix, feature = "std"))]
mod inherited;
mod listener;
mod options;
#[cfg(feature = "process")]
mod pipe;
mod spelling;
mod stream;

#[cfg(feature = "datagram")]
pub use datagram::Datagram;
pub use listener::Listener;
pub use options::SocketOptions;
pub(crate) use options::{limit_buffers, pass_on_keep_alive};
#[cfg(feature = "process")]
pub use pipe::Pipe;
pub use stream::Stream;
pub(crate) use stream::is_connected;
