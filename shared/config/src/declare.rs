//! What a row of the key table turns into.
//!
//! | Type in a row | Its accessor gives | When it is not set |
//! |---|---|---|
//! | `Flag` | `bool` | `false` |
//! | `Count`, `Count(least)`, `Size` | `u64`; a size in bytes | 0 |
//! | `Int(least)` | `Option<i64>` | `None` |
//! | `Port` | `u16` | 0 |
//! | `Time`, `Period` | `Duration` | zero |
//! | `Text`, `OneOf(choices)` | `&str` | empty |
//! | `OptionalText` | `Option<&str>` | `None` |
//! | `Texts` | an iterator of `&str` | empty |
//! | `Path`, `UnrootedPath` | `PathBuf`; only the first is placed under `root_dir` | empty |
//! | `OptionalPath` | `Option<PathBuf>` | `None` |
//! | `List` | `&[Value]` | empty |
//! | `Mapping`, `Roots` | `&Map` | empty |
//! | `Any` | `&Value` | null |

use pinch_value::{Map, Value};

use crate::{Kind, Roles};

pub struct Key {
    pub name: &'static str,
    pub roles: Roles,
    pub kind: Kind,
    /// As a user would write it. Empty for none, or for one that is worked out when loading.
    pub default: &'static str,
}

impl Key {
    pub fn as_name(&self) -> Name {
        Name(self.name)
    }
}

/// The name of a key that exists. They are all in [`key`](crate::key).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name(pub(crate) &'static str);

impl Name {
    pub const fn as_str(self) -> &'static str {
        self.0
    }

    /// This key in the map that templates know as `opts`; null if it is not set.
    pub fn in_opts(self, opts: &Map) -> &Value {
        opts.get(self.0).unwrap_or(&Value::Null)
    }
}

macro_rules! keys {
    ($($roles:ident {$(
        $name:ident $(as $spelt:literal)?: $kind:ident $(($detail:expr))? $(= $default:literal)?,
        $help:literal;
    )*})*) => {
        pub static KEYS: &[Key] = &[$($(Key {
            name: key::$name.0,
            roles: Roles::$roles,
            kind: kind!($kind $($detail)?),
            default: concat!($($default)?),
        },)*)*];

        /// The manual's line for each of [`KEYS`]. It is kept apart so that no binary holds it.
        pub static HELP: &[&str] = &[$($($help,)*)*];

        /// The keys' names, spelt as in the files.
        #[allow(non_upper_case_globals)]
        pub mod key {
            use super::spelling;
            use crate::Name;

            $($(pub const $name: Name = Name(spelling!($name $($spelt)?));)*)*

            // The loader sets these, and no file does.
            pub const conf_dir: Name = Name("conf_dir");
            pub const conf_file: Name = Name("conf_file");
            pub const __blackout: Name = Name("__blackout");
            pub const __cli: Name = Name("__cli");
            pub const __proxied: Name = Name("__proxied");
            pub const __role: Name = Name("__role");
        }

        impl Config {
            $($(accessor!($kind $name $help);)*)*
        }
    };
}

macro_rules! spelling {
    ($name:ident) => {
        stringify!($name)
    };
    ($name:ident $spelt:literal) => {
        $spelt
    };
}

macro_rules! kind {
    (Count) => { Kind::Int(0, i64::MAX) };
    (Count $least:expr) => { Kind::Int($least, i64::MAX) };
    (Int $least:expr) => { Kind::Int($least, i64::MAX) };
    (Port) => { Kind::Int(1, 65535) };
    (OptionalText) => { Kind::Text };
    (OptionalPath) => { Kind::Path };
    (UnrootedPath) => { Kind::Text };
    ($kind:ident $($detail:expr)?) => { Kind::$kind$(($detail))? };
}

#[rustfmt::skip]
macro_rules! accessor {
    (Flag $($row:tt)*) => { accessor!(@ flag, bool, $($row)*); };
    (Count $($row:tt)*) => { accessor!(@ count, u64, $($row)*); };
    (Size $($row:tt)*) => { accessor!(@ count, u64, $($row)*); };
    (Int $($row:tt)*) => { accessor!(@ int, Option<i64>, $($row)*); };
    (Port $($row:tt)*) => { accessor!(@ port, u16, $($row)*); };
    (Time $($row:tt)*) => { accessor!(@ time, Duration, $($row)*); };
    (Period $($row:tt)*) => { accessor!(@ time, Duration, $($row)*); };
    (Text $($row:tt)*) => { accessor!(@ text, &str, $($row)*); };
    (OneOf $($row:tt)*) => { accessor!(@ text, &str, $($row)*); };
    (OptionalText $($row:tt)*) => { accessor!(@ optional_text, Option<&str>, $($row)*); };
    (Texts $($row:tt)*) => { accessor!(@ texts, impl Iterator<Item = &str>, $($row)*); };
    (Path $($row:tt)*) => { accessor!(@ path, PathBuf, $($row)*); };
    (UnrootedPath $($row:tt)*) => { accessor!(@ path, PathBuf, $($row)*); };
    (OptionalPath $($row:tt)*) => { accessor!(@ optional_path, Option<PathBuf>, $($row)*); };
    (List $($row:tt)*) => { accessor!(@ list, &[Value], $($row)*); };
    (Mapping $($row:tt)*) => { accessor!(@ mapping, &Map, $($row)*); };
    (Roots $($row:tt)*) => { accessor!(@ mapping, &Map, $($row)*); };
    (Any $($row:tt)*) => { accessor!(@ get, &Value, $($row)*); };
    (@ $read:ident, $type:ty, $name:ident $help:literal) => {
        #[doc = $help]
        #[inline]
        pub fn $name(&self) -> $type {
            self.$read(key::$name)
        }
    };
}

pub(crate) use {accessor, keys, kind, spelling};
