//! A scripted client: a peer on another machine, which takes none of the server's CPU.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;

use super::script::{Reading, Script, Step};
use super::trace::{Happening, Tracer};
use crate::error::{Error, ErrorKind, Result};
use crate::net::{SocketOptions, Stream};
use crate::sys::simulated::{Host, Simulated};
use crate::time::Instant;

const CLOSED: Error = Error::new(ErrorKind::Closed, "its script has closed the connection");

/// Identifies a client of one simulation. `sim[id]` gives the [`Client`] of a
/// [`Simulation`](super::Simulation).
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct ClientId(pub(super) u32);

/// What a scripted client has seen so far.
#[derive(Debug)]
pub struct Client {
    number: u32,
    /// The peers of its host.
    platform: Simulated,
    is_traced: bool,
    script: Script,
    stream: Option<Stream<Simulated>>,
    reading: Reading,
    next_read: Instant,
    received: Vec<u8>,
    /// How much of `received` earlier steps have accounted for.
    consumed: usize,
    /// How the input ended, once it has.
    end: Option<Result<()>>,
    /// The bytes that the current step has sent or checked.
    progress: usize,
    step_began: Instant,
    asked_at: Option<Instant>,
    latencies: Vec<Duration>,
    cut_off: bool,
    /// The steps that interjections have interrupted, the latest last.
    suspended: Vec<Suspended>,
}

#[derive(Debug)]
struct Suspended {
    /// The script's length when this step is at its front again.
    steps_left: usize,
    progress: usize,
    began: Instant,
}

/// Why a step cannot go on.
enum Halt {
    NotYet,
    /// The connection has let it down, which an injected fault excuses.
    Lost(String),
    Wrong(String),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock => Self::NotYet,
            _ => Self::Lost(format!("{error}")),
        }
    }
}

fn excerpt(bytes: &[u8]) -> String {
    format!(
        "\"{}\"{}",
        bytes[..bytes.len().min(24)].escape_ascii(),
        if bytes.len() > 24 { "…" } else { "" }
    )
}

impl Client {
    pub(super) fn new(number: u32, script: Script, tracer: &Tracer) -> Self {
        let now = tracer.platform.now();
        Self {
            number,
            platform: tracer.platform.peers(),
            is_traced: tracer.is_traced,
            script,
            stream: None,
            reading: Reading::Freely,
            next_read: now,
            received: Vec::new(),
            consumed: 0,
            end: None,
            progress: 0,
            step_began: now,
            asked_at: None,
            latencies: Vec::new(),
            cut_off: false,
            suspended: Vec::new(),
        }
    }

    /// Returns every byte that it has read.
    pub fn received(&self) -> &[u8] {
        &self.received
    }

    /// Returns the time from the start of each `send` to the end of the `expect` or `receive` that
    /// followed it.
    ///
    /// ```
    /// use bareloop::sim::{ClientId, Simulation};
    ///
    /// fn was_served_promptly(sim: &Simulation, id: ClientId) -> bool {
    ///     let is_prompt = sim[id].latencies().iter().all(|time| time.as_millis() < 100);
    ///     is_prompt && sim[id].is_finished() && !sim[id].was_cut_off()
    /// }
    /// ```
    pub fn latencies(&self) -> &[Duration] {
        &self.latencies
    }

    /// Returns whether its script has no steps left.
    pub fn is_finished(&self) -> bool {
        self.script.steps.is_empty()
    }

    /// Returns whether the client stopped early because its connection was cut, by an
    /// injected fault, by the end of its own host, or by the server if the script [allows that](Script::may_be_cut_off).
    pub fn was_cut_off(&self) -> bool {
        self.cut_off
    }

    /// Returns how the client's input ended: `Ok` for a clean end, or an error such as a reset.
    /// Returns `None` until the client has read that far.
    pub fn end(&self) -> Option<Result<()>> {
        self.end
    }

