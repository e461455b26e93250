//! `file.patch`, by way of the system's `patch`.

use std::path::Path;

use pinch_os::changes::{Change, announce};
use pinch_os::place::{Follow, path_to};
use pinch_runtime::process::{Command, split_words};
use pinch_runtime::{Error, OneOrMany, Report, Result, Step, fail, states};
use pinch_value::{Map, Value, map};
use rustix::fs::OFlags;

use super::foreseen;
use super::source::{self, Candidate, Source, Verify};
use super::template::Template;
use crate::disk::path::{UserPath, parent, place};
use crate::text::{TextFile, encode};

/// They would undo the dry runs by which the state knows where it stands.
const RESERVED_OPTIONS: [&str; 10] = [
    "-N",
    "--forward",
    "-R",
    "--reverse",
    "-r",
    "--reject-file",
    "-o",
    "--output",
    "-i",
    "--input",
];

states! {
    /// Applies the diff in `source` to a file, or to a folder, unless it has been applied. Nothing
    /// changes unless all of it applies. `strip` and `options` go to the `patch` program; the other
    /// arguments are those of `file.managed`.
    #[lacks = "reject_file"]
    #[ignores = "*"]
    #[refuses = source::unsupported]
    "file.patch" fn patch(
        step, name: UserPath, source: OneOrMany<Candidate>, source_hash: Option<String> = None,
        source_hash_name: Option<String> = None, skip_verify: bool = false,
        template: Option<String> = None, context: Map = Map::new(), defaults: Map = Map::new(),
        options: String = String::new(), strip: Option<u32> = None,
    ) {
        let name = name.absolute()?;
        if !name.exists() && foreseen::may_differ(step, name) {
            return Ok(foreseen::waiting(name));
        } else if !name.exists() {
            fail!("{} does not exist", name.display());
        }
        let mut options = split_words(&options)?;
        let is_reserved = |it: &&String| RESERVED_OPTIONS.contains(&it.split('=').next().unwrap_or(it));
        if let Some(option) = options.iter().find(is_reserved) {
            return Err(Error::invalid(format!("options must not include {option}")));
        }
        options.extend(strip.map(|strip| format!("-p{strip}")));
        let verify = Verify { hash: source_hash, hash_name: source_hash_name, skip: skip_verify, ..Verify::default() };
        let source = Source::choose(step, source.0, &verify, name)?;
        let diff = match Template::new(template.as_deref(), [Map::new(), defaults, context])? {
            Some(template) => template.render_part(step, &source, name)?,
            None => TextFile::open(&source.fetch()?)?.raw_text()?,
        };
        let patch = Patch { step, target: name, diff: encode(&diff).into_owned(), options };
        foreseen::needing(step, name, &|| patch.apply())
    }
}

struct Patch<'a> {
    step: &'a Step<'a>,
    target: &'a Path,
    diff: Vec<u8>,
    options: Vec<String>,
}

impl Patch<'_> {
    fn apply(&self) -> Result<Report> {
        let trial = match self.run(&["-N", "--dry-run"])? {
            Ok(trial) => trial,
            Err(_) if self.run(&["-R", "-f", "--dry-run"])?.is_ok() => {
                return Ok(Report::unchanged("Patch was already applied"));
            }
            Err(said) => fail!("Patch would not apply cleanly, so nothing was changed: {said}"),
        };
        if self.step.test {
            return Ok(Report::pending("The patch would be applied", trial));
        }
        // The program replaces a file, and may make or remove any that is beneath a folder.
        let target = place(self.target, Follow::ToChange)?.path;
        announce(&target, if target.is_dir() { Change::Unknown } else { Change::Contents })?;
        match self.run(&["-N", "--no-backup-if-mismatch"])? {
            Ok(changes) => Ok(Report::changed("Patch successfully applied", changes)),
            Err(said) => fail!("Failed to apply patch: {said}"),
        }
    }

    /// The changes to report if the program succeeds, and otherwise what it said.
    fn run(&self, flags: &[&str]) -> Result<std::result::Result<Map, String>> {
        let mut command = Command::new(self.step, "patch");
        command.args(flags).args(&self.options).stdin(self.diff.clone());
        // The program follows no link beneath the folder that it starts in, which is held open.
        let place = place(self.target, Follow::ToChange)?;
        let (folder, path) = if self.target.is_dir() {
            (place.open(OFlags::PATH | OFlags::DIRECTORY, 0)?, place.path.as_path())
        } else {
            command.arg("--").arg(place.name());
            (place.folder()?.try_clone()?, parent(&place.path))
        };
        command.cwd(Some(path_to(&folder)).filter(|it| it.is_dir()).unwrap_or_else(|| path.into()));
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let exit = command.stream(&mut stdout, &mut stderr)?;
        let [stdout, stderr] = [stdout, stderr].map(|it| Value::text(it.trim_ascii_end().to_vec()));
        Ok(match exit.code {
            0 => Ok(
                map! { "pid" => exit.pid, "retcode" => 0, "stdout" => stdout, "stderr" => stderr },
            ),
            _ => Err(format!("{stdout} {stderr}").trim().into()),
        })
    }
}
