//! `gitfs` and `git_pillar`, against the real git.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use pinch_tests::{Fleet, Json, Process, json, wait_for, wait_until};
use tempfile::TempDir;

use super::{has, pillar, sh};

/// A repository whose first commit on `master` has what `script` makes.
fn repository(script: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    sh(folder.path(), "git init -q -b master");
    commit(&folder, script);
    folder
}

fn commit(repository: &TempDir, script: &str) -> String {
    let script = format!("{script}; git add -A; git commit -qm change; git rev-parse HEAD");
    sh(repository.path(), &script).trim().into()
}

fn url(repository: &TempDir) -> String {
    format!("file://{}", repository.path().display())
}

fn gitfs(remotes: Json) -> Json {
    json!({"fileserver_backend": ["roots", "gitfs"], "gitfs_remotes": remotes})
}

fn served(fleet: &Fleet, url: &str) -> Json {
    fleet.job(&["pi", "cp.get_file_str", url]).json()["pi"].take()
}

#[test]
fn branches_and_tags_are_environments() {
    if !has("git") {
        return;
    }
    let site = repository(
        "mkdir states; printf one > states/motd; printf git > states/both; printf out > outside
         ln -s ../outside states/link; ln -s /etc/passwd states/escape",
    );
    sh(site.path(), "git tag -a -m first v1; git checkout -qb feature/qa");
    commit(&site, "printf qa > states/motd");
    sh(site.path(), "git branch hidden; git checkout -q master");
    let formula = repository("printf formula > init.sls");
    let remotes = json!([
        {url(&site): [{"root": "states"}, {"saltenv_blacklist": ["hid*"]}]},
        {url(&formula): [{"mountpoint": "salt://ntp"}, {"all_saltenvs": "master"}]},
    ]);
    let fleet =
        Fleet::plan().master(gitfs(remotes)).agents(&["pi"]).file("srv/both", "disk").start();
    for (path, wanted) in [
        ("motd", json!("one")),
        ("both", json!("disk")),
        ("link", json!("out")),
        ("escape", json!(false)),
        ("motd?saltenv=feature/qa", json!("qa")),
        ("motd?saltenv=hidden", json!(false)),
        ("ntp/init.sls?saltenv=v1", json!("formula")),
        ("ntp/init.sls?saltenv=any", json!("formula")),
    ] {
        assert_eq!(served(&fleet, &format!("salt://{path}")), wanted, "{path}");
    }

    let second = commit(&site, "printf two > states/motd; git branch -qD feature/qa");
    assert_eq!(fleet.runner(&["fileserver.update"]), true);
    assert_eq!(served(&fleet, "salt://motd"), "two");
    assert_eq!(served(&fleet, "salt://motd?saltenv=v1"), "one");
    assert_eq!(served(&fleet, "salt://motd?saltenv=feature/qa"), false);
    assert_eq!(fleet.runner(&["fileserver.status"])[0]["commits"]["base"], second);
    assert_eq!(
        fleet.runner(&["fileserver.file_list"]),
        json!(["both", "link", "motd", "ntp/init.sls"])
    );
}

#[test]
fn a_remote_is_fetched_at_its_interval_and_served_while_it_is_away() {
    if !has("git") {
        return;
    }
    let site = repository("printf one > motd");
    let remotes = json!([{url(&site): [{"update_interval": 0.2}]}]);
    let mut fleet = Fleet::plan().master(gitfs(remotes)).agents(&["pi"]).start();
    commit(&site, "printf two > motd");
    wait_until("the new commit", || served(&fleet, "salt://motd") == "two");

    sh(site.path(), "mv .git away");
    fleet.wait_log("master", "still serves what was last fetched");
    fleet.run("pinch-run", &["fileserver.update"]).expect(1, &["is not updated"]);
    fleet.run("pinch-run", &["fileserver.status"]).expect(1, &["git fetch failed"]);
    fleet.start_master();
    fleet.wait_up("pi");
    assert_eq!(served(&fleet, "salt://motd"), "two");

    sh(site.path(), "mv away .git");
    fleet.wait_log("master", "is up to date again");
}

#[test]
fn a_damaged_cache_is_mended_when_the_master_starts() {
    if !has("git") {
        return;
    }
    let site = repository("printf one > motd; printf kept > other");
    let mut fleet = Fleet::plan().master(gitfs(json!([url(&site)]))).start();
    fleet.runner(&["fileserver.update"]);
    let cache = fleet.path("master/state/cache/git");
    for damage in [
        "for file in */trees/*/motd; do printf bad > $file; done; rm */trees/*/other",
        "for file in */snapshot; do : > $file; done; touch $(echo */repository)/packed-refs.lock",
        "rm -r */trees */blobs; find */repository/objects -type f -exec sh -c 'rm $0; : > $0' {} ';'",
    ] {
        fleet.master().kill_tree();
        sh(&cache, damage);
        fleet.start_master();
        wait_until(damage, || sh(&cache, "cat */trees/*/* 2>&1 || true") == "onekept");
        assert_eq!(fleet.runner(&["fileserver.update"]), true);
        assert_eq!(fleet.runner(&["fileserver.file_list"]), json!(["motd", "other"]));
    }
}

