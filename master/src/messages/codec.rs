//! Lets serde write the fields of messages whose types have no serde form of their own.
//!
//! Such a field takes `#[serde(with = "codec")]`, and its type a line here.

use std::sync::Arc;

use pinch_proto::keys::{PublicKey, SecretKey};
use pinch_proto::limits::UNPACKED_ARGUMENT_BYTES;
use pinch_proto::{Jid, Lane, Payload, Status};
use pinch_roots::Digest;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::store::{Body, EventRow, Kind, Labels, Report};

/// A type that travels as another.
pub trait Coded: Sized {
    type Form: Serialize + DeserializeOwned;

    fn to_form(&self) -> Result<Self::Form, String>;
    fn from_form(form: Self::Form) -> Result<Self, String>;
}

pub fn serialize<T: Coded, S: Serializer>(value: &T, out: S) -> Result<S::Ok, S::Error> {
    value.to_form().map_err(ser::Error::custom)?.serialize(out)
}

pub fn deserialize<'a, T: Coded, D: Deserializer<'a>>(from: D) -> Result<T, D::Error> {
    T::from_form(T::Form::deserialize(from)?).map_err(de::Error::custom)
}

/// `TYPE as FORM: |value| form, |form| value;`, in which both expressions may use `?`.
macro_rules! coded {
    ($($type:ty as $form:ty: |$value:pat_param| $to:expr, |$given:pat_param| $from:expr;)*) => {$(
        impl Coded for $type {
            type Form = $form;

            fn to_form(&self) -> Result<$form, String> {
                let $value = self;
                Ok($to)
            }

            fn from_form($given: $form) -> Result<Self, String> {
                Ok($from)
            }
        }
    )*};
}

type Packed = Vec<u8>;
type EventForm = (String, i64, Option<String>, Option<Jid>, Option<Packed>, Option<Packed>);

#[derive(Serialize, Deserialize)]
pub enum BodyForm {
    Inline(Packed),
    File(String, u64),
}

coded! {
    Payload as Packed: |bytes| bytes.to_vec(), |bytes| bytes.into();
    PublicKey as [u8; 32]: |key| key.0, |bytes| PublicKey(bytes);
    Digest as [u8; 32]: |digest| digest.0, |bytes| Digest(bytes);
    Labels as Packed: |labels| labels.pack(), |packed| Labels::unpack(&packed);
    Lane as bool:
        |lane| *lane == Lane::Urgent,
        |is_urgent| if is_urgent { Lane::Urgent } else { Lane::Ordered };
    Value as Packed:
        |value| pack(value).map_err(|error| error.to_string())?,
        |packed| unpack(&packed, 8 * UNPACKED_ARGUMENT_BYTES).map_err(|error| error.to_string())?;
    Map as Packed:
        |map| Value::from(map.clone()).to_form()?,
        |packed| Value::from_form(packed)?.into_map().ok_or("it is no mapping")?;
    Body as BodyForm:
        |body| match body {
            Body::Inline(bytes) => BodyForm::Inline(bytes.to_vec()),
            Body::File { name, length } => BodyForm::File(name.clone(), *length),
        },
        |form| match form {
            BodyForm::Inline(bytes) => Body::Inline(bytes.into()),
            BodyForm::File(name, length) => Body::File { name, length },
        };
    Report as (Status, BodyForm):
        |Report { status, body }| (status.clone(), body.to_form()?),
        |(status, body)| Report { status, body: Body::from_form(body)? };
    // A gateway has only agents' events.
    EventRow as EventForm:
        |row| {
            let EventRow { tag, stamp, kind: _, agent, jid, cause, data } = row.clone();
            (tag, stamp, agent, jid, cause, data)
        },
        |(tag, stamp, agent, jid, cause, data)| {
            EventRow { tag, stamp, kind: Kind::Agent, agent, jid, cause, data }
        };
}

/// Masters tell each other of their keys by a message of the cluster's own.
impl Coded for Arc<[SecretKey]> {
    type Form = ();

    fn to_form(&self) -> Result<(), String> {
        Err("keys do not travel so".into())
    }

    fn from_form((): ()) -> Result<Self, String> {
        Err("keys do not travel so".into())
    }
}

impl<T: Coded> Coded for Option<T> {
    type Form = Option<T::Form>;

    fn to_form(&self) -> Result<Self::Form, String> {
        self.as_ref().map(T::to_form).transpose()
    }

    fn from_form(form: Self::Form) -> Result<Self, String> {
        form.map(T::from_form).transpose()
    }
}

impl<T: Coded> Coded for Result<T, String> {
    type Form = Result<T::Form, String>;

    fn to_form(&self) -> Result<Self::Form, String> {
        self.as_ref().map_or_else(|why| Ok(Err(why.clone())), |value| value.to_form().map(Ok))
    }

    fn from_form(form: Self::Form) -> Result<Self, String> {
        form.map_or_else(|why| Ok(Err(why)), |form| T::from_form(form).map(Ok))
    }
}

impl<T: Coded> Coded for Vec<(u64, T)> {
    type Form = Vec<(u64, T::Form)>;

    fn to_form(&self) -> Result<Self::Form, String> {
        self.iter().map(|(number, value)| Ok((*number, value.to_form()?))).collect()
    }

    fn from_form(form: Self::Form) -> Result<Self, String> {
        form.into_iter().map(|(number, form)| Ok((number, T::from_form(form)?))).collect()
    }
}
