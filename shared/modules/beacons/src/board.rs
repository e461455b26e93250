//! `board`: an event when the board gets hot or cools again, and when a Raspberry Pi's firmware
//! starts or stops throttling it. Read from sysfs, so no vendor tool is needed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinch_runtime::{Cx, Error, Result, fail};
use pinch_value::{Map, map};

use crate::settings::{self, Settings};
use crate::source::{Findings, Source};

/// A hot board must cool this far below the limit, so that one that hovers there raises one event.
const COOLING_DEGREES: f64 = 3.0;

/// The low bits of the firmware's `get_throttled`. The high ones only remember the past.
const THROTTLING: [&str; 4] =
    ["under_voltage", "frequency_capped", "throttled", "soft_temperature_limit"];

struct Board {
    sysfs: PathBuf,
    limit_degrees: Option<f64>,
    watch_throttling: bool,
    on_change_only: bool,
    hot: bool,
    throttling: u32,
}

pub(crate) fn build(settings: &mut Settings) -> Result<Box<dyn Source>> {
    Ok(Box::new(Board::new("/sys".into(), settings)?))
}

impl Board {
    fn new(sysfs: PathBuf, settings: &mut Settings) -> Result<Self> {
        let limit_degrees = settings.take("temperature", settings::number)?;
        let watch_throttling = settings.flag("throttling", false)?;
        let on_change_only = settings.flag("onchangeonly", true)?;
        if limit_degrees.is_none() && !watch_throttling {
            return Err(Error::invalid("needs `temperature: DEGREES`, `throttling: true` or both"));
        }
        Ok(Self {
            sysfs,
            limit_degrees,
            watch_throttling,
            on_change_only,
            hot: false,
            throttling: 0,
        })
    }

    fn check(&mut self, found: &mut Findings) -> Result<()> {
        let temperature =
            self.limit_degrees.map_or(Ok(()), |limit| self.check_temperature(limit, found));
        let throttling = if self.watch_throttling { self.check_throttling(found) } else { Ok(()) };
        temperature.and(throttling)
    }

    fn check_temperature(&mut self, limit: f64, found: &mut Findings) -> Result<()> {
        let zones = children(&self.sysfs.join("class/thermal"), "thermal_zone");
        let readings =
            zones.filter_map(|zone| Some((read(&zone.join("temp"))?.parse::<i32>().ok()?, zone)));
        let Some((millidegrees, zone)) = readings.max() else {
            fail!("this device has no temperature sensor in /sys/class/thermal");
        };
        let degrees = f64::from(millidegrees) / 1000.0;
        let hot = degrees >= limit || self.hot && degrees > limit - COOLING_DEGREES;
        if std::mem::replace(&mut self.hot, hot) != hot || hot && !self.on_change_only {
            let sensor = read(&zone.join("type"));
            found.add(
                "temperature",
                map! { "temperature" => degrees, "sensor" => sensor, "hot" => hot },
            );
        }
        Ok(())
    }

    fn check_throttling(&mut self, found: &mut Findings) -> Result<()> {
        let Some(flags) = self.firmware_flags().or_else(|| self.voltage_alarm()) else {
            fail!("this device does not report throttling; only a Raspberry Pi does");
        };
        let now = flags & ((1 << THROTTLING.len()) - 1);
        if std::mem::replace(&mut self.throttling, now) != now || now != 0 && !self.on_change_only {
            let bits = THROTTLING.into_iter().enumerate();
            found.add(
                "throttling",
                bits.map(|(bit, name)| (name, now >> bit & 1 == 1)).collect::<Map>(),
            );
        }
        Ok(())
    }

    /// The firmware's device is `soc/soc:firmware`, with an address in both names on some models.
    fn firmware_flags(&self) -> Option<u32> {
        let buses = children(&self.sysfs.join("devices/platform"), "soc");
        let text = buses
            .flat_map(|bus| children(&bus, "soc"))
            .find_map(|device| read(&device.join("get_throttled")))?;
        u32::from_str_radix(text.trim_start_matches("0x"), 16).ok()
    }

    /// A mainline kernel tells only of low voltage, which is the first of the flags.
    fn voltage_alarm(&self) -> Option<u32> {
        let mut monitors = children(&self.sysfs.join("class/hwmon"), "hwmon");
        let monitor = monitors.find(|it| read(&it.join("name")).as_deref() == Some("rpi_volt"))?;
        Some(u32::from(read(&monitor.join("in0_lcrit_alarm"))? == "1"))
    }
}

impl Source for Board {
    fn read(&mut self, _: &Cx, _: Duration, found: &mut Findings) -> Result<()> {
        self.check(found)
    }
}

fn children(folder: &Path, prefix: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(move |it| it.file_name().to_string_lossy().starts_with(prefix))
        .map(|it| it.path())
}

fn read(file: &Path) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn board(settings: Map) -> (TempDir, Board) {
        let sysfs = TempDir::new().unwrap();
        let mut settings = Settings::new(&settings.into()).unwrap();
        let board = Board::new(sysfs.path().into(), &mut settings).unwrap();
        (sysfs, board)
    }

    fn write(board: &Board, file: &str, text: &str) {
        let path = board.sysfs.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    /// The value of `key` in the event, if any, that each reading of `file` raises.
    fn outcomes<const N: usize>(
        board: &mut Board,
        file: &str,
        readings: [&str; N],
        key: &str,
    ) -> [Option<bool>; N] {
        readings.map(|reading| {
            write(board, file, reading);
            let mut found = Findings::default();
            board.check(&mut found).unwrap();
            found.events.first().and_then(|(_, data)| data.get(key)?.as_bool())
        })
    }

    #[test]
    fn a_board_that_hovers_at_the_limit_raises_one_event_and_one_on_cooling() {
        let (_sysfs, mut board) = board(map! { "temperature" => 75 });
        write(&board, "class/thermal/thermal_zone0/temp", "40000");
        let readings = ["60000", "75000", "74000", "76000", "72000"];
        let hot = outcomes(&mut board, "class/thermal/thermal_zone1/temp", readings, "hot");
        assert_eq!(hot, [None, Some(true), None, None, Some(false)]);
    }

    #[test]
    fn throttling_is_told_when_it_starts_and_ends_under_either_kernel() {
        let (_sysfs, mut board) = board(map! { "throttling" => true });
        assert!(board.check(&mut Findings::default()).is_err());
        write(&board, "class/hwmon/hwmon1/name", "rpi_volt");
        for (file, readings) in [
            ("class/hwmon/hwmon1/in0_lcrit_alarm", ["0", "1", "1", "0"]),
            (
                "devices/platform/soc/soc:firmware/get_throttled",
                ["50000", "50005", "50005", "50000"],
            ),
        ] {
            let low = outcomes(&mut board, file, readings, "under_voltage");
            assert_eq!(low, [None, Some(true), None, Some(false)]);
        }
    }
}
