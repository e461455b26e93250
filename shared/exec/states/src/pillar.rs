//! Compiles a pillar from `pillar_roots`: for a masterless device, and in the master's workers.

use std::sync::Arc;

use pinch_jinja::Session;
use pinch_roots::Roots;
use pinch_runtime::{Cx, files, functions};
use pinch_sls::render::Host;
use pinch_sls::top::Tree;
use pinch_value::{Map, Value};

use crate::render::CxHost;

functions! {
    /// Compiles a pillar for this device from its own `pillar_roots`, and returns it unmasked.
    ///
    /// This is where a masterless device's pillar comes from.
    Volatile "pillar.compile" fn compile(cx, pillarenv: Option<String> = None) -> Map {
        // In a context of their own, templates that ask for the pillar get an empty one.
        let jid = cx.jid().map(Into::into);
        let inner = Cx::new(cx.config().clone(), cx.grains(), cx.registry(), cx.host().clone(), jid);
        inner.set_pillar(Map::new());
        let host = PillarHost { roots: Roots::pillar(cx.config()), device: CxHost::new(&inner) };
        let list = |saltenv: &str| Ok(host.roots.list(saltenv, "")?.files);
        let tree = Tree { environments: &host.roots.environments(), list: &list };
        Ok(pinch_sls::pillar::compile(&host, &tree, cx.id(), pillarenv.as_deref()))
    }
}

/// A device's host, but for where its files come from.
struct PillarHost {
    roots: Roots,
    device: CxHost,
}

impl Host for PillarHost {
    fn load(&self, saltenv: &str, path: &str) -> Result<Option<String>, String> {
        let Some(file) = self.roots.find(saltenv, path) else { return Ok(None) };
        let text = files::read_whole(&file, path).and_then(|bytes| files::text_of(bytes, path));
        text.map(Some).map_err(|error| error.message)
    }

    fn call(&self, function: &str, positional: Vec<Value>, named: Map) -> Result<Value, String> {
        self.device.call(function, positional, named)
    }

    fn has_function(&self, function: &str) -> bool {
        self.device.has_function(function)
    }

    fn unavailable(&self, function: &str) -> String {
        self.device.unavailable(function)
    }

    fn session(&self) -> Option<&Session> {
        self.device.session()
    }

    fn grains(&self) -> Arc<Map> {
        self.device.grains()
    }

    fn pillar(&self) -> Result<Arc<Map>, String> {
        self.device.pillar()
    }

    fn opts(&self) -> &Map {
        self.device.opts()
    }

    fn python(&self, source: &str, path: &str, context: &Map) -> Result<Value, String> {
        self.device.python(source, path, context)
    }
}
