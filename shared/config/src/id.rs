//! The agent's id: from the host name, or from a pattern that makes one image fit many boards.

use std::fs;
use std::path::{Path, PathBuf};

use pinch_os::spare;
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

/// The address that `{mac}` has stood for. The first interface by name is another one when a modem
/// is plugged in, so the daemon saves its choice.
#[derive(Debug)]
pub struct ChosenMac {
    path: PathBuf,
    /// The address, a blank, and the board's serial number if it has one.
    line: String,
}

impl ChosenMac {
    /// The saved address if this is still its board, as against a copy of its card in another.
    fn find(machine: &Machine, state_dir: &Path) -> Option<(String, Self)> {
        let (path, present) = (state_dir.join("id-mac"), addresses(machine));
        let board = serial(machine).unwrap_or_default();
        let saved = spare::peek(&path).or_else(|| fs::read(&path).ok()).unwrap_or_default();
        let saved =
            str::from_utf8(&saved).ok().and_then(|line| line.strip_suffix('\n')?.split_once(' '));
        let is_ours = |(address, its_board): &(&str, &str)| {
            let is_its_board = *its_board == board && (!board.is_empty() || present.is_empty());
            identifies(address) && (is_its_board || present.iter().any(|it| it.1 == *address))
        };
        let address = match saved.filter(is_ours) {
            Some((address, _)) => address.to_owned(),
            None => present.into_iter().min()?.1,
        };
        let line = format!("{address} {board}\n");
        Some((address, Self { path, line }))
    }

    pub fn save(&self) -> std::io::Result<()> {
        let copies = [fs::read(&self.path).ok(), spare::peek(&self.path)];
        if copies.iter().all(|copy| copy.as_deref() == Some(self.line.as_bytes())) {
            return Ok(());
        }
        spare::write(&self.path, self.line.as_bytes())
    }
}

/// Fills in `{serial}` and its kin.
pub(crate) fn expand(
    pattern: &str,
    machine: &Machine,
    state_dir: &Path,
) -> Result<(String, Option<ChosenMac>), String> {
    let mut chosen = None;
    let mut parts = pattern.split('{');
    let mut id = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').ok_or("has a { with no }")?;
        let value = match name {
            "serial" => serial(machine),
            "mac" => {
                let address;
                (address, chosen) = ChosenMac::find(machine, state_dir).unzip();
                address
            }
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
    Ok((id, chosen))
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

/// The real interfaces' names and addresses, but for those that the kernel made up at boot.
fn addresses(machine: &Machine) -> Vec<(String, String)> {
    const RANDOM: &str = "1";
    let interfaces =
        fs::read_dir(machine.root.join("sys/class/net")).into_iter().flatten().flatten();
    let addresses =
        interfaces.filter(|entry| entry.path().join("device").exists()).filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let attribute = |file| read(machine, &format!("sys/class/net/{name}/{file}"));
            let address = attribute("address")?.replace(':', "");
            let stable = attribute("addr_assign_type").as_deref() != Some(RANDOM);
            (stable && identifies(&address)).then_some((name, address))
        });
    addresses.collect()
}
