//! Gathers a device's grains from `/proc`, `/sys` and `/etc`, with no subprocess but one
//! after each upgrade of systemd.
//!
//! Later sources win: the core grains, those that users' `_grains` modules last gave, the `grains`
//! file, and the configuration's `grains`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pinch_config::{Config, key};
use pinch_os::{accounts, notice};
use pinch_runtime::process::split_words;
use pinch_runtime::{Cx, Doing, Result, fail, saved};
use pinch_value::{Map, Value, map};
use sha2::{Digest, Sha256};

use super::machine::Machine;
use super::{addresses, distribution, fit, hardware, software};

/// The Salt release whose behaviour is followed. State trees choose their syntax by it.
const SALT_RELEASE: [i32; 2] = [3008, 4];

/// A Python that such a Salt runs on. Formulas choose between `python-` and `python3-` packages by it.
const SALT_PYTHON: [i32; 3] = [3, 11, 0];

pub fn collect(config: &Config) -> Map {
    layered(config, saved_custom(config))
}

/// Runs users' `_grains` modules and collects everything again, for this job and for the daemon.
pub fn refresh(cx: &Cx) -> Result<()> {
    refresh_with_pillar(cx, true)
}

pub(super) fn refresh_with_pillar(cx: &Cx, refresh_pillar: bool) -> Result<()> {
    if !run_custom(cx) {
        cx.set_grains(collect(cx.config()));
    }
    tell_daemon(cx, refresh_pillar)
}

/// Runs users' `_grains` modules. If they give something new, it is saved for [`collect`], this
/// job's grains are collected again, and the answer is true.
pub fn run_custom(cx: &Cx) -> bool {
    let custom = cx.registry().custom().map(|custom| custom.grains(cx)).unwrap_or_default();
    let is_new = custom != saved_custom(cx.config());
    if is_new {
        saved::save_or_warn(&custom_path(cx.config()), &custom.clone().into());
        cx.set_grains(layered(cx.config(), custom));
    }
    is_new
}

fn saved_custom(config: &Config) -> Map {
    saved::load(&custom_path(config)).and_then(Value::into_map).unwrap_or_default()
}

pub(super) fn tell_daemon(cx: &Cx, refresh_pillar: bool) -> Result<()> {
    cx.tell_daemon("grains.refresh", map! { "refresh_pillar" => refresh_pillar })
}

fn custom_path(config: &Config) -> PathBuf {
    config.cachedir().join("custom-grains")
}

pub(super) fn file_path(config: &Config) -> PathBuf {
    config.conf_dir().join("grains")
}

pub(super) fn read_file(path: &Path) -> Result<Map> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Map::new()),
        read => read.doing("read", path.display())?,
    };
    let text = pinch_runtime::files::text_of(bytes, &path.to_string_lossy())?;
    match pinch_yaml::load(&text).doing("read", path.display())? {
        Value::Map(grains) => Ok(grains),
        Value::Null => Ok(Map::new()),
        other => fail!("{} must hold a mapping, not {}", path.display(), other.kind()),
    }
}

fn layered(config: &Config, custom: Map) -> Map {
    let file = read_file(&file_path(config)).unwrap_or_else(|error| {
        notice::raise(format!("{error}; its grains are left out"));
        Map::new()
    });
    let (grains, left_out) = fitted(config, custom, file);
    if !left_out.is_empty() {
        notice::raise(fit::excess(&left_out) + "; those are left out");
    }
    grains
}

/// The grains that fit, and the names of those that do not.
fn fitted(config: &Config, mut users: Map, file: Map) -> (Map, Vec<Value>) {
    let found = if config.is_proxied() { proxied_core(config) } else { core(config) };
    let (found, mut left_out) = fit::extend(&own(config), found);
    users.extend(file);
    users.extend(config.grains());
    let (grains, more) = fit::extend(&found, users);
    left_out.extend(more);
    (grains, left_out)
}

/// The grains that there would be no room for, with this in the `grains` file.
pub(super) fn left_out_with(config: &Config, file: Map) -> Vec<Value> {
    fitted(config, saved_custom(config), file).1
}

