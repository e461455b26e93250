//! Binds a call's arguments to a function's parameters, as Python would, and types them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use pinch_value::{Map, Value, did_you_mean};

use crate::{Error, ParamKind, Params, Result};

/// The arguments of one call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Args {
    pub positional: Vec<Value>,
    pub named: Map,
}

/// Builds [`Args`]: `args![path, 3; mode = "0644"]`.
#[macro_export]
macro_rules! args {
    ($($value:expr),* $(; $($name:ident = $named:expr),* $(,)?)?) => {
        $crate::Args {
            positional: vec![$(::pinch_value::Value::from($value)),*],
            named: ::pinch_value::map! {
                $($($crate::parameter_name(stringify!($name)) => $named),*)?
            },
        }
    };
}

impl Args {
    pub fn named(named: Map) -> Self {
        Self { positional: Vec::new(), named }
    }

    /// From Salt's form: a list in which a map marked `__kwarg__` holds the named arguments.
    pub fn from_list(items: Vec<Value>) -> Self {
        let mut args = Self::default();
        for item in items {
            match item {
                Value::Map(mut map) if map.get("__kwarg__") == Some(&Value::Bool(true)) => {
                    map.remove("__kwarg__");
                    args.named.extend(map);
                }
                other => args.positional.push(other),
            }
        }
        args
    }

    /// To Salt's form, which is how arguments travel and are shown.
    pub fn into_list(mut self) -> Vec<Value> {
        if !self.named.is_empty() {
            self.named.insert("__kwarg__", true);
            self.positional.push(self.named.into());
        }
        self.positional
    }
}

/// Arguments matched to parameters, to be taken in the parameters' order.
pub struct Bound {
    params: Params,
    slots: Vec<Option<Value>>,
    next: usize,
    /// About the first argument that [`Self::given`] could not take.
    mistake: Option<Error>,
    /// The arguments are only to be checked.
    pub(crate) is_trial: bool,
}

impl Bound {
    pub fn new(params: Params, args: Args) -> Result<Self> {
        let (mut slots, mut extra_at) = (Vec::with_capacity(params.heads().count()), None);
        let given = args.positional.len();
        let mut positional = args.positional.into_iter();
        for param in params.heads() {
            slots.push(match param.kind {
                ParamKind::One => positional.next(),
                ParamKind::Rest => Some(positional.by_ref().collect()),
                ParamKind::Extra => {
                    extra_at.get_or_insert(slots.len());
                    None
                }
            });
        }
        if positional.len() > 0 {
            let most = given - positional.len();
            return Err(Error::invalid(format!("{given} arguments given, but it takes {most}")));
        }
        let by_name = || params.iter().filter(|it| it.kind == ParamKind::One);
        let mut extra = Map::new();
        for (key, value) in args.named {
            match key.as_str().and_then(|name| params.position(name)) {
                Some(at) if slots[at].is_none() => slots[at] = Some(value),
                Some(_) => return Err(Error::invalid(format!("argument '{key}' is given twice"))),
                None if extra_at.is_some() => drop(extra.insert(key, value)),
                None => {
                    let hint = did_you_mean(&key.to_string(), by_name().map(|it| it.name));
                    return Err(Error::invalid(format!("unknown argument '{key}'{hint}")));
                }
            }
        }
        if let Some(at) = extra_at {
            slots[at] = Some(extra.into());
        }
        match params.heads().zip(&slots).find(|(param, slot)| param.is_required && slot.is_none()) {
            Some((param, _)) => Err(Error::invalid(format!(
                "missing argument '{}'",
                String::from_utf8_lossy(param.name)
            ))),
            None => Ok(Self { params, slots, next: 0, mistake: None, is_trial: false }),
        }
    }

    /// The next argument; `None` if it was left out, or is null where null is no value of `T`.
    #[inline(never)]
    pub fn optional<T: FromArg>(&mut self) -> Result<Option<T>> {
        self.next += 1;
        match self.slots[self.next - 1].take() {
            None => Ok(None),
            Some(Value::Null) => Ok(T::from_arg(Value::Null)),
            Some(value) => {
                let kind = (!T::IS_CHOICE).then(|| value.kind());
                T::from_arg(value).map(Some).ok_or_else(|| self.mistyped(T::EXPECTED, kind))
            }
        }
    }

    /// As [`Self::optional`], but a mistake is kept for [`Self::proceed`]. One way out for all of a
    /// function's arguments is far less code than one for each.
    #[inline(never)]
    pub fn given<T: FromArg>(&mut self) -> Option<T> {
        self.optional().map_err(|error| self.keep(error)).ok()?
    }

    #[inline(never)]
    fn keep(&mut self, mistake: Error) {
        self.mistake.get_or_insert(mistake);
    }

