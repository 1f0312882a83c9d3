//! The control messages of one datagram: its local address, and the size that a send is cut into.
#![expect(unsafe_code, reason = "a message's header is read and written as bytes")]

use core::net::IpAddr;

use super::calls::{self, cmsghdr};
use crate::address::Local;

/// Each of these is a level and a name. IPv4's option is also its message.
pub(super) const V4_ADDRESS: (i32, i32) = (0, calls::IP_PKTINFO as _);
pub(super) const V6_OPTION: (i32, i32) = (41, calls::IPV6_RECVPKTINFO as _);
const V6_ADDRESS: (i32, i32) = (41, calls::IPV6_PKTINFO as _);
/// Linux's `UDP_SEGMENT`, which has one send cut into datagrams of a given size.
pub(super) const SEGMENT: (i32, i32) = (17, 103);

const ALIGN: usize = if cfg!(target_vendor = "apple") { 4 } else { size_of::<usize>() };
const HEADER: usize = size_of::<cmsghdr>().next_multiple_of(ALIGN);

/// IPv4's message is an `in_pktinfo`: an interface, a source and a target, of four bytes each. FreeBSD's
/// is one address.
const V4_LEN: usize = if cfg!(target_os = "freebsd") { 4 } else { 12 };
const V4_SOURCE: usize = if cfg!(target_os = "freebsd") { 0 } else { 4 };
/// IPv6's is an `in6_pktinfo`: an address, and an interface.
const V6_LEN: usize = 20;

/// Room for both families' addresses, or for one and a segment size.
#[repr(align(8))]
pub(super) struct Control(pub(super) [u8; 80]);

impl Control {
    /// Writes the messages of a send, and returns their length.
    pub(super) fn fill(&mut self, source: Option<Local>, segment: Option<u16>) -> usize {
        let mut end = 0;
        match source.map(|it| (it.ip, it.zone)) {
            Some((IpAddr::V4(ip), _)) => self.add(&mut end, V4_ADDRESS, V4_LEN)[V4_SOURCE..][..4]
                .copy_from_slice(&ip.octets()),
            Some((IpAddr::V6(ip), zone)) => {
                let data = self.add(&mut end, V6_ADDRESS, V6_LEN);
                data[..16].copy_from_slice(&ip.octets());
                data[16..].copy_from_slice(&zone.to_ne_bytes());
            }
            None => {}
        }
        if let Some(size) = segment {
            self.add(&mut end, SEGMENT, 2).copy_from_slice(&size.to_ne_bytes());
        }
        end
    }

    /// Begins a message at `end`, which it moves, and returns the room for its data.
    fn add(&mut self, end: &mut usize, (level, kind): (i32, i32), len: usize) -> &mut [u8] {
        let message = &mut self.0[*end..][..HEADER + len];
        let header = cmsghdr { cmsg_len: message.len() as _, cmsg_level: level, cmsg_type: kind };
        // SAFETY: the slice is longer than a header, which has no padding.
        unsafe { message.as_mut_ptr().cast::<cmsghdr>().write_unaligned(header) };
        *end += message.len().next_multiple_of(ALIGN);
        &mut message[HEADER..]
    }

    /// The address that a reply can leave from, among the `len` bytes that came with a datagram. A
    /// dual-stack socket may get both messages, and IPv4's is better.
    pub(super) fn asked(&self, len: usize) -> Option<Local> {
        let (mut rest, mut found) = (self.0.get(..len)?, None);
        while rest.len() >= HEADER {
            // SAFETY: the slice holds a header, of which any bytes are a value.
            let header = unsafe { rest.as_ptr().cast::<cmsghdr>().read_unaligned() };
            let Some(data) = rest.get(HEADER..header.cmsg_len as _) else { break };
            match (header.cmsg_level, header.cmsg_type) {
                V4_ADDRESS => {
                    // For a broadcast, the source is the interface's own address. It is zero on macOS,
                    // and on Linux if the datagram came before the option was set.
                    let (source, target) =
                        (data.get(V4_SOURCE..)?.first_chunk(), data.last_chunk());
                    let ip: &[u8; 4] = source.filter(|it| **it != [0; 4]).or(target)?;
                    return Local::asked((*ip).into(), 0);
                }
                V6_ADDRESS => {
                    let (ip, interface) = data.split_first_chunk::<16>()?;
                    found =
                        Local::asked((*ip).into(), u32::from_ne_bytes(*interface.first_chunk()?));
                }
                _ => {}
            }
            rest = rest.get(HEADER + data.len().next_multiple_of(ALIGN)..).unwrap_or_default();
        }
        found
    }
}
