//! The calls that are under way on one socket, and which of them each message belongs to.

use std::{mem, sync::Arc};

use super::Connection;
use crate::{
    call::Call,
    model::{Ending, Name},
    plumbing::lock,
    wire::{Format, Message, Response, error::CONNECTION},
};

/// With more open calls than this, the oldest is cut off: its last event is assumed never to come.
const MAX_OPEN: usize = 256;

pub(super) struct Turns {
    connection: Arc<Connection>,
    /// The oldest first.
    open: Vec<Turn>,
    /// The model that transcribes the user's audio, if the session has one.
    transcriber: Option<Name>,
    /// What the latest response was billed, on a socket that bills by time.
    billable_seconds: u64,
    /// Gemini has sent usage twice without completing a turn, as it does while it translates. Each
    /// usage then covers only the time since the one before, so each ends a call.
    has_no_turns: bool,
}

struct Turn {
    call: Call,
    kind: Kind,
    format: Format,
    /// The id of the response or of the transcribed item. Empty until the server has given it.
    id: Box<[u8]>,
    /// Which of the socket's parallel streams of responses this is in. Their events interleave.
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
    /// A turn of Gemini Live. It ends once it is complete and has its usage, which come in either order.
    Gemini {
        is_complete: bool,
        has_usage: bool,
    },
}

