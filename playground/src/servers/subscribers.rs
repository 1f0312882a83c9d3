//! One message to many: a publisher's request goes to every subscriber, through a group.

use std::sync::Arc;
use std::time::Duration;

use bareloop::{Channel, Result};

use super::application::{Application, PIECE, Request, encode};

/// The reply is written whole first, so that no message can land in the middle of it.
pub fn subscribe(app: &Application, channel: &mut Channel<'_>, request: Request) -> Result<()> {
    app.work(request)?;
    for start in (0..request.reply_bytes as usize).step_by(PIECE.len()) {
        channel.write(&PIECE[..PIECE.len().min(request.reply_bytes as usize - start)])?;
    }
    // The subscriber chooses what happens when it falls behind. The publisher has no say.
    channel.set_lag_policy(app.settings.lag_policy.into());
    app.subscribers.iter().try_for_each(|group| channel.join(group).map(drop))
}

pub fn publish(app: &Application, channel: &mut Channel<'_>, request: Request) -> Result<()> {
    app.ledger().messages_published += 1;
    let Some(group) = &app.subscribers else { return Ok(()) };
    app.kernel.spend_on("publish", Duration::from_micros(1));
    // It is stored once for all. If the group now has no room, the loop stops reading this channel.
    channel.write_to_others(group, Arc::<[u8]>::from(encode(0, request.bytes, false)))?;
    Ok(())
}

/// A subscriber that skips is told how many messages it has missed.
pub fn count_skipped(app: &Application, channel: &mut Channel<'_>) {
    if let skipped @ 1.. = channel.take_skipped() {
        app.kernel.spend_on("take_skipped", Duration::from_micros(1));
        app.ledger().messages_skipped += skipped;
    }
}
