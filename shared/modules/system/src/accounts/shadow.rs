//! Passwords and their ageing. A password or its hash reaches a tool only on its standard input.

use std::path::Path;

use base64ct::{Base64ShaCrypt, Encoding};
use pinch_runtime::{Cx, Doing, Error, Result, fail, functions};
use pinch_value::Map;
use sha_crypt::{PasswordHasher, PasswordVerifier, ShaCrypt};

use super::{check_name, names_in, no_such};
use crate::limits::PASSWORD_BYTES;
use crate::tool::Tool;
use crate::{check, machine, source};

/// For each number in a shadow entry, in their order: its key in `shadow.info`, its argument in
/// `user.present`, and its option for `chage`.
pub const AGES: [[&str; 3]; 6] = [
    ["lstchg", "date", "--lastday"],
    ["min", "mindays", "--mindays"],
    ["max", "maxdays", "--maxdays"],
    ["warn", "warndays", "--warndays"],
    ["inact", "inactdays", "--inactive"],
    ["expire", "expire", "--expiredate"],
];

functions! {
    /// Returns a user's password hash and its ageing; every value is "" for an unknown user.
    #[lacks = "root"]
    Volatile "shadow.info" fn info(_cx, name: String) -> Map {
        let Some(entry) = Shadow::find(&name)? else {
            return Ok(["name", "passwd"]
                .into_iter()
                .chain(AGES.map(|it| it[0]))
                .map(|key| (key, ""))
                .collect());
        };
        let mut info = pinch_value::map! { "name" => name, "passwd" => entry.hash };
        info.extend(AGES.iter().map(|it| it[0]).zip(entry.ages));
        Ok(info)
    }

    /// Returns the users in the shadow file.
    #[lacks = "root"]
    Volatile "shadow.list_users" fn list_users(_cx) -> Vec<String> {
        names_in("/etc/shadow")
    }

    /// Returns the hash of an account that has never had a password.
    Instant "shadow.default_hash" fn default_hash(_cx) -> &'static str {
        Ok("!")
    }

    /// Hashes a password with SHA-512 crypt, with a random salt unless one is given.
    Volatile "shadow.gen_password" fn gen_password(
        _cx, password: String, crypt_salt: Option<String> = None,
        algorithm: String = "sha512".into(),
    ) -> String {
        if algorithm != "sha512" {
            return Err(Error::invalid("the only algorithm is sha512"));
        }
        hash(&password, crypt_salt.as_deref())
    }

    /// Sets a user's password hash.
    #[lacks = "use_usermod root"]
    Durable "shadow.set_password" fn set_password(cx, name: String, password: String) -> bool {
        set_hash(cx, &name, &password).map(|()| true)
    }

    /// Lets a user log in with no password.
    #[lacks = "root"]
    Durable "shadow.del_password" fn del_password(cx, name: String) -> bool {
        passwd(cx, "--delete", &name).map(|()| true)
    }

    /// Locks a user's password.
    #[lacks = "root"]
    Durable "shadow.lock_password" fn lock_password(cx, name: String) -> bool {
        passwd(cx, "--lock", &name).map(|()| true)
    }

    /// Unlocks a user's password.
    #[lacks = "root"]
    Durable "shadow.unlock_password" fn unlock_password(cx, name: String) -> bool {
        passwd(cx, "--unlock", &name).map(|()| true)
    }

    /// Sets the day of the last password change, in days since 1970.
    #[lacks = "root"]
    Durable "shadow.set_date" fn set_date(cx, name: String, date: String) -> bool {
        set_age(cx, &name, "date", &date)
    }

    /// Sets the least number of days between password changes.
    #[lacks = "root"]
    Durable "shadow.set_mindays" fn set_mindays(cx, name: String, mindays: String) -> bool {
        set_age(cx, &name, "mindays", &mindays)
    }

    /// Sets the number of days that a password lasts.
    #[lacks = "root"]
    Durable "shadow.set_maxdays" fn set_maxdays(cx, name: String, maxdays: String) -> bool {
        set_age(cx, &name, "maxdays", &maxdays)
    }

    /// Sets the number of days of warning before a password expires.
    #[lacks = "root"]
    Durable "shadow.set_warndays" fn set_warndays(cx, name: String, warndays: String) -> bool {
        set_age(cx, &name, "warndays", &warndays)
    }

    /// Sets the number of days from a password's expiry to the account's locking.
    #[lacks = "root"]
    Durable "shadow.set_inactdays" fn set_inactdays(cx, name: String, inactdays: String) -> bool {
        set_age(cx, &name, "inactdays", &inactdays)
    }

    /// Sets the day on which the account expires, in days since 1970; -1 for never.
    #[lacks = "root"]
    Durable "shadow.set_expire" fn set_expire(cx, name: String, expire: String) -> bool {
        set_age(cx, &name, "expire", &expire)
    }
}

