//! `cp.*`: fetching, listing and copying the files of the master, or of the local roots.
//!
//! `saltenv` defaults to the configured one, or `base`.

pub mod transfer;

use std::path::{Path, PathBuf};

use pinch_os::batch::Batch;
use pinch_os::place::{create_folders, open_regular};
use pinch_runtime::files::{Digest, Url, install, read_whole, without_credentials};
use pinch_runtime::{Cx, Doing, Error, OneOrMany, Output, Result, fail, functions};
use pinch_value::{Map, Value, map};

functions! {
    /// Copies a file to `dest`, which may be a folder, and returns its path. If there is no such
    /// file it returns an empty string, and fails as a job.
    #[lacks = "template gzip pillar pillarenv"]
    #[ignores = "*"]
    Durable "cp.get_file" fn get_file(
        [cx, out],
        path: String,
        dest: PathBuf,
        saltenv: Option<String> = None,
        makedirs: bool = false,
    ) {
        let dest = destination(dest, &path);
        let is_there = cx.files().install(&path, &cx.saltenv(saltenv), &dest, makedirs, None)?;
        path_or_failure(is_there.then_some(dest), out)
    }

    /// As `cp.get_file`, and checks the file against `source_hash`, a SHA-256, if given. Without a
    /// `dest` it returns the path in the cache, and with `dest=None` the file's text.
    Durable "cp.get_url" fn get_url(
        [cx, out],
        path: String,
        dest: Option<PathBuf> = Some("".into()),
        saltenv: Option<String> = None,
        makedirs: bool = false,
        source_hash: Option<String> = None,
    ) {
        let dest = dest.map(|it| if it == Path::new("") { it } else { destination(it, &path) });
        get_url_to(cx, &path, dest, &cx.saltenv(saltenv), makedirs, source_hash, out)
    }

    /// Copies a folder of the master into the folder `dest`, and lists the files it made.
    #[lacks = "template gzip pillar pillarenv"]
    #[ignores = "*"]
    Durable "cp.get_dir" fn get_dir(cx, path: String, dest: PathBuf, saltenv: Option<String> = None) -> Vec<Value> {
        let mut batch = Batch::default();
        let copies = copy_folder(cx, &path, &cx.saltenv(saltenv), &dest, &mut batch);
        batch.finish().doing("sync", dest.display())?;
        batch.failed.pop().map_or(copies, |(path, error)| Err(error).doing("write", path.display()))
    }

    /// Returns a file's contents, or `False` if there is no such file.
    Volatile "cp.get_file_str" fn get_file_str(cx, path: String, saltenv: Option<String> = None) -> Value {
        Ok(cx.files().try_read(&path, &cx.saltenv(saltenv))?.map_or(false.into(), Value::text))
    }

    /// Fetches a file and returns a path at which to read it, or `False` if there is no such file.
    /// It is checked against `source_hash`, a SHA-256, if given.
    #[lacks = "verify_ssl=True use_etag"]
    Volatile "cp.cache_file" fn cache_file(
        cx,
        path: String,
        saltenv: Option<String> = None,
        source_hash: Option<String> = None,
    ) -> Value {
        Ok(cached(cx, find_checked(cx, &path, &cx.saltenv(saltenv), source_hash)?))
    }

    /// As `cp.cache_file`, for a list of files.
    Volatile "cp.cache_files" fn cache_files(cx, paths: OneOrMany<String>, saltenv: Option<String> = None) -> Value {
        let saltenv = cx.saltenv(saltenv);
        paths.0.iter().map(|path| Ok(cached(cx, cx.files().find(path, &saltenv)?))).collect()
    }

    /// As `cp.cache_file`, for every file below a folder of the master.
    #[lacks = "include_empty include_pat exclude_pat"]
    Volatile "cp.cache_dir" fn cache_dir(cx, path: String, saltenv: Option<String> = None) -> Value {
        let (saltenv, prefix) = folder(&path, &cx.saltenv(saltenv))?;
        let fetch = |file| Ok(cached(cx, cx.files().find(&format!("salt://{file}"), &saltenv)?));
        cx.files().list(&saltenv, &prefix)?.files.iter().map(fetch).collect()
    }

    /// Returns the path of the current version of a file, if it needs no fetch; else an empty
    /// string.
    Volatile "cp.is_cached" fn is_cached(cx, path: String, saltenv: Option<String> = None) -> Value {
        let (files, saltenv) = (cx.files(), cx.saltenv(saltenv));
        let found = match Url::parse(&path, &saltenv)? {
            Url::Web(_) => None,
            Url::Salt { .. } if !cx.is_masterless() => {
                files.info(&path, &saltenv)?.and_then(|info| files.cached(info.sha256))
            }
            _ => files.find(&path, &saltenv)?,
        };
        Ok(found.unwrap_or_default().as_path().into())
    }

    /// Returns a file's SHA-256 as `hsum`, or an empty string if there is no such file.
    Volatile "cp.hash_file" fn hash_file(cx, path: String, saltenv: Option<String> = None) -> Value {
        Ok(cx.files().info(&path, &cx.saltenv(saltenv))?.map_or("".into(), |info| {
            map! { "hsum" => info.sha256.to_string(), "hash_type" => "sha256" }.into()
        }))
    }

    /// Lists the environments.
    Volatile "cp.envs" fn envs(cx) -> Vec<String> {
        cx.files().environments()
    }

    /// Lists the files whose paths start with `prefix`.
    Volatile "cp.list_master" fn list_master(cx, saltenv: Option<String> = None, prefix: String = String::new()) -> Vec<String> {
        Ok(cx.files().list(&cx.saltenv(saltenv), prefix.trim_matches('/'))?.files)
    }

    /// Lists the folders whose paths start with `prefix`.
    Volatile "cp.list_master_dirs" fn list_master_dirs(cx, saltenv: Option<String> = None, prefix: String = String::new()) -> Vec<String> {
        Ok(cx.files().list(&cx.saltenv(saltenv), prefix.trim_matches('/'))?.folders)
    }

    /// Maps the symbolic links whose paths start with `prefix` to their targets.
    Volatile "cp.list_master_symlinks" fn list_master_symlinks(cx, saltenv: Option<String> = None, prefix: String = String::new()) -> Map {
        Ok(cx.files().list(&cx.saltenv(saltenv), prefix.trim_matches('/'))?.symlinks.into_iter().collect())
    }

    /// Lists the SLS files by their dotted names.
    Volatile "cp.list_states" fn list_states(cx, saltenv: Option<String> = None) -> Vec<String> {
        Ok(pinch_runtime::files::sls_names(&cx.files().list(&cx.saltenv(saltenv), "")?.files))
    }
}

