//! Runs a script from a private, temporary copy.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use pinch_runtime::process::{DEFAULT_SHELL, interpreter, user_named};
use pinch_runtime::{Cx, Doing, Output, Result};
use pinch_value::{Value, map};

use super::options::{Options, words};
use super::reply::{Reply, Run};

/// Runs its other arguments and then removes the first.
const THEN_REMOVE: &str = r#"copy=$1; shift; "$@"; rm -f -- "$copy""#;

/// A copy that only the user who runs it can read. It is removed when dropped.
pub struct Script {
    path: PathBuf,
    /// Its first bytes, which say what runs it.
    opening: Vec<u8>,
}

pub struct Source {
    pub url: String,
    pub context: Value,
    pub defaults: Value,
}

impl Source {
    pub fn run(
        self,
        cx: &Cx,
        args: &Value,
        options: &Options,
        reply: Reply,
        out: &mut dyn Output,
    ) -> Result<()> {
        let Some(path) = cx.files().find(&self.url, options.saltenv(cx))? else {
            out.set_retcode(1);
            let missing = map! {
                "pid" => 0, "retcode" => 1, "stdout" => "", "stderr" => "", "cache_error" => true,
            };
            return Ok(out.value(if reply == Reply::All { missing.into() } else { 1.into() })?);
        };
        let name = self.url.split('?').next().unwrap_or_default();
        let extension = Path::new(name).extension().unwrap_or_default().to_string_lossy();
        let mut file = pinch_os::place::open_regular(&path).doing("read", path.display())?;
        let script = if options.template.is_some() {
            let text = cx.files().read_text(&self.url, options.saltenv(cx))?;
            let rendered = options.render(cx, text, self.context, self.defaults)?;
            Script::new(cx, &mut rendered.as_bytes(), &extension, options)?
        } else {
            Script::new(cx, &mut file, &extension, options)?
        };
        // Naming the interpreter works where the folder forbids execution, as /tmp often does.
        let runner = match interpreter(&script.opening) {
            Some(interpreter) => interpreter,
            None if script.opening.starts_with(b"\x7fELF") => Vec::new(),
            None => vec![options.shell(cx)?.to_string_lossy().into()],
        };
        script.run(cx, runner, words(args)?, options, reply, out)
    }
}

impl Script {
    pub fn new(
        cx: &Cx,
        contents: &mut dyn Read,
        extension: &str,
        options: &Options,
    ) -> Result<Self> {
        let name = format!("pinch-{:016x}", getrandom::u64().doing("name", "the script")?);
        let create = |folder: PathBuf| {
            let path = folder.join(&name).with_extension(extension);
            let mut file = File::options();
            Ok((file.read(true).write(true).create_new(true).mode(0o700).open(&path)?, path))
        };
        let created =
            create(std::env::temp_dir()).or_else(|_: io::Error| create(cx.config().cachedir()));
        let (mut file, path) = created.doing("write", "the script to a temporary file")?;
        let mut script = Self { path, opening: vec![0; 256] };
        io::copy(contents, &mut file).doing("write", script.path.display())?;
        let length = file.read_at(&mut script.opening, 0)?;
        script.opening.truncate(length);
        file.set_permissions(Permissions::from_mode(0o500))?;
        if let Some(name) = options.user() {
            fchown(&file, Some(user_named(name)?.uid), None).doing("give the script to", name)?;
        }
        Ok(script)
    }

    /// Runs `runner`, then this file, then `args`.
    pub fn run(
        mut self,
        cx: &Cx,
        runner: Vec<String>,
        args: Vec<String>,
        options: &Options,
        reply: Reply,
        out: &mut dyn Output,
    ) -> Result<()> {
        let path = self.path.to_string_lossy().into_owned();
        let mut argv = Vec::new();
        if options.bg {
            argv.extend([DEFAULT_SHELL, "-c", THEN_REMOVE, "sh", &path].map(String::from));
        }
        argv.extend(runner.into_iter().chain([path.clone()]).chain(args));
        Run { cx, command: options.command(cx, &argv)?, options, label: &path }
            .reply(reply, out)?;
        if options.bg {
            self.path.clear();
        }
        Ok(())
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