/// A user's entry in `/etc/shadow`.
pub struct Shadow {
    /// With a leading `!` if it is locked.
    pub hash: String,
    /// As [`AGES`]; -1 where there is none.
    pub ages: [i64; 6],
}

impl Shadow {
    pub fn find(name: &str) -> Result<Option<Self>> {
        let text = machine::read(Path::new("/etc/shadow"))?;
        let entry = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        Ok(entry.map(|entry| {
            let mut fields = entry.split(':');
            let hash = fields.next().unwrap_or_default().into();
            Self {
                hash,
                ages: AGES.map(|_| fields.next().and_then(|it| it.parse().ok()).unwrap_or(-1)),
            }
        }))
    }

    pub fn of(name: &str) -> Result<Self> {
        Self::find(name)?.ok_or_else(|| no_such("The shadow entry of", name))
    }
}

/// The time to hash grows with the square of a password's length.
fn check_length(password: &str) -> Result<&[u8]> {
    if password.len() > PASSWORD_BYTES {
        fail!("the password is longer than the limit of {PASSWORD_BYTES} bytes");
    }
    Ok(password.as_bytes())
}

pub fn hash(password: &str, salt: Option<&str>) -> Result<String> {
    let salt = match salt {
        Some(salt) => Base64ShaCrypt::decode_vec(salt.get(..16).unwrap_or(salt)).map_err(|_| {
            Error::invalid("crypt_salt must be 4, 8, 12 or 16 of the characters ./0-9A-Za-z")
        })?,
        None => source::random::<12>()?.into(),
    };
    let hash = ShaCrypt::SHA512.hash_password_with_salt(check_length(password)?, &salt);
    // These rounds are crypt's default, which other tools leave unsaid.
    Ok(hash.doing("hash", "the password")?.as_str().replace("$rounds=5000$", "$"))
}

pub fn verify(password: &str, hash: &str) -> Result<bool> {
    Ok(ShaCrypt::SHA512.verify_password(check_length(password)?, hash).is_ok())
}

pub fn check_hash(hash: &str) -> Result<&str> {
    if check::line("the password hash", hash)?.contains(':') {
        return Err(Error::invalid(
            "a password hash cannot hold ':'; for plain text, set 'hash_password'",
        ));
    }
    Ok(hash)
}

pub fn set_hash(cx: &Cx, name: &str, hash: &str) -> Result<()> {
    let entry = format!("{}:{}\n", check_name(name)?, check_hash(hash)?);
    Tool::new(cx, "chpasswd").arg("--encrypted").stdin(entry.as_bytes()).run().map(drop)
}

pub fn passwd(cx: &Cx, option: &str, name: &str) -> Result<()> {
    Tool::new(cx, "passwd").args(&[option, "--", check_name(name)?]).run().map(drop)
}

pub fn set_age(cx: &Cx, name: &str, argument: &str, days: &str) -> Result<bool> {
    let option = AGES.iter().find(|it| it[1] == argument).map_or("", |it| it[2]);
    Tool::new(cx, "chage").args(&[option, days, "--", check_name(name)?]).run().map(|_| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_the_one_that_crypt_gives() {
        // From `openssl passwd -6 -salt saltsalt secret`.
        let known = "$6$saltsalt$TVLlQcbpFVof5W3Yz4DTP6gRstiNuHwwTt6GLc1E5n0\
                     U0aDehy0S5knV8wiOQSpT0Y77vwPZN.Pq.H91p5hVO1";
        assert_eq!(hash("secret", Some("saltsalt")).unwrap(), known);
        assert!(verify("secret", known).unwrap() && !verify("Secret", known).unwrap());
    }

    #[test]
    fn a_password_is_hashed_up_to_the_limit_and_refused_past_it() {
        let longest = "x".repeat(PASSWORD_BYTES);
        assert!(verify(&longest, &hash(&longest, None).unwrap()).unwrap());
        assert!(hash(&(longest + "x"), None).unwrap_err().message.contains("limit"));
    }
}
