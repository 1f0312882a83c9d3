//! Clients of the servers whose every reply follows from its request.

use std::borrow::Cow;
use std::sync::LazyLock;

use super::*;
use crate::files::{get, head};
use crate::http::{BODY, GET, OK};

/// More than Linux's socket buffers hold by default.
const LARGE: usize = 8 << 20;
/// The last is for stalls.
const FILE_LENGTHS: [usize; 6] = [0, 1, 5000, 128 * 1024, 300_000, LARGE];
const TEXT: &str = "Content-Type: text/plain; charset=utf-8\r\n";

/// Payloads are cut from this at random places, so that no two are alike.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(0, LARGE + (1 << 20)));

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Echo,
    /// An echo behind the proxy or inetd, which reset a client if they have no descriptor for that echo.
    Relayed,
    Cache,
    Http,
    #[cfg(feature = "ecosystem")]
    Axum,
    /// Out of descriptors, it answers 503.
    Files,
}

type Bytes = Cow<'static, [u8]>;

fn file(number: usize) -> &'static [u8] {
    &NOISE[number..][..FILE_LENGTHS[number]]
}

/// The folder for `http --root`.
pub fn site() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for number in 0..FILE_LENGTHS.len() {
        std::fs::write(root.path().join(number.to_string()), file(number)).unwrap();
    }
    root
}

/// Connects. `None` is a refusal by the proxy.
pub fn dial(subject: &Subject) -> Option<TcpStream> {
    subject.count("connections", 1);
    match try_connect(subject.server.address) {
        Err(error) if is_refusal(subject, &error) => None,
        outcome => Some(outcome.unwrap()),
    }
}

fn is_refusal(subject: &Subject, error: &io::Error) -> bool {
    let is_reset = matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe);
    let is_refusal = is_reset && subject.clients == Clients::Dialogue(Protocol::Relayed);
    subject.count("refusals", is_refusal.into());
    is_refusal
}

impl Protocol {
    /// Pipelined requests, and their replies.
    pub fn exchange(self, is_large: bool, random: &mut Rng) -> (Bytes, Vec<Bytes>) {
        match self {
            Self::Echo | Self::Relayed => {
                let most = 1 << random.u32(0..17);
                let len = if is_large { LARGE } else { random.usize(1..=most) };
                let bytes = &NOISE[random.usize(..1 << 20)..][..len];
                (bytes.into(), vec![bytes.into()])
            }
            Self::Cache => {
                // Every client gives a key the same value.
                let (key, times) = if is_large { (4, 20) } else { (random.usize(..5), 1) };
                let value =
                    [format!("${}\r\n", file(key).len()).as_bytes(), file(key), b"\r\n"].concat();
                let set = format!("*3\r\n$3\r\nSET\r\n$1\r\n{key}\r\n");
                let gets = format!("*2\r\n$3\r\nGET\r\n$1\r\n{key}\r\n").repeat(times);
                let replies = [b"+OK\r\n", &value.repeat(times)[..]].concat();
                ([set.as_bytes(), &value, gets.as_bytes()].concat().into(), vec![replies.into()])
            }
            #[cfg(feature = "ecosystem")]
            Self::Axum => {
                let len = if is_large { LARGE } else { random.usize(..100_000) };
                let post =
                    format!("POST /count HTTP/1.1\r\nHost: a\r\nContent-Length: {len}\r\n\r\n");
                let gets = get("/") + &get("/sleep/1");
                let bodies = [&format!("{len} bytes\n"), "Hello, World!\n", "Slept for 1 ms\n"];
                let replies = bodies.map(|body| {
                    let headers = format!("{TEXT}Content-Length: {}\r\n{DATE}", body.len());
                    format!("HTTP/1.1 200 OK\r\n{}{body}", headers.to_lowercase())
                        .into_bytes()
                        .into()
                });
                ([post.as_bytes(), &NOISE[..len], gets.as_bytes()].concat().into(), replies.into())
            }
            Self::Http => {
                let absent =
                    format!("HTTP/1.1 404 Not Found\r\nContent-Length: 10\r\n{TEXT}{DATE}");
                let kinds = [
                    (GET.into(), format!("{OK}{BODY}")),
                    (GET.replace("GET", "HEAD"), OK.into()),
                    (get("/absent"), absent + "Not found\n"),
                ];
                let picks = (0..random.usize(1..20)).map(|_| &kinds[random.usize(..3)]);
                let (requests, replies): (String, String) = picks.cloned().collect();
                let times = if is_large { 5_000_000 / replies.len() } else { 1 };
                let repeated = |text: String| Bytes::from(text.repeat(times).into_bytes());
                (repeated(requests), vec![repeated(replies)])
            }
            Self::Files => {
                let last = FILE_LENGTHS.len() - 1;
                let small: Vec<_> = (0..random.usize(1..4)).map(|_| random.usize(..last)).collect();
                let numbers = is_large.then_some(last).into_iter().chain(small);
                let (requests, replies): (String, _) = numbers
                    .map(|number| {
                        let head = head(file(number).len() as u64, "application/octet-stream");
                        (
                            get(&format!("/{number}")),
                            [head.as_bytes(), file(number)].concat().into(),
                        )
                    })
                    .collect();
                (requests.into_bytes().into(), replies)
            }
        }
    }

