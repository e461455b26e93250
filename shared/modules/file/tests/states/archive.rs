use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, symlink};

use pinch_files::hash::Algorithm;
use pinch_files::limits::{ARCHIVE_LISTING_BYTES, TAR_HEADER_BYTES};
use pinch_runtime::{Args, args};

use crate::Device;

const FILE: u8 = b'0';
const HARD_LINK: u8 = b'1';
const SYMLINK: u8 = b'2';

/// Each member is its type, its name, and its contents or target.
fn tar(members: &[(u8, &str, &str)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &(kind, name, body) in members {
        let (link, data) =
            if matches!(kind, HARD_LINK | SYMLINK) { (body, "") } else { ("", body) };
        let mut header = [0; 512];
        let mut put =
            |at: usize, text: &str| header[at..at + text.len()].copy_from_slice(text.as_bytes());
        put(0, name);
        put(100, "0004755");
        put(108, "0001750");
        put(257, "ustar  ");
        put(124, &format!("{:011o}", data.len()));
        put(148, &format!("        {}{link}", kind as char));
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
        bytes.extend(header.iter().chain(data.as_bytes()));
        bytes.resize(bytes.len().next_multiple_of(512), 0);
    }
    [bytes, vec![0; 1024]].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let packed = miniz_oxide::deflate::compress_to_vec(bytes, 6);
    let (crc, size) = (crc32fast::hash(bytes).to_le_bytes(), (bytes.len() as u32).to_le_bytes());
    [&b"\x1f\x8b\x08\x08\0\0\0\0\0\x03name\0"[..], &packed, &crc, &size].concat()
}

/// One deflated member.
fn zip(name: &str, data: &[u8]) -> Vec<u8> {
    let packed = miniz_oxide::deflate::compress_to_vec(data, 6);
    let words = [crc32fast::hash(data), packed.len() as u32, data.len() as u32, name.len() as u32];
    let shared =
        [&b"\x14\0\0\0\x08\0\0\0\0\0"[..], words.map(u32::to_le_bytes).as_flattened()].concat();
    let local = [b"PK\x03\x04", &shared[..], name.as_bytes(), &packed].concat();
    let central = [b"PK\x01\x02\x14\0", &shared[..], &[0; 14], name.as_bytes()].concat();
    let places = [central.len() as u32, local.len() as u32].map(u32::to_le_bytes);
    [&local[..], &central, b"PK\x05\x06\0\0\0\0\x01\0\x01\0", places.as_flattened(), b"\0\0"]
        .concat()
}

fn extract(device: &Device, name: &str, bytes: &[u8]) -> Args {
    args![&*device.path("out"), &*device.write(name, bytes); enforce_toplevel = false]
}

#[test]
fn long_names_links_and_joined_gzip_streams_are_read() {
    let device = Device::new();
    let long = format!("app/{}", "n".repeat(150));
    let bytes = tar(&[
        (b'L', "@LongLink", &long),
        (FILE, "cut", "long"),
        (b'x', "pax", "16 path=app/pax\n"),
        (FILE, "cut", "pax"),
        (SYMLINK, "./app/bin/link", "../pax"),
        (HARD_LINK, "app/hard", "app/pax"),
    ]);
    let joined = [gzip(&bytes[..700]), gzip(&bytes[700..])].concat();
    device.converge("archive.extracted", extract(&device, "a.tgz", &joined));
    assert_eq!(device.text(&format!("out/{long}")), "long");
    assert_eq!(device.text("out/app/bin/link"), "pax");
    let hard = device.path("out/app/hard").metadata().unwrap();
    // The archive's own owner is not root, so the set-user-ID bit is dropped.
    assert_eq!((hard.nlink(), hard.mode() & 0o7777), (2, 0o755));
}

#[test]
fn nothing_reaches_outside_the_folder() {
    for case in 0..9 {
        let device = Device::new();
        let outside = device.write("beside/file", "kept");
        let outside = outside.to_str().unwrap();
        fs::create_dir(device.path("out")).unwrap();
        symlink("../beside", device.path("out/there")).unwrap();
        let bytes = match case {
            0 => tar(&[(FILE, "../beside/file", "x")]),
            1 => tar(&[(FILE, outside, "x")]),
            2 => tar(&[(SYMLINK, "up", "../beside"), (FILE, "up/file", "x")]),
            3 => tar(&[(SYMLINK, "link", outside)]),
            4 => {
                tar(&[(SYMLINK, "a", "."), (SYMLINK, "a/up", ".."), (FILE, "up/beside/file", "x")])
            }
            5 => tar(&[(HARD_LINK, "hard", "there/file")]),
            6 => tar(&[(SYMLINK, "a/b", "../beside"), (HARD_LINK, "b", "a/b")]),
            7 => tar(&[(FILE, "there/new", "x")]),
            _ => zip("../beside/file", b"x"),
        };
        let name = if case < 8 { "a.tar" } else { "a.zip" };
        assert!(device.run("archive.extracted", extract(&device, name, &bytes)).is_err(), "{case}");
        assert_eq!(device.names_in("beside"), ["file"], "{case}");
        assert_eq!(device.text("beside/file"), "kept", "{case}");
        assert_eq!(device.path("beside/file").metadata().unwrap().nlink(), 1, "{case}");
    }
}

#[test]
fn a_link_that_stays_inside_the_folder_is_followed() {
    let device = Device::new();
    device.write("out/usr/lib/old", "");
    symlink("usr/lib", device.path("out/lib")).unwrap();
    let bytes = tar(&[(b'5', "lib/", ""), (FILE, "lib/new", "x")]);
    device.converge("archive.extracted", extract(&device, "a.tar", &bytes));
    assert_eq!(device.names_in("out/usr/lib"), ["new", "old"]);
}

#[test]
fn a_damaged_archive_fails_or_gives_the_right_contents() {
    let mut random = fastrand::Rng::with_seed(5);
    let text = "some text\n".repeat(40);
    let archives =
        [("a.tgz", gzip(&tar(&[(FILE, "f", &text)]))), ("a.zip", zip("f", text.as_bytes()))];
    for round in 0..200 {
        let (device, (name, mut bytes)) = (Device::new(), archives[round % 2].clone());
        let at = random.usize(..bytes.len());
        match round {
            0 | 1 => {}
            _ if random.bool() => bytes.truncate(at),
            _ => bytes[at] = random.u8(..),
        }
        match device.run("archive.extracted", extract(&device, name, &bytes)) {
            Ok(_) => assert_eq!(device.text(&format!("out/{}", device.names_in("out")[0])), text),
            Err(message) => assert!(round > 1, "{message}"),
        }
    }
}

#[test]
fn an_extraction_that_was_cut_off_is_done_again() {
    let device = Device::new();
    let mut args = extract(&device, "a.tar", &tar(&[(FILE, "a", "1"), (HARD_LINK, "b", "none")]));
    args.named.insert("if_missing", &*device.path("out/a"));
    assert!(device.run("archive.extracted", args.clone()).is_err());
    device.write("a.tar", tar(&[(FILE, "a", "2")]));
    device.converge("archive.extracted", args);
    assert_eq!(device.text("out/a"), "2");
}

#[test]
fn a_new_hash_extracts_again_if_asked_to() {
    let device = Device::new();
    for version in ["1", "2"] {
        let mut args =
            extract(&device, "a.tar", &tar(&[(FILE, "v/a", version), (FILE, "v/doc/b", "")]));
        let hash = Algorithm::named("sha512").unwrap().of_file(&device.path("a.tar")).unwrap();
        args.named.insert("source_hash", hash);
        args.named.insert("source_hash_update", true);
        args.named.insert("options", "--strip 1 --exclude=doc");
        device.converge("archive.extracted", args);
        assert_eq!((device.text("out/a"), device.names_in("out").len()), (version.into(), 1));
    }
}

#[test]
fn a_file_in_the_place_of_a_folder_that_is_only_implied_gives_way_to_force() {
    let device = Device::new();
    let mut args = extract(&device, "a.tar", &tar(&[(FILE, "app/bin/deep/run", "new")]));
    device.write("out/app/bin", "old");
    device.refuses("archive.extracted", args.clone(), "out/app/bin has another type");
    args.named.insert("force", true);
    device.converge("archive.extracted", args);
    assert_eq!(device.text("out/app/bin/deep/run"), "new");
}

/// Serves an archive once, and extracts it without keeping it.
fn extract_download(device: &Device, bytes: Vec<u8>) -> Args {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a.tar", listener.local_addr().unwrap());
    let hash = Algorithm::named("md5").unwrap().of_reader(&mut bytes.as_slice()).unwrap();
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", bytes.len()).unwrap();
        stream.write_all(&bytes).unwrap();
    });
    pinch_runtime::process::set_variable(&device.cx, "no_proxy", Some("127.0.0.1"));
    let args = args![&*device.path("out"), url, hash; keep_source = false];
    device.run("archive.extracted", args.clone()).unwrap();
    server.join().unwrap();
    args
}

