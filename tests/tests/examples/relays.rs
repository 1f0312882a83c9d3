//! `proxy`, `chat` and `echo --once`, and the way that every example ends.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use rustix::process::Signal;

use super::*;

#[test]
fn echo_once_replies_prints_the_count_and_closes() {
    let mut server = start("echo --once");
    let (mut stream, mut reply) = (connect(server.address), String::new());
    stream.write_all(b"hello").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    assert_eq!((reply, server.next_line()), ("hello".into(), "wrote 5 bytes".into()));
}

#[test]
fn every_server_exits_0_on_sigint_and_on_sigterm_with_a_client_connected() {
    std::thread::scope(|scope| {
        for (line, signal) in
            SERVERS.iter().flat_map(|line| [(line, Signal::INT), (line, Signal::TERM)])
        {
            scope.spawn(move || {
                let mut server = start(line);
                // The proxy has no upstream, and may reset its client before `connect` returns.
                let _idle = TcpStream::connect(server.address);
                server.signal(signal);
                assert_eq!(server.wait().code(), Some(0), "{line}");
            });
        }
    });
}

#[test]
fn a_signalled_server_first_gives_a_slow_reader_all_its_bytes() {
    let (bytes, upstream) = (pattern(1, 96 << 20), start("echo"));
    for line in [
        "echo",
        "echo --threads 2",
        "echo-async",
        "echo-port",
        "echo-selector",
        &format!("proxy --to {}", upstream.address),
    ] {
        let mut server = start(line);
        let mut slow = connect(server.address);
        let sent = write_until_refused(&slow, &bytes);
        server.signal(Signal::TERM);
        while TcpStream::connect(server.address).is_ok() {}
        expect(&slow, &bytes[..sent]);
        // A relay cannot tell a pause from an end, so its client has to end the exchange.
        if line.starts_with("proxy") {
            slow.shutdown(std::net::Shutdown::Write).unwrap();
        }
        assert_eq!(read_one(&mut slow).unwrap(), 0);
        drop(slow);
        assert_eq!(server.wait().code(), Some(0));
    }
}

#[test]
fn a_signalled_proxy_relays_the_whole_reply_of_an_upstream_that_pauses_for_a_second() {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut proxy = start(&format!("proxy --to {}", upstream.local_addr().unwrap()));
    let (mut client, mut server) = (connect(proxy.address), upstream.accept().unwrap().0);
    server.write_all(b"half").unwrap();
    expect(&client, b"half");
    proxy.signal(Signal::TERM);
    // The pause: each look lasts 100 ms, and fails if the stream ends.
    assert!((0..10).all(|_| is_silent(&client)));
    server.write_all(b" and the rest").unwrap();
    drop(server);
    expect(&client, b" and the rest");
    assert_eq!(read_one(&mut client).unwrap(), 0);
    drop(client);
    assert_eq!(proxy.wait().code(), Some(0));
}

#[test]
fn the_proxy_carries_a_half_close_in_each_direction() {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = start(&format!("proxy --to localhost:{}", upstream.local_addr().unwrap().port()));
    for client_ends_first in [true, false] {
        let (client, server) = (connect(proxy.address), upstream.accept().unwrap().0);
        let (first, second) =
            if client_ends_first { (&client, &server) } else { (&server, &client) };
        for (mut from, mut to) in [(first, second), (second, first)] {
            let mut text = String::new();
            from.write_all(b"last words").and_then(|()| from.shutdown(Shutdown::Write)).unwrap();
            to.read_to_string(&mut text).unwrap();
            assert_eq!(text, "last words");
        }
    }
}

#[test]
fn the_proxy_pushes_back_in_each_direction_and_rests_meanwhile() {
    let (bytes, upstream) = (pattern(2, 96 << 20), TcpListener::bind("127.0.0.1:0").unwrap());
    let proxy = start(&format!("proxy --to {}", upstream.local_addr().unwrap()));
    let (client, server) = (connect(proxy.address), upstream.accept().unwrap().0);
    let (up, down) = (write_until_refused(&client, &bytes), write_until_refused(&server, &bytes));
    assert_idle(&proxy);
    assert!(!cfg!(target_os = "linux") || proxy.status("RssAnon") < 4096);
    expect(&client, &bytes[..down]);
    expect(&server, &bytes[..up]);
}

