//! The agent's id: from the host name, or from a pattern that makes one image fit many boards.

use std::fs;

use pinch_value::{Value, did_you_mean};

use crate::{Config, Machine};

const PLACEHOLDERS: [&str; 4] = ["serial", "mac", "hostname", "machine_id"];

pub(crate) fn from_host_name(machine: &Machine, config: &Config) -> String {
    let mut name = machine.host_name.clone();
    if config.minion_id_lowercase() {
        name.make_ascii_lowercase();
    }
    let short = match (name.split_once('.'), config.minion_id_remove_domain()) {
        (Some((host, _)), Value::Bool(true)) => host,
        (Some((host, domain)), Value::Str(unwanted)) if domain.eq_ignore_ascii_case(unwanted) => {
            host
        }
        _ => &name,
    };
    short.to_owned()
}

/// Fills in `{serial}` and its kin.
pub(crate) fn expand(pattern: &str, machine: &Machine) -> Result<String, String> {
    let mut parts = pattern.split('{');
    let mut id = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').ok_or("has a { with no }")?;
        let value = match name {
            "serial" => serial(machine),
            "mac" => mac(machine),
            "hostname" => Some(machine.host_name.clone()),
            "machine_id" => read(machine, "etc/machine-id").filter(|id| identifies(id)),
            _ => {
                let (known, near) = (PLACEHOLDERS.join(", "), did_you_mean(name, PLACEHOLDERS));
                return Err(format!("has the placeholder {{{name}}}, not one of {known}{near}"));
            }
        };
        id += &value.ok_or_else(|| format!("needs {{{name}}}, which is unknown on this device"))?;
        id += rest;
    }
    Ok(id)
}

fn read(machine: &Machine, path: &str) -> Option<String> {
    let text = fs::read_to_string(machine.root.join(path)).ok()?;
    Some(text.trim_matches(|c: char| c == '\0' || c.is_whitespace()).to_owned())
}

/// Firmware fills a field that it does not know with zeros or with words such as "Default string",
/// and a fresh image's machine id is "uninitialized". Every device would share those.
fn identifies(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        && text.contains(|c| matches!(c, '1'..='9'))
        && !"0123456789".contains(text)
}

fn serial(machine: &Machine) -> Option<String> {
    let from_cpuinfo = || {
        let cpuinfo = read(machine, "proc/cpuinfo")?;
        let line = cpuinfo.lines().find(|line| line.starts_with("Serial"))?;
        Some(line.split_once(':')?.1.trim().to_owned())
    };
    let files = [
        "sys/firmware/devicetree/base/serial-number",
        "sys/class/dmi/id/product_serial",
        "sys/class/dmi/id/board_serial",
    ];
    let in_files = files.iter().filter_map(|file| read(machine, file));
    in_files.chain(from_cpuinfo()).find(|serial| identifies(serial))
}

/// The address of the first real interface by name, unless the kernel made it up at boot.
fn mac(machine: &Machine) -> Option<String> {
    const RANDOM: &str = "1";
    let interfaces = fs::read_dir(machine.root.join("sys/class/net")).ok()?.flatten();
    let addresses =
        interfaces.filter(|entry| entry.path().join("device").exists()).filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let attribute = |file| read(machine, &format!("sys/class/net/{name}/{file}"));
            let address = attribute("address")?.replace(':', "");
            let stable = attribute("addr_assign_type").as_deref() != Some(RANDOM);
            (stable && identifies(&address)).then_some((name, address))
        });
    addresses.min().map(|(_, address)| address)
}
