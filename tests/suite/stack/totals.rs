//! The dashboard's totals equal the ledger's, and both equal what went in.

use std::{collections::BTreeMap, thread, time::Duration};

use jiff::{SignedDuration, Timestamp};
use tracing_llm::{Dimension, Report};

use super::{
    agent::{self, Agent, Service, Step},
    dashboard::{Table, View, now},
    eventually,
    figures::{Cells, Figures, cell},
    servers::{Protocol, Stack},
    work::Work::{self, *},
};

/// One piece of work that an agent was given.
struct Input {
    service: String,
    usage_id: &'static str,
    work: Work,
}

#[derive(Default)]
struct Inputs(Vec<Input>);

impl Inputs {
    fn give(&mut self, agent: &mut Agent, of: &Service, usage_id: &'static str, work: &[Work]) {
        let calls = work.iter().copied().map(Step::Call).collect();
        agent.run(&[Step::UsageId(usage_id.to_owned(), calls)]);
        self.0.extend(work.iter().map(|&work| Input { service: of.name.clone(), usage_id, work }));
    }

    fn short_process(&mut self, service: &Service, usage_id: &'static str, work: &[Work]) {
        let mut agent = service.start();
        self.give(&mut agent, service, usage_id, work);
        agent.finish();
    }

    fn wait_for_delivery(&self, stack: &Stack) {
        eventually(|| View::last_hour(&stack.prometheus).shows(&total(&self.0)));
    }
}