    /// Checks the first `most` bytes of a reply.
    pub fn check(self, subject: &Subject, mut stream: impl Read, reply: &[u8], most: usize) {
        let mut status = [0; "HTTP/1.1 200".len()];
        let mut known = 0;
        if self == Self::Files {
            stream.read_exact(&mut status).expect("read a status");
            if status == *b"HTTP/1.1 503" {
                let busy = " Service Unavailable";
                expect_dated(
                    stream,
                    format!("{busy}\r\nContent-Length: 23\r\n{TEXT}{DATE}503{busy}").as_bytes(),
                );
                return subject.count("refusals", 1);
            }
            known = status.len();
            assert_eq!(status, reply[..known]);
        }
        let end = most.clamp(known, reply.len());
        let expect = if matches!(self, Self::Echo | Self::Relayed | Self::Cache) {
            expect
        } else {
            expect_dated
        };
        expect(stream, &reply[known..end]);
        subject.count("bytes checked", end);
    }

    /// One exchange. Returns false if the client was refused, which can only happen before its
    /// first byte.
    pub fn greet(self, subject: &Subject, mut stream: &TcpStream, random: &mut Rng) -> bool {
        let (request, replies) = self.exchange(false, random);
        match stream.write_all(&request).and_then(|()| retry(|| stream.peek(&mut [0]))) {
            Err(error) if is_refusal(subject, &error) => return false,
            outcome => assert_eq!(outcome.unwrap(), 1, "the server closed without a reply"),
        }
        replies.iter().for_each(|reply| self.check(subject, stream, reply, usize::MAX));
        true
    }

    pub fn visit(self, subject: &Subject, habit: Habit, random: &mut Rng) {
        let stream = loop {
            match dial(subject).filter(|stream| self.greet(subject, stream, random)) {
                Some(stream) => break stream,
                None => rest(random, 10..50),
            }
        };
        let (request, replies) = self.exchange(habit == Habit::Stall, random);
        let send = || (&stream).write_all(&request).expect("write a request");
        let check_all =
            || replies.iter().for_each(|reply| self.check(subject, &stream, reply, usize::MAX));
        match habit {
            Habit::Converse => {
                for piece in request.chunks(random.usize(request.len() / 8..request.len()) + 1) {
                    (&stream).write_all(piece).expect("write a piece");
                    rest(random, 0..3);
                }
                check_all();
            }
            Habit::HalfClose | Habit::Stall => thread::scope(|scope| {
                scope.spawn(|| {
                    send();
                    stream.shutdown(Shutdown::Write).unwrap();
                });
                rest(random, if habit == Habit::Stall { 500..1500 } else { 0..5 });
                check_all();
                assert_eq!(read_one(&stream).unwrap(), 0, "a byte too many");
            }),
            Habit::Reset => {
                send();
                self.check(subject, &stream, &replies[0], random.usize(..replies[0].len()));
                reset(stream);
            }
            Habit::Abandon => send(),
        }
    }
}
