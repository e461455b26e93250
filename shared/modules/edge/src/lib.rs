//! States that edge devices need beside those of `pinch-system`, whose way of running tools they
//! share. Each group is a cargo feature.

#[cfg(feature = "apache")]
mod apache;
#[cfg(feature = "blockdev")]
mod blockdev;
#[cfg(feature = "containers")]
mod containers;
#[cfg(feature = "hostname")]
mod hostname;
#[cfg(feature = "iptables")]
mod iptables;
#[cfg(feature = "keyboard")]
mod keyboard;
#[cfg(feature = "networkmanager")]
mod networkmanager;
#[cfg(feature = "nftables")]
mod nftables;
#[cfg(feature = "system-image")]
mod system_image;
#[cfg(feature = "virtualenv")]
mod virtualenv;

use pinch_runtime::Module;

pub const MODULES: &[Module] = &[
    #[cfg(feature = "apache")]
    Module::States(apache::STATES),
    #[cfg(feature = "blockdev")]
    Module::States(blockdev::STATES),
    #[cfg(feature = "containers")]
    Module::States(containers::container::STATES),
    #[cfg(feature = "containers")]
    Module::States(containers::image::STATES),
    #[cfg(feature = "containers")]
    Module::States(containers::network::STATES),
    #[cfg(feature = "hostname")]
    Module::Functions(hostname::FUNCTIONS),
    #[cfg(feature = "hostname")]
    Module::States(hostname::STATES),
    #[cfg(feature = "iptables")]
    Module::Functions(iptables::FUNCTIONS),
    #[cfg(feature = "iptables")]
    Module::States(iptables::STATES),
    #[cfg(feature = "keyboard")]
    Module::Functions(keyboard::FUNCTIONS),
    #[cfg(feature = "keyboard")]
    Module::States(keyboard::STATES),
    #[cfg(feature = "networkmanager")]
    Module::States(networkmanager::STATES),
    #[cfg(feature = "nftables")]
    Module::States(nftables::STATES),
    #[cfg(feature = "system-image")]
    Module::States(system_image::STATES),
    #[cfg(feature = "virtualenv")]
    Module::States(virtualenv::STATES),
];
