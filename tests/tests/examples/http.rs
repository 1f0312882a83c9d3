use super::*;

pub const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 14\r\nContent-Type: text/plain; charset=utf-8\r\n\
    Date: ?????????????????????????????\r\n\r\n";
pub const BODY: &str = "Hello, World!\n";

/// All that the server says to `request` before it closes.
fn exchange(server: &Server, request: &str) -> String {
    let (mut stream, mut reply) = (connect(server.address), String::new());
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

fn statuses(reply: &str) -> Vec<&str> {
    reply.split("HTTP/1.1 ").skip(1).map(|response| &response[..3]).collect()
}

#[test]
fn a_connection_is_kept_for_get_and_head_however_they_are_split() {
    let server = start("http");
    let mut stream = connect(server.address);
    GET.bytes().for_each(|byte| stream.write_all(&[byte]).unwrap());
    stream.write_all(format!("HEAD /?a=b HTTP/1.1\r\nHost: a\r\n\r\n{GET}").as_bytes()).unwrap();
    expect_dated(&stream, format!("{OK}{BODY}{OK}{OK}{BODY}").as_bytes());
    assert!(is_silent(&stream));
}

#[test]
fn a_deep_pipeline_that_is_not_being_read_is_pushed_back_on_and_then_answered_in_full() {
    let server = start("http");
    let stream = connect(server.address);
    let sent = write_until_refused(&stream, GET.repeat(2_000_000).as_bytes());
    assert_idle(&server);
    expect_dated(&stream, format!("{OK}{BODY}").repeat(sent / GET.len()).as_bytes());
}

#[test]
fn each_kind_of_request_gets_its_status_and_only_some_end_the_connection() {
    let server = start("http");
    let last = "GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
    let large = format!("GET / HTTP/1.1\r\nHost: a\r\nX: {}\r\n\r\n", "y".repeat(9000));
    let long = format!("GET /{} HTTP/1.1\r\nHost: a\r\n\r\n", "y".repeat(9000));
    for (request, expected) in [
        ("GET /absent HTTP/1.1\r\nHost: a\r\n\r\n", &["404", "200"][..]),
        ("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nGET /", &["405", "200"]),
        ("GET http://a/ HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", &["200", "200"]),
        ("GET / HTTP/1.0\r\n\r\n", &["200"]),
        ("GET / HTTP/1.1\r\n\r\n", &["400"]),
        ("\x16\x03\x01 not http", &["400"]),
        ("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", &["400"]),
        ("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: +1\r\n\r\n", &["400"]),
        ("GET HTTPS://a:1?b=/c HTTP/1.1\r\nHost: a\r\n\r\n", &["200", "200"]),
        ("GET http://[::1]/absent HTTP/1.1\r\nHost: a\r\n\r\n", &["404", "200"]),
        ("GET http:/// HTTP/1.1\r\nHost: a\r\n\r\n", &["400"]),
        ("GET http://user@a/ HTTP/1.1\r\nHost: a\r\n\r\n", &["400"]),
        ("GET / HTTP/1.1\r\nHost: a b\r\n\r\n", &["400"]),
        (
            "PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 999\r\n\r\n",
            &["405"],
        ),
        ("GET / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", &["400"]),
        (&large, &["431"]),
        (&long, &["414"]),
        ("BREW / HTTP/1.1\r\nHost: a\r\n\r\n", &["501", "200"]),
    ] {
        assert_eq!(
            statuses(&exchange(&server, &format!("{request}{last}"))),
            expected,
            "{request}"
        );
    }
}

const CHUNKED: &str = "GET / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";

/// The statuses that the server sends for `request` and then the end of input.
fn statuses_at_end(server: &Server, request: &str) -> String {
    let (mut stream, mut reply) = (connect(server.address), String::new());
    stream.write_all(request.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write)).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    statuses(&reply).join(" ")
}

