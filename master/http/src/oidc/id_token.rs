//! Checks an ID token, as OpenID Connect Core 3.1.3.7 asks. The signature is checked by ring.

use std::time::Duration;

use base64ct::{Base64UrlUnpadded, Encoding};
use pinch_value::{Map, Value, json};
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};

use crate::limits::PROVIDER_SKEW;

pub(super) struct Expected<'a> {
    pub issuer: &'a str,
    pub client: &'a str,
    pub nonce: &'a str,
    pub now: Duration,
}

fn decoded(text: &str) -> Option<Vec<u8>> {
    Base64UrlUnpadded::decode_vec(text.trim_end_matches('=')).ok()
}

fn object(text: &str) -> Option<Map> {
    json::parse(str::from_utf8(&decoded(text)?).ok()?).ok()?.into_map()
}

/// Only algorithms with a public key are known, so neither `none` nor an HMAC can pass.
fn check(algorithm: &str, key: &Map, message: &[u8], signature: &[u8]) -> Option<()> {
    let part = |name| decoded(key.str(name)?);
    let rsa = |parameters| {
        // Some providers pad the modulus with a zero, as DER does.
        let n: Vec<u8> = part("n")?.into_iter().skip_while(|byte| *byte == 0).collect();
        RsaPublicKeyComponents { n, e: part("e")? }.verify(parameters, message, signature).ok()
    };
    let curve = |algorithm: &'static dyn VerificationAlgorithm, point: Vec<u8>| {
        UnparsedPublicKey::new(algorithm, point).verify(message, signature).ok()
    };
    let point = || Some([vec![4], part("x")?, part("y")?].concat());
    match (key.str("kty")?, algorithm) {
        ("RSA", "RS256") => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
        ("RSA", "RS384") => rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
        ("RSA", "RS512") => rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
        ("RSA", "PS256") => rsa(&signature::RSA_PSS_2048_8192_SHA256),
        ("EC", "ES256") => curve(&signature::ECDSA_P256_SHA256_FIXED, point()?),
        ("EC", "ES384") => curve(&signature::ECDSA_P384_SHA384_FIXED, point()?),
        ("OKP", "EdDSA" | "Ed25519") => curve(&signature::ED25519, part("x")?),
        _ => None,
    }
}

/// Gives the token's claims. `keys` is the provider's key set.
pub(super) fn verify(token: &str, keys: &Map, expected: &Expected<'_>) -> Result<Map, String> {
    let parse = || {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        Some((signed, decoded(signature)?, object(header)?, object(claims)?))
    };
    let (signed, signature, header, claims) = parse().ok_or("the ID token is not a signed JWT")?;
    let algorithm = header.str("alg").unwrap_or_default();
    let keys = keys.get("keys").and_then(Value::as_list).unwrap_or_default();
    let is_signed = keys.iter().filter_map(Value::as_map).any(|key| {
        key.str("use").is_none_or(|purpose| purpose == "sig")
            && header.get("kid").is_none_or(|name| key.get("kid") == Some(name))
            && check(algorithm, key, signed.as_bytes(), &signature).is_some()
    });
    let audience = claims.get("aud").map(|it| it.as_list().unwrap_or(std::slice::from_ref(it)));
    let (audience, client) = (audience.unwrap_or_default(), Value::from(expected.client));
    let is_for_us = audience.contains(&client)
        && claims.get("azp").map_or(audience.len() == 1, |party| *party == client);
    let (now, skew) = (expected.now.as_secs_f64(), PROVIDER_SKEW.as_secs_f64());
    let time = |name| claims.get(name).and_then(Value::as_float);
    let rules = [
        (is_signed && !header.contains("crit"), "is not signed by a key of the provider's"),
        (claims.str("iss") == Some(expected.issuer), "is from another issuer"),
        (is_for_us, "is for another client"),
        (claims.str("nonce") == Some(expected.nonce), "is from another sign-on"),
        (time("exp").is_some_and(|end| now < end + skew), "has expired"),
        (time("nbf").is_none_or(|start| start < now + skew), "is not valid yet"),
        (claims.str("sub").is_some(), "has no subject"),
    ];
    match rules.into_iter().find(|(holds, _)| !holds) {
        Some((_, fault)) => Err(format!("the ID token {fault}")),
        None => Ok(claims),
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::map;
    use ring::signature::{Ed25519KeyPair, KeyPair};

    use super::*;

    const EXPECTED: Expected<'_> = Expected {
        issuer: "https://id",
        client: "pinch",
        nonce: "n",
        now: Duration::from_secs(1000),
    };

    fn pair(seed: u8) -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
    }

    fn token(seed: u8, algorithm: &str, changes: Map) -> String {
        let mut claims = map! { "iss" => "https://id", "aud" => "pinch", "nonce" => "n", "exp" => 1100, "sub" => "7" };
        claims.extend(changes);
        let [header, claims] = [map! { "alg" => algorithm }, claims].map(|part| {
            let text = json::to_string(&part.into(), &json::Style::default());
            Base64UrlUnpadded::encode_string(text.as_bytes())
        });
        let signature = pair(seed).sign(format!("{header}.{claims}").as_bytes());
        format!("{header}.{claims}.{}", Base64UrlUnpadded::encode_string(signature.as_ref()))
    }

    fn verdict(token: &str) -> Result<Map, String> {
        let x = Base64UrlUnpadded::encode_string(pair(1).public_key().as_ref());
        verify(token, &map! { "keys" => vec![map! { "kty" => "OKP", "x" => x }] }, &EXPECTED)
    }

    #[test]
    fn each_rule_refuses_a_token_that_breaks_it() {
        assert!(verdict(&token(1, "EdDSA", Map::new())).is_ok());
        let rows = [
            (token(2, "EdDSA", Map::new()), "not signed"),
            (token(1, "none", Map::new()), "not signed"),
            (token(1, "HS256", Map::new()), "not signed"),
            (token(1, "EdDSA", map! { "iss" => "https://id/" }), "another issuer"),
            (token(1, "EdDSA", map! { "aud" => "other" }), "another client"),
            (token(1, "EdDSA", map! { "aud" => vec!["pinch", "other"] }), "another client"),
            (token(1, "EdDSA", map! { "azp" => "other" }), "another client"),
            (token(1, "EdDSA", map! { "nonce" => () }), "another sign-on"),
            (token(1, "EdDSA", map! { "exp" => 900 }), "expired"),
            (token(1, "EdDSA", map! { "exp" => "never" }), "expired"),
            (token(1, "EdDSA", map! { "nbf" => 1100 }), "not valid yet"),
        ];
        for (token, wanted) in rows {
            assert!(verdict(&token).unwrap_err().contains(wanted), "{wanted}");
        }
    }

    #[test]
    fn no_change_of_one_character_passes() {
        let (good, mut random) = (token(1, "EdDSA", Map::new()), fastrand::Rng::with_seed(1));
        for _ in 0..300 {
            let mut bytes = good.clone().into_bytes();
            bytes[random.usize(..good.len())] = random.u8(b' '..=b'~');
            let changed = String::from_utf8(bytes).unwrap();
            assert_eq!(verdict(&changed).is_ok(), changed == good, "{changed}");
        }
    }
}
