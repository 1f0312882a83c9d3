//! Replies from files. Neither finding a file nor sending it makes the loop wait for the disk.
//!
//! The channel does not read during either, so pipelined requests wait their turn.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use bareloop::file::{Pool, PoolConfig};
use bareloop::{Channel, Result};
use rustix::io::Errno;

use super::conditions::{Answer, Conditions, Version};
use super::response::{Reply, Response, TEXT};
use super::root::{Found, Root};
use crate::Failure;

const BUSY: &str = "503 Service Unavailable";

/// What a request has asked for.
pub struct Asked<'a> {
    pub method: Cow<'a, str>,
    pub path: Cow<'a, str>,
    pub query: Cow<'a, str>,
    pub conditions: Conditions,
    pub reply: Reply,
}

impl Asked<'_> {
    pub fn into_owned(self) -> Asked<'static> {
        let [method, path, query] =
            [self.method, self.path, self.query].map(|it| it.into_owned().into());
        Asked { method, path, query, conditions: self.conditions, reply: self.reply }
    }
}

pub struct Files {
    root: Root,
    pool: Pool,
}

impl Files {
    pub fn open(folder: &Path, max_connections: u32) -> Result<&'static Self, Failure> {
        let root = Root::open(folder).map_err(|error| format!("--root {folder:?}: {error}"))?;
        // A connection has one file and one job at a time, and those may outlast it.
        let room = max_connections.saturating_mul(2);
        let pool = Pool::new(PoolConfig::new().max_jobs(room).max_files(room))?;
        Ok(Box::leak(Box::new(Self { root, pool })))
    }

    pub fn serve(&'static self, channel: &mut Channel<'_>, asked: Asked<'_>) -> Result<()> {
        if let Some(found) = self.root.find_cached(&asked.path) {
            return self.send(channel, found, &asked);
        }
        let (id, path, handle) = (channel.id(), asked.path.to_string(), channel.context().handle());
        let (reply, asked) = (asked.reply, Box::new(asked.into_owned()));
        let job = self.pool.run(move || self.root.find(&path));
        let started = job.on_loop(&handle, move |context, found| {
            let Some(mut channel) = context.channel(id).filter(Channel::is_open) else {
                return Ok(());
            };
            channel.resume_reading();
            match found? {
                Ok(found) => self.send(&mut channel, found, &asked),
                Err(error) if error.kind() == io::ErrorKind::IsADirectory => {
                    let location = format!("Location: {}/{}\r\n", asked.path, asked.query);
                    answer(&mut channel, "301 Moved Permanently", &location, reply)
                }
                Err(error) => answer(&mut channel, status_for(&error), "", reply),
            }
        });
        match started {
            Ok(()) => channel.pause_reading(),
            Err(_) => answer(channel, BUSY, "", reply)?,
        }
        Ok(())
    }

    fn send(&self, channel: &mut Channel<'_>, found: Found, asked: &Asked<'_>) -> Result<()> {
        let (Found { file, length, modified, media_type }, reply) = (found, asked.reply);
        let version = Version::new(length, modified);
        let (status, range, content_range) =
            match asked.conditions.answer(&version, length, !reply.is_head) {
                Answer::Whole => ("200 OK", Some(0..length), String::new()),
                Answer::Part(part) => {
                    let header = format!(
                        "Content-Range: bytes {}-{}/{length}\r\n",
                        part.start,
                        part.end - 1
                    );
                    ("206 Partial Content", Some(part), header)
                }
                Answer::NotModified => ("304 Not Modified", None, String::new()),
                Answer::PreconditionFailed => {
                    return answer(channel, "412 Precondition Failed", "", reply);
                }
                Answer::Unsatisfiable => {
                    let header = format!("Content-Range: bytes */{length}\r\n");
                    return answer(channel, "416 Range Not Satisfiable", &header, reply);
                }
            };
        let Ok(file) = self.pool.adopt(file) else { return answer(channel, BUSY, "", reply) };
        let end = if media_type.starts_with("text/") { "; charset=utf-8\r\n" } else { "\r\n" };
        let modified = httpdate::fmt_http_date(version.modified);
        let headers = [
            ["Content-Type: ", media_type, end],
            // Otherwise a browser guesses from the file's age how long it may use its copy without asking.
            ["Cache-Control: no-cache\r\nETag: ", &version.tag, "\r\n"],
            ["Last-Modified: ", &modified, "\r\n"],
            ["Accept-Ranges: bytes\r\n", &content_range, reply.connection()],
        ];
        let length = range.as_ref().map(|range| range.end - range.start);
        Response { status, headers: headers.as_flattened(), length, body: &[] }
            .write_to(|piece| channel.write(piece))?;
        if let Some(range) = range.filter(|_| !reply.is_head) {
            channel.write_file(&file, range)?;
        }
        reply.finish(channel);
        Ok(())
    }
}

fn status_for(error: &io::Error) -> &'static str {
    match Errno::from_io_error(error) {
        Some(Errno::ACCESS | Errno::PERM) => "403 Forbidden",
        Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM) => BUSY,
        Some(Errno::IO) => "500 Internal Server Error",
        _ => "404 Not Found",
    }
}

/// A reply that has only its status to say.
fn answer(channel: &mut Channel<'_>, status: &str, header: &str, reply: Reply) -> Result<()> {
    let body = if reply.is_head { "" } else { status }.as_bytes();
    Response {
        status,
        headers: &[TEXT, header, reply.connection()],
        length: Some(status.len() as u64),
        body,
    }
    .write_to(|piece| channel.write(piece))?;
    reply.finish(channel);
    Ok(())
}
