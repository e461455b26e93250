//! Whatever is told against whatever base comes back exactly, or not at all.

use fastrand::Rng;
use pinch_brief::limits::RUN_STEPS;
use pinch_brief::{patch, run};
use pinch_value::pack::pack;
use pinch_value::{Map, Value, map};

fn word(random: &mut Rng, length: usize) -> String {
    (0..length).map(|_| random.alphanumeric()).collect()
}

/// A run of these files, where those that are `changed` have been written.
fn files_run(random: &mut Rng, names: &[String], changed: impl Fn(usize) -> bool) -> Vec<u8> {
    let (mut run, mut clock) = (Map::new(), random.u64(..80_000_000_000));
    for (number, name) in names.iter().enumerate() {
        let (second, took) = (clock / 1_000_000, random.u64(30..62));
        let (hour, minute) = (second / 3600, second / 60 % 60);
        let start = format!("{hour:02}:{minute:02}:{:02}.{:06}", second % 60, clock % 1_000_000);
        clock += took + random.u64(4..8);
        let (changes, how) = match changed(number) {
            true => (map! { "diff" => "New file", "mode" => "0644" }, "updated"),
            false => (Map::new(), "is in the correct state"),
        };
        let result = map! {
            "name" => name, "changes" => changes, "result" => true,
            "comment" => format!("File {name} {how}"), "__sls__" => "files", "__run_num__" => number,
            "start_time" => start, "duration" => took as f64 / 1000.0, "__id__" => name,
        };
        run.insert(format!("file_|-{name}_|-{name}_|-managed"), result);
    }
    pack(&run.into()).unwrap()
}

/// The size of the brief, which has been shown to give the run back.
#[track_caller]
fn cost(packed: &[u8], base: Option<&[u8]>) -> usize {
    let marks = base.map(|base| run::tell(base, &[]).unwrap().1).unwrap_or_default();
    let (brief, _) = run::tell(packed, &marks).unwrap();
    assert!(run::restore(&brief, base).unwrap() == packed);
    brief.len()
}

#[test]
fn a_step_that_is_as_before_costs_its_times() {
    let random = &mut Rng::with_seed(1);
    let mut names = Vec::from_iter((0..200).map(|_| format!("/etc/{}", word(random, 12))));
    let first = files_run(random, &names, |_| true);
    let second = files_run(random, &names, |_| false);
    // The times hold seven bits a step, which is 175 bytes.
    assert!(cost(&files_run(random, &names, |_| false), Some(&second)) < 250);
    assert!(cost(&second, Some(&first)) < 400);
    assert!(cost(&first, None) < first.len() * 2 / 3);

    names.insert(7, "/etc/new".into());
    names.remove(90);
    names.swap(120, 180);
    assert!(cost(&files_run(random, &names, |number| number == 7), Some(&second)) < 450);
}

fn any_value(random: &mut Rng, depth: u32) -> Value {
    const TEXTS: [&str; 10] = [
        "",
        "a",
        "name",
        "a name in name",
        "naïve",
        "23:59:59.999999",
        "00:00:00.000000",
        "99:59:59.000001",
        "12:60:00.000000",
        "1:00:00.0000000",
    ];
    const FLOATS: [f64; 8] = [0.0, -0.0, 0.001, 0.0005, -1.5, 1e16, 1e300, f64::INFINITY];
    match random.u8(..if depth == 0 { 7 } else { 10 }) {
        0 => Value::Null,
        1 => random.i64(-1..4).into(),
        2 => FLOATS[random.usize(..FLOATS.len())].into(),
        3 => (random.u32(..) as f64 / 1000.0).into(),
        4 if random.u8(..40) == 0 => "name".repeat(random.usize(8000..20_000)).into(),
        4 => Value::Bytes(vec![0xff, random.u8(..)]),
        5 | 6 => TEXTS[random.usize(..TEXTS.len())].into(),
        7 => (0..random.u8(..4)).map(|_| any_value(random, depth - 1)).collect(),
        _ => {
            let length = random.u8(..6);
            let entry = |_| (any_value(random, 0), any_value(random, depth - 1));
            (0..length).map(entry).collect::<Map>().into()
        }
    }
}

fn any_run(random: &mut Rng) -> Vec<u8> {
    let mut run = Map::new();
    for _ in 0..random.usize(..12) {
        let mut part = || random.choice(["", "a", "name", "naïve", "x_|-y"]).unwrap();
        let tag = [part(), part(), part(), part()][..random.usize(1..5)].join("_|-");
        run.insert(tag, any_value(random, 2));
    }
    pack(&run.into()).unwrap()
}

