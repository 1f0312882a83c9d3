//! Uses each part of the library in turn, and marks in the trace where each begins and ends.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use bareloop::file::{Access, Pool, PoolConfig};
use bareloop::pipeline::{IdleTimeout, Inbound, Next, Pipeline};
use bareloop::port::{Port, PortConfig};
use bareloop::task::RuntimeConfig;
use bareloop::*;
use bareloop_tests::client::{PATIENCE, connect, echo_rounds, pair};
use rustix::process::{getpid, kill_process};

/// A mark is a look at a path that starts like this, and ends with a row's name or with nothing.
pub const MARK: &str = "/no such folder/";

/// Calls `body` between two marks. What it returns is dropped outside them.
fn part<T>(row: &str, body: impl FnOnce() -> Result<T>) -> T {
    let mark = |row: &str| _ = std::fs::read_link(format!("{MARK}{row}"));
    mark(row);
    let outcome = body();
    mark("");
    outcome.unwrap_or_else(|error| panic!("{row}: {error}"))
}

struct Echo;

impl Handler for Echo {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        channel.write(bytes)
    }
}

impl Inbound<[u8], [u8]> for Echo {
    type Out = ();

    fn read<'c>(&mut self, bytes: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        next.write(bytes)
    }
}

/// Runs a new loop until the channel that `start` makes has closed.
fn serve<H: Handler>(
    handler: fn() -> H,
    start: impl for<'a> FnOnce(&'a mut Context<'_>) -> Result<Channel<'a>>,
) -> Result<()> {
    let mut event_loop = EventLoop::builder().serve(ChannelConfig::new(), handler)?;
    start(&mut event_loop.context())?.when(Milestone::Closed, |own, _| own.context().stop())?;
    event_loop.run()
}

fn closed_at_once(mut channel: Channel<'_>) -> Result<Channel<'_>> {
    channel.when(Milestone::Connected, |channel, _| channel.abort())?;
    Ok(channel)
}

fn serving() {
    part("A `Server`, or channels whose memory the library allocates", || {
        EventLoop::builder().serve(ChannelConfig::new(), || Echo)
    });
    let mut event_loop = part("Building a loop", || {
        let size = LoopConfig::new().memory_size() + ChannelConfig::new().memory_size::<Echo>();
        let event_loop = EventLoop::builder()
            .memory(Memory::allocate(size)?)
            .serve(ChannelConfig::new(), || Echo)?;
        Ok(event_loop.with_runtime(RuntimeConfig::new())?.0)
    });
    let address = part("Listening", || {
        let listener = Listener::bind("127.0.0.1:0")?;
        let address = listener.local_address();
        event_loop.listen(listener).and(address)
    });
    let mut client = connect(address.ip().unwrap());
    client.write_all(b"x").unwrap();
    part("Serving", || {
        event_loop.context().schedule(Duration::from_millis(100), |context| {
            context.for_each_channel(|channel| {
                channel.write(b"a header").and(channel.write(&[0; 9000])).unwrap();
            });
            context.handle().shutdown(Duration::ZERO, Duration::from_millis(100));
        })?;
        Selector::new()?.waker()?.wake()?;
        event_loop.run()
    });

    let server = Server::bind("127.0.0.1:0").unwrap().workers(2);
    let client = connect(server.local_address().unwrap().ip().unwrap());
    part("Threads and the heap, with std", || {
        let server = server.serve(|| Echo)?;
        echo_rounds(&[client], 2, 10_000);
        server.handle().stop();
        server.wait()
    });

    let (near, _far) = pair();
    part("Serving", || {
        let handler =
            || Pipeline::new().inbound(IdleTimeout::new(Duration::from_millis(20))).inbound(Echo);
        serve(handler, |context| Ok(context.adopt(near)?))
    });
}

fn sockets() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address: SocketAddr = listener.local_addr().unwrap();
    part("Connecting, datagrams and addresses", || {
        serve(|| Echo, |context| closed_at_once(context.connect(address, PATIENCE)?))?;
        let socket = Datagram::bind("127.0.0.1:0")?;
        socket.set_option(DatagramOption::MulticastInterface(socket.interface_index("lo")?))?;
        socket.send_to(b"x", socket.local_address()?)?;
        let chosen = socket.local_address()?.with_local_ip([127, 0, 0, 1].into());
        Datagram::bind("0.0.0.0:0")?.send_to(b"x", chosen)?;
        socket.receive_from(&mut [0])
    });
    part("Connecting to several addresses", || {
        serve(|| Echo, |context| closed_at_once(context.connect(&[address][..], PATIENCE)?))
    });

    let folder = tempfile::tempdir().unwrap();
    let path = format!("unix:{}/socket", folder.path().display());
    drop(Listener::bind(&path).unwrap());
    part("Replacing a socket file", || Listener::bind(&path));
    part("Taking a socket from std or a parent", || {
        assert_eq!(Listener::inherited()?.len(), 1);
        Listener::try_from(listener)
    });

    let (near, mut far) = pair();
    far.write_all(b"ab").unwrap();
    part("A port", || {
        let port = Port::new(PortConfig::new())?;
        let stream = port.adopt(near)?;
        stream.read_vectored(vec![[0; 1]; 2]).future()?.wait(None)?.result?;
        stream.write_all("reply").future()?.wait(None)?.result
    });
}

