//! Serves files from the disk.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, ETAG, IF_NONE_MATCH};

use crate::limits::PIECE_BYTES;
use crate::{Body, Problem, Request, Response, Result};

fn missing() -> Problem {
    Problem::not_found("there is no such file")
}

/// The path that decoded segments name below a folder. No segment leaves the folder, or names a
/// hidden file such as `.git`.
pub fn below(folder: &Path, segments: &[String]) -> Result<PathBuf> {
    let is_plain = |segment: &String| !segment.starts_with('.') && !segment.contains(['/', '\0']);
    let path = segments.iter().fold(folder.to_owned(), |path, segment| path.join(segment));
    if segments.iter().all(is_plain) { Ok(path) } else { Err(missing()) }
}

fn media_type(path: &Path) -> &'static str {
    match &*path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase() {
        "html" | "htm" => "text/html; charset=utf-8",
        "js" | "mjs" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "txt" | "md" | "yaml" | "yml" => "text/plain; charset=utf-8",
        "json" | "map" => "application/json",
        "xml" => "application/xml",
        "pdf" => "application/pdf",
        "wasm" => "application/wasm",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "ico" => "image/x-icon",
        "woff" => "font/woff",
        "woff2" => "font/woff2",
        "ttf" => "font/ttf",
        _ => "application/octet-stream",
    }
}

fn open(path: &Path) -> io::Result<(File, fs::Metadata)> {
    // To open a pipe would wait for its writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let file = File::open(path)?;
    file.metadata().map(|about| (file, about))
}

pub async fn serve(request: &Request, path: PathBuf) -> Result<Response> {
    let media_type = media_type(&path);
    let (file, about) = smol::unblock(move || open(&path)).await.map_err(|_| missing())?;
    let tag = format!("\"{:x}-{:x}-{:x}\"", about.ctime(), about.ctime_nsec(), about.len());
    let response = if request.header(IF_NONE_MATCH).is_some_and(|known| known.contains(&tag)) {
        Response::empty(StatusCode::NOT_MODIFIED)
    } else {
        let mut rest = file.take(about.len());
        let body = Body::produce(async move |outlet| {
            while rest.limit() > 0 {
                let read;
                (rest, read) = smol::unblock(move || {
                    let mut piece = vec![0; rest.limit().min(PIECE_BYTES as u64) as usize];
                    let read = rest.read_exact(&mut piece).map(|()| piece);
                    (rest, read)
                })
                .await;
                outlet.send(read.map_err(Problem::unavailable)?).await;
            }
            Ok(())
        });
        Response::new(media_type, body.await?).with(CONTENT_LENGTH, &about.len().to_string())
    };
    Ok(response.with(ETAG, &tag).with(CACHE_CONTROL, "no-cache"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leaves_the_folder_or_names_a_hidden_file() {
        let path = |segments: [&str; 2]| below("/gui".as_ref(), &segments.map(Into::into)).ok();
        assert_eq!(path(["scripts", "a.js"]), Some("/gui/scripts/a.js".into()));
        for wrong in ["..", ".", ".git", "/etc", "a/../..", "a\0"] {
            assert_eq!(path([wrong, "a"]).or(path(["a", wrong])), None, "{wrong}");
        }
    }
}
