//! Finds pinch's commands, building them if need be.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// `PINCH_BIN` if it is set. Else the commands are built, in this program's own profile, since
/// cargo does not build one package's binaries for another's tests.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(folder) = std::env::var_os("PINCH_BIN") {
        return std::path::absolute(folder).expect("PINCH_BIN is a folder");
    }
    let program = std::env::current_exe().expect("this program has a path");
    let folder =
        program.ancestors().skip(1).find(|it| !it.ends_with("deps") && !it.ends_with("examples"));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    // Cargo describes this package to its tests. ring's build script watches those variables, and
    // would have all that depends on it built again.
    let describes_package = |name: &str| {
        name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "OUT_DIR"
    };
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(describes_package) {
            cargo.env_remove(name);
        }
    }
    cargo.args(["build", "--quiet", "-p", "pinch-agent", "-p", "pinch-master"]);
    cargo.args(folder.filter(|folder| folder.ends_with("release")).map(|_| "--release"));
    assert!(cargo.status().expect("cargo runs").success(), "the commands do not build");
    folder.expect("this program is in a folder").into()
});

pub fn binary(name: &str) -> PathBuf {
    FOLDER.join(name)
}
