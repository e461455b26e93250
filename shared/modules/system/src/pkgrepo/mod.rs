//! The `pkgrepo` states, and the `pkg` functions for apt's and dnf's repositories.

mod entry;
mod keys;
mod ppa;
mod sources;
mod yum;

use std::fs;
use std::path::PathBuf;

use pinch_runtime::files::without_credentials;
use pinch_runtime::{
    Cx, Doing, Error, Extra, OneOrMany, Report, Result, Step, fail, functions, states,
};
use pinch_value::{Map, Value, map};

use self::entry::Entry;
use self::keys::KeySource;
use self::ppa::Ppa;
use self::sources::{Placement, Sources};
use crate::pkg::Packages;
use crate::{check, machine};

functions! {
    /// Returns apt's sources, by address, or dnf's repositories, by name.
    #[ignores = "*"]
    Volatile "pkg.list_repos" fn list_repos(cx) -> Map {
        if is_dnf(cx) {
            return yum::list(cx);
        }
        let mut repositories = Map::new();
        for (file, entry) in Sources::read(cx, None)?.singles() {
            machine::append(&mut repositories, &entry.axes[1][0], entry.describe(file).into());
        }
        Ok(repositories)
    }

    /// Returns the source that a `deb` line names, or dnf's repository of that name, or an empty
    /// map.
    #[lacks = "ppa_auth"]
    #[ignores = "*"]
    Volatile "pkg.get_repo" fn get_repo(cx, repo: String) -> Map {
        if is_dnf(cx) {
            return Ok(yum::list(cx)?.remove(&repo).and_then(Value::into_map).unwrap_or_default());
        }
        let sources = Sources::read(cx, None)?;
        Ok(sources
            .find(&Entry::named(&repo)?, None)
            .map(|(file, it)| it.describe(file))
            .unwrap_or_default())
    }

    /// Adds or changes the source that a `deb` line names, and returns it.
    #[lacks = "saltenv=base aptkey=True architectures comments comps consolidate dist enabled=True \
        key_text key_url keydir keyid keyserver ppa_auth refresh_db signedby trusted type"]
    Durable "pkg.mod_repo" fn mod_repo(
        cx, repo: String, file: Option<String> = None, disabled: bool = false, refresh: bool = true,
    ) -> Map {
        let packages = Packages::apt(cx, "pkg.mod_repo")?;
        let mut sources = Sources::read(cx, check_file(&file)?)?;
        let wanted = Entry { enabled: !disabled, ..Entry::named(&repo)? };
        let (file, entry) = sources.put(wanted, &Placement { file, ..Placement::default() });
        sources.prove(cx)?;
        commit(cx, &packages, sources, &entry, None, refresh)?.map_or(Ok(()), Err)?;
        Ok(map! { repo => entry.describe(&file) })
    }

    /// Removes the source that a `deb` line names.
    #[lacks = "ppa_auth"]
    #[ignores = "*"]
    Durable "pkg.del_repo" fn del_repo(cx, repo: String) -> String {
        let packages = Packages::apt(cx, "pkg.del_repo")?;
        let mut sources = Sources::read(cx, None)?;
        sources.remove(&Entry::named(&repo)?);
        if !sources.is_changed() {
            fail!("Repo {} doesn't exist in the sources.list(s)", shown(&repo));
        }
        sources.save(cx)?;
        packages.repositories_changed(false)?;
        Ok(format!("Repo '{}' has been removed", shown(&repo)))
    }
}

