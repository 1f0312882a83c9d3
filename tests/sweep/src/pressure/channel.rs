//! The server as handlers on one loop or several, which write in every way that there is.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bareloop::pipeline::{Inbound, LengthPrefixed, Next, Notice, Pipeline};
use bareloop::sim::{Failure, Simulation};
use bareloop::{
    Channel, ChannelConfig, ChannelHandle, Error, ErrorKind, LoopConfig, Result, Server,
    SocketOptions, Trigger,
};

use super::request::{MAX_FRAME, Request, STYLES, Style};
use super::{MAX_CLIENTS, STALL_TIMEOUT, Service};

/// What the server knows of one client.
#[derive(Default)]
struct Record {
    /// It is there while the client listens.
    handle: Option<ChannelHandle>,
    broadcast_bytes: usize,
    error: Option<Error>,
}

struct World {
    body: Arc<[u8]>,
    chunk_size: usize,
    records: Mutex<[Record; MAX_CLIENTS]>,
}

impl World {
    fn with<R>(&self, client: u8, action: impl FnOnce(&mut Record) -> R) -> R {
        action(&mut self.records.lock().unwrap()[usize::from(client)])
    }

    fn listeners(&self) -> Vec<(u8, ChannelHandle)> {
        let handle = |client| Some((client, self.with(client, |record| record.handle.clone())?));
        (0..MAX_CLIENTS as u8).filter_map(handle).collect()
    }
}

struct Session {
    world: Arc<World>,
    client: Option<u8>,
    /// The writes through handles that have yet to find room: for whom, and how long.
    unsent: VecDeque<(u8, ChannelHandle, usize)>,
}

impl Session {
    fn answer(&mut self, request: Request, channel: &mut Channel<'_>) -> Result<()> {
        assert!(self.unsent.is_empty(), "a request was delivered during a wait for room");
        let (Request { client, len, .. }, world) = (request, &self.world);
        self.client = Some(client);
        match request.style {
            Style::Write => return channel.write(&world.body[..len]),
            Style::Lend => return Ok(channel.write_buffer(world.body[..len].to_vec())?),
            Style::Post => {}
            Style::Listen => {
                world.with(client, |record| record.handle = Some(channel.handle()));
                return Ok(());
            }
            Style::Broadcast => self
                .unsent
                .extend(world.listeners().into_iter().map(|(to, handle)| (to, handle, len))),
            Style::Whisper => {
                for (to, handle) in world.listeners() {
                    let (mut context, bytes) = (channel.context(), &world.body[..world.chunk_size]);
                    // Such a write may be refused, but must not cost its target the connection.
                    if context
                        .channel(handle.id())
                        .is_some_and(|mut to| to.try_write(bytes) == Ok(true))
                    {
                        world.with(to, |record| record.broadcast_bytes += bytes.len());
                    }
                }
            }
        }
        self.unsent.push_back((client, channel.handle(), request.reply_len()));
        self.go_on(channel);
        Ok(())
    }

    fn go_on(&mut self, channel: &mut Channel<'_>) {
        while let Some((to, handle, len)) = self.unsent.front() {
            match handle.write(self.world.body[..*len].to_vec()) {
                Ok(()) => self.world.with(*to, |record| record.broadcast_bytes += len),
                Err(rejected) if rejected.error().kind() == ErrorKind::Full => {
                    return channel.wait_for_room(handle);
                }
                Err(_) => {}
            }
            self.unsent.pop_front();
        }
    }
}

impl Inbound<[u8], [u8]> for Session {
    type Out = ();

    fn read<'c>(&mut self, frame: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.answer(Request::decode(frame), next.channel())
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        if let Notice::Writability(_) = notice {
            self.go_on(next.channel());
        }
        next.notice(notice)
    }

    fn error<'c>(&mut self, error: Error, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        if let Some(client) = self.client {
            self.world.with(client, |record| record.error = Some(error));
        }
        next.error(error)
    }
}

pub(super) fn start(sim: &mut Simulation, body: Arc<[u8]>) -> Result<Service, Failure> {
    let (kernel, random) = (sim.platform(), sim.random());
    let mut pick = |low: u32, high: u32| random.range(low as usize..high as usize + 1) as u32;
    let (chunk, low, workers) = (pick(200, 2000), pick(0, 2000), pick(1, 2));
    let high = low + pick(0, 2000);
    let max_output = high + chunk + pick(1000, 20_000);
    let channels = ChannelConfig::new()
        .trigger([Trigger::Edge, Trigger::Level][pick(0, 1) as usize])
        .max_connections(workers * MAX_CLIENTS as u32)
        .read_size(pick(500, 5000))
        .chunk_size(chunk)
        .watermarks(low, high)
        .max_output(max_output)
        // The overdraft, and little more.
        .shared_chunks(max_output.div_ceil(chunk) + pick(0, 10))
        .shared_inputs(pick(1, 2))
        .max_marks(pick(64, 100))
        .stall_timeout(STALL_TIMEOUT)
        .turn_budget(pick(1, 16));
    let loops = LoopConfig::new().max_tasks(pick(1, 16)).max_futures(pick(0, 4)).max_timers(1);
    let world = Arc::new(World { body, chunk_size: chunk as usize, records: Mutex::default() });
    let shared = world.clone();
    let factory = move || {
        let session = Session { world: shared.clone(), client: None, unsent: VecDeque::new() };
        Pipeline::new().decode(LengthPrefixed::<MAX_FRAME, 4>).inbound(session)
    };
    let server = Server::bind_with(&kernel, "127.0.0.1:0", SocketOptions::new())?;
    let server = server.workers(workers).loop_config(loops).channel_config(channels);
    let server = sim.start(server, factory)?;
    let check_reader = move |client, received| {
        world.with(client, |record| match record.error {
            // An injected fault has reset it, or refused its registration.
            Some(error) if error.is_disconnect() || error.kind() == ErrorKind::OutOfMemory => {
                Ok(())
            }
            Some(error) => Err(format!("it was cut: {error}")),
            None if record.handle.is_some() && received != record.broadcast_bytes => {
                Err(format!("it got {received} of {} bytes", record.broadcast_bytes))
            }
            None => Ok(()),
        })
    };
    Ok(Service {
        address: server.local_address(),
        max_len: max_output as usize,
        styles: &STYLES,
        has_few_slots: false,
        check_reader: Box::new(check_reader),
        end: Box::new(move || server.shutdown(Duration::ZERO, Duration::from_millis(100))),
    })
}
