//! The traits of `futures-io`.

use std::io::{self, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

use bareloop::task::{PollRead, PollWrite};
use futures_io::{AsyncRead, AsyncWrite};

use super::wrapper::Io;

impl<T: PollRead> AsyncRead for Io<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Result<usize>> {
        self.0.poll_read(context, buffer).map_err(Into::into)
    }
}

impl<T: PollWrite> AsyncWrite for Io<T> {
    crate::writes::write_methods!(poll_close);
}
