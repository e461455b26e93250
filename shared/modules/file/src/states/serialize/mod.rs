//! `file.serialize`.

mod spelling;
mod toml;

use std::path::PathBuf;

use pinch_runtime::{Cx, Doing, Error, FromArg, OneOrMany, Result, fail, states};
use pinch_value::{Map, Value, json, merge, traverse};
use pinch_yaml::Flow;

use self::spelling::Spellings;
use super::install::{Check, Content, Install, Target};
use super::managed::Utf8;
use super::source;
use crate::disk::path::UserPath;
use crate::disk::perms::{Account, Mode, Perms};
use crate::text::{TextFile, encode};

const NO_INI_MERGE: &str = "configparser takes no merge_if_exists; ini.options_present does that";

states! {
    /// Makes sure that a file holds `dataset`, or the pillar under `dataset_pillar`, as `yaml`,
    /// `json`, `toml` or `configparser`. With `merge_if_exists` the data is merged into what the
    /// file has; its other values keep their meaning, and its comments are lost.
    ///
    /// `serializer_opts` may set indent and sort_keys; for YAML also default_flow_style, width,
    /// allow_unicode, explicit_start and explicit_end; for JSON also ensure_ascii. The other
    /// arguments are those of `file.managed`.
    #[lacks = "encoding_errors=strict deserializer_opts"]
    #[ignores = "*"]
    #[refuses = unsupported]
    "file.serialize" fn serialize(
        step, name: UserPath, dataset: Value = Value::Null, dataset_pillar: Option<String> = None,
        user: Option<Account> = None, group: Option<Account> = None, mode: Option<Mode> = None,
        backup: String = String::new(), makedirs: bool = false, show_changes: bool = true,
        create: bool = true, merge_if_exists: bool = false, encoding: Option<Utf8> = None,
        serializer: Option<Serializer> = None, formatter: Option<Serializer> = None,
        serializer_opts: OneOrMany<Map> = OneOrMany::default(),
        check_cmd: OneOrMany<String> = OneOrMany::default(), tmp_dir: Option<PathBuf> = None,
        tmp_ext: String = String::new(),
    ) {
        if serializer.is_some() && formatter.is_some() {
            return Err(Error::invalid("give only one of serializer and formatter"));
        }
        let mut format = Format::new(serializer.or(formatter), encoding.is_some());
        for (key, value) in serializer_opts.0.into_iter().flatten() {
            format.set(&key.to_string(), value).ok_or_else(|| {
                Error::invalid(format!("serializer_opts: '{key}' is unknown or has a wrong value"))
            })?;
        }
        let data = match (dataset, dataset_pillar) {
            (Value::Null, Some(key)) => traverse(&*step.pillar()?, &key, ":")
                .cloned()
                .ok_or_else(|| Error::failed(format!("Pillar {key} does not exist")))?,
            (dataset, None) if !dataset.is_null() => dataset,
            _ => return Err(Error::invalid("give one of dataset and dataset_pillar")),
        };
        let target = Target::new(name.absolute()?, true)?;
        if !create && !target.exists() {
            return Ok(target.not_created());
        }
        let text = if merge_if_exists && target.exists() {
            format.merge(&TextFile::open(&name)?.text()?, data).doing("merge into", name.display())?
        } else {
            Some(format.dump(&data)?)
        };
        let content = text.map_or(Content::Any, |text| Content::Given(encode(&text).into()));
        let install = Install {
            perms: Perms::new(user, group, step.test)?.with_mode(mode),
            makedirs,
            backup: Install::wants_backup(step, &backup)?,
            hide_diff: !show_changes,
            check: Check { commands: check_cmd.0, folder: tmp_dir, extension: tmp_ext },
            ..Install::default()
        };
        install.run(step, &target, &content)
    }
}

fn unsupported(cx: &Cx, given: &Map) -> Option<String> {
    let name = given.str("serializer").or(given.str("formatter")).unwrap_or("yaml");
    let merges = given.get("merge_if_exists").is_some_and(Value::truthy);
    match Serializer::from_arg(name.into()) {
        None => Some(format!("serializer must be {}, not '{name}'", Serializer::EXPECTED)),
        Some(Serializer::ConfigParser) if merges => Some(NO_INI_MERGE.into()),
        Some(_) => source::unsupported(cx, given),
    }
}

enum Serializer {
    Yaml,
    Json,
    Toml,
    ConfigParser,
}

impl FromArg for Serializer {
    const EXPECTED: &'static str = "yaml, json, toml or configparser";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        match value.as_str()?.to_ascii_lowercase().as_str() {
            "yaml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            "configparser" => Some(Self::ConfigParser),
            _ => None,
        }
    }
}

enum Format {
    Yaml { style: pinch_yaml::Style, explicit_start: bool, explicit_end: bool },
    Json(json::Style),
    Toml,
    ConfigParser,
}

