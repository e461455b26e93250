//! `archive.extracted`.

pub mod command;
mod member;
mod options;
mod read;
mod record;
mod sparse;
mod survey;
mod tar;
mod unpack;
mod zip;

use std::path::{Path, PathBuf};

use pinch_runtime::files::Digest;
use pinch_runtime::{Cx, Doing, Error, OneOrMany, Report, Result, Step, fail, states};
use pinch_value::{Map, Value};

use self::member::Kind;
use self::options::Options;
use self::read::{Archive, Format};
use self::record::Record;
use self::survey::{Survey, is_inside};
use self::unpack::Unpacker;
use crate::disk::path::{UserPath, follow, lstat, normalize};
use crate::disk::perms::{Account, Perms};
use crate::disk::tree::{make_folders, remove};
use crate::limits::LISTED_PATHS;
use crate::states::directory::{self, Contents};
use crate::states::foreseen;
use crate::states::source::{self, Candidate, Source, Verify};

const IN_PLACE: &str = "All files in archive are already present";

states! {
    /// Makes sure that the members of a tar or zip archive are in a folder, and extracts it if any
    /// is missing. Tar may be compressed with gzip, or if their programs are installed, xz, bzip2
    /// or zstd. No member or link may lead outside the folder.
    ///
    /// Nothing is done if the path `if_missing` exists. `overwrite` extracts on every run, and
    /// `source_hash_update` when `source_hash` has changed; `skip_files_list_verify` trusts an
    /// unchanged hash without fetching. Before extracting, `clean` removes the archive's top-level
    /// paths, `clean_parent` the whole folder, and `force` whatever has the wrong type. `options`
    /// takes tar's `--strip-components` and `--exclude`. Unless `enforce_toplevel` is False, the
    /// archive must hold one folder, which may be `.`, and nothing beside it.
    #[lacks = "password excludes template signature source_hash_sig \
        signed_by_any signed_by_all keyring gnupghome sig_backend=gpg"]
    #[ignores = "*"]
    #[refuses = unsupported]
    "archive.extracted" fn extracted(
        step, name: UserPath, source: OneOrMany<Candidate>, source_hash: Option<String> = None,
        source_hash_name: Option<String> = None, source_hash_update: bool = false,
        skip_files_list_verify: bool = false, skip_verify: bool = false,
        options: String = String::new(), force: bool = false, overwrite: bool = false,
        clean: bool = false, clean_parent: bool = false, user: Option<Account> = None,
        group: Option<Account> = None, if_missing: Option<UserPath> = None,
        trim_output: Value = false.into(), extract_perms: bool = true,
        enforce_toplevel: bool = true, enforce_ownership_on: Option<UserPath> = None,
        archive_format: Option<String> = None, keep_source: bool = true, keep: bool = true,
        use_etag: bool = false, list_options: Option<String> = None,
        use_cmd_unzip: Option<bool> = None,
    ) {
        // These choose programs, where here one reader does all that they would.
        drop((list_options, use_cmd_unzip));
        let name = name.absolute()?;
        if name.exists() && !name.is_dir() {
            fail!("{} exists and is not a directory", name.display());
        }
        if clean && clean_parent || skip_verify && skip_files_list_verify {
            return Err(Error::invalid(
                "clean and clean_parent exclude each other, as do skip_verify and \
                 skip_files_list_verify",
            ));
        }
        let owned = enforce_ownership_on.map(|path| normalize(&path));
        if owned.as_ref().is_some_and(|path| !path.starts_with(normalize(name))) {
            return Err(Error::invalid(format!(
                "enforce_ownership_on must be within {}",
                name.display()
            )));
        }
        let mut record = Record::load(step, name, &source.0);
        if let Some(path) = if_missing
            && path.absolute()?.exists()
            && !record.is_unfinished()
        {
            return Ok(Report::unchanged(format!("Path {} exists", path.display())));
        }
        follow(name)?;
        let owner = Perms::new(user, group, step.test)?;
        let verify = Verify {
            hash: source_hash,
            hash_name: source_hash_name,
            skip: skip_verify,
            use_etag,
            any_certificate: false,
        };
        let source = Source::choose(step, source.0, &verify, Path::new(""))?;
        let format = Format::choose(archive_format.as_deref(), &source.url)?;
        // As in Salt, a test run does not fail for a source that is missing.
        let identity = source.identity().or_else(|it| if step.test { Ok(None) } else { Err(it) })?;
        let edition = identity
            .map(|it| Digest::of(format!("{it} {enforce_toplevel} {options}").as_bytes()));
        let options = Options::parse(&options, format)?;
        let (shown, hash) = (source.shown(), source.checksum.as_ref().map(|it| it.hex.as_str()));
        if skip_files_list_verify && hash.is_some() && hash == record.hash() {
            return Ok(Report::unchanged(format!(
                "{shown} has the hash that it was extracted with"
            )));
        }
        let is_stale =
            source_hash_update && hash.zip(record.hash()).is_some_and(|(new, old)| new != old);
        let is_due = overwrite || is_stale || record.is_unfinished();
        let ownership = Ownership { owner: &owner, folder: name, only: owned };
        if let Some(listing) = edition.filter(|_| !is_due).and_then(|it| record.listing(it))
            && let survey = Survey::of_listing(&listing, name)?
            && survey.is_in_place()
        {
            return ownership.enforce(step, &survey, Report::unchanged(IN_PLACE));
        }
        source.assessed(None);
        if step.test && !source.is_local() && !source.is_at_hand().unwrap_or(false) {
            foreseen::note(step, name);
            let comment = format!("Archive {shown} would be fetched, and extracted if need be");
            return Ok(Report::pending(comment, Map::new()));
        }
        if source.may_appear() && source.info().is_err() {
            foreseen::note(step, name);
            return Ok(foreseen::waiting(Path::new(&shown)));
        }
        let path = source.fetch()?;
        let archive = Archive { path: &path, format, options: &options };
        let survey = Survey::new(&archive, name).doing("use", &shown)?;
        if enforce_toplevel && !survey.has_one_top_folder() {
            fail!(
                "Archive does not have a single top-level directory; set enforce_toplevel: \
                 False to allow that"
            );
        }
        if let Some(path) = survey.obstructed.first().filter(|_| !force && !clean && !clean_parent)
        {
            fail!(
                "{} has another type than in the archive; set force: True to replace it",
                name.join(path).display()
            );
        }
        let is_needed = is_due || !survey.is_in_place();
        let mut report = Report::unchanged(IN_PLACE);
        if is_needed && step.test {
            foreseen::note(step, name);
            let comment = format!("Archive {shown} would be extracted to {}", name.display());
            return Ok(Report::pending(comment, Map::new()));
        } else if is_needed {
            let doomed: Vec<&Path> = match (clean_parent, clean) {
                (true, _) => vec![Path::new("")],
                (_, true) => survey.top_level.iter().map(PathBuf::as_path).collect(),
                _ => survey.obstructed.iter().map(PathBuf::as_path).collect(),
            };
            let keeps_modes = extract_perms || format == Format::Tar;
            let extraction = Extraction {
                folder: name,
                owner: &owner,
                keeps_modes,
                listed: listed(&trim_output),
            };
            record.begin();
            let changes = extraction.run(&archive, &doomed)?;
            report = Report::changed(format!("{shown} extracted to {}", name.display()), changes);
        }
        let report = ownership.enforce(step, &survey, report)?;
        if !step.test {
            record.finish(hash);
            if let Some((edition, listing)) = edition.zip(survey.listing) {
                record.keep_listing(edition, &listing);
            }
        }
        if !keep_source || !keep {
            source.discard(&path);
        }
        Ok(report)
    }
}

