//! Values that are kept outside the master's configuration.

use pinch_runtime::{args, functions};
use pinch_value::Value;

functions! {
    /// Returns the value of `sdb://PROFILE/KEY`, for a profile in the master's configuration.
    Volatile "sdb.get" fn get(cx, uri: String) -> Value {
        cx.call("sdb.get", args![uri])
    }
}
