//! Opens an archive of any supported kind and gives its members the paths they will have.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use flate2::bufread::GzDecoder;
use pinch_runtime::{Doing, Result, fail};

use super::member::{Kind, Member, Visit, damaged};
use super::options::Options;
use super::{tar, zip};
use crate::limits::{ARCHIVE_MEMBERS, BUFFER_BYTES};
use crate::text::open_regular;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// The first bytes of a compressed file, and the program that unpacks it.
const DECOMPRESSORS: [(&[u8], &str); 3] =
    [(b"\xfd7zXZ\0", "xz"), (b"BZh", "bzip2"), (b"\x28\xb5\x2f\xfd", "zstd")];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Tar,
    Zip,
}

impl Format {
    /// The format that is named, or else the one that the source's name ends with.
    pub fn choose(named: Option<&str>, source: &str) -> Result<Self> {
        let name = source.split('?').next().unwrap_or(source).to_ascii_lowercase();
        let endings: Vec<&str> = name.rsplit('.').take(2).collect();
        match (named.map(str::to_ascii_lowercase).as_deref(), endings.as_slice()) {
            (Some("zip"), _) | (None, ["zip", _]) => Ok(Self::Zip),
            (Some("tar"), _)
            | (None, ["tar" | "tgz" | "tbz" | "tbz2" | "txz" | "tzst", _])
            | (None, ["gz" | "bz2" | "xz" | "zst", "tar"]) => Ok(Self::Tar),
            (Some(other), _) => fail!("archive_format must be tar or zip, not {other}"),
            (None, _) => {
                fail!("the source's name shows no format; set archive_format to tar or zip")
            }
        }
    }
}

pub struct Archive<'a> {
    pub path: &'a Path,
    pub format: Format,
    pub options: &'a Options,
}

impl Archive<'_> {
    /// Visits the members that the options leave. Their paths are relative and have no `..`.
    /// Returns whether all were named from `.`, as `tar -C FOLDER .` names them.
    pub fn each_member(&self, visit: Visit<'_>) -> Result<bool> {
        let file = open_regular(self.path).doing("read", self.path.display())?;
        let (mut count, mut is_dotted) = (0, self.options.strip_components == 0);
        let mut visit = |member: Member, contents: &mut dyn Read| {
            count += 1;
            is_dotted &= member.path.starts_with(".");
            if count > ARCHIVE_MEMBERS {
                fail!("the archive has more than {ARCHIVE_MEMBERS} members");
            }
            self.place(member)?.map_or(Ok(()), |member| visit(member, contents))
        };
        match self.format {
            Format::Tar => each_tar_member(file, &mut visit),
            Format::Zip => zip::each_member(&file, &mut visit),
        }?;
        Ok(is_dotted)
    }

    fn place(&self, mut member: Member) -> Result<Option<Member>> {
        if self.options.excludes(&member.path) {
            return Ok(None);
        }
        member.path = self.relative(&member.path)?;
        if let Kind::HardLink(target) = &mut member.kind {
            *target = self.relative(target)?;
        }
        Ok(Some(member).filter(|member| !member.path.as_os_str().is_empty()))
    }

    /// As in tar, a leading `.` counts among the components that are stripped.
    fn relative(&self, path: &Path) -> Result<PathBuf> {
        if path.components().any(|part| matches!(part, Component::RootDir | Component::ParentDir)) {
            fail!("the archive names {path:?}, which could lie outside the folder");
        }
        let kept = path.components().skip(self.options.strip_components);
        Ok(kept.filter(|part| *part != Component::CurDir).collect())
    }
}

fn each_tar_member(file: File, visit: Visit<'_>) -> Result<()> {
    let mut start = [0; 262];
    file.read_at(&mut start, 0)?;
    // A plain archive starts with a member's name, which could be anything.
    let starts_with = |magic| !start.ends_with(b"ustar") && start.starts_with(magic);
    if let Some((_, program)) = DECOMPRESSORS.iter().find(|(magic, _)| starts_with(magic)) {
        return through(program, file, visit);
    }
    let mut input = BufReader::with_capacity(BUFFER_BYTES, file);
    if starts_with(GZIP_MAGIC) {
        return tar::each_member(&mut Gunzip(Some(GzDecoder::new(&mut input))), visit);
    }
    tar::each_member(&mut input, visit)
}

/// Gzip files joined end to end. Anything else after them, such as padding, is ignored, as by gzip.
struct Gunzip<'a>(Option<GzDecoder<&'a mut dyn BufRead>>);

impl Read for Gunzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(part) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            if let count @ 1.. = part.read(buffer).map_err(|it| damaged(&it.to_string()))? {
                return Ok(count);
            }
            let goes_on = part.get_mut().fill_buf()?.first() == GZIP_MAGIC.first();
            self.0 = self.0.take().filter(|_| goes_on).map(|it| GzDecoder::new(it.into_inner()));
        }
        Ok(0)
    }
}

fn through(program: &str, file: File, visit: Visit<'_>) -> Result<()> {
    let mut command = Command::new(program);
    command.arg("-dc").stdin(file).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child =
        command.spawn().doing("run", format_args!("{program}, which this archive needs"))?;
    let read = child.stdout.take().map_or(Ok(()), |output| {
        tar::each_member(&mut BufReader::with_capacity(BUFFER_BYTES, output), visit)
    });
    if read.is_err() {
        let _ = child.kill();
    }
    let status = child.wait()?;
    if read.is_ok() && !status.success() {
        fail!("the archive is damaged: {program} ended with {status}");
    }
    read
}
