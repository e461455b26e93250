//! Pipelines of renderers, and the way back from rendered data to the user's lines.

mod device_text;

use std::sync::Arc;

use pinch_sls::render::{Error, Host, Rendered, render_sls};
use pinch_value::{Map, Value, map};

/// A tree of one file, `a.sls`.
struct OneFile(&'static str, Map);

impl Host for OneFile {
    fn load(&self, _: &str, path: &str) -> Result<Option<String>, String> {
        Ok((path == "a.sls").then(|| self.0.into()))
    }

    fn call(&self, function: &str, _: Vec<Value>, _: Map) -> Result<Value, String> {
        Err(self.unavailable(function))
    }

    fn has_function(&self, _: &str) -> bool {
        false
    }

    fn grains(&self) -> Arc<Map> {
        Arc::default()
    }

    fn pillar(&self) -> Result<Arc<Map>, String> {
        Ok(Arc::default())
    }

    fn opts(&self) -> &Map {
        &self.1
    }

    fn python(&self, source: &str, _: &str, context: &Map) -> Result<Value, String> {
        Ok(map! { "source" => source, "sls" => context.get("sls") }.into())
    }
}

fn render(source: &'static str) -> Result<Rendered, Error> {
    render_sls(&OneFile(source, Map::new()), "base", "a", "a.sls", &Map::new())
}

#[test]
fn the_first_line_names_the_renderers() {
    for (source, wanted) in [
        ("a: {{ 1 + 1 }}", "{'a': 2}"),
        ("#!/bin/sh\na: {{ 1 }}", "{'a': 1}"),
        ("\u{feff}#!yaml\r\na: '{{ 1 }}'\r\n", "{'a': '{{ 1 }}'}"),
        ("#! jinja | json\n{\"a\": {{ 1 }}}", "{'a': 1}"),
        ("#!py\n{{ x }}", "{'source': '#!py\\n{{ x }}', 'sls': 'a'}"),
        ("#!json\n", "None"),
        ("", "None"),
    ] {
        assert_eq!(render(source).unwrap().value.to_string(), wanted);
    }
}

#[test]
fn the_renderer_option_is_the_default_pipeline() {
    let host = OneFile("a: '{{'", map! { "renderer" => "yaml" });
    let rendered = render_sls(&host, "base", "a", "a.sls", &Map::new()).unwrap();
    assert_eq!(rendered.value, map! { "a" => "{{" }.into());
}

#[test]
fn an_error_in_the_output_is_placed_in_the_template() {
    for (source, start) in [
        ("{% set x = [\n1] -%}\na: 1\n{{ 'a' }}: 2\n", "a.sls:4: "),
        ("#!jinja|json\n{#\n#}{\n\"a\" 1}", "a.sls:4: "),
        ("#!mako|yaml\n", "a.sls:1: the renderer 'mako' is not supported"),
        ("#!yaml|jinja\n", "a.sls:1: a pipeline is"),
    ] {
        let error = render(source).unwrap_err().to_string();
        assert!(error.starts_with(start), "{source}: {error}");
    }
}

#[test]
fn a_state_and_its_arguments_know_their_lines() {
    let source = "{% for id in 'xy' %}\n{{ id }}:\n  file.managed:\n{# a\nnote #}\n    - mode: 644\n{% endfor %}";
    let places = render(source).unwrap().places;
    let paths: [&[&str]; 3] =
        [&["y"], &["y", "file.managed", "mode"], &["y", "file.managed", "no"]];
    assert_eq!(paths.map(|path| places.of(path).line), [2, 6, 3]);
}
