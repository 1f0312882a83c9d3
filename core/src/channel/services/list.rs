//! The factories of several services, as one type.

use super::one_of::{Never, OneOf};
use crate::address::ToAddress;
use crate::channel::handler::Handler;

/// The part of a [`Services`](super::Services)' type that names its handlers.
///
/// You do not implement this trait, and its items are not part of the API.
pub trait ServiceList {
    #[doc(hidden)]
    type Handler: Handler + 'static;
    #[doc(hidden)]
    const COUNT: u8;

    #[doc(hidden)]
    fn make(&self, service: u8) -> Option<Self::Handler>;

    /// Where the service connects to, if it does.
    #[doc(hidden)]
    fn upstream(&self, service: u8) -> Option<&dyn ToAddress>;
}

impl ServiceList for () {
    type Handler = Never;
    const COUNT: u8 = 0;

    fn make(&self, _: u8) -> Option<Never> {
        None
    }

    fn upstream(&self, _: u8) -> Option<&dyn ToAddress> {
        None
    }
}

/// A list, and one more service. That has no factory if all its handlers are given.
pub struct And<L, F, A = &'static str> {
    pub(super) earlier: L,
    pub(super) factory: Option<F>,
    pub(super) upstream: Option<A>,
}

impl<L: ServiceList, H: Handler + 'static, F: Fn() -> H, A: ToAddress> ServiceList
    for And<L, F, A>
{
    type Handler = OneOf<L::Handler, H>;
    const COUNT: u8 = L::COUNT + 1;

    fn make(&self, service: u8) -> Option<Self::Handler> {
        match service == L::COUNT {
            true => self.factory.as_ref().map(|factory| OneOf::Last(factory())),
            false => self.earlier.make(service).map(OneOf::Earlier),
        }
    }

    fn upstream(&self, service: u8) -> Option<&dyn ToAddress> {
        match service == L::COUNT {
            true => self.upstream.as_ref().map(|address| address as _),
            false => self.earlier.upstream(service),
        }
    }
}

#[cfg(any(feature = "std", feature = "sim"))]
impl<L: ServiceList> ServiceList for alloc::sync::Arc<L> {
    type Handler = L::Handler;
    const COUNT: u8 = L::COUNT;

    fn make(&self, service: u8) -> Option<L::Handler> {
        L::make(self, service)
    }

    fn upstream(&self, service: u8) -> Option<&dyn ToAddress> {
        L::upstream(self, service)
    }
}
