//! What the files of one run share.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use pinch_value::Map;

use crate::error::Result;
use crate::object::{Object, Order};
use crate::syntax::tree::File;
use crate::syntax::{self, Options};
use crate::{Host, clean};

/// Salt has tuples in these. Trees compare them with tuples, which no list equals.
const TUPLE_GRAINS: [&str; 2] = ["osrelease_info", "kernelparams"];

/// The value of the grain `name` as a template has it.
pub(crate) fn with_tuples(name: &str, value: Object) -> Object {
    let tuple = |it: Object| if let Object::List(list) = it { Object::Tuple(list) } else { it };
    match &value {
        Object::List(pairs) if name == TUPLE_GRAINS[1] => {
            pairs.borrow_mut().iter_mut().for_each(|pair| *pair = tuple(pair.clone()));
            value
        }
        _ if name == TUPLE_GRAINS[0] => tuple(value),
        _ => value,
    }
}

/// Parsed imports, so that a `map.jinja` is read once, and the templates' own copies of the
/// device's data, so that what one file changes the next one sees, as in Salt.
#[derive(Default)]
pub struct Session {
    grains: Shared,
    pub(crate) pillar: Shared,
    pub(crate) lookups: Shared,
    opts: OnceCell<Object>,
    /// By environment and path.
    files: RefCell<HashMap<String, Parsed>>,
    /// The template rendered last, which a reactor renders once for each event.
    last: RefCell<Option<Outermost>>,
}

/// A file, or that there is none, and the settings that it was parsed with.
type Parsed = (Options, Option<Rc<File>>);

struct Outermost {
    source: String,
    first_line: usize,
    options: Options,
    file: Rc<File>,
}

/// The templates' copy of a map, made again when the host has a new one.
#[derive(Default)]
pub(crate) struct Shared(RefCell<Option<(Arc<Map>, Object)>>);

impl Shared {
    pub fn get(&self, current: Arc<Map>, order: Order) -> Object {
        let mut slot = self.0.borrow_mut();
        slot.take_if(|(source, _)| !Arc::ptr_eq(source, &current) && *source != current);
        slot.get_or_insert_with(|| (current.clone(), Object::view_of(current, order))).1.clone()
    }
}

impl Session {
    pub(crate) fn grains(&self, current: Arc<Map>) -> Object {
        let grains = self.grains.get(current, Order::Plain);
        if let Object::Dict(dict) = &grains {
            for name in TUPLE_GRAINS {
                if let Some(value @ Object::List(_)) = dict.named(name) {
                    dict.put(name.into(), with_tuples(name, value));
                }
            }
        }
        grains
    }

    pub(crate) fn opts(&self, opts: &Map) -> Object {
        self.opts.get_or_init(|| Object::from_map(opts, Order::Plain)).clone()
    }

    pub(crate) fn outermost(
        &self,
        source: &str,
        path: &str,
        first_line: usize,
        options: &Options,
    ) -> Result<Rc<File>> {
        if let Some(last) = &*self.last.borrow()
            && (&*last.file.path, last.first_line, &last.options) == (path, first_line, options)
            && last.source == source
        {
            return Ok(last.file.clone());
        }
        let file = Rc::new(syntax::parse(source, path, first_line, options)?);
        let (source, options) = (source.into(), options.clone());
        self.last.replace(Some(Outermost { source, first_line, options, file: file.clone() }));
        Ok(file)
    }

    pub(crate) fn file(
        &self,
        host: &dyn Host,
        saltenv: &str,
        path: &str,
        options: &Options,
    ) -> Result<Option<Rc<File>>> {
        let key = format!("{saltenv}\0{path}");
        if let Some((_, file)) = self.files.borrow().get(&key).filter(|(used, _)| used == options) {
            return Ok(file.clone());
        }
        let file = match host.load(saltenv, path)? {
            Some(source) => Some(Rc::new(syntax::parse(&clean(&source), path, 1, options)?)),
            None => None,
        };
        self.files.borrow_mut().insert(key, (options.clone(), file.clone()));
        Ok(file)
    }
}
