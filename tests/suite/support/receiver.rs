use std::{
    io::Read,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, Uri},
};

use super::{Exported, Server};

/// An OTLP receiver over HTTP that keeps what it takes.
pub struct Receiver {
    pub server: Server,
    taken: Arc<Mutex<Exported>>,
}

impl Receiver {
    pub fn start() -> Self {
        Self::answering(|_, _| StatusCode::OK)
    }

    /// `answer` gets each request's path and headers. Only what it answers with 200 is taken.
    pub fn answering(
        answer: impl Fn(&str, &HeaderMap) -> StatusCode + Send + Sync + 'static,
    ) -> Self {
        let (answer, taken) = (Arc::new(answer), Arc::<Mutex<Exported>>::default());
        let sink = Arc::clone(&taken);
        let take = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let status = answer(uri.path(), &headers);
            let body = unpacked(&headers, &body);
            match (status, uri.path()) {
                (StatusCode::OK, "/v1/traces") => sink.lock().unwrap().take_traces(&body),
                (StatusCode::OK, "/v1/metrics") => sink.lock().unwrap().take_metrics(&body),
                (StatusCode::OK, _) => return StatusCode::NOT_FOUND,
                _ => {}
            }
            status
        };
        Self {
            server: Server::start(Router::new().fallback(take).layer(DefaultBodyLimit::disable())),
            taken,
        }
    }

    pub fn exported(&self) -> Exported {
        self.taken.lock().unwrap().clone()
    }
}

/// A request's body without its compression.
pub fn unpacked(headers: &HeaderMap, body: &[u8]) -> Vec<u8> {
    if headers.get("content-encoding").is_none_or(|encoding| encoding != "gzip") {
        return body.to_vec();
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(body).read_to_end(&mut plain).unwrap();
    plain
}
