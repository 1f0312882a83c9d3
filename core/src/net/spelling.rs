//! How an address is written. Text and a host with a port go through the same rules.
//!
//! This lies above `address`, because an IPv6 zone may name an interface, which the kernel knows.

use core::net::{Ipv4Addr, SocketAddr, SocketAddrV6};
use core::str::FromStr;

use crate::address::{Address, HostSpec, ToAddress, UnixPath};
use crate::error::{Error, Result};
use crate::sys::{Descriptor, During, Native, SocketKind, System};

const MALFORMED: Error = Error::invalid(
    "an address looks like 127.0.0.1:8888, [::1]:8888, localhost:8888, :8888 or unix:PATH",
);
const NOT_NUMERIC: Error = Error::invalid(if cfg!(feature = "std") {
    "only a bind, and `connect` on a `Context` or a `Runtime`, take a name: give a numeric address"
} else {
    "a name needs the `std` feature: give a numeric address"
});

/// `parse` alone would take a sign.
fn number<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// The host and the port of `host:port`. An IPv6 host must have its brackets.
fn split(text: &str) -> Option<(&str, u16)> {
    let (host, port) = text.rsplit_once(':')?;
    (host.starts_with('[') || !host.contains(':')).then_some((host, number(port)?))
}

/// A last label that is a number is a mistyped or an obsolete IPv4 address, such as `127.1`.
fn is_name(host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        (1..=63).contains(&label.len()) && label.bytes().all(is_allowed)
    };
    let is_number = |label: &str| match label.strip_prefix("0x").or(label.strip_prefix("0X")) {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => label.bytes().all(|byte| byte.is_ascii_digit()),
    };
    host.len() < HostSpec::MAX_NAME_LEN
        && host.split('.').all(is_label)
        && !host.rsplit('.').next().is_some_and(is_number)
}

fn zone_index(zone: &str) -> Result<u32> {
    number(zone).map(Ok).unwrap_or_else(|| {
        Native
            .socket(&Address::Unix(UnixPath::UNNAMED), SocketKind::Datagram)
            .and_then(|socket| socket.interface_index(zone))
            .during("find the interface of an IPv6 zone")
    })
}

fn numeric(host: &str, port: u16) -> Result<SocketAddr> {
    if let Ok(ip) = host.parse::<Ipv4Addr>() {
        return Ok((ip, port).into());
    } else if host.is_empty() {
        return Ok((Ipv4Addr::UNSPECIFIED, port).into());
    } else if is_name(host) {
        return Err(NOT_NUMERIC);
    }
    let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    let (ip, zone) = host.split_once('%').unwrap_or((host, "0"));
    let ip = ip.parse().ok().filter(|_| !zone.is_empty()).ok_or(MALFORMED)?;
    Ok(SocketAddrV6::new(ip, port, 0, zone_index(zone)?).into())
}

fn unix_path(text: &str) -> Option<Result<UnixPath>> {
    let path = text.strip_prefix("unix:").map(|path| UnixPath::new(path.as_bytes()));
    path.or_else(|| Some(UnixPath::new_abstract(text.strip_prefix("unix-abstract:")?.as_bytes())))
}

fn host(host: &str, port: u16) -> Option<HostSpec<'_>> {
    match host {
        "" => Some(HostSpec::This(port)),
        name => is_name(name).then_some(HostSpec::Name(name, port)),
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match unix_path(text) {
            Some(path) => path.map(Self::Unix),
            None => split(text).ok_or(MALFORMED)?.to_address(),
        }
    }
}

impl ToAddress for (&str, u16) {
    fn to_address(&self) -> Result<Address> {
        numeric(self.0, self.1).map(Address::from)
    }

    fn host(&self) -> Option<HostSpec<'_>> {
        host(self.0, self.1)
    }
}

impl ToAddress for str {
    fn to_address(&self) -> Result<Address> {
        self.parse()
    }

    fn host(&self) -> Option<HostSpec<'_>> {
        split(self).filter(|_| unix_path(self).is_none()).and_then(|(name, port)| host(name, port))
    }
}

#[cfg(feature = "alloc")]
impl ToAddress for alloc::string::String {
    fn to_address(&self) -> Result<Address> {
        self.parse()
    }

    fn host(&self) -> Option<HostSpec<'_>> {
        self.as_str().host()
    }
}
