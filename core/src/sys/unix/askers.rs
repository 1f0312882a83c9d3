//! The address at which each recent sender asked a wildcard socket, so that a late reply leaves from it.
//!
//! It is one table for the process, so that a socket stays as small as its descriptor. It starts as
//! zeroes, and is not touched until a wildcard socket has had a datagram.

use core::net::{IpAddr, Ipv6Addr, SocketAddr};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use static_assertions::const_assert;

use crate::sys::ASKERS_SIZE;
use crate::time::Instant;

/// After this long the kernel chooses again, since the host's routes may have changed.
const MEMORY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
struct Asker {
    socket: i32,
    /// Of the socket and the sender. This takes a quarter of the room that the address would.
    hash: u64,
    expiry: Instant,
    asked: Ipv6Addr,
}

const FREE: Asker =
    Asker { socket: 0, hash: 0, expiry: Instant::ZERO, asked: Ipv6Addr::UNSPECIFIED };

/// A sender can be in any place of the row that its hash selects. Rows fill unevenly, so only half of the
/// places can be counted on.
type Row = [Asker; 32];
type Rows = [Row; 128];

const_assert!(size_of::<Rows>() <= ASKERS_SIZE);

static IS_USED: AtomicBool = AtomicBool::new(false);

/// Returns `None` while the table is unused.
fn with_rows<R>(action: impl FnOnce(&mut Rows) -> Option<R>) -> Option<R> {
    IS_USED.load(Relaxed).then_some(())?;
    #[cfg(all(test, loom))]
    return action(&mut [[FREE; _]; _]);
    #[cfg(not(all(test, loom)))]
    {
        static ROWS: crate::sync::Lock<Rows> = crate::sync::Lock::fixed([[FREE; _]; _]);
        ROWS.with(action)
    }
}

fn with_row<R>(
    socket: i32,
    peer: SocketAddr,
    action: impl FnOnce(&mut Row, u64) -> Option<R>,
) -> Option<R> {
    with_rows(|rows| {
        let ip = widen(peer.ip()).to_bits();
        let words = [(ip >> 64) as u64, ip as u64, (socket as u64) << 16 | u64::from(peer.port())];
        let hash = words.into_iter().fold(0, |hash: u64, word| {
            let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            product ^ product >> 32
        });
        action(&mut rows[hash as usize % rows.len()], hash)
    })
}

fn widen(ip: IpAddr) -> Ipv6Addr {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    }
}

pub(super) fn remember(socket: i32, peer: SocketAddr, asked: IpAddr, now: Instant) {
    IS_USED.store(true, Relaxed);
    with_row(socket, peer, |row, hash| {
        let own_or_oldest = row.iter_mut().min_by_key(|it| (it.hash != hash, it.expiry))?;
        *own_or_oldest = Asker { socket, hash, expiry: now + MEMORY, asked: widen(asked) };
        Some(())
    });
}

pub(super) fn recall(
    socket: i32,
    peer: SocketAddr,
    now: impl FnOnce() -> Instant,
) -> Option<IpAddr> {
    let asker = with_row(socket, peer, |row, hash| row.iter().find(|it| it.hash == hash).copied())?;
    (now() < asker.expiry).then(|| asker.asked.to_canonical())
}

/// A new socket has this number.
pub(super) fn forget(socket: i32) {
    with_rows(|rows| {
        let own = rows.as_flattened_mut().iter_mut().filter(|it| it.socket == socket);
        own.for_each(|it| *it = FREE);
        Some(())
    });
}
