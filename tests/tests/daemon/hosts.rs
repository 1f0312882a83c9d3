//! Linux hosts that are set up differently: a sandbox, a slow resolver, a fork, a service manager.
//! Each test changes its whole process, and so runs in one of its own.
#![cfg(target_os = "linux")]
#![expect(unsafe_code, reason = "forks, and changes what signals do")]

use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use bareloop::file::{Access, Pool, PoolConfig};
use bareloop::port::{Port, PortConfig};
use bareloop::*;
use bareloop_tests::client::{PATIENCE, pattern};

use crate::kind;
use crate::names::outcomes;

/// Runs the calling test again, as `"$@"` in a shell's `script`. Returns true in that run.
pub fn is_run_by(script: &str) -> bool {
    if std::env::var_os("IS_THE_CHILD").is_some() {
        return true;
    }
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh"]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env("IS_THE_CHILD", "1");
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    false
}

fn is_alone() -> bool {
    is_run_by(r#"exec "$@""#)
}

/// Has the kernel answer `calls` with `errno`, on this thread and those that it starts.
fn refuse(calls: serde_json::Value, errno: i32) {
    let filters = serde_json::json!({
        "main": { "mismatch_action": "allow", "match_action": { "errno": errno }, "filter": calls }
    });
    let machine = std::env::consts::ARCH.try_into().unwrap();
    let filters = seccompiler::compile_from_json(filters.to_string().as_bytes(), machine).unwrap();
    seccompiler::apply_filter(&filters["main"]).unwrap();
}

/// Runs `test` on a thread for each error with which a sandbox may refuse the calls.
fn without(names: &[&str], test: impl Fn() + Sync) {
    for errno in [libc::EPERM, libc::EACCES, libc::ENOSYS] {
        let calls = names.iter().map(|name| serde_json::json!({ "syscall": name })).collect();
        std::thread::scope(|scope| _ = scope.spawn(|| (refuse(calls, errno), test())));
    }
}

#[test]
fn a_file_is_sent_whole_where_sendfile_and_cached_reads_are_refused() {
    let (file, bytes) = (tempfile::NamedTempFile::new().unwrap(), pattern(1, 3 << 20));
    std::fs::write(&file, &bytes).unwrap();
    without(&["sendfile", "preadv2"], || {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, pool) = (listener.local_addr().unwrap(), Pool::new(PoolConfig::new()));
        let reader = std::thread::spawn(move || {
            let mut received = Vec::new();
            listener.accept()?.0.read_to_end(&mut received).map(|_| received)
        });
        let sent = task::block_on(async |runtime| {
            let file = pool.as_ref().unwrap().open(file.path().to_owned(), Access::Read);
            let (file, mut stream) = (file.flat().await?, runtime.connect(address).await?);
            stream.write_file(&file, 0..bytes.len() as u64).await
        });
        assert_eq!(sent, Ok(()));
        assert!(reader.join().unwrap().unwrap() == bytes);
    });
}

#[test]
fn a_relay_is_whole_where_splice_is_refused() {
    struct Relay(Splicer);

    impl Handler for Relay {
        fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
            channel.partner().map_or(Ok(()), |mut partner| partner.write(bytes))?;
            assert_eq!(channel.splice_to_partner(&mut self.0), 0);
            Ok(())
        }
    }
    without(&["splice"], || {
        let [(mut source, inbound), (mut sink, outbound)] =
            [(); 2].map(|()| UnixStream::pair().unwrap());
        let factory = || Relay(Splicer::new().unwrap());
        let mut event_loop = EventLoop::builder().serve(ChannelConfig::new(), factory).unwrap();
        let mut context = event_loop.context();
        let outbound = context.adopt(Stream::try_from(outbound).unwrap()).unwrap().id();
        context.adopt(Stream::try_from(inbound).unwrap()).unwrap().pair(outbound).unwrap();
        let (bytes, mut received, handle) =
            (pattern(2, 100_000), vec![0; 100_000], event_loop.handle());
        sink.set_read_timeout(Some(PATIENCE)).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // Each piece finds the relay idle.
                let mut pieces = bytes.chunks(1000).zip(received.chunks_mut(1000));
                _ = pieces.try_for_each(|(sent, got)| {
                    source.write_all(sent).and_then(|()| sink.read_exact(got))
                });
                handle.stop();
            });
            event_loop.run().unwrap();
        });
        assert!(received == bytes);
    });
}

