//! The calls that are under way on one socket, and which of them each message belongs to.

use std::{mem, sync::Arc};

use super::Line;
use crate::{
    call::Call,
    model::{Ending, Name},
    plumbing::lock,
    wire::{Format, Message, Response, error::CONNECTION},
};

/// Past so many open calls, the oldest is taken for one whose end will never come.
const MAX_OPEN: usize = 256;

pub(super) struct Turns {
    line: Arc<Line>,
    /// The oldest first.
    open: Vec<Turn>,
    transcriber: Option<Name>,
    /// What the latest response was billed, on a socket that bills by time.
    billable_seconds: u64,
    /// Gemini has sent usage twice without completing a turn, as it does while it translates. Each is then
    /// that of the moments since the last.
    has_no_turns: bool,
}

struct Turn {
    call: Call,
    kind: Kind,
    format: Format,
    /// Of the response or the item. Empty until the server has given it.
    id: Box<[u8]>,
    /// Responses in different lanes interleave.
    lane: Box<[u8]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// The client has asked for a response, and the server has not begun it.
    Asked,
    Response,
    Transcription,
    /// The whole session, which is billed by time.
    Session,
    /// A turn of Gemini's, and one that is complete but for its usage.
    Gemini {
        is_complete: bool,
        has_usage: bool,
    },
}

impl Turns {
    pub(super) fn new(line: Arc<Line>) -> Self {
        Self { line, open: Vec::new(), transcriber: None, billable_seconds: 0, has_no_turns: false }
    }

    pub(super) fn take(&mut self, message: Message<'_>, bytes: &[u8]) {
        match message {
            Message::Session { model, transcriber, is_timed } => {
                let mut settings = lock(&self.line.settings);
                settings.model = model.or(settings.model.take());
                drop(settings);
                self.transcriber = transcriber;
                // From its start, since it may be cut before it has said how long it ran.
                if is_timed {
                    self.timed_session();
                }
            }
            Message::Decided { decision } => self.line.start_decision().body(decision),
            Message::Ask { lane, is_warm_up } => {
                let mut call = self.line.start_turn(self.line.format, bytes);
                call.with_tap(|tap| tap.doubts.is_warm_up = is_warm_up);
                self.add(call, Kind::Asked, self.line.format, (b"", lane));
            }
            Message::Begun { response } => {
                let at = self.with_id(response.id).unwrap_or_else(|| self.begin(&response));
                self.open[at].call.event(response.delegated.unwrap_or(bytes));
            }
            Message::Output { response, lane } => {
                if let Some(at) = self.response(response, lane) {
                    self.open[at].call.take_output(|tap| tap.output(bytes));
                }
            }
            Message::Step { response } => {
                if let Some(at) = self.response(response.id, response.lane) {
                    self.open[at].call.event(response.delegated.unwrap_or(bytes));
                }
            }
            Message::Ended { response, billable_seconds } => {
                self.end_response(&response, billable_seconds, bytes)
            }
            Message::Rejected { lane, status } => self.reject(lane, status, bytes),
            // xAI's price by time has its transcripts in it.
            Message::Committed { item }
                if self.transcriber.as_ref().is_some_and(|it| !it.starts_with("grok")) =>
            {
                self.start_transcription(item);
            }
            Message::Transcribed { item, has_usage } => {
                let at = self.find(|turn| turn.kind == Kind::Transcription && *turn.id == *item);
                if let Some(at) = at.or_else(|| has_usage.then(|| self.start_transcription(item))) {
                    self.finish(at, bytes);
                }
            }
            Message::Elapsed { is_last } => {
                let at = self.timed_session();
                if is_last { self.finish(at, bytes) } else { self.open[at].call.event(bytes) }
            }
            Message::TurnAsked => _ = self.running_turn(),
            Message::TurnOutput => {
                let at = self.running_turn();
                self.open[at].call.take_output(|tap| tap.output(bytes));
            }
            Message::TurnNews { is_complete, has_usage } => {
                self.take_turn_news(is_complete, has_usage, bytes)
            }
            Message::Unreadable => self.lose_message(),
            Message::Committed { .. } | Message::Other => {}
        }
    }

    pub(super) fn lose_message(&self) {
        self.line.lose_message();
    }

    pub(super) fn close(&mut self) {
        self.line.give_up_admitted();
        mem::take(&mut self.open).into_iter().for_each(Turn::cut_off);
    }

    fn find(&self, is_it: impl Fn(&Turn) -> bool) -> Option<usize> {
        self.open.iter().position(is_it)
    }

    fn with_id(&self, id: &[u8]) -> Option<usize> {
        self.find(|turn| turn.kind == Kind::Response && !id.is_empty() && *turn.id == *id)
    }

    /// An event that does not name its response is of the latest in its lane.
    fn response(&self, id: &[u8], lane: &[u8]) -> Option<usize> {
        let is_in_lane = |turn: &Turn| turn.kind == Kind::Response && *turn.lane == *lane;
        if id.is_empty() { self.open.iter().rposition(is_in_lane) } else { self.with_id(id) }
    }

