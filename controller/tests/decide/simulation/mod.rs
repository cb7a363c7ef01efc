//! Seeded histories of a small cluster in which everything goes wrong, and then comes right.
//! `SEED=N` replays one history and prints it.

mod agent;
mod chaos;
mod control_plane;
mod hooks;
mod leader;
mod oracle;
mod order;
mod pacing;
mod world;

use std::{env, thread};

use fastrand::Rng;

use self::{leader::Leader, world::World};
use crate::objects::seconds;

const HISTORIES: u64 = 2_000;
const CHAOTIC_STEPS: usize = 24;
const HEALING_STEPS: usize = 200;

/// A safeguard that the simulation can take away, from outside the controller's code.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Guard {
    OverlayOwnWrites,
    CountTimedOutWrites,
    TestGeneration,
    TestNodeVersion,
    LimitDrains,
    KnowControlPlane,
    /// The same, but only drains are checked, because a change that overlaps would end the history first.
    KnowControlPlaneInDrains,
    KnowZones,
    ReadGatesAfresh,
    KnowOrder,
}

fn history(seed: u64, without: Option<Guard>) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::generate(&mut rng, without);
    let mut leader = Leader::elect(&mut world);
    for _ in 0..CHAOTIC_STEPS {
        world.now += seconds(rng.u64(1..8));
        world.meddle(&mut rng);
        world.run_agents(|| rng.u8(..4) > 0);
        if rng.u8(..20) == 0 {
            leader.land_late_writes(&mut world, || rng.bool());
            leader = Leader::elect(&mut world);
        }
        leader.land_late_writes(&mut world, || rng.u8(..3) == 0);
        leader
            .watch(&mut world, |queued| if rng.bool() { queued } else { rng.usize(..=queued) / 2 });
        leader.pass(&mut world, Some(&mut rng));
        world.oracle.verdict()?;
    }

    // What a missing guard breaks shows while things go wrong.
    if without.is_some() {
        return Ok(());
    }

    world.heal(&mut rng);
    for _ in 0..HEALING_STEPS {
        let before = world.version;
        world.now += seconds(6);
        leader.land_late_writes(&mut world, || true);
        world.run_agents(|| true);
        leader.watch(&mut world, |queued| queued);
        let idle = leader.pass(&mut world, None);
        world.oracle.verdict()?;
        if idle && world.version == before && world.agents_are_idle() {
            return oracle::check_the_end(&world);
        }
    }
    Err("the fleet never settles".to_owned())
}

#[test]
fn no_budget_is_exceeded_nothing_leaks_and_a_healthy_fleet_finishes() {
    let seeds = match env::var("SEED") {
        Ok(seed) => seed.parse().map(|seed| seed..seed + 1).unwrap(),
        Err(_) => 0..HISTORIES * crate::fixture::times(),
    };
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let broken: Vec<(u64, String)> = thread::scope(|scope| {
        let run = |thread| {
            let share = seeds.clone().skip(thread).step_by(threads);
            scope.spawn(|| {
                share.filter_map(|seed| Some((seed, history(seed, None).err()?))).collect()
            })
        };
        let runs: Vec<thread::ScopedJoinHandle<'_, Vec<_>>> = (0..threads).map(run).collect();
        runs.into_iter().flat_map(|run| run.join().unwrap()).collect()
    });
    assert!(
        broken.is_empty(),
        "{} seeds fail, such as {:?}",
        broken.len(),
        &broken[..broken.len().min(5)]
    );
}

#[test]
fn the_histories_catch_each_guard_that_is_taken_away() {
    // Each row's seed showed the harm when it was written down. That seed is tried first, to save a long search.
    for (guard, harm, likely) in [
        (Guard::OverlayOwnWrites, "maxUnavailable", 295),
        (Guard::CountTimedOutWrites, "maxUnavailable", 1140),
        (Guard::TestGeneration, "is exceeded", 4520),
        (Guard::TestNodeVersion, "an admin's cordon", 267),
        (Guard::LimitDrains, "the drain limit", 143),
        (Guard::KnowControlPlaneInDrains, "control-plane nodes are out", 420),
        (Guard::KnowControlPlane, "control-plane nodes are changing", 27),
        (Guard::KnowControlPlane, "control-plane node is unhealthy", 7),
        (Guard::KnowZones, "two zones are changing", 4),
        (Guard::KnowZones, "two zones are drained", 777),
        (Guard::ReadGatesAfresh, "a closed gate", 12),
        (Guard::KnowOrder, "out of order", 15),
    ] {
        let harms = |seed| history(seed, Some(guard)).is_err_and(|error| error.contains(harm));
        let mut seeds = [likely].into_iter().chain(0..5 * HISTORIES);
        let seed = seeds.find(|seed| harms(*seed) && history(*seed, None).is_ok());
        println!("without {guard:?}, seed {seed:?} shows: {harm}");
        assert!(seed.is_some(), "nothing went wrong without {guard:?}");
    }
}
