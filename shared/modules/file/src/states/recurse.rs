//! `file.recurse`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pinch_os::batch::Batch;
use pinch_os::changes::{announce_names, unannounced};
use pinch_runtime::files::Url;
use pinch_runtime::{Doing, Error, Extra, FromArg, OneOrMany, Report, Result, Step, fail, states};
use pinch_value::{Map, Value, map};

use super::clean::{Keep, Patterns};
use super::directory;
use super::install::{Check, Content, Install, Target};
use super::managed::{FileMode, check_extra, from_source};
use super::paths::Link;
use super::source::{self, Source, Verify};
use super::template::Template;
use crate::disk::path::{UserPath, look};
use crate::disk::perms::{Account, Mode, Perms};
use crate::disk::tree::{make_folder, make_folders, remove};
use crate::limits::LISTED_PATHS;

states! {
    /// Makes sure that a folder has the files beneath a `salt://` folder. Of a list of sources the
    /// first that exists is used; with `merge`, all, and an earlier one wins.
    ///
    /// `include_pat` and `exclude_pat` are shell patterns for the relative path, or after `E@`,
    /// regular expressions. `clean` removes what is neither in the source, excluded, nor managed by
    /// a required `file` state. As in Salt, parents are created whatever `makedirs` says. The other
    /// arguments are those of `file.managed`.
    #[lacks = "mode encoding create=True allow_empty=True tmp_dir tmp_ext new_file_diff attrs \
        selinux encoding_errors=strict ignore_ordering ignore_whitespace \
        ignore_comment_characters signature source_hash_sig signed_by_any \
        signed_by_all keyring gnupghome sig_backend=gpg use_etag"]
    #[ignores = "win_owner win_perms win_deny_perms win_inheritance *"]
    #[refuses = source::unsupported]
    "file.recurse" fn recurse(
        step, name: UserPath, source: OneOrMany<String>, keep_source: bool = true,
        clean: bool = false, user: Option<Account> = None, group: Option<Account> = None,
        dir_mode: Option<Mode> = None, file_mode: Option<FileMode> = None,
        sym_mode: Option<Mode> = None, template: Option<String> = None, context: Map = Map::new(),
        replace: bool = true, defaults: Map = Map::new(), include_empty: bool = false,
        backup: String = String::new(), include_pat: OneOrMany<String> = OneOrMany::default(),
        exclude_pat: OneOrMany<String> = OneOrMany::default(), maxdepth: Option<u32> = None,
        keep_symlinks: bool = false, force_symlinks: bool = false, merge: bool = false,
        makedirs: bool = true, show_changes: bool = true, follow_symlinks: bool = true,
        check_cmd: OneOrMany<String> = OneOrMany::default(), owner: Option<Account> = None,
        kwargs: Extra,
    ) {
        let name = name.absolute()?;
        if kwargs.0.contains("mode") {
            return Err(Error::invalid("file.recurse has no 'mode'; give file_mode and dir_mode"));
        }
        let _ = makedirs;
        let warnings = check_extra(&kwargs.0, template.is_some(), "file.recurse", step)?;
        let selection = Selection {
            included: Patterns::new(include_pat.0)?,
            excluded: Patterns::new(exclude_pat.0)?,
            maxdepth,
            include_empty,
            keep_symlinks,
            merge,
        };
        let tree = Tree::list(step, step.saltenv, &source.0, &selection)?;
        let owner = Perms::new(user.or(owner), group, step.test)?;
        let mut copier = Copier {
            step,
            clean,
            replace,
            follow_symlinks,
            file_mode,
            template: Template::new(template.as_deref(), [kwargs.0, defaults, context])?,
            folder_perms: owner.with_mode(dir_mode),
            install: Install {
                makedirs: true,
                dir_mode,
                backup: Install::wants_backup(step, &backup)?,
                hide_diff: !show_changes,
                discard_source: !keep_source,
                // A command may look at the files that came before.
                batch: check_cmd.0.is_empty().then(Default::default),
                check: Check { commands: check_cmd.0, ..Check::default() },
                ..Install::default()
            },
        };
        if !name.is_dir() && look(name)?.is_some() {
            fail!("The path {} exists and is not a directory", name.display());
        } else if !step.test {
            make_folders(name, &copier.folder_perms)?;
        }
        let mut outcome = copier.copy(&tree, name)?;
        let perms = owner.with_mode(sym_mode);
        for (path, target) in
            tree.links.iter().map(|(path, target)| (name.join(path), Path::new(target)))
        {
            let link =
                Link { target, perms: &perms, makedirs: true, force: force_symlinks, backup: None };
            outcome.add(&path, link.apply(step, &path).map(|report| report.changes));
        }
        if clean {
            let mut keep = Keep::required(step, name)?;
            tree.keep_in(name, &mut keep);
            if !outcome.failures.is_empty() {
                tree.keep_cut_downloads(name, &mut keep);
            }
            outcome.removed = keep.clean(name, &selection.excluded, step.test)?;
        }
        let mut report = outcome.report(step, name);
        report.extra.extend(warnings);
        Ok(report)
    }
}

