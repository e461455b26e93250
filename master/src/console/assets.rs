//! The style sheet, the scripts and the icon. They are in the program, and nothing builds them.

use pinch_http::{Problem, Response, Result, header};

use super::Visit;

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "console.css",
    "console.js",
    "forms.js",
    "icon.svg",
    "live.js",
    "morph.js",
    "replay.js",
    "screen.js",
    "terminal.js"
];

/// It is in their paths, so that a browser may keep them for ever.
pub(super) fn version() -> String {
    let mut sum = crc32fast::Hasher::new();
    FILES.iter().for_each(|(_, text)| sum.update(text.as_bytes()));
    format!("{:08x}", sum.finalize())
}

pub(super) async fn serve(visit: &Visit<'_>) -> Result<Response> {
    let found =
        FILES.iter().find(|(name, _)| *name == visit.parts[1] && visit.parts[0] == version());
    let (name, text) = found.ok_or(Problem::not_found("this master has no such file"))?;
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "image/svg+xml",
    };
    Ok(Response::new(kind, *text).with(header::CACHE_CONTROL, "max-age=31536000, immutable"))
}
