//! Passwords, TLS, and what an operator is told when the URL or the database is wrong.

use std::fs;
use std::path::Path;
use std::process::Command;

use pinch_config::{Config, Role};
use pinch_master::store::postgres::Server;
use pinch_master::store::{Error, Reads};
use pinch_tests::{Postgres, can};

use super::{coordinate, shared};
use crate::EPOCH;
use crate::contract::text_with_any_character_comes_back;

const PASSWORD: &str = "s3cret/@ é";
const IN_URL: &str = "s3cret%2F%40%20%C3%A9";

/// It must be one that is not worth waiting out.
#[track_caller]
fn refuses(url: &str, why: &str) {
    let said = match Server::new(url).map(|server| server.migrate(EPOCH)) {
        Err(said) | Ok(Err(Error::Failed(said))) => said,
        other => panic!("{url}: {other:?}"),
    };
    assert!(said.contains(why) && !said.contains("s3cret"), "{url}: {said}");
}

/// Makes `NAME.crt` and `NAME.key`.
fn certify(folder: &Path, name: &str, more: &str) {
    let args = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -out {name}.crt -keyout {name}.key {more}"
    );
    let made =
        Command::new("openssl").args(args.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
}

#[test]
fn a_server_with_tls_and_passwords_is_checked_as_libpq_would() {
    if !can(Command::new("openssl").arg("version").output().is_ok(), "openssl") {
        return;
    }
    let Some(mut postgres) = Postgres::start() else { return };
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let (signed, named) = (
        "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE",
        "-addext subjectAltName=IP:127.0.0.1",
    );
    certify(folder.path(), "ca", "");
    certify(folder.path(), "server", &format!("{signed} {named}"));
    certify(folder.path(), "bycert", signed);
    certify(folder.path(), "selfmade", named);
    let port = postgres.port;
    let at =
        |host: &str, query: &str| format!("postgresql://ann:{IN_URL}@{host}:{port}/fleet?{query}");
    let url = |query: &str| at("127.0.0.1", query);
    refuses(&url("sslmode=require"), "has no TLS");

    postgres.sql(&format!("CREATE USER ann PASSWORD '{PASSWORD}'; CREATE USER bycert IN ROLE ann"));
    postgres.sql("CREATE DATABASE fleet OWNER ann");
    postgres
        .write("pg_hba.conf", "hostssl all bycert all cert\nhostssl all all all scram-sha-256\n");
    postgres.write("ca.crt", fs::read(path("ca.crt")).unwrap());
    postgres.configure("ssl = on\nssl_ca_file = 'ca.crt'");
    let mut serve = |name: &str| {
        for kind in ["crt", "key"] {
            postgres.write(
                &format!("server.{kind}"),
                fs::read(path(&format!("{name}.{kind}"))).unwrap(),
            );
        }
        postgres.restart();
    };
    serve("server");
    let works =
        |url: &str| assert_eq!(Server::new(url).unwrap().reader().epoch(), Ok(EPOCH), "{url}");
    let [ours, other] = ["ca.crt", "selfmade.crt"].map(|it| format!("sslrootcert={}", path(it)));
    let (_, writer) = coordinate(&url(&format!("sslmode=verify-full&{ours}")));
    text_with_any_character_comes_back(&writer);
    // More than the sockets hold, in both directions.
    let large = vec![7; 8 << 20];
    let echoed = writer.value("SELECT ?", [pinch_master::store::sql::Cell::Bytes(Some(&large))]);
    assert!(echoed == Ok(Some(large)));

    works(&url(""));
    works(&url("sslmode=require"));
    works(&at("localhost", &format!("sslmode=verify-ca&{ours}")));
    let (certificate, key) = (path("bycert.crt"), path("bycert.key"));
    works(&format!(
        "postgresql://bycert@127.0.0.1:{port}/fleet?sslcert={certificate}&sslkey={key}"
    ));
    refuses(&at("localhost", &format!("sslmode=verify-full&{ours}")), "not valid for name");
    refuses(&at("localhost", &ours), "not valid for name");
    for mode in ["require", "verify-ca", "verify-full"] {
        refuses(&url(&format!("sslmode={mode}&{other}")), "UnknownIssuer");
    }
    refuses(&url("sslmode=verify-full"), "UnknownIssuer");
    refuses(&url("sslmode=verify-ca"), "sslrootcert");
    refuses(&url("sslrootcert=/nowhere.crt"), "/nowhere.crt");
    refuses(&url("sslmode=disable"), "no encryption");
    refuses(&url("password=s3cret"), "password authentication failed for user \"ann\"");

    let bare = format!("postgresql://ann@127.0.0.1:{port}/fleet");
    refuses(&bare, "store_password_file");
    fs::write(path("password"), "the old one\n").unwrap();
    let server = Server::with_password_file(&bare, Some(path("password").into())).unwrap();
    assert!(server.migrate(EPOCH).is_err());
    fs::write(path("password"), format!("\u{feff}{PASSWORD}\r\n")).unwrap();
    assert_eq!(server.migrate(EPOCH), Ok(()));

    serve("selfmade");
    works(&url(&format!("sslmode=verify-full&{other}")));
    refuses(&at("localhost", &format!("sslmode=verify-full&{other}")), "not valid for name");
    refuses(&url(&format!("sslmode=verify-ca&{ours}")), "certificate");
}

#[test]
fn a_database_that_cannot_be_used_is_refused_with_the_way_out() {
    let Some(postgres) = shared() else { return };
    refuses(&postgres.url_of("missing"), "createdb");
    postgres.sql("CREATE USER guest");
    let closed = postgres.new_database();
    Server::new(&closed)
        .unwrap()
        .connection()
        .run("REVOKE CREATE ON SCHEMA public FROM PUBLIC", [])
        .unwrap();
    refuses(&closed.replace("pinch@", "guest@"), "should own the database");
    postgres.sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0");
    refuses(&postgres.url_of("latin"), "UTF8");

    let used = postgres.new_database();
    let other = Server::new(&used).unwrap().connection();
    other.run("CREATE TABLE jobs (theirs text)", []).unwrap();
    refuses(&used, "a database of its own");
    assert_eq!(other.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), Ok(1));
}

#[test]
fn a_local_socket_is_a_host_too() {
    let Some(postgres) = shared() else { return };
    postgres.database("local");
    let (folder, port) = (postgres.sql("SHOW unix_socket_directories"), postgres.port);
    let (_, writer) = coordinate(&format!("postgresql://pinch@/local?host={folder}&port={port}"));
    assert_eq!(writer.epoch(), Ok(EPOCH));
}

#[test]
fn the_password_is_kept_from_templates_and_logs() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("master"), "store: postgresql://ann:s3cret@db/fleet").unwrap();
    let config = Config::load(Role::Master, Some(folder.path())).unwrap().config;
    let config = pinch_render::with_sdb_values(&config).unwrap();
    assert!(config.store_url().unwrap().contains("s3cret"));
    let server = Server::from_config(&config).unwrap().unwrap();
    assert!(!format!("{:?} {config:?} {server}", config.map()).contains("s3cret"));
}
