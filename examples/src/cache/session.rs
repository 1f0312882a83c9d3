//! One client's commands.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bareloop::pipeline::{Inbound, Next, Notice, Pipeline};
use bareloop::{Channel, ChannelConfig, Error, ErrorKind, Handler, Result};

use super::meter::{Charge, Full, Meter, Reply};
use super::resp::{self, Arguments, Requests};
use super::store::Store;
use super::topics::Topics;

const LARGE: usize = 16 * 1024;
const MAX_TOPICS: usize = 1024;
const MAX_TOPIC_LEN: usize = 256;
/// The longest reply that is copied is that to a `SUBSCRIBE` of the most names.
const MAX_COPIED: u32 = 384 * 1024;

const OUT_OF_MEMORY: &[u8] = b"-OOM the cache is full\r\n";
const NOT_A_NUMBER: &[u8] = b"-ERR value is not an integer or out of range\r\n";

/// What every session shares, on whichever loop it is.
pub struct Cache {
    store: Mutex<Store>,
    topics: Mutex<Topics>,
    meter: Meter,
}

impl Cache {
    /// An empty cache that holds `capacity` bytes, for a server of so many `loops`.
    pub fn new(capacity: usize, loops: u32) -> Self {
        let meter = Meter::new(capacity);
        let (store, topics) = (Store::new(meter.clone()), Topics::new(meter.clone(), loops));
        Self { store: store.into(), topics: topics.into(), meter }
    }
}

/// The handler of one client.
pub fn handler(cache: Arc<Cache>) -> impl Handler {
    Pipeline::new().decode(Requests::default()).inbound(Session { cache, topics: BTreeMap::new() })
}

/// The settings of its channels. It lends large replies, so a budget need not keep room for a copy of one.
pub fn config(has_budget: bool) -> ChannelConfig {
    match has_budget {
        true => ChannelConfig::new().max_output(MAX_COPIED).max_backlog(2 << 20),
        false => ChannelConfig::new(),
    }
}

struct Session {
    cache: Arc<Cache>,
    topics: BTreeMap<Box<[u8]>, Charge>,
}

impl Session {
    fn answer(&mut self, mut arguments: Arguments<'_>, channel: &mut Channel<'_>) -> Result<()> {
        let Some(name) = arguments.next() else { return Ok(()) };
        let (all, is) =
            (arguments.clone(), |command: &str| name.eq_ignore_ascii_case(command.as_bytes()));
        let (first, second) = (arguments.next(), arguments.next());
        let has_more = arguments.clone().next().is_some();
        match (first, second) {
            // Any web page can have a browser post a body of commands to this port.
            _ if is("post") || is("host:") => {
                channel.abort();
                Ok(())
            }
            (Some(_), _) if is("subscribe") => self.subscribe(all, channel),
            (text, None) if is("ping") => self.ping(text, channel),
            _ if !self.topics.is_empty() => refuse("a subscriber cannot send", name, channel),
            (Some(key), None) if is("get") => self.get(key, channel),
            (Some(key), Some(value)) if is("set") => {
                channel.write(self.set(key, value, arguments, channel))
            }
            (Some(key), None) if is("incr") => channel.write(&self.increment(key, channel)),
            (Some(_), _) if is("del") => channel.write(&self.delete(all, channel)),
            (Some(topic), Some(text)) if is("publish") && !has_more => {
                self.publish(topic, text, channel)
            }
            _ if ["ping", "get", "set", "incr", "del", "subscribe", "publish"]
                .into_iter()
                .any(is) =>
            {
                refuse("wrong number of arguments for", name, channel)
            }
            _ => refuse("unknown command", name, channel),
        }
    }

    fn ping(&self, text: Option<&[u8]>, channel: &mut Channel<'_>) -> Result<()> {
        if !self.topics.is_empty() {
            channel.write(b"*2\r\n$4\r\npong\r\n")?;
        } else if text.is_none() {
            return channel.write(b"+PONG\r\n");
        }
        let reply = resp::string(text.unwrap_or_default());
        if reply.len() <= channel.room() {
            return channel.write(&reply);
        }
        match self.cache.meter.charge(Reply::cost(reply.len())) {
            Ok(charge) => Ok(channel.write_buffer(Reply::new(reply, charge))?),
            Err(_) => channel.write(OUT_OF_MEMORY),
        }
    }

    fn get(&self, key: &[u8], channel: &mut Channel<'_>) -> Result<()> {
        // A write can be a syscall, so the store is unlocked first.
        let entry = self.cache.store.lock().unwrap().get(key, || channel.now()).cloned();
        match entry {
            // A large value is lent, so a hundred slow readers share one copy of it.
            Some(entry) if entry.reply.as_ref().len() > LARGE => {
                Ok(channel.write_buffer(entry.reply)?)
            }
            Some(entry) => channel.write(entry.reply.as_ref()),
            None => channel.write(b"$-1\r\n"),
        }
    }

