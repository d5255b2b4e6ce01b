//! The meter under seeded events, against a model that keeps every call and sums them all each time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use fastrand::Rng;
use jiff::{Timestamp, tz::TimeZone};

use super::*;
use crate::{
    account::{Digest, Dimension, Limit},
    model::{Source, State, Usage},
};

const TENANTS: [&str; 3] = ["acme", "globex", "initech"];
const DAYS: [&str; 3] = ["2027-01-01T12:00:00Z", "2027-01-02T12:00:00Z", "2031-06-01T12:00:00Z"];
const DAILY_TOKENS: i64 = 60;
const OVERALL_TOKENS: i64 = 400;
const WAIT: Duration = Duration::from_secs(30);

fn tokens(tokens: i64) -> Amount {
    Amount { pico: 0, tokens }
}

/// One for each tenant and day, and one for all calls.
fn rules() -> [Rule; 2] {
    [
        Rule::new(Budget::tokens(DAILY_TOKENS as u64).per_day(), Some(Dimension::UsageId)),
        Rule::new(Budget::tokens(OVERALL_TOKENS as u64), None),
    ]
}

fn meter(reach: Reach) -> Meter {
    let mut meter = Meter::new(Arc::new(Rule::layout(&rules(), TimeZone::UTC)), &rules());
    meter.connect(reach);
    meter
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Call {
    number: usize,
    tenant: usize,
    day: usize,
    hold: i64,
}

impl Call {
    fn random(number: usize, random: &mut Rng) -> Self {
        Self { number, tenant: random.usize(..3), day: random.usize(..3), hold: random.i64(1..40) }
    }

    fn record(&self, used: i64) -> Record {
        let mut record = Record {
            v: 2,
            id: self.number.to_string().as_str().into(),
            time: DAYS[self.day].parse().unwrap(),
            source: Source::Request,
            usage_id: TENANTS[self.tenant].into(),
            ..Record::default()
        };
        record.set_usage(State::Measured, Usage::new(used as u64, 0));
        record
    }

    fn request(&self) -> Request {
        let record = self.record(0);
        let day = Layout::default().day(record.time);
        let gate = |rule: &Rule| Gate {
            pool: Pool::shared(rule.scope_of(&record).unwrap().on(day)),
            limit: rule.limit,
        };
        let gates = rules().iter().map(gate).collect();
        Request {
            id: record.id,
            gates,
            hold: tokens(self.hold),
            patience: Patience { wait: WAIT, timeout: None },
        }
    }

    fn shares_a_day_with(&self, other: &Self) -> bool {
        (self.tenant, self.day) == (other.tenant, other.day)
    }

    fn end(&self, used: i64, placement: Placement, meter: &mut Meter) {
        let record = self.record(used);
        let ended =
            Ended { records: [&record].into_iter(), arrival: Arrival::Own, runs: &[], placement };
        meter.count(ended, || DAYS[0].parse().unwrap());
    }

    fn progress(&self, meter: &mut Meter, now: Instant) -> Progress {
        meter.poll(&self.record(0).id, &mut None, now)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Waiting,
    Running,
    Refused,
    Ended { used: i64 },
}

/// Every call, in the order of arrival.
#[derive(Default)]
struct Model(Vec<(Call, Stage)>);

impl Model {
    /// What is spent and what is held by the calls that `is_under` picks.
    fn sums(&self, is_under: impl Fn(&Call) -> bool) -> (i64, i64) {
        let mut spent = 0;
        let mut held = 0;
        for (call, stage) in self.0.iter().filter(|(call, _)| is_under(call)) {
            match stage {
                Stage::Ended { used } => spent += used,
                Stage::Running => held += call.hold,
                Stage::Waiting | Stage::Refused => {}
            }
        }
        (spent, held)
    }

    fn stage_for(&self, call: &Call) -> Stage {
        let (daily_spent, daily_held) = self.sums(|other| other.shares_a_day_with(call));
        let (spent, held) = self.sums(|_| true);
        if daily_spent >= DAILY_TOKENS || spent >= OVERALL_TOKENS {
            Stage::Refused
        } else if daily_spent + daily_held >= DAILY_TOKENS || spent + held >= OVERALL_TOKENS {
            Stage::Waiting
        } else {
            Stage::Running
        }
    }

    /// First come, first served.
    fn serve(&mut self) {
        for place in 0..self.0.len() {
            if self.0[place].1 == Stage::Waiting {
                self.0[place].1 = self.stage_for(&self.0[place].0);
            }
        }
    }

    fn any(&self, stage: Stage, random: &mut Rng) -> Option<usize> {
        let places: Vec<_> = (0..self.0.len()).filter(|place| self.0[*place].1 == stage).collect();
        random.choice(places)
    }
}

#[test]
fn calls_run_in_the_order_of_their_arrival_just_when_a_plain_sum_has_room_for_them() {
    let in_memory = Placement { seq: Seq(0), is_in_history: false };
    let mut stages_seen = Vec::new();
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let mut meter = meter(Reach::Process);
        let mut model = Model::default();
        let now = Instant::now();
        for _ in 0..120 {
            match random.u8(..10) {
                0..5 => {
                    let call = Call::random(model.0.len(), &mut random);
                    model.0.push((call, Stage::Waiting));
                    meter.arrive(call.request(), now);
                }
                5..9 => {
                    let Some(place) = model.any(Stage::Running, &mut random) else { continue };
                    let call = model.0[place].0;
                    let used = random.i64(0..=call.hold);
                    model.0[place].1 = Stage::Ended { used };
                    call.end(used, in_memory, &mut meter);
                }
                _ => {
                    let Some(place) = model.any(Stage::Waiting, &mut random) else { continue };
                    model.0[place].1 = Stage::Ended { used: 0 };
                    meter.release(&model.0[place].0.record(0).id);
                }
            }
            model.serve();

            for (call, stage) in &model.0 {
                match (stage, call.progress(&mut meter, now)) {
                    (Stage::Running, Progress::Holding)
                    | (Stage::Waiting, Progress::Waiting { .. })
                    | (Stage::Ended { .. }, Progress::Gone) => {}
                    // A call in one line hears late that another of its gates is spent.
                    (Stage::Refused, Progress::Refused { .. } | Progress::Waiting { .. }) => {}
                    (stage, progress) => {
                        panic!("seed {seed}: {call:?} is {progress:?}, not {stage:?}")
                    }
                }
                if *stage == Stage::Waiting {
                    let overdue = call.progress(&mut meter, now + WAIT);
                    assert!(matches!(overdue, Progress::Refused { .. }), "seed {seed}");
                }
                if !stages_seen.contains(stage) {
                    stages_seen.push(*stage);
                }
            }
        }
        // The limit is passed by one call at most.
        assert!(model.sums(|_| true).0 < OVERALL_TOKENS + 40, "seed {seed}");
    }
    assert!(stages_seen.contains(&Stage::Waiting) && stages_seen.contains(&Stage::Refused));
}

/// A ledger that other processes write to as well, and whose readings take time.
#[derive(Default)]
struct Ledger {
    /// The tokens of each line, with its number if it is ours.
    lines: Vec<(i64, Option<Seq>)>,
    last_seq: Seq,
    /// The reading that is under way: when it began, and our last line then.
    reading: Option<(Moment, Seq)>,
}

impl Ledger {
    fn total(&self) -> i64 {
        self.lines.iter().map(|(tokens, _)| tokens).sum()
    }

    /// The reading ends anywhere after the lines that there were when it began.
    fn report(&mut self, random: &mut Rng) -> Option<Report> {
        let (begun, last_then) = self.reading.take()?;
        let is_later = |line: &(i64, Option<Seq>)| line.1.is_some_and(|seq| seq > last_then);
        let first_later = self.lines.iter().position(is_later).unwrap_or(self.lines.len());
        let read = &self.lines[..random.usize(first_later..=self.lines.len())];
        let spent = tokens(read.iter().map(|(tokens, _)| tokens).sum());
        Some(Report {
            spend: Spend { least: spent, charged: spent, ..Spend::default() },
            inclusion: Inclusion { all_up_to: Some(last_then), none_after: self.last_seq },
            begun,
            others: None,
        })
    }
}

#[test]
fn reports_and_our_later_lines_never_count_a_call_twice_and_in_the_end_miss_none() {
    let now: Timestamp = DAYS[0].parse().unwrap();
    let account = Budget::tokens(0).scope().on(0);
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let mut meter = meter(Reach::Host);
        let mut ledger = Ledger::default();
        let limit = random.i64(0..1000);
        let has_fired = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&has_fired);
        meter.watch(Budget::tokens(limit as u64), Box::new(move || flag.store(true, SeqCst)), now);
        // The watch keeps the account followed, and this one is never crossed.
        meter.watch(Budget::tokens(u64::MAX), Box::new(|| {}), now);
        let mut own_tokens = 0;

        let events: Vec<_> = (0..100).map(|_| random.u8(..8)).chain([7, 6, 7]).collect();
        for (number, event) in events.into_iter().enumerate() {
            match event {
                0..5 => {
                    let used = random.i64(1..20);
                    ledger.last_seq.0 += 1;
                    ledger.lines.push((used, Some(ledger.last_seq)));
                    let placement = Placement { seq: ledger.last_seq, is_in_history: true };
                    Call::random(number, &mut random).end(used, placement, &mut meter);
                    own_tokens += used;
                }
                5 => ledger.lines.push((random.i64(1..20), None)),
                6 => {
                    _ = ledger.reading.get_or_insert((meter.begin_reports(now).0, ledger.last_seq))
                }
                _ => ledger
                    .report(&mut random)
                    .into_iter()
                    .for_each(|it| meter.take_report(account, it)),
            }
            let effects = meter.take_effects();
            effects.callbacks.run();
            if effects.awaits_report {
                meter.take_kept_callbacks().run();
            }

            if let Some(reported) = meter.totals.reports.get(account) {
                let least = reported.least.charged.tokens;
                assert!(least <= ledger.total(), "seed {seed}: a call counts twice");
                assert!(least + reported.unsure.charged.tokens >= own_tokens, "seed {seed}");
            }
            assert!(!has_fired.load(SeqCst) || ledger.total() > limit, "seed {seed}: too early");
        }
        assert_eq!({ meter.totals.spend(account).charged.tokens }, ledger.total(), "seed {seed}");
        assert_eq!(has_fired.load(SeqCst), ledger.total() > limit, "seed {seed}");
    }
}