#[test]
fn an_archive_that_is_in_place_is_not_fetched_again() {
    let device = Device::new();
    let args = extract_download(&device, tar(&[(FILE, "app/a", "1"), (SYMLINK, "app/b", "a")]));
    assert!(device.run("archive.extracted", args.clone()).unwrap().changes.is_empty());
    let mut stripped = args.clone();
    stripped.named.insert("options", "--strip-components=1");
    device.refuses("archive.extracted", stripped, "cannot fetch");
    fs::remove_file(device.path("out/app/b")).unwrap();
    device.refuses("archive.extracted", args, "cannot fetch");
}

#[test]
fn an_archive_with_a_listing_past_the_limit_is_fetched_again() {
    // A member's entry is two bytes longer than its path.
    let path = format!("{}/{}", vec!["d".repeat(226); 8].join("/"), "e".repeat(230));
    assert_eq!(path.len() + 2, 2048);
    for extra in [0, 1] {
        let device = Device::new();
        let member = [(b'L', "long", &*path), (b'5', "short", "")];
        let members = member.repeat(ARCHIVE_LISTING_BYTES / 2048 + extra);
        let args = extract_download(&device, tar(&members));
        assert_eq!(device.run("archive.extracted", args).is_ok(), extra == 0);
    }
}

#[test]
fn an_extended_header_past_the_limit_is_refused() {
    let device = Device::new();
    let with_header = |size| {
        extract(&device, "a.tar", &tar(&[(b'g', "pax", &"x".repeat(size)), (FILE, "a", "")]))
    };
    device.refuses(
        "archive.extracted",
        with_header(TAR_HEADER_BYTES as usize + 1),
        "extended header",
    );
    device.converge("archive.extracted", with_header(TAR_HEADER_BYTES as usize));
}

