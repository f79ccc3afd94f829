//! The mock model, and what it was shown. `mock_model.py` describes how a prompt scripts it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde::Deserialize;
use serde_json::Value;

pub struct Model {
    pub url: String,
    log: PathBuf,
    process: Child,
}

/// One request for a reply.
#[derive(Debug, Deserialize)]
pub struct Request {
    pub shown: Vec<Shown>,
    /// As the vendor would have got it.
    pub body: Value,
    /// When it came, by a steady clock.
    pub seconds: f64,
    aside: bool,
}

#[derive(Debug, Deserialize)]
pub struct Shown {
    /// `user`, `assistant`, `call`, `result`, `thinking`, or `context` for what the agent adds.
    pub role: String,
    pub text: String,
}

impl Model {
    pub fn start(log: PathBuf) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agents/mock_model.py");
        let mut process =
            Command::new("python3").arg(script).arg(&log).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next();
        Self {
            url: format!("http://127.0.0.1:{}", port.expect("the mock did not start").unwrap()),
            log,
            process,
        }
    }

    /// Every request so far, but for those that agents make for their own ends, such as a title.
    pub fn requests(&self) -> Vec<Request> {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole
            .map(|line| serde_json::from_str::<Request>(line).unwrap())
            .filter(|request| !request.aside)
            .collect()
    }

    #[track_caller]
    pub fn last(&self) -> Request {
        self.requests().pop().expect("the model got no request")
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Request {
    /// The texts that have this role.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        self.shown.iter().filter(|shown| shown.role == role).map(|shown| shown.text.trim()).collect()
    }

    /// What the user and the model said, in order. Of a scripted prompt, only the label.
    pub fn dialogue(&self) -> Vec<&str> {
        let said = self.shown.iter().filter(|shown| shown.role == "user" || shown.role == "assistant");
        said.filter_map(|shown| shown.text.trim().split(" ;; ").next()).collect()
    }

    /// Whether `words` are anywhere in the request.
    pub fn mentions(&self, words: &str) -> bool {
        let quoted = Value::from(words).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }
}
