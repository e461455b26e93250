//! Real web servers and proxies on loopback, in a fleet's folder.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use pinch_tests::{Fleet, Process, can, wait_until};

/// It ends when it is dropped.
pub struct Server {
    pub port: u16,
    pub process: Process,
    _reserved: TcpListener,
}

/// Debian puts some servers outside a user's PATH.
fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var("PATH").unwrap_or_default() + ":/usr/sbin";
    let found = std::env::split_paths(&path).map(|it| it.join(program)).find(|it| it.is_file());
    can(found.is_some(), program).then_some(found?)
}

/// In `config`, `@PORT@` stands for the server's port.
fn start(fleet: &Fleet, program: &str, flags: &[&str], config: &str) -> Option<Server> {
    let (mut command, (port, reserved)) =
        (Command::new(find(program)?), pinch_tests::reserve_port());
    let file = fleet.write(&format!("{port}.conf"), &config.replace("@PORT@", &port.to_string()));
    command.args(flags).arg("-c").arg(file);
    let mut process = Process::start(command, &fleet.scratch_path(program));
    wait_until(program, || {
        assert!(process.is_running(), "{program} ended: {}", process.stderr());
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    Some(Server { port, process, _reserved: reserved })
}

/// Lets in `pi` with the password `0pen-sesame`, to the one port.
pub fn tinyproxy(fleet: &Fleet, allowed_port: u16) -> Option<Server> {
    let config = format!(
        "Port @PORT@\nListen 127.0.0.1\nBasicAuth pi 0pen-sesame\nConnectPort {allowed_port}\n\
         LogLevel Connect\n"
    );
    start(fleet, "tinyproxy", &["-d"], &config)
}

pub const RSA: &str = "rsa:2048";
pub const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
pub const P384: &str = "ec -pkeyopt ec_paramgen_curve:P-384";

/// Makes a self-signed certificate, and gives the path to which `.crt` and `.key` are added.
pub fn certificate(fleet: &Fleet, key: &str) -> Option<String> {
    let stem = fleet.scratch_path("tls").display().to_string();
    let mut openssl = Command::new(find("openssl")?);
    openssl.args("req -x509 -nodes -subj /CN=localhost -newkey".split(' ')).args(key.split(' '));
    openssl.args(["-keyout", &format!("{stem}.key"), "-out", &format!("{stem}.crt")]);
    assert!(openssl.output().unwrap().status.success());
    Some(stem)
}

pub fn nginx(fleet: &Fleet, key: &str, settings: &str) -> Option<Server> {
    nginx_before(fleet, fleet.port, key, settings)
}

/// Passes `/link` to the port `master` as the manual says, and `/bare` without the upgrade.
pub fn nginx_before(fleet: &Fleet, master: u16, key: &str, settings: &str) -> Option<Server> {
    let stem = certificate(fleet, key)?;
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let folders = folders.map(|name| format!("{name}_temp_path {stem}.{name};")).concat();
    let config = format!(
        "daemon off; master_process off; pid {stem}.pid; events {{}}
        http {{ access_log off; {folders} server {{
            listen 127.0.0.1:@PORT@ ssl; {settings}
            ssl_certificate {stem}.crt; ssl_certificate_key {stem}.key;
            location / {{ return 404; }}
            location /bare {{ proxy_pass http://127.0.0.1:{master}; }}
            location /link {{
                proxy_pass http://127.0.0.1:{master};
                proxy_bind 127.0.0.9;
                proxy_http_version 1.1;
                proxy_set_header Upgrade $http_upgrade;
                proxy_set_header Connection upgrade;
                proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            }}
        }} }}"
    );
    start(fleet, "nginx", &["-e", "stderr"], &config)
}
