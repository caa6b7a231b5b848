//! An import's result lines, from when they are known until the client reads them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;

use crate::api::error::ApiError;
use crate::api::reply::JsonText;
use crate::http::{BodyError, PANICKED, ResponseBody, StatusCode};
use crate::memory::scaled;
use crate::router::Outcome;
use crate::runtime::Notify;

/// With this much unread, the import stops reading its body. Plain successes take no room.
const MAX_UNREAD_BYTES: usize = 256 << 20;
const CHUNK_BYTES: usize = 64 << 10;
const SUCCESS: &str = "\n{\"success\":true}";

/// What a result line repeats of its input, when asked to.
#[derive(Default)]
pub(super) struct Echo {
    pub id: Option<Box<str>>,
    pub line: Option<Bytes>,
}

/// Some result lines, each with a line break before it.
enum Piece {
    Successes(usize),
    Text(Vec<u8>),
}

#[derive(Default)]
struct State {
    pieces: VecDeque<Piece>,
    unread_bytes: usize,
    has_sent: bool,
    /// Set when the import has ended.
    ending: Option<Result<(), ApiError>>,
    is_abandoned: bool,
}

#[derive(Default)]
pub(super) struct Results {
    state: RefCell<State>,
    changed: Notify,
}

impl Results {
    pub fn push(&self, outcome: Outcome, echo: Echo) {
        let state = &mut *self.state.borrow_mut();
        if state.is_abandoned {
            return;
        }
        if outcome.is_ok() && echo.id.is_none() && echo.line.is_none() {
            match state.pieces.back_mut() {
                Some(Piece::Successes(count)) if *count * SUCCESS.len() < CHUNK_BYTES => *count += 1,
                _ => state.pieces.push_back(Piece::Successes(1)),
            }
            return;
        }
        let line = render(outcome, echo);
        state.unread_bytes += line.len();
        match state.pieces.back_mut() {
            Some(Piece::Text(text)) if text.len() < CHUNK_BYTES => text.extend(line),
            _ => state.pieces.push_back(Piece::Text(line)),
        }
    }

    /// Lets the client have what has been pushed.
    pub fn flush(&self) {
        self.changed.notify();
    }

    /// The import is a task of its own, so its panic is caught here, or it would end the process.
    pub async fn finish_after(self: Rc<Self>, import: impl Future<Output = Result<(), BodyError>>) {
        let ending = match AssertUnwindSafe(import).catch_unwind().await {
            Ok(read) => read.map_err(ApiError::from),
            Err(_) => Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, PANICKED)),
        };
        self.state.borrow_mut().ending = Some(ending);
        self.changed.notify();
    }

    pub async fn wait_for_room(&self) {
        self.changed.until(|| self.state.borrow().unread_bytes < scaled(MAX_UNREAD_BYTES)).await;
    }

    /// Waits for the first result. Until then a broken body can still get a status of its own, and
    /// a client that sent `Expect: 100-continue` is still owed its go-ahead.
    pub async fn into_body(self: Rc<Self>) -> Result<ResponseBody, ApiError> {
        let reader = Reader(self);
        let Some(first) = reader.next().await.transpose()? else {
            return Ok(ResponseBody::whole(Bytes::new()));
        };
        let rest = futures_util::stream::unfold(reader, |reader| async {
            reader
                .next()
                .await
                .map(|chunk| (chunk.map_err(|error| std::io::Error::other(error.message)), reader))
        });
        Ok(ResponseBody::fallible(futures_util::StreamExt::chain(
            futures_util::stream::iter([Ok(first)]),
            rest,
        )))
    }
}

struct Reader(Rc<Results>);

impl Reader {
    async fn next(&self) -> Option<Result<Bytes, ApiError>> {
        let Results { state, changed } = &*self.0;
        changed.until(|| !state.borrow().pieces.is_empty() || state.borrow().ending.is_some()).await;
        let state = &mut *state.borrow_mut();
        let mut chunk = Vec::new();
        while let Some(piece) = state.pieces.pop_front_if(|_| chunk.len() < CHUNK_BYTES) {
            match piece {
                Piece::Successes(count) => chunk.extend_from_slice(SUCCESS.repeat(count).as_bytes()),
                Piece::Text(text) => {
                    state.unread_bytes -= text.len();
                    chunk.extend(text);
                }
            }
        }
        if chunk.is_empty() {
            return state.ending.replace(Ok(()))?.err().map(Err);
        }
        changed.notify();
        // Lines are joined, not ended: clients parse every piece between line breaks.
        let mut chunk = Bytes::from(chunk);
        chunk.advance(usize::from(!std::mem::replace(&mut state.has_sent, true)));
        Some(Ok(chunk))
    }
}

impl Drop for Reader {
    /// The import goes on with whatever body there still is, but nobody will read its results.
    fn drop(&mut self) {
        self.0.state.replace(State { is_abandoned: true, ..State::default() });
        self.0.changed.notify();
    }
}

fn render(outcome: Outcome, echo: Echo) -> Vec<u8> {
    let mut line = Vec::new();
    line.push_raw("\n{\"success\":").push_json(&outcome.is_ok());
    match outcome {
        Ok(stored) if echo.line.is_some() => line.push_raw(",\"document\":").extend_from_slice(&stored),
        Ok(_) => {}
        Err(error) => {
            let ApiError { status, message, .. } = error.into();
            line.push_raw(",\"code\":")
                .push_json(&status.as_u16())
                .push_raw(",\"error\":")
                .push_json(&message);
            if let Some(input) = echo.line {
                line.push_raw(",\"document\":").push_json(&String::from_utf8_lossy(&input));
            }
        }
    }
    if let Some(id) = echo.id {
        line.push_raw(",\"id\":").push_json(&id);
    }
    line.push(b'}');
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_an_import_is_its_500() {
        let results = Rc::new(Results::default());
        results.clone().finish_after(async { panic!("in an import") }).now_or_never().unwrap();
        let error = results.into_body().now_or_never().unwrap().err().unwrap();
        assert_eq!(error.status, StatusCode::INTERNAL_SERVER_ERROR);
    }
}
