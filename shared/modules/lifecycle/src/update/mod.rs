//! Replaces the agent's binary with a signed one.
//!
//! The new binary runs on [`trial`] from a side path, and is renamed into place only once the master
//! has welcomed it. Until that rename the installed file is the old one, so a crash or a power cut
//! at any step leaves an agent that is known to work.

mod folder;
mod trial;

use std::time::Duration;

use pinch_release::{PublicKey, Release, SUFFIX, Version};
use pinch_runtime::process::Command;
use pinch_runtime::{Cx, Doing, Error, Result, fail, functions};
use pinch_value::{Map, map};

use self::folder::UpdateFolder;
use self::trial::Daemon;
pub use self::trial::{EXEC, STATUS, status};
use crate::limits::VERSION_WAIT;

const TRIPLE: &str = env!("PINCH_TRIPLE");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const PROGRAM: &str = "pinch-agent";

/// The signed description of the binary at `url`, if that is one for this device.
fn offered(cx: &Cx, url: &str, saltenv: &str) -> Result<Release> {
    let keys = cx.config().update_keys().map(str::parse);
    let keys: Vec<PublicKey> = keys.collect::<Result<_, _>>().map_err(Error::failed)?;
    if keys.is_empty() {
        fail!("update_keys is not set on this device; see `pinch-key --gen-update-key`");
    }
    let name = format!("{url}{SUFFIX}");
    cx.files().will_check(url);
    cx.files().will_check(&name);
    let Some(info) = cx.files().info(url, saltenv)? else { fail!("there is no file {url}") };
    let Some(text) = cx.files().try_read(&name, saltenv)? else {
        fail!("{url} is not signed; see `pinch-key --sign-update`");
    };
    match Release::verified(&pinch_runtime::files::text_of(text, &name)?, &keys) {
        Err(problem) => fail!("{name} {problem}"),
        Ok(release) if release.triple != TRIPLE => fail!("{url} is signed for {}", release.triple),
        // This only spares the download. What arrives is checked again.
        Ok(release) if (info.size, info.sha256) != (release.length, release.sha256) => {
            fail!("{url} is cut short, or is not the file that was signed")
        }
        Ok(release) => Ok(release),
    }
}

/// Finds out what it can about a new binary while the old agent is still running.
fn rehearse(cx: &Cx, folder: &UpdateFolder, release: &Release) -> Result<()> {
    let run = |words: &[&str]| {
        let mut command = Command::new(cx, folder.candidate());
        command
            .as_agent()
            .args(words)
            .timeout(VERSION_WAIT)
            .checked()
            .doing("use", "the new binary")
    };
    if run(&["--version"])?.trim() != format!("{PROGRAM} {}", release.version) {
        fail!("the new binary is not {PROGRAM} {}, as which it is signed", release.version);
    }
    run(&["--check-config", "-c", &cx.config().conf_dir().to_string_lossy()]).map(drop)
}

functions! {
    /// The agent's version, the triple that it is built for, and its program's path and hash.
    Volatile "agent.version" fn version(_cx) -> Map {
        let path = std::env::current_exe().doing("find", "this program")?;
        let sha256 = folder::hash("/proc/self/exe".as_ref())?.to_string();
        Ok(map! { "version" => VERSION, "triple" => TRIPLE, "path" => path.as_path(), "sha256" => sha256 })
    }

    /// Replaces the agent with the signed binary `SOURCE/TRIPLE/pinch-agent`. If the master has not
    /// welcomed the new one within `timeout` seconds, the old one is restored and the job fails. An
    /// older version needs `downgrade`. With `test`, the signature is checked, nothing changes, and
    /// `bytes` says what the binary would take on the link. With `fetch` it is only fetched, and
    /// stays on the device until a later call installs it.
    Durable "agent.update" fn update(
        cx,
        source: String = "salt://pinch".into(),
        timeout: Duration = Duration::from_secs(120),
        downgrade: bool = false,
        test: bool = false,
        saltenv: Option<String> = None,
        fetch: bool = false,
    ) -> Map {
        crate::refuse_proxy(cx)?;
        let url = format!("{}/{TRIPLE}/{PROGRAM}", source.trim_end_matches('/'));
        Update { url, saltenv: cx.saltenv(saltenv), timeout, downgrade, test, fetch }.run(cx)
    }
}

struct Update {
    url: String,
    saltenv: String,
    timeout: Duration,
    downgrade: bool,
    test: bool,
    fetch: bool,
}

impl Update {
    fn run(&self, cx: &Cx) -> Result<Map> {
        let Self { ref url, ref saltenv, timeout, downgrade, test, fetch } = *self;
        let is_served = url.starts_with("salt://") && !cx.is_masterless();
        if fetch && !is_served {
            return Err(Error::invalid("fetch needs a salt:// source, and a master"));
        }
        let release = offered(cx, url, saltenv)?;
        let daemon = Daemon::ask(cx)?;
        let (old, new) =
            (daemon.version.parse::<Version>().map_err(Error::failed)?, &release.version);
        if *new < old && !downgrade {
            fail!(
                "{url} is {new}, which is older than {old}; give downgrade=True if that is meant"
            );
        }
        let folder = UpdateFolder::beside(&daemon.program);
        let differs = daemon.program != folder.installed
            || folder::hash(&folder.installed)? != release.sha256;
        let mut result = map! {
            "changed" => differs && (test || !fetch), "old" => &daemon.version,
            "new" => new.to_string(), "sha256" => release.sha256.to_string(),
        };
        let files = cx.files().replacing(&folder.installed);
        if !differs {
            files.keep_as_base(url, saltenv, &folder.installed, false);
        }
        if is_served && (test || fetch) {
            files.begin_foreseeing(test);
            if differs {
                files.foresee(url, saltenv);
            }
            match files.end_foreseeing()?.remove("bytes") {
                Some(bytes) => result.insert("bytes", bytes),
                None => result.insert("fetched", differs),
            };
        } else if differs && !test {
            let _lock = folder.lock()?;
            let installed = folder
                .stage(files, url, saltenv, &release)
                .and_then(|()| rehearse(cx, &folder, &release))
                .and_then(|()| trial::run(cx, &daemon, &folder, timeout));
            folder.clear();
            installed?;
            files.release_used();
        }
        Ok(result)
    }
}
