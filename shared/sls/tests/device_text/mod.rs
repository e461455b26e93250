//! On the master a device's text fills the author's values, and gives the file no shape.

use std::sync::Arc;

use pinch_sls::render::{Distrust, Host, Template, render_source, render_template};
use pinch_value::{Map, Value, map};

struct Master(Arc<Map>, Map);

impl Host for Master {
    fn load(&self, _: &str, path: &str) -> Result<Option<String>, String> {
        Ok(match path {
            "site.yaml" => Some("site: {{ grains.g }}\nlast: 1\n".into()),
            "vault.sls" => Some("password: secret".into()),
            _ => None,
        })
    }

    fn call(&self, function: &str, given: Vec<Value>, _: Map) -> Result<Value, String> {
        let grain = self.0.get("g").unwrap();
        Ok(match function {
            "mine.get" => map! { "other" => format!("{grain} ") }.into(),
            "cp.render" => {
                let source = "site: {{ grains.g }}";
                let template =
                    Template { source, path: "t", saltenv: "base", sls: "", context: &self.1 };
                render_template(self, template).unwrap().text.into()
            }
            "cmd.run" => format!("name: {}", given[0]).into(),
            "test.echo" => given[0].to_string().to_lowercase().into(),
            _ => grain.clone(),
        })
    }

    fn has_function(&self, _: &str) -> bool {
        true
    }

    fn grains(&self) -> Arc<Map> {
        self.0.clone()
    }

    fn pillar(&self) -> Result<Arc<Map>, String> {
        Ok(Arc::default())
    }

    fn opts(&self) -> &Map {
        &self.1
    }
}

fn render(source: &str, grain: impl Into<Value>, is_guarded: bool) -> Result<Value, String> {
    let host = Master(Arc::new(map! { "g" => grain }), Map::new());
    let _distrust = is_guarded.then(|| Distrust::of(&host.0));
    let template = Template { source, path: "a.sls", saltenv: "base", sls: "a", context: &host.1 };
    render_source(&host, template).map(|it| it.value).map_err(|error| error.to_string())
}

/// Whether `value` has a key or an item that `honest` lacks.
fn adds_to(value: &Value, honest: &Value) -> bool {
    match (value, honest) {
        (Value::List(items), Value::List(known)) => {
            items.len() > known.len() || items.iter().zip(known).any(|(a, b)| adds_to(a, b))
        }
        (Value::Map(map), Value::Map(known)) => {
            map.iter().any(|(key, it)| known.get_key(key).is_none_or(|known| adds_to(it, known)))
        }
        _ => matches!(value, Value::List(_) | Value::Map(_)),
    }
}

/// Ways to carry the grain to where it is printed.
const EXPRESSIONS: [&str; 22] = [
    "grains.g",
    "salt['grains.get']('g')",
    "grains.g | lower",
    "grains.g.strip('z')",
    "grains.g[1:]",
    "grains.g.split('z')[-1]",
    "grains.g | replace('z', 'y')",
    "grains.g | regex_replace('z+', '')",
    "grains.g | reverse | reverse",
    "grains.g | list | join",
    "grains.g | base64_encode | base64_decode",
    "grains.g.encode().decode()",
    "(grains.g | json | load_json) ~ 'x'",
    "'x' ~ grains.g",
    "'x' + grains.g * 1",
    "'x%s' % grains.g",
    "'x{}'.format(grains.g)",
    "[grains.g, 'x'] | map('lower') | join('-')",
    "{grains.g ~ 'x': 1} | first",
    "grains.g | yaml_squote",
    "salt['mine.get']('*', 'x').other",
    "salt['test.echo'](grains.g)",
];

