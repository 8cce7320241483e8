//! Starts jobs, keeps the state file up with them, and stops them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::changes::{self, Survey};
use super::error::Error;
use super::handle::Handle;
use super::job::{Job, Phase};
use super::parameters;
use super::settings::{Settings, state_path};
use super::state::Session;
use super::store::{Lease, Store};
use super::worktree::Worktree;
use crate::coder::Coder;
use crate::coder::task::{Outcome, Policy, Task, Transcript, WorkerCli};
use crate::process::{Deadline, Environment};

/// How far behind the activity is that other servers see.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);
/// How often the state file is read for the end of another server's job, or tried again.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The jobs of one server. Its clones share them.
#[derive(Clone)]
pub struct Workers {
    pub(super) env: Arc<Environment>,
    settings: Arc<Settings>,
    store: Store,
    slots: Arc<Semaphore>,
    /// Our jobs, for as long as the state file does not have their end.
    active: Arc<Mutex<HashMap<String, Handle>>>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

/// A request for a job, with its arguments checked.
pub struct Order {
    pub session: Session,
    /// The id of `session`, if it has begun.
    pub resume: Option<String>,
    /// What the caller asked for, to know the job by.
    pub title: String,
    pub prompt: String,
    pub max_turns: u32,
    pub in_new_worktree: bool,
}

impl Workers {
    /// Touches no file and starts no program.
    pub fn new(settings: Settings, env: Environment) -> Self {
        Self {
            store: Store::new(state_path(&env)),
            slots: Arc::new(Semaphore::new(settings.max_jobs.get().into())),
            env: Arc::new(env),
            settings: Arc::new(settings),
            active: Arc::default(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
        }
    }

    /// Interrupts the running jobs, and waits until their processes are gone and that is saved.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// What has gone wrong with the state file since the last call, without failing an operation.
    pub fn take_warnings(&self) -> Vec<String> {
        self.store.warnings.take()
    }

    pub(super) fn closing(&self) -> CancellationToken {
        self.closing.clone()
    }

    /// The jobs of every server that shares the state file, with ours as they are this moment.
    pub(super) async fn jobs(&self) -> Result<Vec<Job>, Error> {
        let ours: Vec<_> = self.active().values().cloned().collect();
        let mut jobs = self.store.update(|locked| Ok(locked.state.jobs.clone())).await?;
        for ours in ours.iter().map(Handle::current) {
            match jobs.iter_mut().find(|job| job.id == ours.id) {
                Some(stored) => *stored = ours,
                None => jobs.push(ours),
            }
        }
        Ok(jobs)
    }

    pub(super) async fn job(&self, coder: Coder, id: &str) -> Result<Job, Error> {
        let found = self.jobs().await?.into_iter().find(|it| it.id == id && it.coder == coder);
        found.ok_or_else(|| Error::UnknownJob(coder, id.to_owned()))
    }

    pub(super) async fn session(&self, coder: Coder, id: String) -> Result<Session, Error> {
        let stored = self.store.update(move |locked| {
            locked.state.session(coder, &id).cloned().ok_or(Error::UnknownSession(coder, id))
        });
        let session = stored.await?;
        let Some(worktree) = &session.worktree else {
            let work_dir = parameters::work_dir(&session.work_dir, &self.env)?;
            return Ok(Session { work_dir, ..session });
        };
        // A worktree lies beside the state file, so it is its origin that must be allowed.
        parameters::work_dir(&worktree.origin, &self.env)?;
        if !session.work_dir.is_dir() {
            let problem = "has been removed; delegate again".into();
            return Err(Error::WorkDir(session.work_dir, problem));
        }
        Ok(session)
    }

    /// Gives the job once its processes are gone. A job that has ended stays as it is.
    pub(super) async fn cancel(&self, coder: Coder, id: &str) -> Result<Job, Error> {
        if let Some(handle) = self.handle(coder, id) {
            handle.cancel();
            return Ok(handle.finished().await);
        }
        let job = self.job(coder, id).await?;
        if job.is_running() { Err(Error::NotOurs(job.id)) } else { Ok(job) }
    }

    /// Gives the job once it has ended, whichever server runs it, or as it is when this one closes.
    pub(super) async fn ended(&self, coder: Coder, id: &str) -> Result<Job, Error> {
        if let Some(handle) = self.handle(coder, id) {
            return Ok(handle.finished().await);
        }
        loop {
            let job = self.job(coder, id).await?;
            if !job.is_running() || self.closing.is_cancelled() {
                return Ok(job);
            }
            self.closing.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL)).await;
        }
    }

