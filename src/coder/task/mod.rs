//! A coding CLI as an agent that is given a task.
