//! The OpenHands SDK's `base_state.json`: for each usage id, a list of calls and a list of costs.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Read},
    vec,
};

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    Findings, Log,
    lines::{self, MAX_BYTES, Whole},
};
use crate::{
    model::{Cost, CostSource, Name, Usage, Usd, is_unique_response_id},
    provider::canonical_provider,
};

/// Each entry takes a kilobyte to import, so a file of many empty ones would fill the memory.
const MANY_OBJECTS: usize = 120_000;
const LEAST_OBJECT_BYTES: usize = 64;

#[derive(Deserialize)]
struct BaseState {
    id: Option<Name>,
    agent: Option<Agent>,
    stats: Stats,
}

#[derive(Deserialize)]
struct Agent {
    kind: Option<Name>,
}

#[derive(Deserialize)]
struct Stats {
    usage_to_metrics: BTreeMap<Name, LlmMetrics>,
}

#[derive(Deserialize)]
struct LlmMetrics {
    accumulated_cost: Option<f64>,
    accumulated_token_usage: Option<TokenUsage>,
    token_usages: Option<Vec<TokenUsage>>,
    costs: Option<Vec<CostEntry>>,
}

#[derive(Deserialize)]
struct TokenUsage {
    model: Option<Name>,
    response_id: Option<Name>,
    prompt_tokens: Option<Whole>,
    completion_tokens: Option<Whole>,
    cache_read_tokens: Option<Whole>,
    cache_write_tokens: Option<Whole>,
    reasoning_tokens: Option<Whole>,
}

#[derive(Deserialize)]
struct CostEntry {
    model: Option<Name>,
    cost: Option<f64>,
    /// Seconds since the Unix epoch.
    timestamp: Option<f64>,
}

struct Conversation<'a> {
    log: &'a Log,
    id: Name,
    /// An agent that is driven over ACP leaves the cache out of its input.
    is_acp: bool,
}

pub(super) fn read(log: &Log, found: &mut Findings) -> io::Result<()> {
    let Some(BaseState { id, agent, stats }) = parse(log)? else {
        found.is_unfinished = true;
        return Ok(());
    };
    let path = std::path::absolute(&log.path)?;
    let folder = path.parent().and_then(|folder| folder.file_name()).unwrap_or_default();
    let conversation = Conversation {
        log,
        id: id.unwrap_or_else(|| folder.to_string_lossy().as_ref().into()),
        is_acp: agent.and_then(|agent| agent.kind).is_some_and(|kind| kind.starts_with("ACP")),
    };

    let all = &stats.usage_to_metrics;
    for (usage_id, metrics) in all {
        conversation.add(usage_id, metrics, found);
    }
    let own_costs = all.values().filter_map(|metrics| Usd::from_dollars(metrics.accumulated_cost?));
    found.own_totals.insert(conversation.id, own_costs.sum());
    let shared = found.copies - found.calls.len() as u64;
    if shared > 0 {
        found.own_total_has_repeats = true;
        found.warnings.push(format!(
            "entries that repeat a call: {shared}. Each call counts once, under the first usage id \
             that lists it: the file does not say which one made it"
        ));
    }

    if all.values().any(LlmMetrics::is_snapshot) {
        return Err(io::Error::other(
            "it is a snapshot, which has totals but no per-call history (`token_usages`), so its \
             calls could not be told from duplicates; use a state saved without `use_snapshot`",
        ));
    }
    if found.calls.iter().any(|call| call.record.unreadable.is_some()) {
        return Err(io::Error::other("a count is above a trillion"));
    }
    Ok(())
}

/// `None` if the file is still being written.
fn parse(log: &Log) -> io::Result<Option<BaseState>> {
    if log.length > MAX_BYTES {
        return Err(io::Error::other("it is larger than 64 MiB"));
    }
    let mut bytes = Vec::new();
    log.open()?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let objects = memchr::memchr_iter(b'{', &bytes).count();
    if objects > MANY_OBJECTS && bytes.len() / objects < LEAST_OBJECT_BYTES {
        return Err(io::Error::other(
            "it has over 120,000 entries, and they are too short to be calls",
        ));
    }
    match serde_json::from_str(&lines::lossy(&bytes)) {
        Ok(state) => Ok(Some(state)),
        Err(error) if error.is_eof() => Ok(None),
        // The parser's own message would quote the file.
        Err(error) => Err(io::Error::other(format!(
            "{} at line {}, column {}",
            if error.is_data() {
                "a field is missing, or is not of the expected type,"
            } else {
                "its JSON is broken"
            },
            error.line(),
            error.column(),
        ))),
    }
}

