//! Brings one file from the master in the fewest bytes: as a delta, compressed, or as it is.

use std::cell::OnceCell;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;

use pinch_delta::{Contents, Decoder, FORMAT, NO_BASE};
use pinch_os::place::open_regular;
use pinch_roots::{Digest, Hasher};
use pinch_value::{Map, Value, map};

use super::Partial;
use crate::limits::{DELTA_WAIT, PLANS, PREFETCHED_FILE_BYTES};
use crate::{ErrorKind, Host, Result};

/// A file on this device that may be an older version of another.
pub struct Base {
    file: File,
    proof: Value,
}

impl Base {
    /// Those of these files that the master may have kept. They are hashed as they are now, so the
    /// master knows none that has been edited here.
    pub fn among(paths: &[&Path]) -> Vec<Self> {
        let (mut bases, mut seen) = (Vec::new(), Vec::new());
        for path in paths {
            let mut hasher = Hasher::for_proof();
            if let Ok(mut file) = open_regular(path)
                && let Ok(found) = file.metadata()
                && found.len() > PREFETCHED_FILE_BYTES
                && !seen.contains(&(found.dev(), found.ino()))
                && hasher.read_all(&mut file).is_ok()
            {
                seen.push((found.dev(), found.ino()));
                bases.push(Self { file, proof: hasher.finish().into() });
            }
        }
        bases
    }
}

/// How the master would send a file.
enum Plan {
    AsItIs,
    /// It no longer has this version.
    Changed,
    Delta {
        base: Value,
        tag: Value,
        from: u64,
        to: u64,
    },
}

/// The ways to get a file, from the cheapest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Way {
    FromBase,
    Compressed,
    AsItIs,
}

pub struct Transfer<'a> {
    host: &'a dyn Host,
    request: &'a str,
    args: Map,
    size: u64,
    sha256: Digest,
    /// They take long to hash, so they are not looked for until they are needed.
    find_bases: &'a dyn Fn() -> Vec<Base>,
    bases: OnceCell<Vec<Base>>,
}

impl<'a> Transfer<'a> {
    /// `request` sends the file as it is, and `args` name it.
    pub fn new(
        host: &'a dyn Host,
        request: &'a str,
        args: Map,
        (size, sha256): (u64, Digest),
        find_bases: &'a dyn Fn() -> Vec<Base>,
    ) -> Self {
        Self { host, request, args, size, sha256, find_bases, bases: OnceCell::new() }
    }

    fn bases(&self) -> &[Base] {
        self.bases.get_or_init(self.find_bases)
    }

    pub(super) fn has_base(&self) -> bool {
        self.size > PREFETCHED_FILE_BYTES && !self.bases().is_empty()
    }

    fn plan(&self, way: Way, had: u64) -> Result<Plan> {
        if way == Way::AsItIs || self.size <= PREFETCHED_FILE_BYTES {
            return Ok(Plan::AsItIs);
        }
        let bases = self.bases().iter().filter(|_| way == Way::FromBase).map(|it| it.proof.clone());
        let mut args = map! {
            "format" => FORMAT, "version" => self.sha256.version(), "had" => had,
            "bases" => Value::List(bases.collect()),
        };
        args.extend(&self.args);
        let began = Instant::now();
        loop {
            let answer = match self.host.request("files.plan", args.clone()) {
                Err(error) if error.kind == ErrorKind::Offline => return Err(error),
                // A master of the first release does not know it. Any other error will come again.
                answer => answer.unwrap_or_default(),
            };
            return Ok(match (answer.as_str(), answer.as_list()) {
                (Some("making"), _) if began.elapsed() < DELTA_WAIT => continue,
                (Some("changed"), _) => Plan::Changed,
                (_, Some([base, tag, Value::Int(from), Value::Int(to), ..])) => {
                    let (base, tag) = (base.clone(), tag.clone());
                    Plan::Delta { base, tag, from: *from as u64, to: *to as u64 }
                }
                _ => Plan::AsItIs,
            });
        }
    }

    /// How many bytes the master would send to one who has the first `had`. `None` is the rest of
    /// the file as it is.
    pub(super) fn cost(&self, had: u64) -> Result<Option<u64>> {
        Ok(match self.plan(Way::FromBase, had)? {
            Plan::Delta { from, to, .. } => Some(to.saturating_sub(from)),
            _ => None,
        })
    }

    /// Writes the file from `had` on, as far as deltas bring it, and lowers `used` to the cheapest
    /// way that has had a part in that. Gives the offset from which it must go on as it is.
    fn decode(
        &self,
        way: Way,
        used: &mut Way,
        mut had: u64,
        into: &mut dyn Write,
    ) -> Result<Option<u64>> {
        let (mut plans_left, mut failure) = (PLANS, None);
        while plans_left > 0 {
            let (base, tag, from) = match self.plan(way, had)? {
                Plan::AsItIs => break,
                Plan::Changed => return Ok(None),
                Plan::Delta { base, tag, from, .. } => (base, tag, from),
            };
            // With the same delta on offer, the error was no change of master.
            if let Some((_, error)) = failure.take().filter(|(failed, _)| *failed == tag) {
                return Err(error);
            }
            let contents: &dyn Contents = match self.bases().iter().find(|it| it.proof == base) {
                Some(base) => {
                    *used = Way::FromBase;
                    &base.file
                }
                None if *used == Way::FromBase => &NO_BASE,
                None => {
                    *used = Way::Compressed;
                    &NO_BASE
                }
            };
            let mut args = map! { "base" => base, "tag" => &tag };
            args.extend(&self.args);
            let mut decoder = Decoder::new(contents, into, had);
            match self.host.download("files.delta", args, from, &mut decoder) {
                // The caller finds that the hash is wrong, and tries the next way.
                _ if decoder.is_damaged() => return Ok(None),
                Err(error) if error.kind == ErrorKind::Offline || decoder.is_refused() => {
                    return Err(error);
                }
                _ if decoder.written() >= self.size => return Ok(None),
                // After a cut, the master that answers may have another delta, or none.
                sent => failure = sent.err().map(|error| (tag, error)),
            }
            plans_left -= usize::from(decoder.written() == had);
            had = decoder.written();
        }
        Ok(Some(had))
    }

    /// Completes the part, and says whether it is then the file. If a cheap way gives another file,
    /// the next dearer one is tried.
    pub fn complete(&self, part: &mut Partial) -> Result<bool> {
        let mut way = Way::FromBase;
        loop {
            let mut used = Way::AsItIs;
            let is_whole = part.complete(self.size, self.sha256, &mut |had, into| {
                let Some(had) = self.decode(way, &mut used, had, into)? else { return Ok(()) };
                self.host.download(self.request, self.args.clone(), had, into).map(drop)
            })?;
            way = match used {
                _ if is_whole => return Ok(true),
                Way::FromBase if way == Way::FromBase => Way::Compressed,
                Way::AsItIs => return Ok(false),
                _ => Way::AsItIs,
            };
            log::warn!("a delta did not give the file {}, so it is fetched whole", self.sha256);
        }
    }

    /// A small file, if it comes right as a delta.
    pub(super) fn in_memory(&self) -> Result<Option<Vec<u8>>> {
        let (mut bytes, mut used) = (vec![0; self.size as usize], Way::AsItIs);
        let mut room = &mut bytes[..];
        match self.decode(Way::FromBase, &mut used, 0, &mut room) {
            // An error with no room left means that the delta gave too many bytes. The hash judges
            // those.
            Err(error) if !room.is_empty() => Err(error),
            _ => Ok(Some(bytes).filter(|bytes| Digest::of(bytes) == self.sha256)),
        }
    }
}
