//! An HTTP/1.1 handler with keep-alive and pipelining, as a pipeline.

mod body;
mod conditions;
mod files;
mod request;
mod response;
mod root;
mod site;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bareloop::Handler;
use bareloop::pipeline::{Pipeline, ReadTimeout, WriteTimeout};
use files::Files;
use request::Requests;
use response::Responses;
use site::{Content, Site};

use crate::{Failure, Flag, Options};

/// The help text for the flags that [`Settings::take`] knows.
pub const FLAGS: &str = "  --root DIR            serve the files in DIR instead
  --header-timeout S    seconds for a request's head, or more of its body, to arrive (default 10)";

/// What the handler serves, and how long it waits.
#[derive(Debug)]
pub struct Settings {
    folder: Option<PathBuf>,
    timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { folder: None, timeout: Duration::from_secs(10) }
    }
}

impl Settings {
    /// Takes one of [`FLAGS`]. Any other flag is an error.
    pub fn take(&mut self, flag: Flag<'_>) -> Result<(), Failure> {
        match flag.name {
            "header-timeout" => {
                self.timeout = Duration::from_secs(flag.value::<NonZero<u64>>()?.get());
            }
            "root" => self.folder = Some(flag.value()?),
            _ => return Err(flag.unknown()),
        }
        Ok(())
    }

    /// Gives the service that these settings describe. Fails if `--root` cannot be read.
    pub fn open(self, options: &Options) -> Result<Service, Failure> {
        let open = |folder: PathBuf| Files::open(&folder, options.max_connections);
        Ok(Service { files: self.folder.map(open).transpose()?, timeout: self.timeout })
    }
}

/// What all connections share.
#[derive(Clone, Copy)]
pub struct Service {
    files: Option<&'static Files>,
    timeout: Duration,
}

impl Service {
    /// The handler of one connection.
    pub fn handler(self) -> impl Handler {
        pipeline(self.files.map_or(Content::Greeting, Content::Files), self.timeout)
    }
}

/// Makes the text of the page at a path, if there is one.
pub type Pages = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// The handler of one connection to a site whose pages are made on request.
pub fn pages(pages: Pages) -> impl Handler {
    pipeline(Content::Pages(pages), Settings::default().timeout)
}

fn pipeline(content: Content, timeout: Duration) -> impl Handler {
    Pipeline::new()
        .inbound(WriteTimeout::new(Duration::from_secs(60)))
        .decode(Requests::default())
        .inbound(ReadTimeout::new(timeout))
        .outbound(Responses)
        .inbound(Site::new(content))
}
