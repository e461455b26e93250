//! Keeps a proxied device's jobs off its host.
//!
//! The guard takes the place of users' own modules, which are asked before the built-in ones. It
//! lists what is safe, so a built-in function that is added later is refused until it is named here.

use pinch_config::Config;
use pinch_custom::UsersOwn;
use pinch_runtime::{Args, Callable, Custom, Cx, Described, Output, Report, Result, Step};
use pinch_value::{Map, Value};

use crate::driver;

/// The openings of the names that touch only what is the device's own.
const SAFE_FUNCTIONS: &str = "beacons. config. defaults. event. grains. key. log. match. mine. \
    pillar. proxy. random. saltutil. schedule. slsutil. state. sys. test. cp.list_ cp.envs cp.cache_ \
    cp.is_cached cp.get_file_str hashutil.base64_ hashutil.md5_ hashutil.sha \
    file.apply_template_on_contents";

/// The `cmd` states do all their work through `cmd.*`, and so through the driver.
const SAFE_STATES: &str = "beacon. cmd. event. grains. module. schedule. test.";

fn is_safe(callable: Callable, name: &str) -> bool {
    let safe = if callable == Callable::State { SAFE_STATES } else { SAFE_FUNCTIONS };
    safe.split(' ').any(|opening| name.starts_with(opening))
}

pub(crate) struct Guard;

impl Custom for Guard {
    fn may_define(&self, config: &Config, function: &str) -> bool {
        !is_safe(Callable::Function, function) || UsersOwn.may_define(config, function)
    }

    fn defines(&self, cx: &Cx, callable: Callable, name: &str) -> Result<bool> {
        let is_built_in = match callable {
            Callable::Function => cx.registry().function(name).is_some(),
            Callable::State => cx.registry().state(name).is_some(),
        };
        if is_built_in && !is_safe(callable, name) {
            return Ok(true);
        }
        UsersOwn.defines(cx, callable, name)
    }

    fn run(&self, cx: &Cx, name: &str, args: Args, out: &mut dyn Output) -> Result<()> {
        match UsersOwn.defines(cx, Callable::Function, name)? {
            true => UsersOwn.run(cx, name, args, out),
            false => driver::run_mapped(cx, name, args, out),
        }
    }

    fn run_state(&self, step: &Step<'_>, name: &str, args: Args) -> Result<Report> {
        match UsersOwn.defines(step, Callable::State, name)? {
            true => UsersOwn.run_state(step, name, args),
            false => Ok(Report::failed(
                driver::refusal(name, "no _states module replaces it").into_message(),
            )),
        }
    }

    fn grains(&self, cx: &Cx) -> Map {
        let mut grains = UsersOwn.grains(cx);
        grains.extend(driver::grains(cx));
        grains
    }

    fn list(&self, cx: &Cx, callable: Callable) -> Vec<Described> {
        UsersOwn.list(cx, callable)
    }

    fn sync(&self, cx: &Cx, saltenvs: &[String]) -> Result<()> {
        UsersOwn.sync(cx, saltenvs)
    }

    fn reload(&self, cx: &Cx) {
        UsersOwn.reload(cx);
    }

    fn render(&self, cx: &Cx, source: &str, path: &str, context: &Map) -> Result<Value> {
        UsersOwn.render(cx, source, path, context)
    }
}
