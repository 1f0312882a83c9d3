//! The address at which each recent sender asked a wildcard socket, so that a late reply leaves from it.
//!
//! It is one table for the process, so that a socket stays as small as its descriptor. It starts as
//! zeroes, and is not touched until a wildcard socket has had a datagram.

use core::net::{IpAddr, Ipv6Addr, SocketAddr};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use static_assertions::const_assert;

use crate::sys::ASKERS_SIZE;

#[derive(Clone, Copy)]
struct Asker {
    socket: i32,
    /// Of the socket and the sender. This takes a quarter of the room that the address would.
    hash: u64,
    /// The latest of its row to ask or to be sent to has the highest number.
    recency: u64,
    asked: Ipv6Addr,
}

const FREE: Asker = Asker { socket: 0, hash: 0, recency: 0, asked: Ipv6Addr::UNSPECIFIED };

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

fn next_recency(row: &Row) -> u64 {
    row.iter().fold(0, |most, it| it.recency.max(most)) + 1
}

pub(super) fn remember(socket: i32, peer: SocketAddr, asked: IpAddr) {
    IS_USED.store(true, Relaxed);
    with_row(socket, peer, |row, hash| {
        let asker = Asker { socket, hash, recency: next_recency(row), asked: widen(asked) };
        *row.iter_mut().min_by_key(|it| (it.hash != hash, it.recency))? = asker;
        Some(())
    });
}

pub(super) fn recall(socket: i32, peer: SocketAddr) -> Option<IpAddr> {
    with_row(socket, peer, |row, hash| {
        let (recency, asker) = (next_recency(row), row.iter_mut().find(|it| it.hash == hash)?);
        asker.recency = recency;
        Some(asker.asked.to_canonical())
    })
}

/// A new socket has this number.
pub(super) fn forget(socket: i32) {
    with_rows(|rows| {
        let own = rows.as_flattened_mut().iter_mut().filter(|it| it.socket == socket);
        own.for_each(|it| *it = FREE);
        Some(())
    });
}
