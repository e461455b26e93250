//! The arguments that all the `cmd` functions take, and the command that they describe.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinch_runtime::process::{Command, DEFAULT_SHELL, split_words, user_named, which};
use pinch_runtime::{
    Args, Bound, Cx, Error, FromArg, OneOrMany, Param, Params, Result, args, fail, params, take,
};
use pinch_value::{Map, Value};

/// Declares [`Options`], and binds arguments to it as a function's declaration does.
macro_rules! options {
    ($($name:ident: $type:ty = $default:expr,)*) => {
        pub struct Options {
            $(pub $name: $type,)*
        }

        pub const PARAMS: Params = params!(&[$(Param {
            name: stringify!($name),
            kind: <$type>::KIND,
            default: stringify!($default),
        }),*]);

        impl Options {
            pub fn bind(positional: Vec<Value>, named: Map) -> Result<Self> {
                let mut bound = Bound::new(PARAMS, Args { positional, named })?;
                let taken = Self { $($name: take!(bound, $default),)* };
                bound.proceed().map(|()| taken)
            }
        }
    };
}

options! {
    cwd: Option<PathBuf> = None,
    stdin: Value = Value::Null,
    runas: Option<String> = None,
    group: Option<String> = None,
    shell: Option<String> = None,
    python_shell: Option<bool> = None,
    env: Value = Value::Null,
    clean_env: bool = false,
    template: Option<String> = None,
    rstrip: bool = true,
    umask: Option<String> = None,
    timeout: Option<Duration> = None,
    prepend_path: Option<String> = None,
    stdin_raw_newlines: bool = false,
    reset_system_locale: bool = true,
    redirect_stderr: Option<bool> = None,
    hide_output: bool = false,
    output_loglevel: Option<String> = None,
    ignore_retcode: bool = false,
    raise_err: bool = false,
    success_retcodes: OneOrMany<String> = OneOrMany::default(),
    success_stdout: Value = Value::Null,
    success_stderr: Value = Value::Null,
    saltenv: Option<String> = None,
    bg: bool = false,
    use_vt: bool = false,
}

/// The options of Salt's that pinch lacks.
pub const LACKED: &str =
    "output_encoding=utf-8 log_callback with_communicate=True pillar pillarenv pillar_override";

/// The agent's `$SHELL`, unless that is one that refuses to run anything.
pub fn default_shell() -> String {
    let usable = |shell: &String| {
        Path::new(shell).is_file() && !shell.ends_with("/nologin") && !shell.ends_with("/false")
    };
    std::env::var("SHELL").ok().filter(usable).unwrap_or_else(|| DEFAULT_SHELL.into())
}

/// The texts of a list, or of a string with commas between them.
pub fn listed(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::List(items) => items.iter().map(Value::to_string).collect(),
        one => one.to_string().split(',').map(|text| text.trim().into()).collect(),
    }
}

/// Arguments given as a list, or as a string to be split as a shell would.
pub fn words(value: &Value) -> Result<Vec<String>> {
    match value {
        Value::Null | Value::List(_) => Ok(listed(value)),
        line => split_words(&line.to_string()),
    }
}

impl Options {
    pub fn saltenv<'a>(&'a self, cx: &'a Cx) -> &'a str {
        self.saltenv.as_deref().or(cx.config().saltenv()).unwrap_or("base")
    }

    pub fn shell(&self, cx: &Cx) -> Result<PathBuf> {
        let shell = self.shell.clone().unwrap_or_else(default_shell);
        which(cx, &shell)
            .ok_or_else(|| Error::failed(format!("The shell {shell} is not available")))
    }

    /// Whether the command must not be shown.
    pub fn is_quiet(&self) -> bool {
        self.hide_output || self.output_loglevel.as_deref() == Some("quiet")
    }

    /// `text` as the `template` engine renders it, if one is named.
    pub fn render(&self, cx: &Cx, text: String, context: Value, defaults: Value) -> Result<String> {
        let Some(engine) = self.template.as_deref().filter(|name| !name.is_empty()) else {
            return Ok(text);
        };
        let args = args![text, engine, context, defaults, self.saltenv(cx)];
        Ok(cx.call("file.apply_template_on_contents", args)?.to_string())
    }

