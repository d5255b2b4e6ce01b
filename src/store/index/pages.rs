//! Files that notice their own damage: each kibibyte is followed by its checksum.
//!
//! The tables above this layer trust every byte. Without it, a flipped bit would be a wrong total.

use std::{
    fs::File,
    io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write},
};

use xxhash_rust::xxh3::xxh3_64;

const PAGE_BYTES: usize = 1024;
const CHECKSUM_BYTES: usize = 4;
const STORED_PAGE_BYTES: usize = PAGE_BYTES + CHECKSUM_BYTES;

/// A table's block lies within this many pages, so one read of the file serves a look-up.
const PAGES_PER_READ: usize = 6;

/// Keeps the buffers small when a long value is read.
const MAX_PAGES_PER_READ: usize = 64;

const WRITE_BUFFER_BYTES: usize = 128 << 10;

/// The file's id and the page's number count too, so a page that is in the wrong place is damage.
fn checksum(file_id: u64, page_number: u64, page: &[u8]) -> [u8; CHECKSUM_BYTES] {
    ((xxh3_64(page) ^ file_id.wrapping_add(page_number)) as u32).to_le_bytes()
}

pub(super) struct PageWriter {
    file: BufWriter<File>,
    file_id: u64,
    page: Vec<u8>,
    page_number: u64,
}

impl PageWriter {
    pub(super) fn new(file: File, file_id: u64) -> Self {
        let file = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
        Self { file, file_id, page: Vec::with_capacity(PAGE_BYTES), page_number: 0 }
    }

    /// Writes the last page, which may be short. Returns the length of the file.
    pub(super) fn finish(mut self) -> io::Result<u64> {
        if !self.page.is_empty() {
            self.write_page()?;
        }
        self.file.flush()?;
        self.file.stream_position()
    }

    fn write_page(&mut self) -> io::Result<()> {
        self.file.write_all(&self.page)?;
        self.file.write_all(&checksum(self.file_id, self.page_number, &self.page))?;
        self.page.clear();
        self.page_number += 1;
        Ok(())
    }
}

impl Write for PageWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(PAGE_BYTES - self.page.len());
        self.page.extend_from_slice(&bytes[..taken]);
        if self.page.len() == PAGE_BYTES {
            self.write_page()?;
        }
        Ok(taken)
    }

    /// Only the last page may be short, so an unfinished one waits for [`PageWriter::finish`].
    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Reads and seeks in what a [`PageWriter`] was given.
pub(super) struct PageReader {
    file: File,
    file_id: u64,
    file_bytes: u64,
    position: u64,
    /// The pages that were read last, with their checksums, and the number of the first.
    pages: Vec<u8>,
    first_page: u64,
}

impl PageReader {
    pub(super) fn new(file: File, file_id: u64, file_bytes: u64) -> Self {
        Self { file, file_id, file_bytes, position: 0, pages: Vec::new(), first_page: 0 }
    }

    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// Without the checksums.
    fn length(&self) -> u64 {
        let pages = self.file_bytes.div_ceil(STORED_PAGE_BYTES as u64);
        self.file_bytes.saturating_sub(pages * CHECKSUM_BYTES as u64)
    }

    fn load(&mut self, first_page: u64, pages: usize) -> io::Result<()> {
        let start = first_page * STORED_PAGE_BYTES as u64;
        let length = (self.file_bytes - start).min((pages * STORED_PAGE_BYTES) as u64);
        // If anything fails, no unchecked page is left behind.
        let mut stored = std::mem::take(&mut self.pages);
        stored.resize(length as usize, 0);
        self.file.seek(SeekFrom::Start(start))?;
        self.file.read_exact(&mut stored)?;
        for (page, number) in stored.chunks(STORED_PAGE_BYTES).zip(first_page..) {
            let (content, found) = page.split_last_chunk().ok_or(ErrorKind::InvalidData)?;
            if *found != checksum(self.file_id, number, content) {
                return Err(ErrorKind::InvalidData.into());
            }
        }
        self.pages = stored;
        self.first_page = first_page;
        Ok(())
    }
}

impl Read for PageReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.length() {
            return Ok(0);
        }
        let page_number = self.position / PAGE_BYTES as u64;
        let loaded_pages = self.pages.len().div_ceil(STORED_PAGE_BYTES) as u64;
        if !(self.first_page..self.first_page + loaded_pages).contains(&page_number) {
            let pages = (buffer.len() / PAGE_BYTES).clamp(PAGES_PER_READ, MAX_PAGES_PER_READ);
            self.load(page_number, pages)?;
        }
        let page_start = (page_number - self.first_page) as usize * STORED_PAGE_BYTES;
        let page_end = self.pages.len().min(page_start + STORED_PAGE_BYTES) - CHECKSUM_BYTES;
        let start = page_start + (self.position % PAGE_BYTES as u64) as usize;
        let read = (&self.pages[start..page_end]).read(buffer)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for PageReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.length().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(ErrorKind::InvalidData)?;
        Ok(self.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(content: &[u8]) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = PageWriter::new(file.reopen().unwrap(), 7);
        writer.write_all(content).unwrap();
        writer.finish().unwrap();
        std::fs::read(file).unwrap()
    }

    fn read_from(stored: &[u8], position: usize) -> io::Result<Vec<u8>> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(stored).unwrap();
        let mut reader = PageReader::new(file, 7, stored.len() as u64);
        let mut content = Vec::new();
        reader.seek(SeekFrom::Start(position as u64))?;
        reader.read_to_end(&mut content)?;
        Ok(content)
    }

    #[test]
    fn what_was_written_is_read_from_any_position_and_any_changed_byte_is_noticed() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [1, PAGE_BYTES - 1, PAGE_BYTES, PAGE_BYTES + 1, 100_000] {
            let content: Vec<u8> = (0..length).map(|_| random.u8(..)).collect();
            let mut stored = written(&content);
            let position = random.usize(..length);
            assert_eq!(read_from(&stored, position).unwrap(), content[position..]);

            let place = random.usize(..stored.len());
            stored[place] ^= 1;
            assert_eq!(read_from(&stored, 0).unwrap_err().kind(), ErrorKind::InvalidData);
        }
    }
}