#[test]
fn pillar_comes_from_each_repository_and_branch() {
    if !has("git") {
        return;
    }
    let site = repository(
        r#"mkdir pillar; echo "{{ saltenv }}: {'*': [site, keys.wifi]}" > pillar/top.sls
           echo 'site: main' > pillar/site.sls"#,
    );
    sh(site.path(), "git checkout -qb qa");
    commit(&site, "echo 'site: qa' > pillar/site.sls");
    let keys = repository("echo 'psk: one' > wifi.sls");
    let remotes = json!([
        {format!("__env__ {}", url(&site)): [{"root": "pillar"}]},
        {format!("__env__ {}", url(&keys)): [{"mountpoint": "keys"}, {"fallback": "master"}]},
    ]);
    let fleet =
        Fleet::plan().master(json!({"ext_pillar": [{"git": remotes}]})).agents(&["pi"]).start();
    assert_eq!(pillar(&fleet, "pi"), json!({"site": "main", "psk": "one"}));

    commit(&keys, "echo 'psk: two' > wifi.sls");
    let changed = fleet.runner(&["git_pillar.update", &format!("repo={}", url(&keys))]);
    assert_eq!(changed.as_object().unwrap().len(), 1);
    let of_qa = fleet.runner(&["pillar.show_pillar", "pi", "pillarenv=qa"]);
    assert_eq!(of_qa, json!({"site": "qa", "psk": "two"}));
}

#[test]
fn a_pillar_repository_that_serves_nothing_is_an_error() {
    if !has("git") {
        return;
    }
    let site = repository("echo 'base: {}' > top.sls");
    let sources = json!([
        {"git": ["master file://@ROOT@/none"]},
        {"git": [format!("misspelt {}", url(&site))]},
        {"git": [{format!("master {}", url(&site)): [{"root": "none"}]}]},
    ]);
    let fleet = Fleet::plan().master(json!({"ext_pillar": sources})).start();
    let shown = fleet.run("pinch-run", &["--out=json", "pillar.show_pillar", "pi"]).json();
    let errors = shown["_errors"].as_array().unwrap();
    let reasons = ["git fetch failed", "no branch or tag 'misspelt'", "no files under 'none'"];
    assert_eq!(errors.len(), reasons.len(), "{shown}");
    for (error, reason) in errors.iter().zip(reasons) {
        assert!(error.as_str().unwrap().contains(reason), "{error}");
    }
}

#[test]
fn a_mistake_in_a_remote_stops_the_start() {
    let fleet = Fleet::plan().start();
    for (options, message) in [
        (json!([{"mountpont": "a"}]), "mountpoint"),
        (json!([{"root": "../a"}]), "leads outside"),
        (json!([{"user": "me"}, {"password": "SECRET"}]), "insecure_auth"),
    ] {
        fleet.configure_master(gitfs(json!([{"http://127.0.0.1:1/a": options}])));
        let ran = fleet.run("pinch-master", &["--check-config"]);
        assert!(
            ran.code != 0 && ran.err.contains(message) && !ran.err.contains("SECRET"),
            "{}",
            ran.err
        );
    }
}

/// Whether any process has this in its command line.
fn shows_in_ps(secret: &str) -> bool {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|it| fs::read(it.path().join("cmdline")));
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(secret))
}

/// Serves a repository as plain files to `me:w0rd@of-test`, while that is on no command line.
fn serve_with_password(repository: &Path) -> u16 {
    sh(repository, "git update-server-info");
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), repository.join(".git"));
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or("/");
            let is_known = head.iter().any(|line| line.ends_with("Basic bWU6dzByZEBvZi10ZXN0"));
            let (status, body) = match fs::read(folder.join(&path[1..])) {
                _ if !is_known || shows_in_ps("of-test") => ("401 No", Vec::new()),
                Ok(body) => ("200 OK", body),
                Err(_) => ("404 No", Vec::new()),
            };
            let head = format!(
                "HTTP/1.1 {status}\r\nWWW-Authenticate: Basic realm=\"git\"\r\nConnection: close\r\n\
                 Content-Length: {}\r\n\r\n",
                body.len()
            );
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    port
}

#[test]
fn a_password_reaches_the_server_and_no_command_line_log_or_file() {
    if !has("git") {
        return;
    }
    let site = repository("printf one > motd");
    let port = serve_with_password(site.path());
    let login = json!([{"user": "me"}, {"password": "w0rd@of-test"}, {"insecure_auth": true}]);
    let remotes = json!([
        {format!("http://127.0.0.1:{port}/"): login},
        {format!("http://me:w0rd%40of-test@127.0.0.1:{port}/"): [{"mountpoint": "in_url"}]},
        {format!("http://me:wrong-of-test@127.0.0.1:{port}/"): [{"mountpoint": "refused"}]},
    ]);
    let fleet = Fleet::plan().master(gitfs(remotes)).start();
    let ran = fleet.run("pinch-run", &["fileserver.update"]).expect(1, &["Authentication failed"]);
    assert_eq!(fleet.runner(&["fileserver.file_list"]), json!(["in_url/motd", "motd"]));
    let holders = sh(fleet.root(), "grep -rl of-test master/state master/log.err || true");
    assert!(holders.is_empty() && !(ran.out + &ran.err).contains("of-test"), "{holders}");
}

