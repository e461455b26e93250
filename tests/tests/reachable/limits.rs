//! A job or a setting that passes a limit is refused, and the device still starts and answers.

use pinch_tests::{Fleet, json, wait_until};

use crate::{noise, restart_after, value, wait_notice};

#[test]
fn a_job_cannot_pass_a_limit_and_strand_its_device() {
    let mut fleet = Fleet::of(&["pi"]);
    let set_grain = |fleet: &Fleet, sls: &str| {
        fleet.write("srv/g.sls", &format!("large:\n  grains.present:\n    - value: {sls}\n"));
        fleet.job(&["pi", "state.apply", "g"])
    };
    value(&fleet, &["grains.setval", "a", &noise(110_000, 1)]);
    value(&fleet, &["grains.setval", "b", &noise(110_000, 2)]);
    fleet.job(&["pi", "grains.setval", "c", &noise(120_000, 3)]).expect(1, &["no room"]);
    // Small on the wire, but more than the master will unpack.
    set_grain(&fleet, "{{ [0] * 140000 }}").expect(1, &["no room"]);
    let long = format!("{{A: {}}}", noise(70_000, 4));
    fleet.job(&["pi", "environ.setenv", &long, "update_minion=True"]).expect(1, &["must fit"]);
    let jobs: String =
        (0..1100).map(|n| format!("  j{n}: {{function: test.ping, days: 9}}\n")).collect();
    fleet.write("pillar/top.sls", "base: {'*': [p]}");
    fleet.write("pillar/p.sls", &format!("schedule:\n{jobs}"));
    value(&fleet, &["saltutil.refresh_pillar"]);
    fleet.wait_log("pi", "a schedule holds at most");

    restart_after(&mut fleet, |_| {});
    assert_eq!(value(&fleet, &["grains.get", "b"]), noise(110_000, 2));
    assert_eq!(value(&fleet, &["grains.get", "c"]), "");
}

#[test]
fn grains_that_are_too_large_at_the_start_are_left_out_until_they_are_removed() {
    let mut fleet = Fleet::of(&["pi"]);
    for large in [noise(400_000, 1), format!("[{}]", "0,".repeat(140_000))] {
        restart_after(&mut fleet, |fleet| {
            fleet.write("pi/conf/grains", &format!("role: kiosk\nlarge: {large}\n"));
        });
        wait_notice(&fleet, "1 of them: large");
        value(&fleet, &["grains.setval", "site", "north"]);
        fleet.job(&["-C", "G@role:kiosk and G@site:north", "test.ping"]).expect(0, &["pi"]);
        value(&fleet, &["grains.delkey", "large", "force=True"]);
        assert_eq!(fleet.lines("pi/conf/grains"), ["role: kiosk", "site: north"]);
    }
}

/// What `make` gives for each number below `count`, joined.
fn many(count: usize, make: impl Fn(usize) -> String) -> String {
    (0..count).map(make).collect()
}

#[test]
fn a_tree_may_pass_any_limit() {
    let mut fleet = Fleet::of(&["pi"]);
    for n in 0..=200 {
        fleet.write(&format!("srv/in{n}.sls"), &format!("include: [in{}]", n + 1));
    }
    let laughs =
        many(12, |n| format!("l{}: &l{} [{}]\n", n + 1, n + 1, format!("*l{n},").repeat(9)));
    let nested = |open: &str, close: &str| open.repeat(500) + &close.repeat(500);
    let trees = [
        (
            "fuel",
            "{% for a in range(99999) %}{{ (range(99999) | list)[0] }}{% endfor %}".into(),
            "work",
        ),
        ("text", "{{ 'x' * 20000000 }}".into(), "MiB"),
        ("range", "{{ range(200000) | list }}".into(), "100000"),
        ("syntax", format!("{{{{ {} }}}}", nested("[", "]")), "deep"),
        ("chain", format!("{{{{ 1{} }}}}", "+1".repeat(500)), "200"),
        ("recursion", "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}".into(), "deep"),
        ("nesting", format!("a: {}", nested("[", "]")), "deep"),
        ("aliases", format!("l0: &l0 x\n{laughs}"), "alias"),
        ("includes", "include: [in0]".into(), "200"),
        (
            "states",
            format!("a: {{test.nop: [names: [{}]]}}", many(100_001, |n| format!("n{n},"))),
            "100000",
        ),
    ];
    for (name, text, cause) in trees {
        println!("{name}");
        fleet.write("srv/t.sls", &text);
        fleet.job(&["pi", "state.apply", "t"]).expect(1, &[cause]);
        restart_after(&mut fleet, |_| {});
    }
}

/// The pillar is cached, so each start meets it again.
#[test]
fn a_pillar_may_pass_any_limit() {
    let mut fleet = Fleet::plan()
        .agent("pi", json!({"minion_pillar_cache": true}))
        .file("pillar/top.sls", "base: {pi: [p]}")
        .file("pillar/p.sls", "")
        .start();
    let job = |when: &str| format!("schedule: {{j: {{function: test.ping, {when}}}}}");
    let beacon = |n| format!("  b{n}: [beacon_module: status, interval: 999]\n");
    let pillars = [
        (job("seconds: 0.001"), "seconds must make an interval"),
        (job("days: 99999999"), "days must make an interval"),
        (job("days: 1, splay: 99999999999"), "splay must end"),
        (job(&format!("when: [{}]", "5:00pm,".repeat(1001))), "1 to 1000 entries"),
        (format!("beacons:\n{}", many(101, beacon)), "at most 100 beacons"),
        ("beacons: {status: [interval: 0.0001]}".into(), "at least 0.1 seconds"),
        ("beacons: {status: [interval: 99999999999]}".into(), "at most a year"),
        (format!("deep: {}{}", "[".repeat(150), "]".repeat(150)), "has errors"),
        ("large: {{ 'x' * 20000000 }}".into(), "has errors"),
    ];
    for (text, cause) in pillars {
        println!("{text:.80}");
        let known = fleet.log("pi").len();
        fleet.write("pillar/p.sls", &text);
        fleet.job(&["pi", "saltutil.refresh_pillar"]);
        wait_until(cause, || fleet.log("pi")[known..].contains(cause));
        restart_after(&mut fleet, |_| {});
    }
}
