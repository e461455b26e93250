//! The compiler places its faults, keeps to its limits, and survives any data.

use std::rc::Rc;

use pinch_sls::compile::{Document, Faults, Gatherer, High, RenderError, Tree};
use pinch_sls::engine::Plan;
use pinch_sls::limits::{CYCLE_SHOWN, FAULTS, INCLUDE_DEPTH, LINKS, STATES};
use pinch_value::{Map, Value, map};

/// YAML files by path. A place is the path and the keys, which says more than a line would.
struct Files(Vec<(String, String)>);

impl Tree for Files {
    fn list(&mut self, _: &str) -> Result<Vec<String>, String> {
        Ok(self.0.iter().map(|(path, _)| path.clone()).collect())
    }

    fn render(
        &mut self,
        _: &str,
        _: &str,
        path: &str,
        given: &Map,
    ) -> Result<Option<Document>, RenderError> {
        let Some((path, text)) = self.0.iter().find(|file| file.0 == path).cloned() else {
            return Ok(None);
        };
        let text = text.replace("WHO", given.str("who").unwrap_or("nobody"));
        let value =
            pinch_yaml::load(&text).map_err(|error| RenderError::Unreadable(error.message))?;
        Ok(Some(Document {
            value,
            locate: Rc::new(move |keys| format!("{path}@{}", keys.join("/"))),
        }))
    }
}

fn plan_of(mut high: High, mut faults: Faults) -> Result<Vec<String>, Vec<String>> {
    if faults.is_empty() {
        high.settle(&mut faults, &mut Faults::default());
        let plan = Plan::new(high, &|_| true, &mut faults);
        if faults.is_empty() {
            return Ok(plan.ordered().map(|chunk| chunk.name.clone()).collect());
        }
    }
    Err(faults.into_messages())
}

