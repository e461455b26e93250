//! Joins a device to a fleet, from the command line or from a file on its boot partition.
//!
//! Both ways check the settings first, and then save them in one drop-in that only its owner can
//! read. Neither makes a key: the daemon does when it first runs, so an image can be cloned before.

use std::fs;
use std::path::{Path, PathBuf};

use pinch_config::{Config, Loaded, Machine, Role, key, read_text};
use pinch_os::durable;
use pinch_value::{Map, Value, json};

use crate::Check;

const DROP_IN: &str = "minion.d/join.conf";
const BOOT_FOLDERS: [&str; 2] = ["boot/firmware", "boot"];
/// Notepad adds `.txt` to a name, and Explorer then hides it.
const BOOT_NAMES: [&str; 2] = ["pinch.conf", "pinch.conf.txt"];

/// Returns what to tell the user.
pub(crate) fn by_command(
    folder: Option<&Path>,
    settings: &Map,
    check: Check,
) -> Result<String, String> {
    let quoted = |value: &Value| json::to_string(value, &json::Style::default());
    let text: String =
        settings.iter().map(|(key, value)| format!("{key}: {}\n", quoted(value))).collect();
    let config = examine(folder, "--join".as_ref(), &text, check)?.config;
    let path = save(&config, folder, &text)?;
    let (id, master, path) = (config.id(), config.master(), path.display());
    let approval = match config.enrol_token() {
        "" => format!("waits for `pinch-key -a {id}` there"),
        _ => "has the key accepted by its token".into(),
    };
    Ok(format!(
        "Saved {path}.\nNow start or restart the agent, as with `systemctl restart pinch-agent`.\n\
         It makes a key if it has none, connects to {} as {id}, and {approval}.\n",
        master.collect::<String>()
    ))
}

/// Lays a boot file, if there is one, over `loaded`. With `consume` it is moved into the config
/// folder, since anyone can read a boot partition.
pub(crate) fn by_boot_file(
    loaded: &mut Loaded,
    folder: Option<&Path>,
    consume: bool,
    check: Check,
) -> Result<(), String> {
    let Some(file) = boot_file(&loaded.config.root_dir()) else { return Ok(()) };
    let text = match examine_file(folder, &file, check) {
        Ok((joined, text)) => {
            *loaded = joined;
            text
        }
        // A device that knows its master stays with it. Any other would trust the first it found.
        Err(reason) if consume && has_fingerprint(&loaded.config) => {
            loaded.warnings.push(format!("{reason}; the file is ignored"));
            return Ok(());
        }
        Err(reason) => return Err(reason),
    };
    let remove = |_| fs::remove_file(&file).map_err(|error| format!("cannot remove it: {error}"));
    if consume && let Err(reason) = save(&loaded.config, folder, &text).and_then(remove) {
        loaded.warnings.push(format!("{} is used, and left where it is: {reason}", file.display()));
    }
    Ok(())
}

/// The config that the daemon would start with if it found `config`, or why it would not start.
/// The boot file stays where it is.
pub fn with_boot_file(
    config: Config,
    folder: Option<&Path>,
    check: Check,
) -> Result<Config, String> {
    let Some(file) = boot_file(&config.root_dir()) else { return Ok(config) };
    match examine_file(folder, &file, check) {
        Ok((joined, _)) => Ok(joined.config),
        Err(reason) if has_fingerprint(&config) => {
            log::warn!("{reason}; the file is ignored");
            Ok(config)
        }
        Err(reason) => Err(reason),
    }
}

fn boot_file(root: &Path) -> Option<PathBuf> {
    let in_folder = |folder| BOOT_NAMES.map(|name| root.join(folder).join(name));
    BOOT_FOLDERS.into_iter().flat_map(in_folder).find(|path| path.is_file())
}

fn has_fingerprint(config: &Config) -> bool {
    config.master_finger().any(|text| !text.is_empty())
}

fn examine_file(
    folder: Option<&Path>,
    file: &Path,
    check: Check,
) -> Result<(Loaded, String), String> {
    let text = read_text(file).map_err(|error| error.to_string())?;
    Ok((examine(folder, file, &text, check)?, text))
}

/// The configuration that `text` would give, if it is one to join with.
fn examine(folder: Option<&Path>, name: &Path, text: &str, check: Check) -> Result<Loaded, String> {
    let loaded = Config::load_with(&Machine::current(), Role::Agent, folder, Some((name, text)));
    let loaded = loaded.map_err(|error| error.to_string())?;
    let checked = match has_fingerprint(&loaded.config) {
        true => check(&loaded.config),
        false => Err("master_finger is missing: `pinch-key -f master.pub` prints it".into()),
    };
    checked.map(|()| loaded).map_err(|reason| format!("{}: {reason}", name.display()))
}

/// Writes the drop-in, and makes sure that the next start will get `wanted` from it.
fn save(wanted: &Config, folder: Option<&Path>, text: &str) -> Result<PathBuf, String> {
    let path = wanted.conf_dir().join(DROP_IN);
    let shown = path.display();
    if !fs::read(&path).is_ok_and(|saved| saved == text.as_bytes()) {
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| durable::write(&path, text.as_bytes(), 0o600))
            .and_then(|()| durable::sync_folder(&wanted.conf_dir()))
            .map_err(|error| format!("cannot write {shown}: {error}"))?;
    }
    let found = Config::load(Role::Agent, folder).map_err(|error| error.to_string())?.config;
    let keys = [key::master, key::master_finger, key::enrol_token, key::id];
    match keys.into_iter().find(|key| found.get(*key) != wanted.get(*key)) {
        Some(key) => Err(format!("another config file overrides the {} in {shown}", key.as_str())),
        None => Ok(path),
    }
}
