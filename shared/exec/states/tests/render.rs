//! The functions that are made for templates, called from a template and directly.

use std::fs;
use std::sync::Arc;

use pinch_config::{Config, Role};
use pinch_runtime::{Args, Cx, Detached, Registry};
use pinch_states::limits::BANNER_COLUMNS;
use pinch_states::render::template;
use pinch_value::{Map, Value, map};
use tempfile::TempDir;

fn job() -> (TempDir, Cx) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().display();
    let config = format!(
        "id: pi\nfile_client: local\nroot_dir: {root}\nfile_roots: {{base: [{root}/tree]}}"
    );
    fs::create_dir_all(folder.path().join("tree/app/deep")).unwrap();
    for (path, text) in [
        ("minion", &*config),
        ("tree/app/defaults.yaml", "port: {tls: 8883}"),
        ("tree/app/deep/data.sls", "n: {{ n + 1 }}"),
        ("tree/again.sls", "{{ salt.slsutil.renderer('salt://again.sls') }}"),
    ] {
        fs::write(folder.path().join(path), text).unwrap();
    }
    let config = Config::load(Role::Agent, Some(folder.path())).unwrap().config;
    let cx = Cx::new(
        config,
        Arc::default(),
        Registry(&[pinch_states::MODULES]),
        Arc::new(Detached),
        None,
    );
    (folder, cx)
}

/// What `salt.CALL` prints, or the error.
fn printed(call: &str) -> String {
    let (_folder, cx) = job();
    template(&cx, &format!("{{{{ salt.{call} }}}}"), "salt://t.j2?saltenv=base", "base", Map::new())
        .unwrap_or_else(|error| error.into_message())
}

#[test]
fn templates_can_look_into_the_tree() {
    for (call, wanted) in [
        ("slsutil.renderer('salt://app/deep/data.sls', n=1)", "{'n': 2}"),
        ("slsutil.renderer(string='{{ 1 }}', default_renderer='jinja')", "1"),
        ("slsutil.findup('app/deep', ['none', 'defaults.yaml'])", "app/defaults.yaml"),
        ("slsutil.file_exists('app')", "False"),
        ("slsutil.dir_exists('app/deep')", "True"),
        ("defaults.get('app:port:tls')", "8883"),
        ("defaults.get('none:port', 5)", "5"),
    ] {
        assert_eq!(printed(call), wanted);
    }
}

#[test]
fn a_file_that_renders_itself_is_refused() {
    assert!(printed("slsutil.renderer('salt://again.sls')").contains("deep"));
}

#[test]
fn data_is_merged_and_serialized() {
    for (call, wanted) in [
        ("slsutil.merge({'a': {'b': 1}}, {'a': {'c': 2}})", "{'a': {'b': 1, 'c': 2}}"),
        ("slsutil.merge({'a': {'b': 1}}, {'a': {'c': 2}}, 'overwrite')", "{'a': {'c': 2}}"),
        ("slsutil.merge({'a': 1}, {'a': 2, 'b': 3}, 'list')", "{'a': [1, 2]}"),
        ("slsutil.merge_all([{'l': [1]}, {'l': [2]}], merge_lists=True)", "{'l': [1, 2]}"),
        ("slsutil.serialize('yaml', {'z': 'é', 'a': [{'b': 1}]})", "a:\n- {b: 1}\nz: \"\\xE9\""),
        ("slsutil.deserialize('json', '[null]')", "[None]"),
        ("slsutil.boolstr(0, false='no')", "no"),
        (
            "slsutil.mrege({}, {})",
            "t.j2:1: 'slsutil.mrege' is not available. (did you mean \"slsutil.merge\"?)",
        ),
    ] {
        assert_eq!(printed(call), wanted);
    }
}

#[test]
fn merging_gives_the_same_inside_a_template_and_out() {
    let (_folder, cx) = job();
    let first = map! { "x" => map! { "l" => vec![1], "own" => 1 } };
    let second = map! { "x" => map! { "l" => vec![2, 1] }, "l" => vec![3] };
    for function in ["defaults.merge", "defaults.update", "slsutil.update"] {
        let positional: Vec<Value> = vec![first.clone().into(), second.clone().into()];
        let inside =
            printed(&format!("{function}({}, {}, merge_lists=True)", positional[0], positional[1]));
        let outside = cx.call(function, Args { positional, named: map! { "merge_lists" => true } });
        assert_eq!(inside, outside.unwrap().to_string());
    }
}

#[test]
fn a_banner_fills_its_width_up_to_the_limit() {
    let banner = printed("slsutil.banner(13, ' *', '-', '/*', ' */', 'Hi', 'one two three')");
    let wanted = "/*\n *----------*\n *          *\n *    Hi    *\n *          *\n * one two  *\n * three    *\n *----------*\n */";
    assert_eq!(banner, wanted);
    assert!(printed(&format!("slsutil.banner({BANNER_COLUMNS})")).starts_with('#'));
    assert!(printed(&format!("slsutil.banner({BANNER_COLUMNS} + 1)")).contains("at most"));
}
