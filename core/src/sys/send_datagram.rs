//! Fits an address that the user gave to the socket that is to send to it, on every platform alike.

use core::net::IpAddr;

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
    let mut envelope = [Envelope { len: bytes.len(), peer: peer.copied() }];
    if let Some(peer @ Address::Ip(endpoint)) = peer
        && let Some(Local { ip, is_chosen, .. }) = peer.local()
    {
        // Linux would ignore a source of the other family.
        let is_mixed = ip.is_ipv4() != endpoint.ip().to_canonical().is_ipv4();
        if is_chosen && is_mixed {
            return Err(Errno::MIXED_FAMILIES);
        } else if is_chosen
            && !is_wildcard
            && own_ip(socket).map(|it| it.to_canonical()) != Some(ip)
        {
            return Err(Errno::BOUND_ELSEWHERE);
        } else if is_mixed || !is_wildcard {
            envelope[0].peer = Some(peer.with_local(None));
        }
    }
    let mut sent = socket.send_datagrams(bytes, &envelope);
    // An IPv4 socket refuses a mapped address, and on the BSDs an IPv6 socket takes no other.
    if sent.is_err()
        && let Some(peer) = envelope[0].peer.as_mut().filter(|it| it.unmapped() != **it)
        && own_ip(socket).is_some_and(|it| it.is_ipv4())
    {
        *peer = peer.unmapped();
        sent = socket.send_datagrams(bytes, &envelope);
    }
    sent.map(drop)
}

fn own_ip(socket: &(impl Descriptor + ?Sized)) -> Option<IpAddr> {
    Some(socket.local_address().ok()?.ip()?.ip())
}
