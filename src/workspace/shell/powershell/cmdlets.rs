//! What PowerShell's own commands do to the paths among their arguments.

use std::path::PathBuf;

use bstr::ByteSlice;

use crate::model::Harm;
use crate::workspace::shell::findings::Findings;
use crate::workspace::shell::programs::name_all;
use crate::workspace::shell::scope::Scope;
use crate::workspace::shell::words::Word;
use crate::workspace::shell::{copies, glob};

/// The parameters that take a value. One that is cut short means the first that starts so.
const VALUED: &str = "path literalpath filepath destination newname name value filter include exclude \
    childpath itemtype type encoding erroraction ea errorvariable warningaction inputobject outfile uri \
    depth width delimiter stream target";

/// One argument as it was written. A list such as `a, b` has several values.
pub struct Argument {
    pub values: Vec<Word>,
    /// A dash in quotes starts no parameter.
    pub is_bare: bool,
}

/// A command's arguments, sorted as PowerShell binds them.
#[derive(Default)]
struct Parameters {
    named: Vec<(&'static str, Vec<Word>)>,
    /// The last comes first.
    positional: Vec<Vec<Word>>,
    only_pretends: bool,
}

impl Parameters {
    fn of(arguments: &[Argument]) -> Self {
        let mut parameters = Self::default();
        let mut arguments = arguments.iter();
        while let Some(Argument { values, is_bare }) = arguments.next() {
            let dashed = values.first().and_then(Word::text).and_then(|text| text.strip_prefix(b"-"));
            let Some(dashed) = dashed.filter(|_| *is_bare) else {
                parameters.positional.push(values.clone());
                continue;
            };
            let (name, attached) = dashed.split_once_str(":").unwrap_or((dashed, b""));
            let name = name.to_ascii_lowercase();
            parameters.only_pretends |= name == b"whatif" && attached.is_empty();
            // A single letter is more likely a switch, as in `rm -r -f`.
            let full = VALUED.split(' ').find(|full| name.len() > 1 && full.as_bytes().starts_with(&name));
            let Some(full) = full else { continue };
            let value = match attached {
                b"" => arguments.next().map_or_default(|next| next.values.clone()),
                _ => [&[Word::Text(attached.to_vec())], &values[1..]].concat(),
            };
            parameters.named.push((full, value));
        }
        parameters.positional.reverse();
        parameters
    }

    fn named(&self, names: &[&str]) -> Option<Vec<Word>> {
        self.named.iter().find(|(name, _)| names.contains(name)).map(|(_, values)| values.clone())
    }

    /// The parameter of that name, or else the next that has none.
    fn take(&mut self, names: &[&str]) -> Option<Vec<Word>> {
        self.named(names).or_else(|| self.positional.pop())
    }

