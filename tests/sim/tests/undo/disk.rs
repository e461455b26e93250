//! A tree of files that loses, at a power cut, any of what has not been synced.
//!
//! Changes to one folder's names last in the order they were made, and a rename is whole. Nothing
//! orders two folders, or a file's name and its contents. `/etc` is a volume of its own.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fastrand::Rng;
use pinch_undo::{Access, Disk, Entry, Kind};

/// What unwinds a process when the power goes.
pub struct PowerCut;

#[derive(Clone)]
struct Node {
    kind: Kind,
    access: Access,
    contents: Vec<u8>,
    names: BTreeMap<OsString, usize>,
}

#[derive(Clone)]
enum Operation {
    /// Each name of a folder comes to stand for a node, or for nothing.
    Names(Vec<(usize, OsString, Option<usize>)>),
    Write(usize, usize, Vec<u8>),
    Resize(usize, usize),
    Access(usize, Access),
}

impl Operation {
    fn nodes(&self) -> Vec<usize> {
        match self {
            Self::Names(names) => names.iter().map(|it| it.0).collect(),
            Self::Write(node, ..) | Self::Resize(node, _) | Self::Access(node, _) => vec![*node],
        }
    }

    fn apply(&self, nodes: &mut [Node]) {
        match self {
            Self::Names(names) => names.iter().for_each(|(folder, name, node)| match node {
                Some(node) => drop(nodes[*folder].names.insert(name.clone(), *node)),
                None => drop(nodes[*folder].names.remove(name)),
            }),
            Self::Write(node, offset, bytes) => {
                let (contents, end) = (&mut nodes[*node].contents, offset + bytes.len());
                contents.resize(contents.len().max(end), 0);
                contents[*offset..end].copy_from_slice(bytes);
            }
            Self::Resize(node, size) => nodes[*node].contents.resize(*size, 0),
            Self::Access(node, access) => nodes[*node].access = access.clone(),
        }
    }
}

#[derive(Default)]
struct State {
    live: Vec<Node>,
    durable: Vec<Node>,
    unsynced: Vec<Operation>,
    /// How many more steps the power lasts for.
    steps_left: Option<u32>,
    /// Syncs of paths that end so do nothing, to show that the simulation would notice.
    unheeded: Option<&'static str>,
}

/// Every path outside `/var/undo`, with all that a user can see of it.
pub type Tree = BTreeMap<PathBuf, (Kind, Access, Vec<u8>)>;

#[derive(Clone)]
pub struct SimDisk(Rc<RefCell<State>>);

impl SimDisk {
    pub fn new() -> Self {
        let disk = Self(Rc::default());
        disk.new_node(Kind::Folder);
        disk
    }

    pub fn ignore_syncs_of(&self, name: Option<&'static str>) {
        self.0.borrow_mut().unheeded = name;
    }

    pub fn cut_after(&self, steps: Option<u32>) {
        self.0.borrow_mut().steps_left = steps;
    }

    /// Comes before anything that the power may go in the middle of.
    pub fn step(&self) {
        let left = self.0.borrow().steps_left;
        self.cut_after(left.and_then(|left| left.checked_sub(1)));
        if left == Some(0) {
            std::panic::resume_unwind(Box::new(PowerCut));
        }
    }

    pub fn lose_power(&self, rng: &mut Rng) {
        let state = &mut *self.0.borrow_mut();
        let (mut lost_in, luck) = (Vec::new(), rng.u8(..5));
        for mut operation in state.unsynced.drain(..) {
            let nodes = operation.nodes();
            if rng.u8(..4) >= luck || nodes.iter().any(|node| lost_in.contains(node)) {
                lost_in.extend(nodes);
                continue;
            }
            if let Operation::Write(node, _, bytes) = &mut operation
                && rng.u8(..3) == 0
            {
                bytes.truncate(rng.usize(..=bytes.len()));
                lost_in.push(*node);
            }
            operation.apply(&mut state.durable);
        }
        state.live = state.durable.clone();
    }

    pub fn sync_all(&self) {
        let state = &mut *self.0.borrow_mut();
        (state.durable, state.unsynced) = (state.live.clone(), Vec::new());
    }

    pub fn tree(&self) -> Tree {
        let (nodes, mut tree) = (&self.0.borrow().live, Tree::new());
        let mut left = vec![(PathBuf::from("/"), 0)];
        while let Some((path, node)) = left.pop() {
            let Node { kind, access, contents, names } = &nodes[node];
            if path != Path::new("/var/undo") {
                left.extend(names.iter().map(|(name, node)| (path.join(name), *node)));
                tree.insert(path, (kind.clone(), access.clone(), contents.clone()));
            }
        }
        tree
    }

    fn new_node(&self, kind: Kind) -> usize {
        let access = Access { mode: 0o700, ..Access::default() };
        let node = Node { kind, access, contents: Vec::new(), names: BTreeMap::new() };
        let state = &mut *self.0.borrow_mut();
        state.live.push(node.clone());
        state.durable.push(node);
        state.live.len() - 1
    }

