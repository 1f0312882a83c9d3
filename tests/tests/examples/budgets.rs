//! `--memory`, and giving memory back, as Linux counts them.

use super::*;

const KIB: u64 = 1024;

/// The bytes that the server's sockets hold, in their queues.
fn queued_in_kernel(server: &Server) -> u64 {
    let (table, own) = (
        std::fs::read_to_string("/proc/net/tcp").unwrap(),
        format!(":{:04X}", server.address.port()),
    );
    let rows = table
        .lines()
        .map(|row| Vec::from_iter(row.split_whitespace()))
        .filter(|row| row[1].ends_with(&own));
    rows.flat_map(|row| row[4].split(':')).map(|hex| u64::from_str_radix(hex, 16).unwrap()).sum()
}

#[test]
fn forty_clients_that_never_read_keep_a_server_within_8_mib_and_delay_no_ping() {
    let bytes = pattern(0, 16 << 20);
    for name in ["echo", "echo --threads 2", "echo-async"] {
        let server = start(&format!("{name} --memory 8M --max-connections 64"));
        let clients: Vec<_> = (0..40).map(|_| connect(server.address)).collect();
        std::thread::scope(|scope| {
            clients
                .iter()
                .for_each(|client| drop(scope.spawn(|| write_until_refused(client, &bytes))));
        });
        echo_rounds(&[connect(server.address)], 10, 10);
        // A debug build's code is larger than the 2.5 MiB that a budget allows for it.
        let used = server.status("RssAnon") * KIB + queued_in_kernel(&server);
        assert!(used < (8192 - 2560) * KIB, "{name} takes {used} bytes");
        // If one had been cut to make room for the ping, this would fail.
        assert!(clients.iter().all(|client| client.take_error().unwrap().is_none()));
    }
}

#[test]
fn a_budget_gives_a_hundred_clients_of_the_cache_a_place() {
    let server = start("cache --memory 8M");
    let clients: Vec<_> = (0..101).map(|_| connect(server.address)).collect();
    for mut client in &clients {
        client.write_all(b"PING\r\n").unwrap();
        expect(client, b"+PONG\r\n");
    }
}

#[test]
fn a_budget_that_is_too_small_is_refused_with_the_least_that_would_do() {
    for name in ["echo", "echo-async", "cache --threads 2", "echo --max-connections 500"] {
        let output = command(&format!("{name} --memory 1M")).output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(complaint.contains("the memory budget is too small"), "{complaint}");
        let least: u64 = complaint.trim().rsplit(' ').next().unwrap().parse().unwrap();
        assert!(
            !command(&format!("{name} --memory {}K", least - 1)).output().unwrap().status.success()
        );
        start(&format!("{name} --memory {least}K"));
    }
}

#[test]
fn the_memory_of_a_burst_is_given_back_and_then_the_server_rests() {
    let (server, value) = (start("cache"), vec![b'x'; 1_000_000]);
    let string = [b"$1000000\r\n", &value[..], b"\r\n"].concat();
    let before = server.status("VmRSS");
    let phones: Vec<_> = (0..30).map(|_| phone(server.address)).collect();
    // All of them upload at once, and each is then owed a copy of its own.
    let request = [b"*2\r\n$4\r\nPING\r\n", &string[..]].concat();
    for part in request.chunks(900_000) {
        phones.iter().for_each(|mut phone| phone.write_all(part).unwrap());
    }
    phones.iter().for_each(|phone| expect(phone, &string));
    assert!(server.status("VmRSS") > before + 20 * KIB);
    drop(phones);
    assert_shrinks_to(&server, before);
}

#[test]
fn the_memory_of_a_burst_of_small_messages_to_a_slow_subscriber_is_given_back() {
    let (server, count) = (start("cache"), 120_000);
    let (mut subscriber, mut publisher) = (phone(server.address), connect(server.address));
    let mut prompt = connect(server.address);
    for member in [&mut subscriber, &mut prompt] {
        member.write_all(b"SUBSCRIBE a\r\n").unwrap();
        expect(member, b"*3\r\n$9\r\nsubscribe\r\n$1\r\na\r\n:1\r\n");
    }
    let (before, message) =
        (server.status("VmRSS"), b"*3\r\n$7\r\nmessage\r\n$1\r\na\r\n$1\r\nx\r\n");
    for _ in 0..count / 1000 {
        publisher.write_all(&b"PUBLISH a x\r\n".repeat(1000)).unwrap();
        expect(&publisher, &b":2\r\n".repeat(1000));
        expect(&prompt, &message.repeat(1000));
    }
    let peak = server.status("VmRSS");
    assert!(peak > before + 24 * KIB);
    expect(&subscriber, &message.repeat(count));
    // The messages themselves were on the heap, and the allocator keeps such small blocks.
    assert_shrinks_to(&server, peak - 18 * KIB);
}

/// Waits until the server is within 4 MiB of `before`, and checks that it then rests.
#[track_caller]
fn assert_shrinks_to(server: &Server, before: u64) {
    let began = std::time::Instant::now();
    while server.status("VmRSS") > before + 4 * KIB {
        assert!(
            began.elapsed() < PATIENCE,
            "it has {} KiB, and had {before}",
            server.status("VmRSS")
        );
        std::thread::park_timeout(Duration::from_millis(50));
    }
    assert_idle(server);
}

#[test]
fn a_local_client_that_came_before_the_budget_applied_can_still_upload() {
    let server = bareloop::Server::bind("127.0.0.1:0").unwrap().memory_budget(8 << 20);
    let early = connect(server.local_address().unwrap().ip().unwrap());
    let (_server, bytes) = (server.serve(|| bareloop_examples::Echo).unwrap(), pattern(0, 4 << 20));
    std::thread::scope(|scope| {
        scope.spawn(|| (&early).write_all(&bytes).unwrap());
        expect(&early, &bytes);
    });
}

#[test]
fn under_a_budget_the_cache_answers_beside_clients_that_ask_for_much_and_never_read() {
    let (server, value) = (start("cache --memory 8M"), "x".repeat(1000));
    let mut prompt = connect(server.address);
    prompt.write_all(format!("SET a {value}\r\n").as_bytes()).unwrap();
    expect(&prompt, b"+OK\r\n");
    let stalled: Vec<_> = (0..4).map(|_| phone(server.address)).collect();
    for mut phone in &stalled {
        phone.write_all(&b"GET a\r\n".repeat(500)).unwrap();
        expect(phone, b"$1000");
    }
    let long = format!("$900000\r\n{}\r\n", value.repeat(900));
    for mut client in [prompt, connect(server.address)] {
        client.write_all(format!("*2\r\n$4\r\nPING\r\n{long}").as_bytes()).unwrap();
        expect(&client, long.as_bytes());
    }
    assert!(stalled.iter().all(|client| client.take_error().unwrap().is_none()));
}

#[test]
fn many_workers_start_under_a_limit_on_addresses() {
    for (workers, mebibytes) in [(4, 128), (8, 512), (8, 540), (16, 1024)] {
        let inner = command(&format!("echo --threads {workers}"));
        let server = Server::start(&mut with_limit(&inner, &format!("-v {}", mebibytes * KIB)));
        echo_rounds(&Vec::from_iter((0..workers).map(|_| connect(server.address))), 1, 10);
        // The rest is for the program's own heap.
        assert!(server.status("VmSize") < mebibytes * KIB * 3 / 4);
    }
}