fn descriptors() {
    let open = |path| OwnedFd::from(std::fs::File::open(path).unwrap());
    let (null, terminal) = (open("/dev/null"), open("/dev/ptmx"));
    part("Pipes and terminals", || {
        Selector::new_with(Native, WakerKind::Pipe)?.waker()?.wake()?;
        let (reader, _) = Pipe::pair()?;
        for pipe in [reader, null.try_into()?] {
            serve(|| Echo, |context| Ok(context.adopt(pipe)?))?;
        }
        serve(|| Echo, |context| closed_at_once(context.adopt(Pipe::try_from(terminal)?)?))
    });

    let (folder, (near, mut far)) = (tempfile::tempdir().unwrap(), pair());
    let path = folder.path().join("file");
    far.shutdown(std::net::Shutdown::Write).unwrap();
    part("Files", || {
        let pool = Pool::new(PoolConfig::new())?;
        let file = pool.open(path, Access::Replace).future()?.wait(None)??;
        file.write_at([1; 9], 0).future()?.wait(None)?.result?;
        file.truncate(20_000).future()?.wait(None)??;
        file.sync().future()?.wait(None)??;
        file.size().future()?.wait(None)??;
        // The first is in the page cache, and the second runs past the end.
        for offset in [0, 19_999] {
            _ = file.read_at([0; 9], offset).future()?.wait(None)?;
        }
        serve(
            || Echo,
            |context| {
                let mut channel = context.adopt(near)?;
                channel.write_file(&file, 0..20_000).map(|()| channel)
            },
        )
    });
    far.read_exact(&mut [0; 20_000]).unwrap();
}

/// Splices what follows its first input, and stops the loop.
struct Splicing;

impl Handler for Splicing {
    fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        assert!(channel.splice_to_partner(&mut Splicer::new()?) > 0);
        channel.context().stop();
        Ok(())
    }
}

fn splicing() {
    let [(from, mut sender), (to, _receiver)] = [pair(), pair()];
    sender.write_all(&[0; 9000]).unwrap();
    // What a full partner does not take is read back from the pipe.
    while to.write(&[0; 9000]).is_ok() {}
    part("A `Splicer`", || {
        let config = ChannelConfig::new().read_size(100);
        let mut event_loop = EventLoop::builder().serve(config, || Splicing)?;
        let to = event_loop.context().adopt(to)?.id();
        event_loop.context().adopt(from)?.pair(to)?;
        event_loop.run()
    });
}

fn processes() {
    part("Signals", || {
        let (signals, mut event_loop) = (Signals::new(&[Signal::User1])?, EventLoop::new()?);
        event_loop.context().on_signal(signals, |context, _| context.stop())?;
        kill_process(getpid(), rustix::process::Signal::USR1).unwrap();
        event_loop.run()
    });

    let mut spawned =
        Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (spawned.stdin.take().unwrap(), spawned.stdout.take().unwrap());
    // Once it has answered, its own calls are over.
    input.write_all(b"x").and_then(|()| output.read_exact(&mut [0])).unwrap();
    part("Children", || {
        let (child, mut event_loop) = (Child::try_from(spawned)?, EventLoop::new()?);
        child.signal(Signal::Terminate)?;
        event_loop.context().on_exit(child, |context, _| context.stop())?;
        event_loop.run()
    });
}

pub fn run() {
    serving();
    sockets();
    descriptors();
    splicing();
    processes();
}
