//! Each kind of target, against one device.

use pinch_target::limits::{DEPTH, EXPANDED_BYTES, KEY_PARTS, WORDS};
use pinch_target::{KINDS, Known, Partial, Target};
use pinch_value::{Map, Value, map};

fn nodegroups() -> Map {
    map! {
        "kiosks" => "kiosk-* and G@os:Debian",
        "named" => vec!["gateway", "kiosk-7"],
        "spaced" => vec!["G@model:Pi Zero*", "and", "N@kiosks"],
        "numbered" => r"kiosk-\d",
        "loop" => "a or N@loop",
        "large" => format!("L@{}", "a".repeat(EXPANDED_BYTES / 2)),
    }
}

fn parse(kind: &str, expression: &str) -> Result<Target, String> {
    thread_local!(static GROUPS: Map = nodegroups());
    GROUPS.with(|groups| Target::parse(&expression.into(), kind, groups, ":"))
}

fn matches(target: &Target) -> bool {
    let grains = map! {
        "os" => "Debian",
        "model" => "Pi Zero W",
        "roles" => vec!["sensor", "screen"],
        "ipv4" => vec!["127.0.0.1", "10.1.2.3"],
        "ipv6" => vec!["fe80::1"],
        "mac" => map! { "eth0" => "aa:bb:cc" },
        "disks" => vec![map! { "name" => "sda" }, map! { "name" => "sdb" }],
        "pins" => map! { 17 => true },
    };
    let pillar = map! { "site" => map! { "name" => "lobby" } };
    let with = |grains| target.matches(&Known { id: "kiosk-7", grains, pillar: &pillar }).unwrap();
    let is_read = |(name, _): &(Value, Value)| target.reads_grain(&name.to_string());
    let read: Map = grains.clone().into_iter().filter(is_read).collect();
    assert_eq!(with(&read), with(&grains), "it reads a grain that it does not name");
    with(&grains)
}

#[test]
fn each_kind_matches_what_it_should_and_no_more() {
    let cases: [(&str, &[&str], &[&str]); _] = [
        ("glob", &["*", "kiosk-?", "kiosk-7", "*[0-9]"], &["kiosk", "KIOSK-7", ""]),
        ("list", &["a,kiosk-7", "a, kiosk-7,"], &["kiosk-*", "a,b"]),
        ("pcre", &["kiosk", r".*-\d$"], &["iosk"]),
        (
            "grain",
            &["os:deb*", "roles:screen", "mac:eth0", "mac:eth0:aa:bb:*"],
            &["os:deb", "OS:Debian"],
        ),
        (
            "grain",
            &["mac:*:aa*", "disks:name:sdb", "roles:0:sensor", "pins:17:true"],
            &["roles:1:sensor", "no:*"],
        ),
        ("grain_pcre", &["os:(?:ubuntu|deb)", r"os:\D+$"], &["os:ebian"]),
        ("pillar", &["site:name:lobby", "site:name"], &["os:Debian"]),
        ("pillar_pcre", &["site:name:l.b"], &["site:name:x"]),
        (
            "ipcidr",
            &["10.1.2.3", "10.0.0.0/8", "10.1.2.0/255.255.255.0", "fe80::/10", "0.0.0.0/0"],
            &["10.1.3.0/24", "::1"],
        ),
        ("nodegroup", &["kiosks", "named", "spaced", "numbered"], &["large"]),
        (
            "compound",
            &["a or kiosk* and G@os:Debian", "not ( a or b )", "* not a", "G|@mac|eth0|aa*"],
            &["* not N@kiosks"],
        ),
        (
            "compound",
            &["* or a and b", "S@10.0.0.0/8 and I@site:name:* and E@k"],
            &["( * or a ) and b", "not * or a"],
        ),
    ];
    for (kind, hits, misses) in cases {
        for expression in hits.iter().chain(misses) {
            let matched = matches(&parse(kind, expression).unwrap());
            assert_eq!(matched, hits.contains(expression), "{kind} {expression}");
        }
    }
}

