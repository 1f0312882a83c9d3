//! Socket addresses, to and from the kernel's form.

use core::net::SocketAddr;

use rustix::io;
use rustix::net::{AddressFamily, SocketAddrAny, SocketAddrUnix};

use super::os;
use crate::address::{Address, UnixPath};
use crate::sys::dialect::Dialect;

/// Where the path starts in a `sockaddr_un`, on every supported system.
const PATH_OFFSET: usize = 2;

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
    let address = raw.and_then(|raw| match raw.address_family() {
        AddressFamily::UNIX => {
            let (start, len) = (raw.as_ptr().cast::<u8>(), raw.addr_len() as usize);
            // SAFETY: the first `addr_len` bytes of the storage are initialized.
            let bytes = unsafe { core::slice::from_raw_parts(start, len) };
            unix_path(bytes.get(PATH_OFFSET..)?, os::DIALECT).map(Address::Unix)
        }
        _ => SocketAddr::try_from(raw).ok().map(Address::from),
    });
    address.unwrap_or(Address::Unix(UnixPath::UNNAMED))
}

/// Reads a `sun_path`. A path ends at its first NUL, or with the field.
fn unix_path(field: &[u8], dialect: Dialect) -> Option<UnixPath> {
    match field {
        [0, name @ ..] if dialect == Dialect::Linux => UnixPath::new_abstract(name).ok(),
        _ => UnixPath::new(field.split(|byte| *byte == 0).next()?).ok(),
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    // Rule: a padded or blank Unix address does not panic.
    #[test]
    fn a_padded_unix_address_reads_as_its_path_and_a_blank_one_as_unnamed() {
        let read = |field: &[u8]| unix_path(field, Dialect::Darwin).unwrap_or(UnixPath::UNNAMED);
        assert_eq!(read(&[0; 14]), UnixPath::UNNAMED);
        for field in [&b"/a"[..], b"/a\0", b"/a\0\0\0", b"/a\0junk"] {
            assert_eq!(read(field).as_bytes(), b"/a");
        }
    }
}
