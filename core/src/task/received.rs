//! Input in a buffer that the runtime has lent. This file keeps the invariant of [`super::buffers`].
#![expect(unsafe_code, reason = "lends disjoint parts of one region")]

use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::ptr::NonNull;

use super::buffers::{Buffers, Label, NO_BUFFER, NO_BUFFERS};
use super::operation::{READ, SOLE};
use super::reactor::Reactor;
use super::socket::Socket;
use super::transfers::STREAM;
use crate::error::Result;
use crate::memory::Shared;
use crate::sys::{Native, Outcome, Platform};

/// Puts a fresh buffer on the stack, which is empty.
#[cold]
#[inline(never)]
fn add_fresh<P: Platform>(reactor: &Shared<Reactor<P>>) -> Outcome<&Label> {
    let Buffers { bytes, labels, free, fresh, needs_review, size } = &reactor.buffers;
    let Some(label) = labels.get(fresh.get()) else {
        needs_review.set(true);
        return Err(if labels.is_empty() { NO_BUFFERS } else { NO_BUFFER });
    };
    let index = fresh.replace(fresh.get() + 1);
    label.start.set(bytes[index * size..][..*size].as_ptr().cast_mut().cast());
    label.home.set(ManuallyDrop::new(reactor.clone()).as_raw());
    free.set(Some(label.into()));
    Ok(label)
}

/// Lets the reads that found no buffer try again. If the loop has stopped, it retires the free buffers.
#[cold]
#[inline(never)]
pub(super) fn review_buffers<P: Platform>(reactor: Shared<Reactor<P>>) {
    let (buffers, is_stopped) = (&reactor.buffers, reactor.executor.is_stopped());
    buffers.needs_review.set(is_stopped);
    reactor.feed_starved();
    while let Some(label) = buffers.top().filter(|_| is_stopped) {
        buffers.free.set(label.next.get());
        // SAFETY: this is the reference that `add_fresh` made, and the buffer is never used again.
        drop(unsafe { Shared::<Reactor<P>>::from_raw(label.home.get()) });
    }
}

/// The bytes that [`AsyncStream::receive`](super::AsyncStream::receive) has read. It derefs to a
/// slice, which is never empty.
///
/// It holds one of [`max_buffers`](super::RuntimeConfig::max_buffers) until it is dropped.
pub struct Received<P: Platform = Native>(NonNull<Label>, PhantomData<Shared<Reactor<P>>>);

impl<P: Platform> Socket<P> {
    /// Reads into a free buffer, and lends that unless it stays empty.
    #[inline]
    pub(super) fn receive(&self) -> impl Future<Output = Result<Option<Received<P>>>> {
        self.future::<READ, _>(
            #[inline(always)]
            |socket, context, place| {
                let (reactor, buffers) = (&socket.reactor, &socket.reactor.buffers);
                socket.poll_call::<READ, SOLE, _>(
                    context,
                    place,
                    "read",
                    #[inline(always)]
                    move |socket| {
                        let label = match buffers.top() {
                            Some(label) => label,
                            None => add_fresh(reactor)?,
                        };
                        // SAFETY: nothing refers to a buffer on the stack, and it is made of cells. The read is one
                        // system call, which takes no other buffer.
                        let buffer = unsafe {
                            core::slice::from_raw_parts_mut(label.start.get(), buffers.size)
                        };
                        let len @ 1.. = socket.read::<STREAM>(buffer)? else {
                            core::hint::cold_path();
                            return Ok(None);
                        };
                        label.len.set(len.min(buffer.len()));
                        buffers.free.set(label.next.get());
                        Ok(Some(Received(label.into(), PhantomData)))
                    },
                )
            },
        )
    }
}

impl<P: Platform> Received<P> {
    #[inline(always)]
    fn label(&self) -> &Label {
        // SAFETY: a lent buffer keeps its reactor alive.
        unsafe { self.0.as_ref() }
    }
}

impl<P: Platform> Deref for Received<P> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let Label { start, len, .. } = self.label();
        // SAFETY: `len` is at most the buffer's size, and nothing writes to a buffer while it is lent.
        unsafe { core::slice::from_raw_parts(start.get(), len.get()) }
    }
}

impl<P: Platform> AsRef<[u8]> for Received<P> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<P: Platform> Drop for Received<P> {
    #[inline(always)]
    fn drop(&mut self) {
        let Label { home, next, .. } = self.label();
        // SAFETY: the buffer keeps its reactor alive, and this reference is not dropped.
        let reactor = ManuallyDrop::new(unsafe { Shared::<Reactor<P>>::from_raw(home.get()) });
        next.set(reactor.buffers.free.replace(Some(self.0)));
        if reactor.buffers.needs_review.get() {
            review_buffers(Shared::clone(&reactor));
        }
    }
}

impl<P: Platform> fmt::Debug for Received<P> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Received").field("len", &self.len()).finish()
    }
}
