//! Brings one file to its wanted contents, owner and mode.
//!
//! When the file is right already this costs one `lstat` and one pass over it, and fetches nothing.

use std::cell::RefCell;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use pinch_os::batch::Batch;
use pinch_os::durable::private_folder;
use pinch_runtime::files::Digest;
use pinch_runtime::process::Command;
use pinch_runtime::{Doing, Error, Report, Result, Step, fail};
use pinch_value::{Map, map};

use super::likeness::Likeness;
use super::source::Source;
use super::{folder_mode, foreseen, provide_parent};
use crate::diff;
use crate::disk::attributes::Attributes;
use crate::disk::path::{follow, look, normalize, parent};
use crate::disk::perms::{Mode, Perms};
use crate::disk::replace::{Access, Draft, add_to_batch, default_mode};
use crate::disk::tree::copy_file;
use crate::limits::{BUFFER_BYTES, DIFF_INPUT_BYTES};
use crate::text::{BOM, TextFile, decode, open_regular};

pub enum Content<'a> {
    /// Whatever is there; a new file is empty.
    Any,
    /// From the state itself.
    Given(Vec<u8>),
    /// From a source, through a template.
    Rendered(Vec<u8>),
    Source(Source<'a>),
}

/// New contents, ready to be read.
enum Fetched<'a> {
    Bytes(&'a [u8]),
    File(PathBuf),
}

/// Commands that must accept the new contents, given in a temporary file, before they are used.
#[derive(Default)]
pub struct Check {
    pub commands: Vec<String>,
    pub folder: Option<PathBuf>,
    pub extension: String,
}

#[derive(Default)]
pub struct Install {
    pub perms: Perms,
    pub makedirs: bool,
    pub dir_mode: Option<Mode>,
    pub backup: bool,
    pub hide_diff: bool,
    pub new_file_diff: bool,
    pub discard_source: bool,
    pub check: Check,
    pub attrs: Option<Attributes>,
    pub likeness: Option<Likeness>,
    /// Where files wait for one sync, if they are many.
    pub batch: Option<RefCell<Batch>>,
}

/// A path, and the file that it stands for.
pub struct Target<'a> {
    pub name: &'a Path,
    path: PathBuf,
    metadata: Option<Metadata>,
}

impl<'a> Target<'a> {
    pub fn new(name: &'a Path, follow_symlinks: bool) -> Result<Self> {
        let (path, metadata) =
            if follow_symlinks { follow(name)? } else { (name.into(), look(name)?) };
        match &metadata {
            Some(it) if it.is_dir() => fail!("Specified target {} is a directory", name.display()),
            _ => Ok(Self { name, path, metadata }),
        }
    }

    pub fn exists(&self) -> bool {
        self.metadata.is_some()
    }

    /// The report for `create: False`.
    pub fn not_created(&self) -> Report {
        let name = self.name.display();
        Report::unchanged(format!("File {name} is not present and is not set for creation"))
    }

    fn has(&self, content: &Content<'_>, metadata: &Metadata) -> Result<bool> {
        let open = || open_regular(&self.path).doing("read", self.path.display());
        match content {
            Content::Any => Ok(true),
            _ if metadata.is_symlink() => Ok(false),
            _ if !metadata.is_file() => fail!("{} is not a regular file", self.name.display()),
            Content::Given(bytes) | Content::Rendered(bytes) => Ok(metadata.len()
                == bytes.len() as u64
                && read_start(open()?, bytes.len())? == *bytes),
            Content::Source(Source { checksum: Some(checksum), .. }) => {
                checksum.matches(&self.path)
            }
            Content::Source(source) => {
                let info = source.info()?;
                Ok(metadata.len() == info.size && digest(open()?, info.size)? == info.sha256)
            }
        }
    }
}

/// One `read` where that is enough.
fn read_start(file: File, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    file.take(length as u64).read_to_end(&mut bytes).map(|_| bytes)
}

fn digest(mut file: File, size: u64) -> io::Result<Digest> {
    match usize::try_from(size) {
        Ok(small @ ..=BUFFER_BYTES) => Ok(Digest::of(&read_start(file, small)?)),
        _ => Digest::of_reader(&mut file),
    }
}

/// Enough of a file for a diff, or to tell that it is too large for one.
fn head(path: &Path) -> Result<Vec<u8>> {
    open_regular(path)
        .and_then(|file| read_start(file, DIFF_INPUT_BYTES + 1))
        .doing("read", path.display())
}