    /// Gives a response to the oldest request in its lane, or a call of its own.
    fn begin(&mut self, response: &Response<'_>) -> usize {
        let format = response.format.unwrap_or(self.line.format);
        let asked = self.find(|turn| turn.kind == Kind::Asked && *turn.lane == *response.lane);
        if let Some(at) = asked.filter(|at| self.open[*at].format == format) {
            (self.open[at].kind, self.open[at].id) = (Kind::Response, response.id.into());
            return at;
        }
        // The URL did not tell the protocol.
        asked
            .filter(|_| response.delegated.is_none())
            .into_iter()
            .for_each(|at| self.open.remove(at).call.withdraw());
        self.add(
            self.line.start_turn(format, b""),
            Kind::Response,
            format,
            (response.id, response.lane),
        )
    }

    fn end_response(&mut self, response: &Response<'_>, seconds: Option<u64>, bytes: &[u8]) {
        let at = self.response(response.id, response.lane).unwrap_or_else(|| self.begin(response));
        let earlier =
            seconds.map_or(0, |seconds| mem::replace(&mut self.billable_seconds, seconds));
        self.open[at].call.with_tap(|tap| tap.doubts.earlier_seconds = earlier);
        self.finish(at, response.delegated.unwrap_or(bytes));
    }

    fn reject(&mut self, lane: &[u8], status: Option<u16>, bytes: &[u8]) {
        let asked = self.find(|turn| turn.kind == Kind::Asked && *turn.lane == *lane);
        let running =
            self.response(b"", lane).filter(|at| self.open[*at].format == Format::OpenAiResponses);
        match (asked, running) {
            // Realtime's error may be about another message. If the response begins after all, it gets a new call.
            (Some(at), _) if self.open[at].format == Format::OpenAiRealtime => {
                self.open.remove(at).call.withdraw()
            }
            (Some(at), _) => {
                self.open[at].call.with_tap(|tap| tap.record.http_status = status);
                self.finish(at, bytes);
            }
            // Its own last event may still follow.
            (None, Some(at)) => self.open[at].call.event(bytes),
            (None, None) => {}
        }
    }

    fn timed_session(&mut self) -> usize {
        self.find(|turn| turn.kind == Kind::Session).unwrap_or_else(|| {
            self.add(self.line.start_audio(None), Kind::Session, Format::OpenAiAudio, (b"", b""))
        })
    }

    fn start_transcription(&mut self, item: &[u8]) -> usize {
        let unnamed = Name::from_static("unknown");
        let mut call = self.line.start_audio(Some(self.transcriber.as_ref().unwrap_or(&unnamed)));
        call.response(str::from_utf8(item).ok(), None);
        self.add(call, Kind::Transcription, Format::OpenAiAudio, (item, b""))
    }

    /// Gemini's turn that is going on, which is a new one if the last is complete.
    fn running_turn(&mut self) -> usize {
        if let Some(at) =
            self.find(|turn| matches!(turn.kind, Kind::Gemini { is_complete: true, .. }))
        {
            self.open.remove(at).call.finish();
        }
        self.find(|turn| matches!(turn.kind, Kind::Gemini { .. })).unwrap_or_else(|| {
            let kind = Kind::Gemini { is_complete: false, has_usage: false };
            self.add(
                self.line.start_turn(Format::GeminiLive, b""),
                kind,
                Format::GeminiLive,
                (b"", b""),
            )
        })
    }

    fn take_turn_news(&mut self, completes: bool, brings_usage: bool, bytes: &[u8]) {
        const END_OF_TURN: &[u8] = br#"{"serverContent": {"turnComplete": true}}"#;

        let with_usage =
            self.find(|turn| matches!(turn.kind, Kind::Gemini { has_usage: true, .. }));
        if let Some(earlier) = with_usage.filter(|_| brings_usage && !completes) {
            self.has_no_turns = true;
            self.finish(earlier, END_OF_TURN);
        }
        let open = self.find(|turn| matches!(turn.kind, Kind::Gemini { .. }));
        let Some(at) = open.or_else(|| (brings_usage || !completes).then(|| self.running_turn()))
        else {
            return;
        };
        let Kind::Gemini { is_complete, has_usage } = &mut self.open[at].kind else { return };
        *is_complete |= completes;
        *has_usage |= brings_usage;
        if *is_complete && *has_usage {
            return self.finish(at, bytes);
        }
        self.open[at].call.event(bytes);
        if self.has_no_turns && brings_usage {
            self.finish(at, END_OF_TURN);
        }
    }

    /// Returns its place.
    fn add(&mut self, call: Call, kind: Kind, format: Format, (id, lane): (&[u8], &[u8])) -> usize {
        if self.open.len() == MAX_OPEN {
            self.open.remove(0).cut_off();
        }
        self.open.push(Turn { call, kind, format, id: id.into(), lane: lane.into() });
        self.open.len() - 1
    }

    fn finish(&mut self, at: usize, last_event: &[u8]) {
        let Turn { mut call, format, .. } = self.open.remove(at);
        call.event(last_event);
        let mut tokens = 0;
        call.with_tap(|tap| tokens = tap.tokens_so_far());
        if format == self.line.format && tokens > 0 {
            lock(&self.line.settings).conversation_tokens = tokens;
        }
        call.finish();
    }
}

impl Turn {
    fn cut_off(mut self) {
        // The seconds of a cancelled call would be taken for all that it was billed.
        self.call.end(if self.kind == Kind::Session {
            Ending::Failed(CONNECTION)
        } else {
            Ending::Cancelled
        });
    }
}
