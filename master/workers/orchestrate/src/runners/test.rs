//! Runners to try things with.

use std::time::Duration;

use pinch_runtime::{Extra, Rest, functions};
use pinch_value::{Map, map};

functions! {
    /// Returns the arguments that it is given.
    Volatile "test.arg" fn arg(_cx, args: Rest, kwargs: Extra) -> Map {
        Ok(map! { "args" => args.0, "kwargs" => kwargs.0 })
    }

    /// Waits this many seconds, and returns `True`.
    Volatile "test.sleep" fn sleep(_cx, s_time: Duration = Duration::from_secs(10)) -> bool {
        std::thread::sleep(s_time);
        Ok(true)
    }
}
