use std::{cmp::Reverse, collections::BTreeMap};

use fastrand::Rng;

use super::*;
use crate::account::{hash::Key, same_response::MAX_KINDS, sums::Sums};

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Lines that collide in every way: on ids, response ids, models and counts.
fn tangle(random: &mut Rng, lines: usize, inputs: u64, has_unique_ids: bool) -> Vec<Record> {
    use Source::*;

    let responses = random.usize(1..4);
    let line = |number| {
        let id = if has_unique_ids || random.bool() { number } else { random.usize(..lines) };
        let counts = (random.u8(..4) > 0).then(|| (random.u64(1..=inputs), random.u64(1..3)));
        let source = pick(random, &[Request, Request, Fetch, Fetch, Replay, Span, Import]);
        let mut record = sighting(&id.to_string(), source, counts);
        record.state =
            record.state.min(pick(random, &[State::Measured, State::Measured, State::Partial]));
        record.cost_usd = record.cost_usd.filter(|_| random.u8(..5) > 0);
        record.response_id = long_id(random.usize(..responses)).filter(|_| random.u8(..8) > 0);
        record.request_model = Name::non_empty(pick(random, &["", "a", "b"]));
        record.response_model =
            Name::non_empty(pick(random, &["", "", "a-2026-01-01", "a-2026-02-02"]));
        record.usage_id = pick(random, &["agent", "poller"]).into();
        record.conversation_id = Name::non_empty(pick(random, &["", "one", "two"]));
        record.time = Timestamp::from_second(random.i64(0..5)).unwrap();
        record
    };
    (0..lines).map(line).collect()
}

/// The rules as the docs give them, applied once to all the lines, with nothing kept up to date.
fn naive_total(lines: &[Record]) -> Totals {
    let mut by_id = BTreeMap::<&Name, (Entry, Option<Key>)>::new();
    for line in lines {
        let (entry, response) = (Entry::of(line), Key::of_response(line));
        let combine =
            |known: &mut (Entry, _)| *known = (known.0.combine(entry), response.max(known.1));
        by_id.entry(&line.id).and_modify(combine).or_insert((entry, response));
    }
    let mut by_response = BTreeMap::<Option<Key>, Vec<Entry>>::new();
    by_id
        .into_values()
        .for_each(|(entry, response)| by_response.entry(response).or_default().push(entry));

    let mut sums = Sums::default();
    for (response, sightings) in by_response {
        let calls = if response.is_some() { naive_calls(sightings) } else { sightings };
        calls.iter().for_each(|call| sums.apply(1, call));
    }
    sums.totals()
}

fn naive_calls(sightings: Vec<Entry>) -> Vec<Entry> {
    let mut kinds = BTreeMap::<_, Vec<Entry>>::new();
    sightings
        .iter()
        .for_each(|entry| kinds.entry(Reverse(entry.traits())).or_default().push(*entry));
    let is_crowded = kinds.len() > MAX_KINDS;

    let mut calls: Vec<_> = sightings.into_iter().filter(|entry| entry.is_request()).collect();
    for kind in kinds.into_values().filter(|kind| !kind[0].is_request()) {
        let other = kind.into_iter().reduce(Entry::combine).unwrap();
        let has_same_input = |call: &Entry| call.input() == other.input();
        let possible = calls
            .iter_mut()
            .filter(|call| call.may_be(&other) && (!is_crowded || has_same_input(call)));
        match possible.max_by_key(|call| (has_same_input(call), call.rank())) {
            Some(call) => *call = call.combine(other),
            None => calls.push(other),
        }
    }
    calls
}

fn without_duplicates(mut summary: Summary) -> Summary {
    summary.total.duplicates = 0;
    summary.groups.iter_mut().for_each(|group| group.totals.duplicates = 0);
    summary
}

/// Few lines meet in every combination, and many take a response past [`MAX_KINDS`].
fn sizes(seed: u64) -> (usize, u64) {
    if seed.is_multiple_of(10) { (120, 12) } else { (2 + seed as usize % 12, 2) }
}

