//! Finding, listing and serving the files of real folders.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use pinch_roots::limits::{BUNDLE_BYTES, BUNDLE_FILES, FOLDER_DEPTH, HISTORY_MANIFESTS};
use pinch_roots::{Digest, Manifest, Roots, Served, sls_names};
use pinch_value::{Map, Value, map};

struct Tree(tempfile::TempDir);

impl Tree {
    fn with(files: &[&str]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|file| tree.write(file, file));
        tree
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), contents).unwrap();
    }

    fn roots(&self, mut options: Map) -> Roots {
        let folders = |names: &[&str]| -> Value {
            names.iter().map(|name| Value::from(self.path(name).as_path())).collect()
        };
        let roots = map! { "base" => folders(&["base", "formulas/*"]), "dev" => folders(&["dev"]) };
        options.insert("file_roots", roots);
        Roots::files(&options.into())
    }
}

fn text(roots: &Roots, saltenv: &str, path: &str) -> Option<String> {
    Some(fs::read_to_string(roots.find(saltenv, path)?).unwrap())
}

fn ask(roots: &Roots, name: &str, args: Map) -> Value {
    match roots.serve(name, &args).unwrap() {
        Served::Value(value) => value,
        Served::File { reply, .. } => reply,
    }
}

#[test]
fn the_first_folder_of_an_environment_wins() {
    let tree = Tree::with(&["base/a", "formulas/x/a", "formulas/x/b", "formulas/y/b", "dev/c"]);
    let roots = tree.roots(Map::new());
    assert_eq!(text(&roots, "base", "./x/../a").unwrap(), "base/a");
    assert_eq!(text(&roots, "base", "b").unwrap(), "formulas/x/b");
    assert_eq!((text(&roots, "base", "c"), text(&roots, "prod", "a")), (None, None));
    assert_eq!(roots.list("base", "").unwrap().files, ["a", "b"]);
    assert_eq!(roots.manifest().unwrap().file("base", "a").unwrap().sha256, Digest::of(b"base/a"));
}

#[test]
fn a_path_cannot_leave_its_root() {
    let tree = Tree::with(&["base/a/b", "secret"]);
    let roots = tree.roots(Map::new());
    for path in
        ["../secret", "a/../../secret", tree.path("secret").to_str().unwrap(), "a", "", "a/b\0"]
    {
        assert_eq!(roots.find("base", path), None, "{path}");
        assert!(roots.serve("files.get", &map! { "saltenv" => "base", "path" => path }).is_err());
    }
}

#[test]
fn links_are_followed_as_far_as_configured() {
    let tree = Tree::with(&["base/real/file", "outside/file"]);
    for (link, target) in
        [("in", "real"), ("out", "../outside"), ("real/loop", ".."), ("broken", "none")]
    {
        symlink(target, tree.path("base").join(link)).unwrap();
    }
    let cases: [(Map, &[&str], usize); _] = [
        (map! {}, &["in/file", "real/file"], 5),
        (
            map! { "fileserver_symlinks_leave_roots" => true },
            &["in/file", "out/file", "real/file"],
            5,
        ),
        (map! { "fileserver_followsymlinks" => false }, &["real/file"], 4),
        (map! { "fileserver_ignoresymlinks" => true }, &["real/file"], 0),
    ];
    for (options, files, links) in cases {
        let roots = tree.roots(options);
        let listing = roots.list("base", "").unwrap();
        assert_eq!(listing.files, files);
        assert_eq!(listing.symlinks.len(), links);
        assert_eq!(roots.manifest().unwrap().list("base", ""), listing);
        for path in ["in/file", "out/file"] {
            assert_eq!(roots.find("base", path).is_some(), files.contains(&path), "{path}");
        }
    }
}

#[test]
fn ignored_files_are_neither_listed_nor_served() {
    let tree = Tree::with(&["base/a.sls", "base/a.swp", "base/.git/config", "base/x/private/key"]);
    let roots = tree.roots(map! { "file_ignore_glob" => vec!["*.swp", "*/private"] });
    assert_eq!(roots.list("base", "").unwrap().files, ["a.sls"]);
    for path in ["a.swp", ".git/config", "x/private/key"] {
        assert_eq!(roots.find("base", path), None, "{path}");
    }
}

#[test]
fn a_listing_takes_any_prefix() {
    let tree =
        Tree::with(&["base/web/init.sls", "base/web/a/b.sls", "base/web.sls", "base/db.sls"]);
    let roots = tree.roots(Map::new());
    let listing = roots.list("base", "web/").unwrap();
    assert_eq!(listing.files, ["web/a/b.sls", "web/init.sls"]);
    assert_eq!(listing.folders, ["web/a"]);
    assert_eq!(sls_names(&roots.list("base", "we").unwrap().files), ["web", "web.a.b"]);
}

#[test]
fn a_tree_too_deep_is_refused() {
    for extra in [0, 1] {
        let tree = Tree::with(&[&format!("base/{}file", "a/".repeat(FOLDER_DEPTH + extra))]);
        assert_eq!(tree.roots(Map::new()).manifest().is_ok(), extra == 0);
    }
}

