//! Reaches a path without lending this process's rights to another user.
//!
//! Whoever may write to a folder can make a name in it lead anywhere, at any moment. So links are
//! followed here, one open folder at a time, and never by the kernel. A link that belongs to
//! another user than root and this process's may lead only to what that user owns, or for reading,
//! to what anyone may read. All that is then done is done from the open folder.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self as at, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::changes::{Change, announce};
use crate::limits::{LINK_HOPS, TEMPORARY_NAMES};

/// What a link at the end of a path stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Follow {
    /// Itself.
    No,
    ToRead,
    ToChange,
}

/// A name in an open folder.
pub struct Place {
    /// `None` if it does not exist.
    folder: Option<File>,
    name: OsString,
    /// Where any links led.
    pub path: PathBuf,
    /// What was there when the place was found.
    pub found: Option<Metadata>,
    /// The name is a link in `/proc`, such as an open file's, which only the kernel can follow.
    is_proc_link: bool,
}

impl Place {
    /// Neither the path nor its folder need exist.
    pub fn new(path: &Path, follow: Follow) -> io::Result<Self> {
        match Self::without_links(path, follow) {
            Some(place) => Ok(place),
            None => Walk::begin(path, follow)?.finish(),
        }
    }

    /// The usual case, in one system call where Linux is 5.6 or newer.
    fn without_links(path: &Path, follow: Follow) -> Option<Self> {
        let (flags, name) = (OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, path.file_name()?);
        let folder =
            at::openat2(CWD, path.parent()?, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        let folder = File::from(folder.ok()?);
        let found = Node::open(&folder, name, OFlags::NOFOLLOW).ok()?.map(|node| node.metadata);
        let (folder, name, path) = (Some(folder), name.into(), path.into());
        (follow == Follow::No || !found.as_ref().is_some_and(Metadata::is_symlink))
            .then_some(Self { folder, name, path, found, is_proc_link: false })
    }

    /// For the `*at` system calls, which must be told not to follow a link at [`name`](Self::name).
    pub fn folder(&self) -> io::Result<&File> {
        Ok(self.folder.as_ref().ok_or(Errno::NOENT)?)
    }

    pub fn name(&self) -> &OsStr {
        &self.name
    }

    /// Opens what is there. `mode` is for a file that this creates.
    pub fn open(&self, flags: OFlags, mode: u32) -> io::Result<File> {
        if flags.intersects(OFlags::WRONLY | OFlags::RDWR) {
            let is_added = flags.intersects(OFlags::APPEND | OFlags::EXCL);
            announce(&self.path, if is_added { Change::Growth } else { Change::Contents })?;
        }
        let own = if self.is_proc_link { OFlags::empty() } else { OFlags::NOFOLLOW };
        let flags = flags | own | OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
        let file = File::from(at::openat(self.folder()?, self.name(), flags, Mode::from(mode))?);
        let metadata = file.metadata()?;
        if metadata.nlink() > 1 && !metadata.is_dir() {
            self.check_hard_link(&metadata)?;
        }
        Ok(file)
    }

    /// Unless the kernel forbids it, a user can give anybody's file a name in a folder of theirs.
    fn check_hard_link(&self, file: &Metadata) -> io::Result<()> {
        let folder = self.folder()?.metadata()?;
        let is_exposed =
            folder.mode() & 0o002 != 0 || is_stranger(folder.uid()) && folder.uid() != file.uid();
        if is_exposed && fs::read("/proc/sys/fs/protected_hardlinks").is_ok_and(|it| it == b"0\n") {
            return Err(io::Error::other(
                "it is a hard link that another user may have made; set the sysctl \
                 fs.protected_hardlinks to 1",
            ));
        }
        Ok(())
    }

    /// Replaces what is at `to`.
    pub fn rename(&self, to: &Self) -> io::Result<()> {
        announce(&self.path, Change::Move(&to.path))?;
        Ok(at::renameat(self.folder()?, self.name(), to.folder()?, to.name())?)
    }

    /// Removes a file or a link.
    pub fn unlink(&self) -> io::Result<()> {
        announce(&self.path, Change::Name)?;
        Ok(at::unlinkat(self.folder()?, self.name(), at::AtFlags::empty())?)
    }

    /// Makes the names in the folder durable, as far as this user and its file system can.
    pub fn sync(&self) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        match at::openat(self.folder()?, ".", flags, Mode::empty()).and_then(at::fsync) {
            Err(Errno::INVAL | Errno::ACCESS) => Ok(()),
            result => Ok(result?),
        }
    }