#[test]
fn any_order_and_any_repetition_give_the_naive_totals() {
    for seed in 0..1000 {
        let (mut random, (lines, inputs)) = (Rng::with_seed(seed), sizes(seed));
        let mut lines = tangle(&mut random, lines, inputs, false);
        let first = fold(&lines, Arrival::Read);
        assert_eq!(first.total, naive_total(&lines), "seed {seed}");

        random.shuffle(&mut lines);
        assert_eq!(fold(&lines, Arrival::Read), first, "seed {seed}");

        let copies: Vec<_> = lines.iter().filter(|_| random.bool()).cloned().collect();
        let duplicates = first.total.duplicates + copies.len() as u64;
        lines.extend(copies);
        random.shuffle(&mut lines);
        let repeated = fold(&lines, Arrival::Read);
        assert_eq!(repeated.total.duplicates, duplicates, "seed {seed}");
        assert_eq!(without_duplicates(repeated), without_duplicates(first), "seed {seed}");
    }
}

#[test]
fn the_process_that_made_the_calls_has_the_totals_of_one_that_reads_them() {
    for seed in 0..500 {
        let (mut random, (lines, inputs)) = (Rng::with_seed(seed), sizes(seed));
        let lines = tangle(&mut random, lines, inputs, true);
        assert_eq!(fold(&lines, Arrival::Own), fold(&lines, Arrival::Read), "seed {seed}");
    }
}

#[test]
fn calls_that_are_seen_in_many_ways_add_up_to_what_was_served() {
    for seed in 0..300 {
        let (mut random, mut lines, mut served) = (Rng::with_seed(seed), Vec::new(), (0, 0, 0));
        for call in 0..random.usize(1..20) {
            let (input, output) = (random.u64(1..9000), random.u64(2..900));
            served = (served.0 + 1, served.1 + input, served.2 + output);
            let ways = [
                (Source::Request, random.bool().then_some((input, output))),
                (Source::Fetch, Some((input, output))),
                (Source::Fetch, None),
                (Source::Span, Some((input, output / 2))),
                (Source::Import, Some((input, output))),
            ];
            for (way, (source, counts)) in
                ways.into_iter().enumerate().filter(|(way, _)| *way < 2 || random.bool())
            {
                lines.push(Record {
                    response_id: long_id(call),
                    ..sighting(&format!("{call}-{way}"), source, counts)
                });
            }
        }
        random.shuffle(&mut lines);

        let total = fold(&lines, Arrival::Read).total;
        let found = (total.calls, total.input_tokens.unwrap(), total.output_tokens.unwrap());
        assert_eq!((found, total.coverage), (served, Coverage::Complete), "seed {seed}");
        assert_eq!(total.cost_usd, Some(Usd::from_cents(served.1 + served.2)), "seed {seed}");
    }
}

#[test]
fn a_fetch_joins_the_request_that_has_its_counts_in_all_six_orders() {
    let counts = Some((900, 100));
    let lines = [
        ("a", Source::Request, counts),
        ("b", Source::Request, None),
        ("c", Source::Fetch, counts),
    ]
    .map(|(id, source, counts)| Record { response_id: long_id(1), ..sighting(id, source, counts) });
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let total = fold(order.map(|line| &lines[line]), Arrival::Read).total;
        assert_eq!(
            (total.calls, total.counts().total(), total.coverage),
            (2, 1000, Coverage::Partial),
            "{order:?}"
        );
    }
}

#[test]
fn bounded_books_remember_the_latest_responses_and_keep_every_total() {
    let (mut books, calls) = (Books::bounded(Breakdown::by_usage_id(), 65_536), 200_000);
    let mut see = |source, number| {
        let record = Record { response_id: long_id(number), ..sighting("", source, Some((1, 1))) };
        books.enter(&Line::Record(record), Arrival::Own);
    };
    (0..calls).for_each(|number| see(Source::Request, number));
    (calls - 65_536..calls).for_each(|number| see(Source::Fetch, number));
    see(Source::Fetch, 0);

    let total = books.tally.summary().total;
    assert_eq!((total.calls, total.duplicates), (calls as u64 + 1, 65_536));
}

#[test]
fn bounded_books_remember_the_latest_responses_however_many_calls_share_an_id() {
    for calls_with_one_id in 0..200 {
        let mut books = Books::bounded(Breakdown::by_usage_id(), 10);
        let mut see = |source, number| {
            let record =
                Record { response_id: long_id(number), ..sighting("", source, Some((1, 1))) };
            books.enter(&Line::Record(record), Arrival::Own);
        };
        for _ in 0..calls_with_one_id {
            see(Source::Request, 0);
        }
        for source in [Source::Request, Source::Fetch] {
            for number in 1..=3 {
                see(source, number);
            }
        }
        assert_eq!(books.tally.summary().total.calls, calls_with_one_id + 3);
    }
}
