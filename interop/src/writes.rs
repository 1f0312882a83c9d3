//! The writing half of an I/O trait. tokio, futures and hyper each have their own, with the same methods.

/// The methods that all of them share, for an `Io`. `$shutdown` is the trait's name for its last one.
macro_rules! write_methods {
    ($shutdown:ident) => {
        fn poll_write(
            mut self: Pin<&mut Self>,
            context: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<std::io::Result<usize>> {
            self.0.poll_write(context, bytes).map_err(Into::into)
        }

        fn poll_write_vectored(
            mut self: Pin<&mut Self>,
            context: &mut Context<'_>,
            slices: &[std::io::IoSlice<'_>],
        ) -> Poll<std::io::Result<usize>> {
            self.0.poll_write_vectored(context, slices).map_err(Into::into)
        }

        fn poll_flush(
            mut self: Pin<&mut Self>,
            context: &mut Context<'_>,
        ) -> Poll<std::io::Result<()>> {
            self.0.poll_flush(context).map_err(Into::into)
        }

        fn $shutdown(
            mut self: Pin<&mut Self>,
            context: &mut Context<'_>,
        ) -> Poll<std::io::Result<()>> {
            self.0.poll_shutdown(context).map_err(Into::into)
        }
    };
}

pub(crate) use write_methods;
