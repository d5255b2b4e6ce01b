//! Codex's rollouts: a running `token_count` after each call, and in newer ones a record before it.

mod family;
mod orphans;
mod schema;

use std::{collections::VecDeque, io};

pub(super) use family::Families;
use family::{CallHash, Family, Thread};
use jiff::Timestamp;
use schema::{Event, RolloutLine, TokenCount, TokenUsage, TurnContext, UsageRecord};

use super::{
    Findings, Log, Tool,
    findings::LoggedCall,
    lines::{self, BadLine},
};
use crate::{
    model::{ByCount, Count::*, Counts, Name, Record, State, Usage},
    provider::canonical_provider,
};

/// How the ids begin of turns that Codex copied from another tool's session.
const COPIED_TURN: &str = "external-import-turn-";

/// How many records may wait for their `token_count`. That of a compaction never gets one.
const MAX_WAITING: usize = 8;

struct Rollout<'a> {
    thread: &'a Thread,
    family: Family,
    provider: Name,
    /// Of the latest line that had one.
    time: Timestamp,
    model: Option<Name>,
    service_tier: Option<Name>,
    in_copied_turn: bool,
    total: Option<Usage>,
    total_fell: bool,
    /// The `token_usage_record` lines whose `token_count` has not come yet.
    waiting: VecDeque<Record>,
}

