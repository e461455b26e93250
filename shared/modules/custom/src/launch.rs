//! Starts the process of a module: the Python host, or the module itself.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use pinch_runtime::process::{Command, interpreter, which};
use pinch_runtime::{Cx, Doing, Result, fail};
use pinch_value::{Map, Value, json, map};

use crate::limits::{VARIABLE_BYTES, VARIABLES};
use crate::peer::Peer;

macro_rules! python_files {
    ($($path:literal)*) => { [$(($path, include_str!(concat!("../python/", $path)))),*] };
}

/// The host reaches its process through a pipe, so it needs no disk.
const PYTHON_FILES: &[(&str, &str)] = &python_files! {
    "pinch_host/__init__.py"
    "pinch_host/bridge/__init__.py"
    "pinch_host/bridge/cache.py"
    "pinch_host/bridge/fence.py"
    "pinch_host/bridge/loaders.py"
    "pinch_host/bridge/serve.py"
    "pinch_host/bridge/sources.py"
    "pinch_host/client.py"
    "pinch_host/dunders.py"
    "pinch_host/filters.py"
    "pinch_host/link.py"
    "pinch_host/loader.py"
    "pinch_host/serve.py"
    "salt/__init__.py"
    "salt/_compat.py"
    "salt/client.py"
    "salt/exceptions.py"
    "salt/modules/__init__.py"
    "salt/modules/each.py"
    "salt/returners.py"
    "salt/serializers/__init__.py"
    "salt/serializers/yaml.py"
    "salt/utils/__init__.py"
    "salt/utils/args.py"
    "salt/utils/beacons.py"
    "salt/utils/data.py"
    "salt/utils/decorators/__init__.py"
    "salt/utils/decorators/jinja.py"
    "salt/utils/decorators/path.py"
    "salt/utils/dictdiffer.py"
    "salt/utils/dictupdate.py"
    "salt/utils/files.py"
    "salt/utils/http.py"
    "salt/utils/jid.py"
    "salt/utils/json.py"
    "salt/utils/network.py"
    "salt/utils/path.py"
    "salt/utils/platform.py"
    "salt/utils/stringutils.py"
    "salt/utils/yaml.py"
};

/// The one process of a job's Python modules, which are in `generation`.
pub fn python_host(cx: &Cx, label: &str, generation: Option<&Path>) -> Result<Peer> {
    let salt_python = cx.config().salt_python();
    let Some(python) = which(cx, salt_python.unwrap_or("python3")) else {
        match salt_python {
            Some(python) => fail!("{label} needs salt_python, but {python} is not a program"),
            None => fail!("{label} needs python3, which is not installed"),
        }
    };
    let mut command = Command::new(cx, python);
    command.args(["-B", "-c", include_str!("../python/boot.py")]).as_agent().cwd("/");
    // A Python that has Salt needs none of what stands in for it, and any other needs no bridge.
    let needless = if salt_python.is_some() { "salt/" } else { "pinch_host/bridge/" };
    let files: Map =
        PYTHON_FILES.iter().copied().filter(|it| !it.0.starts_with(needless)).collect();
    let preface = map! { "files" => files, "generation" => generation };
    let line = json::to_string(&preface.into(), &json::Style::default()) + "\n";
    Peer::start(&command, line.into())
}

/// A script is given to its interpreter, which works where the cache forbids execution.
pub fn executable(cx: &Cx, path: &Path, request: &Map) -> Result<Peer> {
    let mut opening = Vec::new();
    let read = File::open(path).and_then(|file| file.take(256).read_to_end(&mut opening));
    read.doing("read", path.display())?;
    let mut command = match interpreter(&opening).as_deref() {
        Some([program, option @ ..]) => {
            let mut command = Command::new(cx, program);
            command.args(option).arg(path);
            command
        }
        _ => Command::new(cx, path),
    };
    for (name, value) in variables(request) {
        command.env(format!("PINCH_{name}"), value);
    }
    Peer::start(command.as_agent().cwd("/"), Vec::new())
}

/// The plain parts of a request, for a shell script that has no JSON parser.
fn variables(request: &Map) -> impl Iterator<Item = (String, String)> {
    let fields = ["request", "function", "test"].map(|key| (key.to_uppercase(), request.get(key)));
    let positional = request.get("args").and_then(Value::as_list).unwrap_or_default();
    let positional = (1..).zip(positional).map(|(number, it)| (format!("ARG_{number}"), Some(it)));
    let named = request.get("kwargs").and_then(Value::as_map).into_iter().flatten();
    let named = named.map(|(name, value)| (format!("ARG_{name}"), Some(value)));
    let all = fields.into_iter().chain(positional.chain(named).take(VARIABLES));
    all.filter_map(|(name, value)| {
        let text = match value? {
            Value::Bool(flag) => flag.to_string(),
            Value::Str(text) if text.len() > VARIABLE_BYTES || text.contains('\0') => return None,
            plain @ (Value::Str(_) | Value::Int(_) | Value::Float(_)) => plain.to_string(),
            _ => return None,
        };
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            .then_some((name, text))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_short_plain_arguments_become_variables() {
        let [longest, too_long] = [0, 1].map(|more| "x".repeat(VARIABLE_BYTES + more));
        let named = map! { "a=b" => 1, "list" => vec![1], "on" => true };
        let request = map! { "args" => vec![longest, too_long], "kwargs" => named };
        assert_eq!(
            variables(&request).map(|(name, _)| name).collect::<Vec<_>>(),
            ["ARG_1", "ARG_on"]
        );
        assert_eq!(variables(&map! { "args" => vec![0; VARIABLES + 1] }).count(), VARIABLES);
    }
}
