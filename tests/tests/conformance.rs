//! Runs the cases in `tests/conformance` with `pinch-call`, and compares with what Salt did.
//!
//! `CASE=requisite-` in the environment runs only the cases whose names start so.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;

use serde_json::{Map, Value, json};

/// Their returns are compared by key, order, result and kinds of change, and not word for word.
const STATE_RUNS: [&str; 5] =
    ["state.apply", "state.sls", "state.sls_id", "state.highstate", "state.single"];

struct Case {
    name: String,
    given: Value,
    recorded: Value,
}

fn cases() -> Vec<Case> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("conformance");
    let mut cases = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|it| it == "toml") {
            let topic: Map<String, Value> =
                toml::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
            let recorded = fs::read(path.with_extension("json")).unwrap();
            let mut recorded: Value = serde_json::from_slice(&recorded).unwrap();
            for (name, given) in topic {
                cases.push(Case { recorded: recorded[&name].take(), name, given });
            }
        }
    }
    cases
}

#[test]
fn every_case_gives_what_salt_gave() {
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let call = pinch_tests::binary("pinch-call");
    let prefix = std::env::var("CASE").unwrap_or_default();
    let mut cases = cases();
    cases.retain(|case| case.name.starts_with(&prefix));
    assert!(!cases.is_empty(), "no case starts with {prefix:?}");

    let (waiting, failures) = (Mutex::new(cases), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().pop();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(case) = next() {
                    if let Err(why) = run_case(&call, &case) {
                        failures.lock().unwrap().push(format!("{}: {why}", case.name));
                    }
                }
            });
        }
    });
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "{} cases failed:\n{}", failures.len(), failures.join("\n"));
}

fn run_case(call: &Path, case: &Case) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let scratch = root.join("scratch");
    prepare(&root, &case.given);
    let steps = match case.given["steps"].as_str() {
        Some("show") => json!(["state.show_sls main"]),
        Some("apply") => json!(["state.apply main"]),
        Some("converge") => {
            json!(["state.apply main test=True", "state.apply main", "state.apply main"])
        }
        _ => case.given["steps"].clone(),
    };
    let (steps, recorded) = (steps.as_array().unwrap(), case.recorded.as_array());
    let recorded =
        recorded.filter(|it| it.len() == steps.len()).ok_or("its steps are not recorded")?;
    for (step, wanted) in steps.iter().zip(recorded) {
        let line = step.as_str().or(step["run"].as_str()).unwrap();
        write_tree(&scratch, &step["seed"]);
        let before = read_tree(&scratch);
        let mut got = run_step(call, &root, line, step["error"].as_str())
            .map_err(|why| format!("`{line}`: {why}"))?;
        let after = read_tree(&scratch);
        got["run"] = line.into();
        got["tree"] = if after == before { "unchanged".into() } else { after.into() };
        let text = got.to_string().replace(scratch.to_str().unwrap(), "@SCRATCH@");
        let got = serde_json::from_str(&text.replace(root.to_str().unwrap(), "@ROOT@")).unwrap();
        if let Some(difference) = first_difference(wanted, &got) {
            return Err(format!("`{line}`: {difference}"));
        }
    }
    Ok(())
}

fn first_difference(wanted: &Value, got: &Value) -> Option<String> {
    let inner = match (wanted, got) {
        _ if wanted == got => return None,
        (Value::Object(wanted), Value::Object(got)) => wanted.iter().find_map(|(key, wanted)| {
            Some(format!("[{key:?}]{}", first_difference(wanted, got.get(key)?)?))
        }),
        (Value::Array(wanted), Value::Array(got)) => {
            (wanted.iter().zip(got).enumerate()).find_map(|(at, (wanted, got))| {
                Some(format!("[{at}]{}", first_difference(wanted, got)?))
            })
        }
        _ => None,
    };
    inner.or_else(|| Some(format!(" wanted {wanted}, got {got}")))
}

fn prepare(root: &Path, case: &Value) {
    let mut grains = json!({
        "os": "Raspbian", "os_family": "Debian", "oscodename": "bookworm", "osmajorrelease": 12,
        "osarch": "arm64", "cpuarch": "aarch64", "mem_total": 3792, "roles": ["kiosk", "sensor"],
        "site": "lobby", "board": {"model": "pi4", "rev": 1.4, "buses": ["i2c", "spi"]},
    });
    for (name, value) in case["grains"].as_object().into_iter().flatten() {
        grains[name] = value.clone();
    }
    grains["scratch"] = json!(root.join("scratch"));
    let config = json!({
        "id": "kiosk-01.lobby.example",
        "root_dir": root.join("root"),
        "file_roots": {"base": [root.join("states")]},
        "pillar_roots": {"base": [root.join("pillar")]},
        "grains": grains,
    });
    write_tree(
        root,
        &json!({"config/minion": config.to_string(), "root/": "", "home/": "", "tmp/": ""}),
    );
    for (folder, key) in [("states", "states"), ("pillar", "pillar"), ("scratch", "seed")] {
        write_tree(&root.join(folder), &case[key]);
    }
    if let Some(sls) = case.get("sls") {
        write_tree(&root.join("states"), &json!({"main.sls": sls}));
    }
    if let Some(sls) = case.get("pillar_sls") {
        write_tree(
            &root.join("pillar"),
            &json!({"top.sls": "base: {'*': [main]}", "main.sls": sls}),
        );
    }
}