states! {
    /// Keeps an apt source, named by its `deb` line. A `file` that ends in `.sources` is written in
    /// the deb822 form.
    ///
    /// The key comes from `key_url`, `key_text`, or `keyid` and `keyserver`. It goes to the
    /// `signed-by` file, which `aptkey: False` insists on, or else among apt's trusted keys.
    /// `ppa` is Ubuntu's `OWNER/NAME`, whose key comes from Launchpad.
    ///
    /// With dnf, `name` names a section in /etc/yum.repos.d. `humanname`, `gpgcheck` and any
    /// further argument, such as `baseurl` or `gpgkey`, are its options; None removes one. As in
    /// Salt, they mean nothing to apt.
    #[lacks = "copr ppa_auth repo uri uris suites type types keydir basedir"]
    "pkgrepo.managed" fn managed(
        step, name: String, file: Option<String> = None, dist: Option<String> = None,
        comps: OneOrMany<String> = OneOrMany::default(),
        architectures: OneOrMany<String> = OneOrMany::default(), signedby: Option<String> = None,
        trusted: Option<bool> = None, enabled: Option<bool> = None, disabled: Option<bool> = None,
        comments: OneOrMany<String> = OneOrMany::default(), key_url: Option<String> = None,
        key_text: Option<String> = None, keyid: OneOrMany<String> = OneOrMany::default(),
        keyserver: Option<String> = None, aptkey: bool = true, allow_insecure_key: bool = true,
        clean_file: bool = false, consolidate: bool = false, refresh: bool = true,
        refresh_db: bool = true, humanname: Value = Value::Null, gpgcheck: Value = Value::Null,
        ppa: Option<String> = None, kwargs: Extra,
    ) {
        if enabled.is_some() && disabled.is_some() {
            fail!("Only one of enabled/disabled is allowed");
        }
        let enabled = enabled.or(disabled.map(|it| !it));
        if is_dnf(step) {
            let mut options = map! { "name" => humanname, "enabled" => enabled.unwrap_or(true), "gpgcheck" => gpgcheck };
            options.retain(|_, value| !value.is_null());
            options.extend(kwargs.0);
            return yum::converge(step, &name, options, &comments.0);
        }
        let warnings = ignored_by_apt(step, &kwargs.0)?;
        let ppa = Ppa::named(step, &name, ppa.as_deref())?.map(|it| it.source(step)).transpose()?;
        let is_ppa = ppa.is_some();
        let (mut wanted, first) = ppa.map_or_else(|| Entry::named(&name).map(|it| (it, None)), Ok)?;
        let (ppa_file, ppa_key) = first.unzip();
        let file = if is_ppa && ppa_file.is_none() { None } else { file.or(ppa_file) };
        wanted.enabled = enabled.unwrap_or(wanted.enabled);
        let options = [
            ("arch", Some(machine::items(&architectures.0.join(",")).join(","))),
            ("signed-by", signedby),
            ("trusted", trusted.map(|it| if it { "yes" } else { "no" }.into())),
        ];
        amend(&mut wanted, dist, &comps.0, &comments.0, options)?;
        if !allow_insecure_key && key_url.as_ref().is_some_and(|url| url.starts_with("http:")) {
            fail!("key_url uses http, which 'allow_insecure_key: False' forbids");
        }
        let key = if is_ppa { ppa_key } else { key_source(key_url, key_text, keyid.0, keyserver)? };
        if key.is_some() && !aptkey && !wanted.options.contains("signed-by") {
            fail!("missing 'signedby' option when apt-key is missing");
        }
        if clean_file && file.is_none() && !is_ppa {
            fail!("'clean_file' needs 'file'");
        }
        let place = Placement { clean_file: clean_file && file.is_some(), file, consolidate };
        let mut report = converge(step, &shown(&name), wanted, &place, key, refresh && refresh_db)?;
        warnings.into_iter().for_each(|warning| report.warn(warning));
        Ok(report)
    }

    /// Removes a repository, and with `keyid` or `keyid_ppa` the key that `pkgrepo.managed` fetched
    /// for it. Every file is searched, and `file` too. The indexes are fetched before the next
    /// installation, or with `refresh` at once.
    #[lacks = "copr ppa_auth basedir"]
    #[ignores = "*"]
    "pkgrepo.absent" fn absent(
        step, name: String, keyid: OneOrMany<String> = OneOrMany::default(),
        ppa: Option<String> = None, keyid_ppa: bool = false, file: Option<String> = None,
        refresh: bool = false, refresh_db: bool = false,
    ) {
        let (packages, is_dnf) = (Packages::new(step)?, is_dnf(step));
        let mut sources = Sources::read(step, check_file(&file.filter(|_| !is_dnf))?)?;
        let mut key = keys::file_for_ids(step, &keyid.0)?;
        if let Some(ppa) = Ppa::named(step, &name, ppa.as_deref())? {
            [ppa.entries("deb"), ppa.entries("deb-src")].concat().iter().for_each(|it| sources.remove(it));
            if keyid_ppa {
                key = machine::path(step, &ppa.key_file());
            }
        } else if !is_dnf {
            Packages::apt(step, "pkgrepo")?;
            sources.remove(&Entry::named(&name)?);
        }
        let was_there = sources.is_changed() || is_dnf && yum::remove(step, &name, step.test)?;
        let key = Some(key).filter(|file| file.exists());
        let name = shown(&name);
        if !was_there && key.is_none() {
            return Ok(Report::unchanged(format!("Package repo {name} is absent")));
        }
        if step.test {
            return Ok(Report::pending(
                format!("Package repo '{name}' will be removed."),
                Map::new(),
            ));
        }
        sources.save(step)?;
        let mut changes = map! { "repo" => &name };
        if let Some(file) = key {
            pinch_os::changes::remove_file(&file).doing("remove", file.display())?;
            changes.insert("keyid", keyid.0.join(","));
        }
        Ok(match packages.repositories_changed(refresh || refresh_db) {
            Ok(()) => Report::changed(format!("Removed repo {name}"), changes),
            Err(error) => Report::new(Some(false), format!("Removed repo {name}, but: {error}"), changes),
        })
    }
}

