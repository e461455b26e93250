//! A site's own `_pillar` and `_returners` modules.

use pinch_custom::Kind;
use pinch_runtime::{Cx, Result};

/// Whether a module defines this function. One that the configuration names and nobody has synced
/// is synced from `base`, so a new master needs no first `saltutil.sync_all`.
pub(crate) fn has(cx: &Cx, kind: Kind, function: &str) -> Result<bool> {
    if !pinch_custom::is_synced(cx.config(), kind, function.split('.').next()) {
        let base = ["base".to_owned()];
        // Modules that were synced from other environments are not to be lost over a misspelt name.
        if !pinch_custom::is_synced(cx.config(), Kind::Utils, None) {
            pinch_custom::sync(cx, &[Kind::Utils], &base)?;
        }
        let prefix = [kind.folder(), function.split('.').next().unwrap_or_default()].concat();
        if !pinch_custom::is_synced(cx.config(), kind, None)
            || !cx.files().list("base", &prefix)?.files.is_empty()
        {
            pinch_custom::sync(cx, &[kind], &base)?;
        }
    }
    pinch_custom::defines(cx, kind, function)
}
