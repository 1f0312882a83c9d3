//! Giving a new socket its address: which of a host's addresses, and what to do if it is taken.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::options::SocketOptions;
use crate::address::{Address, Addresses, HostSpec, ToAddress};
use crate::error::{ErrorKind, Result};
use crate::sys::{Descriptor, During, Platform, SocketKind};

/// A socket that is bound to `address`, and whether that is an IP address.
pub(super) fn open_bound<P: Platform>(
    platform: &P,
    address: impl ToAddress,
    options: SocketOptions,
    kind: SocketKind,
) -> Result<(P::Fd, bool)> {
    if let Some(host) = address.host() {
        return bind_host(platform, host, options, kind).map(|fd| (fd, true));
    }
    let address = address.to_address()?;
    let fd = options.open(platform, &address, kind)?;
    let bound = match (fd.bind(&address), &address) {
        (Err(errno), Address::Unix(path))
            if errno.kind == ErrorKind::AddressInUse && !path.is_abstract() =>
        {
            fd.bind_over_stale(path, errno)
        }
        (bound, _) => bound,
    };
    bound.during("bind").map(|()| (fd, address.ip().is_some()))
}

/// Fails if `fd` is bound over a wildcard, or is a wildcard bound over loopback. Even a kernel that
/// allows those refuses the very same address, so this tries to bind the other one.
pub(super) fn refuse_overlap<P: Platform>(
    platform: &P,
    fd: &P::Fd,
    options: SocketOptions,
) -> Result<()> {
    let Some(mut other) = fd.local_address().during("bind")?.ip() else { return Ok(()) };
    other.set_ip(match other.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    });
    let other = Address::from(other);
    match options.open(platform, &other, SocketKind::Stream)?.bind(&other) {
        Err(errno) if errno.kind == ErrorKind::AddressInUse => Err(errno.during("bind")),
        _ => Ok(()),
    }
}

/// Binds to the first address that this host has and allows. One that is in use is an error, since a second
/// server would otherwise start on the same name.
fn bind_host<P: Platform>(
    platform: &P,
    host: HostSpec<'_>,
    options: SocketOptions,
    kind: SocketKind,
) -> Result<P::Fd> {
    use ErrorKind::{AddressNotAvailable, PermissionDenied, Unsupported};
    let addresses = match host {
        HostSpec::This(port) => Addresses::of([
            SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)),
            SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)),
        ]),
        // Every client can reach an IPv4 address, which makes it the better one to be alone on.
        HostSpec::Name(name, port) => platform.resolve(name, port)?.ipv4_first(),
        HostSpec::List(list) => Addresses::of(list.iter().copied()),
    };
    let mut failure = Addresses::NONE_GIVEN;
    for address in addresses.as_slice() {
        let bound = options.open(platform, &Address::from(*address), kind).and_then(|fd| {
            if matches!(host, HostSpec::This(_)) && address.is_ipv6() {
                fd.allow_ipv4().during("set a socket option")?;
            }
            fd.bind(&Address::from(*address)).during("bind").map(|()| fd)
        });
        match bound.as_ref().map_err(|error| (error.kind(), *error)) {
            Err((AddressNotAvailable | Unsupported | PermissionDenied, error)) => failure = error,
            _ => return bound,
        }
    }
    Err(failure)
}
