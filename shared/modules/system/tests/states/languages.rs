//! The packages of Node.js and Ruby.

use pinch_runtime::args;

use crate::System;

#[test]
fn an_npm_package_is_installed_once_and_removed() {
    let system = System::with(&[]);
    system.script(
        "bin/npm",
        r#"echo "$@" >> log
case $1 in
install) touch there ;;
uninstall) rm there ;;
ls) [ -e there ] && echo '{"dependencies": {"pm2": {"version": "5.0.0"}}}' || { echo '{}'; exit 1; } ;;
esac"#,
    );
    system.converge("npm.installed", args!["pm2@5"]);
    assert!(system.read("log").contains("install --no-update-notifier --global -- pm2@5\n"));
    assert!(system.run("npm.installed", args!["pm2@latest"], false).changes.is_empty());
    system.converge("npm.removed", args!["pm2"]);
}

#[test]
fn a_gem_that_stays_is_not_reported_as_removed() {
    let system = System::with(&[]);
    system.script(
        "bin/gem",
        r#"case $1 in
install) echo "$@" > there ;;
uninstall) [ -e default ] || rm there ;;
list) [ -e there ] && echo true || { echo false; exit 1; } ;;
esac"#,
    );
    system.converge("gem.installed", args!["rake"; version = ">= 13"]);
    assert_eq!(system.read("there"), "install rake --no-document --version >= 13\n");
    system.converge("gem.removed", args!["rake"]);
    ["there", "default"].iter().for_each(|name| system.write(name, ""));
    assert_eq!(system.run("gem.removed", args!["rake"], false).result, Some(false));
}
