//! Where a loop keeps its channels' transports, whose type only the handler knows.
//!
//! Invariant: a slot holds a transport exactly while its channel's status says that it has one.

use core::any::{Any, TypeId};
use core::cell::RefCell;

use crate::io::{Transport, TransportState};
use crate::memory::{FixedVec, Inline, Memory, erasable, size_of_array};

/// A cell, since a send borrows the channel's output and its transport together.
pub(in crate::channel) type Slot<T> = RefCell<TransportState<T>>;
pub(in crate::channel) type Slots<T> = FixedVec<Option<Slot<T>>>;

pub(in crate::channel) trait Column {
    /// The [`Slots`] of this type, if it has any.
    fn find(&mut self, slots: TypeId) -> Option<&mut dyn Any>;
    fn get(&self, index: u32) -> Option<&Slot<dyn Transport>>;
    fn clear(&mut self, index: u32);
}

erasable!(Column);

impl<T: Transport> Column for Slots<T> {
    fn find(&mut self, slots: TypeId) -> Option<&mut dyn Any> {
        (slots == TypeId::of::<Self>()).then_some(self)
    }

    fn get(&self, index: u32) -> Option<&Slot<dyn Transport>> {
        Some(<[_]>::get(self, index as usize)?.as_ref()?)
    }

    fn clear(&mut self, index: u32) {
        self.get_mut(index as usize).and_then(Option::take);
    }
}

pub(in crate::channel) type Transports = Inline<dyn Column, 32>;

/// Two types of handler on one loop.
pub(in crate::channel) trait Pair {
    const NEEDS: [Option<Needs>; 2];
}

/// The columns of two types of handler.
struct Both(FixedVec<Transports>);

impl Column for Both {
    fn find(&mut self, slots: TypeId) -> Option<&mut dyn Any> {
        self.0.iter_mut().find_map(|column| column.find(slots))
    }

    fn get(&self, index: u32) -> Option<&Slot<dyn Transport>> {
        self.0.iter().find_map(|column| column.get(index))
    }

    fn clear(&mut self, index: u32) {
        self.0.iter_mut().for_each(|column| column.clear(index));
    }
}

pub(super) fn slots<T: Transport>(all: &mut Option<Transports>) -> Option<&mut Slots<T>> {
    all.as_mut()?.find(TypeId::of::<Slots<T>>())?.downcast_mut()
}

/// What a type of handler needs for its transports. Nothing outside the crate can name this.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// The memory for no slots, and for one.
    sizes: [usize; 2],
    make: fn(&mut Memory, u32) -> Transports,
}

impl Needs {
    pub(in crate::channel) const fn of<T: Transport>() -> Self {
        Self {
            sizes: [size_of_array::<Option<Slot<T>>>(0), size_of_array::<Option<Slot<T>>>(1)],
            make: |memory, slots| Inline::new(Slots::<T>::new(memory, slots as usize)),
        }
    }

    pub(in crate::channel) const fn of_both<T: Pair>() -> Option<Self> {
        let (a, b) = match T::NEEDS {
            [Some(a), Some(b)] => (a.sizes, b.sizes),
            [only, None] | [None, only] => return only,
        };
        let own = size_of_array::<Transports>(2);
        Some(Self {
            sizes: [a[0] + b[0] + own, a[1] + b[1] + own],
            make: |memory, slots| {
                let mut columns = FixedVec::new(memory, 2);
                for needs in T::NEEDS.into_iter().flatten() {
                    columns.grow_to(columns.len() + 1, || needs.make(memory, slots));
                }
                Inline::new(Both(columns))
            },
        })
    }

    pub(in crate::channel) const fn memory_size(needs: Option<Self>, slots: u32) -> usize {
        let Some(Self { sizes: [none, one], .. }) = needs else { return 0 };
        (one - none).saturating_mul(slots as usize).saturating_add(none)
    }

    pub(in crate::channel) fn make(self, memory: &mut Memory, slots: u32) -> Transports {
        (self.make)(memory, slots)
    }
}