#[test]
fn a_child_is_waited_for_where_pidfd_open_is_refused() {
    without(&["pidfd_open"], || {
        let (child, leash) = crate::processes::host::start_child(&Native);
        let mut event_loop = EventLoop::new().unwrap();
        assert_eq!(child.try_wait(), Ok(None));
        let on_exit = |context: &mut Context<'_>, exit| {
            assert_eq!(exit, Ok(Exit::Code(3)));
            context.stop();
        };
        event_loop.on_error(|_, _| std::process::abort());
        event_loop.context().on_exit(child, on_exit).unwrap();
        leash.exit_with(3);
        event_loop.run().unwrap();

        let (child, leash) = crate::processes::host::start_child(&Native);
        let exit = task::block_on(async |runtime| {
            let child = runtime.watch(child)?;
            leash.exit_with(4);
            runtime.timeout(PATIENCE, child.exit()).await?
        });
        assert_eq!(exit, Ok(Exit::Code(4)));
    });
}

/// A build without std has no threads either.
#[test]
fn a_child_is_waited_for_where_threads_are_refused_too() {
    // Each is still running when the wait for it begins.
    let start = |seconds| Command::new("sleep").arg(seconds).spawn().unwrap();
    let (first, second) = (start("0.2"), start("0.4"));
    let calls =
        ["pidfd_open", "clone", "clone3"].map(|name| serde_json::json!({ "syscall": name }));
    let wait = move || {
        refuse(calls.into_iter().collect(), libc::EPERM);
        let (child, mut selector, mut looks) = (Child::try_from(first)?, Selector::new()?, 0);
        selector.register(&child, 0, Interest::READ, Trigger::Level)?;
        while child.try_wait()?.is_none() {
            selector.wait(&mut [Event::default()], None)?;
            looks += 1;
        }
        assert!(looks < 1000, "the descriptor has stayed readable");
        task::block_on(async |runtime| {
            runtime.timeout(PATIENCE, runtime.watch(Child::try_from(second)?)?.exit()).await?
        })
    };
    assert_eq!(std::thread::spawn(wait).join().unwrap(), Ok(Exit::Code(0)));
}

#[test]
fn a_bind_to_every_interface_takes_ipv4_where_ipv6_is_refused() {
    for errno in [libc::EPERM, libc::EAFNOSUPPORT, libc::EPROTONOSUPPORT] {
        let bind = move || {
            let family = serde_json::json!({ "index": 0, "type": "dword", "op": "eq", "val": libc::AF_INET6 });
            refuse(serde_json::json!([{ "syscall": "socket", "args": [family] }]), errno);
            Listener::bind(":0")?.local_address()
        };
        assert!(std::thread::spawn(bind).join().unwrap().unwrap().ip().unwrap().is_ipv4());
    }
}

/// Runs `body` in a forked child, and returns how that ends. A child that hangs gets `SIGALRM`.
fn forked(body: impl FnOnce()) -> Exit {
    // SAFETY: this process runs one test, and its other threads are idle.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(10);
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
            libc::_exit(outcome.is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        match libc::WIFEXITED(status) {
            true => Exit::Code(libc::WEXITSTATUS(status)),
            false => Exit::Signal(libc::WTERMSIG(status)),
        }
    }
}

#[test]
fn a_forked_child_has_the_earlier_actions_and_none_of_its_parents_signals() {
    if !is_alone() {
        return;
    }
    let terminate = || crate::processes::host::raise(&Native, Signal::Terminate);
    let mut parents = Signals::new(&[Signal::Terminate]).ok();
    assert_eq!(forked(terminate), Exit::Signal(libc::SIGTERM));
    terminate();
    let ending = forked(|| {
        let (own, parents) = (Signals::new(&[Signal::Terminate]).unwrap(), parents.take().unwrap());
        assert_eq!(parents.take(), None);
        let refusal = EventLoop::new().unwrap().context().on_signal(parents, |_, _| ());
        assert!(refusal.unwrap_err().to_string().contains("fork"));
        terminate();
        assert_eq!(own.take(), Some(Signal::Terminate));
        drop(own);
        terminate();
    });
    assert_eq!(ending, Exit::Signal(libc::SIGTERM));
    assert_eq!(parents.unwrap().take(), Some(Signal::Terminate));
}