#[test]
fn any_run_comes_back_from_any_base() {
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let (packed, base) = (any_run(random), any_run(random));
        for base in [None, Some(&base[..]), Some(&packed[..])] {
            cost(&packed, base);
        }
    }
}

#[test]
fn a_wrong_base_or_a_damaged_brief_gives_no_wrong_run() {
    let (random, names) = (&mut Rng::with_seed(2), ["/etc/a", "/etc/b"].map(String::from));
    let (base, packed) =
        (files_run(random, &names, |_| true), files_run(random, &names, |n| n == 0));
    let (brief, _) = run::tell(&packed, &run::tell(&base, &[]).unwrap().1).unwrap();
    let other = files_run(random, &["/etc/a", "/etc/c"].map(String::from), |_| true);
    for wrong in [None, Some(&other[..]), Some(&base[..base.len() - 1])] {
        assert!(run::restore(&brief, wrong).is_err());
    }
    for _ in 0..1500 {
        let (mut damaged, at) = (brief.clone(), random.usize(..brief.len()));
        if random.u8(..8) == 0 {
            damaged.truncate(at)
        } else {
            damaged[at] ^= random.u8(1..)
        }
        assert!(run::restore(&damaged, Some(&base)).ok().is_none_or(|found| found == packed));
    }
}

#[test]
fn what_is_no_run_or_too_long_a_one_has_no_brief() {
    let long: Map = (0..=RUN_STEPS).map(|number| (number.to_string(), true)).collect();
    for value in [Value::from("text"), vec!["error"].into(), map! { 1 => 2 }.into(), long.into()] {
        assert!(run::tell(&pack(&value).unwrap(), &[]).is_err());
    }
}

/// These bytes are on the wire, so they never change.
#[test]
fn the_bytes_of_a_brief_and_of_an_outline() {
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let names = ["/etc/a", "/etc/b"].map(String::from);
    let steady = |start: &str, took: f64| {
        let step = |name: &String| {
            let result = map! { "comment" => format!("File {name}"), "n" => 0, "start" => start, "took" => took, "id" => name };
            (format!("file_|-{name}_|-{name}_|-managed"), result)
        };
        pack(&names.iter().map(step).collect::<Map>().into()).unwrap()
    };
    let (_, marks) = run::tell(&steady("01:02:03.000004", 0.5), &[]).unwrap();
    let (brief, _) = run::tell(&steady("11:22:33.444555", 12.345), &marks).unwrap();
    let outline = patch::outline(&(0..200).map(|number| number * number).collect()).unwrap();
    assert_eq!(
        [hex(&marks), hex(&brief), hex(&outline)],
        [
            "78f919c7a231b733b3d252f1bd09fc46",
            "17a10eea015d84b0b065852d963ed2da10000000fbfffed676fc0734f17e37fcaf68cf28",
            "06c0ff7d41d9faab519ddce67e9240e7ceaf7a15356a5ac22d3b94fec61f8ed9be"
        ]
    );
}

#[test]
fn an_edit_of_a_large_value_costs_about_its_size() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let old: Map = (0..100).map(|key| (format!("k{key}"), word(random, 512))).collect();
        let (mut new, key) = (old.clone(), format!("k{}", random.u8(..100)));
        match seed % 3 {
            0 => drop(new.insert(key, word(random, 20))),
            1 => drop(new.remove(&key)),
            _ => drop(new.insert(&key, format!("{}!", old.str(&key).unwrap()))),
        }
        let (old, new) = (old.into(), new.into());
        let outline = patch::outline(&old).unwrap();
        let made = patch::make(&new, &outline).unwrap();
        assert_eq!(patch::apply(&old, &made), Some(new));
        let bytes = outline.len() + pack(&made.into()).unwrap().len();
        assert!(bytes < 3000, "seed {seed}: {bytes}");
    }
}

#[test]
fn any_value_is_patched_into_any_other_and_rubbish_into_none() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (old, new) = (any_value(random, 3), any_value(random, 3));
        let made = patch::make(&new, &patch::outline(&old).unwrap()).unwrap();
        assert_eq!(pack(&patch::apply(&old, &made).unwrap()).unwrap(), pack(&new).unwrap());
    }
    let old = Value::from("old");
    assert!([&[][..], &[0], &[99, 1, 2, 3, 4]].iter().all(|it| patch::make(&old, it).is_none()));
    for rubbish in [vec![0], vec![0, 2], vec![-1, 1], vec![0, 1, 0, 1], vec![]] {
        assert_eq!(patch::apply(&old, &Vec::from_iter(rubbish.into_iter().map(Value::from))), None);
    }
}
