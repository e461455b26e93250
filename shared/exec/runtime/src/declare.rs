//! One declaration gives a function its name, class, parameters, help and body.

use pinch_value::Map;

use crate::{
    Args, Bound, Cx, Described, Differences, ErrorKind, Output, Params, Report, Result, Step,
};

/// What running a function may cost, and so how a job of it is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Volatile, and answered by the daemon itself: it never blocks, starts a process, asks the
    /// host or touches a file, and its return is small.
    Instant,
    /// Changes nothing and is safe to repeat. Neither side waits for a disk.
    Volatile,
    /// May change something: journalled first, and run at most once.
    Durable,
}

/// What functions and states have in common.
pub struct Declaration {
    pub name: &'static str,
    pub params: Params,
    doc: &'static str,
}

impl Declaration {
    pub const fn new(name: &'static str, params: Params, doc: &'static str) -> Self {
        Self { name, params, doc }
    }

    pub fn help(&self) -> String {
        let lines: Vec<_> = self.doc.lines().map(|it| it.strip_prefix(' ').unwrap_or(it)).collect();
        lines.join("\n")
    }

    /// As a Salt user reads it: `cmd.run(cmd, cwd=None, **kwargs)`.
    pub fn signature(&self) -> String {
        Described::from(self).signature()
    }
}

/// A default, declared in Rust, as it would be typed.
pub(crate) fn python_default(rust: &str) -> &str {
    let bare = rust.strip_suffix(".into()").unwrap_or(rust);
    match bare {
        "true" => "True",
        "false" => "False",
        "String::new()" => "\"\"",
        // Tokens that have passed through another macro are spaced.
        "Value::Null" | "Value :: Null" => "None",
        _ if bare.ends_with("::default()") || bare.ends_with("::new()") => "None",
        _ => match bare.split_once('(') {
            Some((_, inner)) if !bare.starts_with('"') => {
                python_default(inner.strip_suffix(')').unwrap_or(inner))
            }
            _ => bare,
        },
    }
}

/// An execution function.
pub struct Function {
    pub declaration: Declaration,
    pub class: Class,
    pub differences: &'static Differences,
    pub body: fn(&Cx, &mut Bound, &mut dyn Output) -> Result<()>,
}

