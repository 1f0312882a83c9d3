//! How a channel's reply is written, and how it ends.

use bareloop::{Channel, Error, Milestone, Result, listeners};

use super::application::{Application, PIECE, Request};
use crate::scenario::{Close, OnError, Writes};

/// A channel's tag holds the bytes that it has yet to write, and one of these bits for what follows.
const THEN_CLOSE: u32 = 1 << 31;
const THEN_FAIL: u32 = 1 << 30;

pub fn reply(app: &Application, channel: &mut Channel<'_>, request: Request) -> Result<()> {
    let ending = if request.fails { THEN_FAIL } else { THEN_CLOSE };
    let then = if request.then_close { ending } else { 0 };
    channel.set_tag((channel.tag() + request.reply_bytes) | then);
    write_what_is_owed(app, channel)
}

pub fn write_what_is_owed(app: &Application, channel: &mut Channel<'_>) -> Result<()> {
    while let owed @ 1.. = channel.tag() & !(THEN_CLOSE | THEN_FAIL) {
        // Above the high watermark, stop. `writability` is called at the low one.
        if app.settings.writes == Writes::WhileWritable && !channel.is_writable() {
            return Ok(());
        }
        let piece = &PIECE[..PIECE.len().min(owed as usize).min(channel.room().max(1))];
        channel.write(piece)?;
        channel.set_tag(channel.tag() - piece.len() as u32);
    }
    let then = channel.tag();
    channel.set_tag(0);
    match then {
        THEN_CLOSE => close(app, channel),
        THEN_FAIL => fail(app, channel),
        _ => Ok(()),
    }
}

fn close(app: &Application, channel: &mut Channel<'_>) -> Result<()> {
    match app.settings.close {
        // Called once the kernel has taken the last byte.
        Close::Listener => channel.when(Milestone::Written, listeners::close)?,
        // `write` has returned, but that only means that the bytes are queued.
        Close::Abort => channel.abort(),
    }
    Ok(())
}

/// The rest of the reply cannot be made.
fn fail(app: &Application, channel: &mut Channel<'_>) -> Result<()> {
    match app.settings.on_error {
        // An error that nothing handles resets the peer.
        OnError::PassOn => return Err(Error::other("the rest of the reply could not be made")),
        // To close is to say that everything has been written, and the peer will believe it.
        OnError::Close => channel.close(),
    }
    Ok(())
}