impl Content<'_> {
    fn fetch(&self) -> Result<Fetched<'_>> {
        Ok(match self {
            Self::Any => Fetched::Bytes(b""),
            Self::Given(bytes) | Self::Rendered(bytes) => Fetched::Bytes(bytes),
            Self::Source(source) => Fetched::File(source.fetch()?),
        })
    }

    /// A test run does not fetch a file that is known to be too large for a diff.
    fn diff_from(&self, old: &[u8]) -> Result<String> {
        if let Self::Source(source) = self
            && !source.is_download()
            && source.info()?.size > DIFF_INPUT_BYTES as u64
        {
            return Ok(diff::LARGE.into());
        }
        Ok(match self.fetch()? {
            Fetched::Bytes(new) => diff::describe(old, new),
            Fetched::File(path) => diff::describe(old, &head(&path)?),
        })
    }
}

impl Fetched<'_> {
    fn write_to(&self, file: &mut File) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => file.write_all(bytes),
            Self::File(path) => io::copy(&mut open_regular(path)?, file).map(drop),
        }
    }
}

impl Install {
    /// Reads a state's `backup`, which the `backup_mode` setting stands in for.
    pub fn wants_backup(step: &Step<'_>, backup: &str) -> Result<bool> {
        match if backup.is_empty() { step.config().backup_mode() } else { backup } {
            "minion" | "both" | "True" => Ok(true),
            "" | "False" => Ok(false),
            other => {
                Err(Error::invalid(format!("backup must be 'minion' or empty, not '{other}'")))
            }
        }
    }

    pub fn run(
        &self,
        step: &Step<'_>,
        target: &Target<'_>,
        content: &Content<'_>,
    ) -> Result<Report> {
        let is_file = target.metadata.as_ref().is_some_and(Metadata::is_file);
        let old_attrs = self.attrs.filter(|_| is_file).map(|_| Attributes::of(&target.path));
        let old_attrs = old_attrs.transpose()?;
        let is_right = match &target.metadata {
            Some(old) => target.has(content, old)?,
            None => false,
        };
        if let Content::Source(source) = content {
            source.assessed(target.metadata.as_ref().filter(|_| is_right));
        }
        let is_alike = !is_right && is_file && self.is_alike(target, content)?;
        let lacks = |old| !self.perms.describe(self.perms.access.lacking_in(old)).is_empty();
        let must_write = !step.test && (!is_right || target.metadata.as_ref().is_some_and(lacks));
        let locked = old_attrs.filter(|_| must_write);
        locked.map_or(Ok(()), |old| old.unlocked().apply(&target.path))?;
        let made = match &target.metadata {
            None => self.create(step, target, content),
            Some(old) if is_right => self.perms.enforce(&target.path, old, step.test),
            Some(old) => self.update(step, target, content, old),
        };
        let mut changes = made.inspect_err(|_| drop(locked.map(|old| old.apply(&target.path))))?;
        if let Some(new) = self.attrs {
            let old = old_attrs.unwrap_or_default();
            changes.extend((old != new).then(|| ("attrs", map! { "old" => old, "new" => new })));
            if !step.test {
                new.apply(&target.path)?;
            }
        }
        let (name, is_quiet) = (target.name.display(), is_alike && changes.len() == 1);
        let mut report = match (changes.is_empty(), step.test) {
            (true, false) => Report::unchanged(format!("File {name} is in the correct state")),
            (true, true) => Report::unchanged(format!("The file {name} is in the correct state")),
            (false, true) => {
                Report::pending(format!("The file {name} is set to be changed"), changes)
            }
            (false, false) => Report::changed(format!("File {name} updated"), changes),
        };
        report.extra.extend(is_quiet.then_some(("skip_req", true)));
        Ok(report)
    }

    fn is_alike(&self, target: &Target<'_>, content: &Content<'_>) -> Result<bool> {
        let Some(likeness) = &self.likeness else { return Ok(false) };
        let new = match content.fetch()? {
            Fetched::Bytes(bytes) => decode(bytes.into()),
            Fetched::File(path) => TextFile::open(&path)?.raw_text()?,
        };
        let old = TextFile::open(&target.path)?.raw_text()?;
        Ok(likeness.holds(&old, new.trim_start_matches(BOM)))
    }

