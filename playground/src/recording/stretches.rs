//! A set of stretches of time.

/// Invariant: they are in order, and do not touch. Each includes both of its ends.
#[derive(Debug, Default)]
pub(super) struct Stretches {
    all: Vec<Stretch>,
}

#[derive(Debug)]
struct Stretch {
    start: u64,
    end: u64,
    /// The length of all that come before it.
    before: u64,
}

impl Stretches {
    pub(super) fn of(mut parts: Vec<(u64, u64)>) -> Self {
        parts.sort_unstable();
        let mut all = Vec::<Stretch>::new();
        for (start, end) in parts.into_iter().filter(|(start, end)| start <= end) {
            match all.last_mut() {
                Some(last) if start <= last.end => last.end = last.end.max(end),
                last => {
                    let before = last.map_or(0, |last| last.before + (last.end - last.start));
                    all.push(Stretch { start, end, before });
                }
            }
        }
        Self { all }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.all.iter().map(|it| (it.start, it.end))
    }

    fn last_begun_by(&self, at: u64) -> Option<&Stretch> {
        self.all[..self.all.partition_point(|it| it.start <= at)].last()
    }

    /// The last one that has any moment from `start` to `end`.
    pub(super) fn last_within(&self, start: u64, end: u64) -> Option<(u64, u64)> {
        self.last_begun_by(end).filter(|it| it.end >= start).map(|it| (it.start, it.end))
    }

    /// How much of the time from `start` to `end` they cover.
    pub(super) fn overlap(&self, start: u64, end: u64) -> u64 {
        let until =
            |at| self.last_begun_by(at).map_or(0, |it| it.before + (it.end.min(at) - it.start));
        until(end).saturating_sub(until(start))
    }
}
