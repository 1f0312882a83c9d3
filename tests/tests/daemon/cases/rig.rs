//! A loop with channels that a test drives, and a log of what its callbacks saw.

use super::*;

#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Open,
    Read(Vec<u8>),
    End,
    Error(ErrorKind),
    Closed,
}

/// Logs its callbacks, and closes at the end of input.
pub struct Probe(Log<Call>);

impl Handler for Probe {
    fn open(&mut self, _: &mut Channel<'_>) -> Result<()> {
        self.0.push(Call::Open);
        Ok(())
    }

    fn read(&mut self, _: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        let calls = &mut *self.0.0.borrow_mut();
        match calls.last_mut() {
            Some(Call::Read(earlier)) => earlier.extend(bytes),
            _ => calls.push(Call::Read(bytes.into())),
        }
        Ok(())
    }

    fn end_of_input(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.0.push(Call::End);
        channel.close();
        Ok(())
    }

    fn error(&mut self, _: &mut Channel<'_>, error: Error) -> Result<()> {
        self.0.push(Call::Error(error.kind()));
        Ok(())
    }

    fn closed(&mut self, _: &mut Channel<'_>) {
        self.0.push(Call::Closed);
    }
}

type Probes = Channels<Probe, Box<dyn FnMut() -> Probe>, P>;

pub struct Rig {
    pub platform: P,
    pub event_loop: EventLoop<Probes, P>,
    /// Watches the loop, and whatever else a test waits for.
    pub outer: Selector<P>,
    pub calls: Log<Call>,
    pub errors: Log<(Activity, ErrorKind)>,
}

impl Driver for Rig {
    fn now(&self) -> Duration {
        now(&self.platform)
    }

    fn turn(&mut self) -> Resume {
        self.event_loop.drive().unwrap()
    }

    fn wait(&mut self, timeout: Duration) {
        self.outer.wait(&mut [Event::default(); 64], Some(timeout)).unwrap();
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::with(LoopConfig::new(), ChannelConfig::new())
    }

    pub fn with(config: LoopConfig, channels: ChannelConfig) -> Self {
        Self::on(&platform(), config, channels)
    }

    pub fn on(platform: &P, config: LoopConfig, channels: ChannelConfig) -> Self {
        let (platform, calls, errors) = (platform.to_owned(), Log::new(), Log::new());
        let (call_log, error_log) = (calls.share(), errors.share());
        let factory: Box<dyn FnMut() -> Probe> = Box::new(move || Probe(call_log.share()));
        let builder = EventLoop::builder().platform(platform.to_owned()).config(config);
        let mut event_loop = builder.serve(channels, factory).unwrap();
        event_loop.on_error(move |activity, error| error_log.push((activity, error.kind())));
        let outer = watcher(&platform, &event_loop, Interest::READ, Trigger::Level);
        Self { platform, event_loop, outer, calls, errors }
    }

    pub fn context(&mut self) -> Context<'_> {
        self.event_loop.context()
    }

    /// Drives the loop until it has nothing to do and no deadline.
    #[track_caller]
    pub fn assert_idle(&mut self) {
        let is_idle = |_| {
            let (resume, mut events) = (self.event_loop.drive().unwrap(), [Event::default(); 8]);
            let ready = self.outer.wait(&mut events, Some(Duration::ZERO)).unwrap();
            // A paused channel whose Unix peer has closed is given minutes.
            let is_long = matches!(resume, Resume::Within(time) if time > Duration::from_secs(100));
            (resume == Resume::WhenReadable || is_long)
                && ready.iter().all(|event| event.token() != 0)
        };
        assert!((0..100).any(is_idle), "the loop is spinning");
    }
}
