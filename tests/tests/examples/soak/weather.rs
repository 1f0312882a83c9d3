//! What happens to a server while its clients are talking to it.

use super::*;

/// Stopping a process and letting it go on ends its waits with `EINTR`, and piles events up.
pub fn signals(subject: &Subject, random: &mut Rng) {
    subject.server.signal_alone(Signal::STOP);
    rest(random, 0..10);
    subject.server.signal_alone(Signal::CONT);
    subject.server.signal_alone(Signal::WINCH);
    subject.count("signals", 3);
}

/// More clients than there are descriptors. Each is served once those before it have left.
pub fn crowd(subject: &Subject, random: &mut Rng) {
    const SIZE: usize = DESCRIPTOR_LIMIT + 8;
    let (mut crowd, mut arrivals, start) = (Vec::new(), 0, Instant::now());
    // The proxy takes descriptors in pairs, and inetd needs more for a moment, so some may stay free.
    let unused = if subject.line.starts_with("inetd") { 8 } else { 1 };
    while arrivals < SIZE || subject.server.descriptors() < DESCRIPTOR_LIMIT - unused {
        assert!(start.elapsed() < PATIENCE, "the descriptor limit was never reached");
        if crowd.len() < SIZE {
            arrivals += 1;
            crowd.extend(dialogue::dial(subject));
        }
        if subject.clients == Clients::Dialogue(Protocol::Relayed) {
            crowd.retain(|stream| stream.take_error().unwrap().is_none());
        }
        rest(random, 1..3);
    }
    rest(random, 0..300);
    for stream in crowd {
        if let Clients::Dialogue(protocol) = subject.clients {
            protocol.greet(subject, &stream, random);
        }
    }
    subject.count("crowds", 1);
}