/// Joins without the final slash that an empty path would add.
fn beneath(root: &Path, relative: &str) -> PathBuf {
    root.iter().chain(Path::new(relative)).collect()
}

struct Selection {
    included: Patterns,
    excluded: Patterns,
    maxdepth: Option<u32>,
    include_empty: bool,
    keep_symlinks: bool,
    merge: bool,
}

impl Selection {
    fn takes(&self, relative: &str) -> Result<bool> {
        Ok(self.maxdepth.is_none_or(|most| relative.matches('/').count() <= most as usize)
            && (self.included.is_empty() || self.included.matches(relative)?)
            && !self.excluded.matches(relative)?)
    }
}

/// What the sources hold, by relative path.
#[derive(Default)]
pub struct Tree {
    /// With its URL.
    files: BTreeMap<String, String>,
    /// With its target.
    links: BTreeMap<String, String>,
    /// With whether its creation is reported: not if it only holds other folders. The top one is
    /// the empty path.
    folders: BTreeMap<String, bool>,
}

/// The folders above a relative path, innermost first and ending with the empty one.
fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[..at]).chain([""])
}

impl Tree {
    /// The tree of another `file.recurse` state.
    pub fn of_state(step: &Step<'_>, low: &Map) -> Result<Self> {
        let get = |key| low.get(key).cloned().unwrap_or_default();
        let texts = |key| OneOrMany::from_arg(get(key)).unwrap_or_default().0;
        let selection = Selection {
            included: Patterns::new(texts("include_pat"))?,
            excluded: Patterns::new(texts("exclude_pat"))?,
            maxdepth: u32::from_arg(get("maxdepth")),
            include_empty: get("include_empty").truthy(),
            keep_symlinks: get("keep_symlinks").truthy(),
            merge: get("merge").truthy(),
        };
        let saltenv = low.str("saltenv").or(low.str("__env__")).unwrap_or(step.saltenv);
        Self::list(step, saltenv, &texts("source"), &selection)
    }

    fn list(
        step: &Step<'_>,
        saltenv: &str,
        sources: &[String],
        selection: &Selection,
    ) -> Result<Self> {
        let mut tree: Option<Self> = None;
        for source in sources {
            let Url::Salt { saltenv: own_env, path } = Url::parse(source, saltenv)? else {
                return Err(Error::invalid("the source of file.recurse must be a salt:// URL"));
            };
            let prefix = if path.is_empty() { path } else { path + "/" };
            let listing = step.files().list(&own_env, &prefix)?;
            let is_empty = listing.files.is_empty()
                && listing.folders.is_empty()
                && listing.symlinks.is_empty();
            let folder = prefix.trim_end_matches('/');
            if is_empty
                && !step.files().list(&own_env, folder)?.folders.iter().any(|it| it == folder)
            {
                continue;
            }
            let query =
                if own_env == step.saltenv { String::new() } else { format!("?saltenv={own_env}") };
            tree.get_or_insert_default().add(&listing, &prefix, &query, selection)?;
            if !selection.merge {
                break;
            }
        }
        tree.ok_or_else(|| {
            Error::failed(format!("Recurse failed: no folder {}", sources.join(" or ")))
        })
    }