#[test]
fn a_signal_that_was_blocked_and_ignored_at_the_start_is_received() {
    if is_run_by(r#"exec env --block-signal=HUP --ignore-signal=HUP "$@""#) {
        let signals = Signals::new(&[Signal::HangUp]).unwrap();
        crate::processes::host::raise(&Native, Signal::HangUp);
        assert_eq!(signals.take(), Some(Signal::HangUp));
    }
}

#[test]
fn a_process_that_ignores_sigchld_is_told_why_a_child_has_no_status() {
    if is_run_by(r#"exec env --ignore-signal=CHLD "$@""#) {
        let (child, leash) = crate::processes::host::start_child(&Native);
        leash.exit_with(0);
        let exit = task::block_on(async |runtime| runtime.watch(child)?.exit().await);
        assert!(exit.unwrap_err().to_string().contains("SIGCHLD"));
    }
}

#[test]
fn a_forked_child_gets_new_default_threads_and_is_refused_by_its_parents() {
    if !is_alone() {
        return;
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let use_the_defaults = || {
        assert_eq!(task::block_on(async |_| Pool::global()?.run(|| 7).flat().await), Ok(7));
        task::block_on(async |_| Port::global()?.connect(address)?.await?).unwrap();
        let by_name = format!("localhost:{}", address.port());
        assert_eq!(outcomes(&Native, &by_name, PATIENCE), [Ok(()); 2]);
    };
    use_the_defaults();
    let port = Port::new(PortConfig::new()).unwrap();
    let stream = task::block_on(async |_| port.connect(address)?.await?).unwrap();
    let mut parents = Some((Pool::new(PoolConfig::new()).unwrap(), port, stream));
    let ending = forked(|| {
        use_the_defaults();
        let (pool, port, stream) = parents.take().unwrap();
        let refusals = [
            pool.run(|| ()).then(drop).map_err(Error::from),
            port.connect(address).map(drop),
            stream.write_all("x").then(drop).map(drop).map_err(Error::from),
        ];
        assert!(refusals.iter().all(|it| it.unwrap_err().to_string().contains("fork")));
    });
    assert_eq!(ending, Exit::Code(0));
    let (_, _port, stream) = parents.unwrap();
    let written = task::block_on(async |_| stream.write_all("x").await?.result);
    assert_eq!(written, Ok(()), "the child has ended its parent's stream");
}

/// Runs the calling test again with only a loopback interface, where it is its own name server.
/// That never answers a name that starts with `slow`, fails on `broken`, and knows no other.
fn has_own_resolver() -> bool {
    let script = r#"exec unshare --map-root-user --net --mount sh -ec '
        ip link set lo up
        settings=$(mktemp)
        printf "nameserver 127.0.0.1\noptions timeout:30\n" > "$settings"
        mount --bind "$settings" /etc/resolv.conf
        rm "$settings"
        exec "$@"' sh "$@""#;
    let is_inside = is_run_by(script);
    if is_inside {
        let (server, mut query) = (UdpSocket::bind("127.0.0.1:53").unwrap(), [0; 512]);
        std::thread::spawn(move || {
            while let Ok((len, client)) = server.recv_from(&mut query) {
                let name = &query[13..];
                if !name.starts_with(b"slow") {
                    let code = if name.starts_with(b"broken") { 2 } else { 3 };
                    (query[2], query[3]) = (0x81, 0x80 | code);
                    server.send_to(&query[..len], client).unwrap();
                }
            }
        });
    }
    is_inside
}

// Rule: a slow resolver does not stop the loop.
#[test]
fn slow_names_delay_neither_a_quick_name_nor_the_pool() {
    if !has_own_resolver() {
        return;
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let quick = format!("localhost:{}", listener.local_addr().unwrap().port());
    let outcome = task::block_on(async |runtime| {
        // More connects than there are threads or places for dials, to a few names.
        for number in 0..1100 {
            let connect = runtime.connect(format!("slow{}.test:80", number % 8));
            let time = Duration::from_millis(if number < 8 { 20 } else { 1 });
            assert_eq!(kind(runtime.timeout(time, connect).await), Some(ErrorKind::TimedOut));
        }
        runtime.timeout(Duration::from_secs(5), Pool::global()?.run(|| 7).flat()).await?
    });
    assert_eq!(outcome, Ok(7));
    assert_eq!(outcomes(&Native, &quick, Duration::from_secs(5)), [Ok(()); 2]);
}

#[test]
fn a_name_that_does_not_exist_is_told_apart_from_a_name_server_that_fails() {
    if !has_own_resolver() {
        return;
    }
    for (name, expected) in
        [("absent.test:80", ErrorKind::NotFound), ("broken.test:80", ErrorKind::Unreachable)]
    {
        let error = Listener::bind(name).unwrap_err();
        assert_eq!(error.kind(), expected);
        assert_eq!(outcomes(&Native, name, PATIENCE), [Err(error); 2]);
    }
}

/// Leaves this process as a service manager would start it. Its descriptors from 3 on must be free.
fn activate(descriptors: impl IntoIterator<Item = OwnedFd>) {
    for (fd, number) in descriptors.into_iter().zip(3..) {
        rustix::io::fcntl_setfd(&fd, rustix::io::FdFlags::empty()).unwrap();
        assert_eq!(fd.into_raw_fd(), number);
    }
}

#[test]
fn each_inherited_descriptor_is_taken_once_by_its_kind_and_its_name() {
    let names = "web:stats:admin:web:connection:unknown";
    if !is_run_by(&format!(r#"LISTEN_PID=$$ LISTEN_FDS=6 LISTEN_FDNAMES={names} exec "$@""#)) {
        return;
    }
    let tcp = || TcpListener::bind("127.0.0.1:0").unwrap();
    let (web, stats) = (tcp(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (admin, second_web) = (tcp(), tcp());
    let [first, middle, last] = [&web, &admin, &second_web].map(|it| it.local_addr().ok());
    let (udp, connection) = (stats.local_addr().ok(), std::net::TcpStream::connect(first.unwrap()));
    let device = std::fs::File::open("/dev/null").unwrap();
    activate([
        web.into(),
        stats.into(),
        admin.into(),
        second_web.into(),
        connection.unwrap().into(),
        device.into(),
    ]);

    let addresses = |listeners: Result<Vec<Listener>>| {
        Vec::from_iter(listeners.unwrap().iter().map(|it| it.local_address().unwrap().ip()))
    };
    assert_eq!(addresses(Listener::inherited_named("stats")), []);
    let is_passed_on = Command::new("sh").args(["-c", "test -e /proc/self/fd/4"]).status();
    assert!(!is_passed_on.unwrap().success());
    assert_eq!(Stream::inherited().unwrap()[0].peer_address().unwrap().ip(), first);
    assert_eq!(addresses(Listener::inherited_named("admin")), [middle]);
    assert_eq!(addresses(Listener::inherited()), [first, last]);
    assert_eq!(addresses(Listener::inherited()), []);
    assert_eq!(Datagram::inherited_named("stats").unwrap()[0].local_address().unwrap().ip(), udp);
    assert_eq!([Pipe::inherited().unwrap().len(), Datagram::inherited().unwrap().len()], [1, 0]);
}

#[test]
fn names_that_do_not_fit_the_count_fail_only_a_call_by_name() {
    if is_run_by(r#"LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=one:two exec "$@""#) {
        activate([TcpListener::bind("127.0.0.1:0").unwrap().into()]);
        assert_eq!(kind(Listener::inherited_named("one")), Some(ErrorKind::InvalidInput));
        assert_eq!(Listener::inherited().unwrap().len(), 1);
    }
}