/// Takes TLS off each connection, and hands it on to the port in its argument.
const TLS_FRONT: &str = r"
import socket, socketserver, ssl, sys
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('cert.pem', 'key.pem')
class Front(socketserver.BaseRequestHandler):
    def handle(self):
        with tls.wrap_socket(self.request, server_side=True) as near:
            with socket.create_connection(('127.0.0.1', int(sys.argv[1]))) as far:
                far.sendall(near.recv(65536))
                far.shutdown(socket.SHUT_WR)
                near.sendall(far.makefile('rb').read())
server = socketserver.ThreadingTCPServer(('127.0.0.1', 0), Front)
print(server.server_address[1], flush=True)
server.serve_forever()
";

#[test]
fn over_https_the_certificate_must_be_trusted_unless_ssl_verify_is_off() {
    if !has("git") || !has("openssl") || !has("python3") {
        return;
    }
    let site = repository("printf one > motd");
    let mut fleet = Fleet::plan().start();
    sh(
        fleet.root(),
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem \
         -out cert.pem -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1",
    );
    let mut front = Command::new("python3");
    front.args(["-c", TLS_FRONT, &serve_with_password(site.path()).to_string()]);
    front.current_dir(fleet.root());
    let front = Process::start(front, &fleet.scratch_path("tls"));
    let port = wait_for("the port", || Some(front.stdout().split_once('\n')?.0.to_owned()));
    let url = format!("https://127.0.0.1:{port}/");
    let mut config = gitfs(json!([
        {&url: [{"mountpoint": "checked"}]},
        {&url: [{"mountpoint": "unchecked"}, {"ssl_verify": false}]},
    ]));
    config["gitfs_user"] = "me".into();
    config["gitfs_password"] = "w0rd@of-test".into();
    fleet.configure_master(config);
    fleet.start_master();
    fleet.run("pinch-run", &["fileserver.update"]).expect(1, &["certificate"]);
    assert_eq!(fleet.runner(&["fileserver.file_list"]), json!(["unchecked/motd"]));

    let mut master = fleet.command("pinch-master", "master", &[]);
    master.env("GIT_SSL_CAINFO", fleet.path("cert.pem"));
    fleet.start_master_as(master);
    assert_eq!(fleet.runner(&["fileserver.update"]), true);
    assert_eq!(fleet.runner(&["fileserver.file_list"]), json!(["checked/motd", "unchecked/motd"]));
}

#[test]
fn a_key_with_a_passphrase_opens_a_known_host_and_no_other() {
    if !has("git") || !has("/usr/sbin/sshd") {
        return;
    }
    // Root's sshd needs this folder, which the system's own service would have made.
    let _ = fs::create_dir("/run/sshd");
    let site = repository("printf one > motd");
    // The real ssh and sshd, joined by a pipe, with files of their own in place of the account's.
    let mut fleet = Fleet::plan()
        .file("ssh/sshd", "HostKey @ROOT@/ssh/host\nAuthorizedKeysFile @ROOT@/ssh/own.pub\nStrictModes no")
        .file("ssh/ssh", "UserKnownHostsFile @ROOT@/ssh/known\nProxyCommand /usr/sbin/sshd -i -f @ROOT@/ssh/sshd")
        .file("bin/ssh", "#!/bin/sh\nexec /usr/bin/ssh -F @ROOT@/ssh/ssh \"$@\"")
        .start();
    let script = "chmod +x ../bin/ssh; ssh-keygen -q -t ed25519 -N '' -f host
        ssh-keygen -q -t ed25519 -N 'open sesame' -f own; echo known $(cat host.pub) > known";
    sh(&fleet.path("ssh"), script);
    let remote =
        |host: &str| json!({format!("{host}:{}", site.path().display()): [{"mountpoint": host}]});
    let mut config = gitfs(json!([remote("known"), remote("unknown")]));
    config["gitfs_privkey"] = "@ROOT@/ssh/own".into();
    config["gitfs_passphrase"] = "open sesame".into();
    fleet.configure_master(config);
    let mut master = fleet.command("pinch-master", "master", &[]);
    master.env("PATH", format!("{}:/usr/bin:/bin", fleet.path("bin").display()));
    fleet.start_master_as(master);
    fleet.run("pinch-run", &["fileserver.update"]).expect(1, &["Host key verification failed"]);
    assert_eq!(fleet.runner(&["fileserver.file_list"]), json!(["known/motd"]));
}

#[test]
fn a_remote_without_the_base_branch_is_warned_of() {
    if !has("git") {
        return;
    }
    let site = repository("printf one > motd");
    sh(site.path(), "git branch -m main");
    let fleet = Fleet::plan().master(gitfs(json!([url(&site)]))).start();
    wait_until("the warning", || fleet.log("master").contains("has no branch or tag 'master'"));
}
