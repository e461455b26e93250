//! `stack`: a template lists YAML files, each of which sees what those before it gave.

use std::collections::HashSet;
use std::path::Path;

use pinch_config::key;
use pinch_roots::glob_paths;
use pinch_runtime::{Args, Cx};
use pinch_sls::render::{
    Error, Host, Template, check_device_text, render_template, render_with_default,
};
use pinch_states::pillar::PillarHost;
use pinch_value::{Map, Value, map, traverse};

use super::Failure;

/// Goes before each template, on its first line, to give it the names that it has in Salt.
const NAMES: &str = "{% set __salt__ = salt %}{% set __grains__ = grains %}\
    {% set __opts__ = opts %}\
    {% set __stack__ = {'traverse': salt['stack.traverse'], 'cfg_path': cfg_path} %}";

/// The key by which a mapping or a list says how it merges.
const STRATEGY: &str = "__";

pub(super) fn compile(cx: &Cx, args: Args, so_far: &Map) -> Result<Map, Failure> {
    let mut stack = Map::new();
    for list in args.positional.iter().map(Value::to_string) {
        if !Path::new(&list).is_file() {
            return Err(format!("there is no file {list}").into());
        }
        follow(cx, Path::new(&list), so_far, &mut stack)?;
    }
    // A stack that is chosen by a value need not exist for every value.
    for list in chosen(cx, &args.named, so_far)?.iter().map(Path::new).filter(|it| it.is_file()) {
        follow(cx, list, so_far, &mut stack)?;
    }
    Ok(stack)
}

/// The lists that settings such as `grains:role: {web: FILE}` choose.
fn chosen(cx: &Cx, settings: &Map, so_far: &Map) -> Result<Vec<String>, String> {
    let (config, grains, mut lists) = (cx.config(), cx.grains(), Vec::new());
    let pillarenv = config.pillarenv().unwrap_or("base");
    for (question, choices) in settings {
        let question = question.to_string();
        let answer = match question.split_once(':') {
            Some(("pillar", path)) => traverse(so_far, path, ":"),
            Some(("grains", path)) => traverse(&grains, path, ":"),
            Some(("opts", path)) => traverse(config.map(), path, ":"),
            _ => return Err(format!("'{question}' must begin with pillar:, grains: or opts:")),
        };
        let answer = answer.unwrap_or(&Value::Null);
        let choices = choices.as_map().ok_or(format!("'{question}' needs a mapping of values"))?;
        let any = choices.get("__env__").filter(|_| answer.as_str() == Some(pillarenv));
        let Some(files) = choices.get_key(answer).or(any) else { continue };
        for file in files.as_list().unwrap_or(std::slice::from_ref(files)) {
            let file = file.to_string();
            // The device chooses its pillarenv.
            if !file.contains("__env__") || !(pillarenv.contains('/') || pillarenv.starts_with('.'))
            {
                lists.push(file.replace("__env__", pillarenv));
            }
        }
    }
    Ok(lists)
}

/// Merges the files that one list names.
fn follow(cx: &Cx, list: &Path, so_far: &Map, stack: &mut Map) -> Result<(), Failure> {
    let folder = list.parent().unwrap_or(list);
    let mut config = cx.config().clone();
    config.set(key::pillar_roots, map! { "base" => vec![folder] });
    // Salt renders these with Jinja's own defaults.
    config.set(key::allow_undefined, true);
    for option in
        [key::jinja_env, key::jinja_sls_env, key::jinja_trim_blocks, key::jinja_lstrip_blocks]
    {
        config.set(option, ());
    }
    let host = PillarHost::new(cx, config, so_far.clone());
    let prepare = |file: &Path, stack: &Map| {
        let path = file.strip_prefix(folder).unwrap_or(file).to_string_lossy().into_owned();
        let source = host.load("base", &path)?.ok_or(format!("cannot read {}", file.display()))?;
        let context = map! {
            "minion_id" => cx.id(),
            "pillarenv" => cx.config().pillarenv(),
            "stack" => stack.clone(),
            "cfg_path" => list,
            "ymlpath" => file,
        };
        Ok::<_, String>((path, [NAMES, &source].concat(), context))
    };
    let (path, source, context) = &prepare(list, stack)?;
    let template = Template { source, path, saltenv: "base", sls: "", context };
    for item in items(&host, template)? {
        for file in glob_paths(&folder.join(item)).iter().filter(|file| file.is_file()) {
            let (path, source, context) = &prepare(file, stack)?;
            let template = Template { source, path, context, ..template };
            if let Value::Map(data) = render_with_default(&host, template, "jinja|yaml")?.value {
                merge_map(stack, data).map_err(|why| Error::new(path, 0, why))?;
            }
        }
    }
    Ok(())
}

