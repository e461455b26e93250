//! Runs a device's functions from a runner.

use pinch_client::request::{Options, Target};
use pinch_proto::Outcome;
use pinch_runtime::{Args, Error, Extra, OneOrMany, Rest, functions};
use pinch_value::{Map, Value, map};

use crate::{call, job, spool};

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

    /// Runs a function on agents, and returns what each gave. One that gave nothing is `False`. The
    /// exit code is 1 unless it succeeded on every target.
    Durable "salt.execute" fn execute(
        [cx, out], tgt: Value, fun: String, arg: OneOrMany<Value> = OneOrMany::default(),
        timeout: Value = Value::Null, tgt_type: String = "glob".into(), kwarg: Map = Map::new(),
    ) {
        let options = Options::take(&mut map! { "timeout" => timeout }).map_err(Error::invalid)?;
        let (args, mut returns) = (job::arguments(cx, &fun, arg.0, kwarg), Map::new());
        let job = job::start(cx, Target::new(tgt, &tgt_type), &fun, args, options)?;
        let Some(mut job) = job else { return Ok(out.value(returns.into())?) };
        while let Some(ended) = job.next_ended().map_err(Error::failed)? {
            if ended.outcome != Outcome::Succeeded {
                out.set_retcode(1);
            }
            let value = ended.value.unwrap_or(Ok(false.into())).unwrap_or_else(Value::from);
            returns.insert(ended.agent.as_str(), spool::keep(job.jid, value));
        }
        Ok(out.value(returns.into())?)
    }
}
