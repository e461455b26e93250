//! OpenID Connect, against a provider that the test plays.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use base64ct::{Base64UrlUnpadded, Encoding};
use pinch_tests::api::{Reply, Site};
use pinch_tests::{Fleet, Json, json};
use ring::signature::{Ed25519KeyPair, KeyPair};

fn encoded(bytes: impl AsRef<[u8]>) -> String {
    Base64UrlUnpadded::encode_string(bytes.as_ref())
}

fn fields(query: &str) -> HashMap<&str, &str> {
    query.split(['?', '&']).filter_map(|pair| pair.split_once('=')).collect()
}

/// Gives its URL. Its tokens have the claims in `next`, for whoever has the verifier of the
/// `challenge` among those.
fn provider(next: Arc<Mutex<Json>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (issuer, key) = (url.clone(), Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap());
    let answer = move |path: &str, body: &str| match path {
        "/keys" => json!({"keys": [{"kty": "OKP", "x": encoded(key.public_key())}]}),
        "/token" => {
            let claims = next.lock().unwrap().clone();
            let verifier = fields(body)["code_verifier"].as_bytes();
            let is_owner = claims["challenge"]
                == encoded(ring::digest::digest(&ring::digest::SHA256, verifier));
            let signed =
                format!("{}.{}", encoded(r#"{"alg": "EdDSA"}"#), encoded(claims.to_string()));
            json!({"id_token": is_owner.then(|| format!("{signed}.{}", encoded(key.sign(signed.as_bytes()))))})
        }
        _ => {
            let [authorise, token, keys] =
                ["auth", "token", "keys"].map(|it| format!("{issuer}/{it}"));
            json!({"issuer": issuer, "authorization_endpoint": authorise, "token_endpoint": token, "jwks_uri": keys})
        }
    };
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let mut socket = BufReader::new(socket.unwrap());
            let head: Vec<_> =
                (&mut socket).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
            let length =
                head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
            let body = std::io::read_to_string((&mut socket).take(length.unwrap_or(0))).unwrap();
            let text = answer(head[0].split(' ').nth(1).unwrap(), &body).to_string();
            write!(socket.get_mut(), "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{text}").unwrap();
        }
    });
    url
}

#[test]
fn a_sign_on_gives_the_groups_grants_to_the_browser_that_began_it() {
    let next = Arc::new(Mutex::new(Json::Null));
    let issuer = provider(next.clone());
    let oidc = json!({
        "^issuer": issuer, "^client_id": "pinch", "^client_secret": "hush",
        "^redirect_uri": "https://master.example/oidc/callback", "ops%": ["@jobs"],
    });
    let site = Site::start(Fleet::plan(), json!({}), json!({"external_auth": {"oidc": oidc}}));
    let sign_on = |query: &str, changes: Json, has_cookie: bool| -> Reply {
        let begun = site.send("GET", &format!("/oidc/login{query}"), &[], "");
        let asked = fields(begun.header("location"));
        let mut claims = json!({
            "iss": issuer, "aud": "pinch", "sub": "7", "exp": 1_u64 << 40, "nonce": asked["nonce"],
            "email": "ann@example.com", "groups": ["ops"], "challenge": asked["code_challenge"],
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        *next.lock().unwrap() = claims;
        let other = site.send("GET", "/oidc/login", &[], "");
        let cookie = if has_cookie { &begun } else { &other }
            .header("set-cookie")
            .split(';')
            .next()
            .unwrap();
        site.send(
            "GET",
            &format!("/oidc/callback?code=c&state={}", asked["state"]),
            &[("cookie", cookie)],
            "",
        )
    };
    let session = sign_on("", json!({}), true).json(200)["return"][0].take();
    assert_eq!([&session["user"], &session["perms"][0]], ["ann@example.com", "@jobs"]);
    let token = session["token"].as_str().unwrap();
    assert_eq!([site.get(token, "/jobs").status, site.get(token, "/keys").status], [200, 401]);
    let onward = sign_on("?next=/app%3Fa%3D1", json!({}), true);
    assert_eq!((onward.status, onward.header("location")), (303, "/app?a=1"));
    assert_eq!(sign_on("", json!({"groups": ["others"]}), true).status, 403);
    assert_eq!(sign_on("", json!({}), false).status, 401);
    for wrong in [json!({"nonce": "n"}), json!({"email_verified": false}), json!({"challenge": ""})]
    {
        assert_eq!(sign_on("", wrong.clone(), true).status, 401, "{wrong}");
    }
    assert_eq!(site.send("GET", "/oidc/login?next=//evil.example", &[], "").status, 400);
}
