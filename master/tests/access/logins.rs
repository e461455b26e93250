//! Passwords, sessions, API tokens, and how each ends.

use std::time::Duration;

use pinch_master::operations::{Login, Principal};
use pinch_runtime::args;
use pinch_value::Value;
use smol::future::{poll_once, zip};

use crate::{Master, Site, is_denied, job, login, owner, shared};

/// From the `argon2` command, for the password `open`.
const ARGON2: &str =
    "$argon2id$v=19$m=64,t=1,p=1$c2FsdHNhbHRzYWx0$Zq/h7KXSS0l/rFM6S/xcPB3Qw63v0GqAozNbiwuUuC4";

async fn session(master: &Master<'_>, login: Login) -> (String, Principal) {
    let token = master.gate.log_in(login).await.unwrap().token;
    (token.clone(), master.gate.authenticate(&token, None).unwrap())
}

#[test]
fn a_password_file_is_read_as_people_save_it() {
    let sha256 = pinch_roots::Digest::of(b"open").to_string().to_uppercase();
    for (options, lines) in [
        (
            "",
            format!(
                "\u{feff}# staff\r\n\r\nbo\r\nann:open\r\nann:other\r\ncy:{ARGON2}\r\nnone:\r\n"
            ),
        ),
        ("^hashtype: argon2,", format!("ann:{ARGON2}\ncy:{ARGON2}\nbo:open\n")),
        (
            "^hashtype: sha256, ^field_separator: ';', ^username_field: 2, ^password_field: 1,",
            format!("{sha256};ann\n{ARGON2};cy"),
        ),
    ] {
        let site = Site::new(&format!(
            "external_auth: {{file: {{^filename: users, {options} ann: [.*]}}}}"
        ));
        site.write("users", &lines);
        site.serve(async |master| {
            for (name, password, is_right) in [
                ("ann", "open", true),
                ("cy", "open", true),
                ("cy", ARGON2, false),
                ("ann", "other", false),
                ("bo", "open", false),
                ("none", "", false),
                ("a*", "open", false),
            ] {
                let checked = master.gate.check_password(login("file", name, password)).await;
                assert_eq!(checked.is_ok(), is_right, "{options} {name} {password}");
            }
        });
    }
}

#[test]
fn grants_belong_to_a_backend_a_name_and_its_groups() {
    let config = "external_auth:\n  file: {^filename: users, ^groups_field: 3, ann: [b, {web1: [c]}], ops%: [a, b]}\n  \
                  oidc: {ops%: [d]}\n  token: {ann: [e]}";
    let site = Site::new(config);
    site.write("users", "ann:open:dev, ops\n");
    site.serve(async |master| {
        let made = master.gate.log_in(login("file", "ann", "open")).await.unwrap();
        assert_eq!(made.perms.to_string(), "['a', 'b', {'web1': ['c']}]");
        assert_eq!((made.expire - made.start).round(), 43_200.0);
        let made = master.gate.sign_on("ann", vec!["ops".into()], None).await.unwrap();
        assert_eq!(made.perms.to_string(), "['d']");
        for backend in ["oidc", "token", "local", "peer", "pam", "sharedsecret", ""] {
            assert!(
                is_denied(master.gate.log_in(login(backend, "ann", "open")).await),
                "{backend}"
            );
        }
    });
}

#[test]
fn failed_logins_are_slowed_even_when_they_come_at_once() {
    Site::with_users("ann: [.*]").serve(async |master| {
        let guess = async || {
            assert!(is_denied(master.gate.log_in(login("sharedsecret", "ann", "no")).await))
        };
        for _ in 0..5 {
            guess().await;
        }
        let began = pinch_link::now();
        zip(guess(), guess()).await;
        assert!(pinch_link::now() - began >= Duration::from_millis(500));
        master.user("ann").await;
        let rows = master.audited(args![; action = "login", outcome = "refused"]).await;
        assert_eq!((rows.len(), rows[0].get("address")), (7, Some(&"192.0.2.7".into())));
    });
}

