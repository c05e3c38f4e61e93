//! Road users that have crashed, and follow a given track to rest.

use std::sync::Arc;

use nalgebra::Isometry2;

use crate::World;
use crate::agent::Intent;

#[derive(Clone, Debug)]
pub(crate) struct Wreck {
    agent: usize,
    poses: Arc<[Isometry2<f64>]>,
    from_s: f64,
    rate_hz: f64,
}

impl World {
    /// From now on a road user, by its place in [`World::objects`], takes these poses. It stays at the last.
    pub fn wreck(&mut self, agent: usize, poses: Arc<[Isometry2<f64>]>, rate_hz: f64) {
        (self.agents[agent].intent, self.agents[agent].object.is_braking) = (Intent::Wrecked, true);
        self.wrecks.push(Wreck { agent, poses, from_s: self.time_s(), rate_hz });
    }

    /// Whether anyone has crashed.
    pub fn has_wrecks(&self) -> bool {
        !self.wrecks.is_empty()
    }

    /// Brings them up to the present, from a step ago.
    pub(crate) fn move_wrecks(&mut self, step_s: f64) {
        let time_s = self.time_s();
        for Wreck { agent, poses, from_s, rate_hz } in &self.wrecks {
            let (agent, frames) = (&mut self.agents[*agent], (time_s - from_s) * rate_hz);
            let [from, to] = [0, 1].map(|next| poses[(frames as usize + next).min(poses.len() - 1)]);
            let (body, pose) = (&mut agent.object.footprint, from.lerp_slerp(&to, frames.fract()));
            agent.speed_mps = (pose.translation.vector - body.pose.translation.vector).norm() / step_s;
            body.pose = pose;
            agent.place = self.scene.road.line.place(body.centre());
        }
    }
}
