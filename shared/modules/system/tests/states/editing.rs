//! Each state that edits a file, on generated files and arguments.

use std::collections::BTreeSet;

use fastrand::Rng;
use pinch_runtime::{Args, args};
use pinch_value::Value;

use crate::System;

/// One call, and how to tell the facts that it names from the others.
struct Edit {
    state: &'static str,
    args: Args,
    names: Box<dyn Fn(&str) -> bool>,
    /// A fact that must hold afterwards. Without one, no named fact may.
    wants: Option<String>,
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// Checks that a test run changes nothing and foresees the run, that a second run changes nothing,
/// and that the facts which the call does not name stay. `facts` reads the file in its own way.
fn check(
    system: &System,
    file: &str,
    pieces: &[&str],
    rounds: u64,
    facts: &dyn Fn(&str) -> Vec<String>,
    edit: &dyn Fn(&mut Rng) -> Edit,
) {
    let mut changed = 0;
    for seed in 0..rounds {
        let random = &mut Rng::with_seed(seed);
        let lines: Vec<_> = (0..random.usize(..7)).map(|_| pick(random, pieces)).collect();
        let before = lines.join("\n") + pick(random, &["\n", "\n", ""]);
        system.write(file, &before);
        let Edit { state, args, names, wants } = edit(random);
        let foreseen = system.run(state, args.clone(), true);
        assert_eq!(system.read(file), before, "seed {seed}");
        let done = system.run(state, args.clone(), false);
        let after = system.read(file);
        let why = format!("seed {seed}: {state} {args:?}\n{before}\n-----\n{after}\n{done:?}");
        assert_eq!(done.result, Some(true), "{why}");
        assert_eq!(foreseen.result.is_none(), !done.changes.is_empty(), "{why}");
        assert!(!done.changes.is_empty() || after == before, "{why}");
        let again = system.run(state, args, false);
        assert!(again.changes.is_empty() && system.read(file) == after, "{why}");
        let [(_, old), (named, new)] = [&before, &after]
            .map(|text| facts(text).into_iter().partition::<BTreeSet<_>, _>(|fact| names(fact)));
        assert_eq!(old, new, "{why}");
        assert!(wants.map_or(named.is_empty(), |fact| named.contains(&fact)), "{why}");
        changed += u64::from(after != before);
    }
    assert!(changed > rounds / 4);
}

fn edit(state: &'static str, args: Args, start: String, wants: Option<String>) -> Edit {
    Edit { state, args, names: Box::new(move |fact| fact.starts_with(&start)), wants }
}

/// Each line, with single spaces.
fn lines(text: &str) -> Vec<String> {
    text.lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|it| !it.is_empty())
        .collect()
}

#[test]
fn hosts() {
    let pieces =
        ["", "# 10.0.0.1 a", "10.0.0.1 a b", " 10.0.0.1\tc # a", "10.0.0.2 a", "::1 b a", "odd"];
    let facts = |text: &str| {
        let mut facts = Vec::new();
        for line in lines(text) {
            let words: Vec<_> = line.split('#').next().unwrap().split_whitespace().collect();
            facts.extend(words.iter().skip(1).map(|name| format!("{} {name}", words[0])));
            facts.extend((words.len() < 2).then(|| format!("kept {line}")));
        }
        facts
    };
    check(&System::with(&[]), "etc/hosts", &pieces, 300, &facts, &|random| {
        let (address, name) =
            (pick(random, &["10.0.0.1", "10.0.0.3", "::1"]), pick(random, &["a", "c", "d"]));
        let pair = format!("{address} {name}");
        match random.u8(..4) {
            0 => edit(
                "host.present",
                args![name, address; comment = "why"],
                pair.clone(),
                Some(pair),
            ),
            1 => edit("host.absent", args![name, address], pair, None),
            2 => edit("host.only", args![address, name], format!("{address} "), Some(pair)),
            _ => Edit {
                names: Box::new(move |fact| !fact.starts_with("kept") && fact.ends_with(name)),
                ..edit(
                    "host.present",
                    args![name, address; clean = true],
                    String::new(),
                    Some(pair),
                )
            },
        }
    });
}

