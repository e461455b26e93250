//! `cmd.*`: commands and scripts. Memory does not depend on how much they print.

mod filter;
mod held;
mod options;
mod reply;
mod script;

use pinch_runtime::{Cx, Extra, OneOrMany, Output, Rest, Result, functions, process};
use pinch_value::{Map, Value, map};

pub use options::default_shell;
use options::{LACKED, Options, PARAMS};
use reply::{Reply, Run};
use script::{Script, Source};

functions! {
    /// Runs a command, and returns its stdout and stderr together.
    ///
    /// A job's command goes to the shell. One from a template or a module is only split into words,
    /// unless `python_shell=True`. A list is a program and its arguments.
    ///
    /// Every `cmd` function takes these, the first eleven also by position: `cwd`, `stdin`, `runas`,
    /// `group`, `shell`, `python_shell`, `env`, `clean_env`, `template`, `rstrip`, `umask`;
    /// `timeout`, `prepend_path`, `stdin_raw_newlines`, `reset_system_locale`, `redirect_stderr`,
    /// `hide_output`, `output_loglevel`, `use_vt`, `ignore_retcode`, `raise_err`,
    /// `success_retcodes`, `success_stdout`, `success_stderr`, `saltenv` and `bg`. A command gets
    /// no terminal, whatever `use_vt` says; `--follow` shows its output live.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.run" fn run([cx, out], cmd: Value, options: Rest, kwargs: Extra) {
        run_line(cx, &cmd, Options::bind(options.0, kwargs.0)?, Reply::Text, out)
    }

    /// As `cmd.run`, through the shell wherever it is called from.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.shell" fn shell([cx, out], cmd: Value, options: Rest, kwargs: Extra) {
        let mut options = Options::bind(options.0, kwargs.0)?;
        options.python_shell.get_or_insert(true);
        run_line(cx, &cmd, options, Reply::Text, out)
    }

    /// As `cmd.run`, returning `pid`, `stdout`, `stderr` and `retcode`.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.run_all" fn run_all([cx, out], cmd: Value, options: Rest, kwargs: Extra) {
        run_line(cx, &cmd, Options::bind(options.0, kwargs.0)?, Reply::All, out)
    }

    /// As `cmd.run`, returning stdout alone.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.run_stdout" fn run_stdout([cx, out], cmd: Value, options: Rest, kwargs: Extra) {
        run_line(cx, &cmd, Options::bind(options.0, kwargs.0)?, Reply::Stdout, out)
    }

    /// As `cmd.run`, returning stderr alone.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.run_stderr" fn run_stderr([cx, out], cmd: Value, options: Rest, kwargs: Extra) {
        run_line(cx, &cmd, Options::bind(options.0, kwargs.0)?, Reply::Stderr, out)
    }

    /// As `cmd.run`, returning the exit code.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.retcode" fn retcode([cx, out], cmd: Value, options: Rest, kwargs: Extra) {
        run_line(cx, &cmd, Options::bind(options.0, kwargs.0)?, Reply::Retcode, out)
    }

    /// Starts a command that outlives the job, and returns its `pid`. Its output is discarded.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.run_bg" fn run_bg(cx, cmd: Value, cwd: Value = Value::Null, kwargs: Extra) -> Map {
        let mut options = Options { bg: true, ..Options::bind(vec![cwd], kwargs.0)? };
        Ok(map! { "pid" => options.command_line(cx, &cmd)?.detach()? })
    }

    /// Fetches a script and runs it, returning what `cmd.run_all` does. `args` is a list or a
    /// string of words. With `template` it is first rendered, with `context` over `defaults`.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.script" fn script(
        [cx, out],
        source: String,
        args: Value = Value::Null,
        options: Rest,
        context: Value = Value::Null,
        defaults: Value = Value::Null,
        kwargs: Extra,
    ) {
        let options = Options::bind(options.0, kwargs.0)?;
        Source { url: source, context, defaults }.run(cx, &args, &options, Reply::All, out)
    }

    /// As `cmd.script`, returning the exit code.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.script_retcode" fn script_retcode(
        [cx, out],
        source: String,
        args: Value = Value::Null,
        options: Rest,
        template: Option<String> = Some("jinja".into()),
        context: Value = Value::Null,
        defaults: Value = Value::Null,
        kwargs: Extra,
    ) {
        let options = Options { template, ..Options::bind(options.0, kwargs.0)? };
        Source { url: source, context, defaults }.run(cx, &args, &options, Reply::Retcode, out)
    }

    /// Runs `code` with the interpreter `lang`, and returns its stdout.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.exec_code" fn exec_code(
        [cx, out],
        lang: String,
        code: String,
        cwd: Value = Value::Null,
        args: OneOrMany<String> = OneOrMany::default(),
        kwargs: Extra,
    ) {
        run_code(cx, lang, &code, args.0, &Options::bind(vec![cwd], kwargs.0)?, Reply::Stdout, out)
    }

    /// As `cmd.exec_code`, returning what `cmd.run_all` does.
    #[lacks = LACKED]
    #[ignores = "password encoded_cmd *"]
    #[passes = PARAMS]
    Durable "cmd.exec_code_all" fn exec_code_all(
        [cx, out],
        lang: String,
        code: String,
        cwd: Value = Value::Null,
        args: OneOrMany<String> = OneOrMany::default(),
        kwargs: Extra,
    ) {
        run_code(cx, lang, &code, args.0, &Options::bind(vec![cwd], kwargs.0)?, Reply::All, out)
    }

    /// The path of a program, or None.
    Volatile "cmd.which" fn which(cx, cmd: Value) -> Value {
        Ok(locate(cx, &cmd))
    }

    /// The path of the first of these programs that there is, or None.
    Volatile "cmd.which_bin" fn which_bin(cx, cmds: OneOrMany<Value>) -> Value {
        Ok(cmds.0.iter().map(|name| locate(cx, name)).find(Value::truthy).into())
    }

    /// Whether there is such a program.
    Volatile "cmd.has_exec" fn has_exec(cx, cmd: Value) -> bool {
        Ok(locate(cx, &cmd).truthy())
    }
}

fn run_line(
    cx: &Cx,
    cmd: &Value,
    mut options: Options,
    reply: Reply,
    out: &mut dyn Output,
) -> Result<()> {
    let command = options.command_line(cx, cmd)?;
    Run { cx, command, options: &options, label: cmd }.reply(reply, out)
}

fn run_code(
    cx: &Cx,
    interpreter: String,
    code: &str,
    args: Vec<String>,
    options: &Options,
    reply: Reply,
    out: &mut dyn Output,
) -> Result<()> {
    let script = Script::new(cx, &mut code.as_bytes(), "", options)?;
    script.run(cx, vec![interpreter], args, options, reply, out)
}

/// The programs `true` and `false` are booleans by the time they get here.
fn locate(cx: &Cx, name: &Value) -> Value {
    let name = name.as_bool().map_or_else(|| name.to_string(), |flag| flag.to_string());
    process::which(cx, &name).as_deref().into()
}
