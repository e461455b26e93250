//! Templates with other files, functions and the device's data; and where errors are placed.

mod fixture;

use std::sync::Arc;

use fixture::Device;
use pinch_value::map;

fn device() -> Device {
    let files = &[
        (
            "lib/own.jinja",
            "{% set dir = tpldir %}{% set seen = outer is defined %}{% set l = [] %}",
        ),
        ("app/near.jinja", "near {{ outer }}{% set outer = 0 %}\n"),
        ("app/broken.jinja", "{% macro m() %}\n\n{{ nope }}{% endmacro %}"),
        ("app/bad.yaml", "{# one\ntwo #}\na: 1\n{{ 'a' }}: 2\n"),
        ("base.j2", "<{% block a %}base{% endblock %}>"),
        ("middle.j2", "{% extends 'base.j2' %}lost{% block a %}{{ super() }} middle{% endblock %}"),
    ];
    let pillar = Arc::new(map! { "app" => map! { "z" => 1, "a" => vec![1] } });
    Device { files, pillar, ..Device::default() }
}

#[test]
fn an_import_without_context_runs_once_in_its_own_folder() {
    let text = device().text(
        "{% set outer = 1 %}{% import 'lib/own.jinja' as a %}{% do a.l.append(1) %}\
         {% import 'lib/own.jinja' as b %}{% import 'lib/own.jinja' as c with context %}\
         {{ [b.dir, b.seen, b.l] }} {{ [c.dir, c.seen, c.l] }}",
    );
    assert_eq!(text, "['lib', False, [1]] ['app', True, []]");
}

#[test]
fn an_include_sees_the_variables_and_cannot_change_them() {
    let text =
        device().text("{% set outer = 1 %}{% include ['gone', './near.jinja'] %} {{ outer }}");
    assert_eq!(text, "near 1 1");
}

#[test]
fn a_path_cannot_leave_the_roots() {
    assert!(device().text("{% include '../../base.j2' %}").contains("is not found"));
    assert_eq!(device().text("{% include '../base.j2' %}"), "<base>");
}

#[test]
fn blocks_override_along_a_chain_of_parents() {
    let source = "{% extends 'middle.j2' %}{% set v = 'own' %}{% block a %}{{ super() }} {{ v }}{% endblock %}";
    assert_eq!(device().text(source), "<base middle own>");
}

#[test]
fn functions_are_reached_by_either_spelling() {
    let text = device()
        .text("{{ salt['test.arg'](1, k=(2,)) }} {{ salt.test.arg().args }} {{ salt.get('a.b') }}");
    assert_eq!(text, "{'args': [1], 'kwargs': {'k': [2]}} [] None");
}

#[test]
fn merging_in_place_is_seen_through_every_alias() {
    let text = device().text(
        "{% set d = {'a': {'l': [1]}} %}{% set inner = d.a %}\
         {% do salt['defaults.merge'](d, {'a': {'l': [1, 2]}}, merge_lists=True) %}\
         {% do salt['defaults.merge'](d, {'a': {'copy': 1}}, in_place=False) %}\
         {% do salt['slsutil.update'](d, {'a': {'b': 2}}) %}{{ inner }}",
    );
    assert_eq!(text, "{'l': [1, 2], 'b': 2}");
}

#[test]
fn a_later_file_sees_what_an_earlier_one_did_to_the_pillar() {
    let device = device();
    device.text("{% do pillar.app.a.append(2) %}{% do salt['pillar.get']('app:a').append(3) %}");
    let text = device.text("{{ pillar.app | yaml }} {{ salt['pillar.get']('app:a') }}");
    assert_eq!(text, "{z: 1, a: [1, 2]} [1, 3]");
}

#[test]
fn device_data_is_not_rendered_and_is_told_from_the_template() {
    let output = device().render("a: {{ grains.note }}\n{% include 'base.j2' %}").unwrap();
    assert_eq!(output.text, "a: {{ 6 * 7 }}\n<base>");
    let computed: Vec<_> = output.computed().map(|(range, _)| &output.text[range]).collect();
    assert_eq!(computed, ["{{ 6 * 7 }}"]);
}

#[test]
fn each_line_of_output_knows_its_line_of_the_template() {
    let source =
        "{% for x in 'ab' -%}\n{{ x }}:\n  {{ 'one\\ntwo' }}\n{% endfor %}\n{# gone\n#}end\n";
    let places = device().render(source).unwrap().places();
    assert_eq!(places.iter().map(|place| place.line).collect::<Vec<_>>(), [2, 3, 3, 2, 3, 3, 4, 6]);
}

#[test]
fn an_error_names_the_file_and_line_that_the_user_wrote() {
    for (source, start) in [
        ("\n{{ nope }}", "app/init.sls:2: Jinja variable 'nope' is undefined"),
        ("\n{% if 1 %}\n\n", "app/init.sls:2: this tag is never closed with 'endif'"),
        ("{% if 0 %}\n{% elif nope %}{% endif %}", "app/init.sls:2: "),
        (
            "{% set d = {\n'a': 1,\n'b': 1 | jsno,\n} %}",
            "app/init.sls:3: no filter is named 'jsno' (did you mean \"json\"?)",
        ),
        ("{% from 'app/broken.jinja' import m %}{{ m() }}", "app/broken.jinja:3: "),
        ("{% import_yaml 'app/bad.yaml' as d %}", "app/bad.yaml:4: "),
        ("\n{% load_yaml as d %}\na: 1\na: 2\n{% endload %}", "app/init.sls:4: "),
        ("{{ salt['test.exception']() }}", "app/init.sls:1: test.exception: it went wrong"),
        ("#jinja2: {}\n{{ salt.no.such() }}", "app/init.sls:2: 'no.such' is not available"),
    ] {
        let text = device().text(source);
        assert!(text.starts_with(start), "{source}: {text}");
    }
}

#[test]
fn the_options_set_whitespace_and_strictness() {
    let opts =
        map! { "allow_undefined" => true, "jinja_sls_env" => map! { "trim_blocks" => true } };
    assert_eq!(
        Device { opts, ..device() }.text("{% if not nope %}\n[{{ nope }}]{% endif %}"),
        "[]"
    );
}

#[test]
fn what_is_unsupported_is_found_in_branches_that_do_not_run() {
    let source = "{% if 0 %}\n{{ 1 | no_such }}\n{{ salt.a.b(1 is prime) }}\n{{ salt['test.arg']() }}{% endif %}";
    let found = pinch_jinja::survey(&device(), source, "a.sls").unwrap();
    assert_eq!(found.iter().map(|used| used.line).collect::<Vec<_>>(), [2, 3, 3, 4]);
    assert!(found.iter().all(|used| used.reach == pinch_jinja::Reach::NotHere));
}
