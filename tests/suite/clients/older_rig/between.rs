//! What the two real versions cannot show, on spans that are written as rig 0.37 to 0.43 write them.

use tracing::{field::Empty, info_span};

use super::{CACHE_READ, Figure, INPUT, OUTPUT, cost, metered, rates};

/// A span with 2,000 tokens of input and 100 of output.
macro_rules! figure {
    ($target:literal, $name:literal, $provider:expr, read: $read:literal, thoughts: $thoughts:literal $($more:tt)*) => {{
        let metered = metered(rates());
        drop(info_span!(
            target: $target,
            $name,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = $provider,
            gen_ai.response.model = "scripted",
            gen_ai.usage.input_tokens = 2000,
            gen_ai.usage.output_tokens = 100,
            gen_ai.usage.cache_read.input_tokens = $read,
            gen_ai.usage.cache_creation.input_tokens = 0,
            gen_ai.usage.reasoning_tokens = $thoughts
            $($more)*
        ));
        Figure::of(&metered.total())
    }};
}

#[test]
fn anthropics_input_leaves_out_the_cache_until_043() {
    let apart = || Figure::Exact(cost(&[(2000, INPUT), (1500, CACHE_READ), (100, OUTPUT)]));
    let within = || Figure::Exact(cost(&[(500, INPUT), (1500, CACHE_READ), (100, OUTPUT)]));
    assert_eq!(figure!("rig::completions", "chat", "anthropic", read: 1500, thoughts: 0), apart());
    assert_eq!(
        figure!("rig::agent_chat", "chat_streaming", Empty, read: 1500, thoughts: 0, gen_ai.response.id = "msg_1"),
        apart()
    );
    assert_eq!(
        figure!("app", "chat", "anthropic", read: 1500, thoughts: 0, rig.completion_parent = true),
        apart()
    );
    assert_eq!(
        figure!("rig::completions", "chat", "anthropic", read: 1500, thoughts: 0, rig.provider_request_id = Empty),
        within()
    );
    assert_eq!(figure!("app", "chat", "anthropic", read: 1500, thoughts: 0), within());
}

#[test]
fn geminis_thoughts_are_added_to_its_output() {
    assert_eq!(
        figure!("rig::completions", "generate_content", "gcp.gemini", read: 1500, thoughts: 40),
        Figure::Exact(cost(&[(500, INPUT), (1500, CACHE_READ), (140, OUTPUT)]))
    );
}

#[test]
fn a_span_that_may_have_lost_counts_is_a_lower_bound() {
    let least = || Figure::AtLeast(cost(&[(2000, CACHE_READ), (100, OUTPUT)]));
    assert_eq!(
        figure!("rig::completions", "interactions", "gcp.gemini", read: 0, thoughts: 0),
        least()
    );
    assert_eq!(figure!("rig::agent_chat", "chat", "gcp.gemini", read: 0, thoughts: 0), least());
    assert_eq!(figure!("rig::agent_chat", "chat", Empty, read: 0, thoughts: 0), least());
    assert_eq!(figure!("rig::completions", "chat", "minimax", read: 0, thoughts: 0), least());
}

#[test]
fn counts_that_rig_may_overstate_are_an_upper_bound() {
    let as_written = cost(&[(2000, INPUT), (100, OUTPUT)]);
    assert_eq!(
        figure!("rig::completions", "chat", "openrouter", read: 0, thoughts: 0),
        Figure::Between(cost(&[(2000, CACHE_READ), (100, OUTPUT)]), as_written)
    );
    assert_eq!(
        figure!("rig::completions", "chat", "cohere", read: 0, thoughts: 0),
        Figure::Between(cost(&[]), as_written)
    );
}

#[test]
fn the_totals_of_a_run_are_no_call_until_043_puts_its_turns_beneath_it() {
    macro_rules! calls {
        ($target:literal) => {{
            let metered = metered(rates());
            drop(info_span!(
                target: $target,
                "invoke_agent",
                gen_ai.operation.name = "invoke_agent",
                gen_ai.usage.input_tokens = 2000,
                gen_ai.usage.output_tokens = 100,
            ));
            metered.total().calls
        }};
    }
    assert_eq!(calls!("rig_core::agent::prompt_request"), 0);
    assert_eq!(calls!("rig_core::agent::runner"), 0);
    assert_eq!(calls!("rig_agent::agent::runner"), 0);
    assert_eq!(calls!("rig_agent::agent::telemetry"), 1);
}