#[test]
fn sysctl() {
    let pieces =
        ["", "# a.b = 1", "; note", "a.b=1", "a/b = 2", "-a.b = 3", "a.bc = 1", " a.c = 1 2"];
    let system = System::with(&[]);
    let facts = |text: &str| {
        let fact =
            |line: String| line.trim_start_matches('-').replace('/', ".").replace(" = ", "=");
        lines(text).into_iter().map(fact).collect()
    };
    check(&system, "etc/sysctl.conf", &pieces, 300, &facts, &|random| {
        let (name, value) = (pick(random, &["b", "c"]), pick(random, &["1", "2", "1 2"]));
        system.write(&format!("proc/sys/a/{name}"), pick(random, &["1\n", "1\t2\n"]));
        let start = format!("a.{name}=");
        edit(
            "sysctl.present",
            args![format!("a.{name}"), value],
            start.clone(),
            Some(start + value),
        )
    });
}

#[test]
fn fstab() {
    let pieces = [
        "",
        "# /dev/a /a ext4",
        "/dev/r / ext4 defaults 0 1",
        "/dev/a  /a/ ext4 nofail",
        "/dev/b /a vfat ro 0 0",
        "/dev/a /ab ext4 nofail 0 0",
        "/dev/s none swap sw 0 0",
        "odd",
    ];
    let system = System::with(&[]);
    let config = system.path("fstab");
    let facts = |text: &str| {
        let fact = |line: String| match line.split(' ').collect::<Vec<_>>()[..] {
            [device, point, kind, options, ..] if device != "#" => {
                format!("{} {device} {kind} {options}", point.trim_end_matches('/'))
            }
            _ => line,
        };
        lines(text).into_iter().map(fact).collect()
    };
    check(&system, "fstab", &pieces, 300, &facts, &|random| {
        let (device, point) =
            (pick(random, &["/dev/a", "/dev/b"]), pick(random, &["/a", "/ab", "/c d"]));
        let place = point.replace(' ', "\\040");
        if random.bool() {
            let args = args![device, point; config = &*config];
            return edit("mount.fstab_absent", args, format!("{place} {device} "), None);
        }
        let args = args![device, point, "ext4", "nofail"; mount = false, config = &*config];
        edit(
            "mount.fstab_present",
            args,
            format!("{place} "),
            Some(format!("{place} {device} ext4 nofail")),
        )
    });
}

#[test]
fn cron() {
    let pieces = [
        "",
        "# note",
        "A=1",
        "B = 2",
        "0 1 * * * mine",
        "# Lines below here are managed by Salt, do not edit",
        "# Lines below here are managed by Salt, do not edit\n# SALT_CRON_IDENTIFIER:one\n5 * * * * one",
        "# Lines below here are managed by Salt, do not edit\n# why SALT_CRON_IDENTIFIER:two\n@reboot two",
    ];
    // What stands above the marker is the user's own.
    let facts = |text: &str| {
        let (own, managed) = text.split_once("do not edit").unwrap_or((text, ""));
        let fact = |line: String| match line.rsplit_once(' ') {
            Some((schedule, command)) if !line.contains('=') => format!("{command} {schedule}"),
            _ => line.replace(' ', ""),
        };
        let managed = lines(managed).into_iter().filter(|it| !it.starts_with('#')).map(fact);
        let own = lines(own).into_iter().filter(|it| !it.starts_with("# Lines"));
        own.map(|it| format!("own {it}")).chain(managed).collect()
    };
    check(&System::with(&["crontab"]), "tab", &pieces, 80, &facts, &|random| {
        let (job, name) = (pick(random, &["one", "two", "three"]), pick(random, &["A", "B"]));
        match random.u8(..4) {
            0 => edit(
                "cron.present",
                args![job; hour = 3],
                format!("{job} "),
                Some(format!("{job} * 3 * * *")),
            ),
            1 => edit("cron.absent", args![job], format!("{job} "), None),
            2 => edit(
                "cron.env_present",
                args![name, 2],
                format!("{name}="),
                Some(format!("{name}=2")),
            ),
            _ => edit("cron.env_absent", args![name], format!("{name}="), None),
        }
    });
}

