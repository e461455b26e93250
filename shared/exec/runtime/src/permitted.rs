//! What a device's own settings keep from running: disabled modules, the whitelist and a blackout.

use pinch_config::{Config, key};
use pinch_value::{Map, Value};

use crate::{Error, ErrorKind, Result};

/// Salt disables a module by the name of its file, which is not always the module's.
const FILE_NAMES: &str = "cmdmod=cmd sysmod=sys aptpkg=pkg apkpkg=pkg yumpkg=pkg opkg=pkg \
    systemd_service=service useradd=user groupadd=group linux_shadow=shadow linux_sysctl=sysctl \
    linux_acl=acl localemod=locale debconfmod=debconf ini_manage=ini logmod=log mod_random=random";

/// What the agent calls for itself, to stay current or to finish a run that was allowed.
const OWN: [&str; 6] = [
    "pillar.compile",
    "proxy.connect",
    "saltutil.refresh_grains",
    "saltutil.refresh_pillar",
    "state.settle",
    "system.resume",
];

fn names(listed: &str, function: &str) -> bool {
    let module = function.split('.').next();
    let is_its_file = |pair: &str| pair.split_once('=') == module.map(|module| (listed, module));
    listed == function || Some(listed) == module || FILE_NAMES.split(' ').any(is_its_file)
}

pub(crate) fn is_disabled(config: &Config, function: &str) -> bool {
    config.disable_modules().any(|listed| names(listed, function)) && !OWN.contains(&function)
}

/// Whether `disable_modules` and `whitelist_modules` let a user call this.
pub fn is_permitted(config: &Config, function: &str) -> bool {
    let is_listed = config.whitelist_modules().next().is_none()
        || config.whitelist_modules().any(|listed| names(listed, function));
    (is_listed || OWN.contains(&function)) && !is_disabled(config, function)
}

pub(crate) fn refusal(function: &str) -> Error {
    let why = "This device's disable_modules or whitelist_modules leaves it out.";
    Error::new(ErrorKind::Unavailable, format!("'{function}' is not available. {why}"))
}

/// The functions that a config, grains or a pillar still allow, if it sets a blackout.
pub fn blackout(settings: &Map) -> Option<&Value> {
    let is_set = key::minion_blackout.in_opts(settings).truthy();
    is_set.then(|| key::minion_blackout_whitelist.in_opts(settings))
}

/// Refuses what the master asks for during a blackout. The pillar's is in the config, as `__blackout`.
pub fn check_blackout(config: &Config, grains: &Map, function: &str) -> Result<()> {
    let in_pillar = config.get(key::__blackout).as_map().and_then(blackout);
    let bars = |allowed: &Value| {
        let allowed = allowed.as_list().unwrap_or(std::slice::from_ref(allowed));
        !allowed.iter().any(|it| it.as_str() == Some(function))
    };
    let is_spared =
        ["saltutil.refresh_pillar", "state.settle", "system.resume"].contains(&function);
    if !is_spared
        && [blackout(config.map()), blackout(grains), in_pillar].into_iter().flatten().any(bars)
    {
        return Err(Error::invalid(
            "Minion in blackout mode. It runs only saltutil.refresh_pillar and its \
             minion_blackout_whitelist until minion_blackout is false in its pillar, grains and config",
        ));
    }
    Ok(())
}
