//! A function's parameters.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamKind {
    One,
    /// Takes the remaining positional arguments; later parameters can only be named.
    Rest,
    /// Takes the named arguments that no other parameter has.
    Extra,
}

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub kind: ParamKind,
    /// The default as declared, in Rust; empty if the argument is required.
    pub default: &'static str,
}

/// An identifier without the `r#` that lets a keyword name a parameter.
pub const fn parameter_name(identifier: &'static str) -> &'static str {
    match identifier.as_bytes() {
        [b'r', b'#', ..] => identifier.split_at(2).1,
        _ => identifier,
    }
}

/// Parameters in one string: for each, its kind, two lengths, its name and its default.
///
/// There are thousands. As pointers, each process that starts would have to relocate them all.
#[derive(Clone, Copy, Default)]
pub struct Params(&'static str);

/// Makes [`Params`] of a constant list of [`Param`].
#[macro_export]
macro_rules! params {
    ($list:expr) => {{
        const DECLARED: &[$crate::Param] = $list;
        const PACKED: [u8; $crate::Params::bytes_for(DECLARED)] = $crate::Params::pack(DECLARED);
        const { $crate::Params::packed(&PACKED) }
    }};
}

const HEAD: usize = 3;
const KINDS: [ParamKind; 3] = [ParamKind::One, ParamKind::Rest, ParamKind::Extra];

pub(crate) struct Head {
    pub kind: ParamKind,
    pub name: &'static [u8],
    pub is_required: bool,
}

impl Params {
    pub const NONE: Self = Self("");

    pub fn iter(self) -> impl Iterator<Item = Param> + Clone {
        let mut rest = self;
        std::iter::from_fn(move || rest.take_first())
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The place of the one that an argument of this name is for.
    pub fn position(self, name: &str) -> Option<usize> {
        self.heads().position(|it| it.kind == ParamKind::One && it.name == name.as_bytes())
    }

    /// As [`Self::iter`], in a third of the time. Every call of every function needs these.
    pub(crate) fn heads(self) -> impl Iterator<Item = Head> {
        let mut rest = self.0.as_bytes();
        std::iter::from_fn(move || {
            let [kind, name, default, after @ ..] = rest else { return None };
            let (name, after) = after.split_at_checked((*name).into())?;
            rest = after.get((*default).into()..)?;
            Some(Head { kind: KINDS[usize::from(*kind)], name, is_required: *default == 0 })
        })
    }

    fn take_first(&mut self) -> Option<Param> {
        let &[kind, name, default] = self.0.as_bytes().first_chunk::<HEAD>()?;
        let (name, rest) = self.0[HEAD..].split_at(name.into());
        let (default, rest) = rest.split_at(default.into());
        self.0 = rest;
        Some(Param { name, kind: KINDS[usize::from(kind)], default })
    }

    #[doc(hidden)]
    pub const fn bytes_for(mut list: &[Param]) -> usize {
        let mut bytes = 0;
        while let [first, rest @ ..] = list {
            bytes += HEAD + first.name.len() + first.default.len();
            list = rest;
        }
        bytes
    }

    #[doc(hidden)]
    pub const fn pack<const BYTES: usize>(mut list: &[Param]) -> [u8; BYTES] {
        const fn put<'a>(room: &'a mut [u8], bytes: &[u8]) -> &'a mut [u8] {
            let (taken, left) = room.split_at_mut(bytes.len());
            taken.copy_from_slice(bytes);
            left
        }
        let mut packed = [0; BYTES];
        let mut room: &mut [u8] = &mut packed;
        while let [Param { name, kind, default }, rest @ ..] = list {
            assert!(name.len() < 128 && default.len() < 128, "a length must be an ASCII character");
            room = put(room, &[*kind as u8, name.len() as u8, default.len() as u8]);
            room = put(put(room, name.as_bytes()), default.as_bytes());
            list = rest;
        }
        packed
    }

    #[doc(hidden)]
    pub const fn packed(bytes: &'static [u8]) -> Self {
        let Ok(text) = str::from_utf8(bytes) else { panic!("these were not made by `pack`") };
        Self(text)
    }
}
