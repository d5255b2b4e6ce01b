use fastrand::Rng;

use super::*;
use crate::{
    account::nesting::{ChildProcess, Finished, Role, Tokens, decide},
    model::{Outcome, Sighting, Timing},
};

const CHAT: Role = Role::Inference { embedding: false };

struct Span {
    role: Role,
    own: Option<Record>,
    children: Vec<Span>,
}

fn span(role: Role, own: Option<Record>, children: impl IntoIterator<Item = Span>) -> Span {
    Span { role, own, children: children.into_iter().collect() }
}

fn tap(counts: Option<(u64, u64)>) -> Span {
    span(CHAT, Some(sighting("tap", Source::Request, counts)), [])
}

fn claim(role: Role, counts: Option<(u64, u64)>, children: impl IntoIterator<Item = Span>) -> Span {
    span(role, Some(sighting("span", Source::Span, counts)), children)
}

#[derive(Default)]
struct Settled {
    calls: Vec<Record>,
    unattributed: usize,
    /// The spans that are open, outermost first.
    open: Vec<(Role, Attempts<Sighting>)>,
}

impl Settled {
    fn of(root: Span) -> Self {
        let mut settled = Self::default();
        settled.settle(root);
        settled
    }

    fn settle(&mut self, Span { role, own, children }: Span) -> Tokens {
        self.open.push((role, Attempts::default()));
        let mut counted =
            children.into_iter().fold(Tokens::default(), |sum, child| sum.plus(self.settle(child)));
        let (_, attempts) = self.open.pop().unwrap();
        let wrapper =
            role.wrapper(self.open.iter_mut().rev().map(|(role, attempts)| (attempts, *role)));
        let own = own.map(|record| Sighting::new(record, Timing::default()));
        let (has_wrapper, child_process) = (wrapper.is_some(), ChildProcess::None);
        let decision =
            decide(Finished { role, own, attempts, counted, has_wrapper, child_process });

        self.unattributed += usize::from(decision.is_unattributed);
        let earlier = wrapper.and_then(|attempts| attempts.extend(decision.for_wrapper));
        for call in earlier.into_iter().chain(decision.calls.into_iter().flatten()) {
            counted = counted.plus(Tokens::of(&call));
            self.calls.push(call.record);
        }
        counted
    }

    fn inputs(&self) -> Vec<Option<u64>> {
        self.calls.iter().map(|call| call.input_tokens).collect()
    }
}

#[test]
fn each_attempt_is_a_call_and_their_wrapper_completes_only_the_last() {
    let mut refused = tap(None);
    refused.own.as_mut().unwrap().outcome = Outcome::Error;
    let settled = Settled::of(claim(CHAT, Some((100, 20)), [refused, tap(None)]));
    assert_eq!((settled.inputs(), settled.unattributed), (vec![None, Some(100)], 0));
}

#[test]
fn a_tap_that_withdrew_passes_its_attempts_on() {
    let settled = Settled::of(claim(CHAT, None, [span(CHAT, None, [tap(None)])]));
    assert_eq!(settled.inputs(), [None]);
}

#[test]
fn what_a_tool_spends_is_no_attempt_of_the_call_that_ran_it() {
    let settled =
        Settled::of(claim(CHAT, Some((100, 20)), [claim(Role::Tool, None, [tap(Some((7, 1)))])]));
    assert_eq!(settled.inputs(), [Some(7), Some(100)]);
}

#[test]
fn an_agent_that_claims_more_than_its_calls_adds_nothing_and_is_noted() {
    let settled = Settled::of(claim(Role::Agent, Some((101, 20)), [tap(Some((100, 20)))]));
    assert_eq!((settled.inputs(), settled.unattributed), (vec![Some(100)], 1));
}

/// One response, seen by a tap and by any number of spans and taps around it.
fn wrapped_call(random: &mut Rng, counts: (u64, u64)) -> Span {
    (0..random.usize(..5)).fold(tap(Some(counts)), |inner, _| match random.u8(..5) {
        0 => span(Role::Scope, None, [inner]),
        1 => span(CHAT, None, [inner]),
        2 => Span { children: vec![inner], ..tap(Some(counts)) },
        3 => claim(CHAT, None, [inner]),
        _ => claim(CHAT, Some(counts), [inner]),
    })
}

/// Agents and tools, which may repeat the sum of what is beneath them. Adds to `served` as it goes.
fn work(random: &mut Rng, depth: u8, served: &mut Vec<(u64, u64)>) -> Span {
    if depth == 0 || random.u8(..3) == 0 {
        served.push((random.u64(1..9000), random.u64(1..900)));
        return wrapped_call(random, served[served.len() - 1]);
    }
    let first = served.len();
    let children: Vec<_> =
        (0..random.usize(1..4)).map(|_| work(random, depth - 1, served)).collect();
    let sum = served[first..].iter().fold((0, 0), |sum, call| (sum.0 + call.0, sum.1 + call.1));
    claim(
        if random.bool() { Role::Agent } else { Role::Tool },
        random.bool().then_some(sum),
        children,
    )
}

#[test]
fn any_tree_of_spans_gives_one_call_for_each_response() {
    for seed in 0..1000 {
        let mut served = Vec::new();
        let settled = Settled::of(work(&mut Rng::with_seed(seed), 3, &mut served));
        let counts = |call: &Record| (call.input_tokens.unwrap(), call.output_tokens.unwrap());
        let counted: Vec<_> = settled.calls.iter().map(counts).collect();
        assert_eq!((counted, settled.unattributed), (served, 0), "seed {seed}");
    }
}