#[test]
fn a_bad_target_says_what_is_wrong() {
    for (kind, expression, reason) in [
        ("grian", "a:b", "did you mean \"grain\""),
        ("grain", "Debian", "needs a key and a value"),
        ("grain_pcre", "os:(", "bad regular expression"),
        ("ipcidr", "10.0.0.0/33", "not an address"),
        ("ipcidr", "10.0.0.1/8", "host bits"),
        ("nodegroup", "kiosk", "did you mean \"kiosks\""),
        ("nodegroup", "loop", "contains itself"),
        ("compound", "", "ends where a target"),
        ("compound", "a b", "has \"b\" where 'and' or 'or'"),
        ("compound", "( a or b", "ends where ')'"),
        ("compound", "not (a or b)", "need spaces"),
    ] {
        let error = parse(kind, expression).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
    assert!(Target::parse(&Value::Null, "glob", &Map::new(), ":").is_err());
}

#[test]
fn a_target_tells_what_it_needs() {
    let needs = |text| parse("compound", text).map(|it| (it.needs_grains(), it.needs_pillar()));
    assert_eq!(needs("a or E@b"), Ok((false, false)));
    assert_eq!(needs("a or not N@kiosks"), Ok((true, false)));
    assert_eq!(needs("S@::1 and J@a:b"), Ok((true, true)));
    assert_eq!(parse("list", "b,a,b").unwrap().exact_ids(), Some(vec!["a", "b"]));
    assert_eq!(parse("glob", "a").unwrap().exact_ids(), Some(vec!["a"]));
    assert_eq!(parse("glob", "a*").unwrap().exact_ids(), None);
}

#[test]
fn size_and_depth_are_bounded() {
    for extra in [0, 1] {
        let is_ok =
            |kind, text: String| assert_eq!(parse(kind, &text).is_ok(), extra == 0, "{kind}");
        is_ok("compound", "not ".repeat(DEPTH + extra) + "a");
        is_ok("compound", "a or ".repeat(WORDS / 2 - 1 + extra) + "not a");
        is_ok("compound", "N@large or ".repeat(1 + extra) + "a");
        is_ok("grain", "a:".repeat(KEY_PARTS - 1 + extra) + "a");
    }
}

#[test]
fn negation_inverts_any_target_that_parses() {
    let parts = [
        "( ", " )", " and ", " or ", "not ", "*", "G@", "P@", "é@", "N@", "S@", "os", ":", "(", "/",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let text: String = (0..rng.usize(..8)).map(|_| parts[rng.usize(..parts.len())]).collect();
        let _ = parse(KINDS[rng.usize(..KINDS.len())], &text).map(|target| matches(&target));
        if let Ok(target) = parse("compound", &text) {
            let negated = parse("compound", &format!("not ( {text} )")).unwrap();
            assert_ne!(matches(&target), matches(&negated), "{text}");
        }
    }
}

#[test]
fn a_verdict_from_a_part_is_the_verdict_from_the_whole() {
    let words = [
        "a*", "b", "G@x:1", "G@x:2", "I@y:1", "I@y:2", "N@z:1", "N@z:2", "and", "or", "not", "(",
        ")",
    ];
    let (grains, labels) = (map! { "x" => 1 }, map! { "z" => "1" });
    let pillar = map! { "y" => 1, "_labels" => labels.clone() };
    let (mut rng, mut decided) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..50_000 {
        let text =
            Vec::from_iter((0..rng.usize(1..7)).map(|_| words[rng.usize(..words.len())])).join(" ");
        let Ok(target) = parse("compound", &text) else { continue };
        let whole = target.matches(&Known { id: "a", grains: &grains, pillar: &pillar }).unwrap();
        let part = Partial {
            id: rng.bool().then_some("a"),
            grains: rng.bool().then_some(&grains),
            labels: rng.bool().then_some(&labels),
            pillar: rng.bool().then_some(&pillar),
        };
        let is_whole = part.id.and(part.grains).and(part.labels).and(part.pillar).is_some();
        let verdict = target.decide(&part).unwrap();
        assert!(verdict == Some(whole) || verdict.is_none() && !is_whole, "{text}");
        decided += usize::from(verdict.is_some() && !is_whole && text.contains(' '));
    }
    assert!(decided > 500, "{decided}");
    let by_id = Partial { id: Some("a"), ..Partial::default() };
    assert_eq!(parse("compound", "I@y:1 and b").unwrap().decide(&by_id), Ok(Some(false)));
}