    /// A place of this name in the same folder, at which nothing has been looked for.
    pub fn beside(&self, name: &str) -> io::Result<Self> {
        let (folder, path) = (Some(self.folder()?.try_clone()?), self.path.with_file_name(name));
        Ok(Self { folder, name: name.into(), path, found: None, is_proc_link: false })
    }
}

/// Opens a path in one system call, if it has no link and Linux is 5.6 or newer.
fn open_without_links(path: &Path, flags: OFlags) -> Option<(File, Metadata)> {
    let flags = flags | OFlags::CLOEXEC;
    let file = at::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?;
    let file = File::from(file);
    file.metadata().ok().map(|metadata| (file, metadata))
}

/// Where a path leads and what is there, as [`Place::new`] finds them, but with no folder kept open.
pub fn find(path: &Path, follow: Follow) -> io::Result<(PathBuf, Option<Metadata>)> {
    match path.file_name().and_then(|_| open_without_links(path, OFlags::PATH)) {
        Some((_, found)) if path.is_absolute() => Ok((path.into(), Some(found))),
        _ => Place::new(path, follow).map(|place| (place.path, place.found)),
    }
}

/// Opens a file to read. A device or a pipe, which might never end or answer, is refused.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK;
    if let Some((file, found)) = open_without_links(path, flags)
        && found.is_file()
        && found.nlink() == 1
    {
        return Ok(file);
    }
    let file = Place::new(path, Follow::ToRead)?.open(OFlags::RDONLY, 0)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

/// Creates a folder, and its missing parents as the umask allows.
pub fn create_folders(path: &Path, mode: u32) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent()
        .filter(|it| *it != Path::new(""))
        .map_or(Ok(()), |it| create_folders(it, 0o777))?;
    let place = Place::new(path, Follow::No)?;
    announce(&place.path, Change::Name)?;
    match at::mkdirat(place.folder()?, place.name(), Mode::from(mode)) {
        Err(_) if path.is_dir() => Ok(()),
        made => Ok(made?),
    }
}

