//! `file_tree`: the files under `nodegroups/GROUP` and `hosts/ID`, as nested mappings.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pinch_pattern::glob;
use pinch_roots::Roots;
use pinch_roots::limits::FOLDER_DEPTH;
use pinch_runtime::files::read_whole;
use pinch_runtime::{Args, Cx};
use pinch_sls::render::{Template, render_with_default};
use pinch_states::pillar::PillarHost;
use pinch_value::{Map, Value, merge};

use super::nodegroups::is_member;
use super::{Failure, settings};

const SETTINGS: [&str; 8] = [
    "root_dir",
    "follow_dir_links",
    "debug",
    "keep_newline",
    "render_default",
    "renderer_blacklist",
    "renderer_whitelist",
    "template",
];

struct Reader<'a> {
    cx: &'a Cx,
    settings: &'a Map,
    /// Set if files are templates.
    host: Option<PillarHost>,
}

pub(super) fn read(cx: &Cx, args: Args) -> Result<Map, Failure> {
    let settings = &settings(args, &SETTINGS)?;
    let is_set = |name| settings.get(name).is_some_and(Value::truthy);
    if is_set("renderer_blacklist") || is_set("renderer_whitelist") {
        return Err("renderer_blacklist and renderer_whitelist are not supported"
            .to_owned()
            .into());
    }
    let root = Path::new(settings.str("root_dir").ok_or("it needs a root_dir".to_owned())?);
    let mut roots = vec![root.to_owned()];
    if root.is_relative() {
        let folders = Roots::pillar(cx.config()).folders(cx.config().pillarenv().unwrap_or("base"));
        roots = folders.iter().map(|it| it.join(root)).filter(|it| it.is_dir()).collect();
    } else if !root.is_dir() {
        return Err(format!("its root_dir {} is not a folder", root.display()).into());
    }
    let host = is_set("template").then(|| PillarHost::new(cx, cx.config().clone(), Map::new()));
    let (reader, mut pillar) = (Reader { cx, settings, host }, Map::new());
    for root in roots {
        for folder in folders_for(cx, &root)? {
            merge(&mut pillar, reader.folder(&folder, Path::new(""))?, false);
        }
    }
    Ok(pillar)
}

/// Those of the groups that the device is in, and then its own.
fn folders_for(cx: &Cx, root: &Path) -> Result<Vec<PathBuf>, Failure> {
    let mut folders = Vec::new();
    for group in names_in(&root.join("nodegroups"))? {
        if cx.config().nodegroups().contains(&group) && is_member(cx, &group.as_str().into())? {
            folders.push(root.join("nodegroups").join(group));
        }
    }
    // An operator may ask for the pillar of any text, which must not lead out of `hosts`.
    let is_one_step = !matches!(cx.id(), "" | "." | "..") && !cx.id().contains('/');
    folders.extend(is_one_step.then(|| root.join("hosts").join(cx.id())));
    Ok(folders)
}

/// In order. A folder that does not exist has none.
fn names_in(folder: &Path) -> Result<Vec<String>, String> {
    let names = fs::read_dir(folder).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    let mut names: Vec<String> = match names {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        names => names.map_err(|error| format!("cannot list {}: {error}", folder.display()))?,
    };
    names.sort_unstable();
    Ok(names)
}

impl Reader<'_> {
    fn folder(&self, top: &Path, within: &Path) -> Result<Map, Failure> {
        if within.iter().count() > FOLDER_DEPTH {
            return Err(
                format!("{} is more than {FOLDER_DEPTH} folders deep", top.display()).into()
            );
        }
        let follows = self.settings.get("follow_dir_links").is_some_and(Value::truthy);
        let mut data = Map::new();
        for name in names_in(&top.join(within))? {
            let inner = within.join(&name);
            let path = top.join(&inner);
            let value = if path.is_file() {
                self.file(&path, &inner.to_string_lossy())?
            } else if !path.is_dir() {
                return Err(format!("{} is not a file or a folder", path.display()).into());
            } else if follows || !path.is_symlink() {
                self.folder(top, &inner)?.into()
            } else {
                Map::new().into()
            };
            data.insert(name, value);
        }
        Ok(data)
    }

    fn file(&self, path: &Path, inner: &str) -> Result<Value, Failure> {
        let shown = path.to_string_lossy();
        let mut bytes = read_whole(path, &shown).map_err(|error| error.into_message())?;
        let keeps_newline = match self.settings.get("keep_newline") {
            Some(Value::List(globs)) => {
                // Salt matches a file at the top as `./NAME`.
                let names = [inner.to_owned(), format!("./{inner}")];
                globs.iter().any(|it| names.iter().any(|name| glob(&it.to_string(), name)))
            }
            other => other.is_some_and(Value::truthy),
        };
        bytes.pop_if(|last| *last == b'\n' && !keeps_newline);
        let (value, config) = (Value::text(bytes), self.cx.config());
        let Some((host, source)) = self.host.as_ref().zip(value.as_str()) else { return Ok(value) };
        let saltenv = config.pillarenv().unwrap_or("base");
        let template = Template { source, path: &shown, saltenv, sls: "", context: &Map::new() };
        let pipeline = self.settings.str("render_default").unwrap_or(config.renderer());
        Ok(render_with_default(host, template, pipeline)?.value)
    }
}
