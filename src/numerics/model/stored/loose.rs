//! Reads typed fields from formats that know only matrices of doubles, and text.
//!
//! There a number is a 1 x 1 matrix, a flag or a count is a double, and a text is a list of one.
//! The type that is asked for says which is meant. Errors name the field.

use serde::de::value::SeqDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess,
    Visitor,
};
use serde_json::{Error, Value};

pub(super) fn read<T: DeserializeOwned>(value: &Value) -> crate::Result<T> {
    T::deserialize(Loose(value)).map_err(|cause| crate::error::error!("{cause}"))
}

struct Loose<'a>(&'a Value);

impl<'a> Loose<'a> {
    /// The one entry of a list or a matrix that has just one.
    fn scalar(&self) -> &'a Value {
        let mut value = self.0;
        while let Some([only]) = value.as_array().map(Vec::as_slice) {
            value = only;
        }
        value
    }

    fn number(&self) -> Result<f64, Error> {
        let number = self.scalar().as_f64();
        number.ok_or_else(|| Error::custom("a finite number is expected"))
    }
}

impl<'de> IntoDeserializer<'de, Error> for Loose<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Loose<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.clone().deserialize_any(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.number()?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.number()? {
            whole if whole.fract() == 0.0 => visitor.visit_i64(whole as i64),
            other => visitor.visit_f64(other),
        }
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_i64(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.number() {
            Ok(0.0) => visitor.visit_bool(false),
            Ok(1.0) => visitor.visit_bool(true),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        Loose(self.scalar()).deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.scalar().is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = match self.0 {
            Value::Array(entries) => entries.as_slice(),
            only => std::slice::from_ref(only),
        };
        SeqDeserializer::new(entries.iter().map(Loose)).deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let fields = self.0.as_object();
        let fields = fields.ok_or_else(|| Error::custom("named fields are expected"))?;
        visitor.visit_map(Fields {
            rest: fields.iter(),
            current: None,
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.scalar()
            .clone()
            .deserialize_enum(name, variants, visitor)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 u32 f32 char str bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct identifier
    }
}

struct Fields<'a> {
    rest: serde_json::map::Iter<'a>,
    current: Option<(&'a String, &'a Value)>,
}

impl<'de> MapAccess<'de> for Fields<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        self.current = self.rest.next();
        self.current
            .map(|(name, _)| seed.deserialize(name.as_str().into_deserializer()))
            .transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let (name, value) = self
            .current
            .ok_or_else(|| Error::custom("a value has no name"))?;
        seed.deserialize(Loose(value))
            .map_err(|cause| Error::custom(format_args!("`{name}`: {cause}")))
    }
}