    /// `None` unless the job is ours and its end is not saved yet.
    pub(super) fn handle(&self, coder: Coder, id: &str) -> Option<Handle> {
        self.active().get(id).filter(|it| it.current().coder == coder).cloned()
    }

    pub(super) async fn start(&self, order: Order) -> Result<Handle, Error> {
        let _starting = self.tasks.token();
        if self.closing.is_cancelled() {
            return Err(Error::Closed);
        }
        let Order { mut session, resume, title, prompt, max_turns, in_new_worktree } = order;
        let program = session.coder.find(&self.env)?;
        let slot = Arc::clone(&self.slots)
            .try_acquire_owned()
            .map_err(|_| Error::TooManyJobs(self.settings.max_jobs.get().into()))?;
        if in_new_worktree {
            let parent = self.store.worktree_folder().await?;
            let parent = parameters::real_folder(&parent).unwrap_or(parent);
            let (worktree, folder) = Worktree::add(&session.work_dir, &parent, &self.env).await?;
            (session.worktree, session.work_dir) = (Some(worktree), folder);
        }
        let task = Task {
            names: session.coder.names(),
            program,
            env: Environment::clone(&self.env),
            folder: session.work_dir.clone(),
            prompt,
            model: session.model.clone(),
            max_turns,
            policy: session.policy,
            extra_commands: self.settings.allow.clone(),
            resume: resume.clone(),
        };
        let job =
            Job { worktree: session.worktree.clone(), ..Job::new(session.coder, &title, resume) };
        let (job, lease) = self.admit(job, session.clone()).await?;
        let id = job.id.clone();
        let (job, view) = watch::channel(job);
        let cancel = self.closing.child_token();
        let handle = Handle::new(view, cancel.clone());
        self.active().insert(id, handle.clone());

        let limit = Duration::from_secs(self.settings.timeout_seconds.get().into());
        let deadline = Deadline::new(limit, cancel);
        let workers = self.clone();
        self.tasks.spawn(async move {
            let ended = workers.supervise(&task, &mut session, &job, &deadline).await;
            let is_saved = workers.save_end(&ended, &session).await;
            // Whoever sees the end may start the next job at once. Until the end is saved, the
            // lease stays, or other servers would take the job for interrupted.
            let _lease = Some(lease).filter(|_| !is_saved);
            drop(slot);
            job.send_replace(ended.clone());
            if !is_saved {
                workers.save_end_when_possible(&ended, &session).await;
            }
        });
        Ok(handle)
    }

    async fn admit(&self, mut job: Job, session: Session) -> Result<(Job, Lease), Error> {
        let admitted = self.store.update(move |locked| {
            let mut running = locked.state.jobs.iter().filter(|other| other.is_running());
            if job.session_id.is_some()
                && let Some(other) = running.find(|other| other.session_id == job.session_id)
            {
                return Err(Error::SessionBusy(other.id.clone()));
            }
            let lease;
            (job.id, lease) = locked.admit()?;
            locked.state.record(job.clone(), session);
            Ok((job, lease))
        });
        admitted.await
    }

