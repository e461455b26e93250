//! `file.serialize`.

use std::path::PathBuf;

use pinch_runtime::{Doing, Error, FromArg, OneOrMany, Result, states};
use pinch_value::{Map, Value, json, merge, traverse};
use pinch_yaml::Flow;

use super::install::{Check, Content, Install, Target};
use super::managed::Utf8;
use crate::disk::path::UserPath;
use crate::disk::perms::{Account, Mode, Perms};
use crate::text::TextFile;

states! {
    /// Makes sure that a file holds `dataset`, or the pillar under `dataset_pillar`, as `yaml` or
    /// `json`. With `merge_if_exists` the data is merged into what the file has.
    ///
    /// `serializer_opts` may set indent and sort_keys; for YAML also default_flow_style, width,
    /// allow_unicode, explicit_start and explicit_end; for JSON also ensure_ascii. The other
    /// arguments are those of `file.managed`.
    #[lacks = "encoding_errors=strict deserializer_opts"]
    #[ignores = "*"]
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
        let mut data = match (dataset, dataset_pillar) {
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
        let mut is_in_file = false;
        if merge_if_exists && target.exists() {
            let old =
                format.load(&TextFile::open(&name)?.text()?).doing("merge into", name.display())?;
            if let (Value::Map(old), Value::Map(new)) = (&old, &mut data) {
                let update = std::mem::replace(new, old.clone());
                merge(new, update, false);
            }
            is_in_file = old == data;
        }
        let install = Install {
            perms: Perms::new(user, group, step.test)?.with_mode(mode),
            makedirs,
            backup: Install::wants_backup(step, &backup)?,
            hide_diff: !show_changes,
            check: Check { commands: check_cmd.0, folder: tmp_dir, extension: tmp_ext },
            ..Install::default()
        };
        let content =
            if is_in_file { Content::Any } else { Content::Given(format.dump(&data).into()) };
        install.run(step, &target, &content)
    }
}

enum Serializer {
    Yaml,
    Json,
}

impl FromArg for Serializer {
    const EXPECTED: &'static str = "yaml or json";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        match value.as_str()?.to_ascii_lowercase().as_str() {
            "yaml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

enum Format {
    Yaml { style: pinch_yaml::Style, explicit_start: bool, explicit_end: bool },
    Json(json::Style),
}

impl Format {
    fn new(serializer: Option<Serializer>, allow_unicode: bool) -> Self {
        match serializer {
            None | Some(Serializer::Yaml) => {
                let style = pinch_yaml::Style { allow_unicode, ..Default::default() };
                Self::Yaml { style, explicit_start: false, explicit_end: false }
            }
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

    fn load(&self, text: &str) -> Result<Value> {
        match self {
            _ if text.trim().is_empty() => Ok(Value::Null),
            Self::Yaml { .. } => pinch_yaml::load(text).map_err(Error::failed),
            Self::Json(_) => json::parse(text).map_err(Error::failed),
        }
    }

    fn dump(&self, data: &Value) -> String {
        match self {
            Self::Json(style) => json::to_string(data, style) + "\n",
            Self::Yaml { style, explicit_start, explicit_end } => {
                let start = if *explicit_start { "---\n" } else { "" };
                [start, &pinch_yaml::dump(data, style), if *explicit_end { "...\n" } else { "" }]
                    .concat()
            }
        }
    }
}
