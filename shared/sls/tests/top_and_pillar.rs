//! Top files and pillar, from trees held in memory.

use std::sync::Arc;

use pinch_sls::limits::{
    PILLAR_ERRORS, PILLAR_FILES, PILLAR_INCLUDE_DEPTH, PILLAR_KEY_PARTS, TOP_FILES,
};
use pinch_sls::render::Host;
use pinch_sls::top::{Tree, state_top};
use pinch_value::{Map, Value, map};

/// Files are named `ENVIRONMENT/PATH`.
struct Site {
    files: Map,
    opts: Map,
}

fn yaml(text: &str) -> Map {
    pinch_yaml::load(text).unwrap().into_map().unwrap_or_default()
}

impl Host for Site {
    fn load(&self, saltenv: &str, path: &str) -> Result<Option<String>, String> {
        Ok(self.files.str(&format!("{saltenv}/{path}")).map(Into::into))
    }

    fn call(&self, function: &str, _: Vec<Value>, _: Map) -> Result<Value, String> {
        Err(format!("no {function}"))
    }

    fn has_function(&self, _: &str) -> bool {
        false
    }

    fn grains(&self) -> Arc<Map> {
        Arc::new(map! { "os" => "Debian" })
    }

    fn pillar(&self) -> Result<Arc<Map>, String> {
        Ok(Arc::new(map! { "role" => "screen" }))
    }

    fn opts(&self) -> &Map {
        &self.opts
    }
}

impl Site {
    fn new(files: &Map, opts: &str) -> Self {
        Self { files: files.clone(), opts: yaml(opts) }
    }