fn is_dnf(cx: &Cx) -> bool {
    Packages::new(cx).is_ok_and(|it| it.is_dnf())
}

/// A warning for each of dnf's options, or what was meant for another argument.
fn ignored_by_apt(cx: &Cx, options: &Map) -> Result<Vec<String>> {
    let known = || STATES[0].declaration.params.iter().map(|it| it.name);
    let warning = |key: &Value| {
        let hint = pinch_value::did_you_mean(&key.to_string(), known());
        format!("with apt, pkgrepo.managed ignores the argument '{key}'{hint}")
    };
    let warnings: Vec<_> = options.keys().map(warning).collect();
    if cx.config().state_strict_arguments() && !warnings.is_empty() {
        return Err(Error::invalid(warnings.join("\n")));
    }
    Ok(warnings)
}

/// A `deb` line without any password in its address.
fn shown(line: &str) -> String {
    line.split(' ').map(|word| without_credentials(word).to_string()).collect::<Vec<_>>().join(" ")
}

fn check_file(file: &Option<String>) -> Result<Option<&String>> {
    if let Some(file) = file
        && !check::absolute("file", file)?.ends_with(".list")
        && !file.ends_with(".sources")
    {
        return Err(Error::invalid(format!(
            "apt would not read {file}: end its name in .list or .sources"
        )));
    }
    Ok(file.as_ref())
}

/// Applies the arguments that override parts of the name.
fn amend(
    entry: &mut Entry,
    suite: Option<String>,
    components: &[String],
    comments: &[String],
    options: [(&str, Option<String>); 3],
) -> Result<()> {
    let field = |what, text: &str| check::word_without(what, text, "#[]").map(str::to_owned);
    if let Some(suite) = suite {
        entry.axes[2] = vec![field("dist", &suite)?];
    }
    if !components.is_empty() {
        let components = machine::words(&components.join(" ").replace(',', " "));
        entry.components = components.iter().map(|it| field("comps", it)).collect::<Result<_>>()?;
    }
    if !comments.is_empty() {
        entry.comment = machine::words(&comments.join(" ")).join(" ");
    }
    for (name, value) in options {
        if let Some(value) = value.filter(|it| !it.is_empty()) {
            entry.options.insert(name, field(name, &value)?);
        }
    }
    // One bad entry would stop apt from reading any of the others.
    if entry.axes[2][0].ends_with('/') != entry.components.is_empty() {
        return Err(Error::invalid(
            "a suite needs components, unless it is a path that ends in '/'",
        ));
    }
    Ok(())
}

fn key_source(
    url: Option<String>,
    text: Option<String>,
    ids: Vec<String>,
    server: Option<String>,
) -> Result<Option<KeySource>> {
    Ok(match (url, text, server, ids.is_empty()) {
        (None, None, None, true) => None,
        (Some(url), None, None, true) => Some(KeySource::Url(url)),
        (None, Some(text), None, true) => Some(KeySource::Text(text)),
        (None, None, Some(server), false) => Some(KeySource::Server { server, ids }),
        _ => fail!("give only one of key_url, key_text, or keyid together with keyserver"),
    })
}

