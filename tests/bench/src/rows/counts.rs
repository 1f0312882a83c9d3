//! The instructions and syscalls of one echo request.

use super::Findings;
use crate::client::{Load, SMALL};
use crate::contestant::{Contestant, ECHOES};
use crate::options::Options;
use crate::placement::Placement;
use crate::profiler::Profiler;
use crate::rounds::{enter, tabulate};
use crate::station::Station;
use crate::table::Unit;
use crate::target::Bound::{AtMost, Under};
use crate::target::Target;

const CONNECTIONS: usize = 64;

fn count(contestant: Contestant, profiler: Profiler, rounds: [usize; 2]) -> Result<f64, String> {
    if contestant.is_on_jvm() {
        return Err("a JVM's own work does not repeat from run to run".into());
    }
    if matches!((contestant, profiler), (Contestant::Monoio, Profiler::Instructions)) {
        return Err(
            "valgrind delivers no signal during a wait on io_uring, so it cannot end".into()
        );
    }
    let each_round = profiler.count_each(&contestant.echo(1024)?, rounds, |program, rounds| {
        let mut station = Station::start(&program, Placement::Together, CONNECTIONS)?;
        station.apply(Load::Echo { connections: CONNECTIONS, rounds, size: SMALL });
        station.terminate();
        Ok(())
    })?;
    Ok(each_round / CONNECTIONS as f64)
}

pub fn echo(options: &Options) -> Findings {
    let rounds = if options.is_quick { [10, 60] } else { [20, 320] };
    let table = |quantity, profiler| {
        tabulate(quantity, Unit::Count, enter(options, &ECHOES, |who| count(who, profiler, rounds)))
    };
    let instructions = table("Instructions a request", Profiler::Instructions);
    let syscalls = table("Syscalls a request", Profiler::Syscalls);
    let targets = vec![
        Target::new("Instructions", Unit::Count, AtMost(165.0), instructions.value("bareloop")),
        Target::new(
            "Instructions, next",
            Unit::Count,
            Under(100.0),
            instructions.value("bareloop"),
        ),
        Target::new("Syscalls", Unit::Count, AtMost(2.05), syscalls.value("bareloop")),
    ];
    Findings { tables: vec![instructions, syscalls], targets }
}
