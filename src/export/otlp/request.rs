//! The body of one OTLP request, and the cutting of an export into requests that receivers take.
//!
//! The messages for spans and for metrics have the same layout. So one set of types reads both, and
//! leaves each span or metric as the bytes that it is.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use http::header;
use prost::Message;

use super::fault::{Failure, Rejection};

/// gRPC receivers take 4 MiB by default, however well that compresses.
const MAX_BYTES: usize = 3 << 20;

#[derive(Default)]
pub(super) struct Request {
    pub(super) body: Bytes,
    pub(super) is_gzipped: bool,
    /// The length of the body without compression.
    pub(super) plain_bytes: usize,
    /// How many spans or metrics it has.
    pub(super) items: u64,
}

#[derive(Message)]
struct Export {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<OfResource>,
}

#[derive(Message)]
struct OfResource {
    #[prost(bytes = "bytes", tag = "1")]
    resource: Bytes,
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<OfScope>,
    #[prost(string, tag = "3")]
    schema_url: String,
}

#[derive(Message)]
struct OfScope {
    #[prost(bytes = "bytes", tag = "1")]
    scope: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    items: Vec<Bytes>,
    #[prost(string, tag = "3")]
    schema_url: String,
}

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected: i64,
    #[prost(string, tag = "2")]
    explanation: String,
}

impl Request {
    /// Turns what an exporter has made into one request, or into several if it is too large.
    pub(super) fn split(exported: http::Request<Bytes>) -> io::Result<Vec<Self>> {
        let is_gzipped = exported.headers().contains_key(header::CONTENT_ENCODING);
        let body = exported.into_body();
        let plain = if is_gzipped { gunzip(&body)?.into() } else { body.clone() };
        let plain_bytes = plain.len();
        let export = Export::decode(plain)?;
        if plain_bytes <= MAX_BYTES {
            return Ok(vec![Self { body, is_gzipped, plain_bytes, items: export.items() }]);
        }
        export.parts().iter().map(|part| Self::encode(part, is_gzipped)).collect()
    }

    fn encode(export: &Export, is_gzipped: bool) -> io::Result<Self> {
        let plain = export.encode_to_vec();
        let plain_bytes = plain.len();
        let body = if is_gzipped { gzip(&plain)? } else { plain };
        Ok(Self { body: body.into(), is_gzipped, plain_bytes, items: export.items() })
    }
}

impl Export {
    fn items(&self) -> u64 {
        let scopes = self.resources.iter().flat_map(|resource| &resource.scopes);
        scopes.map(|scope| scope.items.len() as u64).sum()
    }

    fn parts(&self) -> Vec<Self> {
        let mut parts = Vec::new();
        for resource in &self.resources {
            for scope in &resource.scopes {
                for items in chunks_that_fit(&scope.items) {
                    let scope = OfScope {
                        scope: scope.scope.clone(),
                        items,
                        schema_url: scope.schema_url.clone(),
                    };
                    let resource = OfResource {
                        resource: resource.resource.clone(),
                        scopes: vec![scope],
                        schema_url: resource.schema_url.clone(),
                    };
                    parts.push(Self { resources: vec![resource] });
                }
            }
        }
        parts
    }
}

/// Groups items into runs of at most [`MAX_BYTES`]. A larger item gets a run to itself, so that no
/// other is lost if the receiver refuses it.
fn chunks_that_fit(items: &[Bytes]) -> Vec<Vec<Bytes>> {
    let mut runs: Vec<Vec<Bytes>> = Vec::new();
    let mut bytes_in_last = 0;
    for item in items {
        bytes_in_last += item.len();
        match runs.last_mut() {
            Some(last) if bytes_in_last <= MAX_BYTES => last.push(item.clone()),
            _ => {
                runs.push(vec![item.clone()]);
                bytes_in_last = item.len();
            }
        }
    }
    runs
}

/// A receiver that takes a request may still say that it dropped some of the data.
pub(super) fn judge_success(response: &[u8]) -> Result<(), Rejection> {
    match Response::decode(response).unwrap_or_default().partial_success {
        Some(PartialSuccess { rejected, explanation }) if rejected > 0 => {
            Err(Rejection { explanation, ..Failure::Rejected(rejected.unsigned_abs()).into() })
        }
        _ => Ok(()),
    }
}

pub(super) fn gunzip(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    GzDecoder::new(packed).read_to_end(&mut plain)?;
    Ok(plain)
}

fn gzip(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut packed = Vec::new();
    GzEncoder::new(plain, Compression::fast()).read_to_end(&mut packed)?;
    Ok(packed)
}
