//! The threads that look names up. They are not the pool's, since a look-up can take many seconds
//! and cannot be cancelled.
//!
//! Invariant: a name holds at most one thread, however many wait for it, and below the limit one
//! thread is always free. So a slow name delays only itself. A thread starts the next, so that the
//! loop does not allocate.

use std::string::String;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::vec::Vec;

use crate::address::{Addresses, HostSpec};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::Global;
use crate::sys::{Native, System};

const MAX_THREADS: usize = 64;
/// More than this many idle threads end.
const MAX_IDLE: usize = 4;
const MAX_REQUESTS: usize = 1024;

/// A host's name, held without the heap.
struct HostName([u8; HostSpec::MAX_NAME_LEN], u8);

impl HostName {
    fn new(name: &str) -> Self {
        let mut bytes = [0; _];
        bytes[..name.len()].copy_from_slice(name.as_bytes());
        Self(bytes, name.len() as u8)
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.0[..self.1.into()]).unwrap_or_default()
    }
}

struct Request {
    name: HostName,
    answer: Option<Result<Addresses>>,
    /// It is closed when the answer is there.
    alarm: Option<<Native as System>::Fd>,
}

struct State {
    /// A place is its [`LookUp`]'s until that is dropped.
    requests: Vec<Option<Request>>,
    /// The names that threads are busy with.
    running: Vec<String>,
    threads: usize,
}

pub(super) struct Resolver {
    state: Mutex<State>,
    has_request: Condvar,
}

/// A wait for a name's addresses. Dropping it frees its place at once.
pub(crate) struct LookUp {
    resolver: &'static Resolver,
    index: usize,
    port: u16,
}

impl Resolver {
    pub(super) fn global() -> Result<&'static Self> {
        static RESOLVER: Global<Arc<Resolver>> = Global::new();
        let start = || {
            let requests = Vec::with_capacity(MAX_REQUESTS);
            let state = Mutex::new(State { requests, running: Vec::new(), threads: 0 });
            let resolver = Arc::new(Self { state, has_request: Condvar::new() });
            // macOS allocates a lock at its first use, which this makes part of start-up.
            resolver.has_request.notify_one();
            let started = resolver.add_thread(&mut resolver.lock());
            started.map(|()| resolver)
        };
        RESOLVER.get_or_start(start).map(|resolver| &**resolver)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add_thread(self: &Arc<Self>, state: &mut State) -> Result<()> {
        let (thread, own) =
            (std::thread::Builder::new().name("bareloop-names".into()), self.clone());
        let started = thread.spawn(move || own.work());
        state.threads += usize::from(started.is_ok());
        started.map(drop).map_err(|_| Error::new(ErrorKind::OutOfMemory, "cannot start a thread"))
    }

    fn work(self: Arc<Self>) {
        let mut state = self.lock();
        loop {
            let Some(name) = state.next_name() else {
                if state.threads - state.running.len() > MAX_IDLE {
                    return state.threads -= 1;
                }
                state = self.has_request.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            state.running.push(name.clone());
            if state.running.len() == state.threads && state.threads < MAX_THREADS {
                // If this fails, the next name waits for a thread that there is.
                _ = self.add_thread(&mut state);
            }
            drop(state);
            let answer = Native.resolve(&name, 0);
            state = self.lock();
            state.running.retain(|other| *other != name);
            for request in state.requests.iter_mut().flatten() {
                if request.answer.is_none() && request.name.as_str() == name {
                    (request.answer, request.alarm) = (Some(answer), None);
                }
            }
        }
    }
}

impl State {
    /// A name that is waited for, and that no thread has.
    fn next_name(&self) -> Option<String> {
        let waiting = self.requests.iter().flatten().filter(|request| request.answer.is_none());
        let is_new = |name: &&str| self.running.iter().all(|other| other != name);
        waiting.map(|request| request.name.as_str()).find(is_new).map(String::from)
    }
}

impl LookUp {
    /// Starts a look-up, and closes `alarm` when that has its answer.
    pub(crate) fn start(name: &str, port: u16, alarm: <Native as System>::Fd) -> Result<Self> {
        let resolver = Resolver::global()?;
        let requests = &mut resolver.lock().requests;
        let index = requests.iter().position(Option::is_none).unwrap_or(requests.len());
        if index == MAX_REQUESTS {
            return Err(Error::full("too many connects wait for names: the limit", index as u32));
        }
        requests.resize_with(requests.len().max(index + 1), || None);
        requests[index] =
            Some(Request { name: HostName::new(name), answer: None, alarm: Some(alarm) });
        resolver.has_request.notify_one();
        Ok(Self { resolver, index, port })
    }

    /// The addresses, or `None` while the look-up goes on.
    pub(crate) fn answer(&self) -> Option<Result<Addresses>> {
        let answer = self.resolver.lock().requests[self.index].as_ref()?.answer?;
        Some(answer.map(|found| found.with_port(self.port)))
    }
}

impl Drop for LookUp {
    fn drop(&mut self) {
        self.resolver.lock().requests[self.index] = None;
    }
}
