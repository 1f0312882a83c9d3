//! A loop's channels together with their handlers, and the making of one callback.

use core::cell::RefCell;
use core::fmt;

use super::api::Channel;
use super::config::ChannelConfig;
use super::handler::Handler;
use super::input::partial_input::{Lender, PartialInput};
use super::output::message::Others;
use super::state::Flags;
use super::table::Table;
use super::transport::column::Needs;
use crate::error::{Error, ErrorKind, Result};
use crate::event_loop::{Core, Handle};
use crate::memory::{FixedVec, Memory, size_of_array, total};
use crate::observe::{Activity, Observer};
use crate::queue::NIL;
use crate::selector::Selector;
use crate::sys::{Native, Platform, Widest};

/// Erased, so that the rare callbacks share one copy of the code around them.
type Callback<'a, H> = &'a mut dyn FnMut(&mut H, &mut Channel<'_>) -> Result<()>;

/// The [`Service`](crate::Service) of a loop that has channels. It appears in the type that
/// [`Builder::serve`](crate::Builder::serve) returns, and you do not use it directly.
pub struct Channels<H, F, P: Platform = Native> {
    pub(super) table: Table<P>,
    /// Beside the table, so that a handler and its channel can be borrowed together.
    pub(super) handlers: RefCell<FixedVec<Option<H>>>,
    pub(super) factory: F,
    pub(super) read_buffer: FixedVec<u8>,
    pub(super) stage: FixedVec<u8>,
    pub(super) partial_input: PartialInput,
    /// The error that [`Flags::ERROR_DUE`] stands for.
    pub(super) error: Option<Error>,
    pub(super) current: u32,
    pub(super) steps_left: u32,
}

impl<H: Handler, F, P: Platform> Channels<H, F, P> {
    pub(crate) const fn memory_size(config: &ChannelConfig) -> usize {
        total![
            Table::<P>::memory_size(config),
            size_of_array::<Option<H>>(config.slots() as usize),
            PartialInput::memory_size(config.partial_input(H::MAX_KEPT)),
            Needs::memory_size(H::TRANSPORTS, config.slots()),
            Memory::LINE,
            config.read_buffer_size(),
            config.stage_size(),
        ]
    }

    pub(super) fn new(
        memory: &mut Memory,
        selector: &Selector<P>,
        handle: &Handle,
        config: ChannelConfig,
        factory: F,
    ) -> Self {
        let mut channels = Self {
            stage: FixedVec::blank(memory, config.stage_size()),
            read_buffer: FixedVec::blank(memory.align_to_line(), config.read_buffer_size()),
            handlers: FixedVec::new(memory, config.slots() as usize).into(),
            table: Table::new(memory, selector, handle, config),
            partial_input: PartialInput::new(memory, config.partial_input(H::MAX_KEPT)),
            factory,
            error: None,
            current: NIL,
            steps_left: 0,
        };
        if let Some(needs) = H::TRANSPORTS {
            channels.table.shared.transports = Some(needs.make(memory, config.slots()));
        }
        channels
    }

    #[inline]
    pub(super) fn make_current(&mut self, index: u32) {
        self.current = index;
        self.steps_left = self.table.shared.config.turn_budget;
    }

    /// Makes a callback, and arranges for its error to be dealt with in the next step.
    #[cfg_attr(feature = "sim", track_caller)]
    pub(super) fn tell<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
        activity: Activity,
        callback: Callback<'_, H>,
    ) {
        if let Err(error) = self.call(core, index, activity, callback) {
            self.callback_failed(core, index, activity, error);
        }
    }

    #[cold]
    pub(super) fn callback_failed<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
        activity: Activity,
        error: Error,
    ) {
        if error.kind() == ErrorKind::Panicked {
            self.table.connection(index).give_up_after_panic();
            core.report(activity, error);
        } else {
            debug_assert!(self.error.is_none(), "the last error has not been reported");
            self.table.sockets[index].owner.flags.insert(Flags::ERROR_DUE);
            self.error = Some(error);
        }
    }

    #[cfg_attr(feature = "sim", track_caller)]
    pub(super) fn call<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
        activity: Activity,
        callback: Callback<'_, H>,
    ) -> Result<()> {
        // A channel that ends before it opens has no handler.
        let Some((handler, others)) = Others::split(self.handlers.get_mut(), index) else {
            return Ok(());
        };
        let (descriptor, host) = (self.table.observed::<O>(index), &mut self.table);
        let lender = Lender::new(&mut self.partial_input, H::MAX_KEPT);
        core.call_for(index, activity, descriptor, |scheduler| {
            let channel = Channel::new(host, scheduler, index);
            callback(handler, &mut Channel { handlers: Some(&others), lender, ..channel })
        })
    }
}

impl ChannelConfig {
    /// Returns the bytes of [`Memory`](crate::Memory) that channels with handlers of type `H` need.
    /// Add [`LoopConfig::memory_size`](crate::LoopConfig::memory_size) to get the size of the whole
    /// block. The figure is enough on every [`Platform`].
    pub const fn memory_size<H: Handler>(&self) -> usize {
        Channels::<H, (), Widest>::memory_size(self)
    }

    /// Returns [`Self::memory_size`] for the handlers that `factory` makes. A pipeline's type
    /// cannot be written out, so this is how to size a block for one. The factory is not called.
    ///
    /// ```
    /// use bareloop::pipeline::{Lines, Pipeline};
    /// use bareloop::{ChannelConfig, Handler, LoopConfig};
    ///
    /// fn handler() -> impl Handler {
    ///     Pipeline::new().decode(Lines::<80>::new())
    /// }
    ///
    /// const CHANNELS: ChannelConfig = ChannelConfig::new().max_connections(8).shared_chunks(8);
    /// const LOOP: LoopConfig = LoopConfig::new().max_tasks(8).max_timers(8).max_futures(8);
    /// const SIZE: usize = LOOP.memory_size() + CHANNELS.memory_size_for(&handler);
    /// assert!(SIZE < 1 << 20);
    /// ```
    pub const fn memory_size_for<H: Handler>(&self, factory: &impl FnOnce() -> H) -> usize {
        let _ = factory;
        self.memory_size::<H>()
    }

    /// For a block of `bytes` that the user has given.
    pub(super) fn filling<H: Handler>(self, bytes: usize) -> Self {
        let more = bytes.saturating_sub(self.memory_size::<H>()) / (self.chunk_size as usize + 4);
        let most = (self.pool_chunks() as usize + more).min(self.largest_pool()) as u32;
        self.shared_chunks(self.shared_chunks.unwrap_or(most.max(self.pool_chunks())))
    }
}

impl<H, F, P: Platform> fmt::Debug for Channels<H, F, P> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Channels")
            .field("open", &self.table.sockets.len())
            .finish_non_exhaustive()
    }
}
