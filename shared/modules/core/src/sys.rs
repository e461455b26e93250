//! `sys.*`: which functions and states this device has, and their documentation.

use pinch_pattern::{glob, has_wildcards};
use pinch_runtime::{Callable, Cx, Described, Rest, Result, functions};
use pinch_value::{Map, Sort, Value, map};

functions! {
    /// The documentation of functions: all, or those named by module, by name or by glob.
    Volatile "sys.doc" fn doc(cx, args: Rest) -> Map {
        Ok(documentation(chosen(cx, Callable::Function, &args.0)?))
    }

    /// As `sys.doc`, for states.
    Volatile "sys.state_doc" fn state_doc(cx, args: Rest) -> Map {
        Ok(documentation(chosen(cx, Callable::State, &args.0)?))
    }

    /// Lists functions: all, or those named by module, by name or by glob.
    #[ignores = "*"]
    Volatile "sys.list_functions" fn list_functions(cx, args: Rest) -> Value {
        Ok(chosen(cx, Callable::Function, &args.0)?.into_iter().map(|it| it.name).collect())
    }

    /// As `sys.list_functions`, for states.
    #[ignores = "*"]
    Volatile "sys.list_state_functions" fn list_state_functions(cx, args: Rest) -> Value {
        Ok(chosen(cx, Callable::State, &args.0)?.into_iter().map(|it| it.name).collect())
    }

    /// Lists the modules that have functions: all, or those that match a glob.
    Volatile "sys.list_modules" fn list_modules(cx, args: Rest) -> Value {
        modules(cx, Callable::Function, &args.0)
    }

    /// As `sys.list_modules`, for states.
    Volatile "sys.list_state_modules" fn list_state_modules(cx, args: Rest) -> Value {
        modules(cx, Callable::State, &args.0)
    }

    /// The parameters of functions, and their defaults. One that Salt's own code would serve has
    /// `bridged: True`.
    Volatile "sys.argspec" fn argspec(cx, module: Value = "".into()) -> Map {
        specifications(cx, Callable::Function, module)
    }

    /// As `sys.argspec`, for states.
    Volatile "sys.state_argspec" fn state_argspec(cx, module: Value = "".into()) -> Map {
        specifications(cx, Callable::State, module)
    }

    /// Makes this job load users' own modules afresh.
    Volatile "sys.reload_modules" fn reload_modules(cx) -> bool {
        cx.reload_custom();
        Ok(true)
    }
}

fn module_of(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}

/// Opens the help of what only the bridge has.
const BRIDGED: &str = "Bridged: served by Salt's own code.\n\n";

/// Ordered by name.
fn everything(cx: &Cx, callable: Callable) -> Result<Vec<Described>> {
    let mut all = cx.describe(callable);
    if let Some(bridge) = cx.bridge() {
        let salts = bridge.declared(cx, callable, "")?.into_iter();
        all.extend(salts.map(|it| Described { help: [BRIDGED, &it.help].concat(), ..it }));
        all.order_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|later, first| later.name == first.name);
    }
    Ok(all)
}

fn specifications(cx: &Cx, callable: Callable, module: Value) -> Result<Map> {
    Ok(chosen(cx, callable, &[module])?.iter().map(|it| (&it.name, parameters(it))).collect())
}

fn chosen(cx: &Cx, callable: Callable, wanted: &[Value]) -> Result<Vec<Described>> {
    let wanted: Vec<_> = wanted.iter().filter(|it| it.truthy()).map(Value::to_string).collect();
    let is_named = |name: &str, by: &str| {
        if has_wildcards(by) {
            glob(by, name)
        } else {
            by == name || by.trim_end_matches('.') == module_of(name)
        }
    };
    let mut all = everything(cx, callable)?;
    all.retain(|it| wanted.is_empty() || wanted.iter().any(|by| is_named(&it.name, by)));
    Ok(all)
}

fn modules(cx: &Cx, callable: Callable, globs: &[Value]) -> Result<Value> {
    let all = everything(cx, callable)?;
    let mut names: Vec<_> = all.iter().map(|it| module_of(&it.name)).collect();
    names.dedup();
    names.retain(|name| globs.is_empty() || globs.iter().any(|it| glob(&it.to_string(), name)));
    Ok(names.into())
}

fn documentation(all: Vec<Described>) -> Map {
    all.iter().map(|it| (&it.name, format!("{}\n\n{}", it.signature(), it.help))).collect()
}

fn parameters(function: &Described) -> Map {
    let plain = function.params.iter().filter(|param| !param.starts_with('*'));
    let names = plain.clone().filter_map(|param| param.split('=').next());
    let defaults = plain.filter_map(|param| param.split_once('=')).map(|(_, text)| match text {
        "None" => Value::Null,
        text => pinch_yaml::load(text).unwrap_or(text.into()),
    });
    let has = |stars| {
        function.params.iter().any(|it| it.len() - it.trim_start_matches('*').len() == stars)
    };
    let mut parameters = map! {
        "args" => Some(names.collect()).filter(Value::truthy),
        "defaults" => Some(defaults.collect()).filter(Value::truthy),
        "varargs" => has(1).then_some(true),
        "kwargs" => has(2).then_some(true),
    };
    parameters.extend(function.help.starts_with(BRIDGED).then_some(("bridged", true)));
    parameters
}