fn source_facts(
    kinds: &str,
    options: &str,
    address: &str,
    suites: &str,
    components: &str,
) -> Vec<String> {
    let mut facts = Vec::new();
    for kind in kinds.split(' ') {
        for suite in suites.split(' ') {
            let fact =
                |it| format!("{kind} {} {suite} {it} {options}", address.trim_end_matches('/'));
            facts.extend(components.split(' ').map(fact));
        }
    }
    facts
}

fn source_edit(random: &mut Rng, file: &str) -> Edit {
    let suite = pick(random, &["x", "y"]);
    let line = format!("deb http://a {suite} {}", pick(random, &["main", "extra"]));
    match random.bool() {
        true => edit("pkgrepo.absent", args![&line], format!("{line} "), None),
        // It takes the place of an entry that has this component, whatever others that has.
        false => {
            let args = args![&line; file = format!("/{file}"), refresh = false];
            let wants = Some(format!("{line} "));
            let start = format!("deb http://a {suite} ");
            Edit {
                names: Box::new(move |it| it.starts_with(&start) && !it.ends_with("armhf")),
                ..edit("pkgrepo.managed", args, line, wants)
            }
        }
    }
}

#[test]
fn apt_sources_as_lines() {
    let pieces = [
        "",
        "# note",
        "# deb http://a x main",
        "deb http://a x main",
        "deb  http://a/ x main extra",
        "deb-src http://a x main",
        "deb http://a y extra",
        "deb http://b x main",
    ];
    let facts = |text: &str| {
        let fact = |line: String| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            [kind, address, suite, components] if kind != "#" => {
                source_facts(kind, "", address, suite, components)
            }
            _ => Vec::from_iter((line == "# note").then_some(line.clone())),
        };
        lines(text).into_iter().flat_map(fact).collect()
    };
    let file = "etc/apt/sources.list";
    check(&System::with(&["apt-get"]), file, &pieces, 120, &facts, &|random| {
        source_edit(random, file)
    });
}

#[test]
fn apt_sources_as_paragraphs() {
    let pieces = [
        "Types: deb deb-src\nURIs: http://a\nSuites: x y\nComponents: main extra\n",
        "# note\nTypes: deb\nURIs: http://a/\nSuites: x\nComponents: main\n",
        "Types: deb\nURIs: http://b\nSuites: x\nComponents: main\nArchitectures: armhf\n",
        "Types: deb\nURIs: http://a\nSuites: y z\nComponents: extra\nEnabled: no\n",
    ];
    let facts = |text: &str| {
        let fact = |paragraph: &str| {
            let field = |name| paragraph.lines().find_map(|it| it.strip_prefix(name)).unwrap_or("");
            source_facts(
                field("Types: "),
                field("Architectures: "),
                field("URIs: "),
                field("Suites: "),
                field("Components: "),
            )
        };
        text.split("\n\n")
            .filter(|it| it.contains("Types") && !it.contains("Enabled: no"))
            .flat_map(fact)
            .collect()
    };
    let file = "etc/apt/sources.list.d/a.sources";
    check(&System::with(&["apt-get"]), file, &pieces, 120, &facts, &|random| {
        source_edit(random, file)
    });
}

#[test]
fn dnf_repositories() {
    let pieces = [
        "",
        "# note",
        "[b]\nbaseurl=http://b",
        "gpgcheck = 1",
        "[c]\ngpgkey=k1\n  k2",
        "enabled=0",
    ];
    let system = System::with(&[]);
    system.link("bin/dnf", "apt-get");
    let pieces = pieces.map(|it| {
        if it.contains('=') && !it.starts_with('[') { format!("[a]\n{it}") } else { it.into() }
    });
    // dnf refuses a file that has a section twice, so only the first counts here.
    let facts = |text: &str| {
        let mut facts = Vec::new();
        let mut seen = BTreeSet::new();
        for (id, body) in
            text.split('[').filter_map(|it| it.split_once(']')).filter(|it| seen.insert(it.0))
        {
            let options =
                lines(&body.replace("\n  ", " ")).into_iter().filter(|it| it.contains('='));
            facts.extend(options.map(|it| format!("{id} {}", it.replace(" = ", "="))));
        }
        facts
    };
    check(
        &system,
        "etc/yum.repos.d/a.repo",
        &pieces.each_ref().map(|it| &**it),
        200,
        &facts,
        &|random| {
            if random.bool() {
                return edit("pkgrepo.absent", args!["b"], "b ".into(), None);
            }
            let args = args!["a"; baseurl = "http://a", gpgkey = vec!["k1", "k2"]];
            let names = |fact: &str| fact.starts_with("a ") && !fact.contains("gpgcheck");
            Edit {
                names: Box::new(names),
                ..edit("pkgrepo.managed", args, String::new(), Some("a gpgkey=k1 k2".into()))
            }
        },
    );
}