#[test]
fn changes_keep_an_agent_in_step_through_any_edits() {
    let (tree, mut rng) = (Tree::with(&[]), fastrand::Rng::with_seed(1));
    let (roots, mut ours) = (tree.roots(Map::new()), Manifest::default());
    for _ in 0..200 {
        let file = format!("{}/{}/{}", ["base", "dev"][rng.usize(..2)], rng.u8(..3), rng.u8(..4));
        match rng.u8(..3) {
            0 => drop(fs::remove_file(tree.path(&file))),
            // The same size within the same tick of the clock, which a stamp alone would miss.
            _ => tree.write(&file, [rng.u8(..3)]),
        }
        let answer = ask(&roots, "files.manifest", map! { "have" => ours.version() });
        if let Some([from_ours, changes]) = answer.as_list() {
            assert_eq!(from_ours.truthy(), ours != Manifest::default());
            ours = ours.with_changes(changes).unwrap();
        }
        assert_eq!(ours, tree.roots(Map::new()).manifest().unwrap());
        assert_eq!(ask(&roots, "files.manifest", map! { "have" => ours.version() }), Value::Null);
    }
}

#[test]
fn an_agent_too_far_behind_gets_the_whole_manifest() {
    for extra in [0, 1] {
        let tree = Tree::with(&["base/kept"]);
        let roots = tree.roots(Map::new());
        let have = map! { "have" => roots.manifest().unwrap().version() };
        let mut answer = ask(&roots, "files.manifest", have.clone());
        for edit in 0..HISTORY_MANIFESTS + extra {
            tree.write("base/edited", edit.to_string());
            answer = ask(&roots, "files.manifest", have.clone());
        }
        let [from_ours, changes] = answer.as_list().unwrap() else { panic!("{answer}") };
        assert_eq!(from_ours.truthy(), extra == 0);
        assert_eq!(Manifest::default().with_changes(changes).is_some(), extra == 1);
    }
}

#[test]
fn a_bundle_is_bounded_in_bytes_and_in_files() {
    let tree = Tree::with(&["base/small"]);
    tree.write("base/large", vec![0; BUNDLE_BYTES as usize]);
    let roots = tree.roots(Map::new());
    let args = |paths: Vec<&str>| map! { "saltenv" => "base", "paths" => paths };
    let answer = ask(&roots, "files.bundle", args(vec!["none", "large", "small"]));
    assert_eq!(
        answer.as_list().unwrap().iter().map(Value::is_null).collect::<Vec<_>>(),
        [true, false, true]
    );
    assert!(roots.serve("files.bundle", &args(vec!["small"; BUNDLE_FILES])).is_ok());
    assert!(roots.serve("files.bundle", &args(vec!["small"; BUNDLE_FILES + 1])).is_err());
}

/// The manifest of an agent that has none yet.
fn first_manifest(roots: &Roots, args: Map) -> Manifest {
    let answer = ask(roots, "files.manifest", args);
    Manifest::default().with_changes(&answer.as_list().unwrap()[1]).unwrap()
}

#[test]
fn an_environment_that_is_not_in_use_is_outlined_by_its_top_file() {
    let tree = Tree::with(&["base/a", "dev/top.sls", "dev/b"]);
    let (roots, none) = (tree.roots(Map::new()), Value::List(Vec::new()));
    let ours = first_manifest(&roots, map! { "saltenvs" => none.clone() });
    assert_eq!((ours.environments(), ours.in_use()), (roots.environments(), none.clone()));
    assert!(ours.describes("base", None) && ours.describes("unknown", None));
    assert!(ours.describes("dev", Some("top.sls")) && !ours.describes("dev", Some("b")));
    assert_eq!(ours.list("dev", "").files, ["top.sls"]);

    let ours = first_manifest(&roots, map! { "saltenvs" => none, "need" => "dev" });
    assert_eq!((&ours, ours.in_use()), (&roots.manifest().unwrap(), vec!["dev"].into()));
}

#[test]
fn an_agent_that_names_no_environment_is_served_base_beside_one_that_cannot_be_listed() {
    let tree = Tree::with(&["base/a", &format!("dev/{}file", "a/".repeat(FOLDER_DEPTH + 1))]);
    let ours = first_manifest(&tree.roots(Map::new()), Map::new());
    assert!(ours.file("base", "a").is_some() && !ours.describes("dev", None));
}

#[test]
fn an_environment_of_over_100_000_files_is_served() {
    let tree = Tree::with(&["base/a"]);
    (0..500).for_each(|n| tree.write(&format!("dev/0/{n}"), ""));
    (1..=200).for_each(|n| symlink("0", tree.path(&format!("dev/{n}"))).unwrap());
    let answer = ask(&tree.roots(Map::new()), "files.manifest", Map::new());
    let dev = answer.as_list().unwrap()[1].as_list().unwrap()[2].get("dev").unwrap();
    assert!(dev.as_map().unwrap().len() > 100_000 && dev.get("200/499").is_some());
}

#[test]
fn the_name_of_an_environment_chooses_one_folder_among_its_like() {
    let tree = Tree::with(&["envs/qa/a", "envs/a", "secret/a"]);
    let roots = Roots::new(&map! { "__env__" => tree.path("envs/__env__").as_path() }.into());
    assert_eq!(text(&roots, "qa", "a").unwrap(), "envs/qa/a");
    for name in ["", ".", "../secret", "q*", "qa/../../secret"] {
        assert_eq!(text(&roots, name, "a"), None, "{name}");
    }
}
