//! What holds for every editing state, on generated files and arguments.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use pinch_runtime::{Args, args};
use pinch_value::{Map, Value, map};

use crate::Device;

const ROUNDS: u64 = 300;

/// No generated argument names these lines.
const BYSTANDERS: [&str; 3] = ["zz=0640", "# zz é", "zz_b = 'q'"];

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

fn text_of(random: &mut Rng, lines: &[&str]) -> String {
    let line = |random: &mut Rng| {
        let is_bystander = random.u8(..4) == 0;
        pick(random, if is_bystander { &BYSTANDERS } else { lines })
    };
    let chosen: Vec<&str> = (0..random.usize(..7)).map(|_| line(random)).collect();
    let (start, end) = (pick(random, &["", "", "", "\u{feff}"]), pick(random, &["\n", "\n", ""]));
    let text = [start, &chosen.join("\n"), end].concat();
    if random.u8(..5) == 0 { text.replace('\n', "\r\n") } else { text }
}

fn bystanders(_: &Args, path: &Path, _: &Device) -> Value {
    let text = fs::read_to_string(path).unwrap_or_default();
    text.trim_start_matches('\u{feff}').lines().filter(|line| line.contains("zz")).collect()
}

/// `unnamed` gives the meaning of what the arguments do not name.
fn check(
    state: &str,
    lines: &[&str],
    arguments: &dyn Fn(&mut Rng) -> Map,
    unnamed: &dyn Fn(&Args, &Path, &Device) -> Value,
) {
    let mut changed = 0;
    for seed in 0..ROUNDS {
        let (mut random, device) = (Rng::with_seed(seed), Device::new());
        let is_alias = state.starts_with("alias.");
        let name = if is_alias { "aliases" } else { "file" };
        let (path, text) = (device.path(name), text_of(&mut random, lines));
        if random.u8(..12) > 0 {
            device.write(name, &text);
        }
        let mut args = Args::named(arguments(&mut random));
        if is_alias {
            // The real one would build the machine's own table again.
            fs::create_dir(device.path("bin")).unwrap();
            std::os::unix::fs::symlink("/bin/true", device.path("bin/newaliases")).unwrap();
        } else {
            args.named.insert(if state == "logrotate.set" { "conf_file" } else { "name" }, &*path);
        }
        let (read, case) =
            (|| fs::read_to_string(&path).ok(), format!("seed {seed}: {text:?} {args:?}"));
        let (before, names, meaning) =
            (read(), device.names_in(""), unnamed(&args, &path, &device));
        let predicted = device.dry_run(state, args.clone());
        assert_eq!(
            (read(), device.names_in("")),
            (before.clone(), names),
            "a test run wrote; {case}"
        );
        let ran = device.run(state, args.clone());
        let after = read();
        assert_eq!(predicted.is_ok(), ran.is_ok(), "{predicted:?} and then {ran:?}; {case}");
        let (Ok(predicted), Ok(ran)) = (predicted, ran) else {
            assert_eq!(after, before, "a failed run wrote; {case}");
            continue;
        };
        assert_eq!(predicted.result.is_none(), after != before, "mispredicted {after:?}; {case}");
        assert_eq!(ran.changes.is_empty(), after == before, "misreported {after:?}; {case}");
        if let (Some(diff), Some(_)) = (predicted.changes.get("diff"), &before) {
            assert_eq!(Some(diff), ran.changes.get("diff"), "{case}");
        }
        changed += u64::from(after != before);
        assert_eq!(unnamed(&args, &path, &device), meaning, "became {after:?}; {case}");
        let again = device.run(state, args).map(|report| report.changes);
        assert_eq!((again, read()), (Ok(Map::new()), after), "did not settle; {case}");
    }
    assert!(changed > ROUNDS / 10, "only {changed} runs of {state} changed anything");
}

const SETTINGS: [&str; 14] = [
    "a=1", "a = 2", "a\t3", "A=1", "ab=1", "#a=1", "# a=2", "##a=1", "  a=1", "b=1", "b: 1", "a=",
    "", "  ",
];

