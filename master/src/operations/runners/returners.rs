//! The state of the returners.

use pinch_value::Map;

use super::runners;
use crate::operations::Operations;

runners! {
    on Operations;

    /// For each returner in use: how many events it is behind the log, how many it has lost or been
    /// spared, and why it fails if it does.
    "returners.status" fn status(cx) -> Map {
        Ok(cx.returners.status())
    }

    /// Gives up the returns that wait for a returner of `--return`. The next job that names it
    /// starts it afresh.
    "returners.forget" fn forget(cx, name: String) -> Map {
        match cx.returners.forget(&name) {
            true => Ok(cx.returners.status()),
            false => Err(format!("no job has asked for a returner named {name}")),
        }
    }
}
