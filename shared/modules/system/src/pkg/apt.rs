//! Runs apt's tools without prompts, and reads what they print.

use std::thread;
use std::time::{Duration, Instant};

use pinch_runtime::{Cx, Result};
use pinch_value::Map;

use super::{Database, Manager, Offer};
use crate::limits::{APT_LOCK_PAUSE, APT_LOCK_WAIT};
use crate::tool::Tool;

/// Without this, apt takes a name that it does not know as a regular expression.
const LITERAL_NAMES: &str = "-oAPT::Cmd::Pattern-Only=true";

fn unattended(cx: &Cx, program: &str) -> Tool {
    let mut tool = Tool::new(cx, program);
    tool.env("DEBIAN_FRONTEND", "noninteractive")
        .env("APT_LISTBUGS_FRONTEND", "none")
        .env("APT_LISTCHANGES_FRONTEND", "none");
    tool
}

/// Runs an `apt-get` that changes packages, after finishing what an earlier one left half done.
pub fn change(cx: &Cx, options: &[String], command: &str, operands: &[String]) -> Result<String> {
    let database = || Database::load(cx, Manager::Apt);
    // What these cannot mend may be what the command removes or replaces, so it runs in any case.
    if database()?.is_interrupted() {
        let mut dpkg = unattended(cx, "dpkg");
        dpkg.env("UCF_FORCE_CONFFOLD", "1").shelter();
        dpkg.args(&["--force-confdef", "--force-confold", "--configure", "--pending"]);
        let _ = when_unlocked(APT_LOCK_WAIT, APT_LOCK_PAUSE, &|| dpkg.run());
        Database::forget(cx);
    }
    if database()?.is_interrupted() {
        let _ = get(cx, &["--fix-broken".into(), "--no-remove".into()], "install", &[]);
    }
    get(cx, options, command, operands)
}

/// Runs `apt-get`. Changed configuration files are kept unless `options` say otherwise.
pub fn get(cx: &Cx, options: &[String], command: &str, operands: &[String]) -> Result<String> {
    let mut tool = unattended(cx, "apt-get");
    tool.args(&["-q", "-y", LITERAL_NAMES]);
    let only_looks = |option: &String| option == "--simulate" || option == "--download-only";
    if command != "update" && !options.iter().any(only_looks) {
        tool.shelter();
    }
    if !options.iter().any(|it| it.ends_with("confnew")) {
        tool.env("UCF_FORCE_CONFFOLD", "1");
        tool.args(&["-oDPkg::Options::=--force-confdef", "-oDPkg::Options::=--force-confold"]);
    }
    tool.strings(options).arg(command).arg("--").strings(operands);
    when_unlocked(APT_LOCK_WAIT, APT_LOCK_PAUSE, &|| tool.run())
}

/// Holds or releases packages.
pub fn mark(cx: &Cx, hold: bool, names: &[String]) -> Result<()> {
    let mut tool = Tool::new(cx, "apt-mark");
    tool.args(&[LITERAL_NAMES, if hold { "hold" } else { "unhold" }, "--"]).strings(names);
    let done = when_unlocked(APT_LOCK_WAIT, APT_LOCK_PAUSE, &|| tool.run());
    Database::forget(cx);
    done.map(drop)
}

/// Tries again while another program has a lock. apt's own wait covers only one of its locks.
fn when_unlocked(
    wait: Duration,
    pause: Duration,
    run: &dyn Fn() -> Result<String>,
) -> Result<String> {
    let deadline = Instant::now() + wait;
    let signs = ["Could not get lock", "locked by another process"];
    loop {
        match run() {
            Err(it)
                if signs.iter().any(|sign| it.message.contains(sign))
                    && Instant::now() < deadline =>
            {
                thread::sleep(pause);
            }
            other => return other,
        }
    }
}

/// The option that prefers one release, if one is named.
pub fn release_option(fromrepo: Option<&str>) -> Vec<String> {
    fromrepo.iter().map(|release| format!("-oAPT::Default-Release={release}")).collect()
}

