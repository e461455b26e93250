//! Users' own modules, synced from real file roots and run as real processes.

mod executables;
mod python;
mod syncing;

use std::fs;
use std::sync::Arc;

use pinch_config::Config;
use pinch_runtime::{Args, Cx, Detached, Module, Registry, Report, Step, args, states};
use pinch_value::{Map, Value, map};
use tempfile::TempDir;

states! {
    /// Says whether this is a test run.
    "mock.present" fn present(step, name: String) {
        Ok(Report::unchanged(format!("{name} in a test run: {}", step.test)))
    }
}

const REGISTRY: Registry = Registry(&[
    pinch_modules::MODULES,
    pinch_modules::EXTRAS,
    pinch_custom::MODULES,
    &[Module::States(STATES)],
]);

/// A device with no master.
struct Device {
    root: TempDir,
    config: Config,
}

impl Device {
    /// With these files in its roots, and synced.
    fn with(files: &[(&str, &str)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let place = |name| Value::from(root.path().join(name).as_path());
        let config = Config::from(map! {
            "id" => "pi",
            "file_client" => "local",
            "file_roots" => map! { "base" => vec![place("srv")] },
            "cachedir" => place("cache"),
            "conf_dir" => place("etc"),
        });
        let device = Self { root, config };
        files.iter().for_each(|(path, text)| device.write(path, text));
        device.call("saltutil.sync_all", args![]).unwrap();
        device
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root.path().join("srv").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        pinch_os::durable::write(&path, text.as_bytes(), 0o644).unwrap();
    }

    fn job(&self) -> Cx {
        let grains = Arc::new(pinch_modules::grains::collect(&self.config));
        let cx = Cx::new(self.config.clone(), grains, REGISTRY, Arc::new(Detached), None);
        cx.set_pillar(map! { "site" => "north" });
        cx
    }

    /// One function as a job of its own.
    fn call(&self, name: &str, args: Args) -> Result<Value, String> {
        self.job().call(name, args).map_err(|error| error.into_message())
    }

    fn state(&self, name: &str, test: bool, args: Args) -> Result<Report, String> {
        let low: Map = map! { "__id__" => "the-id", "require" => vec!["other"] };
        let step =
            Step { cx: &self.job(), id: "the-id", sls: "s", saltenv: "base", test, low: &low };
        step.run_state(name, args).map_err(|error| error.into_message())
    }
}
