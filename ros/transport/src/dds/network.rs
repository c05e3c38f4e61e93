//! The domain and the interface.

use std::net::Ipv4Addr;

use netdev::Interface;
use netdev::interface::types::InterfaceType;

use crate::{Error, Result};

/// Beyond this, the domain's UDP ports pass 65535.
const MAX_DOMAIN: u16 = 232;

/// The DDS domain that `ROS_DOMAIN_ID` names.
pub fn domain() -> Result<u16> {
    match std::env::var("ROS_DOMAIN_ID").unwrap_or_default().trim() {
        "" => Ok(0),
        text => text.parse().ok().filter(|domain| *domain <= MAX_DOMAIN).ok_or_else(|| {
            Error::Arguments(format!("ROS_DOMAIN_ID is `{text}`; set it to a number from 0 to {MAX_DOMAIN}"))
        }),
    }
}

/// The name and address of the one interface that the built-in transport announces. With several, publishers send
/// each frame once per address, and the socket overflows.
///
/// It is `wanted` (a name or an address), else loopback when ROS's variables keep traffic on this host, else the
/// first that is running, with wired hardware before the rest.
pub fn interface(wanted: Option<&str>) -> Result<(String, Ipv4Addr)> {
    let set = |name, value: &str| std::env::var(name).is_ok_and(|found| found == value);
    let local = set("ROS_LOCALHOST_ONLY", "1") || set("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST");
    choose(&netdev::interfaces().collect::<Vec<_>>(), wanted, local)
}

fn choose(interfaces: &[Interface], wanted: Option<&str>, local: bool) -> Result<(String, Ipv4Addr)> {
    let up = interfaces.iter().filter(|interface| interface.is_up());
    let mut all: Vec<_> =
        up.flat_map(|interface| interface.ipv4.iter().map(move |net| (interface, net.addr()))).collect();
    all.sort_by_key(|(interface, _)| interface.index);
    let allowed = all.iter().filter(|(interface, address)| match wanted {
        Some(wanted) => interface.name == wanted || address.to_string() == wanted,
        None => interface.is_loopback() || (!local && interface.is_running() && interface.is_multicast()),
    });
    let best = allowed.min_by_key(|(interface, _)| {
        let wireless = interface.if_type == InterfaceType::Wireless80211;
        (interface.is_loopback(), !interface.is_physical(), wireless)
    });
    best.map(|(interface, address)| (interface.name.clone(), *address)).ok_or_else(|| {
        let found: Vec<_> = all.iter().map(|(interface, address)| format!("{} ({address})", interface.name)).collect();
        Error::Config(format!(
            "no interface {}is up with an IPv4 address; set network_interface to one of: {}",
            wanted.map(|name| format!("`{name}` ")).unwrap_or_default(),
            found.join(", ")
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const UP: u32 = 0x1;
    const LOOPBACK: u32 = 0x8;
    const RUNNING_MULTICAST: u32 = 0x1040;

    #[test]
    fn a_running_interface_is_chosen_unless_one_is_named_or_traffic_is_local() {
        let rows = [
            ("lo", "127.0.0.1/8", UP | LOOPBACK),
            ("unplugged", "10.0.0.1/24", UP),
            ("first", "10.0.1.1/24", UP | RUNNING_MULTICAST),
            ("second", "10.0.2.1/24", UP | RUNNING_MULTICAST),
        ];
        let interfaces: Vec<_> = (1..)
            .zip(rows)
            .map(|(index, (name, net, flags))| Interface {
                index,
                name: name.to_owned(),
                ipv4: vec![net.parse().unwrap()],
                flags,
                ..Interface::dummy()
            })
            .collect();
        let name = |wanted, local| choose(&interfaces, wanted, local).map(|(name, _)| name);
        assert_eq!(name(None, false).unwrap(), "first");
        assert_eq!(name(None, true).unwrap(), "lo");
        assert_eq!(name(Some("10.0.2.1"), false).unwrap(), "second");
        assert!(name(Some("eth9"), false).unwrap_err().to_string().contains("second (10.0.2.1)"));
    }
}
