//! How a group's message crosses to a loop.
//!
//! It does not go as a task, since a flood of tasks must not be able to refuse it.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::channel::completions::store::Bytes;
use crate::channel::config::ChannelConfig;
use crate::channel::id::ChannelId;
use crate::memory::{Inline, Memory, erasable};
use crate::queue::{Key, List, SlotTable};
use crate::sync::Lock;

const MAX_WINDOW: usize = 256 * 1024;
/// A sender waits for its own messages while the loop has this many, of any groups.
const MANY_LETTERS: u32 = 256;

/// A user's buffer, whose clones share its bytes.
pub(super) trait Message: AsRef<[u8]> + Send {
    fn share(&self) -> Inline<dyn Message>;
    fn lend(&self) -> Inline<dyn Bytes>;
}

erasable!(Message);

impl<B: AsRef<[u8]> + Clone + Send + 'static> Message for B {
    fn share(&self) -> Inline<dyn Message> {
        Inline::new(self.clone())
    }

    fn lend(&self) -> Inline<dyn Bytes> {
        Inline::new(self.clone())
    }
}

pub(super) struct Letter {
    /// `None` closes the members.
    pub(super) message: Option<Inline<dyn Message>>,
    pub(super) len: usize,
    /// A member that is not to get it.
    pub(super) except: Option<ChannelId>,
    pub(super) feed: Key,
    /// Its place among all the letters of its loop.
    pub(super) serial: u64,
}

impl Letter {
    pub(super) fn share(&self) -> Self {
        Self { message: self.message.as_ref().map(|message| message.share()), ..*self }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.message.as_ref().map_or(&[], |message| (**message).as_ref())
    }

    pub(super) fn postage(&self) -> usize {
        self.len.clamp(1, MAX_WINDOW)
    }
}

struct Letters {
    table: SlotTable<Letter>,
    queue: List,
    /// How many places have been promised.
    reserved: u32,
    serial: u64,
}

pub(in crate::channel) struct Mailbox {
    letters: Lock<Letters>,
    /// The loop is to look at its letters.
    flag: AtomicBool,
    /// A sender waits while the loop has yet to see this much of its group's messages. All of that may have
    /// to wait for a member, so it is a small part of what can.
    pub(super) window: usize,
}

impl Mailbox {
    /// Each sender can add a letter to a busy mailbox before it waits. The rest is for those that cannot wait.
    const fn capacity(config: &ChannelConfig) -> u32 {
        if config.memberships() == 0 {
            0
        } else {
            config.slots().saturating_mul(2).saturating_add(config.group_messages / 2)
        }
    }

    pub(in crate::channel) const fn memory_size(config: &ChannelConfig) -> usize {
        SlotTable::<Letter>::memory_size(Self::capacity(config))
    }

    pub(in crate::channel) fn new(memory: &mut Memory, config: &ChannelConfig) -> Self {
        let table = SlotTable::new(memory, Self::capacity(config));
        Self {
            letters: Lock::new(Letters { table, queue: List::default(), reserved: 0, serial: 0 }),
            flag: false.into(),
            window: (config.max_group_weight() / 64).min(MAX_WINDOW),
        }
    }

    /// Promises a place, if there is one.
    pub(super) fn reserve(&self) -> bool {
        self.letters.with(|Letters { table, reserved, .. }| {
            let has_room = table.len() + *reserved < table.capacity();
            *reserved += u32::from(has_room);
            has_room
        })
    }

    /// Uses a place that was promised, or gives it up. Returns the letter's serial.
    pub(super) fn post(&self, letter: Option<Letter>) -> u64 {
        self.letters.with(|Letters { table, queue, reserved, serial }| {
            (*reserved, *serial) = (*reserved - 1, *serial + 1);
            if let Some(letter) = letter
                && let Ok(key) = table.insert(Letter { serial: *serial, ..letter })
            {
                queue.push_back(table.nodes(), key.index);
            }
            self.flag.store(true, Relaxed);
            *serial
        })
    }

    pub(super) fn is_busy(&self) -> bool {
        self.letters.with(|letters| letters.table.len() >= MANY_LETTERS)
    }

    /// The serial of the latest letter.
    pub(super) fn serial(&self) -> u64 {
        self.letters.with(|letters| letters.serial)
    }

    /// Takes the first letter, unless that came after the one with the serial `last`.
    pub(super) fn take(&self, last: u64) -> Option<Letter> {
        self.letters.with(|Letters { table, queue, .. }| {
            let Some(index) = queue.front() else {
                self.flag.store(false, Relaxed);
                return None;
            };
            (table[index].serial <= last).then(|| queue.pop_front(table.nodes()))?;
            table.remove(table.key(index))
        })
    }

    #[inline]
    pub(in crate::channel) fn is_flagged(&self) -> bool {
        self.flag.load(Relaxed)
    }
}