    fn set(
        &self,
        key: &[u8],
        value: &[u8],
        mut options: Arguments<'_>,
        channel: &Channel<'_>,
    ) -> &'static [u8] {
        let expiry = match (options.next(), options.next(), options.next()) {
            (None, ..) => None,
            (Some(option), Some(seconds), None) if option.eq_ignore_ascii_case(b"ex") => {
                match resp::number(seconds) {
                    Some(seconds @ 1..) => {
                        Some(channel.now() + Duration::from_secs(seconds as u64))
                    }
                    Some(_) => return b"-ERR invalid expire time in 'set' command\r\n",
                    None => return NOT_A_NUMBER,
                }
            }
            _ => return b"-ERR syntax error\r\n",
        };
        let reply = resp::string(value);
        let stored = self.cache.store.lock().unwrap().set(key, reply, expiry, || channel.now());
        stored.map_or(OUT_OF_MEMORY, |()| b"+OK\r\n")
    }

    fn increment(&self, key: &[u8], channel: &Channel<'_>) -> Vec<u8> {
        let mut store = self.cache.store.lock().unwrap();
        let (count, expiry) = store.get(key, || channel.now()).map_or((Some(0), None), |old| {
            (Arguments::Strings(old.reply.as_ref()).next().and_then(resp::number), old.expiry)
        });
        let Some(count) = count.and_then(|count| count.checked_add(1)) else {
            return NOT_A_NUMBER.into();
        };
        let reply = resp::string(itoa::Buffer::new().format(count).as_bytes());
        match store.set(key, reply, expiry, || channel.now()) {
            Ok(()) => resp::integer(count),
            Err(Full) => OUT_OF_MEMORY.into(),
        }
    }

    fn delete(&self, keys: Arguments<'_>, channel: &Channel<'_>) -> Vec<u8> {
        let mut store = self.cache.store.lock().unwrap();
        resp::integer(keys.filter(|key| store.remove(key, || channel.now())).count())
    }

    fn subscribe(&mut self, topics: Arguments<'_>, channel: &mut Channel<'_>) -> Result<()> {
        if self.topics.len() + topics.clone().count() > MAX_TOPICS
            || topics.clone().any(|topic| topic.len() > MAX_TOPIC_LEN)
        {
            return channel.write(b"-ERR a client can subscribe to 1024 names of 256 bytes\r\n");
        }
        for topic in topics {
            if !self.topics.contains_key(topic) {
                let joined = self.cache.topics.lock().unwrap().join(topic, channel);
                let Ok(charge) = joined else { return channel.write(OUT_OF_MEMORY) };
                self.topics.insert(topic.into(), charge);
            }
            channel.write(&resp::event("subscribe", topic, &resp::integer(self.topics.len())))?;
        }
        Ok(())
    }

    fn unsubscribe(&self, channel: &mut Channel<'_>) {
        for topic in self.topics.keys() {
            self.cache.topics.lock().unwrap().leave(topic, channel);
        }
    }

    fn publish(&self, topic: &[u8], text: &[u8], channel: &mut Channel<'_>) -> Result<()> {
        let group = self.cache.topics.lock().unwrap().get(topic);
        let Some(group) = group else { return channel.write(b":0\r\n") };
        let message = resp::event("message", topic, &resp::string(text));
        let Ok(charge) = self.cache.meter.charge(Reply::cost(message.len())) else {
            return channel.write(OUT_OF_MEMORY);
        };
        let subscribers = channel.write_to_all(&group, Reply::new(message, charge))?;
        channel.write(&resp::integer(subscribers))
    }
}

/// The name is the client's, so it is escaped, and cannot end the reply's line.
fn refuse(reason: &str, name: &[u8], channel: &mut Channel<'_>) -> Result<()> {
    let name = name[..name.len().min(64)].escape_ascii();
    channel.write(format!("-ERR {reason} '{name}'\r\n").as_bytes())
}

impl Inbound<Arguments<'static>, [u8]> for Session {
    type Out = ();

    fn read<'c>(
        &mut self,
        request: Arguments<'_>,
        next: &mut impl Next<'c, (), [u8]>,
    ) -> Result<()> {
        self.answer(request, next.channel())
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        if notice == Notice::Closed {
            self.unsubscribe(next.channel());
        }
        next.notice(notice)
    }

    fn error<'c>(&mut self, error: Error, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        match error.kind() {
            // The decoder closes the channel after this reply.
            ErrorKind::InvalidData => {
                next.write(format!("-ERR Protocol error: {error}\r\n").as_bytes())
            }
            _ => next.error(error),
        }
    }
}
