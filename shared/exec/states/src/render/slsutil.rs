//! `slsutil.*`: helpers for those who write templates.

use pinch_runtime::{Cx, Error, Extra, OneOrMany, Result, fail, functions};
use pinch_sls::render::{Template, render_with_default};
use pinch_value::{Map, Value, json};
use pinch_yaml::Flow;

use super::CxHost;
use crate::limits::BANNER_COLUMNS;

// A file that Salt wrote a banner into must not change when this writes it.
const BANNER_TITLE: &str = "THIS FILE IS MANAGED BY SALT - DO NOT EDIT";
const BANNER_TEXT: &str = "The contents of this file are managed by Salt. Any changes to this file \
    may be overwritten automatically and without warning.";

functions! {
    /// Renders a file or a string. Other arguments become variables of the template.
    Durable "slsutil.renderer" fn renderer(
        cx,
        path: Option<String> = None,
        string: Option<String> = None,
        default_renderer: String = "jinja|yaml".into(),
        saltenv: Option<String> = None,
        kwargs: Extra,
    ) -> Value {
        let saltenv = cx.saltenv(saltenv);
        let (source, name) = match (&path, string) {
            (Some(path), None) => (cx.files().read_text(path, &saltenv)?, super::name_of(path)),
            (None, Some(string)) => (string, "<string>".into()),
            _ => return Err(Error::invalid("give either path or string")),
        };
        let mut context = kwargs.0;
        context.extend(context.get("context").and_then(Value::as_map).cloned().unwrap_or_default());
        let sls = context.str("sls").unwrap_or_default();
        let template = Template { source: &source, path: &name, saltenv: &saltenv, sls, context: &context };
        let rendered = render_with_default(&CxHost::new(cx), template, &default_renderer);
        let value = rendered.map_err(Error::failed)?.value;
        Ok(if value.is_null() { Map::new().into() } else { value })
    }

    /// Merges `upd` into `dest` and returns it. In a template, `dest` itself is changed.
    Volatile "slsutil.update" fn update(
        _cx, dest: Map, upd: Map, recursive_update: bool = true, merge_lists: bool = false,
    ) -> Map {
        let mut dest = dest;
        if recursive_update {
            pinch_value::merge(&mut dest, upd, merge_lists);
        } else {
            dest.extend(upd);
        }
        Ok(dest)
    }

    /// Merges two mappings by a strategy: smart, recurse, overwrite, list or none.
    Volatile "slsutil.merge" fn merge(
        _cx,
        obj_a: Map,
        obj_b: Map,
        strategy: String = "smart".into(),
        renderer: String = "yaml".into(),
        merge_lists: bool = false,
    ) -> Map {
        merged(obj_a, obj_b, &strategy, &renderer, merge_lists)
    }

    /// Merges a list of mappings in order, as `slsutil.merge` does two.
    Volatile "slsutil.merge_all" fn merge_all(
        _cx,
        lst: Vec<Map>,
        strategy: String = "smart".into(),
        renderer: String = "yaml".into(),
        merge_lists: bool = false,
    ) -> Map {
        lst.into_iter().try_fold(Map::new(), |all, next| merged(all, next, &strategy, &renderer, merge_lists))
    }

    /// Writes data as `yaml` or `json`.
    Volatile "slsutil.serialize" fn serialize(
        _cx,
        serializer: String,
        obj: Value,
        default_flow_style: Option<bool> = None,
        indent: Option<u32> = None,
        width: Option<u32> = None,
        sort_keys: Option<bool> = None,
        allow_unicode: bool = false,
    ) -> String {
        let indent = indent.map(|indent| (indent as usize).min(pinch_jinja::limits::JSON_INDENT));
        if Format::named(&serializer)? == Format::Json {
            let style = json::Style { indent, sort_keys: sort_keys == Some(true), ensure_ascii: false };
            return Ok(json::to_string(&obj, &style));
        }
        let default = pinch_yaml::Style::default();
        let style = pinch_yaml::Style {
            flow: default_flow_style.map_or(Flow::Leaves, |flow| if flow { Flow::Always } else { Flow::Never }),
            indent: indent.unwrap_or(default.indent),
            width: width.map_or(default.width, |width| width as usize),
            sort_keys: sort_keys != Some(false),
            allow_unicode,
        };
        let mut text = pinch_yaml::dump(&obj, &style);
        text.pop();
        Ok(text)
    }

    /// Reads data from `yaml` or `json`.
    Volatile "slsutil.deserialize" fn deserialize(_cx, serializer: String, stream_or_string: String) -> Value {
        match Format::named(&serializer)? {
            Format::Yaml => pinch_yaml::load(&stream_or_string).map_err(Error::failed),
            Format::Json => json::parse(&stream_or_string).map_err(Error::failed),
        }
    }

    /// Makes a comment box that warns people off a managed file.
    Volatile "slsutil.banner" fn banner(
        _cx,
        width: u32 = 72,
        commentchar: String = "#".into(),
        borderchar: String = "#".into(),
        blockstart: Option<String> = None,
        blockend: Option<String> = None,
        title: Option<String> = None,
        text: Option<String> = None,
        newline: bool = false,
    ) -> String {
        let (title, text) = (title.as_deref().unwrap_or(BANNER_TITLE), text.as_deref().unwrap_or(BANNER_TEXT));
        let frame = boxed(width as usize, &commentchar, &borderchar, title, text)?;
        let lines: Vec<_> = blockstart.into_iter().chain(frame).chain(blockend).collect();
        Ok(lines.join("\n") + if newline { "\n" } else { "" })
    }

    /// Gives one word for a value that is true and another for one that is not.
    Volatile "slsutil.boolstr" fn boolstr(
        _cx, value: Value, r#true: Value = "true".into(), r#false: Value = "false".into(),
    ) -> Value {
        Ok(if value.truthy() { r#true } else { r#false })
    }

    /// Says whether a file is in the state tree.
    Volatile "slsutil.file_exists" fn file_exists(cx, path: String, saltenv: Option<String> = None) -> bool {
        Ok(cx.files().list(&cx.saltenv(saltenv), &path)?.files.contains(&path))
    }

    /// Says whether a folder is in the state tree.
    Volatile "slsutil.dir_exists" fn dir_exists(cx, path: String, saltenv: Option<String> = None) -> bool {
        Ok(cx.files().list(&cx.saltenv(saltenv), &path)?.folders.contains(&path))
    }

    /// Says whether a file or a folder is in the state tree.
    Volatile "slsutil.path_exists" fn path_exists(cx, path: String, saltenv: Option<String> = None) -> bool {
        exists(cx, &path, &cx.saltenv(saltenv))
    }

    /// Finds the first of some names in a folder of the state tree, or in the nearest one above it.
    Volatile "slsutil.findup" fn findup(
        cx, startpath: Option<String>, filenames: OneOrMany<String>, saltenv: Option<String> = None,
    ) -> String {
        let (saltenv, given) = (cx.saltenv(saltenv), startpath.unwrap_or_default());
        let start = match pinch_roots::normal_path(&given) {
            Some(start) if start.is_empty() || exists(cx, &start, &saltenv)? => start,
            _ => fail!("{given} is not in the state tree"),
        };
        for folder in std::path::Path::new(&start).ancestors() {
            for name in &filenames.0 {
                let path = folder.join(name).to_string_lossy().into_owned();
                if exists(cx, &path, &saltenv)? {
                    return Ok(path);
                }
            }
        }
        fail!("none of {} is in '{start}' or above it", filenames.0.join(", "))
    }
}

#[derive(PartialEq)]
enum Format {
    Yaml,
    Json,
}

impl Format {
    fn named(name: &str) -> Result<Self> {
        match name {
            "yaml" => Ok(Self::Yaml),
            "json" => Ok(Self::Json),
            _ => Err(Error::invalid(format!("the serializer is yaml or json, not '{name}'"))),
        }
    }
}

fn exists(cx: &Cx, path: &str, saltenv: &str) -> Result<bool> {
    let listing = cx.files().list(saltenv, path)?;
    Ok(listing.files.iter().chain(&listing.folders).any(|found| found == path))
}

fn merged(
    mut base: Map,
    mut update: Map,
    strategy: &str,
    renderer: &str,
    merge_lists: bool,
) -> Result<Map> {
    match strategy {
        "smart" if renderer.contains("yamlex") => fail!("the yamlex renderer is not supported"),
        "smart" | "recurse" => pinch_value::merge(&mut base, update, merge_lists),
        "none" => pinch_value::merge(&mut base, update, false),
        "overwrite" => base.extend(update),
        "list" => {
            for (key, value) in base.iter_mut() {
                if let Some(other) = update.get_key_mut(key) {
                    *value = vec![std::mem::take(value), std::mem::take(other)].into();
                }
            }
        }
        _ => fail!("the strategy is smart, recurse, overwrite, list or none, not '{strategy}'"),
    }
    Ok(base)
}

fn boxed(
    width: usize,
    comment: &str,
    border: &str,
    title: &str,
    text: &str,
) -> Result<Vec<String>> {
    let (left, right) = (comment.trim_end(), comment.trim());
    let inside = width.saturating_sub(left.chars().count() + right.chars().count());
    if inside < 3 || width > BANNER_COLUMNS {
        fail!("the width must leave room for text, and be at most {BANNER_COLUMNS}");
    }
    let columns = inside - 2;
    let rule =
        format!("{comment}{}{right}", border.chars().take(1).collect::<String>().repeat(inside));
    let gap = " ".repeat(width.saturating_sub(2 * comment.chars().count()));
    let blank = format!("{comment}{gap}{comment}");
    let paragraph = |text: &str, centred: bool| {
        let lines = pinch_jinja::wrap(&text.replace(char::is_whitespace, " "), columns, true, true);
        lines.into_iter().map(move |line| {
            let spare = columns - line.chars().count();
            let lead = " ".repeat(if centred { (spare + columns % 2) / 2 } else { 0 });
            format!("{left} {:columns$} {right}", lead + &line)
        })
    };
    let mut lines = vec![rule.clone(), blank.clone()];
    lines.extend(paragraph(title, true).chain([blank]).chain(paragraph(text, false)).chain([rule]));
    Ok(lines)
}
