//! The time zone, and whether the hardware clock keeps UTC. Both are files, which systemd and
//! every other init read, so no daemon is needed to change them.

use std::fs;
use std::path::PathBuf;

use pinch_os::changes::{Change, announce};
use pinch_os::durable;
use pinch_runtime::{Cx, Doing, Report, Result, fail, functions, states};
use pinch_value::Map;

use crate::tool::Tool;
use crate::{check, machine};

const ZONES: &str = "/usr/share/zoneinfo";
const LOCALTIME: &str = "/etc/localtime";
const NAME_FILE: &str = "/etc/timezone";
const ADJTIME: &str = "/etc/adjtime";

functions! {
    /// Returns the time zone, such as `Europe/Rome`.
    Volatile "timezone.get_zone" fn get_zone(cx) -> String {
        zone(cx)
    }

    /// Returns the zone's present abbreviation, such as `CET`.
    Volatile "timezone.get_zonecode" fn get_zonecode(cx) -> String {
        Ok(Tool::new(cx, "date").arg("+%Z").run()?.trim().into())
    }

    /// Returns the present offset from UTC, such as `+0100`.
    Volatile "timezone.get_offset" fn get_offset(cx) -> String {
        Ok(Tool::new(cx, "date").arg("+%z").run()?.trim().into())
    }

    /// Returns whether the system is in a time zone.
    Volatile "timezone.zone_compare" fn zone_compare(cx, timezone: String) -> bool {
        is_in(cx, &timezone)
    }

    /// Sets the time zone.
    Durable "timezone.set_zone" fn set_zone(cx, timezone: String) -> bool {
        move_to(cx, &timezone).map(|()| true)
    }

    /// Returns what the hardware clock keeps: "UTC" or "localtime".
    Volatile "timezone.get_hwclock" fn get_hwclock(cx) -> &'static str {
        Ok(if clock_is_utc(cx)? { "UTC" } else { "localtime" })
    }
}

states! {
    /// Sets the time zone, and with `utc` whether the hardware clock keeps UTC.
    "timezone.system" fn system(step, name: String, utc: bool = true) {
        let mut changes = Map::new();
        changes.extend((!is_in(step, &name)?).then_some(("timezone", &name)));
        changes.extend((clock_is_utc(step)? != utc).then_some(("utc", utc)));
        let part = |key, subject: String, object: &str| match (changes.contains(key), step.test) {
            (false, _) => format!("{subject} already set{object}"),
            (true, true) => format!("{subject} needs to be set{object}"),
            (true, false) => format!("{subject} set{object}"),
        };
        let zone_part = part("timezone", format!("Timezone {name}"), "");
        let comment = format!("{zone_part}, {}", part("utc", "UTC".into(), &format!(" to {name}")));
        if step.test && !changes.is_empty() {
            return Ok(Report::pending(comment, Map::new()));
        }
        if changes.contains("timezone") {
            move_to(step, &name)?;
        }
        if changes.contains("utc") {
            set_clock(step, utc)?;
        }
        Ok(Report::changed(comment, changes))
    }
}

fn linked_zone(cx: &Cx) -> Option<String> {
    let target = machine::path(cx, LOCALTIME).read_link().ok()?;
    Some(target.to_str()?.split_once("zoneinfo/")?.1.into())
}

fn named_zone(cx: &Cx) -> Result<Option<String>> {
    Ok(machine::words(&machine::read(&machine::path(cx, NAME_FILE))?).into_iter().next())
}

fn zone(cx: &Cx) -> Result<String> {
    Ok(linked_zone(cx).or(named_zone(cx)?).unwrap_or_else(|| "UTC".into()))
}

fn zone_file(cx: &Cx, name: &str) -> Result<PathBuf> {
    Ok(machine::path(cx, ZONES)
        .join(check::word_without("time zone", name, ".")?.trim_start_matches('/')))
}

fn is_in(cx: &Cx, name: &str) -> Result<bool> {
    let file = zone_file(cx, name)?;
    let is_copy =
        || fs::read(&file).is_ok_and(|it| fs::read(machine::path(cx, LOCALTIME)).ok() == Some(it));
    Ok(linked_zone(cx).map_or_else(is_copy, |it| it == name)
        && named_zone(cx)?.is_none_or(|it| it == name))
}

fn move_to(cx: &Cx, name: &str) -> Result<()> {
    if name.starts_with('/')
        || !fs::read(zone_file(cx, name)?).is_ok_and(|it| it.starts_with(b"TZif"))
    {
        fail!(
            "there is no time zone {name} in {ZONES}; check its spelling, and that tzdata is \
             installed"
        );
    }
    let (link, new) = (machine::path(cx, LOCALTIME), machine::path(cx, "/etc/.pinch-localtime"));
    announce(&new, Change::Name).and_then(|()| announce(&link, Change::Name))?;
    let _ = fs::remove_file(&new);
    std::os::unix::fs::symlink(format!("{ZONES}/{name}"), &new)
        .and_then(|()| fs::rename(&new, &link))
        .and_then(|()| durable::sync_folder(&machine::path(cx, "/etc")))
        .doing("replace", LOCALTIME)?;
    if machine::has(cx, NAME_FILE) {
        machine::write(&machine::path(cx, NAME_FILE), &format!("{name}\n"))?;
    }
    Ok(())
}

fn clock_is_utc(cx: &Cx) -> Result<bool> {
    Ok(machine::read(&machine::path(cx, ADJTIME))?.lines().nth(2) != Some("LOCAL"))
}

fn set_clock(cx: &Cx, utc: bool) -> Result<()> {
    let path = machine::path(cx, ADJTIME);
    let old = machine::read(&path)?;
    let mut lines = old.lines();
    let (drift, calibrated) = (lines.next().unwrap_or("0.0 0 0"), lines.next().unwrap_or("0"));
    machine::write(
        &path,
        &format!("{drift}\n{calibrated}\n{}\n", if utc { "UTC" } else { "LOCAL" }),
    )
}
