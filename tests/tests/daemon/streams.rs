//! Terminals, devices and standard streams, which only a real kernel has.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use bareloop::pipeline::{Inbound, Lines, Next, Pipeline};
use bareloop::*;
use bareloop_tests::client::{PATIENCE, pattern};
use rustix::fs::{OFlags, fcntl_getfl};

use crate::specimens::host::terminal;

fn is_blocking(fd: impl AsFd) -> bool {
    !fcntl_getfl(fd).unwrap().contains(OFlags::NONBLOCK)
}

fn pipe_of(fd: impl AsFd) -> Pipe {
    fd.as_fd().try_clone_to_owned().unwrap().try_into().unwrap()
}

/// Runs a loop until the channels that `start` makes have all closed.
fn serve<H: Handler>(factory: impl FnMut() -> H, start: impl FnOnce(&mut Context<'_>)) {
    let mut event_loop = EventLoop::builder().serve(ChannelConfig::new(), factory).unwrap();
    let (errors, heard) = mpsc::channel();
    event_loop.on_error(move |_, error| _ = errors.send(error));
    start(&mut event_loop.context());
    let mut outer = Selector::new().unwrap();
    outer.register(&event_loop, 0, Interest::READ, Trigger::Level).unwrap();
    loop {
        let resume = event_loop.drive().unwrap();
        if event_loop.context().channel_count() == 0 {
            return assert_eq!(heard.try_recv().ok(), None);
        } else if resume == Resume::WhenReadable {
            assert!(!outer.wait(&mut [Event::default()], Some(PATIENCE)).unwrap().is_empty());
        }
    }
}

/// Sends on each input with its channel's tag, and `None` for the end.
struct Teller(mpsc::Sender<(u32, Option<Vec<u8>>)>);

impl Handler for Teller {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        self.0.send((channel.tag(), Some(bytes.into()))).unwrap();
        Ok(())
    }

    fn end_of_input(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.0.send((channel.tag(), None)).unwrap();
        channel.close();
        Ok(())
    }
}

fn told(start: impl FnOnce(&mut Context<'_>)) -> Vec<(u32, Option<Vec<u8>>)> {
    let (sender, heard) = mpsc::channel();
    serve(|| Teller(sender.clone()), start);
    heard.try_iter().collect()
}

impl Inbound<[u8], [u8]> for Teller {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], _: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        self.0.send((0, Some(line.into()))).unwrap();
        Ok(())
    }
}

// Rule: a terminal's `EIO` is the end of input, and no other is.
#[test]
fn a_terminals_last_line_is_delivered_though_it_has_no_newline() {
    let ([master, slave], (sender, heard)) = (terminal(), mpsc::channel());
    // On macOS, any other close of a slave would discard what has yet to be read.
    assert_eq!(Pipe::try_from(slave).unwrap().write(b"one\ntwo"), Ok(7));
    serve(
        || Pipeline::new().decode(Lines::<80>::new()).inbound(Teller(sender.clone())),
        |context| _ = context.adopt(pipe_of(master)).unwrap(),
    );
    assert_eq!(Vec::from_iter(heard.try_iter().flat_map(|line| line.1)), [b"one", b"two"]);
}

// Rule: what no poller will watch is still read.
#[test]
fn dev_null_is_read_to_its_end() {
    let null = pipe_of(File::open("/dev/null").unwrap());
    assert_eq!(told(|context| _ = context.adopt(null).unwrap()), [(0, None)]);
}

// Rule: no call is made that does not suit the descriptor.
#[test]
fn a_file_or_a_device_that_is_open_only_for_writing_is_written_and_never_read() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), pattern(3, 500_000));
    let path = folder.path().join("log");
    let heard = told(|context| {
        for file in [File::create(&path), File::options().write(true).open("/dev/null")] {
            let mut channel = context.adopt(pipe_of(file.unwrap())).unwrap();
            channel.write(&bytes).and(channel.when(Milestone::Written, listeners::close)).unwrap();
        }
    });
    assert!(heard.is_empty() && std::fs::read(path).unwrap() == bytes);
}

