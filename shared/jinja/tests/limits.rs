//! Runaway templates are refused, on a test thread's small stack and without optimisation.

mod fixture;

use fixture::Device;
use pinch_jinja::limits::{
    CHAIN_LINKS, FORMAT_DIGITS, FUEL, JSON_INDENT, RANGE_ITEMS, SYNTAX_DEPTH, TEXT_BYTES,
    VALUE_DEPTH,
};
use pinch_value::{Map, map};

#[track_caller]
fn refused(source: &str, reason: &str) {
    let files = &[
        ("include", "{% include 'include' %}"),
        ("import", "{% import 'import' as again %}"),
        ("extends", "{% extends 'extends' %}"),
    ];
    let text = Device { files, ..Device::default() }.text(source);
    assert!(text.contains(reason), "{source:.200}: {text:.200}");
}

#[track_caller]
fn holds_at(limit: usize, source: impl Fn(usize) -> String, reason: &str) {
    Device::default().render(&source(limit)).unwrap();
    refused(&source(limit + 1), reason);
}

fn nested(levels: usize) -> String {
    format!(
        "{{% set ns = namespace(l=1) %}}{{% for _ in range({levels}) %}}{{% set ns.l = [ns.l] %}}{{% endfor %}}"
    )
}

#[test]
fn each_size_is_allowed_up_to_its_limit() {
    holds_at(RANGE_ITEMS, |count| format!("{{% do range({count}) %}}"), "items");
    holds_at(TEXT_BYTES, |count| format!("{{% do 'a' * {count} %}}"), "MiB");
    holds_at(FORMAT_DIGITS, |count| format!("{{{{ '%.{count}f' % 1 }}}}"), "digits");
    holds_at(JSON_INDENT, |count| format!("{{{{ [1] | json(indent={count}) }}}}"), "indent");
    holds_at(CHAIN_LINKS, |count| format!("{{{{ 1{} }}}}", " + 1".repeat(count)), "in a row");
    holds_at(VALUE_DEPTH, |levels| nested(levels) + "{{ ns.l | json }}", "nested");
    let brackets =
        |depth: usize| format!("{{{{ {}1{} }}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    holds_at(SYNTAX_DEPTH, brackets, "nested");
}

#[test]
fn deep_syntax_is_refused() {
    for opener in ["(", "-", "not ", "1 if 1 else ", "f(", "1 | f(", "a[", "{1: ", "1 is f "] {
        let text = Device::default().text(&format!("{{{{ {} }}}}", opener.repeat(10_000)));
        assert!(text.starts_with("app/init.sls:1: "), "{opener}: {text}");
    }
    refused(&format!("{{{{ {}1{} }}}}", "f(".repeat(10_000), ")".repeat(10_000)), "nested");
    refused(&"{% if 1 %}".repeat(10_000), "nested");
}

#[test]
fn endless_recursion_is_refused() {
    refused("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recursion");
    refused("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", "recursion");
    refused("{% block a %}{{ self.a() }}{% endblock %}", "recursion");
    refused("{% include 'include' %}", "recursion");
    refused("{% include 'import' %}", "recursion");
    refused("{% include 'extends' %}", "too much work");
}

#[test]
fn a_list_that_contains_itself_is_refused() {
    for usage in
        ["l", "l | json", "l | flatten", "l == m", "l < m", "salt['test.arg'](l)", "[l] | unique"]
    {
        let cycles = "{% set l, m = [], [] %}{% do l.append(l), m.append(m) %}";
        refused(&format!("{cycles}{{{{ {usage} }}}}"), "contains itself");
    }
}

#[test]
fn a_very_deep_list_is_freed_without_recursion() {
    assert_eq!(Device::default().text(&(nested(RANGE_ITEMS) + "done")), "done");
}

#[test]
fn too_much_work_is_refused() {
    for source in [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% set l = [1] %}{% for _ in range(64) %}{% do l.extend(l) %}{% endfor %}",
        "{% set ns = namespace(l=[]) %}{% for _ in range(64) %}{% set ns.l = [ns.l, ns.l] %}{% endfor %}{{ ns.l | json }}",
        "{{ [1] * 999999999999 }}",
        "{{ range(30) | permutations }}",
        "{{ '10.0.0.0/8' | network_hosts }}",
    ] {
        refused(source, "too much work");
    }
    assert_eq!(Device::default().text("{{ 1 }}"), "1", "the next render has its own allowance");
}