#[test]
fn sessions_and_tokens_outlast_a_restart_and_so_does_their_end() {
    let site = Site::new(
        &(shared("ann: [.*]") + "  token: {ci: [test.ping]}\ntoken_expire_user_override: true"),
    );
    let tokens = site.serve(async |master| {
        let ann = || login("sharedsecret", "ann", "open");
        let (kept, (left, leaver)) = (session(master, ann()).await.0, session(master, ann()).await);
        master.gate.log_out(&leaver).await;
        let brief = Login { token_expire: Some(Duration::from_millis(20)), ..ann() };
        let expired = master.gate.log_in(brief).await.unwrap().token;
        if let Ok(holder) = master.gate.authenticate(&expired, None) {
            holder.revoked().await;
        }
        let make = async |name| master.run(&owner(), "auth.create_token", args![name]).await;
        let [ci, old] = [make("ci").await, make("old").await]
            .map(|it| it.unwrap().get("token").unwrap().to_string());
        assert!(make("ci").await.unwrap_err().contains("already"));
        master.run(&owner(), "auth.revoke_token", args!["old"]).await.unwrap();
        [(kept, true), (left, false), (expired, false), (ci, true), (old, false)]
    });
    site.serve(async |master| {
        for (token, holds) in &tokens {
            assert_eq!(master.gate.authenticate(token, None).is_ok(), *holds);
        }
        let ci = master.gate.authenticate(&tokens[3].0, None).unwrap();
        assert!(master.gate.execute(&ci, job("*|test.ping")).await.is_ok());
        assert!(is_denied(master.gate.execute(&ci, job("*|cmd.run")).await));
        let told = format!("{:?}{}", master.audited(args![]).await, master.events(&owner()).await);
        assert!(tokens.iter().all(|(token, _)| !told.contains(token)) && !told.contains("'open'"));
    });
}

#[test]
fn a_stream_ends_when_a_grant_is_lost_and_not_when_one_is_gained() {
    Site::with_users("ann: [test.ping]").serve(async |master| {
        let (_, ann) = session(master, login("sharedsecret", "ann", "open")).await;
        let mut revoked = Box::pin(ann.revoked());
        assert!(poll_once(&mut revoked).await.is_none());
        master.reload(&shared("ann: [cmd.run, test.ping]")).await;
        assert!(poll_once(&mut revoked).await.is_none());
        master.site.configure("external_auth: {file: {}}");
        assert!(
            master.run(&owner(), "master.reload", args![]).await.unwrap_err().contains("^filename")
        );
        assert!(master.gate.execute(&ann, job("*|cmd.run")).await.is_ok());
        master.reload(&shared("ann: [test.ping]")).await;
        assert!(poll_once(&mut revoked).await.is_some());
        assert!(is_denied(master.gate.execute(&ann, job("*|cmd.run")).await));
        master.reload(&shared("ann: [test.ping]").replace("open", "new")).await;
        assert!(is_denied(master.gate.execute(&ann, job("*|test.ping")).await));
    });
}

#[test]
fn an_orchestration_outlasts_a_logout_but_not_a_revocation() {
    let site = Site::new("external_auth: {file: {^filename: users, '*': [.*]}}");
    site.write("users", "ann:open\nbo:open\ncy:open\n");
    site.serve(async |master| {
        let mut workers = Vec::new();
        for name in ["ann", "bo", "cy"] {
            let (_, user) = session(master, login("file", name, "open")).await;
            workers.push((
                master.gate.holder_of(master.gate.credential(&user).secret()).unwrap(),
                user,
            ));
        }
        master.gate.log_out(&workers[0].1).await;
        assert_eq!(
            master.run(&owner(), "auth.revoke_sessions", args!["bo"]).await,
            Ok(Value::from(1))
        );
        site.write("users", "ann:open\nbo:open\ncy:changed\n");
        for ((worker, user), goes_on) in workers.iter().zip([true, false, false]) {
            user.revoked().await;
            assert!(is_denied(master.gate.execute(user, job("*|test.ping")).await));
            assert_eq!(master.gate.execute(worker, job("*|test.ping")).await.is_ok(), goes_on);
        }
    });
}