#[test]
fn authorized_keys() {
    let pieces = [
        "",
        "# ssh-rsa AAAA",
        "ssh-rsa AAAA old",
        "no-pty ssh-rsa AAAA",
        "ssh-rsa BBBB AAAA",
        "command=\"ssh-rsa AAAA x\" ssh-rsa CCCC",
        "odd line",
    ];
    let (system, user) =
        (System::with(&[]), pinch_os::accounts::current_user().unwrap().unwrap().name);
    let config = system.path("keys");
    let facts = |text: &str| {
        let fact =
            |line: String| match line.rsplit_once("ssh-rsa ").filter(|_| !line.starts_with('#')) {
                Some((options, key)) => format!("{key} {options}"),
                None => line,
            };
        lines(text).into_iter().map(fact).collect()
    };
    check(&system, "keys", &pieces, 300, &facts, &|random| {
        let key = pick(random, &["AAAA", "BBBB", "DDDD"]);
        let args = args![key, &user; comment = "new", config = &*config];
        match random.bool() {
            true => edit("ssh_auth.present", args, key.into(), Some(format!("{key} new "))),
            false => edit("ssh_auth.absent", args, key.into(), None),
        }
    });
}

#[test]
fn known_hosts() {
    let pieces = [
        "",
        "# a",
        "a ssh-rsa AAAA",
        "b,a ssh-rsa BBBB",
        "[a]:2 ssh-rsa AAAA",
        "@revoked a ssh-rsa CCCC",
    ];
    let system = System::with(&[]);
    let config = system.path("known");
    let facts = |text: &str| {
        let fact = |line: String| {
            let (hosts, key) = line.split_once(' ').unwrap();
            hosts.split(',').map(|host| format!("{host} {key}")).collect::<Vec<_>>()
        };
        lines(text).into_iter().flat_map(fact).collect()
    };
    check(&system, "known", &pieces, 300, &facts, &|random| {
        let host = pick(random, &["a", "b", "c"]);
        if random.bool() {
            return edit(
                "ssh_known_hosts.absent",
                args![host; config = &*config],
                format!("{host} "),
                None,
            );
        }
        let args =
            args![host; key = "BBBB", enc = "rsa", hash_known_hosts = false, config = &*config];
        edit(
            "ssh_known_hosts.present",
            args,
            format!("{host} "),
            Some(format!("{host} ssh-rsa BBBB")),
        )
    });
}

#[test]
fn kernel_modules() {
    let pieces = ["", "# a is needed", "#a", "a", "a speed=1", "a_b", "b-c"];
    let system = System::with(&["modprobe"]);
    let facts = |text: &str| {
        let active =
            lines(text).into_iter().filter(|it| !it.starts_with('#') || it.starts_with("# "));
        active.map(|it| format!("{} ", it.replace('-', "_").trim_end_matches(" speed=1"))).collect()
    };
    check(&system, "etc/modules", &pieces, 150, &facts, &|random| {
        let (name, load) = (pick(random, &["a", "b_c"]), random.bool());
        system.write("proc/modules", &if load { format!("{name} 1 0 -\n") } else { String::new() });
        let state = if load { "kmod.present" } else { "kmod.absent" };
        edit(
            state,
            args![name, Value::Bool(true)],
            format!("{name} "),
            load.then(|| format!("{name} ")),
        )
    });
}