/// A path that leads to an open file whatever becomes of its name, for this process and for its
/// children of the same user. It needs `/proc`.
pub fn path_to(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

/// Whether the links of this user are followed only as far as that user could go.
pub fn is_stranger(uid: u32) -> bool {
    uid != 0 && uid != rustix::process::geteuid().as_raw()
}

struct Node {
    file: File,
    name: OsString,
    metadata: Metadata,
    is_proc_link: bool,
}

impl Node {
    fn open(folder: &File, name: &OsStr, flags: OFlags) -> io::Result<Option<Self>> {
        let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
        let file = match at::openat(folder, name, flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
            opened => File::from(opened?),
        };
        Ok(Some(Self { metadata: file.metadata()?, file, name: name.into(), is_proc_link: false }))
    }

    fn lets_anyone_read(&self) -> bool {
        let needed = if self.metadata.is_dir() { 0o001 } else { 0o004 };
        self.metadata.mode() & needed != 0 && !self.is_proc_link
    }
}

/// Another user's link that has been followed.
struct Detour {
    link: PathBuf,
    uid: u32,
    /// How many steps are left once its target is reached.
    steps_after: usize,
}

impl Detour {
    fn refusal(&self) -> io::Error {
        let (link, uid) = (self.link.display(), self.uid);
        let message = format!(
            "the link {link} belongs to user {uid} and what it leads to does not, so it is not \
             followed; name the real path, or give the link to root"
        );
        io::Error::other(message)
    }
}

struct Walk {
    follow: Follow,
    root: Node,
    /// From the root down. `..` goes back along these, since a folder may be moved meanwhile.
    reached: Vec<Node>,
    /// The next is the last.
    steps: Vec<OsString>,
    hops: usize,
    under_way: Vec<Detour>,
    /// Those that led to what is somebody else's.
    astray: Vec<Detour>,
}

impl Walk {
    fn begin(path: &Path, follow: Follow) -> io::Result<Self> {
        let file = File::from(at::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        let root = Node { metadata: file.metadata()?, file, name: "/".into(), is_proc_link: false };
        let (reached, steps, under_way, astray) = Default::default();
        let mut walk = Self { follow, root, reached, steps, hops: 0, under_way, astray };
        walk.head_for(&std::path::absolute(path)?);
        Ok(walk)
    }

    fn head_for(&mut self, path: &Path) {
        self.steps.extend(path.iter().rev().map(Into::into));
    }

    fn here(&self) -> &Node {
        self.reached.last().unwrap_or(&self.root)
    }

    fn path(&self) -> PathBuf {
        [&self.root].into_iter().chain(&self.reached).map(|node| &node.name).collect()
    }

    fn finish(mut self) -> io::Result<Place> {
        while let Some(step) = self.steps.pop() {
            if !self.take(&step)? {
                return self.missing(step);
            }
            self.arrive(self.steps.len())?;
        }
        for detour in &self.astray {
            let is_open = |it: &Node| it.metadata.uid() == detour.uid || it.lets_anyone_read();
            if !self.reached.iter().all(is_open) {
                return Err(detour.refusal());
            }
        }
        let (path, found) = (self.path(), Some(self.here().metadata.clone()));
        let (name, is_proc_link) =
            self.reached.pop().map_or((".".into(), false), |it| (it.name, it.is_proc_link));
        let folder = Some(self.reached.pop().unwrap_or(self.root).file);
        Ok(Place { folder, name, path, found, is_proc_link })
    }

    /// Says whether there is such a name.
    fn take(&mut self, step: &OsStr) -> io::Result<bool> {
        match step.as_bytes() {
            b"/" => self.reached.clear(),
            b"." => {}
            b".." if self.here().is_proc_link => return Err(Errno::LOOP.into()),
            b".." => drop(self.reached.pop()),
            _ => match Node::open(&self.here().file, step, OFlags::NOFOLLOW)? {
                None => return Ok(false),
                Some(node) if !node.metadata.is_symlink() => self.reached.push(node),
                Some(link) if self.steps.is_empty() && self.follow == Follow::No => {
                    self.reached.push(link);
                }
                Some(link) => return self.enter(&link),
            },
        }
        Ok(true)
    }

    fn enter(&mut self, link: &Node) -> io::Result<bool> {
        self.hops += 1;
        if self.hops > LINK_HOPS {
            let message = format!("it leads through more than {LINK_HOPS} links; is it a loop?");
            return Err(io::Error::other(message));
        }
        let (uid, steps_after) = (link.metadata.uid(), self.steps.len());
        if is_stranger(uid) {
            self.under_way.push(Detour { link: self.path().join(&link.name), uid, steps_after });
        }
        if at::fstatfs(&link.file).is_ok_and(|it| it.f_type as u64 == at::PROC_SUPER_MAGIC as u64) {
            let node = Node::open(&self.here().file, &link.name, OFlags::empty())?;
            self.reached.push(Node { is_proc_link: true, ..node.ok_or(Errno::NOENT)? });
        } else {
            let target = at::readlinkat(&link.file, "", Vec::new())?;
            self.head_for(OsStr::from_bytes(target.as_bytes()).as_ref());
        }
        Ok(true)
    }

    /// Judges the links that end here.
    fn arrive(&mut self, steps_left: usize) -> io::Result<()> {
        while let Some(detour) = self.under_way.pop_if(|it| it.steps_after >= steps_left) {
            match self.follow {
                _ if self.here().metadata.uid() == detour.uid => {}
                Follow::ToRead => self.astray.push(detour),
                _ => return Err(detour.refusal()),
            }
        }
        Ok(())
    }

    /// What does not exist yet counts as belonging to the owner of the nearest folder.
    fn missing(mut self, name: OsString) -> io::Result<Place> {
        self.arrive(0)?;
        // These would lead out of that folder again, once the missing one had been made.
        if self.hops > 0 && self.steps.iter().any(|step| step == "..") {
            return Err(Errno::NOENT.into());
        }
        if let Some(detour) = self.astray.first() {
            return Err(io::Error::new(io::ErrorKind::NotFound, detour.refusal()));
        }
        let mut path = self.path().join(&name);
        path.extend(self.steps.iter().rev());
        let folder = self.steps.is_empty().then(|| self.reached.pop().unwrap_or(self.root).file);
        Ok(Place { folder, name, path, found: None, is_proc_link: false })
    }
}

/// A new file beside a place, which takes its name on [`commit`](Self::commit). It is what
/// [`Replacement`](crate::durable::Replacement) is, for a folder that need not be pinch's own.
pub struct Successor {
    pub file: File,
    temporary: Place,
    is_placed: bool,
}

impl Successor {
    /// The file starts out readable by its owner alone.
    pub fn new(place: &Place) -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
        for count in 0..TEMPORARY_NAMES {
            let temporary = place.beside(&format!(".pinch-{}-new{count}", std::process::id()))?;
            match temporary.open(flags, 0o600) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                opened => return Ok(Self { file: opened?, temporary, is_placed: false }),
            }
        }
        Err(Errno::EXIST.into())
    }

    pub fn commit(&mut self, place: &Place) -> io::Result<()> {
        self.file.sync_all()?;
        self.temporary.rename(place)?;
        self.is_placed = true;
        place.sync()
    }
}

impl Drop for Successor {
    fn drop(&mut self) {
        if !self.is_placed {
            let _ = self.temporary.unlink();
        }
    }
}