    #[inline(never)]
    pub fn required<T: FromArg>(&mut self) -> Result<T> {
        let given = self.given();
        given.ok_or_else(|| {
            self.mistake.take().unwrap_or_else(|| self.mistyped(T::EXPECTED, Some("null")))
        })
    }

    /// What a function calls once it has taken its arguments, and before it does anything.
    #[inline(never)]
    pub fn proceed(&mut self) -> Result<()> {
        match self.mistake.take() {
            Some(mistake) => Err(mistake),
            None if self.is_trial => Err(Error::failed("this is only a trial")),
            None => Ok(()),
        }
    }

    /// Names the type and not the value, which may be a secret.
    fn mistyped(&self, expected: &str, found: Option<&str>) -> Error {
        let name = self.params.iter().nth(self.next - 1).map_or("", |param| param.name);
        let found = found.map(|kind| format!(", not {kind}")).unwrap_or_default();
        Error::invalid(format!("argument '{name}' must be {expected}{found}"))
    }
}

/// A type that a parameter can have.
pub trait FromArg: Sized {
    /// For errors: "an integer".
    const EXPECTED: &'static str;
    const KIND: ParamKind = ParamKind::One;
    /// Whether only some values of a kind will do, so that it is no help to name the kind given.
    const IS_CHOICE: bool = false;

    fn from_arg(value: Value) -> Option<Self>;
}

/// Python's `*args`.
#[derive(Debug, Default)]
pub struct Rest(pub Vec<Value>);

/// Python's `**kwargs`. Only for a function that uses or passes on every key.
#[derive(Debug, Default)]
pub struct Extra(pub Map);

/// A list, or one item standing for a list of itself.
#[derive(Clone, Debug)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

macro_rules! from_arg {
    ($($type:ty, $expected:literal, $kind:ident, |$value:ident| $body:expr;)*) => {$(
        impl FromArg for $type {
            const EXPECTED: &'static str = $expected;
            const KIND: ParamKind = ParamKind::$kind;

            fn from_arg($value: Value) -> Option<Self> {
                $body
            }
        }
    )*};
}

from_arg! {
    Value, "a value", One, |value| Some(value);
    Map, "a mapping", One, |value| value.into_map();
    Rest, "a list", Rest, |value| Vec::from_arg(value).map(Rest);
    Extra, "a mapping", Extra, |value| value.into_map().map(Extra);
    // YAML types `8080` and `true` before a function sees them; where text is wanted they are text.
    String, "a string", One, |value| match value {
        Value::Str(text) => Some(text),
        Value::Int(_) | Value::Float(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    PathBuf, "a path", One, |value| match value {
        Value::Bytes(bytes) => Some(OsString::from_vec(bytes).into()),
        other => String::from_arg(other).map(PathBuf::from),
    };
    bool, "True or False", One, |value| match value {
        Value::Bool(flag) => Some(flag),
        Value::Int(number @ (0 | 1)) => Some(number == 1),
        Value::Str(text) => text.to_ascii_lowercase().parse().ok(),
        _ => None,
    };
    i64, "an integer", One, |value| value.as_int().or_else(|| value.as_str()?.parse().ok());
    u64, "an integer of zero or more", One, |value| i64::from_arg(value)?.try_into().ok();
    u32, "an integer from 0 to 4294967295", One, |value| i64::from_arg(value)?.try_into().ok();
    f64, "a number", One, |value| value.as_float().or_else(|| value.as_str()?.parse().ok());
    std::time::Duration, "a number of seconds", One, |value| {
        // Past a century, adding it to the clock could overflow.
        Self::try_from_secs_f64(f64::from_arg(value)?).ok().filter(|it| it.as_secs() < 1 << 32)
    };
}

/// A switch of Salt's that is taken in one position only: the one that describes what happens here.
pub struct Only<const VALUE: bool>(pub bool);

impl<const VALUE: bool> FromArg for Only<VALUE> {
    const EXPECTED: &'static str =
        if VALUE { "True; False is not supported" } else { "False; True is not supported" };
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        bool::from_arg(value).filter(|given| *given == VALUE).map(Self)
    }
}

impl<T: FromArg> FromArg for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;
    const IS_CHOICE: bool = T::IS_CHOICE;

    fn from_arg(value: Value) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_arg(value).map(Some) }
    }
}

impl<T: FromArg> FromArg for Vec<T> {
    const EXPECTED: &'static str = "a list of the documented kind";

    fn from_arg(value: Value) -> Option<Self> {
        let Value::List(items) = value else { return None };
        items.into_iter().map(T::from_arg).collect()
    }
}

impl<T: FromArg> FromArg for OneOrMany<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn from_arg(value: Value) -> Option<Self> {
        match value {
            Value::Null => None,
            Value::List(_) => Vec::from_arg(value).map(Self),
            one => Some(Self(vec![T::from_arg(one)?])),
        }
    }
}
