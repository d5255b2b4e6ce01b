//! Claude Code's transcripts: a line for each content block of a response, each with its usage.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    hash::BuildHasher,
    io::{self, BufReader},
    path::Path,
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Findings, Log, Tool,
    lines::{self, BadLine},
};
use crate::{
    model::{
        CacheMiss, Cost, CostSource,
        Count::{CacheRead, CacheWrite, Input},
        Name, QuickHash, State, Usd,
    },
    wire::{Scan, SkeletonMaker, read_anthropic_usage},
};

/// The model of a message that Claude Code made up itself.
const NO_MODEL: &str = "<synthetic>";

/// How the id begins of the sub-agent under which some versions log a compaction.
const COMPACTION_AGENT: &str = "acompact-";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogLine<'a> {
    #[serde(default)]
    r#type: Name,
    subtype: Option<Name>,
    timestamp: Option<Name>,
    uuid: Option<Name>,
    session_id: Option<Name>,
    request_id: Option<Name>,
    agent_id: Option<Name>,
    attribution_agent: Option<Name>,
    is_sidechain: Option<bool>,
    is_api_error_message: Option<bool>,
    #[serde(rename = "costUSD")]
    cost: Option<f64>,
    #[serde(rename = "totalCostUSD")]
    total_cost: Option<f64>,
    #[serde(borrow)]
    message: Option<Reply<'a>>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Reply<'a> {
    id: Option<Name>,
    model: Option<Name>,
    stop_reason: Option<Value>,
    #[serde(default)]
    stop_details: Value,
    #[serde(default)]
    diagnostics: Value,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
}

/// The `data` of a `progress` line that repeats a line of a sub-agent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProgressData<'a> {
    agent_id: Option<Name>,
    #[serde(borrow)]
    message: &'a RawValue,
}

struct Session<'a> {
    log: &'a Log,
    /// The session's id, or `agent-` and a sub-agent's.
    stem: Name,
    /// What the files beside sub-agents' transcripts say, by the agents' ids.
    kinds: HashMap<Name, Option<Name>>,
    /// Whether a line of an unknown type has usage.
    has_stray_usage: bool,
    /// Whether a model has written a title or a recap. Those calls are billed, and have no line.
    has_title_or_recap: bool,
    has_compaction: bool,
    /// Behind a gateway: the id of a response that has not stopped, and that of its call.
    running: Option<(Name, Name)>,
    /// The last line that gave a record, with its time. A line that only repeats it is passed over.
    last_block: Option<(BlockHash, Timestamp)>,
}

/// A hash of what the lines of a response have in common until it stops: its ids, model and usage.
#[derive(PartialEq)]
struct BlockHash(u64);

impl BlockHash {
    /// `None` for a line that says more than that.
    fn of(line: &LogLine<'_>, message: &Reply<'_>) -> Option<Self> {
        if message.stop_reason.is_some() || line.cost.is_some() {
            return None;
        }
        let ids = (message.id.as_ref()?, line.request_id.as_ref().filter(|id| !id.is_empty())?);
        let verdict = message.diagnostics["cache_miss_reason"]["type"].as_str();
        let facts = (ids, &message.model, message.usage?.get(), line.is_sidechain, verdict);
        Some(Self(QuickHash::default().hash_one(facts)))
    }
}

pub(super) fn read(log: &Log, found: &mut Findings) -> io::Result<()> {
    let mut transcript = Session {
        log,
        stem: log.stem().into(),
        kinds: HashMap::new(),
        has_stray_usage: false,
        has_title_or_recap: false,
        has_compaction: false,
        running: None,
        last_block: None,
    };
    let mut skeleton_maker = SkeletonMaker::of_transcripts();
    let outcome = lines::each(log, found, &[r#""assistant""#], |bytes, found| {
        // A skeleton is the line without its texts, and is quicker to parse. It will not do for a
        // call with no id, which is known by its whole text, or for a `progress` line, which may hold one.
        let skeleton =
            skeleton_maker.of(bytes).and_then(|json| lines::object::<LogLine>(json).ok());
        match skeleton.filter(|line| line.uuid.is_some() && line.data.is_none()) {
            Some(line) => transcript.line(line, "", found),
            None => {
                let text = lines::lossy(bytes);
                let line = lines::typed::<LogLine>(&text, &["assistant"])?;
                line.map_or(Ok(()), |line| transcript.line(line, &text, found))
            }
        }
    });
    drop_placeholders(found);
    if transcript.has_stray_usage {
        found.warnings.push("a line of an unknown type has usage, which is not counted".to_owned());
        found.note_unlogged_after_last_call();
    }
    transcript.note_unlogged_calls(found);
    outcome
}

