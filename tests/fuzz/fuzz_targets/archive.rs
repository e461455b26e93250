//! Extracts a tar or zip archive for real. Run it as a plain user, with `TMPDIR` in memory.

#![no_main]

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::sync::Arc;

use libfuzzer_sys::fuzz_target;
use pinch_runtime::{Cx, Detached, Registry, Report, Step, args};
use pinch_value::{Map, Value, map};

/// Keeps a bomb or a vast hole from taking all the time.
const FILE_BYTES: u64 = 4 << 20;

fuzz_target!(init: limit_files(), |input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else { return };
    let (name, bytes) = match choice & 7 {
        0 | 1 => ("a.zip", bytes.to_vec()),
        2 => ("a.tar", bytes.to_vec()),
        3 | 4 => ("a.tar", with_checksums(bytes)),
        5 => ("a.tgz", gzip(&tar_of_words(bytes))),
        _ => ("a.tar", tar_of_words(bytes)),
    };
    let root = std::env::temp_dir().join(format!("pinch-fuzz-{}", std::process::id()));
    let (out, beside) = (root.join("out"), root.join("beside"));
    [&out, &beside].into_iter().try_for_each(fs::create_dir_all).unwrap();
    fs::write(beside.join("a"), "kept").unwrap();
    fs::write(root.join(name), bytes).unwrap();
    symlink("../beside", out.join("there")).unwrap();
    let outside = || {
        let stamp = |it: fs::Metadata| (it.ino(), it.mode(), it.nlink(), it.ctime(), it.ctime_nsec());
        [&beside, &beside.join("a")].map(|path| path.metadata().map(stamp).ok())
    };
    let before = outside();
    let config = map! { "file_client" => "local", "cachedir" => &*root.join("cache") };
    let registry = Registry(&[pinch_files::MODULES]);
    let cx = Cx::new(config.into(), Arc::default(), registry, Arc::new(Detached), None);
    let step = Step { cx: &cx, id: "", sls: "", saltenv: "base", test: false, low: &Map::new() };
    let strips = choice & 8 != 0 && name != "a.zip";
    let args = args![
        &*out, &*root.join(name);
        enforce_toplevel = false, force = choice & 16 != 0, clean = choice & 32 != 0,
        options = if strips { "--strip-components=1" } else { "" }
    ];
    let first = step.run_state("archive.extracted", args.clone());
    let has_links = open_up(&out, &out);
    // A member may lie behind a link that a later member replaces, and is then never in its place.
    let is_plain = |report: Report| {
        let names = report.changes.get("extracted_files").and_then(Value::as_list).unwrap_or_default();
        let distinct: HashSet<_> = names.iter().map(Value::to_string).collect();
        !has_links && distinct.len() == names.len()
    };
    if first.is_ok_and(is_plain) {
        let again = step.run_state("archive.extracted", args).map(|report| report.changes);
        assert_eq!(again, Ok(Map::new()), "a second run was needed");
    }
    assert_eq!(outside(), before);
    let mut others = fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(others.all(|it| ["out", "beside", "cache", name].iter().any(|known| it == *known)));
    fs::remove_dir_all(&root).unwrap();
});

fn limit_files() {
    let limit = libc::rlimit { rlim_cur: FILE_BYTES, rlim_max: FILE_BYTES };
    // SAFETY: both calls take plain values. libFuzzer leaves a signal that is ignored alone.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
    }
}

/// Makes a tree removable, and checks that no new link in it leads out by itself. Says whether
/// there is any.
fn open_up(root: &Path, folder: &Path) -> bool {
    let mut has_links = false;
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700)).unwrap();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() && path.as_os_str().len() < 2048 {
            has_links |= open_up(root, &path);
        } else if kind.is_symlink() && path != root.join("there") {
            let is_allowed = |end: &Path| {
                end.starts_with(root)
                    || end.starts_with(root.with_file_name("beside"))
                        && root.join("there").is_symlink()
            };
            assert!(path.canonicalize().ok().is_none_or(|end| is_allowed(&end)), "{path:?}");
            has_links = true;
        }
    }
    has_links
}

/// Any block that has the magic of a header gets the checksum that lets the reader go on.
fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes.resize(bytes.len().next_multiple_of(512) + 1024, 0);
    for block in bytes.chunks_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        block[148..156].fill(b' ');
        let sum: u32 = block.iter().copied().map(u32::from).sum();
        block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    bytes
}

/// Members whose names and targets come from so few words that they meet one another.
fn tar_of_words(bytes: &[u8]) -> Vec<u8> {
    const WORDS: [&str; 8] = ["a", "b", "a", "c", ".", "..", "there", "beside"];
    let path = |bytes: &[u8]| {
        let word =
            |at: u8| WORDS[usize::from(u16::from_le_bytes([bytes[0], bytes[1]]) >> (3 * at) & 7)];
        (0..=bytes[1] >> 6).map(word).collect::<Vec<_>>().join("/")
    };
    let mut archive = Vec::new();
    for member in bytes.chunks_exact(5).take(12) {
        let mut header = tar::Header::new_gnu();
        let (name, link, old) = (path(&member[1..3]), path(&member[3..5]), header.as_old_mut());
        old.name[..name.len()].copy_from_slice(name.as_bytes());
        old.linkname[..link.len()].copy_from_slice(link.as_bytes());
        old.linkflag = [b"0125"[usize::from(member[0] & 3)]];
        header.set_size(0);
        header.set_mode(if member[0] & 4 == 0 { 0o755 } else { 0o500 });
        header.set_cksum();
        archive.extend(header.as_bytes());
    }
    [archive, vec![0; 1024]].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}