#[test]
fn a_childs_three_streams_are_channels() {
    let mut command = Command::new("sh");
    command.args(["-c", "cat; printf done >&2"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, bytes) = (command.spawn().unwrap(), pattern(4, 500_000));
    let heard = told(|context| {
        let input = Pipe::try_from(child.stdin.take().unwrap()).unwrap();
        let output = Pipe::try_from(child.stdout.take().unwrap()).unwrap();
        let errors = Pipe::try_from(child.stderr.take().unwrap()).unwrap();
        context.adopt(output).unwrap().set_tag(1);
        context.adopt(errors).unwrap().set_tag(2);
        let mut input = context.adopt(input).unwrap();
        input.write(&bytes).unwrap();
        input.close();
    });
    let of = |tag| heard.iter().filter(move |it| it.0 == tag).flat_map(|it| &it.1).flatten();
    assert!(of(1).eq(&bytes) && of(2).eq(b"done") && child.wait().unwrap().success());
}

// Rule: a shared descriptor is left blocking, but not while a twin is in use.
#[test]
fn a_shared_descriptor_is_blocking_again_however_it_is_given_up() {
    let ways: [fn(Pipe); 4] = [
        drop,
        |pipe| assert!(is_blocking(OwnedFd::from(pipe))),
        |pipe| drop(told(|context| context.adopt(pipe).unwrap().close())),
        |pipe| {
            let factory = || Teller(mpsc::channel().0);
            let event_loop = EventLoop::builder().serve(ChannelConfig::new(), factory);
            event_loop.unwrap().context().adopt(pipe).unwrap();
        },
    ];
    let ((reader, _writer), [_master, slave]) = (std::io::pipe().unwrap(), terminal());
    let (socket, peer) = std::os::unix::net::UnixStream::pair().unwrap();
    peer.shutdown(std::net::Shutdown::Write).unwrap();
    for shared in [reader.as_fd(), slave.as_fd(), socket.as_fd()] {
        for give_up in ways {
            let pipe = pipe_of(shared);
            assert!(!is_blocking(shared));
            give_up(pipe);
            assert!(is_blocking(shared));
        }
    }
}

// Rule: a shared descriptor is left blocking, but not while a twin is in use.
#[test]
fn of_two_descriptors_for_one_open_file_only_the_last_makes_it_blocking() {
    let [_master, slave] = terminal();
    for first in [0, 1] {
        let mut both = vec![pipe_of(&slave), pipe_of(&slave)];
        both.remove(first);
        assert!(!is_blocking(&slave));
        both.clear();
        assert!(is_blocking(&slave));
    }
    rustix::io::ioctl_fionbio(&slave, true).unwrap();
    drop(pipe_of(&slave));
    assert!(!is_blocking(&slave), "it was not blocking when it came");
}

// Rule: a shared descriptor is left blocking, but not while a twin is in use.
#[test]
fn a_process_that_exits_without_dropping_anything_leaves_its_parents_pipe_blocking() {
    const NAME: &str =
        "streams::a_process_that_exits_without_dropping_anything_leaves_its_parents_pipe_blocking";
    if std::env::var_os("IS_THE_CHILD").is_some() {
        let _kept = pipe_of(std::io::stdin());
        std::process::exit(if is_blocking(std::io::stdin()) { 1 } else { 7 });
    }
    let (reader, _writer) = std::io::pipe().unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", NAME]).env("IS_THE_CHILD", "1").stdout(Stdio::null());
    assert_eq!(command.stdin(reader.try_clone().unwrap()).status().unwrap().code(), Some(7));
    assert!(is_blocking(&reader));
}

// Rule: a terminal's `EIO` is the end of input, and no other is.
#[test]
fn only_a_terminals_eio_is_taken_for_an_end() {
    let [master, slave] = terminal();
    let mut slave = File::from(slave);
    slave.write_all(b"x").unwrap();
    File::from(master.try_clone().unwrap()).read_exact(&mut [0]).unwrap();
    drop(slave);
    let (master, mut selector) = (pipe_of(master), Selector::new().unwrap());
    selector.register(&master, 0, Interest::READ, Trigger::Level).unwrap();
    selector.wait(&mut [Event::default()], Some(PATIENCE)).unwrap();
    assert_eq!(master.read(&mut [0]), Ok(0));
    // Nothing is mapped at the start of this file.
    #[cfg(target_os = "linux")]
    {
        let error = pipe_of(File::open("/proc/self/mem").unwrap()).read(&mut [0]).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EIO));
    }
}
