use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Name;

/// What a span's field starts with, and a dimension's name, if it is a tag.
pub(crate) const TAG_PREFIX: &str = "tag.";

/// A call's tags, such as `tenant = "acme"`. They serialize as an object.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Tags(Option<Arc<[(Name, Name)]>>);

/// The key of a tag, without `tag.`. It is cut at [`TagKey::MAX_LEN`] bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TagKey {
    bytes: [u8; Self::MAX_LEN],
    length: u8,
}

impl Tags {
    /// A call has at most so many. Those of the outer spans are kept.
    pub const MAX: usize = 16;

    pub(crate) const NONE: Self = Self(None);

    /// The value of one tag.
    pub fn get(&self, key: &str) -> Option<&Name> {
        self.iter().find(|(held, _)| *held == &key).map(|(_, value)| value)
    }

    /// The keys and their values, in the order of the keys.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Name, &Name)> {
        self.0.as_deref().unwrap_or_default().iter().map(|(key, value)| (key, value))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Sets a tag, or with no value takes it away. Says whether it could be kept whole.
    pub(crate) fn set(&mut self, key: &str, value: Option<Name>) -> bool {
        let cut = TagKey::new(key);
        let others = self.iter().filter(|(held, _)| held.as_str() != cut.as_str());
        let mut tags: Vec<_> = others.map(|(key, value)| (key.clone(), value.clone())).collect();
        let Some(value) = value else {
            *self = Self::of(tags);
            return true;
        };
        let has_room = tags.len() < Self::MAX;
        if has_room {
            tags.push((cut.as_str().into(), value));
            *self = Self::of(tags);
        }
        has_room && cut.as_str() == key
    }

    /// As [`Tags::set`], for a value that may be empty or too long.
    pub(crate) fn set_text(&mut self, key: &str, value: &str) -> bool {
        self.set(key, Name::non_empty(value)) && value.len() <= Name::MAX_LEN
    }

    /// Puts these on top of `outer` ones. Says whether there was room for all.
    pub(crate) fn inherit(&mut self, outer: &Self) -> bool {
        if outer.is_empty() {
            return true;
        }
        let own = std::mem::replace(self, outer.clone());
        let mut all_were_kept = true;
        for (key, value) in own.iter() {
            all_were_kept &= self.set(key, Some(value.clone()));
        }
        all_were_kept
    }

    fn of(mut tags: Vec<(Name, Name)>) -> Self {
        tags.sort_unstable();
        Self((!tags.is_empty()).then(|| tags.into()))
    }
}

impl TagKey {
    /// Longer text is cut at the last whole character that fits.
    pub const MAX_LEN: usize = 64;

    pub(crate) fn new(key: &str) -> Self {
        let length = super::text::start_of(key, Self::MAX_LEN).len();
        let mut bytes = [0; Self::MAX_LEN];
        bytes[..length].copy_from_slice(&key.as_bytes()[..length]);
        Self { bytes, length: length as u8 }
    }

    /// The key as a string slice.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length.into()]).unwrap_or_default()
    }
}

impl fmt::Debug for TagKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Tags {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Tags {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::of(BTreeMap::deserialize(deserializer)?.into_iter().collect()))
    }
}
