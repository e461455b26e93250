//! The `git` command, on one remote's bare repository.

use std::io::Write;
use std::path::PathBuf;

use pinch_runtime::process::Command;
use pinch_runtime::{Cx, Doing, Result, fail};

use crate::Remote;
use crate::layout::Refs;
use crate::limits::{COMMAND_TIME, COMPLAINT_BYTES};

pub(crate) struct Git<'a> {
    pub cx: &'a Cx,
    pub remote: &'a Remote,
}

/// A file or a symbolic link in a commit.
pub(crate) struct Listed {
    pub path: String,
    pub blob: String,
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Plain,
    Executable,
    Link,
}

impl Git<'_> {
    pub fn repository(&self) -> PathBuf {
        self.remote.folder.join("repository")
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut git = Command::new(self.cx, "git");
        git.env("GIT_DIR", self.repository()).env("GIT_TERMINAL_PROMPT", "0");
        // In the background, packing would outlive the lock on the repository.
        git.args(["-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"]);
        git.args(args).timeout(COMMAND_TIME);
        git
    }

    fn finish(&self, verb: &str, git: &Command, output: &mut dyn Write) -> Result<()> {
        let mut complaint = Beginning(Vec::new());
        let exit = git.stream(output, &mut complaint)?;
        if exit.timed_out {
            fail!("git {verb} took more than {} seconds", COMMAND_TIME.as_secs());
        } else if exit.code != 0 {
            let text = self.remote.access.without_secrets(&String::from_utf8_lossy(&complaint.0));
            let words: Vec<_> = text.split_whitespace().collect();
            fail!("git {verb} failed: {:.COMPLAINT_BYTES$}", words.join(" "));
        }
        Ok(())
    }

    fn run(&self, args: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        self.finish(args[0], self.command(args).stdin(input), &mut output)?;
        Ok(output)
    }

    fn lines(&self, args: &[&str], input: &str) -> Result<Vec<String>> {
        Ok(String::from_utf8_lossy(&self.run(args, input)?).lines().map(Into::into).collect())
    }

    pub fn version(&self) -> Result<()> {
        self.run(&["version"], "").map(drop)
    }

    pub fn create(&self) -> Result<()> {
        self.run(&["init", "--quiet", "--bare", "--template="], "").map(drop)
    }

    pub fn check(&self) -> Result<()> {
        self.run(&["fsck", "--no-dangling", "--no-progress"], "").map(drop)
    }

    pub fn fetch(&self) -> Result<()> {
        let access = &self.remote.access;
        let mut git = self.command(&["fetch", "--quiet", "--force", "--prune", "--no-tags", "--"]);
        git.arg(&access.url).args(&access.refspecs);
        access.grant(&mut git, &self.remote.folder)?;
        self.finish("fetch", &git, &mut std::io::sink())
    }

    pub fn refs(&self) -> Result<Refs> {
        let names = self.lines(&["for-each-ref", "--format=%(refname)"], "")?;
        let asked: Vec<_> = names.iter().chain(self.remote.layout.hashes()).collect();
        // A tag may point to a tag, or to no commit at all.
        let input: String = asked.iter().map(|name| format!("{name}^{{commit}}\n")).collect();
        let commits = self.lines(&["cat-file", "--batch-check=%(objectname)"], &input)?;
        let mut refs = Refs::default();
        for (name, commit) in asked.into_iter().zip(commits).filter(|(_, it)| !it.contains(' ')) {
            if let Some(branch) = name.strip_prefix("refs/remotes/origin/") {
                refs.branches.insert(branch.into(), commit);
            } else if let Some(tag) = name.strip_prefix("refs/tags/") {
                refs.tags.insert(tag.into(), commit);
            } else {
                refs.hashes.insert(name.clone(), commit);
            }
        }
        Ok(refs)
    }

    /// Submodules are passed over, as in Salt, and so is a name that is not text.
    pub fn list(&self, commit: &str) -> Result<Vec<Listed>> {
        let output = self.run(&["ls-tree", "-r", "-z", "--full-tree", commit], "")?;
        let listed = output.split(|byte| *byte == 0).filter_map(|line| {
            let (about, path) = str::from_utf8(line).ok()?.split_once('\t')?;
            let (mode, blob) = about.split_once(" blob ")?;
            let mode = match mode {
                "120000" => Mode::Link,
                "100755" => Mode::Executable,
                _ => Mode::Plain,
            };
            Some(Listed { path: path.into(), blob: blob.into(), mode })
        });
        Ok(listed.collect())
    }

    /// Writes each blob as `NAME SIZE`, a newline, its contents and a newline.
    pub fn read_blobs(&self, blobs: &str, output: &mut dyn Write) -> Result<()> {
        let mut git = self.command(&["cat-file", "--batch=%(objectname) %(objectsize)"]);
        self.finish("cat-file", git.stdin(blobs), output)
    }

    /// The names that these files in `folder` would have as blobs.
    pub fn hash(&self, folder: PathBuf, files: &[String]) -> Result<Vec<String>> {
        let mut git = self.command(&["hash-object", "--no-filters", "--stdin-paths"]);
        let folder = std::path::absolute(&folder).doing("find", folder.display())?;
        let input: String =
            files.iter().map(|it| format!("{}\n", folder.join(it).display())).collect();
        let mut output = Vec::new();
        self.finish("hash-object", git.stdin(input), &mut output)?;
        Ok(String::from_utf8_lossy(&output).lines().map(Into::into).collect())
    }
}

/// Keeps more than is shown, so that no secret is cut in half before it is taken out.
struct Beginning(Vec<u8>);

impl Write for Beginning {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let room = (64 * COMPLAINT_BYTES).saturating_sub(self.0.len());
        self.0.extend(&bytes[..bytes.len().min(room)]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
