//! The agent's id: from the host name, or from a pattern that makes one image fit many boards.

use std::fs;
use std::path::{Path, PathBuf};

use pinch_os::spare;
use pinch_value::{Sort, Value, did_you_mean};

use crate::{Config, Machine};

const PLACEHOLDERS: [&str; 4] = ["serial", "mac", "hostname", "machine_id"];

pub(crate) fn from_host_name(machine: &Machine, config: &Config) -> (String, Vec<Choice>) {
    let mut choices = Vec::new();
    let mut name = Choice::host_name(machine, config, &mut choices);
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
    (short.to_owned(), choices)
}

/// What a part of the id has stood for. The daemon saves it, since a master does not know a device
/// whose id has changed. It holds on its own board, and not on another with a copy of the card.
#[derive(Debug)]
pub struct Choice {
    path: PathBuf,
    /// The value, a blank, and what tells the board.
    line: String,
}

impl Choice {
    fn saved(path: &Path) -> Option<(String, String)> {
        let saved = String::from_utf8(spare::peek(path).or_else(|| fs::read(path).ok())?).ok()?;
        let (value, board) = saved.strip_suffix('\n')?.rsplit_once(' ')?;
        Some((value.into(), board.into()))
    }

    /// The first interface by name is another one when a modem is plugged in.
    fn mac(machine: &Machine, config: &Config, choices: &mut Vec<Self>) -> Option<String> {
        let (path, present) = (config.state_dir().join("id-mac"), addresses(machine));
        let board = serial(machine).unwrap_or_default();
        let is_ours = |(address, its_board): &(String, String)| {
            let is_its_board = *its_board == board && (!board.is_empty() || present.is_empty());
            identifies(address) && (is_its_board || present.iter().any(|it| it.1 == *address))
        };
        let address = match Self::saved(&path).filter(is_ours) {
            Some((address, _)) => address,
            None => present.into_iter().min()?.1,
        };
        choices.push(Self { path, line: format!("{address} {board}\n") });
        Some(address)
    }

    /// A command or a DHCP server may rename the host. Its board is told by an address, where it
    /// has no serial number.
    fn host_name(machine: &Machine, config: &Config, choices: &mut Vec<Self>) -> String {
        if !config.minion_id_caching() {
            return machine.host_name.clone();
        }
        let path = config.state_dir().join("id-hostname");
        let mut marks = addresses(machine);
        marks.order();
        let marks: Vec<_> = match serial(machine) {
            Some(serial) => vec![serial],
            None => marks.into_iter().map(|(_, address)| address).collect(),
        };
        let is_ours = |(name, board): &(String, String)| {
            !name.is_empty() && (marks.contains(board) || marks.is_empty() && board.is_empty())
        };
        let (name, board) = Self::saved(&path).filter(is_ours).unwrap_or_else(|| {
            (machine.host_name.clone(), marks.first().cloned().unwrap_or_default())
        });
        choices.push(Self { path, line: format!("{name} {board}\n") });
        name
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
    config: &Config,
) -> Result<(String, Vec<Choice>), String> {
    let mut choices = Vec::new();
    let mut parts = pattern.split('{');
    let mut id = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').ok_or("has a { with no }")?;
        let value = match name {
            "serial" => serial(machine),
            "mac" => Choice::mac(machine, config, &mut choices),
            "hostname" => Some(Choice::host_name(machine, config, &mut choices)),
            "machine_id" => read(machine, "etc/machine-id").filter(|id| identifies(id)),
            _ => {
                let (known, near) = (PLACEHOLDERS.join(", "), did_you_mean(name, PLACEHOLDERS));
                return Err(format!("has the placeholder {{{name}}}, not one of {known}{near}"));
            }
        };
        id += &value.ok_or_else(|| format!("needs {{{name}}}, which is unknown on this device"))?;
        id += rest;
    }
    Ok((id, choices))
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