// Rule: `http` refuses a body whose end is in doubt.
#[test]
fn a_chunked_body_is_read_to_its_end_and_framing_that_is_in_doubt_gets_one_400() {
    let server = start("http");
    let long = format!("1;{}\r\nx\r\n0\r\n\r\n", "y".repeat(9000));
    for (body, expected) in [
        ("0\r\n\r\n", "200 200"),
        (
            "5\r\nGET /\r\n00A ;a=\"b\"\r\n\r\n0\r\n\r\nabc\r\n0;c\r\nSum: 1\r\nX: y\r\n\r\n",
            "200 200",
        ),
        ("\r\n", "400"),
        ("-1\r\n", "400"),
        ("0x1\r\nx\r\n0\r\n\r\n", "400"),
        ("1\nx\r\n0\r\n\r\n", "400"),
        ("1;a\nx\r\n0\r\n\r\n", "400"),
        ("1\r\nxy\r\n0\r\n\r\n", "400"),
        ("0\r\n\n", "400"),
        ("10000000000000000\r\n\r\n", "400"),
        (&long, "400"),
    ] {
        assert_eq!(
            statuses_at_end(&server, &format!("{CHUNKED}{body}{GET}")),
            expected,
            "{body:?}"
        );
    }
    for (codings, expected) in [
        ("Chunked ,", "200"),
        ("gzip, chunked", "501"),
        ("gzip\r\nTransfer-Encoding: chunked", "501"),
        ("chunked, gzip", "400"),
        ("chunked, chunked", "400"),
        ("", "400"),
        ("chunked\r\nContent-Length: 5", "400"),
    ] {
        let request = CHUNKED.replace("chunked", codings) + "0\r\n\r\n";
        assert_eq!(statuses_at_end(&server, &request), expected, "{codings:?}");
    }
    assert_eq!(statuses_at_end(&server, &format!("{CHUNKED}5\r\ncut")), "400");
}

// Rule: `http` sends no reply that was not asked for.
#[test]
fn empty_lines_round_a_request_get_no_reply() {
    let server = start("http");
    assert_eq!(statuses_at_end(&server, &format!("\r\n{GET}\r\n\n{GET}\r\n")), "200 200");
}

#[test]
fn each_reply_has_the_date_on_which_it_was_made() {
    let (server, mut dates) = (start("http"), std::collections::BTreeSet::new());
    while dates.len() < 2 {
        let before = std::time::SystemTime::now() - Duration::from_secs(1);
        let reply =
            exchange(&server, if dates.is_empty() { "bad\r\n" } else { "GET / HTTP/1.0\r\n\r\n" });
        let text = reply.lines().find_map(|line| line.strip_prefix("Date: ")).unwrap();
        let date = httpdate::parse_http_date(text).unwrap();
        assert!(before < date && date <= std::time::SystemTime::now(), "{text}");
        dates.insert(date);
        std::thread::park_timeout(Duration::from_millis(50));
    }
}

#[test]
fn a_body_that_keeps_arriving_outlasts_the_timeout() {
    let server = start("http --header-timeout 2");
    let sized = "GET / HTTP/1.1\r\nHost: a\r\nContent-Length: 30\r\n\r\n";
    let bodies = ["x".repeat(30), format!("1;{}\r\nx\r\n0\r\n\r\n", "y".repeat(18))];
    let mut streams = [sized, CHUNKED].map(|head| {
        let mut stream = connect(server.address);
        stream.write_all(head.as_bytes()).unwrap();
        stream
    });
    for at in 0..30 {
        assert!(is_silent(&streams[at % 2]));
        for (stream, body) in streams.iter_mut().zip(&bodies) {
            stream.write_all(&body.as_bytes()[at..=at]).unwrap();
        }
    }
    for mut stream in streams {
        stream.write_all(GET.as_bytes()).unwrap();
        expect_dated(&stream, format!("{OK}{BODY}").repeat(2).as_bytes());
    }
}

// Rule: `http` sends no reply that was not asked for.
#[test]
fn only_a_request_that_has_begun_gets_408_and_an_idle_connection_is_just_closed() {
    let server = start("http --header-timeout 1");
    let cases = [
        (String::new(), &[][..]),
        (GET.into(), &["200"]),
        (format!("{GET}\r\n"), &["200"]),
        (format!("{GET}G"), &["200", "408"]),
        (format!("{CHUNKED}5\r\nst"), &["408"]),
    ];
    std::thread::scope(|scope| {
        for (request, expected) in &cases {
            scope.spawn(|| assert_eq!(statuses(&exchange(&server, request)), *expected));
        }
    });
}