pub(super) fn read(log: &Log, families: &Families, found: &mut Findings) -> io::Result<()> {
    let Some((thread, family)) = families.of(log) else { return Ok(()) };
    let mut rollout = Rollout {
        thread,
        family,
        provider: canonical_provider(thread.provider.as_deref().unwrap_or("openai")),
        time: log.modified,
        model: None,
        service_tier: families.inherited_tier(thread),
        in_copied_turn: false,
        total: None,
        total_fell: false,
        waiting: VecDeque::new(),
    };
    let signs = [r#""token_count""#, r#""token_usage_record""#];
    let outcome =
        lines::each(log, found, &signs, |bytes, found| rollout.line(&lines::lossy(bytes), found));
    for record in rollout.waiting {
        found.add(record);
    }

    if let Some(parent) = thread.parent.as_ref().filter(|parent| !families.knows(parent)) {
        found.warnings.push(format!(
            "the log of its parent {parent:?} is missing. Calls that it repeats from there, and \
             that no other log has, get this thread's name and time"
        ));
    }
    if rollout.total_fell {
        found.warnings.push("its running total falls, so calls may be missing".to_owned());
        found.note_unlogged_after_last_call();
    }
    outcome
}

impl Rollout<'_> {
    fn line(&mut self, text: &str, found: &mut Findings) -> Result<(), BadLine> {
        let Some(line) = RolloutLine::parse(text)? else { return Ok(()) };
        self.time = line.timestamp.as_ref().and_then(|time| time.parse().ok()).unwrap_or(self.time);
        match line.r#type.as_str() {
            "turn_context" => {
                let TurnContext { turn_id, model } = line.payload()?;
                self.model = model.as_deref().and_then(Name::non_empty).or(self.model.take());
                self.in_copied_turn = self.is_copied(turn_id);
                Ok(())
            }
            "token_usage_record" => self.record(line.payload()?, text, found),
            "event_msg" => line.event()?.map_or(Ok(()), |event| self.event(event, found)),
            "session_meta" => line.payload::<schema::SessionMeta>().map(drop),
            "assistant" => Err(BadLine::OtherTool(Tool::ClaudeCode.as_str())),
            _ => Ok(()),
        }
    }

    fn event(&mut self, event: Event, found: &mut Findings) -> Result<(), BadLine> {
        match (event.r#type.as_str(), event.info) {
            ("token_count", Some(count)) => return self.count(count, found),
            ("task_started", _) => self.in_copied_turn = self.is_copied(event.turn_id),
            ("thread_settings_applied", _) => {
                // It has all the settings, and leaves out those that are not set.
                if let Some(settings) = event.thread_settings {
                    self.service_tier = settings.tier();
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn is_copied(&self, turn_id: Option<Name>) -> bool {
        turn_id.map_or(self.in_copied_turn, |id| id.starts_with(COPIED_TURN))
    }

    fn record(
        &mut self,
        line: UsageRecord,
        text: &str,
        found: &mut Findings,
    ) -> Result<(), BadLine> {
        if self.is_copied(line.turn_id) {
            return Ok(());
        }
        let response_id = line.response_id.as_deref().and_then(Name::non_empty);
        let id = self.family.call_id(CallHash::of(response_id.as_deref().unwrap_or(text)));
        let usage = line.usage.map(TokenUsage::usage).unwrap_or_default();
        let record = Record { response_id, ..self.call(id, usage, found) };
        let outcome = check(&record);
        self.waiting.push_back(record);
        if self.waiting.len() > MAX_WAITING
            && let Some(oldest) = self.waiting.pop_front()
        {
            found.add(oldest);
        }
        outcome
    }

    fn count(&mut self, count: TokenCount, found: &mut Findings) -> Result<(), BadLine> {
        let last = count.last_token_usage.map(TokenUsage::usage);
        let (id, usage) = match count.total_token_usage.map(TokenUsage::usage) {
            // A total that lacks a count would look like a new call, and so would the whole one after it.
            Some(total) if total.input_tokens.and(total.output_tokens).is_none() => {
                return Err(BadLine::Unfamiliar);
            }
            Some(total) => {
                let Some(usage) = self.advance(&total, last, found) else { return Ok(()) };
                (self.family.call_id(hash_of_counts(&total, &usage)), usage)
            }
            None => {
                let Some(usage) = last.filter(|last| !last.is_blank()) else { return Ok(()) };
                (self.family.call_id(CallHash::of((self.time, for_id(&usage)))), usage)
            }
        };
        if self.in_copied_turn {
            return Ok(());
        }

        let counted = self.call(id, usage, found);
        let outcome = check(&counted);
        let is_same = |record: &Record| {
            (record.input_tokens, record.output_tokens)
                == (counted.input_tokens, counted.output_tokens)
        };
        match self.waiting.iter().rposition(is_same).and_then(|at| self.waiting.remove(at)) {
            // A fork repeats the count without the record, so the count's id has to stay.
            Some(record) => {
                let id_by_response = Some(record.id.clone());
                found.add(LoggedCall {
                    record: Record { id: counted.id, ..record },
                    id_by_response,
                });
                found.copies += 1;
            }
            None => found.add(counted),
        }
        outcome
    }

    /// Moves the running total on. Returns the usage of the call that did so, if there was one.
    fn advance(
        &mut self,
        total: &Usage,
        last: Option<Usage>,
        found: &mut Findings,
    ) -> Option<Usage> {
        let before = self.total.replace(total.clone());
        let now = total.counts();
        let was = before.as_ref().map(zero_filled).unwrap_or_default();
        let stated = last.clone().filter(|last| !last.is_blank());
        if before.is_some() && zero_filled(total) == was {
            found.copies += u64::from(stated.is_some() && !self.in_copied_turn);
            return None;
        }
        let fell = now.entries().any(|(count, now)| now.is_some_and(|now| now < was[count]));
        self.total_fell |= fell;
        if stated.is_some() {
            stated
        } else if fell {
            // Without its own counts, a call after a restart is of unknown size.
            (last.is_none() && !total.is_blank()).then(Usage::default)
        } else if before.is_none() && self.thread.parent.is_some() {
            // A child may open with its parent's total.
            None
        } else {
            let step = Counts::from_fn(|count| Some(now[count]? - was[count]));
            Some(Usage::from_counts(step)).filter(|step| !step.is_blank())
        }
    }

    fn call(&self, id: Name, usage: Usage, found: &Findings) -> Record {
        let mut record = Record {
            side: self.thread.parent.is_some(),
            conversation_id: Some(self.thread.conversation.clone()),
            provider: Some(self.provider.clone()),
            request_model: self.model.clone(),
            service_tier: self.service_tier.clone(),
            ..found.record(id, self.time, self.thread.sub_agent.as_deref())
        };
        if !usage.is_blank() {
            record.set_claimed_usage(usage);
        }
        record
    }
}

/// The counts for comparing: a newer Codex writes 0 where an older one wrote nothing.
fn zero_filled(usage: &Usage) -> ByCount<u64> {
    usage.counts().map(|count| count.unwrap_or(0))
}

/// What a `token_count` is known by, and its replay in a fork too.
fn hash_of_counts(total: &Usage, last: &Usage) -> CallHash {
    CallHash::of((for_id(total), for_id(last)))
}

/// Ledgers hold ids that were made of these, so neither they nor their order can change.
fn for_id(usage: &Usage) -> [u64; 5] {
    [Input, CacheRead, CacheWrite, Output, Reasoning].map(|count| zero_filled(usage)[count])
}

fn check(record: &Record) -> Result<(), BadLine> {
    if record.state == State::Unreadable { Err(BadLine::BadCount) } else { Ok(()) }
}