    fn with_tree<R>(&self, work: impl FnOnce(&Tree<'_>) -> R) -> R {
        let list = |saltenv: &str| {
            let paths = self.files.keys().filter_map(|it| it.as_str()?.split_once('/'));
            Ok(paths.filter(|(name, _)| *name == saltenv).map(|(_, path)| path.into()).collect())
        };
        work(&Tree { environments: &["dev".into(), "base".into(), "prod".into()], list: &list })
    }

    fn states(&self, saltenv: Option<&str>) -> Result<Map, String> {
        let top = self.with_tree(|tree| state_top(self, tree, "top.sls", saltenv))?;
        Ok(top.matches(self, "kiosk-1")?.into_iter().collect())
    }

    fn pillar_of(&self, pillarenv: Option<&str>) -> Map {
        self.with_tree(|tree| pinch_sls::pillar::compile(self, tree, "kiosk-1", pillarenv))
    }

    fn errors(&self) -> Vec<String> {
        let errors = self.pillar_of(None).remove("_errors").unwrap_or_default();
        errors.as_list().unwrap_or_default().iter().map(Value::to_string).collect()
    }
}

#[test]
fn a_top_file_matches_in_every_way() {
    let top = "
include: [tops.*]
base:
  '*': [a, {dev: tools}]
  'gateway-*': [never]
  'G@os:Debian and I@role:screen': b
  'os:Deb*': [{match: grain}, c, a]
  kiosks: [{match: nodegroup}, {subfilter: {'*-1': [d], '*-2': [never]}}]
  empty:
";
    let files = map! { "base/top.sls" => top, "base/tops/more.sls" => "{include: [top], base: {kiosk-1: [e]}}" };
    let site = Site::new(&files, "nodegroups: {kiosks: kiosk*}");
    assert_eq!(site.states(None), Ok(yaml("{base: [a, b, c, d, e], dev: [tools]}")));
}

#[test]
fn top_files_merge_as_configured() {
    let files = map! {
        "base/top.sls" => "{base: {'*': [b]}, dev: {'*': [bd]}, prod: {'*': [bp]}}",
        "dev/top.sls" => "{base: {'*': [db]}, dev: {'*': [d]}}",
    };
    for (opts, saltenv, wanted) in [
        ("", None, "{base: [b], dev: [bd], prod: [bp]}"),
        ("", Some("dev"), "{dev: [d]}"),
        ("", Some("base"), "{base: [b]}"),
        ("state_top_saltenv: dev", None, "{dev: [d]}"),
        ("top_file_merging_strategy: same", None, "{base: [b], dev: [d], prod: [bp]}"),
        ("top_file_merging_strategy: merge_all", None, "{base: [b, db], dev: [bd, d], prod: [bp]}"),
    ] {
        assert_eq!(Site::new(&files, opts).states(saltenv), Ok(yaml(wanted)), "{opts} {saltenv:?}");
    }
}

#[test]
fn a_bad_top_file_is_refused_with_its_line() {
    for (top, wanted) in [
        ("base:\n  - a\n", "top.sls:1: a top file needs a mapping of targets"),
        ("base:\n  a: [a]\n  'a and': [b]\n", "top.sls:3: a compound target ends"),
        ("base: {}\ninclude: [gone]\n", "top.sls:2: there is no top file 'gone'"),
        ("base:\n  '*': [[a]]\n", "top.sls:2: an SLS name cannot be a list"),
    ] {
        let error = Site::new(&map! { "base/top.sls" => top }, "").states(None).unwrap_err();
        assert!(error.starts_with(wanted), "{error}");
    }
}

#[test]
fn pillar_files_merge_as_configured() {
    let files = map! {
        "base/top.sls" => "base: {'*': [{order: 1}, last], 'k*': [first]}",
        "base/first.sls" => "{a: {list: [1], kept: 1}}",
        "base/last/init.sls" => "{include: [.part], a: {list: [2]}, who: own}",
        "base/last/part.sls" => "{include: [last], who: included}",
        "dev/top.sls" => "{dev: {'*': ['d*']}, elsewhere: {'*': [x]}}",
        "dev/data.sls" => "dev: true",
    };
    for (opts, wanted) in [
        ("", "{a: {list: [2], kept: 1}, who: own, dev: true}"),
        ("pillar_merge_lists: true", "{a: {list: [1, 2], kept: 1}, who: own, dev: true}"),
        (
            "pillar_includes_override_sls: true",
            "{a: {list: [2], kept: 1}, who: included, dev: true}",
        ),
        ("pillar_source_merging_strategy: overwrite", "{a: {list: [2]}, who: own, dev: true}"),
        ("pillar_source_merging_strategy: none", "{a: {list: [2], kept: 1}, who: own}"),
    ] {
        assert_eq!(Site::new(&files, opts).pillar_of(None), yaml(wanted), "{opts}");
    }
    assert_eq!(Site::new(&files, "").pillar_of(Some("dev")), yaml("dev: true"));
}

#[test]
fn a_file_is_included_anew_for_other_defaults() {
    let files = map! {
        "base/top.sls" => "base: {'*': [a]}",
        "base/a.sls" => "include: [{b: {key: 'x:y', defaults: {n: 1}}}, {b: {defaults: {n: 2}}}]",
        "base/b.sls" => "port: {{ n }}",
    };
    assert_eq!(Site::new(&files, "").pillar_of(None), yaml("{x: {y: {port: 1}}, port: 2}"));
}

#[test]
fn a_failed_file_is_named_and_its_reason_can_be_withheld() {
    let files = map! {
        "base/top.sls" => "base: {'*': [bad, gone, good], 'k*': [{ignore_missing: true}, optional]}",
        "base/bad.sls" => "a: 1\ninclude: 7",
        "base/good.sls" => "good: 1",
    };
    let (open, safe) = (Site::new(&files, ""), Site::new(&files, "pillar_safe_render_error: true"));
    assert!(open.errors()[0].contains("bad.sls:2: include must be a list"));
    assert_eq!(safe.errors()[0], "Rendering SLS 'bad' failed. Please see master log for details.");
    assert!(safe.errors()[1].contains("'gone'") && safe.errors().len() == 2);
    assert!(safe.pillar_of(None).contains("good"));
}

#[test]
fn includes_and_errors_are_bounded() {
    let site = |mut files: Map| {
        files.insert("base/top.sls", "base: {'*': [f0]}");
        Site::new(&files, "")
    };
    let one_file = |items: String| {
        site(map! { "base/f0.sls" => format!("include: [{items}]"), "base/e.sls" => "" })
    };
    for extra in [0, 1] {
        let last = PILLAR_INCLUDE_DEPTH + extra;
        let link = |n| (format!("base/f{n}.sls"), format!("include: [f{}]", last.min(n + 1)));
        assert_eq!(
            site(
                (0..last).map(link).chain([(format!("base/f{last}.sls"), String::new())]).collect()
            )
            .errors()
            .len(),
            extra
        );
        assert_eq!(one_file("e,".repeat(PILLAR_FILES - 1 + extra)).errors().len(), extra);
        let key = "a:".repeat(PILLAR_KEY_PARTS - 1 + extra);
        assert_eq!(one_file(format!("e: {{key: '{key}a'}}")).errors().len(), extra);

        let mut tops: Map =
            (1..TOP_FILES + extra).map(|n| (format!("base/more{n}.sls"), "")).collect();
        tops.insert("base/top.sls", "include: ['more*']");
        assert_eq!(Site::new(&tops, "").states(None).is_ok(), extra == 0);
    }
    let missing = (0..=PILLAR_ERRORS).map(|n| format!("gone{n},")).collect();
    assert_eq!(one_file(missing).errors().len(), PILLAR_ERRORS);
}