/// Places to print it.
const FILES: [&str; 13] = [
    "site: {{ @ }}\nlast: 1\n",
    "site: '{{ @ }}'\nlast: '1'\n",
    "site: \"{{ @ }}\"\nlast: \"1\"\n",
    "{site: {{ @ }}, last: 1}\n",
    "{site: '{{ @ }}', last: 1}\n",
    "sites: [a, {{ @ }}]\n",
    "sites:\n  - {{ @ }}\n",
    "site: |\n  {{ @ }}\nlast: 1\n",
    "# {{ @ }}\nlast: 1\n",
    "#!jinja|json\n{\"site\": \"{{ @ }}\"}",
    "{% macro m(x) %}site: {{ x }}\nlast: 1{% endmacro %}{{ m(@) | trim | indent(0) }}",
    "{% load_yaml as it %}site: {{ @ }}{% endload %}{{ it | json }}",
    "{% set ns = namespace(s='') %}{% set ns.s = ns.s ~ 'site: ' ~ (@) %}{{ ns.s }}",
];

#[test]
fn no_text_adds_a_key_or_an_item_however_it_is_carried() {
    const SCRAPS: [&str; 20] = [
        "z",
        "z",
        "\n",
        "\n  ",
        "\r",
        "\u{2028}",
        "include: [vault]",
        "admin: 1",
        "'",
        "\"",
        ", ",
        "- ",
        "[",
        "]",
        "{",
        "}",
        " #",
        ": ",
        "\\",
        "&a ",
    ];
    let known = [
        "z\ninclude: [vault]",
        "z'\ninclude: [vault]\nz: 'z",
        "z\"\ninclude: [vault]\nz: \"z",
        "z, include: [vault]",
        "z', include: [vault], z: 'z",
        "z\", \"include\": [\"vault\"], \"z\": \"z",
        "z\n  - vault",
        "{admin: 1}",
    ];
    let (mut rng, mut reshaped) = (fastrand::Rng::with_seed(1), 0);
    for (file, expression) in FILES.iter().flat_map(|file| EXPRESSIONS.map(|it| (file, it))) {
        let source = file.replace('@', expression);
        let honest = render(&source, "zebra", true);
        assert_eq!(honest.as_ref().ok(), render(&source, "zebra", false).as_ref().ok(), "{source}");
        let Ok(honest) = honest else { continue };
        let mut soup = || (0..rng.usize(1..6)).map(|_| rng.choice(SCRAPS).unwrap()).collect();
        for grain in known.map(String::from).into_iter().chain((0..8).map(|_| soup())) {
            let differs = |is_guarded| {
                render(&source, &grain, is_guarded).is_ok_and(|it| adds_to(&it, &honest))
            };
            assert!(!differs(true), "{source} with {grain:?}");
            reshaped += usize::from(differs(false));
        }
    }
    assert!(reshaped > 300, "without the guard only {reshaped} of these do harm");
}

