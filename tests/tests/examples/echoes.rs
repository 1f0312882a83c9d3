use super::*;

pub const ECHOES: &[&str] = &[
    "echo --trigger edge",
    "echo --trigger level",
    "echo --threads 3",
    "echo-port --threads 3",
    "echo-async",
    "echo-selector",
];

fn all() -> impl Iterator<Item = Server> {
    ECHOES.iter().chain(HAS_BARE.then_some(&"echo-bare")).map(|line| start(line))
}

#[test]
fn many_connections_echo_byte_for_byte_and_leave_the_server_idle() {
    for server in all() {
        let streams: Vec<_> = (0..100).map(|_| connect(server.address)).collect();
        echo_rounds(&streams, 10, 64);
        echo_rounds(&streams, 2, 20_000);
        assert_idle(&server);
    }
}

#[test]
fn ipv6_works() {
    for line in ECHOES {
        let server = start(&format!("{line} --listen [::1]:0"));
        assert!(server.address.is_ipv6());
        echo_rounds(&[connect(server.address)], 1, 64);
    }
}

// Rule: a relay to a stalled receiver is idle, and its memory stays bounded.
#[test]
fn a_slow_reader_that_half_closes_gets_every_byte_and_holds_nobody_up() {
    let bytes = pattern(1, 96 << 20);
    for server in all() {
        let mut slow = connect(server.address);
        let sent = write_until_refused(&slow, &bytes);
        slow.shutdown(Shutdown::Write).unwrap();
        assert_idle(&server);
        echo_rounds(&[connect(server.address)], 3, 10_000);
        expect(&slow, &bytes[..sent]);
        assert_eq!(read_one(&mut slow).unwrap(), 0);
    }
}

#[test]
fn resets_and_early_closes_raise_no_sigpipe_and_leak_nothing() {
    for server in all() {
        let kept = [connect(server.address)];
        echo_rounds(&kept, 1, 1);
        let before = cfg!(target_os = "linux").then(|| server.descriptors());
        for round in 0..200 {
            let mut stream = connect(server.address);
            stream.write_all(&pattern(0, 300 * round)).unwrap();
            if round % 2 == 0 {
                reset(stream);
            }
        }
        echo_rounds(&kept, 1, 64);
        assert_idle(&server);
        assert!(before.is_none_or(|before| server.descriptors() == before));
    }
}

#[test]
fn a_client_beyond_max_connections_waits_its_turn() {
    for line in ECHOES {
        let server = start(&format!("{line} --max-connections 2"));
        let mut served = vec![connect(server.address), connect(server.address)];
        echo_rounds(&served, 1, 10);
        let mut waiting = connect(server.address);
        waiting.write_all(b"third").unwrap();
        assert!(is_silent(&waiting));
        assert_idle(&server);
        served.pop();
        expect(&waiting, b"third");
    }
}

// Rule: when the process is out of descriptors, a listener pauses and later resumes.
#[test]
fn at_the_descriptor_limit_a_server_rests_serves_and_resumes() {
    for line in ECHOES.iter().chain(HAS_BARE.then_some(&"echo-bare")) {
        let server = Server::start(&mut with_limit(&command(line), "-n 32"));
        let mut streams: Vec<_> = (0..40).map(|_| connect(server.address)).collect();
        let mut last = streams.pop().unwrap();
        last.write_all(b"last").unwrap();
        assert!(is_silent(&last));
        assert_idle(&server);
        echo_rounds(&streams[..5], 2, 64);
        drop(streams);
        // macOS drops a connection that it could not accept.
        if cfg!(target_os = "linux") {
            expect(&last, b"last");
        }
        echo_rounds(&[connect(server.address)], 1, 64);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_of_one_loop_has_one_thread_and_exits_0_on_sigterm() {
    for line in ["echo --listen localhost:0", "echo-async", "echo-selector"] {
        let mut server = start(line);
        echo_rounds(&[connect(server.address)], 1, 64);
        assert_eq!(server.status("Threads"), 1, "{line}");
        server.signal(rustix::process::Signal::TERM);
        assert_eq!(server.wait().code(), Some(0), "{line}");
    }
}

#[test]
fn a_second_signal_ends_the_wait_for_a_client_that_does_not_read() {
    let bytes = pattern(1, 96 << 20);
    for line in ECHOES {
        let mut server = start(line);
        let stalled = connect(server.address);
        write_until_refused(&stalled, &bytes);
        let began = std::time::Instant::now();
        server.signal(rustix::process::Signal::TERM);
        server.signal(rustix::process::Signal::INT);
        assert_eq!(server.wait().code(), Some(0), "{line}");
        assert!(began.elapsed() < bareloop_examples::SHUTDOWN_TIMEOUT / 2, "{line}");
    }
}

/// The command for `line` as a service manager would run it, with `passed` as descriptor 3.
pub fn activated(line: &str, variables: &str, passed: impl Into<std::os::fd::OwnedFd>) -> Command {
    let (inner, mut outer) = (command(line), Command::new("sh"));
    outer.args(["-c", &format!("{variables} exec \"$@\" 3<&0 </dev/null"), "sh"]);
    outer.arg(inner.get_program()).args(inner.get_args()).stdin(passed.into());
    outer
}

#[test]
fn an_inherited_listener_is_served_in_place_of_the_flag_with_the_client_that_was_waiting() {
    for line in ECHOES {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let early = connect(address);
        let server = Server::start(&mut activated(line, "LISTEN_PID=$$ LISTEN_FDS=1", listener));
        assert_eq!(server.address, address);
        echo_rounds(&[early, connect(address)], 2, 64);
    }
}

#[test]
fn a_listener_that_was_meant_for_another_process_is_left_alone() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = Server::start(&mut activated("echo", "LISTEN_PID=$PPID LISTEN_FDS=1", listener));
    assert_ne!(server.address, address);
}
