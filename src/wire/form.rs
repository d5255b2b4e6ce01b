//! The fields of a `multipart/form-data` body.

use memchr::memmem;

#[derive(Clone, Copy)]
pub(super) struct Form<'a> {
    body: &'a [u8],
    /// The line that stands between two fields.
    boundary: &'a [u8],
}

impl<'a> Form<'a> {
    pub(super) fn of(body: &'a [u8]) -> Option<Self> {
        if !body.starts_with(b"--") {
            return None;
        }
        let first_line_end = memmem::find(body, b"\r\n")?;
        Some(Self { body, boundary: &body[..first_line_end] })
    }

    pub(super) fn len(self) -> u64 {
        self.body.len() as u64
    }

    pub(super) fn field(self, name: &str) -> Option<&'a [u8]> {
        let heading = memmem::find(self.body, format!("; name=\"{name}\"").as_bytes())?;
        let part = &self.body[heading..];
        let value = &part[memmem::find(part, b"\r\n\r\n")? + 4..];
        value[..memmem::find(value, self.boundary)?].strip_suffix(b"\r\n")
    }
}
