//! Reads and compresses one transcript, away from the thread that stores it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::mpsc::{SendError, SyncSender};

use super::find::TranscriptFile;
use crate::agents::Batch;
use crate::error::{Error, Result};
use crate::model::{Role, Transcript};
use crate::record::catch_up::pack;
use crate::store::content::Packed;
use crate::store::{Db, transcripts};

/// The files of one transcript, which can go on in a second one.
pub struct Chain<'a> {
    pub files: Vec<&'a TranscriptFile>,
    /// What the store has of it.
    pub known: Option<Transcript>,
}

/// Some lines of a transcript, ready to be stored.
pub struct Piece<'a> {
    pub file: &'a TranscriptFile,
    /// The cursor that it was read from.
    pub read_from: Option<String>,
    pub batch: Batch,
    pub packed: Packed,
}

/// What a reader passes on.
pub enum Read<'a> {
    Piece(Box<Piece<'a>>),
    Failure(&'a TranscriptFile, Error),
    /// The chain has no prompt, so it makes no session.
    NoConversation,
    EndOfChain,
}

/// Groups `files` by the transcript that they are part of.
pub fn chains<'a>(db: &Db, files: &'a [TranscriptFile]) -> Result<Vec<Chain<'a>>> {
    let mut chains: Vec<Chain> = Vec::new();
    let mut indexes: HashMap<_, usize> = HashMap::new();
    for file in files {
        let agent = file.agent.name();
        let key = &file.identity.key;
        match indexes.entry((agent, key)) {
            Entry::Occupied(index) => chains[*index.get()].files.push(file),
            Entry::Vacant(index) => {
                index.insert(chains.len());
                chains.push(Chain { files: vec![file], known: transcripts::find(db, agent, key, None)? });
            }
        }
    }
    Ok(chains)
}

impl<'a> Chain<'a> {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }

    /// Passes on what the store does not have yet. It fails once nobody takes what it reads.
    pub fn read(&self, queue: &SyncSender<Read<'a>>) -> Result<(), SendError<Read<'a>>> {
        let mut cursor = self.known.as_ref().and_then(|known| known.cursor.clone());
        // Pieces wait here until the chain has shown itself to be a conversation.
        let mut waiting = Vec::new();
        let mut is_conversation = self.known.is_some();
        let mut has_failed = false;
        for &file in &self.files {
            loop {
                let piece = match read_piece(file, cursor.as_deref()) {
                    Ok(Some(piece)) => piece,
                    Ok(None) => break,
                    Err(error) => {
                        has_failed = true;
                        queue.send(Read::Failure(file, error))?;
                        break;
                    }
                };
                let has_more = piece.batch.more;
                is_conversation = is_conversation || starts_conversation(&piece.batch);
                cursor = Some(piece.batch.cursor.clone());
                waiting.push(piece);
                if is_conversation {
                    for piece in waiting.drain(..) {
                        queue.send(Read::Piece(Box::new(piece)))?;
                    }
                }
                if !has_more {
                    break;
                }
            }
        }
        if !is_conversation && !has_failed {
            queue.send(Read::NoConversation)?;
        }
        queue.send(Read::EndOfChain)
    }
}

fn read_piece<'a>(file: &'a TranscriptFile, cursor: Option<&str>) -> Result<Option<Piece<'a>>> {
    let Some(batch) = file.agent.read_transcript(&file.path, cursor)? else { return Ok(None) };
    let (batch, packed) = pack(batch)?;
    Ok(Some(Piece { file, read_from: cursor.map(String::from), batch, packed }))
}

/// Whether it has a prompt, or a summary that stands for some.
fn starts_conversation(batch: &Batch) -> bool {
    batch.lines().any(|line| {
        line.prompt.is_some() || line.message.as_ref().is_some_and(|message| message.role == Role::Summary)
    })
}
