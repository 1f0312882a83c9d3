//! A trait object stored in place: `Box<dyn Trait>` without a heap.
//!
//! Invariant: `bytes` holds one live value of the type for which `view` was made.
#![expect(unsafe_code, reason = "stores a value of an erased type in raw bytes")]

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};

/// The most bytes that a task, a timer or a hook may capture.
///
/// Captures are stored inside the loop's own slots, so a larger closure is a compile error. Put
/// large state behind a reference or an `Arc`.
///
/// ```compile_fail,E0080
/// let mut event_loop = bareloop::EventLoop::new().unwrap();
/// let large = [0u8; bareloop::MAX_CAPTURE + 1];
/// event_loop.context().post(move |_| println!("{large:?}"));
/// ```
pub const MAX_CAPTURE: usize = 64;

/// Fails to compile if `F` is too large.
pub(crate) const fn check_capture<F>() {
    const { assert!(size_of::<F>() <= MAX_CAPTURE, "a closure may capture 64 bytes at most") };
}

/// [`MAX_CAPTURE`] bytes, and the tag of the `Option` around a closure that runs once.
const CAPACITY: usize = 80;

#[repr(C, align(16))]
struct Bytes<const SIZE: usize>(UnsafeCell<MaybeUninit<[u8; SIZE]>>);

/// The coercion from `V` to a trait object, which stable Rust cannot name as a bound.
///
/// # Safety
/// `erase` must return its argument, coerced and otherwise unchanged.
pub(crate) unsafe trait Erase<V> {
    fn erase(value: *mut V) -> *mut Self;
}

/// Lets `Inline<dyn $bound>` be made, with no `unsafe` where it is needed.
macro_rules! erasable {
    ($($bound:tt)*) => {
        #[allow(unsafe_code)]
        // SAFETY: a plain coercion.
        unsafe impl<V: $($bound)* + 'static> $crate::memory::Erase<V> for dyn $($bound)* {
            fn erase(value: *mut V) -> *mut Self {
                value
            }
        }
    };
}

pub(crate) use erasable;

pub(crate) struct Inline<T: ?Sized, const SIZE: usize = CAPACITY> {
    bytes: Bytes<SIZE>,
    view: fn(*mut u8) -> *mut T,
    owns: PhantomData<T>,
}

// SAFETY: a shared `Inline` gives out only `&T`.
unsafe impl<T: ?Sized + Sync, const SIZE: usize> Sync for Inline<T, SIZE> {}

impl<T: ?Sized, const SIZE: usize> Inline<T, SIZE> {
    pub(crate) fn new<V>(value: V) -> Self
    where
        T: Erase<V>,
    {
        let mut inline = MaybeUninit::uninit();
        // SAFETY: the place is valid, and is then initialised.
        unsafe {
            Self::write(inline.as_mut_ptr(), value);
            inline.assume_init()
        }
    }

    /// Stores `value` in an empty `place`. This copies only the value's own bytes, and not all of `SIZE`.
    #[inline(always)]
    pub(crate) fn put<V>(place: &mut Option<Self>, value: V)
    where
        T: Erase<V>,
    {
        assert!(place.is_none());
        let bytes = Bytes(UnsafeCell::new(MaybeUninit::uninit()));
        let blank = Self { bytes, view: |bytes| T::erase(bytes.cast()), owns: PhantomData };
        // SAFETY: nothing can look at the blank or drop it before it has its value.
        unsafe { Self::write(place.insert(blank), value) }
    }

    /// Moves the value out of a full `place`. Like [`Self::put`], this copies only the value's own bytes.
    ///
    /// # Safety
    /// The value's type is `V`.
    #[inline(always)]
    pub(crate) unsafe fn take<V>(place: &mut Option<Self>) -> V {
        // SAFETY: the caller's promise. The place is emptied without a drop, so the value has one owner.
        unsafe {
            let value = place.as_mut().unwrap().bytes.0.get().cast::<V>().read();
            core::ptr::write(place, None);
            value
        }
    }

    /// # Safety
    /// `this` is valid for writes. What it held is not dropped.
    #[inline(always)]
    unsafe fn write<V>(this: *mut Self, value: V)
    where
        T: Erase<V>,
    {
        const {
            assert!(size_of::<V>() <= SIZE, "too large to be stored inline");
            assert!(
                align_of::<V>() <= align_of::<Bytes<SIZE>>(),
                "captures may be aligned to 16 at most"
            );
        }
        // SAFETY: the caller's promise. The size and the alignment are checked above.
        unsafe {
            (&raw mut (*this).bytes).cast::<V>().write(value);
            (&raw mut (*this).view).write(|bytes| T::erase(bytes.cast()));
        }
    }

    fn value(&self) -> *mut T {
        (self.view)(self.bytes.0.get().cast())
    }
}

impl<T: ?Sized, const SIZE: usize> Deref for Inline<T, SIZE> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the module's invariant.
        unsafe { &*self.value() }
    }
}

impl<T: ?Sized, const SIZE: usize> DerefMut for Inline<T, SIZE> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the module's invariant, and `self` is borrowed exclusively.
        unsafe { &mut *self.value() }
    }
}

impl<T: ?Sized, const SIZE: usize> Drop for Inline<T, SIZE> {
    fn drop(&mut self) {
        // SAFETY: the value is live, and is not used again.
        unsafe { self.value().drop_in_place() };
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