/// Salt hands `options` to the real programs, and knows rar.
fn unsupported(cx: &Cx, given: &Map) -> Option<String> {
    let (named, source) = (given.str("archive_format"), given.str("source").unwrap_or_default());
    if named.map_or(source.ends_with(".rar"), |it| it.eq_ignore_ascii_case("rar")) {
        return Some("rar archives are not supported".into());
    }
    let options = Format::choose(named, source).ok().zip(given.str("options"));
    let refusal = options.and_then(|(format, options)| Options::parse(options, format).err());
    refusal.map(|error| error.into_message()).or_else(|| source::unsupported(cx, given))
}

/// How many of the extracted files are named in the changes.
fn listed(trim_output: &Value) -> usize {
    match trim_output {
        Value::Bool(true) => 100,
        Value::Int(count @ 1..) => usize::try_from(*count).unwrap_or(usize::MAX).min(LISTED_PATHS),
        _ => LISTED_PATHS,
    }
}

struct Extraction<'a> {
    folder: &'a Path,
    owner: &'a Perms,
    keeps_modes: bool,
    listed: usize,
}

impl Extraction<'_> {
    /// `doomed` are the paths to remove first; the empty one is the folder itself.
    fn run(&self, archive: &Archive<'_>, doomed: &[&Path]) -> Result<Map> {
        let mut changes = Map::new();
        let removed = self.clear(archive, doomed)?;
        if !removed.is_empty() {
            changes.insert("removed", removed);
        }
        if !self.folder.is_dir() {
            let mut user_only = self.owner.clone();
            user_only.access.gid = None;
            make_folders(self.folder, &user_only)?;
            changes.insert("directories_created", vec![self.folder.join("").as_path()]);
        }
        let mut unpacker = Unpacker::new(self.folder).doing("open", self.folder.display())?;
        let mut names = Vec::new();
        archive.each_member(&mut |mut member, contents| {
            member.mode = member.mode.filter(|_| self.keeps_modes);
            unpacker.add(&member, contents).doing("extract", format_args!("{:?}", member.path))?;
            if names.len() < self.listed {
                let is_zip_folder = member.kind == Kind::Folder && archive.format == Format::Zip;
                let name = if is_zip_folder { member.path.join("") } else { member.path };
                names.push(Value::from(name.as_path()));
            }
            Ok(())
        })?;
        unpacker.finish().doing("finish", self.folder.display())?;
        changes.insert("extracted_files", names);
        Ok(changes)
    }

    fn clear(&self, archive: &Archive<'_>, doomed: &[&Path]) -> Result<Vec<Value>> {
        let mut removed = Vec::new();
        for member in doomed {
            let path: PathBuf = self.folder.iter().chain(*member).collect();
            if lstat(&path)?.is_none() {
                continue;
            }
            if archive.path.starts_with(&path)
                || path != self.folder && !is_inside(self.folder, member)?
            {
                fail!(
                    "cannot clear {}: it holds the archive, or lies outside the folder",
                    path.display()
                );
            }
            remove(&path)?;
            removed.push(path.as_path().into());
        }
        Ok(removed)
    }
}

struct Ownership<'a> {
    owner: &'a Perms,
    folder: &'a Path,
    /// The one tree that gets the owner, in place of the archive's top-level paths.
    only: Option<PathBuf>,
}

impl Ownership<'_> {
    /// Gives what was extracted its owner, and adds to the report if any of it lacked that.
    fn enforce(self, step: &Step<'_>, survey: &Survey, mut report: Report) -> Result<Report> {
        let top_level = || survey.top_level.iter().map(|path| self.folder.join(path)).collect();
        let trees: Vec<PathBuf> = self.only.map_or_else(top_level, |path| vec![path]);
        let all = || Some(self.owner.clone());
        let contents =
            Contents { files: all(), folders: all(), max_depth: None, follow_symlinks: false };
        let mut changes = Map::new();
        for path in trees.iter().filter(|_| self.owner.access.has_owner()) {
            changes.extend(directory::enforce(step, self.owner, path, false)?);
            if lstat(path)?.is_some_and(|it| it.is_dir()) {
                contents.enforce(step, path, &mut changes)?;
            }
        }
        if !changes.is_empty() {
            report.changes.insert("updated ownership", true);
            report.result = report.result.filter(|_| !step.test);
        }
        Ok(report)
    }
}
