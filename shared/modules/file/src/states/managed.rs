//! `file.managed`, and the states that do a part of its work.

use std::path::PathBuf;
use std::sync::Arc;

use pinch_runtime::{Error, Extra, FromArg, OneOrMany, Report, Result, Step, fail, states};
use pinch_value::{Map, Value, did_you_mean, map, traverse};

use super::foreseen;
use super::install::{Check, Content, Install, Target};
use super::likeness::Likeness;
use super::source::{self, Candidate, Source, Verify};
use super::template::Template;
use crate::disk::attributes::Attributes;
use crate::disk::path::UserPath;
use crate::disk::perms::{Account, Mode, Perms};
use crate::hash::Algorithm;
use crate::hashutil::from_base64;

/// A mode, or `keep` for that of the source.
#[derive(Clone, Copy)]
pub enum FileMode {
    Bits(Mode),
    Keep,
}

impl FromArg for FileMode {
    const EXPECTED: &'static str = "an octal mode such as '0644', or 'keep'";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        let keeps = value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("keep"));
        if keeps { Some(Self::Keep) } else { Mode::from_arg(value).map(Self::Bits) }
    }
}

impl FileMode {
    pub fn resolve(self, source: Option<&Source<'_>>) -> Result<Option<Mode>> {
        match (self, source) {
            (Self::Bits(mode), _) => Ok(Some(mode)),
            // Whoever owns a local source must not make a program that runs as the new owner.
            (Self::Keep, Some(source)) if source.is_local() => {
                Ok(Some(Mode(source.info()?.mode & 0o1777)))
            }
            (Self::Keep, Some(source)) if !source.is_download() => {
                Ok(Some(Mode(source.info()?.mode)))
            }
            (Self::Keep, _) => Ok(None),
        }
    }
}

/// The one text encoding that files are written in.
pub struct Utf8;

impl FromArg for Utf8 {
    const EXPECTED: &'static str = "'utf-8', the only encoding supported";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        matches!(value.as_str()?.to_ascii_lowercase().as_str(), "utf-8" | "utf8").then_some(Self)
    }
}

