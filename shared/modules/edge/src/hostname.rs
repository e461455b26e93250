//! The host's name: in the kernel, in `/etc/hostname` and in `/etc/hosts`.

use pinch_runtime::{Cx, Doing, Error, Only, Report, Result, args, functions, states};
use pinch_system::machine;
use pinch_value::{Map, map};

/// The most that Linux takes.
const NAME_BYTES: usize = 64;

functions! {
    /// Changes the host's name, now and for the next boot.
    Durable "network.mod_hostname" fn mod_hostname(cx, hostname: String) -> bool {
        converge(cx, &hostname, true, false).map(|_| true)
    }
}

states! {
    /// Sets the host's name for the next boot, and with `apply_hostname` now. The name is only a
    /// label. Networking is never restarted, other settings are always retained, and the agent
    /// keeps its id.
    #[lacks = "gateway gatewaydev nisdomain nozeroconf search domainname networking"]
    #[ignores = "*"]
    "network.system" fn system(
        step, name: String, hostname: String, apply_hostname: bool = false,
        enabled: Only<true> = Only(true), retain_settings: bool = true, require_reboot: bool = true,
    ) {
        let (_, Only(_), _, _) = (name, enabled, retain_settings, require_reboot);
        let changes = converge(step, &hostname, apply_hostname, step.test)?;
        Ok(match (changes.is_empty(), step.test) {
            (true, _) => Report::unchanged("Global network settings are up to date."),
            (false, true) => Report::pending("Global network settings are set to be updated", changes),
            (false, false) => Report::changed(format!("The host is named {hostname}"), changes),
        })
    }
}

fn converge(cx: &Cx, name: &str, now: bool, dry_run: bool) -> Result<Map> {
    let is_label = |it: &str| {
        it.starts_with(char::is_alphanumeric)
            && it.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    if name.len() > NAME_BYTES || !name.split('.').all(is_label) {
        return Err(Error::invalid(format!(
            "{name:?} is not a host name of at most {NAME_BYTES} characters"
        )));
    }
    let [file, kernel] =
        ["/etc/hostname", "/proc/sys/kernel/hostname"].map(|it| machine::path(cx, it));
    let kept = machine::read(&file)?
        .lines()
        .rfind(|it| !it.starts_with('#'))
        .unwrap_or_default()
        .trim()
        .to_owned();
    let live = std::fs::read_to_string(kernel).doing("read", "the host's name")?.trim().to_owned();
    let mut changes = Map::new();
    changes.extend((kept != name).then(|| ("hostname", map! { "old" => &kept, "new" => name })));
    changes
        .extend((now && live != name).then(|| ("running", map! { "old" => &live, "new" => name })));
    if changes.is_empty() || dry_run {
        return Ok(changes);
    }
    keep_id(cx, &live)?;
    // sudo and others wait for a name that does not resolve, so this comes first.
    let addresses = |name: &str| cx.call("hosts.get_ip", args![name]).map(|it| it.to_string());
    let old = Some(addresses(&live)?).filter(|it| !it.is_empty() && !live.starts_with("localhost"));
    for alias in [name, name.split('.').next().unwrap_or(name)] {
        if addresses(alias)?.is_empty() {
            cx.call("hosts.add_host", args![old.as_deref().unwrap_or("127.0.1.1"), alias])?;
        }
    }
    machine::write(&file, &format!("{name}\n"))?;
    if now && live != name {
        rustix::system::sethostname(name.as_bytes()).doing("set", "the host's name")?;
        if let Some(address) = old.filter(|_| name.split('.').next() != Some(&live)) {
            cx.call("hosts.rm_host", args![address, live])?;
        }
    }
    Ok(changes)
}

/// An agent that is named after its host would come back as a stranger, whose key nobody has
/// accepted. So its id is written down first.
fn keep_id(cx: &Cx, host: &str) -> Result<()> {
    let short = host.split('.').next().unwrap_or(host);
    let file = cx.config().conf_dir().join("minion_id");
    if cx.id().split('.').next().is_some_and(|it| it.eq_ignore_ascii_case(short))
        && machine::read(&file)?.trim().is_empty()
    {
        machine::write(&file, &format!("{}\n", cx.id()))?;
    }
    Ok(())
}
