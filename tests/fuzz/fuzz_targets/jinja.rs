//! Any template renders or is refused. The guard against a device's text changes no output: it can
//! only refuse. The input is the template and, after a NUL, the grain `g`.

#![no_main]

use std::sync::Arc;

use libfuzzer_sys::fuzz_target;
use pinch_jinja::untrusted::{self, Distrust};
use pinch_jinja::{Host, Template};
use pinch_value::{Map, Value, map};

struct Device {
    source: String,
    grains: Arc<Map>,
    opts: Map,
}

impl Host for Device {
    fn load(&self, _: &str, path: &str) -> Result<Option<String>, String> {
        Ok(match path {
            "a" => Some(self.source.clone()),
            "b" => Some("{% set x = [1] %}{% block a %}k: {{ grains.g }}{% endblock %}".into()),
            _ => None,
        })
    }

    fn call(&self, _: &str, positional: Vec<Value>, named: Map) -> Result<Value, String> {
        Ok(map! { "args" => positional, "kwargs" => named }.into())
    }

    fn has_function(&self, function: &str) -> bool {
        function.len() < 12
    }

    fn grains(&self) -> Arc<Map> {
        self.grains.clone()
    }

    fn pillar(&self) -> Result<Arc<Map>, String> {
        Ok(Arc::new(map! { "a" => map! { "b" => vec![map! { "c" => 1 }], 2 => "é" } }))
    }

    fn opts(&self) -> &Map {
        &self.opts
    }
}

fuzz_target!(|input: &str| {
    let (source, grain) = input.split_once('\0').unwrap_or((input, "a: b"));
    let device =
        Device { source: source.into(), grains: Arc::new(map! { "g" => grain }), opts: Map::new() };
    let template = Template { source, path: "a", saltenv: "base", sls: "a", context: &device.opts };
    let _ = pinch_jinja::survey(&device, source, "a");
    let Ok(plain) = pinch_jinja::render(&device, template) else { return };
    plain.places();
    let _distrust = Distrust::of(&device.grains);
    if let Ok(guarded) = pinch_jinja::render(&device, template) {
        let varies = ["rand", "gen_mac", "strftime", "date_format"];
        assert!(guarded.text == plain.text || varies.iter().any(|it| source.contains(it)));
        let _ = untrusted::check(&guarded.text, guarded.shadow.as_deref());
    }
});