#[test]
fn sparse_files_of_every_format_keep_their_holes() {
    let device = Device::new();
    device.sh("mkdir fw; for n in 1 2 3 4 5 6 7; do echo $n >>fw/disk; truncate -s ${n}M fw/disk; done; echo x >fw/z");
    for options in [
        "--format=gnu -V label",
        "--format=pax",
        "--format=pax --sparse-version=0.1",
        "--format=pax --sparse-version=0.0",
    ] {
        device.sh(&format!(
            "rm -rf out; tar {options} --sparse -czf a.tgz fw; head -c 99 /dev/zero >>a.tgz"
        ));
        device.converge("archive.extracted", args![&*device.path("out"), &*device.path("a.tgz")]);
        device.sh("diff -r fw out/fw");
        assert!(
            device.path("out/fw/disk").metadata().unwrap().blocks() * 512 < 1 << 20,
            "{options}"
        );
    }
}

#[test]
fn a_long_name_a_hole_and_a_missing_end_are_bounded() {
    let device = Device::new();
    let long = tar(&[(b'L', "long", &"n".repeat(2 * TAR_HEADER_BYTES as usize)), (FILE, "a", "")]);
    device.refuses("archive.extracted", extract(&device, "a.tar", &long), "extended header");
    let huge = tar(&[(b'x', "pax", "33 GNU.sparse.size=9999999999999\n"), (FILE, "a", "")]);
    device.refuses("archive.extracted", extract(&device, "a.tar", &huge), "sparse file of more");
    let whole = tar(&[(FILE, "a", "1"), (FILE, "b", "2")]);
    device.refuses("archive.extracted", extract(&device, "a.tar", &whole[..1024]), "cut short");
}

#[test]
fn the_tar_function_packs_what_matches_and_reports_a_failure() {
    let device = Device::new();
    ["a.log", "--b.log", "c.txt"]
        .iter()
        .for_each(|name| drop(device.write(&format!("logs/{name}"), "")));
    let tar = |args| device.cx.call("archive.tar", args);
    let (file, cwd) = (device.path("logs.tgz"), device.path("logs"));
    tar(args!["czf", &*file, "*.log"; cwd = &*cwd]).unwrap();
    assert_eq!(tar(args!["tzf", &*file]), Ok(vec!["./--b.log", "a.log"].into()));
    assert!(
        tar(args!["czf", &*file, "missing"; cwd = &*cwd]).unwrap_err().message.contains("missing")
    );
}

#[test]
fn a_test_run_looks_into_an_archive_that_needs_no_transfer() {
    let device = Device::new();
    device.write("salt/a.tar", tar(&[(FILE, "app/a", "1")]));
    let args = args![&*device.path("out"), "salt://a.tar"];
    assert_eq!(device.dry_run("archive.extracted", args.clone()).unwrap().result, None);
    device.converge("archive.extracted", args.clone());
    assert_eq!(device.dry_run("archive.extracted", args).unwrap().result, Some(true));
}
