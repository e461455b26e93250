//! `sdb://PROFILE/KEY` in the master's configuration, which keeps secrets out of that file.

use pinch_config::Config;
use pinch_runtime::{Cx, args};
use pinch_value::{Map, Value};

/// The configuration with each such value looked up, as the master starts and at each reload. One
/// that cannot be looked up stays as it is, since it may be for a setting that nothing reads.
pub fn with_sdb_values(config: &Config) -> Result<Config, String> {
    let cx = crate::tasks::context(config.clone(), Map::new());
    // A profile may be sought in the pillar too, and no template may run in the daemon.
    cx.set_pillar(Map::new());
    let mut all = config.map().clone();
    all.iter_mut().for_each(|(_, value)| look_up(&cx, value));
    let config = config.with_map(all);
    crate::check(&config).map(|()| config)
}

fn look_up(cx: &Cx, value: &mut Value) {
    match value {
        Value::List(items) => items.iter_mut().for_each(|item| look_up(cx, item)),
        Value::Map(map) => map.iter_mut().for_each(|(_, item)| look_up(cx, item)),
        Value::Str(uri) if uri.starts_with("sdb://") => {
            match cx.call("sdb.get", args![&*uri; strict = true]) {
                Ok(found) => *value = found,
                Err(error) => log::warn!("cannot look up {uri}: {error}"),
            }
        }
        _ => {}
    }
}