/// The names in run order, or the faults.
fn compile(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Vec<String>, Vec<String>> {
    let mut files =
        Files(files.iter().map(|(a, b)| (a.as_ref().into(), b.as_ref().into())).collect());
    let mut faults = Faults::default();
    let mut gatherer = Gatherer::new(&mut files, true, &mut faults);
    gatherer.add("base", "main");
    plan_of(gatherer.finish(), faults)
}

fn compile_data(data: Map) -> Result<Vec<String>, Vec<String>> {
    let mut faults = Faults::default();
    plan_of(High::from_map(data, "data", &mut faults), faults)
}

fn nop(arguments: Map) -> Map {
    map! { "test.nop" => vec![arguments] }
}

#[test]
fn a_fault_names_its_place_and_the_way_out() {
    for (main, place, words) in [
        ("a: {test.nop: [require: [ngnix]]}", "a/test.nop/require", "did you mean \"nginx\""),
        (
            "a: {test.nop: [watch: [file: nginx]]}",
            "a/test.nop/watch",
            "did you mean \"pkg: nginx\"",
        ),
        ("a: {test.nop: [require: [sls: lbi]]}", "a/test.nop/require", "did you mean \"lib\""),
        ("a: {test.nop: [require_in: [pkg: ngnix]]}", "a/test.nop/require_in", "\"nginx\"?"),
        ("a: {test.nop: [require: [pkg.installed: nginx]]}", "a/test.nop/require", "write 'pkg:'"),
        ("a: {test.nop: [require: nginx]}", "a/test.nop/require", "needs a list"),
        ("a: {test.nop: [require: [a]]}", "a/test.nop/require", "\"a\" (require) -> \"a\""),
        ("a: {test.nop: [names: x]}", "a/test.nop/names", "needs a list"),
        ("a: {test.nop: ['password hunter2']}", "a/test.nop", "argument \"password\" with no"),
        ("a: {test: [name: x]}", "a/test", "names no function"),
        ("a: {test.nop: }", "a/test.nop", "leave out the colon"),
        ("80: test.nop", "80", "quote it"),
        ("nginx: test.nop", "nginx", "conflicting ID \"nginx\""),
        ("extend: {ngnix: {pkg: []}}", "extend/ngnix/pkg", "did you mean \"nginx\""),
        ("extend: {nginx: {file: []}}", "extend/nginx/file", "no file state"),
        ("extend: {nginx: {pkg: [require: [gone]]}}", "extend/nginx/pkg/require", "\"gone\""),
    ] {
        let files = [
            ("main.sls", &*format!("include: [lib]\n{main}")),
            ("lib.sls", "nginx: pkg.installed"),
        ];
        let faults = compile(&files).expect_err(main);
        let is_right =
            faults[0].contains(&format!("main.sls@{place}")) && faults[0].contains(words);
        assert!(
            is_right && faults.len() == 1 && !faults[0].contains("hunter2"),
            "{main}: {faults:?}"
        );
    }
}

#[test]
fn an_include_takes_defaults_and_stays_within_its_environment() {
    let with = |include| compile(&[("main.sls", include), ("lib.sls", "WHO: test.nop")]);
    assert_eq!(with("include: [lib: {defaults: {who: me}}]").unwrap(), ["me"]);
    assert!(with("include: [..lib]").unwrap_err()[0].contains("above the root"));
    assert!(with("include: [lbi]").unwrap_err()[0].ends_with("(did you mean \"lib\"?)"));
}

#[test]
fn an_empty_or_excluded_file_breaks_no_requisite() {
    let main = "include: [empty, old]\nexclude: [sls: old]\na: {test.nop: [require: [sls: empty]]}";
    let old = "b: {test.nop: [require_in: [test: a]]}\nextend: {a: {test: [name: renamed]}}";
    let files = [("main.sls", main), ("empty.sls", ""), ("old.sls", old)];
    assert_eq!(compile(&files).unwrap(), ["a"]);
}

#[test]
fn includes_nest_to_the_limit() {
    let nested = |depth: usize| {
        let mut files = vec![("main.sls".to_owned(), "include: [f1]".to_owned())];
        files.extend((1..depth).map(|n| (format!("f{n}.sls"), format!("include: [f{}]", n + 1))));
        files.push((format!("f{depth}.sls"), "last: test.nop".into()));
        compile(&files)
    };
    assert_eq!(nested(INCLUDE_DEPTH).unwrap(), ["last"]);
    assert!(nested(INCLUDE_DEPTH + 1).unwrap_err()[0].contains("nested more than"));
}

#[test]
fn states_are_counted_to_the_limit() {
    let named =
        |count| compile_data(map! { "a" => nop(map! { "names" => Value::from_iter(0..count) }) });
    assert_eq!(named(STATES).unwrap().len(), STATES);
    assert!(named(STATES + 1).unwrap_err()[0].contains("more than 100000 states"));
}

#[test]
fn requisites_are_counted_to_the_limit() {
    let crossed = |count: usize| {
        let names = |prefix, count| Value::from_iter((0..count).map(|n| format!("{prefix}{n}")));
        let later = nop(map! { "names" => names("b", count), "require" => vec!["a"] });
        compile_data(map! { "a" => nop(map! { "names" => names("a", 1000) }), "b" => later })
    };
    assert!(crossed(LINKS / 1000).is_ok());
    assert!(crossed(LINKS / 1000 + 1).unwrap_err()[0].contains("more than 2000000"));
}

#[test]
fn faults_past_the_limit_are_only_mentioned() {
    let faults =
        |count| compile_data((0..count).map(|n| (format!("s{n}"), 1)).collect()).unwrap_err();
    assert_eq!(faults(FAULTS).len(), FAULTS);
    assert_eq!(faults(3 * FAULTS)[FAULTS..], ["more than 100 errors; the others are not shown"]);
}

#[test]
fn a_long_chain_is_ordered_and_a_long_cycle_is_named() {
    const LENGTH: usize = 20_000;
    let link = |n: usize| (format!("s{n}"), nop(map! { "require" => vec![format!("s{}", n + 1)] }));
    let mut data: Map = (0..LENGTH).map(link).collect();
    data.insert(format!("s{LENGTH}"), "test.nop");
    let backwards: Vec<String> = (0..=LENGTH).rev().map(|n| format!("s{n}")).collect();
    assert_eq!(compile_data(data.clone()).unwrap(), backwards);

    data.insert(format!("s{LENGTH}"), nop(map! { "watch" => vec!["s1"] }));
    let cycle = &compile_data(data).unwrap_err()[0];
    let ending = format!("{} more -> \"s1\"", LENGTH - CYCLE_SHOWN);
    assert!(
        cycle.contains("found: \"s1\" (require) -> \"s2\"") && cycle.ends_with(&ending),
        "{cycle}"
    );
}

fn any_value(random: &mut fastrand::Rng, depth: u32) -> Value {
    const WORDS: &str = "a b * test test.nop nop sls id name names order last require require_in \
                         prereq listen_in use use_in extend exclude __extend__ __sls__ é";
    let word =
        |random: &mut fastrand::Rng| Value::from(random.choice(Vec::from_iter(WORDS.split(' '))));
    let count = random.usize(..3);
    match random.u8(..if depth == 0 { 4 } else { 9 }) {
        0 => random.choice([Value::Null, (-1).into(), f64::NAN.into(), i64::MAX.into()]).unwrap(),
        1..4 => word(random),
        4..6 => (0..count).map(|_| any_value(random, depth - 1)).collect(),
        _ => Value::Map((0..count).map(|_| (word(random), any_value(random, depth - 1))).collect()),
    }
}

#[test]
fn any_data_is_compiled_or_refused() {
    let mut compiled = 0;
    for seed in 0..5000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut state = || map! { "test.nop" => vec![any_value(random, 3)] };
        let mut data = map! { "a" => state(), "b" => state() };
        data.extend(any_value(random, 4).into_map().unwrap_or_default());
        match compile_data(data) {
            Ok(_) => compiled += 1,
            Err(faults) => assert!(!faults.is_empty(), "seed {seed}"),
        }
    }
    assert!(compiled > 100, "only {compiled} were sound, so little was tried");
}

#[test]
fn a_folder_that_is_included_by_a_dot_is_the_same_file_by_its_name() {
    let (init, dim) = (("app/init.sls", "own: test.nop"), ("app/dim.sls", "include: [.]"));
    let first = "first: {test.nop: [order: 1, require: [sls: app]]}";
    let main = format!("include: [app.dim, app]\n{first}");
    assert_eq!(compile(&[("main.sls", &*main), init, dim]).unwrap(), ["own", "first"]);
    let main = "include: [app.dim]\nexclude: [sls: app]\nfirst: test.nop";
    assert_eq!(compile(&[("main.sls", main), init, dim]).unwrap(), ["first"]);
}
