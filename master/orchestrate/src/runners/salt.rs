//! Runs a device's functions from a runner.

use pinch_runtime::{Args, Extra, Rest, functions};
use pinch_value::Map;

use crate::call;

functions! {
    /// Runs one of a device's functions on the master itself. It sees no pillar unless
    /// `with_pillar` is given. As in a template, `cmd.run` has a shell only with `python_shell`.
    Durable "salt.cmd" fn cmd(
        [cx, out], fun: String, args: Rest, with_pillar: bool = false, kwargs: Extra,
    ) {
        let cx = call::afresh(cx);
        if !with_pillar {
            cx.set_pillar(Map::new());
        }
        cx.run(&fun, Args { positional: args.0, named: kwargs.0 }, out)
    }
}
