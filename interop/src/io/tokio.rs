//! tokio's I/O traits, which need none of its runtime.

use std::io::{self, Result};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bareloop::task::{PollRead, PollWrite};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::wrapper::Io;
use crate::scratch;

impl<T: PollRead> AsyncRead for Io<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        if buffer.initialized().len() == buffer.capacity() {
            let len = ready!(self.0.poll_read(context, buffer.initialize_unfilled()))?;
            buffer.advance(len);
        } else {
            let room = buffer.remaining();
            ready!(scratch::poll_read(&mut self.0, context, room, |bytes| buffer.put_slice(bytes)))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl<T: PollWrite> AsyncWrite for Io<T> {
    crate::writes::write_methods!(poll_shutdown);

    fn is_write_vectored(&self) -> bool {
        true
    }
}
