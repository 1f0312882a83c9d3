//! The gateway as a process.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::unix::net::UnixStream;

use super::*;

struct Gateway {
    server: Server,
    metrics: SocketAddr,
    upstream: TcpListener,
    folder: tempfile::TempDir,
}

impl Gateway {
    fn start(flags: &str) -> Self {
        let (upstream, folder) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let line = format!(
            "gateway --metrics 127.0.0.1:0 --upstream {} {flags}",
            upstream.local_addr().unwrap()
        );
        let mut server = Server::start(command(&line).current_dir(&folder));
        let metrics = server.next_line().strip_prefix("metrics on ").unwrap().parse().unwrap();
        Self { server, metrics, upstream, folder }
    }

    /// Asks until the status has `words` in it.
    fn await_status(&self, words: &str) -> String {
        let mut admin =
            BufReader::new(UnixStream::connect(self.folder.path().join("gateway.sock")).unwrap());
        admin.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
        let start = std::time::Instant::now();
        loop {
            let mut line = String::new();
            admin.get_mut().write_all(b"status\n").unwrap();
            admin.read_line(&mut line).unwrap();
            if line.contains(words) {
                return line;
            }
            assert!(start.elapsed() < PATIENCE, "{line}");
        }
    }

    fn scrape(&self) -> String {
        let mut stream = connect(self.metrics);
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        io::read_to_string(stream).unwrap()
    }
}

#[test]
fn a_bad_line_is_counted_and_costs_no_other() {
    let gateway = Gateway::start("--max-names 2");
    let long = format!("hits:1|c|#{}", "x".repeat(20_000));
    let bad = [
        &long,
        "hits",
        "hits:NaN|c",
        "hits:1|ms",
        "hits:1|g",
        "a b:1|c",
        "hits:1|c|@0",
        "q_depth:1|g",
    ];
    let text = format!(
        "hits:1|c\r\nq.depth:9|g\n{}\nhits:1|c|@0.5\nthird:1|c\nq.depth:-2|g",
        bad.join("\n")
    );
    connect(gateway.server.address).write_all(text.as_bytes()).unwrap();
    gateway.await_status("names=2 lines=13 bad_lines=8 refused_lines=1");
    let client = UdpSocket::bind("127.0.0.1:0").unwrap();
    for datagram in [&text[..], &long, "hits:4|c"] {
        client
            .send_to(datagram.replace(&long, &long[..600]).as_bytes(), gateway.server.address)
            .unwrap();
    }
    gateway.await_status("names=2 lines=28 bad_lines=17 refused_lines=2");
    assert!(
        gateway
            .scrape()
            .ends_with("# TYPE hits counter\nhits 10.0\n# TYPE q_depth gauge\nq_depth 7.0\n")
    );
}

#[test]
fn with_a_full_data_port_it_answers_and_its_last_report_has_every_count() {
    for flags in ["--memory 8M --max-connections 12", "--threads 2 --max-connections 12"] {
        let mut gateway = Gateway::start(flags);
        let clients: Vec<_> = (0..20).map(|_| connect(gateway.server.address)).collect();
        clients.iter().for_each(|mut client| client.write_all(b"hits:1|c\n").unwrap());
        gateway.await_status(" lines=10 ");
        assert!(gateway.scrape().contains("hits 10.0\n"));
        drop((clients, gateway.upstream.accept().unwrap()));
        let upstream = gateway.upstream.accept().unwrap().0;
        gateway.await_status("upstream=up");
        connect(gateway.server.address).write_all(b"hits:5|c\n").unwrap();
        gateway.server.signal(rustix::process::Signal::TERM);
        let reports = io::read_to_string(upstream).unwrap();
        assert!(reports.lines().last().unwrap().starts_with("hits 25.0 "), "{reports}");
        assert!(gateway.server.wait().success());
    }
}

#[test]
fn a_full_table_of_long_names_is_forwarded_and_served_under_a_small_budget() {
    let gateway = Gateway::start("--memory 8M --max-names 4000");
    let lines: String = (0..4000).map(|number| format!("n{number:099}:1|c\n")).collect();
    connect(gateway.server.address).write_all(lines.as_bytes()).unwrap();
    gateway.await_status("names=4000");
    let (last, upstream) = (format!("n{:099} 1.0", 3999), gateway.upstream.accept().unwrap().0);
    upstream.set_read_timeout(Some(PATIENCE)).unwrap();
    assert!(BufReader::new(upstream).lines().any(|line| line.unwrap().starts_with(&last)));
    assert!(gateway.scrape().ends_with(&format!("{last}\n")));
}

#[test]
#[ignore = "it needs Python's statsd and prometheus_client: run `just clients`"]
fn a_statsd_client_is_understood_and_so_is_the_page() {
    let gateway = Gateway::start("--memory 8M");
    let python = |script: String| {
        let output = Command::new("/usr/bin/python3").args(["-c", &script]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    python(format!(
        "import statsd
for kind in statsd.StatsClient, statsd.TCPStatsClient:
    client = kind('127.0.0.1', {}, prefix='app')
    client.incr('hits', 2)
    with client.pipeline() as both:
        both.gauge('queue-depth', 5, delta=True)
        both.timing('wait', 30)",
        gateway.server.address.port()
    ));
    gateway.await_status(" lines=6 bad_lines=2");
    let read = python(format!(
        "import http.client
from prometheus_client.parser import text_string_to_metric_families as parse
client = http.client.HTTPConnection('127.0.0.1', {})
client.request('GET', '/metrics')
for family in parse(client.getresponse().read().decode()):
    print(family.name, family.type, float(family.samples[0].value))",
        gateway.metrics.port()
    ));
    assert!(read.ends_with("app_hits counter 4.0\napp_queue_depth gauge 10.0\n"), "{read}");
}