impl Format {
    fn new(serializer: Option<Serializer>, allow_unicode: bool) -> Self {
        match serializer {
            None | Some(Serializer::Yaml) => {
                let style = pinch_yaml::Style { allow_unicode, ..Default::default() };
                Self::Yaml { style, explicit_start: false, explicit_end: false }
            }
            Some(Serializer::Toml) => Self::Toml,
            Some(Serializer::ConfigParser) => Self::ConfigParser,
            Some(Serializer::Json) => {
                Self::Json(json::Style { indent: Some(2), sort_keys: true, ensure_ascii: false })
            }
        }
    }

    fn set(&mut self, option: &str, value: Value) -> Option<()> {
        let flag = value.as_bool();
        let number = u32::from_arg(value.clone()).map(|number| number as usize);
        match (self, option) {
            (Self::Json(style), "indent") if value.is_null() => style.indent = None,
            (Self::Json(style), "indent") => style.indent = Some(number.filter(|it| *it <= 64)?),
            (Self::Json(style), "sort_keys") => style.sort_keys = flag?,
            (Self::Json(style), "ensure_ascii") => style.ensure_ascii = flag?,
            (Self::Yaml { style, .. }, "indent") => style.indent = number?,
            (Self::Yaml { style, .. }, "width") => style.width = number?,
            (Self::Yaml { style, .. }, "sort_keys") => style.sort_keys = flag?,
            (Self::Yaml { style, .. }, "allow_unicode") => style.allow_unicode = flag?,
            (Self::Yaml { style, .. }, "default_flow_style") if value.is_null() => {
                style.flow = Flow::Leaves
            }
            (Self::Yaml { style, .. }, "default_flow_style") => {
                style.flow = if flag? { Flow::Always } else { Flow::Never };
            }
            (Self::Yaml { explicit_start, .. }, "explicit_start") => *explicit_start = flag?,
            (Self::Yaml { explicit_end, .. }, "explicit_end") => *explicit_end = flag?,
            _ => return None,
        }
        Some(())
    }

    /// The text of a file with `data` merged into it, or `None` if it has that data already.
    fn merge(&self, text: &str, data: Value) -> Result<Option<String>> {
        let (mut spellings, mut lines) = (Spellings::new(), None);
        let parse_json = |text: &str| json::parse(text).map_err(Error::failed);
        // In JSON and TOML every key is text, so the data is compared as it would be read back.
        let (old, data) = match self {
            Self::ConfigParser => return Err(Error::invalid(NO_INI_MERGE)),
            _ if text.trim().is_empty() => return self.dump(&data).map(Some),
            Self::Yaml { .. } => {
                let (old, places) = pinch_yaml::load_with_lines(text).map_err(Error::failed)?;
                lines = Some(places);
                (old, data)
            }
            Self::Json(_) => {
                (parse_json(&spellings.keep_in_json(text))?, parse_json(&self.dump(&data)?)?)
            }
            Self::Toml => {
                let data = toml::parse(&self.dump(&data)?, &mut spellings)?;
                (toml::parse(text, &mut spellings)?, data)
            }
        };
        let mut merged = match (old.clone(), data) {
            (Value::Map(mut all), Value::Map(update)) => {
                merge(&mut all, update, false);
                all.into()
            }
            (old, data) if old.is_null() || old == data => data,
            (old, data) => fail!("it holds {}, and the dataset is {}", old.kind(), data.kind()),
        };
        if merged == old {
            return Ok(None);
        }
        if let Some(lines) = lines {
            spellings.keep_in_yaml(&mut merged, &old, &lines, text);
        }
        Ok(Some(spellings.restore(&self.dump(&merged)?)))
    }

    fn dump(&self, data: &Value) -> Result<String> {
        Ok(match self {
            Self::Json(style) => json::to_string(data, style) + "\n",
            Self::Yaml { style, explicit_start, explicit_end } => {
                let start = if *explicit_start { "---\n" } else { "" };
                [start, &pinch_yaml::dump(data, style), if *explicit_end { "...\n" } else { "" }]
                    .concat()
            }
            Self::Toml => toml::dump(mapping(data)?)? + "\n",
            Self::ConfigParser => config_parser(mapping(data)?)? + "\n",
        })
    }
}

fn mapping(data: &Value) -> Result<&Map> {
    let refusal = || Error::invalid(format!("this format needs a mapping, not {}", data.kind()));
    data.as_map().ok_or_else(refusal)
}

/// As Python's module of that name writes it: `DEFAULT` first, and keys in lower case.
fn config_parser(sections: &Map) -> Result<String> {
    let (mut defaults, mut text) = (String::new(), String::new());
    for (name, options) in sections {
        let out = if name.as_str() == Some("DEFAULT") { &mut defaults } else { &mut text };
        let one_line = |it: &Value| match it.to_string() {
            line if line.contains(['\n', '\r']) => {
                Err(Error::invalid(format!("{line:?} is not one line")))
            }
            line => Ok(line),
        };
        *out += &format!("[{}]\n", one_line(name)?);
        for (key, value) in mapping(options)? {
            let value = value.to_string().replace("\r\n", "\n").replace(['\n', '\r'], "\n\t");
            *out += &format!("{} = {value}\n", one_line(key)?.to_lowercase());
        }
        out.push('\n');
    }
    Ok(defaults + &text)
}
