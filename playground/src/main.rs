//! Runs a scenario or explains a recording natively, as the page does in a browser.

use std::error::Error;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bareloop_playground::recording::{self, Recording};
use bareloop_playground::run::{Comparison, Faults};
use bareloop_playground::scenario::{self, MAX_FILE_BYTES, Scenario};
use bareloop_playground::units::{count, time};
use lexopt::prelude::*;

const HELP: &str = "\
`run` runs a scenario under its two settings, and prints their metrics and trace hashes.
`explain` prints a recording's counts, its longest stalls and its slowest connections.

usage: bareloop-playground run FILE.json [--story a|b | --trace a|b]
       bareloop-playground explain RECORDING [--perfetto]

  --story RUN   print what happens in that run instead, a sentence a line
  --trace RUN   print that run's trace instead, as JSON for Perfetto
  --perfetto    print the recording instead, as JSON for Perfetto";

enum Output {
    Metrics,
    Story(usize),
    Trace(usize),
}

fn run_number(parser: &mut lexopt::Parser) -> Result<usize, lexopt::Error> {
    let place = |name: &str| ["a", "b"].iter().position(|run| *run == name).ok_or("must be a or b");
    parser.value()?.parse_with(place)
}

/// `None` asks for help.
fn arguments() -> Result<Option<(PathBuf, Output)>, lexopt::Error> {
    let (mut parser, mut output) = (lexopt::Parser::from_env(), Output::Metrics);
    let (mut has_command, mut path) = (false, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(None),
            Long("story") => output = Output::Story(run_number(&mut parser)?),
            Long("trace") => output = Output::Trace(run_number(&mut parser)?),
            Value(word) if !has_command && word == "run" => has_command = true,
            Value(word) if has_command && path.is_none() => path = Some(word.into()),
            _ => return Err(argument.unexpected()),
        }
    }
    Ok(Some((path.ok_or("expected: run FILE.json, or explain RECORDING")?, output)))
}

fn load(path: &Path) -> Result<(Scenario, Comparison), Box<dyn Error>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let scenario = scenario::read(&bytes)?;
    let comparison = Comparison::of(&scenario)?;
    Ok((scenario, comparison))
}

fn metrics(scenario: &Scenario, comparison: &Comparison) -> String {
    let line = |label: &str, a: &str, b: &str| format!("{label:<23} {a:>17} {b:>17}\n");
    let [a, b] = &comparison.runs;
    let length = time(u64::from(scenario.duration_us) * 1000);
    let mut text = format!("{length}, seed {}. Times are modelled.\n", scenario.seed);
    text += &line("", "a", "b");
    for (a, b) in a.metrics.rows().iter().zip(b.metrics.rows()) {
        text += &line(a.label, &a.text, &b.text);
    }
    text += &line("Trace hash", &a.hash(), &b.hash());
    for (name, run) in [("a", a), ("b", b)] {
        for Faults { name: what, stops, .. } in run.faults() {
            text += &format!("Injected in {name}, {}: {what}\n", count(stops.len() as u64, "time"));
        }
    }
    text
}

fn answer() -> Result<String, String> {
    let Some((path, output)) = arguments().map_err(|error| format!("{error}; try --help"))? else {
        return Ok(format!("{HELP}\n"));
    };
    let (scenario, comparison) =
        load(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(match output {
        Output::Metrics => metrics(&scenario, &comparison),
        Output::Trace(run) => comparison.runs[run].trace.to_chrome_json(),
        Output::Story(run) => {
            let line = |(at, sentence): (u64, _)| format!("{:>10}  {sentence}\n", time(at));
            comparison.runs[run].story().map(line).collect()
        }
    })
}

fn read_recording(path: &Path) -> Result<Recording, Box<dyn Error>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(recording::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Recording::read(&bytes, |_| ())?)
}

/// The recording's path, and whether it is to be exported. `None` asks for help.
fn explain_arguments() -> Result<Option<(PathBuf, bool)>, lexopt::Error> {
    let mut parser = lexopt::Parser::from_args(std::env::args_os().skip(2));
    let (mut path, mut exports) = (None, false);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(None),
            Long("perfetto") => exports = true,
            Value(word) if path.is_none() => path = Some(word.into()),
            _ => return Err(argument.unexpected()),
        }
    }
    Ok(Some((path.ok_or("expected: explain RECORDING")?, exports)))
}

fn explain(mut out: impl Write) -> Result<io::Result<()>, String> {
    let Some((path, exports)) =
        explain_arguments().map_err(|error| format!("{error}; try --help"))?
    else {
        return Ok(writeln!(out, "{HELP}"));
    };
    let recording =
        read_recording(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(match exports {
        true => recording.write_perfetto(io::BufWriter::new(out)),
        false => out.write_all(recording.report().as_bytes()),
    })
}

fn main() -> ExitCode {
    let written = match std::env::args_os().nth(1).is_some_and(|word| word == "explain") {
        true => explain(io::stdout()),
        false => answer().map(|text| io::stdout().write_all(text.as_bytes())),
    };
    let printed = written.and_then(|outcome| match outcome {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.to_string()),
        _ => Ok(()),
    });
    printed
        .map_err(|error| eprintln!("bareloop-playground: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
