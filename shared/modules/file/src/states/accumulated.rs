//! Text that several states contribute to one file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pinch_runtime::{OneOrMany, Report, Step, fail, states};
use pinch_value::{Map, Value};

use crate::disk::path::UserPath;

struct Accumulator {
    name: String,
    texts: Vec<Value>,
    /// The IDs of the states that it is for.
    readers: Vec<String>,
}

/// This run's accumulators, by file.
#[derive(Default)]
struct Accumulators(BTreeMap<PathBuf, Vec<Accumulator>>);

states! {
    /// Adds text to an accumulator of the file `filename`. It needs a `require_in` or `watch_in`
    /// for the state that writes the file. `file.blockreplace` adds the text to its block; a
    /// template finds it in `accumulator[name]`, a list.
    #[ignores = "*"]
    "file.accumulated" fn accumulated(
        step, name: String, filename: UserPath, text: OneOrMany<Value>,
    ) {
        let readers = readers(step.low);
        if readers.is_empty() {
            fail!("Orphaned accumulator {name}: give it a require_in for the state of its file");
        }
        let comment =
            format!("Accumulator {name} for file {} was charged by text", filename.display());
        step.with(|all: &mut Accumulators| {
            let of_file = all.0.entry(filename.into()).or_default();
            let at = of_file.iter().position(|it| it.name == name).unwrap_or_else(|| {
                of_file.push(Accumulator { name, texts: Vec::new(), readers: Vec::new() });
                of_file.len() - 1
            });
            let accumulator = &mut of_file[at];
            accumulator.readers.extend(readers);
            for text in text.0 {
                if !accumulator.texts.contains(&text) {
                    accumulator.texts.push(text);
                }
            }
        });
        Ok(Report::unchanged(comment))
    }
}

fn readers(low: &Map) -> Vec<String> {
    let lists = ["require_in", "watch_in"].into_iter().filter_map(|key| low.get(key)?.as_list());
    lists.flatten().map(|target| target.get("file").unwrap_or(target).to_string()).collect()
}

/// A file's accumulators, for its template.
pub fn by_name(step: &Step<'_>, file: &Path) -> Option<Map> {
    step.with(|all: &mut Accumulators| {
        Some(all.0.get(file)?.iter().map(|it| (&it.name, it.texts.clone())).collect())
    })
}

/// The text for one block: that of the accumulators that name its state, or if none does, of all.
pub fn for_block(step: &Step<'_>, file: &Path) -> Vec<String> {
    step.with(|all: &mut Accumulators| {
        let of_file = all.0.get(file).map(Vec::as_slice).unwrap_or_default();
        let is_ours = |it: &Accumulator| it.readers.iter().any(|reader| reader == step.id);
        let takes_all = !of_file.iter().any(is_ours);
        let chosen = of_file.iter().filter(|it| takes_all || is_ours(it));
        chosen.flat_map(|it| &it.texts).map(Value::to_string).collect()
    })
}
