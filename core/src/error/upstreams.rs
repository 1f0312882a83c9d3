//! The names of the upstreams that errors speak of. An error is `Copy`, and may outlive its loop, so
//! the process keeps each name once, in a table of fixed size.
//!
//! Invariant: a byte of the table is zero, or has its final value. A name ends with a line feed.

use core::fmt::{self, Write};
use core::num::NonZeroU16;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

static TABLE: [AtomicU8; 4096] = [const { AtomicU8::new(0) }; _];
/// The first byte stays unused, so that no name's place is zero.
static USED: AtomicUsize = AtomicUsize::new(1);

/// The place of a name in the table.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) struct Name(NonZeroU16);

/// Room for the longest host name with its port, and for a line feed.
struct Line([u8; 264], usize);

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            *self.0.get_mut(self.1).ok_or(fmt::Error)? = byte;
            self.1 += 1;
        }
        Ok(())
    }
}

impl Name {
    /// Finds or adds a name, with `?` for each byte that is not printable ASCII. Returns `None` if
    /// there is no room.
    pub(super) fn of(name: fmt::Arguments<'_>) -> Option<Self> {
        let mut line = Line([0; _], 0);
        writeln!(line, "{name}").ok()?;
        let Line(mut bytes, len) = line;
        bytes[..len - 1]
            .iter_mut()
            .filter(|it| !matches!(it, b' '..=b'~'))
            .for_each(|it| *it = b'?');
        let is_same =
            |kept: &[AtomicU8]| kept.iter().zip(&bytes).all(|(a, b)| a.load(Relaxed) == *b);
        let place = TABLE.windows(len).position(is_same).or_else(|| {
            let grow = |used| Some(used + len).filter(|end| *end <= TABLE.len());
            let place = USED.fetch_update(Relaxed, Relaxed, grow).ok()?;
            TABLE[place..][..len].iter().zip(bytes).for_each(|(it, byte)| it.store(byte, Relaxed));
            Some(place)
        });
        NonZeroU16::new(place? as u16).map(Self)
    }

    /// Writes how an error about this upstream begins.
    pub(super) fn introduce(self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("upstream ")?;
        for byte in TABLE.iter().skip(self.0.get().into()) {
            let byte @ b' '..=b'~' = byte.load(Relaxed) else { break };
            out.write_char(byte.into())?;
        }
        out.write_str(": ")
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::format;
    use std::string::ToString;

    use crate::error::Error;

    #[test]
    fn a_name_is_kept_once_and_a_full_table_leaves_an_error_as_it_was() {
        let error = Error::full("limit", 7);
        let about = |name: &str| error.about_upstream(format_args!("{name}"));
        for (name, shown) in [("a:12", "a:12"), ("a:1", "a:1"), (":1", ":1"), ("\n\u{e9}", "???")] {
            assert_eq!(about(name).to_string(), format!("upstream {shown}: limit is 7"));
        }
        assert_eq!(about(&"x".repeat(264)), error);
        let first = about("a:12");
        assert!((0..20).any(|number| about(&format!("{number:260}")) == error));
        assert_eq!(about("a:12"), first);
    }
}
