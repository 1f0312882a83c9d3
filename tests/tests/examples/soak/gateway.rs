//! Clients of the gateway. Each line that a client has seen a clean end for must be in the totals.

use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::sync::atomic::AtomicUsize;

use super::*;

/// The lines for the counter `exact`: those that have been begun, and those that are known to be in.
static SENT: AtomicUsize = AtomicUsize::new(0);
static CONFIRMED: AtomicUsize = AtomicUsize::new(0);

/// Starts an upstream that discards what it gets, and returns the gateway's command.
pub fn line(folder: &std::path::Path) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (upstream, admin) = (listener.local_addr().unwrap(), folder.join("admin"));
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|mut it| _ = io::copy(&mut it, &mut io::sink()));
    });
    format!("gateway --metrics 127.0.0.1:0 --upstream {upstream} --admin unix:{}", admin.display())
}

fn scrape(metrics: SocketAddr) -> usize {
    let mut stream = connect(metrics);
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let page = io::read_to_string(stream).unwrap();
    let total = page.lines().find_map(|line| line.strip_prefix("exact ")).expect("the counter");
    total.parse::<f64>().unwrap() as usize
}

pub fn visit(subject: &Subject, metrics: SocketAddr, habit: Habit, random: &mut Rng) {
    // There are more of these names than the table takes.
    let other = format!("other{}:1|g\n", random.u32(..2000));
    let mut stream = dialogue::dial(subject).unwrap();
    if let Habit::Reset | Habit::Abandon = habit {
        stream.write_all(&other.as_bytes()[..random.usize(..=other.len())]).unwrap();
        return if habit == Habit::Reset { reset(stream) } else { drop(stream) };
    }
    let count = random.usize(1..2000);
    SENT.fetch_add(count, Relaxed);
    stream.write_all("exact:1|c\n".repeat(count).as_bytes()).unwrap();
    rest(random, if habit == Habit::Stall { 500..1500 } else { 0..5 });
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_one(&stream).unwrap(), 0, "a byte too many");
    let least = CONFIRMED.fetch_add(count, Relaxed) + count;
    let total = scrape(metrics);
    assert!((least..=SENT.load(Relaxed)).contains(&total), "a line was lost, or counted twice");
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.send_to(other.repeat(20).as_bytes(), subject.server.address).unwrap();
    subject.count("lines checked", count);
}