#[test]
fn a_call_that_waits_for_the_ledger_has_a_deadline_too() {
    let mut meter = meter(Reach::Host);
    let call = Call { number: 0, tenant: 0, day: 0, hold: 1 };
    let now = Instant::now();
    meter.arrive(call.request(), now);
    assert!(meter.take_effects().is_urgent);
    let unknown = |progress| matches!(progress, Progress::Waiting { room: Room::Unknown, .. });
    assert!(unknown(call.progress(&mut meter, now + WAIT / 2)));
    let overdue = call.progress(&mut meter, now + WAIT);
    assert_eq!(overdue, Progress::Refused { gate: 0, room: Room::Unknown });
}

#[test]
fn a_span_that_ends_during_an_admission_counts_once() {
    let mut meter = meter(Reach::Process);
    let [span, next] = [0, 1].map(|number| Call { number, tenant: 0, day: 0, hold: 1 });
    let used = DAILY_TOKENS - 1;
    let calls = vec![Digest::of_record(&span.record(used))];
    let snapshot = OpenSpans { calls, counted_before: meter.counted_so_far() };
    span.end(used, Placement { seq: Seq(0), is_in_history: false }, &mut meter);

    let now = Instant::now();
    meter.see_open_spans(snapshot);
    meter.arrive(
        Request { patience: Patience { wait: Duration::ZERO, timeout: None }, ..next.request() },
        now,
    );
    assert!(matches!(next.progress(&mut meter, now), Progress::Waiting { .. }));
    meter.see_open_spans(OpenSpans { calls: Vec::new(), counted_before: meter.counted_so_far() });
    assert!(matches!(next.progress(&mut meter, now), Progress::Holding));
}

