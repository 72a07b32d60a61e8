//! IP addresses and CIDR ranges.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::CallResult;
use crate::cel::value::Val;
use crate::cel::{Budget, Fault};

pub(super) fn call<'a>(name: &str, args: &[Val<'a>], _: &Budget) -> CallResult<'a> {
    Ok(Some(match (name, args) {
        ("isIP", [Val::Str(text)]) => Val::Bool(address(text).is_ok()),
        ("ip", [Val::Str(text)]) => Val::Ip(address(text)?),
        ("ip.isCanonical", [Val::Str(text)]) => Val::Bool(address(text)?.to_string() == **text),
        ("family", [Val::Ip(ip)]) => Val::Int(if ip.is_ipv4() { 4 } else { 6 }),
        ("isUnspecified", [Val::Ip(ip)]) => Val::Bool(ip.is_unspecified()),
        ("isLoopback", [Val::Ip(ip)]) => Val::Bool(ip.is_loopback()),
        ("isLinkLocalUnicast", [Val::Ip(ip)]) => Val::Bool(is_link_local(*ip)),
        ("isLinkLocalMulticast", [Val::Ip(IpAddr::V4(ip))]) => Val::Bool(ip.octets().starts_with(&[224, 0, 0])),
        ("isLinkLocalMulticast", [Val::Ip(IpAddr::V6(ip))]) => Val::Bool(ip.segments()[0] & 0xff0f == 0xff02),
        ("isGlobalUnicast", [Val::Ip(ip)]) => {
            let special = ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local(*ip);
            Val::Bool(!special && *ip != Ipv4Addr::BROADCAST)
        }
        ("isCIDR", [Val::Str(text)]) => Val::Bool(range(text).is_ok()),
        ("cidr", [Val::Str(text)]) => range(text).map(|(ip, bits)| Val::Cidr(ip, bits))?,
        ("ip", [Val::Cidr(ip, _)]) => Val::Ip(*ip),
        ("prefixLength", [Val::Cidr(_, bits)]) => Val::Int((*bits).into()),
        ("masked", [Val::Cidr(ip, bits)]) => Val::Cidr(masked(*ip, *bits), *bits),
        ("containsIP" | "containsCIDR", [Val::Cidr(ip, bits), other]) => {
            let (inner, inner_bits) = match other {
                Val::Ip(inner) => (*inner, u8::MAX),
                Val::Cidr(inner, inner_bits) => (*inner, *inner_bits),
                Val::Str(text) if name == "containsIP" => (address(text)?, u8::MAX),
                Val::Str(text) => range(text)?,
                _ => return Ok(None),
            };
            Val::Bool(inner_bits >= *bits && masked(inner, *bits) == masked(*ip, *bits))
        }
        _ => return Ok(None),
    }))
}

/// The server refuses an IPv4 address that is written as IPv6.
fn address(text: &str) -> Result<IpAddr, Fault> {
    text.parse().ok().filter(|ip: &IpAddr| ip.to_canonical() == *ip).ok_or(Fault::Runtime("not an IP address"))
}

fn range(text: &str) -> Result<(IpAddr, u8), Fault> {
    const MALFORMED: Fault = Fault::Runtime("not a CIDR range");
    let (ip, length) = text.split_once('/').ok_or(MALFORMED)?;
    let ip = address(ip)?;
    let bits: u8 = length.parse().map_err(|_| MALFORMED)?;
    (bits.to_string() == length && bits <= if ip.is_ipv4() { 32 } else { 128 }).then_some((ip, bits)).ok_or(MALFORMED)
}

fn masked(ip: IpAddr, bits: u8) -> IpAddr {
    match ip {
        IpAddr::V4(ip) => Ipv4Addr::from(ip.to_bits() & !u32::MAX.unbounded_shr(bits.into())).into(),
        IpAddr::V6(ip) => Ipv6Addr::from(ip.to_bits() & !u128::MAX.unbounded_shr(bits.into())).into(),
    }
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}