states! {
    /// Makes sure that a file has its contents, owner and mode. It is replaced atomically.
    ///
    /// The contents come from one of `contents`, `contents_pillar`, `contents_grains` and `source`:
    /// a `salt://`, local or http(s) URL, or a list of which the first that exists is used. A
    /// download needs `source_hash`, a hash or the URL of a list of hashes, or `skip_verify`.
    ///
    /// With `template: jinja`, the template's variables are any further arguments, `defaults` and
    /// `context`. `check_cmd` is run with the path of a file that has the new contents, and must
    /// succeed before they are used. `replace: False` leaves the contents of an existing file, and
    /// `create: False` does nothing if there is none. `backup: minion` keeps the old file in the
    /// cache folder. `attrs` are the letters of `chattr`, such as `i`; others of them are cleared.
    ///
    /// With `use_etag` a download needs no hash, and is fetched again only if the server says that
    /// it has changed. With `verify_ssl: False` the server's certificate is not checked.
    /// With `ignore_ordering`, `ignore_whitespace` or `ignore_comment_characters`, a change only to
    /// the order of lines, or in those ways, is made but sets off no `watch` or `onchanges`.
    #[lacks = "beacon selinux encoding_errors=strict signature source_hash_sig signed_by_any \
        signed_by_all keyring gnupghome sig_backend=gpg"]
    #[ignores = "win_owner win_perms win_deny_perms win_inheritance win_perms_reset *"]
    #[refuses = source::unsupported]
    "file.managed" fn managed(
        step, name: UserPath, source: OneOrMany<Candidate> = OneOrMany::default(),
        source_hash: Option<String> = None, source_hash_name: Option<String> = None,
        keep_source: bool = true, user: Option<Account> = None, group: Option<Account> = None,
        mode: Option<FileMode> = None, template: Option<String> = None, makedirs: bool = false,
        dir_mode: Option<Mode> = None, context: Option<Map> = None, replace: bool = true,
        defaults: Option<Map> = None, backup: String = String::new(), show_changes: bool = true,
        create: bool = true, contents: Value = Value::Null, tmp_dir: Option<PathBuf> = None,
        tmp_ext: String = String::new(), contents_pillar: OneOrMany<String> = OneOrMany::default(),
        contents_grains: OneOrMany<String> = OneOrMany::default(), contents_newline: bool = true,
        contents_delimiter: Option<String> = None, encoding: Option<Utf8> = None,
        allow_empty: bool = true, follow_symlinks: bool = true,
        check_cmd: OneOrMany<String> = OneOrMany::default(), skip_verify: bool = false,
        verify_ssl: bool = true, new_file_diff: bool = false, show_diff: bool = true,
        use_etag: bool = false, owner: Option<Account> = None, attrs: Option<Attributes> = None,
        ignore_ordering: bool = false, ignore_whitespace: bool = false,
        ignore_comment_characters: OneOrMany<String> = OneOrMany::default(), kwargs: Extra,
    ) {
        // Its old name, with which formulas still hide private keys.
        let show_changes = show_changes && show_diff;
        let (None | Some(Utf8)) = encoding;
        let name = name.absolute()?;
        let warnings = check_extra(&kwargs.0, template.is_some(), "file.managed", step)?;
        let variables = [kwargs.0, defaults.unwrap_or_default(), context.unwrap_or_default()];
        let template = Template::new(template.as_deref(), variables)?;
        let keys = Keys { delimiter: contents_delimiter.as_deref().unwrap_or(":") };
        let given = [
            Some(contents).filter(|contents| !contents.is_null()),
            keys.look_up("Pillar", &contents_pillar.0, &|| step.pillar())?,
            keys.look_up("Grain", &contents_grains.0, &|| Ok(step.grains()))?,
        ];
        let given = only_one(given, !source.0.is_empty() || matches!(mode, Some(FileMode::Keep)))?;
        if !allow_empty && given.as_ref().is_some_and(|value| !value.truthy()) {
            fail!("The contents are empty; set allow_empty: True if that is intended");
        }
        let target = Target::new(name, follow_symlinks)?;
        if !create && !target.exists() {
            return Ok(target.not_created());
        }
        let sets_content = replace || !target.exists();
        let verify = Verify {
            hash: source_hash,
            hash_name: source_hash_name,
            skip: skip_verify,
            use_etag,
            any_certificate: !verify_ssl,
        };
        let source = (sets_content && !source.0.is_empty())
            .then(|| choose(step, source.0, &verify, &target));
        let source = source.transpose()?;
        if let Some(source) = source.as_ref().filter(|it| it.may_appear() && it.info().is_err()) {
            foreseen::note(step, name);
            return Ok(foreseen::waiting(source.url.as_ref()));
        }
        let mode = mode.map_or(Ok(None), |mode| mode.resolve(source.as_ref()))?;
        let perms = Perms::new(user.or(owner), group, step.test)?.with_mode(mode);
        let content = match (source, given.filter(|_| sets_content), &template) {
            (Some(source), _, template) => {
                from_source(step, source, template.as_ref(), &target, &perms)?
            }
            (None, Some(value), template) => {
                let bytes = file_text(value, contents_newline)?;
                Content::Given(match (template, str::from_utf8(&bytes)) {
                    (Some(template), Ok(text)) => {
                        template.render(step, text, "contents", name, &perms)?
                    }
                    (Some(_), Err(_)) => fail!("Binary contents cannot be a template"),
                    (None, _) => bytes,
                })
            }
            (None, None, _) => Content::Any,
        };
        let install = Install {
            perms,
            makedirs,
            dir_mode,
            new_file_diff,
            attrs,
            likeness: Likeness::new(ignore_ordering, ignore_whitespace, ignore_comment_characters.0),
            backup: Install::wants_backup(step, &backup)?,
            hide_diff: !show_changes,
            discard_source: !keep_source,
            check: Check { commands: check_cmd.0, folder: tmp_dir, extension: tmp_ext },
            batch: None,
        };
        let mut report = install.run(step, &target, &content)?;
        report.extra.extend(warnings);
        Ok(report)
    }

    /// Makes sure that a file has the bytes that `encoded_data`, or the pillar under
    /// `contents_pillar`, holds in Base64. Changes are reported as hashes of the kind `checksum`.
    "file.decode" fn decode(
        step, name: UserPath, encoded_data: Option<String> = None,
        contents_pillar: OneOrMany<String> = OneOrMany::default(),
        encoding_type: String = "base64".into(), checksum: String = "md5".into(),
    ) {
        if encoding_type != "base64" {
            return Err(Error::invalid("encoding_type must be base64"));
        }
        let pillar = Keys { delimiter: ":" }.look_up("Pillar", &contents_pillar.0, &|| step.pillar())?;
        let bytes = match (encoded_data, pillar) {
            (Some(text), None) | (None, Some(Value::Str(text))) => from_base64(text)?,
            _ => return Err(Error::invalid("give text in one of encoded_data and contents_pillar")),
        };
        let (target, hash) = (Target::new(name.absolute()?, true)?, Algorithm::named(&checksum)?);
        let old = target.exists().then(|| hash.of_file(&name)).transpose()?;
        let changes = map! { "old" => old, "new" => hash.of_reader(&mut bytes.as_slice())? };
        let install = Install { hide_diff: true, ..Install::default() };
        let mut report = install.run(step, &target, &Content::Given(bytes))?;
        if !report.changes.is_empty() {
            report.changes = if step.test && !target.exists() { Map::new() } else { changes };
        }
        Ok(report)
    }

    /// Fetches the URL `name` into the device's cache, where later states find it. The arguments
    /// are those of `file.managed`.
    #[lacks = "source_hash_sig signed_by_any signed_by_all keyring gnupghome sig_backend=gpg"]
    "file.cached" fn cached(
        step, name: String, source_hash: Option<String> = None,
        source_hash_name: Option<String> = None, skip_verify: bool = false, use_etag: bool = false,
    ) {
        let verify = Verify {
            hash: source_hash,
            hash_name: source_hash_name,
            skip: skip_verify,
            use_etag,
            any_certificate: false,
        };
        let source = Source::choose(step, vec![name.into()], &verify, "".as_ref())?;
        let (shown, is_there) = (source.shown(), source.is_at_hand()?);
        source.assessed(None);
        if !is_there && step.test {
            return Ok(Report::pending(format!("{shown} will be cached"), Map::new()));
        }
        let earlier = step.files().tagged(&source.url).filter(|_| use_etag);
        let path = source.fetch()?;
        let comment = format!("{shown} is cached to {}", path.display());
        if is_there || earlier.as_ref() == Some(&path) {
            return Ok(Report::unchanged(comment));
        }
        let hash = map! { "old" => Value::Null, "new" => Algorithm::named("sha256")?.of_file(&path)? };
        Ok(Report::changed(comment, map! { "hash" => hash }))
    }
}

