//! What all beacons share: settings, timing, the cap on events and the telling of errors.

use std::time::Duration;

use pinch_beacons::Beacons;
use pinch_beacons::limits::{BEACONS, BURST_EVENTS, REPORT_INTERVAL};
use pinch_runtime::{Cx, Result};
use pinch_value::{Map, Value, map};

use crate::{Device, event, yaml};

/// A user's beacon that raises as many events as its first setting says.
fn repeat(_: &Cx, module: &str, config: &Value) -> Result<Value> {
    let times = config.as_list().unwrap()[0].get("times").unwrap().as_int().unwrap();
    Ok((0..times).map(|_| map! { "tag" => module }).collect())
}

fn device(config: &str) -> Device {
    Device::with_custom(config, Some(repeat))
}

#[test]
fn a_beacon_is_read_at_once_and_then_at_its_interval() {
    let mut device = device("mine: [interval: 3, times: 1, beacon_module: repeat]");
    assert_eq!(device.tick(), [event("salt/beacon/pi/mine/repeat", "{}")]);
    assert_eq!(device.beacons.next_wake(device.now), Some(Duration::from_secs(3)));
    assert_eq!([(); 4].map(|()| device.tick().len()), [0, 0, 1, 0]);
}

#[test]
fn a_beacon_may_be_disabled_or_run_once() {
    assert!(device("a: [times: 1, enabled: false]").beacons.is_empty());
    assert!(device("{enabled: false, a: [times: 1]}").beacons.is_empty());
    let mut once = device("a: [times: 1, run_once: true]");
    assert_eq!([(); 2].map(|()| once.tick().len()), [1, 0]);
}

#[test]
fn a_state_run_pauses_only_the_beacons_that_mind() {
    let mut device = device("{a: [times: 1, disable_during_state_run: true], b: [times: 2]}");
    let counts = [true, false].map(|running| {
        device.beacons.set_state_run(running);
        device.tick().len()
    });
    assert_eq!(counts, [2, 3]);
}

#[test]
fn a_flood_is_capped_and_every_drop_is_counted() {
    let (each, seconds) = (BURST_EVENTS as usize + 1, REPORT_INTERVAL.as_secs() as usize);
    let mut device = device(&format!("flood: [times: {each}]"));
    let events: Vec<_> = (0..=seconds).flat_map(|_| device.tick()).collect();
    let drops: Vec<_> = events.iter().filter_map(|it| it.data.get("dropped")?.as_int()).collect();
    let raised = events.len() - drops.len();
    assert_eq!(raised, BURST_EVENTS as usize + 10 * seconds);
    assert_eq!(drops, [1, (each * (seconds + 1) - raised - 1) as i64]);
}

#[test]
fn a_lasting_error_is_told_once() {
    let mut device = Device::new("memusage: [percent: 1]");
    let events: Vec<_> = (0..30).flat_map(|_| device.tick()).collect();
    assert_eq!(events, [event("pinch/beacon/pi/memusage/error", "error: no memory")]);
}

#[test]
fn a_bad_beacon_names_its_fault_and_leaves_the_others() {
    for (config, wanted) in [
        ("inotfy: []", "there is no beacon module \"inotfy\" (did you mean \"inotify\"?)"),
        ("memusage: []", "percent is missing"),
        ("memusage: [percent: 101%]", "percent: must be from 0% to 100%"),
        ("memusage: [percent: 1, intervl: 5]", "(did you mean \"interval\"?)"),
        ("memusage: [percent: 1, interval: 0]", "interval: must be at least"),
        ("memusage: [percent: 1, interval: 53w]", "interval: must be at most"),
        ("memusage: [percent]", "must be a list of `key: value` settings"),
        ("diskusage: ['(': 5]", "(: "),
        ("diskusage: [/: 90%, intervall: 60]", "(did you mean \"interval\"?)"),
        ("other: [beacon_module: status, run_onse: true]", "(did you mean \"run_once\"?)"),
        ("load: [averages: {1m: [2, 1]}]", "averages: 1m: must be [lowest, highest]"),
        ("service: [services: {a: {dely: 1}}]", "services: a: \"dely\" is not a known setting"),
        ("inotify: [files: {etc: }]", "files: etc: must be an absolute path"),
        ("inotify: [files: {/a: {mask: [modfy]}}]", "files: /a: mask: \"modfy\" is not"),
        ("board: []", "needs `temperature"),
    ] {
        let (beacons, errors) = Beacons::new(&yaml(&format!("{config}\nstatus: []")), None);
        assert!(errors.len() == 1 && errors[0].message.contains(wanted), "{errors:?}");
        assert!(!beacons.is_empty());
    }
}

#[test]
fn one_beacon_too_many_is_refused() {
    let config: Map =
        (0..=BEACONS).map(|name| (name, map! { "beacon_module" => "status" })).collect();
    let (_, errors) = Beacons::new(&config, None);
    assert_eq!(errors.iter().map(|it| &it.beacon).collect::<Vec<_>>(), [&BEACONS.to_string()]);
}
