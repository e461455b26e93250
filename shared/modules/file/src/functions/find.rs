//! `file.find`: searches a tree by name, type, owner, size, age and contents.

use std::fs::Metadata;
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinch_os::file_time;
use pinch_pattern::glob;
use pinch_runtime::{Error, Result, fail, functions};
use pinch_value::{Sort, Value};

use super::inspect::{is_listable, kind};
use crate::disk::path::{UserPath, expand};
use crate::disk::perms::{Account, group_name, user_name};
use crate::disk::tree::{remove, walk};
use crate::edit::pattern::{Flags, Pattern};
use crate::hash::Algorithm;
use crate::limits::FOUND_PATHS;
use crate::text::TextFile;

functions! {
    /// Returns the paths beneath `path`, which may be a shell pattern, that pass every test.
    ///
    /// `name` and `iname` are shell patterns for the last part; `regex` and `iregex` match its
    /// start. `type` has letters from `bcdflps`. `size` is like `+10m` or `-4k`, and `mtime` like
    /// `7d` (older) or `-1h30m` (newer). `grep` is a regular expression for a line of the file.
    /// `print` picks from path, name, size, type, mode, mtime, user, group and md5. `delete`
    /// removes what was found, if its type is among these letters; `a` stands for all.
    Durable "file.find" fn find(
        _cx, path: UserPath, name: Option<String> = None, iname: Option<String> = None,
        regex: Option<String> = None, iregex: Option<String> = None, r#type: Option<String> = None,
        owner: Option<String> = None, group: Option<String> = None, size: Option<String> = None,
        mtime: Option<String> = None, grep: Option<String> = None, mindepth: u32 = 0,
        maxdepth: Option<u32> = None, print: String = "path".into(), delete: Option<String> = None,
    ) -> Vec<Value> {
        let compile =
            |pattern: Option<String>, flags| pattern.map(|it| Pattern::new(&it, flags)).transpose();
        let search = Search {
            name,
            lower_case_name: iname.map(|pattern| pattern.to_lowercase()),
            regexes: [compile(regex, Flags::NONE)?, compile(iregex, Flags::IGNORECASE)?],
            types: r#type.map(types).transpose()?,
            uids: owner.map(|names| ids(&names, Account::uid)).transpose()?,
            gids: group.map(|names| ids(&names, Account::gid)).transpose()?,
            sizes: size.map_or(Ok(0..=u64::MAX), |text| sizes(&text))?,
            times: mtime.map_or(Ok(f64::MIN..=f64::MAX), |text| times(&text))?,
            grep: compile(grep, Flags::NONE)?,
            depths: mindepth as usize..=maxdepth.map_or(usize::MAX, |depth| depth as usize),
        };
        let delete = delete.map(types).transpose()?;
        let mut results = Vec::new();
        for path in search.run(&path)? {
            // It may have gone since, or with a folder that was deleted.
            let Ok(itself) = path.symlink_metadata() else { continue };
            if delete.as_ref().is_some_and(|types| !types.contains(kind(&itself).1)) {
                continue;
            }
            results.push(describe(&path, &path.metadata().unwrap_or(itself), &print)?);
            if delete.is_some() {
                remove(&path)?;
            }
        }
        Ok(results)
    }
}

struct Search {
    name: Option<String>,
    lower_case_name: Option<String>,
    regexes: [Option<Pattern>; 2],
    types: Option<String>,
    uids: Option<Vec<u32>>,
    gids: Option<Vec<u32>>,
    sizes: RangeInclusive<u64>,
    times: RangeInclusive<f64>,
    grep: Option<Pattern>,
    depths: RangeInclusive<usize>,
}

impl Search {
    fn run(&self, pattern: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        let mut visit = |path: &Path, metadata: &Metadata, depth: usize| {
            if self.depths.contains(&depth) && self.passes(path, metadata)? {
                if paths.len() == FOUND_PATHS {
                    fail!("more than {FOUND_PATHS} paths match; narrow the search");
                }
                paths.push(path.to_owned());
            }
            Ok(depth < *self.depths.end() && is_listable(path, metadata))
        };
        for root in expand(pattern) {
            if visit(&root, &root.metadata().or_else(|_| root.symlink_metadata())?, 0)? {
                walk(&root, &mut visit)?;
            }
        }
        paths.order_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        Ok(paths)
    }