#[test]
fn the_proxy_resets_a_client_whose_upstream_is_down_or_resets() {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy =
        start(&format!("proxy --max-connections 1 --to {}", upstream.local_addr().unwrap()));
    let mut client = connect(proxy.address);
    let mut server = upstream.accept().unwrap().0;
    server.write_all(b"half").unwrap();
    expect(&client, b"half");
    reset(server);
    assert_eq!(read_one(&mut client).unwrap_err().kind(), ErrorKind::ConnectionReset);
    drop((client, upstream));
    for _ in 0..3 {
        let outcome = TcpStream::connect(proxy.address).and_then(read_one);
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
}

// Rule: a peer that is gone or stalled does not keep its slot.
#[test]
#[cfg(target_os = "linux")]
fn the_proxy_frees_the_slots_of_clients_that_reset_while_their_upstream_is_stalled() {
    let (bytes, upstream) =
        (pattern(2, 1 << 20).repeat(96), TcpListener::bind("127.0.0.1:0").unwrap());
    let proxy =
        start(&format!("proxy --max-connections 2 --to {}", upstream.local_addr().unwrap()));
    let at_rest = proxy.descriptors();
    let stall = |_| {
        let (client, server) = (connect(proxy.address), upstream.accept().unwrap().0);
        write_until_refused(&client, &bytes);
        reset(client);
        server
    };
    let stalled: Vec<_> = (0..2).map(stall).collect();
    let start = std::time::Instant::now();
    while proxy.descriptors() > at_rest {
        assert!(start.elapsed() < PATIENCE, "it holds {} descriptors", proxy.descriptors());
        std::thread::park_timeout(Duration::from_millis(10));
    }
    for mut server in stalled {
        let end = server.read_to_end(&mut Vec::new()).unwrap_err();
        assert_eq!(end.kind(), ErrorKind::ConnectionReset);
    }
}

/// Members who have all been heard by each other, and so are all in the room.
fn join(server: &Server, count: usize) -> Vec<BufReader<TcpStream>> {
    let mut members: Vec<_> = (0..count).map(|_| BufReader::new(connect(server.address))).collect();
    let mut herald = connect(server.address);
    while members.iter().any(|member| is_silent(member.get_ref())) {
        herald.write_all(b"anyone?\n").unwrap();
    }
    herald.write_all(b"begin\n").unwrap();
    members
        .iter_mut()
        .for_each(|member| _ = member.lines().find(|line| line.as_ref().unwrap() == "begin"));
    members
}

#[test]
fn chat_sends_each_line_to_the_others_on_every_loop_in_order() {
    let server = start("chat --threads 3");
    let mut members = join(&server, 5);
    let lines: String = (0..20_000).map(|number| format!("{number}\n")).collect();
    members[0].get_mut().write_all(lines.replace('\n', "\r\n").as_bytes()).unwrap();
    members[1..].iter_mut().for_each(|member| expect(member, lines.as_bytes()));
    assert!(is_silent(members[0].get_ref()));
}

#[test]
fn chat_drops_a_member_who_stops_reading_or_sends_an_endless_line() {
    let server = start("chat --threads 2");
    let [mut author, mut reader, mut stalled, mut rambler] = join(&server, 4).try_into().unwrap();
    rambler.get_mut().write_all(&[b'x'; 5000]).unwrap();
    assert!(!matches!(read_one(&mut rambler), Ok(1..)));
    let batch = [&[b'y'; 3999][..], b"\n"].concat().repeat(50);
    for _ in 0..200 {
        author.get_mut().write_all(&batch).unwrap();
        expect(&mut reader, &batch);
    }
    assert_eq!(
        stalled.read_to_end(&mut Vec::new()).unwrap_err().kind(),
        ErrorKind::ConnectionReset
    );
}

// Rule: a client that writes to others is slowed only if all are behind, or one insists.
#[test]
fn a_burst_on_chat_slows_its_author_and_costs_the_readers_nothing() {
    let server = start("chat --threads 2");
    let mut members = join(&server, 9);
    let line = |number| format!("{number:>999}\n");
    let (mut author, lines) = (members.remove(0), String::from_iter((0..16_000).map(line)));
    std::thread::scope(|scope| {
        scope.spawn(|| author.get_mut().write_all(lines.as_bytes()).unwrap());
        for piece in lines.as_bytes().chunks(32 * 1024) {
            // The readers are slower than the author would be.
            std::thread::park_timeout(Duration::from_millis(1));
            members.iter_mut().for_each(|member| expect(member, piece));
        }
    });
}