    fn add(
        &mut self,
        listing: &pinch_runtime::files::Listing,
        prefix: &str,
        query: &str,
        selection: &Selection,
    ) -> Result<()> {
        let admit = |tree: &Self, path: &str| -> Result<Option<String>> {
            // The master names these paths, and none may lead out of the folder.
            let is_plain =
                |relative: &&str| relative.split('/').all(|part| !matches!(part, "" | "." | ".."));
            match path.strip_prefix(prefix).filter(is_plain) {
                Some(it) if !tree.is_taken(it) && selection.takes(it)? => Ok(Some(it.into())),
                _ => Ok(None),
            }
        };
        for (path, target) in listing.symlinks.iter().filter(|_| selection.keep_symlinks) {
            self.links.extend(admit(self, path)?.map(|relative| (relative, target.clone())));
        }
        for path in &listing.files {
            if let Some(relative) = admit(self, path)? {
                for (height, folder) in parents(&relative).enumerate() {
                    *self.folders.entry(folder.into()).or_default() |= height == 0;
                }
                self.files.insert(relative, format!("salt://{path}{query}"));
            }
        }
        for path in listing.folders.iter().filter(|_| selection.include_empty) {
            self.folders.extend(admit(self, path)?.map(|folder| (folder, true)));
        }
        Ok(())
    }

    fn is_taken(&self, path: &str) -> bool {
        let is_leaf = |path: &str| self.files.contains_key(path) || self.links.contains_key(path);
        self.folders.contains_key(path) || is_leaf(path) || parents(path).any(is_leaf)
    }

    /// The next run goes on from them.
    fn keep_cut_downloads(&self, root: &Path, keep: &mut Keep) {
        for folder in self.folders.keys() {
            for entry in beneath(root, folder).read_dir().into_iter().flatten().flatten() {
                let is_part = |name: &str| name.starts_with(".pinch-") && name.ends_with(".part");
                if entry.file_name().to_str().is_some_and(is_part) {
                    keep.add(&entry.path());
                }
            }
        }
    }

    pub fn keep_in(&self, root: &Path, keep: &mut Keep) {
        for path in self.files.keys().chain(self.links.keys()).chain(self.folders.keys()) {
            keep.add(&beneath(root, path));
        }
    }
}

struct Copier<'a> {
    step: &'a Step<'a>,
    clean: bool,
    replace: bool,
    follow_symlinks: bool,
    file_mode: Option<FileMode>,
    template: Option<Template>,
    folder_perms: Perms,
    install: Install,
}