#[test]
fn append_and_prepend() {
    let texts = ["a=1", "a = 1", "a=1\nb=1", "a=1\n\nb=1\n", "  a=1", "\nb=1", "b=1\r\na=1", "c"];
    for (state, switch) in [("file.append", "ignore_whitespace"), ("file.prepend", "header")] {
        let arguments = |it: &mut Rng| {
            let text: Value = (0..it.usize(1..4)).map(|_| pick(it, &texts)).collect();
            map! { "text" => text, switch => it.bool() }
        };
        check(state, &SETTINGS, &arguments, &bystanders);
    }
}

#[test]
fn replace() {
    let edits = [
        ("^a=.*$", "a=5"),
        (r"^#?\s*a\s*=.*", "a=5"),
        (r"^a[\t\\].*", r"a\t5"),
        (r"^(b)=\d", r"\1=7"),
        (r"^a=1\n", ""),
    ];
    let arguments = |it: &mut Rng| {
        let (pattern, repl) = pick(it, &edits);
        let place = pick(it, &["append_if_not_found", "prepend_if_not_found", "ignore_if_missing"]);
        map! { "pattern" => pattern, "repl" => repl, place => it.bool(), "backup" => false }
    };
    check("file.replace", &SETTINGS, &arguments, &bystanders);
}

#[test]
fn line() {
    let arguments = |it: &mut Rng| {
        let content = pick(it, &["a=5", "c", "  c\n", "a=5\nc", "c\na=1", "b=1", "\nc"]);
        let mode = pick(it, &["ensure", "insert", "replace", "delete"]);
        let mut named = map! { "content" => content, "mode" => mode, "indent" => it.bool(), "create" => it.bool() };
        let pattern = pick(it, &["^a=", "^b", "a=1", "^ab=1$"]);
        match (mode, it.u8(..3)) {
            ("insert", 0) => named.insert("location", pick(it, &["start", "end"])),
            ("insert" | "ensure", 1) => named.insert("before", pattern),
            ("insert" | "ensure", _) => named.insert("after", pattern),
            _ => named.insert("match", pattern),
        };
        named
    };
    check("file.line", &SETTINGS, &arguments, &bystanders);
}

#[test]
fn comment_and_uncomment() {
    let arguments = |it: &mut Rng| {
        let regex = pick(it, &["a", "^a=1$", r"\s*a", "b", "^a.*1"]);
        map! { "regex" => regex, "char" => pick(it, &["#", "#", "# "]), "backup" => false }
    };
    check("file.comment", &SETTINGS, &arguments, &bystanders);
    check("file.uncomment", &SETTINGS, &arguments, &bystanders);
}

#[test]
fn keyvalue() {
    let arguments = |it: &mut Rng| {
        let value = |it: &mut Rng| pick(it, &["1", "5", " 5", "x=y", "", "x y\n"]);
        map! {
            "key_values" => map! { pick(it, &["a", "a ", "#a"]) => value(it), pick(it, &["b", "ab", "c d"]) => value(it) },
            "separator" => pick(it, &["=", "=", " ", " = ", ": "]),
            pick(it, &["append_if_not_found", "prepend_if_not_found"]) => it.bool(),
            "count" => pick(it, &[1, 1, 2, 0, -1]),
            "uncomment" => pick(it, &[None, Some("#"), Some("# ")]),
            "key_ignore_case" => it.bool(),
            "create_if_missing" => it.bool(),
        }
    };
    check("file.keyvalue", &SETTINGS, &arguments, &bystanders);
}

