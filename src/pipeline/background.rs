//! The thread that keeps time, and does the work that no thread of the application's is there for.
//!
//! Its tasks run the application's span processors and log layers, which may block, panic or ask for
//! totals. That is why they are not left to a back end's thread, which has to answer such questions.
//! Any thread may run the queued tasks, as shutdown does. Whoever adds tasks keeps their number bounded.

use std::{
    collections::VecDeque,
    mem,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::Waker,
    thread::{self, Thread},
    time::{Duration, Instant},
};

use super::ongoing::Ongoing;
use crate::plumbing::{catch_panic, lock};

/// How often anything that waits looks at the time, or tries again.
pub(super) const TICK: Duration = Duration::from_millis(20);

type Task = Box<dyn FnOnce(&Arc<Background>) + Send>;

/// Does what is due. Returns when it is to run next, or `None` for when the thread is woken.
pub(super) type Tick = Box<dyn Fn() -> Option<Duration> + Send + Sync>;

pub(super) struct Background {
    queues: Mutex<Queues>,
    /// Set at the first need. `None` if the system had no thread to give.
    thread: OnceLock<Option<Thread>>,
    tick: Tick,
    /// A tick is due within [`TICK`], whatever the last one said.
    needs_tick: AtomicBool,
    ongoing: Arc<Ongoing>,
}

#[derive(Default)]
struct Queues {
    tasks: VecDeque<Task>,
    /// Those that may wait for a back end. They run in order, on a thread that ends when they do.
    long_tasks: VecDeque<Task>,
    has_long_thread: bool,
    /// The futures that are to be polled again at the next tick.
    sleepers: Vec<Waker>,
}

impl Background {
    pub(super) fn new(tick: Tick, ongoing: Arc<Ongoing>) -> Arc<Self> {
        Arc::new(Self {
            queues: Mutex::default(),
            thread: OnceLock::new(),
            tick,
            needs_tick: AtomicBool::new(false),
            ongoing,
        })
    }

    pub(super) fn add(self: &Arc<Self>, task: impl FnOnce(&Arc<Background>) + Send + 'static) {
        lock(&self.queues).tasks.push_back(Box::new(task));
        self.wake();
    }

    pub(super) fn add_long(self: &Arc<Self>, task: impl FnOnce(&Arc<Background>) + Send + 'static) {
        let mut queues = lock(&self.queues);
        queues.long_tasks.push_back(Box::new(task));
        if !queues.has_long_thread {
            let background = Arc::clone(self);
            let thread = thread::Builder::new().name("tracing-llm-errands".to_owned());
            // Without a thread, the task waits for the next one, or for shutdown.
            queues.has_long_thread = thread.spawn(move || background.run_long_tasks()).is_ok();
        }
    }

    fn run_long_tasks(self: &Arc<Self>) {
        loop {
            while self.run_next(|queues| &mut queues.long_tasks) {}
            let mut queues = lock(&self.queues);
            if queues.long_tasks.is_empty() {
                queues.has_long_thread = false;
                return;
            }
        }
    }

    /// Has a future polled again at the next tick.
    pub(super) fn wake_soon(self: &Arc<Self>, waker: &Waker) {
        let sleeper = waker.clone();
        lock(&self.queues).sleepers.push(sleeper);
        if !self.tick_soon() {
            self.wake_sleepers();
        }
    }

    /// Asks for a tick within [`TICK`]. Says whether there is a thread to do it.
    pub(super) fn tick_soon(self: &Arc<Self>) -> bool {
        // Most calls find it set, and a load spares them the cost of a write.
        let was_needed = self.needs_tick.load(SeqCst) || self.needs_tick.swap(true, SeqCst);
        if was_needed { self.thread().is_some() } else { self.wake() }
    }

    fn wake(self: &Arc<Self>) -> bool {
        let Some(thread) = self.thread() else { return false };
        thread.unpark();
        true
    }

    fn thread(self: &Arc<Self>) -> Option<&Thread> {
        let start = || {
            let background = Arc::downgrade(self);
            let work = move || {
                let mut next_tick = None;
                while let Some(background) = background.upgrade() {
                    background.take_turn(&mut next_tick);
                    drop(background);
                    match next_tick {
                        Some(time) => thread::park_timeout(time - Instant::now()),
                        None => thread::park(),
                    }
                }
            };
            let builder = thread::Builder::new().name("tracing-llm-background".to_owned());
            builder.spawn(work).ok().map(|handle| handle.thread().clone())
        };
        self.thread.get_or_init(start).as_ref()
    }

    /// The time is looked at between tasks, so a long queue delays no deadline.
    fn take_turn(self: &Arc<Self>, next_tick: &mut Option<Instant>) {
        loop {
            let now = Instant::now();
            if next_tick.is_some_and(|time| time <= now) {
                self.needs_tick.store(false, SeqCst);
                self.wake_sleepers();
                *next_tick = catch_panic(&self.tick).flatten().map(|pause| now + pause);
            }
            if self.needs_tick.load(SeqCst) {
                *next_tick = Some(next_tick.map_or(now + TICK, |time| time.min(now + TICK)));
            }
            if !self.run_one() {
                return;
            }
        }
    }

    fn wake_sleepers(&self) {
        let sleepers = mem::take(&mut lock(&self.queues).sleepers);
        for waker in sleepers {
            catch_panic(|| waker.wake());
        }
    }

    pub(super) fn run_all(self: &Arc<Self>) {
        while self.run_one() || self.run_next(|queues| &mut queues.long_tasks) {}
    }

    /// Runs a task that is not long. Says whether there was one.
    pub(super) fn run_one(self: &Arc<Self>) -> bool {
        self.run_next(|queues| &mut queues.tasks)
    }

    fn run_next(self: &Arc<Self>, queue: fn(&mut Queues) -> &mut VecDeque<Task>) -> bool {
        // From before a task leaves its queue, so that shutdown finds it in one place or the other.
        let _work = self.ongoing.begin();
        let task = queue(&mut lock(&self.queues)).pop_front();
        let Some(task) = task else { return false };
        catch_panic(|| task(self));
        true
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(Some(thread)) = self.thread.get() {
            thread.unpark();
        }
    }
}