impl Turns {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        Self {
            connection,
            open: Vec::new(),
            transcriber: None,
            billable_seconds: 0,
            has_no_turns: false,
        }
    }

    /// Starts, feeds or ends the call that `message` belongs to. `bytes` is the message as it was sent.
    pub(super) fn handle(&mut self, message: Message<'_>, bytes: &[u8]) {
        match message {
            Message::Session { model, transcriber, is_timed } => {
                if model.is_some() {
                    lock(&self.connection.settings).model = model;
                }
                self.transcriber = transcriber;
                // The call opens now, since the socket may be cut before any message tells the time used.
                if is_timed {
                    self.find_or_start_session();
                }
            }
            Message::Decided { decision } => self.connection.start_decision().body(decision),
            Message::Ask { lane, is_warm_up } => {
                let mut call = self.connection.start_turn(self.connection.format, bytes);
                call.with_tap(|tap| tap.doubts.is_warm_up = is_warm_up);
                self.add(call, Kind::Asked, self.connection.format, b"", lane);
            }
            Message::Begun { response } => {
                let index = self
                    .find_response_by_id(response.id)
                    .unwrap_or_else(|| self.begin_response(&response));
                self.open[index].call.event(response.delegated.unwrap_or(bytes));
            }
            Message::Output { response, lane } => {
                if let Some(index) = self.find_response(response, lane) {
                    self.open[index].call.take_output(|tap| tap.output(bytes));
                }
            }
            Message::Step { response } => {
                if let Some(index) = self.find_response(response.id, response.lane) {
                    self.open[index].call.event(response.delegated.unwrap_or(bytes));
                }
            }
            Message::Ended { response, billable_seconds } => {
                self.end_response(&response, billable_seconds, bytes)
            }
            Message::Rejected { lane, status } => self.reject(lane, status, bytes),
            Message::Committed { item } => {
                // xAI's price by time includes its transcripts.
                if let Some(transcriber) = &self.transcriber
                    && !transcriber.starts_with("grok")
                {
                    self.start_transcription(item);
                }
            }
            Message::Transcribed { item, has_usage } => {
                let open = self.find(|turn| turn.kind == Kind::Transcription && *turn.id == *item);
                if let Some(index) = open {
                    self.finish(index, bytes);
                } else if has_usage {
                    let index = self.start_transcription(item);
                    self.finish(index, bytes);
                }
            }
            Message::Elapsed { is_last } => {
                let index = self.find_or_start_session();
                if is_last { self.finish(index, bytes) } else { self.open[index].call.event(bytes) }
            }
            Message::TurnAsked => {
                self.find_or_start_gemini_turn();
            }
            Message::TurnOutput => {
                let index = self.find_or_start_gemini_turn();
                self.open[index].call.take_output(|tap| tap.output(bytes));
            }
            Message::TurnNews { is_complete, has_usage } => {
                self.update_gemini_turn(is_complete, has_usage, bytes)
            }
            Message::Unreadable => self.lose_message(),
            Message::Other => {}
        }
    }

    pub(super) fn lose_message(&self) {
        self.connection.lose_message();
    }

    pub(super) fn close(&mut self) {
        self.connection.withdraw_admitted();
        for turn in mem::take(&mut self.open) {
            turn.cut_off();
        }
    }

    fn find(&self, predicate: impl Fn(&Turn) -> bool) -> Option<usize> {
        self.open.iter().position(predicate)
    }

    fn find_response_by_id(&self, id: &[u8]) -> Option<usize> {
        self.find(|turn| turn.kind == Kind::Response && !id.is_empty() && *turn.id == *id)
    }

    /// An event that does not name its response belongs to the latest one in its lane.
    fn find_response(&self, id: &[u8], lane: &[u8]) -> Option<usize> {
        let is_in_lane = |turn: &Turn| turn.kind == Kind::Response && *turn.lane == *lane;
        if id.is_empty() {
            self.open.iter().rposition(is_in_lane)
        } else {
            self.find_response_by_id(id)
        }
    }

    /// Matches a new response to the oldest request in its lane, or starts a call for it. Returns its index.
    fn begin_response(&mut self, response: &Response<'_>) -> usize {
        let format = response.format.unwrap_or(self.connection.format);
        let asked = self.find(|turn| turn.kind == Kind::Asked && *turn.lane == *response.lane);
        if let Some(index) = asked {
            let turn = &mut self.open[index];
            if turn.format == format {
                turn.kind = Kind::Response;
                turn.id = response.id.into();
                return index;
            }
            // The request's call was opened in the wrong format, as guessed from the URL, so a new call
            // replaces it. A delegated response is not the answer to that request, which stays open.
            if response.delegated.is_none() {
                self.open.remove(index).call.withdraw();
            }
        }
        let call = self.connection.start_turn(format, b"");
        self.add(call, Kind::Response, format, response.id, response.lane)
    }

    fn end_response(&mut self, response: &Response<'_>, seconds: Option<u64>, bytes: &[u8]) {
        let index = self
            .find_response(response.id, response.lane)
            .unwrap_or_else(|| self.begin_response(response));
        let earlier = match seconds {
            Some(seconds) => mem::replace(&mut self.billable_seconds, seconds),
            None => 0,
        };
        self.open[index].call.with_tap(|tap| tap.doubts.earlier_seconds = earlier);
        self.finish(index, response.delegated.unwrap_or(bytes));
    }

    /// Handles an error from the server, which names at most the lane that it is about.
    fn reject(&mut self, lane: &[u8], status: Option<u16>, bytes: &[u8]) {
        let asked = self.find(|turn| turn.kind == Kind::Asked && *turn.lane == *lane);
        let running = self
            .find_response(b"", lane)
            .filter(|index| self.open[*index].format == Format::OpenAiResponses);
        match (asked, running) {
            // Realtime's error may be about another message. If the response begins after all, it gets a new call.
            (Some(index), _) if self.open[index].format == Format::OpenAiRealtime => {
                self.open.remove(index).call.withdraw()
            }
            (Some(index), _) => {
                self.open[index].call.with_tap(|tap| tap.record.http_status = status);
                self.finish(index, bytes);
            }
            // The running response stays open, since its last event may still follow.
            (None, Some(index)) => self.open[index].call.event(bytes),
            (None, None) => {}
        }
    }

    /// The index of the call for a whole session that is billed by time.
    fn find_or_start_session(&mut self) -> usize {
        if let Some(index) = self.find(|turn| turn.kind == Kind::Session) {
            return index;
        }
        let call = self.connection.start_audio(None);
        self.add(call, Kind::Session, Format::OpenAiAudio, b"", b"")
    }

    fn start_transcription(&mut self, item: &[u8]) -> usize {
        let unnamed = Name::from_static("unknown");
        let mut call =
            self.connection.start_audio(Some(self.transcriber.as_ref().unwrap_or(&unnamed)));
        call.response(str::from_utf8(item).ok(), None);
        self.add(call, Kind::Transcription, Format::OpenAiAudio, item, b"")
    }

    /// The index of Gemini's current turn. A turn that is complete and still lacks its usage is finished
    /// without it, and a new one is started.
    fn find_or_start_gemini_turn(&mut self) -> usize {
        let complete =
            self.find(|turn| matches!(turn.kind, Kind::Gemini { is_complete: true, .. }));
        if let Some(index) = complete {
            self.open.remove(index).call.finish();
        }
        if let Some(index) = self.find(|turn| matches!(turn.kind, Kind::Gemini { .. })) {
            return index;
        }
        let call = self.connection.start_turn(Format::GeminiLive, b"");
        let kind = Kind::Gemini { is_complete: false, has_usage: false };
        self.add(call, kind, Format::GeminiLive, b"", b"")
    }

    /// Handles a message of Gemini's that may complete its turn, bring the turn's usage, or both.
    fn update_gemini_turn(&mut self, completes: bool, brings_usage: bool, bytes: &[u8]) {
        /// Stands in for the last event of a turn that Gemini never completes.
        const END_OF_TURN: &[u8] = br#"{"serverContent": {"turnComplete": true}}"#;

        let with_usage =
            self.find(|turn| matches!(turn.kind, Kind::Gemini { has_usage: true, .. }));
        if let Some(earlier) = with_usage
            && brings_usage
            && !completes
        {
            self.has_no_turns = true;
            self.finish(earlier, END_OF_TURN);
        }
        let open = self.find(|turn| matches!(turn.kind, Kind::Gemini { .. }));
        let index = match open {
            Some(index) => index,
            // A bare end of turn, with no turn open, has nothing to record.
            None if completes && !brings_usage => return,
            None => self.find_or_start_gemini_turn(),
        };
        let Kind::Gemini { is_complete, has_usage } = &mut self.open[index].kind else { return };
        *is_complete |= completes;
        *has_usage |= brings_usage;
        if *is_complete && *has_usage {
            return self.finish(index, bytes);
        }
        self.open[index].call.event(bytes);
        if self.has_no_turns && brings_usage {
            self.finish(index, END_OF_TURN);
        }
    }

    /// Adds an open call, and returns its index.
    fn add(&mut self, call: Call, kind: Kind, format: Format, id: &[u8], lane: &[u8]) -> usize {
        if self.open.len() == MAX_OPEN {
            // A session is not stuck for being old. Its seconds so far would be counted again in the next.
            let oldest = self.find(|turn| turn.kind != Kind::Session).unwrap_or(0);
            self.open.remove(oldest).cut_off();
        }
        self.open.push(Turn { call, kind, format, id: id.into(), lane: lane.into() });
        self.open.len() - 1
    }

    fn finish(&mut self, index: usize, last_event: &[u8]) {
        let Turn { mut call, format, .. } = self.open.remove(index);
        call.event(last_event);
        let mut tokens = 0;
        call.with_tap(|tap| tokens = tap.tokens_so_far());
        if format == self.connection.format && tokens > 0 {
            lock(&self.connection.settings).conversation_tokens = tokens;
        }
        call.finish();
    }
}

impl Turn {
    fn cut_off(mut self) {
        // A session ends as failed, because a cancelled call's seconds so far would be taken for its
        // whole bill.
        let ending =
            if self.kind == Kind::Session { Ending::Failed(CONNECTION) } else { Ending::Cancelled };
        self.call.end(ending);
    }
}
