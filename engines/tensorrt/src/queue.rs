//! Waits for the device, but never past a deadline or for ever.

use std::time::{Duration, Instant};

use physwam_engine::EngineError;

use crate::device::Device;

/// Between two looks at the device. CUDA's own waits have no time limit.
const POLL: Duration = Duration::from_micros(100);

/// A device, and when the work that it may still be doing counts as hung.
pub struct Queue<D> {
    pub device: D,
    busy: Option<(Instant, Duration)>,
}

impl<D: Device> Queue<D> {
    pub fn new(device: D) -> Self {
        Self { device, busy: None }
    }

    /// The device, to queue work that should take less than `limit`.
    pub fn start(&mut self, limit: Duration) -> &mut D {
        self.busy = Some((Instant::now(), limit));
        &mut self.device
    }

    /// Returns how long ago the work was started, once it is done.
    ///
    /// Work cannot be taken back from a GPU. After an error it may go on, and its memory must be left alone until a
    /// later call succeeds.
    pub fn wait(&mut self, is_late: &dyn Fn() -> bool) -> Result<Duration, EngineError> {
        let Some((started, limit)) = self.busy else { return Ok(Duration::ZERO) };
        loop {
            // Read before the question, so that a process that was paused after it does not blame the device.
            let elapsed = started.elapsed();
            if self.device.is_idle()? {
                self.busy = None;
                return Ok(elapsed);
            }
            if elapsed > limit {
                return Err(EngineError::Backend(format!(
                    "the GPU hung: its work is not done after {elapsed:.1?}; look at `dmesg`, and restart"
                )));
            }
            if is_late() {
                return Err(EngineError::Late);
            }
            std::thread::sleep(POLL);
        }
    }
}
