//! One client's conversation.

use std::time::Duration;

use bareloop::pipeline::{IdleTimeout, Inbound, LineEncoder, Lines, Next, Notice, Pipeline};
use bareloop::{Handler, Result};

use crate::counts::Counts;

/// The handler for one connection.
pub fn handler(counts: Counts) -> impl Handler {
    Pipeline::new()
        .inbound(IdleTimeout::new(Duration::from_secs(300)))
        .decode(Lines::<256>::new())
        .outbound(LineEncoder::LF)
        .inbound(Session { counts, listed: None })
}

struct Session {
    counts: Counts,
    /// While a list is being sent, the last name that was written.
    listed: Option<String>,
}

impl Session {
    fn continue_list<'c>(&mut self, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        while let Some(last) = &self.listed
            && next.channel().is_writable()
        {
            if let Some((name, count)) = self.counts.after(last) {
                next.write(format!("{name} {count}").as_bytes())?;
                self.listed = Some(name);
            } else {
                self.listed = None;
                next.write(b"end")?;
                next.channel().resume_reading();
            }
        }
        Ok(())
    }
}

impl Inbound<[u8], [u8]> for Session {
    type Out = ();

    fn read<'c>(&mut self, line: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        let words = str::from_utf8(line).unwrap_or_default().split_whitespace();
        match words.collect::<Vec<_>>()[..] {
            ["hit", name] => match self.counts.hit(name) {
                Some(count) => next.write(count.to_string().as_bytes()),
                None => next.write(b"error: too many names"),
            },
            ["list"] => {
                // The next command must wait until the whole list is written.
                next.channel().pause_reading();
                self.listed = Some(String::new());
                self.continue_list(next)
            }
            _ => next.write(b"error: unknown command"),
        }
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        if notice == Notice::Writability(true) {
            self.continue_list(next)?;
        }
        next.notice(notice)
    }
}
