//! A device's disk, which keeps through a power cut only what was synced, and any part of the rest.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::rc::{Rc, Weak};

use fastrand::Rng;
use pinch_agent::outbox::{Blob, Disk};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Sound,
    /// No file can grow.
    Full,
    ReadOnly,
}

#[derive(Clone)]
enum Edit {
    Write(usize, Vec<u8>),
    Resize(usize),
}

/// A file's content. Past `bytes` and up to `size` it is zeros.
#[derive(Clone, Default)]
struct Image {
    bytes: Vec<u8>,
    size: usize,
}

impl Image {
    fn apply(&mut self, edit: &Edit) {
        match edit {
            Edit::Write(_, bytes) if bytes.is_empty() => {}
            Edit::Write(at, bytes) => {
                let end = at + bytes.len();
                self.bytes.extend_from_slice(&vec![0; end.saturating_sub(self.bytes.len())]);
                self.bytes[*at..end].copy_from_slice(bytes);
                self.size = self.size.max(end);
            }
            Edit::Resize(size) => {
                self.bytes.truncate(*size);
                self.size = *size;
            }
        }
    }
}

#[derive(Default)]
struct Inode {
    current: Image,
    synced: Image,
    unsynced: Vec<Edit>,
    holder: Weak<()>,
}

type Node = Rc<RefCell<Inode>>;

fn node_of(image: Image) -> Node {
    Rc::new(RefCell::new(Inode { synced: image.clone(), current: image, ..Inode::default() }))
}

/// Takes a name away, gives one, or both at once.
struct Renaming {
    from: Option<String>,
    to: Option<(String, Node)>,
}

impl Renaming {
    fn apply(&self, names: &mut BTreeMap<String, Node>) {
        if let Some(name) = &self.from {
            names.remove(name);
        }
        names.extend(self.to.clone());
    }
}

#[derive(Default)]
pub struct Platter {
    pub condition: Cell<Condition>,
    names: RefCell<BTreeMap<String, Node>>,
    synced_names: RefCell<BTreeMap<String, Node>>,
    unsynced_names: RefCell<Vec<Renaming>>,
}

impl Platter {
    fn holding(files: impl Iterator<Item = (String, Image)>) -> Rc<Self> {
        let names: BTreeMap<_, _> = files.map(|(name, image)| (name, node_of(image))).collect();
        Rc::new(Self { synced_names: names.clone().into(), names: names.into(), ..Self::default() })
    }

    /// A copy of the card as it reads now.
    pub fn copy(&self) -> Rc<Self> {
        let names = self.names.borrow();
        Self::holding(
            names.iter().map(|(name, node)| (name.clone(), node.borrow().current.clone())),
        )
    }

    /// What the next boot finds. Each unsynced change is lost, kept or torn.
    pub fn after_power_loss(&self, rng: &mut Rng) -> Rc<Self> {
        let loses_all = rng.bool();
        let mut names = self.synced_names.take();
        for renaming in self.unsynced_names.take() {
            if !loses_all && rng.bool() {
                renaming.apply(&mut names);
            }
        }
        let survive = |(name, node): (String, Node)| {
            let Inode { synced, unsynced, .. } = &*node.borrow();
            let mut image = synced.clone();
            for edit in unsynced.iter().filter(|_| !loses_all) {
                match (rng.u8(..4), edit) {
                    (0, _) => {}
                    (1, Edit::Write(at, bytes)) => {
                        image.apply(&Edit::Write(*at, bytes[..rng.usize(..=bytes.len())].into()));
                    }
                    _ => image.apply(edit),
                }
            }
            (name, image)
        };
        let platter = Self::holding(names.into_iter().map(survive));
        platter.condition.set(self.condition.get());
        platter
    }

    /// Changes one byte of one file. False if there was none to change.
    pub fn corrupt(&self, rng: &mut Rng) -> bool {
        let names = self.names.borrow();
        let Some(node) = rng.choice(names.values()) else { return false };
        let Inode { current, synced, .. } = &mut *node.borrow_mut();
        let Some(at) = rng.choice(0..current.bytes.len()) else { return false };
        let flipped = Edit::Write(at, vec![current.bytes[at] ^ rng.u8(1..)]);
        current.apply(&flipped);
        synced.apply(&flipped);
        true
    }

    pub fn names(&self) -> Vec<String> {
        self.names.borrow().keys().cloned().collect()
    }

    fn rename(&self, from: Option<&str>, to: Option<(&str, Node)>) {
        let to = to.map(|(name, node)| (name.to_owned(), node));
        let renaming = Renaming { from: from.map(Into::into), to };
        renaming.apply(&mut self.names.borrow_mut());
        self.unsynced_names.borrow_mut().push(renaming);
    }

    fn find(&self, name: &str) -> io::Result<Node> {
        self.names.borrow().get(name).cloned().ok_or_else(|| ErrorKind::NotFound.into())
    }
}

