//! A doubly linked list through a slice of nodes. Every operation is O(1).
//!
//! Invariant: a node is on at most one list, which its owner keeps track of. `NIL` is beyond the
//! end of every slice.

use super::NIL;

/// A node's place in a list. It means nothing while the node is on none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Links {
    previous: u32,
    next: u32,
}

pub(crate) trait Linked {
    fn links(&mut self) -> &mut Links;
}

impl Linked for Links {
    fn links(&mut self) -> &mut Links {
        self
    }
}

#[derive(Clone, Copy)]
pub(crate) struct List {
    head: u32,
    tail: u32,
}

impl Default for List {
    fn default() -> Self {
        Self { head: NIL, tail: NIL }
    }
}

impl List {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.head == NIL
    }

    pub(crate) fn back(&self) -> Option<u32> {
        (self.tail != NIL).then_some(self.tail)
    }

    pub(crate) fn front(&self) -> Option<u32> {
        (self.head != NIL).then_some(self.head)
    }

    /// The member after `index`, which is on this list.
    pub(crate) fn after<T>(&self, nodes: &[T], index: u32, links: fn(&T) -> &Links) -> Option<u32> {
        (index != self.tail).then(|| links(&nodes[index as usize]).next)
    }

    #[inline]
    pub(crate) fn push_back(&mut self, nodes: &mut [impl Linked], index: u32) {
        let previous = core::mem::replace(&mut self.tail, index);
        *nodes[index as usize].links() = Links { previous, next: NIL };
        match nodes.get_mut(previous as usize) {
            Some(node) => node.links().next = index,
            None => self.head = index,
        }
    }

    /// Moves all of `other` to the back of this list.
    pub(crate) fn append(&mut self, nodes: &mut [impl Linked], other: &mut Self) {
        if other.is_empty() {
            return;
        }
        if self.is_empty() {
            self.head = other.head;
        } else {
            nodes[self.tail as usize].links().next = other.head;
            nodes[other.head as usize].links().previous = self.tail;
        }
        self.tail = core::mem::take(other).tail;
    }

    #[inline]
    pub(crate) fn pop_front(&mut self, nodes: &mut [impl Linked]) -> Option<u32> {
        let index = self.head;
        self.head = nodes.get_mut(index as usize)?.links().next;
        match nodes.get_mut(self.head as usize) {
            Some(node) => node.links().previous = NIL,
            None => self.tail = NIL,
        }
        Some(index)
    }

    pub(crate) fn pop_back(&mut self, nodes: &mut [impl Linked]) -> Option<u32> {
        let index = self.tail;
        (index != NIL).then(|| {
            self.remove(nodes, index);
            index
        })
    }

    /// Takes out a node that is on this list.
    #[inline]
    pub(crate) fn remove(&mut self, nodes: &mut [impl Linked], index: u32) {
        let Links { previous, next } = *nodes[index as usize].links();
        debug_assert_eq!(previous == NIL, self.head == index);
        debug_assert_eq!(next == NIL, self.tail == index);
        match nodes.get_mut(previous as usize) {
            Some(node) => node.links().next = next,
            None => self.head = next,
        }
        match nodes.get_mut(next as usize) {
            Some(node) => node.links().previous = previous,
            None => self.tail = previous,
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