fn choose<'a>(
    step: &'a Step<'a>,
    candidates: Vec<Candidate>,
    verify: &Verify,
    target: &Target<'_>,
) -> Result<Source<'a>> {
    let mut source = Source::choose(step, candidates, verify, target.name)?;
    // The manifest vouches for a `salt://` file, and Salt lets a stale hash beside one pass.
    if !source.is_download() && !source.is_local() {
        source.checksum = None;
    }
    Ok(source)
}

pub fn from_source<'a>(
    step: &Step<'_>,
    source: Source<'a>,
    template: Option<&Template>,
    target: &Target<'_>,
    perms: &Perms,
) -> Result<Content<'a>> {
    match template {
        Some(template) => {
            template.render_source(step, &source, target.name, perms).map(Content::Rendered)
        }
        None => Ok(Content::Source(source)),
    }
}

/// Further arguments are a template's variables. Returns a warning for each that looks like a
/// misspelt argument.
pub fn check_extra(
    extra: &Map,
    has_template: bool,
    state: &str,
    step: &Step<'_>,
) -> Result<Option<(&'static str, Vec<String>)>> {
    let mut warnings = Vec::new();
    for key in extra.keys().map(Value::to_string) {
        let params = step.registry().state(state).map(|state| state.declaration.params);
        let hint = did_you_mean(&key, params.unwrap_or_default().iter().map(|param| param.name));
        if has_template && !hint.is_empty() {
            warnings.push(format!("'{key}' is passed to the template as a variable{hint}"));
        }
    }
    Ok((!warnings.is_empty()).then_some(("warnings", warnings)))
}

struct Keys<'a> {
    delimiter: &'a str,
}

impl Keys<'_> {
    /// The value under one key, or the texts under several, joined.
    fn look_up(
        &self,
        kind: &str,
        keys: &[String],
        data: &dyn Fn() -> Result<Arc<Map>>,
    ) -> Result<Option<Value>> {
        let get = |key: &String| match traverse(&*data()?, key, self.delimiter) {
            Some(value) => Ok(value.clone()),
            None => fail!("{kind} {key} does not exist"),
        };
        match keys {
            [] => Ok(None),
            [key] => Ok(Some(get(key)?).filter(|value| !value.is_null())),
            _ => {
                let texts: Result<Vec<_>> =
                    keys.iter().map(|key| Ok(get(key)?.to_string())).collect();
                Ok(Some(texts?.join("\n").into()))
            }
        }
    }
}

fn only_one(given: [Option<Value>; 3], needs_source: bool) -> Result<Option<Value>> {
    let mut given = given.into_iter().flatten();
    let first = given.next();
    if first.is_some() && (needs_source || given.next().is_some()) {
        return Err(Error::invalid(
            "give only one of contents, contents_pillar, contents_grains and source (which \
             mode: keep needs)",
        ));
    }
    Ok(first)
}

/// Each line of the value, or of its items, with a line end. Bytes that are not text stay as they
/// are.
fn file_text(value: Value, final_newline: bool) -> Result<Vec<u8>> {
    let parts = match value {
        Value::Bytes(bytes) => match String::from_utf8(bytes) {
            Ok(text) => vec![text.into()],
            Err(error) => return Ok(error.into_bytes()),
        },
        Value::List(items) if items.is_empty() => fail!("The contents are an empty list"),
        Value::List(items) => items,
        one => vec![one],
    };
    let mut text = String::new();
    for part in parts {
        part.to_string().lines().for_each(|line| text.extend([line, "\n"]));
    }
    if !final_newline {
        text.truncate(text.trim_end_matches('\n').len());
    }
    Ok(text.into_bytes())
}
