//! One descriptor of each kind, with whatever is at its other end.

use bareloop::*;

/// Either end of a specimen.
pub enum End<P: Platform> {
    Stream(Stream<P>),
    Pipe(Pipe<P>),
}

impl<P: Platform> End<P> {
    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        match self {
            Self::Stream(stream) => stream.read(buffer),
            Self::Pipe(pipe) => pipe.read(buffer),
        }
    }

    pub fn write(&self, bytes: &[u8]) -> Result<usize> {
        match self {
            Self::Stream(stream) => stream.write(bytes),
            Self::Pipe(pipe) => pipe.write(bytes),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sort {
    Tcp,
    Unix,
    PipeReader,
    PipeWriter,
    /// A Unix stream that has come in as a `Pipe`, as a standard stream can.
    UnixAsPipe,
    TerminalMaster,
    TerminalSlave,
}

impl Sort {
    pub fn is_socket(self) -> bool {
        matches!(self, Self::Tcp | Self::Unix | Self::UnixAsPipe)
    }
}

/// The near end and the far end, for the sorts that every platform has.
fn portable<P: Platform>(platform: &P, sort: Sort) -> (End<P>, End<P>)
where
    Listener<P>: Source<P>,
    Stream<P>: Source<P>,
{
    if !sort.is_socket() {
        let ends = <[_; 2]>::from(Pipe::pair_with(platform).unwrap()).map(End::Pipe);
        let [reader, writer] = ends;
        return if sort == Sort::PipeReader { (reader, writer) } else { (writer, reader) };
    }
    let folder = tempfile::tempdir().unwrap();
    let address = match sort {
        Sort::Tcp => "127.0.0.1:0".into(),
        _ => format!("unix:{}/socket", folder.path().display()),
    };
    let small = SocketOptions::new().send_buffer(32 << 10).receive_buffer(32 << 10);
    let listener = Listener::bind_with(platform, address, small).unwrap();
    let (near, far) = bareloop_tests::rig::pair_on(platform, &listener, small);
    (End::Stream(near), End::Stream(far))
}

pub mod host {
    use std::io::{Seek, Write};
    use std::os::fd::OwnedFd;

    use rustix::fs::{Mode, OFlags};
    use rustix::{pty, termios};

    use super::Sort::*;
    use super::*;

    pub const SORTS: &[Sort] =
        &[Tcp, Unix, PipeReader, PipeWriter, UnixAsPipe, TerminalMaster, TerminalSlave];

    /// The master and the slave of a terminal that changes no byte.
    pub fn terminal() -> [OwnedFd; 2] {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = rustix::fs::open("/dev/ptmx", flags, Mode::empty()).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let path = pty::ptsname(&master, Vec::new()).unwrap();
        let slave = rustix::fs::open(path, flags, Mode::empty()).unwrap();
        let mut settings = termios::tcgetattr(&slave).unwrap();
        settings.make_raw();
        termios::tcsetattr(&slave, termios::OptionalActions::Now, &settings).unwrap();
        [master, slave]
    }

    pub fn specimen(platform: &Native, sort: Sort) -> (End<Native>, End<Native>) {
        let as_pipe = |fd: OwnedFd| End::Pipe(fd.try_into().unwrap());
        match sort {
            TerminalMaster | TerminalSlave => {
                let [master, slave] = terminal().map(as_pipe);
                if sort == TerminalMaster { (master, slave) } else { (slave, master) }
            }
            _ => match portable(platform, sort) {
                (End::Stream(near), far) if sort == UnixAsPipe => (as_pipe(near.into()), far),
                both => both,
            },
        }
    }

    pub fn file_holding(_: &Native, contents: &[u8]) -> Pipe {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(contents).and_then(|()| file.rewind()).unwrap();
        OwnedFd::from(file).try_into().unwrap()
    }
}

pub mod simulated {
    use bareloop::sim::Simulated;

    use super::Sort::*;
    use super::*;

    pub const SORTS: &[Sort] = &[Tcp, Unix, PipeReader, PipeWriter];

    pub fn specimen(platform: &Simulated, sort: Sort) -> (End<Simulated>, End<Simulated>) {
        let ends = portable(platform, sort);
        // The far end has yet to hear that it is connected.
        platform.spend(std::time::Duration::from_millis(1));
        ends
    }

    pub fn file_holding(platform: &Simulated, contents: &[u8]) -> Pipe<Simulated> {
        platform.open_file(contents).unwrap().into()
    }
}
