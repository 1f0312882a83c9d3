//! The state of a run at every time, kept as the changes of each descriptor and each thread.
//!
//! Looking back is then a search, and costs the same wherever the cursor is.

use bareloop::sim::{ChannelState, DescriptorState, Role, Snapshot, ThreadState, ThreadStatus};

/// The values that one thing has had, each with the time from which it held.
pub(super) struct Track<T>(Vec<(u64, T)>);

impl<T> Default for Track<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: PartialEq> Track<T> {
    pub(super) fn note(&mut self, now: u64, value: T) {
        if self.0.last().is_none_or(|last| last.1 != value) {
            self.0.pop_if(|last| last.0 == now);
            if self.0.last().is_none_or(|last| last.1 != value) {
                self.0.push((now, value));
            }
        }
    }

    pub(super) fn at(&self, time: u64) -> Option<&T> {
        self.0[..self.0.partition_point(|entry| entry.0 <= time)].last().map(|entry| &entry.1)
    }

    pub(super) fn entries(&self) -> &[(u64, T)] {
        &self.0
    }

    /// Each change: its time, and the values before and after.
    pub(super) fn changes(&self) -> impl Iterator<Item = (u64, &T, &T)> {
        self.0.windows(2).map(|pair| (pair[1].0, &pair[0].1, &pair[1].1))
    }
}

impl Track<u64> {
    /// It is zero until its first value.
    pub(super) fn level(&self, time: u64) -> u64 {
        self.at(time).map_or(0, |level| *level)
    }

    pub(super) fn add(&mut self, now: u64, amount: i64) {
        if amount != 0 {
            self.note(now, self.level(now).saturating_add_signed(amount));
        }
    }
}

impl<T: Copy + Into<u64>> Track<T> {
    /// Two numbers for each change: its time, and the new value.
    pub(super) fn points(&self) -> Vec<u64> {
        self.0.iter().flat_map(|&(at, value)| [at, value.into()]).collect()
    }
}

/// One descriptor number, as the kernel has it and as a loop does.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Descriptor {
    pub(super) kernel: DescriptorState,
    pub(super) channel: Option<ChannelState>,
    /// The thread of the loop that has that channel.
    pub(super) home: Option<u32>,
}

#[derive(Default)]
pub(super) struct History {
    /// By number.
    pub(super) descriptors: Vec<Track<Option<Descriptor>>>,
    /// By number. A loop's channels are with their descriptors.
    pub(super) threads: Vec<Track<ThreadState>>,
    pub(super) unread_bytes: Track<u64>,
    pub(super) queued_bytes: Track<u64>,
    pub(super) queued_tasks: Track<u64>,
    /// The bare selector's tasks.
    pub(super) inbox: Track<Option<usize>>,
}

impl History {
    pub(super) fn note(&mut self, now: u64, snapshot: Snapshot, inbox: Option<usize>) {
        let highest = snapshot.descriptors.last().map_or(0, |last| last.number as usize + 1);
        let mut table = vec![None; highest.max(self.descriptors.len())];
        let (mut unread, mut queued, mut queued_tasks) = (0, 0, inbox.unwrap_or(0) as u64);
        for kernel in snapshot.descriptors {
            unread += if kernel.kind == "stream" { kernel.unread } else { 0 };
            table[kernel.number as usize] = Some(Descriptor { kernel, channel: None, home: None });
        }
        self.threads.resize_with(snapshot.threads.len(), Track::default);
        for ((track, mut thread), number) in self.threads.iter_mut().zip(snapshot.threads).zip(0..)
        {
            if let Role::Loop { channels, tasks, timers, .. } = &mut thread.role {
                // A timer that is put off for good has the end of time as its deadline.
                timers.retain(|deadline| deadline.as_secs() < 3600);
                queued_tasks += u64::from(*tasks);
                for channel in std::mem::take(channels) {
                    queued += channel.queued as u64;
                    if let Some(Some(descriptor)) = table.get_mut(channel.descriptor as usize) {
                        (descriptor.channel, descriptor.home) = (Some(channel), Some(number));
                    }
                }
            }
            track.note(now, thread);
        }
        self.descriptors.resize_with(table.len(), Track::default);
        self.descriptors.iter_mut().zip(table).for_each(|(track, entry)| track.note(now, entry));
        self.unread_bytes.note(now, unread);
        self.queued_bytes.note(now, queued);
        self.queued_tasks.note(now, queued_tasks);
        self.inbox.note(now, inbox);
    }

    pub(super) fn descriptor(&self, number: i32, time: u64) -> Option<&Descriptor> {
        self.descriptors.get(number as usize)?.at(time)?.as_ref()
    }

    /// The states that the descriptor which is open at `time` has from then until it is closed.
    pub(super) fn onward(&self, number: i32, time: u64) -> impl Iterator<Item = &Descriptor> {
        let entries = self.descriptors.get(number as usize).map_or(&[][..], Track::entries);
        let now = entries.partition_point(|entry| entry.0 <= time).saturating_sub(1);
        entries[now..].iter().map_while(|entry| entry.1.as_ref())
    }

    pub(super) fn open_at(&self, time: u64) -> impl Iterator<Item = &Descriptor> {
        self.descriptors.iter().filter_map(move |track| track.at(time)?.as_ref())
    }

    pub(super) fn role(&self, thread: u32, time: u64) -> &Role {
        self.threads[thread as usize].at(time).map_or(&Role::Other, |state| &state.role)
    }

    pub(super) fn status(&self, thread: u32, time: u64) -> Option<ThreadStatus> {
        self.threads[thread as usize].at(time).map(|state| state.status)
    }

    /// What a thread was doing before it became ready to run at `ready`.
    pub(super) fn status_before(&self, thread: u32, ready: u64) -> Option<ThreadStatus> {
        self.status(thread, ready.checked_sub(1)?)
    }
}