#[test]
fn blockreplace() {
    let lines = [
        "# begin cam1\nold\n# end cam1",
        "  # begin cam1 - managed\n# end cam1 -",
        "# begin cam10\nzz ten\n# end cam10",
        "# begin cam1-b\nzz b\n# end cam1-b",
        "# begin cam1 spare\nzz spare\n# end cam1 spare",
        "# end cam1",
        "a=1",
    ];
    let arguments = |it: &mut Rng| {
        let contents =
            ["x", "x\n", "x\n\ny", "", "# end cam10\n", "# end cam1\nx", "# begin cam1\nx\n"];
        let (place, at) = match it.u8(..3) {
            0 => ("append_if_not_found", Value::from(true)),
            1 => ("prepend_if_not_found", true.into()),
            _ => ("insert_after_match", "^a=".into()),
        };
        map! {
            "marker_start" => pick(it, &["# begin cam1", "# begin cam1\n"]),
            "marker_end" => "# end cam1",
            "content" => pick(it, &contents),
            "append_newline" => pick(it, &[None, Some(true), Some(false)]),
            "backup" => false,
            place => at,
        }
    };
    check("file.blockreplace", &lines, &arguments, &bystanders);
}

#[test]
fn ini() {
    let lines =
        ["[a]", "[b] ; note", "[c]", "x=1", "  y = 2", "  bare", "#x=3", "x=4", "", "k =\n  more"];
    let unnamed = |_: &Args, path: &Path, device: &Device| {
        let mut all = device.cx.call("ini.get_ini", args![path]).unwrap().into_map().unwrap();
        for name in ["x", "c"] {
            all.remove(name);
        }
        let mut own = all.remove("a").and_then(Value::into_map).unwrap_or_default();
        own.remove("x");
        vec![all, own].into()
    };
    let present = |it: &mut Rng| {
        let option = map! { "x" => pick(it, &["1", " 9 ", "", "a \n  b", "\n  b\n", "a\nb=1"]) };
        let sections = if it.bool() {
            option
        } else {
            map! { "a" => option }
        };
        map! { "sections" => sections, "no_spaces" => it.bool() }
    };
    check("ini.options_present", &lines, &present, &unnamed);
    let absent = |_: &mut Rng| map! { "sections" => map! { "a" => vec!["x"], "x" => Value::Null } };
    check("ini.options_absent", &lines, &absent, &unnamed);
    for state in ["ini.sections_present", "ini.sections_absent"] {
        check(state, &lines, &|_| map! { "sections" => "c" }, &unnamed);
    }
}

#[test]
fn logrotate() {
    let lines = [
        "weekly",
        "rotate 4",
        "/log/a {\n  rotate 1\n  postrotate\n    rotate 9 }\n  endscript\n}",
        "/log/b /log/other\n{\n\tdaily\n\trotate 2\n}",
        "/log/more {\n  rotate 3\n}",
    ];
    let arguments = |it: &mut Rng| {
        let value = [Value::from(0), 7.into(), false.into(), true.into()][it.usize(..4)].clone();
        match it.bool() {
            true => map! { "name" => "x", "key" => "rotate", "value" => value },
            false => {
                map! { "name" => "x", "key" => pick(it, &["/log/a", "/log/b"]), "value" => "rotate", "setting" => value }
            }
        }
    };
    let unnamed = |args: &Args, path: &Path, device: &Device| {
        let all = device.cx.call("logrotate.show_conf", args![path]).ok().and_then(Value::into_map);
        let (mut all, key) = (all.unwrap_or_default(), args.named.str("key").unwrap());
        let mut own = all.remove(key).and_then(Value::into_map).unwrap_or_default();
        own.remove("rotate");
        vec![all, own].into()
    };
    check("logrotate.set", &lines, &arguments, &unnamed);
}

#[test]
fn alias() {
    let lines =
        ["root: a", "Root:\tb,\n  c # note", "#root: d", "rooty: e,\n# f\n g", "\"a:b\": h", ""];
    let unnamed = |_: &Args, _: &Path, device: &Device| {
        let mut all = device.cx.call("aliases.list_aliases", args![]).unwrap().into_map().unwrap();
        all.retain(|name, _| !name.to_string().eq_ignore_ascii_case("root"));
        all.into()
    };
    let target = |it: &mut Rng| pick(it, &["a", "b, c", "\"|x # y\"", "a\nother: b", "a # b"]);
    check(
        "alias.present",
        &lines,
        &|it| map! { "name" => "root", "target" => target(it) },
        &unnamed,
    );
    check("alias.absent", &lines, &|_| map! { "name" => "root" }, &unnamed);
}