impl Conversation<'_> {
    fn add(&self, usage_id: &Name, metrics: &LlmMetrics, found: &mut Findings) {
        let calls = metrics.calls();
        let costs = metrics.costs();
        let listed: u128 = calls.iter().map(TokenUsage::size).sum();
        let lacks_calls = metrics.accumulated_size() > listed;
        let mut paired = pair(calls, costs);
        let last_time = costs.last().and_then(CostEntry::time).unwrap_or(self.log.modified);
        // Names this list of calls in their ids. A list that was copied to another usage id has the
        // same time on its first cost, so the copies get the same ids.
        let list = costs.first().and_then(CostEntry::time).ok_or(usage_id);

        let mut turns = HashMap::<_, u64>::new();
        for (position, call) in calls.iter().enumerate() {
            let response_id = call.response_id.as_deref().and_then(Name::non_empty);
            let prompt = call.prompt_tokens.map(u64::from);
            let counts = (prompt, call.completion_tokens.map(u64::from));
            let id = match &response_id {
                Some(id) if is_unique_response_id(id) => {
                    // Over ACP, every turn has the id of the agent's session.
                    let earlier = turns
                        .entry((id.clone(), prompt))
                        .and_modify(|turns| *turns += u64::from(self.is_acp));
                    match *earlier.or_default() {
                        0 => found.id((id, prompt)),
                        earlier => found.id((id, prompt, earlier)),
                    }
                }
                Some(id) => found.id((&self.id, id, position, counts)),
                None => found.id((&self.id, list, position, counts)),
            };
            let cost = paired.get_mut(&call.model).and_then(Iterator::next);
            let time = cost.and_then(CostEntry::time).unwrap_or(last_time);
            let mut record = found.record(id, time, Some(usage_id));
            record.conversation_id = Some(self.id.clone());
            if !self.is_acp {
                record.response_id = response_id;
            }
            // LiteLLM's names are `provider/model`, or the model alone.
            let model = call.model.as_deref().unwrap_or_default();
            let route = model.split_once('/');
            record.provider = route.map(|(provider, _)| canonical_provider(provider));
            record.request_model = Name::non_empty(route.map_or(model, |(_, model)| model));
            let usage = call.usage(self.is_acp);
            if !usage.is_blank() {
                record.set_claimed_usage(usage);
            }
            if let Some(cost) = cost.and_then(|cost| Usd::for_one_call(cost.cost?)) {
                record.set_cost(Cost::exact(cost, CostSource::Provider));
            }
            if lacks_calls && position == calls.len() - 1 {
                found
                    .warnings
                    .push(format!("{usage_id:?} has used more tokens than its listed calls"));
                found.note_unlogged((&self.id, usage_id), &record);
            }
            found.add(record);
        }

        if costs.iter().any(|cost| !paired.contains_key(&cost.model)) && !metrics.is_snapshot() {
            found.warnings.push(format!(
                "the costs of {usage_id:?} are not one for each call, so it is unknown which call \
                 had which. Plans and the catalog price those calls instead"
            ));
        }
    }
}

/// The costs of each model that has exactly one for each of its calls. A call that was free, or that
/// could not be priced, has none, and then no position says which cost is whose.
fn pair<'a>(
    calls: &[TokenUsage],
    costs: &'a [CostEntry],
) -> HashMap<Option<Name>, vec::IntoIter<&'a CostEntry>> {
    let mut calls_by_model = HashMap::<&Option<Name>, usize>::new();
    for call in calls {
        *calls_by_model.entry(&call.model).or_default() += 1;
    }
    let mut costs_by_model = HashMap::<Option<Name>, Vec<&CostEntry>>::new();
    for cost in costs {
        costs_by_model.entry(cost.model.clone()).or_default().push(cost);
    }
    costs_by_model
        .into_iter()
        .filter(|(model, costs)| calls_by_model.get(model) == Some(&costs.len()))
        .map(|(model, costs)| (model, costs.into_iter()))
        .collect()
}

impl LlmMetrics {
    fn calls(&self) -> &[TokenUsage] {
        self.token_usages.as_deref().unwrap_or_default()
    }

    fn costs(&self) -> &[CostEntry] {
        self.costs.as_deref().unwrap_or_default()
    }

    fn accumulated_size(&self) -> u128 {
        self.accumulated_token_usage.as_ref().map_or(0, TokenUsage::size)
    }

    fn is_snapshot(&self) -> bool {
        self.calls().is_empty()
            && (self.accumulated_size() > 0 || self.accumulated_cost > Some(0.0))
    }
}

impl TokenUsage {
    fn size(&self) -> u128 {
        let counts = self.prompt_tokens.into_iter().chain(self.completion_tokens);
        counts.map(|count| u128::from(u64::from(count))).sum()
    }

    fn usage(&self, is_acp: bool) -> Usage {
        let mut usage = Usage {
            input_tokens: self.prompt_tokens.map(u64::from),
            cache_read_tokens: self.cache_read_tokens.map(u64::from),
            cache_write_tokens: self.cache_write_tokens.map(u64::from),
            output_tokens: self.completion_tokens.map(u64::from),
            reasoning_tokens: self.reasoning_tokens.map(u64::from),
            ..Usage::default()
        };
        let cached = usage.counts().cached();
        if is_acp || Some(cached) > usage.input_tokens {
            usage.input_tokens = usage.input_tokens.map(|prompt| prompt.saturating_add(cached));
        }
        usage
    }
}

impl CostEntry {
    fn time(&self) -> Option<Timestamp> {
        Timestamp::from_microsecond((self.timestamp? * 1e6) as i64).ok()
    }
}
