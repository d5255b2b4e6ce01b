use std::{
    array,
    collections::BTreeMap,
    marker::PhantomData,
    ops::{Index, IndexMut},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Code;

/// One value for each of the `N` variants of `K`, looked up by the variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Keyed<K, T, const N: usize>([T; N], PhantomData<K>);

impl<K: Code, T, const N: usize> Keyed<K, T, N> {
    pub(crate) fn from_fn(mut value: impl FnMut(K) -> T) -> Self {
        const { assert!(K::ALL.len() == N) };
        Self(array::from_fn(|index| value(K::ALL[index])), PhantomData)
    }

    pub(crate) fn map<U>(self, change: impl FnMut(T) -> U) -> Keyed<K, U, N> {
        Keyed(self.0.map(change), PhantomData)
    }

    /// In the order of `K`'s variants.
    pub(crate) fn values(self) -> impl Iterator<Item = T> {
        self.0.into_iter()
    }

    pub(crate) fn entries(self) -> impl Iterator<Item = (K, T)> {
        K::ALL.iter().copied().zip(self.0)
    }
}

impl<K: Code, T: Default, const N: usize> Default for Keyed<K, T, N> {
    fn default() -> Self {
        Self::from_fn(|_| T::default())
    }
}

impl<K: Code, T, const N: usize> Index<K> for Keyed<K, T, N> {
    type Output = T;

    fn index(&self, key: K) -> &T {
        &self.0[key.index()]
    }
}

impl<K: Code, T, const N: usize> IndexMut<K> for Keyed<K, T, N> {
    fn index_mut(&mut self, key: K) -> &mut T {
        &mut self.0[key.index()]
    }
}

/// For people and for later releases it is a map, to which keys can be added. Else it is an array.
impl<K: Code, T: Serialize, const N: usize> Serialize for Keyed<K, T, N>
where
    [T; N]: Serialize,
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_map(K::ALL.iter().map(K::to_string).zip(&self.0))
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de, K: Code, T: Deserialize<'de> + Default, const N: usize> Deserialize<'de>
    for Keyed<K, T, N>
where
    [T; N]: Deserialize<'de>,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let mut values = BTreeMap::<String, T>::deserialize(deserializer)?;
            Ok(Self::from_fn(|key| values.remove(&key.to_string()).unwrap_or_default()))
        } else {
            Ok(Self(<[T; N]>::deserialize(deserializer)?, PhantomData))
        }
    }
}