    /// A list is a program and its arguments. A string is for the shell if it is a job's own
    /// command; one from a template or a module, which may hold anyone's text, is only split.
    pub fn command_line(&mut self, cx: &Cx, cmd: &Value) -> Result<Command> {
        if let Some(cwd) = self.cwd.as_ref().and_then(|cwd| cwd.to_str()) {
            self.cwd = Some(self.render(cx, cwd.into(), Value::Null, Value::Null)?.into());
        }
        let line = match cmd {
            Value::List(_) => return self.command(cx, &listed(cmd)),
            Value::Null | Value::Map(_) | Value::Bytes(_) => {
                let kind = cmd.kind();
                return Err(Error::invalid(format!("cmd must be a string or a list, not {kind}")));
            }
            // `cmd.run true` is typed before it gets here.
            Value::Bool(flag) => flag.to_string(),
            text => self.render(cx, text.to_string(), Value::Null, Value::Null)?,
        };
        if self.python_shell.unwrap_or(!cx.is_nested()) {
            self.command(cx, &[self.shell(cx)?.to_string_lossy().into(), "-c".into(), line])
        } else {
            self.command(cx, &split_words(&line)?)
        }
    }

    pub fn command(&self, cx: &Cx, argv: &[String]) -> Result<Command> {
        let (program, args) = argv.split_first().ok_or_else(|| Error::invalid("cmd is empty"))?;
        if self.bg && (self.timeout.is_some() || !self.stdin.is_null()) {
            return Err(Error::invalid(
                "a command in the background takes no timeout and no stdin",
            ));
        }
        // In Salt it is there to copy the output to the log as it comes, which `--follow` does.
        let _ = self.use_vt;
        let mut command = Command::new(cx, program);
        command.args(args).cwd(self.folder()?).success_codes(&self.success_codes()?);
        self.set_environment(cx, &mut command)?;
        if let Some(user) = self.user() {
            command.runas(user);
        }
        if let Some(group) = self.group.as_deref().filter(|name| !name.is_empty()) {
            command.group(group);
        }
        if let Some(umask) = &self.umask {
            command.umask(parse_umask(umask)?);
        }
        if let Some(timeout) = self.timeout.filter(|timeout| !timeout.is_zero()) {
            command.timeout(timeout);
        }
        match &self.stdin {
            Value::Null => &mut command,
            Value::Bytes(bytes) => command.stdin(&bytes[..]),
            text if self.stdin_raw_newlines => command.stdin(text.to_string()),
            text => command.stdin(text.to_string().replace("\\n", "\n")),
        };
        Ok(command)
    }

    pub fn user(&self) -> Option<&str> {
        self.runas.as_deref().filter(|name| !name.is_empty())
    }

    /// `cwd`, or else the home of whoever runs the command.
    fn folder(&self) -> Result<PathBuf> {
        if let Some(cwd) = self.cwd.clone().filter(|cwd| !cwd.as_os_str().is_empty()) {
            return Ok(cwd);
        }
        let home = match self.user() {
            Some(name) => Some(user_named(name)?.home),
            None => std::env::home_dir(),
        };
        let usable = |home: &PathBuf| home.is_absolute() && home.join(".").is_dir();
        Ok(home.filter(usable).unwrap_or_else(|| "/".into()))
    }

    fn success_codes(&self) -> Result<Vec<i32>> {
        let texts = self.success_retcodes.0.iter().flat_map(|text| text.split(','));
        let codes: Option<_> = texts.map(|text| text.trim().parse().ok()).collect();
        codes.ok_or_else(|| Error::invalid("success_retcodes must be a list of integers"))
    }

    fn set_environment(&self, cx: &Cx, command: &mut Command) -> Result<()> {
        if self.clean_env {
            command.clean_env();
        } else if !self.reset_system_locale {
            for (name, value) in std::env::vars_os() {
                if name.as_bytes().starts_with(b"LC_") || name == "LANG" || name == "LANGUAGE" {
                    command.env(name, value);
                }
            }
        }
        // The commands in existing trees were written for the C locale that Salt gives them. It
        // differs from a job's C.UTF-8 only in its character type.
        if self.reset_system_locale && cx.is_nested() {
            command.env("LC_CTYPE", "C");
        }
        if let Some(folders) = self.prepend_path.as_deref().filter(|folders| !folders.is_empty()) {
            command.prepend_path(folders);
        }
        let one = std::slice::from_ref(&self.env);
        for variables in self.env.as_list().unwrap_or(one).iter().filter(|it| it.truthy()) {
            let Value::Map(variables) = variables else {
                return Err(Error::invalid("env must be a mapping, or a list of mappings"));
            };
            for (name, value) in variables {
                match value {
                    Value::Null => command.env(name.to_string(), ""),
                    Value::Bytes(bytes) => command.env(name.to_string(), OsStr::from_bytes(bytes)),
                    value => command.env(name.to_string(), value.to_string()),
                };
            }
        }
        Ok(())
    }
}

fn parse_umask(text: &str) -> Result<u32> {
    match u32::from_str_radix(text, 8) {
        Ok(0) => fail!("Zero umask is not allowed."),
        Ok(umask @ ..=0o777) => Ok(umask),
        _ => fail!("Invalid umask: '{text}'"),
    }
}
