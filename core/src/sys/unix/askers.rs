//! The address at which each recent sender asked a wildcard socket, so that a late reply leaves from it.
//!
//! It is one table for the process, so that a socket stays as small as its descriptor.

use core::hash::{Hash, Hasher};
use core::net::{IpAddr, SocketAddr};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use crate::time::Instant;

/// After this long the kernel chooses again, since the host's routes may have changed.
const MEMORY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
struct Asker {
    socket: i32,
    /// Of the socket and the sender. This takes a quarter of the room that the address would.
    hash: u64,
    asked: IpAddr,
    at: Instant,
}

/// A sender can be in any place of the row that its hash selects. Rows fill unevenly, so only half of the
/// places can be counted on.
type Rows = [[Option<Asker>; 32]; 128];

/// Whether any wildcard socket has had a datagram. Until then, a send has nothing to look up.
static IS_USED: AtomicBool = AtomicBool::new(false);

fn with_rows<R>(action: impl FnOnce(&mut Rows) -> R) -> R {
    #[cfg(all(test, loom))]
    return action(&mut [[None; _]; _]);
    #[cfg(not(all(test, loom)))]
    {
        static ROWS: crate::sync::Lock<Rows> = crate::sync::Lock::fixed([[None; _]; _]);
        ROWS.with(action)
    }
}

fn with_row<R>(
    socket: i32,
    peer: SocketAddr,
    action: impl FnOnce(&mut [Option<Asker>], u64) -> R,
) -> R {
    let mut hasher = std::hash::DefaultHasher::new();
    (socket, peer.ip().to_canonical(), peer.port()).hash(&mut hasher);
    let hash = hasher.finish();
    with_rows(|rows| action(&mut rows[hash as usize % rows.len()], hash))
}

pub(super) fn remember(socket: i32, peer: SocketAddr, asked: IpAddr, at: Instant) {
    IS_USED.store(true, Relaxed);
    with_row(socket, peer, |row, hash| {
        let own_or_oldest = row.iter_mut().min_by_key(|it| match it {
            Some(it) => (it.hash != hash, it.at),
            None => (true, Instant::ZERO),
        });
        own_or_oldest.map(|place| place.replace(Asker { socket, hash, asked, at }));
    });
}

pub(super) fn recall(
    socket: i32,
    peer: SocketAddr,
    now: impl FnOnce() -> Instant,
) -> Option<IpAddr> {
    IS_USED.load(Relaxed).then_some(())?;
    let asker = with_row(socket, peer, |row, hash| {
        row.iter().flatten().find(|it| it.hash == hash).copied()
    })?;
    (now() < asker.at + MEMORY).then_some(asker.asked)
}

/// A new socket has this number.
pub(super) fn forget(socket: i32) {
    with_rows(|rows| {
        rows.as_flattened_mut().iter_mut().for_each(|it| _ = it.take_if(|it| it.socket == socket))
    });
}
