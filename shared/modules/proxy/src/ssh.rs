//! The `ssh` driver: runs a device's commands through the system's client.

use std::time::Duration;

use pinch_runtime::process::{Captured, Command, split_words};
use pinch_runtime::{Args, Bound, Cx, Error, Output, Result, fail};
use pinch_value::{Map, Value};

pub(crate) const FUNCTIONS: [&str; 6] =
    ["cmd.run", "cmd.shell", "cmd.run_all", "cmd.run_stdout", "cmd.run_stderr", "cmd.retcode"];

/// Arguments of `cmd.*` that mean the same when they are applied to the client.
const CLIENT_ARGUMENTS: &str = "stdin stdin_raw_newlines timeout rstrip redirect_stderr \
    ignore_retcode success_retcodes success_stdout success_stderr hide_output output_loglevel";

const SETTINGS: [&str; 7] =
    ["proxytype", "host", "port", "username", "identity_file", "known_hosts", "call_timeout"];

/// The client's exit code when it is the one that failed.
const CLIENT_FAILED: i32 = 255;

/// For a ping or the grains, login included. Then the client is ended.
const PROBE_DEADLINE: Duration = Duration::from_secs(30);

/// The client's arguments, up to the remote command. No setting can become an option, and none has
/// a character that the client, or a `ProxyCommand` of the host's, would expand.
fn arguments(settings: &Map, own_known_hosts: &str) -> Result<Vec<String>> {
    if let Some(key) = settings.keys().find(|key| !SETTINGS.contains(&&*key.to_string())) {
        fail!("the ssh driver has no setting {key}; it takes {}", SETTINGS[1..].join(", "));
    }
    let plain = |key: &str, text: String, marks: &str| {
        let is_plain = text.chars().all(|it| it.is_alphanumeric() || marks.contains(it));
        match is_plain && !text.is_empty() && !text.starts_with('-') {
            true => Ok(text),
            false => Err(Error::invalid(format!(
                "proxy: {key} must be letters, digits and {marks:?}, and not start with a dash"
            ))),
        }
    };
    let setting =
        |key, marks| settings.get(key).map(|it| plain(key, it.to_string(), marks)).transpose();
    let path_marks = "/._-+@:, ";
    let (checking, known_hosts) = match setting("known_hosts", path_marks)? {
        Some(given) => ("yes", given),
        None => ("accept-new", plain("known_hosts", own_known_hosts.into(), path_marks)?),
    };
    let mut words: Vec<String> = vec![
        "-T".into(),
        "-oBatchMode=yes".into(),
        "-oLogLevel=ERROR".into(),
        "-oConnectTimeout=15".into(),
        "-oServerAliveInterval=15".into(),
        format!("-oStrictHostKeyChecking={checking}"),
        format!("-oUserKnownHostsFile=\"{known_hosts}\""),
    ];
    for (key, flag, marks) in [("port", "-p", ""), ("username", "-l", "._-@")] {
        words.extend(setting(key, marks)?.into_iter().flat_map(|value| [flag.into(), value]));
    }
    if let Some(file) = setting("identity_file", path_marks)? {
        words.extend(["-oIdentitiesOnly=yes".into(), "-i".into(), file]);
    }
    let Some(host) = setting("host", "._-:")? else { fail!("the ssh driver needs proxy: host") };
    words.extend(["--".into(), host]);
    Ok(words)
}

fn device_arguments(cx: &Cx) -> Result<Vec<String>> {
    let known_hosts = cx.config().pki_dir().join("known_hosts");
    arguments(cx.config().proxy(), &known_hosts.to_string_lossy())
}

/// A device whose shell does not know the command has still answered.
fn probe(cx: &Cx, line: &str) -> Result<Captured> {
    let mut client = Command::new(cx, "ssh");
    let ran =
        client.args(device_arguments(cx)?).arg(line).timeout(PROBE_DEADLINE).as_agent().output()?;
    if ran.code == CLIENT_FAILED {
        fail!("ssh failed: {}", ran.stderr.trim());
    }
    Ok(ran)
}

pub(crate) fn ping(cx: &Cx) -> Result<bool> {
    probe(cx, "true").map(|_| true)
}

