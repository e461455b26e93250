//! `event_return` and `--return`, and what events say of pillar.

use std::fs;
use std::os::unix::net::UnixDatagram;

use pinch_tests::{Fleet, Json, PATIENCE, json, wait_for, wait_until};

use super::has;

/// The lines of a file of JSON, once it has so many.
fn wait_lines(fleet: &Fleet, name: &str, count: usize) -> Vec<Json> {
    wait_for(name, || {
        let lines: Vec<_> =
            fleet.lines(name).iter().flat_map(|it| serde_json::from_str(it)).collect();
        (lines.len() >= count).then_some(lines)
    })
}

#[test]
fn events_and_returns_reach_a_file_and_syslog() {
    let fleet = Fleet::plan()
        .master(json!({
            "event_return": "rawfile_json",
            "event_return_whitelist": ["site/*"],
            "event_return_blacklist": ["site/noise"],
            "rawfile_json.filename": "@ROOT@/out/events",
            "syslog.socket": "@ROOT@/syslog",
            "syslog.facility": "LOG_DAEMON",
        }))
        .agents(&["a"])
        .start();
    let syslog = UnixDatagram::bind(fleet.path("syslog")).unwrap();
    syslog.set_read_timeout(Some(PATIENCE)).unwrap();
    fleet.runner(&["event.send", "site/noise"]);
    fleet.runner(&["event.send", "site/door", "{open: true}"]);
    let lines = wait_lines(&fleet, "out/events", 1);
    assert_eq!((&lines[0]["tag"], &lines[0]["data"]["open"]), (&json!("site/door"), &json!(true)));

    fleet.job(&["--return", "syslog", "a", "test.echo", "first"]).expect(0, &[]);
    fleet.job(&["a", "test.echo", "not asked for"]).expect(0, &[]);
    fleet.job(&["--return", "syslog,rawfile_json", "a", "test.echo", "two\nlines"]).expect(0, &[]);
    for wanted in ["first", "two\nlines"] {
        let mut bytes = [0; 4096];
        let length = syslog.recv(&mut bytes).unwrap();
        let text = str::from_utf8(&bytes[..length]).unwrap().strip_prefix("<30>pinch-master: ");
        let sent: Json = serde_json::from_str(text.unwrap()).unwrap();
        assert_eq!((&sent["id"], &sent["return"]), (&json!("a"), &json!(wanted)));
    }
    assert_eq!(wait_lines(&fleet, "out/events", 2)[1]["fun"], "test.echo");
    fleet.pinch(&["--return", "sylog", "a", "test.ping"]).expect(64, &["sylog", "syslog"]);
}

const OWN: &str = "
import json, os
import salt.returners

def event_return(events):
    options = salt.returners.get_returner_options(
        'own', None, {'file': 'file'}, __salt__=__salt__, __opts__=__opts__)
    if os.path.exists('@ROOT@/down'):
        raise OSError('the database is down')
    numbers = [event['data']['number'] for event in events]
    with open(options['file'], 'a') as file:
        file.writelines(json.dumps(number) + '\\n' for number in numbers)
";

#[test]
fn a_returner_that_is_down_delays_no_other_and_loses_nothing_over_a_restart() {
    if !has("python3") {
        return;
    }
    let mut fleet = Fleet::plan()
        .master(json!({
            "event_return": ["own", "rawfile_json"],
            "event_return_whitelist": ["site/*"],
            "rawfile_json.filename": "@ROOT@/events",
            "own.file": "@ROOT@/numbers",
        }))
        .file("srv/_returners/own.py", OWN)
        .file("down", "")
        .start();
    for data in ["{number: 1}", "{without: number}", "{number: 2}", "{number: 3}"] {
        fleet.runner(&["event.send", "site/count", data]);
    }
    wait_lines(&fleet, "events", 4);
    fleet.wait_log("master", "the database is down");
    fleet.start_master();
    fs::remove_file(fleet.path("down")).unwrap();
    let mut numbers = wait_lines(&fleet, "numbers", 3);
    numbers.sort_by_key(Json::as_i64);
    assert_eq!(numbers, [1, 2, 3]);
    fleet.wait_log("master", "is passed over");
    wait_until("every cursor", || {
        let all = fleet.runner(&["returners.status"]);
        all["event_return:own"]["dropped"] == 1 && all["event_return:own"]["error"].is_null()
    });
}

#[test]
fn no_event_has_a_value_of_the_pillar() {
    let fleet = Fleet::plan()
        .master(json!({"event_return": "rawfile_json", "rawfile_json.filename": "@ROOT@/events"}))
        .agents(&["a"])
        .file("pillar/top.sls", "base: {'*': [wifi]}")
        .file("pillar/wifi.sls", "psk: SECRET")
        .file("srv/main.sls", "fine: test.nop")
        .start();
    let jid = fleet.submit(&["a", "pillar.items", "unmask=True"]);
    assert_eq!(fleet.wait_return(&jid, "a"), json!({"psk": "SECRET"}));
    fleet.job(&["a", "state.apply", "main", "pillar={given: SECRET}"]).expect(0, &[]);
    fleet.job(&["a", "pillar.get", "none", "default=SECRET"]).expect(0, &[]);
    fleet.job(&["a", "config.get", "psk"]).expect(0, &[]);
    for call in [
        &["pillar.show_pillar", "a"][..],
        &["cache.pillar", "a"],
        &["jobs.list_jobs"],
        &["jobs.print_job", &jid],
        &["salt.execute", "a", "pillar.items", "kwarg={unmask: true}"],
        &["state.orchestrate", "main", "pillar={given: SECRET}"],
    ] {
        assert!(!fleet.runner(call).is_null());
    }
    fleet.runner(&["event.send", "last"]);
    wait_until("the last event", || fleet.lines("events").iter().any(|it| it.contains("\"last\"")));
    let events = fleet.lines("events").join("\n");
    assert!(events.contains("\"given\": \"**********\""), "{events}");
    for line in events.lines().chain(fleet.log("master").lines()) {
        assert!(!line.contains("SECRET"), "{line}");
    }
}