/// One process's way to the disk.
#[derive(Clone)]
pub struct Mount {
    platter: Rc<Platter>,
    /// The process dies at this change to the disk, counted from 1, and makes no more.
    fuse: Rc<Cell<Option<u32>>>,
    ignores_sync: bool,
}

impl Mount {
    pub fn of(platter: &Rc<Platter>) -> Self {
        Self { platter: platter.clone(), fuse: Rc::default(), ignores_sync: false }
    }

    pub fn ignoring_sync(&self, ignores_sync: bool) -> Self {
        Self { ignores_sync, ..self.clone() }
    }

    pub fn set_fuse(&self, changes: Option<u32>) {
        self.fuse.set(changes);
    }

    pub fn has_blown(&self) -> bool {
        self.fuse.get() == Some(0)
    }

    fn permit(&self, grows: bool) -> io::Result<()> {
        self.fuse.set(self.fuse.get().map(|left| left.saturating_sub(1)));
        match self.platter.condition.get() {
            _ if self.has_blown() => Err(ErrorKind::Interrupted.into()),
            Condition::ReadOnly => Err(ErrorKind::ReadOnlyFilesystem.into()),
            Condition::Full if grows => Err(ErrorKind::StorageFull.into()),
            _ => Ok(()),
        }
    }

    fn file(&self, node: Node) -> File {
        File { node, opening: Rc::default(), mount: Some(self.clone()) }
    }
}

impl Disk for Mount {
    type File = File;

    fn create(&self, name: &str) -> io::Result<File> {
        self.permit(false)?;
        if let Ok(file) = self.open(name) {
            return file.truncate(0).map(|()| file);
        }
        let node = Node::default();
        self.platter.rename(None, Some((name, node.clone())));
        Ok(self.file(node))
    }

    fn open(&self, name: &str) -> io::Result<File> {
        Ok(self.file(self.platter.find(name)?))
    }

    fn in_memory(&self) -> io::Result<File> {
        Ok(File { node: Node::default(), opening: Rc::default(), mount: None })
    }

    fn names(&self) -> io::Result<Vec<String>> {
        Ok(self.platter.names())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.permit(false)?;
        self.platter.rename(Some(from), Some((to, self.platter.find(from)?)));
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.permit(false)?;
        self.platter.find(name)?;
        self.platter.rename(Some(name), None);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.permit(false)?;
        if !self.ignores_sync {
            self.platter.unsynced_names.take();
            self.platter.synced_names.replace(self.platter.names.borrow().clone());
        }
        Ok(())
    }
}

pub struct File {
    node: Node,
    /// Shared with the processes that inherit the file, and so is the lock.
    opening: Rc<()>,
    /// `None` for a file in memory.
    mount: Option<Mount>,
}

impl File {
    pub fn inherited(&self, by: &Mount) -> Self {
        let mount = self.mount.as_ref().map(|_| by.clone());
        Self { node: self.node.clone(), opening: self.opening.clone(), mount }
    }

    fn edit(&self, edit: Edit, end: usize) -> io::Result<()> {
        let mut inode = self.node.borrow_mut();
        let grows = end > inode.current.size;
        self.mount.as_ref().map_or(Ok(()), |mount| mount.permit(grows))?;
        inode.current.apply(&edit);
        inode.unsynced.push(edit);
        Ok(())
    }
}

impl Blob for File {
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let image = &self.node.borrow().current;
        if offset as usize + into.len() > image.size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let held = image.bytes.get(offset as usize..).unwrap_or_default();
        let (head, hole) = into.split_at_mut(held.len().min(into.len()));
        head.copy_from_slice(&held[..head.len()]);
        hole.copy_from_slice(&vec![0; hole.len()]);
        Ok(())
    }

    /// On a full disk, the part that fits is written.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let at = offset as usize;
        self.edit(Edit::Write(at, bytes.into()), at + bytes.len()).inspect_err(|_| {
            let fits = self.node.borrow().current.size.saturating_sub(at).min(bytes.len());
            let _ = self.edit(Edit::Write(at, bytes[..fits].into()), 0);
        })
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.node.borrow().current.size as u64)
    }

    fn reserve(&self, size: u64) -> io::Result<()> {
        self.edit(Edit::Resize(size.max(self.size()?) as usize), size as usize)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.edit(Edit::Resize(size as usize), 0)
    }

    fn sync(&self) -> io::Result<()> {
        let Some(mount) = self.mount.as_ref().filter(|it| !it.ignores_sync) else { return Ok(()) };
        mount.permit(false)?;
        let Inode { synced, unsynced, .. } = &mut *self.node.borrow_mut();
        unsynced.drain(..).for_each(|edit| synced.apply(&edit));
        Ok(())
    }

    fn try_hold(&self) -> bool {
        let holder = &mut self.node.borrow_mut().holder;
        if holder.strong_count() == 0 {
            *holder = Rc::downgrade(&self.opening);
        }
        holder.ptr_eq(&Rc::downgrade(&self.opening))
    }
}
