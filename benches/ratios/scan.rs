//! Reading usage out of a response.

use std::borrow::Cow;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tracing_llm::Format;
use tracing_subscriber::{layer::SubscriberExt, registry};

use crate::{
    clocks::timed,
    common::streams::{FORMATS, INPUT, chunks, find_line_ends, scan},
    take_turns,
};

/// Runs `work` with the layer and no export, and checks that each call had its input, but for so many
/// that were read in another format than their own.
fn metered(misread_calls: u64, work: impl FnOnce()) {
    let (layer, telemetry) = tracing_llm::builder().ignore_env().build().unwrap();
    tracing::subscriber::with_default(registry().with(layer), work);
    let total = telemetry.reader().summary().total;
    assert_eq!(total.input_tokens, Some((total.calls - misread_calls) * INPUT));
}

pub fn beside_memchr() {
    metered(0, || {
        for format in FORMATS {
            let chunks = chunks(format, 500);
            take_turns(
                &format!("A stream of 500 chunks, {format:?}"),
                500,
                10,
                [
                    ("`memchr` for line ends", &mut || {
                        timed(|| [(); 10].map(|()| find_line_ends(&chunks)))
                    }),
                    ("scanned", &mut || timed(|| [(); 10].map(|()| scan(format, &chunks)))),
                ],
            );
        }
    });
}

/// What a careful engineer would write for OpenAI Chat: it borrows, and skips what it does not need.
#[derive(Deserialize)]
#[expect(dead_code, reason = "a meter needs them, and the comparison does not")]
struct Body<'a> {
    #[serde(borrow)]
    id: Option<&'a str>,
    #[serde(borrow)]
    model: Cow<'a, str>,
    #[serde(borrow, default)]
    choices: Vec<Choice<'a>>,
    usage: Option<Counts>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "a meter needs it, and the comparison does not")]
struct Choice<'a> {
    finish_reason: Option<&'a str>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: u64,
}

fn input_of(json: &str) -> Option<u64> {
    Some(serde_json::from_str::<Body>(json).ok()?.usage?.prompt_tokens)
}

/// One case for each of the scanner's three ways of reading.
pub fn beside_borrowed_structs() {
    const ROUNDS: usize = 500;

    let alike = chunks(Format::OpenAiChat, 500);
    // No event is like the one before it, so each is indexed.
    let numbered = |(number, chunk): (usize, &String)| {
        chunk.replace("\"logprobs\":null", &format!("\"n\":{number}"))
    };
    let unlike: Vec<_> = alike.iter().enumerate().map(numbered).collect();
    let vector: Vec<_> = (0..1536).map(|at| f64::from(at * 7919 % 100_003) / 1e7).collect();
    let data = vec![json!({"index": 0, "embedding": vector}); 200];
    let embeddings =
        json!({"data": data, "model": "an-embedder", "usage": {"prompt_tokens": INPUT}})
            .to_string();

    // Of each of the two streams, in each round and in the warm-up.
    metered(2 * (ROUNDS as u64 + 1), || {
        for (title, chunks) in
            [("A stream of like events", &alike), ("A stream of unlike events", &unlike)]
        {
            let parse = || {
                let lines = chunks.iter().flat_map(|chunk| chunk.lines());
                let inputs = lines.filter_map(|line| input_of(line.strip_prefix("data: ")?));
                assert_eq!(inputs.max(), Some(INPUT));
            };
            take_turns(
                title,
                ROUNDS,
                1,
                [
                    ("borrowed structs", &mut || timed(parse)),
                    ("scanned", &mut || timed(|| scan(Format::OpenAiChat, chunks))),
                    // These rules ask of an event about as little as the structs do.
                    ("each indexed, and asked as little", &mut || {
                        timed(|| scan(Format::OpenAiEmbeddings, chunks))
                    }),
                ],
            );
        }
        take_turns(
            "A body of 200 embeddings",
            50,
            1,
            [
                ("borrowed structs, on the whole body", &mut || {
                    timed(|| assert_eq!(input_of(&embeddings), Some(INPUT)))
                }),
                ("scanned, 16 KiB at a time", &mut || {
                    timed(|| scan(Format::OpenAiEmbeddings, embeddings.as_bytes().chunks(16 << 10)))
                }),
            ],
        );
    });
}