/// What a list names: it is a YAML list, or has one name on each line.
fn items(host: &dyn Host, template: Template<'_>) -> Result<Vec<String>, Error> {
    let output = render_template(host, template)?;
    let refuse = |why| Err(Error::new(template.path, 0, why));
    // Or the grain `role` in `roles/{{ role }}.yml` could name another device's file.
    if output.shadow.as_ref().is_some_and(|it| it.lines().count() != output.text.lines().count()) {
        return refuse("it prints a grain that has a line break");
    }
    let items: Vec<String> = match pinch_yaml::load(&output.text) {
        Ok(Value::List(items)) => {
            check_device_text(&output, Some("yaml"), template.path)?;
            items.iter().map(Value::to_string).collect()
        }
        _ => output.text.lines().map(|line| line.trim().into()).collect(),
    };
    let items: Vec<_> =
        items.into_iter().filter(|it| !it.is_empty() && !it.starts_with('#')).collect();
    if items.iter().any(|it| it.starts_with('/') || it.split('/').any(|step| step == "..")) {
        return refuse("it names a file by an absolute path or with `..`");
    }
    Ok(items)
}

#[derive(PartialEq)]
enum Strategy {
    MergeLast,
    MergeFirst,
    Overwrite,
    Remove,
}

fn strategy(given: Option<&Value>) -> Result<Strategy, &'static str> {
    match given.map(Value::as_str) {
        None | Some(Some("merge-last")) => Ok(Strategy::MergeLast),
        Some(Some("merge-first")) => Ok(Strategy::MergeFirst),
        Some(Some("overwrite")) => Ok(Strategy::Overwrite),
        Some(Some("remove")) => Ok(Strategy::Remove),
        _ => Err("`__` must be merge-last, merge-first, overwrite or remove"),
    }
}

/// A value that has nothing to merge with, without its strategies.
fn plain(mut value: Value) -> Value {
    match &mut value {
        Value::Map(map) => {
            map.remove(STRATEGY);
            map.iter_mut().for_each(|(_, inner)| *inner = plain(std::mem::take(inner)));
        }
        Value::List(items) if items.first().is_some_and(|it| it.get(STRATEGY).is_some()) => {
            items.remove(0);
        }
        _ => {}
    }
    value
}

fn merge_map(stack: &mut Map, mut data: Map) -> Result<(), &'static str> {
    let strategy = strategy(data.remove(STRATEGY).as_ref())?;
    if strategy == Strategy::Overwrite {
        *stack = Map::new();
    } else if strategy == Strategy::Remove {
        stack.retain(|key, _| data.get_key(key).is_none());
        return Ok(());
    }
    for (key, mut later) in data {
        let Some(earlier) = stack.get_key_mut(&key) else {
            stack.insert(key, plain(later));
            continue;
        };
        if strategy == Strategy::MergeFirst {
            later = std::mem::replace(earlier, plain(later));
        }
        match (earlier, later) {
            (Value::Map(earlier), Value::Map(later)) => merge_map(earlier, later)?,
            (Value::List(earlier), Value::List(later)) => merge_list(earlier, later)?,
            (earlier, later) => *earlier = plain(later),
        }
    }
    Ok(())
}

fn merge_list(stack: &mut Vec<Value>, mut items: Vec<Value>) -> Result<(), &'static str> {
    let given = items.first().and_then(|first| first.get(STRATEGY));
    let (strategy, skipped) = (strategy(given)?, usize::from(given.is_some()));
    items.drain(..skipped);
    match strategy {
        Strategy::MergeLast => stack.append(&mut items),
        Strategy::MergeFirst => drop(stack.splice(..0, items)),
        Strategy::Overwrite => *stack = items,
        Strategy::Remove => {
            let unwanted: HashSet<_> = items.iter().collect();
            stack.retain(|item| !unwanted.contains(item));
        }
    }
    Ok(())
}