    /// Runs the job, and gives it as it has ended.
    async fn supervise(
        &self,
        task: &Task,
        session: &mut Session,
        job: &watch::Sender<Job>,
        deadline: &Deadline,
    ) -> Job {
        let agent = session.coder.worker();
        let done = CancellationToken::new();
        let work = async {
            let _done = done.drop_guard_ref();
            work(agent, task, job, deadline).await
        };
        let ((mut outcome, changed_files), ()) =
            tokio::join!(work, self.save_progress(job.subscribe(), session, &done));

        if agent.reports_session_totals()
            && let Some(usage) = &mut outcome.transcript.usage
        {
            *usage = *usage - session.total_usage.replace(*usage).unwrap_or_default();
        }
        let mut job = job.borrow().clone();
        job.finish(outcome, changed_files);
        if let Some(worktree) = &mut session.worktree {
            let followed = worktree.follow_head(&self.env).await;
            job.worktree = Some(worktree.clone());
            if job.state == Phase::Completed {
                let title = job.task.clone().unwrap_or_default();
                let commit = async {
                    followed?;
                    worktree.commit_all(&title, &self.env).await
                };
                job.note_commit(commit.await);
            }
        }
        if job.state == Phase::Cancelled && self.closing.is_cancelled() {
            job.interrupt();
        }
        job
    }

    async fn save_end(&self, job: &Job, session: &Session) -> bool {
        let saved = self.save(job.clone(), session.clone()).await;
        if let Err(error) = &saved {
            let warning = format!("the end of {} is not saved yet, since {error}", job.id);
            self.store.warnings.add(warning);
        }
        saved.is_ok()
    }

    /// Tries until it works, and for the last time when the workers close.
    async fn save_end_when_possible(&self, job: &Job, session: &Session) {
        while self.closing.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL)).await.is_some() {
            if self.save(job.clone(), session.clone()).await.is_ok() {
                return;
            }
        }
        if let Err(error) = self.save(job.clone(), session.clone()).await {
            let warning = format!("{} has ended, but will read as interrupted: {error}", job.id);
            self.store.warnings.add(warning);
        }
    }

    /// Saves the session's id at once, so that it outlives a crash, and the activity now and then.
    async fn save_progress(
        &self,
        mut job: watch::Receiver<Job>,
        session: &Session,
        done: &CancellationToken,
    ) {
        while let Some(Ok(())) = done.run_until_cancelled(job.changed()).await {
            let current = job.borrow_and_update().clone();
            if current.session_id.is_some() {
                if let Err(error) = self.save(current, session.clone()).await {
                    self.store.warnings.add(error.to_string());
                }
                done.run_until_cancelled(tokio::time::sleep(CHECKPOINT_INTERVAL)).await;
            }
        }
    }

    /// Once a job's end is saved, the state file answers for it.
    async fn save(&self, job: Job, session: Session) -> Result<(), Error> {
        let ended = (!job.is_running()).then(|| job.id.clone());
        let saved = self.store.update(|locked| {
            locked.state.record(job, session);
            Ok(())
        });
        saved.await?;
        if let Some(id) = ended {
            self.active().remove(&id);
        }
        Ok(())
    }

    fn active(&self) -> MutexGuard<'_, HashMap<String, Handle>> {
        self.active.lock()
    }
}

/// Runs the CLI, and finds the files that changed meanwhile.
async fn work(
    agent: &dyn WorkerCli,
    task: &Task,
    job: &watch::Sender<Job>,
    deadline: &Deadline,
) -> (Outcome, Vec<String>) {
    let before = match task.policy {
        Policy::Code => Survey::take(&task.folder, &task.env).await,
        Policy::Review => None,
    };
    let observe = |Transcript { session, activity, .. }: &Transcript| {
        job.send_modify(|job| {
            job.session_id = session.clone().or(job.session_id.take());
            job.activity.clone_from(activity);
        });
    };
    let outcome = task.run(agent, deadline, observe).await;
    let seen = match before {
        Some(before) => before.changes(&task.folder, &task.env).await,
        None => Vec::new(),
    };
    let told = outcome.transcript.edited.iter().map(PathBuf::from);
    let changed_files = changes::list(&task.folder, told.chain(seen));
    (outcome, changed_files)
}
