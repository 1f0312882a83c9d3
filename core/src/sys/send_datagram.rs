//! Fits an address that the user gave to the socket that is to send to it, on every platform alike.

use super::{Descriptor, Envelope, Errno, Outcome};
use crate::address::{Address, Local};

/// Sends one datagram to `peer`, or else to the peer of a connected socket.
///
/// A socket that is bound to one address must not be given a source. Linux would send from that
/// in place of its own, and macOS would also leave it bound to the wildcard.
pub(crate) fn send_datagram(
    socket: &(impl Descriptor + ?Sized),
    is_wildcard: bool,
    bytes: &[u8],
    peer: Option<&Address>,
) -> Outcome<()> {
    let send =
        |peer| socket.send_datagrams(bytes, &[Envelope { len: bytes.len(), peer }]).map(drop);
    let Some(&(mut peer @ Address::Ip(endpoint))) = peer else { return send(peer.copied()) };
    let own_ip = || Some(socket.local_address().ok()?.ip()?.ip());
    if let Some(Local { ip, is_chosen, .. }) = peer.local() {
        // Linux would ignore a source of the other family.
        let is_mixed = ip.is_ipv4() != endpoint.ip().to_canonical().is_ipv4();
        if is_chosen && is_mixed {
            return Err(Errno::MIXED_FAMILIES);
        } else if is_chosen && !is_wildcard && own_ip().map(|it| it.to_canonical()) != Some(ip) {
            return Err(Errno::BOUND_ELSEWHERE);
        } else if is_mixed || !is_wildcard {
            peer = peer.with_local(None);
        }
    }
    // An IPv4 socket refuses a mapped address, and on the BSDs an IPv6 socket takes no other.
    send(Some(peer)).or_else(|errno| {
        let may_unmap = peer.unmapped() != peer && own_ip().is_some_and(|it| it.is_ipv4());
        if may_unmap { send(Some(peer.unmapped())) } else { Err(errno) }
    })
}
