use pinch_tests::api::{PASSWORD, Site};
use pinch_tests::{Fleet, json};

#[test]
fn another_site_cannot_use_the_cookie_or_read_an_answer() {
    let rest = json!({"cors_origin": "https://gui.example", "webhook_disable_auth": true});
    let site = Site::start(Fleet::plan(), rest, json!({}));
    let login =
        json!({"username": "admin", "password": PASSWORD, "eauth": "sharedsecret"}).to_string();
    let text = ("content-type", "text/plain");
    let reply = site.send("POST", "/login", &[text, ("x-forwarded-proto", "https")], &login);
    let set = reply.header("set-cookie");
    assert!(["HttpOnly", "SameSite=Strict", "Secure"].iter().all(|it| set.contains(it)), "{set}");
    let (cookie, own) = (("cookie", set.split(';').next().unwrap()), site.url(""));
    for (from, status, shared_with) in [
        (("origin", &*own), 200, ""),
        (("sec-fetch-site", "same-origin"), 200, ""),
        (("origin", "https://gui.example"), 200, "https://gui.example"),
        (("origin", "https://evil.example"), 401, ""),
        (("origin", "null"), 401, ""),
        (("sec-fetch-site", "same-site"), 401, ""),
    ] {
        for (method, path, body) in [
            ("POST", "/", "[]"),
            ("GET", "/keys", ""),
            ("POST", "/login", &*login),
            ("POST", "/hook/a", "{}"),
        ] {
            let reply = site.send(method, path, &[cookie, text, from], body);
            let found = (reply.status, reply.header("access-control-allow-origin"));
            assert_eq!(found, (status, shared_with), "{path} with {from:?}");
        }
    }
    let preflight = site.send("OPTIONS", "/", &[("origin", "https://gui.example")], "");
    assert!(preflight.header("access-control-allow-headers").contains("X-Auth-Token"));
}

#[test]
fn files_are_served_whole_and_not_again_while_they_are_the_same() {
    let script = "//".repeat(100_000);
    let plan = Fleet::plan()
        .file("gui/index.html", "<p>")
        .file("gui/static/a.js", &script)
        .file("gui/static/.git/HEAD", "x");
    let site = Site::start(
        plan,
        json!({"app": "@ROOT@/gui/index.html", "static": "@ROOT@/gui/static"}),
        json!({}),
    );
    let first = site.send("GET", "/static/a.js", &[], "");
    assert!(first.text == script);
    let again =
        || site.send("GET", "/static/a.js", &[("if-none-match", first.header("etag"))], "").status;
    assert_eq!(again(), 304);
    site.fleet.write("gui/static/a.js", "changed");
    assert_eq!(again(), 200);
    for path in ["/static/.git/HEAD", "/static/..%2findex.html", "/static"] {
        assert_eq!(site.send("GET", path, &[], "").status, 404, "{path}");
    }
    let is_app =
        |path| site.send("GET", path, &[("accept", "text/html,*/*;q=0.8")], "").text == "<p>";
    assert_eq!(
        ["/jobs/1", "/anywhere", "/healthz", "/api/v1/jobs"].map(is_app),
        [true, true, false, false]
    );
}