#[test]
#[ignore = "needs the servers that tests/servers/build compiles"]
fn the_dashboard_equals_the_ledger_for_any_range() {
    if agent::played() {
        return;
    }
    let stack = Stack::start();
    let [batch, assistant] = ["batch", "assistant"]
        .map(|name| Service::new(name, &stack.collector.otlp, Protocol::Http));
    let (mut inputs, start) = (Inputs::default(), boundary());

    // The same labels in both, so that only the instance id keeps their series apart.
    let mut side_by_side = [assistant.start_eager(), assistant.start_eager()];
    let mut half = |inputs: &mut Inputs, first: u64| {
        for number in first..first + 10 {
            let usage_id = ["index", "summarise", "review"][number as usize % 3];
            let extra = [Stream, Embeddings(40 + number), Unpriced(7), RateLimited, Free(11)];
            let work = [Chat(100 + number), extra[number as usize % 5]];
            inputs.short_process(&batch, usage_id, &work);
        }
        for round in first..first + 3 {
            for (agent, input) in side_by_side.iter_mut().zip([1000 + round, 3000 + round]) {
                inputs.give(agent, &assistant, "review", &[Chat(input), Stream]);
                inputs.give(agent, &assistant, "plan", &[Embeddings(input), BrokenStream]);
            }
            inputs.wait_for_delivery(&stack);
        }
    };
    half(&mut inputs, 0);
    let (middle, earlier) = (boundary(), inputs.0.len());
    half(&mut inputs, 10);
    side_by_side.iter_mut().for_each(|agent| drop(agent.finish()));

    inputs.short_process(&assistant, "plan", &[Clock { minute: 10 }, Clock { minute: 11 }]);

    // Only the ledger tells each restart what has been counted of the background response.
    inputs.short_process(&assistant, "research", &[Chat(500), Submit]);
    inputs.wait_for_delivery(&stack);
    inputs.short_process(&assistant, "research", &[Poll { is_first: true }, Chat(600)]);
    inputs.short_process(&assistant, "research", &[Poll { is_first: false }]);
    inputs.wait_for_delivery(&stack);

    let (inputs, services, end) = (&inputs.0[..], [&batch, &assistant], boundary());
    let view = |from, to| View { from, to, ..View::last_hour(&stack.prometheus) };
    let whole = view(start, end);
    // Nothing bounds the unpriced calls.
    assert_eq!(queries(whole, false), [r#""Spend, at most" A"#], "these have no data");
    // The second prompt with a clock wrote 2,000 tokens at $4 a million, and could have read them at $0.30.
    let miss = Cells::from([("Cost".to_owned(), cell(2000.0 * (4.0 - 0.3) / 1e6))]);
    assert_eq!(whole.table("Cache misses"), Table::from([("system_value plan".to_owned(), miss)]));
    assert_eq!(view(start, middle).table("Cache misses"), Table::new());
    assert_agree(whole, &services, inputs);
    assert_charts_and_errors(whole, inputs);
    assert_agree(view(start, middle), &services, &inputs[..earlier]);
    assert_agree(view(middle, end), &services, &inputs[earlier..]);

    let chosen = |input: &&Input| input.service == "batch" && input.usage_id == "review";
    let filtered = View { service: "batch", usage_id: "review", ..whole };
    filtered.shows(&total(inputs.iter().filter(chosen))).unwrap();

    let later = end + SignedDuration::from_hours(24 * 30);
    let live = [("query", "tracing_llm_calls_total"), ("time", &later.to_string())];
    assert!(stack.prometheus.ask("query", &live).is_empty(), "the series are stale by then");
    assert_agree(view(start, later), &services, inputs);
    assert_agree(view(middle, later), &services, &inputs[earlier..]);
    assert_eq!(queries(view(end, later), true), [""; 0], "these have data where no call was made");
}

#[test]
#[ignore = "needs the servers that tests/servers/build compiles"]
fn the_dashboard_has_an_upper_bound_whenever_every_call_has() {
    if agent::played() {
        return;
    }
    let (stack, mut inputs) = (Stack::start(), Inputs::default());
    let service = Service::new("agent", &stack.collector.otlp, Protocol::Http);
    for (work, is_bounded, searches) in [
        (Chat(100), true, 0.0),
        (Grounded, true, 0.014),
        (Submit, false, 0.014),
        (Poll { is_first: true }, true, 0.014),
        (CreateBatch, false, 0.014),
        (FetchBatch, true, 0.014),
    ] {
        inputs.short_process(&service, "agent", &[work]);
        inputs.wait_for_delivery(&stack);
        let most = total(&inputs.0).microdollars.unwrap() as f64 / 1e6 + searches;
        let shown = View::last_hour(&stack.prometheus).stat("Spend, at most");
        assert_eq!(shown, is_bounded.then(|| cell(most)), "{work:?}");
    }
    let gaps = View::last_hour(&stack.prometheus).table("Gaps in the cost");
    assert_eq!(
        gaps.keys().collect::<Vec<_>>(),
        ["gemini-2.5-flash batch", "gemini-3-flash-preview allowance", "o3-pro usage"]
    );
}

#[test]
#[ignore = "needs the servers that tests/servers/build compiles"]
fn the_poll_of_an_earlier_call_hides_no_gap_of_another_usage_id_or_provider() {
    if agent::played() {
        return;
    }
    let (stack, mut inputs) = (Stack::start(), Inputs::default());
    let service = Service::new("agent", &stack.collector.otlp, Protocol::Http);
    inputs.short_process(&service, "research", &[Submit, CreateBatch]);
    inputs.wait_for_delivery(&stack);
    let from = boundary();
    inputs.short_process(&service, "research", &[Poll { is_first: true }, BrokenStream, Chat(100)]);
    inputs.short_process(&service, "search", &[Grounded]);
    inputs.short_process(&service, "research", &[FetchBatch]);
    inputs.wait_for_delivery(&stack);

    // The broken stream and the grounded call are uncovered, and nothing bounds the stream.
    let view = View { from, ..View::last_hour(&stack.prometheus) };
    assert_eq!(view.stat("Uncovered calls"), Some(cell(2.0)));
    assert_eq!(view.stat("Spend, at most"), None);
}

/// Each export repeats every series, so this is also the largest request that a usual agent sends.
#[test]
#[ignore = "needs the servers that tests/servers/build compiles"]
fn past_the_cap_on_labels_the_totals_still_arrive() {
    if agent::played() {
        return;
    }
    const USAGE_IDS: usize = 600;
    let stack = Stack::start();
    for protocol in [Protocol::Http, Protocol::Grpc] {
        let service = Service::new(&format!("{protocol:?}"), &stack.collector.otlp, protocol);
        let task = |number| {
            Step::UsageId(
                format!("task-{number:032}"),
                [Stream, BrokenStream].map(Step::Call).into(),
            )
        };
        let mut agent = service.start();
        agent.run(&(0..USAGE_IDS).map(task).collect::<Vec<_>>());
        assert_eq!(agent.finish().warnings, [""; 0]);

        let tasks =
            |count| [Stream, BrokenStream].repeat(count).into_iter().map(Work::figures).sum();
        let view = || View { service: &service.name, ..View::last_hour(&stack.prometheus) };
        eventually(|| view().shows(&tasks(USAGE_IDS)));
        View { usage_id: "[(]overflow[)]", ..view() }.shows(&tasks(100)).unwrap();
    }
}

/// A time that shares its millisecond with no call.
fn boundary() -> Timestamp {
    thread::sleep(Duration::from_millis(2));
    let time = now();
    thread::sleep(Duration::from_millis(2));
    time
}

fn queries(view: View, with_data: bool) -> Vec<String> {
    let queries = view.has_data().into_iter();
    queries.filter_map(|(query, has_data)| (has_data == with_data).then_some(query)).collect()
}

fn total<'a>(inputs: impl IntoIterator<Item = &'a Input>) -> Figures {
    inputs.into_iter().map(|input| input.work.figures()).sum()
}

fn grouped(inputs: &[Input], key: impl Fn(&Input) -> String) -> BTreeMap<String, Figures> {
    let group = |name: &String| total(inputs.iter().filter(|input| key(input) == *name));
    inputs.iter().map(&key).map(|name| (name.clone(), group(&name))).collect()
}

/// Compares the inputs, the ledgers and the dashboard: in all, and by usage id, model and service.
#[track_caller]
fn assert_agree(view: View, services: &[&Service], inputs: &[Input]) {
    let report = |services: &[&Service], by| {
        let report = Report::new(services.iter().map(|service| service.ledger())).by([by]);
        report.since(view.from).until(view.to).read().unwrap().summary
    };
    let ledger_by = |by| -> BTreeMap<_, _> {
        let groups = report(services, by).groups.into_iter();
        groups
            .map(|group| (group.key.get(by).unwrap().to_string(), (&group.totals).into()))
            .collect()
    };
    let ledger_total = |services: &[&Service]| (&report(services, Dimension::Day).total).into();
    let ledgers = services.iter().map(|&service| (service.name.clone(), ledger_total(&[service])));

    assert_eq!(total(inputs), ledger_total(services), "the inputs and the ledgers");
    view.shows(&total(inputs)).unwrap_or_else(|difference| panic!("{difference}"));
    let by_usage_id = grouped(inputs, |input| input.usage_id.to_owned());
    let by_model = grouped(inputs, |input| input.work.model().to_owned());
    for (panel, expected, in_ledger) in [
        ("By usage id", by_usage_id, ledger_by(Dimension::UsageId)),
        ("By model", by_model, ledger_by(Dimension::Model)),
        ("By service", grouped(inputs, |input| input.service.clone()), ledgers.collect()),
    ] {
        assert_eq!(in_ledger, expected, "the ledgers, {panel}");
        let rows = expected.into_iter().map(|(name, figures)| (name, figures.row()));
        assert_eq!(view.table(panel), rows.collect(), "{panel}");
    }
}

fn assert_charts_and_errors(view: View, inputs: &[Input]) {
    let cells = |heading: &str, value: f64| Cells::from([(heading.to_owned(), cell(value))]);
    let by_usage_id = grouped(inputs, |input| input.usage_id.to_owned()).into_iter();
    let spend =
        by_usage_id.map(|(id, sum)| (id, cells("A", sum.microdollars.unwrap() as f64 / 1e6)));
    assert_eq!(view.table("Spend over time"), spend.collect());
    let tokens = total(inputs).row().into_iter();
    let tokens = tokens.filter(|(heading, _)| heading == "Input" || heading == "Output");
    assert_eq!(view.table("Tokens over time")[""], tokens.collect());

    let count = |is: fn(Work) -> bool| inputs.iter().filter(|input| is(input.work)).count() as f64;
    let refused = count(|work| matches!(work, RateLimited));
    let broken = count(|work| matches!(work, BrokenStream));
    let errors = [("429 batch", refused), ("connection assistant", broken)];
    let errors = errors.map(|(row, calls)| (row.to_owned(), cells("Calls", calls)));
    assert_eq!(view.table("Errors by type"), Table::from(errors));
    assert_eq!(view.stat("Errors"), Some(cell(refused + broken)));
    assert_eq!(view.stat("Losses"), Some(cell(0.0)));

    let inference = total(inputs.iter().filter(|input| !matches!(input.work, Embeddings(_))));
    let hit_rate = inference.cache_read as f64 / inference.input as f64;
    assert_eq!(view.stat("Cache hit rate"), Some(cell(hit_rate)));
}