    fn create(&self, step: &Step<'_>, target: &Target<'_>, content: &Content<'_>) -> Result<Map> {
        if step.test {
            foreseen::note(step, target.name);
            if let Content::Source(source) = content
                && !source.is_download()
            {
                source.info()?;
            }
            if self.new_file_diff {
                return Ok(map! { "diff" => self.diff(content, b"")? });
            }
            return Ok(map! { "newfile" => target.name });
        }
        let mut changes = match content {
            Content::Any => map! { "new" => format!("file {} created", target.name.display()) },
            _ if self.new_file_diff => map! { "diff" => self.diff(content, b"")? },
            _ => map! { "diff" => "New file" },
        };
        self.write(step, target, content)?;
        // Salt reports what differs from a private file of its own, and for a source, any mode.
        let is_sourced = matches!(content, Content::Rendered(_) | Content::Source(_));
        let given = self
            .perms
            .access
            .or(Access { mode: is_sourced.then(default_mode), ..Access::default() });
        let private = Access { mode: Some(0o600), ..Access::of_process() };
        changes.extend(self.perms.describe(given.except(private)));
        Ok(changes)
    }

    fn update(
        &self,
        step: &Step<'_>,
        target: &Target<'_>,
        content: &Content<'_>,
        old: &Metadata,
    ) -> Result<Map> {
        let diff = if old.is_symlink() {
            "Replace symbolic link with regular file".into()
        } else {
            self.diff(content, &head(&target.path)?)?
        };
        foreseen::note(step, target.name);
        let mut changes = map! { "diff" => diff };
        changes.extend(self.perms.describe(self.perms.access.lacking_in(old)));
        if !step.test {
            self.write(step, target, content)?;
        }
        Ok(changes)
    }

    fn diff(&self, content: &Content<'_>, old: &[u8]) -> Result<String> {
        if self.hide_diff { Ok(diff::HIDDEN.into()) } else { content.diff_from(old) }
    }

    fn write(&self, step: &Step<'_>, target: &Target<'_>, content: &Content<'_>) -> Result<()> {
        let (path, access) = (&target.path, self.perms.access);
        let provide_folder = || {
            let dir_mode = self.dir_mode.or(access.mode.map(Mode).map(folder_mode));
            provide_parent(path, self.makedirs.then(|| self.perms.with_mode(dir_mode)).as_ref())
        };
        let keep_old =
            || match self.backup && target.metadata.as_ref().is_some_and(Metadata::is_file) {
                true => back_up(step, path),
                false => Ok(()),
            };
        if let Content::Source(source) = content
            && let Some(new) = source.deliver(path, &provide_folder)?
        {
            self.check.run(step, &Fetched::File(new.path().into()))?;
            keep_old()?;
            return Draft::fetched(path, new)?.commit(access);
        }
        let fetched = content.fetch()?;
        self.check.run(step, &fetched)?;
        provide_folder()?;
        let fill = |file: &mut File| {
            fetched.write_to(file).doing("write", path.display()).and_then(|()| keep_old())
        };
        let batched =
            self.batch.as_ref().map(|it| add_to_batch(&mut it.borrow_mut(), path, access, &fill));
        if batched.transpose()? != Some(true) {
            let mut draft = Draft::new(path)?;
            fill(draft.file())?;
            draft.commit(access)?;
        }
        if let (Content::Source(source), Fetched::File(path)) = (content, &fetched)
            && self.discard_source
        {
            source.discard(path);
        }
        Ok(())
    }
}

/// Copies a file to `CACHEDIR/file_backup/PATH_TIME`, as Salt names it.
fn back_up(step: &Step<'_>, path: &Path) -> Result<()> {
    let root = step.config().cachedir().join("file_backup");
    let mut copy = root.join(normalize(path).iter().skip(1).collect::<PathBuf>());
    copy.as_mut_os_string()
        .push(pinch_os::clock::local_now().strftime("_%a_%b_%d_%H:%M:%S_%6f_%Y").to_string());
    private_folder(&root)
        .and_then(|()| private_folder(parent(&copy)))
        .doing("create", root.display())?;
    copy_file(path, &copy, &Access::for_copy)
}

impl Check {
    fn run(&self, step: &Step<'_>, fetched: &Fetched<'_>) -> Result<()> {
        if self.commands.is_empty() {
            return Ok(());
        }
        let name = format!("pinch-{:016x}{}", fastrand::u64(..), self.extension);
        let path = self.folder.clone().unwrap_or_else(std::env::temp_dir).join(name);
        let created = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let written = fetched.write_to(&mut created.doing("create", path.display())?);
        let verdict = written.doing("write", path.display()).and_then(|()| self.judge(step, &path));
        let _ = fs::remove_file(&path);
        verdict
    }

    fn judge(&self, step: &Step<'_>, path: &Path) -> Result<()> {
        for command in &self.commands {
            let line = format!("{} \"$1\"", command.trim_end());
            let ran =
                Command::shell(step, &line).arg("check_cmd").arg(path).merge_stderr().output()?;
            if ran.code != 0 {
                fail!("{}", format!("check_cmd execution failed\n{}", ran.stdout).trim_end());
            }
        }
        Ok(())
    }
}
