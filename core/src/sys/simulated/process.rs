//! Signals, and child processes. A child runs no code: it lives until a test or a signal ends it.

use super::ids::{Id, Process};
use super::kernel::Kernel;
use super::objects::Object;
use super::poll::Cause;
use crate::error::ErrorKind;
use crate::sys::{Errno, Exit, Outcome, Signal};

/// Lower ids are the server's and its peers'.
const FIRST_CHILD: u32 = 100;

impl Kernel {
    pub(super) fn raise(&mut self, process: Process, signal: Signal) -> bool {
        let mut routes = self.process(process).signal_routes.clone();
        routes.retain(|_, (signals, _)| *signals & signal.bit() != 0);
        routes.values().for_each(|(_, writer)| _ = self.write_pipe(*writer, &[signal as u8]));
        !routes.is_empty()
    }

    pub(super) fn start_child(&mut self) -> u32 {
        let child = self.create(Object::Process(None));
        let id = FIRST_CHILD + child.0 as u32;
        self.children.insert(id, child);
        id
    }

    pub(super) fn child(&self, id: u32) -> Outcome<Id> {
        self.children.get(&id).copied().ok_or(Errno::new(ErrorKind::NotFound))
    }

    pub(super) fn end_child(&mut self, id: u32, exit: Exit) -> Outcome<()> {
        let child = self.child(id)?;
        if let Object::Process(state @ None) = self.object(child) {
            *state = Some(exit);
            self.notify(child, Cause::Input);
        }
        Ok(())
    }

    /// Each signal has its default action, and Linux's number.
    pub(super) fn signal_child(&mut self, id: u32, signal: Signal) -> Outcome<()> {
        let number = match signal {
            Signal::HangUp => 1,
            Signal::Interrupt => 2,
            Signal::Quit => 3,
            Signal::Kill => 9,
            Signal::User1 => 10,
            Signal::User2 => 12,
            Signal::Terminate => 15,
            Signal::WindowChange => return self.child(id).map(drop),
        };
        self.end_child(id, Exit::Signal(number))
    }

    pub(super) fn reap(&mut self, id: u32) -> Outcome<Option<Exit>> {
        let Object::Process(Some(exit)) = *self.peek(self.child(id)?) else { return Ok(None) };
        self.children.remove(&id);
        Ok(Some(exit))
    }
}