impl Session<'_> {
    fn line(&mut self, line: LogLine<'_>, text: &str, found: &mut Findings) -> Result<(), BadLine> {
        match line.r#type.as_str() {
            "assistant" => self.response(line, text, found),
            "progress" => self.progress(line, found),
            "cost-state" => {
                let session = line.session_id.unwrap_or_else(|| self.stem.clone());
                let total = line.total_cost.and_then(Usd::from_dollars);
                found.own_totals.extend(total.map(|total| (session, total)));
                Ok(())
            }
            "user" => {
                self.running = None;
                Ok(())
            }
            "ai-title" => {
                self.has_title_or_recap = true;
                Ok(())
            }
            "system" if line.subtype.as_deref() == Some("away_summary") => {
                self.has_title_or_recap = true;
                Ok(())
            }
            "system" if line.subtype.as_deref() == Some("compact_boundary") => {
                self.has_compaction = true;
                Ok(())
            }
            "session_meta" => Err(BadLine::OtherTool(Tool::Codex.as_str())),
            _ => {
                self.has_stray_usage |= line.message.is_some_and(|message| message.usage.is_some());
                Ok(())
            }
        }
    }

    /// Makes the session a lower bound if its log has the outcome of a call, and not the call. Where
    /// the log states its own total, the comparison with that decides instead.
    fn note_unlogged_calls(&self, found: &mut Findings) {
        let Some(last) = found.calls.last() else { return };
        let Some(session) = &last.record.conversation_id else { return };
        if found.own_totals.contains_key(session) {
            return;
        }
        if self.has_title_or_recap || (self.has_compaction && !self.is_compaction_logged()) {
            found.unlogged.push(found.unlogged_note(session, &last.record));
        }
    }

    /// Whether a compaction has a transcript among those of the session's sub-agents.
    fn is_compaction_logged(&self) -> bool {
        let folder = if self.stem.starts_with("agent-") {
            self.log.path.with_file_name(".")
        } else {
            self.log.path.with_extension("").join("subagents")
        };
        let Ok(files) = fs::read_dir(folder) else { return false };
        let prefix = format!("agent-{COMPACTION_AGENT}");
        files.flatten().any(|file| file.file_name().to_string_lossy().starts_with(&prefix))
    }

    fn progress(&mut self, outer: LogLine<'_>, found: &mut Findings) -> Result<(), BadLine> {
        let data = outer.data.and_then(|data| lines::object::<ProgressData>(data.get()).ok());
        let Some(data) = data.filter(|data| data.message.get().starts_with('{')) else {
            return Ok(());
        };
        let inner = lines::typed::<LogLine>(data.message.get(), &["assistant"])?;
        let Some(inner) = inner.filter(|inner| inner.r#type == "assistant") else { return Ok(()) };
        let line = LogLine {
            timestamp: inner.timestamp.or(outer.timestamp),
            session_id: outer.session_id,
            agent_id: data.agent_id,
            is_sidechain: Some(true),
            ..inner
        };
        self.response(line, data.message.get(), found)
    }

    fn response(
        &mut self,
        line: LogLine<'_>,
        text: &str,
        found: &mut Findings,
    ) -> Result<(), BadLine> {
        let message = line.message.as_ref().ok_or(BadLine::Unfamiliar)?;
        let time = line.timestamp.as_ref().and_then(|time| time.parse().ok());
        let time = time.unwrap_or(self.log.modified);
        let block = BlockHash::of(&line, message);
        if let Some((last, last_time)) = &self.last_block
            && Some(last) == block.as_ref()
            && *last_time <= time
        {
            found.copies += 1;
            return Ok(());
        }
        let usage = message.usage.map(|usage| read_anthropic_usage(usage.get().as_bytes()));
        let scan: Scan = usage.unwrap_or_default();
        let has_counts = !scan.usage.is_blank();
        if message.model.as_deref() == Some(NO_MODEL)
            || (line.is_api_error_message == Some(true) && !has_counts)
        {
            return Ok(());
        }

        let response_id = message.id.as_deref().and_then(Name::non_empty);
        let request_id = line.request_id.as_deref().filter(|id| !id.is_empty());
        let id = match (&response_id, request_id) {
            (Some(id), Some(_)) => found.id(id),
            (Some(id), None) => self.id_behind_gateway(id, message, &scan, found),
            (None, _) => found.id(request_id.or(line.uuid.as_deref()).unwrap_or(text)),
        };
        let agent = self.sub_agent(&line);
        let mut record = found.record(id, time, agent.as_deref());
        record.side = agent.is_some();
        record.conversation_id = line.session_id.or_else(|| Some(self.stem.clone()));
        record.provider = Some(Name::from_static(provider(message)));
        record.response_model = message.model.as_deref().and_then(Name::non_empty);
        record.response_id = response_id;
        record.fill_from(&scan.facts);
        let verdict = &message.diagnostics["cache_miss_reason"];
        let reason = verdict["type"].as_str().unwrap_or_default();
        record.cache_miss =
            CacheMiss::of_verdict(reason.as_bytes(), verdict["cache_missed_input_tokens"].as_u64());
        if message.stop_reason.as_ref().is_some_and(|reason| reason == "refusal")
            && scan.usage.output_tokens == Some(0)
        {
            // A log that leaves out the details does not say that there was no category.
            let unnamed = if message.stop_details.is_object() { "none" } else { "unknown" };
            record.refusal =
                Some(message.stop_details["category"].as_str().unwrap_or(unnamed).into());
        }
        if has_counts {
            // Until the response has stopped, the output is what its first event said.
            let is_final = message.stop_reason.is_some() && scan.usage.output_tokens.is_some();
            record.set_usage(if is_final { State::Measured } else { State::Partial }, scan.usage);
        } else if scan.unreadable.is_some() {
            record.state = State::Unreadable;
            record.unreadable = scan.unreadable;
        }
        let own_cost = line.cost.and_then(Usd::for_one_call).filter(|cost| *cost > Usd::ZERO);
        if let Some(cost) = scan.stated_cost.or(own_cost) {
            record.set_cost(Cost::exact(cost, CostSource::Provider));
        }

        let parts = scan
            .other_models
            .into_iter()
            .zip(1..)
            .map(|(work, part)| record.other_model(found.id((&record.id, part)), part, work));
        let parts: Vec<_> = parts.collect();
        let is_plain =
            parts.is_empty() && scan.unreadable.is_none() && record.response_id.is_some();
        self.last_block = if is_plain { block.map(|block| (block, time)) } else { None };
        found.add(record);
        for part in parts {
            found.add(part);
        }
        if scan.unreadable.is_some() { Err(BadLine::BadCount) } else { Ok(()) }
    }

    /// A gateway may give one id to many responses, so the model and the input are part of the call's id.
    fn id_behind_gateway(
        &mut self,
        response_id: &Name,
        message: &Reply<'_>,
        scan: &Scan,
        found: &Findings,
    ) -> Name {
        let id = match self.running.take() {
            // A response's first lines may have only the gateway's estimate of the input.
            Some((running, id)) if running == *response_id => id,
            _ => {
                let counts = scan.usage.counts().map(|count| count.unwrap_or(0));
                found.id((
                    response_id,
                    &message.model,
                    counts[Input],
                    counts[CacheRead],
                    counts[CacheWrite],
                ))
            }
        };
        if !scan.usage.is_blank() && message.stop_reason.is_none() {
            self.running = Some((response_id.clone(), id.clone()));
        }
        id
    }

    /// The kind of sub-agent that wrote the line, unless the main agent did.
    fn sub_agent(&mut self, line: &LogLine<'_>) -> Option<Name> {
        let own_id = self.stem.strip_prefix("agent-");
        if !line.is_sidechain.unwrap_or(own_id.is_some()) {
            return None;
        }
        let id = line.agent_id.as_deref().or(own_id).unwrap_or_default();
        let kind = self.kinds.entry(id.into()).or_insert_with(|| agent_type(&self.log.path, id));
        let attributed = || line.attribution_agent.as_deref().and_then(Name::non_empty);
        let unnamed = if id.starts_with(COMPACTION_AGENT) { "compaction" } else { "subagent" };
        Some(kind.clone().or_else(attributed).unwrap_or(Name::from_static(unnamed)))
    }
}