fn run_step(call: &Path, root: &Path, line: &str, error: Option<&str>) -> Result<Value, String> {
    let words = shlex::split(line).unwrap();
    let scratch = root.join("scratch");
    let Output { status, stdout, stderr } = Command::new(call)
        .args(["--local", "--out=json", "-c"])
        .arg(root.join("config"))
        .args(words.iter().map(|word| word.replace("@SCRATCH@", scratch.to_str().unwrap())))
        .current_dir(root.join("home"))
        .env_clear()
        .envs([("HOME", root.join("home")), ("TMPDIR", root.join("tmp"))])
        .envs([("LANG", "C.UTF-8"), ("TZ", "UTC"), ("PATH", &std::env::var("PATH").unwrap())])
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[&stdout[..], &stderr].concat()).into_owned();
    let unexpected = || format!("{status}: {printed}");
    let exit = status.code().ok_or_else(unexpected)?;
    if let Some(word) = error {
        let is_named = exit != 0 && printed.contains(word);
        return is_named.then(|| json!({"exit": "non-zero", "names": word})).ok_or_else(unexpected);
    }
    let mut returned: Value = serde_json::from_slice(&stdout).map_err(|_| unexpected())?;
    let value = returned.get_mut("local").ok_or_else(unexpected)?.take();
    if words.iter().any(|word| STATE_RUNS.contains(&word.as_str())) {
        return Ok(json!({"exit": exit, "states": summarise(&value).ok_or_else(unexpected)?}));
    }
    Ok(json!({"exit": exit, "value": value}))
}

fn summarise(results: &Value) -> Option<Vec<String>> {
    let mut results = Vec::from_iter(results.as_object()?);
    results.sort_by_key(|(_, result)| result["__run_num__"].as_u64());
    let line = |(key, result): (&String, &Value)| {
        let mut changes: Vec<&str> =
            result["changes"].as_object()?.keys().map(String::as_str).collect();
        changes.sort_unstable();
        Some(format!("{key} result={} changes=[{}]", result.get("result")?, changes.join(", ")))
    };
    results.into_iter().map(line).collect()
}

fn write_tree(base: &Path, files: &Value) {
    fs::create_dir_all(base).unwrap();
    for (name, file) in files.as_object().into_iter().flatten() {
        let path = base.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if name.ends_with('/') {
            fs::create_dir_all(&path).unwrap();
        } else if let Some(target) = file["link"].as_str() {
            symlink(target, &path).unwrap();
        } else if let Some(members) = file["members"].as_object() {
            if name.ends_with(".zip") {
                write_zip(&path, members)
            } else {
                write_tar(&path, members)
            }
        } else {
            fs::write(&path, file.as_str().or(file["text"].as_str()).unwrap()).unwrap();
        }
        if let Some(mode) = file["mode"].as_str() {
            fs::set_permissions(
                &path,
                Permissions::from_mode(u32::from_str_radix(mode, 8).unwrap()),
            )
            .unwrap();
        }
    }
}

fn member_mode(text: &Value) -> u32 {
    if text.as_str().unwrap().starts_with("#!") { 0o755 } else { 0o644 }
}

fn write_tar(path: &Path, members: &Map<String, Value>) {
    let folder = tempfile::tempdir().unwrap();
    let file = |text| json!({"text": text, "mode": format!("{:o}", member_mode(text))});
    write_tree(folder.path(), &members.iter().map(|(name, text)| (name, file(text))).collect());
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--mtime=@0", "-czPf"])
        .arg(path)
        .arg("--")
        .args(members.keys());
    assert!(tar.current_dir(&folder).status().unwrap().success());
}

/// Section 4.3 of the zip format's APPNOTE, with deflated members from a Unix host.
fn write_zip(path: &Path, members: &Map<String, Value>) {
    let halves = |numbers: &[u16]| Vec::from_iter(numbers.iter().flat_map(|it| it.to_le_bytes()));
    let words = |numbers: &[u32]| Vec::from_iter(numbers.iter().flat_map(|it| it.to_le_bytes()));
    let (mut body, mut directory) = (Vec::new(), Vec::new());
    for (name, text) in members {
        let bytes = text.as_str().unwrap().as_bytes();
        let packed = miniz_oxide::deflate::compress_to_vec(bytes, 6);
        let (version, deflated, first_of_1980) = (20, 8, 0x21);
        let shared = [
            halves(&[version, 0, deflated, 0, first_of_1980]),
            words(&[crc32fast::hash(bytes), packed.len() as u32, bytes.len() as u32]),
            halves(&[name.len() as u16, 0]),
        ]
        .concat();
        let place = words(&[(0o100_000 | member_mode(text)) << 16, body.len() as u32]);
        directory.extend(
            [b"PK\x01\x02\x14\x03", &shared[..], &[0; 6], &place, name.as_bytes()].concat(),
        );
        body.extend([b"PK\x03\x04", &shared[..], name.as_bytes(), &packed].concat());
    }
    let count = members.len() as u16;
    let end = [halves(&[0, 0, count, count]), words(&[directory.len() as u32, body.len() as u32])];
    fs::write(path, [&body[..], &directory, b"PK\x05\x06", &end.concat(), &[0; 2]].concat())
        .unwrap();
}

/// Everything under `base` as `link TARGET`, `dir MODE` or `file MODE CONTENT`.
fn read_tree(base: &Path) -> Map<String, Value> {
    let (mut tree, mut folders) = (Map::new(), vec![PathBuf::from(base)]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.strip_prefix(base).unwrap().to_str().unwrap().to_owned();
            let metadata = path.symlink_metadata().unwrap();
            let mode = metadata.permissions().mode() & 0o7777;
            let entry = if metadata.is_symlink() {
                format!("link {}", path.read_link().unwrap().display())
            } else if metadata.is_dir() {
                folders.push(path);
                format!("dir {mode:04o}")
            } else {
                format!("file {mode:04o} {}", escaped(&fs::read(path).unwrap()))
            };
            tree.insert(name, entry.into());
        }
    }
    tree
}

fn escaped(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii())).collect()
}
