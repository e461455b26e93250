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

#[test]
fn a_password_in_an_address_of_an_index_or_a_proxy_is_on_no_command_line() {
    let system = System::with(&[]);
    let record = r#"echo "$*" >>log; [ "$1" != install ] || { env; cat; } >given"#;
    system.script("bin/pip3", record);
    system.script("bin/npm", &format!("{record}; echo '{{}}'"));
    system.script("bin/gem", &format!("{record}; echo false"));
    let url = "https://me:hush@host/a?b=c";
    let extra = format!(
        "--pre -i {url} --proxy=me:hush@proxy --extra-index-url={url} -f{url} -c {url} -f /wheels"
    );
    let extra: Vec<_> = extra.split(' ').collect();
    system.run("pip.installed", args!["six"; extra_args = extra], false);
    assert!(system.read("log").contains("install --pre -f /wheels -r /dev/stdin -- six\n"));
    let was_given = |text: &str| assert!(system.read("given").contains(text), "{text}");
    was_given(&format!("PIP_INDEX_URL={url}\n"));
    was_given("PIP_PROXY=me:hush@proxy\n");
    was_given(&format!("--extra-index-url {url}\n-f {url}\n-c {url}\n"));
    system.run("npm.installed", args!["pm2"; registry = url], false);
    was_given(&format!("npm_config_registry={url}\n"));
    system.run("gem.installed", args!["rake"; proxy = url], false);
    was_given(&format!("https_proxy={url}\n"));
    assert!(!system.read("log").contains("hush"));
}
