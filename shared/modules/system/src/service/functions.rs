//! The `service` functions.

use pinch_runtime::{Cx, Result, functions};
use pinch_value::{Map, Value};

use super::systemd::Systemd;
use super::{Action, Boot, Init, detect, init_for, undo};
use crate::machine;

functions! {
    /// Returns whether a service exists.
    Volatile "service.available" fn available(cx, name: String) -> bool {
        Ok(init_for(cx, &name)?.status(&name, None)?.available)
    }

    /// Returns whether a service does not exist.
    Volatile "service.missing" fn missing(cx, name: String) -> bool {
        Ok(!init_for(cx, &name)?.status(&name, None)?.available)
    }

    /// Returns whether a service runs; for a glob, a map. Without systemd, `sig` is a regular
    /// expression that finds its process.
    Volatile "service.status" fn status(cx, name: String, sig: Option<String> = None) -> Value {
        if !name.contains(['*', '?', '[']) {
            return Ok(init_for(cx, &name)?.status(&name, sig.as_deref())?.running.into());
        }
        let (init, mut found) = (detect(cx), Map::new());
        for (service, _) in init.all()? {
            if pinch_pattern::glob(&name, &service) {
                found.insert(&service, init.status(&service, None)?.running);
            }
        }
        Ok(found.into())
    }

    /// Returns whether a service starts at boot.
    #[lacks = "root"]
    #[ignores = "*"]
    Volatile "service.enabled" fn enabled(cx, name: String) -> bool {
        is_enabled(cx, &name)
    }

    /// Returns whether a service does not start at boot.
    #[lacks = "root"]
    Volatile "service.disabled" fn disabled(cx, name: String) -> bool {
        Ok(!is_enabled(cx, &name)?)
    }

    /// Returns every service.
    #[lacks = "root"]
    Volatile "service.get_all" fn get_all(cx) -> Vec<String> {
        listed(cx, None)
    }

    /// Returns the services that start at boot.
    #[lacks = "root"]
    Volatile "service.get_enabled" fn get_enabled(cx) -> Vec<String> {
        listed(cx, Some(true))
    }

    /// Returns the services that could start at boot and do not.
    #[lacks = "root"]
    Volatile "service.get_disabled" fn get_disabled(cx) -> Vec<String> {
        listed(cx, Some(false))
    }

    /// Returns the services that systemd is running.
    Volatile "service.get_running" fn get_running(cx) -> Vec<String> {
        Systemd::installed(cx)?.running()
    }

    /// Returns the properties of a systemd unit.
    #[lacks = "root"]
    Volatile "service.show" fn show(cx, name: String) -> Map {
        Systemd::required(cx, &name)?.show(&name, None)
    }

    /// Starts a service. With `no_block`, systemd does not wait for it.
    #[lacks = "unmask unmask_runtime"]
    Durable "service.start" fn start(cx, name: String, no_block: bool = false) -> bool {
        control(cx, &name, Action::Start, no_block)
    }

    /// Stops a service.
    Durable "service.stop" fn stop(cx, name: String, no_block: bool = false) -> bool {
        control(cx, &name, Action::Stop, no_block)
    }

    /// Restarts a service.
    #[lacks = "unmask unmask_runtime"]
    Durable "service.restart" fn restart(cx, name: String, no_block: bool = false) -> bool {
        control(cx, &name, Action::Restart, no_block)
    }

    /// Has a service read its configuration again.
    #[lacks = "unmask unmask_runtime"]
    Durable "service.reload" fn reload(cx, name: String, no_block: bool = false) -> bool {
        control(cx, &name, Action::Reload, no_block)
    }

    /// Reloads a service, or restarts one that cannot reload.
    #[lacks = "unmask unmask_runtime"]
    Durable "service.force_reload" fn force_reload(
        cx, name: String, no_block: bool = true,
    ) -> bool {
        control(cx, &name, Action::ForceReload, no_block)
    }

    /// Makes a service start at boot.
    #[lacks = "no_block unmask unmask_runtime root"]
    #[ignores = "*"]
    Durable "service.enable" fn enable(cx, name: String) -> bool {
        set_enabled(cx, &name, true)
    }

    /// Keeps a service from starting at boot.
    #[lacks = "no_block root"]
    #[ignores = "*"]
    Durable "service.disable" fn disable(cx, name: String) -> bool {
        set_enabled(cx, &name, false)
    }

    /// Returns whether a systemd unit is masked; with `runtime`, until the next boot.
    #[lacks = "root"]
    Volatile "service.masked" fn masked(cx, name: String, runtime: bool = false) -> bool {
        Ok(Systemd::required(cx, &name)?.is_masked(&name, runtime))
    }

    /// Masks a systemd unit, so that nothing can start it.
    #[lacks = "root"]
    Durable "service.mask" fn mask(cx, name: String, runtime: bool = false) -> bool {
        Systemd::required(cx, &name)?.set_masked(&name, true, runtime).map(|()| true)
    }

    /// Unmasks a systemd unit.
    #[lacks = "root"]
    Durable "service.unmask" fn unmask(cx, name: String, runtime: bool = false) -> bool {
        Systemd::required(cx, &name)?.set_masked(&name, false, runtime).map(|()| true)
    }

    /// Has systemd read its unit files again.
    Durable "service.systemctl_reload" fn systemctl_reload(cx) -> bool {
        Systemd::installed(cx)?.reread().map(|()| true)
    }

    /// Returns whether systemd is installed but not running, as in an image that is being built.
    Volatile "service.offline" fn offline(cx) -> bool {
        Ok(detect(cx).is_offline())
    }
}

fn is_enabled(cx: &Cx, name: &str) -> Result<bool> {
    let init = init_for(cx, name)?;
    Ok(init.at_boot(&init.status(name, None)?.name)? != Boot::Disabled)
}

fn set_enabled(cx: &Cx, name: &str, enable: bool) -> Result<bool> {
    let init = init_for(cx, name)?;
    let unit = init.status(name, None)?.name;
    undo::before_set_enabled(&*init, &unit)?;
    init.set_enabled(&unit, enable).map(|()| true)
}

fn control(cx: &Cx, name: &str, action: Action, no_block: bool) -> Result<bool> {
    let init = init_for(cx, name)?;
    let status = init.status(name, None)?;
    if status.stale {
        init.reread()?;
    }
    undo::before_control(name, None, &status, action)?;
    init.control(name, action, no_block).map(|()| true)
}

fn listed(cx: &Cx, enabled: Option<bool>) -> Result<Vec<String>> {
    let all = detect(cx).all()?.into_iter();
    let wanted = all.filter(|(_, it)| enabled.is_none_or(|enabled| *it == enabled.into()));
    Ok(machine::sorted(wanted.map(|(name, _)| name).collect()))
}