#[test]
fn huge_texts_and_numbers_are_refused() {
    refused(
        "{% set ns = namespace(s='a') %}{% for _ in range(64) %}{% set ns.s = ns.s ~ ns.s %}{% endfor %}",
        "MiB",
    );
    refused("{{ '%999999999999d' % 1 }}", "MiB");
    refused("{{ ('a' * 99999).replace('a', 'b' * 99999) }}", "MiB");
    refused("{{ 9 ** 9999 }}", "64 bits");
}

/// Were each round to pay for all the rounds before it, these would pass the limit many times over.
#[test]
fn a_loop_builds_a_text_or_a_list_at_a_cost_in_step_with_its_length() {
    for (start, round, length) in [
        ("''", "{% set ns.x = ns.x ~ '10.0.0.1 device-' ~ n % 10 ~ '.example.org\\n' %}", 600_000),
        ("''", "{% set ns.x = ns.x + 'ab' + 'cd' %}", 80_000),
        ("''", "{% set ns.x = ns.x ~ (',' if ns.x else '') ~ 'abcd' %}", 99_999),
        ("[]", "{% set ns.x = ns.x + [n] %}", 20_000),
        (
            "[]",
            "{% if 'd' ~ n // 2 not in ns.x %}{% do ns.x.append('d' ~ n // 2) %}{% endif %}",
            10_000,
        ),
        ("[]", "{% if n not in ns.x %}{% set ns.x = ns.x + [n] %}{% endif %}", 20_000),
    ] {
        let source = format!(
            "{{% set ns = namespace(x={start}) %}}{{% for n in range(20000) %}}{round}{{% endfor %}}\
             {{{{ ns.x | length }}}}"
        );
        assert_eq!(Device::default().text(&source), length.to_string(), "{round}");
    }
}

#[test]
fn a_template_pays_only_for_the_pillar_that_it_reads() {
    let hosts: Map = (0..20_000).map(|n| (format!("h{n}"), map! { "ip" => n })).collect();
    let device = Device { pillar: map! { "hosts" => hosts }.into(), ..Device::default() };
    // All the work that is allowed but for this much, which is far less than a copy would take.
    let spent = format!("{{% do 'a' | batch({}) %}}", FUEL - 1000);
    let read =
        "{{ pillar.hosts.h7.ip }} {{ salt['pillar.get']('hosts:h8') }} {{ pillar.hosts | length }}";
    assert_eq!(device.text(&format!("{spent}{read}")), "7 {'ip': 8} 20000");
    assert!(
        device.text(&format!("{spent}{{{{ pillar.hosts | last }}}}")).contains("too much work")
    );
}

#[test]
fn a_fleet_is_searched_once_for_each_of_its_devices() {
    let fleet = "{% set d = {} %}{% for n in range(4000) %}{% do d.update({'device-' ~ n: [n]}) %}\
        {% endfor %}{% set names = d | list %}{% set text = names | join(' .example.org\\n') %}";
    for question in
        ["name in d.keys()", "name in text", "names.index(name) >= 0", "text.find(name) >= 0"]
    {
        let count = format!("{{% for name in d if {question} %}}.{{% endfor %}}");
        assert_eq!(
            Device::default().text(&format!("{fleet}{count}")),
            ".".repeat(4000),
            "{question}"
        );
    }
    let joined = "{{ d.values() | sum(start=[]) | length }}";
    assert_eq!(Device::default().text(&format!("{fleet}{joined}")), "4000");
}
