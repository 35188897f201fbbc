//! Building blocks of typed parameters: ranges, defaults, seeds and file patterns.

use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Result, ensure, position_of};

macro_rules! range {
    ($name:ident: $type:ty, $holds:expr, $expected:literal) => {
        pub(crate) fn $name<'de, D: Deserializer<'de>>(from: D) -> Result<$type, D::Error> {
            let value = <$type>::deserialize(from)?;
            let holds: fn($type) -> bool = $holds;
            if holds(value) {
                Ok(value)
            } else {
                Err(D::Error::custom(format!(
                    "must be {}, not {value}",
                    $expected
                )))
            }
        }
    };
}

range!(positive: f64, |x| x > 0.0, "above 0");
range!(non_negative: f64, |x| x >= 0.0, "0 or more");
range!(fraction: f64, |x| x > 0.0 && x < 1.0, "between 0 and 1, both left out");
range!(count: usize, |n| (1..=1_000_000_000).contains(&n), "from 1 to 1,000,000,000");
range!(small_count: usize, |n| (1..=10_000).contains(&n), "from 1 to 10,000");
range!(small_index: usize, |n| n <= 10_000, "from 0 to 10,000");

pub(crate) fn whole<const N: usize>() -> usize {
    N
}

/// The default `N / D`.
pub(crate) fn ratio<const N: u32, const D: u32>() -> f64 {
    f64::from(N) / f64::from(D)
}

pub(crate) fn yes() -> bool {
    true
}

/// An integer, a word or a list of them. It alone fixes the random streams.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Seed(pub Vec<String>);

impl Default for Seed {
    fn default() -> Self {
        0.into()
    }
}

impl From<u64> for Seed {
    fn from(number: u64) -> Self {
        Seed(vec![number.to_string()])
    }
}

impl Seed {
    /// Equal seeds, and only those, have equal digests.
    pub fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for word in &self.0 {
            hasher
                .update(&(word.len() as u64).to_le_bytes())
                .update(word.as_bytes());
        }
        hasher.finalize()
    }
}

/// A file, a glob or a list of them, relative to the manifest.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
pub struct Files(pub Vec<String>);

impl Serialize for Files {
    /// A file counts by its content, so its name stays out of the canonical parameters.
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str("(file)")
    }
}

/// A mapping whose order matters.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[schemars(inline, bound = "T: JsonSchema")]
pub struct Ordered<T>(
    #[schemars(with = "std::collections::BTreeMap<String, T>")] pub Vec<(String, T)>,
);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Ordered<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Entries<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = Ordered<T>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a mapping")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Ordered)
            }
        }
        from.deserialize_map(Entries(PhantomData))
    }
}

/// One value for every coordinate, or a list with one each.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Each(pub Vec<f64>);

impl Each {
    pub(crate) fn all<const N: u32>() -> Self {
        Each(vec![f64::from(N)])
    }

    pub(crate) fn spread(&self, what: &str, count: usize) -> Result<Vec<f64>> {
        let given = self.0.len();
        ensure!(
            given == 1 || given == count,
            "`{what}` has {given} values; give 1 or {count}"
        );
        Ok((0..count).map(|i| self.0[i % given]).collect())
    }

    /// Like `spread`, for standard deviations, weights and amplitudes.
    pub(crate) fn sizes(&self, what: &str, count: usize) -> Result<Vec<f64>> {
        ensure!(
            self.0.iter().all(|&x| x >= 0.0),
            "`{what}` must be 0 or more, not {:?}",
            self.0
        );
        self.spread(what, count)
    }
}

/// Each name's value in `given`, if it has one.
pub(crate) fn by_name<'a, T>(
    what: &str,
    given: &'a std::collections::BTreeMap<String, T>,
    names: &[String],
) -> Result<Vec<Option<&'a T>>> {
    let mut values = vec![None; names.len()];
    for (name, value) in given {
        values[position_of(what, name, names)?] = Some(value);
    }
    Ok(values)
}
