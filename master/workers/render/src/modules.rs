//! A site's own `_pillar` and `_returners` modules, and Salt's through `salt_python`.

use pinch_custom::{Kind, bridge};
use pinch_runtime::{Args, Cx, ErrorKind, Result};
use pinch_value::Value;

/// A function that has been found.
pub(crate) struct Provider<'a> {
    kind: Kind,
    function: &'a str,
    /// It is Salt's own, reached through `salt_python`.
    is_bridged: bool,
}

pub(crate) fn find<'a>(cx: &Cx, kind: Kind, function: &'a str) -> Result<Option<Provider<'a>>> {
    let is_bridged = !has(cx, kind, function)?;
    if is_bridged {
        match bridge::loads(cx, kind.name(), function) {
            Err(error) if error.kind == ErrorKind::Unavailable => return Ok(None),
            loaded => loaded?,
        }
    }
    Ok(Some(Provider { kind, function, is_bridged }))
}

impl Provider<'_> {
    pub fn call(&self, cx: &Cx, args: Args) -> Result<Value> {
        let returned = match self.is_bridged {
            true => bridge::call(cx, self.kind.name(), self.function, args, None),
            false => pinch_custom::run(cx, self.kind, self.function, args),
        };
        Ok(returned?.value)
    }
}

/// Whether a module defines this function.
fn has(cx: &Cx, kind: Kind, function: &str) -> Result<bool> {
    sync_if_missing(cx, kind, function)?;
    pinch_custom::defines(cx, kind, function)
}

/// A module that the configuration names and nobody has synced is synced from `base`, so a new
/// master needs no first `saltutil.sync_all`.
pub(crate) fn sync_if_missing(cx: &Cx, kind: Kind, function: &str) -> Result<()> {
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
    Ok(())
}
