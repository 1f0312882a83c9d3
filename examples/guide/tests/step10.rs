//! Step 10: the service in the simulator.

use std::time::Duration;

use bareloop::ChannelConfig;
use bareloop::sim::{Faults, Script, SimConfig, sweep};
use bareloop_guide::{Counts, handler};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn counts_start_again_each_minute() {
    sweep(SimConfig::new().faults(Faults::all()), 0..100, |sim| {
        let counts = Counts::default();
        let shared = counts.clone();
        let mut timer = sim.builder().build()?;
        counts.clear_each_minute(&mut timer.context())?;
        sim.spawn_loop("timer", timer);
        let address = sim.serve(ChannelConfig::new(), move || handler(shared.clone()))?;

        let script = Script::connect(address).send("hit ann\nhit ann\n").expect("1\n2\n");
        sim.client(script.sleep(61 * SECOND).send("hit ann\n").expect("1\n").close());
        sim.run()
    })
    .unwrap();
}

#[test]
fn a_client_that_never_reads_its_list_costs_another_nothing() {
    sweep(SimConfig::new().faults(Faults::all()).socket_buffers(4096, 4096), 0..5, |sim| {
        let (counts, mut list) = (Counts::default(), String::new());
        for name in (0..1000).map(|number| format!("{number:0200}")) {
            list += &format!("{name} {}\n", counts.hit(&name).unwrap());
        }
        let address = sim.serve(ChannelConfig::new(), move || handler(counts.clone()))?;

        sim.client(Script::connect(address).send("list\n").sleep(10 * SECOND));
        sim.client(Script::connect(address).send("list\n?\n").expect(list + "end\nerror"));
        sim.run()
    })
    .unwrap();
}
