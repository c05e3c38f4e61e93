//! The threads that share a plan's stages.
//!
//! A stage may last microseconds, so waiting threads spin briefly before they sleep, and nothing is allocated or
//! queued. The caller works too, and tasks go to whoever is ready, so a helper that is slow to wake delays nothing.
#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// Longer than the gaps within a plan, and far shorter than those between plans.
const SPIN: Duration = Duration::from_micros(200);

/// Takes a task's index, and that of the thread that runs it.
type Work<'a> = &'a (dyn Fn(usize, usize) + Sync);

pub struct Crew {
    size: usize,
    shared: Arc<Shared>,
    /// Started when there is first work for them.
    helpers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    /// The current tasks, on the caller's stack.
    job: AtomicPtr<(Work<'static>, usize)>,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
    is_dismissed: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    /// Where the caller last ran.
    caller_core: AtomicUsize,
    sleepers: AtomicUsize,
    bell: (Mutex<()>, Condvar),
}

impl Crew {
    /// `size` counts the caller.
    pub fn new(size: usize) -> Self {
        Self { size, shared: Arc::default(), helpers: Vec::new() }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Runs every task, in about their order, and returns when all are done.
    pub fn run(&mut self, tasks: usize, work: Work<'_>) {
        if tasks.min(self.size) <= 1 {
            return (0..tasks).for_each(|task| work(task, 0));
        }
        self.hire(tasks.min(self.size) - 1);
        let (shared, job) = (&self.shared, (work, tasks));
        shared.job.store((&raw const job).cast_mut().cast(), SeqCst);
        shared.caller_core.store(sched_getcpu(), SeqCst);
        shared.unfinished.store(tasks, SeqCst);
        shared.unclaimed.store(tasks, SeqCst);
        shared.ring();
        shared.work(0);
        let is_done = || shared.unfinished.load(SeqCst) == 0;
        if !spin_until(is_done) {
            shared.sleep_until(is_done);
        }
        if let Some(panic) = shared.panic.lock().unwrap_or_else(PoisonError::into_inner).take() {
            resume_unwind(panic);
        }
    }

    /// If the system refuses a thread, the others do its share.
    fn hire(&mut self, count: usize) {
        for index in self.helpers.len() + 1..=count {
            let shared = self.shared.clone();
            let help = move || {
                while !shared.is_dismissed.load(SeqCst) {
                    shared.work(index);
                    let is_needed = || shared.unclaimed.load(SeqCst) > 0 || shared.is_dismissed.load(SeqCst);
                    if !spin_until(is_needed) {
                        away_from(shared.caller_core.load(SeqCst), || shared.sleep_until(is_needed));
                    }
                }
            };
            let Ok(helper) = thread::Builder::new().name(format!("engine-{index}")).spawn(help) else { return };
            self.helpers.push(helper);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.shared.is_dismissed.store(true, SeqCst);
        self.shared.ring();
        self.helpers.drain(..).for_each(|helper| drop(helper.join()));
    }
}

impl Shared {
    fn work(&self, thread: usize) {
        while let Ok(left) = self.unclaimed.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            // SAFETY: the job was stored before its tasks could be claimed, and `run` does not return until the one
            // that was just claimed is finished.
            let (work, tasks) = unsafe { *self.job.load(SeqCst) };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(tasks - left, thread))) {
                *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
            }
            if self.unfinished.fetch_sub(1, SeqCst) == 1 && thread != 0 {
                self.ring();
            }
        }
    }

    /// Whoever makes `is_over` true must then ring.
    fn sleep_until(&self, is_over: impl Fn() -> bool) {
        self.sleepers.fetch_add(1, SeqCst);
        let guard = self.bell.0.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.bell.1.wait_while(guard, |()| !is_over()));
        self.sleepers.fetch_sub(1, SeqCst);
    }

    fn ring(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            // A sleeper holds the lock from its last look until it waits.
            drop(self.bell.0.lock());
            self.bell.1.notify_all();
        }
    }
}

/// Whether the wait was over within [`SPIN`].
fn spin_until(is_over: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < SPIN {
        for _ in 0..64 {
            if is_over() {
                return true;
            }
            std::hint::spin_loop();
        }
        thread::yield_now();
    }
    false
}

/// Keeps this thread off a core while it sleeps. Linux often wakes a thread on its waker's core, where the two would
/// take turns for most of a short plan. If the system refuses, as when that is the only core, nothing changes.
fn away_from(core: usize, sleep: impl FnOnce()) {
    let Some(allowed) = sched_getaffinity(None).ok().filter(|_| core < CpuSet::MAX_CPU) else { return sleep() };
    let mut others = allowed;
    others.unset(core);
    let is_moved = sched_setaffinity(None, &others).is_ok();
    sleep();
    // Someone may have pinned the thread meanwhile.
    if is_moved && sched_getaffinity(None) == Ok(others) {
        _ = sched_setaffinity(None, &allowed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_whether_the_helpers_spin_or_sleep() {
        let mut crew = Crew::new(4);
        for round in 0..2000 {
            let runs: Vec<_> = (0..round % 9).map(|_| AtomicUsize::new(0)).collect();
            let busy: [AtomicBool; 4] = Default::default();
            crew.run(runs.len(), &|task, thread| {
                assert!(!busy[thread].swap(true, SeqCst), "two tasks share a thread's index");
                if round % 100 == task {
                    thread::sleep(3 * SPIN);
                }
                runs[task].fetch_add(1, SeqCst);
                busy[thread].store(false, SeqCst);
            });
            assert!(runs.iter().all(|runs| runs.load(SeqCst) == 1));
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_crew_goes_on() {
        let (mut crew, done) = (Crew::new(3), AtomicUsize::new(0));
        let work = |task, _| if task == 5 { panic!("task 5") } else { _ = done.fetch_add(1, SeqCst) };
        assert!(catch_unwind(AssertUnwindSafe(|| crew.run(8, &work))).is_err());
        crew.run(5, &work);
        assert_eq!(done.load(SeqCst), 7 + 5);
    }
}
