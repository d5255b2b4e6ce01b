use std::{borrow::Borrow, fmt, ops::Deref};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smol_str::SmolStr;

/// An id or a label: text of at most [`Name::MAX_LEN`] bytes that is cheap to clone.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(SmolStr);

impl Name {
    /// Longer text is cut at the last whole character that fits.
    pub const MAX_LEN: usize = 256;

    /// The name as a string slice.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) const fn from_static(text: &'static str) -> Self {
        Self(SmolStr::new_static(text))
    }

    /// Providers send `""` for an id or a model that they do not know.
    pub(crate) fn non_empty(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| text.into())
    }

    pub(crate) fn to_lowercase(&self) -> Self {
        Self(smol_str::StrExt::to_ascii_lowercase_smolstr(self.as_str()))
    }

    /// Up to 16 bytes in hexadecimal.
    pub(crate) fn hex(bytes: &[u8]) -> Self {
        let mut digits = [0; 32];
        for (pair, byte) in digits.chunks_exact_mut(2).zip(bytes) {
            pair.copy_from_slice(
                &[byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]),
            );
        }
        str::from_utf8(&digits[..digits.len().min(bytes.len() * 2)]).unwrap_or_default().into()
    }

    /// Formats without allocating when the result is short.
    pub(crate) fn format(arguments: fmt::Arguments<'_>) -> Self {
        let text = smol_str::format_smolstr!("{arguments}");
        if text.len() > Self::MAX_LEN { text.as_str().into() } else { Self(text) }
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(SmolStr::new(super::text::start_of(text, Self::MAX_LEN)))
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = Name;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Name, E> {
                Ok(text.into())
            }
        }

        deserializer.deserialize_str(Text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_characters() {
        let three_byte_characters = "€".repeat(100);
        assert_eq!(Name::from(three_byte_characters.as_str()).as_str(), "€".repeat(85));
        assert_eq!(Name::format(format_args!("{three_byte_characters}")).len(), 255);
    }
}
