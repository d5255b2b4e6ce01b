//! Reassembles a response, cut anywhere, into its one JSON body or its server-sent events.

/// A larger body or event is passed over.
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Frames {
    is_stream: Option<bool>,
    /// The body so far, or the stream's unfinished line.
    pending: Vec<u8>,
    data: Vec<u8>,
    after_cr: bool,
    too_large: bool,
}

pub(super) enum Frame<'a> {
    Body(&'a [u8]),
    Event(&'a [u8]),
    /// A body or an event that was too large to hold.
    Lost,
}

impl Frames {
    pub(super) fn feed(&mut self, mut bytes: &[u8], mut emit: impl FnMut(Frame<'_>)) {
        if self.is_stream.is_none() {
            // Blank lines and a byte order mark may come before either.
            let Some(start) = bytes.iter().position(u8::is_ascii_graphic) else { return };
            bytes = &bytes[start..];
            self.is_stream = Some(!bytes.starts_with(b"{"));
        }
        while self.is_stream == Some(true)
            && let Some(end) = memchr::memchr2(b'\n', b'\r', bytes)
        {
            let completes_crlf = self.after_cr && end == 0 && bytes[end] == b'\n';
            if !completes_crlf {
                self.hold(&bytes[..end]);
                self.end_line(&mut emit);
            }
            self.after_cr = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
        self.hold(bytes);
    }

    pub(super) fn finish(mut self, mut emit: impl FnMut(Frame<'_>)) {
        match self.is_stream {
            None => {}
            Some(false) if self.too_large => emit(Frame::Lost),
            Some(false) => emit(Frame::Body(&self.pending)),
            Some(true) => {
                self.end_line(&mut emit);
                self.end_line(&mut emit);
            }
        }
    }

    fn hold(&mut self, bytes: &[u8]) {
        self.after_cr &= bytes.is_empty();
        self.too_large |= self.pending.len() + self.data.len() + bytes.len() > MAX_BYTES;
        if !self.too_large {
            self.pending.extend_from_slice(bytes);
        } else if self.pending.is_empty() {
            // One byte is enough to tell this line from the blank one that ends the event.
            self.pending.extend(bytes.first());
        }
    }

    fn end_line(&mut self, emit: &mut impl FnMut(Frame<'_>)) {
        if let Some(data) = self.pending.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
        } else if self.pending.is_empty() {
            emit(if self.too_large { Frame::Lost } else { Frame::Event(&self.data) });
            self.data.clear();
            self.too_large = false;
        }
        self.pending.clear();
    }
}
