//! The beacons that compare a reading with a limit.

use crate::{Device, event};

/// How many events each of a series of readings raises.
fn counts<const N: usize>(config: &str, readings: [impl AsRef<str>; N]) -> [usize; N] {
    let mut device = Device::new(config);
    readings.map(|reading| device.tick_with(reading.as_ref()).len())
}

fn memory(free: u32) -> String {
    format!("memory: {{MemTotal: {{value: '3000'}}, MemAvailable: {{value: '{free}'}}}}")
}

fn load(one_minute: f64) -> String {
    format!("load: {{1-min: {one_minute:?}, 5-min: 0.5, 15-min: 0.25}}")
}

#[test]
fn diskusage_names_each_full_mount_that_a_whole_pattern_matches() {
    let mut device = Device::new("diskusage: [/: 90%, '/mnt/[ab]': 50, onchangeonly: true]");
    let disks = "disks:\n /: {used: '89', available: '11'}\n \
                 /mnt/a: &full {used: '2', available: '1'}\n /mnt/ab: *full";
    let wanted = event("salt/beacon/pi/diskusage/", "{diskusage: 66.7, mount: /mnt/a}");
    assert_eq!(device.tick_with(disks), [wanted]);
    assert_eq!(device.tick_with(disks), []);
}

#[test]
fn diskusage_says_so_when_its_mount_is_not_there() {
    let events = Device::new("diskusage: [/data: 90%]").tick_with("disks: {}");
    assert_eq!(
        events,
        [event("pinch/beacon/pi/diskusage/error", "error: nothing is mounted at /data")]
    );
}

#[test]
fn memusage_fires_while_over_or_only_on_going_over() {
    let events = Device::new("memusage: [percent: 63%]").tick_with(&memory(1000));
    assert_eq!(events, [event("salt/beacon/pi/memusage/", "memusage: 66.7")]);
    let readings = || [2000, 1500, 1000, 2000, 1000].map(memory);
    assert_eq!(counts("memusage: [percent: 50]", readings()), [0, 1, 1, 0, 1]);
    assert_eq!(counts("memusage: {percent: 50, onchangeonly: true}", readings()), [0, 1, 0, 0, 1]);
}

#[test]
fn load_fires_outside_its_bounds() {
    let config = |more| format!("load: [averages: {{1m: [0.5, 2]}}, {more}]");
    let events = Device::new(&config("")).tick_with(&load(3.0));
    assert_eq!(events, [event("salt/beacon/pi/load/", "{1m: 3.0, 5m: 0.5, 15m: 0.25}")]);
    for (more, wanted) in [
        ("", [1, 1, 0, 1, 1]),
        ("onchangeonly: true", [1, 0, 0, 1, 1]),
        ("onchangeonly: true, emitatstartup: false", [0, 0, 0, 1, 1]),
    ] {
        assert_eq!(counts(&config(more), [3.0, 4.0, 2.0, 2.5, 0.1].map(load)), wanted, "{more}");
    }
}

#[test]
fn service_reports_every_state_or_the_chosen_changes() {
    for (settings, wanted) in [
        ("", [1, 1, 1, 1, 1, 1]),
        ("onchangeonly: true", [1, 1, 1, 1, 0, 0]),
        ("onchangeonly: true, emitatstartup: false", [0, 1, 1, 1, 0, 0]),
        ("onchangeonly: true, is_running_state: false", [0, 1, 0, 1, 0, 0]),
        ("onchangeonly: true, delay: 2", [0, 0, 0, 0, 0, 1]),
    ] {
        let readings = [true, false, true, false, false, false].map(|up| format!("web: {up}"));
        let config = format!("service: [services: {{web: {{{settings}}}}}]");
        assert_eq!(counts(&config, readings), wanted, "{settings}");
    }
}

#[test]
fn a_service_that_cannot_be_asked_hides_no_other() {
    let mut device = Device::new("service: [services: {odd: , web: {uncleanshutdown: /}}]");
    let stopped = "{web: {running: false, uncleanshutdown: true}, service_name: web}";
    let wanted = [
        event("salt/beacon/pi/service/web", stopped),
        event("pinch/beacon/pi/service/error", "error: no odd"),
    ];
    assert_eq!(device.tick_with("web: false"), wanted);
}

#[test]
fn status_sends_the_chosen_parts_under_the_time() {
    let mut device = Device::new("status: [loadavg: [5-min], meminfo: all]");
    let events = device.tick_with(&format!("{}\nmemory: {{a: 1}}", load(1.0)));
    let time = events[0].tag.strip_prefix("salt/beacon/pi/status/").unwrap();
    assert!(time.parse::<jiff::civil::DateTime>().is_ok());
    assert_eq!(events, [event(&events[0].tag, "data: {loadavg: {5-min: 0.5}, meminfo: {a: 1}}")]);
}
