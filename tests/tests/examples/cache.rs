//! `cache` on two threads and default settings, against plain sockets and Redis's own clients.

use std::thread;

use super::*;

fn request(words: &[&[u8]]) -> Vec<u8> {
    let strings = words.iter().map(|word| string(word));
    [format!("*{}\r\n", words.len()).into_bytes()]
        .into_iter()
        .chain(strings)
        .collect::<Vec<_>>()
        .concat()
}

fn string(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

fn ask(mut stream: &TcpStream, words: &[&[u8]], reply: &[u8]) {
    stream.write_all(&request(words)).unwrap();
    expect(stream, reply);
}

fn assert_stayed_under_256_mib(server: &Server) {
    if cfg!(target_os = "linux") {
        println!("its peak was {} KiB", server.status("VmHWM"));
        assert!(server.status("VmHWM") < 256 * 1024);
    }
}

#[test]
fn the_cache_serves_a_prompt_reader_whole_among_peers_that_pipeline_and_never_read() {
    let (server, value) = (start("cache --threads 2"), pattern(0, 900_000));
    let prompt = connect(server.address);
    ask(&prompt, &[b"SET", b"key", &value], b"+OK\r\n");
    let stall = |_| {
        let mut stream = phone(server.address);
        stream.write_all(&request(&[b"GET", b"key"]).repeat(20)).unwrap();
        stream
    };
    let stalled: Vec<_> = (0..160).map(stall).collect();
    (0..20).for_each(|_| ask(&prompt, &[b"GET", b"key"], &string(&value)));
    assert!(stalled.iter().all(|stream| stream.take_error().unwrap().is_none()));
    assert_stayed_under_256_mib(&server);
}

#[test]
fn the_cache_gives_100_subscribers_3000_messages_in_order_though_another_never_reads() {
    let server = start("cache --threads 2");
    let subscribe = |stream: TcpStream| {
        ask(&stream, &[b"SUBSCRIBE", b"news"], b"*3\r\n$9\r\nsubscribe\r\n$4\r\nnews\r\n:1\r\n");
        stream
    };
    let _stalled = subscribe(phone(server.address));
    let readers: Vec<_> = (0..100).map(|_| subscribe(connect(server.address))).collect();
    let texts = pattern(0, 3000 * 1000);
    let [requests, messages] = [&b"PUBLISH"[..], b"message"].map(|kind| {
        Vec::from_iter(texts.chunks(1000).map(|text| request(&[kind, b"news", text]))).concat()
    });
    let publisher = connect(server.address);
    thread::scope(|scope| {
        scope.spawn(|| (&publisher).write_all(&requests).unwrap());
        for piece in messages.chunks(64 * 1024) {
            readers.iter().for_each(|reader| expect(reader, piece));
        }
    });
    for _ in 0..3000 {
        let mut reached = [0; 6];
        (&publisher).read_exact(&mut reached).unwrap();
        assert_eq!(&reached, b":101\r\n");
    }
    assert_stayed_under_256_mib(&server);
}

/// Runs one of Redis's clients against `server`, and returns all that it printed.
fn run(program: &str, server: &Server, words: &str) -> String {
    let port = server.address.port().to_string();
    let mut command = Command::new(program);
    let output = command.args(["-h", "127.0.0.1", "-p", &port]).args(words.split(' ')).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
#[ignore = "needs redis-tools; `just clients` runs it"]
fn redis_cli_works_with_the_cache() {
    let server = start("cache --threads 2");
    for (words, reply) in [
        ("PING", "PONG"),
        ("SET count 41 EX 1000", "OK"),
        ("INCR count", "42"),
        ("GET count", "42"),
        ("DEL count absent", "1"),
        ("GET count", ""),
        ("PUBLISH news hello", "0"),
        ("LPUSH list 1", "ERR unknown command 'LPUSH'"),
    ] {
        assert_eq!(run("redis-cli", &server, words).trim_end(), reply, "{words}");
    }
}

#[test]
#[ignore = "needs redis-tools; `just clients` runs it"]
fn redis_benchmark_finishes_with_values_of_1_mb_from_50_clients_8_deep() {
    let server = start("cache --threads 2");
    // Its default of 100,000 requests would move 200 GB.
    let requests = std::env::var("CACHE_REQUESTS").unwrap_or("1200".into());
    let words = format!("-t set,get -d 1000000 -c 50 -P 8 -n {requests} --csv");
    let report = run("redis-benchmark", &server, &words);
    println!("{report}");
    assert!(
        report.contains("\"SET\",") && report.contains("\"GET\",") && !report.contains("Error")
    );
    assert_eq!(run("redis-cli", &server, "--raw GET key:__rand_int__").len(), 1_000_001);
    assert_stayed_under_256_mib(&server);
}

#[test]
#[cfg(target_os = "linux")]
fn a_cache_that_small_keys_have_filled_answers_oom_within_its_capacity() {
    let server = Server::start(&mut with_limit(&command("cache --capacity 16M"), "-v 65536"));
    let (stream, before) = (connect(server.address), server.status("VmHWM"));
    let mut replies = io::BufRead::lines(io::BufReader::new(&stream));
    let mut is_refused = |batch: usize, value: &str| {
        let requests: String =
            (0..1000).map(|key| format!("SET {batch}.{key} {value}\r\n")).collect();
        (&stream).write_all(requests.as_bytes()).unwrap();
        replies.by_ref().take(1000).last().unwrap().unwrap().starts_with("-OOM")
    };
    assert!((0..1000).position(|batch| is_refused(batch, "x")).unwrap() > 40);
    // Longer values take what was too little for a larger table.
    assert!((0..40).any(|batch| is_refused(batch, &"x".repeat(200))));
    assert!(server.status("VmHWM") - before < 16 * 1024);
    ask(&stream, &[b"SUBSCRIBE", b"news"], b"-OOM the cache is full\r\n");
}

#[test]
fn a_deleted_value_counts_against_the_capacity_while_a_slow_client_is_owed_it() {
    let (server, value) = (start("cache --capacity 1500K --memory 8M"), pattern(0, 900_000));
    let (prompt, slow) = (connect(server.address), phone(server.address));
    ask(&prompt, &[b"SET", b"a", &value], b"+OK\r\n");
    ask(&slow, &[b"GET", b"a"], b"$900000\r\n");
    ask(&prompt, &[b"DEL", b"a"], b":1\r\n");
    ask(&prompt, &[b"SET", b"b", &value], b"-OOM the cache is full\r\n");
    expect(&slow, &value);
    ask(&slow, &[b"PING"], b"\r\n+PONG\r\n");
    ask(&prompt, &[b"SET", b"b", &value], b"+OK\r\n");
}

#[test]
fn a_request_from_a_web_page_is_dropped_before_its_body_can_run() {
    let server = start("cache");
    for head in ["POST / HTTP/1.1\r\n", "PUT / HTTP/1.1\r\nhost: localhost\r\n"] {
        let mut browser = connect(server.address);
        browser.write_all(format!("{head}\r\nSET a b\r\n").as_bytes()).unwrap();
        let end = browser.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert_eq!(end, Err(ErrorKind::ConnectionReset));
        ask(&connect(server.address), &[b"GET", b"a"], b"$-1\r\n");
    }
}