/// The grains that are not about a machine.
fn own(config: &Config) -> Map {
    map! {
        "id" => config.id(),
        "server_id" => server_id(config.id()),
        "master" => config.get(key::master),
        "pinchversion" => env!("CARGO_PKG_VERSION"),
        "saltversion" => format!("{}.{}", SALT_RELEASE[0], SALT_RELEASE[1]),
        "saltversioninfo" => SALT_RELEASE.to_vec(),
        "pythonversion" => [&SALT_PYTHON.map(Value::from)[..], &["final".into(), 0.into()]].concat(),
    }
}

/// Nothing of the host, or a target meant for the host would match its devices too.
fn proxied_core(config: &Config) -> Map {
    let mut grains = own(config);
    grains.extend(["kernel", "os", "os_family", "osrelease"].map(|name| (name, "proxy")));
    grains
}

fn core(config: &Config) -> Map {
    let machine = Machine(Path::new("/"));
    let uname = rustix::system::uname();
    let [kernel, nodename, release, version, cpuarch] =
        [uname.sysname(), uname.nodename(), uname.release(), uname.version(), uname.machine()]
            .map(|text| text.to_string_lossy());
    let mut grains = own(config);
    grains.extend(map! {
        "machine_id" => machine.text("etc/machine-id"),
        "boot_id" => boot_id(config).ok(),
        "kernel" => &*kernel,
        "nodename" => &*nodename,
        "kernelrelease" => &*release,
        "kernelversion" => &*version,
        "kernelparams" => kernel_parameters(&machine.text("proc/cmdline")),
        "cpuarch" => &*cpuarch,
    });
    grains.extend(distribution::grains(&machine, &cpuarch));
    grains.extend(hardware::grains(&machine));
    grains.extend(addresses::names(&machine, &nodename));
    grains.extend(addresses::interfaces());
    grains.extend(software::grains(&machine, config));
    grains.extend(process(&machine));
    grains
}

/// What tells this boot from every other.
pub fn boot_id(config: &Config) -> Result<String> {
    let path = config.boot_id_file();
    match crate::kernel::read(path)?.trim() {
        "" => fail!("{path} holds no boot id"),
        id => Ok(id.into()),
    }
}

/// The low 31 bits of the id's hash, which database formulas use as a replica's number.
fn server_id(id: &str) -> u32 {
    Sha256::digest(id).last_chunk().map_or(0, |low| u32::from_be_bytes(*low)) & 0x7fff_ffff
}

fn kernel_parameters(line: &str) -> Value {
    let pair = |word: &String| match word.split_once('=') {
        Some((name, value)) => vec![Some(name), Some(value)].into(),
        None => Value::from(vec![Some(word), None]),
    };
    split_words(line).unwrap_or_default().iter().map(pair).collect()
}

fn process(machine: &Machine<'_>) -> Map {
    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let path = std::env::var("PATH").unwrap_or_default();
    map! {
        "uid" => uid,
        "gid" => gid,
        "username" => accounts::user_by_id(uid).ok().flatten().map(|user| user.name),
        "groupname" => accounts::group_by_id(gid).ok().flatten().map(|group| group.name),
        "pid" => std::process::id(),
        "cwd" => std::env::current_dir().ok().as_deref(),
        "shell" => crate::cmd::default_shell(),
        "systempath" => path.split(':').collect::<Value>(),
        "path" => &path,
        "locale_info" => locale(machine),
    }
}

fn locale(machine: &Machine<'_>) -> Map {
    let mut names = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().flat_map(std::env::var);
    let name = names.find(|name| !name.is_empty()).unwrap_or("C".into());
    let (language, encoding) = name.split_once('.').unwrap_or((&name, "UTF-8"));
    // The last line of a zone's file is its rule, such as `CET-1CEST,M3.5.0,M10.5.0/3`.
    let zone = machine.text("etc/localtime");
    let rule = zone.rsplit('\n').next().unwrap_or_default();
    let standard_time = match rule.strip_prefix('<') {
        Some(quoted) => quoted.split('>').next(),
        None => rule.split(|c: char| !c.is_ascii_alphabetic()).next(),
    };
    map! {
        "defaultlanguage" => language,
        "defaultencoding" => encoding,
        "detectedencoding" => "utf-8",
        "timezone" => standard_time.filter(|it| !it.is_empty()).unwrap_or("UTC"),
    }
}
