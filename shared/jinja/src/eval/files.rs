//! Imports, includes and inheritance.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::{Callable, Frame, Render, Scope};
use crate::error::{Fault, Result, fault, refuse};
use crate::limits::CALL_FUEL;
use crate::object::{Dict, Object, Order};
use crate::syntax::tree::{Binding, Block, Expression, File, Name};
use crate::{Output, budget, paths, untrusted};

/// A file that has run.
pub struct Module {
    pub path: Arc<str>,
    pub exports: Dict,
    pub output: Output,
}

/// The chain of `extends` that a file begins.
pub struct Inheritance {
    /// Every block with its file, those that override first.
    blocks: RefCell<Vec<(Rc<Block>, Arc<str>)>>,
    /// The file to run when this one ends.
    parent: RefCell<Option<Rc<File>>>,
    /// The scope that an unscoped block sees.
    top: Rc<Scope>,
}

impl Inheritance {
    fn adopt(&self, file: &File) {
        budget::charge(file.blocks.len());
        let blocks = file.blocks.iter().map(|block| (block.clone(), file.path.clone()));
        self.blocks.borrow_mut().extend(blocks);
    }
}

impl Render<'_> {
    pub(super) fn run_file(
        &self,
        file: Rc<File>,
        scope: Rc<Scope>,
        out: &mut Output,
    ) -> Result<()> {
        let (blocks, parent) = (RefCell::default(), RefCell::default());
        let inheritance = Rc::new(Inheritance { blocks, parent, top: scope.clone() });
        let mut frame = Frame { scope, file: file.path.clone(), inheritance };
        let (mut next, muted) = (Some(file), out.muted);
        while let Some(file) = next {
            frame.inheritance.adopt(&file);
            (frame.file, out.muted) = (file.path.clone(), muted);
            self.body(&file.body, &frame, out)?;
            next = frame.inheritance.parent.take();
        }
        Ok(())
    }

    /// Finds a file by its path from the roots, or by one that starts with `./` or `../`.
    fn find(&self, name: &Object, frame: &Frame) -> Result<Option<Rc<File>>> {
        let name = name.text()?;
        budget::spend(CALL_FUEL)?;
        untrusted::check_import(name)?;
        if !name.starts_with("./") && !name.starts_with("../") {
            let Some(path) = paths::join("", name) else { return Ok(None) };
            let found = self.load(&path)?;
            if found.is_some() && self.loaded.borrow_mut().insert(path.clone()) {
                self.last_folder.replace(paths::folder(&path).into());
            }
            return Ok(found);
        }
        // Salt starts from the file that it loaded last, which is seldom what was meant. Its choice
        // comes first so that a tree that works there works the same here.
        let last = self.last_folder.borrow().clone();
        for path in
            [&last, paths::folder(&frame.file)].iter().filter_map(|it| paths::join(it, name))
        {
            if let Some(file) = self.load(&path)? {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    fn require(&self, path: &Expression, frame: &Frame) -> Result<Rc<File>> {
        let path = self.eval(path, frame)?;
        self.find(&path, frame)?.ok_or_else(|| self.not_found(&path))
    }

    fn load(&self, path: &str) -> Result<Option<Rc<File>>> {
        self.session.file(self.host, self.saltenv, path, self.options)
    }

    fn not_found(&self, name: &Object) -> Fault {
        let name = name.repr().unwrap_or_default();
        fault!("the template {name} is not found in environment '{}'", self.saltenv)
    }

    /// Runs a file in a copy of the caller's variables, or once for all without them.
    fn module(&self, file: Rc<File>, context: Option<&Frame>) -> Result<Rc<Module>> {
        let path = file.path.clone();
        let scope = match context {
            Some(frame) => frame.scope.snapshot().child(),
            None => {
                if let Some(known) = self.modules.borrow().get(&path) {
                    return Ok(known.clone());
                }
                let own = self.globals.child();
                for (name, value) in paths::template_variables(&path) {
                    own.set(name, value.into());
                }
                own.child()
            }
        };
        let mut output = Output::default();
        self.run_file(file, scope.clone(), &mut output)?;
        let module = Rc::new(Module { path: path.clone(), exports: scope.exports(), output });
        if context.is_none() {
            self.modules.borrow_mut().insert(path, module.clone());
        }
        Ok(module)
    }

    pub(super) fn import(
        &self,
        path: &Expression,
        with_context: bool,
        binding: &Binding,
        frame: &Frame,
    ) -> Result<()> {
        let module = self.module(self.require(path, frame)?, with_context.then_some(frame))?;
        match binding {
            Binding::Module { name, filter: None } => {
                frame.scope.set_imported(name, Object::Module(module));
            }
            Binding::Module { name, filter: Some(filter) } => {
                frame.scope.set(name, self.filter(&Object::Module(module), filter, frame)?);
            }
            Binding::Names(names) => {
                for (name, alias) in names {
                    let absent =
                        || Object::undefined(format_args!("{} does not set '{name}'", module.path));
                    frame
                        .scope
                        .set_imported(alias, module.exports.named(name).unwrap_or_else(absent));
                }
            }
        }
        Ok(())
    }

    /// Includes the first of `paths` that exists.
    pub(super) fn include(
        &self,
        paths: &Expression,
        with_context: bool,
        ignore_missing: bool,
        frame: &Frame,
        out: &mut Output,
    ) -> Result<()> {
        let paths = self.eval(paths, frame)?;
        for path in paths.one_or_many()? {
            match self.find(&path, frame)? {
                Some(file) if with_context => return self.run_file(file, frame.scope.child(), out),
                Some(file) => return out.append(&self.module(file, None)?.output),
                None => {}
            }
        }
        if ignore_missing { Ok(()) } else { Err(self.not_found(&paths)) }
    }

    pub(super) fn extend(&self, path: &Expression, frame: &Frame, out: &mut Output) -> Result<()> {
        let parent = self.require(path, frame)?;
        if frame.inheritance.parent.replace(Some(parent)).is_some() {
            refuse!("a template can extend only one other");
        }
        out.muted = true;
        Ok(())
    }

    pub(super) fn place_block(&self, block: &Block, frame: &Frame, out: &mut Output) -> Result<()> {
        if frame.inheritance.parent.borrow().is_some() {
            return Ok(());
        }
        let scope = if block.scoped { &frame.scope } else { &frame.inheritance.top };
        self.run_block(&block.name, 0, &Frame { scope: scope.clone(), ..frame.clone() }, out)
    }

    pub(super) fn run_block(
        &self,
        name: &Name,
        level: usize,
        frame: &Frame,
        out: &mut Output,
    ) -> Result<()> {
        let blocks = frame.inheritance.blocks.borrow();
        budget::spend(blocks.len())?;
        let found = blocks.iter().filter(|(block, _)| block.name == *name).nth(level).cloned();
        drop(blocks);
        let Some((block, file)) = found else { refuse!("no parent has a block '{name}'") };
        let inner = Frame { file, ..frame.child() };
        inner
            .scope
            .set("super", Callable::Block(name.clone(), level + 1, self.capture(frame)).into());
        self.body(&block.body, &inner, out).map(drop)
    }

    /// `self`, which holds a function for each block.
    pub(super) fn blocks(&self, frame: &Frame) -> Object {
        let top = self.capture(&Frame { scope: frame.inheritance.top.clone(), ..frame.clone() });
        let all = Dict::new(Order::Plain);
        for (block, _) in frame.inheritance.blocks.borrow().iter() {
            all.put(
                (*block.name).into(),
                Callable::Block(block.name.clone(), 0, top.clone()).into(),
            );
        }
        Object::Namespace(Rc::new(all))
    }
}