pub(crate) fn grains(cx: &Cx) -> Result<Map> {
    let ran = probe(cx, "uname -nrm")?;
    let words = ran.stdout.split_whitespace().filter(|_| ran.code == 0);
    Ok(["nodename", "kernelrelease", "cpuarch"].into_iter().zip(words).collect())
}

fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String> {
    shlex::try_join(words).map_err(|_| Error::invalid("a command cannot hold a null byte"))
}

/// The line for the device's shell. Only `cmd` may be more than text to it, and only `as_shell`.
fn remote_line(
    cmd: &Value,
    as_shell: bool,
    cwd: Option<Value>,
    env: Option<Value>,
) -> Result<String> {
    let mut line = String::new();
    if let Some(folder) = cwd {
        line += &format!("cd -- {} || exit; ", quoted([&*folder.to_string()])?);
    }
    let env = env.unwrap_or(Value::List(Vec::new()));
    for variables in env.as_list().unwrap_or(std::slice::from_ref(&env)) {
        let variables =
            variables.as_map().ok_or_else(|| Error::invalid("env must be a mapping"))?;
        for (name, value) in variables {
            line += &format!("export {} || exit; ", quoted([&*format!("{name}={value}")])?);
        }
    }
    let words = match cmd {
        Value::List(words) => words.iter().map(Value::to_string).collect(),
        text if as_shell => return Ok(line + &text.to_string()),
        text => split_words(&text.to_string())?,
    };
    Ok(line + &quoted(words.iter().map(String::as_str))?)
}

/// Runs one of [`FUNCTIONS`] on the client, so that its output streams as a local command's does.
pub(crate) fn run(cx: &Cx, function: &str, args: Args, out: &mut dyn Output) -> Result<()> {
    let Args { positional, mut named } = args;
    if positional.len() > 2 {
        return Err(Error::invalid("over ssh, give the arguments after cmd and cwd by name"));
    }
    named.extend(["cmd", "cwd"].into_iter().zip(positional));
    named.retain(|key, value| !value.is_null() && key.as_str() != Some("saltenv"));
    let cmd = named.remove("cmd").ok_or_else(|| Error::invalid("cmd is missing"))?;
    let as_shell = named.remove("python_shell").map(|it| it.truthy());
    let as_shell = as_shell.unwrap_or(function == "cmd.shell" || !cx.is_nested());
    let line = remote_line(&cmd, as_shell, named.remove("cwd"), named.remove("env"))?;
    // It only chooses whether `env` has a locale in it.
    named.remove("reset_system_locale");
    let is_for_client =
        |key: &Value| CLIENT_ARGUMENTS.split(' ').any(|it| key.as_str() == Some(it));
    if let Some((key, _)) = named.iter().find(|(key, value)| value.truthy() && !is_for_client(key))
    {
        return Err(Error::invalid(format!("{key} is not supported over ssh")));
    }
    let argv = std::iter::once("ssh".into()).chain(device_arguments(cx)?).chain([line]);
    let args = Args { positional: vec![argv.collect()], named };
    let local =
        cx.registry().function(function).ok_or_else(|| cx.registry().unavailable(function))?;
    (local.body)(cx, &mut Bound::new(local.declaration.params, args)?, out)
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    #[test]
    fn no_setting_becomes_an_option_or_is_expanded() {
        for key in ["host", "port", "username", "identity_file", "known_hosts"] {
            for text in ["-oProxyCommand=x", "-x", "a`x`", "a$x", "a%h", "a\"b", "a\nb", ""] {
                let mut settings = map! { "host" => "meter" };
                settings.insert(key, text);
                assert!(arguments(&settings, "/known").is_err(), "{key}: {text}");
            }
        }
        assert!(arguments(&map! { "host" => "meter", "password" => "x" }, "/known").is_err());
        let words = arguments(&map! { "host" => "::1", "port" => 22 }, "/known").unwrap();
        assert_eq!(words[words.len() - 4..], ["-p", "22", "--", "::1"]);
    }

    #[test]
    fn words_reach_the_remote_shell_as_they_are() {
        let words = ["echo", "it's", "$HOME; `x`", "", "a\nb"];
        let line = remote_line(&words.to_vec().into(), true, None, None).unwrap();
        assert_eq!(shlex::split(&line).unwrap(), words);
    }
}