/// The key's file and contents, if it has to be written. A remote key is fetched only when it is
/// missing or the entry has changed, and never in a test run.
fn key_to_write(
    step: &Step,
    key: &KeySource,
    entry: &Entry,
    changed: bool,
) -> Result<Option<(PathBuf, Vec<u8>)>> {
    let file = key.file(step, entry)?;
    let old = fs::read(&file).ok();
    if key.is_remote() && (step.test || old.is_some() && !changed) {
        return Ok(old.is_none().then_some((file, Vec::new())));
    }
    let new = key.fetch(step, step.saltenv, file.extension().is_some_and(|it| it == "asc"))?;
    Ok((old.as_ref() != Some(&new)).then_some((file, new)))
}

fn converge(
    step: &Step,
    name: &str,
    wanted: Entry,
    place: &Placement,
    key: Option<KeySource>,
    refresh: bool,
) -> Result<Report> {
    let packages = Packages::apt(step, "pkgrepo")?;
    let mut sources = Sources::read(step, check_file(&place.file)?)?;
    let before = sources.find(&wanted, place.file.as_deref()).map(|(file, it)| it.describe(file));
    let (file, entry) = sources.put(wanted, place);
    if sources.is_changed() && entry.enabled || sources.has_rival(&entry) {
        sources.prove(step)?;
    }
    let key =
        key.map(|it| key_to_write(step, &it, &entry, sources.is_changed())).transpose()?.flatten();
    if !sources.is_changed() && key.is_none() {
        return Ok(Report::unchanged(format!("Package repo '{name}' already configured")));
    }
    let mut changes = Map::new();
    for (field, new) in entry.describe(&file) {
        if let Some(old) =
            before.as_ref().and_then(|it| it.get_key(&field)).filter(|old| **old != new)
        {
            let hide = |it: &Value| it.as_str().map_or_else(|| it.clone(), |it| shown(it).into());
            changes.insert(field, map! { "old" => hide(old), "new" => hide(&new) });
        }
    }
    if changes.is_empty() {
        changes.insert("repo", name);
    }
    if step.test {
        return Ok(Report::pending(format!("Package repo '{name}' would be configured."), changes));
    }
    Ok(match commit(step, &packages, sources, &entry, key, refresh) {
        Ok(None) => Report::changed(format!("Configured package repo '{name}'"), changes),
        Ok(Some(error)) => Report::new(
            Some(false),
            format!("Configured package repo '{name}', but: {error}"),
            changes,
        ),
        Err(error) => Report::failed(format!("Failed to configure repo '{name}': {error}")),
    })
}

/// Saves and refreshes. If apt refuses this repository, all is put back, since every later refresh
/// would fail too. An error that is not this repository's is given beside the success.
fn commit(
    cx: &Cx,
    packages: &Packages,
    sources: Sources,
    entry: &Entry,
    key: Option<(PathBuf, Vec<u8>)>,
    refresh: bool,
) -> Result<Option<Error>> {
    let old_key = key.as_ref().and_then(|(file, _)| fs::read(file).ok());
    key.iter().try_for_each(|(file, key)| keys::write(file, key))?;
    sources.save(cx)?;
    let Err(error) = packages.repositories_changed(refresh) else { return Ok(None) };
    let error = Error::failed(shown(&error.message));
    // apt prints `file:///path` as `file:/path`.
    let address = without_credentials(&entry.axes[1][0]);
    let place = address.split_once(':').map_or("", |it| it.1).trim_matches('/');
    if !error.message.lines().any(|line| line.contains("E: ") && line.contains(place)) {
        return Ok(Some(error));
    }
    sources.restore(cx)?;
    match (key, old_key) {
        (Some((file, _)), Some(old)) => keys::write(&file, &old)?,
        (Some((file, _)), None) => {
            pinch_os::changes::remove_file(&file).doing("remove", file.display())?
        }
        _ => {}
    }
    fail!("{error}\nThe sources were put back as they were");
}
