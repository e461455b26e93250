//! A job on agents, as a runner or a stage asks for it.

use pinch_cli::client::Job;
use pinch_runtime::{Args, Cx, Error, ParamKind, Result};
use pinch_value::{Map, Value, map};

use crate::call::{self, Call};

/// Starts a job in the name of the running call; `None` if the target matches nothing. `options`
/// are keys of the control socket's `job` request, and null ones count as not given.
pub(crate) fn start(cx: &Cx, function: &str, args: Args, mut options: Map) -> Result<Option<Job>> {
    let Call { user, jid, cause, .. } = Call::of(cx);
    options.extend(map! {
        "fun" => function,
        "arg" => args.into_list(),
        "user" => user,
        "metadata" => jid.map(|jid| map! { "orchestration_jid" => jid }),
        "cause" => cause,
    });
    options.retain(|_, value| !value.is_null());
    call::connect(cx)?.start(options).map_err(Error::failed)
}

/// Salt's `arg` and `kwarg`. As there, `name=value` in `arg` is a named argument, but only if the
/// function may have one of that name: `LANG=C date` is still a command.
pub(crate) fn arguments(cx: &Cx, function: &str, arg: Vec<Value>, kwarg: Map) -> Args {
    let params = cx.registry().function(function).map(|it| it.declaration.params);
    let takes = |name: &str| {
        let declares = |params: &[pinch_runtime::Param]| {
            params.iter().any(|it| it.kind == ParamKind::One && it.name == name)
        };
        function.starts_with("state.") || params.is_none_or(declares)
    };
    let Args { mut positional, mut named } = Args::from_list(arg);
    positional.retain(|word| {
        let pair =
            word.as_str().and_then(pinch_yaml::split_keyword).filter(|(name, _)| takes(name));
        named.extend(pair.map(|(name, value)| (name, pinch_yaml::parse_arg(value))));
        pair.is_none()
    });
    named.extend(kwarg);
    Args { positional, named }
}
