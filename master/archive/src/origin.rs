//! An archive that several masters share. The folder is then this master's cache of it.
//!
//! In both places a tree's index is written last, so whoever has the index has the whole tree.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read};

use pinch_os::durable::Replacement;
use pinch_roots::Digest;

use crate::index::Index;
use crate::objects::{Batch, OBJECTS, Objects, TREES};
use crate::{Archive, Tree};

/// Where every master finds the same indexes and objects, each by a name such as `objects/HASH`.
pub trait Origin: Send + Sync {
    /// Nobody sees it in part. It is durable once it is touched.
    fn put(&self, name: &str, from: &mut dyn Read) -> io::Result<()>;
    /// With its size. Damage shows as `InvalidData`.
    fn get(&self, name: &str) -> io::Result<(Box<dyn Read>, u64)>;
    fn names(&self, prefix: &str) -> io::Result<Vec<String>>;
    /// Makes these durable and has them count as written now. Gives those that are missing.
    fn touch(&self, names: &[String]) -> io::Result<Vec<String>>;
    /// The clock by which they count as written.
    fn clock(&self) -> io::Result<i64>;
    fn remove_untouched(&self, names: &[String], since: i64) -> io::Result<()>;
}

fn name_in(folder: &str, name: Digest) -> String {
    format!("{folder}/{name}")
}

fn hash_in(name: &str) -> Option<Digest> {
    Digest::from_hex(name.split_once('/')?.1)
}

fn listed(origin: &dyn Origin, folder: &str) -> io::Result<BTreeSet<Digest>> {
    Ok(origin.names(&format!("{folder}/"))?.iter().filter_map(|it| hash_in(it)).collect())
}

type Contents = (BTreeSet<Digest>, BTreeSet<(Digest, u64)>);

impl Objects {
    /// Hands what the origin has to `take`, which says whether it had this hash. What is damaged is
    /// given up, so that the next tree with the same contents stores them again.
    fn fetch(
        &self,
        folder: &str,
        name: Digest,
        take: impl FnOnce(&mut dyn Read, u64) -> io::Result<bool>,
    ) -> io::Result<()> {
        let (origin, name) = (self.origin.get().ok_or(ErrorKind::NotFound)?, name_in(folder, name));
        let lost = |how| {
            io::Error::other(format!(
                "{name} is {how} in the store; restore a backup, or make a release of the same files"
            ))
        };
        match origin.get(&name).and_then(|(mut from, size)| take(&mut from, size)) {
            Ok(true) => Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(lost("missing")),
            Err(error) if error.kind() != ErrorKind::InvalidData => Err(error),
            _ => origin
                .remove_untouched(std::slice::from_ref(&name), i64::MAX)
                .and(Err(lost("damaged"))),
        }
    }

    /// Reads it from the origin, and keeps no copy.
    pub fn fetch_bytes(&self, folder: &str, name: Digest) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let take = |from: &mut dyn Read, _| {
            from.read_to_end(&mut bytes).map(|_| Digest::of(&bytes) == name)
        };
        self.fetch(folder, name, take).map(|()| bytes)
    }

    /// Mends this master's copy of an object.
    pub fn fetch_again(&self, name: Digest) -> io::Result<()> {
        self.fetch(OBJECTS, name, |from, _| {
            let mut copy = Replacement::new(&self.place(OBJECTS, name))?;
            io::copy(from, copy.file())?;
            let is_same = Digest::of_reader(&mut File::open(copy.temporary_path())?)? == name;
            if is_same { copy.commit().map(|()| true) } else { Ok(false) }
        })
    }

    /// A tree's listings, and their files with their sizes.
    fn contents(&self, index: &[u8]) -> io::Result<Contents> {
        let index = Index::read(index).ok_or_else(|| io::Error::other("it needs a newer pinch"))?;
        let (listings, mut files) = (index.listings(), BTreeSet::new());
        for name in &listings {
            let entries = self.listing(*name).map_err(io::Error::other)?;
            files.extend(entries.values().filter_map(|it| it.file).map(|it| (it.sha256, it.size)));
        }
        Ok((listings, files))
    }

    /// Gives the origin what it lacks of a tree that is in the folder.
    pub fn share(&self, tree: Digest) -> io::Result<()> {
        let Some(origin) = self.origin.get() else { return Ok(()) };
        let (listings, files) =
            self.contents(&self.read(TREES, tree).map_err(io::Error::other)?)?;
        let objects = listings.into_iter().chain(files.into_iter().map(|(name, _)| name));
        for (folder, hashes) in [(OBJECTS, objects.collect()), (TREES, BTreeSet::from([tree]))] {
            let names: Vec<_> = hashes.into_iter().map(|it| name_in(folder, it)).collect();
            let lacking = origin.touch(&names)?;
            for (name, hash) in lacking.iter().filter_map(|it| Some((it, hash_in(it)?))) {
                let open = || File::open(self.place(folder, hash));
                if open().and_then(|mut file| Digest::of_reader(&mut file))? != hash {
                    let _ = std::fs::remove_file(self.place(folder, hash));
                    return Err(io::Error::other(format!("{name} was damaged; try again")));
                }
                origin.put(name, &mut open()?)?;
            }
            if !lacking.is_empty() && !origin.touch(&lacking)?.is_empty() {
                return Err(io::Error::other("the store lost a part of it; try again"));
            }
        }
        Ok(())
    }
}

