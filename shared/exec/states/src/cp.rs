//! The one `cp.*` function that needs the template engine.

use std::io::Cursor;
use std::path::PathBuf;

use pinch_runtime::files::{install, without_credentials};
use pinch_runtime::{Error, Extra, functions};
use pinch_value::Value;

use crate::render;

functions! {
    /// Renders a Jinja template, with the other named arguments as its variables, to the file
    /// `dest`, and returns that path.
    Durable "cp.get_template" fn get_template(
        cx,
        path: String,
        dest: PathBuf,
        template: String = "jinja".into(),
        saltenv: Option<String> = None,
        makedirs: bool = false,
        kwargs: Extra,
    ) -> Value {
        if template != "jinja" {
            return Err(Error::invalid("the only template engine is jinja"));
        }
        let (name, saltenv) = (without_credentials(&path), cx.saltenv(saltenv));
        let source = cx.files().read_text(&path, &saltenv)?;
        let text = render::template(cx, &source, &name, &saltenv, kwargs.0)?;
        install(&mut Cursor::new(text), &dest, makedirs)?;
        Ok(dest.as_path().into())
    }
}
