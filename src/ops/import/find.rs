//! Finds the files that hold an agent's transcript.

use std::path::PathBuf;

use rayon::prelude::*;

use super::Imported;
use crate::agents::{self, Agent, Identity};
use crate::error::{Error, OnPath};
use crate::workspace::os;

/// A transcript on disk.
pub struct TranscriptFile {
    pub path: PathBuf,
    pub bytes: u64,
    pub agent: &'static dyn Agent,
    pub identity: Identity,
}

/// Returns the transcripts at and below `roots`, in the order of their names.
pub fn transcript_files(roots: &[PathBuf], imported: &mut Imported) -> Vec<TranscriptFile> {
    let (mut files, mut pending) = (Vec::new(), roots.to_vec());
    while let Some(path) = pending.pop() {
        let is_root = roots.contains(&path);
        if path.is_dir() && (is_root || !path.is_symlink()) {
            match path.read_dir().cannot("read", &path) {
                Ok(entries) => pending.extend(entries.flatten().map(|entry| entry.path())),
                Err(error) => imported.fail(&path, &error),
            }
        } else if is_root
            || path.extension().is_some_and(|ending| {
                ["jsonl", "json", "zst"].iter().any(|known| ending.eq_ignore_ascii_case(known))
            })
        {
            files.push(os::resolve(&path));
        }
    }
    files.sort();
    files.dedup();
    let identify = |path: &PathBuf| {
        agents::ALL
            .iter()
            .find_map(|agent| Some(agent.identify(path).transpose()?.map(|identity| (*agent, identity))))
            .transpose()
    };
    let identified: Vec<_> = files.par_iter().map(identify).collect();
    let mut transcripts = Vec::new();
    for (path, found) in files.into_iter().zip(identified) {
        match found {
            Ok(Some((agent, identity))) => transcripts.push(TranscriptFile {
                bytes: path.metadata().map_or(0, |file| file.len()),
                path,
                agent,
                identity,
            }),
            Ok(None) if roots.iter().any(|root| os::resolve(root) == path) => {
                imported.fail(
                    &path,
                    &Error::new(
                        "it is neither a bundle nor the UTF-8 transcript of an agent's main conversation",
                    ),
                );
            }
            Ok(None) => imported.other_files += 1,
            Err(error) => imported.fail(&path, &error),
        }
    }
    transcripts
}