impl Copier<'_> {
    /// The folders and the files, with a few syncs for all of them.
    fn copy(&mut self, tree: &Tree, root: &Path) -> Result<Outcome> {
        let (mut outcome, mut batch) = (Outcome::default(), Batch::default());
        let made = if self.step.test {
            Vec::new()
        } else {
            self.make_new_folders(tree, root, &mut batch)?
        };
        for (relative, is_listed) in &tree.folders {
            let folder = beneath(root, relative);
            let changes = match made.binary_search(&relative) {
                Ok(_) => Ok(new_folder(&folder, *is_listed)),
                Err(_) => self.folder(&folder, folder != root, *is_listed),
            };
            outcome.add(&folder, changes);
        }
        match &mut self.install.batch {
            Some(own) => *own.get_mut() = batch,
            None => batch.finish().doing("sync", root.display())?,
        }
        let mut changed = Vec::new();
        for (relative, url) in &tree.files {
            let file = root.join(relative);
            let changes = self.file(&file, url);
            changed
                .extend(changes.as_ref().is_ok_and(|it| !it.is_empty()).then_some((relative, url)));
            outcome.add(&file, changes);
        }
        let mut batch = self.install.batch.take().unwrap_or_default().into_inner();
        let synced = batch.finish().doing("sync", root.display());
        // By itself, such a file either works, as a mount point does, or fails with its own error.
        for (relative, url) in changed.into_iter().filter(|_| !batch.failed.is_empty()) {
            let file = root.join(relative);
            if let Err(error) = self.file(&file, url) {
                outcome.changes.remove(&file.to_string_lossy());
                outcome.add(&file, Err(error));
            }
        }
        outcome.add(root, synced.map(|()| Map::new()));
        Ok(outcome)
    }

    /// Makes the folders that have nothing in their way, and gives them in order.
    fn make_new_folders<'t>(
        &self,
        tree: &'t Tree,
        root: &Path,
        batch: &mut Batch,
    ) -> Result<Vec<&'t String>> {
        let (mut new, mut paths) = (Vec::<&String>::new(), Vec::new());
        for relative in tree.folders.keys() {
            let (path, above) =
                (beneath(root, relative), parents(relative).next().unwrap_or_default());
            let is_in_new = new.binary_search_by_key(&above, |it| it.as_str()).is_ok();
            if is_in_new || path.symlink_metadata().is_err() && beneath(root, above).is_dir() {
                new.push(relative);
                paths.push(path);
            }
        }
        announce_names(&paths).doing("create folders in", root.display())?;
        let mut paths = paths.iter();
        // One that fails is tried again with the others, and reported then.
        new.retain(|_| {
            let made =
                paths.next().map(|path| unannounced(|| make_folder(path, &self.folder_perms)));
            matches!(made, Some(Ok(Some(place))) if batch.add_name(&place).is_ok())
        });
        Ok(new)
    }

    fn folder(&self, path: &Path, may_clean: bool, is_listed: bool) -> Result<Map> {
        let mut changes = Map::new();
        if path.is_dir() {
            let made = directory::enforce(self.step, &self.folder_perms, path, false)?;
            directory::note(self.step, &mut changes, path, made);
            return Ok(changes);
        }
        if look(path)?.is_some() && !(self.clean && may_clean) {
            fail!("it exists and is not a directory; set clean: True to replace it");
        }
        if !self.step.test {
            remove(path)?;
            make_folders(path, &self.folder_perms)?;
        }
        Ok(new_folder(path, is_listed))
    }

    fn file(&mut self, path: &Path, url: &str) -> Result<Map> {
        let step = self.step;
        if self.clean && self.replace && path.is_dir() {
            if step.test {
                return Ok(map! { "diff" => "Replace directory with a file" });
            }
            remove(path)?;
        }
        let target = Target::new(path, self.follow_symlinks)?;
        let source = Source::choose(step, vec![url.to_owned().into()], &Verify::default(), path)?;
        let mode = self.file_mode.map_or(Ok(None), |mode| mode.resolve(Some(&source)))?;
        self.install.perms = self.folder_perms.with_mode(mode);
        let content = match self.replace || !target.exists() {
            true => {
                from_source(step, source, self.template.as_ref(), &target, &self.install.perms)?
            }
            false => Content::Any,
        };
        Ok(self.install.run(step, &target, &content)?.changes)
    }
}

fn new_folder(path: &Path, is_listed: bool) -> Map {
    is_listed.then(|| (path, map! { "directory" => "new" })).into_iter().collect()
}

/// A path that fails does not stop the others.
#[derive(Default)]
struct Outcome {
    changes: Map,
    failures: Vec<String>,
    removed: Vec<Value>,
}

impl Outcome {
    fn add(&mut self, path: &Path, result: Result<Map>) {
        match result {
            Ok(made) if !made.is_empty() && self.changes.len() < LISTED_PATHS => {
                self.changes.insert(path, made);
            }
            Err(error) if self.failures.len() < LISTED_PATHS => {
                self.failures.push(format!("{}: {error}", path.display()));
            }
            _ => {}
        }
    }

    fn report(mut self, step: &Step<'_>, name: &Path) -> Report {
        let name = name.display();
        if !step.test && !self.removed.is_empty() {
            self.changes.insert("removed", std::mem::take(&mut self.removed));
        }
        if !self.failures.is_empty() {
            Report::new(Some(false), self.failures.join("\n"), self.changes)
        } else if self.changes.is_empty() && self.removed.is_empty() {
            Report::unchanged(format!("The directory {name} is in the correct state"))
        } else if step.test {
            let removals: String =
                self.removed.iter().map(|path| format!("\n{path} would be removed")).collect();
            Report::pending(
                format!("The directory {name} is set to be changed{removals}"),
                self.changes,
            )
        } else {
            Report::changed(format!("Recursively updated {name}"), self.changes)
        }
    }
}
