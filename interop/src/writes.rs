//! The writing half of an I/O trait. tokio, futures and hyper each have their own, with the same methods.

/// The methods that all of them share, for a wrapper whose one field has [`bareloop::task::PollWrite`]'s,
/// or gives them through `$borrow`. `$shutdown` is the trait's name for its last one.
macro_rules! write_methods {
    ($shutdown:ident $(, $borrow:ident)?) => {
        fn poll_write(
            self: Pin<&mut Self>,
            context: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<io::Result<usize>> {
            self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
        }

        fn poll_write_vectored(
            self: Pin<&mut Self>,
            context: &mut Context<'_>,
            slices: &[io::IoSlice<'_>],
        ) -> Poll<io::Result<usize>> {
            self.get_mut().0$(.$borrow())?.poll_write_vectored(context, slices).map_err(Into::into)
        }

        fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.get_mut().0$(.$borrow())?.poll_flush(context).map_err(Into::into)
        }

        fn $shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.get_mut().0$(.$borrow())?.poll_shutdown(context).map_err(Into::into)
        }
    };
}

pub(crate) use write_methods;
