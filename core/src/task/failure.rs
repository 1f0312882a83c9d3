//! Whether a task has failed, judged from its output.
//!
//! A server's function has a bound that says so exactly. `spawn` takes any future, so there the
//! usual types are tried, and any other is known as a `Result` by its name.

use core::any::{Any, type_name};
use core::hash::{Hash, Hasher};
use core::mem::discriminant;

use crate::error::{Error, Result};

/// What the function of an [async server](crate::Server::serve_async) may return: `()`, a `bool`, an
/// integer, a pair of those, or any of them inside `Option`s and `Result`s. An `Err` of any type, at
/// any depth, is a failure. This trait is sealed.
#[diagnostic::on_unimplemented(
    note = "nothing reads this value, so return `()` or a `Result` of `()`"
)]
pub trait Outcome: Judged + 'static {}

impl<T: Judged + 'static> Outcome for T {}

pub trait Judged {
    /// The output of the task. It is a `Result` only if this can be a failure.
    type Verdict: 'static;

    fn into_error(self) -> Option<Error>;
    fn verdict(error: Option<Error>) -> Self::Verdict;
}

/// Names the type `!`, which is that of a function whose loop never ends.
pub trait Returns {
    type Value;
}

impl<T> Returns for fn() -> T {
    type Value = T;
}

macro_rules! never_fails {
    ($($type:ty),*) => {$(
        impl Judged for $type {
            type Verdict = ();

            fn into_error(self) -> Option<Error> {
                None
            }

            fn verdict(_: Option<Error>) {}
        }
    )*};
}

never_fails!((), bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
never_fails!(core::convert::Infallible, <fn() -> ! as Returns>::Value);

impl<T: Judged> Judged for Option<T> {
    type Verdict = T::Verdict;

    fn into_error(self) -> Option<Error> {
        self?.into_error()
    }

    fn verdict(error: Option<Error>) -> T::Verdict {
        T::verdict(error)
    }
}

impl<A: Judged, B: Judged> Judged for (A, B) {
    type Verdict = Result<()>;

    fn into_error(self) -> Option<Error> {
        self.0.into_error().or(self.1.into_error())
    }

    fn verdict(error: Option<Error>) -> Result<()> {
        error.map_or(Ok(()), Err)
    }
}

impl<T: Judged, E: 'static> Judged for Result<T, E> {
    type Verdict = Result<()>;

    fn into_error(self) -> Option<Error> {
        self.map_or_else(|error| Some(explain(&error)), T::into_error)
    }

    fn verdict(error: Option<Error>) -> Result<()> {
        error.map_or(Ok(()), Err)
    }
}

const UNKNOWN: Error = Error::other("a task that nothing awaits returned an error");

/// An error that is not an [`Error`], and holds none, gets a general message.
fn explain(error: &dyn Any) -> Error {
    let own = error.downcast_ref::<Error>();
    #[cfg(feature = "std")]
    let own = own.or_else(|| error.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref());
    own.copied().unwrap_or(UNKNOWN)
}

/// The error of an output that is an `Err`, or an `Ok` with an `Err` inside. `has_failed_in_time`
/// says that the last future which the task finished under a timeout gave an `Err`.
pub(super) fn error_of<T: 'static>(output: &T, has_failed_in_time: bool) -> Option<Error> {
    /// Knows `Result<(), E>`, alone and inside either kind of `Result`.
    fn known<E: 'static>(output: &dyn Any) -> Option<Option<Error>> {
        let flat = |result: &Result<(), E>| result.as_ref().err().map(|error| explain(error));
        let in_ours = |it: &Result<Result<(), E>>| it.as_ref().map_or_else(|it| Some(*it), flat);
        let in_same =
            |it: &Result<Result<(), E>, E>| it.as_ref().map_or_else(|it| Some(explain(it)), flat);
        (output.downcast_ref().map(flat))
            .or_else(|| output.downcast_ref().map(in_ours))
            .or_else(|| output.downcast_ref().map(in_same))
    }
    let exact = known::<Error>(output);
    #[cfg(feature = "std")]
    let exact = (exact.or_else(|| known::<std::io::Error>(output)))
        .or_else(|| known::<std::boxed::Box<dyn core::error::Error>>(output));
    exact.unwrap_or_else(|| has_failed(output, has_failed_in_time).then_some(UNKNOWN))
}

/// What follows `Result<` in a type's name. It is compared with a known `Result`, so this assumes
/// nothing of the path that the compiler gives it.
#[inline(always)]
fn inside_result(name: &str) -> Option<&str> {
    name.strip_prefix(type_name::<Result<(), ()>>().strip_suffix("(), ()>")?)
}

#[inline(always)]
pub(super) fn is_result<T>() -> bool {
    inside_result(type_name::<T>()).is_some()
}

/// Whether `output` is an `Err` of any `Result` type.
pub(super) fn is_err<T>(output: &T) -> bool {
    is_result::<T>() && variant(output) == variant(&Err::<(), ()>(()))
}

/// As [`error_of`], for an output that may borrow.
pub(super) fn has_failed<T>(output: &T, has_failed_in_time: bool) -> bool {
    is_err(output)
        || has_failed_in_time && inside_result(type_name::<T>()).and_then(inside_result).is_some()
}

/// A number for the variant of an enum. Hashing is the only way to read a `Discriminant`.
fn variant<T>(value: &T) -> u64 {
    struct Sum(u64);

    impl Hasher for Sum {
        fn write(&mut self, bytes: &[u8]) {
            self.0 += bytes.iter().copied().map(u64::from).sum::<u64>();
        }

        fn finish(&self) -> u64 {
            self.0
        }
    }

    let mut sum = Sum(0);
    discriminant(value).hash(&mut sum);
    sum.finish()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_an_err_of_a_result_is_a_failure() {
        assert!(is_err(&Err::<u64, &str>("")) && is_err(&Err::<&u8, ()>(())));
        assert!(!is_err(&Ok::<u64, &str>(1)) && !is_err(&Ok::<_, ()>(Err::<(), ()>(()))));
        assert!(!is_err(&Some(1)) && !is_err(&None::<u8>) && !is_err(&1));
    }
}
