use fastrand::Rng;

use super::*;

#[test]
fn each_watch_comes_due_with_the_call_that_takes_its_scope_past_its_limit() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let mut books = Books::new(Breakdown::by_usage_id());
        let (mut spending, mut watches) =
            (RecentSpending::new(Default::default()), Watches::default());
        // A token costs a cent, so both units have the same limits. Scope 2 is all calls.
        let mut waiting = Vec::new();
        for number in 0..30 {
            let (limit, scope) = (random.u64(..60), random.usize(..3));
            let budget = if random.bool() {
                Budget::tokens(limit)
            } else {
                Budget::cost(Usd::from_cents(limit))
            };
            let budget = if scope < 2 { budget.for_usage_id(&scope.to_string()) } else { budget };
            let id = watches.add(budget, number);
            match random.u8(..4) {
                0 => assert_eq!(watches.remove(id), Some(number)),
                _ => waiting.push((number, limit, scope)),
            }
        }

        let mut spent = [0; 3];
        for _ in 0..12 {
            let (tokens, scope) = (random.u64(..9), random.usize(..2));
            let record = Record {
                usage_id: scope.to_string().into(),
                ..sighting("", Source::Request, Some((tokens, 0)))
            };
            (spent[scope], spent[2]) = (spent[scope] + tokens, spent[2] + tokens);
            books.enter(&Line::Record(record), Arrival::Own);
            spending.apply(books.last_change());
            let mut due = Vec::new();
            for account in Layout::default().accounts_in(books.last_change()) {
                watches.take_exceeded(account.scope, spending.get(account), &mut due);
            }
            due.sort_unstable();

            let exceeded = waiting.extract_if(.., |(_, limit, scope)| spent[*scope] > *limit);
            assert_eq!(due, exceeded.map(|(number, ..)| number).collect::<Vec<_>>(), "seed {seed}");
        }
    }
}
