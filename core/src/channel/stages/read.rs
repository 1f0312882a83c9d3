//! Reading for a channel whose buffer is [divided](super::store).

use crate::channel::channels::Channels;
use crate::channel::factory::Factory;
use crate::channel::handler::Handler;
use crate::channel::input::partial_input::Lender;
use crate::channel::input::read::{Delivery, Reading, deliver};
use crate::channel::pressure::state::Wait;
use crate::channel::state::Flags;
use crate::error::{Error, Result};
use crate::event_loop::Core;
use crate::observe::Observer;
use crate::sys::{Errno, Platform};

impl<H: Handler, F: Factory<H>, P: Platform> Channels<H, F, P> {
    pub(in crate::channel) fn read_if_divided<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
        reading: Reading,
    ) -> Option<Result<Delivery, Option<Errno>>> {
        self.partial_input.is_divided(index).then(|| self.read_beside_divided(core, index, reading))
    }

    /// A replay delivers the input that is unseen, which may be none.
    fn read_beside_divided<O: Observer>(
        &mut self,
        core: &mut Core<P, O>,
        index: u32,
        reading: Reading,
    ) -> Result<Delivery, Option<Errno>> {
        let (mut connection, input) = (self.table.connection(index), &mut self.partial_input);
        let is_replay = connection.state.flags.take(Flags::REPLAY);
        if !connection.state.life.is_open() {
            input.retain(index, 0);
            return Ok(Delivery::default());
        }
        let (len, lender) = if is_replay {
            (input.take_unseen(index, &mut self.read_buffer), Lender::Replaying(input))
        } else if let Some(limit) = input.divided_limit(index) {
            match connection.receive(&mut self.read_buffer, reading.room.min(limit)) {
                Ok(len @ 1..) => (len, Lender::Free(input)),
                outcome => return Err(outcome.err()),
            }
        } else {
            connection.set_wait(Wait::InputBuffer);
            return Ok(Delivery::default());
        };
        let stage = if reading.may_stage { &mut *self.stage } else { &mut [] };
        let channel = (&mut self.table, &mut **self.handlers.get_mut(), index);
        let mut delivery = deliver(core, channel, (stage, lender), &self.read_buffer[..len]);
        self.partial_input.tidy(index);
        if delivery.kept > 0 {
            delivery.error =
                Some(Error::invalid("input cannot be kept while a pipeline holds some"));
        }
        Ok(delivery)
    }
}
