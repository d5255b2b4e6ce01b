//! Ends a call with what genai returns.

use genai::{Error, chat, webc};
use serde_json::Value;

use crate::{
    adapter::failure,
    call::Call,
    model::{Ending, NOT_SENT, Usage},
};

/// Ends a call that is not streamed. `response` is genai's raw body and its counts. The adapter asked
/// for that body, so it is removed again unless the application wanted it too.
pub(super) fn finish(
    mut call: Call,
    response: Result<(&mut Option<Value>, &chat::Usage), &mut Error>,
    keeps_body: bool,
) {
    let (body, counts) = match response {
        Ok(response) => response,
        Err(error) => return fail(&mut call, error),
    };
    if let Some(body) = body {
        call.feed(body.to_string().as_bytes());
    }
    if !keeps_body {
        *body = None;
    }
    call.usage(usage(counts));
}

/// genai's own counts, which stand in only where the response itself gave us none.
pub(super) fn usage(counts: &chat::Usage) -> Usage {
    let count = |count: Option<i32>| count?.try_into().ok().filter(|count| *count > 0);
    let input = &counts.prompt_tokens_details;
    let output = &counts.completion_tokens_details;
    Usage {
        input_tokens: count(counts.prompt_tokens),
        cache_read_tokens: count(input.as_ref().and_then(|input| input.cached_tokens)),
        cache_write_tokens: count(input.as_ref().and_then(|input| input.cache_creation_tokens)),
        output_tokens: count(counts.completion_tokens),
        reasoning_tokens: count(output.as_ref().and_then(|output| output.reasoning_tokens)),
        ..Usage::default()
    }
}

pub(super) fn fail(call: &mut Call, error: &Error) {
    let ending = match error {
        Error::WebModelCall { webc_error, .. } => web_ending(call, webc_error),
        Error::WebStream { error, .. } => match error.downcast_ref() {
            Some(error) => return fail(call, error),
            None => Ending::Failed(failure::code(&**error)),
        },
        Error::HttpError { status, headers, body, .. } => {
            call.head(*status, headers);
            feed_whole_body(call, body)
        }
        // The provider answered, and billed, but genai could not use the answer.
        Error::ChatResponseGeneration { response_body, .. } => {
            feed_whole_body(call, &response_body.to_string())
        }
        Error::ChatReqHasNoMessages { .. }
        | Error::LastChatMessageIsNotUser { .. }
        | Error::MessageRoleNotSupported { .. }
        | Error::MessageContentTypeNotSupported { .. }
        | Error::JsonModeWithoutInstruction
        | Error::RequiresApiKey { .. }
        | Error::NoAuthResolver { .. }
        | Error::NoAuthData { .. }
        | Error::ModelMapperFailed { .. }
        | Error::Resolver { .. }
        | Error::AdapterNotSupported { .. }
        | Error::CacheBreakpointNoEligibleContent { .. } => Ending::Failed(NOT_SENT),
        _ => Ending::Failed("_OTHER"),
    };
    call.end(ending);
}

fn web_ending(call: &mut Call, error: &webc::Error) -> Ending {
    match error {
        webc::Error::ResponseFailedStatus { status, headers, body } => {
            call.head(*status, headers);
            feed_whole_body(call, body)
        }
        webc::Error::ResponseFailedNotJson { body, .. }
        | webc::Error::ResponseFailedInvalidJson { body, .. } => feed_whole_body(call, body),
        webc::Error::Reqwest(error) => Ending::Failed(failure::code(error)),
        webc::Error::JsonValueExt(_) => Ending::Failed("_OTHER"),
    }
}

fn feed_whole_body(call: &mut Call, body: &str) -> Ending {
    call.feed(body.as_bytes());
    Ending::Complete
}
