//! The requests that create a batch, ask after one, or may download its results.

use percent_encoding::percent_decode_str;

use super::{Endpoint, Format, HINTS, Route, decode};
use crate::{model::Name, provider};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct BatchRoute {
    /// The id of the batch, or of the file or folder.
    pub place: Option<Name>,
    pub content: BatchContent,
    /// The provider, where the host does not tell it, as that of a storage bucket does not.
    pub provider: Option<&'static str>,
}

/// What the response to such a request holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum BatchContent {
    /// How one batch or several are doing, perhaps with the results.
    #[default]
    Status,
    Results,
    /// Any file, which may be all of a batch's results.
    AnyFile,
    /// One of the files that a cloud's job leaves in a folder.
    Object,
}

impl Endpoint<'_> {
    /// The route of a `POST` that creates a batch, or adds requests to one.
    pub(super) fn batch_creation(self) -> Option<Route> {
        let (base, last) = self.pop();
        let batch = match last {
            "model-invocation-job" if self.is_bedrock() => {
                BatchRoute { provider: Some("aws.bedrock"), ..BatchRoute::default() }
            }
            _ if self.is_batch_collection() => BatchRoute::default(),
            // xAI's batch is created empty.
            "requests" if base.pop().0.is_batch_collection() => {
                BatchRoute { place: decode(base.pop().1), ..BatchRoute::default() }
            }
            _ => {
                let (model, method) = last.rsplit_once(':')?;
                if !matches!(method, "batchGenerateContent" | "asyncBatchEmbedContent") {
                    return None;
                }
                return Some(Route { model: decode(model), ..Route::new(Format::Batch) });
            }
        };
        Some(Route { batch, ..Route::new(Format::Batch) })
    }

    /// Whether a `POST` uploads a file that a batch could be made of.
    #[cfg(feature = "_adapter")]
    pub(super) fn is_upload(self) -> bool {
        let (base, last) = self.pop();
        last == "files" && base.has_batches()
    }

    /// The route of a `GET` that asks for a batch's status, or may download its results.
    pub(super) fn batch_fetch(self) -> Option<Route> {
        let (base, last) = self.pop();
        let (outer, parent) = base.pop();
        let at =
            |place, content| Some(BatchRoute { place: decode(place), content, provider: None });
        let batch = match last {
            "results" if outer.is_batch_collection() => at(parent, BatchContent::Results),
            "content" if outer.pop().1 == "files" && outer.pop().0.has_batches() => {
                at(parent, BatchContent::AnyFile)
            }
            _ if parent == "files" && outer.has_batches() => {
                at(last.strip_suffix(":download")?, BatchContent::AnyFile)
            }
            _ if base.is_batch_collection() => at(last, BatchContent::Status),
            // Gemini's list has each batch's results inside it, and is not read.
            _ if self.is_batch_collection() && !parent.starts_with("v1beta") => {
                at("", BatchContent::Status)
            }
            _ => self.cloud_object(),
        };
        Some(Route { fetch: true, batch: batch?, ..Route::new(Format::Batch) })
    }

    /// A file of results in Amazon S3 or Google's Cloud Storage, which is known by the name that
    /// Bedrock or Vertex AI gives it.
    fn cloud_object(self) -> Option<BatchRoute> {
        let provider = if self.path.ends_with(".jsonl.out")
            || self.path.ends_with("manifest.json.out")
        {
            "aws.bedrock"
        } else if self.host.ends_with("storage.googleapis.com") && self.path.contains("prediction")
        {
            "gcp.vertex_ai"
        } else {
            return None;
        };
        let path = percent_decode_str(self.path).decode_utf8_lossy();
        let place = path.rsplit('/').nth(1).and_then(Name::non_empty);
        Some(BatchRoute { place, content: BatchContent::Object, provider: Some(provider) })
    }

    fn is_batch_collection(self) -> bool {
        let (base, last) = self.pop();
        let (outer, parent) = base.pop();
        match (parent, last) {
            ("messages", "batches") | ("batch", "jobs") => outer.has_batches(),
            (_, "batches") => base.has_batches(),
            (_, "batchPredictionJobs") => true,
            _ => false,
        }
    }

    /// Whether this is the base URL of an LLM API. Shippers and payment services have batches too.
    fn has_batches(self) -> bool {
        let is_versioned = matches!(self.pop().1, "v1" | "v1beta" | "v1alpha" | "openai");
        is_versioned
            && (self.provider().is_some() || provider::is_local(self.host) || self.mentions(&HINTS))
    }

    fn is_bedrock(self) -> bool {
        self.mentions(&["bedrock"]) || provider::is_local(self.host)
    }
}