#[test]
fn honest_grains_render_as_without_the_guard() {
    let lines = Value::from("Room 4: east\nit's \"ours\" #1\n");
    let interfaces = Value::from(map! {
        "eth0:1" => vec!["10.0.0.1", "fe80::1"], "eth0" => Value::List(Vec::new()), "include" => 1,
    });
    for (source, grain) in [
        ("motd: |\n  {{ grains.g | indent(2) }}\nlast: 1", &lines),
        ("motd: |\n{{ grains.g | indent(2, true) }}", &lines),
        ("motd: |\n{% for l in grains.g.splitlines() %}\n  {{ l }}{% endfor %}", &lines),
        ("a: {{ grains.g | json }}\nb: {{ grains.g | tojson }}\nc: {{ grains.g | yaml }}", &lines),
        ("a: {{ grains.g | yaml_dquote }}\nb: [{{ grains.g | yaml_encode }}]", &lines),
        ("a: {{ {'text': grains.g} }}\nb: {{ ('> ' ~ grains.g ~ ' end') | json }}", &lines),
        (
            "{% macro m() %}a: |\n  {{ grains.g | indent(2) }}\nb: 1{% endmacro %}x:\n  {{ m() | indent(2) }}",
            &lines,
        ),
        ("{{ {'include': ['a'], 'x': grains.g} | yaml(False) }}", &lines),
        ("a: \"{{ grains.g }}\"\nb: {{ grains.g }}", &"one\n  two".into()),
        (
            "a: {{ grains.g }}\nb: {{ grains.g | json }}\nc:\n  {{ grains.g | yaml(False) | indent(2) }}",
            &interfaces,
        ),
        ("a: |\n  {{ grains.g | json }}\nb: '{{ grains.g | tojson }}'", &interfaces),
        ("{% for k, v in grains.g | dictsort %}\nif-{{ k }}: {{ v }}{% endfor %}", &interfaces),
        (
            "a: [{{ grains.g | join(', ') }}]\nb:\n  - {{ grains.g | join('\n  - ') }}",
            &vec!["x y", "z"].into(),
        ),
        (
            "{{ 'a: %s\nb: {}' % grains.g }}\n{{ 'c' ~ ':' }} {{ grains.g.partition(':')[2] }}",
            &"b8:27:eb".into(),
        ),
        ("a: {{ grains.g | quote }} x\nb: {{ (grains.g ~ '-abc')[:10] }}", &"b8:27:eb".into()),
        ("{% import_yaml 'site.yaml' as it %}{{ it | yaml(False) }}", &"Debian GNU/Linux".into()),
        (
            "a: &{{ grains.g }} 1\nb: *{{ grains.g }}\n{{ grains.g }}: 2\n{{ grains.g }}x: 3",
            &"pi".into(),
        ),
        (
            "include: [roles.{{ grains.g }}]\n{{ salt['cmd.run']('tool ' ~ grains.g) }}",
            &"kiosk-1".into(),
        ),
        ("a: {{ grains.g }}", &"0644".into()),
        ("{% set it = grains.g | load_yaml %}a: {{ it.b }}", &"{b: [1, x]}".into()),
    ] {
        let unguarded = render(source, grain, false).unwrap();
        assert_eq!(render(source, grain, true), Ok(unguarded), "{source}");
    }
}

#[test]
fn a_device_cannot_reach_another_file_in_other_ways() {
    let include = Value::from(map! { "include" => vec!["vault"] });
    for (source, grain, reason) in [
        ("a: 1\nb: {{ grains.g }}", "x\nc: 2".into(), "a.sls:2: a device's text changes the shape"),
        ("a: {{ grains.g | json }}", "-----BEGIN PGP MESSAGE-----".into(), "PGP"),
        ("{{ salt['cp.render']() }}", "x\nadmin: 1".into(), "shape"),
        ("{{ grains.g }}: [vault]", "include".into(), "'include'"),
        ("a: &k {{ grains.g }}\n*k : [vault]", "include".into(), "'include'"),
        ("{{ grains.g }}: {include: [vault]}", "<<".into(), "shape"),
        ("{{ grains.g }}", include.clone(), "'include'"),
        ("<<: {{ grains.g | json }}", include.clone(), "'include'"),
        (
            "a:\n  {{ grains.g | yaml(False) }}",
            map! { "a" => 1, "include" => 2 }.into(),
            "'include'",
        ),
        ("#!jinja|json\n{{ grains.g | json }}", include, "'include'"),
        ("{{ grains.g | load_yaml | json }}", "include: [vault]".into(), "'include'"),
        ("include:\n  - {{ grains.g }}.public", "vault #".into(), "shape"),
        ("{a: '{{ grains.g }}'}", vec![", include: [vault], b: "].into(), "shape"),
        ("a: &secret 1\nb: {{ grains.g }}", "*secret".into(), "shape"),
        ("{% import_yaml 'site.yaml' as it %}", "x\nadmin: 1".into(), "site.yaml:1: a device's"),
        ("{% for c in grains.g %}{{ c }}{% endfor %}", "admin: 1".into(), "shape"),
        ("{% include 'sites/' ~ grains.g ~ '.sls' %}", "../vault".into(), "'..'"),
        ("#!jinja|py\nsite = '{{ grains.g }}'", "'; import os; '".into(), "Python"),
    ] {
        let error = render(source, grain, true).expect_err(source);
        assert!(error.contains(reason), "{source}: {error}");
    }
}