    /// The paths that the command works on, with wildcards expanded. Without any it takes its `input`.
    fn paths(&mut self, input: &[Word], scope: &Scope, findings: &mut Findings) -> Vec<Word> {
        if let Some(literal) = self.named(&["literalpath"]) {
            return literal;
        }
        let is_piped = !input.is_empty() && self.named(&["path"]).is_none();
        let patterns = if is_piped { None } else { self.take(&["path"]) };
        let Some(patterns) = patterns else { return input.to_vec() };
        let mut paths = Vec::new();
        for pattern in patterns {
            match pattern.text().filter(|text| text.find_byteset(glob::SPECIAL).is_some()) {
                Some(text) => {
                    let matches = glob::expand(text, glob::Style::PowerShell, scope, findings);
                    paths.extend(matches.into_iter().flatten().map(Word::Text));
                }
                None => paths.push(pattern),
            }
        }
        paths
    }
}

/// Stands for some of what is in these folders.
fn some_in(words: &[Word], scope: &Scope) -> Word {
    let folders_of = |word: &Word| -> Vec<PathBuf> {
        if let Word::Found(folders) = word {
            folders.to_vec()
        } else {
            word.path(scope).into_iter().collect()
        }
    };
    Word::Found(words.iter().flat_map(folders_of).collect())
}

/// Follows the command `name`, which is in lower case, and returns the paths that it passes on.
/// Returns `None` if it is none of those that are known.
pub fn follow(
    name: &str,
    arguments: &[Argument],
    input: &[Word],
    scope: &mut Scope,
    findings: &mut Findings,
) -> Option<Vec<Word>> {
    let mut given = Parameters::of(arguments);
    let mut output = Vec::new();
    match name {
        _ if given.only_pretends => {}
        "remove-item" | "ri" | "rm" | "rmdir" | "rd" | "del" | "erase" => {
            let mut paths = given.paths(input, scope, findings);
            if given.named(&["filter", "include", "exclude"]).is_some() {
                paths = vec![some_in(&paths, scope)];
            }
            name_all(&paths, Harm::Deletes, scope, findings);
        }
        "move-item" | "mi" | "mv" | "move" => copy("mv", given, input, scope, findings),
        "copy-item" | "cpi" | "cp" | "copy" => copy("cp", given, input, scope, findings),
        "rename-item" | "rni" | "ren" => {
            let paths = given.paths(input, scope, findings);
            name_all(&paths, Harm::Deletes, scope, findings);
            if let ([old], Some([Word::Text(new)])) = (&paths[..], given.take(&["newname"]).as_deref()) {
                let mut beside = scope.clone();
                beside.change_dir(old.path(scope).as_deref().and_then(|old| old.parent()));
                name_all(&[Word::Text(new.clone())], Harm::Writes, &beside, findings);
            }
        }
        "set-content" | "sc" | "add-content" | "ac" | "clear-content" | "clc" | "out-file" | "tee-object"
        | "tee" | "export-csv" | "epcsv" => {
            let paths = given.take(&["path", "literalpath", "filepath"]).unwrap_or_default();
            name_all(&paths, Harm::Writes, scope, findings);
        }
        "invoke-webrequest" | "iwr" | "invoke-restmethod" | "irm" => {
            name_all(&given.named(&["outfile"]).unwrap_or_default(), Harm::Writes, scope, findings);
        }
        "new-item" | "ni" | "mkdir" | "md" => {
            let kind = given.named(&["itemtype", "type"]).unwrap_or_default();
            let is_folder = name.starts_with('m')
                || kind
                    .first()
                    .and_then(Word::text)
                    .is_some_and(|kind| kind.to_ascii_lowercase().starts_with(b"d"));
            let folders = given.take(&["path"]).unwrap_or_else(|| vec![Word::Text(b".".to_vec())]);
            let paths = given.named(&["name"]).map_or(folders.clone(), |names| joined(&folders, &names));
            for path in paths.iter().filter_map(|word| word.path(scope)) {
                if is_folder { findings.note_made(&path) } else { findings.name(path, Harm::Writes) }
            }
        }
        "set-location" | "sl" | "cd" | "chdir" | "push-location" | "pushd" => {
            let paths = given.paths(input, scope, findings);
            let dir = paths.first().and_then(Word::text).and_then(|text| scope.cd_path(text));
            // The statements after a failed one still run, where the shell stayed.
            if findings.may_have_made_folders || dir.as_ref().is_none_or(|dir| findings.is_folder(dir)) {
                if name.starts_with("push") {
                    scope.push_dir();
                }
                scope.change_dir(dir.as_deref());
            }
        }
        "pop-location" | "popd" => scope.pop_dir(),
        "get-childitem" | "gci" | "ls" | "dir" => {
            let is_here = input.is_empty()
                && given.positional.is_empty()
                && given.named(&["path", "literalpath"]).is_none();
            let paths =
                if is_here { vec![Word::Text(b".".to_vec())] } else { given.paths(input, scope, findings) };
            output = vec![some_in(&paths, scope)];
        }
        "get-item" | "gi" | "resolve-path" | "rvpa" | "write-output" | "echo" => {
            output = given.paths(input, scope, findings);
        }
        "join-path" => {
            let folders = given.take(&["path"]).unwrap_or_default();
            output = joined(&folders, &given.take(&["childpath"]).unwrap_or_default());
            while let Some(names) = given.positional.pop() {
                output = joined(&output, &names);
            }
        }
        "where-object" | "where" | "?" | "sort-object" | "sort" | "select-object" | "select" => {
            output = input.to_vec();
        }
        _ => return None,
    }
    Some(output)
}

/// Follows a method of .NET such as `[IO.File]::Delete`, whose first argument is a path.
pub fn follow_method(name: &str, arguments: &[Argument], scope: &Scope, findings: &mut Findings) {
    let Some((class, method)) = name.split_once("]::") else { return };
    let harm = match method {
        _ if !class.ends_with("io.file") && !class.ends_with("io.directory") => return,
        "delete" | "move" => Harm::Deletes,
        _ if method.starts_with("write") || method.starts_with("append") => Harm::Writes,
        _ => return,
    };
    let path = arguments.first().and_then(|list| list.values.get(..1));
    name_all(path.unwrap_or_default(), harm, scope, findings);
}

fn joined(folders: &[Word], names: &[Word]) -> Vec<Word> {
    let join = |folder: &Word| match (folder, names) {
        (Word::Text(folder), [Word::Text(name)]) => Word::Text([folder, &b"/"[..], name].concat()),
        _ => Word::Unknown,
    };
    folders.iter().map(join).collect()
}

fn copy(program: &str, mut given: Parameters, input: &[Word], scope: &Scope, findings: &mut Findings) {
    let mut words = vec![Word::Text(b"--".to_vec())];
    words.extend(given.paths(input, scope, findings));
    let destination = given.take(&["destination"]).unwrap_or_else(|| vec![Word::Text(b".".to_vec())]);
    words.push(destination.into_iter().next().unwrap_or(Word::Unknown));
    name_all(&copies::copy(program, &words, scope, findings), Harm::Deletes, scope, findings);
}
