//! A job on agents, as a runner or a stage asks for it.

use pinch_client::Job;
use pinch_client::request::{JobRequest, Options, Target};
use pinch_runtime::{Args, Cx, Error, ParamKind, Result};
use pinch_value::{Map, Value, map};

use crate::call::{self, Call};

/// Starts a job in the name of the running call; `None` if the target matches nothing.
pub(crate) fn start(
    cx: &Cx,
    target: Target,
    function: &str,
    args: Args,
    options: Options,
) -> Result<Option<Job>> {
    let Call { credential, jid, .. } = Call::current();
    let metadata = jid.map(|jid| map! { "orchestration_jid" => jid }.into());
    let request =
        JobRequest { options, metadata, ..JobRequest::new(target, function, args.into_list()) };
    call::connect(cx)?.start(request, &credential).map_err(Error::failed)
}

/// Salt's `arg` and `kwarg`. As there, `name=value` in `arg` is a named argument, but only if the
/// function may have one of that name and needs no more by position: `LANG=C date` is a command.
pub(crate) fn arguments(cx: &Cx, function: &str, arg: Vec<Value>, kwarg: Map) -> Args {
    let params = cx.registry().function(function).map(|it| it.declaration.params);
    let by_name = || params.unwrap_or_default().iter().filter(|it| it.kind == ParamKind::One);
    let takes_any = params.is_none_or(|all| all.iter().any(|it| it.kind == ParamKind::Extra));
    let (given, mut args) = (Args::from_list(arg), Args::default());
    args.named.extend(given.named);
    args.named.extend(kwarg);
    for word in given.positional {
        let mut unfilled = by_name().skip(args.positional.len());
        let needs_more = unfilled.any(|it| it.default.is_empty() && !args.named.contains(it.name));
        let takes = |name: &str| by_name().any(|it| it.name == name) || takes_any && !needs_more;
        match word.as_str().and_then(pinch_yaml::split_keyword).filter(|(name, _)| takes(name)) {
            Some((name, value)) => drop(args.named.insert(name, pinch_yaml::parse_arg(value))),
            None => args.positional.push(word),
        }
    }
    args
}
