//! Compiles a pillar from `pillar_roots`: for a masterless device, and in the master's workers.

pub mod gpg;

use std::sync::Arc;

use pinch_config::Config;
use pinch_jinja::{Session, outside};
use pinch_roots::Roots;
use pinch_runtime::{Cx, files, functions};
use pinch_sls::render::{Host, Template};
use pinch_sls::top::Tree;
use pinch_value::{Map, Value};

use crate::render::CxHost;

/// The sources of `ext_pillar` that the master has built in.
pub const OUTSIDE_SOURCES: [&str; 7] =
    ["cmd_json", "cmd_yaml", "file_tree", "git", "gpg", "nodegroups", "stack"];

/// Functions whose result depends on nothing but their arguments and the device's grains and labels.
const REPEATABLE: &str = "grains.get grains.item grains.items grains.filter_by grains.has_value \
                          pillar.get pillar.decrypt slsutil.merge slsutil.update defaults.merge";

functions! {
    /// Says whether a file is beneath `pillar_roots`, in `saltenv` or in any environment. It is for
    /// pillar's own templates, which run where those are.
    Volatile "pillar.file_exists" fn file_exists(cx, path: String, saltenv: Option<String> = None) -> bool {
        let roots = Roots::pillar(cx.config());
        let names = saltenv.map_or_else(|| roots.environments(), |only| vec![only]);
        Ok(names.iter().any(|saltenv| roots.find(saltenv, &path).is_some()))
    }

    /// Compiles a pillar for this device from its own `pillar_roots`, and returns it unmasked.
    ///
    /// This is where a masterless device's pillar comes from.
    Volatile "pillar.compile" fn compile(cx, pillarenv: Option<String> = None) -> Map {
        let host = PillarHost::new(cx, cx.config().clone(), Map::new());
        let mut pillar = host.compile(pillarenv.as_deref());
        gpg::decrypt_configured(cx, &mut pillar);
        Ok(pillar)
    }

    /// Returns `data` with each PGP message in its text decrypted by this machine's `gpg_keydir`.
    ///
    /// This is the `gpg` renderer.
    Volatile "pillar.decrypt" fn decrypt(cx, data: Value) -> Value {
        let mut data = data;
        gpg::decrypt(cx, &mut data)?;
        Ok(data)
    }
}

/// A device's host, but for where its files come from.
pub struct PillarHost {
    id: String,
    roots: Roots,
    device: CxHost,
}

/// A context for the same device and job, in which whatever asks for the pillar gets `so_far`.
pub fn context_for(cx: &Cx, config: Config, so_far: Map) -> Cx {
    let jid = cx.jid().map(Into::into);
    let inner = Cx::new(config, cx.grains(), cx.registry(), cx.host().clone(), jid);
    inner.set_pillar(so_far);
    inner
}

impl PillarHost {
    /// Reads the `pillar_roots` of `config`. Its templates see `so_far` as the pillar.
    pub fn new(cx: &Cx, config: Config, so_far: Map) -> Self {
        let roots = Roots::pillar(&config);
        Self { id: cx.id().into(), roots, device: CxHost::new(&context_for(cx, config, so_far)) }
    }

    pub fn compile(&self, pillarenv: Option<&str>) -> Map {
        let list = |saltenv: &str| Ok(self.roots.list(saltenv, "")?.files);
        let tree = Tree { environments: &self.roots.environments(), list: &list };
        pinch_sls::pillar::compile(self, &tree, &self.id, pillarenv)
    }
}

impl Host for PillarHost {
    fn load(&self, saltenv: &str, path: &str) -> Result<Option<String>, String> {
        let Some(file) = self.roots.find(saltenv, path) else { return Ok(None) };
        let text = files::read_whole(&file, path).and_then(|bytes| files::text_of(bytes, path));
        text.map(Some).map_err(|error| error.into_message())
    }

    fn call(&self, function: &str, positional: Vec<Value>, named: Map) -> Result<Value, String> {
        if !function.starts_with("match.") && !REPEATABLE.split(' ').any(|it| it == function) {
            outside::note();
        }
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

    fn bridged(&self, pipeline: &str, template: Template<'_>) -> Option<Result<Value, String>> {
        outside::note();
        // This makes Salt look for a template's imports in `pillar_roots`.
        let mut context = template.context.clone();
        context.insert("_pillar_rend", true);
        self.device.bridged(pipeline, Template { context: &context, ..template })
    }

    fn python(&self, source: &str, path: &str, context: &Map) -> Result<Value, String> {
        outside::note();
        self.device.python(source, path, context)
    }
}