/// The environment of a `salt://` folder, and what the paths below it start with.
fn folder(url: &str, saltenv: &str) -> Result<(String, String)> {
    match Url::parse(url, saltenv)? {
        Url::Salt { saltenv, path } if path.is_empty() => Ok((saltenv, path)),
        Url::Salt { saltenv, path } => Ok((saltenv, path + "/")),
        _ => Err(Error::invalid("the path of a folder must start with salt://")),
    }
}

fn copy_folder(
    cx: &Cx,
    url: &str,
    saltenv: &str,
    dest: &Path,
    batch: &mut Batch,
) -> Result<Vec<Value>> {
    let (saltenv, prefix) = folder(url, saltenv)?;
    let listing = cx.files().list(&saltenv, &prefix)?;
    let parent = prefix.trim_end_matches('/').rfind('/').map_or(0, |slash| slash + 1);
    for folder in listing.folders.iter().map(|folder| dest.join(&folder[parent..])) {
        create_folders(&folder, 0o777).doing("create", folder.display())?;
    }
    let mut copies = Vec::new();
    for file in &listing.files {
        let (url, copy) = (format!("salt://{file}"), dest.join(&file[parent..]));
        if !cx.files().install(&url, &saltenv, &copy, true, Some(batch))? {
            fail!("Source file {url} not found in saltenv '{saltenv}'");
        }
        copies.push(copy.as_path().into());
    }
    Ok(copies)
}

fn get_url_to(
    cx: &Cx,
    url: &str,
    dest: Option<PathBuf>,
    saltenv: &str,
    makedirs: bool,
    hash: Option<String>,
    out: &mut dyn Output,
) -> Result<()> {
    let files = cx.files();
    let cached = check_hash(cx, url, saltenv, hash)?;
    let find = || cached.clone().map_or_else(|| files.find(url, saltenv), |path| Ok(Some(path)));
    match dest {
        None => match find()? {
            Some(source) => Ok(out.value(Value::text(read_whole(&source, url)?))?),
            None => path_or_failure(None, out),
        },
        Some(dest) if dest == Path::new("") => {
            files.keep();
            path_or_failure(find()?, out)
        }
        Some(dest) => {
            let is_there = match &cached {
                Some(source) => copy(source, &dest, makedirs).map(|()| true)?,
                None => files.install(url, saltenv, &dest, makedirs, None)?,
            };
            path_or_failure(is_there.then_some(dest), out)
        }
    }
}

/// Fails if the file has another hash than the one given. Gives the cached file that has it, from
/// whatever URL that came, if nothing need be fetched.
fn check_hash(cx: &Cx, url: &str, saltenv: &str, hash: Option<String>) -> Result<Option<PathBuf>> {
    let (files, Some(hash)) = (cx.files(), hash) else { return Ok(None) };
    let wanted = Digest::from_hex(hash.strip_prefix("sha256=").unwrap_or(&hash));
    let wanted = wanted.ok_or_else(|| Error::invalid("source_hash must be a SHA-256, in hex"))?;
    if let Some(path) = files.cached(wanted) {
        return Ok(Some(path));
    }
    files.will_check(url);
    match files.info(url, saltenv)? {
        Some(info) if info.sha256 != wanted => {
            fail!("{} has the SHA-256 {}, not {wanted}", without_credentials(url), info.sha256)
        }
        _ => Ok(None),
    }
}

fn find_checked(
    cx: &Cx,
    url: &str,
    saltenv: &str,
    hash: Option<String>,
) -> Result<Option<PathBuf>> {
    match check_hash(cx, url, saltenv, hash)? {
        None => cx.files().find(url, saltenv),
        cached => Ok(cached),
    }
}

fn cached(cx: &Cx, path: Option<PathBuf>) -> Value {
    cx.files().keep();
    path.map_or(false.into(), |path| path.as_path().into())
}

/// Whether a file is to go into `dest` and not take its name.
fn is_folder(dest: &Path) -> bool {
    dest.is_dir() || dest.as_os_str().as_encoded_bytes().ends_with(b"/")
}

fn destination(dest: PathBuf, url: &str) -> PathBuf {
    let name = Path::new(url.split('?').next().unwrap_or(url)).file_name();
    match name {
        Some(name) if is_folder(&dest) => dest.join(name),
        _ => dest,
    }
}

fn copy(source: &Path, dest: &Path, makedirs: bool) -> Result<()> {
    install(&mut open_regular(source).doing("read", source.display())?, dest, makedirs)
}

fn path_or_failure(path: Option<PathBuf>, out: &mut dyn Output) -> Result<()> {
    out.set_retcode(path.is_none().into());
    Ok(out.value(path.unwrap_or_default().as_path().into())?)
}
