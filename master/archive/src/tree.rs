//! One frozen tree, and answering agents from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use pinch_roots::{Digest, Entries, Finder, Info, Roots, Source, normal_path};

use crate::index::{Index, Part};
use crate::lock;
use crate::objects::{OBJECTS, Objects, TREES};

pub struct Tree {
    pub(crate) name: Digest,
    pub(crate) index: Index,
    pub(crate) objects: Arc<Objects>,
    /// Those that have been needed.
    listings: Mutex<BTreeMap<Digest, Arc<Entries>>>,
    /// Until when its pillar's folders need no further check.
    pub(crate) sound_until: Mutex<Option<Instant>>,
}

impl Tree {
    pub(crate) fn read(objects: &Arc<Objects>, name: Digest) -> Result<Self, String> {
        let index = Index::read(&objects.read(TREES, name)?);
        let index = index.ok_or(format!("the frozen tree {name} needs a newer pinch"))?;
        let (listings, sound_until) = Default::default();
        Ok(Self { name, index, objects: objects.clone(), listings, sound_until })
    }

    /// The listings and the files of these trees.
    pub(crate) fn objects_of(
        objects: &Arc<Objects>,
        trees: &BTreeSet<Digest>,
    ) -> Result<BTreeSet<Digest>, String> {
        let (mut listings, mut all) = (BTreeSet::new(), BTreeSet::new());
        for name in trees {
            listings.extend(Self::read(objects, *name)?.index.listings());
        }
        for name in listings {
            let entries = objects.listing(name)?;
            all.extend(entries.values().filter_map(|it| Some(it.file?.sha256)).chain([name]));
        }
        Ok(all)
    }

    pub(crate) fn listing(&self, part: &Part) -> Result<Arc<Entries>, String> {
        let name = part.clone()?;
        let entries = self.objects.listing(name)?;
        lock(&self.listings).insert(name, entries.clone());
        Ok(entries)
    }

    fn files(&self, saltenv: &str) -> Result<Arc<Entries>, String> {
        self.index.files.serving(saltenv).map_or(Ok(Arc::default()), |part| self.listing(part))
    }

    /// The live roots remember hashes, so that a file is not read twice each time it is served.
    pub fn serving<'a>(&'a self, live: &'a Roots) -> Serving<'a> {
        Serving { tree: self, live }
    }
}

pub struct Serving<'a> {
    tree: &'a Tree,
    live: &'a Roots,
}

impl Source for Serving<'_> {
    fn environments(&self) -> Vec<String> {
        self.tree.index.files.listed.iter().map(|(name, _)| name.clone()).collect()
    }

    fn entries(&self, saltenv: &str, _: Instant) -> Result<Arc<Entries>, String> {
        self.tree.files(saltenv)
    }

    fn finder(&self, saltenv: &str) -> Finder<'_> {
        let (entries, objects) = (self.tree.files(saltenv).unwrap_or_default(), &self.tree.objects);
        Box::new(move |path| {
            let name = entries.get(&normal_path(path)?)?.file?.sha256;
            let place = objects.place(OBJECTS, name);
            let checked = objects.check_or_mend(name, self.live.info(&place).map(|it| it.sha256));
            checked.inspect_err(|why| log::error!("{path} is not served: {why}")).ok()?;
            Some(place)
        })
    }

    fn describe(&self, saltenv: &str, path: &str) -> Option<Info> {
        self.tree.files(saltenv).ok()?.get(path)?.file
    }
}