impl Archive {
    /// From now on a tree is frozen only once `origin` has it, and one that is missing comes from there.
    pub fn share_through(&self, origin: Box<dyn Origin>) {
        self.objects.origin.get_or_init(|| origin);
    }

    pub fn is_shared(&self) -> bool {
        self.objects.origin.get().is_some()
    }

    /// Whether opening this tree means fetching it.
    pub fn lacks(&self, tree: Digest) -> bool {
        self.is_shared() && !self.objects.place(TREES, tree).exists()
    }

    /// Fetches what the folder lacks of a tree. Nothing is swept until the result is dropped.
    pub(crate) fn fill(&self, tree: Digest) -> io::Result<Batch<'_>> {
        let (objects, mut batch) = (&self.objects, Batch::begin(&self.objects)?);
        if !self.lacks(tree) {
            return Ok(batch);
        }
        let index = objects.fetch_bytes(TREES, tree)?;
        let (listings, files) = objects.contents(&index)?;
        let listings = listings.into_iter().filter(|it| !objects.place(OBJECTS, *it).exists());
        let files = files.into_iter().filter(|(name, size)| !batch.has(*name, *size));
        for name in listings.chain(files.map(|(name, _)| name)).collect::<BTreeSet<_>>() {
            objects.fetch(OBJECTS, name, |from, size| batch.add(from, name, size))?;
        }
        batch.commit(&index).map(|_| batch)
    }

    /// Gives the origin every tree that the folder has, and counts them. It changes nothing here.
    pub fn share_all(&self) -> io::Result<usize> {
        let paths = crate::children(&self.objects.top.join(TREES))?;
        let trees = paths.iter().filter_map(|it| Digest::from_hex(it.file_name()?.to_str()?));
        trees.map(|tree| self.objects.share(tree).map(|()| 1)).sum()
    }

    /// Removes from the folder the trees that the origin no longer has.
    pub fn trim(&self) -> Result<(), String> {
        let Some(origin) = self.objects.origin.get().filter(|_| self.exists()) else {
            return Ok(());
        };
        self.sweep_to(|| listed(&**origin, TREES)).map(drop)
    }

    /// The origin's time, for [`Self::sweep_origin`].
    pub fn origin_clock(&self) -> Result<Option<i64>, String> {
        let clock = self.objects.origin.get().map(|origin| origin.clock());
        clock.transpose().map_err(|error| error.to_string())
    }

    /// Removes from the origin every tree but these, with all that only it had. What another master
    /// has frozen `since` then stays.
    pub fn sweep_origin(&self, keep: &BTreeSet<Digest>, since: i64) -> Result<(), String> {
        let Some(origin) = self.objects.origin.get() else { return Ok(()) };
        let failed = |error| format!("cannot tidy the releases in the store: {error}");
        let unneeded = |folder, needed: &BTreeSet<Digest>| -> Result<Vec<_>, String> {
            let all = listed(&**origin, folder).map_err(failed)?;
            Ok(all.difference(needed).map(|it| name_in(folder, *it)).collect())
        };
        let trees = unneeded(TREES, keep)?;
        if trees.is_empty() {
            return Ok(());
        }
        let objects = unneeded(OBJECTS, &Tree::objects_of(&self.objects, keep)?)?;
        // The indexes go last, so that the next sweep finishes one that was cut short.
        [objects, trees]
            .iter()
            .try_for_each(|it| origin.remove_untouched(it, since))
            .map_err(failed)
    }
}