#[test]
fn a_head_that_trickles_in_meets_the_header_timeout() {
    let server = start("http --header-timeout 1");
    let mut stream = connect(server.address);
    stream.write_all(b"GET / HTTP/1.1\r\nX: ").unwrap();
    while is_silent(&stream) {
        stream.write_all(b"y").unwrap();
    }
    expect(&stream, b"HTTP/1.1 408 ");
}

#[test]
#[ignore = "needs curl and wrk; `just clients` runs it"]
fn curl_and_wrk_work_directly_and_through_the_proxy() {
    let http = start("http --threads 2");
    let proxy = start(&format!("proxy --to {}", http.address));
    for url in [http.address, proxy.address].map(|address| format!("http://{address}/")) {
        let run = |program: &str, flags: &[&str]| {
            let output = Command::new(program).args(flags).arg(&url).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        assert_eq!(run("curl", &["--silent", "--fail", "--noproxy", "*", &url]), BODY.repeat(2));
        expect_dated(
            run("curl", &["--silent", "--fail", "--noproxy", "*", "--head"]).as_bytes(),
            OK.as_bytes(),
        );
        let chunked =
            ["--silent", "--noproxy", "*", "-XGET", "-HTransfer-Encoding: chunked", "-dbody", &url];
        assert_eq!(run("curl", &chunked), BODY.repeat(2));
        let report = run(
            "wrk",
            &["--threads", "1", "--connections", "64", "--duration", "2s", "--timeout", "30s"],
        );
        println!("{report}");
        assert!(
            report.contains("Requests/sec")
                && !report.contains("Socket errors")
                && !report.contains("Non-2xx")
        );
    }
}

#[test]
fn a_new_client_gets_the_slot_of_the_one_that_has_been_idle_longest() {
    for name in ["http", "http --threads 2", "http-axum", "http-axum --threads 2"] {
        let server = start(&format!("{name} --max-connections 4"));
        let visit = || {
            let mut stream = connect(server.address);
            stream.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
            let mut reply = Vec::new();
            while !reply.ends_with(BODY.as_bytes()) {
                reply.push(0);
                stream.read_exact(reply.last_chunk_mut::<1>().unwrap()).unwrap();
            }
            stream
        };
        let (idle, began) = ([(); 4].map(|()| visit()), std::time::Instant::now());
        visit();
        // The timeouts are 10 s and 60 s.
        assert!(began.elapsed() < Duration::from_secs(8), "{name}");
        let has_ended = |stream: &std::net::TcpStream| {
            stream.set_nonblocking(true).unwrap();
            read_one(stream).is_ok()
        };
        let ended: Vec<_> = (0..4).filter(|number| has_ended(&idle[*number])).collect();
        assert!(matches!(ended[..], [0] | [1] | [0, 1]), "{name} has ended {ended:?}");
        assert_eq!(read_one(&idle[ended[0]]).unwrap(), 0);
    }
}

#[test]
#[ignore = "needs curl, nghttp2's client and Python's websockets; `just clients` runs it"]
fn real_clients_of_http_axum_get_http2_events_and_websocket_messages() {
    let server = start("http-axum");
    let run = |script: &str| {
        let output = Command::new("sh")
            .args(["-c", script])
            .env("AT", server.address.to_string())
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(run("curl -s --noproxy '*' --http2-prior-knowledge http://$AT/"), BODY);
    assert_eq!(run("curl -sN --noproxy '*' --max-time 1 http://$AT/events"), "data: tick\n\n");
    assert_eq!(run("nghttp -m 20 http://$AT/sleep/5"), "Slept for 5 ms\n".repeat(20));
    let half_closed =
        run("printf 'GET /sleep/200 HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n' | nc -N ${AT%:*} ${AT#*:}");
    assert!(half_closed.starts_with("HTTP/1.1 200 OK") && half_closed.ends_with("200 ms\n"));
    let python = "
import asyncio, os, websockets
async def main():
    async with websockets.connect('ws://' + os.environ['AT'] + '/echo') as socket:
        for message in ['hi', os.urandom(900_000)]:
            await socket.send(message)
            print(await socket.recv() == message)
asyncio.run(main())";
    assert_eq!(run(&format!("no_proxy='*' /usr/bin/python3 -c \"{python}\"")), "True\nTrue\n");
}