/// The patch is made for one file, and applied to that or to one with a further line.
#[test]
fn patch() {
    let device = Device::new();
    if !device.has("diff patch") {
        return;
    }
    let mut applied = 0;
    for seed in 0..ROUNDS / 10 {
        let mut random = Rng::with_seed(seed);
        let mut lines: Vec<_> = (0..random.usize(1..12)).map(|n| format!("line {n}\n")).collect();
        let (old, at) = (lines.concat(), random.usize(..lines.len()));
        lines[at] = pick(&mut random, &["", "other\n", "two\nlines\n"]).into();
        let (new, head) = (lines.concat(), pick(&mut random, &["", "", "zz\n"]));
        device.write("old", &old);
        device.write("new", &new);
        let diff =
            device.write(&format!("diff{seed}"), device.sh("diff -u old new || true") + "\n");
        let args = args![&*device.write("work/file", [head, &old].concat()), &*diff];
        let predicted = device.dry_run("file.patch", args.clone());
        assert_eq!(device.text("work/file"), [head, &old].concat(), "seed {seed}");
        if predicted.is_ok() {
            device.converge("file.patch", args);
            assert_eq!(device.text("work/file"), [head, &new].concat(), "seed {seed}");
            applied += 1;
        } else {
            device.refuses("file.patch", args, "nothing was changed");
        }
        assert_eq!(device.names_in("work"), ["file"], "seed {seed}");
    }
    assert!(applied > ROUNDS / 20, "only {applied} patches applied");
}

/// Each entry is the text of one key, which must come out with the same spelling of its value.
#[test]
fn serialize() {
    let yaml =
        ["0640", "2024-05-06", "1.10", "on", "'089'", "1:30", "99999999999999999999", "0x1F", "~"];
    let json = ["99999999999999999999", "1e999", "0.12345678901234567890123", "\"a\\\"1\"", "-5"];
    let toml = ["2024-05-06", "2024-05-06 07:08:09+01:00", "\"a\\\\b\"", "true", "1.5"];
    for seed in 0..ROUNDS {
        let (mut random, device) = (Rng::with_seed(seed), Device::new());
        let (format, values, layout) = [
            ("yaml", &yaml[..], "top: A\nsub:\n  own: 1\n  other: B\n  list: [C]\n"),
            ("json", &json[..], r#"{"top": A, "sub": {"own": 1, "other": B, "list": [C]}}"#),
            ("toml", &toml[..], "top = A # note\n[sub]\nown = 1\nother = B\nlist = [C]\n"),
        ][seed as usize % 3];
        let values = [(); 3].map(|()| pick(&mut random, values));
        let fill = |c: char| "ABC".find(c).map_or(c.to_string(), |at| values[at].into());
        let text: String = layout.chars().map(fill).collect();
        let dataset =
            map! { "sub" => map! { pick(&mut random, &["own", "new"]) => 2 }, 7 => "seven" };
        let args = args![&*device.write("file", &text), dataset; serializer = format, merge_if_exists = true];
        let predicted = device.dry_run("file.serialize", args.clone()).unwrap();
        assert_eq!(device.text("file"), text);
        assert_eq!(device.converge("file.serialize", args), predicted.changes);
        let merged = device.text("file");
        for (key, value) in ["top", "other", "list"].into_iter().zip(values) {
            let rest = merged.split_once(key).unwrap().1.trim_start_matches(['"']);
            let rest = rest.trim_start_matches([':', '=', ' ', '[', '\n']);
            assert!(rest.trim_start_matches("- ").starts_with(value), "{text} became {merged}");
        }
    }
}