    fn passes(&self, path: &Path, itself: &Metadata) -> Result<bool> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        for regex in self.regexes.iter().flatten() {
            if !regex.starts(&name)? {
                return Ok(false);
            }
        }
        // A link counts both as a link and as what it leads to.
        let target = itself.is_symlink().then(|| path.metadata().ok()).flatten();
        let metadata = target.as_ref().unwrap_or(itself);
        let has_type =
            |types: &String| [itself, metadata].iter().any(|it| types.contains(kind(it).1));
        let passes = self.name.as_ref().is_none_or(|pattern| glob(pattern, &name))
            && self.lower_case_name.as_ref().is_none_or(|it| glob(it, &name.to_lowercase()))
            && self.types.as_ref().is_none_or(has_type)
            && self.uids.as_ref().is_none_or(|uids| uids.contains(&metadata.uid()))
            && self.gids.as_ref().is_none_or(|gids| gids.contains(&metadata.gid()))
            && self.sizes.contains(&metadata.len())
            && self.times.contains(&(file_time::modified(metadata).tv_sec as f64));
        match &self.grep {
            Some(pattern) if passes => match TextFile::existing(path) {
                Ok(file) => file.any_line(&mut |line| pattern.is_found(line)),
                // Folders, binary files and those that may not be read have no lines.
                Err(_) => Ok(false),
            },
            _ => Ok(passes),
        }
    }
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ']).filter(|word| !word.is_empty())
}

fn types(letters: String) -> Result<String> {
    match letters.chars().find(|letter| !"abcdflps, ".contains(*letter)) {
        Some(other) => Err(Error::invalid(format!("'{other}' is no file type; there are bcdflps"))),
        None => Ok(letters.replace('a', "bcdflps")),
    }
}

fn ids(names: &str, id: fn(&Account) -> Result<Option<u32>>) -> Result<Vec<u32>> {
    let unknown = |name| Error::invalid(format!("there is no user or group '{name}'"));
    words(names).map(|name| id(&Account(name.into()))?.ok_or_else(|| unknown(name))).collect()
}

fn sizes(text: &str) -> Result<RangeInclusive<u64>> {
    let lower = text.trim().to_ascii_lowercase();
    let power = ['b', 'k', 'm', 'g', 't'].iter().position(|unit| lower.ends_with(*unit));
    let number = lower[..lower.len() - usize::from(power.is_some())].trim().parse::<f64>();
    let number = number.map_err(|_| Error::invalid(format!("'{text}' is no size such as +10m")))?;
    let unit = 1u64 << (10 * power.unwrap_or(0));
    let bytes = (number.abs() * unit as f64) as u64;
    Ok(match lower.chars().next() {
        Some('-') => 0..=bytes,
        Some('+') => bytes..=u64::MAX,
        _ => bytes..=bytes.saturating_add(unit - 1),
    })
}

fn times(text: &str) -> Result<RangeInclusive<f64>> {
    const UNITS: [(char, f64); 5] =
        [('w', 604_800.0), ('d', 86_400.0), ('h', 3600.0), ('m', 60.0), ('s', 1.0)];
    let mut age = 0.0;
    for part in text
        .to_ascii_lowercase()
        .trim_start_matches(['+', '-'])
        .split_inclusive(char::is_alphabetic)
    {
        let with_unit =
            UNITS.iter().find_map(|(unit, seconds)| Some((part.strip_suffix(*unit)?, *seconds)));
        let (number, unit) = with_unit.unwrap_or((part, 86_400.0));
        let number = number.trim().parse::<f64>();
        age += unit
            * number.map_err(|_| Error::invalid(format!("'{text}' is no age such as 1d12h")))?;
    }
    let edge = pinch_os::clock::unix_time().as_secs_f64() - age;
    Ok(if text.starts_with('-') { edge..=f64::MAX } else { f64::MIN..=edge })
}

fn describe(path: &Path, metadata: &Metadata, fields: &str) -> Result<Value> {
    let field = |field| {
        Ok(match field {
            "path" => path.into(),
            "name" => Path::new(path.file_name().unwrap_or_default()).into(),
            "size" => metadata.len().into(),
            "type" => kind(metadata).1.into(),
            "mode" => (metadata.mode() & 0o777).into(),
            "mtime" => file_time::modified(metadata).tv_sec.into(),
            "user" => user_name(metadata.uid()),
            "group" => group_name(metadata.gid()),
            "md5" if metadata.is_file() => Algorithm::named(field)?.of_file(path)?.into(),
            "md5" => "".into(),
            _ => return Err(Error::invalid(format!("print has no field '{field}'"))),
        })
    };
    let mut values = words(fields).map(field).collect::<Result<Vec<Value>>>()?;
    Ok(if values.len() > 1 { values.into() } else { values.pop().unwrap_or_else(|| path.into()) })
}