/// Each cloud marks the ids of its messages, and Bedrock has its own names for models.
fn provider(message: &Reply<'_>) -> &'static str {
    let id = message.id.as_deref().unwrap_or_default();
    let model = message.model.as_deref().unwrap_or_default();
    if id.starts_with("msg_bdrk_")
        || model.contains("anthropic.claude")
        || model.starts_with("arn:aws")
    {
        "aws.bedrock"
    } else if id.starts_with("msg_vrtx_") || (model.starts_with("claude") && model.contains('@')) {
        "gcp.vertex_ai"
    } else {
        "anthropic"
    }
}

/// Reads the file beside a sub-agent's transcript, given that transcript or its parent.
fn agent_type(transcript: &Path, agent_id: &str) -> Option<Name> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Meta {
        agent_type: Name,
    }
    if agent_id.contains(['/', '\\']) {
        return None;
    }
    let name = format!("agent-{agent_id}.meta.json");
    let places = [
        transcript.with_file_name(&name),
        transcript.with_extension("").join("subagents").join(name),
    ];
    let file = File::open(places.iter().find(|path| path.is_file())?).ok()?;
    let meta: Meta = serde_json::from_reader(BufReader::new(file)).ok()?;
    Name::non_empty(&meta.agent_type)
}

/// Behind a gateway the counts are part of a call's id, so an early copy without any looks like
/// another call.
fn drop_placeholders(found: &mut Findings) {
    let records = || found.calls.iter().map(|call| &call.record);
    if records().any(|record| record.state < State::Partial) {
        let counted = records().filter(|record| record.state >= State::Partial);
        let counted: HashSet<_> = counted.filter_map(|record| record.response_id.clone()).collect();
        found.calls.retain(|call| {
            call.record.state != State::Unreported
                || call.record.response_id.as_ref().is_none_or(|id| !counted.contains(id))
        });
    }
}
