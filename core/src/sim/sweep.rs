//! Many seeds of one test, and the shrinking of the first that fails.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::cell::Cell;
use core::fmt;
use core::ops::Range;

use super::failure::{Failure, catch};
use super::simulation::Simulation;
use super::trace::Trace;
use crate::sys::simulated::{Fault, SimConfig};

/// The most runs that shrinking may take.
const SHRINK_RUNS: usize = 1000;
/// The most steps that those may take together, since a run on a lossy link can have thousands of faults.
const SHRINK_STEPS: u64 = 50_000_000;

/// The first seed of a [`sweep`] that failed, with the few faults that are enough to fail it.
#[derive(Clone, Eq, PartialEq)]
#[non_exhaustive]
pub struct SweepFailure {
    /// The seed.
    pub seed: u64,
    /// How the run fails when only `faults` are injected.
    pub failure: Failure,
    /// The faults that are left after shrinking.
    pub faults: Vec<Fault>,
    /// How many faults the run had before.
    pub original_faults: usize,
    /// The path of a [recording](crate::record) of the shrunk run, in the temporary folder. `None`
    /// without std, or if that could not be written.
    pub recording: Option<String>,
}

impl SweepFailure {
    /// Returns the line to give to [`SimConfig::replay`].
    ///
    /// ```
    /// use bareloop::sim::{Failure, SimConfig, Simulation, sweep};
    ///
    /// let found = sweep(SimConfig::new(), 7..8, |_| Err(Failure::new("wrong"))).unwrap_err();
    /// let again = Simulation::new(SimConfig::new().replay(&found.replay_line())?);
    /// # Ok::<(), bareloop::Error>(())
    /// ```
    pub fn replay_line(&self) -> String {
        let words =
            [self.seed.to_string()].into_iter().chain(self.faults.iter().map(Fault::to_string));
        words.collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for SweepFailure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "seed {} fails: {}", self.seed, self.failure)?;
        writeln!(
            out,
            "It needs {} of its {} faults. To replay it, give the test:",
            self.faults.len(),
            self.original_faults
        )?;
        write!(out, "  Simulation::new(config.replay(\"{}\")?)", self.replay_line())?;
        self.recording.iter().try_for_each(|path| {
            let is_plain = path.chars().all(|it| it.is_alphanumeric() || "/._-".contains(it));
            let word =
                if is_plain { path.clone() } else { format!("'{}'", path.replace('\'', "'\\''")) };
            write!(out, "\nTo see what happened:\n  bareloop-playground explain {word}")
        })
    }
}

impl fmt::Debug for SweepFailure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl core::error::Error for SweepFailure {}

/// Runs `test` on a new simulation for each seed, up to the first that fails.
///
/// With std a panic is a failure too, so the test can use `assert!`. The failing seed is then run
/// with fewer and fewer of its faults, for as long as it fails in the same
/// [way](super::FailureKind). With std, that run is then saved as a [recording](crate::record).
///
/// A seed that passes needs no trace. So if the first does not call [`Simulation::trace`], later ones
/// keep none. Should one of those call it after all, `test` is unwound and run again with that seed.
pub fn sweep(
    config: SimConfig,
    seeds: Range<u64>,
    mut test: impl FnMut(&mut Simulation) -> Result<(), Failure>,
) -> Result<(), SweepFailure> {
    #[cfg(feature = "std")]
    let _recycling = crate::memory::spares::Recycling::begin();
    // Only unwinding can take a test back to its start.
    let mut is_trace_wanted = !cfg!(all(feature = "std", panic = "unwind"));
    let (mut is_first, steps) = (true, Cell::new(0));
    let mut run = |config: SimConfig| loop {
        let is_traced = core::mem::take(&mut is_first) || is_trace_wanted;
        let mut simulation = Simulation::with_tracing(config.clone(), is_traced);
        let outcome = catch(|| test(&mut simulation));
        is_trace_wanted |= simulation.is_trace_wanted.get();
        steps.set(steps.get() + config.step_limit - simulation.steps_left);
        if is_traced || !is_trace_wanted {
            return outcome.map_err(|failure| (failure, simulation.faults()));
        }
    };
    for seed in seeds {
        let config = config.clone().seed(seed);
        if let Err((failure, faults)) = run(config.clone()) {
            steps.set(0);
            let mut found = SweepFailure {
                seed,
                failure,
                original_faults: faults.len(),
                faults,
                recording: None,
            };
            shrink(&mut found, |script| {
                let config = SimConfig { script: Some(script), ..config.clone() };
                (steps.get() < SHRINK_STEPS).then(|| run(config).err())?
            });
            let mut shrunk =
                Simulation::new(SimConfig { script: Some(found.faults.clone()), ..config });
            found.recording = save(&found, || {
                _ = catch(|| test(&mut shrunk));
                shrunk.trace()
            });
            return Err(found);
        }
    }
    Ok(())
}

/// Tries without ever smaller runs of faults, until no single one can go.
fn shrink(
    found: &mut SweepFailure,
    mut run: impl FnMut(Vec<Fault>) -> Option<(Failure, Vec<Fault>)>,
) {
    let (mut size, mut start, mut improved) = (found.faults.len(), 0, false);
    for _ in 0..SHRINK_RUNS {
        if start >= found.faults.len() {
            if found.faults.is_empty() || size == 1 && !improved {
                return;
            }
            (size, start, improved) = (size.div_ceil(2), 0, false);
        }
        let mut fewer = found.faults.clone();
        fewer.drain(start..fewer.len().min(start + size));
        match run(fewer) {
            Some((failure, faults))
                if failure.kind() == found.failure.kind() && faults.len() < found.faults.len() =>
            {
                (found.failure, found.faults, improved) = (failure, faults, true);
            }
            _ => start += size,
        }
    }
}

/// Writes a run as a recording, and returns its path. The same failure gets the same path.
#[cfg(feature = "std")]
fn save(found: &SweepFailure, run: impl FnOnce() -> Trace) -> Option<String> {
    use std::io::Write;

    // Where there is no temporary folder, as in a browser, std panics.
    let folder = (!cfg!(target_family = "wasm")).then(std::env::temp_dir)?;
    let trace = run();
    let path = folder.join(format!("bareloop-seed-{}-{:016x}.rec", found.seed, trace.hash()));
    let bytes = trace.to_recording(&format!("seed {} fails: {}", found.seed, found.failure));
    // Others can write to that folder, so the file is a new one, and no link is followed.
    _ = std::fs::remove_file(&path);
    std::fs::File::create_new(&path).and_then(|mut file| file.write_all(&bytes)).ok()?;
    path.into_os_string().into_string().ok()
}

#[cfg(not(feature = "std"))]
fn save(_: &SweepFailure, _: impl FnOnce() -> Trace) -> Option<String> {
    None
}
