//! Clients of `https --root`.
#![cfg(feature = "tls")]

use std::sync::LazyLock;

use bareloop_tests::certificates::{Identity, client_config};
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::*;

/// Writes a certificate and its key into `folder`, and returns the command that serves that folder.
pub fn line(folder: &std::path::Path) -> String {
    let (identity, [cert, key]) = (Identity::issue(), ["cert", "key"].map(|it| folder.join(it)));
    std::fs::write(&cert, identity.certificate.pem()).unwrap();
    std::fs::write(&key, identity.key.serialize_pem()).unwrap();
    let [folder, cert, key] = [folder, &cert, &key].map(std::path::Path::display);
    format!("https --threads 2 --header-timeout 120 --root {folder} --cert {cert} --key {key}")
}

pub fn visit(subject: &Subject, habit: Habit, random: &mut Rng) {
    static CONFIGS: LazyLock<[Arc<ClientConfig>; 2]> = LazyLock::new(|| {
        [&rustls::version::TLS12, &rustls::version::TLS13].map(|it| client_config(it).into())
    });
    let config = CONFIGS[random.usize(..2)].clone();
    let session = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(session, dialogue::dial(subject).unwrap());
    let (request, replies) = Protocol::Files.exchange(habit == Habit::Stall, random);
    stream.write_all(&request).and_then(|()| stream.flush()).expect("write a request");
    let has_ended = matches!(habit, Habit::HalfClose | Habit::Stall);
    if has_ended {
        stream.conn.send_close_notify();
        stream.flush().and_then(|()| stream.sock.shutdown(Shutdown::Write)).unwrap();
        rest(random, if habit == Habit::Stall { 500..1500 } else { 0..5 });
    }
    match habit {
        Habit::Abandon => {}
        Habit::Reset => {
            let most = random.usize(..replies[0].len());
            Protocol::Files.check(subject, &mut stream, &replies[0], most);
            reset(stream.sock);
        }
        _ => {
            for reply in &replies {
                Protocol::Files.check(subject, &mut stream, reply, usize::MAX);
            }
            assert!(!has_ended || read_one(stream).unwrap() == 0, "a byte too many");
        }
    }
}
