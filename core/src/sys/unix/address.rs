//! Socket addresses, to and from the kernel's form.

use core::net::{SocketAddr, SocketAddrV6};

use rustix::io;
use rustix::net::{AddressFamily, SocketAddrAny, SocketAddrUnix};

use super::os;
use crate::address::{Address, UnixPath};
use crate::sys::dialect::Dialect;

/// The bytes that an address starts with: its family, and on the BSDs its length.
const FAMILY_LEN: usize = 2;

/// Inlined, so that a program with only IP addresses links no code for paths.
pub(super) fn to_raw(address: &Address) -> io::Result<SocketAddrAny> {
    Ok(match address {
        Address::Ip(endpoint) => endpoint.socket_address().into(),
        Address::Unix(path) if path.is_abstract() => {
            os::abstract_address(path.abstract_name(&mut [0; _]))?.into()
        }
        Address::Unix(path) => SocketAddrUnix::new(path.as_bytes())?.into(),
    })
}

/// Anything that is not IP is a Unix address. One that [`UnixPath`] cannot hold reads as unnamed.
#[expect(unsafe_code, reason = "rustix's own conversion panics on macOS's padded addresses")]
pub(super) fn from_raw(raw: Option<SocketAddrAny>) -> Address {
    let address = raw.as_ref().and_then(|raw| {
        let (start, len) = (raw.as_ptr().cast::<u8>(), raw.addr_len() as usize);
        // SAFETY: the first `addr_len` bytes of the storage are initialized.
        let bytes = unsafe { core::slice::from_raw_parts(start, len) };
        decode(raw.address_family(), bytes.get(FAMILY_LEN..)?)
    });
    address.unwrap_or(Address::Unix(UnixPath::UNNAMED))
}

/// Reads the fields that follow the family, which every supported system lays out alike.
fn decode(family: AddressFamily, fields: &[u8]) -> Option<Address> {
    if family == AddressFamily::UNIX {
        return unix_path(fields, os::DIALECT).map(Address::Unix);
    }
    let (port, rest) = fields.split_first_chunk()?;
    let port = u16::from_be_bytes(*port);
    let address = match family {
        AddressFamily::INET => SocketAddr::from((*rest.first_chunk::<4>()?, port)),
        AddressFamily::INET6 => {
            // The first four bytes are `flowinfo`.
            let (ip, zone) = rest.get(4..)?.split_first_chunk::<16>()?;
            SocketAddrV6::new((*ip).into(), port, 0, u32::from_ne_bytes(*zone.first_chunk()?))
                .into()
        }
        _ => return None,
    };
    Some(address.into())
}

/// Reads a `sun_path`. A path ends at its first NUL, or with the field.
fn unix_path(field: &[u8], dialect: Dialect) -> Option<UnixPath> {
    match field {
        [0, name @ ..] if dialect == Dialect::Linux => UnixPath::new_abstract(name).ok(),
        _ => UnixPath::new(field.split(|byte| *byte == 0).next()?).ok(),
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