    fn change(&self, operation: Operation) -> io::Result<()> {
        self.step();
        let state = &mut *self.0.borrow_mut();
        operation.apply(&mut state.live);
        state.unsynced.push(operation);
        Ok(())
    }

    /// The real path, its folder if that exists, and its node. Links hold absolute paths.
    fn find(&self, path: &Path) -> (PathBuf, Option<usize>, Option<usize>) {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return ("/".into(), None, Some(0));
        };
        let (mut parent, _, mut folder) = self.find(parent);
        let kind = |node: Option<usize>| node.map(|it| self.0.borrow().live[it].kind.clone());
        if let Some(Kind::Link(target)) = kind(folder) {
            (parent, _, folder) = self.find(Path::new(OsStr::from_bytes(&target)));
        }
        let folder = folder.filter(|_| kind(folder) == Some(Kind::Folder));
        let node = folder.and_then(|it| self.0.borrow().live[it].names.get(name).copied());
        (parent.join(name), folder, node)
    }

    fn node(&self, path: &Path) -> io::Result<usize> {
        Ok(self.find(path).2.ok_or(ErrorKind::NotFound)?)
    }

    fn name(
        &self,
        path: &Path,
        node: Option<usize>,
    ) -> io::Result<(usize, OsString, Option<usize>)> {
        Ok((self.find(path).1.ok_or(ErrorKind::NotFound)?, path.file_name().unwrap().into(), node))
    }

    fn give_name(&self, path: &Path, node: usize) -> io::Result<()> {
        if self.node(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.change(Operation::Names(vec![self.name(path, Some(node))?]))
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        if self.node(path).is_err() {
            self.give_name(path, self.new_node(Kind::File))?;
        }
        self.node(path)
    }

    fn same_volume(&self, one: &Path, other: &Path) -> io::Result<()> {
        let [one, other] = [one, other].map(|path| self.find(path).0.starts_with("/etc"));
        if one == other { Ok(()) } else { Err(ErrorKind::CrossesDevices.into()) }
    }
}

impl Disk for SimDisk {
    fn look(&self, path: &Path) -> io::Result<(PathBuf, Option<Entry>)> {
        let (real, _, node) = self.find(path);
        let entry = node.map(|inode| {
            let Node { kind, access, contents, .. } = self.0.borrow().live[inode].clone();
            Entry { kind, inode: inode as u64, size: contents.len() as u64, access }
        });
        Ok((real, entry))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let node = self.node(folder)?;
        Ok(self.0.borrow().live[node].names.keys().map(|name| folder.join(name)).collect())
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let node = self.node(path)?;
        Ok(self.0.borrow().live[node].contents.clone())
    }

    fn write(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.change(Operation::Write(self.file(path)?, offset as usize, bytes.into()))
    }

    fn reserve(&self, _: &Path, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn truncate(&self, path: &Path, size: u64) -> io::Result<()> {
        self.change(Operation::Resize(self.node(path)?, size as usize))
    }

    fn copy(&self, from: &Path, to: &Path, access: Option<&Access>) -> io::Result<()> {
        let (contents, node) = (self.read(from)?, self.file(to)?);
        self.change(Operation::Resize(node, 0))?;
        self.change(Operation::Write(node, 0, contents))?;
        access.map_or(Ok(()), |access| self.change(Operation::Access(node, access.clone())))
    }

    fn add_name(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.same_volume(from, to)?;
        self.give_name(to, self.node(from)?)
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        self.give_name(path, self.new_node(Kind::Folder))
    }

    fn make_link(&self, target: &[u8], path: &Path) -> io::Result<()> {
        self.give_name(path, self.new_node(Kind::Link(target.into())))
    }

    fn set_access(&self, path: &Path, inode: u64, access: &Access) -> io::Result<()> {
        assert_eq!(self.node(path)? as u64, inode);
        self.change(Operation::Access(inode as usize, access.clone()))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.same_volume(from, to)?;
        let node = self.node(from)?;
        let is_folder = |node: usize| self.0.borrow().live[node].kind == Kind::Folder;
        match self.node(to) {
            Ok(old) if old == node => Ok(()),
            Ok(old) if is_folder(old) != is_folder(node) => Err(ErrorKind::IsADirectory.into()),
            Ok(_) if !self.list(to)?.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
            _ => self
                .change(Operation::Names(vec![self.name(from, None)?, self.name(to, Some(node))?])),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        match self.list(path) {
            Err(_) => Ok(()),
            Ok(names) if !names.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
            Ok(_) => self.change(Operation::Names(vec![self.name(path, None)?])),
        }
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        let mut nodes = vec![self.node(path)?];
        self.step();
        let state = &mut *self.0.borrow_mut();
        if state.unheeded.is_some_and(|name| path.ends_with(name)) {
            return Ok(());
        }
        // A rename takes with it what came before it in its other folder.
        let mut synced = Vec::new();
        for at in (0..state.unsynced.len()).rev() {
            if state.unsynced[at].nodes().iter().any(|node| nodes.contains(node)) {
                nodes.extend(state.unsynced[at].nodes());
                synced.push(state.unsynced.remove(at));
            }
        }
        synced.iter().rev().for_each(|operation| operation.apply(&mut state.durable));
        Ok(())
    }
}
