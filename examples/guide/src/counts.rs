//! How often each name has been hit in this minute.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bareloop::{Context, Result};

const MINUTE: Duration = Duration::from_secs(60);
/// Clients choose the names, so their number needs a limit.
const MAX_NAMES: usize = 100_000;

/// Clones share the same counts, on any thread.
#[derive(Clone, Default)]
pub struct Counts(Arc<Mutex<BTreeMap<String, u64>>>);

impl Counts {
    /// Counts one hit, and returns the name's total. `None` means that there are too many names.
    pub fn hit(&self, name: &str) -> Option<u64> {
        let mut counts = self.0.lock().unwrap();
        if counts.len() == MAX_NAMES && !counts.contains_key(name) {
            return None;
        }
        Some(*counts.entry(name.into()).and_modify(|count| *count += 1).or_insert(1))
    }

    /// The name that follows `name` in order, and its count.
    pub fn after(&self, name: &str) -> Option<(String, u64)> {
        let counts = self.0.lock().unwrap();
        let (name, count) = counts.range::<str, _>((Excluded(name), Unbounded)).next()?;
        Some((name.clone(), *count))
    }

    /// Forgets every name.
    pub fn clear(&self) {
        self.0.lock().unwrap().clear();
    }

    /// Has this loop clear the counts once a minute. Fails if its timers are all in use.
    pub fn clear_each_minute(&self, context: &mut Context<'_>) -> Result<()> {
        let counts = self.clone();
        context.schedule_at_fixed_rate(MINUTE, MINUTE, move |_| counts.clear())?;
        Ok(())
    }
}