/// A state function.
pub struct State {
    pub declaration: Declaration,
    pub differences: &'static Differences,
    pub body: fn(&Step<'_>, &mut Bound) -> Result<Report>,
}

impl State {
    /// Whether the state would take these arguments. It stops at [`Bound::proceed`].
    pub fn try_arguments(&self, cx: &Cx, args: Args) -> Result<()> {
        let mut bound = Bound::new(self.declaration.params, args)?;
        bound.is_trial = true;
        let step = Step { cx, id: "", sls: "", saltenv: "base", test: true, low: &Map::new() };
        match (self.body)(&step, &mut bound) {
            Err(error) if error.kind == ErrorKind::Invalid => Err(error),
            _ => Ok(()),
        }
    }
}

/// Declares a file's execution functions as `pub const FUNCTIONS`.
///
/// `lacks`, `ignores` and `passes` are optional, stand in that order after the help, and are the
/// function's [`Differences`] from Salt's.
///
/// ```text
/// functions! {
///     /// Returns the text it is given.
///     Instant "test.echo" fn echo(_cx, text: Value) -> Value { Ok(text) }
///
///     /// With a second name in the first brackets the body has the job's `Output`, to set a
///     /// return code or to write its return bit by bit. It then writes the return itself.
///     Durable "cmd.run" fn run([cx, out], cmd: String, cwd: Option<PathBuf> = None) { .. }
/// }
/// ```
#[macro_export]
macro_rules! functions {
    ($(
        $(#[doc = $doc:literal])+
        $(#[lacks = $lacks:expr])?
        $(#[ignores = $ignores:literal])?
        $(#[passes = $passes:path])?
        $class:ident $name:literal fn $id:ident(
            $context:tt $(, $param:ident: $type:ty $(= $default:expr)?)* $(,)?
        ) $(-> $returns:ty)? $body:block
    )*) => {
        pub const FUNCTIONS: &[$crate::Function] = &[$($crate::Function {
            declaration: $crate::declaration!(
                $name, [$($doc)+] $($param: $type $(= $default)?),*
            ),
            class: $crate::Class::$class,
            differences: &$crate::Differences {
                lacks: $crate::first!($($lacks,)? ""),
                ignores: concat!($($ignores)?),
                refuses: None,
                passes: $crate::first!($($passes,)? $crate::Params::NONE),
            },
            body: $crate::function_body!(
                $id $context [$($param: $type $(= $default)?),*] $($returns)?; $body
            ),
        }),*];
    };
}

/// Declares a file's state functions as `pub const STATES`. A module's watch handler is the state
/// `MODULE.mod_watch`.
///
/// `lacks`, `ignores` and `refuses` are optional, stand in that order, and are the state's
/// [`Differences`] from Salt's. Without them any argument that is not declared is an error.
///
/// ```text
/// states! {
///     /// Makes sure that a path exists.
///     #[lacks = "attrs follow_symlinks=True"]
///     #[ignores = "win_owner *"]
///     #[refuses = remote_paths]
///     "file.exists" fn exists(step, name: PathBuf) { Ok(Report::unchanged("It exists")) }
/// }
/// ```
#[macro_export]
macro_rules! states {
    ($(
        $(#[doc = $doc:literal])+
        $(#[lacks = $lacks:literal])?
        $(#[ignores = $ignores:literal])?
        $(#[refuses = $refuses:path])?
        $name:literal fn $id:ident(
            $step:ident $(, $param:ident: $type:ty $(= $default:expr)?)* $(,)?
        ) $body:block
    )*) => {
        pub const STATES: &[$crate::State] = &[$($crate::State {
            declaration: $crate::declaration!(
                $name, [$($doc)+] $($param: $type $(= $default)?),*
            ),
            differences: &$crate::Differences {
                lacks: concat!($($lacks)?),
                ignores: concat!($($ignores)?),
                refuses: $crate::optional!($($refuses)?),
                passes: $crate::Params::NONE,
            },
            body: {
                fn $id(
                    $step: &$crate::Step<'_>,
                    _bound: &mut $crate::Bound,
                ) -> $crate::Result<$crate::Report> {
                    $(let $param: $type = $crate::take!(_bound $(, $default)?);)*
                    _bound.proceed()?;
                    $body
                }
                $id
            },
        }),*];
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! declaration {
    ($name:literal, [$($doc:literal)+] $($param:ident: $type:ty $(= $default:expr)?),*) => {
        $crate::Declaration::new(
            $name,
            $crate::params!(&[$($crate::Param {
                name: $crate::parameter_name(stringify!($param)),
                kind: <$type as $crate::FromArg>::KIND,
                default: concat!($(stringify!($default))?),
            }),*]),
            concat!($($doc, "\n"),+),
        )
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! function_body {
    (
        $id:ident [$cx:ident, $out:ident]
        [$($param:ident: $type:ty $(= $default:expr)?),*]; $body:block
    ) => {{
        fn $id(
            $cx: &$crate::Cx,
            _bound: &mut $crate::Bound,
            $out: &mut dyn $crate::Output,
        ) -> $crate::Result<()> {
            $(let $param: $type = $crate::take!(_bound $(, $default)?);)*
            _bound.proceed()?;
            $body
        }
        $id
    }};
    (
        $id:ident $cx:ident
        [$($param:ident: $type:ty $(= $default:expr)?),*] $returns:ty; $body:block
    ) => {{
        fn $id($cx: &$crate::Cx, _bound: &mut $crate::Bound) -> $crate::Result<$returns> {
            $(let $param: $type = $crate::take!(_bound $(, $default)?);)*
            _bound.proceed()?;
            $body
        }
        |cx, bound, out| Ok(out.value($id(cx, bound)?.into())?)
    }};
}

/// The next argument. [`Bound::proceed`] must follow the last.
#[doc(hidden)]
#[macro_export]
macro_rules! take {
    ($bound:ident) => {
        $bound.required()?
    };
    ($bound:ident, $default:expr) => {
        match $bound.given() {
            Some(given) => given,
            None => $default,
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! optional {
    () => {
        None
    };
    ($value:path) => {
        Some($value)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! first {
    ($first:expr $(, $second:expr)?) => {
        $first
    };
}