    /// Puts `script` ahead of the current step. Returns false if there is no connection to act on.
    pub(super) fn interject(&mut self, mut script: Script, now: Instant) -> bool {
        if self.stream.is_some() && !script.steps.is_empty() {
            let (steps_left, progress) = (self.script.steps.len(), self.progress);
            self.suspended.push(Suspended { steps_left, progress, began: self.step_began });
            for step in &mut script.steps {
                if let Step::Send(bytes) | Step::Expect(bytes) = step {
                    *bytes =
                        bytes.start + self.script.bytes.len()..bytes.end + self.script.bytes.len();
                }
            }
            self.script.bytes.append(&mut script.bytes);
            script.steps.append(&mut self.script.steps);
            (self.script.steps, self.progress, self.step_began) = (script.steps, 0, now);
            self.script.may_be_cut_off |= script.may_be_cut_off;
        }
        self.stream.is_some()
    }

    /// Records the end of a step, and goes on to the next or back to one that was interrupted.
    fn end_step(&mut self, step: &'static str, bytes: usize, now: Instant) {
        let (client, bytes, took) = (self.number, bytes as u64, now - self.step_began);
        let happening = Happening::Client { client, step, bytes, took };
        if self.is_traced {
            self.platform.with(|kernel| happening.record(kernel, kernel.now()));
        }
        (self.progress, self.step_began) = (0, now);
        if self.stream.is_none() && !self.suspended.is_empty() {
            self.suspended.clear();
            self.script.steps.clear();
        }
        let steps_left = self.script.steps.len();
        if let Some(step) = self.suspended.pop_if(|step| step.steps_left == steps_left) {
            (self.progress, self.step_began) = (step.progress, step.began);
        }
    }

    fn stop(&mut self, now: Instant) {
        self.script.steps.clear();
        (self.stream, self.cut_off) = (None, true);
        self.end_step("cut_off", 0, now);
    }

    /// Stops it if it is on `host`, which has gone down. Returns whether it had steps left.
    pub(super) fn go_down_with(&mut self, host: Host, now: Instant) -> bool {
        let is_cut = self.platform.host == host && !self.is_finished();
        is_cut.then(|| self.stop(now));
        self.stream.take_if(|_| self.platform.host == host);
        is_cut
    }

    /// What it is waiting for, if anything.
    pub(super) fn describe_wait(&self) -> Option<String> {
        let unconsumed = self.received.len() - self.consumed;
        let wait = match self.script.steps.front()? {
            Step::Send(bytes) => format!("has sent {} of {} bytes", self.progress, bytes.len()),
            Step::Expect(bytes) => {
                format!("has received {unconsumed} of {} expected bytes", bytes.len())
            }
            Step::Receive(len) => format!("has received {unconsumed} of {len} expected bytes"),
            step => format!("waits in `{}`", step.name()),
        };
        Some(format!("client {} {wait}", self.number))
    }

    /// When it has something to do without an event.
    pub(super) fn alarm(&self, now: Instant) -> Option<Instant> {
        let sleep = match self.script.steps.front() {
            Some(Step::Sleep(time)) => Some(self.step_began + *time),
            _ => None,
        };
        Instant::earliest(sleep, Some(self.next_read).filter(|at| *at > now))
    }

    /// Does all that it can now. An error says how the script was let down.
    pub(super) fn advance(&mut self, now: Instant) -> Result<(), String> {
        let mut has_read = false;
        loop {
            let step = self.script.steps.pop_front();
            // A pause has to take effect before the bytes that are there already are read.
            let is_change = matches!(step, Some(Step::Read(_)));
            if !is_change && !has_read {
                self.read(now);
            }
            let Some(step) = step else { return Ok(()) };
            // No time passes here, so only these steps can bring more input.
            has_read = !is_change && !matches!(step, Step::Connect(_));
            match self.attempt(&step, now) {
                Ok(bytes) => self.end_step(step.name(), bytes, now),
                Err(Halt::NotYet) => {
                    self.script.steps.push_front(step);
                    return Ok(());
                }
                Err(Halt::Lost(_))
                    if self.script.may_be_cut_off
                        || self.stream.as_ref().is_some_and(|stream| stream.fd.is_sabotaged()) =>
                {
                    self.stop(now);
                }
                Err(Halt::Lost(reason) | Halt::Wrong(reason)) => {
                    return Err(format!("client {}, in `{}`: {reason}", self.number, step.name()));
                }
            }
        }
    }

