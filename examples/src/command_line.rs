//! The flags that every example server takes, and the way that each reports a failure.

use std::fmt::Display;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;

use bareloop::Listener;
use bareloop::record::{Recording, RecordingConfig};
use lexopt::Arg;

/// Anything that ends an example.
pub type Failure = Box<dyn std::error::Error>;

const SHARED_FLAGS: &str =
    "  --listen ADDR         HOST:PORT or unix:PATH; port 0 takes any (default 127.0.0.1:8888).
                        A listener passed in with LISTEN_FDS takes its place
  --max-connections N   further clients wait to be accepted (default 1024)
  --help                print this text";

const SERVER_FLAGS: &str = "  --threads N           how many serve connections (default 1)
  --memory SIZE         such as 8M: a bound for the server and its sockets' buffers.
                        Without --max-connections, it takes as many as fit
  --record FILE         keep the newest events in FILE, for `bareloop-playground explain`";

/// Runs an example's `main`. A failure becomes one line on standard error, and exit code 1.
pub fn run(name: &str, main: impl FnOnce() -> Result<(), Failure>) -> ExitCode {
    match main() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error}");
            ExitCode::FAILURE
        }
    }
}

/// The values of the shared flags.
#[derive(Debug)]
pub struct Options {
    /// `--listen`.
    pub listen: String,
    /// `--max-connections`.
    pub max_connections: u32,
    /// Whether that flag was given.
    pub has_max_connections: bool,
    /// `--threads`, for the examples that [have it](Self::parse_with_threads).
    pub threads: u32,
    /// `--record`, for the same examples.
    pub record: Option<PathBuf>,
    /// `--memory`, for the same examples.
    pub memory: Option<usize>,
}

/// A number of bytes, such as `8M` for 8 MiB.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let bytes = parse_size::Config::new().with_binary().parse_size(text);
        Ok(Self(bytes.map_err(|_| "use a size such as 512K, 8M or 1G")?.try_into()?))
    }
}

/// A flag that is not one of the shared ones.
#[derive(Debug)]
pub struct Flag<'a> {
    /// Its name, without the dashes.
    pub name: &'a str,
    parser: &'a mut lexopt::Parser,
}

impl Flag<'_> {
    /// Parses the flag's value.
    pub fn value<T: FromStr<Err: Display>>(self) -> Result<T, Failure> {
        let text = self.parser.value()?;
        let parsed = text.to_string_lossy().parse();
        Ok(parsed.map_err(|error| format!("--{} {text:?}: {error}", self.name))?)
    }

    /// The error for a flag that the example does not have.
    pub fn unknown(self) -> Failure {
        format!("unknown flag --{}; try --help", self.name.escape_debug()).into()
    }
}

impl Options {
    /// Reads the command line, and gives `other` the example's own flags, which `help` describes.
    pub fn parse(
        help: &str,
        mut other: impl FnMut(Flag<'_>) -> Result<(), Failure>,
    ) -> Result<Self, Failure> {
        let mut options = Self {
            listen: "127.0.0.1:8888".into(),
            max_connections: 1024,
            has_max_connections: false,
            memory: None,
            threads: 1,
            record: None,
        };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            let name = match argument {
                Arg::Short('h') | Arg::Long("help") => {
                    println!("{help}\n{SHARED_FLAGS}");
                    std::process::exit(0);
                }
                Arg::Long(name) => name.to_owned(),
                _ => return Err(format!("{}; try --help", argument.unexpected()).into()),
            };
            let flag = Flag { name: &name, parser: &mut parser };
            match flag.name {
                "listen" => options.listen = flag.value()?,
                "max-connections" => {
                    options.max_connections = flag.value::<NonZero<u32>>()?.get();
                    options.has_max_connections = true;
                }
                _ => other(flag)?,
            }
        }
        Ok(options)
    }

    /// As [`Self::parse`], with `--threads`, `--memory` and `--record` too.
    pub fn parse_with_threads(
        help: &str,
        mut other: impl FnMut(Flag<'_>) -> Result<(), Failure>,
    ) -> Result<Self, Failure> {
        let (mut threads, mut record, mut memory) = (1, None, None);
        let options = Self::parse(&format!("{help}\n{SERVER_FLAGS}"), |flag| match flag.name {
            "threads" => flag.value().map(|count: NonZero<u32>| threads = count.get()),
            "memory" => flag.value().map(|Size(bytes)| memory = Some(bytes)),
            "record" => flag.value().map(|path| record = Some(path)),
            _ => other(flag),
        })?;
        Ok(Self { threads, record, memory, ..options })
    }

    /// Starts the recording that `--record` asks for, if it was given.
    pub fn recording(&self) -> Result<Option<Recording>, Failure> {
        let Some(path) = &self.record else { return Ok(None) };
        let recording = Recording::create(path, RecordingConfig::new());
        Ok(Some(recording.map_err(|error| format!("--record {path:?}: {error}"))?))
    }

    /// The listener that a service manager has passed in, or else a new one on `--listen`.
    pub fn listener(&self) -> Result<Listener, Failure> {
        let mut inherited = Listener::inherited()?;
        match inherited.pop() {
            Some(listener) if inherited.is_empty() => Ok(listener),
            Some(_) => Err("LISTEN_FDS is more than 1, and this server has one listener".into()),
            None => Ok(Listener::bind(&self.listen)
                .map_err(|error| format!("--listen {:?}: {error}", self.listen))?),
        }
    }
}