/// The real packages whose names start so.
pub fn names(cx: &Cx, prefix: &str) -> Result<Vec<String>> {
    Ok(crate::machine::lines(&Tool::new(cx, "apt-cache").args(&["pkgnames", "--", prefix]).run()?))
}

pub fn offers(cx: &Cx, names: &[String], fromrepo: Option<&str>) -> Result<Vec<Offer>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let mut tool = Tool::new(cx, "apt-cache");
    tool.args(&["-q", LITERAL_NAMES]).strings(&release_option(fromrepo)).args(&["policy", "--"]);
    Ok(parse_policy(&tool.strings(names).run()?))
}

fn parse_policy(text: &str) -> Vec<Offer> {
    let mut offers: Vec<Offer> = Vec::new();
    for line in text.lines() {
        if let Some(name) = line.strip_suffix(':').filter(|it| !it.starts_with(' ')) {
            offers.push(Offer { name: name.into(), ..Offer::default() });
        } else if let Some(offer) = offers.last_mut() {
            let version = line.strip_prefix(" *** ").or_else(|| line.strip_prefix("     "));
            match version.and_then(|it| it.split(' ').next()) {
                // Deeper lines say where a version is from.
                Some("") => {}
                Some(version) => offer.versions.push(version.into()),
                None => {
                    if let Some(candidate) = line.strip_prefix("  Candidate: ") {
                        offer.candidate = candidate.replace("(none)", "");
                    }
                }
            }
        }
    }
    offers
}

/// What a command would install, as name to version, and what it would remove.
pub fn simulate(cx: &Cx, mut options: Vec<String>, command: &str) -> Result<(Map, Vec<String>)> {
    options.push("--simulate".into());
    let (mut installs, mut removals) = (Map::new(), Vec::new());
    for line in get(cx, &options, command, &[])?.lines() {
        let mut words = line.split(' ');
        match (words.next(), words.next()) {
            (Some("Inst"), Some(name)) => {
                installs.insert(name, words.find_map(|it| it.strip_prefix('(')));
            }
            (Some("Remv"), Some(name)) => removals.push(name.into()),
            _ => {}
        }
    }
    Ok((installs, removals))
}

/// For each index that `apt-get update` names: whether it was fetched, or null if it was current.
pub fn parse_update(text: &str) -> Map {
    let mut indexes = Map::new();
    for (head, rest) in text.lines().filter_map(|line| line.split_once(' ')) {
        let fetched = match head.split(':').next() {
            Some("Get") => Some(true),
            Some("Ign" | "Err") => Some(false),
            Some("Hit") => None,
            _ => continue,
        };
        indexes.insert(rest.rsplit_once(" [").map_or(rest, |(index, _size)| index), fetched);
    }
    indexes
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn tries_with_a_lock_held_for(held: u32, wait: Duration) -> (u32, bool) {
        let tries = Cell::new(0);
        let run = || {
            tries.set(tries.get() + 1);
            if tries.get() <= held {
                pinch_runtime::fail!("E: Could not get lock /var/lib/apt/lists/lock");
            }
            Ok(String::new())
        };
        let succeeded = when_unlocked(wait, Duration::ZERO, &run).is_ok();
        (tries.get(), succeeded)
    }

    #[test]
    fn a_lock_is_waited_for_until_the_limit() {
        assert_eq!(tries_with_a_lock_held_for(3, APT_LOCK_WAIT), (4, true));
        assert_eq!(tries_with_a_lock_held_for(3, Duration::ZERO), (1, false));
    }

    #[test]
    fn policy_gives_the_candidate_and_every_version() {
        let text = "a:\n  Installed: 1\n  Candidate: 1:2\n  Version table:\n     1:2 500\n        \
                    500 file:/r ./ Packages\n *** 1 100\n       1001 /status\nb:\n  Candidate: \
                    (none)\n";
        let versions = vec!["1:2".into(), "1".into()];
        let a = Offer { name: "a".into(), candidate: "1:2".into(), versions };
        assert_eq!(parse_policy(text), [a, Offer { name: "b".into(), ..Offer::default() }]);
    }
}