    fn read(&mut self, now: Instant) {
        while let (Some(stream), None, true) = (&self.stream, self.end, self.next_read <= now) {
            let (most, rest) = match self.reading {
                Reading::Freely => (usize::MAX, Duration::ZERO),
                Reading::Slowly { bytes, every } => (bytes, every),
                Reading::Paused => return,
            };
            match stream.fd.take_input(&mut self.received, most) {
                Ok(0) => self.end = Some(Ok(())),
                Ok(_) => self.next_read = now + rest,
                Err(errno) if errno.kind == ErrorKind::WouldBlock => return,
                Err(errno) => self.end = Some(Err(errno.during("connection"))),
            }
        }
    }

    fn stream(&self) -> Result<&Stream<Simulated>> {
        self.stream.as_ref().ok_or(CLOSED)
    }

    /// Returns how many bytes the step moved, once it is done.
    fn attempt(&mut self, step: &Step, now: Instant) -> Result<usize, Halt> {
        match step {
            Step::Connect(address) => {
                if self.stream.is_none() {
                    let stream =
                        Stream::connect_with(&self.platform, **address, SocketOptions::new())
                            .map_err(|error| Halt::Lost(format!("{error}")))?;
                    stream.fd.assign(self.number);
                    self.stream = Some(stream);
                }
                match self.end {
                    Some(Err(error)) if error.kind() != ErrorKind::ConnectionReset => {
                        return Err(error.into());
                    }
                    None if !self.stream()?.is_connected()? => return Err(Halt::NotYet),
                    _ => {}
                }
            }
            Step::Send(bytes) => {
                self.asked_at.get_or_insert(now);
                while self.progress < bytes.len() {
                    let rest = &self.script.bytes[bytes.start + self.progress..bytes.end];
                    self.progress += self.stream()?.write(rest)?;
                }
                return Ok(bytes.len());
            }
            Step::Expect(bytes) => {
                self.compare(bytes.clone())?;
                return self.consume(bytes.len(), now);
            }
            Step::Receive(len) => return self.consume(*len, now),
            Step::ExpectEnd if self.consumed < self.received.len() => {
                return Err(Halt::Wrong(format!(
                    "got {}",
                    excerpt(&self.received[self.consumed..])
                )));
            }
            Step::ExpectEnd => self.end.ok_or(Halt::NotYet)??,
            Step::AwaitEnd => {
                _ = self.end.ok_or(Halt::NotYet)?;
                return self.consume(self.received.len() - self.consumed, now);
            }
            Step::Sleep(time) if now < self.step_began + *time => return Err(Halt::NotYet),
            Step::Sleep(_) => {}
            Step::Read(reading) => (self.reading, self.next_read) = (*reading, now),
            Step::ShutdownOutput => self.stream()?.shutdown_output()?,
            Step::Close => self.stream = None,
            Step::Reset => {
                self.stream()?.set_options(SocketOptions::new().reset_on_close(true))?;
                self.stream = None;
            }
        }
        Ok(0)
    }

    /// Checks what has arrived of `expected`, so that a wrong byte is found even if no more come.
    fn compare(&mut self, expected: Range<usize>) -> Result<(), Halt> {
        let (expected, got) = (&self.script.bytes[expected], &self.received[self.consumed..]);
        let len = got.len().min(expected.len());
        if got[self.progress..len] != expected[self.progress..len]
            && let Some(at) = (self.progress..len).find(|at| got[*at] != expected[*at])
        {
            let (expected, got) = (excerpt(&expected[at..]), excerpt(&got[at..]));
            return Err(Halt::Wrong(format!("at byte {at}, expected {expected} but got {got}")));
        }
        self.progress = len;
        Ok(())
    }

    fn consume(&mut self, len: usize, now: Instant) -> Result<usize, Halt> {
        let have = self.received.len() - self.consumed;
        if have < len {
            self.stream()?;
            self.end.ok_or(Halt::NotYet)??;
            return Err(Halt::Lost(format!("the input ended after {have} of {len} bytes")));
        }
        self.consumed += len;
        self.latencies.extend(self.asked_at.take().map(|asked_at| now - asked_at));
        Ok(len)
    }
}