#[test]
fn a_limit_that_is_reached_is_spent_and_one_that_holds_reach_is_held() {
    let room = |spent, held| {
        Room::at(Limit::Tokens(10), Drawn { spent: tokens(spent), ..Drawn::holding(tokens(held)) })
    };
    assert_eq!([room(9, 0), room(9, 1), room(10, 0)], [Room::Free, Room::Held, Room::Spent]);
}

#[test]
fn a_call_is_not_sure_of_its_room_once_a_later_one_may_pass_it_in_the_file() {
    let mut meter = meter(Reach::Host);
    let [first, second] = [0, 1].map(|number| Call { number, tenant: 0, day: 0, hold: 30 });
    let accounts = first.request().gates.into_iter().map(|gate| gate.pool.account);
    accounts.for_each(|account| meter.want(account));
    let (begun, wanted) = meter.begin_reports(DAYS[0].parse().unwrap());
    let inclusion = Inclusion { all_up_to: Some(Seq(0)), none_after: Seq(0) };
    for account in wanted {
        let others = Some((tokens(DAILY_TOKENS - 20), 7));
        meter.take_report(account, Report { spend: Spend::default(), inclusion, begun, others });
    }

    meter.arrive(first.request(), Instant::now());
    assert_eq!(meter.sure_version(&first.record(0).id), Some(7));
    meter.arrive(second.request(), Instant::now());
    assert_eq!(second.progress(&mut meter, Instant::now()), Progress::Holding);
    assert_eq!([first, second].map(|call| meter.sure_version(&call.record(0).id)), [None, None]);
}
